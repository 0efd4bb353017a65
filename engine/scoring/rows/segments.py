"""Runs of rows that can be cut ever finer while still pointing into each arm's arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbench.engine.core.batch_rows import NO_ROWS, BatchRows
from gridbench.engine.core.clock import Grid
from gridbench.engine.core.rows import Rows

_APART = 2**48  # positions between one series and the next, when all are laid on one line


def runs_between(rows: Rows, start: int, stop: int) -> np.ndarray:
    """Return the runs [start, stop) as a (3, run) array, which `Rows(*array)` turns back into rows."""
    return np.array([rows.origin[start:stop], rows.first[start:stop], rows.length[start:stop]], np.int64)


@dataclass(frozen=True)
class Segments:
    """Runs of consecutive positions. Each remembers the piece that it was cut from."""

    rows: BatchRows
    piece: np.ndarray  # (run,) the index of the run that it was first part of

    @classmethod
    def of(cls, rows: Rows) -> "Segments":
        return cls(BatchRows.of(rows), np.arange(len(rows.origin)))

    @cached_property
    def stop(self) -> np.ndarray:
        return self.rows.first + self.rows.length

    def take(self, chosen: np.ndarray) -> "Segments":
        """Return the runs that a (run,) mask picks."""
        return self if chosen.all() else Segments(self.rows.take(chosen), self.piece[chosen])

    def cut_at_leads(self, grid: Grid, leads: np.ndarray) -> "Segments":
        """Cut the runs just after each of `leads`, which are in µs and increasing."""
        return self._cut(grid, leads, self.rows.origin)

    def cut_at_changes(self, labels: np.ndarray, start: int) -> "Segments":
        """Cut the runs where a label changes. `labels` is (position,) from `start`, or (kind, position)."""
        labels = np.atleast_2d(labels)
        last_alike = start + np.flatnonzero((labels[:, 1:] != labels[:, :-1]).any(axis=0))
        return self._cut(Grid(1), last_alike, np.zeros_like(self.rows.origin))

    def cut_after(self, series: np.ndarray, positions: np.ndarray) -> "Segments":
        """Cut the runs of the given series just after the given positions, which are in order."""
        return self._cut(Grid(1), series * _APART + positions, -self.rows.series * _APART)

    def _cut(self, grid: Grid, edges: np.ndarray, base: np.ndarray) -> "Segments":
        """Cut the runs just after each edge, which is measured from the run's own (run,) `base`."""
        low = np.searchsorted(edges, grid.time(self.rows.first) - base)
        parts = np.searchsorted(edges, grid.time(self.stop - 1) - base) - low + 1
        if (parts == 1).all():
            return self
        run = np.repeat(np.arange(len(parts)), parts)
        place = np.arange(len(run)) - np.repeat(np.cumsum(parts) - parts, parts)
        after_edge = grid.after(edges[low[run] + place - 1] + base[run])
        first = np.where(place == 0, self.rows.first[run], after_edge)
        length = np.where(place == parts[run] - 1, self.stop[run], np.roll(first, -1)) - first
        return Segments(self.rows.recut(run, first, length), self.piece[run]).take(length > 0)

    def where(self, mask: np.ndarray) -> "Segments":
        """Return the rows that a (row,) mask picks."""
        offsets = self.rows.offsets
        begins = np.ones(len(mask) + 1, bool)
        np.not_equal(mask[1:], mask[:-1], out=begins[1:-1])
        begins[offsets] = True
        cuts = np.flatnonzero(begins)
        picked = mask[cuts[:-1]]
        starts, length = cuts[:-1][picked], np.diff(cuts)[picked]
        run = np.searchsorted(offsets, starts, "right") - 1
        first = self.rows.first[run] + starts - offsets[run]
        return Segments(self.rows.recut(run, first, length), self.piece[run])


@dataclass(frozen=True)
class Overlay:
    """Several sets of rows laid over each other, in pieces that each set holds wholly or not at all."""

    pieces: Segments
    holds: np.ndarray  # (set, piece) bool
    shift: np.ndarray  # (set, piece) a row's index in the set, less its position


def overlay(given: list[Rows]) -> Overlay:
    """Cut the union of several sets of rows wherever any of them begins or ends."""
    sets = [BatchRows.of(rows) for rows in given]
    if not any(len(rows.origin) for rows in sets):
        return Overlay(
            Segments.of(NO_ROWS), np.zeros((len(sets), 0), bool), np.zeros((len(sets), 0), np.int64)
        )
    starts, origins, lowest, width = _on_a_line(sets)
    stops = [start + rows.length for start, rows in zip(starts, sets, strict=True)]
    cuts = np.sort(np.concatenate(starts + stops), kind="stable")  # a merge, as the parts are sorted
    cuts = cuts[np.diff(cuts, prepend=-1) > 0]
    heads = cuts[:-1]
    holds, shift = np.zeros((len(sets), len(heads)), bool), np.zeros((len(sets), len(heads)), np.int64)
    for index, rows in enumerate(sets):
        if len(rows):
            run = np.searchsorted(starts[index], heads, "right") - 1
            holds[index] = (run >= 0) & (heads < stops[index][run])
            shift[index] = (rows.offsets[:-1] - rows.first)[run]
    used = np.flatnonzero(holds.any(axis=0))
    rank, place = np.divmod(heads[used], width)
    series, rank = np.divmod(rank, len(origins))
    pieces = BatchRows(origins[rank], place + lowest, np.diff(cuts)[used], series)
    return Overlay(Segments.of(pieces), holds[:, used], shift[:, used])


def locate(rows: BatchRows, within: Rows) -> np.ndarray:
    """Return (run,) a row's index in `within`, less its position. `within` must hold all the rows."""
    (wanted, held), *_ = _on_a_line([rows, BatchRows.of(within)])
    return (within.offsets[:-1] - within.first)[np.searchsorted(held, wanted, "right") - 1]


def _on_a_line(sets: list[BatchRows]) -> tuple[list[np.ndarray], np.ndarray, int, int]:
    """Make (series, origin, position) one sortable number, so that runs become intervals on a line.

    Returns each set's starts, the distinct origins, the lowest position, and the room for each origin.
    """
    origins = np.unique(np.concatenate([rows.origin for rows in sets]))
    lowest = min(rows.first.min() for rows in sets if len(rows))
    width = max((rows.first + rows.length).max() for rows in sets if len(rows)) - lowest + 1
    starts = [
        (rows.series * len(origins) + np.searchsorted(origins, rows.origin)) * width + rows.first - lowest
        for rows in sets
    ]
    return starts, origins, lowest, width
