"""Rows in any order, regrouped once by series so that any run of series is then read at once."""

import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from io import FileIO
from itertools import groupby
from pathlib import Path
from typing import Protocol

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from gridbench.engine.readers import limits
from gridbench.engine.readers.grouping.scratch import ScratchSpace
from gridbench.engine.readers.indexing import distinct, run_starts
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.schemas import ROW

Piece = Mapping[str, np.ndarray]  # some rows, by column
KeyedRows = tuple[Sequence[str], np.ndarray, Piece]  # distinct keys, each row's index in them, the rows
_BLOCK = 1 << 14  # records that stay in cache while their columns are copied
_LONG_SPAN = 1 << 11  # rows of one series in a batch that are worth a read for each column
_FEW_COLUMNS = 3  # that are not worth packing into records
RECORDS = "#records"  # a column that holds all the others, row by row
SERIES = "#series"  # a column of each row's index among the keys that were asked for


class GroupedRows(Protocol):
    """A table's rows, to be read one series or site at a time."""

    @property
    def rows(self) -> Mapping[str, int]:
        """The number of rows of each series or site."""

    def pieces(self, key: str, names: Collection[str] | None = None) -> list[Piece]:
        """The rows of one key, with at least the columns `names` where the file has them."""


def join_column(pieces: list[Piece], name: str, default: float = np.nan) -> np.ndarray:
    """Join one column of the pieces into a contiguous array, with `default` for pieces that lack it."""
    parts = [piece[name] if name in piece else np.full(len(piece["time"]), default) for piece in pieces]
    return np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(parts)


def series_column(indices: ArrayLike, counts: ArrayLike) -> np.ndarray:
    """The column `SERIES`, for runs of `counts` rows. A batch has few enough series for 16 bits."""
    return np.asarray(indices, np.int16).repeat(np.asarray(counts))


def split_by(frame: pl.DataFrame, name: str, parser: CellParser) -> tuple[list[str], np.ndarray]:
    """The distinct labels in a column, in order, and each row's index among them."""
    examples, places = distinct(frame[name])
    labels = parser.labels(examples)
    if labels.has_nulls():
        parser.refuse(
            frame, name, labels.is_null().gather(places), "is no name; fill it in, or remove the row"
        )
    if labels.n_unique() < len(labels):  # they differed only in spaces
        labels, merged = distinct(labels)
        places = merged[places]
    if not labels.is_sorted():
        order = labels.arg_sort()
        labels, places = labels.gather(order), np.argsort(order.to_numpy())[places]
    return labels.to_list(), places


def keyed_columns(frame: pl.DataFrame, parser: CellParser) -> KeyedRows:
    """Split a clean frame into its distinct keys, each row's index among them, and its other columns."""
    key = parser.mapping.table.key
    columns = {each.name: each.to_numpy() for each in frame if each.name not in (key, ROW, "arm")}
    return *split_by(frame, key, parser), columns


@dataclass(frozen=True)
class _Chunk:
    """One batch, sorted by key. Each column is in memory, or at an offset of the scratch file."""

    dtypes: Mapping[str, np.dtype]
    homes: Mapping[str, np.ndarray | int]


class Partitions:
    """`GroupedRows` that are built batch by batch, from any threads, in memory and then in a scratch file."""

    def __init__(self, scratch: ScratchSpace) -> None:
        self.rows: dict[str, int] = {}
        self._scratch, self._lock = scratch, threading.Lock()
        self._file: Path | None = None
        self._numbers: dict[str, int] = {}
        self._chunks: list[_Chunk] = []
        self._spans: list[np.ndarray] = []  # each (span, 4): key's number, chunk, first row, rows

    def add(self, labels: Sequence[str], places: np.ndarray, pieces: list[Piece], parser: CellParser) -> None:
        """Add pieces that are alike. `labels` are in order, and `places` is each row's index among them."""
        counts = np.bincount(places, minlength=len(labels))
        starts = np.cumsum(counts) - counts
        if len(places) < _LONG_SPAN * len(labels) and len(pieces[0]) > _FEW_COLUMNS:
            columns = {RECORDS: _records(pieces, places, starts)}
        else:
            columns = {name: join_column(pieces, name) for name in pieces[0]}
            if (places[1:] < places[:-1]).any():
                order = np.argsort(places.astype(np.min_scalar_type(len(labels))), kind="stable")
                columns = {name: values.take(order) for name, values in columns.items()}
        present = np.flatnonzero(counts)
        with self._lock:
            self._keep(
                [labels[place] for place in present.tolist()], starts[present], counts[present], columns
            )
        key = parser.mapping.table.key
        remedy = f"check that {parser.mapping.columns.get(key, key)!r} names the series, or split the study"
        limits.check_limit(parser.mapping.sheet.name, len(self._numbers), limits.SERIES, "series", remedy)

    def _keep(self, labels: list[str], starts: np.ndarray, counts: np.ndarray, columns: Piece) -> None:
        numbers = [self._numbers.setdefault(label, len(self._numbers)) for label in labels]
        chunk = np.full(len(starts), len(self._chunks))
        self._spans.append(np.column_stack([numbers, chunk, starts, counts]).astype(np.int32))
        homes: Sequence[np.ndarray | int]
        if self._scratch.reserve(sum(values.nbytes for values in columns.values())):
            homes = [values.copy() for values in columns.values()]  # a view would keep a whole table alive
        else:
            contents = [values.view(np.uint8).data for values in columns.values()]
            self._file, homes = self._scratch.append(self._file, contents)
        dtypes = {name: values.dtype for name, values in columns.items()}
        self._chunks.append(_Chunk(dtypes, dict(zip(columns, homes, strict=True))))

    def finish(self) -> None:
        del self._lock  # nothing more is added, and a lock cannot be pickled
        spans = np.concatenate(self._spans or [np.empty((0, 4), np.int32)])
        spans = spans[np.argsort(spans[:, 0], kind="stable")]
        self._spans = np.split(spans[:, 1:], run_starts(spans[:, 0])[1:])
        rows = np.bincount(spans[:, 0], spans[:, 3]).astype(np.int64).tolist()
        self.rows = {key: rows[number] for key, number in sorted(self._numbers.items())}

    def pieces(self, key: str, names: Collection[str] | None = None) -> list[Piece]:
        pieces = self._pieces(self._spans[self._numbers[key]])
        return [_columns(piece[RECORDS]) if RECORDS in piece else piece for piece in pieces]

    def batch(self, keys: Sequence[str], names: Collection[str]) -> list[Piece]:
        """As `TablePart.batch`. Keys that are next to each other in order take one read of each chunk."""
        own = {index: self._spans[self._numbers[key]] for index, key in enumerate(keys) if key in self.rows}
        if not own:
            return []
        spans = np.concatenate(list(own.values()))
        order = np.lexsort((spans[:, 1], spans[:, 0]))
        owners = np.repeat(list(own), [len(each) for each in own.values()])[order]
        chunk, first, count = spans[order].T
        series, pieces = series_column(owners, count), list[Piece]()
        heads = run_starts(chunk, first + count - np.cumsum(count))
        for piece in self._pieces(
            np.column_stack([chunk[heads], first[heads], np.add.reduceat(count, heads)])
        ):
            owned, series = np.split(series, [len(next(iter(piece.values())))])
            fields = piece[RECORDS].dtype.names or () if RECORDS in piece else ()
            pieces.append({**piece, **{name: piece[RECORDS][name] for name in fields}, SERIES: owned})
        return pieces

    def _pieces(self, spans: np.ndarray) -> list[Piece]:
        """Read (span, 3) spans, into one piece for each stretch of chunks that have the same columns."""
        pieces: list[Piece] = []
        with FileIO(self._file) if self._file else nullcontext() as file:
            for dtypes, group in groupby(spans.tolist(), lambda span: self._chunks[span[0]].dtypes):
                alike = list(group)
                pieces.append({name: self._read(file, alike, name, dtype) for name, dtype in dtypes.items()})
        return pieces

    def _read(self, file: FileIO | None, spans: list[list[int]], name: str, dtype: np.dtype) -> np.ndarray:
        size, done = dtype.itemsize, 0
        out = np.empty(sum(count for _, _, count in spans) * size, np.uint8)
        for chunk, first, count in spans:
            home, into = self._chunks[chunk].homes[name], out[done : done + count * size]
            if isinstance(home, np.ndarray):
                into[:] = home[first : first + count].view(np.uint8)
            else:
                assert file is not None
                file.seek(home + first * size)
                if file.readinto(into.data) != len(into):
                    raise OSError(f"{self._file} was cut short while in use")
            done += len(into)
        return out.view(dtype)


def _records(pieces: list[Piece], keys: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Pack columns into records in order of key, so that a key's rows take one read however wide they are."""
    from gridbench.kernels.arranging import put_rows, sorted_places

    names = sorted(pieces[0], key=lambda name: -pieces[0][name].itemsize)  # which keeps every field aligned
    records = np.empty(len(keys), np.dtype([(name, pieces[0][name].dtype) for name in names], align=True))
    places, done = sorted_places(keys.astype(np.int32, copy=False), starts), 0
    for piece in pieces:
        for start in range(0, len(piece[names[0]]), _BLOCK):
            offset = 0
            for size, alike in groupby(names, lambda name: records.dtype[name].itemsize):
                block = np.array([piece[name][start : start + _BLOCK].view(f"u{size}") for name in alike])
                out = records.view(block.dtype).reshape(len(keys), -1)
                put_rows(block, places[done : done + block.shape[1]], out, offset // size)
                offset += size * len(block)
            done += block.shape[1]
    return records


def _columns(records: np.ndarray) -> Piece:
    columns = {name: np.empty(len(records), records.dtype[name]) for name in records.dtype.names or ()}
    for start in range(0, len(records), _BLOCK):
        block = records[start : start + _BLOCK]
        for name, values in columns.items():
            values[start : start + _BLOCK] = block[name]
    return columns
