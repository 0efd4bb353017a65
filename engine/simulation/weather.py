"""A site's true weather, what is observed of it, and an archive of ensemble runs.

Weather is a function of three Gaussian drivers: warmth, clearness and wind. A run sees each driver through
noise, with correlation ρ that falls with lead, and draws its members from the driver's distribution given
what it saw. Error and spread therefore grow together, and agree exactly when `run_dispersion` is 1.
"""

from dataclasses import dataclass

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.network.faults import random_stream
from gridbench.engine.simulation.processes import lagged, persistent, sigmoid
from gridbench.engine.simulation.settings import FleetSettings
from gridbench.engine.study.model import Observations, WeatherRuns
from gridbench.engine.weather.sun import Sun, sun_at

LEAD_HOURS = np.concatenate([np.arange(0, 145, 3), np.arange(150, 361, 6)])
_REGIONAL_SHARE = 0.8  # of each driver's variance, common to all sites


@dataclass(frozen=True)
class _Driver:
    hours: float  # time constant
    first_skill: float  # ρ at lead 0
    skill_hours: float  # the lead at which ρ has fallen by 1/e

    def skill(self, lead_hours: np.ndarray) -> np.ndarray:
        return self.first_skill * np.exp(-((lead_hours / self.skill_hours) ** 1.9))


_DRIVERS = {
    "warmth": _Driver(90, 0.965, 260),
    "clearness": _Driver(20, 0.88, 150),
    "wind": _Driver(30, 0.94, 180),
}


@dataclass(frozen=True)
class SiteWeather:
    """A site's true weather. Arrays are (position,) float32, from the first reading to the last run's end."""

    id: str
    latitude: float
    longitude: float
    sun: Sun
    drivers: dict[str, np.ndarray]
    temperature: np.ndarray
    irradiance: np.ndarray
    wind_speed: np.ndarray


def _times(settings: FleetSettings) -> np.ndarray:
    start, stop = settings.span
    return settings.grid.times(start, stop + 15 * settings.grid.per_day)


def _winter(times: np.ndarray, peak_day: float = 25) -> np.ndarray:
    """1 in midwinter and −1 in midsummer."""
    return np.cos(2 * np.pi * (times / DAY - peak_day) / 365.2425).astype(np.float32)


def _temperature(
    times: np.ndarray, latitude: float, warming: float, warmth: np.ndarray, clearness: np.ndarray
) -> np.ndarray:
    winter = _winter(times)
    afternoon = np.cos(2 * np.pi * (times % DAY / HOUR - 14.5) / 24).astype(np.float32)
    normal = 10.6 + warming - 0.5 * (latitude - 52) - 6.3 * winter
    swing = (2.8 - 1.2 * winter) * afternoon
    # Clear skies widen the daily swing, chill the winter and warm the summer.
    return normal + swing + (2.8 + 0.4 * winter) * warmth + (0.35 * swing - 0.7 * winter) * clearness


def _clear_sky_index(times: np.ndarray, clearness: np.ndarray) -> np.ndarray:
    return 0.1 + 0.92 * sigmoid(1.4 * clearness + (0.1 - 0.3 * _winter(times, -10)))


def _cloud_cover(times: np.ndarray, clearness: np.ndarray) -> np.ndarray:
    """In per cent, by night as by day."""
    return 100 * (1.02 - _clear_sky_index(times, clearness)) / 0.92


def _wind_speed(times: np.ndarray, wind: np.ndarray) -> np.ndarray:
    return (4.6 + 0.8 * _winter(times)) * np.exp(0.45 * wind)


def simulate_site(site_id: str, settings: FleetSettings) -> SiteWeather:
    random = random_stream(settings.seed, "site", site_id)
    latitude, longitude = round(random.uniform(50.5, 53.5), 3), round(random.uniform(-4, 0), 3)
    times, per_hour = _times(settings), 60 / settings.step
    drivers = {}
    for name, driver in _DRIVERS.items():
        regional = persistent(
            random_stream(settings.seed, "region", name), len(times), driver.hours * per_hour
        )
        local = persistent(random, len(times), driver.hours * per_hour)
        mixed = _REGIONAL_SHARE**0.5 * regional + (1 - _REGIONAL_SHARE) ** 0.5 * local
        drivers[name] = lagged(mixed, per_hour)
    exact = sun_at(times - settings.grid.step // 2, latitude, longitude)
    sun = Sun(*(part.astype(np.float32) for part in (exact.east, exact.north, exact.up, exact.distance)))
    passing_clouds = 0.4 * persistent(random, len(times), per_hour)
    return SiteWeather(
        site_id,
        latitude,
        longitude,
        sun,
        drivers,
        temperature=_temperature(times, latitude, settings.warming, drivers["warmth"], drivers["clearness"]),
        irradiance=sun.clear_sky * _clear_sky_index(times, drivers["clearness"] + passing_clouds),
        wind_speed=_wind_speed(times, drivers["wind"]),
    )


def observe(site: SiteWeather, settings: FleetSettings) -> Observations:
    """Hourly observations of the true weather, with small errors like those of a reanalysis."""
    random = random_stream(settings.seed, "observations", site.id)
    per_hour, hours = 60 // settings.step, settings.days * 24
    on_the_hour = slice(per_hour - 1, hours * per_hour, per_hour)
    irradiance = site.irradiance[: hours * per_hour].reshape(hours, per_hour).mean(axis=1)
    columns = {
        "temperature": site.temperature[on_the_hour] + 0.25 * persistent(random, hours, 6),
        "irradiance": irradiance * np.exp(0.04 * persistent(random, hours, 3)),
    }
    if settings.wind_speed:
        columns["wind_speed"] = site.wind_speed[on_the_hour]
    if settings.cloud_cover:
        columns["cloud_cover"] = _cloud_cover(_times(settings), site.drivers["clearness"])[on_the_hour]
    return Observations(_times(settings)[on_the_hour], HOUR, _rounded(columns))


def forecast(site: SiteWeather, settings: FleetSettings) -> WeatherRuns:
    """An ensemble run for each midnight UTC, at ECMWF's steps."""
    times, per_hour = _times(settings), 60 // settings.step
    days = np.arange(max(settings.days - round(settings.run_years * 365.25) - 1, 1), settings.days + 1)
    ends = (days[:, None] * 24 + LEAD_HOURS) * per_hour  # (run, lead), periods gone by at each stamp
    starts = ends - np.diff(LEAD_HOURS, prepend=-3) * per_hour
    valid = times[ends - 1][..., None]

    def members(name: str) -> np.ndarray:
        random = random_stream(settings.seed, "runs", site.id, name)
        return _draw_members(site.drivers[name][ends - 1], _DRIVERS[name], settings, random)

    clearness = members("clearness")
    temperature = _temperature(valid, site.latitude, settings.warming, members("warmth"), clearness)
    temperature += settings.run_bias * (0.25 * _winter(valid) - 0.2 - LEAD_HOURS[:, None] / 1200)
    energy = np.concatenate([[0], np.cumsum(site.sun.clear_sky, dtype=np.float64)])
    clear_sky = ((energy[ends] - energy[starts]) / (ends - starts) * (1 + 0.05 * settings.run_bias))[
        ..., None
    ]
    cloud = {"cloud_cover": _cloud_cover(valid, clearness)} if settings.cloud_cover else {}
    clearness[:, 1:] = 0.5 * (clearness[:, 1:] + clearness[:, :-1])  # a mean over the step
    irradiance = clear_sky.astype(np.float32) * _clear_sky_index(valid, clearness)
    irradiance[:, 0] = np.nan  # no step ends at lead 0
    columns = {"temperature": temperature, "irradiance": irradiance, **cloud}
    if settings.wind_speed:
        columns["wind_speed"] = _wind_speed(valid, members("wind"))
    return WeatherRuns(valid[:, 0, 0].copy(), LEAD_HOURS * HOUR, _rounded(columns))


def _draw_members(
    truth: np.ndarray, driver: _Driver, settings: FleetSettings, random: np.random.Generator
) -> np.ndarray:
    """Draw (run, lead, member) values of a driver from its (run, lead) `truth`.

    The control is unperturbed.
    """
    noise = random.standard_normal((len(LEAD_HOURS), len(truth), settings.members), np.float32)
    for lead, memory in enumerate(np.exp(-np.diff(LEAD_HOURS) / driver.hours).tolist(), 1):
        noise[lead] = memory * noise[lead - 1] + (1 - memory**2) ** 0.5 * noise[lead]
    noise = np.ascontiguousarray(noise.transpose(1, 0, 2))
    # Successive runs repeat half of their error about a given time.
    repeated = persistent(random, len(truth) * 8 + 121, driver.hours / 3)
    error = (noise[..., 0] + repeated[np.arange(len(truth))[:, None] * 8 + LEAD_HOURS // 3]) * 0.5**0.5
    skill = driver.skill(LEAD_HOURS).astype(np.float32)
    uncertainty = np.sqrt(1 - skill**2)
    noise[..., 0] = 0
    noise *= settings.run_dispersion * uncertainty[:, None]
    noise += (skill * (skill * truth + uncertainty * error))[..., None]
    return noise


def _rounded(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Round to the precision that providers publish, which also keeps the files small."""
    return {name: values.round(0 if name == "irradiance" else 1) for name, values in columns.items()}
