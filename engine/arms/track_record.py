"""A sample of earlier forecasts beside the readings that have since arrived: what stages learn from."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from gridbench.engine.arms.base import TooShort
from gridbench.engine.backtest.lattice import Lattice
from gridbench.engine.backtest.view import View

_ROWS_A_DAY = 64  # errors at neighbouring leads say much the same


@dataclass(frozen=True)
class TrackRecord:
    values: np.ndarray  # (value, row)
    actual: np.ndarray  # (row,), as are the rest
    leads: np.ndarray
    lead_bands: np.ndarray
    recency: np.ndarray
    days: float  # that its origins cover


def track_record(
    view: View, key: Hashable, window: int, half_life: int, values: Callable[[Lattice], np.ndarray]
) -> TrackRecord:
    """`values` gives (value, origin, lead) as known at each origin. It is cached under `key`."""
    origins = view.practice(view.time - window)
    if not len(origins):
        raise TooShort
    count = max(_ROWS_A_DAY // len(view.settings.origin_time), 24)

    def sampled(part: Lattice) -> np.ndarray:
        return values(part)[:, np.arange(len(part.origins))[:, None], part.sampled_leads(count)]

    sample = view.by_origin(("track record", key), origins, sampled)
    lattice = view.lattice(origins)
    leads = lattice.sampled_leads(count)
    actual = view.training_power(lattice.start, lattice.stop)[lattice.first[:, None] - lattice.start + leads]
    seen = np.isfinite(actual + sample.sum(axis=0))
    recency = np.repeat(0.5 ** ((view.time - origins) / half_life), seen.sum(axis=1))
    days = seen.any(axis=1).sum() / len(view.settings.origin_time)
    return TrackRecord(
        sample[:, seen], actual[seen], leads[seen], lattice.lead_bands[leads[seen]], recency, days
    )
