"""A site's weather runs, corrected by how earlier runs compared with what was then observed."""

from functools import cached_property

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR, MINUTE, month_number
from gridbench.engine.core.forecast_grid import LEAD_BAND_ENDS, LEAD_BANDS
from gridbench.engine.core.tasks.shared_cache import SharedCache
from gridbench.engine.core.zones import local_time
from gridbench.engine.study.calendar import HOUR_BAND_STARTS, hour_band
from gridbench.engine.study.model import Observations, Study, WeatherRuns
from gridbench.engine.study.settings import StudySettings
from gridbench.engine.weather.upsampling import LONGEST_GAP
from gridbench.engine.weather.wind import with_components
from gridbench.kernels.internal.weather import interpolate

_SITES_KEPT = 4
_FEWEST_HALF_HOURS = 200  # of pairs, before a cell's correction is trusted
_CELLS = 4 * LEAD_BANDS * len(HOUR_BAND_STARTS)


class CalibratedRuns:
    """Corrections are by season, lead band and hour band. A month's runs use only errors known before it."""

    def __init__(self, runs: WeatherRuns, observations: Observations | None, settings: StudySettings) -> None:
        runs, observations = with_components(runs), observations and with_components(observations)
        self.run_times, self.leads, self._raw = runs.run_times, runs.leads, runs.columns
        self._observations, self._settings = observations, settings
        self._times = runs.run_times[:, None] + runs.leads
        raw_means = {name: _member_mean(values) for name, values in runs.columns.items()}
        self.present = np.any([np.isfinite(mean) for mean in raw_means.values()], axis=0)  # (run, lead)
        # A run may lack leads that others have, and its steps are then longer.
        reached = np.maximum.accumulate(np.where(self.present, runs.leads, -1), axis=1)
        self.ends = runs.run_times + reached[:, -1]  # (run,) the last time for which each has a value
        first_step = runs.leads[1] - runs.leads[0] if len(runs.leads) > 1 else HOUR
        self.steps = np.full(self._times.shape, first_step)
        self.steps[:, 1:] = np.where(
            reached[:, :-1] < 0, np.diff(runs.leads), runs.leads[1:] - reached[:, :-1]
        )
        self._corrections = {name: self._correction(name, mean) for name, mean in raw_means.items()}
        self.means = {name: self._corrected(name, mean, slice(None)) for name, mean in raw_means.items()}

    @property
    def member_count(self) -> int:
        return next(iter(self._raw.values())).shape[2]

    def members(self, name: str, runs: np.ndarray) -> np.ndarray:
        """Return (run, member, lead) for the runs with these indices."""
        return self._corrected(name, self._raw[name][runs].transpose(2, 0, 1), runs).transpose(1, 0, 2)

    def _corrected(self, name: str, values: np.ndarray, runs: np.ndarray | slice) -> np.ndarray:
        correction = self._corrections[name][runs]
        return values * correction if name == "irradiance" else values + correction

    @cached_property
    def _cells(self) -> np.ndarray:
        local = local_time(self._times.ravel(), self._settings.timezone).reshape(self._times.shape)
        season = (month_number(local) + 1) % 12 // 3
        lead_band = np.searchsorted(LEAD_BAND_ENDS, self.leads)
        return (season * LEAD_BANDS + lead_band) * len(HOUR_BAND_STARTS) + hour_band(
            (local - 1) % DAY // MINUTE
        )

    def _correction(self, name: str, forecast: np.ndarray) -> np.ndarray:
        """Return (run, lead): a factor for irradiance, and a shift for any other column."""
        neutral = np.float32(name == "irradiance")
        observations, settings = self._observations, self._settings
        if observations is None or name not in observations.columns:
            return np.full(forecast.shape, neutral)
        observed = self._observed(observations, name)
        wait = max(settings.weather_delay + max(LONGEST_GAP, observations.step), settings.run_delay)
        run_month = month_number(self.run_times)
        months = int(run_month[-1] - run_month[0]) + 1
        usable_from = month_number(self._times + wait) + 1 - run_month[0]
        paired = np.isfinite(observed + forecast) & (usable_from < months)
        bins = (usable_from * _CELLS + self._cells)[paired]
        weight = self.steps[paired] / (30 * MINUTE)
        rows, seen, expected = (
            np.bincount(bins, weight * part, months * _CELLS).reshape(months, _CELLS).cumsum(axis=0)
            for part in (1, observed[paired], forecast[paired])
        )
        if name == "irradiance":
            table = np.where(expected > rows, seen / np.maximum(expected, 1), 1)  # a dark cell is left alone
        else:
            table = (seen - expected) / np.maximum(rows, 1)
        table = np.where(rows >= _FEWEST_HALF_HOURS, table, neutral).astype(np.float32)
        return table[(run_month - run_month[0])[:, None], self._cells]

    def _observed(self, observations: Observations, name: str) -> np.ndarray:
        """Return (run, lead): what each of the runs' values tried to forecast."""
        stamps, values = observations.times, observations.columns[name]
        if name != "irradiance":
            times, places = np.unique(self._times, return_inverse=True)
            gap = max(LONGEST_GAP, observations.step)
            return interpolate(stamps, values[None].copy(), times, gap)[0][places]
        seen = np.isfinite(values)
        totals = np.concatenate(([0], np.cumsum(np.where(seen, values, 0), dtype=np.float64)))
        counts = np.concatenate(([0], np.cumsum(seen)))
        low, high = np.searchsorted(stamps, [self._times - self.steps, self._times], "right")
        count = counts[high] - counts[low]
        whole = count * observations.step == self.steps
        return np.where(whole, (totals[high] - totals[low]) / np.maximum(count, 1), np.nan)


class SiteRuns:
    """Calibrates each site's runs once for all of its series, and keeps the latest few."""

    def __init__(self, study: Study) -> None:
        self._study, self._calibrated = study, SharedCache(_SITES_KEPT)

    def at(self, site: str | None) -> CalibratedRuns | None:
        study = self._study
        if site is None or site not in study.weather_runs:
            return None
        return self._calibrated.get(
            site, lambda: CalibratedRuns(study.weather_runs[site], study.weather.get(site), study.settings)
        )


def _member_mean(values: np.ndarray) -> np.ndarray:
    mean = values.mean(axis=2)
    holed = np.isnan(mean)
    seen = np.isfinite(values[holed])
    count = seen.sum(axis=1)
    mean[holed] = np.where(seen, values[holed], 0).sum(axis=1) / np.where(count, count, np.nan)
    return mean
