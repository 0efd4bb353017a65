"""A simulated pool of Primaries, beside the same pool without its noise."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self

from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import DAY
from gridbench.engine.simulation import simulate_study
from gridbench.engine.simulation.fleet import Simulation
from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.model import Study

_SOUND: dict[str, Any] = {
    "runs": False,
    "faults": False,
    "mva_share": 0,
    "parents": False,
    "generators": False,
}


@dataclass(frozen=True)
class PlantedPool:
    simulation: Simulation
    noisy: Backtest
    quiet: Backtest
    time: int  # when the readings end, and all but the last few hours' are known

    @classmethod
    def of(cls, series: int, seed: int, end: date, years: float = 2) -> Self:
        settings = _SOUND | {
            "series": series,
            "seed": seed,
            "end": end,
            "years": years,
            "step": 60,
            "sites": 1,
        }
        noisy = simulate_study(None, **settings)
        quiet = simulate_study(None, **settings | {"noise": 0, "meter_noise": 0})
        backtests = (Backtest(_in_hindsight(each.study), [0.5]) for each in (noisy, quiet))
        return cls(noisy, next(backtests), next(backtests), day_number(end) * DAY)


def _in_hindsight(study: Study) -> Study:
    settings = study.settings.model_copy(update={"weather": "hindsight"})
    return replace(study, config=study.config.model_copy(update={"study": settings}))
