"""Large Parquet files whose rows need no reshaping, so that any row group can be read by itself."""

import threading
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.core.tasks.executor import run_tasks
from gridbench.engine.readers.formats.sheets import ParquetSheet, as_input_error, batch_rows
from gridbench.engine.readers.grouping.partitions import Partitions, Piece
from gridbench.engine.readers.grouping.scratch import ScratchSpace
from gridbench.engine.readers.limits import FIRST_STAMP, LAST_STAMP
from gridbench.engine.readers.parsing.batches import SheetReader, clean, renamed

SMALL_TABLE = 2 << 20  # bytes; smaller tables are not worth importing pyarrow for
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


def regroup(files: list[SheetReader], scratch: ScratchSpace) -> Partitions:
    """Regroup plain files by key, reading their row groups on as many threads as polars has."""
    partitions = Partitions(scratch)

    def add(stretch: tuple[SheetReader, Any, list[int], int]) -> None:
        reader, footer, groups, start = stretch
        mapping, sheet = reader.mapping, reader.mapping.sheet
        assert isinstance(sheet, ParquetSheet)
        key, headers = mapping.columns.get(mapping.table.key), list(dict.fromkeys(mapping.columns.values()))
        others = {name: header for name, header in mapping.columns.items() if name != mapping.table.key}
        texts = [header for header in headers if sheet.schema[header] == pl.String]
        with (
            _turns(),
            as_input_error(sheet.name),
            sheet.open_parquet(metadata=footer, read_dictionary=texts) as file,
        ):
            for batch in file.iter_batches(batch_rows(len(headers)), groups, headers, use_threads=False):
                sheet.gave_rows = True
                if key and (piece := as_saved(batch, others, reader)) and (ids := _coded_ids(batch[key])):
                    partitions.add_columns(*ids, piece, reader)
                elif (frame := clean(renamed(pl.DataFrame(batch), mapping.columns, start), reader)).height:
                    partitions.add(frame, reader)
                start += batch.num_rows

    stretches = [(reader, *stretch) for reader in files for stretch in _stretches(reader)]
    for _ in run_tasks(add, stretches, pl.thread_pool_size()):
        pass
    partitions.finish()
    return partitions


@cache
def _turns() -> threading.Semaphore:
    """Several tables are regrouped at once, and must share the cores."""
    return threading.Semaphore(pl.thread_pool_size())


def _stretches(reader: SheetReader) -> Iterator[tuple[Any, list[int], int]]:
    """Yield the file's footer, enough row groups for about one batch, and their first row in the file."""
    sheet, most = reader.mapping.sheet, batch_rows(len(reader.mapping.columns))
    assert isinstance(sheet, ParquetSheet)
    with as_input_error(sheet.name), sheet.open_parquet() as file:
        footer = file.metadata
    groups, start, rows = list[int](), 0, 0
    for number in range(footer.num_row_groups):
        size = footer.row_group(number).num_rows
        if rows and rows + size > most:
            yield footer, groups, start
            groups, start, rows = [], start + rows, 0
        groups.append(number)
        rows += size
    if rows:
        yield footer, groups, start


def _coded_ids(column: Any) -> tuple[tuple[str, ...], np.ndarray] | None:
    """Return a dictionary's ids in order and each row's index among them, or None if any id is missing."""
    if not hasattr(column, "dictionary") or column.null_count or (codes := numbers(column.indices)) is None:
        return None
    found = _in_order(tuple(column.dictionary.to_pylist()))
    return found and (found[0], found[1].take(codes))


@lru_cache(maxsize=4)  # Each day's file has the same ids.
def _in_order(saved: tuple[Any, ...]) -> tuple[tuple[str, ...], np.ndarray] | None:
    labels = SheetReader.labels(pl.Series(saved)).to_list()
    if None in labels:
        return None
    places = {label: place for place, label in enumerate(sorted(set(labels)))}
    return tuple(places), np.array([places[label] for label in labels], np.min_scalar_type(len(places)))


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
