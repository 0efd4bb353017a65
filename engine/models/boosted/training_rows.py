"""The boosted model's rows: its inputs gathered into tables, to train on and to predict from."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, TooLittleHistory
from gridbench.engine.backtest.recent import Recent
from gridbench.engine.backtest.view import SOLAR, View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.forecast_grid import ForecastGrid
from gridbench.engine.core.settings import Duration, Settings
from gridbench.engine.models.boosted.features import (
    Inputs,
    calendar_inputs,
    child_inputs,
    departures,
    published_lags,
    weather_inputs,
    weekly_analogues,
)
from gridbench.engine.models.pools import Fingerprint, fingerprint

ANCHOR = "anchor"  # the trees forecast the departure from it
_FEWEST_DAYS = 5
_HALF_LIVES = 8  # older rows weigh too little to matter


@dataclass(frozen=True)
class FeatureTable:
    names: tuple[str, ...]
    values: np.ndarray  # (input, ...) float32

    def aligned(self, names: list[str]) -> np.ndarray:
        """The inputs in the order of `names`. In a pool, some series may lack some."""
        if list(self.names) == names:
            return self.values
        rows, blank = dict(zip(self.names, self.values, strict=True)), np.full_like(self.values[0], np.nan)
        return np.array([rows.get(name, blank) for name in names])


@dataclass(frozen=True)
class TrainingRows:
    inputs: FeatureTable
    target: np.ndarray  # a share of capacity
    weights: np.ndarray


def _uniform(keys: np.ndarray, seed: int) -> np.ndarray:
    """A fixed draw from [0, 1) for each key, so that a row's fate does not depend on its company."""
    mixed = (keys.astype(np.uint64) + np.uint64(seed * 0x632BE59B + 1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return (mixed >> np.uint64(11)) / 2.0**53


def _weather_of_readings(view: View, name: str, start: int, stop: int) -> np.ndarray:
    """The weather of the periods that have a reading, so that its averages match those of the readings."""
    return np.where(np.isnan(view.power(start, stop)), np.nan, view.nowcast(name, start, stop))


class FeatureSettings(Settings):
    """Inputs come in three groups: in the unit of power, the target's weather, and the others."""

    inputs: Literal["extended", "published"] = "extended"
    christmas: bool = True
    analogues: bool = False
    base: Arm | None = None
    children: Arm | None = None  # forecasts each series beneath this one, as further inputs
    moved_power: bool = False  # the lags' switched load, under the `switching` stage
    fingerprints: tuple[Fingerprint, ...] = ()
    train_on: Literal["observed", "runs"] = "observed"
    leads: Literal["sampled", "all"] = "sampled"
    window: Annotated[Duration, Field(gt=0)] | None = None
    half_life: Annotated[Duration, Field(gt=0)] = 365 * DAY
    seed: int = Field(0, ge=0, lt=2**31)

    def known_inputs(self, view: View, lattice: ForecastGrid) -> tuple[Inputs, Inputs]:
        """Inputs in the unit of power, and the others, for origins of one calendar month."""
        view = view.at(lattice.origins[-1])
        extended, base = self.inputs == "extended", self.base
        others = calendar_inputs(view, lattice, self.christmas, extended)
        readings = Recent(view, lattice, view.power)
        usual = readings.same_time_of_day(4)
        if base is not None:
            centre = view.issued(base, lattice.origins).centre
            errors = Recent(view, lattice, lambda start, _: view.errors(base, start))
            powers = {
                ANCHOR: centre,
                "usual": usual - centre,
                "last week": readings.same_time_of_week(1) - centre,
            }
            powers |= departures(errors, 0) | {"bias": errors.overall(3)}
        elif extended:
            powers = {ANCHOR: usual, **departures(readings, usual), "shape": usual - readings.overall(4)}
        else:
            powers = published_lags(readings)
        for name in ("temperature", SOLAR) if extended else ():
            if name in view.weather_columns:
                then = Recent(view, lattice, partial(_weather_of_readings, view, name))
                others[f"usual {name}"] = then.same_time_of_day(4)
                if name == "temperature":
                    others["usual temperature 24h"] = then.overall(4)
        if self.analogues:
            powers |= {
                name: lag - powers.get(ANCHOR, 0) for name, lag in weekly_analogues(view, lattice).items()
            }
        if self.moved_power:
            moved = published_lags(Recent(view, lattice, view.moved))
            powers |= {f"moved in {name}": values for name, values in moved.items()}
        if self.children is not None:
            powers |= child_inputs(view, lattice, self.children, change=ANCHOR in powers)
        if "recent" in self.fingerprints:
            powers |= {"recent level": readings.overall(7), "recent shape": readings.same_time_of_day(7)}
        return powers, others

    def forecast_weather(self, view: View, lattice: ForecastGrid, member: int | None = None) -> Inputs:
        """From one member, or the ensemble mean."""
        paths = {name: view.paths(name, lattice)[None] for name in view.weather_columns}
        if member is not None:
            for name, values in view.members(lattice, view.weather_columns, [member]).items():
                paths[name] = np.concatenate((paths[name][..., : -lattice.leads], values), axis=2)
        inputs = weather_inputs(view, paths, lattice.leads, self.inputs == "extended")
        return {name: values[0] for name, values in inputs.items()}

    def table(self, fitted_at: View, powers: Inputs, others: Inputs, weather: Inputs) -> FeatureTable:
        """With power as a share of capacity, usual weather as a change, and the series' fingerprint."""
        inputs = powers | others | {f"weather {name}": values for name, values in weather.items()}
        for name, values in weather.items():
            if f"usual {name}" in inputs:
                inputs[f"change in {name}"] = values - inputs.pop(f"usual {name}")
        inputs |= fingerprint(fitted_at, self.fingerprints)
        table = np.empty((len(inputs), *others["minute"].shape), np.float32)
        for row, values in zip(table, inputs.values(), strict=True):
            row[...] = values
        table[: len(powers)] /= np.float32(fitted_at.capacity)
        return FeatureTable(tuple(inputs), table)

    def _chosen(self, view: View, lattice: ForecastGrid) -> np.ndarray:
        """(origin, lead): each reading once, at a random one of the leads that forecast it."""
        if self.leads == "all":
            return np.ones(lattice.shape, bool)
        times, day = len(view.settings.origin_time), view.grid.per_day
        turn = np.searchsorted(view.practice(lattice.origins[0] // DAY * DAY), lattice.origins) % times
        positions = np.arange(lattice.start, lattice.stop)
        # Short leads have the most to learn, so they are drawn a little more often.
        drawn = (_uniform(positions, self.seed) ** 1.3 * -(-lattice.leads // day)).astype(int) * times
        drawn += (_uniform(positions, self.seed + 2) * times).astype(int)
        return lattice.spread(drawn) == np.arange(lattice.leads) // day * times + turn[:, None]

    def _month_rows(self, view: View, origins: np.ndarray) -> tuple[np.ndarray, list[Inputs]]:
        lattice = view.lattice(origins)
        rows = np.nonzero(self._chosen(view, lattice))
        weather = self.forecast_weather(view, lattice) if self.train_on == "runs" else {}
        return lattice.positions[rows], [
            {
                name: np.broadcast_to(values, lattice.shape)[rows].astype(np.float32)
                for name, values in group.items()
            }
            for group in (*self.known_inputs(view, lattice), weather)
        ]

    def training_rows(self, view: View, most: int) -> TrainingRows:
        since = view.time - min(self.window or _HALF_LIVES * self.half_life, 50 * 365 * DAY)
        about_rows = repr(
            [
                getattr(self, name)
                for name in FeatureSettings.model_fields
                if name not in ("window", "half_life")
            ]
        )
        months = [
            view.remember(
                (self.known_inputs.__qualname__, about_rows, origins[0], origins[-1]),
                partial(self._month_rows, view, origins),
            )
            for origins in view.practice_months(view.at(since - view.leads * view.grid.step).month_start())
        ]
        positions = np.concatenate([month[0] for month in months] or [np.empty(0, int)])
        if not len(positions):
            raise TooLittleHistory
        start, stop = int(positions.min()), int(positions.max()) + 1
        powers, others, weather = (
            {name: np.concatenate([groups[at][name] for _, groups in months]) for name in months[0][1][at]}
            for at in range(3)
        )
        target = view.training_power(start, stop)[positions - start] - powers.get(ANCHOR, 0)
        usable = np.isfinite(target) & (view.grid.time(positions) > since)
        if self.train_on == "observed":
            past = 7 * view.grid.per_day
            paths = {
                name: view.observed(name, start - past, stop)[None, None] for name in view.weather_columns
            }
            observed = weather_inputs(view, paths, stop - start, self.inputs == "extended")
            weather = {name: values[0, 0, positions - start] for name, values in observed.items()}
            usable &= (positions < view.settled) | (not paths)
        if np.count_nonzero(np.bincount((positions[usable] - start) // view.grid.per_day)) < _FEWEST_DAYS:
            raise TooLittleHistory
        weights = usable * 0.5 ** ((view.known - positions).clip(0) * view.grid.step / self.half_life)
        if usable.sum() > most:
            # Old rows are thinned in place of being weighted down: much the same fit, from fewer rows.
            floor = weights.sum() / most
            for _ in range(4):
                floor *= np.minimum(weights / floor, 1).sum() / most
            usable &= (
                _uniform(positions * 1024 + others["lead"].astype(np.int64), self.seed + 1) * floor < weights
            )
            weights = np.maximum(weights, floor)
        kept = np.flatnonzero(usable)
        groups = (
            {name: values[kept] for name, values in group.items()} for group in (powers, others, weather)
        )
        return TrainingRows(
            self.table(view, *groups), target[kept] / view.capacity, weights[kept] / weights[kept].mean()
        )
