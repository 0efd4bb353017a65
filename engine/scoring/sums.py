"""One pass over each arm's quantiles, from segments of the row set to float64 sums by cell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbench.engine.scoring.metrics import ENSEMBLE_SUMS, Levels, bands_of, sum_names
from gridbench.engine.scoring.offers import Offer
from gridbench.engine.scoring.rowset import RowSet
from gridbench.engine.scoring.segments import Segments
from gridbench.engine.study.model import Series
from gridbench.kernels.arguments import checked


@dataclass(frozen=True)
class Summer:
    series: Series
    offers: list[Offer]
    row_set: RowSet
    levels: Levels
    limit: float

    def sum(self, arm: int, segments: Segments, cell: np.ndarray, cells: int) -> np.ndarray:
        """(cell, sum), given the (run,) cell of each of the row set's segments."""
        from gridbench.kernels.pinball import add_quantile_sums, add_rows

        offer, rows, readings = self.offers[arm], segments.rows, self.series.readings
        first_row = rows.first + self.row_set.shift[arm, segments.piece]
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
        if arm in self._ensemble_values:
            ensemble = np.zeros((cells, len(ENSEMBLE_SUMS)))
            targets = np.repeat(cell, rows.length)
            add_rows(self._ensemble_values[arm], self.row_set.indices(arm, segments), targets, ensemble)
            out[:, -len(ENSEMBLE_SUMS) :] = ensemble
        return out

    def lacking_members(self, arm: int) -> int:
        """The rows of the row set that were scored on fewer members than the arm has."""
        if arm not in self._ensemble_values:
            return 0
        return int(self._moments[arm][2][self.row_set.indices(arm, self.row_set.segments)].sum())

    @cached_property
    def _moments(self) -> dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each ensemble, (row,): the members' mean, their variance, and whether any is lacking."""
        from gridbench.kernels.pinball import member_moments

        found = {}
        for arm, offer in enumerate(self.offers):
            if offer.members is not None:
                mean, variance, count = np.empty((3, len(offer.rows)))
                member_moments(offer.members, mean, variance, count)
                # (m + 1)/m allows for the error of a mean of m members, so a calibrated ensemble scores 1.
                found[arm] = mean, variance * (count + 1) / count.clip(1), count < len(offer.members)
        return found

    @cached_property
    def _ensemble_values(self) -> dict[int, np.ndarray]:
        """For each ensemble, (row, sum) in the order of ENSEMBLE_SUMS. Only the row set's rows are sound."""
        readings, found = self.series.readings, {}
        for arm, (mean, variance, _) in self._moments.items():
            from gridbench.kernels import fair_crps

            offer = self.offers[arm]
            actual = readings.power.take(offer.rows.positions() - readings.start, mode="clip")
            crps = fair_crps(offer.members, actual, threads=1)
            found[arm] = np.stack([np.ones(len(mean)), crps, variance, (mean - actual) ** 2], axis=1)
        return found
