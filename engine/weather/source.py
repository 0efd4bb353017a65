"""One series' weather: as observed, as estimated when each reading came, and as forecast at each origin."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np

from gridbench.engine.core.clock import window
from gridbench.engine.core.forecast_grid import ForecastGrid
from gridbench.engine.study.model import Observations
from gridbench.engine.study.settings import DEFAULT_HORIZON, StudySettings
from gridbench.engine.weather.analogues import MEMBERS, Analogues
from gridbench.engine.weather.calibration import CalibratedRuns
from gridbench.engine.weather.upsampling import LONGEST_GAP, Sky, observed_on_grid
from gridbench.kernels.weather import runs_on_grid

PAST_DAYS = 7  # a forecast path starts this long before its origin, for trailing means


class WeatherSource:
    """Holds the future too: arms reach it only through the as-of view. Arrays span the sky, as float32."""

    def __init__(
        self,
        observations: Observations | None,
        runs: CalibratedRuns | None,
        sky: Sky,
        settings: StudySettings,
    ) -> None:
        self.sky, self._settings, self._observations = sky, settings, observations
        self.hindsight = settings.weather == "hindsight" and observations is not None
        self._runs = None if self.hindsight else runs
        self.columns: tuple[str, ...] = tuple(
            observations.columns if observations else runs.means if runs else ()
        )
        self.past = PAST_DAYS * sky.grid.per_day
        self.observed: Callable[[str], np.ndarray] = cache(self._observed)
        self.nowcast: Callable[[str], np.ndarray] = cache(self._nowcast)
        self._analogues: Callable[[str], Analogues] = cache(self._build_analogues)

    @property
    def member_count(self) -> int:
        return 1 if self.hindsight else self._runs.member_count if self._runs else MEMBERS

    @property
    def has_control(self) -> bool:
        """Only a weather run has an unperturbed member. Each member made from the past is some other year."""
        return self._runs is not None

    def settled(self, times: np.ndarray) -> np.ndarray:
        """At each time, `observed` is known before this position. Upsampling looks one stamp ahead."""
        if self.hindsight:
            return np.full(len(times), self.sky.stop)
        if self._observations is None:
            return self.sky.grid.after(times - self._settings.reading_delay)
        return self._last_observed(times, stamps_back=1) + 1

    def _last_observed(self, times: np.ndarray, stamps_back: int = 0) -> np.ndarray:
        assert self._observations is not None
        stamps = self._observations.times
        count = np.searchsorted(stamps, times - self._settings.weather_delay, "right") - stamps_back
        return self._last_positions.take(count, mode="clip")

    @cached_property
    def _last_positions(self) -> np.ndarray:
        """By the number of stamps that are known, the last position that they reach."""
        assert self._observations is not None
        return np.concatenate(([self.sky.start], self.sky.grid.after(self._observations.times))) - 1

    def _observed(self, name: str) -> np.ndarray:
        if self._observations is None:
            return self.nowcast(name)
        return observed_on_grid(self._observations, name, self.sky)

    def _build_analogues(self, name: str) -> Analogues:
        assert self._observations is not None
        settings = self._settings
        reach = (settings.horizon or DEFAULT_HORIZON) + settings.weather_delay
        unsmoothed = observed_on_grid(self._observations, name, self.sky, smooth=False)
        return Analogues(name, unsmoothed, self.sky, reach + max(LONGEST_GAP, self._observations.step))

    def _latest_runs(self, times: np.ndarray) -> np.ndarray:
        """−1 before the first is usable."""
        assert self._runs is not None
        return np.searchsorted(self._runs.run_times, times - self._settings.run_delay, "right") - 1

    def _fill_from_runs(
        self,
        name: str,
        runs: np.ndarray,
        values: np.ndarray,
        starts: np.ndarray,
        lengths: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """Write spans of (run, member, lead) end to end into out (member, ...). Run −1 writes nothing."""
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

    def _nowcast(self, name: str) -> np.ndarray:
        """The best estimate of each period's weather at the moment when its reading became usable."""
        if self.hindsight:
            return self.observed(name)
        sky, settings = self.sky, self._settings
        positions = np.arange(sky.start, sky.stop)
        arrivals = sky.grid.time(positions) + settings.reading_delay
        out = np.full(len(positions), np.nan, np.float32)
        prompt = self._observations is not None and settings.weather_delay <= settings.reading_delay
        if self._runs is not None and name in self._runs.means and not prompt:
            # A period takes the latest run that had begun before it, and was usable with its reading.
            wait = max(settings.run_delay - settings.reading_delay, 1)
            cuts = sky.grid.after(self._runs.run_times + wait - 1).clip(sky.start, sky.stop)
            runs, lengths = np.arange(len(cuts)), np.diff(cuts, append=sky.stop)
            means = self._runs.means[name][:, None]
            self._fill_from_runs(name, runs, means, cuts, lengths, out[None, cuts[0] - sky.start :])
        if self._observations is not None:
            missing = np.isnan(out)
            last = self._last_observed(arrivals[missing])
            out[missing] = self._analogues(name).mean(positions[missing], last)
        return out

    def paths(self, name: str, lattice: ForecastGrid) -> np.ndarray:
        """(origin, past + lead): the ensemble mean, led in by the best knowledge of the days before."""
        start, stop = lattice.start - self.past, lattice.stop
        observed = lattice.spread(window(self.observed(name), self.sky.start, start, stop), self.past)
        if self.hindsight:
            return observed
        positions = lattice.first[:, None] + np.arange(-self.past, lattice.leads)
        paths = lattice.spread(window(self.nowcast(name), self.sky.start, start, stop), self.past)
        paths[positions >= lattice.known[:, None]] = np.nan
        if self._runs is not None and name in self._runs.means:
            runs = self._latest_runs(lattice.origins)
            means, lengths = self._runs.means[name][runs, None], np.full(len(runs), paths.shape[1])
            self._fill_from_runs(name, runs, means, positions[:, 0], lengths, paths[None])
            last = self._last_observed(lattice.origins) if self._observations else None
        else:
            last = self._last_observed(lattice.origins)
            paths[positions > last[:, None]] = np.nan  # the origin may know more than the nowcast did
        settled = positions < self.settled(lattice.origins)[:, None]
        np.copyto(paths, observed, where=settled & np.isfinite(observed))
        if last is not None and len(missing := np.flatnonzero(np.isnan(paths))):
            paths.put(
                missing, self._analogues(name).mean(positions.take(missing), last[missing // paths.shape[1]])
            )
        return paths

    def members(
        self, name: str, lattice: ForecastGrid, mean: np.ndarray, chosen: Sequence[int] | None
    ) -> np.ndarray:
        """(member, origin, lead), given the mean's (origin, lead). A missing member takes the mean."""
        picked = np.arange(self.member_count) if chosen is None else np.array(chosen)
        out = np.empty((len(picked), *lattice.shape), np.float32)
        out[:] = mean
        reached = np.zeros(len(lattice.origins), bool)
        if self._runs is not None and name in self._runs.means:
            runs, lengths = self._latest_runs(lattice.origins), np.full(len(reached), lattice.leads)
            self._fill_from_runs(
                name, runs, self._runs.members(name, runs)[:, picked], lattice.first, lengths, out
            )
            ends = self._runs.run_times[runs] + self._runs.leads[-1]
            reached = (runs >= 0) & (ends >= self.sky.grid.time(lattice.first))
        if self._observations is not None and not self.hindsight:
            last = self._last_observed(lattice.origins)
            for row in np.flatnonzero(~reached):
                first = int(lattice.first[row])
                analogues = self._analogues(name).members(first, first + lattice.leads, int(last[row]))
                np.copyto(
                    out[:, row], analogues[picked % MEMBERS], where=np.isfinite(analogues[picked % MEMBERS])
                )
        return out
