"""One pass over an arm's quantiles, from segments of the row set to float64 sums by cell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbench.engine.rows import Rows
from gridbench.engine.scoring.metrics import ENSEMBLE_SUMS, Levels, bands_of, sum_names
from gridbench.engine.scoring.offers import Offer
from gridbench.engine.scoring.rowset import RowSet
from gridbench.engine.scoring.segments import Segments
from gridbench.engine.scoring.supply import Supply
from gridbench.engine.study.model import Series
from gridbench.kernels.arguments import checked


@dataclass(frozen=True)
class Summers:
    """Every arm of one series."""

    series: Series
    supplies: list[Supply]
    row_set: RowSet
    levels: Levels
    limit: float

    def of(self, arm: int, segments: Segments) -> "Summer":
        """Good for the origins of `segments`, which may first have to be forecast."""
        supply, shift = self.supplies[arm], self.row_set.shift[arm]
        offer = supply.offer(segments.rows.origin)
        if offer is not supply.outline:
            rows, shift = offer.rows, np.zeros_like(shift)
            run = np.searchsorted(rows.origin, segments.rows.origin)
            shift[segments.piece] = (rows.offsets[:-1] - rows.first)[run]
        return Summer(self.series, offer, shift, self.levels, self.limit)


@dataclass(frozen=True)
class Summer:
    series: Series
    offer: Offer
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
        if offer.members is not None:
            ensemble = np.zeros((cells, len(ENSEMBLE_SUMS)))
            add_rows(self._ensemble_values, self.indices(segments), np.repeat(cell, rows.length), ensemble)
            out[:, -len(ENSEMBLE_SUMS) :] = ensemble
        return out

    def lacking_members(self, segments: Segments) -> int:
        """How many of the segments' rows are scored on fewer members than the arm has."""
        return 0 if self.offer.members is None else int(self._moments[2][self.indices(segments)].sum())

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of an ensemble, (row,): the members' mean, their variance, and whether any is lacking."""
        from gridbench.kernels.pinball import member_moments

        members = self.offer.members
        assert members is not None
        mean, variance, count = np.empty((3, len(self.offer.rows)))
        member_moments(members, mean, variance, count)
        # (m + 1)/m allows for the error of a mean of m members, so a calibrated ensemble scores 1.
        return mean, variance * (count + 1) / count.clip(1), count < len(members)

    @cached_property
    def _ensemble_values(self) -> np.ndarray:
        """(row, sum) in the order of ENSEMBLE_SUMS. Only the row set's rows are sound."""
        from gridbench.kernels import fair_crps

        readings, (mean, variance, _) = self.series.readings, self._moments
        actual = readings.power.take(self.offer.rows.positions() - readings.start, mode="clip")
        crps = fair_crps(self.offer.members, actual, threads=1)
        return np.stack([np.ones(len(mean)), crps, variance, (mean - actual) ** 2], axis=1)
