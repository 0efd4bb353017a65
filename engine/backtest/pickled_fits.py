"""Stores fits that are objects rather than arrays, such as another library's trained model."""

import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import cloudpickle
import numpy as np

from gridbench.engine.backtest import tracing
from gridbench.engine.backtest.view import View
from gridbench.engine.core.digests import code_digest, digest
from gridbench.engine.store.folder import save_all

Value = TypeVar("Value")
_SLOT = "fit"


def pickled_fit(view: View, model: str, series_id: str, compute: Callable[[], Value]) -> Value:
    """Recall or compute a fit at the view's time. It is filed under the model's key and a series."""
    fleet, tally = view._fleet, view._series.tally
    if fleet._store is None:
        tally["computed", "fits"] += 1
        return compute()
    bundle = fleet._store.bundle("fits", fleet._settings_digest, series_id, model, view.transforms, view.time)

    def key(reads: tracing.Reads) -> str:
        return digest(code_digest(), fleet._inputs.key(series_id, view.time, reads))

    if (piece := bundle.get(_SLOT, key)) and _is_ours(bundle._path):
        with suppress(Exception):  # its classes may have changed, and it is then made again
            fit: Value = pickle.loads(piece.content)
            tracing.note(piece.reads)
            tally["reused", "fits"] += 1
            return fit
    fit, reads = tracing.with_reads(compute)
    tally["computed", "fits"] += 1
    if bundle._path:
        with suppress(pickle.PicklingError, TypeError, AttributeError, RuntimeError):
            bundle.put(_SLOT, key(reads), {"": np.frombuffer(cloudpickle.dumps(fit), np.uint8)}, reads)
        save_all([bundle])  # if it fails, so will saving the series' other work, which is reported
    return fit


def _is_ours(path: Path | None) -> bool:
    """Loading a pickle runs code, so one that another user put in a shared store is never loaded."""
    with suppress(OSError):
        return path is not None and (not hasattr(os, "getuid") or path.stat().st_uid == os.getuid())
    return False
