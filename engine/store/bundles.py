"""A file of pieces: named arrays under a key. It holds no code, and is checked whole before use."""

import json
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from pathlib import Path
from uuid import uuid4

import numpy as np
from xxhash import xxh3_128, xxh3_128_digest

UNUSED_DAYS = 90  # until a piece is dropped: longer takes more disk, and shorter repeats rarely used fits
PARTIAL = ".partial"
_MAGIC = b"gridbench store 1\n"
_CHECKSUM = 16  # bytes
_DAY = 86_400

Arrays = Mapping[str, np.ndarray]
Reads = frozenset[str]


@dataclass
class Piece:
    """One stored result, such as a fit or a week's totals."""

    key: str
    reads: Reads  # what the key covers, beyond the piece's own series
    used: int  # days since 1970
    layout: list[tuple[str, str, tuple[int, ...]]]  # each array's name, type and shape
    content: bytes | memoryview

    def arrays(self) -> dict[str, np.ndarray]:
        found, offset = {}, 0
        for name, dtype, shape in self.layout:
            values = np.frombuffer(self.content, dtype, prod(shape), offset)
            found[name] = values.reshape(shape).copy()  # aligned and writable, as when first computed
            offset += values.nbytes
        return found


def storable(arrays: Mapping[str, object]) -> bool:
    return all(
        isinstance(each, np.ndarray | np.generic) and each.dtype.kind in "biufUM" for each in arrays.values()
    )


class Bundle:
    """Pieces by slot. A slot holds only its latest piece, so new inputs replace old work.

    With no `path`, the bundle starts empty and is never saved.
    """

    def __init__(self, path: Path | None) -> None:
        self._path, self._today, self._changed = path, int(time.time() // _DAY), False
        self._pieces: dict[str, Piece] = {}
        if path:
            with suppress(OSError, ValueError):  # absent or damaged: its pieces are computed again
                self._pieces = _unpack(path.read_bytes())
                os.utime(path)  # pruning takes the files that have gone longest unused

    def get(self, slot: str, key: str | Callable[[Reads], str]) -> Piece | None:
        """Return the slot's piece if it has this key, which may be a function of what the piece read."""
        piece = self._pieces.get(slot)
        if piece is None or piece.key != (key if isinstance(key, str) else key(piece.reads)):
            return None
        piece.used = self._today
        return piece

    def put(self, slot: str, key: str, arrays: Arrays, reads: Reads = frozenset()) -> None:
        layout = [(name, values.dtype.str, values.shape) for name, values in arrays.items()]
        parts = [np.ravel(values).view(np.uint8) for values in arrays.values()]
        content = np.concatenate([np.empty(0, np.uint8), *parts]).data  # NumPy lets other threads run
        self._pieces[slot], self._changed = Piece(key, reads, self._today, layout, content), True

    def save(self) -> None:
        """Replace the file atomically. It is not synced, since one torn by a power cut fails its checksum."""
        if not (self._path and self._changed):
            return
        kept = {slot: each for slot, each in self._pieces.items() if self._today - each.used <= UNUSED_DAYS}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        partial = self._path.with_name(uuid4().hex + PARTIAL)
        try:
            with partial.open("wb") as file:
                file.writelines(_pack(kept))
            partial.replace(self._path)
        finally:
            partial.unlink(missing_ok=True)
        self._changed = False


def _pack(pieces: Mapping[str, Piece]) -> list[bytes | memoryview]:
    """Return the parts of the file. They are not joined, as a fleet's results are large."""
    index = [
        (slot, each.key, sorted(each.reads), each.used, each.layout, len(each.content))
        for slot, each in pieces.items()
    ]
    header = json.dumps(index, separators=(",", ":")).encode()
    body = [len(header).to_bytes(8), header, *(each.content for each in pieces.values())]
    checksum = xxh3_128()
    for part in body:
        checksum.update(part)
    return [_MAGIC, checksum.digest(), *body]


def _unpack(content: bytes) -> dict[str, Piece]:
    body = memoryview(content)[len(_MAGIC) + _CHECKSUM :]
    if not content.startswith(_MAGIC + xxh3_128_digest(body)):
        raise ValueError("not a whole bundle")
    offset = 8 + int.from_bytes(body[:8])
    pieces = {}
    for slot, key, reads, used, layout, size in json.loads(bytes(body[8:offset])):
        pieces[slot] = Piece(key, frozenset(reads), used, layout, body[offset : offset + size])
        offset += size
    return pieces
