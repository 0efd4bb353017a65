"""Moves the forecasts of a family of series as little as it can, so that each parent is its children's sum.

This is weighted least squares over the whole tree. One pass up combines each forecast with the sum of those
beneath it, and one pass down shares out each parent's gap, mostly to the series that are least certain.
"""

import numpy as np

from gridbench.engine.backtest.arm import Arm, Stage
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.view import View
from gridbench.engine.core.levels import at_levels, median_of, normal_quantiles
from gridbench.engine.core.rows import Forecast
from gridbench.engine.models.children import child_flows, children_of, inflow, reporting
from gridbench.engine.models.limits import Limits

_BAND = np.array([0.1, 0.9])  # whose width measures how uncertain a forecast is
_REMAINDER_DAYS = 4  # the half-life of its average. Longer is steadier, and slower after a transfer.
_WIDEST_ERROR = 0.25  # of capacity: the most that one change in the remainder adds to its spread


class Reconcile(Stage):
    """Shifts every quantile with the median. It does nothing outside a family, or at an MVA meter.

    What a parent reads beyond its children, such as losses, counts as one more child. That remainder is
    forecast by its recent average at each time of day.
    """

    batched = True

    def predict(self, batch: Batch) -> Forecast:
        made = self.source.forecast(batch)
        if not _family(batch.view) and not _parent(batch.view):
            return made
        return made.shifted(np.nan_to_num(_reconciled(batch, self.source) - _alone(batch, self.source)[0]))


def _family(view: View) -> tuple[str, ...]:
    """Return the children that a series is reconciled with this month: those in MW that are reporting."""
    names = [name for name in children_of(view) if view.fleet.meters[name].unit == "MW"]
    if not names or view.meter.unit != "MW":
        return ()
    view = view.at(view.month_start())
    return reporting(view, names) if reporting(view, [view.meter.id]) else ()


def _parent(view: View) -> str | None:
    """Return the series that this one is reconciled with as a child, if there is one."""
    parent = view.meter.parent_id
    if parent is None or parent not in view.fleet.meters:
        return None
    return parent if view.meter.id in _family(view.peer(parent)) else None


def _alone(batch: Batch, arm: Arm) -> np.ndarray:
    """Return (2, origin, lead): a series' own median, and the variance that its quantiles imply."""
    levels, quantiles = batch.view.levels, Limits(source=arm).forecast(batch).quantiles
    assert quantiles is not None
    low, high = at_levels(quantiles, levels, _BAND) if len(levels) > 1 else (0, np.ones(batch.shape))
    spread = (high - low) / np.ptp(normal_quantiles(_BAND))
    return np.array([median_of(quantiles, levels), spread**2], np.float64)


@cached
def _from_below(batch: Batch, arm: Arm) -> np.ndarray:
    """Return (2, origin, lead): the sum of the children and the remainder, and its variance, or else NaN."""
    if not (names := _family(batch.view)):
        return np.full((2, *batch.shape), np.nan)

    def remainder(view: View, start: int, stop: int) -> np.ndarray:
        return view.power(start, stop) - child_flows(view, names, start, stop).sum(axis=0, dtype=np.float32)

    def squared_changes(view: View, start: int, stop: int) -> np.ndarray:
        day, most = view.grid.per_day, np.float32(_WIDEST_ERROR * view.at(view.month_start()).capacity)
        values = remainder(view, start - day, stop)
        return np.minimum(np.abs(values[day:] - values[:-day]), most) ** 2

    total = np.array(
        [batch.history(each).same_time_of_day(_REMAINDER_DAYS) for each in (remainder, squared_changes)],
        np.float64,
    )
    for child in map(batch.peer, names):
        median, variance = _combined(child, arm)
        total += [inflow(child.view) * median, variance]
    return total


@cached
def _combined(batch: Batch, arm: Arm) -> np.ndarray:
    """Return (2, origin, lead): the best median and its variance, from this series and all beneath it."""
    own, below = _alone(batch, arm), _from_below(batch, arm)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = own[1] / (own[1] + below[1])
    both = np.array([own[0] + share * (below[0] - own[0]), share * below[1]])
    return np.where(np.isfinite(both).all(axis=0), both, own)


@cached
def _reconciled(batch: Batch, arm: Arm) -> np.ndarray:
    """Return (origin, lead): the median, once this series has taken its share of its parent's gap."""
    median, variance = _combined(batch, arm)
    if (name := _parent(batch.view)) is None:
        return median
    parent = batch.peer(name)
    total, total_variance = _from_below(parent, arm)
    with np.errstate(divide="ignore", invalid="ignore"):
        shift = inflow(batch.view) * (_reconciled(parent, arm) - total) * variance / total_variance
    return median + np.where(np.isfinite(shift), shift, 0)
