"""Each series' worst days or nights in a slice, and what else was going on in them."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from pydantic import Field

from gridbench.engine.core.settings import Names
from gridbench.engine.core.wording import counted
from gridbench.engine.experiments.parts import Analysis, AnalysisResult, Plot, episode_mistakes
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.experiments.setup.row_by_row import arm_rows
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.slices.attributes import RowAttributes

# Each cause becomes a column beside these.
_COLUMNS = [
    "series_id",
    "day",
    "actual",
    "centre",
    "median",
    "forecast_temperature",
    "rows",
    "mae",
    "bias",
    "worst",
]


class WorstDays(Analysis):
    """Lists each series' worst days, and the slices that could explain them.

    Days are ranked by the summed error of the median, so that one with few rows cannot lead by chance.
    """

    arm: str
    slice: str = "all"
    count: int = Field(default=20, ge=1, le=366)  #: for each series
    day_starts: int = Field(default=0, ge=0, le=23)  #: the local hour; 12 keeps each night whole
    causes: Names = Field(default=("in_switching", "holidays"), min_length=1)  #: slices

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arm": (self.arm,)}

    def named_slices(self) -> Mapping[str, tuple[str, ...]]:
        return {"slice": (self.slice,), "causes": self.causes}

    def value_names(self) -> tuple[str, ...]:
        return self.causes

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        return episode_mistakes(setup, "arm", self.arm) + [
            f"causes: {name!r} is also a column of this analysis; rename the slice"
            for name in self.causes
            if name in _COLUMNS
        ]

    def _days(self, rows: pl.DataFrame) -> pl.DataFrame:
        error = pl.col("median") - pl.col("actual")
        days = rows.group_by("series_id", pl.col("day").cast(pl.Date), maintain_order=True).agg(
            pl.len().alias("rows"),
            error.abs().mean().alias("mae"),
            error.mean().alias("bias"),
            pl.mean("forecast_temperature"),
            pl.any(*self.causes),
        )
        days = days.sort(pl.col("mae") * pl.col("rows"), descending=True, maintain_order=True)
        return days.with_columns(worst=pl.int_range(pl.len()) < self.count)

    def run(self, setup: ExperimentSetup, results: Results | None) -> AnalysisResult:
        slicing = setup.slicing()

        def describe(rows: RowAttributes) -> dict[str, np.ndarray]:
            local = rows.periods.local
            day = (local.day - (local.minute < 60 * self.day_starts))[rows.index]
            causes = {name: slicing.rule(name).select(rows) for name in self.causes}
            return causes | {"day": day, "forecast_temperature": rows.temperature.astype(float)}

        days = arm_rows(setup, self.arm, self.slice, describe, self._days)
        if days.is_empty():
            return AnalysisResult(self.label, f"{self.arm} has no rows of {self.slice}.")
        worst, others = (days.filter(worst=which).drop("worst") for which in (True, False))
        share = np.dot(worst["mae"], worst["rows"]) / max(np.dot(days["mae"], days["rows"]), 1e-12)
        values = {name: float(worst[name].sum()) / len(worst) for name in self.causes}
        summary = (
            f"Each series' worst days on {self.slice}, {len(worst):,} of {counted(len(days), 'series-day')}, "
            f"hold {share:.0%} of {self.arm}'s error there."
        )
        for name in self.causes:
            usual = f", and {others[name].sum() / len(others):.0%} of the others" if len(others) else ""
            summary += f" {values[name]:.0%} of them have rows of {name}{usual}."
        largest = worst.sort("mae", descending=True, maintain_order=True)
        plot = Plot(
            "The worst days",
            largest,
            ("series_id", "day"),
            "bias",
            "Median minus actual (points)",
            line=("None", 0),
        )
        return AnalysisResult(self.label, summary, {"The worst days, in points": worst}, values, plots=[plot])
