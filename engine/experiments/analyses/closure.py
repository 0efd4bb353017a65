"""The closure audit, the generator test and the monitor, on the study that the plan's arms see."""

import polars as pl

from gridbench.engine.experiments.parts import Analysis, AnalysisResult, Plot
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.network.closure.examine import examine_supply_points
from gridbench.engine.network.closure.supply_point import ClosureSettings
from gridbench.engine.scoring.results import Results
from gridbench.engine.study.topology import children


class Closure(Analysis):
    """Examines the supply points, and gives the values `residual`, `placed` and `placebo`.

    `residual` is the worst parent's, in points. `placed` is the share of generators whose meter is found.
    `placebo` is the largest slope against the output of 364 days before.
    """

    def value_names(self) -> tuple[str, ...]:
        return ("residual", "placed", "placebo")

    def run(self, setup: ExperimentSetup, results: Results | None) -> AnalysisResult:
        if not children(setup.study.meters):
            return AnalysisResult(self.label, "No series has a metered parent.")
        found = examine_supply_points(setup.study, ClosureSettings(), setup.jobs)
        values = found.audit.select(pl.col("residual").max()).row(0, named=True)
        if found.generators.height:
            carried = found.generators.group_by("generator_id").agg(
                placed=(pl.col("verdict") == "carries").any(), placebo=pl.col("placebo").abs().max()
            )
            values |= carried.select(pl.col("placed").mean(), pl.col("placebo").max()).row(0, named=True)
        tables = {"Closure audit": found.audit, "Generator test": found.generators, "Alarms": found.alarms}
        limit, meters = ("Closes", found.settings.closes_within), ("generator_id", "series_id")
        multipliers = found.audit.unpivot(pl.selectors.starts_with("multiplier_"), index="parent_id")
        plots = [
            Plot(
                "Multipliers",
                multipliers,
                ("parent_id", "variable"),
                "value",
                "Multiplier",
                line=("Exact", 1),
            ),
            Plot(
                "Residual of each supply point", found.audit, ("parent_id",), "residual", "Points", line=limit
            ),
            Plot(
                "Generator test",
                found.generators,
                meters,
                "slope",
                "Slope",
                ("low", "high"),
                ("Carries it", -1),
            ),
        ]
        return AnalysisResult(
            self.label,
            found.headline,
            {title: table for title, table in tables.items() if table.height},
            {name: value for name, value in values.items() if value is not None},
            plots=plots,
        )
