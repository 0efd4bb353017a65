"""What `closure` found at each supply point."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.core.output import Content
from gridbench.engine.core.wording import counted, name_series
from gridbench.engine.network.closure.audit import MAX_MULTIPLIER
from gridbench.engine.network.closure.monitor import MonitorResult
from gridbench.engine.network.closure.supply_point import ClosureSettings
from gridbench.engine.network.reporting import stopped_feeds
from gridbench.engine.study.survey import Survey
from gridbench.engine.study.topology import children

_TABLES = ("audit", "generators", "alarms")
_LEAST_MULTIPLIER = 0.5  # of substations; higher would doubt a sound one whose sum varies little


@dataclass(frozen=True)
class DailyBalance:
    """One supply point's (day,) means, for its plots."""

    monitored: MonitorResult
    reading: np.ndarray  # own unit
    children: np.ndarray  # their plain sum, less the generators
    residual: np.ndarray  # points
    frozen_residual: np.ndarray


@dataclass(frozen=True, repr=False)
class ClosureResult(Survey):
    """What `closure` found. A point is 1% of the parent's capacity.

    Attributes:
        audit: Each parent's multipliers of its MW children, MVA children and generators, and its `residual`,
            a robust standard deviation in points. `later_residual` and `later_offset` are those of a fit that
            was frozen at `held_out_from`.
        generators: Each meter's `slope` on each generator, where −1 means that the meter carries it. The
            `placebo` uses the output of 364 days before.
        alarms: None uses readings later than `raised`. `start`, `suspect_id` and `scale_error` are best
            guesses from the whole spell. The first month is taken as sound, and an alarm lasts up to 90 days.
    """

    command = "closure"
    file_names = tuple(f"closure_{name}.csv" for name in _TABLES)
    audit: pl.DataFrame
    generators: pl.DataFrame
    alarms: pl.DataFrame
    settings: ClosureSettings
    days: dict[str, DailyBalance]

    def __repr__(self) -> str:
        return f"<ClosureResult of {self.study.name}: {self.headline}>"

    @property
    def warnings(self) -> tuple[str, ...]:
        skipped = self.audit.filter(verdict="not audited").select("parent_id", "note")
        warnings = [f"{name} was not audited: {why}" for name, why in skipped.iter_rows()]
        # The level and the daily profile can absorb a child in the wrong unit, and leave a small residual.
        multipliers = pl.col("multiplier_mw", "multiplier_mva")
        odd = pl.any_horizontal(~multipliers.is_between(_LEAST_MULTIPLIER, MAX_MULTIPLIER - 1e-6))
        warnings += [
            f"{name}: its children's multiplier is far from 1, so the residual says little; "
            "check their units and signs, and that none is missing"
            for name in self.audit.filter(odd)["parent_id"]
        ]
        child_ids = children(self.study.meters)
        silent = set(stopped_feeds(self.study, self.study.meters))
        for parent_id in self.days:
            if stopped := [name for name in (parent_id, *child_ids[parent_id]) if name in silent]:
                warnings.append(
                    f"{parent_id} is not monitored now: {name_series(stopped)} stopped over a week ago"
                )
        return *super().warnings, *warnings

    @property
    def headline(self) -> str:
        closing, skipped = ((self.audit["verdict"] == verdict).sum() for verdict in ("closes", "not audited"))
        others = f", and {skipped:,} could not be audited" if skipped else ""
        return (
            f"{closing:,} of {counted(len(self.audit), 'supply point')} close{'s' * (closing == 1)} "
            f"to within {self.settings.closes_within:g} points{others}. "
            f"The monitor raised {counted(len(self.alarms), 'alarm')}."
        )

    def details(self) -> dict[str, Any]:
        tables = {name: getattr(self, name).to_dicts() for name in _TABLES}
        return {"settings": self.settings.model_dump(mode="json"), **tables}

    def files(self) -> dict[str, Content]:
        return self.csv_files(*_TABLES)
