"""How much wider bands must be when the readings or the weather behind them are older than usual."""

from functools import partial

import numpy as np

from gridbench.engine.backtest.arm import Arm, Fit, Stage, TooLittleHistory
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.recent import Recent
from gridbench.engine.backtest.track_record import track_record
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.forecast_grid import ForecastBatch, ForecastGrid

_VARIANCE_DOUBLES_AFTER = 120 * DAY  # of a meter's silence
_SKILL_WINDOW, _SKILL_HALF_LIFE = 180 * DAY, 90 * DAY
_NEGLIGIBLE_LOSS = 0.1  # of the weather's usual skill
_RECOVERED = 0.3  # of the weather's value; the season's normal weather still tells a model this much
_MOST_WIDENING = 3.0  # for the loss of all weather


class UsualSkill(Arm):
    """Only its fit is used: the (lead,) skill that the weather had over the errors that bands learn from."""

    def fit(self, view: View) -> Fit:
        origins = view.practice(view.time - _SKILL_WINDOW)[::3]
        if not len(origins):
            raise TooLittleHistory
        weights = 0.5 ** ((view.time - origins) / _SKILL_HALF_LIFE)
        return {"skill": np.average(view.weather_skill(view.lattice(origins)), axis=0, weights=weights)}


class WeatherValue(Stage):
    """Only its fit is used: the errors of a forecast blind to weather, as a multiple of the source's."""

    @property
    def schedule(self) -> Refit:
        return "monthly"

    def _forecasts(self, view: View, grid: ForecastGrid) -> np.ndarray:
        view = view.at(grid.origins[-1])
        readings = Recent(view, grid, view.power)
        blind = (readings.same_time_of_day(7) + readings.same_time_of_week(3)) / 2
        return np.array([view.issued(self.source, grid.origins).centre, blind])

    def fit(self, view: View) -> Fit:
        past = track_record(
            view, self.key, view.time - _SKILL_WINDOW, partial(self._forecasts, view), view.training_power
        )
        own, blind = np.abs(past.actual - past.values).sum(axis=1, dtype=np.float64)
        return {"ratio": np.array(np.clip(blind / own, 1, _MOST_WIDENING) if own else 1.0)}


_USUAL_SKILL = UsualSkill()


def widening(view: View, grid: ForecastGrid, source: Arm) -> np.ndarray:
    """Return a factor on the width of bands around `source`, which broadcasts to (origin, lead)."""
    variance = 1 + view.silence(grid.origins)[:, None] * (view.grid.step / _VARIANCE_DOUBLES_AFTER)
    if view.weather_columns:
        usual = view.fit(_USUAL_SKILL)["skill"]
        # Where the weather was never well known, little is lost with it.
        lost = ((usual - view.weather_skill(grid)) / np.maximum(usual, 0.5) - _NEGLIGIBLE_LOSS).clip(0)
        if lost.any():
            variance = variance + (1 - _RECOVERED) * lost * (
                view.fit(WeatherValue(source=source))["ratio"] ** 2 - 1
            )
    return np.sqrt(variance).astype(np.float32)


class StaleWidening(Stage):
    """Widens the quantiles of a model that learns its own, as the bands stage does for the others."""

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        issue = view.issued(self.source, lattice.origins)
        assert issue.quantiles is not None
        wider = (widening(view, lattice, self.source) - 1) * (issue.quantiles - issue.centre)
        return ForecastBatch(issue.centre, issue.quantiles + wider, issue.extras)
