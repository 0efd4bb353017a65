"""A supply point and the meters beneath it, side by side."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.backtest.view import SOLAR
from gridbench.engine.core.clock import DAY, WEEK, Grid, window
from gridbench.engine.core.robust import quantile
from gridbench.engine.core.running import window_mean
from gridbench.engine.core.settings import Duration, Settings
from gridbench.engine.network.expected import final_view, without_stuck_runs
from gridbench.engine.study.calendar import Calendar, calendar
from gridbench.engine.study.series import Meter

FEWEST_DAYS = 28
_GENERATING, _DIM = 0.25, 0.1  # of capacity
_NEAR_ZERO = 0.15  # of an MVA meter's capacity


class ClosureSettings(Settings):
    closes_within: float = Field(5, gt=0)  # points of residual
    threshold: float = Field(7, gt=0)  # the least evidence for an alarm; higher gives fewer false ones
    least_shift: float = Field(0.5, ge=0)  # points, for an alarm
    block: Annotated[Duration, Field(ge=DAY)] = WEEK  # resampled by the generator test


class CannotAudit(Exception):
    """Its text says why."""


@dataclass(frozen=True)
class Family:
    """Arrays are (position,) over whole UTC days, NaN where there is no sound reading."""

    parent: Meter
    children: tuple[Meter, ...]
    grid: Grid
    start: int
    power: dict[str, np.ndarray]  # the parent's and each child's
    capacity: float  # the parent's
    calendar: Calendar
    solar: np.ndarray  # output per unit of capacity; 0 where unknown
    heating: np.ndarray  # tens of kelvin by which the last day was under 15.5 °C; 0 where unknown
    folded: np.ndarray  # where an MVA meter's sign is in doubt; elsewhere its `power` is signed

    @property
    def as_read(self) -> "Family":
        """Without the signs, which later readings help to choose, or the periods that need them."""
        meters = [self.parent, *self.children]
        power = {m.id: np.abs(self.power[m.id]) if m.unit == "MVA" else self.power[m.id] for m in meters}
        return replace(self, power=power, folded=_folded(meters, power, self.solar))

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
        return np.isfinite(sum(self.power.values())) & ~self.folded

    @cached_property
    def sums(self) -> dict[str, np.ndarray]:
        """What the "mw" children, the "mva" ones and the "generators" add to the parent, if any."""
        sums: dict[str, np.ndarray] = {}
        for child in self.children:
            group = "generators" if child.kind == "generator" else child.unit.lower()
            sums[group] = sums.get(group, 0) + self.contribution(child.id)
        return sums

    def contribution(self, series_id: str) -> np.ndarray:
        return -self.power[series_id] if series_id in self.generators else self.power[series_id]


def family_of(backtest: Backtest, parent_id: str, child_ids: tuple[str, ...]) -> Family:
    study, view = backtest.study, final_view(backtest, parent_id).as_recorded
    grid, day = view.grid, view.grid.per_day
    start, stop = (view.start - 1) // day * day + 1, -(-(view.known - 1) // day) * day + 1
    weather = {name: view.observed(name, start, stop) for name in view.weather_columns}
    blank = np.zeros(stop - start)
    solar = np.nan_to_num(weather.get(SOLAR, blank)).astype(float)
    cold = (15.5 - window_mean(weather.get("temperature", blank + np.nan), 1 - day, 0)) / 10
    power = {}
    for series_id in (parent_id, *child_ids):
        series = study.series(series_id)
        if series.readings.grid != grid:
            raise CannotAudit(f"{series_id} is read at other times than its parent; set step under [study]")
        sound = series.usable if series.meter.kind == "generator" else without_stuck_runs(series.usable, grid)
        if series.meter.unit == "MVA":
            flow = final_view(backtest, series_id).power(series.readings.start, series.readings.stop)
            sound = np.copysign(sound, flow)
        power[series_id] = window(sound, series.readings.start, start, stop)
    children = tuple(study.meters[child_id] for child_id in child_ids)
    folded = _folded([view.meter, *children], power, solar)
    local = calendar(grid, start, stop, study.settings.timezone)
    heating = np.nan_to_num(cold).clip(0)
    family = Family(view.meter, children, grid, start, power, view.capacity, local, solar, heating, folded)
    if family.complete.sum() < FEWEST_DAYS * day:
        sparsest = min(power, key=lambda name: np.isfinite(power[name]).sum())
        raise CannotAudit(f"its meters share under {FEWEST_DAYS} days of readings; {sparsest} has the fewest")
    return family


def _folded(meters: list[Meter], power: dict[str, np.ndarray], solar: np.ndarray) -> np.ndarray:
    """Where an MVA meter's sign is in doubt: under strong sun or generation, if it then nearly touches zero.

    The fold-aware fit settles the sun's case, once it has seen an export, for all but flows close to zero.
    """
    outputs = [power[meter.id] for meter in meters if meter.kind == "generator"]
    folded = np.zeros(len(solar), bool)
    for flow in (power[meter.id] for meter in meters if meter.unit == "MVA" and meter.kind != "generator"):
        size, sunny = np.abs(flow), solar > _GENERATING
        near_zero = _NEAR_ZERO * quantile(size, 0.99)
        if quantile(size[sunny], 0.02) < near_zero:
            folded |= sunny & ((size < near_zero) | ~np.logical_or.accumulate(flow < 0))
        for strong in (each > _GENERATING * quantile(each, 0.99) for each in outputs):
            if quantile(size[strong & (solar < _DIM)], 0.02) < near_zero:
                folded |= strong
    return folded
