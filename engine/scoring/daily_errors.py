"""Each series' error on each local day, which tells a reader which days to look at."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, repr=False)
class DailyErrors:
    """The absolute error of each arm's median. Each period counts once, by its latest forecast."""

    days: np.ndarray  # (day,) increasing local days since 1970
    errors: np.ndarray  # (arm, series, day) float32 sums in points; NaN where the arm failed
    rows: np.ndarray  # (series, day) float32

    def __repr__(self) -> str:
        return f"<DailyErrors of {len(self.rows):,} series on {len(self.days):,} days>"

    @classmethod
    def stacked(cls, parts: Sequence["DailyErrors"], homes: Sequence[np.ndarray]) -> "DailyErrors":
        """Join some batches' errors. `homes` says where each one's series go."""
        days = np.unique(np.concatenate([part.days for part in parts]))
        errors = np.zeros((len(parts[0].errors), sum(map(len, homes)), len(days)), np.float32)
        rows = np.zeros(errors.shape[1:], np.float32)
        for part, home in zip(parts, homes, strict=True):
            own = home[:, None], np.searchsorted(days, part.days)
            errors[:, *own], rows[own] = part.errors, part.rows
        return cls(days, errors, rows)

    def per_series(self, arm: int) -> np.ndarray:
        """Return (series, day) an arm's mean error, or NaN where there are no rows."""
        return self.errors[arm] / np.where(self.rows > 0, self.rows, np.nan)

    def mean_between(self, arm: int, series: int, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Return an arm's mean error at one series from each `first` day to its `last`, or 0 with no rows."""
        totals = np.cumsum(np.pad([self.errors[arm, series], self.rows[series]], [(0, 0), (1, 0)]), 1, float)
        ends = np.searchsorted(self.days, [first, last + 1])
        errors, rows = totals[:, ends[1]] - totals[:, ends[0]]
        return errors / rows.clip(1)

    def pooled(self, arm: int, series: np.ndarray) -> np.ndarray:
        """Return (day,) an arm's mean error over the series of a mask, or NaN where they have no rows."""
        errors = self.errors[arm, series]
        rows = (self.rows[series] * np.isfinite(errors)).sum(axis=0, dtype=float)
        return np.nansum(errors, axis=0, dtype=float) / np.where(rows > 0, rows, np.nan)


def worst_first(errors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Order days by their (day,) mean errors, leaving out those with under half of the usual (day,) rows."""
    judged = np.flatnonzero(np.isfinite(errors) & (rows > 0))
    judged = judged[2 * rows[judged] >= np.median(rows[judged])] if len(judged) else judged
    return judged[np.argsort(-errors[judged], kind="stable")]
