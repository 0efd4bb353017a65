"""Month-block bootstrap intervals for fitted parameters, and how often such intervals hold a known answer."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import date
from typing import Any

import polars as pl
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, TooLittleHistory
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.settings import Names
from gridbench.engine.core.tasks.executor import run_tasks
from gridbench.engine.experiments.parts import Analysis, AnalysisResult, Plot
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.experiments.synthetic.fleets import SimulatedPool
from gridbench.engine.models.gam.intervals import (
    FEWEST_MONTHS,
    PARAMETERS,
    parameter_intervals,
    parameter_multipliers,
)
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.scoring.results import Results


class ParameterIntervals(Analysis):
    """Gives intervals for a GAM's parameters, and their coverage on simulated fleets.

    The known answer is the unpooled fit to the same simulated series without its noise.
    """

    arms: Names = Field(min_length=1)
    confidence: float = Field(default=0.8, gt=0, lt=1)
    replicates: int = Field(default=40, ge=10, le=10_000)
    series: int = Field(default=8, ge=2, le=1000)  #: of the study's, and in each simulated fleet
    seeds: int = Field(default=5, ge=0, le=100)

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arms": self.arms}

    def value_names(self) -> tuple[str, ...]:
        subjects = [*self.arms, *(f"{arm} {parameter}" for arm in self.arms for parameter in PARAMETERS)]
        return tuple(f"{subject} {figure}" for subject in subjects for figure in ("coverage", "width"))

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        return [
            f"arms: {name!r} holds no GAM; choose one built on gam or gam_pooled"
            for name in self.arms
            if name in setup.study.forecasts or not _gams(setup.arm(name))
        ]

    def run(self, setup: ExperimentSetup, results: Results | None) -> AnalysisResult:
        models = {name: _gams(setup.arm(name))[0] for name in self.arms}
        backtest, origin = Backtest(setup.study, setup.levels), int(setup.origins()[-1])

        def described(series_id: str) -> list[dict[str, Any]]:
            rows: list[dict[str, Any]] = []
            view = backtest.series(series_id).view(origin)
            for arm, model in models.items():
                with suppress(TooLittleHistory):
                    found = parameter_intervals(model, view, self.confidence, self.replicates)
                    named = {"series": series_id, "unit": view.meter.unit, "arm": arm}
                    rows += [named | {"parameter": name} | asdict(each) for name, each in found.items()]
            return rows

        chosen = setup.series[:: -(-len(setup.series) // self.series)]
        rows = [row for part in run_tasks(described, chosen, setup.jobs, None) for row in part]
        summary = f"{self.confidence:.0%} intervals at the last origin; slopes are per kelvin."
        if not rows:
            summary = f"No series has weather and the {FEWEST_MONTHS} months that an interval needs."
        tables = {"Fitted parameters": pl.DataFrame(rows)} if rows else {}
        by_parameter = pl.DataFrame(rows).partition_by("parameter", as_dict=True) if rows else {}
        plots = [
            Plot(
                name.capitalize(), part, ("series", "arm"), "estimate", "Estimate (own unit)", ("low", "high")
            )
            for (name,), part in by_parameter.items()
        ]
        values: dict[str, float] = {}
        if self.seeds:
            tables["Coverage (simulated data)"] = table = self.coverage(models, setup.jobs)
            for (arm,), part in table.group_by("arm", maintain_order=True):
                values |= {
                    f"{arm} {name}": float(part[name].to_numpy().mean()) for name in ("coverage", "width")
                }
            for arm, parameter, _, coverage, width in table.rows():
                values |= {f"{arm} {parameter} coverage": coverage, f"{arm} {parameter} width": width}
            names, aim = ("arm", "parameter"), ("Stated", self.confidence)
            plots.append(Plot("Coverage (simulated data)", table, names, "coverage", "Share held", line=aim))
            held = ", ".join(f"{values[f'{arm} coverage']:.0%} for {arm}" for arm in self.arms)
            summary += f" On simulated fleets they held the known answer {held}."
        return AnalysisResult(self.label, summary, tables, values, plots=plots)

    def coverage(self, models: Mapping[str, GAM], jobs: int | None) -> pl.DataFrame:
        """Return coverage by arm and parameter, and the geometric mean width over the first arm's."""

        def one_seed(seed: int) -> list[dict[str, Any]]:
            pool, rows = SimulatedPool.of(self.series, seed, date(2026, 7, 1)), []
            for series_id in pool.simulation.truth:
                noisy, quiet = (each.series(series_id).view(pool.time) for each in (pool.noisy, pool.quiet))
                for arm, model in models.items():
                    multipliers, answer = parameter_multipliers(model, quiet), GAM.solve(model, quiet)
                    found = parameter_intervals(model, noisy, self.confidence, self.replicates, seed)
                    for name, each in found.items():
                        held, width = (
                            each.low <= multipliers[name] @ answer <= each.high,
                            each.high - each.low,
                        )
                        rows.append(
                            {"arm": arm, "parameter": name, "held": bool(held), "width": width + 1e-9}
                        )
            return rows

        rows = pl.DataFrame(
            [row for part in run_tasks(one_seed, range(self.seeds), jobs, None) for row in part]
        )
        table = rows.group_by("arm", "parameter", maintain_order=True).agg(
            intervals=pl.len(), coverage=pl.col("held").mean(), width=pl.col("width").log().mean().exp()
        )
        return table.with_columns(pl.col("width") / pl.col("width").first().over("parameter"))


def _gams(arm: Arm) -> list[GAM]:
    return [inner for inner in arm.walk() if isinstance(inner, GAM)]
