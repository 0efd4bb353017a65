"""The result of `explain`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from gridbench.engine.core.output import STAMP
from gridbench.engine.core.wording import figure
from gridbench.engine.evaluation.explaining.views import Views
from gridbench.engine.scoring.levels import middle_level
from gridbench.engine.scoring.limits import LoadLimits
from gridbench.engine.scoring.metrics import Levels
from gridbench.engine.study.calendar import day_date
from gridbench.engine.study.series import Meter

WEATHER_COLUMNS = {
    "temperature": ("Temperature", "°C"),
    "irradiance": ("Irradiance", "W/m²"),
    "wind_speed": ("Wind speed", "m/s"),
    "wind_speed_100m": ("Wind speed at 100 m", "m/s"),
}
_SLIGHT = 0.05  # a share of the error that is too small to put down to the weather


@dataclass(frozen=True)
class ExplainedArm:
    """Arrays are (row,) over the rows of the views, in the series' own unit, unless they say otherwise."""

    name: str
    levels: Levels
    quantiles: np.ndarray  # (level, row)
    parts: Mapping[str, np.ndarray]  # they add up to the median; a file has none
    with_observed_weather: np.ndarray | None  # the median, moved as far as that weather moves a GAM
    has_own_gam: bool  # or else the built-in one stood in
    errors: Mapping[str, np.ndarray]  # (view,) the columns of `Explanation.errors`

    @property
    def median(self) -> np.ndarray:
        return self.quantiles[middle_level(self.levels)]


@dataclass(frozen=True, repr=False)
class Explanation:
    """One series' forecasts, day by day. `headline` says what happened on `day`, and `errors` has every day.

    Attributes:
        study: The study's name.
        meter: The series.
        timezone: The study's, in which days begin and end.
        views: The days, and the origins from which each is seen.
        times: (period,) the end of each period, in µs.
        actual: (period,) the usable readings.
        day_index: The place in `views.days` of the day that was asked for, or else of the worst.
        ranked_days: The places of the days that can be judged, worst first for the first arm.
        arms: Each arm's forecasts, their parts and their errors.
        weather: By column, its (row,) forecast and its (period,) observations.
        weather_source: Where the forecast weather came from: "runs", "analogues", "hindsight", or None.
        disturbances: By name, the (spell, 2) starts and ends of logged switching and of faulty readings.
        limits: Its limits on demand and on export, as in `score`.
        labels: Marks such as "hindsight weather", which belong wherever the figures are shown.
        warnings: Whatever was dropped, failed or looks wrong.
    """

    study: str
    meter: Meter
    timezone: str
    views: Views
    times: np.ndarray
    actual: np.ndarray
    day_index: int
    ranked_days: np.ndarray
    arms: tuple[ExplainedArm, ...]
    weather: Mapping[str, tuple[np.ndarray, np.ndarray]]
    weather_source: str | None
    disturbances: Mapping[str, np.ndarray]
    limits: LoadLimits
    labels: tuple[str, ...]
    warnings: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<Explanation of {self.meter.id}: {self.headline}>"

    @property
    def day(self) -> date:
        return day_date(self.views.days[self.day_index])

    @property
    def errors(self) -> pl.DataFrame:
        """A line for each `arm`, `day` and `origin`, which is null for each period's latest forecast.

        Over its `periods`, `error` is the median's mean absolute error and `bias` its mean excess over the
        readings. `error_with_observed_weather` is what is left of the error, and `weather_share` the rest.
        """
        views = self.views
        origin = pl.Series(views.origin).scatter(np.arange(len(views.days)), None).cast(STAMP)
        keys = {"day": pl.Series(views.days[views.day]).cast(pl.Date), "origin": origin}
        frames = (
            pl.DataFrame({"arm": arm.name, **keys, **arm.errors}, nan_to_null=True) for arm in self.arms
        )
        return pl.concat(frames).drop_nulls("error")

    @property
    def headline(self) -> str:
        arm, unit, worst = self.arms[0], self.meter.unit, self.ranked_days[:1].tolist() == [self.day_index]
        when = f"{self.day:%A} {self.day}"
        error, bias = (arm.errors[name][self.day_index] for name in ("error", "bias"))
        if np.isnan(self.actual[self._periods]).all():
            return f"{when} has no usable readings: they are missing, or were left out as faulty or excluded."
        if np.isnan(error):
            return f"{when} has no period with both a reading and a forecast from {arm.name}."
        side = "" if abs(bias) <= error / 2 else f", mostly too {'high' if bias > 0 else 'low'}"
        usual = np.nanmedian(arm.errors["error"][: len(self.views.days)])
        times = self.times[self._periods]
        causes = [
            name.lower()
            for name, spells in self.disturbances.items()
            if ((spells[:, 0] < times[-1]) & (spells[:, 1] >= times[0])).any()
        ]
        cause = f" The day has {' and '.join(causes)}." if causes else ""
        return (
            f"On {when}{', its worst day' * worst}, {arm.name} was out by {figure(error)} {unit} on average"
            f"{side}, against {figure(usual)} {unit} on a typical day.{cause} {self._weather_sentence(arm)}"
        ).strip()

    @property
    def _periods(self) -> slice:
        return slice(*self.views.day_starts[self.day_index : self.day_index + 2])

    def _weather_sentence(self, arm: ExplainedArm) -> str:
        share, error = (
            arm.errors[name][self.day_index] for name in ("weather_share", "error_with_observed_weather")
        )
        if np.isnan(share):
            observed = [values[self._periods] for _, values in self.weather.values()]
            unseen = self.weather_source in ("runs", "analogues") and not np.isfinite(observed).any()
            return "No weather was observed that day, so its share of the error is not known." * unseen
        subject = "The" if arm.has_own_gam else "Judging by how a GAM responds, the study's"
        amount = "none" if share <= 0 else "little" if share < _SLIGHT else f"about {share:.0%}"
        return (
            f"{subject} weather forecast explains {amount} of the error: with the observed weather it "
            f"would have been {figure(error)} {self.meter.unit}."
        )
