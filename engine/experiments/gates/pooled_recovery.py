"""Check that pooling recovers the heating and solar planted in a series with four weeks of readings."""

from collections.abc import Mapping
from datetime import date
from typing import Any, Literal

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import WEEK
from gridbench.engine.core.tasks.executor import run_tasks
from gridbench.engine.core.tasks.shared_cache import SharedCache
from gridbench.engine.evaluation.variants import episode_runs
from gridbench.engine.experiments.parts import Gate, GateResult
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.experiments.synthetic.fleets import SimulatedPool, without_daily_profile
from gridbench.engine.experiments.synthetic.seeds import judge_seeds
from gridbench.engine.experiments.transforms.cut_history import with_history_from
from gridbench.engine.models.gam.curves import solar_capacity
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.models.gam.pooled import PooledGAM
from gridbench.engine.scoring.results import Results

Criterion = Literal[
    "beats_none", "beats_complete", "oracle", "capacity", "offset_sign", "tuning", "full_history"
]
_ENDS = {"january": date(2026, 2, 1), "june": date(2026, 7, 1)}
_GRID = (0.1, 0.3, 1, 3, 10, 30, 100)  # multiples of the arm's penalties
_NEAR, _CAPACITY_WITHIN, _MOST_SERIES = 1.1, 0.25, 0.75  # the limits that _CLAIMS states
_MEASURED = SharedCache(limit=256)  # gates that differ only in their lines share their fleets
_CLAIMS: dict[Criterion, str] = {
    "beats_none": "heating error under no pooling's",
    "beats_complete": "heating error under complete pooling's",
    "oracle": "heating error within 10% of the fair oracle's",
    "capacity": "solar capacity within 25% at three series in four",
    "offset_sign": "more or less heating than the fleet told rightly at three series in four",
    "tuning": "the penalty that best fits the readings within one step of that which best fits the truth",
    "full_history": "heating error at full history within 10% of no pooling's",
}


class PooledRecovery(Gate):
    """Checks that pooling recovers a simulated series' heating from four weeks of readings.

    Each series in turn keeps four weeks. Its fitted heating is then compared with the truth over a year.

    The fair oracle estimates every coefficient from those same four weeks. It is only given a better prior:
    the mean of the fleet without its noise, and whichever penalty on the grid comes nearest to the truth.
    """

    arm: str
    month: Literal["january", "june"] = "january"
    lines: tuple[Criterion, ...] = Field(default=("beats_none", "beats_complete"), min_length=1)
    series: int = Field(default=8, ge=3, le=64)
    seeds: int = Field(default=5, ge=1, le=100)
    passing: float = Field(default=0.8, gt=0, le=1)  #: the share of seeds on which each line must hold

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arm": (self.arm,)}

    def _model(self, setup: ExperimentSetup) -> PooledGAM | None:
        models = () if self.arm in setup.study.forecasts else setup.arm(self.arm).walk()
        return next((model for model in models if isinstance(model, PooledGAM)), None)

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        return (
            [] if self._model(setup) else [f'arm: {self.arm!r} does not pool; set its model to "gam_pooled"']
        )

    def check(self, setup: ExperimentSetup, results: Results | None) -> GateResult:
        model = self._model(setup)
        assert model is not None

        def measured(seed: int) -> dict[str, Any]:
            return _MEASURED.get(
                (model.key, self.month, self.series, seed), lambda: self.measure(model, seed)
            )

        rows = list(run_tasks(measured, range(self.seeds), setup.jobs, None))
        held = {_CLAIMS[line]: sum(row[line] for row in rows) for line in self.lines}
        passed, said = judge_seeds(held, self.seeds, self.passing, "; ")
        return self.result(
            passed,
            f"From four weeks of {self.month.capitalize()} (simulated data, hindsight weather): {said}.",
            [{k: v for k, v in row.items() if k not in _CLAIMS or k in self.lines} for row in rows],
        )

    def measure(self, model: PooledGAM, seed: int) -> dict[str, Any]:
        """Return one seed's RMS heating errors in points, and whether each of the `lines` holds."""
        pool = SimulatedPool.of(self.series, seed, _ENDS[self.month])
        model = model.with_changes(pool="all", hold_out=())
        each = [_one_series(model, pool, series_id) for series_id in pool.simulation.truth]
        found = {name: np.array([one[name] for one in each]) for name in each[0]}
        rms = {name: np.sqrt(np.mean(values**2, axis=0)) for name, values in found.items()}
        ours, oracle = float(rms["arm"]), float(rms["oracle"].min())
        fitted, true = (found[name] - found[name].mean() for name in ("amount", "true"))
        return {
            "seed": seed,
            "arm's error": ours,
            "no pooling": float(rms["none"]),
            "complete pooling": float(rms["complete"]),
            "fair oracle": oracle,
            "beats_none": bool(ours < rms["none"]),
            "beats_complete": bool(ours < rms["complete"]),
            "oracle": ours <= _NEAR * oracle,
            "capacity": bool(np.mean(np.abs(found["solar"] - 1) <= _CAPACITY_WITHIN) >= _MOST_SERIES),
            "offset_sign": bool(np.mean(fitted * true > 0) >= _MOST_SERIES),
            "tuning": bool(abs(rms["grid"].argmin() - rms["readings"].argmin()) <= 1),
            "full_history": bool(rms["full"] <= _NEAR * rms["full, none"]),
        }


def _one_series(model: PooledGAM, pool: SimulatedPool, series_id: str) -> dict[str, Any]:
    """Return the errors of each way of fitting, with this series cut to four weeks."""
    whole = pool.noisy.series(series_id).view(pool.time)
    study = with_history_from(pool.noisy.study, series_id, pool.time - 4 * WEEK)
    short = next(episode_runs(pool.noisy, series_id, [(study, np.empty(0))]))[0].view(pool.time)
    year, truth = _LastYear(model, whole), pool.simulation.truth[series_id]
    planted = year.varying(truth.heating[year.start - whole.start : year.stop - whole.start])

    def error(theta: np.ndarray) -> float:
        return float(np.sqrt(np.mean((year.heating(theta) - planted) ** 2)))

    held_out, grid = (
        model.with_changes(hold_out=(series_id,)),
        [model.with_changes(strength=model.strength * k) for k in _GRID],
    )
    theta, tied, alone = (
        model.solve(short),
        model.with_changes(pooling="complete").solve(short),
        model.with_changes(pooling="none"),
    )
    known, ideal = held_out.pool_mean(short), held_out.pool_mean(pool.quiet.series(series_id).view(pool.time))
    tried = [each.solve_given(short, known) for each in grid]
    line = solar_capacity(year.design, whole)
    assert line is not None
    return {
        "arm": error(theta),
        "none": error(alone.solve(short)),
        "complete": error(tied),
        "oracle": [error(each.solve_given(short, ideal)) for each in grid],
        "grid": [error(each) for each in tried],
        "readings": [year.misfit(each) for each in tried],
        "full": error(model.solve(whole)),
        "full, none": error(alone.solve(whole)),
        "solar": line @ theta / truth.solar_capacity[-1],
        "amount": year.heating(theta).std(),
        "true": planted.std(),
    }


class _LastYear:
    """The design rows of a series' last year, on which fitted heating is compared with the truth."""

    def __init__(self, model: GAM, view: View) -> None:
        self.design, self._per_day, self._point = model.design(view), view.grid.per_day, view.capacity / 100
        self.stop = min(view.cutoff, view.weather_cutoff)
        self.start = self.stop - 364 * self._per_day
        self._columns, self._values = self.design.training_rows(view, self.start, self.stop)
        self._heats = np.array([term.block == "heating" for term in self.design.terms])
        self._power = view.power(self.start, self.stop)

    def varying(self, power: np.ndarray) -> np.ndarray:
        """Convert to points, and remove the daily profile."""
        return without_daily_profile(power / self._point, self._per_day)

    def heating(self, theta: np.ndarray) -> np.ndarray:
        return self.varying((theta[self._columns[self._heats]] * self._values[self._heats]).sum(axis=0))

    def misfit(self, theta: np.ndarray) -> float:
        """Return the RMS error against the readings, which is all that a tuning rule can see."""
        errors = self._power - (theta[self._columns] * self._values).sum(axis=0)
        return float(np.sqrt(np.mean(self.varying(errors) ** 2)))
