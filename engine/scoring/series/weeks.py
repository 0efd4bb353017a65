"""Sums by week of origins, each week recalled if neither its forecasts nor its rows have changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbench.engine.core.digests import digest
from gridbench.engine.scoring.blocks import week_of
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.series.source import ForecastSource, rows_between
from gridbench.engine.study.series import Series

Pass = tuple[Segments, np.ndarray]  # some of the row set, and each run's item


@dataclass(frozen=True)
class Weeks:
    """Items, such as cells, that lie in order of week and add up the rows of `passes`."""

    series: Series
    origins: np.ndarray  # (item,) any one of its origins
    passes: list[Pass]
    settings: object  # whatever else the sums depend on

    @cached_property
    def _weeks(self) -> tuple[list[int], list[int]]:
        """Their numbers; and each one's first item, then the number of items."""
        numbers, firsts = np.unique(week_of(self.origins), return_index=True)
        return numbers.tolist(), [*firsts.tolist(), len(self.origins)]

    @cached_property
    def _keys(self) -> list[str]:
        (numbers, firsts), readings = self._weeks, self.series.readings
        parts: list[list[object]] = [[self.settings] for _ in numbers]
        for segments, item in self.passes:
            cuts = np.searchsorted(week_of(segments.rows.origin), [*numbers, numbers[-1] + 1]).tolist()
            for part, first, start, stop in zip(parts, firsts, cuts, cuts[1:], strict=False):
                runs = rows_between(segments.rows, start, stop)
                part += [runs, item[start:stop] - first]
                if start < stop:
                    low, high = runs[1].min(), segments.stop[start:stop].max()
                    part.append(readings.power[low - readings.start : high - readings.start])
        return [digest(*part) for part in parts]

    def _spans(self) -> Iterator[tuple[int, str, slice]]:
        numbers, firsts = self._weeks
        return zip(numbers, self._keys, map(slice, firsts, firsts[1:]), strict=True)

    def recall(self, supply: ForecastSource, name: str, out: np.ndarray) -> np.ndarray:
        """Fill out (item, ..., sum) with what was kept. Gives the (item,) mask of what is left to do."""
        stale = np.ones(len(out), bool)
        for week, key, items in self._spans() if supply.keeps else ():
            if kept := supply.recall(f"{name} {week}", week, key):
                out[items][kept["filled"]], stale[items] = kept["sums"], False
        return stale

    def keep(self, supply: ForecastSource, name: str, sums: np.ndarray, stale: np.ndarray) -> None:
        for week, key, items in self._spans() if supply.keeps else ():
            if stale[items.start]:
                filled = np.asarray(sums[items].any(axis=-1))  # most slices miss most cells
                supply.keep(f"{name} {week}", week, key, {"filled": filled, "sums": sums[items][filled]})


def only(part: Pass, items: np.ndarray) -> Pass:
    """The runs of the items that a mask picks."""
    segments, item = part
    chosen = items[item]
    return part if chosen.all() else (segments.take(chosen), item[chosen])
