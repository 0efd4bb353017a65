"""Puts the rows of a file of forecasts in order of series, origin and time, however they were saved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from gridbench.engine.core.batch_rows import BatchRows
from gridbench.engine.core.clock import Grid
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.rows import Rows
from gridbench.engine.core.settings import show_duration
from gridbench.engine.readers import limits
from gridbench.engine.readers.grouping.partitions import RECORDS, Piece, join_column
from gridbench.engine.readers.grouping.table_parts import TablePart
from gridbench.engine.readers.indexing import ranks, run_starts, scatter
from gridbench.engine.readers.tables.spacing import show_grid, show_stamp, show_stamps

_SAMPLE = 1024  # rows that show whether a file has runs of consecutive times
_SHORTEST_RUN = 4  # rows, on average, for sorting the runs to be quicker than ranking every row


@dataclass(frozen=True)
class ForecastKeys:
    """The series, origin and time of each row that a file has for a batch of series."""

    part: TablePart
    ids: Sequence[str]
    grid: Grid
    series: np.ndarray  # an index into `ids`
    origin: np.ndarray
    time: np.ndarray

    def from_wide(self, pieces: list[Piece], names: list[str]) -> tuple[BatchRows, np.ndarray, np.ndarray]:
        """Return the rows, their (level, row) values, and (series,) how many repeats were dropped."""
        given, repeats = _stacked(pieces, names), np.zeros(len(self.ids), np.int64)
        if (found := self._by_runs()) is not None:
            rows, order = found
            if order is None:
                return rows, np.ascontiguousarray(given), repeats
        else:
            rows, places = self._by_ranks()
            if len(rows) < len(places):
                values = np.empty((len(names), len(rows)), given.dtype)
                for name, column, out in zip(names, given, values, strict=True):
                    scatter(out, places, column, partial(self._name, name))
                offered = np.bincount(self.series, minlength=len(self.ids))
                return rows, values, offered - rows.totals(rows.length, len(self.ids))
            order = np.empty(len(rows), np.int64)
            order[places] = np.arange(len(places))
        from gridbench.kernels.arranging import take_rows

        values = np.empty(given.shape, given.dtype)
        take_rows(given, order, values)
        return rows, values, repeats

    def from_long(self, pieces: list[Piece], levels: list[float]) -> tuple[BatchRows, np.ndarray, np.ndarray]:
        """Like `from_wide`, for a file in which each row holds one level or one member."""
        starts = run_starts(self.series, self.origin, self.time)
        heads = replace(self, series=self.series[starts], origin=self.origin[starts], time=self.time[starts])
        rows, places = heads._by_ranks()
        places = np.repeat(places, np.diff(starts, append=len(self.time)))
        given = join_column(pieces, "value")
        kinds, kind = ranks(
            np.rint(join_column(pieces, "level") * 1e6).astype(np.int64)
            if levels
            else join_column(pieces, "member")
        )
        counts = rows.totals(rows.length, len(self.ids))
        name, cells = (
            f"{self.part.source}: series {self.ids[int(counts.argmax())]!r}",
            len(kinds) * counts.max(),
        )
        limits.check_limit(name, len(kinds), limits.MEMBERS, "members", "number them from 0 at each origin")
        remedy = "number the members from 0 at each origin, or keep fewer"
        limits.check_limit(name, int(cells), limits.CELLS, "rows × members or levels", remedy)
        values = np.full((len(kinds) + bool(levels), len(rows)), np.nan, given.dtype)

        def describe(row: int) -> str:
            return self._name(
                f"level {kinds[kind[row]] / 1e6}" if levels else f"member {kinds[kind[row]]}", row
            )

        scatter(values.reshape(-1), kind * len(rows) + places, given, describe)
        if levels:  # the spare last row stands for a level that these series lack
            index = {int(millionths): number for number, millionths in enumerate(kinds)}
            values = values[[index.get(round(level * 1e6), -1) for level in levels]]
        return rows, values, np.zeros(len(self.ids), np.int64)

    def _name(self, what: str, row: int) -> str:
        return (
            f"{self.part.source}: {what} of series {self.ids[self.series[row]]!r}, "
            f"origin {show_stamp(self.origin[row])}, time {show_stamp(self.time[row])}"
        )

    def _run_starts(self, stop: int) -> np.ndarray:
        """Return the rows before `stop` that do not follow on from the row before."""
        series, origin, time = self.series[:stop], self.origin[:stop], self.time[:stop]
        begins = np.ones(len(time), bool)
        np.not_equal(np.diff(time), self.grid.step, out=begins[1:])
        begins[1:] |= origin[1:] != origin[:-1]
        begins[1:] |= series[1:] != series[:-1]
        return np.flatnonzero(begins)

    def _by_runs(self) -> tuple[BatchRows, np.ndarray | None] | None:
        """Sort whole runs of consecutive times, or return None if they are short or they overlap.

        Returns the rows, and the index at which each was given; None for that if they were given in order.
        """
        if len(self._run_starts(_SAMPLE)) * _SHORTEST_RUN > _SAMPLE:
            return None
        starts = self._run_starts(len(self.time))
        first, length = self._positions(starts), np.diff(starts, append=len(self.time))
        rows = BatchRows(self.origin[starts], first, length, self.series[starts].astype(np.int64))
        order = np.lexsort((rows.first, rows.origin, rows.series))
        rows = rows.take(order)
        alike = (np.diff(rows.series) == 0) & (np.diff(rows.origin) == 0)
        if (alike & (np.diff(rows.first) < rows.length[:-1])).any():
            return None
        if (np.diff(order) > 0).all():
            return rows, None
        return rows.joined(), Rows(rows.origin, starts[order], rows.length).positions()

    def _by_ranks(self) -> tuple[BatchRows, np.ndarray]:
        """Return the distinct rows, and each given row's place among them."""
        origins, which = ranks(self.origin)
        after = self.grid.after(origins)
        lead = self._positions(slice(None))
        lead -= after.take(which)
        low = int(lead.min())
        width = int(lead.max()) - low + 1
        which += self.series * np.int64(len(origins))  # in place, as these arrays are long
        which *= width
        which += lead
        cells, places = ranks(which)
        cells = cells - low
        starts = run_starts(cells - np.arange(len(cells)), cells // width)
        which, lead = np.divmod(cells[starts], width)
        series, which = np.divmod(which, len(origins))
        length = np.diff(starts, append=len(cells))
        return BatchRows(origins[which], after[which] + lead + low, length, series), places

    def _positions(self, rows: np.ndarray | slice) -> np.ndarray:
        """Return the positions of some rows' times, and refuse a time that is not on the grid."""
        times = self.time[rows]
        positions = (times - self.grid.phase) // self.grid.step
        if (stray := self.grid.time(positions) != times).any():
            owners = self.series[rows]
            series = owners[stray].min()
            earliest = times[stray & (owners == series)].min()
            stamps = np.unique(self.time[(self.series == series) & (self.time >= earliest)])
            raise InputError(
                f"{self.part.source}: series {self.ids[series]!r} is forecast for {show_stamps(stamps)}, but "
                f"its readings come {show_grid(self.grid, int(stamps[0]))}; if the stamps are offset, "
                f"{self.part.description.remedy('shift')}; if the forecasts are finer than "
                f"{show_duration(self.grid.step)}, average them, or set step under [study]"
            )
        return positions


def _stacked(pieces: list[Piece], names: list[str]) -> np.ndarray:
    """Return the pieces' (level, row) values. One piece of records is viewed where it lies."""
    dtype = np.result_type(np.float32, *{piece[name].dtype for piece in pieces for name in names})
    if len(pieces) == 1 and RECORDS in pieces[0]:
        return np.require(structured_to_unstructured(pieces[0][RECORDS][names], dtype).T, requirements="A")
    values = np.empty((len(names), sum(len(piece["time"]) for piece in pieces)), dtype)
    for name, out in zip(names, values, strict=True):
        np.concatenate([piece[name] for piece in pieces], out=out)
    return values
