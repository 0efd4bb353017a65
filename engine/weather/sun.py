"""The sun's position and clear-sky irradiance.

These are the Astronomical Almanac's low-precision formulas, good to about 0.02°. The tests hold them to
pvlib, which takes longer to import than a whole scoring run.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gridbench.engine.clock import DAY, Grid

_J2000 = 10957.5  # days from 1970 to noon on 1 January 2000


@dataclass(frozen=True)
class Sun:
    """The unit vector towards the sun, without refraction."""

    east: np.ndarray
    north: np.ndarray
    up: np.ndarray  # the cosine of the zenith angle
    distance: np.ndarray  # astronomical units

    @property
    def elevation(self) -> np.ndarray:
        return np.degrees(np.arcsin(self.up.clip(-1, 1)))

    @property
    def azimuth(self) -> np.ndarray:
        return np.degrees(np.arctan2(self.east, self.north)) % 360

    @property
    def clear_sky(self) -> np.ndarray:
        """Haurwitz's global horizontal irradiance, W/m²."""
        return np.where(self.up > 0, 1098 * self.up * np.exp(-0.059 / np.maximum(self.up, 1e-3)), 0.0)


def sun_at(times: np.ndarray, latitude: float, longitude: float) -> Sun:
    days = times / DAY - _J2000
    anomaly = np.radians(357.528 + 0.9856003 * days)
    ecliptic = np.radians(280.460 + 0.9856474 * days + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly))
    obliquity = np.radians(23.439 - 4e-7 * days)
    sidereal = np.radians((280.46061837 + 360.98564736629 * days + longitude) % 360)
    along = np.sin(ecliptic)
    x, y, polar = np.cos(ecliptic), np.cos(obliquity) * along, np.sin(obliquity) * along
    sin_turn, cos_turn = np.sin(sidereal), np.cos(sidereal)
    meridian = x * cos_turn + y * sin_turn
    sin_lat, cos_lat = np.sin(np.radians(latitude)), np.cos(np.radians(latitude))
    return Sun(
        east=y * cos_turn - x * sin_turn,
        north=polar * cos_lat - meridian * sin_lat,
        up=polar * sin_lat + meridian * cos_lat,
        distance=1.00014 - 0.01671 * np.cos(anomaly),
    )


@lru_cache(maxsize=8)
def sun_over(grid: Grid, start: int, stop: int, latitude: float, longitude: float) -> Sun:
    """The sun at the middle of each period in [start, stop)."""
    return sun_at(grid.times(start, stop) - grid.step // 2, latitude, longitude)
