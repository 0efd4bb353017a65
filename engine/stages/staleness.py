"""How much wider bands must be when the readings or the weather behind them are older than usual."""

import numpy as np

from gridbench.engine.backtest.arm import Arm, Fit, Stage, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.track_record import track_record
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.rows import Forecast

_VARIANCE_DOUBLES_AFTER = 120 * DAY  # of a meter's silence; sooner made bands on real series too wide
_WINDOW, _HALF_LIFE = 180 * DAY, 90 * DAY  # of the past that the present is compared with
_NEGLIGIBLE_LOSS = 0.1  # of the weather's usual skill
_RECOVERED = 0.3  # of the weather's value, since the season's normal weather still tells a model something
_MOST_WIDENING = 3.0  # for the loss of all weather


def widening(batch: Batch, source: Arm) -> np.ndarray:
    """Return a factor on the width of the bands around `source`, which broadcasts to (origin, lead)."""
    view = batch.view
    variance = 1 + batch.silence[:, None] * (view.grid.step / _VARIANCE_DOUBLES_AFTER)
    if view.weather_columns:
        value = WeatherValue.model_construct(source=source)
        usual = _usual_skill(view.as_recorded.at(value.fit_time(view)))
        # Where the weather was never well known, little is lost with it.
        lost = ((usual - batch.weather_skill()) / np.maximum(usual, 0.5) - _NEGLIGIBLE_LOSS).clip(0)
        if lost.any():
            variance = variance + (1 - _RECOVERED) * lost * (value.fitted(view)["ratio"] ** 2 - 1)
    return np.sqrt(variance).astype(np.float32)


class StaleWidening(Stage):
    """Widens the quantiles of a model that learns its own, as the bands stage does for the others."""

    batched = True

    def predict(self, batch: Batch) -> Forecast:
        made = self.source.forecast(batch)
        quantiles = made.quantiles + (widening(batch, self.source) - 1) * made.offsets
        return batch.forecast(made.centre, quantiles, made.extras)


class WeatherValue(Stage):
    """Only its fit is used: the errors of a forecast blind to the weather, as a multiple of the source's."""

    @property
    def schedule(self) -> Refit:
        return "monthly"

    def fit(self, view: View) -> Fit:
        past = track_record(view, _beside_blind_forecast, self.source, view.time - _WINDOW)
        own, blind = np.abs(past.actual - past.values).sum(axis=1, dtype=np.float64)
        return {"ratio": np.array(np.clip(blind / own, 1, _MOST_WIDENING) if own else 1.0)}


@cached
def _usual_skill(view: View) -> np.ndarray:
    """Return (lead,) the skill that the weather had over the errors that bands learn from."""
    origins = view.calibration_origins(view.time - _WINDOW)[::3]
    if not len(origins):
        raise TooLittleHistory
    weights = 0.5 ** ((view.time - origins) / _HALF_LIFE)
    return np.average(Batch.of(view, origins).weather_skill(), axis=0, weights=weights)


def _beside_blind_forecast(batch: Batch, source: Arm) -> np.ndarray:
    readings = batch.readings()
    blind = (readings.same_time_of_day(7) + readings.same_time_of_week(3)) / 2
    return np.array([source.forecast(batch).centre, blind])
