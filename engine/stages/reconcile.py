"""Moves the forecasts of a family of series as little as it can, so that each parent is its children's sum.

This is weighted least squares over the whole tree. One pass up combines each forecast with the sum of those
beneath it, and one pass down shares out each parent's gap, mostly to the series that are least certain.
"""

from typing import NamedTuple

import numpy as np

from gridbench.engine.backtest.arm import Arm, Stage
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.view import FleetView, View
from gridbench.engine.core.levels import at_levels, median_of, normal_quantiles
from gridbench.engine.core.rows import Forecast
from gridbench.engine.models.children import child_flows, children_of, inflow, reporting
from gridbench.engine.models.limits import Limits

_BAND = np.array([0.1, 0.9])  # whose width measures how uncertain a forecast is
_REMAINDER_DAYS = 4  # the half-life of its average. Longer is steadier, and slower after a transfer.
_WIDEST_ERROR = 0.25  # of capacity: the most that one change in the remainder adds to its spread


class Reconcile(Stage):
    """Makes each parent's median agree with the sum of its children's.

    Shifts every quantile with the median. It does nothing outside a family, or at an MVA meter.

    What a parent reads beyond its children, such as losses, counts as one more child. That remainder is
    forecast by its recent average at each time of day.
    """

    batched = True

    def predict(self, batch: Batch) -> Forecast:
        made, month = self.source.forecast(batch), batch.view.at(batch.view.month_start()).fleet
        root, meters = batch.view.meter.id, month.meters
        while (parent := meters[root].parent_id) and parent in meters and root in _family(month, parent):
            root = parent
        if root == batch.view.meter.id and not (children_of(batch.view) and _family(month, root)):
            return made
        # The whole tree is worked out once, for whichever of its series asks first.
        fleet = batch.at(batch.origins[-1:]).view.fleet
        return made.shifted(
            _shifts(fleet, root, tuple(batch.origins.tolist()), self.source)[batch.view.meter.id]
        )


class _Node(NamedTuple):
    """One series of a tree. Each array is (2, origin, lead): a median, and its variance."""

    name: str
    inflow: int  # what its parent reads for each unit of it
    alone: np.ndarray  # its own forecast
    below: np.ndarray  # the sum of its children and its remainder, or NaN
    combined: np.ndarray  # the best that the two can say together
    children: "list[_Node]"


@cached
def _family(month: FleetView, parent: str) -> tuple[str, ...]:
    """Return the children that a series is reconciled with this month: those in MW that are reporting."""
    view = month[parent]
    if view.meter.unit != "MW" or not reporting(view, [parent]):
        return ()
    return reporting(view, [name for name in children_of(view) if month.meters[name].unit == "MW"])


@cached
def _shifts(fleet: FleetView, root: str, origins: tuple[int, ...], arm: Arm) -> dict[str, np.ndarray]:
    """Return for each series of a tree (origin, lead) how far its median moves."""
    top, shifts = _tree(Batch.of(fleet[root], np.array(origins)), arm), {}
    waiting = [(top, top.combined[0])]
    while waiting:
        node, median = waiting.pop()
        shifts[node.name] = np.nan_to_num(median - node.alone[0]).astype(np.float32)
        for child in node.children:
            with np.errstate(divide="ignore", invalid="ignore"):
                share = child.inflow * (median - node.below[0]) * child.combined[1] / node.below[1]
            waiting.append((child, child.combined[0] + np.where(np.isfinite(share), share, 0)))
    return shifts


def _tree(batch: Batch, arm: Arm) -> _Node:
    view = batch.view
    names = _family(view.at(view.month_start()).fleet, view.meter.id) if children_of(view) else ()
    alone, children = _alone(batch, arm), [_tree(batch.peer(name), arm) for name in names]
    below = _remainder(batch, names) if names else np.full_like(alone, np.nan)
    for child in children:
        below += [child.inflow * child.combined[0], child.combined[1]]
    with np.errstate(divide="ignore", invalid="ignore"):
        share = alone[1] / (alone[1] + below[1])
    both = np.array([alone[0] + share * (below[0] - alone[0]), share * below[1]])
    combined = np.where(np.isfinite(both).all(axis=0), both, alone)
    return _Node(view.meter.id, inflow(view), alone, below, combined, children)


def _alone(batch: Batch, arm: Arm) -> np.ndarray:
    """Return (2, origin, lead): a series' own median, and the variance that its quantiles imply."""
    levels, quantiles = batch.view.levels, Limits(source=arm).forecast(batch).quantiles
    assert quantiles is not None
    low, high = at_levels(quantiles, levels, _BAND) if len(levels) > 1 else (0, np.ones(batch.shape))
    spread = (high - low) / np.ptp(normal_quantiles(_BAND))
    return np.array([median_of(quantiles, levels), spread**2], np.float64)


def _remainder(batch: Batch, names: tuple[str, ...]) -> np.ndarray:
    """Return (2, origin, lead): what a parent will read beyond these children, and its variance."""
    day, most = batch.grid.per_day, _WIDEST_ERROR * batch.view.at(batch.view.month_start()).capacity

    def values(view: View, start: int, stop: int) -> np.ndarray:
        return view.power(start, stop) - child_flows(view, names, start, stop).sum(axis=0, dtype=np.float32)

    def squared_changes(view: View, start: int, stop: int) -> np.ndarray:
        own = values(view, start - day, stop)
        return np.minimum(np.abs(own[day:] - own[:-day]), np.float32(most)) ** 2

    means = [batch.history(each).same_time_of_day(_REMAINDER_DAYS) for each in (values, squared_changes)]
    return np.array(means, np.float64)
