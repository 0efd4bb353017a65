"""`switching.html`: the spells, how they compare with the log, and plots of the strongest."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import DAY, show
from gridbench.engine.core.robust import row_means
from gridbench.engine.core.tasks.executor import one_blas_thread, run_tasks
from gridbench.engine.core.wording import figure, show_day, show_length
from gridbench.engine.network.expected import backtest_of
from gridbench.engine.network.reporting import without_stray_stamps
from gridbench.engine.network.switching.labels import Spell, moved_power
from gridbench.engine.network.switching.residuals import Residuals, in_hindsight
from gridbench.engine.network.switching.result import SwitchingResult
from gridbench.engine.report.charts import Axis, Chart, Colour, Line, Mark, Spans
from gridbench.engine.report.page import SIMULATED, Block, Page, Picker, Section, warnings_section
from gridbench.engine.report.tables import Column, Table
from gridbench.engine.study.model import Event

_MAX_PLOTTED, _CLOSE_UPS, _MAX_LISTED = 24, 4, 10_000
_TIME = Axis("Date (UTC)", time=True)
_HINDSIGHT = "Hindsight labels: each spell was judged with the readings and weather that came after it."


def switching_page(found: SwitchingResult, jobs: int | None = None) -> Page:
    """Build the page. Its plots refit the expected load of the series shown, on `jobs` cores."""
    events = found.events.sort("evidence", descending=True, maintain_order=True)
    known = (
        _HINDSIGHT
        if found.known_at is None
        else f"Live labels: only what was known at {show(found.known_at)}."
    )
    figures = [
        (f"{len(found.spells):,}", "spells"),
        (f"{events['series_id'].n_unique():,}", "series affected"),
    ]
    for name, comparison in found.comparisons.items():
        if comparison.found:
            figures.append((f"{comparison.recall:.0%}", f"of {name} found"))
    return Page(
        found.study.name,
        found.headline,
        [
            warnings_section(found.warnings),
            _accuracy(found),
            _events(events),
            _plots(found, events["series_id"].unique(maintain_order=True).to_list(), jobs),
        ],
        kind="Switching",
        detail="A spell is an abrupt, lasting change of load, later undone. The detector reads no log.",
        labels=[known, *[SIMULATED] * found.study.simulated],
        figures=figures,
    )


def _accuracy(found: SwitchingResult) -> Section:
    columns = [
        Column("against", "Against"),
        Column("events", "Its events"),
        Column("recall", "Found", percent=True),
        Column("weighted_recall", "Found, by power", percent=True),
        Column("false_alarm_rate", "False alarms", unit="a series-year", digits=2),
        Column("reference_covered", "Its periods marked", percent=True),
        Column("detected_covered", "Marked periods in it", percent=True),
    ]
    note = (
        "An event is found when its start is within 2 h, and its end within 6 h or a tenth of its length. "
        "Anything else counts as a false alarm, though it may be switching that was never logged."
    )
    return Section("Accuracy", [Table(found.accuracy, columns, note=note)] if found.comparisons else [])


def _events(events: pl.DataFrame) -> Section:
    listed = events.head(_MAX_LISTED).with_columns(
        days=(pl.col("end") - pl.col("start")).dt.total_minutes() / 1440,
        state=pl.when("ongoing").then(pl.lit("ongoing")),
        log=pl.col("in_log").replace_strict({True: "logged", False: "not logged"}, return_dtype=pl.String),
    )
    columns = [
        Column("series_id", "Series"),
        Column("start", "Start"),
        Column("end", "End"),
        Column("days", "Length", unit="days", digits=1),
        Column("moved_power", "Gained", unit="own unit", signed=True, digits=2),
        Column("neighbour_id", "Neighbour"),
        Column("evidence", "Evidence", digits=0, bar=True),
        Column("log", "Log", tones={"logged": "good", "not logged": "warn"}),
        Column("state", "State", tones={"ongoing": "warn"}),
    ]
    columns = [column for column in columns if listed.is_empty() or listed[column.name].is_not_null().any()]
    note = "A transfer between neighbours has a row for each. events.csv has them all."
    return Section("Events", [Table(listed, columns, note=note, picks="series_id", empty="None was found.")])


def _plots(found: SwitchingResult, affected: list[str], jobs: int | None) -> Section:
    chosen = affected[:_MAX_PLOTTED]
    with one_blas_thread():
        charts = list(
            run_tasks(
                partial(_charts, found, backtest_of(without_stray_stamps(found.study), hindsight=True)),
                chosen,
                jobs,
            )
        )
    intro = "The expected load is fitted in hindsight."
    if len(chosen) < len(affected):
        intro += f" These are the {len(chosen)} series with the strongest spells."
    return Section(
        "Plots", [Picker("Series", dict(zip(chosen, charts, strict=True)))] if chosen else [], intro
    )


def _charts(found: SwitchingResult, backtest: Backtest, series_id: str) -> list[Block]:
    residuals = in_hindsight(backtest, series_id, found.settings.drift_days)
    if residuals is None:
        return []
    spells = [spell for spell in found.spells if series_id in dict(spell.sides)]
    logged = [event for event in found.study.events if event.series_id == series_id]
    grid, unit = residuals.grid, found.study.meters[series_id].unit
    noons = grid.times(residuals.start, residuals.stop)[grid.per_day // 2 :: grid.per_day]
    daily = Line(
        "Daily mean", noons, row_means(residuals.values.reshape(-1, grid.per_day), 0.5), colour="ink"
    )
    marks = [*_shade("Logged", logged, 2), *_shade("Detected", spells, 1), daily]
    overview = Chart(f"{series_id}: reading less expected load", _TIME, Axis(f"Residual ({unit})"), marks)
    strongest = sorted(spells, key=lambda spell: -spell.evidence)[:_CLOSE_UPS]
    return [overview, *(_close_up(series_id, unit, residuals, spell, logged) for spell in strongest)]


def _shade(name: str, spans: Sequence[Event] | Sequence[Spell], colour: Colour) -> list[Mark]:
    edges = [span.start for span in spans], [span.end for span in spans]
    return [Spans(name, *edges, colour=colour)] if spans else []


def _close_up(series_id: str, unit: str, residuals: Residuals, spell: Spell, logged: list[Event]) -> Chart:
    grid = residuals.grid
    start = max(grid.after(spell.start - 2 * DAY), residuals.start)
    stop = min(grid.after(spell.end + 2 * DAY), residuals.stop)
    part, times = slice(start - residuals.start, stop - residuals.start), grid.times(start, stop)
    expected, moved = residuals.expected[part], moved_power([spell], series_id, start, stop)
    reading = expected + residuals.values[part]
    marks = [
        *_shade(
            "Logged", [event for event in logged if times[0] <= event.start and event.end <= times[-1]], 2
        ),
        *_shade("Detected", [spell], 1),
        Line("Expected", times, expected, colour="grey"),
        Line("Reading", times, reading, colour="ink"),
        Line("Corrected", times, np.where(moved != 0, reading - moved, np.nan), colour=0),
    ]
    gained = series_id == spell.taker
    other = spell.giver if gained else spell.taker
    what = f"{'gained' if gained else 'lost'} {figure(abs(float(spell.moved.mean())))} {unit}"
    where = f" {'from' if gained else 'to'} {other}" if other else ""
    title = f"{show_day(spell.start)}: {what}{where} for {show_length(spell.end - spell.start)}"
    return Chart(title, _TIME, Axis(f"Power ({unit})"), marks, half=True)
