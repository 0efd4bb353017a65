"""One difference between arms, measured on simulated fleets that differ in a suspected cause."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import suggest
from gridbench.engine.core.student import t_limit
from gridbench.engine.evaluation.evaluate import score_study
from gridbench.engine.experiments.parts import Analysis, AnalysisResult, Plot, simulation_mistakes
from gridbench.engine.experiments.setup.experiment import ExperimentSetup, pooled_metric
from gridbench.engine.experiments.setup.periods import with_settings
from gridbench.engine.scoring.metrics import metrics_for
from gridbench.engine.scoring.request import RowLimits, ScoreRequest
from gridbench.engine.scoring.results import Results
from gridbench.engine.simulation import simulate_study
from gridbench.engine.simulation.settings import fleet_settings


class SimulatedControl(Analysis):
    """`arm` minus `reference` on each of `fleets`, which change the plan's `[fleet]`, over the same seeds."""

    arm: str
    reference: str
    #: the first has the cause, and the second has not
    fleets: dict[str, dict[str, Any]] = Field(min_length=2)
    metric: str = "mae"
    limit: float = Field(gt=0)  #: a difference under this is no harm
    seeds: int = Field(default=6, ge=3, le=200)

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arm": (self.arm,), "reference": (self.reference,)}

    def value_names(self) -> tuple[str, ...]:
        return tuple(self.fleets)

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        metrics = list(metrics_for(setup.levels))
        found = [] if self.metric in metrics else [f"metric: unknown; {suggest(self.metric, metrics)}"]
        for key, arms in self.named_arms().items():
            found += simulation_mistakes(setup, key, arms)
        for name, changes in self.fleets.items():
            try:
                fleet_settings(None, setup.settings.fleet | changes)
            except InputError as error:
                found.append(f"fleets.{name}: {error}")
        return found

    def _difference(self, setup: ExperimentSetup, changes: dict[str, Any], number: int) -> float:
        fleet = setup.settings.fleet | changes
        study = simulate_study(**fleet | {"seed": fleet.get("seed", 0) + number}).study
        given = {key: getattr(setup.study.settings, key) for key in setup.settings.study}
        study = with_settings(study, **given)
        rows = setup.settings.rows
        series = tuple(
            name for name, meter in study.meters.items() if not rows.kinds or meter.kind in rows.kinds
        )
        arms = {name: setup.arm(name) for name in (self.arm, self.reference)}
        request = ScoreRequest(limits=RowLimits(rows.leads, series=series), fans=0)
        totals = score_study(study, [arms], request, (), setup.jobs).totals
        arm, reference = (
            pooled_metric(totals, name, self.metric, "all") for name in (self.arm, self.reference)
        )
        return np.nan if arm is None or reference is None else arm - reference

    def run(self, setup: ExperimentSetup, results: Results | None) -> AnalysisResult:
        found = np.array(
            [[self._difference(setup, fleet, n) for n in range(self.seeds)] for fleet in self.fleets.values()]
        )
        means = found.mean(axis=1)
        reach = t_limit(0.95, self.seeds - 1) * found.std(axis=1, ddof=1) / np.sqrt(self.seeds)
        low, high = means - reach, means + reach
        verdict = "inconclusive"
        if high[0] < self.limit or low[1] > self.limit:  # no harm to explain, or harm without its cause
            verdict = "not supported"
        elif low[0] > self.limit > high[1]:
            verdict = "supported"
        values = dict(zip(self.fleets, means.tolist(), strict=True))
        table = pl.DataFrame({"fleet": list(self.fleets), "difference": means, "low": low, "high": high})
        summary = (
            f"{self.arm} minus {self.reference} in {self.metric}, on {self.seeds} simulated fleets each: "
            + ", ".join(f"{name} {value:+.3f}" for name, value in values.items())
            + f". The limit is {self.limit:g}."
        )
        title, axis = "Differences, with 95% intervals", f"{self.arm} minus {self.reference}"
        plot = Plot(
            f"{title} (simulated data)",
            table,
            ("fleet",),
            "difference",
            axis,
            ("low", "high"),
            ("Limit", self.limit),
        )
        return AnalysisResult(self.label, summary, {title: table}, values, verdict, [plot])
