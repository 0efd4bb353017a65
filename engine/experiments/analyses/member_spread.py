"""Measure how far the ensemble's members move a forecast, beside the width of its band."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from pydantic import Field

from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.settings import Names
from gridbench.engine.experiments.parts import Analysis, AnalysisResult, Plot, episode_mistakes
from gridbench.engine.experiments.setup.experiment import ExperimentSetup, pooled_metric
from gridbench.engine.experiments.synthetic.responses import MemberResponses
from gridbench.engine.scoring.results import Results


class MemberSpread(Analysis):
    """Gives the `spread` and mean `shift` of the members' responses, beside the band's width."""

    arm: str
    vary: Names = Field(default=("temperature",), min_length=1)
    slice: str = "cold_nights"
    origins: int = Field(default=60, ge=1)  #: spread evenly over the scored period

    def named_arms(self) -> Mapping[str, tuple[str, ...]]:
        return {"arm": (self.arm,)}

    def named_slices(self) -> Mapping[str, tuple[str, ...]]:
        return {"slice": (self.slice,)}

    def value_names(self) -> tuple[str, ...]:
        return "spread", "shift"

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        if self.arm not in setup.scored_arms:
            return ["arm: it is not scored; add it to `baselines`"]
        return episode_mistakes(setup, "arm", self.arm)

    def run(self, setup: ExperimentSetup, results: Results | None) -> AnalysisResult:
        assert results is not None
        rows, every, rule = [], setup.origins(), setup.slicing().rule(self.slice)
        origins = np.unique(every[np.linspace(0, len(every) - 1, self.origins).astype(int)])
        for series_id in setup.series:
            run = Backtest(setup.seen_by(self.arm), setup.levels).series(series_id)
            responses = MemberResponses.of(run, setup.arm_for(self.arm, series_id), origins, self.vary)
            if responses and (chosen := rule.select(responses.attributes)).any():
                points = responses.points[:, chosen]
                spread, shift = points.std(axis=0).mean(dtype=float), points.mean(dtype=float)
                shift = round(shift, 4) + 0  # or a linear response would be drawn as its rounding errors
                rows.append(
                    {"series_id": series_id, "rows": int(chosen.sum()), "spread": spread, "shift": shift}
                )
        varied = " and ".join(self.vary)
        if not rows:
            return AnalysisResult(self.label, f"No row of {self.slice} has members that vary {varied}.")
        table = pl.DataFrame(rows)
        values = {name: float(np.average(table[name], weights=table["rows"])) for name in self.value_names()}
        width = None
        if "width_90" in results.totals.metrics:
            width = pooled_metric(results.totals, self.arm, "width_90", self.slice)
        summary = (
            f"On {self.slice}, the members' {varied} moves {self.arm} with a standard deviation of "
            f"{values['spread']:.2f} points, and shifts it by {values['shift']:+z.2f} on average."
        ) + (f" Its 90% band has a half-width of {width / 2:.2f} points." if width else "")
        plots = [
            Plot(
                "How far the members spread the forecast",
                table,
                ("series_id",),
                "spread",
                "Standard deviation (points)",
                line=("Half the 90% band", width / 2) if width else None,
            ),
            Plot(
                "How far they shift it",
                table,
                ("series_id",),
                "shift",
                "Mean shift (points)",
                line=("None", 0),
            ),
        ]
        return AnalysisResult(self.label, summary, {"By series, in points": table}, values, plots=plots)
