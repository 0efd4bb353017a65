"""Sums stored by week of origins, and reused while neither a week's forecasts nor its rows change."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbench.engine.core.digests import digest
from gridbench.engine.scoring.blocks import week_of
from gridbench.engine.scoring.rows.segments import Segments, runs_between
from gridbench.engine.scoring.series.source import ForecastSource
from gridbench.engine.study.series import Series

Pass = tuple[Segments, np.ndarray]  # some of the row set, and the (run,) cell that each run adds to


@dataclass(frozen=True)
class WeekCache:
    """Loads and saves the sums of cells. The cells lie in order of week, and add up the rows of `passes`."""

    series: Series
    origins: np.ndarray  # (cell,) any one of its origins
    passes: list[Pass]
    settings: object  # whatever else the sums depend on

    def load(self, source: ForecastSource, name: str, out: np.ndarray) -> np.ndarray:
        """Fill `out` (cell, ..., sum) from the store. Returns the (cell,) mask of those left to compute."""
        stale = np.ones(len(out), bool)
        for week, key, cells in self._spans() if source.stores_weeks else ():
            if stored := source.load(f"{name} {week}", week, key):
                out[cells][stored["filled"]], stale[cells] = stored["sums"], False
        return stale

    def save(self, source: ForecastSource, name: str, sums: np.ndarray, stale: np.ndarray) -> None:
        """Store the weeks that `load` returned as stale."""
        for week, key, cells in self._spans() if source.stores_weeks else ():
            if stale[cells.start]:
                filled = np.asarray(sums[cells].any(axis=-1))  # most slices miss most cells
                source.save(f"{name} {week}", week, key, {"filled": filled, "sums": sums[cells][filled]})

    @cached_property
    def _weeks(self) -> tuple[list[int], list[int]]:
        """The weeks' numbers; and each week's first cell, followed by the number of cells."""
        numbers, firsts = np.unique(week_of(self.origins), return_index=True)
        return numbers.tolist(), [*firsts.tolist(), len(self.origins)]

    @cached_property
    def _keys(self) -> list[str]:
        """For each week, a digest of its rows, their cells and the readings that they are scored against."""
        (numbers, firsts), readings = self._weeks, self.series.readings
        parts: list[list[object]] = [[self.settings] for _ in numbers]
        for segments, cell in self.passes:
            cuts = np.searchsorted(week_of(segments.rows.origin), [*numbers, numbers[-1] + 1]).tolist()
            for part, first, start, stop in zip(parts, firsts, cuts, cuts[1:], strict=False):
                runs = runs_between(segments.rows, start, stop)
                part += [runs, cell[start:stop] - first]
                if start < stop:
                    low, high = runs[1].min(), segments.stop[start:stop].max()
                    part.append(readings.power[low - readings.start : high - readings.start])
        return [digest(*part) for part in parts]

    def _spans(self) -> Iterator[tuple[int, str, slice]]:
        numbers, firsts = self._weeks
        return zip(numbers, self._keys, map(slice, firsts, firsts[1:]), strict=True)


def in_cells(whole: Pass, cells: np.ndarray) -> Pass:
    """Return the part of a pass that adds to the cells in a (cell,) mask."""
    segments, cell = whole
    chosen = cells[cell]
    return whole if chosen.all() else (segments.take(chosen), cell[chosen])
