"""One pass over an arm's quantiles, from segments of the row set to float64 sums by cell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbench.engine.core.rows import Rows
from gridbench.engine.scoring.metrics import FORMULAS, Levels, bands_of, sum_names
from gridbench.engine.scoring.offers import ValidatedForecast
from gridbench.engine.scoring.outcomes import Outcomes
from gridbench.engine.scoring.rows.row_set import RowSet
from gridbench.engine.scoring.rows.segments import Segments
from gridbench.engine.scoring.series.source import ForecastSource
from gridbench.engine.study.series import Series
from gridbench.kernels.arguments import checked


@dataclass(frozen=True)
class Accumulators:
    """Every arm of one series."""

    series: Series
    supplies: list[ForecastSource]
    row_set: RowSet
    levels: Levels
    limit: float

    def of(self, arm: int, segments: Segments) -> "Accumulator":
        """Good for the origins of `segments`, which may first have to be forecast."""
        supply, shift = self.supplies[arm], self.row_set.shift[arm]
        offer = supply.offer(segments.rows.origin)
        if offer is not supply.outline:
            rows, shift = offer.rows, np.zeros_like(shift)
            run = np.searchsorted(rows.origin, segments.rows.origin)
            shift[segments.piece] = (rows.offsets[:-1] - rows.first)[run]
        return Accumulator(self.series, offer, shift, self.levels, self.limit)


@dataclass(frozen=True)
class Accumulator:
    series: Series
    offer: ValidatedForecast
    shift: np.ndarray  # (piece,) a row's index in the offer's arrays, less its position
    levels: Levels
    limit: float

    def indices(self, segments: Segments) -> np.ndarray:
        """(row,) where the segments' rows are in the offer's arrays."""
        rows = segments.rows
        return Rows(rows.origin, rows.first + self.shift[segments.piece], rows.length).positions()

    def sum(self, segments: Segments, cell: np.ndarray, cells: int) -> np.ndarray:
        """(cell, sum), given the (run,) cell of each of the row set's segments."""
        from gridbench.kernels.pinball import add_quantile_sums, add_rows

        offer, rows, readings = self.offer, segments.rows, self.series.readings
        first_row = rows.first + self.shift[segments.piece]
        out = np.zeros((cells, len(sum_names(self.levels))))
        add_quantile_sums(
            offer.quantiles,
            offer.flags,
            checked("readings", readings.power, np.float64, position=None),
            np.stack([first_row, rows.first - readings.start, rows.length, cell], axis=1),
            np.array(self.levels),
            np.array(list(bands_of(self.levels).values()), np.int64).reshape(-1, 2),
            self.limit,
            self.series.meter.kind != "generator",
            out,
        )
        if self._formulas:
            places, values = self._formulas
            sums = np.zeros((cells, len(places)))
            add_rows(values, self.indices(segments), np.repeat(cell, rows.length), sums)
            out[:, places] = sums
        return out

    def lacking_members(self, segments: Segments) -> int:
        """How many of the segments' rows are scored on fewer members than the arm has."""
        if self.offer.members is None:
            return 0
        return int(self._outcomes.moments.lacking[self.indices(segments)].sum())

    @cached_property
    def _outcomes(self) -> Outcomes:
        offer = self.offer
        return Outcomes(offer.rows, self.series.readings, self.levels, offer.quantiles, offer.members)

    @cached_property
    def _formulas(self) -> tuple[list[int], np.ndarray] | None:
        """The places among the sums of those that apply to this arm, and their values, (row, formula)."""
        has_members = self.offer.members is not None
        names = [name for name, formula in FORMULAS.items() if has_members or not formula.needs_members]
        if not names:
            return None
        values = np.stack(
            [FORMULAS[name].of_rows(self._outcomes) for name in names], axis=1, dtype=np.float64
        )
        return [sum_names(self.levels).index(name) for name in names], values
