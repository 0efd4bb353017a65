"""One series' rows and an arm's forecast of them: all that passes from arms and files to scoring."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Rows:
    """(origin, position) keys of one series, as runs of consecutive positions on its grid.

    Runs are sorted by (origin, first), are never empty and never overlap. An origin with a hole has
    several runs, so memory follows the rows however sparse they are.
    """

    origin: np.ndarray  # (run,) int64 µs
    first: np.ndarray  # (run,) int64 position
    length: np.ndarray  # (run,) int64

    @cached_property
    def offsets(self) -> np.ndarray:
        """(run + 1,) each run's first row, then the number of rows."""
        return np.concatenate(([0], np.cumsum(self.length))).astype(np.int64)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def origins(self) -> np.ndarray:
        """(row,) µs."""
        return np.repeat(self.origin, self.length)

    def positions(self) -> np.ndarray:
        """(row,)."""
        return np.repeat(self.first - self.offsets[:-1], self.length) + np.arange(len(self))


@dataclass(frozen=True)
class Forecast:
    """An arm's forecast of one series, in the series' own unit. A row with a non-finite value is absent."""

    rows: Rows
    quantiles: np.ndarray | None  # (level, row) float32 or float64; None when only members were given
    members: np.ndarray | None = None  # (member, row); NaN where a row lacks that member
    left_out: Mapping[str, int] = field(default_factory=dict)  # offered rows that have no key, by reason
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)  # (row,) further columns to export
