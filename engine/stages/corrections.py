"""Stages that shift a forecast by what its latest errors say."""

from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Stage, TooLittleHistory
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, MINUTE, window
from gridbench.engine.core.forecast_grid import ForecastBatch, ForecastGrid
from gridbench.engine.core.settings import Duration
from gridbench.engine.study.calendar import HOUR_BAND_STARTS, hour_band
from gridbench.kernels.averages import slot_averages
from gridbench.kernels.kalman import KalmanModel, kalman_filter

_RUN_IN = 42 * DAY


def run_in_start(stage: Stage, view: View) -> int:
    """Where a recursion over the source's errors starts: long enough before its fit to have settled."""
    return view.run_in_start(view.fit_time(stage), _RUN_IN)


def _hour_bands(view: View, start: int, stop: int) -> np.ndarray:
    return hour_band(view.calendar(start, stop).minute)


class KalmanFilter(Stage):
    """A Kalman filter for each hour band. Variances are in points, and times in half-hours."""

    level_variance: float = Field(0.37, ge=0)  # a day
    transient_sd: float = Field(0.61, ge=0)
    persistence: float = Field(0.98, ge=0, lt=1)
    noise_sd: float = Field(2.5, gt=0)
    clip: float | None = Field(2.5, gt=0)

    def _model(self, view: View) -> KalmanModel:
        point = view.at(view.fit_time(self)).capacity / 100
        half_hours = view.grid.step / (30 * MINUTE)
        persistence = self.persistence**half_hours
        stationary = (self.transient_sd * point) ** 2 / (1 - self.persistence**2)
        return KalmanModel(
            level_variance=self.level_variance * point**2 / view.grid.per_day,
            transient_variance=stationary * (1 - persistence**2),
            persistence=persistence,
            noise_variance=(self.noise_sd * point) ** 2,
            first_level_variance=100 * point**2,
            clip=self.clip or np.inf,
        )

    def _states(self, view: View, start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The source's expectations over [start, known), and the level and transient, (position, band)."""
        if view.known <= start:
            raise TooLittleHistory
        return view.remember(("states", self.key), lambda: self._filtered(view, start), (start, view.time))

    def _filtered(self, view: View, start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        expected = self.source.explain(view, start)
        residuals = np.full((len(expected), len(HOUR_BAND_STARTS)), np.nan)
        residuals[np.arange(len(expected)), _hour_bands(view, start, view.known)] = (
            view.power(start, view.known) - expected
        )
        return expected, *kalman_filter(residuals, self._model(view), threads=1)

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        start = run_in_start(self, view)
        _, levels, transients = self._states(view, start)
        last, persistence = (lattice.known - 1 - start).clip(0), self._model(view).persistence
        at_origin = transients[last] * persistence ** (lattice.first - start - last)[:, None]
        states = np.array([levels[last], at_origin], np.float32)
        level, transient = lattice.pick(states, _hour_bands(view, lattice.start, lattice.stop))
        level += transient * (persistence ** np.arange(lattice.leads)).astype(np.float32)
        return view.issued(self.source, lattice.origins).shifted(level)

    def explain(self, view: View, start: int) -> np.ndarray:
        first = run_in_start(self, view)
        expected, levels, transients = self._states(view, first)
        day = view.grid.per_day
        bands = _hour_bands(view, first, view.known)[day:]
        before = np.arange(len(bands)) * levels.shape[1] + bands
        expected = expected.copy()
        expected[day:] += levels.take(before) + self._model(view).persistence ** day * transients.take(before)
        return window(expected, first, start, view.known)


class ErrorProfile(Stage):
    """Adds a share of the recent errors' daily shape."""

    half_life: Annotated[Duration, Field(gt=0)] = 10 * DAY
    share: float = Field(0.85, ge=0, le=1)

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        start, day = run_in_start(self, view), view.grid.per_day
        errors = view.power(start, view.known) - self.source.explain(view, start)
        keep = 0.5 ** (DAY / self.half_life)
        table = slot_averages(errors, view.periods(start, view.known), day, keep, 1.0, lattice.known - start)
        table -= table.mean(axis=1, keepdims=True)
        return view.issued(self.source, lattice.origins).shifted(
            self.share * lattice.pick(table, view.periods(lattice.start, lattice.stop))
        )


class MeanCorrection(Stage):
    """Adds the mean of (actual − latest issued median) over the last usable days."""

    window: Annotated[Duration, Field(gt=0)] = 14 * DAY

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        length = max(self.window // view.grid.step, 1)
        start = int(lattice.known[0]) - length
        errors = view.errors(self.source, start)
        recent = errors[lattice.known[:, None] - start - length + np.arange(length)]
        mean = np.nansum(recent, axis=1, dtype=np.float64) / np.isfinite(recent).sum(axis=1).clip(1)
        return view.issued(self.source, lattice.origins).shifted(mean[:, None])
