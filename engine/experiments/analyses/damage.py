"""How much of the harm that injected faults do to a forecast is undone by each remedy."""

from collections.abc import Mapping

import polars as pl
from pydantic import Field

from gridbench.engine.core.settings import Names, suggest
from gridbench.engine.experiments.parts import Analysis, AnalysisResult, Plot
from gridbench.engine.experiments.setup.experiment import ExperimentSetup, pooled_metric
from gridbench.engine.scoring.metrics import metrics_for
from gridbench.engine.scoring.results import Results


class Damage(Analysis):
    """The damage is `damaged`'s figure minus `clean`'s. Each of `arms` is given the share that it removes."""

    clean: str
    damaged: str
    arms: Names = Field(min_length=1)
    metric: str = "score"
    slice: str = "all"

    def named_slices(self) -> Mapping[str, tuple[str, ...]]:
        return {"slice": (self.slice,)}

    def value_names(self) -> tuple[str, ...]:
        return self.arms

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        named = {
            "clean": (self.clean,),
            "damaged": (self.damaged,),
            "arms": self.arms,
            "metric": (self.metric,),
        }
        known = dict.fromkeys(named, setup.scored_arms) | {"metric": tuple(metrics_for(setup.levels))}
        return [
            f"{key}: {name!r} is not scored; {suggest(name, list(known[key]))}"
            for key, names in named.items()
            for name in names
            if name not in known[key]
        ]

    def run(self, setup: ExperimentSetup, results: Results | None) -> AnalysisResult:
        assert results is not None
        arms = [self.clean, self.damaged, *self.arms]
        clean, damaged, *rest = (pooled_metric(results.totals, a, self.metric, self.slice) for a in arms)
        if clean is None or damaged is None or damaged <= clean:
            return AnalysisResult(
                self.label, f"The faults did no damage on {self.slice}, so there is none to remove."
            )
        figures = {arm: figure for arm, figure in zip(self.arms, rest, strict=True) if figure is not None}
        figures = {self.clean: clean, self.damaged: damaged, **figures}
        removed = {arm: (damaged - figure) / (damaged - clean) for arm, figure in figures.items()}
        table = pl.DataFrame(
            {
                "arm": list(figures),
                self.metric: list(figures.values()),
                "share removed": list(removed.values()),
            }
        )
        shares = ", ".join(f"{arm} {removed[arm]:.0%}" for arm in self.arms if arm in removed)
        summary = (
            f"The faults raise {self.metric} on {self.slice} by {damaged - clean:.3f}. Removed: {shares}."
        )
        plot = Plot(
            "The damage that is left", table, ("arm",), self.metric, self.metric, line=("No faults", clean)
        )
        return AnalysisResult(self.label, summary, {"Damage removed": table}, removed, plots=[plot])
