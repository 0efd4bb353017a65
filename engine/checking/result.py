"""The result of `check`."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gridbench.engine.checking.feeds.forecasts import ForecastOutline
from gridbench.engine.checking.findings import Finding
from gridbench.engine.core.output import Content
from gridbench.engine.core.wording import counted
from gridbench.engine.study.survey import Survey

WHERE = pl.coalesce(
    "series_id",
    pl.format("weather at {}", "site_id"),
    pl.format("forecasts of {}", "arm"),
    pl.lit("the study"),
)


class Entry(NamedTuple):
    """A finding and what it is about. One about the whole study has no owner."""

    finding: Finding
    series_id: str | None = None
    site_id: str | None = None
    arm: str | None = None


@dataclass(frozen=True)
class SeriesCheck:
    """What is kept of one series' inspection. It is small, so that memory hardly grows with the fleet."""

    row: dict[str, Any]
    findings: list[Finding]
    noons: np.ndarray  # (day,) µs
    sound_by_day: np.ndarray  # (day,) share of readings
    forecasts: dict[str, ForecastOutline]  # by arm


@dataclass(frozen=True)
class CheckResult(Survey):
    """What `check` found. The frames are laid out as its CSV files, and their spans are (start, end]."""

    command = "check"
    file_names = ("check_series.csv", "check_findings.csv", "check_spells.csv")
    series: pl.DataFrame
    findings: pl.DataFrame
    spells: pl.DataFrame
    summaries: list[SeriesCheck] = field(repr=False)
    entries: list[Entry] = field(repr=False)  # one for each row of `findings`

    @property
    def headline(self) -> str:
        problems = self.findings.filter(severity="problem")
        if problems.is_empty():
            return f"No problems found in {counted(len(self.series), 'series')}."
        kinds = problems.group_by("finding").len().sort("len", "finding", descending=[True, False])["finding"]
        weather = " and in the weather" * problems["site_id"].is_not_null().any()
        arms = " and in the forecasts" * problems["arm"].is_not_null().any()
        total = len(self.series) + len(self.study.blank_series)
        where = f"{problems['series_id'].drop_nulls().n_unique():,} of {counted(total, 'series')}"
        return f"{counted(len(problems), 'problem')}, at {where}{weather}{arms}: {', '.join(kinds)}."

    def details(self) -> dict[str, Any]:
        return {"series": self.series.to_dicts(), "findings": self.findings.to_dicts()}

    def files(self) -> dict[str, Content]:
        return self.csv_files("series", "findings", "spells")
