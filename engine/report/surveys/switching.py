"""`switching.html`: the spells, how they compare with the log, and plots of the strongest."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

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

_MAX_PLOTTED, _MAX_LISTED = 24, 5_000
_DOUBTFUL = 2  # times the threshold, under which a spell is marked for a closer look
_TIME = Axis("Date (UTC)", time=True)
_OVERLAP = "Olive marks what was both logged and detected."
_HINDSIGHT = "Hindsight labels: each spell was judged with the readings and weather that came after it."


def switching_page(found: SwitchingResult, jobs: int | None = None) -> Page:
    """Build the page. Its plots refit the expected load of the series shown, on `jobs` cores."""
    events = found.events.sort("evidence", descending=True, maintain_order=True)
    listed = events.head(_MAX_LISTED)
    overviews, close_ups = _plots(found, listed, jobs)
    plotted = dict(islice(overviews.items(), _MAX_PLOTTED))
    intro = "The expected load is fitted in hindsight."
    if len(plotted) < events["series_id"].n_unique():
        intro += f" These are the {len(plotted)} series with the strongest spells."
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
            _events(listed, close_ups, found.settings.threshold),
            Section("Plots", [Picker("Series", plotted)] if plotted else [], intro),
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


def _events(events: pl.DataFrame, close_ups: list[list[Block]], threshold: float) -> Section:
    listed = events.with_columns(
        strength=pl.when(pl.col("evidence") < _DOUBTFUL * threshold)
        .then(pl.lit("doubtful"))
        .otherwise(pl.lit("strong")),
        days=(pl.col("end") - pl.col("start")).dt.total_minutes() / 1440,
        state=pl.when("ongoing").then(pl.lit("ongoing")),
        log=pl.col("in_log").replace_strict({True: "logged", False: "not logged"}, return_dtype=pl.String),
    )
    columns = [
        Column("series_id", "Series"),
        Column("start", "Start", unit="UTC"),
        Column("end", "End", unit="UTC"),
        Column("days", "Length", unit="days", digits=1),
        Column("moved_power", "Gained", unit="own unit", signed=True, digits=2),
        Column("neighbour_id", "Neighbour"),
        Column("evidence", "Evidence", digits=0, bar=True),
        Column("strength", "Strength", tones={"strong": "plain", "doubtful": "warn"}),
        Column("log", "Log", tones={"logged": "good", "not logged": "warn"}),
        Column("state", "State", tones={"ongoing": "warn"}),
    ]
    columns = [column for column in columns if listed.is_empty() or listed[column.name].is_not_null().any()]
    intro = (
        "Evidence says how much better a transfer explains the readings than ordinary variation. It is "
        "close to the logarithm of that likelihood ratio, and grows with the size of the step and the "
        f"sharpness of its edges. A spell needs {threshold:g} to be listed, and is marked doubtful under "
        f"{_DOUBTFUL * threshold:g}. An outage or a meter's fault can look the same."
    )
    note = "A transfer between neighbours has a row for each. events.csv has them all."
    table = Table(
        listed, columns, note=note, filters=["strength"], empty="None was found.", details=close_ups
    )
    return Section("Events", [table], intro)


def _plots(
    found: SwitchingResult, events: pl.DataFrame, jobs: int | None
) -> tuple[dict[str, list[Block]], list[list[Block]]]:
    """Return each series' overview, and the close-up of each of the events, both in the events' order."""
    keys = events.select("series_id", pl.col("start").dt.epoch("us")).rows()
    spells: dict[str, list[Spell]] = {series_id: [] for series_id, _ in keys}
    wanted = set(keys)
    for spell in found.spells:
        for series_id, _ in spell.sides:
            if (series_id, spell.start) in wanted:
                spells[series_id].append(spell)
    backtest = backtest_of(without_stray_stamps(found.study), hindsight=True)
    with one_blas_thread():
        charts = dict(
            zip(spells, run_tasks(partial(_charts, found, backtest), list(spells.items()), jobs), strict=True)
        )
    overviews = {series_id: overview for series_id, (overview, _) in charts.items() if overview}
    return overviews, [charts[series_id][1].get(start, []) for series_id, start in keys]


def _charts(
    found: SwitchingResult, backtest: Backtest, own: tuple[str, list[Spell]]
) -> tuple[list[Block], dict[int, list[Block]]]:
    """Return one series' overview, and the close-up of each of its spells by when that starts."""
    series_id, spells = own
    residuals = in_hindsight(backtest, series_id, found.settings.drift_days)
    if residuals is None:
        return [], {}
    logged = [event for event in found.study.events if event.series_id == series_id]
    grid, unit = residuals.grid, found.study.meters[series_id].unit
    noons = grid.times(residuals.start, residuals.stop)[grid.per_day // 2 :: grid.per_day]
    daily = Line(
        "Daily mean", noons, row_means(residuals.values.reshape(-1, grid.per_day), 0.5), colour="ink"
    )
    marks = [*_shade("Logged", logged, 2), *_shade("Detected", spells, 1), daily]
    title, note = f"{series_id}: reading less expected load", _OVERLAP * bool(logged)
    overview = Chart(title, _TIME, Axis(f"Residual ({unit})"), marks, note=note)
    return [overview], {
        spell.start: [_close_up(series_id, unit, residuals, spell, logged)] for spell in spells
    }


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
    logged = [event for event in logged if event.start < times[-1] and event.end > times[0]]
    marks = [
        *_shade("Logged", logged, 2),
        *_shade("Detected", [spell], 1),
        Line("Expected", times, expected, colour="grey"),
        Line("Reading", times, reading, colour="ink"),
        Line("Corrected", times, np.where(moved != 0, reading - moved, np.nan), colour=0),
    ]
    gained = series_id == spell.taker
    other = spell.giver if gained else spell.taker
    what = f"{'gained' if gained else 'lost'} {figure(abs(float(spell.moved.mean())))} {unit}"
    where = f" {'from' if gained else 'to'} {other}" if other else ""
    title = f"{series_id}, {show_day(spell.start)}: {what}{where} for {show_length(spell.end - spell.start)}"
    return Chart(
        title,
        _TIME,
        Axis(f"Power ({unit})"),
        marks,
        note="The corrected line is the reading with the transfer undone." + f" {_OVERLAP}" * bool(logged),
    )
