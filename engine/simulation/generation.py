"""Solar panels and wind turbines, as shares of their capacity."""

import numpy as np

from gridbench.engine.simulation.processes import persistent, sigmoid
from gridbench.engine.simulation.weather import SiteWeather


def solar_yield(
    site: SiteWeather, size: int, per_hour: float, roofs: int, random: np.random.Generator
) -> np.ndarray:
    """The (position,) output of panels on `roofs` planes, with local cloud and inverters that clip."""
    day = np.flatnonzero(site.irradiance[:size] > 0)
    east, north, up = site.sun.east[day], site.sun.north[day], np.maximum(site.sun.up[day], 0.07)
    total = site.irradiance[day] * np.exp(0.1 * persistent(random, len(day), 1.5 * per_hour))
    diffuse = total * sigmoid(5 - 8.6 * total / (1361 * up))
    beam = (total - diffuse) / up
    output = np.zeros(len(day), np.float32)
    for _ in range(roofs):
        tilt = np.float32(np.radians(random.uniform(15, 45)))
        facing = np.float32(np.radians(random.normal(180, 40 if roofs > 1 else 8)))
        incidence = np.sin(tilt) * (east * np.sin(facing) + north * np.cos(facing)) + np.cos(tilt) * up
        plane = (beam * np.maximum(incidence, 0) + diffuse * (1 + np.cos(tilt)) / 2) / 1000
        efficiency = 1 - 0.0038 * (site.temperature[day] + 28 * plane - 25)
        output += np.minimum(plane * efficiency * plane / (plane + 0.015), random.uniform(0.75, 0.95))
    shares = np.zeros(size, np.float32)
    shares[day] = output / roofs
    return shares


def wind_yield(site: SiteWeather, size: int, per_hour: float, random: np.random.Generator) -> np.ndarray:
    at_hub = 1.45 * site.wind_speed[:size] * np.exp(0.12 * persistent(random, size, 2 * per_hour))
    return np.maximum(1.03 * sigmoid((at_hub - 8.5) / 1.5) - 0.03, 0) * sigmoid(25 - at_hub)


def growing_capacity(final: float, size: int, years: float, random: np.random.Generator) -> np.ndarray:
    """The (position,) capacity in MW, which grows to `final` by about 6% and four steps a year."""
    arrivals = np.sort(random.integers(size, size=round(4 * years)))
    levels = np.exp(np.cumsum(random.exponential(0.015, len(arrivals) + 1)))
    return np.repeat(final * levels / levels[-1], np.diff(arrivals, prepend=0, append=size)).astype(
        np.float32
    )
