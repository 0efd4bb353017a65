"""Small simulated fleets whose true behaviour is known."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Self

from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import DAY
from gridbench.engine.experiments.setup.periods import with_settings
from gridbench.engine.simulation import simulate_study
from gridbench.engine.simulation.fleet import Simulation
from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.model import Study

_POOL: dict[str, Any] = {
    "runs": False,
    "faults": False,
    "mva_share": 0,
    "parents": False,
    "generators": False,
}
_SINGLE: dict[str, Any] = {"series": 1, "years": 1.5, "runs": False, "faults": False, "mva_share": 0}


def plain_fleet(seed: int, end: date, **changes: Any) -> Study:
    """Simulate one Primary with a fault-free MW meter."""
    return simulate_study(None, **_SINGLE | {"seed": seed, "end": end} | changes).study


def with_hindsight_weather(study: Study) -> Study:
    """Return the study with models forecasting from the observed weather."""
    return with_settings(study, weather="hindsight")


@dataclass(frozen=True)
class SimulatedPool:
    """A simulated pool of Primaries, and the same pool without its noise."""

    simulation: Simulation
    noisy: Backtest
    quiet: Backtest
    time: int  # when the readings end, and all but the last few hours' are known

    @classmethod
    def of(cls, series: int, seed: int, end: date, years: float = 2) -> Self:
        """Simulate `series` Primaries at one site, with hourly readings up to `end`."""
        settings = _POOL | {
            "series": series,
            "seed": seed,
            "end": end,
            "years": years,
            "step": 60,
            "sites": 1,
        }
        noisy = simulate_study(None, **settings)
        quiet = simulate_study(None, **settings | {"noise": 0, "meter_noise": 0})
        backtests = (Backtest(with_hindsight_weather(each.study), [0.5]) for each in (noisy, quiet))
        return cls(noisy, next(backtests), next(backtests), day_number(end) * DAY)
