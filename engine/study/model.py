"""A validated study. Nothing downstream checks it again."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from gridbench.engine.core.properties import unlocked_cached_property
from gridbench.engine.study.corrections import Correction
from gridbench.engine.study.covariates import Covariates
from gridbench.engine.study.forecast_file import ForecastFile
from gridbench.engine.study.series import Meter, Readings, Series
from gridbench.engine.study.settings import Config, StudySettings, WeatherMode


@dataclass(frozen=True)
class Observations:
    """One site's observed weather at its own stamps. `temperature` (°C) holds at the stamp; `irradiance`
    (W/m²) is the mean of the step before it; any other column is treated like temperature."""

    times: np.ndarray  # (stamp,) int64 µs, increasing, perhaps with gaps
    step: int  # the usual spacing, µs
    columns: Mapping[str, np.ndarray]  # each (stamp,) float32, NaN where missing


@dataclass(frozen=True)
class WeatherRuns:
    """One site's archive of weather runs. Member 0 is the control."""

    run_times: np.ndarray  # (run,) int64 µs, increasing
    leads: np.ndarray  # (lead,) int64 µs, increasing: every lead that any run has
    columns: Mapping[str, np.ndarray]  # each (run, lead, member) float32, NaN where missing

    @unlocked_cached_property
    def ends(self) -> np.ndarray:
        """(run,) the last time for which each run has a value, or its own time if it has none."""
        present = np.any([np.isfinite(values).any(axis=2) for values in self.columns.values()], axis=0)
        return self.run_times + np.where(present, self.leads, 0).max(axis=1)


@dataclass(frozen=True)
class Event:
    """A spell of switching, over the periods that end in (start, end]."""

    series_id: str
    start: int
    end: int
    moved_power: float | None = None  # own unit; positive when the series gained load


@dataclass(frozen=True, repr=False)
class Study:
    """A fleet's readings, weather, forecasts and settings, read and validated.

    `load_study`, `study_from_frames` and `simulate_study` make one, and every job takes one in place of a
    folder, which saves reading it again. It is immutable: `dataclasses.replace` makes a variant. The mappings
    of readings and weather may load on access, so take from them only what is needed.

        study = load_study("my-study")
        study.meters["north"].capacity
        score(study, "gam_kalman")
    """

    config: Config
    meters: Mapping[str, Meter]  # every series that has readings, sorted by id
    readings: Mapping[str, Readings]
    weather: Mapping[str, Observations] = field(default_factory=dict)  # by site
    weather_runs: Mapping[str, WeatherRuns] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    links: tuple[tuple[str, str], ...] = ()
    forecasts: Mapping[str, ForecastFile] = field(default_factory=dict)  # by arm
    empty_forecasts: Mapping[str, str] = field(default_factory=dict)  # by arm, its file that has no rows
    folder: Path | None = None
    input_hashes: Mapping[str, str] = field(default_factory=dict)  # by table
    warnings: tuple[str, ...] = ()
    simulated: bool = False  # outputs must say so
    corrections: tuple[Correction, ...] = ()  # already made to the readings
    blank_series: tuple[str, ...] = ()  # named in the power table, but without one reading
    # The series that seem to be running totals, unless the settings say: whether each was differenced.
    registers: Mapping[str, bool] = field(default_factory=dict)
    covariates: Covariates = field(default_factory=Covariates)

    def __repr__(self) -> str:
        sites, forecasts = len({*self.weather, *self.weather_runs}), list(self.forecasts)
        return f"<Study {self.name!r}: series={len(self.meters):,}, weather sites={sites}, {forecasts=}>"

    @property
    def settings(self) -> StudySettings:
        return self.config.study

    @property
    def name(self) -> str:
        return self.folder.resolve().name if self.folder else "study"

    @cached_property
    def spells(self) -> Mapping[str, np.ndarray]:
        """By series, (spell, 2): the first and last stamps of each stretch in which its meter reported."""
        return {
            series.meter.id: series.readings.grid.time(series.spells - [0, 1])
            for series in map(self.series, self.meters)
        }

    def with_weather(self, mode: WeatherMode) -> "Study":
        """Return the study with "forecast" or "hindsight" weather in place of its own setting."""
        settings = self.settings.model_copy(update={"weather": mode})
        return replace(self, config=self.config.model_copy(update={"study": settings}))

    def series(self, series_id: str) -> Series:
        """Return one series' meter and readings."""
        return Series(self.meters[series_id], self.readings[series_id], self.settings.zeros == "fault")
