"""The rows of several series at once, so that one array operation can serve them all."""

from dataclasses import dataclass

import numpy as np

from gridbench.engine.core.rows import Rows


@dataclass(frozen=True)
class BatchRows(Rows):
    """Runs of a batch of series that share a grid, sorted by (series, origin, first)."""

    series: np.ndarray  # (run,) int64: the series' index in the batch

    @staticmethod
    def of(rows: Rows) -> "BatchRows":
        """Treat one series' rows as a batch of one."""
        if isinstance(rows, BatchRows):
            return rows
        return BatchRows(rows.origin, rows.first, rows.length, np.zeros(len(rows.origin), np.int64))

    def take(self, runs: np.ndarray | slice) -> "BatchRows":
        return BatchRows(self.origin[runs], self.first[runs], self.length[runs], self.series[runs])

    def recut(self, runs: np.ndarray, first: np.ndarray, length: np.ndarray) -> "BatchRows":
        """Return new runs, each with the series and origin of the run whose index `runs` holds."""
        return BatchRows(self.origin[runs], first, length, self.series[runs])

    def bounds(self, count: int) -> np.ndarray:
        """Return (count + 1,) the first run of each of `count` series, and then the number of runs."""
        return np.searchsorted(self.series, np.arange(count + 1))

    def of_series(self, index: int) -> "BatchRows":
        return self.take(slice(*np.searchsorted(self.series, [index, index + 1])))

    def joined(self) -> "BatchRows":
        """Return the same rows in the fewest runs, a form that does not depend on how they were cut."""
        if not len(self.origin):
            return self
        apart = (self.origin[1:] != self.origin[:-1]) | (np.diff(self.first) != self.length[:-1])
        heads = np.flatnonzero(np.append(True, apart | (self.series[1:] != self.series[:-1])))
        return self.recut(heads, self.first[heads], np.add.reduceat(self.length, heads))

    def totals(self, counts: np.ndarray, count: int) -> np.ndarray:
        """Add (..., run) integers into (..., series), for `count` series."""
        bounds = self.bounds(count)
        filled = np.flatnonzero(np.diff(bounds))
        out = np.zeros((*counts.shape[:-1], count), np.int64)
        out[..., filled] = np.add.reduceat(counts, bounds[filled], axis=-1)
        return out


NO_ROWS = BatchRows(*np.zeros((4, 0), np.int64))
