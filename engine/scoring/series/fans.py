"""Picks a typical and the worst week's forecasts for the report, while they are still in memory."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from gridbench.engine.core.clock import WEEK, window
from gridbench.engine.core.digests import digest
from gridbench.engine.scoring.blocks import week_of
from gridbench.engine.scoring.metrics import Levels, metric_named
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.results import Fan
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.row_set import within
from gridbench.engine.scoring.rows.segments import Segments, runs_between
from gridbench.engine.scoring.series.accumulator import Accumulator
from gridbench.engine.scoring.series.weeks import WeekCache, in_cells

# The typical origin is the earliest whose rank is within one part in this many of the middle. The median
# itself would move most nights, and each move costs every arm a forecast.
_NEAR_MEDIAN = 50


def pick_fans(
    batch: SeriesBatch,
    segments: Segments,
    accumulators: Mapping[int, Accumulator],
    arms: Sequence[str],
    best: int,
    levels: Levels,
    limits: np.ndarray,
) -> tuple[Fan, ...]:
    """Rank origins by the `best` arm's score over their first week, if they have half of its rows.

    `segments` are those of one series of the batch.
    """
    series, limit = batch.series[segments.rows.series[0]], float(limits[segments.rows.series[0]])
    readings = series.readings
    shortest = int((readings.grid.time(segments.rows.first) - segments.rows.origin).min())
    segments, inside = within(segments, readings.grid, RowLimits(leads=(0, shortest + WEEK - 1)))
    segments = segments.take(inside)
    origins, cell = np.unique(segments.rows.origin, return_inverse=True)
    cache = WeekCache(batch, origins, [(segments, cell)], limits, None)
    # Any arm may be the best tomorrow, when its older forecasts are no longer in memory.
    wanted = [arm for arm, each in accumulators.items() if each.source.is_slow or arm == best]
    losses, rows = {arm: _losses(accumulators[arm], cache, levels, series.meter.id) for arm in wanted}[best].T
    full = np.flatnonzero(2 * rows >= rows.max())
    ranked = full[np.argsort(losses[full] / rows[full], kind="stable")]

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
            limit=limit,
        )

    middle, margin = len(ranked) // 2, len(ranked) // _NEAR_MEDIAN
    return fan("typical", ranked[middle - margin : middle + margin + 1].min()), fan("worst", ranked[-1])


def _losses(accumulator: Accumulator, cache: WeekCache, levels: Levels, series_id: str) -> np.ndarray:
    """Return (origin, 2): the total loss, and the rows."""
    out, slot = np.zeros((len(cache.origins), 2)), f"losses {digest(accumulator.arm_levels, series_id)}"
    stale = cache.load(accumulator.source, slot, out)
    if stale.any():
        (sums,) = accumulator.sums([in_cells(cache.passes[0], stale)], int(stale.sum()))
        metric = metric_named(accumulator.arm_levels.main_metric, levels)
        out[stale] = np.stack(metric.parts(sums, levels), axis=1)
        cache.save(accumulator.source, slot, out, stale)
    return out


def _quantiles(accumulator: Accumulator, slot: str, shown: Segments) -> np.ndarray:
    """Return one origin's (level, row) quantiles."""
    rows = shown.rows
    place = slot, int(week_of(rows.origin)[0]), digest(runs_between(rows, 0, len(rows.origin)))
    if stored := accumulator.source.load(*place):
        return stored["quantiles"]
    quantiles = accumulator.quantiles(shown)
    accumulator.source.save(*place, {"quantiles": quantiles})
    return quantiles
