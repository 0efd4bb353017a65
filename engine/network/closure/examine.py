"""Run the audit, the generator test and the monitor at every supply point of a study."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import STAMP
from gridbench.engine.core.robust import row_means
from gridbench.engine.core.tasks.executor import Progress, one_blas_thread, run_tasks
from gridbench.engine.network.closure.audit import audit
from gridbench.engine.network.closure.generators import generator_test
from gridbench.engine.network.closure.monitor import monitor
from gridbench.engine.network.closure.result import ClosureResult, DailyBalance
from gridbench.engine.network.closure.supply_point import (
    CannotAudit,
    ClosureSettings,
    SupplyPoint,
    supply_point_of,
)
from gridbench.engine.network.expected import backtest_of
from gridbench.engine.network.reporting import without_stray_stamps
from gridbench.engine.study.model import Study
from gridbench.engine.study.topology import children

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
class _Examined:
    """One supply point's rows of the tables, and its daily means."""

    audit: dict[str, Any]
    generators: list[tuple[Any, ...]] = field(default_factory=list)
    days: DailyBalance | None = None


def examine_supply_points(
    study: Study, settings: ClosureSettings, jobs: int | None = None, progress: Progress | None = None
) -> ClosureResult:
    """Examine each series that others name as their parent. One that cannot be audited is listed with why."""
    child_ids, backtest = children(study.meters), backtest_of(without_stray_stamps(study), hindsight=True)
    if not child_ids:
        raise InputError(
            "series: parent_id: no series has a metered parent, so there is nothing to audit; "
            "give each Primary the series_id of its supply point as parent_id"
        )

    def examine(parent_id: str) -> _Examined:
        head = {"parent_id": parent_id, "children": len(child_ids[parent_id])}
        try:
            return _examine(supply_point_of(backtest, parent_id, child_ids[parent_id]), settings, head)
        except CannotAudit as reason:
            return _Examined({**head, "verdict": "not audited", "note": str(reason)})

    with one_blas_thread():
        parts = list(run_tasks(examine, list(child_ids), jobs, progress))
    days = {part.audit["parent_id"]: part.days for part in parts if part.days}
    alarms = [
        {"parent_id": name, **vars(alarm)} for name, daily in days.items() for alarm in daily.monitored.alarms
    ]
    generators = [row for part in parts for row in part.generators]
    return ClosureResult(
        study,
        pl.DataFrame([part.audit for part in parts], _AUDIT).fill_nan(None),
        pl.DataFrame(generators, _GENERATORS, orient="row").fill_nan(None),
        pl.DataFrame(alarms, _ALARMS),
        settings,
        days,
    )


def _examine(supply_point: SupplyPoint, settings: ClosureSettings, head: dict[str, Any]) -> _Examined:
    audited, monitored = audit(supply_point), monitor(supply_point, settings)
    sign_in_doubt = supply_point.sign_in_doubt.mean()
    row = {
        **head,
        "verdict": "closes" if audited.residual <= settings.closes_within else "does not close",
        "rows": int(supply_point.complete.sum()),
        "alarms": len(monitored.alarms),
        **{f"multiplier_{group}": value for group, value in audited.whole.multipliers.items()},
        "unmetered_solar": audited.whole.unmetered_solar,
        "heating": audited.whole.heating,
        "held_out_from": int(supply_point.times[audited.cut]),
        **{
            name: getattr(audited, name)
            for name in ("residual", "residual_rms", "later_residual", "later_offset")
        },
        "note": f"{sign_in_doubt:.0%} of periods left out: an MVA meter may be exporting"
        if sign_in_doubt
        else None,
    }
    generators = [
        (supply_point.parent.id, each.generator_id, each.series_id, each.verdict, *each.slope, *each.placebo)
        for each in generator_test(supply_point, settings.block)
    ]
    plotted = (
        supply_point.power[supply_point.parent.id],
        sum(supply_point.sums.values()),
        audited.whole.residual,
        audited.frozen.residual,
    )
    by_day = (
        np.where(supply_point.complete, values, np.nan).reshape(-1, supply_point.grid.per_day)
        for values in plotted
    )
    return _Examined(
        row, generators, DailyBalance(monitored, *(row_means(values, 1 / 3) for values in by_day))
    )
