"""One series' share of the store."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from gridbench.engine.backtest import tracing
from gridbench.engine.backtest.input_digests import InputDigests
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.digests import code_digest, digest
from gridbench.engine.store.bundles import Bundle, storable
from gridbench.engine.store.folder import PieceKind, Store, Tally, save_all
from gridbench.engine.study.series import Series
from gridbench.engine.study.settings import StudySettings

Fit = Mapping[str, np.ndarray]

_RECENT = 120 * DAY  # a horizon, a month and the longest run-in: a night's run looks back no further


def settings_digest(settings: StudySettings, levels: Sequence[float]) -> str:
    """Digest the settings that can change a forecast. The choice of origins to run cannot."""
    shared = settings.model_dump(
        mode="json", exclude={"first_origin", "last_origin", "levels", "origin_every"}
    )
    return digest(shared, [float(level) for level in levels])


class SeriesStore:
    """Holds a bundle for each cached function and its arguments. Nothing is written until `save`."""

    def __init__(
        self, store: Store, inputs: InputDigests, series: Series, settings: str, tally: Tally
    ) -> None:
        self._store, self._inputs, self._series_id, self._tally = store, inputs, series.meter.id, tally
        self._identity = settings, series.meter
        self._recent = series.readings.grid.time(int(series.spells[-1, 1])) - _RECENT
        self._bundles: dict[tuple[PieceKind, str], Bundle] = {}
        self._keys: dict[tuple[PieceKind, int, tracing.Reads], str] = {}

    def bundle(self, kind: PieceKind, name: str) -> Bundle:
        if (kind, name) not in self._bundles:
            self._bundles[kind, name] = self._store.bundle(kind, *self._identity, name)
        return self._bundles[kind, name]

    def key(self, kind: PieceKind, time: int, suffix: str, reads: tracing.Reads) -> str:
        """Return a key that covers the code, and all that work which made these `reads` knew at `time`."""
        if (kind, time, reads) not in self._keys:
            inputs = self._inputs.key(self._series_id, time, reads)
            self._keys[kind, time, reads] = digest(code_digest(), inputs)
        return self._keys[kind, time, reads] + suffix

    def fit(self, name: str, time: int, compute: Callable[[], Fit | None]) -> Fit | None:
        """Recall or compute a fit. None, for too little history, is stored as no arrays."""
        bundle, key = self.bundle("fits", name), partial(self.key, "fits", time, "")
        if piece := bundle.get(str(time), key):
            tracing.note(piece.reads)
            self._tally["reused", "fits"] += 1
            return piece.arrays() or None
        fit, reads = tracing.with_reads(compute)
        if fit is None or (fit and storable(fit)):
            bundle.put(str(time), key(reads), fit or {}, reads)
        return fit

    def by_origin(
        self, name: str, compute: Callable[[np.ndarray], np.ndarray], origins: np.ndarray
    ) -> np.ndarray:
        """Recall or compute a (..., origin, column) array. Only recent origins are stored."""
        if origins[-1] < self._recent:
            return compute(origins)
        bundle, found = self.bundle("fits", name), {}
        for origin in origins[origins >= self._recent].tolist():
            if piece := bundle.get(str(origin), partial(self.key, "fits", origin, "")):
                tracing.note(piece.reads)
                found[origin] = piece.arrays()[""]
        if missing := [origin for origin in origins.tolist() if origin not in found]:
            values, reads = tracing.with_reads(lambda: compute(np.array(missing)))
            for origin, own in zip(missing, np.moveaxis(values, -2, 0), strict=True):
                found[origin] = own
                if origin >= self._recent:
                    bundle.put(str(origin), self.key("fits", origin, "", reads), {"": own}, reads)
        return np.stack([found[origin] for origin in origins.tolist()], axis=-2)

    def save(self) -> str | None:
        """Write the new work. Returns the error message, or None on success."""
        return save_all(self._bundles.values())
