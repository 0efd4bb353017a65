"""Large Parquet files that are already grouped by series, read in place.

A row group is decoded a batch at a time and only as far as is needed. Rows that belong to other series
wait in a cache until they are asked for, so each is decoded about once, whatever the groups' size.
"""

import threading
from collections import OrderedDict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, groupby, pairwise
from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.readers import limits
from gridbench.engine.readers.formats.sheets import ParquetSheet, as_input_error, from_arrow
from gridbench.engine.readers.grouping.partitions import Piece
from gridbench.engine.readers.indexing import run_starts
from gridbench.engine.readers.limits import FIRST_STAMP, LAST_STAMP
from gridbench.engine.readers.parsing.batches import SheetReader, clean, renamed
from gridbench.engine.readers.parsing.schemas import ROW, SPAN

SMALL_TABLE = 2 << 20  # bytes; smaller tables are simply regrouped in memory
LONG_RUN = 1 << 15  # rows of one series that are worth a read of their own
BATCH = 1 << 17  # rows decoded at once; more is quicker, and takes more memory
CACHE = 256 << 20  # bytes, for every file together
CURSORS = 32  # part-read row groups, each of which holds a page of every column
_NUMBERS = {"float": "float32", "double": "float64", "timestamp[us": "int64"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}


class _BoundedCache:
    """Holds items for one later read. Taking an item removes it, and the oldest goes when it is full."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._items: OrderedDict[object, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def put(self, key: object, item: object, size: int) -> None:
        with self._lock:
            self._room += self._items.pop(key, (None, 0))[1] - size
            self._items[key] = item, size
            while self._room < 0:
                self._room += self._items.popitem(last=False)[1][1]

    def take(self, key: object) -> Any:
        with self._lock:
            item, size = self._items.pop(key, (None, 0))
            self._room += size
            return item


_waiting, _cursors, _serial = _BoundedCache(CACHE), _BoundedCache(CURSORS), count()


@dataclass
class _RowGroup:
    file: int
    number: int
    start: int  # its first row in the file
    bounds: list[int]  # of its runs
    keys: list[str]


@dataclass
class _Handles:
    """One process's locks and Parquet footers, which are not pickled."""

    serial: int = field(default_factory=lambda: next(_serial))
    locks: dict[int, threading.Lock] = field(default_factory=dict)
    footers: dict[int, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Handles, ()


class RowGroups:
    """`GroupedRows` that are read straight from Parquet files. A run is a stretch of rows of one series."""

    def __init__(self, files: list[SheetReader], groups: list[_RowGroup], handles: _Handles) -> None:
        self._files, self._groups, self._handles = files, groups, handles
        self._runs: dict[str, list[tuple[int, int]]] = {}
        rows: dict[str, int] = {}
        for index, group in enumerate(groups):
            for run, key in enumerate(group.keys):
                self._runs.setdefault(key, []).append((index, run))
                rows[key] = rows.get(key, 0) + group.bounds[run + 1] - group.bounds[run]
        self.rows = dict(sorted(rows.items()))

    def pieces(self, key: str, names: Collection[str] | None = None) -> list[Piece]:
        wanted = None if names is None else frozenset(names)
        pieces: list[Piece] = []
        for index, run in self._runs[key]:
            with self._handles.locks.setdefault(index, threading.Lock()):
                pieces += self._read_run(index, run, wanted)
        return pieces

    def _read_run(self, index: int, run: int, names: frozenset[str] | None) -> list[Piece]:
        group, tag = self._groups[index], (self._handles.serial, index, names)
        start, stop = group.bounds[run : run + 2]
        found = {
            batch: _waiting.take((tag, run, batch)) for batch in range(start // BATCH, -(-stop // BATCH))
        }
        missing = [batch for batch, piece in found.items() if piece is None]
        if missing:
            position, batches = _cursors.take(tag) or (0, None)
            if batches is None or position > missing[0]:
                position, batches = 0, self._batches(group, names)
            for batch in range(position, missing[-1] + 1):
                for other, piece in _cut(next(batches), group, batch * BATCH):
                    if other == run:
                        found[batch] = piece
                    else:
                        _waiting.put((tag, other, batch), piece, sum(v.nbytes for v in piece.values()))
            if (missing[-1] + 1) * BATCH < group.bounds[-1]:
                _cursors.put(tag, (missing[-1] + 1, batches), 1)
        return list(found.values())

    def _batches(self, group: _RowGroup, names: frozenset[str] | None) -> Iterator[Piece]:
        reader = self._files[group.file]
        mapping, sheet, start = reader.mapping, reader.mapping.sheet, group.start
        assert isinstance(sheet, ParquetSheet)
        columns = {
            name: header
            for name, header in mapping.columns.items()
            if name != mapping.table.key and (names is None or name in names or not mapping.is_number(name))
        }
        with (
            as_input_error(sheet.name),
            sheet.open_parquet(metadata=self._handles.footers.get(group.file)) as file,
        ):
            self._handles.footers[group.file] = file.metadata
            for batch in file.iter_batches(
                BATCH, [group.number], list(set(columns.values())), use_threads=False
            ):
                piece = _as_saved(batch, columns, reader)
                if piece is None:
                    frame = clean(renamed(from_arrow(batch), columns, start), reader)
                    piece = {
                        each.name: each.to_numpy() for each in frame if each.name in (*columns, ROW, SPAN)
                    }
                start += batch.num_rows
                yield piece


def _as_saved(batch: Any, columns: dict[str, str], reader: SheetReader) -> Piece | None:
    """The batch's own memory if cleaning would change nothing, and otherwise None.

    That holds for floats, zoned µs stamps and numbered members, with no nulls.
    """
    if reader.settings.missing:
        return None
    mapping, piece = reader.mapping, {}
    for name, header in columns.items():
        column, stamps = batch[header], name in mapping.table.stamps
        values = None if column.null_count else _numbers(column)
        if values is None or not (
            str(column.type).startswith("timestamp[us, tz=")
            if stamps
            else values.dtype.kind in ("f" if mapping.is_number(name) else "iu" if name == "member" else "")
        ):
            return None
        piece[name] = values
        if stamps and not FIRST_STAMP <= values.min() <= values.max() < LAST_STAMP:
            return None
    return piece


def _numbers(column: Any) -> np.ndarray | None:
    """View an Arrow array as NumPy. The libraries' own conversions import pandas or pyarrow.compute."""
    if (dtype := _NUMBERS.get(str(column.type).partition(",")[0])) is None:
        return None
    return np.frombuffer(column.buffers()[1], dtype, column.offset + len(column))[column.offset :]


def _cut(batch: Piece, group: _RowGroup, start: int) -> Iterator[tuple[int, Piece]]:
    """Split a batch that begins `start` rows into its group by run. Cleaning may have dropped empty rows."""
    first = int(np.searchsorted(group.bounds, start, "right")) - 1
    last = int(np.searchsorted(group.bounds, start + BATCH))
    bounds = np.array(group.bounds[first : last + 1])
    cuts = np.searchsorted(batch[ROW], bounds + group.start) if ROW in batch else (bounds - start).clip(0)
    for run, (low, high) in enumerate(pairwise(cuts.tolist()), first):
        yield run, {name: values[low:high] for name, values in batch.items() if name != ROW}


def _is_plain(reader: SheetReader) -> bool:
    """Whether each row of the file is one row of the table, and reads the same wherever a batch begins."""
    mapping, sheet = reader.mapping, reader.mapping.sheet
    stamps = [sheet.schema[mapping.columns[name]] for name in mapping.table.stamps if name in mapping.columns]
    return (
        isinstance(sheet, ParquetSheet)
        and sheet.partitions.keys().isdisjoint(mapping.columns.values())
        and not (mapping.reshapes or reader.settings.where or {"arm", "level"} & mapping.columns.keys())
        and (
            reader.settings.timezone in (None, "UTC")
            or all(getattr(kind, "time_zone", None) for kind in stamps)
        )
    )


def index_row_groups(files: list[SheetReader]) -> RowGroups | None:
    """Index files for reading in place, or return None if regrouping is needed or would be quicker."""
    if not all(map(_is_plain, files)):
        return None
    if (
        sum(reader.mapping.sheet.path.stat().st_size for reader in files if reader.mapping.sheet.path)
        < SMALL_TABLE
    ):
        return None
    groups, handles = [], _Handles()
    for number, reader in enumerate(files):
        with as_input_error(reader.mapping.sheet.name):
            found = _index_file(reader, number, handles)
        if found is None:
            return None
        groups += found
    keys = [key for key, _ in groupby(key for group in groups for key in group.keys)]
    long_runs = sum(group.bounds[-1] for group in groups) >= LONG_RUN * len(keys)
    in_order = all(before < after for before, after in pairwise(keys))
    return (
        RowGroups(files, groups, handles) if (long_runs or in_order) and len(keys) <= limits.SERIES else None
    )


def _index_file(reader: SheetReader, file_number: int, handles: _Handles) -> list[_RowGroup] | None:
    mapping, sheet = reader.mapping, reader.mapping.sheet
    assert isinstance(sheet, ParquetSheet)
    header, groups, start = mapping.columns.get(mapping.table.key), [], 0
    with sheet.open_parquet(read_dictionary=[header] if header else None) as file:
        handles.footers[file_number] = file.metadata
        for number in range(file.num_row_groups):
            if (size := file.metadata.row_group(number).num_rows) == 0:
                continue
            if header is None:
                starts, keys = [0], [mapping.constants[mapping.table.key]]
            elif runs := _runs(file.read_row_group(number, [header], use_threads=False).column(0)):
                starts, keys = runs
            else:
                return None
            groups.append(_RowGroup(file_number, number, start, [*starts, size], keys))
            start += size
            sheet.gave_rows = True
    return groups


def _runs(column: Any) -> tuple[list[int], list[str]] | None:
    """The first row and the id of each run of one id, or None unless the ids are grouped."""
    column = column.combine_chunks() if column.num_chunks > 1 else column.chunk(0)
    indices = getattr(column, "indices", column)
    if indices.null_count or (codes := _numbers(indices)) is None:
        return None
    starts = run_starts(codes)
    if len(starts) > limits.SERIES:
        return None
    heads = codes[starts].tolist()
    if hasattr(column, "dictionary"):
        heads = [column.dictionary[code].as_py() for code in heads]
    keys = _labels(tuple(heads), codes.dtype.kind == "f")
    return None if None in keys or len(set(keys)) < len(keys) else (starts.tolist(), list(keys))


@lru_cache(maxsize=256)
def _labels(ids: tuple[Any, ...], floats: bool) -> tuple[str, ...]:
    """Parse ids, with a cache since every arm repeats them. `floats` keeps 7.0 and 7 apart in the cache."""
    return tuple(SheetReader.labels(pl.Series(ids)))
