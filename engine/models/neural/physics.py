"""Net power as a small demand network, less solar and wind output from physical models, fitted end to end.

A pool is fitted jointly each quarter. Each series then refits its own parameters under the pool's demand
network, so one that is new or held out needs no joint fit of its own.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Fit, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.view import FleetView, View
from gridbench.engine.core.clock import DAY, month_number
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Duration
from gridbench.engine.models.neural.base import NeuralArm, trained_at
from gridbench.engine.models.neural.physics_inputs import (
    Weather,
    network_inputs,
    weather_columns,
    weather_rows,
)
from gridbench.engine.models.peers import sample_of
from gridbench.engine.models.pools import pool_of
from gridbench.engine.weather.source import PAST_DAYS

_FEWEST_DAYS = 4
_FULL_DAYS = 8 * 365  # Less data gets fewer steps, so that it is not learned by heart.
_POOL_MONTHS = 3
_WEIGHTS = "weights "


@dataclass(frozen=True)
class _TrainingRows:
    inputs: dict[str, np.ndarray]  # with each row's `target` and `weight`
    weather: list[str]  # the columns that they hold
    days: float  # of usable readings, which they may be a sample of


@dataclass(frozen=True)
class _PoolFit:
    weights: Mapping[str, np.ndarray]
    series: list[str]  # the embedding's rows
    saw_temperature: bool


def _sign(view: View) -> int:
    """A generator's output is positive, where a substation's demand is."""
    return -1 if view.meter.kind == "generator" else 1


class Physics(NeuralArm):
    """A small network of demand, less physical models of solar and wind output, fitted together."""

    sample: int = Field(default=24, ge=2, le=1000)  #: the most series that shape the demand network
    window: Annotated[Duration, Field(gt=0)] = 730 * DAY
    rows: int = Field(default=12_000, ge=100)
    steps: int = Field(default=4000, ge=1, le=1_000_000)
    tuning_steps: int = Field(default=300, ge=1, le=1_000_000)

    def _training_rows(self, view: View) -> _TrainingRows:
        per_day, stop = view.grid.per_day, view.cutoff
        start = max(view.start, view.grid.after(view.time - self.window))
        if stop - start < _FEWEST_DAYS * per_day:
            raise TooLittleHistory
        power = view.training_power(start, stop)
        usable, weather = np.isfinite(power), {}
        given = weather_rows(
            view,
            weather_columns(view),
            lambda name: view.observed(name, start - PAST_DAYS * per_day, stop)[None],
            stop - start,
        )
        least = max(_FEWEST_DAYS * per_day, usable.sum() // 2)
        for name, values in given.items():  # A column that would cost most of the history is left out.
            complete = usable & np.isfinite(values.reshape(len(usable), -1)[:, 0])
            if complete.sum() >= least:
                usable, weather[name] = complete, values
        at = np.flatnonzero(usable)
        if (days := len(at) / per_day) < _FEWEST_DAYS:
            raise TooLittleHistory
        if len(at) > self.rows:
            at = np.sort(np.random.default_rng(self.seed).choice(at, self.rows, replace=False))
        rows = network_inputs(view, start + at, {name: values[at] for name, values in weather.items()})
        age = ((at - at[-1]) * view.grid.step).astype(np.float32)
        rows["age"], rows["weight"] = age / (365 * DAY), 2 ** (age / self.half_life)
        rows["target"] = power[at] * np.float32(_sign(view) / view.capacity)
        return _TrainingRows(rows, list(weather), days)

    def _joint_fit(self, parts: list[_TrainingRows]) -> Mapping[str, np.ndarray]:
        from gridbench.engine.models.neural import physics_network

        random, days = np.random.default_rng(self.seed), sum(part.days for part in parts)
        rows = {name: np.concatenate([part.inputs[name] for part in parts]) for name in parts[0].inputs}
        rows["series"] = np.concatenate([part.inputs["series"] + at for at, part in enumerate(parts)])
        weights = physics_network.first_weights(rows["demand"].shape[1], len(parts), random)
        steps = max(round(self.steps * min(days / _FULL_DAYS, 1) ** 0.5), 1)
        return physics_network.train(weights, rows, steps, random)

    @cached(slow=True)
    def _pool_fit(self, fleet: FleetView, pool: tuple[str, ...]) -> _PoolFit:
        parts = {}
        for series_id in pool:
            with suppress(TooLittleHistory):
                parts[series_id] = self._training_rows(fleet[series_id])
        if not parts:
            raise TooLittleHistory
        saw_temperature = any("temperature" in part.weather for part in parts.values())
        return _PoolFit(self._joint_fit(list(parts.values())), list(parts), saw_temperature)

    def _pool_weights(self, view: View, own: _TrainingRows) -> Mapping[str, np.ndarray] | None:
        """Return the pool's weights with this series' row, or the mean row. None if it is better alone."""
        kind, series_id = self.pool, view.meter.id
        if kind == "none" or pool_of(view, kind) == (series_id,):
            return None
        shared = self.with_defaults("pool", "sample", "hold_out", "tuning_steps")

        def fitted(fleet: FleetView) -> _PoolFit:
            everyone = sample_of(fleet, pool_of(view.at(fleet.time), kind), self.sample)
            return shared._pool_fit(fleet, tuple(name for name in everyone if name not in self.hold_out))

        months_back = int(month_number(np.array(view.time))) % _POOL_MONTHS
        try:
            pool = trained_at(view, view.month_start(months_back), fitted)
        except TooLittleHistory:
            return None
        if pool.series == [series_id] or ("temperature" in own.weather and not pool.saw_temperature):
            return None
        known = pool.weights["embedding"]
        row = known[pool.series.index(series_id)] if series_id in pool.series else known.mean(axis=0)
        return {**pool.weights, "embedding": row[None]}

    def fit(self, view: View) -> Fit:
        from gridbench.engine.models.neural import physics_network

        own = self._training_rows(view)
        if pool := self._pool_weights(view, own):
            random = np.random.default_rng(self.seed)
            weights = physics_network.train(pool, own.inputs, self.tuning_steps, random, sites_only=True)
        else:
            weights = self._joint_fit([own])
        fit = {_WEIGHTS + name: values for name, values in weights.items()}
        return fit | {"weather": np.array(own.weather, str), "capacity": np.array(view.capacity, np.float32)}

    def _parts_at(self, view: View, positions: np.ndarray, weather: Weather) -> np.ndarray:
        from gridbench.engine.models.neural import physics_network

        fit = self.fitted(view)
        weights = {name.removeprefix(_WEIGHTS): fit[name] for name in fit if name.startswith(_WEIGHTS)}
        found = physics_network.parts(weights, network_inputs(view, positions.ravel(), weather))
        return found.reshape(-1, *positions.shape) * fit["capacity"]

    def break_down(self, batch: Batch) -> np.ndarray:
        """Return (3, origin, lead): demand, solar output and wind output, for origins that share a fit."""
        columns = self.fitted(batch.view)["weather"].tolist()
        weather = weather_rows(batch.view, columns, batch.weather_path, batch.leads)
        return self._parts_at(batch.view, batch.positions, weather)

    def predict(self, batch: Batch) -> Forecast:
        return batch.forecast(_net_power(batch.view, self.break_down(batch)))

    def fitted_values(self, view: View, start: int, stop: int) -> np.ndarray:
        if stop <= start:
            return np.empty(0, np.float32)
        columns, first = self.fitted(view)["weather"].tolist(), start - PAST_DAYS * view.grid.per_day
        weather = weather_rows(
            view, columns, lambda name: view.nowcast(name, first, stop)[None], stop - start
        )
        return _net_power(view, self._parts_at(view, np.arange(start, stop), weather))


def _net_power(view: View, parts: np.ndarray) -> np.ndarray:
    demand, solar, wind = parts
    return _sign(view) * (demand - solar - wind)
