"""Signs that a file of forecasts was made, or pruned, after the actuals were known.

Scoring's sums show only a close copy, and holes within a forecast. These tests read a series' rows again, and
a night should leave old files unread. So they run only if a quick look at a few series gives cause.
"""

from dataclasses import replace

import numpy as np

from gridbench.engine.core.clock import DAY, WEEK, window
from gridbench.engine.core.rows import Rows
from gridbench.engine.core.wording import name_series
from gridbench.engine.evaluation.arm_set import ArmSet
from gridbench.engine.scoring.series.source import quantiles_of
from gridbench.engine.scoring.totals import MANY_OMITTED, WEEKLY_SUMS, Totals
from gridbench.engine.study.forecast_file import ForecastFile
from gridbench.engine.study.series import Series

_WITNESSES = 4  # series of each file; more find rarer faults, and cost every run more time
_SURE = 3.5  # standard errors; fewer catch more, and accuse more sound files
_BY_CHANCE = 0.02  # of the series
# Shares of the readings' bends. Real forecasts miss about half, and a copy none.
_SUSPECT_SHARE_MISSED, _LEAST_SHARE_MISSED = 0.25, 0.15
_FEWEST_BENDS = 200
_FEWEST_WEEKS, _LEAST_SHARE_OF_WEEKS = 12, 0.25  # with a day skipped; public holidays come to fewer
_SHORT_WEEK = 0.9  # of the rows of the fullest
_NEARBY_WEEKS = np.array([-3, -2, -1, 1, 2, 3])


def with_hindsight_marked(totals: Totals, arm_set: ArmSet, warnings: list[str]) -> Totals:
    """Add files' noisy copies to `totals.copies`, and the hard days that they skip to `totals.omitted`."""
    copies, omitted = totals.copies.copy(), totals.omitted.copy()
    # What is left after many hard rows are omitted looks copied too, and is already distrusted.
    whole = omitted <= MANY_OMITTED * totals.rows[:, 0]
    for name, file in sorted(arm_set.files.items()):
        arm = totals.arms.index(name)
        order, skipped, suspect = _best_first(totals, arm), np.zeros_like(omitted[arm]), False
        if not _gives_cause(totals, arm_set, name, order[:_WITNESSES]):
            continue
        for count, index in enumerate(order):
            if count >= _WITNESSES and not suspect:
                break
            series = arm_set.study.series(totals.series[index])
            rows, centre = _centres(file, series, totals.span.first_origin, totals.span.last_origin)
            copies[arm, index] |= whole[arm, index] and follows_the_actuals(series, rows, centre)
            skipped[index] = hard_rows_skipped(series, rows)
            suspect = suspect or copies[arm, index] or skipped[index] > 0
        # Among many series, one or two will seem to skip hard days by chance.
        if np.count_nonzero(skipped) > _BY_CHANCE * len(order):
            omitted[arm] += skipped
            where = name_series(np.array(totals.series)[skipped > 0].tolist())
            warnings.append(
                f"{name} skips days that proved unusually hard at {where}, so they count as omitted"
            )
    return replace(totals, copies=copies, omitted=omitted)


def _best_first(totals: Totals, arm: int) -> np.ndarray:
    """Order the series that an arm was scored on by its gain over persistence, with generators last."""
    loss, persistence = (
        totals.weekly[arm, ..., WEEKLY_SUMS.index(n)].sum(axis=1) for n in ("loss", "persistence")
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        order = np.lexsort((loss / persistence, totals.generator))
    scored: np.ndarray = order[~totals.failed[arm, order]]
    return scored


def _gives_cause(totals: Totals, arm_set: ArmSet, name: str, witnesses: np.ndarray) -> bool:
    """Whether these series have many short weeks, or a last week of forecasts that seems to be copied."""
    weeks = totals.weekly[totals.arms.index(name), witnesses, :, WEEKLY_SUMS.index("rows")]
    short = (weeks > 0) & (weeks < _SHORT_WEEK * weeks.max(axis=1, keepdims=True))
    if (
        short.sum(axis=1) >= np.maximum(_FEWEST_WEEKS, _LEAST_SHARE_OF_WEEKS * (weeks > 0).sum(axis=1))
    ).any():
        return True
    shares, last = [], totals.span.last_origin
    for series in (arm_set.study.series(totals.series[index]) for index in witnesses):
        missed, size = _bends(series, *_centres(arm_set.files[name], series, last - WEEK + 1, last))
        shares += [missed.sum() / size.sum()] if len(size) else []
    return bool(shares and np.mean(shares) < _SUSPECT_SHARE_MISSED)


def _centres(file: ForecastFile, series: Series, first: int, last: int) -> tuple[Rows, np.ndarray]:
    """Return the rows of the origins from `first` to `last`, and (row,) the level nearest the median."""
    middle = (min(file.levels or (0.5,), key=lambda level: abs(level - 0.5)),)
    forecast, _ = file.read_batch([series], middle, np.array([[first, last]]))
    return forecast.rows, quantiles_of(forecast, middle)[0]


def follows_the_actuals(series: Series, rows: Rows, centre: np.ndarray) -> bool:
    """Whether a (row,) forecast has the readings' own bends from period to period, which nobody foresees."""
    missed, size = _bends(series, rows, centre)
    if len(size) < _FEWEST_BENDS:
        return False
    # A schedule that the forecaster knows makes the largest changes, so the smaller half must agree.
    small = size <= np.median(size)
    return _upper_bound(missed, size) < _LEAST_SHARE_MISSED and _upper_bound(missed[small], size[small]) < 0.5


def _bends(series: Series, rows: Rows, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what a forecast missed of each period's change in bend since yesterday, and the change's size.

    A bend is a second difference. Chance is as likely to have moved today's as yesterday's, so half of the
    change is in a real forecast's error. None of it is in a copy's, however noisy.
    """
    inner = np.ones(len(rows), bool)
    inner[rows.offsets[:-1]] = inner[rows.offsets[1:] - 1] = False
    chosen = np.flatnonzero(inner & np.isfinite(centre))
    # A generator may follow a known schedule, or sunshine that hindsight knows.
    if not len(chosen) or series.meter.kind == "generator":
        return np.empty(0), np.empty(0)
    positions, firsts = np.unique(rows.positions()[chosen], return_index=True)  # each period counts once
    around, day = np.array([[-1], [0], [1]]), series.readings.grid.per_day
    today, yesterday, last_week = (
        np.diff(_at(series, positions + around - lag * day), 2, axis=0)[0] for lag in (0, 1, 7)
    )
    with np.errstate(invalid="ignore"):
        error, change = today - np.diff(centre[chosen[firsts] + around], 2, axis=0)[0], today - yesterday
    repeats = np.fmin(np.abs(change), np.abs(today - last_week)) <= 1e-6 * series.capacity()
    known = np.isfinite(error + change) & ~repeats
    return (error * np.sign(change))[known], np.abs(change[known])


def _upper_bound(parts: np.ndarray, wholes: np.ndarray) -> float:
    share = parts.sum() / wholes.sum()
    return float(share + _SURE * np.linalg.norm(parts - share * wholes) / wholes.sum())


def hard_rows_skipped(series: Series, rows: Rows) -> int:
    """Count the rows of the days without an origin, if those were too hard to have been missed by chance.

    Each is ranked, by persistence's error, among the same weekday of nearby weeks. A weekday that the file
    never serves has no rank, and a week has one vote, so neither a schedule nor an outage counts for much.
    """
    grid, days = series.readings.grid, np.unique(rows.origin // DAY)
    if not len(days) or not grid.per_day:
        return 0
    every_day = np.arange(days[0], days[-1] + 1)
    made = np.isin(every_day, days)
    gaps = np.flatnonzero(~made)
    nearby = gaps[:, None] + 7 * _NEARBY_WEEKS
    served = made.take(nearby, mode="clip") & (nearby >= 0) & (nearby < len(made))
    usual = 2 * served.sum(axis=1) >= len(_NEARBY_WEEKS)
    if usual.sum() < _FEWEST_WEEKS:
        return 0
    offset = int(np.median(rows.first - grid.after(rows.origin // DAY * DAY)))
    positions = grid.after(every_day * DAY)[:, None] + offset + np.arange(grid.per_day)
    errors = np.abs(_at(series, positions) - _at(series, positions - grid.per_day))
    with np.errstate(invalid="ignore"):
        hardness = np.nansum(errors, axis=1) / np.isfinite(errors).sum(axis=1)
    others = np.where(served, hardness.take(nearby, mode="clip"), np.nan)
    harder = np.sign(hardness[gaps, None] - others)
    usual &= np.isfinite(harder).any(axis=1)
    # By chance, a rank is spread evenly over ±1, with a variance of a third.
    ranks = np.nansum(harder[usual], axis=1) / (np.isfinite(harder[usual]).sum(axis=1) + 1)
    _, week = np.unique(gaps[usual] // 7, return_inverse=True)
    votes = np.bincount(week, ranks) / np.bincount(week)
    if len(votes) < max(_FEWEST_WEEKS, _LEAST_SHARE_OF_WEEKS * len(made) / 7):
        return 0
    return int(usual.sum() * len(rows) / len(days)) if votes.sum() > _SURE * np.sqrt(len(votes) / 3) else 0


def _at(series: Series, positions: np.ndarray) -> np.ndarray:
    low, high = int(positions.min()), int(positions.max())
    return window(series.usable, series.readings.start, low, high + 1)[positions - low]
