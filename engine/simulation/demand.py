"""What a substation's customers draw.

None of the responses has the form that the built-in models assume: buildings lag and saturate, lights follow
cloud, habits vary by day and season, and noise multiplies.
"""

from dataclasses import dataclass

import numpy as np

from gridbench.engine.core.clock import HOUR
from gridbench.engine.simulation.processes import lagged, persistent, sigmoid, soft_hinge
from gridbench.engine.simulation.settings import HOLIDAYS, TIMEZONE, FleetSettings
from gridbench.engine.simulation.weather import SiteWeather
from gridbench.engine.study.calendar import calendar, day_date, holiday_names


@dataclass(frozen=True)
class Routine:
    """The calendar as customers live it. Shapes are built as (day, period) tables, then laid out in time."""

    cell: np.ndarray  # (position,) index into a flattened table, by local time
    hour: np.ndarray  # (period,) the middle of each period of the day
    rest: np.ndarray  # (day, 1) 0 on a working day, 1 on a full day off
    away: np.ndarray  # (day, 1) 1 at the height of the summer holidays
    winter: np.ndarray  # (day, 1) 1 in midwinter, −1 in midsummer

    def in_time(self, table: np.ndarray) -> np.ndarray:
        """Lay a (day, period) table out along the (position,) axis, by local time."""
        return np.broadcast_to(table, (len(self.rest), len(self.hour))).astype(np.float32).ravel()[self.cell]


@dataclass(frozen=True)
class DemandShares:
    """Demand as (position,) shares of the substation's size."""

    total: np.ndarray
    heating: np.ndarray  # before noise


def routine(settings: FleetSettings) -> Routine:
    local = calendar(settings.grid, *settings.span, TIMEZONE)
    days = np.arange(local.day[0], local.day[-1] + 1)
    dates = days.astype("datetime64[D]")
    of_year = (dates - dates.astype("datetime64[Y]")).astype(int)
    holidays = list(holiday_names(HOLIDAYS, day_date(days[0]).year, day_date(days[-1]).year))
    rest = np.array([0.03, 0, 0, 0, 0.08, 0.75, 1])[(days + 3) % 7]
    rest = np.maximum(rest, 0.95 * np.isin(days, holidays))
    rest = np.maximum(rest, 0.3 * np.isin(days - 1, holidays))
    rest = np.maximum(rest, 0.8 * np.exp(-((((of_year - 361 + 182) % 365 - 182) / 5.5) ** 4)))
    return Routine(
        cell=(local.day - days[0]) * settings.grid.per_day + local.minute // settings.step,
        hour=((np.arange(settings.grid.per_day) + 0.5) * settings.step / 60).astype(np.float32),
        rest=rest[:, None].astype(np.float32),
        away=np.exp(-(((of_year - 222) / 20) ** 4))[:, None].astype(np.float32),
        winter=np.cos(2 * np.pi * (of_year - 5) / 365.25)[:, None].astype(np.float32),
    )


def bump(hour: np.ndarray, centre: np.ndarray | float, width: float) -> np.ndarray:
    """A peak on the 24-hour circle, `width` hours in standard deviation."""
    return np.exp((np.cos((hour - centre) * (np.pi / 12)) - 1) * (12 / np.pi / width) ** 2)


def simulate_demand(
    site: SiteWeather, days: Routine, settings: FleetSettings, random: np.random.Generator
) -> DemandShares:
    size, per_hour = len(days.cell), 60 / settings.step
    persistence = settings.noise_persistence / HOUR * per_hour

    def habit(spread: float) -> np.ndarray:
        """Day-to-day wander, which is persistent noise too."""
        wander = persistent(random, len(days.rest), 3 * persistence / settings.grid.per_day)
        return wander[:, None] * (spread * settings.noise * (persistence > 0))

    hour, rest = days.hour, days.rest
    rising = random.normal(7.3, 0.3) + 1.5 * rest + habit(0.1)
    awake = sigmoid((hour - rising + 0.6) / 0.6) * sigmoid((random.normal(22.6, 0.3) - hour) / 0.6)
    morning = bump(hour, rising + 0.4, 1.1) * (1 - 0.3 * days.away + habit(0.1))
    supper = random.normal(18.2, 0.3) - 0.5 * days.winter + habit(0.1)
    evening = bump(hour, supper, random.uniform(1.5, 2.1)) * (1 + 0.15 * days.winter + habit(0.06))
    lunch = bump(hour, 12.7, 1.8) * (0.25 + rest + habit(0.15))
    homes = 0.3 + 0.17 * awake + 0.09 * morning + 0.24 * evening + 0.08 * lunch
    open_hours = sigmoid((hour - random.normal(7.6, 0.5)) / 0.7) * sigmoid(random.normal(17.5, 0.7) - hour)
    working = open_hours * (1 - random.uniform(0.5, 0.9) * rest) * (1 - 0.1 * days.away + habit(0.04))
    business = random.beta(2, 3.5)
    base = days.in_time((1 - business) * homes + business * (0.33 + 0.45 * working))

    temperature, irradiance = site.temperature[:size], site.irradiance[:size]
    storage_heaters = random.beta(1, 3) * bump(hour, 1.8, 1.5)
    heating_hours = days.in_time(0.45 + 0.3 * awake + 0.3 * morning + 0.35 * evening + 2 * storage_heaters)
    heating = (
        settings.heating * random.lognormal(-1.35, 0.25) * heating_hours * _cold(site, size, per_hour, random)
    )
    felt = lagged(temperature + 0.004 * irradiance, random.uniform(2, 5) * per_hour)
    heat = np.tanh(soft_hinge(felt - random.normal(20, 1), 2) / 9)
    cooling = settings.cooling * (0.04 + 0.3 * business) * heat * days.in_time(0.5 + working)
    gloom = np.exp(-irradiance / random.uniform(35, 80))
    lighting = random.uniform(0.04, 0.09) * gloom * days.in_time(0.15 + awake)

    trend = random.normal(0, 0.02) * np.linspace(-0.5, 0.5, len(rest)) * settings.years
    wander = 0.03 * lagged(persistent(random, len(rest), 200), 10)
    level = np.exp(
        settings.drift * np.interp(np.linspace(0, len(rest) - 1, size), np.arange(len(rest)), trend + wander)
    )
    level = level.astype(np.float32)
    noise = 0.016 * persistent(random, size, persistence) + 0.018 * persistent(random, size, persistence / 24)
    jitter = persistent(random, size, 0)
    noise += 0.006 * jitter * (1 + 0.25 * jitter**2)  # heavy tails
    noise *= settings.noise * random.uniform(0.8, 1.3)
    return DemandShares((base + heating + cooling + lighting) * level * np.exp(noise), heating * level)


def _cold(site: SiteWeather, size: int, per_hour: float, random: np.random.Generator) -> np.ndarray:
    """The need for heat, from 0 to a saturation at 1.5."""
    outside = site.temperature[:size] + 0.005 * site.irradiance[:size] - 0.25 * (site.wind_speed[:size] - 5)
    walls = lagged(outside, random.uniform(18, 60) * per_hour)
    felt = 0.65 * walls + 0.35 * lagged(outside, random.uniform(1.5, 5) * per_hour)
    switched_on = 0.25 + 0.75 * sigmoid((14.5 - lagged(outside, 240 * per_hour)) / 1.3)
    return 1.5 * np.tanh(soft_hinge(random.normal(14.5, 1) - felt, 3) / 17) * switched_on
