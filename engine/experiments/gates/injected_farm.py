"""Hide a simulated solar or wind farm behind a Primary's meter, and see whether an arm separates it."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from pydantic import Field

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.backtest.origins import study_origins
from gridbench.engine.core.settings import Names
from gridbench.engine.core.tasks.executor import run_tasks
from gridbench.engine.evaluation.explaining.generation import SEPARATING, separates
from gridbench.engine.experiments.parts import Gate, GateResult
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.experiments.synthetic.farms import Farm, HiddenFarm, farms_of
from gridbench.engine.experiments.synthetic.fleets import fleet_with_farms
from gridbench.engine.experiments.synthetic.seeds import judge_seeds
from gridbench.engine.scoring.results import Results


class InjectedFarm(Gate):
    """Checks that an arm recovers a farm that is hidden behind a simulated Primary.

    The arm's solar or wind part should rise by the farm's output, in hindsight weather.
    """

    arms: Names = Field(min_length=1)
    farm: Farm = "solar"
    size: float = Field(default=0.3, gt=0, le=10)  #: the farm's capacity, over the Primary's
    tolerance: float = Field(default=0.15, gt=0)  #: on its energy, as a share
    error: float = Field(default=0.35, gt=0)  #: the most RMS error, as a share of its output's RMS
    seeds: int = Field(default=3, ge=1, le=100)
    passing: float = Field(default=0.6, gt=0, le=1)  #: the share of seeds that each arm must pass

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arms": self.arms}

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        return [
            f"arms: {name!r} does not separate generation from demand; choose one built on {SEPARATING}"
            for name in self.arms
            if name in setup.study.forecasts or not separates(setup.arm(name))
        ]

    def check(self, setup: ExperimentSetup, results: Results | None) -> GateResult:
        arms = {name: setup.arm(name) for name in self.arms}
        by_seed = run_tasks(lambda seed: self.measure(arms, seed), range(self.seeds), setup.jobs, None)
        rows = [row for rows in by_seed for row in rows]
        wins = {name: sum(row["passed"] for row in rows if row["arm"] == name) for name in self.arms}
        passed, said = judge_seeds(wins, self.seeds, self.passing, ", ")
        return self.result(
            passed,
            f"A hidden {self.farm} farm's energy was recovered to within {self.tolerance:.0%}, and its "
            f"output to within {self.error:.0%} (simulated data, hindsight weather), by {said}.",
            rows,
        )

    def measure(self, arms: Mapping[str, Arm], seed: int) -> list[dict[str, Any]]:
        """Return each arm's recovery of one seed's farm, and whether that passes."""
        study, rows = fleet_with_farms(seed).study.with_weather("hindsight"), []
        hidden = HiddenFarm(study, "primary_01", farms_of(study)[self.farm], self.size)
        for name, arm in arms.items():
            found = hidden.recovery(arm, self.farm, study_origins(study)[-182::61])
            passed = abs(found.energy - 1) <= self.tolerance and found.error <= self.error
            rows.append({"arm": name, "seed": seed, **asdict(found), "passed": passed})
        return rows
