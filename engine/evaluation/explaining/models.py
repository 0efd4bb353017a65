"""What can be said of a forecast by running models: its parts, its weather, and what that weather cost."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gridbench.engine.backtest.arm import Arm, Stage
from gridbench.engine.backtest.runner import SeriesRun
from gridbench.engine.core.clock import window
from gridbench.engine.core.rows import Rows
from gridbench.engine.evaluation.explaining.views import NO_ORIGIN, Keys, Views
from gridbench.engine.models import baselines
from gridbench.engine.models.best_of import BestOf
from gridbench.engine.models.blend import Blend
from gridbench.engine.models.gam.breakdown import Breakdown, break_down
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.study.model import Observations
from gridbench.engine.weather.upsampling import observed_on_grid

_LEAST_PART = 1e-4  # of the forecast's size; a part that never reaches this is left out


def lineage(arm: Arm) -> list[Arm]:
    """Return an arm, its source, and so on down to a model. A blend leads on to any GAM that it has."""
    if isinstance(arm, Stage):
        return [arm, *lineage(arm.source)]
    lines = map(lineage, arm.parts if isinstance(arm, Blend | BestOf) else ())
    return [arm, *next((line for line in lines if isinstance(line[-1], GAM)), [])]


class ModelInspector:
    """Looks into the models of one series. Arrays are (row,), at the keys that are asked for."""

    def __init__(self, run: SeriesRun) -> None:
        self.run = run
        self._breakdowns: dict[tuple[str, bytes], Breakdown] = {}  # most arms share one GAM

    def parts(self, arm: Arm, origins: np.ndarray, keys: Keys, median: np.ndarray) -> dict[str, np.ndarray]:
        """Split an arm's median into its model's parts, and what each later stage added to its source."""
        model, *stages = lineage(arm)[::-1]
        if not stages:
            return {}
        centres = [self._centre(each, origins, keys) for each in (model, *stages)]
        parts = {_name_of(model): centres[0]}
        if isinstance(model, GAM):
            found = self._breakdown(model, origins)
            parts = dict(
                zip(found.parts, keys.take(found.rows, np.array([*found.parts.values()])), strict=True)
            )
        # The median of the bands need not be the centre that they were put around.
        for name, (before, after) in zip(
            [*map(_name_of, stages), "Bands"], pairwise([*centres, median]), strict=True
        ):
            parts[name] = parts.get(name, 0) + np.nan_to_num(after) - np.nan_to_num(before)
        least = _LEAST_PART * np.fmax.reduce(np.abs(median))
        parts = {name: np.where(np.isnan(median), np.nan, each) for name, each in parts.items()}
        parts = {name: each for name, each in parts.items() if (np.abs(each) > least).any()}
        return parts if len(parts) > 1 else {}

    def weather_effect(
        self, arm: Arm | None, origins: np.ndarray, keys: Keys
    ) -> tuple[np.ndarray | None, bool]:
        """Return how far the observed weather moves the arm's GAM, and whether that GAM is its own.

        The built-in one stands in for a file, or for a model of another kind. A baseline uses no weather.
        """
        model = lineage(arm)[-1] if arm else None
        if type(model).__module__ == baselines.__name__:
            return None, False
        found = self._breakdown(model if isinstance(model, GAM) else GAM(), origins)
        return keys.take(found.rows, found.weather_effect), isinstance(model, GAM)

    def weather(
        self, names: list[str], observations: Observations | None, views: Views, keys: Keys
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Yield each of these columns that the site has, with its forecast and its (period,) observations."""
        source, given = self.run.data.weather, keys.origins != NO_ORIGIN
        given[given] = keys.positions[given] >= self.run.grid.after(keys.origins[given])
        rows = Rows(keys.origins[given], keys.positions[given], np.ones(given.sum(), np.int64))
        for name in (name for name in names if name in source.columns):
            forecast, observed = np.full(len(given), np.nan, np.float32), np.full(views.periods, np.nan)
            forecast[given] = self.run.expected(name, rows)
            if observations and name in observations.columns:
                on_grid = observed_on_grid(observations, name, source.sky)
                observed = window(on_grid, source.sky.start, views.start, views.start + views.periods)
            yield name, forecast, observed

    def _centre(self, arm: Arm, origins: np.ndarray, keys: Keys) -> np.ndarray:
        forecast = self.run.forecast(arm, origins)
        return keys.take(forecast.rows, np.empty(0) if forecast.point is None else forecast.point)

    def _breakdown(self, gam: GAM, origins: np.ndarray) -> Breakdown:
        if (key := (gam.key, origins.tobytes())) not in self._breakdowns:
            self._breakdowns[key] = break_down(gam, self.run, origins)
        return self._breakdowns[key]


def _name_of(arm: Arm) -> str:
    """Name a part after its class: `KalmanFilter` gives "Kalman filter"."""
    if isinstance(arm, Blend | BestOf):
        return "Other models"
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(arm).__name__).capitalize()
