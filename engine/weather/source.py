"""One series' weather: as observed, as estimated when each reading came, and as forecast at each origin.

Each falls back on the best that there is: observations, then weather runs, then analogues from past days.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gridbench.engine.core.clock import DAY, window
from gridbench.engine.core.forecast_grid import ForecastGrid
from gridbench.engine.study.model import Observations
from gridbench.engine.study.settings import DEFAULT_HORIZON, StudySettings
from gridbench.engine.weather.analogues import MEMBERS, Analogues
from gridbench.engine.weather.calibration import CalibratedRuns
from gridbench.engine.weather.upsampling import LONGEST_GAP, Sky, observed_on_grid
from gridbench.engine.weather.wind import COMPONENTS, DIRECTION, direction, with_components
from gridbench.kernels.internal.weather import runs_on_grid, solar_yield

SOLAR = "solar"  # a derived weather column: the output of a unit of solar capacity
DERIVED = (SOLAR, DIRECTION)
PAST_DAYS = 7  # a forecast path starts this long before its origin, for trailing means
# Roughly how fast each kind of information about the weather loses its skill.
_RUN_SKILL_TIME, _OBSERVATION_SKILL_TIME = 7 * DAY, 3 * DAY

Value = TypeVar("Value")


class WeatherSource:
    """It holds the future too, so arms reach it only through a `View`.

    Arrays of one column are (position,) float32 over the sky's span, and NaN where nothing is known.
    """

    def __init__(
        self,
        observations: Observations | None,
        runs: CalibratedRuns | None,
        sky: Sky,
        settings: StudySettings,
    ) -> None:
        observations = observations and with_components(observations)
        self.sky, self._settings, self._observations, self._runs = sky, settings, observations, runs
        self.hindsight = settings.weather == "hindsight" and observations is not None
        self._observed_columns = tuple(observations.columns if observations else ())
        self._run_columns = tuple(runs.means if runs else ())
        given = (*self._observed_columns, *self._run_columns)
        self.columns = tuple(dict.fromkeys(DIRECTION if name in COMPONENTS else name for name in given))
        if sky.latitude is not None and "irradiance" in self.columns:
            self.columns += (SOLAR,)
        self.past = PAST_DAYS * sky.grid.per_day
        self._computed: dict[tuple[object, ...], Any] = {}
        # A gap in the record is filled with what was known this long after it.
        self._record_delay = settings.reading_delay
        if observations is not None:
            self._record_delay = min(settings.reading_delay, settings.weather_delay)

    @property
    def member_count(self) -> int:
        return 1 if self.hindsight else self._runs.member_count if self._runs else MEMBERS

    @property
    def has_control(self) -> bool:
        """Only a weather run has an unperturbed member. Each analogue is some other day."""
        return self._runs is not None and not self.hindsight

    def observed(self, name: str) -> np.ndarray:
        """Return the record that models train on: observations, with estimates where there are none."""
        return self._once(WeatherSource._record, name)

    def nowcast(self, name: str) -> np.ndarray:
        """Return the best estimate of each period's weather at the moment when its reading became usable."""
        if self.hindsight:
            return self.observed(name)
        if name in DERIVED:
            return self._once(WeatherSource._derived_nowcast, name)
        return self._once(WeatherSource._estimate, name, self._settings.reading_delay)

    def sun(self, name: str) -> np.ndarray:
        """Return an attribute of `Sun`."""
        return self._once(WeatherSource._sun, name)

    def derive(
        self, name: str, weather: Callable[[str], np.ndarray], rows: ForecastGrid | None = None, past: int = 0
    ) -> np.ndarray:
        """Make a `DERIVED` column from others, given over the sky's span or as (..., origin, past + lead)."""
        if name == DIRECTION:
            return direction(weather)
        panel = self.sky.panel
        if rows is not None:
            panel = rows.spread(panel[:, self.sky.span(rows.start - past, rows.stop)], past)
        irradiance = weather("irradiance")
        air = weather("temperature") if "temperature" in self.columns else np.float32(np.nan)
        lines = [
            np.broadcast_to(part, irradiance.shape).reshape(-1, panel[0].size) for part in (irradiance, air)
        ]
        lines = [np.require(line, requirements=["C", "W"]) for line in lines]
        return solar_yield(*lines, *panel.reshape(2, -1)).reshape(irradiance.shape)

    def settled(self, times: np.ndarray) -> np.ndarray:
        """Return, for each time, the position before which `observed` is final."""
        if self.hindsight:
            return self.sky.grid.after(times - self._settings.reading_delay)
        return self._last_recorded(times, stamps_back=1) + 1  # upsampling looks one stamp ahead

    def paths(self, name: str, grid: ForecastGrid) -> np.ndarray:
        """Return (origin, past + lead): the ensemble mean, led in by what is known of the days before."""

        def by_origin(values: np.ndarray) -> np.ndarray:
            return grid.spread(window(values, self.sky.start, grid.start - self.past, grid.stop), self.past)

        measured = by_origin(self._once(WeatherSource._measured, name, True))
        if self.hindsight and np.isfinite(measured).all():
            return measured
        positions = grid.first[:, None] + np.arange(-self.past, grid.leads)
        last = self._last_recorded(grid.origins)
        paths = by_origin(self.nowcast(name))
        paths[positions >= grid.cutoffs[:, None]] = np.nan
        if name in self._run_columns:
            assert self._runs is not None
            runs = self._latest_runs(grid.origins)
            means, lengths = self._runs.means[name][runs, None], np.full(len(runs), paths.shape[1])
            self._fill_from_runs(name, runs, means, positions[:, 0], lengths, paths[None])
        else:
            paths[positions > last[:, None]] = np.nan  # the origin may know more than the nowcast did
        usable = self.hindsight or positions < self.settled(grid.origins)[:, None]
        np.copyto(paths, measured, where=usable & np.isfinite(measured))
        if len(missing := np.flatnonzero(np.isnan(paths))):
            analogues = self._once(WeatherSource._analogues, name)
            paths.put(missing, analogues.mean(positions.take(missing), last[missing // paths.shape[1]]))
        return paths

    def members(
        self, name: str, grid: ForecastGrid, mean: np.ndarray, chosen: Sequence[int] | None
    ) -> np.ndarray:
        """Return (member, origin, lead), given the (origin, lead) mean. A missing member takes the mean."""
        picked = np.arange(self.member_count) if chosen is None else np.array(chosen)
        out = np.empty((len(picked), *grid.shape), np.float32)
        out[:] = mean
        if self.hindsight:
            return out
        reached = np.zeros(len(grid.origins), bool)
        if name in self._run_columns:
            assert self._runs is not None
            runs, lengths = self._latest_runs(grid.origins), np.full(len(reached), grid.leads)
            values = self._runs.members(name, runs)[:, picked]
            self._fill_from_runs(name, runs, values, grid.first, lengths, out)
            reached = (runs >= 0) & (self._runs.ends[runs] >= self.sky.grid.time(grid.first))
        last = self._last_recorded(grid.origins)
        for row in np.flatnonzero(~reached):
            first, analogues = int(grid.first[row]), self._once(WeatherSource._analogues, name)
            replayed = analogues.members(first, first + grid.leads, int(last[row]))[picked % MEMBERS]
            np.copyto(out[:, row], replayed, where=np.isfinite(replayed))
        return out

    def skill(self, grid: ForecastGrid) -> np.ndarray:
        """Return (origin, lead): roughly how much is known of the weather, from 0 for its normal to 1."""
        skill, step = np.zeros(grid.shape, np.float32), self.sky.grid.step
        first, ahead = self.sky.grid.time(grid.first), np.arange(grid.leads) * step

        def decayed(since: np.ndarray, exists: np.ndarray, time: int) -> np.ndarray:
            at_first = exists * np.exp((since - first).clip(None, 0) / time)
            return np.outer(at_first.astype(np.float32), np.exp(-ahead / time).astype(np.float32))

        if self._observations is not None and len(stamps := self._observed_stamps):
            count = np.searchsorted(stamps, grid.origins - self._settings.weather_delay, "right")
            skill = decayed(stamps[count - 1], count > 0, _OBSERVATION_SKILL_TIME)
        if self._runs is not None:
            runs = self._latest_runs(grid.origins)
            of_run = decayed(self._runs.run_times[runs], runs >= 0, _RUN_SKILL_TIME)
            np.maximum(skill, of_run * (ahead <= (self._runs.ends[runs] - first)[:, None]), out=skill)
        if self.hindsight:
            measured = self._once(WeatherSource._measured, self._observed_columns[0], True)
            skill[np.isfinite(measured[grid.positions - self.sky.start])] = 1
        return skill

    def _once(self, method: Callable[..., Value], *arguments: object) -> Value:
        if (method, *arguments) not in self._computed:
            self._computed[method, *arguments] = method(self, *arguments)
        value: Value = self._computed[method, *arguments]
        return value

    @cached_property
    def _observed_stamps(self) -> np.ndarray:
        """The stamps that hold a value, since a feed that has failed may go on sending blanks."""
        assert self._observations is not None
        return self._observations.times[np.isfinite(self._observations.columns[self._observed_columns[0]])]

    def _last_recorded(self, times: np.ndarray, stamps_back: int = 0) -> np.ndarray:
        """Return, for each time, the last position whose observation has arrived or been given up on."""
        grid = self.sky.grid
        if self._observations is None:
            return grid.after(times - self._record_delay) - 1
        stamps, times = self._observations.times, times - self._settings.weather_delay
        count = np.searchsorted(stamps, times, "right") - stamps_back
        given_up = times - max(LONGEST_GAP, 2 * self._observations.step) - grid.step
        latest = np.where(count > 0, stamps.take(count - 1, mode="clip"), given_up)
        return grid.after(np.maximum(latest, given_up)) - 1

    def _latest_runs(self, times: np.ndarray) -> np.ndarray:
        """Return the index of the latest usable run at each time, or −1 before the first."""
        assert self._runs is not None
        return np.searchsorted(self._runs.run_times, times - self._settings.run_delay, "right") - 1

    def _measured(self, name: str, smooth: bool) -> np.ndarray:
        if self._observations is None or name not in self._observed_columns:
            return np.full(self.sky.stop - self.sky.start, np.nan, np.float32)
        return observed_on_grid(self._observations, name, self.sky, smooth)

    def _from_runs(self, name: str, delay: int) -> np.ndarray:
        """Give each period the latest run that had begun before it, and was usable `delay` after it."""
        sky = self.sky
        out = np.full(sky.stop - sky.start, np.nan, np.float32)
        if self._runs is not None and name in self._run_columns:
            wait = max(self._settings.run_delay - delay, 1)
            cuts = sky.grid.after(self._runs.run_times + wait - 1).clip(sky.start, sky.stop)
            runs, lengths = np.arange(len(cuts)), np.diff(cuts, append=sky.stop)
            means = self._runs.means[name][:, None]
            self._fill_from_runs(name, runs, means, cuts, lengths, out[None, cuts[0] - sky.start :])
        return out

    def _analogues(self, name: str) -> Analogues:
        record, wait = self._measured(name, smooth=False), self._record_delay
        np.copyto(record, self._once(WeatherSource._from_runs, name, wait), where=np.isnan(record))
        if self._observations is not None:
            wait = self._settings.weather_delay + max(LONGEST_GAP, self._observations.step)
        return Analogues(name, record, self.sky, (self._settings.horizon or DEFAULT_HORIZON) + wait)

    def _estimate(self, name: str, delay: int) -> np.ndarray:
        """Estimate each period's weather from what was known `delay` after it."""
        positions = np.arange(self.sky.start, self.sky.stop)
        out = self._once(WeatherSource._from_runs, name, delay).copy()
        wanted, last = np.isnan(out), self._once(WeatherSource._last_recorded_after, delay)
        if self._observations is not None and self._settings.weather_delay <= delay:
            # Observations come with the readings, so a run is used only while they are overdue.
            wanted |= (positions - last) * self.sky.grid.step <= self._observations.step
        out[wanted] = self._once(WeatherSource._analogues, name).mean(positions[wanted], last[wanted])
        return out

    def _last_recorded_after(self, delay: int) -> np.ndarray:
        return self._last_recorded(self.sky.grid.times(self.sky.start, self.sky.stop) + delay)

    def _sun(self, name: str) -> np.ndarray:
        values: np.ndarray = getattr(self.sky.sun, name)
        return values.astype(np.float32)

    def _derived_nowcast(self, name: str) -> np.ndarray:
        return self.derive(name, self.nowcast)

    def _record(self, name: str) -> np.ndarray:
        if name in DERIVED:
            return self.derive(name, self.observed)
        measured = self._once(WeatherSource._measured, name, True)
        estimated = self._once(WeatherSource._estimate, name, self._record_delay)
        return np.where(np.isnan(measured), estimated, measured)

    def _fill_from_runs(
        self,
        name: str,
        runs: np.ndarray,
        values: np.ndarray,
        starts: np.ndarray,
        lengths: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """Write spans of (run, member, lead) values end to end into (member, ...). Run −1 writes nothing."""
        assert self._runs is not None
        archive, sky = self._runs, self.sky
        runs_on_grid(
            archive.run_times[runs, None] + archive.leads - sky.grid.time(sky.start),
            archive.steps[runs] * (archive.present[runs] & (runs >= 0)[:, None]),
            np.ascontiguousarray(values, np.float32),
            np.column_stack((starts - sky.start, lengths, np.cumsum(lengths) - lengths)),
            sky.grid.step,
            sky.clear if name == "irradiance" else sky.clear[:0],
            out.reshape(len(out), -1),
        )
