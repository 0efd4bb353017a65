"""What a task has already worked out. Everything here is a pure function of its key, so may be forgotten."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from threading import Lock
from typing import Any, TypeVar, cast

import numpy as np

from gridbench.engine.backtest.tracing import Reads, note, traced, with_reads

Arrays = Mapping[str, np.ndarray]  # each (..., origin, column)
Compute = Callable[[np.ndarray], Iterable[tuple[np.ndarray, Arrays]]]
Value = TypeVar("Value")


@dataclass(eq=False)
class _Block:
    key: Hashable
    origins: list[int]
    arrays: Arrays
    reads: Reads

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())


def _blocks(key: Hashable, compute: Compute, origins: np.ndarray) -> Iterator[_Block]:
    with traced() as before:
        parts = iter(compute(origins))
    while True:
        part, reads = with_reads(lambda: next(parts, None))
        if part is None:
            return
        yield _Block(key, part[0].tolist(), part[1], reads | before)


def end_to_end(parts: Sequence[Arrays]) -> Arrays:
    """Consecutive origins' arrays as one, contiguous. An array that some lack is NaN there."""
    if len(parts) == 1:
        return {name: np.ascontiguousarray(array) for name, array in parts[0].items()}

    def piece(part: Arrays, name: str) -> np.ndarray:
        return part[name] if name in part else np.full_like(part["centre"], np.nan)

    names = dict.fromkeys(name for part in parts for name in part)
    return {
        name: np.ascontiguousarray(np.concatenate([piece(part, name) for part in parts], axis=-2))
        for name in names
    }


class OriginCache:
    """Arrays by origin, kept in the blocks that computed them; the least recently used go first."""

    def __init__(self, budget: int) -> None:
        self._room = budget
        self._blocks: OrderedDict[_Block, None] = OrderedDict()
        self._homes: dict[Hashable, dict[int, _Block]] = {}

    def get(self, key: Hashable, origins: np.ndarray, compute: Compute) -> Arrays:
        """Read-only arrays for increasing `origins`. `compute` yields (origins, arrays) for those missing."""
        homes, wanted = self._homes.setdefault(key, {}), origins.tolist()
        blocks = list(map(homes.get, wanted))
        if None in blocks:
            # Those in hand are noted first, since admitting others may push them out.
            found = dict(zip(wanted, blocks, strict=True))
            for block in _blocks(key, compute, origins[[block is None for block in blocks]]):
                places = dict.fromkeys(block.origins, block)
                found.update(places)
                homes.update(places)
                self._admit(block)
            blocks = list(map(found.get, wanted))
        return self._assemble(wanted, cast(list[_Block], blocks))

    def _admit(self, block: _Block) -> None:
        for array in block.arrays.values():
            array.flags.writeable = False
        self._blocks[block] = None
        self._room -= block.size
        while self._room < 0:
            oldest, _ = self._blocks.popitem(last=False)
            self._room += oldest.size
            for origin in oldest.origins:
                self._homes[oldest.key].pop(origin, None)

    def _assemble(self, wanted: list[int], homes: list[_Block]) -> Arrays:
        parts, at = [], 0
        for block, run in groupby(homes):
            note(block.reads)
            if block in self._blocks:
                self._blocks.move_to_end(block)
            own = wanted[at : (at := at + len(list(run)))]
            first = bisect_left(block.origins, own[0])
            rows: slice | np.ndarray = slice(first, first + len(own))
            if block.origins[first : first + len(own)] != own:
                rows = np.searchsorted(block.origins, own)
            parts.append({name: array[..., rows, :] for name, array in block.arrays.items()})
        return end_to_end(parts)


class SharedCache:
    """Values that several tasks need. The first thread to ask computes one while the others wait."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lock = Lock()
        self._entries: OrderedDict[Hashable, tuple[Lock, list[Any]]] = OrderedDict()

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._lock:
            lock, held = self._entries.setdefault(key, (Lock(), []))
            self._entries.move_to_end(key)
            if len(self._entries) > self._limit:
                self._entries.popitem(last=False)
        with lock:
            if not held:
                held.extend(with_reads(compute))
        note(held[1])
        return held[0]
