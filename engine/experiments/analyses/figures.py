"""Any metrics of any arms in chosen slices, such as calibration and tails on cold nights."""

from collections.abc import Mapping

import polars as pl
from pydantic import Field

from gridbench.engine.core.settings import Names, suggest
from gridbench.engine.experiments.outcome import AnalysisResult
from gridbench.engine.experiments.parts import Analysis
from gridbench.engine.experiments.trial import Trial, pooled_figure
from gridbench.engine.scoring.metrics import metrics_for
from gridbench.engine.scoring.results import Results


class Figures(Analysis):
    metrics: Names = Field(min_length=1)
    arms: Names = ()  # unset: every scored arm
    slices: Names = ("all",)

    def named_slices(self) -> Mapping[str, tuple[str, ...]]:
        return {"slices": self.slices}

    def mistakes(self, trial: Trial) -> list[str]:
        known = {"metrics": list(metrics_for(trial.levels)), "arms": list(trial.plan.scored_arms)}
        return [
            f"{key}: {name!r} is not among the scored {key}; {suggest(name, choices)}"
            for key, choices in known.items()
            for name in getattr(self, key)
            if name not in choices
        ] + ([] if known["arms"] else ["arms: the plan scores no arm; add one"])

    def run(self, trial: Trial, results: Results | None) -> AnalysisResult:
        assert results is not None
        tables = {}
        for piece in self.slices:
            arms = list(self.arms or results.totals.arms)
            figures = {
                m: [pooled_figure(results.totals, arm, m, piece) for arm in arms] for m in self.metrics
            }
            tables[f"Slice: {piece}"] = pl.DataFrame(
                {"arm": arms, **figures}, schema_overrides=dict.fromkeys(figures, pl.Float64)
            )
        return AnalysisResult(self.label, "Pooled over the series, in the scored period.", tables)
