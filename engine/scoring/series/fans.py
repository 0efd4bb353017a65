"""A typical and the worst week's forecasts, kept for the report while they are still in hand."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from gridbench.engine.core.clock import WEEK, window
from gridbench.engine.core.digests import digest
from gridbench.engine.scoring.blocks import week_of
from gridbench.engine.scoring.metrics import metrics_for
from gridbench.engine.scoring.request import RowLimits
from gridbench.engine.scoring.results import Fan
from gridbench.engine.scoring.rows.row_set import within
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.series.accumulator import Accumulators
from gridbench.engine.scoring.series.source import rows_between
from gridbench.engine.scoring.series.weeks import Weeks, only

_NEAR_MEDIAN = 50  # a typical origin's rank is within one part in this many of the middle


def pick_fans(summers: Accumulators, arms: Sequence[str], best: int) -> tuple[Fan, ...]:
    """Origins are ranked by the best arm's score over their first week, if they have half its rows."""
    series, segments = summers.series, summers.row_set.segments
    readings = series.readings
    shortest = int((readings.grid.time(segments.rows.first) - segments.rows.origin).min())
    segments, inside = within(segments, readings.grid, RowLimits(leads=(0, shortest + WEEK - 1)))
    segments = segments.take(inside)
    origins, cell = np.unique(segments.rows.origin, return_inverse=True)
    weeks = Weeks(series, origins, [(segments, cell)], None)
    # Any arm may be the best tomorrow, when its older forecasts are no longer in hand.
    wanted = [arm for arm, supply in enumerate(summers.supplies) if supply.keeps or arm == best]
    losses, rows = {arm: _losses(summers, arm, weeks) for arm in wanted}[best].T
    full = np.flatnonzero(2 * rows >= rows.max())
    ranked = full[np.argsort(losses[full] / rows[full], kind="stable")]

    def fan(kind: Literal["typical", "worst"], origin: int) -> Fan:
        shown = segments.take(cell == origin)
        start, stop = int(shown.rows.first[0]), int(shown.stop[-1])
        quantiles = np.full((len(arms), len(summers.levels), stop - start), np.nan, np.float32)
        for arm in range(len(arms)):
            quantiles[arm][:, shown.rows.positions() - start] = _quantiles(summers, arm, kind, shown)
        return Fan(
            series_id=series.meter.id,
            kind=kind,
            chosen_by=arms[best],
            origin=int(origins[origin]),
            times=readings.grid.times(start, stop),
            actual=window(series.usable, readings.start, start, stop),
            quantiles=dict(zip(arms, quantiles, strict=True)),
            unit=series.meter.unit,
            limit=summers.limit,
        )

    # The median itself would move most nights, and each move costs every arm a forecast.
    middle, margin = len(ranked) // 2, len(ranked) // _NEAR_MEDIAN
    return fan("typical", ranked[middle - margin : middle + margin + 1].min()), fan("worst", ranked[-1])


def _losses(summers: Accumulators, arm: int, weeks: Weeks) -> np.ndarray:
    """(origin, 2): the loss, and the rows."""
    supply, out = summers.supplies[arm], np.zeros((len(weeks.origins), 2))
    stale = weeks.recall(supply, "losses", out)
    if stale.any():
        segments, cell = only(weeks.passes[0], stale)
        sums = summers.of(arm, segments).sum(segments, cell, len(out))
        out[stale] = np.stack(metrics_for(summers.levels)["score"].parts(sums, summers.levels), axis=1)[stale]
        weeks.keep(supply, "losses", out, stale)
    return out


def _quantiles(summers: Accumulators, arm: int, kind: str, shown: Segments) -> np.ndarray:
    """(level, row) of one origin."""
    supply, rows = summers.supplies[arm], shown.rows
    place = f"fan {kind}", int(week_of(rows.origin)[0]), digest(rows_between(rows, 0, len(rows.origin)))
    if kept := supply.recall(*place):
        return kept["quantiles"]
    summer = summers.of(arm, shown)
    quantiles = summer.offer.quantiles[:, summer.indices(shown)]
    supply.keep(*place, {"quantiles": quantiles})
    return quantiles
