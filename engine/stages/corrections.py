"""Stages that shift a forecast by what its latest errors say."""

from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Stage, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, MINUTE, window
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Duration
from gridbench.engine.study.calendar import HOUR_BAND_STARTS, hour_band
from gridbench.kernels.kalman import KalmanModel, kalman_filter

_RUN_IN = 42 * DAY  # a recursion over the source's errors starts this long before its fit, to have settled


class KalmanFilter(Stage):
    """A filter on the residuals of each hour band: a random-walk level, and a transient that decays.

    Variances are in points squared, and `persistence` is over half an hour.
    """

    batched = True
    level_variance: float = Field(default=0.37, ge=0)  #: points² a day
    transient_sd: float = Field(default=0.61, ge=0)  #: points
    persistence: float = Field(default=0.98, ge=0, lt=1)  #: over half an hour
    noise_sd: float = Field(default=2.5, gt=0)  #: points
    clip: float | None = Field(default=2.5, gt=0)  #: the most standard deviations that a reading counts for

    def predict(self, batch: Batch) -> Forecast:
        view = batch.view
        start, persistence = _run_in_start(self, view), self._model(view).persistence
        levels, transients = (
            batch.history(lambda latest, *_: self._states(latest)[part], start).latest()  # noqa: B023
            for part in (1, 2)
        )
        transients *= persistence ** (batch.first - np.maximum(batch.cutoffs - 1, start))[:, None]
        states = np.array([levels, transients], np.float32)
        level, transient = batch.look_up(states, _hour_bands(view, batch.start, batch.stop))
        level += transient * (persistence ** np.arange(batch.leads)).astype(np.float32)
        return self.source.forecast(batch).shifted(level)

    def fitted_values(self, view: View, start: int, stop: int) -> np.ndarray:
        """Return the source's, corrected by the filter's state a day earlier."""
        first, day = _run_in_start(self, view), view.grid.per_day
        expected, levels, transients = self._states(view)
        bands = _hour_bands(view, first, view.cutoff)[day:]
        before = np.arange(len(bands)) * levels.shape[1] + bands
        expected = expected.copy()
        expected[day:] += levels.take(before) + self._model(view).persistence ** day * transients.take(before)
        return window(expected, first, start, stop)

    @cached(latest_only=True)
    def _states(self, view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From the run-in's start, return the source's fitted values, and (position, band) the two states."""
        start = _run_in_start(self, view)
        if view.cutoff <= start:
            raise TooLittleHistory
        expected = self.source.fitted_values(view, start, view.cutoff)
        residuals = np.full((len(expected), len(HOUR_BAND_STARTS)), np.nan)
        bands = _hour_bands(view, start, view.cutoff)
        residuals[np.arange(len(expected)), bands] = view.power(start, view.cutoff) - expected
        return expected, *kalman_filter(residuals, self._model(view), threads=1)

    def _model(self, view: View) -> KalmanModel:
        point = view.at(self.fit_time(view)).capacity / 100
        persistence = self.persistence ** (view.grid.step / (30 * MINUTE))
        stationary = (self.transient_sd * point) ** 2 / (1 - self.persistence**2)
        return KalmanModel(
            level_variance=self.level_variance * point**2 / view.grid.per_day,
            transient_variance=stationary * (1 - persistence**2),
            persistence=persistence,
            noise_variance=(self.noise_sd * point) ** 2,
            first_level_variance=100 * point**2,
            clip=self.clip or np.inf,
        )


class ErrorProfile(Stage):
    """Adds a share of the recent residuals' daily shape."""

    batched = True
    half_life: Annotated[Duration, Field(gt=0)] = 10 * DAY
    share: float = Field(default=0.85, ge=0, le=1)

    def predict(self, batch: Batch) -> Forecast:
        residuals = batch.history(self.source.residuals, _run_in_start(self, batch.view))
        profile = residuals.daily_profile(self.half_life / DAY, prior=1.0)
        profile -= profile.mean(axis=1, keepdims=True)
        by_row = batch.look_up(profile, batch.view.periods(batch.start, batch.stop))
        return self.source.forecast(batch).shifted(self.share * by_row)


class MeanCorrection(Stage):
    """Adds the mean day-ahead error over the last `window` of readings."""

    batched = True
    window: Annotated[Duration, Field(gt=0)] = 14 * DAY

    def predict(self, batch: Batch) -> Forecast:
        length = max(self.window // batch.grid.step, 1)
        errors = batch.history(self.source.day_ahead_errors, int(batch.cutoffs[0]) - length).last(length)
        mean = np.nansum(errors, axis=1, dtype=np.float64) / np.isfinite(errors).sum(axis=1).clip(1)
        return self.source.forecast(batch).shifted(mean[:, None])


def _run_in_start(stage: Stage, view: View) -> int:
    return view.run_in_start(stage.fit_time(view), _RUN_IN)


def _hour_bands(view: View, start: int, stop: int) -> np.ndarray:
    return hour_band(view.calendar(start, stop).minute)
