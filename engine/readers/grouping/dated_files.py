"""Files of forecasts that are regrouped only when their rows are needed.

The store remembers what each file holds. So a night opens the new files, and leaves the old ones alone unless
their origins have to be scored again.
"""

import json
import threading
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from gridbench.engine.core.digests import code_digest, digest, file_state
from gridbench.engine.readers.formats.delimited import DelimitedSheet
from gridbench.engine.readers.formats.sheets import ParquetSheet
from gridbench.engine.readers.grouping.partitions import Partitions, Piece
from gridbench.engine.readers.grouping.regrouping import FileOutline, regroup
from gridbench.engine.readers.grouping.scratch import ScratchSpace
from gridbench.engine.readers.parsing.batches import SheetReader
from gridbench.engine.store.bundles import Bundle
from gridbench.engine.study.forecast_file import ALL_ORIGINS, overlapping


def file_versions(files: list[SheetReader]) -> np.ndarray | None:
    """Return (file,) numbers that change whenever a file or its settings do, or None if that cannot be known.

    Sums differ in their last bit with the type of the numbers, so every file must give the same types.
    """
    first, sheets = files[0].mapping, [each.mapping.sheet for each in files]
    is_text = all(isinstance(sheet, DelimitedSheet) for sheet in sheets)
    if not is_text and any(not isinstance(s, ParquetSheet) or s.schema != first.sheet.schema for s in sheets):
        return None
    shared, versions = digest(code_digest(), first.description), []
    for mapping in (each.mapping for each in files):
        assert mapping.sheet.path is not None
        versions.append(_number(shared, file_state(mapping.sheet.path), mapping.columns, mapping.constants))
    return np.array(versions)


def _number(*values: object) -> int:
    return int(digest(*values)[:15], 16)


class DatedFiles:
    """`GroupedRows` of forecasts, which can be read for some origins alone."""

    def __init__(self, files: list[SheetReader], versions: np.ndarray, scratch: ScratchSpace, known: Bundle):
        """`known` holds the outlines of the files that earlier runs read, and is given those of the rest."""
        self._files, self._scratch, self._lock = files, scratch, threading.Lock()
        self._regrouped: list[Partitions] = []
        self._home = np.full(len(files), -1)  # each file's index in `_regrouped`
        keys = list(map(str, versions.tolist()))
        recall = cache(lambda slot: _recalled_ids(known, slot))
        outlines = [_recalled(known, each, key, recall) for each, key in zip(files, keys, strict=True)]
        new = np.flatnonzero([outline is None for outline in outlines])
        for number, outline in zip(new.tolist(), self._regroup(new), strict=True):
            outlines[number] = outline
            reader = files[number]
            if reader.borrowed:  # Other files settled how it is read, and may change.
                versions[number] = _number(keys[number], reader.borrowed)
            elif not reader.mapping.warnings:  # which only reading it would give again
                _remember(known, reader, keys[number], outline)
        found = [outline for outline in outlines if outline]
        # An origin that names a period is moved later, to that period's end.
        spans = [ALL_ORIGINS if files[0].mapping.origin_is_a_period else each.origins for each in found]
        self.versions = np.column_stack([spans, versions])  # as `ForecastFile.versions`
        self.rows = _rows_by_key(found)
        for reader, outline in zip(files, found, strict=True):
            reader.mapping.sheet.gave_rows |= bool(outline.rows)

    def pieces(self, key: str, names: Collection[str] | None = None) -> list[Piece]:
        return [
            piece for each in self._holding(None) if key in each.rows for piece in each.pieces(key, names)
        ]

    def batch(self, keys: Sequence[str], names: Collection[str], origins: np.ndarray | None) -> list[Piece]:
        """As `TablePart.batch`."""
        return [piece for each in self._holding(origins) for piece in each.batch(keys, names)]

    def __getstate__(self) -> dict[str, Any]:
        self._holding(None)  # or every worker would regroup the files for itself
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def _holding(self, origins: np.ndarray | None) -> list[Partitions]:
        """Return the rows of at least these spans of origins, or of them all."""
        wanted = np.ones(len(self._files), bool) if origins is None else overlapping(self.versions, origins)
        with self._lock:
            self._regroup(np.flatnonzero(wanted & (self._home < 0)))
            return [self._regrouped[home] for home in np.unique(self._home[wanted]).tolist()]

    def _regroup(self, numbers: np.ndarray) -> list[FileOutline]:
        if not len(numbers):
            return []
        partitions, outlines = regroup([self._files[number] for number in numbers], self._scratch)
        self._home[numbers] = len(self._regrouped)
        self._regrouped.append(partitions)
        return outlines


def _remember(known: Bundle, reader: SheetReader, key: str, outline: FileOutline) -> None:
    """Store a file's outline. Its ids are kept apart, because most files have the same ones."""
    if len(outline.rows) == 1:  # as in most files, which are then not gone through id by id
        ((ids, counts),) = outline.rows
    else:
        rows = _rows_by_key([outline])
        ids, counts = tuple(rows), np.array(list(rows.values()))
    slot = _ids_slot(ids)
    if not known.get(slot, ""):
        known.put(slot, "", {"ids": np.frombuffer(json.dumps(list(ids)).encode(), np.uint8)})
    arrays = {"ids": np.array(slot), "rows": np.array(counts, np.int64), "origins": np.array(outline.origins)}
    known.put(f"file {reader.mapping.sheet.name}", key, arrays)


@lru_cache(maxsize=4)
def _ids_slot(ids: tuple[str, ...]) -> str:
    return f"ids {digest(ids)}"


def _recalled_ids(known: Bundle, slot: str) -> tuple[str, ...] | None:
    return tuple(json.loads(bytes(piece.content))) if (piece := known.get(slot, "")) else None


def _recalled(
    known: Bundle, reader: SheetReader, key: str, ids_in: Callable[[str], tuple[str, ...] | None]
) -> FileOutline | None:
    arrays = piece.arrays() if (piece := known.get(f"file {reader.mapping.sheet.name}", key)) else None
    if arrays is None or (ids := ids_in(str(arrays["ids"]))) is None:
        return None
    return FileOutline([(ids, arrays["rows"])] if ids else [], tuple(arrays["origins"].tolist()))


def _rows_by_key(outlines: list[FileOutline]) -> dict[str, int]:
    by_ids: dict[tuple[str, ...], np.ndarray] = {}
    for ids, counts in (each for outline in outlines for each in outline.rows):
        by_ids[ids] = by_ids.get(ids, 0) + counts
    rows = Counter[str]()
    for ids, counts in by_ids.items():
        rows.update(dict(zip(ids, counts.tolist(), strict=True)))
    return dict(sorted((+rows).items()))
