"""Large Parquet files that are already grouped by series, read in place.

A row group is decoded a batch at a time and only as far as is needed. A batch waits in a cache until all
its rows have been asked for, so each is decoded about once, whatever the groups' size.
"""

import threading
from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, groupby
from typing import Any
from weakref import WeakSet

import numpy as np
import polars as pl

from gridbench.engine.readers import limits
from gridbench.engine.readers.formats.sheets import ParquetSheet, as_input_error, from_arrow
from gridbench.engine.readers.grouping.partitions import SERIES, Piece, series_column
from gridbench.engine.readers.grouping.plain_parquet import as_saved, numbers
from gridbench.engine.readers.indexing import run_starts
from gridbench.engine.readers.parsing.batches import SheetReader, clean, renamed
from gridbench.engine.readers.parsing.schemas import ROW, SPAN
from gridbench.engine.readers.settings import WEATHER

LONG_RUN = 1 << 15  # rows of one series that are worth a read of their own
_FIRST_FILES = 3
BATCH = 1 << 17  # rows decoded at once; more is quicker, and takes more memory
CACHE = 256 << 20  # bytes, for every file together
_TABLE_CACHE = 12 << 20  # bytes for each table, if that makes more
CURSORS = 32  # part-read row groups, each of which holds a page of every column


class _BoundedCache:
    """Holds items for one later read. Taking an item removes it, and the oldest goes when it is full."""

    def __init__(self, room: int, per_table: int) -> None:
        self._room, self._per_table, self._used = room, per_table, 0
        self._items: OrderedDict[object, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def put(self, key: object, item: object, size: int) -> None:
        # Tables are read in turn, so with too little room for them all, every item would go before its read.
        room = max(self._room, self._per_table * len(_tables))
        with self._lock:
            self._used += size - self._items.pop(key, (None, 0))[1]
            self._items[key] = item, size
            while self._used > room:
                self._used -= self._items.popitem(last=False)[1][1]

    def take(self, key: object) -> Any:
        with self._lock:
            item, size = self._items.pop(key, (None, 0))
            self._used -= size
            return item


_waiting, _cursors, _serial = _BoundedCache(CACHE, _TABLE_CACHE), _BoundedCache(CURSORS, 2), count()
_tables: "WeakSet[_Handles]" = WeakSet()  # those that this process has read from


@dataclass
class _RowGroup:
    file: int
    number: int
    start: int  # its first row in the file
    bounds: list[int]  # of its runs
    keys: list[str]
    most_blank: int  # rows that may have no value, which are counted only for weather


@dataclass(eq=False)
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
        return [
            _without(piece, ROW)
            for index, run in self._runs[key]
            for _, piece in self._read(
                index, self._groups[index].bounds[run], self._groups[index].bounds[run + 1], names
            )
        ]

    def batch(self, keys: Sequence[str], names: Collection[str]) -> list[Piece]:
        """As `TablePart.batch`. Runs that are next to each other in the file are read together."""
        runs = sorted((*run, owner) for owner, key in enumerate(keys) for run in self._runs.get(key, ()))
        pieces: list[Piece] = []
        for (index, _), stretch in groupby(enumerate(runs), lambda each: (each[1][0], each[1][1] - each[0])):
            _, places, owners = zip(*(run for _, run in stretch), strict=True)
            group = self._groups[index]
            bounds = group.bounds[places[0] : places[-1] + 2]
            series = series_column(owners, np.diff(bounds))
            for rows, piece in self._read(index, bounds[0], bounds[-1], names):
                given = piece[ROW] - group.start - bounds[0] if ROW in piece else rows
                pieces.append({**_without(piece, ROW), SERIES: series[given]})
        return pieces

    def _read(
        self, index: int, start: int, stop: int, names: Collection[str] | None
    ) -> list[tuple[slice, Piece]]:
        """Read rows [start, stop) of a group. Each piece comes with its place among those rows."""
        wanted = None if names is None else frozenset(names)
        group, tag = self._groups[index], (self._handles.serial, index, wanted)
        pieces: list[tuple[slice, Piece]] = []
        with self._handles.locks.setdefault(index, threading.Lock()):
            for number in range(start // BATCH, -(-stop // BATCH)):
                batch, unread = _waiting.take((tag, number)) or self._decode(group, tag, number, wanted)
                low, high = max(start, number * BATCH), min(stop, (number + 1) * BATCH)
                if unread > high - low:
                    _keep((tag, number), batch, unread - (high - low))
                cuts = np.array([low, high])
                # Cleaning may have dropped empty rows.
                cuts = (
                    np.searchsorted(batch[ROW], cuts + group.start) if ROW in batch else cuts - number * BATCH
                )
                piece = {name: values[cuts[0] : cuts[1]] for name, values in batch.items()}
                pieces.append((slice(low - start, high - start), piece))
        return pieces

    def _decode(
        self, group: _RowGroup, tag: object, number: int, names: frozenset[str] | None
    ) -> tuple[Piece, int]:
        """Decode a group as far as one batch, and return that batch and its rows as saved."""
        _tables.add(self._handles)
        position, batches = _cursors.take(tag) or (0, None)
        if batches is None or position > number:
            position, batches = 0, self._batches(group, names)
        for earlier in range(position, number):
            _keep((tag, earlier), next(batches), BATCH)
        batch, left = next(batches), group.bounds[-1] - number * BATCH
        if left > BATCH:
            _cursors.put(tag, (number + 1, batches), 1)
        return batch, min(left, BATCH)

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
                piece = as_saved(batch, columns, reader)
                if piece is None:
                    frame = clean(renamed(from_arrow(batch), columns, start), reader)
                    piece = {
                        each.name: each.to_numpy() for each in frame if each.name in (*columns, ROW, SPAN)
                    }
                start += batch.num_rows
                yield piece


def _keep(key: object, batch: Piece, unread: int) -> None:
    _waiting.put(key, (batch, unread), sum(values.nbytes for values in batch.values()))


def _without(piece: Piece, name: str) -> Piece:
    return {other: values for other, values in piece.items() if other != name}


def index_row_groups(files: list[SheetReader]) -> RowGroups | None:
    """Index plain files for reading in place, or return None if regrouping is needed or would be quicker."""
    groups, handles, keys, in_order, rows = list[_RowGroup](), _Handles(), list[str](), True, 0
    for number, reader in enumerate(files):
        with as_input_error(reader.mapping.sheet.name):
            found = _index_file(reader, number, handles)
        if found is None:
            return None
        groups += found
        rows += sum(group.bounds[-1] for group in found)
        for key in (key for group in found for key in group.keys):
            if not keys or key != keys[-1]:
                in_order &= not keys or keys[-1] < key
                keys.append(key)
        # Files of one table are alike, so the first few show whether its runs are too short.
        if number >= _FIRST_FILES or number == len(files) - 1:
            long_runs = rows >= LONG_RUN * len(keys)
            if len(keys) > limits.SERIES or not (in_order or long_runs):
                return None
    return None if _may_have_a_blank_site(groups) else RowGroups(files, groups, handles)


def _may_have_a_blank_site(groups: list[_RowGroup]) -> bool:
    """A site with no values must not be listed, and only regrouping can tell which those are."""
    if not any(group.most_blank for group in groups):
        return False
    filled = {
        key
        for group in groups
        for key, rows in zip(group.keys, np.diff(group.bounds).tolist(), strict=True)
        if rows > group.most_blank
    }
    return not all(filled.issuperset(group.keys) for group in groups)


def _fewest_nulls(footer: Any, headers: Collection[str]) -> int:
    """The least count of nulls among these columns of a row group, as far as its statistics tell."""
    columns = map(footer.column, range(footer.num_columns))
    found = (each.statistics for each in columns if each.path_in_schema in headers)
    return min((each.null_count or 0 if each else 0 for each in found), default=0)


def _index_file(reader: SheetReader, file_number: int, handles: _Handles) -> list[_RowGroup] | None:
    mapping, sheet = reader.mapping, reader.mapping.sheet
    assert isinstance(sheet, ParquetSheet)
    header, groups, start = mapping.columns.get(mapping.table.key), [], 0
    is_weather = mapping.description.table in WEATHER
    measures = {own for name, own in mapping.columns.items() if mapping.is_number(name)}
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
            blank = _fewest_nulls(file.metadata.row_group(number), measures) if is_weather else 0
            groups.append(_RowGroup(file_number, number, start, [*starts, size], keys, blank))
            start += size
            sheet.gave_rows = True
    return groups


def _runs(column: Any) -> tuple[list[int], list[str]] | None:
    """The first row and the id of each run of one id, or None unless the ids are grouped."""
    column = column.combine_chunks() if column.num_chunks > 1 else column.chunk(0)
    indices = getattr(column, "indices", column)
    if indices.null_count or (codes := numbers(indices)) is None:
        return None
    starts = run_starts(codes)
    if len(starts) > limits.SERIES:
        return None
    heads = codes[starts].tolist()
    if hasattr(column, "dictionary"):
        ids = column.dictionary.to_pylist()
        heads = [ids[code] for code in heads]
    keys = _labels(tuple(heads), codes.dtype.kind == "f")
    return None if None in keys or len(set(keys)) < len(keys) else (starts.tolist(), list(keys))


@lru_cache(maxsize=256)
def _labels(ids: tuple[Any, ...], floats: bool) -> tuple[str, ...]:
    """Parse ids, with a cache since every arm repeats them. `floats` keeps 7.0 and 7 apart in the cache."""
    return tuple(SheetReader.labels(pl.Series(ids)))
