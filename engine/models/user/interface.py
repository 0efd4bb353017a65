"""What a user's model is given, and the methods that it must have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from gridbench.engine.study.series import Meter


@dataclass(frozen=True)
class History:
    """All that was known of one series at a time. The arrays are (period,) copies, with NaN where unknown.

    Attributes:
        series: Its row of the series table.
        now: The time of the refit, or the origin, in UTC.
        times: The evenly spaced ends of the periods, in UTC, up to the last usable reading.
        power: The readings, in the series' own unit.
        weather: The observed weather, by column.
        capacity: The series' capacity as known at `now`, in its own unit.
        covariates: Every covariate, by name.
    """

    series: Meter
    now: np.datetime64
    times: np.ndarray
    power: np.ndarray
    weather: Mapping[str, np.ndarray]
    capacity: float
    covariates: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """The periods to forecast from one origin.

    Attributes:
        origin: When the forecast is made, in UTC.
        times: The (period,) ends of the periods, in UTC.
        weather: By column, the (period,) mean of the weather forecast that was available at `origin`.
        levels: The (level,) quantile levels, increasing.
        covariates: By name, the (period,) values of the covariates that are known ahead.
    """

    origin: np.datetime64
    times: np.ndarray
    weather: Mapping[str, np.ndarray]
    levels: np.ndarray
    covariates: Mapping[str, np.ndarray] = field(default_factory=dict)


class PointModel(Protocol):
    """A model that gives one value for each period. The `bands` stage adds quantiles from its past errors.

    It may also have `fit(history)`, which is called on a fresh copy for each series at each refit, and a
    `version`, which lets its results be stored.
    """

    def predict(self, history: History, request: Request) -> np.ndarray:
        """Return the (period,) forecast for `request.times`, in the series' own unit."""


class QuantileModel(Protocol):
    """A model that gives its own quantiles. `fit` and `version` are optional, as for `PointModel`."""

    def predict_quantiles(self, history: History, request: Request) -> np.ndarray:
        """Return the (level, period) quantiles for `request.levels` and `request.times`."""


class FleetModel(Protocol):
    """A model that forecasts many series and origins in one call. The `bands` stage adds quantiles.

    For quantiles of its own, it has `predict_quantiles_many` instead, which returns (request, level, period).
    It may also have:

    - `load()`, called once in a run. What it sets, such as weights, is never copied or stored.
    - `fit_fleet(histories)`, called on a fresh copy at each refit, with every series that has enough history.
    - a `version`, which lets its fits and results be stored.
    """

    def predict_many(self, histories: Sequence[History], requests: Sequence[Request]) -> np.ndarray:
        """Return the (request, period) forecasts. Each may depend only on the fit and its own history.

        The histories' arrays are read-only, and their `capacity` is that at the last refit.
        """
