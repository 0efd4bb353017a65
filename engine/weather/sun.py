"""The sun's position and clear-sky irradiance.

These are the Astronomical Almanac's low-precision formulas, good to about 0.02°. The tests hold them to
pvlib, which takes longer to import than a whole scoring run.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gridbench.engine.core.clock import DAY, Grid

_J2000 = 10957.5  # days from 1970 to noon on 1 January 2000
_SOLAR_CONSTANT = 1366.1
LOWEST_SUN = 0.065  # of `Sun.up`; ratios to a lower sun would blow up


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
    def to_clearness(self) -> np.ndarray:
        """1 / the horizontal irradiance above the atmosphere, in W/m², and 0 at night."""
        return np.where(
            self.up > 0, self.distance**2 / (_SOLAR_CONSTANT * np.maximum(self.up, LOWEST_SUN)), 0
        )

    @property
    def clear_sky(self) -> np.ndarray:
        """Haurwitz's global horizontal irradiance, W/m²."""
        return np.where(self.up > 0, 1098 * self.up * np.exp(-0.059 / np.maximum(self.up, 1e-3)), 0.0)


def sun_at(times: np.ndarray, latitude: float, longitude: float) -> Sun:
    return _seen_from(_over_the_equator(times), latitude, longitude)


def _over_the_equator(times: np.ndarray) -> Sun:
    """Locate the sun from latitude 0 and longitude 0. From anywhere else it differs by two rotations."""
    days = times / DAY - _J2000
    anomaly = np.radians(357.528 + 0.9856003 * days)
    ecliptic = np.radians(280.460 + 0.9856474 * days + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly))
    obliquity = np.radians(23.439 - 4e-7 * days)
    sidereal = np.radians((280.46061837 + 360.98564736629 * days) % 360)
    along = np.sin(ecliptic)
    east, up = _turned(np.cos(obliquity) * along, np.cos(ecliptic), sidereal)
    return Sun(east, np.sin(obliquity) * along, up, distance=1.00014 - 0.01671 * np.cos(anomaly))


def _turned(across: np.ndarray, up: np.ndarray, angle: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    sine, cosine = np.sin(angle), np.cos(angle)
    return across * cosine - up * sine, across * sine + up * cosine


def _seen_from(sun: Sun, latitude: float, longitude: float) -> Sun:
    east, meridian = _turned(sun.east, sun.up, np.radians(longitude))
    return Sun(east, *_turned(sun.north, meridian, np.radians(latitude)), sun.distance)


@lru_cache(maxsize=8)
def _track(grid: Grid, start: int, stop: int) -> Sun:
    return _over_the_equator(grid.times(start, stop) - grid.step // 2)


def sun_over(grid: Grid, start: int, stop: int, latitude: float, longitude: float) -> Sun:
    """Locate the sun at the middle of each period in [start, stop)."""
    return _seen_from(_track(grid, start, stop), latitude, longitude)
