"""Finds files of forecasts that lack the days which proved hardest.

Scoring's sums show only the holes within a forecast. This test reads a series' rows again, and a night should
leave old files unread. So it runs only on a file with many short weeks.
"""

from dataclasses import replace

import numpy as np

from gridbench.engine.core.batch_rows import BatchRows
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.rows import Rows
from gridbench.engine.core.wording import name_series
from gridbench.engine.evaluation.arm_set import ArmSet
from gridbench.engine.scoring.totals import WEEKLY_SUMS, Totals
from gridbench.engine.study.series import Series

_WITNESSES = 4  # series of each file; more find rarer faults, and cost every run more time
_SURE = 3.5  # standard errors; fewer catch more, and accuse more sound files
_BY_CHANCE = 0.02  # of the series
_FEWEST_WEEKS, _LEAST_SHARE_OF_WEEKS = 12, 0.25  # with a day skipped; public holidays come to fewer
_SHORT_WEEK = 0.9  # of the rows of the fullest
_NEARBY_WEEKS = np.array([-3, -2, -1, 1, 2, 3])


def with_skipped_days(totals: Totals, arm_set: ArmSet, warnings: list[str]) -> Totals:
    """Add the hard days that files skip to `totals.omitted`."""
    omitted = totals.omitted.copy()
    for name, file in sorted(arm_set.files.items()):
        arm = totals.arms.index(name)
        order, skipped = _best_first(totals, arm), np.zeros_like(omitted[arm])
        if not _has_short_weeks(totals.weekly[arm, order[:_WITNESSES], :, WEEKLY_SUMS.index("rows")]):
            continue
        for count, index in enumerate(order):
            if count >= _WITNESSES and not skipped.any():
                break
            series = arm_set.study.series(totals.series[index])
            rows = BatchRows.of(file.read(series, (file.levels or ())[:1]).rows)
            scored = (rows.origin >= totals.span.first_origin) & (rows.origin <= totals.span.last_origin)
            skipped[index] = hard_rows_skipped(series, rows.take(scored))
        # Among many series, one or two will seem to skip hard days by chance.
        if np.count_nonzero(skipped) > _BY_CHANCE * len(order):
            omitted[arm] += skipped
            where = name_series(np.array(totals.series)[skipped > 0].tolist())
            warnings.append(
                f"{name} skips days that proved unusually hard at {where}, so they count as omitted"
            )
    return replace(totals, omitted=omitted)


def _best_first(totals: Totals, arm: int) -> np.ndarray:
    """Order the series that an arm was scored on by its gain over persistence, with generators last."""
    loss, persistence = (
        totals.weekly[arm, ..., WEEKLY_SUMS.index(n)].sum(axis=1) for n in ("loss", "persistence")
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        order = np.lexsort((loss / persistence, totals.generator))
    scored: np.ndarray = order[~totals.failed[arm, order]]
    return scored


def _has_short_weeks(rows: np.ndarray) -> bool:
    """Whether any series has many weeks that lack some rows, given (series, week) counts."""
    short = (rows > 0) & (rows < _SHORT_WEEK * rows.max(axis=1, keepdims=True))
    fewest = np.maximum(_FEWEST_WEEKS, _LEAST_SHARE_OF_WEEKS * (rows > 0).sum(axis=1))
    return bool((short.sum(axis=1) >= fewest).any())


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
    errors = np.abs(series.usable_at(positions) - series.usable_at(positions - grid.per_day))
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
