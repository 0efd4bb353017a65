"""One series: its meter, its readings, and which of them can be used."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from gridbench.engine.core.clock import Grid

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
