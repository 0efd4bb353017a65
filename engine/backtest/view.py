"""One series as it was known at one moment: all that an arm is handed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from gridbench.engine.backtest import tracing
from gridbench.engine.backtest.origins import daily_origins
from gridbench.engine.core.clock import DAY, MINUTE, month_before, window
from gridbench.engine.core.forecast_grid import ForecastBatch, ForecastGrid
from gridbench.engine.study.calendar import Calendar, day_number
from gridbench.engine.study.model import Event, Study
from gridbench.engine.study.series import Meter
from gridbench.kernels.weather import solar_yield

if TYPE_CHECKING:
    from gridbench.engine.backtest.arm import Arm, Fit
    from gridbench.engine.backtest.runner import SeriesRun

Value = TypeVar("Value")
History = Callable[[str, int, int], np.ndarray]  # a weather column over a span
SOLAR = "solar"  # a derived weather column: output per unit of solar capacity


class View:
    """Spans are positions [start, stop) on the series' grid. Arrays are float32, NaN where unknown."""

    def __init__(self, run: SeriesRun, time: int) -> None:
        self._run, self.time = run, time
        self.meter, self.grid, self.settings = run.series.meter, run.grid, run.settings
        self.levels, self.leads = run.levels, run.leads
        self.start = run.start
        self.known = int(self.grid.after(time - self.settings.reading_delay))

    def at(self, time: int) -> View:
        """The same series at an earlier time."""
        return View(self._run, min(int(time), self.time))

    @property
    def as_recorded(self) -> View:
        """This view, beneath any lenses."""
        return self

    @property
    def fleet(self) -> Mapping[str, Meter]:
        return self._run.backtest.study.meters

    @property
    def groups(self) -> Mapping[str, tuple[str, ...]]:
        return self._run.backtest.study.config.groups

    @property
    def links(self) -> tuple[tuple[str, str], ...]:
        return self._run.backtest.study.links

    def foresee(self) -> Study:
        """The whole study, future and all. Only for arms that declare a `foresight`, which labels results."""
        tracing.note([tracing.FUTURE])
        return self._run.backtest.study

    def across_fleet(self, key: Hashable, compute: Callable[[Callable[[str], View]], Value]) -> Value:
        """Compute once for the whole run. `compute` is given a way to any series' view at this time."""
        return self._run.backtest.fleet.compute(key, self.time, compute)

    def remember(self, key: Hashable, compute: Callable[[], Value], version: Hashable = None) -> Value:
        """Compute once for this series. Key or version must hold the time of whatever view `compute` reads.

        Only a key's latest version is kept.
        """
        return self._run.remember(key, compute, version)

    # Readings

    def power(self, start: int, stop: int) -> np.ndarray:
        run, first = self._run, self._run.series.readings.start
        known = self.known if self.known >= run.first_judged else self.start
        return window(run.power[self.start - first : max(known - first, 0)], self.start, start, stop)

    def silence(self, origins: np.ndarray) -> np.ndarray:
        """Return (origin,): for how many periods the meter had been silent, beyond the usual delay."""
        newest = self.grid.after(origins - self.settings.reading_delay) - 1
        last_seen = self._run.last_seen.take(newest - self._run.series.readings.start, mode="clip")
        return (newest - last_seen).clip(0)

    def run_in_start(self, time: int, length: int) -> int:
        """Return where a recursion starts that needs `length` µs of readings before `time`."""
        silent_days = int(self.silence(np.array([time]))[0]) // self.grid.per_day
        return max(self.start, self.grid.after(time - length - silent_days * DAY))

    def moved(self, start: int, stop: int) -> np.ndarray:
        """The switched load that a lens has taken out of `power`."""
        return np.zeros(stop - start, np.float32)

    @property
    def revision(self) -> Hashable:
        """Changes when a lens revises earlier readings. Those as recorded never change."""
        return None

    def training_power(self, start: int, stop: int) -> np.ndarray:
        """The readings, less excluded spans and logged switching with a day on each side."""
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

    @cached_property
    def events(self) -> list[Event]:
        """Logged switching that had begun. One still going on ends, for now, at this view's time."""
        return [
            Event(event.series_id, event.start, min(event.end, self.time), event.moved_power)
            for event in self._run.events
            if event.start <= self.time
        ]

    @property
    def capacity(self) -> float:
        """As known now. Never 0, so that it can scale a series that has always read 0."""
        capacity = self.remember(("capacity", self.known), lambda: self._run.series.capacity(self.known))
        return capacity if capacity > 0 else 1.0

    # Known in advance

    def _part(self, values: np.ndarray, start: int, stop: int) -> np.ndarray:
        first = self._run.weather.sky.start
        assert first <= start and stop <= self._run.weather.sky.stop
        return values[..., start - first : stop - first]

    def calendar(self, start: int, stop: int) -> Calendar:
        return Calendar(*(self._part(values, start, stop) for values in vars(self._run.calendar).values()))

    def periods(self, start: int, stop: int) -> np.ndarray:
        """The period of the local day, from 0."""
        return self.calendar(start, stop).minute // (self.grid.step // MINUTE)

    @property
    def has_sun(self) -> bool:
        return self._run.weather.sky.sun is not None

    def sun(self, name: str, start: int, stop: int) -> np.ndarray:
        """An attribute of `Sun`, such as "elevation"."""
        sky = self._run.weather.sky
        whole = self.remember(("sun", name, sky.stop), lambda: getattr(sky.sun, name).astype(np.float32))
        return self._part(whole, start, stop)

    # Weather

    @property
    def weather_columns(self) -> tuple[str, ...]:
        columns = self._run.weather.columns
        return (*columns, SOLAR) if self.has_sun and "irradiance" in columns else columns

    @property
    def member_count(self) -> int:
        return self._run.weather.member_count

    @property
    def has_control(self) -> bool:
        return self._run.weather.has_control

    @cached_property
    def settled(self) -> int:
        """Observed weather is known before this position."""
        return int(self._run.weather.settled(np.array([self.time]))[0])

    def observed(self, name: str, start: int, stop: int) -> np.ndarray:
        return self._history(self._run.weather.observed, self.settled, name, start, stop)

    def nowcast(self, name: str, start: int, stop: int) -> np.ndarray:
        """The weather of each usable reading, as best known when that reading arrived."""
        return self._history(self._run.weather.nowcast, self.known, name, start, stop)

    def _history(
        self, source: Callable[[str], np.ndarray], end: int, name: str, start: int, stop: int
    ) -> np.ndarray:
        sky = self._run.weather.sky
        if name == SOLAR:
            whole = self.remember((source, sky.stop), lambda: self._solar(source, sky.panel))
        else:
            whole = source(name)
        return window(whole[: max(end - sky.start, 0)], sky.start, start, stop)

    def _solar(self, weather: Callable[[str], np.ndarray], panel: np.ndarray) -> np.ndarray:
        irradiance = weather("irradiance")
        air = weather("temperature") if "temperature" in self.weather_columns else np.float32(np.nan)
        rows = [
            np.broadcast_to(part, irradiance.shape).reshape(-1, panel[0].size) for part in (irradiance, air)
        ]
        return solar_yield(
            *(np.require(part, requirements=["C", "W"]) for part in rows), *panel.reshape(2, -1)
        ).reshape(irradiance.shape)

    def paths(self, name: str, lattice: ForecastGrid) -> np.ndarray:
        """(origin, past + lead): each origin's expected weather, led in by the week before."""
        weather = self._run.weather

        def compute(part: ForecastGrid) -> np.ndarray:
            if name != SOLAR:
                return weather.paths(name, part)
            panel = part.spread(
                self._part(weather.sky.panel, part.start - weather.past, part.stop), weather.past
            )
            return self._solar(lambda column: self.paths(column, part), panel)

        return self.by_origin(("weather", name), lattice.origins, compute)

    def expected(self, name: str, lattice: ForecastGrid) -> np.ndarray:
        """(origin, lead): the ensemble mean."""
        return self.paths(name, lattice)[:, -lattice.leads :]

    def weather_skill(self, lattice: ForecastGrid) -> np.ndarray:
        self._check(lattice.origins)
        return self._run.weather.skill(lattice)

    def members(
        self, lattice: ForecastGrid, vary: Sequence[str], chosen: Sequence[int] | None = None
    ) -> dict[str, np.ndarray]:
        """(member, origin, lead) for each column of `vary` that the series has, and for the solar yield."""
        self._check(lattice.origins)
        weather = self._run.weather
        members = {
            name: weather.members(name, lattice, self.expected(name, lattice), chosen)
            for name in vary
            if name in weather.columns
        }
        if members and SOLAR in self.weather_columns:
            shape = next(iter(members.values())).shape
            panel = lattice.spread(self._part(weather.sky.panel, lattice.start, lattice.stop))
            members[SOLAR] = self._solar(
                lambda name: np.broadcast_to(
                    members[name] if name in members else self.expected(name, lattice), shape
                ),
                panel,
            )
        return members

    # Forecasts, by this origin or earlier ones

    def _check(self, origins: np.ndarray) -> None:
        if origins[-1] > self.time:
            raise ValueError("an arm asked about an origin in its future")

    def lattice(self, origins: np.ndarray) -> ForecastGrid:
        return self._run.lattice(origins)

    def by_origin(
        self,
        key: Hashable,
        origins: np.ndarray,
        compute: Callable[[ForecastGrid], np.ndarray],
        store: bool = False,
    ) -> np.ndarray:
        """Compute (..., origin, column) once for each origin. `store` suits what is small and dear."""
        self._check(origins)
        return self._run.by_origin(key, origins, compute, store)

    def fit_time(self, arm: Arm) -> int:
        return self._run.remember(
            ("fit time", arm.schedule, self.time),
            lambda: int(self._run.fit_times(arm, np.array([self.time]))[0]),
        )

    def fit(self, arm: Arm) -> Fit:
        """The arm's latest fit."""
        return self._run.fit(arm, self.fit_time(arm))

    def issued(self, arm: Arm, origins: np.ndarray) -> ForecastBatch:
        self._check(origins)
        return self._run.issued(arm, origins)

    def responses(self, arm: Arm, origins: np.ndarray, vary: tuple[str, ...]) -> np.ndarray | None:
        self._check(origins)
        return self._run.responses(arm, origins, vary)

    def practice(self, since: int) -> np.ndarray:
        """The study's daily origins from `since` to now, scored or not: what stages learn from."""
        return daily_origins(self.settings, max(since, self._run.first_origin), self.time)

    def practice_months(self, since: int) -> list[np.ndarray]:
        origins = self.practice(since)
        return [month.origins for month in self.lattice(origins).by_month()] if len(origins) else []

    def month_start(self, months_back: int = 0) -> int:
        return month_before(self.time // DAY, months_back)

    def actuals(self, lattice: ForecastGrid) -> np.ndarray:
        """(origin, lead): the readings that have since arrived, and may be learned from."""
        return lattice.spread(self.training_power(lattice.start, lattice.stop))

    def errors(self, arm: Arm, start: int) -> np.ndarray:
        """Over [start, known): each reading less its day-ahead forecast."""
        return self.power(start, self.known) - self.day_ahead(arm, start)

    def day_ahead(self, arm: Arm, start: int) -> np.ndarray:
        """Over [start, known): the centre from the last practice origin before each period."""
        out = np.full(max(self.known - start, 0), np.nan, np.float32)
        origins = self.practice(self.grid.time(start) - DAY)
        if len(origins):
            first = self.grid.after(origins)
            positions = np.arange(start, self.known)
            row = np.searchsorted(first, positions, "right") - 1
            lead = positions - first[row]
            covered = (row >= 0) & (lead < self.leads)
            short = min(self.leads, self.grid.per_day)
            centres = self.by_origin(
                ("day ahead", arm.key),
                origins,
                lambda part: self.issued(arm, part.origins).centre[:, :short].copy(),
                store=True,
            )
            out[covered] = centres[row[covered], lead[covered]]
        return out
