"""What the series of one backtest share: the study, each other's data, and work done for all of them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from threading import RLock
from typing import Any, TypeVar

import numpy as np

from gridbench.engine.backtest import tracing
from gridbench.engine.backtest.cache import Cache
from gridbench.engine.backtest.files import Files, IssuedForecasts
from gridbench.engine.backtest.input_digests import InputDigests
from gridbench.engine.backtest.series_data import SeriesData
from gridbench.engine.backtest.series_store import SeriesStore, settings_digest
from gridbench.engine.backtest.shared_calls import SharedCalls
from gridbench.engine.core.tasks.shared_cache import SharedCache
from gridbench.engine.core.tasks.shared_work import made_once
from gridbench.engine.store.folder import Store, Tally
from gridbench.engine.study.covariates import Columns
from gridbench.engine.study.model import Study
from gridbench.engine.weather.calibration import SiteRuns

Value = TypeVar("Value")

_PEERS_KEPT = 32  # more than a pool's default sample, whose months are then worked out only once
_SCREENED_KEPT = 128  # peers' readings, which are small, and slow to screen again for each fit of the fleet
_RESULTS_KEPT = 1024
_OWN_CACHE_BYTES, _PEER_CACHE_BYTES = 256 << 20, 16 << 20


@dataclass(frozen=True)
class OpenSeries:
    """A series' data, with the work done on it so far."""

    data: SeriesData
    cache: Cache
    store: SeriesStore | None
    tally: Tally = field(default_factory=Tally)


class Fleet:
    """Safe to use from several threads. Only the latest few peers stay open, which bounds its memory.

    A fleet made `like` another differs from it only in the readings of one series, whose id comes with it.
    The two then share all work that does not read that series. Fleets with one `name`, in the processes of
    one job, share their slow results.
    """

    def __init__(
        self,
        study: Study,
        levels: Sequence[float],
        store: Store | None,
        like: "tuple[Fleet, str] | None" = None,
        name: str | None = None,
    ) -> None:
        self._name = name
        self.levels, self._study, self._store, self._like = np.array(levels, np.float64), study, store, like
        self._files, self._covariates = Files(study, self.levels), SharedCache(_PEERS_KEPT)
        self._inputs, self._site_runs = InputDigests(study, self._files), SiteRuns(study)
        self._peers, self._results = SharedCache(_PEERS_KEPT), SharedCache(_RESULTS_KEPT)
        self.calls, self._screened = SharedCalls(), SharedCache(_SCREENED_KEPT)
        # Peers read each other in any order, so a lock for each could deadlock.
        self._lock: Any = like[0]._lock if like else RLock()

    @property
    def study(self) -> Study:
        """Work that reads this depends on the list of series, their groups and their links."""
        tracing.note([tracing.LAYOUT])
        return self._study

    @property
    def first_day(self) -> int:
        tracing.note([tracing.FIRST_DAY])
        return self._inputs.first_day

    def file(self, name: str, series_id: str) -> IssuedForecasts:
        tracing.note([f"{tracing.FILE}{name}\n{series_id}"])
        return self._files.of(name, series_id)

    def covariates(self, series_id: str) -> Columns:
        return self._covariates.get(
            series_id, lambda: self._study.covariates.of(self._study.meters[series_id])
        )

    @cached_property
    def _settings_digest(self) -> str:
        return settings_digest(self._study.settings, self.levels.tolist())

    def open(self, series_id: str, shared: bool = False) -> OpenSeries:
        """Open a series for one task, or, if `shared`, for any that reads it as a peer."""
        read = partial(self._study.series, series_id)
        series = self._screened.get(series_id, read) if shared else read()
        data, tally, store = SeriesData(self._study, series, self._site_runs), Tally(), None
        if self._store:
            store = SeriesStore(self._store, self._inputs, data.series, self._settings_digest, tally)
        cache = Cache(_PEER_CACHE_BYTES, store, self._lock) if shared else Cache(_OWN_CACHE_BYTES, store)
        return OpenSeries(data, cache, store, tally)

    def peer(self, series_id: str) -> "tuple[Fleet, OpenSeries]":
        """Return a series as a peer, with the fleet that it belongs to."""
        if self._like and series_id != self._like[1]:
            return self._like[0].peer(series_id)
        return self, self._peers.get(series_id, lambda: self.open(series_id, shared=True))

    def recall(self, key: Hashable, compute: Callable[[], Value], slow: bool = False) -> Value:
        """Compute a value once for all tasks."""
        with self._lock:
            own: list[tuple[Value, tracing.Reads]] = self._results.get(key, list)
            common = self._like[0]._results.get((key, self._like[1]), list) if self._like else own
            if not own and not common:
                traced, shared = partial(tracing.with_reads, compute), slow and self._name is not None
                value, reads = made_once(repr((self._name, key)), traced) if shared else traced()
                (own if self._differs_in(reads) else common).append((value, reads))
        value, reads = (own or common)[0]
        tracing.note(reads)
        return value

    def _differs_in(self, reads: tracing.Reads) -> bool:
        changed = tracing.SERIES + self._like[1] if self._like else None
        return not reads.isdisjoint((changed, tracing.EVERY_SERIES, tracing.FUTURE))
