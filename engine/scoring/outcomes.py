"""One arm's forecasts of a series beside the readings, row by row: what a metric's formula is given."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridbench.engine.core.rows import Rows
from gridbench.engine.study.series import Readings


class Moments(NamedTuple):
    """Of an ensemble, each (row,)."""

    mean: np.ndarray
    variance: np.ndarray
    lacking: np.ndarray  # whether any member is


@dataclass(frozen=True)
class Outcomes:
    """Every row that the arm offers. Those outside the row set may hold anything, and are never summed."""

    rows: Rows
    readings: Readings
    levels: tuple[float, ...]
    quantiles: np.ndarray  # (level, row)
    members: np.ndarray | None  # (member, row)

    @cached_property
    def actual(self) -> np.ndarray:
        return self.readings.power.take(self.rows.positions() - self.readings.start, mode="clip")

    @property
    def crps(self) -> np.ndarray:
        from gridbench.kernels import fair_crps

        return fair_crps(self.members, self.actual, threads=1)

    @cached_property
    def moments(self) -> Moments:
        from gridbench.kernels.pinball import member_moments

        assert self.members is not None
        mean, variance, count = np.empty((3, len(self.rows)))
        member_moments(self.members, mean, variance, count)
        # (m + 1)/m allows for the error of a mean of m members, so a calibrated ensemble scores 1.
        return Moments(mean, variance * (count + 1) / count.clip(1), count < len(self.members))
