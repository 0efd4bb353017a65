"""A typical and the worst week's forecasts, kept for the report while they are still in hand."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from gridbench.engine.clock import WEEK, window
from gridbench.engine.scoring.metrics import metrics_for
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.results import Fan
from gridbench.engine.scoring.rowset import within
from gridbench.engine.scoring.sums import Summer


def pick_fans(summer: Summer, arms: Sequence[str], best: int) -> tuple[Fan, ...]:
    """Origins are ranked by the best arm's score over their first week, if they have half its rows."""
    series, row_set = summer.series, summer.row_set
    readings = series.readings
    segments = row_set.segments
    shortest = int((readings.grid.time(segments.rows.first) - segments.rows.origin).min())
    segments, inside = within(segments, readings.grid, RowLimits(leads=(0, shortest + WEEK - 1)))
    segments = segments.take(inside)
    origins, cell = np.unique(segments.rows.origin, return_inverse=True)
    sums = summer.sum(best, segments, cell, len(origins))
    losses, rows = metrics_for(summer.levels)["score"].parts(sums, summer.levels)
    full = np.flatnonzero(2 * rows >= rows.max())
    ranked = full[np.argsort(losses[full] / rows[full], kind="stable")]

    def fan(kind: Literal["typical", "worst"], origin: int) -> Fan:
        shown = segments.take(cell == origin)
        start, stop = int(shown.rows.first[0]), int(shown.stop[-1])
        quantiles = np.full((len(arms), len(summer.levels), stop - start), np.nan, np.float32)
        places = shown.rows.positions() - start
        for arm, offer in enumerate(summer.offers):
            quantiles[arm][:, places] = offer.quantiles[:, row_set.indices(arm, shown)]
        return Fan(
            series_id=series.meter.id,
            kind=kind,
            chosen_by=arms[best],
            origin=int(origins[origin]),
            times=readings.grid.times(start, stop),
            actual=window(series.usable, readings.start, start, stop),
            quantiles=dict(zip(arms, quantiles, strict=True)),
            unit=series.meter.unit,
            limit=summer.limit,
        )

    return fan("typical", ranked[len(ranked) // 2]), fan("worst", ranked[-1])
