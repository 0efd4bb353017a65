"""Measure the offset of a substation's stamps, from when passing cloud shows in its readings.

A substation has no first light, and its midday dip moves with the way that its roofs face. The moment at
which the sunshine changes depends on neither, so changes in the readings are matched to changes in that.
The best record of it is a nearby solar farm's output. A reanalysis rarely resolves passing cloud.
"""

from dataclasses import dataclass

import numpy as np

from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.core.clock import HOUR, MINUTE, window
from gridbench.engine.core.robust import row_means, spread, windows

_REACH = 4 * HOUR  # the largest offset that is looked for
_USUAL_DAYS = 14  # on each side, whose mean profile is subtracted
_LARGEST_CHANGE = 5  # robust standard deviations, which bounds one reading's influence
_LEAST_EVIDENCE = 5  # standard errors of the best match; a substation with no panels reaches about 3
# Panels answer at once, so their match halves within this. Lights and heating give a broad and late one.
_SHARP_WITHIN = 90 * MINUTE
_FEWEST_WEEKS = 6
_REPLICATES = 1000


@dataclass(frozen=True)
class Offset:
    """The minutes by which stamps are late, with a 95% interval that resamples weeks."""

    minutes: float
    low: float
    high: float


def offset_of_days(offsets: np.ndarray) -> Offset | None:
    """Summarise a solar farm's (day,) offsets by their median. None if too few are known."""
    weeks = _by_week(offsets, np.nan)
    weeks = weeks[np.isfinite(weeks).any(axis=1)]
    if len(weeks) < _FEWEST_WEEKS:
        return None
    return _offset(np.nanmedian(weeks[_draws(len(weeks))], axis=(1, 2)))


def cloud_matches(daily: DailySeries, sunshine: np.ndarray) -> np.ndarray:
    """Return (day, lag): the readings' changes times those of (day, period) `sunshine`, early to late."""
    power, sun = (_changes(values, sunshine > 0) for values in (daily.by_day(daily.usable), sunshine))
    reach = _REACH // daily.grid.step
    later = (window(power, 0, lag, lag + len(power)) for lag in range(-reach, reach + 1))
    return np.array([np.nansum(daily.by_day(each * sun), axis=1) for each in later]).T


def offset_of_matches(matches: np.ndarray, step: int) -> Offset | None:
    """Find the lag that matches best, between steps too. None if sunshine shows weakly or slowly."""
    weeks = _by_week(matches, 0).sum(axis=1)
    weeks = weeks[weeks.any(axis=1)]
    if len(weeks) < _FEWEST_WEEKS:
        return None
    lag = np.abs(weeks.sum(axis=0)).argmax()
    weeks *= np.sign(weeks[:, lag].sum())
    means, apart = weeks.mean(axis=0), -(-_SHARP_WITHIN // step)
    clear = means[lag] > _LEAST_EVIDENCE * weeks[:, lag].std(ddof=1) / np.sqrt(len(weeks))
    if not clear or (means[np.abs(np.arange(len(means)) - lag) >= apart] > means[lag] / 2).any():
        return None
    sums = weeks[_draws(len(weeks))].sum(axis=1)
    peak = sums[:, 1:-1].argmax(axis=1) + 1
    before, at, after = np.take_along_axis(sums, peak[:, None] + [-1, 0, 1], axis=1).T
    vertex = (0.5 * (after - before) / np.maximum(2 * at - before - after, 1e-300)).clip(-1, 1)
    return _offset((peak + vertex - sums.shape[1] // 2) * step / MINUTE)


def _changes(values: np.ndarray, lit: np.ndarray) -> np.ndarray:
    """Return (position,) how (day, period) values change across each period, beyond the usual."""
    flat = values.ravel()
    changes = (window(flat, 0, 1, len(flat) + 1) - window(flat, 0, -1, len(flat) - 1)).reshape(values.shape)
    usual = np.array([row_means(windows(period, _USUAL_DAYS, _USUAL_DAYS)) for period in changes.T]).T
    changes -= usual
    largest = _LARGEST_CHANGE * spread(changes[lit])
    return changes.clip(-largest, largest).ravel()


def _by_week(days: np.ndarray, filler: float) -> np.ndarray:
    padding = [(0, -len(days) % 7)] + [(0, 0)] * (days.ndim - 1)
    return np.pad(days, padding, constant_values=filler).reshape(-1, 7, *days.shape[1:])


def _draws(weeks: int) -> np.ndarray:
    """Return (replicate, week) indices. Replicate 0 is the weeks as they are."""
    return np.vstack((np.arange(weeks), np.random.default_rng(0).integers(weeks, size=(_REPLICATES, weeks))))


def _offset(replicates: np.ndarray) -> Offset:
    return Offset(float(replicates[0]), *np.quantile(replicates[1:], [0.025, 0.975]).tolist())
