"""A sample of earlier forecasts beside the readings that have since arrived: what stages learn from."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from gridbench.engine.backtest.arm import TooLittleHistory
from gridbench.engine.backtest.view import View
from gridbench.engine.core.forecast_grid import ForecastGrid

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
        return np.exp2(((self.origins - self.origins.max(initial=0)) / half_life).astype(np.float32))


def track_record(
    view: View,
    key: Hashable,
    since: int,
    values: Callable[[ForecastGrid], np.ndarray],
    readings: Callable[[int, int], np.ndarray],
) -> TrackRecord:
    """`values` gives (value, origin, lead) for origins of one month, as known at each. `key` names it."""
    origins = view.practice(since)
    if not len(origins):
        raise TooLittleHistory
    count = max(ROWS_A_DAY // len(view.settings.origin_time), 24)

    def of_month(month: ForecastGrid) -> np.ndarray:
        leads, whole = month.sampled_leads(count), values(month)
        rows = np.arange(len(leads))[:, None] * month.leads + leads
        return np.concatenate(
            (leads[None], whole.reshape(len(whole), -1).take(rows, axis=1)), dtype=np.float32
        )

    def sampled(part: ForecastGrid) -> np.ndarray:
        return np.concatenate([of_month(month) for month in part.by_month()], axis=1)

    sample = view.by_origin(("track record", key), origins, sampled, store=True)
    lattice, leads = view.lattice(origins), sample[0].astype(np.int64)
    positions, sample = (lattice.first[:, None] + leads).ravel(), sample[1:].reshape(-1, leads.size)
    actual = readings(lattice.start, lattice.stop).take(positions - lattice.start)
    seen = np.flatnonzero(np.isfinite(actual + sample.sum(axis=0)))
    row, leads = seen // count, leads.take(seen)
    days = np.count_nonzero(np.bincount(row)) / len(view.settings.origin_time)
    return TrackRecord(
        sample.take(seen, axis=1, mode="wrap"),
        actual[seen],
        origins[row],
        positions[seen],
        leads,
        lattice.lead_bands[leads],
        days,
    )
