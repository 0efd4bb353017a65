"""`closure.html`: the audit, the generator test, the monitor's alarms, and plots of each supply point."""

from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.core.clock import DAY, from_datetime
from gridbench.engine.core.robust import row_means
from gridbench.engine.core.wording import show_day
from gridbench.engine.network.closure.monitor import MonitorResult
from gridbench.engine.network.closure.result import ClosureResult
from gridbench.engine.report.charts import Axis, Band, Chart, Line, Mark, Rule, Spans
from gridbench.engine.report.page import SIMULATED, Block, Page, Picker, Section, warnings_section
from gridbench.engine.report.tables import Column, Table

_MAX_PLOTTED = 40
_TIME = Axis("Date (UTC)", time=True)
_POINTS = Axis("Daily mean (points)")
_AROUND = 30 * DAY  # each side of an alarm, in its close-up
_PARENT = Column("parent_id", "Supply point")


def closure_page(closure: ClosureResult) -> Page:
    """Build the page, with plots of the supply points that close worst."""
    worst = closure.audit.drop_nulls("residual").sort("residual_rms", descending=True, maintain_order=True)
    plots = {
        row["parent_id"]: _charts(closure, row["parent_id"], from_datetime(row["held_out_from"]))
        for row in worst.head(_MAX_PLOTTED).to_dicts()
    }
    intro = f"The {len(plots)} with the largest residuals." if len(plots) < len(worst) else ""
    return Page(
        closure.study.name,
        closure.headline,
        [
            warnings_section(closure.warnings),
            _audit(closure.audit),
            _alarms(closure),
            _generators(closure.generators),
            Section("Plots", [Picker("Supply point", plots)] if plots else [], intro),
        ],
        kind="Closure",
        detail="A point is 1% of the supply point's capacity. The fits use the observed weather.",
        labels=[SIMULATED] * closure.study.simulated,
    )


def _audit(audit: pl.DataFrame) -> Section:
    columns = [
        _PARENT,
        Column(
            "verdict", "Verdict", tones={"closes": "good", "does not close": "bad", "not audited": "plain"}
        ),
        Column("children", "Children"),
        Column("multiplier_mw", "MW", unit="multiplier", digits=2),
        Column("multiplier_mva", "MVA", unit="multiplier", digits=2),
        Column("multiplier_generators", "Generators", unit="multiplier", digits=2),
        Column("unmetered_solar", "Hidden solar", unit="own unit", digits=1),
        Column("residual", "Residual", unit="points", digits=2),
        Column("later_residual", "Held out", unit="points", digits=2),
        Column("later_offset", "Its offset", unit="points", digits=2, signed=True),
        Column("note", "Note"),
    ]
    columns = [column for column in columns if audit[column.name].is_not_null().any()]
    intro = (
        "The parent's reading, fitted to the sums of its children. Losses and unmetered load raise a "
        "multiplier above 1. Residuals are robust standard deviations; the held-out one is of a fit frozen "
        "before the last year, or the last third of a shorter record."
    )
    return Section("Audit", [Table(audit, columns, picks="parent_id")], intro)


def _alarms(closure: ClosureResult) -> Section:
    alarms = closure.alarms.sort("raised", descending=True, maintain_order=True)
    times = alarms.with_columns(pl.col("start", "raised", "end").dt.epoch("us"))
    close_ups = [_close_up(closure, alarm) for alarm in times.iter_rows(named=True)]
    listed = alarms.with_columns(
        pl.col("start", "raised", "end").dt.date(),
        state=pl.when("ongoing").then(pl.lit("ongoing")).otherwise(pl.lit("over")),
    )
    columns = [
        _PARENT,
        Column("start", "Start"),
        Column("raised", "Raised"),
        Column("end", "End"),
        Column("state", "State", tones={"ongoing": "bad", "over": "plain"}),
        Column("shift", "Shift", unit="points", digits=2, signed=True),
        Column("suspect_id", "Likeliest meter"),
        Column("scale_error", "Its error", percent=True, signed=True, digits=0),
    ]
    intro = (
        "Lasting shifts in a parent's balance that look like one meter's error. Each weighs no later reading."
    )
    return Section("Monitor", [Table(listed, columns, empty="No alarms.", details=close_ups)], intro)


def _close_up(closure: ClosureResult, alarm: dict[str, Any]) -> list[Block]:
    """Plot the weeks around an alarm: the parent's balance, and the readings of the likeliest meter."""
    monitored, suspect = closure.days[alarm["parent_id"]].monitored, closure.study.series(alarm["suspect_id"])
    near = slice(*np.searchsorted(monitored.days, [alarm["start"] - _AROUND, alarm["end"] + _AROUND]))
    days, grid = monitored.days[near], suspect.readings.grid
    marked: list[Mark] = [
        Spans("Shift", [alarm["start"]], [alarm["end"]], colour="alert"),
        Rule("Raised", x=alarm["raised"]),
    ]
    means = row_means(suspect.usable_at(grid.after(days)[:, None] + np.arange(max(grid.per_day, 1))), 0.5)
    reading = Line("Reading", days + DAY // 2, means, colour="ink")
    title = f"The balance of {alarm['parent_id']} from {show_day(alarm['start'])}"
    return [
        Chart(title, _TIME, _POINTS, [*marked, *_watched(monitored, near)], half=True),
        Chart(
            f"The likeliest meter, {suspect.meter.id}",
            _TIME,
            Axis(f"Daily mean ({suspect.meter.unit})"),
            [*marked, reading],
            half=True,
        ),
    ]


def _watched(monitored: MonitorResult, days: slice = slice(None)) -> list[Mark]:
    noons, usual = monitored.days[days] + DAY // 2, monitored.usual[days]
    return [
        Band("Usual (± 2 SD)", noons, -2 * usual, 2 * usual, colour=0),
        Line("Error", noons, monitored.error[days], colour="ink"),
    ]


def _generators(tests: pl.DataFrame) -> Section:
    remainder = pl.col("series_id") == pl.col("parent_id")
    listed = tests.with_columns(
        meter=pl.when(remainder).then(pl.format("{} less its children", "parent_id")).otherwise("series_id")
    )
    columns = [
        Column("generator_id", "Generator"),
        Column("meter", "Meter"),
        Column("verdict", "Verdict", tones={"carries": "good", "does not carry": "plain", "unclear": "warn"}),
        Column("slope", "Slope", digits=2, signed=True),
        Column("slope", "Its interval", interval=("low", "high")),
        Column("placebo", "Placebo", digits=2, signed=True, interval=("placebo_low", "placebo_high")),
    ]
    columns = [column for column in columns if listed[column.name].is_not_null().any()]
    intro = (
        "How each meter moves with a generator's output, with 95% intervals. A slope of −1 means that the "
        "meter carries it; if that is a child, subtracting the generator as well counts it twice. "
        "The placebo uses the output of 364 days before, and should be 0."
    )
    return Section("Generators", [Table(listed, columns, filters=["verdict"])] if len(tests) else [], intro)


def _charts(closure: ClosureResult, parent_id: str, cut: int) -> list[Block]:
    days, unit = closure.days[parent_id], closure.study.meters[parent_id].unit
    monitored, noons = days.monitored, days.monitored.days + DAY // 2
    balance = [
        Line("Reading", noons, days.reading, colour="ink"),
        Line("Children", noons, days.children, colour=0),
    ]
    residuals: list[Mark] = [
        Line("Fit to all", noons, days.residual, colour="ink"),
        Line("Frozen fit", noons, np.where(noons > cut, days.frozen_residual, np.nan), colour=0),
        Rule("Frozen here", x=cut),
    ]
    watched = _watched(monitored)
    if monitored.alarms:
        edges = [alarm.start for alarm in monitored.alarms], [alarm.end for alarm in monitored.alarms]
        watched.insert(0, Spans("Alarm", *edges, colour="alert"))
    charts = [
        Chart(f"{parent_id} and the sum of its children", _TIME, Axis(f"Daily mean ({unit})"), balance),
        Chart("The audit's residual", _TIME, _POINTS, residuals),
        Chart("The monitor", _TIME, _POINTS, watched),
    ]
    return [*charts] if np.isfinite(monitored.error).any() else [*charts[:2]]
