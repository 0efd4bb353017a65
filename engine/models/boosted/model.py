"""Gradient-boosted trees: one model for all leads, for a series or for a pool of them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import FleetView, View
from gridbench.engine.core.levels import cell_widths, median_of
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Names
from gridbench.engine.models.boosted import forest
from gridbench.engine.models.boosted.linear import fit_linear, predict_linear
from gridbench.engine.models.boosted.training_rows import ANCHOR, FeatureSettings
from gridbench.engine.models.pools import Pool, pool_of
from gridbench.engine.models.wind_farms import is_wind_farm

_MOST_ROWS = 2_000_000  # in one fit, however large its pool


# Unless they are set, trees that start from the linear part take a round for each so many days of readings.
# More rounds overfit a young series, and gain a mature one under 1% for twice the time.
_DAYS_A_ROUND, _FEWEST_ROUNDS, _MOST_ROUNDS, _MOST_POOLED_ROUNDS = 12, 20, 70, 100
_WIND_FARM_INPUTS = ("weather wind", "weather temperature", "minute", "lead", "last hours", "covariate")
_AFTER_LINEAR = forest.Growth(rate=0.2, bins=31)


@dataclass(frozen=True)
class _Grown:
    names: list[str]  # of the features
    anchored: bool  # whether it forecasts the departure from the anchor, if there is one
    linear: np.ndarray  # its coefficients, if it has any
    models: list[str]  # one for each objective


class Boosted(Arm, FeatureSettings, forest.TreeSettings):
    """By default a ridge regression and then one booster forecast the departure from recent days."""

    batched = True
    refit: Refit | None = None  #: Unset, it is quarterly; or monthly with no ridge regression.
    linear: bool = True  #: Start from a ridge regression.
    #: Unset, it is 20 to 70 by the length of history; or 100 in a pool or with no regression.
    rounds: int | None = Field(default=None, ge=1, le=5000)
    rate: float | None = Field(default=None, gt=0, le=1)  #: Unset, it is 0.2; or 0.1 with no regression.
    bins: int | None = Field(default=None, ge=2, le=255)  #: Unset, it is 31; or 63 with no regression.
    #: From the bands stage, or from a booster for each level.
    quantiles: Literal["bands", "per_level"] = "bands"
    #: The ensemble's members to predict on. It may be a list.
    members: Literal["mean", "control", "all"] | tuple[Annotated[int, Field(ge=0)], ...] = "mean"
    rows: int = Field(default=12_000, ge=100)  #: Older readings are thinned to this many.
    pool: Pool | None = None  #: One model for each such pool of series.
    series_column: bool = True  #: In a pool, add the series as a category.
    hold_out: Names = ()  #: Series left out of training.

    @property
    def schedule(self) -> Refit:
        return self.refit or ("quarterly" if self._starts_linear else "monthly")

    @property
    def gives_quantiles(self) -> bool:
        return self.quantiles == "per_level"

    @property
    def _starts_linear(self) -> bool:
        """The linear part forecasts a centre, from features that the published inputs lack."""
        return (
            self.linear and not self.gives_quantiles and (self.inputs == "extended" or self.base is not None)
        )

    def _growth(self, days: float) -> forest.Growth:
        usual = forest.Growth()
        if self._starts_linear:
            most = _MOST_ROUNDS if self.pool is None else _MOST_POOLED_ROUNDS
            usual = _AFTER_LINEAR.model_copy(
                update={"rounds": int(np.clip(days / _DAYS_A_ROUND, _FEWEST_ROUNDS, most))}
            )
        chosen = {name: getattr(self, name) for name in forest.Growth.model_fields}
        return usual.model_copy(update={name: value for name, value in chosen.items() if value is not None})

    def _grow(self, views: Callable[[str], View], pool: tuple[str, ...]) -> _Grown | None:
        """Train on the pool's rows. Returns None if no series has enough history."""
        most = min(self.rows if self.leads == "sampled" else _MOST_ROWS, _MOST_ROWS // max(len(pool), 1))
        parts = {}
        for code, series_id in enumerate(pool):
            with suppress(TooLittleHistory):
                parts[code] = self.training_rows(views(series_id), most)
        if not parts:
            return None
        names = list(dict.fromkeys(name for part in parts.values() for name in part.inputs.names))
        target = np.concatenate([part.target for part in parts.values()])
        # Recent days say next to nothing of a wind farm, so departures from them would only add noise.
        anchored = self.pool is not None or self.base is not None or not is_wind_farm(views(pool[0]))
        if not anchored and ANCHOR in names:
            target = target + parts[0].inputs.aligned([ANCHOR])[0]
            names = [name for name in names if name.startswith(_WIND_FARM_INPUTS)]
        inputs = np.concatenate([part.inputs.aligned(names) for part in parts.values()], axis=1)
        weights = np.concatenate([part.weights for part in parts.values()])
        linear, days = np.zeros(0, np.float32), sum(part.days for part in parts.values())
        if self._starts_linear:
            features = dict(zip(names, inputs, strict=True))
            linear = fit_linear(features, target, weights, days)
            target = target - predict_linear(features, linear, features["lead"])
        coded = self.pool is not None and self.series_column
        if coded:
            codes = np.repeat(
                np.array(list(parts), np.float32), [len(part.target) for part in parts.values()]
            )
            inputs = np.vstack((inputs, codes))
        objectives: list[dict[str, object]]
        if self.gives_quantiles:
            objectives = [{"objective": "quantile", "alpha": level} for level in views(pool[0]).levels]
        else:
            typical = float(np.abs(target - np.median(target)).mean())
            objectives = [{"objective": "huber", "alpha": max(typical, 1e-6)}]
        growth = self._growth(days)
        return _Grown(
            names, anchored, linear, forest.grow(inputs, target, weights, growth, objectives, coded)
        )

    @cached(slow=True)
    def _grow_for_pool(self, fleet: FleetView, pool: tuple[str, ...]) -> _Grown | None:
        return self._grow(fleet.__getitem__, pool)

    def fit(self, view: View) -> Fit:
        own = view.meter.id
        if self.pool is None:
            pool: tuple[str, ...] = (own,)
            grown = self._grow(lambda _: view, pool)
        else:
            pool = tuple(other for other in pool_of(view, self.pool) if other not in self.hold_out)
            grown = self._grow_for_pool(view.fleet, pool)
        if grown is None:
            raise TooLittleHistory
        fit = {"names": np.array(grown.names), "linear": grown.linear, "anchored": np.array(grown.anchored)}
        for at, model in enumerate(grown.models):
            trees = forest.as_arrays(model, pool.index(own) if own in pool else -1)
            fit |= {f"{at} {name}": values for name, values in trees.items()}
        return fit

    def _chosen_members(self, view: View) -> list[int | None]:
        if self.members == "mean" or view.member_count == 1:
            return [None]
        if self.members == "control" and not view.has_control:
            return [None]
        if isinstance(self.members, tuple):
            return [member % view.member_count for member in self.members] or [None]
        return list(range(view.member_count if self.members == "all" else 1))

    def predict(self, batch: Batch) -> Forecast:
        view = batch.view
        fit, fitted_at = self.fitted(view), view.at(self.fit_time(view))
        powers, others = self.lagged_features(batch)
        models, by_member = range(len(view.levels) if self.gives_quantiles else 1), []
        names = fit["names"].tolist()
        for member in self._chosen_members(view):
            table = self.table(fitted_at, powers, others, self.forecast_weather(batch, member))
            inputs, start = table.aligned(names), np.zeros((), np.float32)
            if self._starts_linear:
                start = predict_linear(dict(zip(names, inputs, strict=True)), fit["linear"], others["lead"])
            inputs = forest.without_gaps(inputs)
            by_member.append([start + forest.predict(fit, inputs, f"{at} ") for at in models])
        anchor = powers[ANCHOR] if ANCHOR in powers and fit["anchored"] else np.float32(0)
        predictions = np.array(by_member) * np.float32(fitted_at.capacity) + anchor
        if not self.gives_quantiles:
            return batch.forecast(predictions.mean(axis=0)[0])
        quantiles = _pooled_over_members(np.sort(predictions, axis=1), view.levels)
        return batch.forecast(median_of(quantiles, view.levels), quantiles)


def _pooled_over_members(predictions: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the quantiles of all of the (member, level, origin, lead) predictions, weighted by level."""
    if len(predictions) == 1:
        return predictions[0]
    weights = np.tile(cell_widths(levels), len(predictions)) / len(predictions)
    out = np.empty(predictions.shape[1:], np.float32)
    for origin in range(predictions.shape[2]):
        atoms = predictions[:, :, origin].reshape(len(weights), -1).T
        order = np.argsort(atoms, axis=1)
        reached = np.cumsum(weights[order], axis=1)
        ranks = np.array([(reached < level - 1e-9).sum(axis=1) for level in levels]).T
        out[:, origin] = np.take_along_axis(atoms, np.take_along_axis(order, ranks, 1), 1).T
    return out
