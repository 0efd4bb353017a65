"""Gradient-boosted trees: one model for all leads, for a series or for a pool of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gridbench.engine.arms import forest
from gridbench.engine.arms.base import Arm, Fit, TooShort
from gridbench.engine.arms.boosted_inputs import (
    Inputs,
    Recent,
    calendar_inputs,
    departures,
    published_lags,
    weather_inputs,
    weekly_analogues,
)
from gridbench.engine.arms.pools import Fingerprint, Pool, fingerprint, pool_of
from gridbench.engine.backtest.lattice import Issue, Lattice
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import SOLAR, View
from gridbench.engine.clock import DAY
from gridbench.engine.levels import cell_widths, median_of
from gridbench.engine.study.settings import Duration, Names

_FEWEST_DAYS = 5
_MOST_POOLED_ROWS = 2_000_000
_ANCHOR = "anchor"  # the trees forecast the departure from it
import os

X = lambda k, d: float(os.environ.get(k, d))


@dataclass(frozen=True)
class Table:
    """Inputs as (input, ...), with those in the unit of power named first."""

    names: tuple[str, ...]
    values: np.ndarray
    powers: int

    @classmethod
    def of(cls, powers: Inputs, others: Inputs, shape: tuple[int, ...]) -> "Table":
        inputs = powers | others
        values = np.empty((len(inputs), *shape), np.float32)
        for row, column in zip(values, inputs.values(), strict=True):
            row[...] = column
        return cls(tuple(inputs), values, len(powers))


def _uniform(keys: np.ndarray, seed: int) -> np.ndarray:
    """A fixed draw from [0, 1) for each key, so that a row's fate does not depend on its company."""
    mixed = (keys.astype(np.uint64) + np.uint64(seed * 0x632BE59B + 1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return (mixed >> np.uint64(11)) / 2.0**53


class Boosted(Arm):
    refit: Refit = 14 * DAY
    window: Annotated[Duration, Field(gt=0)] | None = None
    half_life: Annotated[Duration, Field(gt=0)] = 365 * DAY
    quantiles: Literal["bands", "per_level"] = "bands"
    inputs: Literal["extended", "published"] = "extended"
    christmas: bool = True
    analogues: bool = False
    base: Arm | None = None
    members: Literal["mean", "control", "all"] | tuple[Annotated[int, Field(ge=0)], ...] = "mean"
    train_on: Literal["observed", "runs"] = "runs"
    leads: Literal["sampled", "all"] = "sampled"
    rows: int = Field(12_000, ge=100)
    rounds: int = Field(100, ge=1, le=5000)
    rate: float = Field(0.1, gt=0, le=1)
    depth: int = Field(6, ge=1, le=10)
    leaves: int = Field(24, ge=2, le=1024)
    fewest_rows: int = Field(40, ge=1)
    row_share: float = Field(1.0, gt=0, le=1)
    column_share: float = Field(0.5, gt=0, le=1)
    bins: int = Field(63, ge=2, le=255)
    seed: int = Field(0, ge=0, lt=2**31)
    pool: Pool | None = None
    series_column: bool = True
    fingerprints: tuple[Fingerprint, ...] = ()
    hold_out: Names = ()

    @property
    def schedule(self) -> Refit:
        return self.refit

    @property
    def gives_quantiles(self) -> bool:
        return self.quantiles == "per_level"

    def _known_inputs(self, view: View, lattice: Lattice) -> tuple[Inputs, Inputs]:
        """Inputs in the unit of power, and others, but for the target's weather. Origins share a month."""
        view = view.at(lattice.origins[-1])
        extended = self.inputs == "extended"
        others = calendar_inputs(view, lattice, self.christmas, extended)
        readings = Recent(view, lattice, view.power)
        usual = readings.same_time_of_day(4)
        if self.base is not None:
            base = self.base
            centre = view.issued(base, lattice.origins).centre
            errors = Recent(
                view, lattice, lambda start, stop: view.power(start, stop) - view.day_ahead(base, start)
            )
            powers = {
                _ANCHOR: centre,
                "usual": usual - centre,
                "last week": readings.same_time_of_week(1) - centre,
            }
            powers |= departures(errors, 0) | {"bias": errors.overall(3)}
        elif extended:
            powers = {_ANCHOR: usual, **departures(readings, usual), "shape": usual - readings.overall(4)}
        else:
            powers = published_lags(readings)
        for name in ("temperature", SOLAR) if extended else ():
            if name in view.weather_columns:
                then = Recent(view, lattice, lambda start, stop: view.nowcast(name, start, stop))  # noqa: B023
                others[f"usual {name}"] = then.same_time_of_day(4)
                if name == "temperature":
                    others["usual level"] = then.overall(4)
        if self.analogues:
            powers |= {
                name: lag - powers.get(_ANCHOR, 0) for name, lag in weekly_analogues(view, lattice).items()
            }
        if "recent" in self.fingerprints:
            powers |= {"recent level": readings.overall(7), "recent shape": readings.same_time_of_day(7)}
        return powers, others

    def _table(self, powers: Inputs, others: Inputs, weather: Inputs, shape: tuple[int, ...]) -> Table:
        others = others | {f"weather {name}": values for name, values in weather.items()}
        for name, usual in (("temperature", "temperature"), (SOLAR, SOLAR), ("temperature 24h", "level")):
            if f"usual {usual}" in others:
                others[f"change in {name}"] = weather[name] - others.pop(f"usual {usual}")
        return Table.of(powers, others, shape)

    def _weather(self, view: View, lattice: Lattice, member: int | None = None) -> Inputs:
        paths = {name: view.paths(name, lattice)[None] for name in view.weather_columns}
        if member is not None:
            for name, values in view.members(lattice, view.weather_columns, [member]).items():
                paths[name] = np.concatenate((paths[name][..., : -lattice.leads], values), axis=2)
        inputs = weather_inputs(view, paths, lattice.leads, self.inputs == "extended")
        return {name: values[0] for name, values in inputs.items()}

    def _month_rows(self, view: View, origins: np.ndarray) -> tuple[np.ndarray, Inputs, Inputs, Inputs]:
        """Positions and inputs of the training rows that these origins give."""
        lattice = view.lattice(origins)
        chosen = np.ones(lattice.shape, bool)
        if self.leads == "sampled":
            # Each reading is used once, at a random one of the leads that forecast it.
            times = len(view.settings.origin_time)
            days = -(-lattice.leads // view.grid.per_day)
            turn = np.searchsorted(view.practice(origins[0] // DAY * DAY), origins)[:, None] % times
            drawn = (
                _uniform(np.arange(lattice.start, lattice.stop), self.seed) ** X("LP", 1.3) * days
            ).astype(int) * times
            drawn += (_uniform(np.arange(lattice.start, lattice.stop), self.seed + 2) * times).astype(int)
            chosen = lattice.spread(drawn) == np.arange(lattice.leads) // view.grid.per_day * times + turn
        rows = np.nonzero(chosen)
        weather = self._weather(view, lattice) if self.train_on == "runs" else {}
        powers, others, weather = (
            {
                name: np.broadcast_to(values, lattice.shape)[rows].astype(np.float32)
                for name, values in inputs.items()
            }
            for inputs in (*self._known_inputs(view, lattice), weather)
        )
        return lattice.positions[rows], powers, others, weather

    def _training_rows(self, view: View, most: int) -> tuple[Table, np.ndarray, np.ndarray]:
        """Inputs, the target as a share of capacity, and weights."""
        since = view.time - min(self.window or 8 * self.half_life, 50 * 365 * DAY)
        shared = self.model_copy(update=_NOT_ABOUT_ROWS)
        months = [
            view.remember((repr(shared), origins[0], origins[-1]), lambda: self._month_rows(view, origins))  # noqa: B023
            for origins in view.practice_months(view.at(since - view.leads * view.grid.step).month_start())
        ]
        if not months:
            raise TooShort
        positions = np.concatenate([month[0] for month in months])
        start, stop = int(positions.min()), int(positions.max()) + 1
        actual = view.training_power(start, stop)[positions - start]
        powers, others, weather = (
            {name: np.concatenate([month[part][name] for month in months]) for name in months[0][part]}
            for part in (1, 2, 3)
        )
        target = actual - powers.get(_ANCHOR, 0)
        usable = np.isfinite(target) & (view.grid.time(positions) > since)
        if self.train_on == "observed":
            past = 7 * view.grid.per_day
            paths = {
                name: view.observed(name, start - past, stop)[None, None] for name in view.weather_columns
            }
            observed = weather_inputs(view, paths, stop - start, self.inputs == "extended")
            weather = {name: values[0, 0, positions - start] for name, values in observed.items()}
            usable &= (positions < view.settled) | (not paths)
        if len(np.unique(positions[usable] // view.grid.per_day)) < _FEWEST_DAYS:
            raise TooShort
        weights = usable * 0.5 ** ((view.known - positions).clip(0) * view.grid.step / self.half_life)
        if usable.sum() > most:
            # Old rows are thinned in place of being weighted down: the same fit, from fewer rows.
            floor = weights.sum() / most
            for _ in range(4):
                floor *= np.minimum(weights / floor, 1).sum() / most
            usable &= (
                _uniform(positions * 1024 + others["lead"].astype(np.int64), self.seed + 1) * floor < weights
            )
            weights = np.maximum(weights, floor)
        kept = np.flatnonzero(usable)
        inputs = ({name: values[kept] for name, values in part.items()} for part in (powers, others, weather))
        table = self._table(*inputs, shape=kept.shape)
        return self._scaled(view, table), target[kept] / view.capacity, weights[kept] / weights[kept].mean()

    def _scaled(self, fitted_at: View, table: Table) -> Table:
        """With power as a share of capacity, and the series' fingerprint added."""
        table.values[: table.powers] /= np.float32(fitted_at.capacity)
        marks = fingerprint(fitted_at, self.fingerprints)
        if not marks:
            return table
        added = Table.of({}, marks, table.values.shape[1:])
        return Table(table.names + added.names, np.concatenate((table.values, added.values)), table.powers)

    def _grow(self, views: Callable[[str], View], members: list[str]) -> tuple[list[str], list[str]] | None:
        """The inputs' names and each objective's model, or None if no series has enough history."""
        most = min(
            self.rows if self.leads == "sampled" else _MOST_POOLED_ROWS,
            _MOST_POOLED_ROWS // max(len(members), 1),
        )
        parts = {}
        for code, series_id in enumerate(members):
            try:
                parts[code] = self._training_rows(views(series_id), most)
            except TooShort:
                continue
        if not parts:
            return None
        names = list(dict.fromkeys(name for table, _, _ in parts.values() for name in table.names))
        inputs = np.concatenate([_aligned(table, names) for table, _, _ in parts.values()], axis=1)
        target, weights = (np.concatenate([part[at] for part in parts.values()]) for at in (1, 2))
        coded = self.pool is not None and self.series_column
        if coded:
            codes = np.repeat(np.float32(list(parts)), [len(part[1]) for part in parts.values()])
            inputs = np.vstack((inputs, codes))
        objectives: list[dict[str, object]]
        if self.gives_quantiles:
            objectives = [{"objective": "quantile", "alpha": level} for level in views(members[0]).levels]
        else:
            typical = float(np.abs(target - np.median(target)).mean())
            objectives = [{"objective": "huber", "alpha": max(X("HU", 1.0) * typical, 1e-6)}]
        growth = forest.Growth(**{name: getattr(self, name) for name in forest.Growth.__annotations__})
        return names, forest.grow(inputs, target, weights, growth, objectives, coded)

    def fit(self, view: View) -> Fit:
        own = view.meter.id
        if self.pool is None:
            members, grown = [own], self._grow(lambda _: view, [own])
        else:
            members = [other for other in pool_of(view, self.pool) if other not in self.hold_out]
            grown = view.across_fleet((self.key, tuple(members)), lambda views: self._grow(views, members))
        if grown is None:
            raise TooShort
        fit = {"names": np.array(grown[0])}
        for at, model in enumerate(grown[1]):
            heaps = forest.as_heaps(model, self.depth, members.index(own) if own in members else -1)
            fit |= {f"{at} {name}": values for name, values in heaps.items()}
        return fit

    def _chosen_members(self, view: View) -> list[int | None]:
        if self.members == "mean" or view.member_count == 1:
            return [None]
        if isinstance(self.members, tuple):
            return [member % view.member_count for member in self.members] or [None]
        return list(range(view.member_count if self.members == "all" else 1))

    def _predict_month(self, view: View, lattice: Lattice) -> np.ndarray:
        """(member, model, origin, lead)."""
        fit, fitted_at = view.fit(self), view.at(view.fit_time(self))
        powers, others = self._known_inputs(view, lattice)
        predictions = []
        for member in self._chosen_members(view):
            table = self._table(powers, others, self._weather(view, lattice, member), lattice.shape)
            inputs = _aligned(self._scaled(fitted_at, table), fit["names"].tolist())
            inputs[np.isnan(inputs)] = forest.MISSING
            models = len(view.levels) if self.gives_quantiles else 1
            predictions.append([forest.predict(fit, inputs, f"{at} ") for at in range(models)])
        return np.array(predictions) * np.float32(fitted_at.capacity) + powers.get(_ANCHOR, np.float32(0))

    def predict(self, view: View, lattice: Lattice) -> Issue:
        predictions = np.concatenate(
            [self._predict_month(view, month) for month in lattice.by_month()], axis=2
        )
        if not self.gives_quantiles:
            return Issue(predictions.mean(axis=0)[0])
        quantiles = _pooled(np.sort(predictions, axis=1), view.levels)
        return Issue(median_of(quantiles, view.levels), quantiles)


_ABOUT_ROWS = ("inputs", "christmas", "analogues", "base", "train_on", "leads", "seed", "fingerprints")
_NOT_ABOUT_ROWS = {name: None for name in Boosted.model_fields if name not in _ABOUT_ROWS}


def _aligned(table: Table, names: list[str]) -> np.ndarray:
    """The table's inputs in the order of `names`. In a pool, some series may lack some."""
    if list(table.names) == names:
        return table.values
    blank = np.full(table.values.shape[1:], np.nan, np.float32)
    return np.array(
        [table.values[table.names.index(name)] if name in table.names else blank for name in names]
    )


def _pooled(predictions: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """From (member, level, origin, lead) to the quantiles of all the members' quantiles, weighted by cell."""
    if len(predictions) == 1:
        return predictions[0]
    weights = np.tile(cell_widths(levels), len(predictions)) / len(predictions)
    out = np.empty(predictions.shape[1:], np.float32)
    for origin in range(out.shape[1]):
        atoms = predictions[:, :, origin].reshape(len(weights), -1).T
        order = np.argsort(atoms, axis=1)
        reached = np.cumsum(weights[order], axis=1)
        ranks = np.array([(reached < level - 1e-9).sum(axis=1) for level in levels]).T
        out[:, origin] = np.take_along_axis(atoms, np.take_along_axis(order, ranks, 1), 1).T
    return out
