"""Whether each arm warned of the days on which a limit was passed, and how it did on the highest days."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.scoring.limits import DIRECTIONS, LoadLimits
from gridbench.engine.scoring.metrics import LIMIT_SUMS
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.days import Days
from gridbench.engine.scoring.series.accumulator import Accumulator
from gridbench.engine.scoring.series.weeks import WeekCache
from gridbench.engine.scoring.slices.attributes import PeriodAttributes
from gridbench.engine.scoring.slices.built_in import LEAD_HOURS

TOP_DAYS = 5
CHANCE_EDGES = (0.0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0)  # of the bins of the reliability diagram
_BINS, _BANDS = len(CHANCE_EDGES) - 1, len(LEAD_HOURS) + 1


@dataclass(frozen=True)
class Overloads:
    """Sums over whole days. All but the lead bands' count each day once, by its last forecast.

    The first axis of each array is the series, and the second the arm. An arm that failed has zeros.
    """

    # (series, arm, direction, 1 + lead band, passed, warned) days
    outcomes: np.ndarray
    notice: np.ndarray  # (series, arm, direction) days, summed over the hits
    reliability: np.ndarray  # (series, arm, direction, bin, 3): days, their chances, and those that passed
    top_peaks: np.ndarray  # (series, arm, 2): the median's peaks and the actual ones, on the highest days


def count_overloads(
    batch: SeriesBatch,
    days: Days,
    dates: PeriodAttributes,
    accumulators: Mapping[int, Accumulator],
    arms: int,
    limits: LoadLimits,
    warning_chance: float,
) -> Overloads:
    """Judge each arm's warnings, from the store where it has their chances."""
    count, heads, start = len(batch), days.heads, dates.series.readings.start
    by_direction = (count, arms, len(DIRECTIONS))
    found = Overloads(
        np.zeros((*by_direction, 1 + _BANDS, 2, 2), np.int64),
        np.zeros(by_direction),
        np.zeros((*by_direction, _BINS, 3)),
        np.zeros((count, arms, 2)),
    )
    if not len(days):
        return found
    sizes, signs = limits.at(heads.series, dates.local.month[heads.first - start])
    passed = np.where(signs > 0, days.actual.peak, -days.actual.minimum) > sizes
    band = np.searchsorted(np.array(LEAD_HOURS) * HOUR, batch.grid.time(heads.first) - heads.origin)
    ahead = (batch.grid.time(heads.first - 1) - heads.origin).clip(0) / DAY
    # A stable sort puts the forecasts of each series' day together, in order of origin.
    key = heads.series * (days.date.max() + 1) + days.date
    order = np.argsort(key, kind="stable")
    is_last = np.diff(key[order], append=-1) != 0
    last = order[is_last]
    top = _highest_days(last, heads.series[last], days.actual.peak[last])

    weeks = WeekCache(batch, heads.origin, [(days.segments, days.day)], limits.compared, None)
    for arm, accumulator in accumulators.items():
        records = np.zeros((len(days), 1 + len(DIRECTIONS)))
        weeks.fill(accumulator, "days", records, partial(_records, accumulator, days, sizes, signs))
        for place, peaks in enumerate((records[top, -1], days.actual.peak[top])):
            found.top_peaks[:, arm, place] = np.bincount(heads.series[top], peaks, count)
        for direction in np.flatnonzero(np.isfinite(sizes[: len(DIRECTIONS)]).any(axis=1)):
            chance, over = records[:, direction], passed[direction]
            warned = chance >= warning_chance
            outcome, own = 2 * over + warned, (slice(None), arm, direction)
            places = np.append(heads.series[last] * (1 + _BANDS), heads.series * (1 + _BANDS) + 1 + band)
            places = 4 * places + np.append(outcome[last], outcome)
            found.outcomes[own] = np.bincount(places, minlength=found.outcomes[own].size).reshape(
                count, -1, 2, 2
            )
            places = heads.series[last] * _BINS + np.searchsorted(CHANCE_EDGES[1:-1], chance[last], "right")
            sums = [np.bincount(places, each, count * _BINS) for each in (None, chance[last], over[last])]
            found.reliability[own] = np.stack(sums, axis=1).reshape(count, _BINS, 3)
            overloaded = over[order]
            first = _first_warnings(order[overloaded], is_last[overloaded], warned)
            found.notice[own] = np.bincount(heads.series[first], ahead[first], count)
    return found


def _records(
    accumulator: Accumulator, days: Days, sizes: np.ndarray, signs: np.ndarray, stale: np.ndarray
) -> np.ndarray:
    """Return (day, direction + 1) for the stale days: each chance of an overload, and the median's peak."""
    days, out = days.take(stale), np.zeros((len(DIRECTIONS) + 1, stale.sum()))
    at = accumulator.locate(days.segments, days.day)
    forecasts = accumulator.day_forecasts(days, at)
    out[-1] = forecasts.median.peak
    for direction in np.flatnonzero(np.isfinite(sizes[: len(DIRECTIONS)]).any(axis=1)):
        size, sign = sizes[direction, stale], signs[direction, stale]
        if forecasts.has_members:  # an ensemble's batch is of one series, and so has one sign
            out[direction] = share_passing(forecasts.members, forecasts.offsets[:-1], size, sign[0])
        else:
            quantiles, levels = accumulator.at_own_levels(at.quantiles)
            out[direction] = highest_chances(quantiles, at.flags, levels, at.runs, size, sign)
    return out.T


def share_passing(paths: np.ndarray, starts: np.ndarray, limits: np.ndarray, sign: float) -> np.ndarray:
    """Return (day,) the share of (member, row) paths that pass each day's limit at any time."""
    furthest = sign * (np.fmax if sign > 0 else np.fmin).reduceat(paths, starts, axis=1)
    # At the paths' own precision, since one that is held at a limit does not pass it.
    return (furthest > limits.astype(paths.dtype)).sum(axis=0) / np.isfinite(furthest).sum(axis=0)


def highest_chances(
    quantiles: np.ndarray,
    flags: np.ndarray,
    levels: np.ndarray,
    runs: np.ndarray,
    limits: np.ndarray,
    signs: np.ndarray,
) -> np.ndarray:
    """Return (day,) the chance of passing each day's limit in its likeliest period.

    `runs` are as the kernels take them, and add to their day.
    """
    from gridbench.kernels.internal.decisions import add_limit_sums

    runs, highest, unused = runs.copy(), np.zeros(len(limits)), np.zeros((len(limits), len(LIMIT_SUMS)))
    runs[:, 1], day = 0, runs[:, 3]  # chances do not depend on the actuals
    actuals = np.zeros(runs[:, 2].max())
    add_limit_sums(quantiles, flags, actuals, runs, limits[day], signs[day], levels, unused, highest)
    return highest


def _highest_days(days: np.ndarray, series: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Return those of the `days` that are among their series' highest. `series` must be in order."""
    place = np.arange(len(days)) - np.searchsorted(series, series)
    return days[np.lexsort((-peaks, series))[place < TOP_DAYS]]


def _first_warnings(forecasts: np.ndarray, is_last: np.ndarray, warned: np.ndarray) -> np.ndarray:
    """Return the forecast that began each unbroken run of warnings which lasted to a day's last forecast.

    `forecasts` index `warned`, and run through each day in order of origin.
    """
    own = warned[forecasts]
    begins = own & np.append(True, is_last | ~own)[:-1]
    return forecasts[begins][np.cumsum(begins)[is_last & own] - 1]
