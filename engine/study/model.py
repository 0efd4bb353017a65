"""A validated study. Nothing downstream checks it again; `dataclasses.replace` makes a variant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np

from gridbench.engine.core.clock import Grid
from gridbench.engine.core.rows import Forecast
from gridbench.engine.study.settings import Config, StudySettings

if TYPE_CHECKING:
    from gridbench.engine.study.corrections import Correction

Kind = Literal["primary", "bsp", "gsp", "generator"]
Unit = Literal["MW", "MVA"]
SUBSTATION_KINDS = ("primary", "bsp", "gsp")


@dataclass(frozen=True)
class Meter:
    """What the `series` table says of a series."""

    id: str
    kind: Kind | None = None
    unit: Unit = "MW"
    latitude: float | None = None
    longitude: float | None = None
    site_id: str | None = None
    parent_id: str | None = None
    capacity: float | None = None
    limit: float | None = None


@dataclass(frozen=True)
class Readings:
    """One series' readings as recorded, from its first to its last."""

    grid: Grid
    start: int  # position of power[0]
    power: np.ndarray  # (position,) float64, own unit, NaN where missing

    @property
    def stop(self) -> int:
        return self.start + len(self.power)


@dataclass(frozen=True)
class Series:
    meter: Meter
    readings: Readings
    zeros_are_faults: bool = True

    @cached_property
    def usable(self) -> np.ndarray:
        """(position,) the readings, with NaN for metering faults too."""
        power = self.readings.power
        faulty = np.zeros(len(power), bool)
        if self.zeros_are_faults and self.meter.kind in SUBSTATION_KINDS:
            faulty |= power == 0
        if self.meter.unit == "MVA":
            faulty |= power < 0
        return np.where(faulty, np.nan, power)

    def capacity(self, stop: int | None = None) -> float:
        """Effective capacity, from the readings before position `stop` (default all); NaN with none."""
        if self.meter.capacity is not None:
            return self.meter.capacity
        power = self.readings.power[: None if stop is None else max(stop - self.readings.start, 0)]
        sizes = np.abs(power[np.isfinite(power)])
        if not len(sizes):
            return np.nan
        # The 99th percentile. NumPy's own is five times slower, as it selects several ranks at once.
        rank = 0.99 * (len(sizes) - 1)
        top = np.sort(np.partition(sizes, int(rank))[int(rank) :])
        return float(np.interp(rank % 1, np.arange(len(top)), top))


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


@dataclass(frozen=True)
class Event:
    """A spell of switching, over the periods that end in (start, end]."""

    series_id: str
    start: int
    end: int
    moved_power: float | None = None  # own unit; positive when the series gained load


class ForecastFile(Protocol):
    """An arm that the user brought as a table. Safe to read from several threads, and to pickle."""

    @property
    def source(self) -> str:
        """Its name in messages."""

    @property
    def levels(self) -> tuple[float, ...] | None:
        """Its quantile levels, increasing; None for an ensemble."""

    @property
    def series_rows(self) -> Mapping[str, int]:
        """Rows offered for each series that it names, known to the study or not."""

    def read(self, series: Series, levels: Sequence[float]) -> Forecast:
        """One series' rows at `levels`, a subset of its own; an ensemble gives members alone."""


@dataclass(frozen=True)
class Study:
    """The mappings of readings and weather may load on access, so take from them only what a task needs."""

    config: Config
    meters: Mapping[str, Meter]  # every series that has readings, sorted by id
    readings: Mapping[str, Readings]
    weather: Mapping[str, Observations] = field(default_factory=dict)
    weather_runs: Mapping[str, WeatherRuns] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    links: tuple[tuple[str, str], ...] = ()
    forecasts: Mapping[str, ForecastFile] = field(default_factory=dict)
    folder: Path | None = None
    input_hashes: Mapping[str, str] = field(default_factory=dict)  # by table
    warnings: tuple[str, ...] = ()
    simulated: bool = False  # outputs must say so
    corrections: tuple["Correction", ...] = ()  # already made to the readings

    @property
    def settings(self) -> StudySettings:
        return self.config.study

    @property
    def name(self) -> str:
        return self.folder.resolve().name if self.folder else "study"

    def series(self, series_id: str) -> Series:
        return Series(self.meters[series_id], self.readings[series_id], self.settings.zeros == "fault")
