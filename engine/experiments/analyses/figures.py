"""Any metrics of any arms in chosen slices, such as calibration and tails on cold nights."""

from collections.abc import Mapping

import polars as pl
from pydantic import Field

from gridbench.engine.core.settings import Names, suggest
from gridbench.engine.experiments.parts import Analysis, AnalysisResult, Plot
from gridbench.engine.experiments.setup.experiment import ExperimentSetup, pooled_metric
from gridbench.engine.scoring.metrics import metrics_for
from gridbench.engine.scoring.results import Results


class Figures(Analysis):
    """Gives a table of pooled metrics."""

    metrics: Names = Field(min_length=1)
    arms: Names = ()  #: unset, every scored arm
    slices: Names = ("all",)

    def named_slices(self) -> Mapping[str, tuple[str, ...]]:
        return {"slices": self.slices}

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        known = {"metrics": list(metrics_for(setup.levels)), "arms": list(setup.scored_arms)}
        return [
            f"{key}: {name!r} is not among the scored {key}; {suggest(name, choices)}"
            for key, choices in known.items()
            for name in getattr(self, key)
            if name not in choices
        ] + ([] if known["arms"] else ["arms: the plan scores no arm; add one"])

    def run(self, setup: ExperimentSetup, results: Results | None) -> AnalysisResult:
        assert results is not None
        tables, plots = {}, []
        for slice_name in self.slices:
            arms = list(self.arms or results.totals.arms)
            figures = {
                m: [pooled_metric(results.totals, arm, m, slice_name) for arm in arms] for m in self.metrics
            }
            tables[f"Slice: {slice_name}"] = table = pl.DataFrame(
                {"arm": arms, **figures}, schema_overrides=dict.fromkeys(figures, pl.Float64)
            )
            plots += [
                Plot(f"{metric} on {slice_name}", table, ("arm",), metric, metric) for metric in self.metrics
            ]
        return AnalysisResult(
            self.label, "Pooled over the series, in the scored period.", tables, plots=plots
        )
