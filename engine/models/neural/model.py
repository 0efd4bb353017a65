"""One small network for a pool of series: pre-trained on observed weather, then fine-tuned each month.

Each month starts again from the pre-trained weights, so a fit does not depend on the months before it.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Fit, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.view import FleetView, View
from gridbench.engine.core.clock import DAY, month_before, month_number
from gridbench.engine.core.levels import median_of
from gridbench.engine.core.rows import Forecast
from gridbench.engine.models.boosted.features import Features, published_lags
from gridbench.engine.models.boosted.training_rows import ANCHOR, FeatureSettings, FeatureTable, TrainingRows
from gridbench.engine.models.neural.base import NeuralArm, calendar_inputs, trained_at
from gridbench.engine.models.pools import pool_of

if TYPE_CHECKING:
    from gridbench.engine.models.neural.network import Examples

_LAGS = ("usual", "latest", "day lag", "week lag", "usual week", "level")
_CALENDAR = ("minute", "weekday", "christmas", "lead")
_MOST_ROWS = 400_000  # in one fit, however large its pool
_STEPS_A_SERIES = 1 / 8  # of the steps, so that a small pool is not learned by heart
_PRETRAINED_MONTHS = 6
_RATES = 4e-3, 1e-3  # of learning: in pre-training, and in fine-tuning


class _NeuralFeatures(FeatureSettings):
    """The boosted model's features, with lags as they were read, so that a shift can be faked in them."""

    def lagged_features(self, batch: Batch) -> tuple[Features, Features]:
        powers, others = super().lagged_features(batch)
        readings = batch.readings()
        lags = {"usual week": readings.same_time_of_week(3), "level": readings.mean(1)}
        return {"usual": powers[ANCHOR], **published_lags(readings), **lags}, others


@dataclass(frozen=True)
class _TrainedNetwork:
    weights: Mapping[str, np.ndarray]
    series: tuple[str, ...]  # the embedding's rows, after the first, which is for unseen series
    weather: list[str]
    scaling: np.ndarray  # (2, weather input): mean and standard deviation


def _encoded(table: FeatureTable, weather: list[str], scaling: np.ndarray) -> dict[str, np.ndarray]:
    """Return the network's inputs by group, each (..., input)."""
    lags = table.aligned(list(_LAGS))
    minute, weekday, christmas, lead = table.aligned(list(_CALENDAR))
    calendar = [*calendar_inputs(minute, weekday, christmas, 4), np.log(lead / 48), np.exp(-lead / 12)]
    outside = np.moveaxis(table.aligned(weather), 0, -1) if weather else np.zeros((*lead.shape, 1))
    groups = {
        "weather": np.nan_to_num((outside - scaling[0]) / scaling[1]).clip(-5, 5),
        "calendar": np.stack(calendar, axis=-1),
        "lags": np.moveaxis(np.where(np.isnan(lags), lags[0], lags), 0, -1),
    }
    return {group: np.ascontiguousarray(values, np.float32) for group, values in groups.items()}


class Neural(NeuralArm):
    """A neural network that gives a mixture of Gaussians for each row, and so needs no bands stage."""

    rows: int = Field(default=24_000, ge=100)
    steps: int = Field(default=2000, ge=1, le=1_000_000)
    tuning_steps: int = Field(default=400, ge=1, le=1_000_000)
    shifts: float = Field(default=0.1, ge=0, le=1)  #: the share of rows with a fake shift in their lags

    @property
    def gives_quantiles(self) -> bool:
        return True

    def _gather(
        self, scope: View | FleetView, pool: tuple[str, ...], rows: _NeuralFeatures
    ) -> dict[str, TrainingRows]:
        """Return each series' training rows. A view stands for a pool of that series alone."""

        def views() -> Iterator[View]:
            return (scope if isinstance(scope, View) else scope[series_id] for series_id in pool)

        most, parts = self.rows, {}
        if most * len(pool) > _MOST_ROWS:  # a live run would not count those that had yet to report
            most = min(most, _MOST_ROWS // max(sum(view.cutoff > view.start for view in views()), 1))
        for view in views():
            with suppress(TooLittleHistory):
                parts[view.meter.id] = rows.training_rows(view, most)
        if not parts:
            raise TooLittleHistory
        return parts

    def _trained(self, start: _TrainedNetwork | None, parts: Mapping[str, TrainingRows]) -> _TrainedNetwork:
        from gridbench.engine.models.neural import network as neural_network

        random = np.random.default_rng(self.seed)
        weather, scaling = (start.weather, start.scaling) if start else _weather_scaling(parts)
        series = tuple(dict.fromkeys((*(start.series if start else ()), *parts)))
        examples = _examples(parts, series, weather, scaling)
        widths = {group: values.shape[1] for group, values in examples.inputs.items()}
        weights = dict(start.weights if start else neural_network.first_weights(widths, random))
        known = weights["embedding"]
        weights["embedding"] = np.vstack((known, known[:1].repeat(len(series) + 1 - len(known), axis=0)))
        steps, rate = (self.tuning_steps, _RATES[1]) if start else (self.steps, _RATES[0])
        steps = max(round(steps * min(len(parts) * _STEPS_A_SERIES, 1)), 1)
        weights = dict(neural_network.train(weights, examples, steps, rate, self.shifts, random))
        return _TrainedNetwork(weights, series, weather, scaling)

    @cached(slow=True)
    def _pretrained(self, scope: View | FleetView, pool: tuple[str, ...]) -> _TrainedNetwork:
        rows = _NeuralFeatures.model_construct(train_on="observed", half_life=3 * 365 * DAY, seed=self.seed)
        return self._trained(None, self._gather(scope, pool, rows))

    @cached(slow=True)
    def _tuned(self, scope: View | FleetView, pool: tuple[str, ...]) -> _TrainedNetwork:
        """Start from the network of last 1 January or 1 July, or from one made now if there was no data."""
        back = int(month_number(np.array(scope.time))) % _PRETRAINED_MONTHS
        try:
            start = self._pretrained(scope.at(month_before(scope.time // DAY, back)), pool)
        except TooLittleHistory:
            start = self._pretrained(scope, pool)
        rows = _NeuralFeatures.model_construct(train_on="runs", half_life=self.half_life, seed=self.seed)
        return self._trained(start, self._gather(scope, pool, rows))

    def fit(self, view: View) -> Fit:
        own, plain = view.meter.id, self.with_defaults("hold_out")
        if self.pool == "none":
            network = plain._tuned(view, (own,))
        else:
            pool = tuple(other for other in pool_of(view, self.pool) if other not in self.hold_out)
            # A new series is refitted weekly, but its pool need not be.
            network = trained_at(view, view.month_start(), lambda fleet: plain._tuned(fleet, pool))
        row = network.series.index(own) + 1 if own in network.series else 0
        weights = {**network.weights, "embedding": network.weights["embedding"][[row]]}
        fit = {f"weights {name}": values.astype(np.float16) for name, values in weights.items()}
        return fit | {"weather": np.array(network.weather, str), "scaling": network.scaling}

    def predict(self, batch: Batch) -> Forecast:
        from gridbench.engine.models.neural import network as neural_network

        view, rows = batch.view, _NeuralFeatures()
        fit, fitted_at = self.fitted(view), view.at(self.fit_time(view))
        if fitted_at.cutoff <= view.start + view.grid.per_day:
            raise TooLittleHistory  # its capacity is not known
        weights = {
            name.removeprefix("weights "): values.astype(np.float32)
            for name, values in fit.items()
            if name.startswith("weights ")
        }
        table = rows.table(fitted_at, *rows.lagged_features(batch), rows.forecast_weather(batch))
        inputs = _encoded(table, fit["weather"].tolist(), fit["scaling"])
        # An origin at a time, since a product's rounding follows its shape.
        parts = [
            neural_network.quantiles(weights, {name: part[at] for name, part in inputs.items()}, view.levels)
            for at in range(len(batch.origins))
        ]
        quantiles = np.stack(parts, axis=1) * np.float32(fitted_at.capacity)
        return batch.forecast(median_of(quantiles, view.levels), quantiles)


def _weather_scaling(parts: Mapping[str, TrainingRows]) -> tuple[list[str], np.ndarray]:
    names = dict.fromkeys(name for part in parts.values() for name in part.inputs.names)
    weather = [name for name in names if name not in (*_LAGS, *_CALENDAR)]
    if not weather:
        return weather, np.array([[0], [1]], np.float32)
    values = np.ma.masked_invalid(np.hstack([part.inputs.aligned(weather) for part in parts.values()]))
    return weather, np.array([values.mean(axis=1).filled(0), values.std(axis=1).filled(0) + 1e-3], np.float32)


def _examples(
    parts: Mapping[str, TrainingRows], series: tuple[str, ...], weather: list[str], scaling: np.ndarray
) -> "Examples":
    from gridbench.engine.models.neural.network import GROUPS, Examples

    encoded = [_encoded(part.inputs, weather, scaling) for part in parts.values()]
    inputs = {group: np.concatenate([part[group] for part in encoded]) for group in GROUPS}
    places = {series_id: at + 1 for at, series_id in enumerate(series)}
    codes = np.repeat([places[name] for name in parts], [len(part.target) for part in parts.values()])
    target = np.concatenate([part.target for part in parts.values()]).astype(np.float32)
    weights = np.concatenate([part.weights for part in parts.values()])
    seen = np.isfinite(inputs["lags"][:, 0])
    if not seen.any():
        raise TooLittleHistory
    complete = {group: values[seen] for group, values in inputs.items()}
    return Examples(complete, codes[seen].astype(np.int32), target[seen].clip(-5, 5), weights[seen])
