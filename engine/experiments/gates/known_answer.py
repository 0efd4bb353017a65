"""Plant heating or hidden solar in a simulated fleet, and see whether an arm's forecasts recover it."""

from collections.abc import Mapping
from datetime import date
from typing import Any, Literal

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.origins import study_origins
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.settings import Names
from gridbench.engine.core.tasks.executor import run_tasks
from gridbench.engine.experiments.parts import Gate, GateResult, simulation_mistakes
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.experiments.synthetic.fleets import plain_fleet, without_daily_profile
from gridbench.engine.experiments.synthetic.seeds import judge_seeds
from gridbench.engine.scoring.results import Results

_ENDS = {"heating": date(2026, 3, 1), "solar": date(2026, 7, 15)}  # so that the last weeks show the effect


class KnownAnswer(Gate):
    """Checks that an arm finds the heating or solar output that is planted in a simulated fleet.

    Two fleets differ only in what was planted, so an arm's forecasts of them should differ by just that.

    Both differences are compared without their daily profiles.
    """

    arms: Names = Field(min_length=1)
    planted: Literal["heating", "solar"] = "heating"
    tolerance: float = Field(default=0.5, gt=0)  #: RMS error, as a share of the planted effect's RMS
    seeds: int = Field(default=3, ge=1, le=100)
    passing: float = Field(default=0.6, gt=0, le=1)  #: the share of seeds that each arm must pass

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arms": self.arms}

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        return simulation_mistakes(setup, "arms", self.arms)

    def check(self, setup: ExperimentSetup, results: Results | None) -> GateResult:
        by_seed = run_tasks(lambda seed: self._one_seed(setup, seed), range(self.seeds), setup.jobs, None)
        rows = [row for rows in by_seed for row in rows]
        wins = {name: sum(row["passed"] for row in rows if row["arm"] == name) for name in self.arms}
        passed, detail = judge_seeds(wins, self.seeds, self.passing, ", ")
        return self.result(
            passed,
            f"Planted {self.planted} was recovered to within {self.tolerance:.0%} (simulated data, hindsight "
            f"weather) by {detail}.",
            rows,
        )

    def _one_seed(self, setup: ExperimentSetup, seed: int) -> list[dict[str, Any]]:
        fleets = [plain_fleet(seed, _ENDS[self.planted], **{self.planted: size}) for size in (2, 0)]
        series_id = next(iter(fleets[0].meters))
        origins = study_origins(fleets[0])[-56::7]
        runs = [Backtest(each.with_weather("hindsight"), setup.levels).series(series_id) for each in fleets]
        places = runs[0].batch(origins).positions - runs[0].series.readings.start
        planted = without_daily_profile(
            (runs[0].series.trusted - runs[1].series.trusted)[places], runs[0].grid.per_day
        )
        rows = []
        for name in self.arms:
            with_it, without = (setup.arm(name).forecast(run.batch(origins)).centre for run in runs)
            recovered = without_daily_profile(with_it - without, runs[0].grid.per_day)
            error = float(np.sqrt(np.mean((recovered - planted) ** 2) / np.mean(planted**2)))
            slope = float(np.mean(recovered * planted) / np.mean(planted**2))
            rows.append(
                {
                    "arm": name,
                    "seed": seed,
                    "recovered": slope,
                    "error": error,
                    "passed": error <= self.tolerance,
                }
            )
        return rows
