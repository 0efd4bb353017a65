"""What a task has already worked out. Everything here is a pure function of its key, so may be forgotten."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from gridbench.engine.backtest.tracing import Reads, note, traced, with_reads

Arrays = Mapping[str, np.ndarray]  # each (..., origin, column)
Compute = Callable[[np.ndarray], Iterable[tuple[np.ndarray, Arrays]]]
Value = TypeVar("Value")


@dataclass(eq=False)
class _Block:
    key: Hashable
    origins: np.ndarray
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
        yield _Block(key, *part, reads | before)


class OriginCache:
    """Arrays by origin, kept in the blocks that computed them; the least recently used go first."""

    def __init__(self, budget: int) -> None:
        self._room = budget
        self._blocks: OrderedDict[_Block, None] = OrderedDict()
        self._homes: dict[Hashable, dict[int, tuple[_Block, int]]] = {}

    def get(self, key: Hashable, origins: np.ndarray, compute: Compute) -> Arrays:
        """Read-only arrays for `origins`. `compute` yields (origins, arrays) for those that are missing."""
        homes = self._homes.setdefault(key, {})
        wanted = origins.tolist()
        found = {origin: homes[origin] for origin in wanted if origin in homes}
        if len(found) < len(wanted):
            for block in _blocks(
                key, compute, np.array([origin for origin in wanted if origin not in found])
            ):
                places = {origin: (block, row) for row, origin in enumerate(block.origins.tolist())}
                found.update(places)
                homes.update(places)
                self._admit(block)
        return self._assemble([found[origin] for origin in wanted])

    def _admit(self, block: _Block) -> None:
        for array in block.arrays.values():
            array.flags.writeable = False
        self._blocks[block] = None
        self._room -= block.size
        while self._room < 0:
            oldest, _ = self._blocks.popitem(last=False)
            self._room += oldest.size
            for origin in oldest.origins.tolist():
                self._homes[oldest.key].pop(origin, None)

    def _assemble(self, places: list[tuple[_Block, int]]) -> Arrays:
        runs: list[tuple[_Block, int, int, int]] = []  # block, its first row, first row of the result, count
        for at, (block, row) in enumerate(places):
            if runs and runs[-1][0] is block and runs[-1][1] + runs[-1][3] == row:
                runs[-1] = (*runs[-1][:3], runs[-1][3] + 1)
            else:
                runs.append((block, row, at, 1))
        out: dict[str, np.ndarray] = {}
        for block, row, at, count in runs:
            note(block.reads)
            if block in self._blocks:
                self._blocks.move_to_end(block)
            if count == len(places) == len(block.origins):
                return block.arrays
            for name, array in block.arrays.items():
                if name not in out:
                    out[name] = np.empty((*array.shape[:-2], len(places), array.shape[-1]), array.dtype)
                    if any(name not in other.arrays for other, _, _, _ in runs):
                        out[name].fill(np.nan)
                out[name][..., at : at + count, :] = array[..., row : row + count, :]
        return out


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
