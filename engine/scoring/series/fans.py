"""Picks a typical and the worst week's forecasts for the report, while they are still in memory."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np

from gridbench.engine.core.clock import WEEK, window
from gridbench.engine.core.digests import digest
from gridbench.engine.scoring.blocks import week_of
from gridbench.engine.scoring.limits import THRESHOLD, LoadLimits
from gridbench.engine.scoring.metrics import Levels
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.results import Fan
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.row_set import within
from gridbench.engine.scoring.rows.segments import Segments, runs_between
from gridbench.engine.scoring.series.accumulator import Accumulator
from gridbench.engine.scoring.slices.attributes import PeriodAttributes

# The typical origin is the earliest whose rank is within one part in this many of the middle. The median
# itself would move most nights, and each move costs every arm a forecast.
_NEAR_MEDIAN = 20


def pick_fans(
    batch: SeriesBatch,
    segments: Segments,
    dates: PeriodAttributes,
    accumulators: Mapping[int, Accumulator],
    arms: Sequence[str],
    best: int,
    levels: Levels,
    limits: LoadLimits,
    mean_error: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> tuple[Fan, ...]:
    """Rank origins by the daily errors in their first week, if they have half of its rows.

    `segments` are those of one series of the batch. `mean_error` gives the `best` arm's from each first local
    day to each last. Daily errors are stored for every series, so a new one needs only two old forecasts.
    """
    index = segments.rows.series[0]
    series = batch.series[index]
    readings = series.readings
    shortest = int((readings.grid.time(segments.rows.first) - segments.rows.origin).min())
    segments, inside = within(segments, readings.grid, RowLimits(leads=(0, shortest + WEEK - 1)))
    segments = segments.take(inside)
    origins, heads, cell = np.unique(segments.rows.origin, return_index=True, return_inverse=True)
    ends = np.array([segments.rows.first[heads], np.maximum.reduceat(segments.stop, heads) - 1])
    errors = mean_error(*dates.local.day[ends - dates.series.readings.start])
    rows = np.add.reduceat(segments.rows.length, heads)
    full = np.flatnonzero(2 * rows >= rows.max())
    ranked = full[np.argsort(errors[full], kind="stable")]

    def fan(kind: Literal["typical", "worst"], origin: int) -> Fan:
        shown = segments.take(cell == origin)
        start, stop = int(shown.rows.first[0]), int(shown.stop[-1])
        quantiles = np.full((len(arms), len(levels), stop - start), np.nan, np.float32)
        for arm, each in accumulators.items():
            places = np.ix_(np.searchsorted(levels, each.arm_levels.given), shown.rows.positions() - start)
            quantiles[arm][places] = _quantiles(each, f"fan {kind} {series.meter.id}", shown)
        return Fan(
            series_id=series.meter.id,
            kind=kind,
            chosen_by=arms[best],
            origin=int(origins[origin]),
            times=readings.grid.times(start, stop),
            actual=window(series.usable, readings.start, start, stop),
            quantiles=dict(zip(arms, quantiles, strict=True)),
            unit=series.meter.unit,
            limit=float(limits.lowest[THRESHOLD, index]),
            synthetic_limit=bool(limits.synthetic[THRESHOLD, index]),
        )

    middle, margin = len(ranked) // 2, len(ranked) // _NEAR_MEDIAN
    return fan("typical", ranked[middle - margin : middle + margin + 1].min()), fan("worst", ranked[-1])


def _quantiles(accumulator: Accumulator, slot: str, shown: Segments) -> np.ndarray:
    """Return one origin's (level, row) quantiles."""
    rows = shown.rows
    place = slot, int(week_of(rows.origin)[0]), digest(runs_between(rows, 0, len(rows.origin)))
    if stored := accumulator.source.load(*place):
        return stored["quantiles"]
    quantiles = accumulator.quantiles(shown)
    accumulator.source.save(*place, {"quantiles": quantiles})
    return quantiles
