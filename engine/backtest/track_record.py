"""A sample of earlier forecasts beside the readings that have since arrived. Stages learn from it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridbench.engine.backtest.arm import Arm, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.kernels.internal.averages import slot_averages

_WHOLE_ISSUE = 6  # rows; a file that issues fewer at a time is learned from all that it has issued
_ROWS_A_DAY = 48  # errors at neighbouring leads say much the same, so more would only be slower

Recorded = Callable[[Batch, Arm], np.ndarray]  # gives the (value, origin, lead) to record about an arm


@dataclass(frozen=True)
class TrackRecord:
    """Arrays are (row,), except for `values`."""

    values: np.ndarray  # (value, row)
    actual: np.ndarray
    origins: np.ndarray
    positions: np.ndarray
    leads: np.ndarray
    lead_bands: np.ndarray
    days: float  # that its origins cover

    def recency(self, half_life: int) -> np.ndarray:
        """Return weights that halve with each `half_life` µs before the latest origin."""
        return np.exp2(((self.origins - self.origins.max(initial=0)) / half_life).astype(np.float32))


def track_record(view: View, recorded: Recorded, arm: Arm, since: int, training: bool = True) -> TrackRecord:
    """Sample the forecasts made from `since` to now. For `training`, excluded readings are left out."""
    origins = arm.warm_up_origins(view, since)
    if not len(origins):
        raise TooLittleHistory
    batch = Batch.of(view, origins)
    sample = _sample(batch, recorded, arm)
    leads = sample[0].astype(np.int64)
    positions, values = (batch.first[:, None] + leads).ravel(), sample[1:].reshape(-1, leads.size)
    readings = (view.training_power if training else view.power)(batch.start, batch.stop)
    actual = readings.take(positions - batch.start)
    seen = np.flatnonzero(np.isfinite(actual + values.sum(axis=0)))
    row, leads = seen // leads.shape[1], leads.take(seen)
    useful = origins[np.flatnonzero(np.bincount(row))]
    return TrackRecord(
        values=values.take(seen, axis=1, mode="wrap"),
        actual=actual[seen],
        origins=origins[row],
        positions=positions[seen],
        leads=leads,
        lead_bands=batch.lead_bands[leads],
        days=min(len(useful) / len(view.settings.origin_time), len(np.unique(useful // DAY))),
    )


def running_record(batch: Batch, recorded: Recorded, arm: Arm, since: int) -> TrackRecord:
    """Return the record at the batch's last origin. Each origin may use only the rows before its cutoff.

    Logged switching is not left out, since an event's margin would tell earlier origins that it was coming.
    """
    return track_record(batch._latest, recorded, arm, since, training=False)


def running_mean(
    batch: Batch,
    recorded: Recorded,
    arm: Arm,
    since: int,
    statistic: Callable[[TrackRecord], np.ndarray],
    half_life_days: float,
    prior_days: float,
) -> np.ndarray:
    """Return (origin, 1): the recent mean of a row-by-row `statistic`, over the rows each origin had seen.

    The mean is drawn toward 0 by `prior_days` of imagined rows.
    """
    record = running_record(batch, recorded, arm, since)
    order = np.argsort(record.positions, kind="stable")
    stops = np.searchsorted(record.positions[order], batch.cutoffs)
    keep, values = 0.5 ** (1 / (half_life_days * _ROWS_A_DAY)), statistic(record)[order].astype(np.float32)
    return slot_averages(values, np.zeros_like(order), 1, keep, prior_days * _ROWS_A_DAY, stops)


def revisions(batch: Batch, arm: Arm) -> np.ndarray:
    """Return (origin, 1): how far the arm has moved its first day since the forecast of its latest readings.

    That much of their error has been answered already. It is 0 where the two forecasts do not overlap.
    """
    day, grid = batch.grid.per_day, batch.grid
    earlier = arm.warm_up_origins(batch._latest, int(grid.time(batch.cutoffs[0])) - 2 * DAY)
    before = np.searchsorted(grid.after(earlier), batch.cutoffs) - 1
    if before[-1] < 0:
        return np.zeros((len(before), 1), np.float32)
    used, rows = np.unique(before.clip(0), return_inverse=True)
    then = batch.at(earlier[used])
    leads = (batch.first - then.first[rows])[:, None] + np.arange(min(day, batch.leads))
    shared = (before >= 0)[:, None] & (leads < min(batch.leads, 2 * day))
    moves = arm.forecast(batch).centre[:, :day] - arm.forecast(then).centre[rows[:, None], leads * shared]
    shared &= np.isfinite(moves)
    return (np.where(shared, moves, 0).sum(axis=1) / shared.sum(axis=1).clip(1))[:, None].astype(np.float32)


@cached(store=True)
def _sample(batch: Batch, recorded: Recorded, arm: Arm) -> np.ndarray:
    """Return (1 + value, origin, sampled lead): the leads, and then the values at them."""
    leads = batch.sampled_leads(max(_ROWS_A_DAY // len(batch.view.settings.origin_time), 24))
    values, repeated = recorded(batch, arm), None
    if arm.files:  # which may cover a small part of the horizon, so the sample is squeezed into that
        covered = _worth_sampling(batch, arm, np.isfinite(values.sum(axis=0)))
        places = leads * covered.sum(axis=1, keepdims=True) // batch.leads
        leads = np.take_along_axis(np.argsort(~covered, axis=1, kind="stable"), places, axis=1)
        repeated = np.diff(places, axis=1, prepend=-1) == 0
    rows = np.arange(len(leads))[:, None] * batch.leads + leads
    sample = np.concatenate(
        (leads[None], values.reshape(len(values), -1).take(rows, axis=1)), dtype=np.float32
    )
    if repeated is not None:
        sample[1:, repeated] = np.nan
    return sample


def _worth_sampling(batch: Batch, arm: Arm, covered: np.ndarray) -> np.ndarray:
    """Narrow an (origin, lead) mask to the files' last issues, which are the rows that they are scored on."""
    view = batch.view
    issued = [view._fleet.file(name, view.meter.id).in_last_issue(batch) for name in arm.files]
    fresh = covered & np.any(issued, axis=0)
    return np.where(fresh.sum(axis=1, keepdims=True) >= _WHOLE_ISSUE, fresh, covered)
