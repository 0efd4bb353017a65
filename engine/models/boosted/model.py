"""Gradient-boosted trees: one model for all leads, for a series or for a pool of them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, TooLittleHistory
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import View
from gridbench.engine.core.forecast_grid import ForecastBatch, ForecastGrid
from gridbench.engine.core.levels import cell_widths, median_of
from gridbench.engine.core.settings import Names
from gridbench.engine.models.boosted import forest
from gridbench.engine.models.boosted.training_rows import ANCHOR, FeatureSettings
from gridbench.engine.models.pools import Pool, pool_of

_MOST_ROWS = 2_000_000  # in one fit, however large its pool


class Boosted(Arm, FeatureSettings, forest.Growth):
    refit: Refit = "monthly"
    quantiles: Literal["bands", "per_level"] = "bands"
    members: Literal["mean", "control", "all"] | tuple[Annotated[int, Field(ge=0)], ...] = "mean"
    rows: int = Field(12_000, ge=100)
    pool: Pool | None = None
    series_column: bool = True
    hold_out: Names = ()

    @property
    def schedule(self) -> Refit:
        return self.refit

    @property
    def gives_quantiles(self) -> bool:
        return self.quantiles == "per_level"

    def _grow(self, views: Callable[[str], View], pool: list[str]) -> tuple[list[str], list[str]] | None:
        """The inputs' names and each objective's model, or None if no series has enough history."""
        most = min(self.rows if self.leads == "sampled" else _MOST_ROWS, _MOST_ROWS // max(len(pool), 1))
        parts = {}
        for code, series_id in enumerate(pool):
            with suppress(TooLittleHistory):
                parts[code] = self.training_rows(views(series_id), most)
        if not parts:
            return None
        names = list(dict.fromkeys(name for part in parts.values() for name in part.inputs.names))
        inputs = np.concatenate([part.inputs.aligned(names) for part in parts.values()], axis=1)
        target = np.concatenate([part.target for part in parts.values()])
        weights = np.concatenate([part.weights for part in parts.values()])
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
        return names, forest.grow(inputs, target, weights, self, objectives, coded)

    def fit(self, view: View) -> Fit:
        own = view.meter.id
        if self.pool is None:
            pool, grown = [own], self._grow(lambda _: view, [own])
        else:
            pool = [other for other in pool_of(view, self.pool) if other not in self.hold_out]
            grown = view.across_fleet((self.key, tuple(pool)), lambda views: self._grow(views, pool))
        if grown is None:
            raise TooLittleHistory
        fit = {"names": np.array(grown[0])}
        for at, model in enumerate(grown[1]):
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

    def _predict_month(self, view: View, lattice: ForecastGrid) -> np.ndarray:
        """(member, model, origin, lead)."""
        fit, fitted_at = view.fit(self), view.at(view.fit_time(self))
        powers, others = self.known_inputs(view, lattice)
        models = range(len(view.levels) if self.gives_quantiles else 1)
        predictions = []
        for member in self._chosen_members(view):
            table = self.table(fitted_at, powers, others, self.forecast_weather(view, lattice, member))
            inputs = forest.without_gaps(table.aligned(fit["names"].tolist()))
            predictions.append([forest.predict(fit, inputs, f"{at} ") for at in models])
        return np.array(predictions) * np.float32(fitted_at.capacity) + powers.get(ANCHOR, np.float32(0))

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        predictions = np.concatenate(
            [self._predict_month(view, month) for month in lattice.by_month()], axis=2
        )
        if not self.gives_quantiles:
            return ForecastBatch(predictions.mean(axis=0)[0])
        quantiles = _pooled(np.sort(predictions, axis=1), view.levels)
        return ForecastBatch(median_of(quantiles, view.levels), quantiles)


def _pooled(predictions: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """From (member, level, origin, lead) to the quantiles of all the members' quantiles, weighted by cell."""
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
