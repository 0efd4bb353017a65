"""One series: its meter, its readings, and which of them can be used."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gridbench.engine.core.clock import HOUR, Grid
from gridbench.engine.core.properties import unlocked_cached_property
from gridbench.engine.study.screening import Screening, reporting_spells, screen

Kind = Literal["primary", "bsp", "gsp", "generator"]
Technology = Literal["wind", "solar", "battery"]  # kinds of generator
Unit = Literal["MW", "MVA"]
SUBSTATION_KINDS = ("primary", "bsp", "gsp")
SEASONS = {"winter": (12, 1, 2), "spring": (3, 4, 5), "summer": (6, 7, 8), "autumn": (9, 10, 11)}  # northern
LIMITS = ("limit", "export_limit")
SEASONAL_LIMITS = tuple(f"{limit}_{season}" for limit in LIMITS for season in SEASONS)

# A series that is nearly always idle has a tiny percentile, and its few busy hours would decide any pool.
_LEAST_SHARE_OF_PEAK = 0.5
_PEAK_LASTS = 6 * HOUR  # in all, so that a few readings cannot set the peak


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
    export_limit: float | None = None
    seasonal_limits: tuple[tuple[str, float], ...] | None = None  # by column, such as `limit_winter`
    technology: Technology | None = None  # of a generator whose `kind` names one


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
    """A meter with its readings. Arrays are (position,), from `readings.start`, and in its own unit."""

    meter: Meter
    readings: Readings
    zeros_are_faults: bool = True

    @unlocked_cached_property
    def metered(self) -> np.ndarray:
        """The readings, with NaN for false zeros at a substation and for negative MVA."""
        power = self.readings.power
        faulty = np.zeros(len(power), bool)
        if self.zeros_are_faults and self.meter.kind in SUBSTATION_KINDS:
            faulty |= power == 0
        if self.meter.unit == "MVA":
            faulty |= power < 0
        return _blanked(power, faulty)

    @unlocked_cached_property
    def screening(self) -> Screening:
        # A generator may stand idle for months, and then run briefly at its full capacity.
        generator = self.meter.kind == "generator"
        rating = self.meter.capacity if generator else None
        return screen(self.metered, self.readings.grid.step, rating, generator)

    @unlocked_cached_property
    def usable(self) -> np.ndarray:
        """The readings that are scored: `metered`, with NaN for impossible values too."""
        return _blanked(self.metered, self.screening.impossible)

    @unlocked_cached_property
    def trusted(self) -> np.ndarray:
        """The readings that models see: `metered`, with NaN for each that was doubted when it arrived."""
        return _blanked(self.metered, self.screening.doubted)

    @unlocked_cached_property
    def spells(self) -> np.ndarray:
        """(spell, 2): the positions [start, stop) over which the meter reported, without stray stamps."""
        return self.readings.start + reporting_spells(np.isfinite(self.trusted), self.readings.grid.step)

    def usable_at(self, positions: np.ndarray) -> np.ndarray:
        """Return the usable readings at any positions, with NaN for those outside the record."""
        places = positions - self.readings.start
        inside = (places >= 0) & (places < len(self.usable))
        return np.where(inside, self.usable.take(places, mode="clip"), np.nan)

    def capacity(self, stop: int | None = None, hidden: np.ndarray | None = None) -> float:
        """Return the stated capacity, or else the 99th percentile of |power|; NaN with no readings.

        With `stop`, only readings before that position count, and not those in the (position,) mask `hidden`,
        which is by default the ones that were doubted on arrival.
        """
        if self.meter.capacity is not None:
            return self.meter.capacity
        power, wild = self.readings.power, self.screening.impossible
        if stop is not None:
            known = slice(self.spells[0, 0] - self.readings.start, max(stop - self.readings.start, 0))
            power, wild = power[known], (self.screening.doubted if hidden is None else hidden)[known]
        sizes = np.abs(power[np.isfinite(power) & ~wild])
        if not len(sizes):
            return np.nan
        # NumPy's own percentile is five times slower, as it selects several ranks at once.
        rank = 0.99 * (len(sizes) - 1)
        top = np.sort(np.partition(sizes, int(rank))[int(rank) :])
        percentile = np.interp(rank % 1, np.arange(len(top)), top)
        peak_rank = max(_PEAK_LASTS // self.readings.grid.step, 2)
        peak = top[-peak_rank] if len(top) > peak_rank else 0
        return float(max(percentile, _LEAST_SHARE_OF_PEAK * peak))


def _blanked(power: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the readings with NaN under a mask. Most series have nothing to hide, and are not copied."""
    return np.where(mask, np.nan, power) if mask.any() else power
