"""How late or early each series' stamps are: a solar farm's by first light, and a substation's by cloud."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import date
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from gridbench.engine.checking.clock_offsets import daily_offsets
from gridbench.engine.checking.cloud_timing import Offset, cloud_matches, offset_of_days, offset_of_matches
from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.core.clock import DAY, window
from gridbench.engine.core.tasks.executor import run_tasks
from gridbench.engine.core.wording import counted, show_day
from gridbench.engine.experiments.parts import Analysis, AnalysisResult, Plot
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.scoring.results import Results
from gridbench.engine.study.calendar import day_number

_SCHEMA = {
    **dict.fromkeys(("series_id", "against", "span"), pl.String),
    **dict.fromkeys(("minutes", "low", "high"), pl.Float64),
}


def _timings(
    daily: DailySeries, farm: DailySeries | None, spans: list[slice]
) -> Iterator[tuple[str, list[Offset | None]]]:
    """Yield what a series can be timed against, the best first, with its offset in each span of days."""
    if daily.is_solar and daily.place:
        days = daily_offsets(daily, np.abs(daily.by_day(daily.usable)))
        yield "first light", [offset_of_days(days[span]) for span in spans]
    references = {"irradiance": daily.irradiance} if daily.has_days else {}
    if farm and farm.grid == daily.grid:
        output = window(np.abs(farm.usable), farm.start, daily.start, daily.start + len(daily.usable))
        references = {farm.meter.id: daily.by_day(output), **references}
    for name, sunshine in references.items():
        if sunshine is not None:
            matches = cloud_matches(daily, sunshine)
            yield name, [offset_of_matches(matches[span], daily.grid.step) for span in spans]


class ClockOffsets(Analysis):
    """Measures how early or late each series' stamps are, and gives the `largest`.

    Supported if every offset that can be measured is within `limit`, and refuted if any is beyond it.
    """

    limit: float = Field(default=15, gt=0)  #: minutes; half of the commonest error
    splits: tuple[date, ...] = ()  #: such as the day of a fix; each side is measured apart

    def value_names(self) -> tuple[str, ...]:
        return ("largest",)

    def _measure(self, daily: DailySeries, farm: DailySeries | None) -> list[dict[str, Any]]:
        cuts = np.searchsorted(daily.noons, [day_number(day) * DAY for day in sorted(self.splits)])
        spans = [slice(*ends) for ends in pairwise(np.unique([0, *cuts, len(daily.noons)]))]
        against, offsets = next(
            (found for found in _timings(daily, farm, spans) if any(found[1])), (None, [None] * len(spans))
        )
        return [
            {
                "series_id": daily.meter.id,
                "against": against,
                "span": " to ".join(map(show_day, daily.noons[span][[0, -1]].tolist())),
                **(asdict(offset) if offset else {}),
            }
            for span, offset in zip(spans, offsets, strict=True)
        ]

    def run(self, setup: ExperimentSetup, results: Results | None) -> AnalysisResult:
        study = setup.study
        generators = (name for name, meter in study.meters.items() if meter.kind in ("generator", None))
        farms = {
            study.meters[name].site_id: name for name in generators if DailySeries.of(study, name).is_solar
        }

        def measure(name: str) -> list[dict[str, Any]]:
            site = study.meters[name].site_id
            farm = DailySeries.of(study, farms[site]) if site and farms.get(site, name) != name else None
            return self._measure(DailySeries.of(study, name), farm)

        parts = run_tasks(measure, setup.series, setup.jobs, None)
        table = pl.DataFrame([row for part in parts for row in part], _SCHEMA)
        tables, known = {"Minutes late, with 95% intervals": table}, table.drop_nulls("minutes")
        if known.is_empty():
            summary = "Passing cloud shows clearly in no series, so no offset can be measured."
            return AnalysisResult(self.label, summary, tables, verdict="inconclusive")
        minutes, low, high = known.select("minutes", "low", "high").to_numpy().T
        beyond, within = (low > self.limit) | (high < -self.limit), (low > -self.limit) & (high < self.limit)
        summary = (
            f"Of {counted(len(known), 'offset')}, from {minutes.min():+z.0f} to {minutes.max():+z.0f} "
            f"minutes, the 95% interval puts {within.sum():,} within {self.limit:g} "
            f"and {beyond.sum():,} beyond."
        )
        if len(known) < len(table):
            summary += f" Another {len(table) - len(known):,} could not be measured."
        verdict = "refuted" if beyond.any() else "supported" if within.all() else "inconclusive"
        largest_first = known.sort(pl.col("minutes").abs(), descending=True, maintain_order=True)
        names = ("series_id", *["span"] * bool(self.splits))
        plot = Plot(
            "Offsets", largest_first, names, "minutes", "Minutes late", ("low", "high"), ("On time", 0)
        )
        values = {"largest": float(np.abs(minutes).max())}
        return AnalysisResult(self.label, summary, tables, values, verdict, [plot])
