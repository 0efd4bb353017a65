"""Each arm's median of each period, kept for the series whose coherence with a parent is to be judged."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridbench.engine.core.clock import Grid
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.decision_rows import decision_rows
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.series.accumulator import Accumulator
from gridbench.engine.scoring.series.weeks import WeekCache

_WIDTH = 16  # periods in a cell of the store; more would leave more of each origin's first and last empty


@dataclass(frozen=True)
class Medians:
    """One series' periods from position `start`, each by its latest forecast."""

    grid: Grid
    start: int
    origins: np.ndarray  # (position,) µs
    values: np.ndarray  # (arm + 1, position) the medians and then the readings; NaN where there is no row


def keep_medians(
    batch: SeriesBatch, segments: Segments, accumulators: Mapping[int, Accumulator], arms: int
) -> dict[str, Medians]:
    """Return the medians of the series that `segments` hold, from the store where it has them."""
    if not len(segments.piece):
        return {}
    latest, start = decision_rows(segments, batch, notice=1), int(segments.rows.first.min())
    segments = latest.cut_at_changes(np.arange(start, latest.stop.max()) // _WIDTH, start)
    rows = segments.rows
    filled = np.arange(_WIDTH) < rows.length[:, None]
    weeks = WeekCache(batch, rows.origin, [(segments, np.arange(len(filled)))], np.empty(0), None)
    places = rows.positions() + batch.shift[rows.series].repeat(rows.length)
    origins, values = (
        np.zeros(len(batch.power), np.int64),
        np.full((arms + 1, len(batch.power)), np.nan, np.float32),
    )
    origins[places], values[-1, places] = rows.origins(), batch.power[places]
    for arm, accumulator in accumulators.items():
        if 0.5 in accumulator.arm_levels.given:
            cells = np.zeros(filled.shape, np.float32)
            weeks.fill(accumulator, "medians", cells, partial(_medians, accumulator, segments))
            values[arm, places] = cells[filled]
    found = {}
    for index in np.unique(rows.series).tolist():
        own = rows.of_series(index)
        first, stop = int(own.first.min()), int((own.first + own.length).max())
        span = slice(first + batch.shift[index], stop + batch.shift[index])
        found[batch.series[index].meter.id] = Medians(batch.grid, first, origins[span], values[:, span])
    return found


def _medians(accumulator: Accumulator, segments: Segments, stale: np.ndarray) -> np.ndarray:
    """Return (cell, _WIDTH) for the stale cells. Each ends by repeating its last row."""
    at = accumulator.locate(segments.take(stale), np.flatnonzero(stale))
    median = at.quantiles[accumulator.arm_levels.given.index(0.5)]
    return median.take(at.runs[:, :1] + np.minimum(np.arange(_WIDTH), at.runs[:, 2:3] - 1))
