"""All of one series' inputs, future included. Models reach them only through a `View`."""

from bisect import bisect_right
from functools import cached_property

import numpy as np

from gridbench.engine.backtest.edition import Edition
from gridbench.engine.core.clock import DAY, MINUTE
from gridbench.engine.core.digests import digest
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import show_duration
from gridbench.engine.study.calendar import Calendar, calendar
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Series
from gridbench.engine.study.settings import DEFAULT_HORIZON
from gridbench.engine.weather.analogues import YEARS
from gridbench.engine.weather.calibration import SiteRuns
from gridbench.engine.weather.source import WeatherSource
from gridbench.engine.weather.upsampling import Sky

STEPS = (15 * MINUTE, 30 * MINUTE, 60 * MINUTE)
_STALEST = 366 * DAY  # no forecast is made this long after a series' last reading
_SPAN_DAYS = 64  # spans end at multiples of this, so that series share their calendar and sun


class SeriesData:
    def __init__(self, study: Study, series: Series, site_runs: SiteRuns) -> None:
        self.series, self.settings, series_id = series, study.settings, series.meter.id
        self.meter, self.grid = self.series.meter, self.series.readings.grid
        if self.grid.step not in STEPS:
            raise InputError(
                f"power: series {series_id!r} has a reading every {show_duration(self.grid.step)}, "
                "but built-in arms need a step of 15, 30 or 60 minutes; "
                "set step under [study], or score only files of forecasts"
            )
        self.horizon = self.settings.horizon or DEFAULT_HORIZON
        self.leads = -(-self.horizon // self.grid.step)
        self.events = [event for event in study.events if event.series_id == series_id]
        # The positions over which the meter reported, and the one before which no reading can be judged.
        offset, delay = self.series.readings.start, self.settings.reading_delay
        self.start, self.stop = int(self.series.spells[0, 0]), int(self.series.spells[-1, 1])
        self.first_judged = offset + self.series.screening.first_judged
        self._editions = {0: Edition(self.series, self.series.screening.doubted)}
        self._withdrawn_at = [offset + each.known for each in self.series.screening.withdrawals]
        # When the first reading arrived, and the earliest origin that can be forecast from.
        self.first_arrival = self.grid.time(self.start - 1) + delay
        self.first_origin = self.grid.time(self.first_judged - 1) + delay
        self._study, self._site_runs = study, site_runs
        self._latest_time = self.grid.time(self.stop) + 2 * DAY

    def extend_to(self, time: int) -> None:
        """Make sure that the weather and the calendar reach a horizon past `time`."""
        if time > self._latest_time:
            self._latest_time = time + _SPAN_DAYS * DAY
            for outgrown in ("weather", "calendar"):
                self.__dict__.pop(outgrown, None)

    def can_forecast(self, origins: np.ndarray) -> np.ndarray:
        return (origins >= self.first_origin) & (origins <= self.grid.time(self.stop) + _STALEST)

    def edition(self, time: int) -> Edition:
        """Return the readings without the spells that were known by `time` to be wrong."""
        count = bisect_right(self._withdrawn_at, self.grid.after(time - self.settings.reading_delay))
        if count not in self._editions:
            last = self.series.screening.withdrawals[count - 1]
            self._editions.setdefault(
                count, Edition(self.series, last.hidden, digest(last.hidden[: last.known]))
            )
        return self._editions[count]

    @cached_property
    def weather(self) -> WeatherSource:
        meter, grid = self.meter, self.grid
        observations = self._study.weather.get(meter.site_id) if meter.site_id else None
        since = grid.time(self.start)
        if observations is not None and self.settings.weather != "hindsight":  # analogues need earlier years
            since = min(since, max(int(observations.times[0]), since - YEARS * 366 * DAY))
        block = _SPAN_DAYS * grid.per_day
        start = (grid.after(since) // block - 1) * block
        stop = (grid.after(self._latest_time + self.horizon + DAY) // block + 1) * block
        sky = Sky(grid, start, stop, meter.latitude, meter.longitude)
        return WeatherSource(observations, self._site_runs.at(meter.site_id), sky, self.settings)

    @cached_property
    def calendar(self) -> Calendar:
        """Over the span of the weather's sky."""
        return calendar(self.grid, self.weather.sky.start, self.weather.sky.stop, self.settings.timezone)
