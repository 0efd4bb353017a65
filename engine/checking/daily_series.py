"""One series under inspection, laid out in whole days with its sun and weather."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR, Grid, window
from gridbench.engine.core.robust import quantile, row_means
from gridbench.engine.core.zones import local_time
from gridbench.engine.study.corrections import Correction, of_series
from gridbench.engine.study.model import Observations, Study
from gridbench.engine.study.series import Meter, Series
from gridbench.engine.study.settings import StudySettings
from gridbench.engine.weather.sun import sun_at


@dataclass(frozen=True)
class DailySeries:
    """Arrays of shape (position,) cover whole days, which begin near the site's own midnight."""

    series: Series
    settings: StudySettings
    weather: Observations | None = None
    corrections: tuple[Correction, ...] = ()  # already made

    @classmethod
    def of(cls, study: Study, series_id: str) -> "DailySeries":
        series = study.series(series_id)
        weather = study.weather.get(series.meter.site_id or "")
        return cls(series, study.settings, weather, of_series(study.corrections, series_id))

    @property
    def meter(self) -> Meter:
        return self.series.meter

    @property
    def grid(self) -> Grid:
        return self.series.readings.grid

    @property
    def has_days(self) -> bool:
        """Whether the readings are fine enough to show a day's shape."""
        return self.grid.step <= HOUR and DAY % self.grid.step == 0

    @property
    def per_day(self) -> int:
        return self.grid.per_day if self.has_days else 1

    @property
    def place(self) -> tuple[float, float] | None:
        latitude, longitude = self.meter.latitude, self.meter.longitude
        return None if latitude is None or longitude is None else (latitude, longitude)

    @cached_property
    def start(self) -> int:
        """The grid position at which the first day begins."""
        first = self.series.readings.start
        if not self.has_days:
            return first
        time = self.grid.time(first - 1)
        if self.place:
            ahead = round(self.place[1] / 15) * HOUR
        else:  # standard time: the lesser of the year's offsets
            times = time + np.arange(4) * 91 * DAY
            ahead = int((local_time(times, self.settings.timezone) - times).min())
        return first - (time + ahead) % DAY // self.grid.step

    def in_whole_days(self, values: np.ndarray) -> np.ndarray:
        """Pad values that are aligned with the readings to whole days, with NaN."""
        readings = self.series.readings
        stop = readings.stop + (self.start - readings.stop) % self.per_day
        return window(values, readings.start, self.start, stop)

    @cached_property
    def raw(self) -> np.ndarray:
        """The (position,) readings as recorded."""
        return self.in_whole_days(self.series.readings.power)

    @cached_property
    def usable(self) -> np.ndarray:
        """The (position,) readings that are scored."""
        return self.in_whole_days(self.series.usable)

    @cached_property
    def impossible(self) -> np.ndarray:
        """A (position,) mask of the readings that screening has left out."""
        return self.in_whole_days(self.series.screening.impossible.astype(float)) == 1

    @cached_property
    def recorded(self) -> np.ndarray:
        """A (position,) mask that is True from the first reading to the last."""
        return np.isfinite(self.in_whole_days(np.zeros(len(self.series.readings.power))))

    @cached_property
    def peak(self) -> float:
        """The 99th percentile of the non-zero readings' sizes. A stated capacity may be far above it."""
        return float(quantile(np.abs(self.raw[(self.raw != 0) & ~self.impossible]), 0.99))

    def with_sign_reversed(self, where: np.ndarray) -> "DailySeries":
        """A copy with the readings in the (position,) mask negated."""
        readings = self.series.readings
        power = np.where(where, -self.raw, self.raw)[self.recorded]
        return replace(self, series=replace(self.series, readings=replace(readings, power=power)))

    def by_day(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, self.per_day)

    def spells(self, spans: np.ndarray) -> np.ndarray:
        """Convert index ranges [start, stop) to times (start, end]."""
        return self.grid.time(self.start + spans - 1)

    def day_spells(self, spans: np.ndarray) -> np.ndarray:
        """Convert ranges of days [start, stop) to times (start, end], within the record."""
        readings = self.series.readings
        return self.spells(
            (spans * self.per_day).clip(readings.start - self.start, readings.stop - self.start)
        )

    @cached_property
    def times(self) -> np.ndarray:
        """The (position,) end of each period, in µs."""
        return self.grid.times(self.start, self.start + len(self.raw))

    @cached_property
    def noons(self) -> np.ndarray:
        """The (day,) middle of each day, in µs."""
        return self.times[:: self.per_day] - self.grid.step + self.per_day * self.grid.step // 2

    @cached_property
    def hours(self) -> np.ndarray:
        """The (period,) hour of day at the middle of each period."""
        return (np.arange(self.per_day) + 0.5) * 24 / self.per_day

    @cached_property
    def midday(self) -> np.ndarray:
        return np.abs(self.hours - 12) < 2

    @cached_property
    def night(self) -> np.ndarray:
        return np.abs(self.hours - 12) > 9

    @cached_property
    def solar_noons(self) -> np.ndarray | None:
        """(day,) when the sun is highest, in hours from the day's start."""
        if not self.place:
            return None
        # On the equator the sun's height is its hour angle's cosine; six hours before, its sine.
        sine, cosine = (sun_at(self.noons - hours * HOUR, 0, self.place[1]).up for hours in (6, 0))
        return 12 - np.arctan2(sine, cosine) * 12 / np.pi

    def _weather(self, name: str, lag: float) -> np.ndarray | None:
        """(day, period) at the middle of each period, from values centred `lag` steps before their stamps."""
        if self.weather is None or name not in self.weather.columns or not len(self.weather.times):
            return None
        stamps, middles = self.weather.times - lag * self.weather.step, self.times - self.grid.step // 2
        values = np.interp(middles, stamps, self.weather.columns[name], np.nan, np.nan)
        for gap in np.flatnonzero(np.diff(stamps) > max(3 * HOUR, self.weather.step)):
            values[slice(*np.searchsorted(middles, stamps[gap : gap + 2]))] = np.nan
        return self.by_day(values) if np.isfinite(values).mean() > 0.5 else None

    @cached_property
    def temperature(self) -> np.ndarray | None:
        """The (day,) mean temperature in °C, or None if most is missing."""
        values = self._weather("temperature", 0)
        return None if values is None else row_means(values)

    @cached_property
    def irradiance(self) -> np.ndarray | None:
        """The (day, period) irradiance in W/m², or None if most is missing."""
        return self._weather("irradiance", 0.5)

    @cached_property
    def is_solar(self) -> bool:
        """Whether it produces by day and next to nothing at night, whichever its sign."""
        if not self.has_days or self.meter.kind not in ("generator", None):
            return False
        if self.meter.technology not in (None, "solar"):
            return False
        profile = quantile(np.abs(self.by_day(self.raw)).T, 0.5)
        idle = float(np.mean(profile < 0.02 * self.peak))
        return 0.25 < idle < 0.8 and float(quantile(profile, 0.9)) > 0.1 * self.peak

    @property
    def is_demand(self) -> bool:
        return self.has_days and self.meter.kind != "generator" and not self.is_solar
