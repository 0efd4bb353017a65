"""`gridbench closure`: audit each parent against its children, test its generators, and watch its balance."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import Content
from gridbench.engine.core.robust import row_means
from gridbench.engine.core.settings import parse
from gridbench.engine.core.tasks.executor import Progress, one_blas_thread, run_tasks
from gridbench.engine.core.wording import counted
from gridbench.engine.jobs.survey import Folder, open_survey, write_survey
from gridbench.engine.network.closure.audit import audit
from gridbench.engine.network.closure.family import CannotAudit, ClosureSettings, Family, family_of
from gridbench.engine.network.closure.generators import generator_test
from gridbench.engine.network.closure.monitor import Watch, monitor
from gridbench.engine.network.events import STAMP
from gridbench.engine.network.expected import backtest_of
from gridbench.engine.study.survey import Survey
from gridbench.engine.study.topology import children

_TABLES = ("audit", "generators", "alarms")
_GROUPS = ("mw", "mva", "generators")
_AUDIT: dict[str, Any] = {
    **dict.fromkeys(["parent_id", "verdict"], pl.String),
    **dict.fromkeys(["children", "rows", "alarms"], pl.Int64),
    **{f"multiplier_{group}": pl.Float64 for group in _GROUPS},
    **dict.fromkeys(["unmetered_solar", "heating", "residual", "residual_rms"], pl.Float64),
    **{"held_out_from": STAMP, "later_residual": pl.Float64, "later_offset": pl.Float64, "note": pl.String},
}
_GENERATORS = {
    **dict.fromkeys(["parent_id", "generator_id", "series_id", "verdict"], pl.String),
    **dict.fromkeys(["slope", "low", "high", "placebo", "placebo_low", "placebo_high"], pl.Float64),
}
_ALARMS: dict[str, Any] = {
    "parent_id": pl.String,
    **dict.fromkeys(["start", "raised", "end"], STAMP),
    **{"ongoing": pl.Boolean, "shift": pl.Float64, "suspect_id": pl.String, "scale_error": pl.Float64},
}


@dataclass(frozen=True)
class DailyBalance:
    """What is kept of one parent for its plots. Arrays are (day,) means, as in its Watch."""

    watch: Watch
    reading: np.ndarray  # own unit
    children: np.ndarray  # their plain sum, less the generators
    residual: np.ndarray  # points
    frozen_residual: np.ndarray


@dataclass(frozen=True)
class ClosureResult(Survey):
    """The tables are described in docs/network.md."""

    command = "closure"
    audit: pl.DataFrame
    generators: pl.DataFrame
    alarms: pl.DataFrame
    settings: ClosureSettings = field(repr=False)
    days: dict[str, DailyBalance] = field(repr=False)

    @property
    def warnings(self) -> tuple[str, ...]:
        skipped = self.audit.filter(verdict="not audited").select("parent_id", "note")
        return *super().warnings, *(f"{name} was not audited: {why}" for name, why in skipped.iter_rows())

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


@dataclass(frozen=True)
class _Examined:
    audit: dict[str, Any]
    generators: list[tuple[Any, ...]] = field(default_factory=list)
    days: DailyBalance | None = None


def closure(
    study: Any = ".",
    settings: ClosureSettings | dict[str, Any] | None = None,
    *,
    out: Folder = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **tables: Any,
) -> ClosureResult:
    """Examine every metered parent, over all readings. The tables of the result are polars frames.

    study: a study's folder, a Study, or a frame of readings, with its other tables as keywords.
    out: a folder to write the tables and the page in. By default nothing is written.
    """
    chosen = parse(ClosureSettings, settings or {}, "closure")
    opened = open_survey(study, tables, out)
    families, backtest = children(opened.meters), backtest_of(opened, hindsight=True)
    if not families:
        raise InputError(
            "series: parent_id: no series has a metered parent, so there is nothing to audit; "
            "give each Primary the series_id of its supply point as parent_id"
        )

    def examine(parent_id: str) -> _Examined:
        head = {"parent_id": parent_id, "children": len(families[parent_id])}
        try:
            return _examine(family_of(backtest, parent_id, families[parent_id]), chosen, head)
        except CannotAudit as reason:
            return _Examined({**head, "verdict": "not audited", "note": str(reason)})

    with one_blas_thread():
        parts = list(run_tasks(examine, list(families), jobs, progress))
    days = {part.audit["parent_id"]: part.days for part in parts if part.days}
    alarms = [
        {"parent_id": name, **vars(alarm)} for name, kept in days.items() for alarm in kept.watch.alarms
    ]
    generators = [row for part in parts for row in part.generators]
    from gridbench.engine.report.surveys.closure import closure_page

    result = ClosureResult(
        opened,
        pl.DataFrame([part.audit for part in parts], _AUDIT).fill_nan(None),
        pl.DataFrame(generators, _GENERATORS, orient="row").fill_nan(None),
        pl.DataFrame(alarms, _ALARMS),
        chosen,
        days,
    )
    write_survey(result, out, lambda: closure_page(result))
    return result


def _examine(family: Family, settings: ClosureSettings, head: dict[str, Any]) -> _Examined:
    audited, watch = audit(family), monitor(family, settings)
    folded = family.folded.mean()
    row = {
        **head,
        "verdict": "closes" if audited.residual <= settings.closes_within else "does not close",
        "rows": int(family.complete.sum()),
        "alarms": len(watch.alarms),
        **{f"multiplier_{group}": value for group, value in audited.whole.multipliers.items()},
        "unmetered_solar": audited.whole.unmetered_solar,
        "heating": audited.whole.heating,
        "held_out_from": int(family.times[audited.cut]),
        **{
            name: getattr(audited, name)
            for name in ("residual", "residual_rms", "later_residual", "later_offset")
        },
        "note": f"{folded:.0%} of periods left out: an MVA meter may be exporting" if folded else None,
    }
    generators = [
        (family.parent.id, each.generator_id, each.series_id, each.verdict, *each.slope, *each.placebo)
        for each in generator_test(family, settings.block)
    ]
    plotted = (
        family.power[family.parent.id],
        sum(family.sums.values()),
        audited.whole.residual,
        audited.frozen.residual,
    )
    by_day = (
        np.where(family.complete, values, np.nan).reshape(-1, family.grid.per_day) for values in plotted
    )
    return _Examined(row, generators, DailyBalance(watch, *(row_means(values, 1 / 3) for values in by_day)))
