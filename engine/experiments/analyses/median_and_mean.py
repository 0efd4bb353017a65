"""How far an arm's median lies from its central forecast, and which of the two errs less."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from gridbench.engine.experiments.parts import Analysis, AnalysisResult, Plot, episode_mistakes
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.experiments.setup.row_by_row import arm_rows
from gridbench.engine.scoring.results import Results

_FIGURES = {
    "shift": (pl.col("median") - pl.col("centre")).mean(),
    "mae_of_median": (pl.col("median") - pl.col("actual")).abs().mean(),
    "mae_of_mean": (pl.col("centre") - pl.col("actual")).abs().mean(),
}


class MedianAndMean(Analysis):
    """Compares the median's errors with those of the model's central forecast.

    The central forecast is the model's, before any bands. A GAM's is its mean.
    """

    arm: str
    slice: str = "all"

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arm": (self.arm,)}

    def named_slices(self) -> Mapping[str, tuple[str, ...]]:
        return {"slice": (self.slice,)}

    def value_names(self) -> tuple[str, ...]:
        return tuple(_FIGURES)

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        return episode_mistakes(setup, "arm", self.arm)

    def run(self, setup: ExperimentSetup, results: Results | None) -> AnalysisResult:
        table = arm_rows(
            setup,
            self.arm,
            self.slice,
            reduce=lambda rows: rows.select(pl.first("series_id"), rows=pl.len(), **_FIGURES),
        )
        if table.is_empty():
            return AnalysisResult(self.label, f"{self.arm} has no rows of {self.slice}.")
        values = {name: float(np.average(table[name], weights=table["rows"])) for name in _FIGURES}
        summary = (
            f"On {self.slice}, {self.arm}'s median minus its mean is {values['shift']:+.3f} points. The "
            f"median's MAE is {values['mae_of_median']:.3f}, and the mean's {values['mae_of_mean']:.3f}."
        ) + " Its bands are centred on the mean, so the two cannot differ." * (not table["shift"].abs().sum())
        plot = Plot("Median minus mean", table, ("series_id",), "shift", "Points", line=("Equal", 0))
        return AnalysisResult(self.label, summary, {"By series, in points": table}, values, plots=[plot])
