"""Metrics of a whole day's forecast, such as the error of its peak. To add one, add it to `DAILY_METRICS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridbench.engine.core.rows import Forecast, Rows


class DaySummary(NamedTuple):
    """Arrays are (day,). Power is in the series' own unit, and times are in hours."""

    peak: np.ndarray
    peak_time: np.ndarray
    minimum: np.ndarray
    minimum_time: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, runs: np.ndarray, periods: np.ndarray, hours: float) -> "DaySummary":
        """Summarise days of (day,) `periods` that last `hours`. `runs` are as for `summarise_days`."""
        from gridbench.kernels.internal.decisions import summarise_days

        out = np.empty((5, len(periods)))
        summarise_days(values, runs, out)
        return cls(out[0], out[1] * hours, out[2], out[3] * hours, out[4] / periods)


@dataclass(frozen=True)
class DayForecasts:
    """One arm's forecasts of whole local days, each from one origin, beside the readings."""

    median: DaySummary  # NaN for an arm that has no median
    actual: DaySummary
    periods: np.ndarray  # (day,) how many of its rows are scored
    _forecast: Forecast
    _power: np.ndarray
    # (run, 3 or more): the first row of the forecast, the first index of the power, the length.
    _runs: np.ndarray

    @property
    def has_members(self) -> bool:
        return self._forecast.members is not None

    @cached_property
    def offsets(self) -> np.ndarray:
        """(day + 1,) where each day begins on the row axis of the arrays below, as `reduceat` takes them."""
        return np.append(0, np.cumsum(self.periods))

    @cached_property
    def readings(self) -> np.ndarray:
        """(row,)"""
        return self._gathered(self._power, 1)

    @cached_property
    def members(self) -> np.ndarray:
        """(member, row) of an ensemble."""
        assert self._forecast.members is not None
        return self._gathered(self._forecast.members, 0)

    def _gathered(self, values: np.ndarray, column: int) -> np.ndarray:
        starts = self._runs[:, column]
        return values.take(Rows(starts, starts, self._runs[:, 2]).positions(), axis=-1)


@dataclass(frozen=True)
class DailyMetric:
    """The mean over days of what `of_days` returns, which is (day,) in the series' own unit."""

    of_days: Callable[[DayForecasts], np.ndarray]
    power: int = 1  # of the series' unit that it is in; 0 for hours
    loss: bool = True  # lower is better, so contrasts can use it
    needs_members: bool = False


def _energy_score(days: DayForecasts) -> np.ndarray:
    from gridbench.kernels import energy_score

    return energy_score(days.members, days.readings, days.offsets, threads=1) / np.sqrt(days.periods)


def _variogram_score(days: DayForecasts) -> np.ndarray:
    from gridbench.kernels import variogram_score

    pairs = days.periods * (days.periods - 1)
    return variogram_score(days.members, days.readings, days.offsets, threads=1) / pairs


DAILY_METRICS = {
    "peak_mae": DailyMetric(lambda days: abs(days.median.peak - days.actual.peak)),
    "peak_bias": DailyMetric(lambda days: days.median.peak - days.actual.peak, loss=False),
    "peak_timing": DailyMetric(lambda days: abs(days.median.peak_time - days.actual.peak_time), power=0),
    "minimum_mae": DailyMetric(lambda days: abs(days.median.minimum - days.actual.minimum)),
    "minimum_bias": DailyMetric(lambda days: days.median.minimum - days.actual.minimum, loss=False),
    "minimum_timing": DailyMetric(
        lambda days: abs(days.median.minimum_time - days.actual.minimum_time), power=0
    ),
    "daily_mean_mae": DailyMetric(lambda days: abs(days.median.mean - days.actual.mean)),
    "energy_score": DailyMetric(_energy_score, needs_members=True),
    "variogram_score": DailyMetric(_variogram_score, needs_members=True),
}
