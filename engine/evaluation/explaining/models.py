"""What can be said of a forecast by running models: its parts, its weather, and what that weather cost."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import numpy as np

from gridbench.engine.backtest.arm import Arm, Stage, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.runner import SeriesRun
from gridbench.engine.core.clock import window
from gridbench.engine.core.rows import Rows
from gridbench.engine.evaluation.explaining.result import WEATHER_COLUMNS
from gridbench.engine.evaluation.explaining.views import NO_ORIGIN, Keys, Views
from gridbench.engine.models import baselines
from gridbench.engine.models.best_of import BestOf
from gridbench.engine.models.blend import Blend
from gridbench.engine.models.gam.breakdown import PARTS, break_down
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.models.signs import SIGNED_FLOW, sign_model_fit
from gridbench.engine.stages.fold import Fold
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
        self._found: dict[object, np.ndarray] = {}  # most arms share a GAM and some stages

    def parts(self, arm: Arm, origins: np.ndarray, keys: Keys, median: np.ndarray) -> dict[str, np.ndarray]:
        """Split an arm's median into its model's parts, and what each later stage added to its source."""
        line = lineage(arm)[::-1]
        model, *stages = line
        if not stages:
            return {}
        centres = [
            self._each_origin(_centre, each, _is_folded(line[place + 1 :]), origins, keys)[0]
            for place, each in enumerate(line)
        ]
        parts = {_name_of(model): centres[0]}
        if isinstance(model, GAM):
            found = self._each_origin(break_down, model, _is_folded(stages), origins, keys, len(PARTS))
            parts = dict(zip(PARTS, found, strict=True))
        # The median of the bands need not be the centre that they were put around.
        names, steps = [*map(_name_of, stages), "Bands"], np.diff(np.nan_to_num([*centres, median]), axis=0)
        for name, step in zip(names, steps, strict=True):
            parts[name] = parts.get(name, 0) + step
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
        line = lineage(arm) if arm else []
        if line and type(line[-1]).__module__ == baselines.__name__:
            return None, False
        own = bool(line) and isinstance(line[-1], GAM)
        gam, folded = (line[-1], _is_folded(line)) if own else (GAM(), True)
        return self._each_origin(self._weather_effect, gam, folded, origins, keys)[0], own

    @property
    def weather_source(self) -> str:
        source = self.run.data.weather
        return "hindsight" if source.hindsight else "runs" if source.has_control else "analogues"

    def weather(
        self, observations: Observations | None, views: Views, keys: Keys
    ) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return each column that the site has, as its forecast and its (period,) observations."""
        found = {}
        source, given = self.run.data.weather, keys.origins != NO_ORIGIN
        given[given] = keys.positions[given] >= self.run.grid.after(keys.origins[given])
        rows = Rows(keys.origins[given], keys.positions[given], np.ones(given.sum(), np.int64))
        for name in (name for name in WEATHER_COLUMNS if name in source.columns):
            forecast, observed = np.full(len(given), np.nan, np.float32), np.full(views.periods, np.nan)
            forecast[given] = self.run.expected(name, rows)
            if observations and name in observations.columns:
                on_grid = observed_on_grid(observations, name, source.sky)
                observed = window(on_grid, source.sky.start, views.start, views.start + views.periods)
            found[name] = forecast, observed
        return found

    def _weather_effect(self, gam: GAM, batch: Batch) -> np.ndarray:
        """Return (origin, lead): the same fit's centre on the observed weather, less that on the forecast."""
        source = self.run.data.weather  # which, unlike a view, holds what came after the origins

        def observed(name: str, start: int, stop: int) -> np.ndarray:
            return source.observed(name)[source.sky.span(start, stop)]

        known = gam.expected(batch.view, gam.fitted(batch.view), observed, batch.start, batch.stop)
        after, before = batch.spread(known), gam.forecast(batch).centre
        return np.abs(after) - np.abs(before) if batch.view.transforms else after - before

    def _each_origin(
        self,
        compute: Callable[[Any, Batch], np.ndarray],
        arm: Arm,
        folded: bool,
        origins: np.ndarray,
        keys: Keys,
        count: int = 1,
    ) -> np.ndarray:
        """Return (count, row) what `compute` gives for the arm, from batches of origins that share its fit.

        An arm that is `folded` into an MVA meter's reading forecasts the signed flow, once it shows export.
        """
        run, origins = self.run, origins[self.run.data.can_forecast(origins)]
        folded = folded and run.series.meter.unit == "MVA"

        def sharing(origin: int) -> object:
            view = run.view(origin)
            return view.month_start(), arm.fit_time(view), run.data.edition(origin).key

        if (name := (compute, arm.key, folded, origins.tobytes())) not in self._found:
            out = self._found[name] = np.full((count, len(origins), run.leads), np.nan, np.float32)
            for _, own in groupby(origins.tolist(), sharing):
                whole = run.batch(np.array(list(own)))
                signed = folded and sign_model_fit(whole.view) is not None
                for batch in whole.transformed(SIGNED_FLOW).by_month() if signed else [whole]:
                    with suppress(TooLittleHistory):
                        out[:, np.searchsorted(origins, batch.origins)] = compute(arm, batch)
        rows = Rows(origins, run.grid.after(origins), np.full(len(origins), run.leads))
        return keys.take(rows, self._found[name].reshape(count, -1))


def _centre(arm: Arm, batch: Batch) -> np.ndarray:
    return arm.forecast(batch).centre


def _is_folded(stages: Sequence[Arm]) -> bool:
    return any(isinstance(stage, Fold) for stage in stages)


def _name_of(arm: Arm) -> str:
    """Name a part after its class: `KalmanFilter` gives "Kalman filter"."""
    if isinstance(arm, Blend | BestOf):
        return "Other models"
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(arm).__name__).capitalize()
