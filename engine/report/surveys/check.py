"""`check.html`: the findings, each series' usable history, and plots of the series that most need a look."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.findings import Finding
from gridbench.engine.checking.inspection import inspect
from gridbench.engine.checking.result import WHERE, CheckResult, SeriesCheck
from gridbench.engine.core.tasks.executor import run_tasks
from gridbench.engine.core.wording import show_day
from gridbench.engine.report.page import SIMULATED, Block, Page, Picker, Section, Text, warnings_section
from gridbench.engine.report.surveys.check_plots import series_plots
from gridbench.engine.report.surveys.close_ups import close_ups
from gridbench.engine.report.tables import Column, Table

MOST_PLOTTED = 40
_MOST_LISTED = 5_000  # findings on the page, with problems first
_SPELL_PLOTS, _MOST_SPELLS = 2_000, 4  # shared among the findings, and for any one; each has at least one
_MOST_TABLES = 3  # TOML tables shown of one finding's setting
_STRIP = 60  # cells in the strip that shows a series' record


def check_page(checked: CheckResult, jobs: int | None = None) -> Page:
    """Build the page. Its close-ups read the series again, on `jobs` cores."""
    series, study = checked.series, checked.study
    first, last = (
        end(summary.row[name] for summary in checked.summaries)
        for end, name in ((min, "start"), (max, "end"))
    )
    usable = np.average(series["usable_share"], weights=(series["end"] - series["start"]).to_physical())
    return Page(
        study.name,
        checked.headline,
        [
            _findings(checked, jobs),
            warnings_section(study.warnings),
            _history(checked, first, last),
            _plots(checked),
        ],
        kind="Data check",
        detail=(
            "A problem bends fits or scores until it is dealt with. A note is already handled, or "
            "only worth knowing."
        ),
        labels=[SIMULATED] * study.simulated,
        figures=[
            (f"{len(series):,}", "series"),
            (f"{series['readings'].sum():,}", "readings"),
            (f"{usable:.2%}", "of periods usable"),
            (f"{show_day(first)} to {show_day(last - 1)}", "span"),
        ],
    )


def _findings(checked: CheckResult, jobs: int | None) -> Section:
    findings, entries = checked.findings, checked.entries[:_MOST_LISTED]
    columns = [
        Column("where", "Where"),
        Column("severity", "Severity", tones={"problem": "bad", "note": "plain"}),
        Column("finding", "Finding"),
        Column("detail", "What was found"),
        Column("advice", "What to do"),
    ]
    note = "Open a finding for its close-up, and any lines for gridbench.toml that deal with it."
    if len(findings) > _MOST_LISTED:
        note += f" These are the first {_MOST_LISTED:,}; check_findings.csv has all {len(findings):,}."
    owned: dict[object, list[int]] = {}
    for number, entry in enumerate(entries):
        owned.setdefault(entry[1:], []).append(number)
    draw = partial(
        close_ups, checked.study, int(np.clip(_SPELL_PLOTS // max(len(entries), 1), 1, _MOST_SPELLS))
    )
    drawn = run_tasks(draw, [[entries[number] for number in own] for own in owned.values()], jobs)
    plots = dict(zip(chain(*owned.values()), chain(*drawn), strict=True))
    table = Table(
        findings.head(_MOST_LISTED).with_columns(where=WHERE),
        columns,
        note=note,
        filters=["severity", "finding"],
        page_size=12,
        details=[[*plots[number], *_setting(entry.finding)] for number, entry in enumerate(entries)],
        printed_rows=200,
    )
    return Section("Findings", [table])


def _setting(finding: Finding) -> list[Block]:
    tables = finding.remedy.setting.split("\n\n")
    more = ["# more in check_findings.csv"] * (len(tables) > _MOST_TABLES)
    return [Text("\n\n".join([*tables[:_MOST_TABLES], *more]), code=True)] if finding.remedy.setting else []


def _strip(summary: SeriesCheck, first: int, last: int) -> str:
    """One digit for each cell: 0 outside the record, 1 to 8 as more is usable, and 9 where 99% is."""
    cells = np.clip((summary.noons - first) / (last - first) * _STRIP, 0, _STRIP - 1).astype(int)
    filled, cell = np.unique(cells, return_inverse=True)
    shares = np.bincount(cell, summary.sound_by_day) / np.bincount(cell)
    digits = np.zeros(_STRIP, int)
    inside = np.arange(filled[0], filled[-1] + 1)
    digits[inside] = np.where(shares >= 0.99, 9, 1 + 8 * shares)[np.searchsorted(filled, inside)]
    return "".join(map(str, digits))


def _history(checked: CheckResult, first: int, last: int) -> Section:
    frame = checked.series.with_columns(
        pl.col("usable_from").dt.date(), strip=pl.Series([_strip(s, first, last) for s in checked.summaries])
    ).sort("problems", descending=True, maintain_order=True)
    columns = [
        Column("series_id", "Series"),
        Column("kind", "Kind"),
        Column("strip", "Record", unit=f"{show_day(first)} to {show_day(last - 1)}", strip=True),
        Column("usable_from", "Usable from"),
        Column("usable_share", "Usable", percent=True),
        Column("usable_days", "In all", unit="days", digits=0),
        Column("training_days", "Before first origin", unit="days", digits=0),
        Column("offset_minutes", "Stamps late", unit="minutes", digits=0, signed=True),
        Column("problems", "Problems"),
    ]
    columns = [column for column in columns if frame[column.name].is_not_null().any()]
    note = (
        "The record is blue where 99% of readings are usable, amber and then red as fewer "
        "are, and blank where there are none."
    )
    intro = "Readings that are present, have no fault found here, and come after any unreliable start."
    return Section("Usable history", [Table(frame, columns, note=note, picks="series_id")], intro)


def _plots(checked: CheckResult) -> Section:
    options: dict[str, Sequence[Block]] = {}
    for summary in _most_in_need(checked.summaries):
        daily = DailySeries.of(checked.study, summary.row["series_id"])
        options[daily.meter.id] = series_plots(daily, replace(inspect(daily), findings=summary.findings))
    intro = ""
    if len(options) < len(checked.summaries):
        intro = f"The {len(options)} series that most need a look. To plot others, name them with --series."
    return Section("Plots", [Picker("Series", options)], intro)


def _most_in_need(summaries: list[SeriesCheck]) -> list[SeriesCheck]:
    """Choose the series to plot. Rare problems weigh most, so that every kind that was found has a plot."""
    kinds = [{f.kind for f in summary.findings if f.severity == "problem"} for summary in summaries]
    counts = Counter(kind for found in kinds for kind in found)
    need = [
        (sum(1 / counts[kind] for kind in sorted(found)), len(s.findings))
        for found, s in zip(kinds, summaries, strict=True)
    ]
    return [summaries[n] for n in sorted(range(len(need)), key=need.__getitem__, reverse=True)[:MOST_PLOTTED]]
