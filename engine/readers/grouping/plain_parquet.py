"""Parquet files whose rows need no reshaping, so that any row group can be read by itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gridbench.engine.readers.formats.sheets import ParquetSheet, as_input_error, batch_rows, from_arrow
from gridbench.engine.readers.grouping.partitions import KeyedRows, Piece, keyed_columns
from gridbench.engine.readers.limits import FIRST_STAMP, LAST_STAMP
from gridbench.engine.readers.parsing.batches import SheetReader, clean, renamed

_NUMBERS = {"float": "float32", "double": "float64", "timestamp[us": "int64"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}


def is_plain(reader: SheetReader) -> bool:
    """Whether each row of the file is one row of the table, and reads the same wherever a batch begins."""
    mapping, sheet = reader.mapping, reader.mapping.sheet
    stamps = [sheet.schema[mapping.columns[name]] for name in mapping.table.stamps if name in mapping.columns]
    return (
        isinstance(sheet, ParquetSheet)
        and sheet.partitions.keys().isdisjoint(mapping.columns.values())
        and mapping.constants.keys()
        <= {mapping.table.key, "arm"}  # Others, such as `run_time`, add a column.
        and not (mapping.reshapes or reader.settings.where or {"arm", "level"} & mapping.columns.keys())
        and (
            reader.settings.timezone in (None, "UTC")
            or all(getattr(kind, "time_zone", None) for kind in stamps)
        )
    )


class Stretch(NamedTuple):
    """Some row groups of a file. The default is all of them."""

    footer: Any = None
    groups: list[int] | None = None
    start: int = 0  # its first row in the file


def stretches(reader: SheetReader, most: int) -> Iterator[Stretch]:
    """Cut a file into stretches of about `most` rows."""
    sheet = reader.mapping.sheet
    assert isinstance(sheet, ParquetSheet)
    with as_input_error(sheet.name), sheet.open_parquet() as file:
        footer = file.metadata
    groups, start, rows = list[int](), 0, 0
    for group in range(footer.num_row_groups):
        size = footer.row_group(group).num_rows
        if rows and rows + size > most:
            yield Stretch(footer, groups, start)
            groups, start, rows = [], start + rows, 0
        groups.append(group)
        rows += size
    if rows:
        yield Stretch(footer, groups, start)


def plain_batches(reader: SheetReader, stretch: Stretch) -> Iterator[KeyedRows]:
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
            elif (frame := clean(renamed(from_arrow(batch), mapping.columns, start), reader)).height:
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
    ids = saved.array.to_pylist()
    found = _sorted_ids(frozenset(ids))  # A shuffled file lists the same ids in another order in each group.
    return found and (found[0], np.array([found[1][each] for each in ids], np.int32))


@lru_cache(maxsize=4)
def _sorted_ids(saved: frozenset[Any]) -> tuple[tuple[str, ...], dict[Any, int]] | None:
    labels = dict(zip(saved, SheetReader.labels(pl.Series(list(saved))).to_list(), strict=True))
    if None in labels.values():
        return None
    places = {label: place for place, label in enumerate(sorted(set(labels.values())))}
    return tuple(places), {each: places[label] for each, label in labels.items()}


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
