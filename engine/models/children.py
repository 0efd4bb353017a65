"""The series beneath a supply point, as known at the parent's own time."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.recent import Recent
from gridbench.engine.backtest.view import View
from gridbench.engine.core.forecast_grid import ForecastGrid
from gridbench.engine.models.signs import signed
from gridbench.engine.stages.limits import Limits
from gridbench.engine.study.topology import children

_LATELY_DAYS = 28


def children_of(view: View, parent_id: str | None) -> tuple[str, ...]:
    return view.remember(("children", parent_id), lambda: children(view.fleet).get(parent_id or "", ()))


def reporting(view: View, names: Sequence[str]) -> tuple[str, ...]:
    """Those that share the view's periods, began over four weeks ago, and have half their readings since."""

    def reports(other: View) -> bool:
        start = other.known - _LATELY_DAYS * other.grid.per_day
        alike = other.grid == view.grid and other.start <= start
        return alike and np.isfinite(other.power(start, other.known)).mean() >= 0.5

    return view.across_fleet(None, lambda views: tuple(name for name in names if reports(views(name))))


def inflow(child: View) -> int:
    """What the parent reads for each unit of the child's flow."""
    return -1 if child.meter.kind == "generator" else 1


def _each(views: Callable[[str], View], names: Sequence[str], unfold: bool) -> Iterator[View]:
    return (signed(views(name)) if unfold else views(name) for name in names)


def flows(view: View, names: Sequence[str], start: int, stop: int, unfold: bool = True) -> np.ndarray:
    """(child, position): what each adds to the parent. Generators subtract, and MVA meters are signed."""

    def read(views: Callable[[str], View]) -> np.ndarray:
        return np.array([inflow(child) * child.power(start, stop) for child in _each(views, names, unfold)])

    return view.across_fleet(None, read)


def forecasts(
    view: View,
    names: Sequence[str],
    arm: Arm,
    lattice: ForecastGrid,
    change: bool = False,
    unfold: bool = True,
) -> np.ndarray:
    """(child, origin, lead): the same, as forecast at the parent's origins; NaN where there is no forecast.

    With `change`, less the child's last few days at that time of day; the origins must then share a month.
    """

    def of(child: View) -> np.ndarray:
        out = np.full(lattice.shape, np.nan, np.float32)
        begun = lattice.known > child.start
        if child.grid == view.grid and begun.any():
            part = child.lattice(lattice.origins[begun])
            own = Limits(source=arm) if child.meter.kind == "generator" else arm
            out[begun] = child.issued(own, part.origins).centre
            if change:
                out[begun] -= Recent(child, part, child.power).same_time_of_day(4)
        return inflow(child) * out

    last = view.at(lattice.origins[-1])
    return last.across_fleet(
        None, lambda views: np.array([of(child) for child in _each(views, names, unfold)])
    )
