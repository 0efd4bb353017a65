"""Reads a large table's files on every core, and regroups their rows by series or site."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np
import polars as pl

from gridbench.engine.core.tasks.executor import run_tasks
from gridbench.engine.readers.formats.sheets import as_input_error, batch_rows
from gridbench.engine.readers.grouping.partitions import KeyedRows, Partitions, Piece, keyed_columns
from gridbench.engine.readers.grouping.plain_parquet import Stretch, is_plain, plain_batches, stretches
from gridbench.engine.readers.grouping.scratch import ScratchSpace
from gridbench.engine.readers.limits import FIRST_STAMP
from gridbench.engine.readers.parsing.batches import SheetReader, clean_batches
from gridbench.engine.readers.parsing.schemas import SPAN
from gridbench.engine.study.forecast_file import ALL_ORIGINS

SMALL_TABLE = 2 << 20  # bytes; smaller tables are not worth threads, or importing pyarrow
_TASK_BYTES = 12 << 20  # of small files that are regrouped together

_Task = list[tuple[int, Stretch]]  # by the file's number


def is_large(files: list[SheetReader]) -> bool:
    return sum(map(_size, files)) >= SMALL_TABLE and all(each.mapping.sheet.path for each in files)


def _size(reader: SheetReader) -> int:
    with as_input_error(reader.mapping.sheet.name):
        return path.stat().st_size if (path := reader.mapping.sheet.path) else 0


@dataclass(frozen=True)
class FileOutline:
    """What a file holds, or a batch of its rows."""

    rows: list[tuple[tuple[str, ...], np.ndarray]]  # for each batch, some keys and the rows of each
    origins: tuple[int, int]  # the first and the last

    @staticmethod
    def of(keys: Sequence[str], places: np.ndarray, piece: Piece) -> "FileOutline":
        # Rows with periods of their own may be averaged with those of other files, so are read with them all.
        origins = piece["origin"] if "origin" in piece and SPAN not in piece else np.array(ALL_ORIGINS)
        rows = tuple(keys), np.bincount(places, minlength=len(keys))
        return FileOutline([rows], (int(origins.min()), int(origins.max())))

    @staticmethod
    def joined(parts: list["FileOutline"]) -> "FileOutline":
        origins = [origin for part in parts for origin in part.origins] or [FIRST_STAMP]
        return FileOutline([each for part in parts for each in part.rows], (min(origins), max(origins)))


def regroup(files: list[SheetReader], scratch: ScratchSpace) -> tuple[Partitions, list[FileOutline]]:
    """Regroup files that hold one arm at most, on as many threads as polars has."""
    partitions, most = Partitions(scratch), batch_rows(len(files[0].mapping.columns))

    def add(task: _Task) -> list[tuple[int, FileOutline]]:
        found, waiting = [], list[KeyedRows]()

        def flush() -> None:
            keys, places, pieces = zip(*waiting, strict=True)
            partitions.add(keys[0], np.concatenate(places), list(pieces), files[task[0][0]])
            waiting.clear()

        with _turns():
            for number, stretch in task:
                for keys, places, piece in _batches(files[number], stretch):
                    # Small files are joined, or each would cost a read for every batch of series.
                    if waiting and (
                        (keys, _types(piece)) != (waiting[0][0], _types(waiting[0][2]))
                        or sum(len(each[1]) for each in waiting) + len(places) > most
                    ):
                        flush()
                    waiting.append((keys, places, piece))
                    found.append((number, FileOutline.of(keys, places, piece)))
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


def _tasks(files: list[SheetReader], most: int) -> Iterator[_Task]:
    """Share out the files. A task is several small files, a large one, or `most` rows of a plain one."""
    task: _Task = []
    room = _TASK_BYTES
    for number, (reader, size) in enumerate(zip(files, map(_size, files), strict=True)):
        if task and size > room:
            yield task
            task, room = [], _TASK_BYTES
        if size > room and is_plain(reader):
            yield from ([(number, stretch)] for stretch in stretches(reader, most))
        else:
            task, room = [*task, (number, Stretch())], room - size
    if task:
        yield task


def _batches(reader: SheetReader, stretch: Stretch) -> Iterator[KeyedRows]:
    if is_plain(reader):
        return plain_batches(reader, stretch)
    return (keyed_columns(frame, reader) for frame in clean_batches(reader))
