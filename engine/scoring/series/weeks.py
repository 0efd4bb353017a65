"""Sums stored by week of origins, and reused while neither a week's forecasts nor its rows change."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbench.engine.core.digests import digest
from gridbench.engine.scoring.blocks import week_of
from gridbench.engine.scoring.rows.batch import SeriesBatch
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.series.accumulator import Accumulator
from gridbench.engine.scoring.series.source import ForecastSource

Pass = tuple[Segments, np.ndarray]  # some of the row set, and the (run,) cell that each run adds to


@dataclass(frozen=True)
class WeekCache:
    """Loads and saves the sums of cells, which add up the rows of `passes`."""

    batch: SeriesBatch
    origins: np.ndarray  # (cell,) any one of its origins
    passes: list[Pass]
    limits: np.ndarray  # of the batch's series, in any layout
    settings: object  # whatever else the sums depend on

    def fill(
        self, arm: Accumulator, name: str, out: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """Fill `out` from the store. `compute` gives the other cells, from their mask, to be stored."""
        slot = f"{name} {digest(arm.arm_levels)[:8]}"
        if (stale := self.load(arm.source, slot, out)).any():
            out[slice(None) if stale.all() else stale] = compute(stale)
            self.save(arm.source, slot, out, stale)

    def load(self, source: ForecastSource, name: str, out: np.ndarray) -> np.ndarray:
        """Fill `out` (cell, ..., sum) from the store. Returns the (cell,) mask of those left to compute."""
        stale = np.ones(len(out), bool)
        for week, key, cells in self._weeks if source.stores_weeks else ():
            if stored := source.load(f"{name} {week}", week, key):
                cell, *rest = stored["filled"].nonzero()
                out[cells[cell], *rest], stale[cells] = stored["sums"], False
        return stale

    def save(self, source: ForecastSource, name: str, sums: np.ndarray, stale: np.ndarray) -> None:
        """Store the weeks that `load` returned as stale."""
        for week, key, cells in self._weeks if source.stores_weeks else ():
            if stale[cells[0]]:
                own = sums[cells]
                filled = np.asarray(own.any(axis=-1))  # most slices miss most cells
                source.save(f"{name} {week}", week, key, {"filled": filled, "sums": own[filled]})

    @cached_property
    def _weeks(self) -> list[tuple[int, str, np.ndarray]]:
        """Each week's number, its key and its cells.

        The key covers its rows, their cells, and the readings and limits that they are scored against.
        """
        from gridbench.kernels.internal.hashing import hash_segments

        if not len(self.origins):
            return []
        batch, (numbers, week) = self.batch, np.unique(week_of(self.origins), return_inverse=True)
        order, counts = np.argsort(week, kind="stable"), np.bincount(week)
        place = np.empty_like(order)  # in its week
        place[order] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        hashes = np.zeros((len(self.passes), len(numbers)), np.uint64)
        for (segments, cell), out in zip(self.passes, hashes, strict=True):
            rows = segments.rows
            spans = np.array([rows.first + batch.shift[rows.series], rows.length, week[cell]])
            labels = [rows.series, rows.origin, rows.first, place[cell]]
            hash_segments(batch.power.view(np.uint64), spans, np.array(labels), out)
        shared = digest(self.settings, self.limits, [each.meter.kind for each in batch.series])
        keys = [f"{shared} {own}" for own in hashes.T.tolist()]
        return list(zip(numbers.tolist(), keys, np.split(order, np.cumsum(counts)[:-1]), strict=True))


def in_cells(whole: Pass, cells: np.ndarray) -> Pass:
    """Return the part of a pass that adds to the cells in a (cell,) mask, with those numbered from 0."""
    if cells.all():
        return whole
    segments, cell = whole
    chosen = cells[cell]
    return segments.take(chosen), (np.cumsum(cells) - 1)[cell[chosen]]
