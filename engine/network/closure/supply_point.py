"""The readings of a supply point and of the meters beneath it, aligned in time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.covariates import covariate, covariate_names
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, WEEK, Grid, window
from gridbench.engine.core.robust import quantile
from gridbench.engine.core.settings import Duration, Settings
from gridbench.engine.network.expected import final_view
from gridbench.engine.network.filled_runs import without_filled_runs
from gridbench.engine.network.running import window_mean
from gridbench.engine.study.calendar import Calendar, calendar
from gridbench.engine.study.series import Meter, Series
from gridbench.engine.weather.source import SOLAR

PRICE = "price"
MIN_DAYS = 28  # on which all the meters have readings
_GENERATING, _DIM = 0.25, 0.1  # shares of capacity: over the first is strong output, under the second weak
_IDLE, _AT_RATING = 0.03, 0.9  # shares of a generator's peak
_NEAR_ZERO = 0.15  # of an MVA meter's capacity; higher leaves out more periods that may be exports


class ClosureSettings(Settings):
    """The limits that `closure` judges by. A point is 1% of the parent's capacity."""

    closes_within: float = Field(default=5, gt=0)  # points of residual
    # The least evidence for an alarm; higher gives fewer false ones.
    threshold: float = Field(default=7, gt=0)
    least_shift: float = Field(default=0.5, ge=0)  # points, for an alarm
    block: Annotated[Duration, Field(ge=DAY)] = WEEK  # resampled by the generator test


class CannotAudit(Exception):
    """A supply point cannot be examined, for the reason in the message."""


@dataclass(frozen=True)
class SupplyPoint:
    """A parent and its children. Arrays are (position,) over whole UTC days, NaN with no usable reading."""

    parent: Meter
    children: tuple[Meter, ...]
    grid: Grid
    start: int
    power: dict[str, np.ndarray]  # the parent's and each child's
    capacity: float  # the parent's
    calendar: Calendar
    solar: np.ndarray  # output per unit of capacity; 0 where unknown
    heating: np.ndarray  # tens of kelvin by which the last day was under 15.5 °C; 0 where unknown
    price: np.ndarray  # the parent's covariate of that name; NaN where unknown
    sign_in_doubt: np.ndarray  # where an MVA meter's sign is in doubt; elsewhere its `power` is signed

    @property
    def as_read(self) -> "SupplyPoint":
        """The same with MVA readings unsigned, because later readings help to choose their signs."""
        meters = [self.parent, *self.children]
        power = {m.id: np.abs(self.power[m.id]) if m.unit == "MVA" else self.power[m.id] for m in meters}
        return replace(self, power=power, sign_in_doubt=_sign_in_doubt(meters, power, self.solar))

    @property
    def times(self) -> np.ndarray:
        return self.grid.times(self.start, self.start + len(self.solar))

    @property
    def generators(self) -> list[str]:
        return [child.id for child in self.children if child.kind == "generator"]

    @property
    def substations(self) -> list[str]:
        return [child.id for child in self.children if child.kind != "generator"]

    @cached_property
    def complete(self) -> np.ndarray:
        """Where every meter has a usable reading, and no sign is in doubt."""
        return np.isfinite(sum(self.power.values())) & ~self.sign_in_doubt

    @cached_property
    def sums(self) -> dict[str, np.ndarray]:
        """What the "mw" children, the "mva" ones and the "generators" add to the parent, if any."""
        sums: dict[str, np.ndarray] = {}
        for child in self.children:
            group = group_of(child)
            sums[group] = sums.get(group, 0) + self.contribution(child.id)
        return sums

    def contribution(self, series_id: str) -> np.ndarray:
        """Return what a child adds to the parent's reading. A generator's output counts as negative."""
        return -self.power[series_id] if series_id in self.generators else self.power[series_id]


def group_of(child: Meter) -> str:
    """Return the sum that a child is part of. Each has one multiplier in the audit."""
    return "generators" if child.kind == "generator" else child.unit.lower()


def supply_point_of(backtest: Backtest, parent_id: str, child_ids: tuple[str, ...]) -> SupplyPoint:
    """Align the meters' measured readings. Raises CannotAudit if they share too few."""
    study, view = backtest.study, final_view(backtest, parent_id).as_recorded
    grid, day = view.grid, view.grid.per_day
    start, stop = (view.start - 1) // day * day + 1, -(-(view.cutoff - 1) // day) * day + 1
    power = {}
    for series_id in (parent_id, *child_ids):
        series = study.series(series_id)
        if series.readings.grid != grid:
            raise CannotAudit(f"{series_id} is read at other times than its parent; set step under [study]")
        sound = _measured(series)
        if series.meter.unit == "MVA":
            flow = final_view(backtest, series_id).power(series.readings.start, series.readings.stop)
            sound = np.copysign(sound, flow)
        power[series_id] = window(sound, series.readings.start, start, stop)
    return aligned(view, start, power)


def aligned(view: View, start: int, power: dict[str, np.ndarray]) -> SupplyPoint:
    """Join the signed readings from `start`, the parent's first, to what the parent's view knows."""
    grid, day, stop = view.grid, view.grid.per_day, start + len(power[view.meter.id])
    weather = {name: view.observed(name, start, stop) for name in view.weather_columns}
    blank = np.zeros(stop - start)
    solar = np.nan_to_num(weather.get(SOLAR, blank)).astype(float)
    cold = (15.5 - window_mean(weather.get("temperature", blank + np.nan), 1 - day, 0)) / 10
    price = covariate(PRICE, view, start, stop) if PRICE in covariate_names(view) else blank + np.nan
    children = tuple(view.fleet.meters[child_id] for child_id in list(power)[1:])
    sign_in_doubt = _sign_in_doubt([view.meter, *children], power, solar)
    local = calendar(grid, start, stop, view.settings.timezone)
    heating = np.nan_to_num(cold).clip(0)
    supply_point = SupplyPoint(
        view.meter, children, grid, start, power, view.capacity, local, solar, heating, price, sign_in_doubt
    )
    if supply_point.complete.sum() < MIN_DAYS * day:
        sparsest = min(power, key=lambda name: np.isfinite(power[name]).sum())
        raise CannotAudit(f"its meters share under {MIN_DAYS} days of readings; {sparsest} has the fewest")
    return supply_point


def _measured(series: Series) -> np.ndarray:
    """Return the usable readings less filled runs. A generator may hold steady when idle or at its rating."""
    power, grid = series.usable, series.readings.grid
    measured = without_filled_runs(power, grid)
    if series.meter.kind != "generator":
        return measured
    share = np.abs(power) / max(quantile(np.abs(power[power != 0]), 0.99), 1e-12)
    return np.where((share < _IDLE) | (share > _AT_RATING), power, measured)


def _sign_in_doubt(meters: list[Meter], power: dict[str, np.ndarray], solar: np.ndarray) -> np.ndarray:
    """Find where an MVA meter may be exporting: under strong sun or generation, if it then nears zero.

    Under sun alone, the fit that gives the signs settles all but the smallest flows, once it has seen an
    export.
    """
    outputs = [power[meter.id] for meter in meters if meter.kind == "generator"]
    sign_in_doubt = np.zeros(len(solar), bool)
    for flow in (power[meter.id] for meter in meters if meter.unit == "MVA" and meter.kind != "generator"):
        size, sunny = np.abs(flow), solar > _GENERATING
        near_zero = _NEAR_ZERO * quantile(size, 0.99)
        if quantile(size[sunny], 0.02) < near_zero:
            sign_in_doubt |= sunny & ((size < near_zero) | ~np.logical_or.accumulate(flow < 0))
        for strong in (each > _GENERATING * quantile(each, 0.99) for each in outputs):
            if quantile(size[strong & (solar < _DIM)], 0.02) < near_zero:
                sign_in_doubt |= strong
    return sign_in_doubt
