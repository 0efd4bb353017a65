"""A series, and the fleet around it, as they were known at one moment. Nothing later can be read here."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gridbench.engine.backtest import tracing
from gridbench.engine.backtest.cache import Options, Scope, cached
from gridbench.engine.backtest.edition import Edition
from gridbench.engine.backtest.fleet import Fleet, OpenSeries
from gridbench.engine.backtest.origins import daily_origins
from gridbench.engine.core.clock import DAY, MINUTE, month_before, window
from gridbench.engine.study.calendar import Calendar, day_number
from gridbench.engine.study.model import Event, Study
from gridbench.engine.study.series import SUBSTATION_KINDS, Meter
from gridbench.engine.weather.wind import speed_column

Value = TypeVar("Value")


class View(Scope):
    """One series as known at `time`.

    Spans are positions [start, stop) on the series' grid. Arrays are (position,) float32, NaN where unknown.
    The series' readings begin at position `start`, and had arrived before position `cutoff`.
    """

    transforms: tuple[str, ...] = ()  # the keys of the target transforms that it is seen through

    def __init__(self, fleet: Fleet, series: OpenSeries, time: int, edition: Edition) -> None:
        data, self._edition = series.data, edition
        self._fleet, self._series, self._data, self.time = fleet, series, data, time
        self.meter, self.grid, self.settings = data.meter, data.grid, data.settings
        self.levels, self.leads, self.start = fleet.levels, data.leads, data.start
        self.cutoff = self.grid.after(time - self.settings.reading_delay)

    @staticmethod
    def open(fleet: Fleet, series: OpenSeries, time: int, screened_at: int) -> View:
        tracing.note([tracing.SERIES + series.data.meter.id])
        series.data.extend_to(time)
        return View(fleet, series, int(time), series.data.edition(screened_at))

    def recall(self, name: Hashable, compute: Callable[[Any], Value], options: Options) -> Value:
        return self._series.cache.at_time(self._own(name), self.time, lambda: compute(self), options)

    def _own(self, name: Hashable) -> Hashable:
        """Qualify the name of a cached result by which readings this view shows."""
        return name, self.transforms, self._edition.key

    # Other views

    def at(self, time: int) -> View:
        """Return the same series at an earlier time. A later time gives this view's own."""
        return View(self._fleet, self._series, min(int(time), self.time), self._edition)

    @property
    def timeless(self) -> View:
        """The series before any reading, for caching what depends only on its meter, calendar and sun."""
        return self.at(0)

    @property
    def as_recorded(self) -> View:
        """This view, without any target transform."""
        return self

    @property
    def fleet(self) -> FleetView:
        return FleetView(self)

    def peer(self, series_id: str) -> View:
        """Return another series at the same time."""
        # The origins of a batch share a month and one view of each peer, so all must know of its withdrawals.
        return View.open(*self._fleet.peer(series_id), self.time, screened_at=self.month_start())

    # Times

    def month_start(self, months_back: int = 0) -> int:
        return month_before(self.time // DAY, months_back)

    def calibration_origins(self, since: int) -> np.ndarray:
        """Return the study's daily origins from `since` to now, scored or not. Stages learn from these."""
        return daily_origins(self.settings, max(since, self._data.first_origin), self.time)

    def run_in_start(self, time: int, length: int) -> int:
        """Return the position at which to start a recursion that needs `length` µs of readings by `time`."""
        silence = self._edition.silence(np.array([self.at(time).cutoff]))
        return max(self.start, self.grid.after(time - length - int(silence[0]) // self.grid.per_day * DAY))

    # Readings

    def power(self, start: int, stop: int) -> np.ndarray:
        """Return the readings, without faults."""
        count = self.cutoff - self.start if self.cutoff >= self._data.first_judged else 0
        return window(self._edition.power[: max(count, 0)], self.start, start, stop)

    def training_power(self, start: int, stop: int) -> np.ndarray:
        """Return the readings without excluded spans, and without logged switching and a day each side."""
        power = self.power(start, stop)
        spans = [(event.start - DAY, event.end + DAY) for event in self.events]
        spans += [
            (day_number(span.start) * DAY, (day_number(span.end) + 1) * DAY)
            for span in self.settings.exclude
            if span.series is None or self.meter.id in span.series
        ]
        for since, until in spans:
            power[max(self.grid.after(since) - start, 0) : max(self.grid.after(until) - start, 0)] = np.nan
        return power

    def moved_power(self, start: int, stop: int) -> np.ndarray:
        """Return the switched load that a target transform has taken out of `power`."""
        return np.zeros(stop - start, np.float32)

    @property
    def revision(self) -> Hashable:
        """Changes whenever a target transform revises a past reading."""
        return None

    @cached_property
    def events(self) -> list[Event]:
        """The logged switching that had begun. An event still going on ends, for now, at this view's time."""
        return [
            Event(event.series_id, event.start, min(event.end, self.time), event.moved_power)
            for event in self._data.events
            if event.start <= self.time
        ]

    @property
    def capacity(self) -> float:
        """The capacity as known now. It is never 0, so that it can scale a series that has always read 0."""
        return _capacity(self.as_recorded)

    # The calendar and the sun, which are known in advance

    def calendar(self, start: int, stop: int) -> Calendar:
        span = self._data.weather.sky.span(start, stop)
        return Calendar(*(values[span] for values in vars(self._data.calendar).values()))

    def periods(self, start: int, stop: int) -> np.ndarray:
        """Return each position's period of the local day, from 0."""
        return self.calendar(start, stop).minute // (self.grid.step // MINUTE)

    @property
    def has_sun(self) -> bool:
        """Whether the series has coordinates."""
        return self._data.weather.sky.sun is not None

    def sun(self, name: str, start: int, stop: int) -> np.ndarray:
        """Return an attribute of `Sun`, such as "elevation"."""
        weather = self._data.weather
        return weather.sun(name)[weather.sky.span(start, stop)]

    # Past weather. A `Batch` has the forecasts.

    @property
    def weather_columns(self) -> tuple[str, ...]:
        return self._data.weather.columns

    @property
    def turbine_wind(self) -> str | None:
        """The column of wind speeds, for a series that may be a wind farm."""
        ruled_out = self.meter.kind in SUBSTATION_KINDS or self.meter.technology not in (None, "wind")
        return None if ruled_out else speed_column(self.weather_columns)

    @property
    def weather_is_forecast(self) -> bool:
        """Whether the weather ahead comes from runs or hindsight, and not from analogues alone."""
        return self._data.weather.hindsight or self._data.weather.has_control

    @property
    def member_count(self) -> int:
        return self._data.weather.member_count

    @property
    def has_control(self) -> bool:
        """Whether the ensemble's first member is an unperturbed run."""
        return self._data.weather.has_control

    @cached_property
    def weather_cutoff(self) -> int:
        """The position before which `observed` weather had arrived."""
        return int(self._data.weather.settled(np.array([self.time]))[0])

    def observed(self, name: str, start: int, stop: int) -> np.ndarray:
        """Return the observed weather, with the best estimate wherever an observation never came."""
        return self._before(self.weather_cutoff, self._data.weather.observed(name), start, stop)

    def nowcast(self, name: str, start: int, stop: int) -> np.ndarray:
        """Return the weather of each reading, as best known when that reading arrived."""
        return self._before(self.cutoff, self._data.weather.nowcast(name), start, stop)

    def _before(self, cutoff: int, weather: np.ndarray, start: int, stop: int) -> np.ndarray:
        first = self._data.weather.sky.start
        return window(weather[: max(cutoff - first, 0)], first, start, stop)


@cached
def _capacity(view: View) -> float:
    capacity = view._edition.capacity(view.cutoff)
    return capacity if capacity > 0 else 1.0


class FleetView(Scope):
    """Every series as known at `time`. `fleet[series_id]` is that series' view."""

    def __init__(self, through: View) -> None:
        self._view, self.time = through, through.time

    def recall(self, name: Hashable, compute: Callable[[Any], Value], options: Options) -> Value:
        key = name, self._view.transforms, self.time
        return self._view._fleet.recall(key, lambda: compute(self), options.slow)

    def __getitem__(self, series_id: str) -> View:
        return self._view.peer(series_id)

    def at(self, time: int) -> FleetView:
        """Return the fleet at an earlier time."""
        return self._view.at(time).fleet

    @property
    def meters(self) -> Mapping[str, Meter]:
        return self._view._fleet.study.meters

    @property
    def groups(self) -> Mapping[str, tuple[str, ...]]:
        return self._view._fleet.study.config.groups

    @property
    def links(self) -> tuple[tuple[str, str], ...]:
        return self._view._fleet.study.links

    def foresee(self) -> Study:
        """Return the whole study, future included. Only an arm that declares its `foresight` may ask."""
        tracing.note([tracing.FUTURE])
        return self._view._fleet.study
