"""Work that reads other series. It is the only way in which one series' forecast can depend on another."""

from collections.abc import Callable, Hashable
from threading import RLock
from typing import Protocol, TypeVar

from gridbench.engine.backtest.memory import SharedCache
from gridbench.engine.backtest.view import View

Value = TypeVar("Value")
_PEERS_KEPT = 32


class Peer(Protocol):
    def view(self, time: int) -> View: ...


class Fleet:
    def __init__(self, open_peer: Callable[[str], Peer]) -> None:
        self._open_peer = open_peer
        self._results, self._peers = SharedCache(limit=1024), SharedCache(limit=_PEERS_KEPT)
        self._lock = RLock()

    def compute(self, key: Hashable, time: int, compute: Callable[[Callable[[str], View]], Value]) -> Value:
        """Compute once for all tasks, from a function that gives any series' view at `time`."""

        def view(series_id: str) -> View:
            return self._peers.get(series_id, lambda: self._open_peer(series_id)).view(time)

        with self._lock:  # a peer is not safe to share between threads
            return self._results.get((key, time), lambda: compute(view))
