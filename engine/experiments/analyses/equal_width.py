"""Compare two arms whose bands are equally wide, so that neither gains by its width alone."""

from dataclasses import replace

import polars as pl

from gridbench.engine.contrasts.table import headline_table
from gridbench.engine.experiments.parts import Analysis, AnalysisResult, Plot, file_mistakes
from gridbench.engine.experiments.setup.experiment import ExperimentSetup, pooled_metric
from gridbench.engine.experiments.setup.periods import SCORED
from gridbench.engine.scoring.metrics import main_band
from gridbench.engine.scoring.results import Results
from gridbench.engine.stages.bands import Spread


class EqualWidth(Analysis):
    """Repeats a contrast with the reference's bands scaled to the arm's mean width on its slice."""

    contrast: str

    def value_names(self) -> tuple[str, ...]:
        return "percent", "coverage"

    def mistakes(self, setup: ExperimentSetup) -> list[str]:
        if unknown := setup.unknown_contrast("contrast", self.contrast):
            return unknown
        if main_band(setup.levels) is None:
            return ["contrast: the levels form no band; add a pair such as 0.05 and 0.95 to [study] levels"]
        return file_mistakes(setup, "contrast", [setup.contrast(self.contrast).reference])

    def run(self, setup: ExperimentSetup, results: Results | None) -> AnalysisResult:
        assert results is not None
        given, band = setup.contrast(self.contrast), main_band(setup.levels)
        arm, reference, where = given.arm, given.reference, given.slice
        wanted, width = (
            pooled_metric(results.totals, name, f"width_{band}", where) for name in (arm, reference)
        )
        if not wanted or not width:
            return AnalysisResult(self.label, f"The arms have no bands on {where} to compare.")
        scaled = f"{reference} at equal width"
        setup = replace(
            setup,
            tables={**setup.tables, scaled: Spread(source=setup.arm(reference), factor=wanted / width)},
            variant_of={**setup.variant_of, scaled: reference},
        )
        arms = [arm, reference, scaled]
        totals = setup.score(SCORED, arms).totals
        line = headline_table(totals, [given.model_copy(update={"reference": scaled, "planned": False})])
        figures = {
            metric: [pooled_metric(totals, name, metric, where) for name in arms]
            for metric in (given.metric, f"width_{band}", f"coverage_{band}")
        }
        own, _, other = figures[f"coverage_{band}"]
        percent, low, high = line.select("percent", "percent_low", "percent_high").row(0)
        if own is None or other is None or percent is None:
            return AnalysisResult(self.label, f"The arms share no rows of {where}.")
        interval = "" if low is None else f" (95% interval {low:+.2f} to {high:+.2f}%)"
        summary = (
            f"With {reference}'s bands scaled by {wanted / width:.3f}, {arm} differs from it by "
            f"{percent:+.2f}%{interval} on {where}. The {band}% band covers {own:.1%} for {arm}, and "
            f"{other:.1%} for {reference}."
        )
        table = pl.DataFrame({"arm": arms, **figures})
        plot = Plot(
            "Coverage",
            table,
            ("arm",),
            f"coverage_{band}",
            "Share covered",
            line=("Stated", (band or 0) / 100),
        )
        return AnalysisResult(
            self.label,
            summary,
            {f"Slice: {where}": table},
            {"percent": percent, "coverage": own},
            plots=[plot],
        )
