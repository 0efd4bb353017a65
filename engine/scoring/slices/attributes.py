"""The attributes of one series' rows that slices can test. Each is computed when a slice first needs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from gridbench.engine.core.batch_rows import BatchRows
from gridbench.engine.core.clock import DAY, WEEK, month_number
from gridbench.engine.core.rows import Rows
from gridbench.engine.study.calendar import Calendar, calendar, day_date, holiday_names
from gridbench.engine.study.model import Event
from gridbench.engine.study.seasons import months_at
from gridbench.engine.study.series import Meter, Readings, Series
from gridbench.engine.study.settings import StudySettings
from gridbench.engine.weather.sun import sun_over

ExpectedWeather = Callable[[str, Rows], np.ndarray | None]  # a column's ensemble mean, (row,)


@dataclass(frozen=True)
class PeriodAttributes:
    """Attributes of the periods that the readings span, each (position,). Dates are of a period's start."""

    series: Series
    settings: StudySettings
    events: tuple[Event, ...]  # of every series
    expected: ExpectedWeather
    detected: tuple[Event, ...] = ()  # by the detector, in hindsight, where a slice needs them

    @cached_property
    def times(self) -> np.ndarray:
        readings = self.series.readings
        return readings.grid.times(readings.start, readings.stop)

    @cached_property
    def local(self) -> Calendar:
        readings = self.series.readings
        return calendar(readings.grid, readings.start, readings.stop, self.settings.timezone)

    @cached_property
    def month_number(self) -> np.ndarray:
        """Local months since January 1970."""
        days = self.local.day
        first = days.min()
        return month_number(np.arange(first, days.max() + 1) * DAY)[days - first]

    @cached_property
    def day_of_month(self) -> np.ndarray:
        return (
            self.local.day - self.month_number.astype("datetime64[M]").astype("datetime64[D]").astype(int) + 1
        )

    @cached_property
    def holiday(self) -> np.ndarray:
        days = self.local.day
        return np.isin(
            days, list(holiday_names(self.settings.holidays, *(day_date(d).year for d in days[[0, -1]])))
        )

    @cached_property
    def sun_elevation(self) -> np.ndarray:
        """Degrees at the period's middle; NaN without coordinates."""
        meter, readings = self.series.meter, self.series.readings
        if meter.latitude is None or meter.longitude is None:
            return np.full(len(readings.power), np.nan)
        return sun_over(
            readings.grid, readings.start, readings.stop, meter.latitude, meter.longitude
        ).elevation

    @cached_property
    def in_event(self) -> np.ndarray:
        inside = np.zeros(len(self.times), bool)
        for event in self.events:
            if event.series_id == self.series.meter.id:
                first, stop = np.searchsorted(self.times, [event.start, event.end], "right")
                inside[first:stop] = True
        return inside

    @cached_property
    def by_detector(self) -> "PeriodAttributes":
        return replace(self, events=self.detected)

    def hours(self, since: int, until: int) -> np.ndarray:
        """Return the mask of a span of local hours, which may run past midnight."""
        after, before = self.local.minute >= since * 60, self.local.minute < until * 60
        return after & before if since < until else after | before

    def season(self, *northern_months: int) -> np.ndarray:
        """Return the mask of these months, or south of the equator of those six months later."""
        return self.months(*months_at(self.series.meter, self.settings.timezone, northern_months))

    def months(self, *months: int) -> np.ndarray:
        return np.isin(np.arange(13), months)[self.local.month]


@dataclass(frozen=True)
class RowAttributes:
    """Attributes of rows that lie within the readings, each (row,)."""

    periods: PeriodAttributes
    rows: Rows

    @cached_property
    def index(self) -> np.ndarray:
        """Each row's index into the arrays of `periods`."""
        return self.rows.positions() - self.periods.series.readings.start

    @cached_property
    def lead(self) -> np.ndarray:
        """The lead time, in µs."""
        return self.periods.times[self.index] - self.rows.origins()

    @cached_property
    def temperature(self) -> np.ndarray:
        return self._expected("temperature")

    @cached_property
    def irradiance(self) -> np.ndarray:
        return self._expected("irradiance")

    @cached_property
    def lag_in_event(self) -> np.ndarray:
        """Whether the newest usable reading, or the latest at the row's time of day or week, is in one."""
        periods, readings = self.periods, self.periods.series.readings
        if not periods.in_event.any():
            return self.everywhere(False)
        known = readings.grid.after(self.rows.origin - periods.settings.reading_delay) - 1 - readings.start
        newest = np.repeat(known, self.rows.length)
        cycles = [max(span // readings.grid.step, 1) for span in (DAY, WEEK)]
        lags = [newest, *(newest - (newest - self.index) % cycle for cycle in cycles)]
        return np.logical_or.reduce([(lag >= 0) & periods.in_event[lag.clip(0)] for lag in lags])

    def everywhere(self, value: object) -> np.ndarray:
        return np.full(len(self.rows), value)

    def _expected(self, column: str) -> np.ndarray:
        values = self.periods.expected(column, self.rows)
        return self.everywhere(np.nan) if values is None else values


class BatchAttributes:
    """The attributes of each series of a batch. `shared` has the dates of all their periods, and no more."""

    def __init__(self, each: Sequence[PeriodAttributes]) -> None:
        self.each, readings = each, [periods.series.readings for periods in each]
        start, stop = min(own.start for own in readings), max(own.stop for own in readings)
        blank = Series(Meter(""), Readings(readings[0].grid, start, np.broadcast_to(np.nan, stop - start)))
        self.shared = replace(each[0], series=blank)

    def select(self, tests: Sequence[Callable[[RowAttributes], np.ndarray]], rows: BatchRows) -> np.ndarray:
        """Return (test, row) masks, testing each series' rows with its own attributes."""
        masks = np.zeros((len(tests), len(rows)), bool)
        for index, (start, stop) in enumerate(pairwise(rows.bounds(len(self.each))) if tests else ()):
            if start < stop:
                own = RowAttributes(self.each[index], rows.take(slice(start, stop)))
                masks[:, rows.offsets[start] : rows.offsets[stop]] = [test(own) for test in tests]
        return masks
