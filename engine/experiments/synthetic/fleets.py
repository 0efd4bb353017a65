"""Small simulated fleets whose true behaviour is known."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np

from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import DAY
from gridbench.engine.simulation import simulate_study
from gridbench.engine.simulation.fleet import Simulation
from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.model import Study

_FAULTLESS: dict[str, Any] = {"runs": False, "faults": False, "mva_share": 0}


def plain_fleet(seed: int, end: date, **changes: Any) -> Study:
    """Simulate one Primary with a fault-free MW meter."""
    settings = _FAULTLESS | {"series": 1, "years": 1.5, "seed": seed, "end": end}
    return simulate_study(None, **settings | changes).study


def plain_pool(series: int, seed: int, end: date, **changes: Any) -> Simulation:
    """Simulate such Primaries at one site, with two years of hourly readings up to `end`."""
    settings = _FAULTLESS | {"series": series, "seed": seed, "end": end}
    settings |= {"years": 2, "step": 60, "sites": 1, "parents": False, "generators": False}
    return simulate_study(None, **settings | changes)


def fleet_with_farms(seed: int) -> Simulation:
    """Simulate eight such Primaries, a solar farm and a wind farm, with wind speeds in the weather."""
    return plain_pool(10, seed, date(2026, 7, 15), generators=True, wind_speed=True)


def without_daily_profile(values: np.ndarray, per_day: int) -> np.ndarray:
    """Return (day, period) values less their mean at each time of day, which any daily profile could fit."""
    days = values.reshape(-1, per_day).astype(np.float64)
    return days - days.mean(axis=0)


@dataclass(frozen=True)
class SimulatedPool:
    """A simulated pool of Primaries, and the same pool without its noise."""

    simulation: Simulation
    noisy: Backtest
    quiet: Backtest
    time: int  # when the readings end, and all but the last few hours' are known

    @classmethod
    def of(cls, series: int, seed: int, end: date) -> Self:
        noisy, quiet = plain_pool(series, seed, end), plain_pool(series, seed, end, noise=0, meter_noise=0)
        backtests = (Backtest(each.study.with_weather("hindsight"), [0.5]) for each in (noisy, quiet))
        return cls(noisy, next(backtests), next(backtests), day_number(end) * DAY)
