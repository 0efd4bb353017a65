"""A sample of earlier forecasts beside the readings that have since arrived: what stages learn from."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from gridbench.engine.arms.base import TooShort
from gridbench.engine.backtest.lattice import Lattice
from gridbench.engine.backtest.view import View

ROWS_A_DAY = 48  # errors at neighbouring leads say much the same


@dataclass(frozen=True)
class TrackRecord:
    values: np.ndarray  # (value, row)
    actual: np.ndarray  # (row,), as are the rest
    origins: np.ndarray
    positions: np.ndarray
    leads: np.ndarray
    lead_bands: np.ndarray
    days: float  # that its origins cover

    def recency(self, half_life: int) -> np.ndarray:
        return np.exp2((self.origins - self.origins.max(initial=0)) / half_life)


def track_record(
    view: View,
    key: Hashable,
    since: int,
    values: Callable[[Lattice], np.ndarray],
    readings: Callable[[int, int], np.ndarray],
) -> TrackRecord:
    """`values` gives (value, origin, lead) as known at each origin. It is cached under `key`."""
    origins = view.practice(since)
    if not len(origins):
        raise TooShort
    count = max(ROWS_A_DAY // len(view.settings.origin_time), 24)

    def sampled(part: Lattice) -> np.ndarray:
        rows = np.arange(len(part.origins))[:, None] * part.leads + part.sampled_leads(count)
        whole = values(part)
        return whole.reshape(len(whole), -1).take(rows, axis=1)

    sample = view.by_origin(("track record", key), origins, sampled, store=True).reshape(
        -1, len(origins) * count
    )
    lattice = view.lattice(origins)
    leads = lattice.sampled_leads(count)
    positions = (lattice.first[:, None] + leads).ravel()
    actual = readings(lattice.start, lattice.stop)[positions - lattice.start]
    seen = np.flatnonzero(np.isfinite(actual + sample.sum(axis=0)))
    row, leads = seen // count, leads.ravel()[seen]
    days = np.count_nonzero(np.bincount(row)) / len(view.settings.origin_time)
    return TrackRecord(
        sample.take(seen, axis=1),
        actual[seen],
        origins[row],
        positions[seen],
        leads,
        lattice.lead_bands[leads],
        days,
    )
