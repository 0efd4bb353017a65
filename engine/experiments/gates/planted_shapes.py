"""Give simulated Primaries mixes of three known daily shapes, and see whether a library recovers them."""

from collections.abc import Mapping
from datetime import date
from typing import Any, Literal

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.tasks.executor import run_tasks
from gridbench.engine.experiments.analyses.shape_library import library_mistakes, library_model
from gridbench.engine.experiments.parts import Gate, GateResult
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.experiments.synthetic.seeds import judge_seeds
from gridbench.engine.experiments.synthetic.shapes import SHAPES, PlantedFleet
from gridbench.engine.models.gam.pooled import PooledGAM
from gridbench.engine.models.gam.shapes import matched, shares_of, within_bands
from gridbench.engine.scoring.results import Results
from gridbench.engine.study.calendar import day_number

Criterion = Literal["span", "shapes", "mixes"]
_END = date(2026, 7, 1)
_LEAST: dict[Criterion, float] = {"span": 0.9, "shapes": 0.9, "mixes": 0.8}
_CLAIMS: dict[Criterion, str] = {
    "span": "the library explains {:.0%} of every planted shape",
    "shapes": "each planted shape correlates {} with its own learned one",
    "mixes": "the series' shares of each shape correlate {} with the planted shares",
}


class PlantedShapes(Gate):
    """Checks that a library of daily shapes recovers planted ones.

    A library can span the planted shapes without finding them, so the two are separate lines.
    """

    arm: str
    lines: tuple[Criterion, ...] = Field(default=("span", "shapes", "mixes"), min_length=1)
    series: int = Field(default=8, ge=4, le=200)
    seeds: int = Field(default=5, ge=1, le=100)
    passing: float = Field(default=0.8, gt=0, le=1)  #: the share of seeds on which each line must hold

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arm": (self.arm,)}

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        return library_mistakes(setup, self.arm, len(SHAPES))

    def check(self, setup: ExperimentSetup, results: Results | None) -> GateResult:
        model = library_model(setup, self.arm)
        rows = list(run_tasks(lambda seed: self.measure(model, seed), range(self.seeds), setup.jobs, None))
        held = {
            _CLAIMS[line].format(_LEAST[line]): sum(row[line] >= _LEAST[line] for row in rows)
            for line in self.lines
        }
        passed, said = judge_seeds(held, self.seeds, self.passing, "; ")
        return self.result(passed, f"With {self.series} Primaries (simulated data): {said}.", rows)

    def measure(self, model: PooledGAM, seed: int) -> dict[str, Any]:
        """Return one seed's figure for each line, at the planted shape that fares worst."""
        fleet = PlantedFleet.of(self.series, seed, _END)
        model = model.with_changes(pool="all", hold_out=(), sample=self.series)
        backtest = Backtest(fleet.study, [0.5])
        views = [backtest.series(name).view(day_number(_END) * DAY) for name in fleet.study.meters]
        libraries = [model.library(view) for view in views]
        learned, planted = within_bands(libraries[0].shapes), within_bands(fleet.shapes)
        rest = planted.T - learned.T @ np.linalg.lstsq(learned.T, planted.T, rcond=None)[0]
        order, likeness = matched(planted, learned)
        shares = shares_of(np.array([each.mix for each in libraries]), learned)[:, order]
        # A shape that no series uses correlates with none.
        with np.errstate(invalid="ignore", divide="ignore"):
            agreement = np.corrcoef(shares.T, shares_of(fleet.mixes, planted).T).diagonal(len(planted))
        return {
            "seed": seed,
            "span": float(1 - ((rest**2).sum(axis=0) / (planted**2).sum(axis=1)).max()),
            "shapes": float(likeness.min()),
            "mixes": float(np.nan_to_num(agreement).min()),
        }
