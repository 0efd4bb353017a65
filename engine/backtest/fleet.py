"""Work that reads other series. It is the only way in which one series' forecast can depend on another."""

import gc
from collections.abc import Callable, Hashable
from itertools import count
from threading import RLock
from typing import Protocol, TypeVar

from gridbench.engine.backtest.memory import SharedCache
from gridbench.engine.backtest.view import View

Value = TypeVar("Value")
Views = Callable[[str], View]
_PEERS_KEPT = 32  # more than a pool's default sample, whose months are then worked out only once
_COLLECT_EVERY = 8  # peers closed; each holds tens of MB


class Peer(Protocol):
    def view(self, time: int) -> View: ...


class _Differs(Exception):
    """The work read the one series in which two fleets differ."""


class Fleet:
    """Only the latest few peers are kept open, so memory does not follow the size of a pool."""

    def __init__(self, open_peer: Callable[[str], Peer]) -> None:
        self._open_peer, self._opened = open_peer, count(1)
        self._results, self._peers = SharedCache(limit=1024), SharedCache(limit=_PEERS_KEPT)
        self._lock = RLock()
        self._like: tuple[Fleet, str] | None = None

    def is_like(self, other: "Fleet", but_for: str) -> None:
        """The two fleets differ in one series alone, so all work that does not read it can be shared."""
        self._like, self._lock = (other, but_for), other._lock

    def compute(self, key: Hashable, time: int, compute: Callable[[Views], Value]) -> Value:
        """Compute once for all tasks, from a function that gives any series' view at `time`.

        With no key the result is not kept, which suits one that is large or serves a single series.
        """

        def here() -> Value:
            return compute(lambda series_id: self._peer(series_id).view(time))

        with self._lock:  # a peer is not safe to share between threads
            if key is None:
                return here()
            if self._like and (shared := self._elsewhere(*self._like, key, time, compute)):
                return shared[0]
            return self._results.get((key, time), here)

    @staticmethod
    def _elsewhere(
        other: "Fleet", but_for: str, key: Hashable, time: int, compute: Callable[[Views], Value]
    ) -> list[Value]:
        def view(series_id: str) -> View:
            if series_id == but_for:
                raise _Differs
            return other._peer(series_id).view(time)

        def attempt() -> list[Value]:
            try:
                return [compute(view)]
            except _Differs:
                return []

        return other._results.get((key, time, but_for), attempt)

    def _peer(self, series_id: str) -> Peer:
        if self._like and series_id != self._like[1]:
            return self._like[0]._peer(series_id)
        return self._peers.get(series_id, lambda: self._open(series_id))

    def _open(self, series_id: str) -> Peer:
        # A closed peer and its views refer to each other, and the collector does not count arrays' bytes.
        closed = next(self._opened) - _PEERS_KEPT
        if closed > 0 and closed % _COLLECT_EVERY == 0:
            gc.collect()
        return self._open_peer(series_id)
