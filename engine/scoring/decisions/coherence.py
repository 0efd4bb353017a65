"""How far each parent's forecast is from the sum of its children's."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from gridbench.engine.core.clock import Grid
from gridbench.engine.core.wording import name_series
from gridbench.engine.scoring.series.medians import Medians
from gridbench.engine.scoring.tables import FAILED, NO_MEDIAN
from gridbench.engine.scoring.totals import Totals
from gridbench.engine.study.series import Meter
from gridbench.engine.study.topology import children

_FIGURES = ("gap", "gap_mae", "gap_points", "metered_gap", "metered_gap_mae")
_SCHEMA = pl.Schema(
    {"arm": pl.String(), "series_id": pl.String(), "children": pl.Int64(), "periods": pl.Int64()}
    | dict.fromkeys(_FIGURES, pl.Float64())
    | {"unit": pl.String(), "note": pl.String()}
)


class Families:
    """Keeps each parent's medians less its children's as they are scored, so that no child need be held."""

    def __init__(self, meters: Mapping[str, Meter]) -> None:
        self._meters, self._children = meters, children(meters)
        self._gaps: dict[tuple[str, Grid], Medians] = {}
        self._grids: dict[str, Grid] = {}  # of the series that have been taken
        self._periods: dict[str, int] = {}  # on which each parent was scored

    def take(self, medians: dict[str, Medians]) -> None:
        """Add some series to their families, and empty the dictionary."""
        for series_id in list(medians):
            own, meter = medians.pop(series_id), self._meters[series_id]
            self._grids[series_id] = own.grid
            if series_id in self._children:
                self._add(series_id, own, 1)
                self._periods[series_id] = int(np.isfinite(own.values[-1]).sum())
            if meter.parent_id in self._children:
                self._add(meter.parent_id, own, 1 if meter.kind == "generator" else -1)

    def table(self, totals: Totals) -> pl.DataFrame:
        """Return the content of coherence.csv."""
        lines = []
        for parent, capacity in zip(totals.series, totals.capacity.tolist(), strict=True):
            if parent in self._children and parent in self._grids:
                lines += self._lines(parent, capacity, totals)
        return pl.DataFrame(lines, _SCHEMA).fill_nan(None).sort("arm", "series_id")

    def _add(self, parent: str, own: Medians, sign: int) -> None:
        # Sums of float32 are exact in float64, so the order in which series arrive does not show.
        values = sign * own.values.astype(np.float64)
        if (held := self._gaps.get((parent, own.grid))) is None:
            self._gaps[parent, own.grid] = replace(own, origins=own.origins.copy(), values=values)
            return
        start = max(held.start, own.start)
        stop = max(min(each.start + len(each.origins) for each in (held, own)), start)
        old, new = (slice(start - each.start, stop - each.start) for each in (held, own))
        total = held.values[:, old] + values[:, new]
        total[:, held.origins[old] != own.origins[new]] = np.nan
        self._gaps[parent, own.grid] = Medians(own.grid, start, held.origins[old], total)

    def _lines(self, parent: str, capacity: float, totals: Totals) -> list[dict[str, object]]:
        grid, family = self._grids[parent], self._children[parent]
        absent = [child for child in family if self._grids.get(child) != grid]
        values = self._gaps[parent, grid].values
        values = values[:, np.isfinite(values[-1]) & (len(absent) < len(family))]
        notes = [f"{name_series(absent)} left out: not scored on the parent's periods"] if absent else []
        if any(self._meters[name].unit == "MVA" for name in (parent, *family)):
            notes.append("MVA readings have no sign, and do not add up exactly")
        if not values.size:
            notes.append("the parent and its children share no row")
        elif 2 * values.shape[1] < self._periods[parent]:
            notes.append(f"of the parent's {self._periods[parent]:,} periods, most lack one of the children")
        with np.errstate(invalid="ignore"):
            means, sizes = values.sum(axis=1) / values.shape[1], abs(values).sum(axis=1) / values.shape[1]
        shared = {"series_id": parent, "children": len(family) - len(absent), "periods": values.shape[1]}
        shared |= {"unit": self._meters[parent].unit}
        blanks = [FAILED if 0.5 in levels.given else NO_MEDIAN for levels in totals.arm_levels]
        return [
            {
                "arm": arm,
                **shared,
                **dict(zip(_FIGURES, (mean, size, 100 * size / capacity, means[-1], sizes[-1]), strict=True)),
                "note": "; ".join([blank, *notes] if values.size and np.isnan(mean) else notes) or None,
            }
            for arm, blank, mean, size in zip(totals.arms, blanks, means, sizes, strict=False)
        ]
