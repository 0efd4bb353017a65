"""Runs arms over origins, a series at a time, handing each only what was known."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from gridbench.engine.backtest import tracing
from gridbench.engine.backtest.arm import Arm, Fit, TooLittleHistory
from gridbench.engine.backtest.fleet import Fleet
from gridbench.engine.backtest.input_digests import InputDigests
from gridbench.engine.backtest.kept import SeriesStore, settings_digest
from gridbench.engine.backtest.memory import Arrays, OriginCache, SharedCache
from gridbench.engine.backtest.origins import first_day, refit_times
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, MINUTE
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.forecast_grid import ForecastBatch, ForecastGrid
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.core.settings import show_duration
from gridbench.engine.store.bundles import storable
from gridbench.engine.store.folder import Store, Tally
from gridbench.engine.study.calendar import Calendar, calendar
from gridbench.engine.study.extent import reading_span
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Series
from gridbench.engine.study.settings import DEFAULT_HORIZON
from gridbench.engine.weather.analogues import YEARS
from gridbench.engine.weather.calibration import CalibratedRuns
from gridbench.engine.weather.source import WeatherSource
from gridbench.engine.weather.upsampling import Sky

Value = TypeVar("Value")
STEPS = (15 * MINUTE, 30 * MINUTE, 60 * MINUTE)
LONGEST_HORIZON = 366 * DAY
TOO_SHORT = "too little history"
_STALEST = 366 * DAY  # no forecast is made this long after a series' last reading
_ORIGINS_AT_ONCE = 32
_CACHE_BYTES = 256 << 20
_PEER_CACHE_BYTES = 16 << 20
_SPAN_DAYS = 64  # spans end at multiples of this, so that series share their calendar and sun


class Backtest:
    """What the tasks of one run share. Safe to use from several threads."""

    def __init__(self, study: Study, levels: Sequence[float], store: Store | None = None) -> None:
        if (horizon := study.settings.horizon or DEFAULT_HORIZON) > LONGEST_HORIZON:
            raise InputError(
                f"gridbench.toml: study.horizon: {show_duration(horizon)} is over the limit for models, "
                f"{show_duration(LONGEST_HORIZON)}; shorten it, or score only files of forecasts"
            )
        self._study, self.levels, self._store = study, np.array(levels, np.float64), store
        self._known = InputDigests(study, lambda: self._first_day)
        self._settings = settings_digest(study.settings, levels)
        self._sites = SharedCache(limit=4)
        self.fleet = Fleet(lambda series_id: SeriesRun(self, series_id, _PEER_CACHE_BYTES))

    def series(self, series_id: str) -> "SeriesRun":
        return SeriesRun(self, series_id)

    @property
    def study(self) -> Study:
        """Work that looks here depends on the list of series, their groups and their links."""
        tracing.note([tracing.LAYOUT])
        return self._study

    @property
    def first_day(self) -> int:
        tracing.note([tracing.FIRST_DAY])
        return self._first_day

    @cached_property
    def _first_day(self) -> int:
        return first_day(self._study.settings, reading_span(self._study))

    def kept(self, series: Series, tally: Tally) -> SeriesStore | None:
        return SeriesStore(self._store, self._known, series, self._settings, tally) if self._store else None

    def weather_runs(self, site: str | None) -> CalibratedRuns | None:
        study = self._study
        if site is None or site not in study.weather_runs:
            return None
        return self._sites.get(
            site, lambda: CalibratedRuns(study.weather_runs[site], study.weather.get(site), study.settings)
        )


class SeriesRun:
    """One task's work on one series. Arms that share a stage compute it once here."""

    def __init__(self, backtest: Backtest, series_id: str, cache_bytes: int = _CACHE_BYTES) -> None:
        self._study = study = backtest._study  # its own rows alone, which every key covers
        self.backtest, self.settings, self.levels = backtest, study.settings, backtest.levels
        self.series, self.tally = study.series(series_id), Tally()
        self.kept = backtest.kept(self.series, self.tally)
        readings = self.series.readings
        self.grid = readings.grid
        if self.grid.step not in STEPS:
            raise InputError(
                f"power: series {series_id!r} has a reading every {show_duration(self.grid.step)}, "
                "but built-in arms need a step of 15, 30 or 60 minutes; "
                "set step under [study], or score only files of forecasts"
            )
        self.horizon = self.settings.horizon or DEFAULT_HORIZON
        self.leads = -(-self.horizon // self.grid.step)
        self.power = self.series.trusted.astype(np.float32)
        # For each position, the latest at or before it that has a reading.
        self.last_seen = readings.start + np.maximum.accumulate(
            np.arange(len(self.power)) * np.isfinite(self.power)
        )
        self.start, self.stop = int(self.series.spells[0, 0]), int(self.series.spells[-1, 1])
        self.first_judged = readings.start + self.series.screening.first_judged
        self.events = [event for event in study.events if event.series_id == series_id]
        self.born = self.grid.time(self.start - 1) + self.settings.reading_delay
        self.first_origin = self.grid.time(self.first_judged - 1) + self.settings.reading_delay
        self.cache = OriginCache(cache_bytes)
        self._memory: dict[Hashable, tuple[Any, tracing.Reads, Hashable]] = {}
        self._reach = self.grid.time(self.stop) + 2 * DAY

    def close(self) -> str | None:
        """Store the new work, and give why that failed if it did. The run cannot be used again."""
        unsaved = self.kept.save() if self.kept else None
        # These refer to themselves, and the garbage collector would let hundreds of series pile up.
        for holder in (vars(self).get("weather"), self):
            if holder is not None:
                vars(holder).clear()
        return unsaved

    def view(self, time: int) -> View:
        tracing.note([tracing.SERIES + self.series.meter.id])
        if time > self._reach:
            self._reach = time + _SPAN_DAYS * DAY
            for stale in ("weather", "calendar"):
                self.__dict__.pop(stale, None)
        return View(self, int(time))

    @cached_property
    def weather(self) -> WeatherSource:
        meter, grid = self.series.meter, self.grid
        observations = self._study.weather.get(meter.site_id) if meter.site_id else None
        hindsight = self.settings.weather == "hindsight" and observations is not None
        since = grid.time(self.start)
        if observations is not None and not hindsight:
            since = min(since, max(int(observations.times[0]), since - YEARS * 366 * DAY))
        block = _SPAN_DAYS * grid.per_day
        start, stop = (
            grid.after(since) // block - 1,
            grid.after(self._reach + self.horizon + DAY) // block + 1,
        )
        sky = Sky(grid, start * block, stop * block, meter.latitude, meter.longitude)
        return WeatherSource(observations, self.backtest.weather_runs(meter.site_id), sky, self.settings)

    @cached_property
    def calendar(self) -> Calendar:
        return calendar(self.grid, self.weather.sky.start, self.weather.sky.stop, self.settings.timezone)

    def lattice(self, origins: np.ndarray) -> ForecastGrid:
        return ForecastGrid(self.grid, origins, self.leads, self.settings.reading_delay)

    def remember(self, key: Hashable, compute: Callable[[], Value], version: Hashable = None) -> Value:
        held = self._memory.get(key)
        if held is None or held[2] != version:
            held = self._memory[key] = (*tracing.with_reads(compute), version)
        tracing.note(held[1])
        value: Value = held[0]
        return value

    def by_origin(
        self, key: Hashable, origins: np.ndarray, compute: Callable[[ForecastGrid], np.ndarray], store: bool
    ) -> np.ndarray:
        def fresh(part: np.ndarray) -> np.ndarray:
            return compute(self.lattice(part))

        find = partial(self.kept.by_origin, repr(key), fresh) if store and self.kept else fresh
        return self.cache.get(key, origins, lambda part: [(part, {"": find(part)})])[""]

    def fit_times(self, arm: Arm, origins: np.ndarray) -> np.ndarray:
        single = self.backtest.first_day if arm.schedule == "once" else None
        return refit_times(arm.schedule, origins, single, self.born)

    def fit(self, arm: Arm, time: int) -> Fit:
        def compute() -> Fit | None:
            try:
                fit = arm.fit(self.view(time))
            except TooLittleHistory:
                self.tally["computed", "fits"] += 1
                return None
            self.tally["computed", "fits"] += bool(fit)
            # Laid out as it would be after storing, since a product's rounding can follow the layout.
            return {name: np.asarray(each, order="C") for name, each in fit.items()} if storable(fit) else fit

        kept = self.kept
        fit = self.remember(
            ("fit", arm.key, time), partial(kept.fit, arm, time, compute) if kept else compute
        )
        if fit is None:
            raise TooLittleHistory
        return fit

    def _batches(self, arm: Arm, origins: np.ndarray) -> Iterator[tuple[View, ForecastGrid]]:
        for group in np.split(origins, np.flatnonzero(np.diff(self.fit_times(arm, origins))) + 1):
            for start in range(0, len(group), _ORIGINS_AT_ONCE):
                part = group[start : start + _ORIGINS_AT_ONCE]
                yield self.view(part[-1]), self.lattice(part)

    def issued(self, arm: Arm, origins: np.ndarray) -> ForecastBatch:
        def compute(missing: np.ndarray) -> Iterator[tuple[np.ndarray, Arrays]]:
            for view, lattice in self._batches(arm, missing):
                try:
                    issue = arm.predict(view, lattice)
                except TooLittleHistory:
                    blank = np.full(lattice.shape, np.nan, np.float32)
                    issue = ForecastBatch(
                        blank, np.tile(blank, (len(self.levels), 1, 1)) if arm.gives_quantiles else None
                    )
                yield lattice.origins, issue.arrays()

        return ForecastBatch.of(self.cache.get(arm.key, origins, compute))

    def responses(self, arm: Arm, origins: np.ndarray, vary: tuple[str, ...]) -> np.ndarray | None:
        """Not cached: they are 51 times the size of a forecast."""
        parts: list[np.ndarray | None] = []
        batches = list(self._batches(arm, origins))
        for view, lattice in batches:
            try:
                parts.append(arm.respond(view, lattice, vary))
            except TooLittleHistory:
                parts.append(None)
        if len(parts) == 1 or all(part is None for part in parts):
            return parts[0]
        filled = [
            np.zeros((view.member_count, *lattice.shape), np.float32) if part is None else part
            for part, (view, lattice) in zip(parts, batches, strict=True)
        ]
        return np.concatenate(filled, axis=1)

    def servable(self, origins: np.ndarray) -> np.ndarray:
        return (origins >= self.first_origin) & (origins <= self.grid.time(self.stop) + _STALEST)

    def forecast(self, arm: Arm, origins: np.ndarray) -> Forecast:
        """`origins` increase. Those with too little history have no rows, and are counted in `left_out`."""
        origins = np.asarray(origins, np.int64)
        first = self.grid.after(origins)
        length = self.grid.after(origins + self.horizon) - first
        kept = self.servable(origins) & (length > 0)
        arrays = {"quantiles": np.empty((len(self.levels), 0), np.float32)}
        if kept.any():
            arrays = self.issued(arm, origins[kept]).arrays()
            made = np.isfinite(arrays.pop("centre")).any(axis=1)
            rows = np.reshape(made, (-1, 1)) & (np.arange(self.leads) < length[kept, None])
            whole = rows.all()
            arrays = {
                name: array.reshape(*array.shape[:-2], -1)
                if whole
                else np.ascontiguousarray(array[..., rows])
                for name, array in arrays.items()
            }
            kept[kept] = made
        served = Rows(origins[kept], first[kept], length[kept])
        return Forecast(
            served, arrays.pop("quantiles"), left_out=self.left_out(origins, served), extras=arrays
        )

    def left_out(self, origins: np.ndarray, served: Rows) -> dict[str, int]:
        lost = int((self.grid.after(origins + self.horizon) - self.grid.after(origins)).sum()) - len(served)
        return {TOO_SHORT: lost} if lost else {}

    def expected(self, name: str, rows: Rows) -> np.ndarray | None:
        """(row,) the ensemble mean of a weather column, or None where the series lacks it."""
        if name not in self.weather.columns:
            return None
        out = np.full(len(rows), np.nan, np.float32)
        origins = np.unique(rows.origin)
        origins = origins[self.servable(origins)]
        if len(origins):
            expected = self.view(origins[-1]).expected(name, self.lattice(origins))
            row = np.repeat(np.searchsorted(origins, rows.origin), rows.length)
            lead = rows.positions() - np.repeat(self.grid.after(rows.origin), rows.length)
            covered = np.repeat(self.servable(rows.origin), rows.length) & (lead < self.leads)
            out[covered] = expected[row[covered], lead[covered]]
        return out
