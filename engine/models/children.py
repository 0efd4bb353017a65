"""The readings and forecasts of the series beneath a supply point, signed as they add to it."""

from collections.abc import Mapping, Sequence

import numpy as np

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.view import FleetView, View
from gridbench.engine.models.limits import Limits
from gridbench.engine.models.signs import SIGNED_FLOW, signed
from gridbench.engine.study.topology import children

_REPORTING_DAYS = 28


def children_of(view: View) -> tuple[str, ...]:
    return _children_by_parent(view.timeless.fleet).get(view.meter.id, ())


@cached
def _children_by_parent(fleet: FleetView) -> Mapping[str, tuple[str, ...]]:
    return children(fleet.meters)


def reporting(view: View, names: Sequence[str]) -> tuple[str, ...]:
    """Keep the series that share the view's periods, and have had half of their readings for four weeks."""

    def reports(other: View) -> bool:
        start = other.cutoff - _REPORTING_DAYS * other.grid.per_day
        alike = other.grid == view.grid and other.start <= start
        return alike and np.isfinite(other.power(start, other.cutoff)).mean() >= 0.5

    return tuple(name for name in names if reports(view.peer(name)))


def inflow(child: View) -> int:
    """Return what the parent reads for each unit of the child's flow."""
    return -1 if child.meter.kind == "generator" else 1


def child_flows(view: View, names: Sequence[str], start: int, stop: int, sign_mva: bool = True) -> np.ndarray:
    """Return (child, position): what each adds to the parent."""
    views = (signed(child) if sign_mva else child for child in map(view.peer, names))
    return np.array([inflow(child) * child.power(start, stop) for child in views])


def child_forecasts(
    batch: Batch, names: Sequence[str], arm: Arm, as_change: bool = False, sign_mva: bool = True
) -> np.ndarray:
    """Return (child, origin, lead): the same as forecast by `arm`, or NaN where it has no forecast.

    `as_change` subtracts each child's last few days at that time of day.
    """
    out = np.full((len(names), *batch.shape), np.nan, np.float32)
    for row, child in zip(out, map(batch.peer, names), strict=True):
        meter, begun = child.view.meter, child.has_history
        if child.grid == batch.grid and begun.any():
            child = child.at(child.origins[begun])
            child = child.transformed(SIGNED_FLOW) if sign_mva and meter.unit == "MVA" else child
            centre = (Limits(source=arm) if meter.kind == "generator" else arm).forecast(child).centre
            if as_change:
                centre = centre - child.readings().same_time_of_day(4)
            row[begun] = inflow(child.view) * centre
    return out
