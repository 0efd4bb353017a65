"""Copies of a study with its past or its future overwritten, for the leakage gate."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Literal, cast

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.rows import Forecast
from gridbench.engine.study.covariates import Columns, Covariate, Covariates
from gridbench.engine.study.forecast_file import ForecastFile
from gridbench.engine.study.model import Event, Observations, Study, WeatherRuns
from gridbench.engine.study.patched_table import PatchedTable
from gridbench.engine.study.series import Readings, Series
from gridbench.engine.study.settings import DEFAULT_HORIZON

Input = Literal["power", "weather", "weather_forecasts", "events", "covariates", "forecasts"]
INPUTS: tuple[Input, ...] = ("power", "weather", "weather_forecasts", "events", "covariates", "forecasts")
_Change = Callable[[np.ndarray, int], np.ndarray]  # values, and how many along axis 0 are known


def with_future_scrambled(study: Study, origin: int, inputs: Collection[Input]) -> Study:
    """Give random values to everything unknown at the origin, gaps included."""
    changed = _changed(study, origin, inputs, lambda values, known: _scrambled(values, slice(known, None)))
    if "events" not in inputs:
        return changed
    begun = [
        replace(e, end=e.end + 3 * DAY) if e.end > origin else e for e in study.events if e.start <= origin
    ]
    invented = [Event(name, origin + HOUR, origin + 2 * DAY, 1.0) for name in study.meters if study.events]
    return replace(changed, events=(*begun, *invented))


def with_future_removed(study: Study, origin: int, inputs: Collection[Input]) -> Study:
    """End each table where it would have ended at the origin, so that even its length tells nothing."""
    changed = _changed(study, origin, inputs, _cut)
    if "events" not in inputs:
        return changed
    begun = (replace(e, end=min(e.end, origin + 1)) for e in study.events if e.start <= origin)
    return replace(changed, events=tuple(begun))


def with_past_scrambled(study: Study, origin: int) -> Study:
    """Give random values to everything known at the origin."""
    return _changed(study, origin, INPUTS, lambda values, known: _scrambled(values, slice(known)))


def with_flat_inputs(study: Study) -> Study:
    """Keep the stamps, but make readings and weather flat, so that nothing of the real ones remains."""

    def flat(values: np.ndarray, known: int) -> np.ndarray:
        size = np.abs(values[np.isfinite(values)])
        level = (np.quantile(size, 0.75) if size.size else 0) or 1  # not the mean, which a wild value moves
        return (level * np.random.default_rng(0).normal(1, 1e-4, values.shape)).astype(values.dtype)

    return replace(_changed(study, 0, INPUTS, flat), events=())


def _changed(study: Study, origin: int, inputs: Collection[Input], change: _Change) -> Study:
    settings = study.settings

    def readings(name: str, given: Readings) -> Readings:
        known = max(given.grid.after(origin - settings.reading_delay) - given.start, 0)
        return replace(given, power=change(given.power, known))

    def columns(given: Observations | WeatherRuns, times: np.ndarray, delay: int) -> tuple[dict, np.ndarray]:
        known = int(np.searchsorted(times, origin - delay, "right"))
        changed = {name: change(values, known) for name, values in given.columns.items()}
        return changed, times[: min(map(len, changed.values()), default=None)]

    def observations(site: str, given: Observations) -> Observations:
        changed, times = columns(given, given.times, settings.weather_delay)
        return replace(given, columns=changed, times=times)

    def runs(site: str, given: WeatherRuns) -> WeatherRuns:
        changed, times = columns(given, given.run_times, settings.run_delay)
        return replace(given, columns=changed, run_times=times)

    def covariate(given: Covariate) -> Covariate:
        until = origin - settings.reading_delay
        if given.known_ahead:
            until = origin + (settings.horizon or DEFAULT_HORIZON) + DAY + given.step
        values = change(given.values, int(np.searchsorted(given.times, until, "right")))
        return replace(given, values=values, times=given.times[: len(values)])

    def covariates(owner: str, given: Columns) -> Columns:
        return {name: covariate(column) for name, column in given.items()}

    return replace(
        study,
        covariates=Covariates(*(PatchedTable(table, covariates) for table in vars(study.covariates).values()))
        if "covariates" in inputs
        else study.covariates,
        forecasts=PatchedTable(
            study.forecasts, lambda _, file: cast(ForecastFile, _ChangedFile(file, origin, change))
        )
        if "forecasts" in inputs
        else study.forecasts,
        readings=PatchedTable(study.readings, readings) if "power" in inputs else study.readings,
        weather=PatchedTable(study.weather, observations) if "weather" in inputs else study.weather,
        weather_runs=PatchedTable(study.weather_runs, runs)
        if "weather_forecasts" in inputs
        else study.weather_runs,
        input_hashes={},  # they no longer describe it, and nothing stored under them may stand in for it
    )


class _ChangedFile:
    """As much of a `ForecastFile` as models use. Rows are known from their origin on."""

    def __init__(self, file: ForecastFile, origin: int, change: _Change) -> None:
        self._file, self._origin, self._change = file, origin, change
        self.levels, self.series_rows = file.levels, file.series_rows

    def read(self, series: Series, levels: Sequence[float]) -> Forecast:
        given = self._file.read(series, levels)
        known = int(given.rows.offsets[np.searchsorted(given.rows.origin, self._origin, "right")])

        def changed(values: np.ndarray | None) -> np.ndarray | None:
            if values is None:
                return None
            out, kept = np.full_like(values, np.nan), self._change(values.T, known).T
            out[:, : kept.shape[1]] = kept
            return out

        return replace(given, quantiles=changed(given.quantiles), members=changed(given.members))


def _scrambled(values: np.ndarray, part: slice) -> np.ndarray:
    out = values.copy()
    typical = np.abs(np.nan_to_num(values[part], posinf=0, neginf=0))
    noise = np.random.default_rng(0).random(typical.shape, np.float32)
    out[part] = (typical + (typical.mean() if typical.any() else 1)) * (0.6 + noise)
    return out


def _cut(values: np.ndarray, known: int) -> np.ndarray:
    """Keep the known values. A table may not be empty, so one that has not begun keeps one NaN."""
    return values[:known] if known else np.full_like(values[:1], np.nan)
