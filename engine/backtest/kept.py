"""One series' share of the store."""

from collections.abc import Callable, Sequence
from functools import partial

from gridbench.engine.arms.base import Arm, Fit
from gridbench.engine.backtest import tracing
from gridbench.engine.backtest.known import Known
from gridbench.engine.store.bundles import Bundle, storable
from gridbench.engine.store.folder import Store, Tally, save_all
from gridbench.engine.store.keys import Scope, code_digest, digest
from gridbench.engine.study.model import Series
from gridbench.engine.study.settings import StudySettings


def settings_digest(settings: StudySettings, levels: Sequence[float]) -> str:
    """Which origins are run changes no forecast."""
    shared = settings.model_dump(mode="json", exclude={"first_origin", "last_origin", "levels"})
    return digest(shared, [float(level) for level in levels])


class Kept:
    """A bundle for each arm and kind of piece. Nothing is written until `save`."""

    def __init__(self, store: Store, known: Known, series: Series, settings: str, tally: Tally) -> None:
        self._store, self._known, self._series_id, self._tally = store, known, series.meter.id, tally
        self._identity = settings, series.meter
        self._bundles: dict[tuple[Scope, str], Bundle] = {}

    def bundle(self, kind: Scope, arm: Arm) -> Bundle:
        if (kind, arm.key) not in self._bundles:
            self._bundles[kind, arm.key] = self._store.bundle(kind, *self._identity, arm.key)
        return self._bundles[kind, arm.key]

    def key(self, kind: Scope, time: int, also: object, reads: tracing.Reads) -> str:
        return digest(code_digest(kind), self._known.key(self._series_id, time, reads), also)

    def fit(self, arm: Arm, time: int, compute: Callable[[], Fit | None]) -> Fit | None:
        """None, for too little history, is stored as no arrays. An empty fit is not worth storing."""
        bundle, key = self.bundle("fits", arm), partial(self.key, "fits", time, None)
        if piece := bundle.get(str(time), key):
            tracing.note(piece.reads)
            self._tally["reused", "fits"] += 1
            return piece.arrays() or None
        fit, reads = tracing.with_reads(compute)
        if fit is None or (fit and storable(fit)):
            bundle.put(str(time), key(reads), fit or {}, reads)
        return fit

    def save(self) -> str | None:
        """Why that failed, if it did."""
        return save_all(self._bundles.values())
