"""Large Parquet files whose rows need no reshaping, so that any row group can be read by itself."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gridbench.engine.core.tasks.executor import run_tasks
from gridbench.engine.readers.formats.sheets import ParquetSheet, as_input_error, batch_rows
from gridbench.engine.readers.grouping.partitions import Partitions, Piece, keyed_columns
from gridbench.engine.readers.grouping.scratch import ScratchSpace
from gridbench.engine.readers.limits import FIRST_STAMP, LAST_STAMP
from gridbench.engine.readers.parsing.batches import SheetReader, clean, renamed
from gridbench.engine.study.forecast_file import ALL_ORIGINS

SMALL_TABLE = 2 << 20  # bytes; smaller tables are not worth importing pyarrow for
_TASK_BYTES = 12 << 20  # of small files that are regrouped together
_Keyed = tuple[Sequence[str], np.ndarray, Piece]  # distinct keys, each row's index among them, and the rows
_NUMBERS = {"float": "float32", "double": "float64", "timestamp[us": "int64"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}


def are_plain(files: list[SheetReader]) -> bool:
    """Whether the files can be read by row group, and are large enough for that to pay."""
    paths = (reader.mapping.sheet.path for reader in files)
    return all(map(_is_plain, files)) and sum(path.stat().st_size for path in paths if path) >= SMALL_TABLE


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


@dataclass(frozen=True)
class FileOutline:
    """What a file holds, or a batch of its rows."""

    rows: list[tuple[tuple[str, ...], np.ndarray]]  # for each batch, some keys and the rows of each
    origins: tuple[int, int]  # the first and the last

    @staticmethod
    def of(keys: Sequence[str], places: np.ndarray, piece: Piece) -> "FileOutline":
        origins = piece.get("origin", np.array(ALL_ORIGINS))
        rows = tuple(keys), np.bincount(places, minlength=len(keys))
        return FileOutline([rows], (int(origins.min()), int(origins.max())))

    @staticmethod
    def joined(parts: list["FileOutline"]) -> "FileOutline":
        origins = [origin for part in parts for origin in part.origins] or [FIRST_STAMP]
        return FileOutline([each for part in parts for each in part.rows], (min(origins), max(origins)))


def regroup(files: list[SheetReader], scratch: ScratchSpace) -> tuple[Partitions, list[FileOutline]]:
    """Regroup plain files by key, reading their row groups on as many threads as polars has."""
    partitions, most = Partitions(scratch), batch_rows(len(files[0].mapping.columns))

    def add(stretches: list[_Stretch]) -> list[tuple[int, FileOutline]]:
        found, waiting = [], list[_Keyed]()

        def flush() -> None:
            keys, places, pieces = zip(*waiting, strict=True)
            partitions.add(keys[0], np.concatenate(places), list(pieces), files[stretches[0].file])
            waiting.clear()

        with _turns():
            for stretch in stretches:
                for keys, places, piece in _batches(files[stretch.file], stretch):
                    # Small files are joined, or each would cost a read for every batch of series.
                    if waiting and (
                        (keys, _types(piece)) != (waiting[0][0], _types(waiting[0][2]))
                        or sum(len(each[1]) for each in waiting) + len(places) > most
                    ):
                        flush()
                    waiting.append((keys, places, piece))
                    found.append((stretch.file, FileOutline.of(keys, places, piece)))
            if waiting:
                flush()
        return found

    outlines = [list[FileOutline]() for _ in files]
    for number, part in chain.from_iterable(run_tasks(add, list(_tasks(files, most)), pl.thread_pool_size())):
        outlines[number].append(part)
    partitions.finish()
    return partitions, list(map(FileOutline.joined, outlines))


def _types(piece: Piece) -> dict[str, np.dtype]:
    return {name: values.dtype for name, values in piece.items()}


@cache
def _turns() -> threading.Semaphore:
    """Several tables are regrouped at once, and must share the cores."""
    return threading.Semaphore(pl.thread_pool_size())


class _Stretch(NamedTuple):
    """Some row groups of a file. With no footer, it is the whole file."""

    file: int
    footer: Any = None
    groups: list[int] | None = None
    start: int = 0  # its first row in the file


def _tasks(files: list[SheetReader], most: int) -> Iterator[list[_Stretch]]:
    """Share out the files in tasks of about `most` rows: several small files, or part of a large one."""
    small, room = list[_Stretch](), _TASK_BYTES
    for number, reader in enumerate(files):
        sheet = reader.mapping.sheet
        assert isinstance(sheet, ParquetSheet) and sheet.path
        with as_input_error(sheet.name):
            size = sheet.path.stat().st_size
        if small and size > room:
            yield small
            small, room = [], _TASK_BYTES
        if size <= room:
            small, room = [*small, _Stretch(number)], room - size
            continue
        with as_input_error(sheet.name), sheet.open_parquet() as file:
            footer = file.metadata
        groups, start, rows = list[int](), 0, 0
        for group in range(footer.num_row_groups):
            size = footer.row_group(group).num_rows
            if rows and rows + size > most:
                yield [_Stretch(number, footer, groups, start)]
                groups, start, rows = [], start + rows, 0
            groups.append(group)
            rows += size
        if rows:
            yield [_Stretch(number, footer, groups, start)]
    if small:
        yield small


def _batches(reader: SheetReader, stretch: _Stretch) -> Iterator[_Keyed]:
    mapping, sheet, start = reader.mapping, reader.mapping.sheet, stretch.start
    assert isinstance(sheet, ParquetSheet)
    key, headers = mapping.columns.get(mapping.table.key), list(dict.fromkeys(mapping.columns.values()))
    others = {name: header for name, header in mapping.columns.items() if name != mapping.table.key}
    texts = [header for header in headers if sheet.schema[header] == pl.String]
    with (
        as_input_error(sheet.name),
        sheet.open_parquet(metadata=stretch.footer, read_dictionary=texts) as file,
    ):
        for batch in file.iter_batches(batch_rows(len(headers)), stretch.groups, headers, use_threads=False):
            if not batch.num_rows:
                continue
            sheet.gave_rows = True
            if key and (piece := as_saved(batch, others, reader)) and (ids := _coded_ids(batch[key])):
                yield *ids, piece
            elif (frame := clean(renamed(pl.DataFrame(batch), mapping.columns, start), reader)).height:
                yield keyed_columns(frame, reader)
            start += batch.num_rows


def _coded_ids(column: Any) -> tuple[tuple[str, ...], np.ndarray] | None:
    """Return a dictionary's ids in order and each row's index among them, or None if any id is missing."""
    if not hasattr(column, "dictionary") or column.null_count or (codes := numbers(column.indices)) is None:
        return None
    content = b"\0".join(map(bytes, filter(None, column.dictionary.buffers())))
    # Each day's file has the same ids, so they are parsed once.
    found = _in_order(_Dictionary((str(column.type), len(column.dictionary), content), column.dictionary))
    return found and (found[0], found[1].take(codes))


@dataclass(frozen=True)
class _Dictionary:
    """An Arrow array that can be a cache's key."""

    content: object
    array: Any = field(compare=False)


@lru_cache(maxsize=4)
def _in_order(saved: _Dictionary) -> tuple[tuple[str, ...], np.ndarray] | None:
    labels = SheetReader.labels(pl.Series(saved.array.to_pylist())).to_list()
    if None in labels:
        return None
    places = {label: place for place, label in enumerate(sorted(set(labels)))}
    return tuple(places), np.array([places[label] for label in labels], np.int32)


def as_saved(batch: Any, columns: dict[str, str], reader: SheetReader) -> Piece | None:
    """The batch's own memory if cleaning would change nothing, and otherwise None.

    That holds for floats, zoned µs stamps and numbered members, with no nulls.
    """
    if reader.settings.missing:
        return None
    mapping, piece = reader.mapping, {}
    for name, header in columns.items():
        column, stamps = batch[header], name in mapping.table.stamps
        values = None if column.null_count else numbers(column)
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


def numbers(column: Any) -> np.ndarray | None:
    """View an Arrow array as NumPy. The libraries' own conversions import pandas or pyarrow.compute."""
    if (dtype := _NUMBERS.get(str(column.type).partition(",")[0])) is None:
        return None
    return np.frombuffer(column.buffers()[1], dtype, column.offset + len(column))[column.offset :]
