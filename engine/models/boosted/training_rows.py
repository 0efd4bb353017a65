"""Gathers the boosted model's features into tables, to train on and to predict from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import KeyedSettings, cached
from gridbench.engine.backtest.causal_series import CausalSeries
from gridbench.engine.backtest.origins import origin_turns
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, HOUR, split_by_month
from gridbench.engine.core.settings import Duration
from gridbench.engine.models.boosted.features import (
    Features,
    calendar_features,
    child_features,
    covariate_features,
    departures,
    published_lags,
    weather_features,
    weekly_analogues,
)
from gridbench.engine.models.pools import Fingerprint, fingerprint
from gridbench.engine.weather.source import PAST_DAYS, SOLAR

ANCHOR = "anchor"  # the trees forecast the departure from it
_FEWEST_DAYS = 5
_RUN_IN = 28 * DAY
_HALF_LIVES = 8  # older rows weigh too little to matter


@dataclass(frozen=True)
class FeatureTable:
    names: tuple[str, ...]
    values: np.ndarray  # (feature, ...) float32

    def aligned(self, names: list[str]) -> np.ndarray:
        """Return the features in the order of `names`, with NaN for any that this series of a pool lacks."""
        if list(self.names) == names:
            return self.values
        rows, blank = dict(zip(self.names, self.values, strict=True)), np.full_like(self.values[0], np.nan)
        return np.array([rows.get(name, blank) for name in names])


@dataclass(frozen=True)
class TrainingRows:
    inputs: FeatureTable
    target: np.ndarray  # a share of capacity
    weights: np.ndarray
    days: int  # that have a usable reading, before any thinning


def _uniform(keys: np.ndarray, seed: int) -> np.ndarray:
    """Draw from [0, 1) by hashing each key, so that a row's draw does not depend on the other rows."""
    mixed = (keys.astype(np.uint64) + np.uint64(seed * 0x632BE59B + 1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return (mixed >> np.uint64(11)) / 2.0**53


def _usual_weather(view: View, history: Callable[[str], CausalSeries]) -> Features:
    """Return the last days' weather, averaged as the anchor is. `history` gives a column's past."""
    usual = {}
    for name in ("temperature", SOLAR):
        if name in view.weather_columns:
            weather = history(name)
            usual[f"usual {name}"] = weather.same_time_of_day(4)
            if name == "temperature":
                usual["usual temperature 24h"] = weather.mean(4)
    return usual


def _nowcast(name: str, view: View, start: int, stop: int) -> np.ndarray:
    """Return the weather of the periods that have a reading, so that its averages match the readings'."""
    return np.where(np.isnan(view.power(start, stop)), np.nan, view.nowcast(name, start, stop))


def _usual_observed(view: View, origins: np.ndarray, rows: tuple[np.ndarray, np.ndarray]) -> Features:
    """Return the usual weather of some (origin, lead) rows, from observations that came after their origins.

    Late observations leave a nowcast far from the truth, and the weather's change from that would be noise.
    """
    batch, start = Batch.of(view, origins), max(view.start, view.grid.after(origins[0] - _RUN_IN))
    unread = np.isnan(view.power(start, max(view.cutoff, start)))

    def observed(name: str) -> CausalSeries:
        values = view.observed(name, start, start + len(unread))
        return CausalSeries(np.where(unread, np.nan, values), start, batch, view)

    return {
        name: np.broadcast_to(each, batch.shape)[rows]
        for name, each in _usual_weather(view, observed).items()
    }


class FeatureSettings(KeyedSettings):
    """Features come in three groups: those in the unit of power, the target's weather, and the others."""

    #: The published ones are weather, sun, hour, weekday, lead and three lags.
    inputs: Literal["extended", "published"] = "extended"
    christmas: bool = True  #: Add the days to 25 December.
    analogues: bool = False  #: Add the mean and median of six weekly analogues.
    base: Arm | None = None  #: An arm whose errors it learns.
    children: Arm | None = None  #: Add each child's forecast by this arm. `true` means `gam_kalman`.
    moved_power: bool = False  #: Add the lags' switched load, under the `switching` stage.
    fingerprints: tuple[Fingerprint, ...] = ()  #: Numbers that tell a pool's series apart.
    #: The weather as it was observed, or as it was forecast.
    train_on: Literal["observed", "runs"] = "observed"
    #: Train on each reading once, or at every lead (up to 2 million rows).
    leads: Literal["sampled", "all"] = "sampled"
    window: Annotated[Duration, Field(gt=0)] | None = None  #: The history that it learns from. Unset, all.
    half_life: Annotated[Duration, Field(gt=0)] = 365 * DAY  #: How fast that history fades.
    seed: int = Field(default=0, ge=0, lt=2**31)  #: Of all sampling.

    def lagged_features(self, batch: Batch) -> tuple[Features, Features]:
        """Return the features that are in the unit of power, and the others, leaving out target weather."""
        extended, base, readings = self.inputs == "extended", self.base, batch.readings()
        others = calendar_features(batch, self.christmas, extended)
        usual = readings.same_time_of_day(4)
        if base is not None:
            centre, errors = base.forecast(batch).centre, batch.history(base.day_ahead_errors)
            powers = {
                ANCHOR: centre,
                "usual": usual - centre,
                "last week": readings.same_time_of_week(1) - centre,
            }
            powers |= departures(errors, 0) | {"bias": errors.mean(3)}
        elif extended:
            powers = {ANCHOR: usual, **departures(readings, usual), "shape": usual - readings.mean(4)}
        else:
            powers = published_lags(readings)
        if extended:
            others |= _usual_weather(batch.view, lambda name: batch.history(partial(_nowcast, name)))
            others |= covariate_features(batch)
        if self.analogues:
            powers |= {name: lag - powers.get(ANCHOR, 0) for name, lag in weekly_analogues(batch).items()}
        if self.moved_power:
            moved = published_lags(batch.history(lambda view, start, stop: view.moved_power(start, stop)))
            powers |= {f"moved in {name}": values for name, values in moved.items()}
        if self.children is not None:
            powers |= child_features(batch, self.children, as_change=ANCHOR in powers)
        if "recent" in self.fingerprints:
            powers |= {"recent level": readings.mean(7), "recent shape": readings.same_time_of_day(7)}
        return powers, others

    def forecast_weather(self, batch: Batch, member: int | None = None) -> Features:
        """Return the weather features from one member, or from the ensemble mean."""
        columns = batch.view.weather_columns
        paths = {name: batch.weather_path(name) for name in columns}
        if member is not None:
            for name, values in batch.members(columns, [member]).items():
                paths[name] = np.concatenate((paths[name][:, : -batch.leads], values[0]), axis=1)
        return weather_features(paths, batch.view, batch.leads, self.inputs == "extended")

    def table(self, fitted_at: View, powers: Features, others: Features, weather: Features) -> FeatureTable:
        """Join the groups, with power as a share of capacity and the usual weather as a change from it."""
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

    def _sampled(self, batch: Batch) -> np.ndarray:
        """Return an (origin, lead) mask that takes each reading once, at a random one of its leads."""
        if self.leads == "all":
            return np.ones(batch.shape, bool)
        settings, day = batch.view.settings, batch.grid.per_day
        times, positions = len(settings.origin_time), np.arange(batch.start, batch.stop)
        turn = origin_turns(settings, batch.origins)
        # Short leads have the most to learn, so they are drawn a little more often.
        drawn = (_uniform(positions, self.seed) ** 1.3 * -(-batch.leads // day)).astype(int) * times
        drawn += (_uniform(positions, self.seed + 2) * times).astype(int)
        return batch.spread(drawn) == np.arange(batch.leads) // day * times + turn[:, None]

    def _origins(self, view: View, since: int) -> np.ndarray:
        return (
            view.calibration_origins(since) if self.base is None else self.base.warm_up_origins(view, since)
        )

    @cached
    def _month_rows(self, view: View, first_origin: int) -> tuple[np.ndarray, list[Features]]:
        """Return the positions and the three groups of features of the rows sampled from one month."""
        batch = Batch.of(view, self._origins(view, first_origin))
        rows = np.nonzero(self._sampled(batch))
        weather = self.forecast_weather(batch) if self.train_on == "runs" else {}
        return batch.positions[rows], [
            {
                name: np.broadcast_to(values, batch.shape)[rows].astype(np.float32)
                for name, values in group.items()
            }
            for group in (*self.lagged_features(batch), weather)
        ]

    @cached_property
    def _row_settings(self) -> "FeatureSettings":
        """Only the settings that shape a row, so that arms which differ in others share their rows."""
        fields = {name: getattr(self, name) for name in FeatureSettings.model_fields}
        own = FeatureSettings.model_construct(**fields) if isinstance(self, Arm) else self
        return own.with_defaults("window", "half_life")

    def training_rows(self, view: View, most: int) -> TrainingRows:
        """Return about `most` rows at most, weighted toward the recent ones."""
        since = view.time - min(self.window or _HALF_LIVES * self.half_life, 50 * 365 * DAY)
        origins = self._origins(view, view.at(since - view.leads * view.grid.step).month_start())
        months = [
            self._row_settings._month_rows(view.at(own[-1]), int(own[0])) for own in split_by_month(origins)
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
            past = PAST_DAYS * view.grid.per_day
            paths = {name: view.observed(name, start - past, stop)[None] for name in view.weather_columns}
            observed = weather_features(paths, view, stop - start, self.inputs == "extended")
            weather = {name: values[0, positions - start] for name, values in observed.items()}
            usable &= (positions < view.weather_cutoff) | (not paths)
            if paths and self.inputs == "extended" and view.weather_cutoff < view.cutoff - view.grid.per_day:
                leads = np.round(others["lead"] * (HOUR / view.grid.step)).astype(int) - 1
                rows = np.searchsorted(view.grid.after(origins), positions - leads)
                others |= _usual_observed(view, origins, (rows, leads))
        days = int(np.count_nonzero(np.bincount((positions[usable] - start) // view.grid.per_day)))
        if days < _FEWEST_DAYS:
            raise TooLittleHistory
        weights = usable * 0.5 ** ((view.cutoff - positions).clip(0) * view.grid.step / self.half_life)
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
            self.table(view, *groups),
            target[kept] / view.capacity,
            weights[kept] / weights[kept].mean(),
            days,
        )
