"""The close-up of each finding of `check`: the plots that show its own evidence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from gridbench.engine.checking.clock_offsets import daily_offsets
from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.feeds.forecasts import central_forecast
from gridbench.engine.checking.feeds.observations import weather_as_series
from gridbench.engine.checking.findings import Finding
from gridbench.engine.checking.result import Entry
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.robust import lengths, row_means
from gridbench.engine.core.wording import counted, show_day
from gridbench.engine.core.zones import local_time
from gridbench.engine.report.charts import Axis, Chart, Points
from gridbench.engine.report.page import Block, Text
from gridbench.engine.report.surveys.check_plots import (
    MOST_POINTS,
    TIME,
    offsets_plot,
    overview,
    power_axis,
    profile_plot,
    small_chart,
    spans_of,
    value_marks,
)
from gridbench.engine.report.tables import Table
from gridbench.engine.study.model import Study

_DIRECTIONS = {"spikes": 1, "possible spikes": 1, "shared peaks": 1, "dropouts": -1, "shared dips": -1}
_OF_RUNS = ("runs start late", "runs stopped", "missing runs", "patchy runs", "short runs")


def close_ups(study: Study, most_spells: int, entries: Sequence[Entry]) -> list[list[Block]]:
    """Return the blocks of each of some findings, which all have the same series, site or arm."""
    _, series_id, site_id, arm = entries[0]
    findings = [entry.finding for entry in entries]
    if series_id is not None and series_id in study.meters:
        daily = DailySeries.of(study, series_id)
        return [_of_series(daily, finding, most_spells) for finding in findings]
    if site_id is not None:
        return [_of_weather(study, site_id, finding, most_spells) for finding in findings]
    return [[*_of_example(study, arm, finding), *_concerned(finding)] for finding in findings]


def _of_series(daily: DailySeries, finding: Finding, most_spells: int) -> list[Block]:
    kind = finding.kind
    if kind == "clock offset":
        return [
            offsets_plot(daily, daily_offsets(daily, np.abs(daily.by_day(daily.usable)))),
            profile_plot(daily),
        ]
    if kind == "summer time":
        ahead = local_time(daily.noons, daily.settings.timezone) - daily.noons
        return [
            profile_plot(
                daily, {"In winter time": ahead == ahead.min(), "In summer time": ahead > ahead.min()}
            )
        ]
    if kind == "summer cooling" and daily.temperature is not None:
        points = Points("One day", daily.temperature, row_means(daily.by_day(daily.usable)), colour=0)
        return [
            small_chart(
                "Daily mean against temperature", Axis("Temperature (°C)"), power_axis(daily), [points]
            )
        ]
    if kind in ("hidden generation", "MVA bounce"):
        days = daily.by_day(daily.usable)
        dips = np.nan_to_num(row_means(days[:, daily.midday]) - row_means(days[:, daily.night]), nan=np.inf)
        day = int(np.argsort(dips, kind="stable")[len(dips) // 50])  # the very lowest may be a fault
        view = slice(max(day - 3, 0) * daily.per_day, (day + 4) * daily.per_day)
        title = f"Low middays: around {show_day(daily.noons[day])}"
        return [
            profile_plot(daily),
            small_chart(title, TIME, power_axis(daily), value_marks(daily, daily.raw, view)),
        ]
    if kind == "stopped":
        return [replace(overview(daily, spans_of(kind, finding.spells)), x=_over(finding))]
    if kind == "on-off load":
        view = slice(len(daily.raw) // 2, len(daily.raw) // 2 + MOST_POINTS)
        return [Chart("On and off", TIME, power_axis(daily), value_marks(daily, daily.raw, view))]
    return _spell_plots(daily, finding, power_axis(daily), most_spells) or [overview(daily)]


def _spell_plots(daily: DailySeries, finding: Finding, y: Axis, most: int) -> list[Block]:
    """Plot the most extreme spells, or the longest. One too long to see in detail also gets its start."""
    spells, name = finding.spells, finding.kind[0].upper() + finding.kind[1:]
    edges, sizes = np.searchsorted(daily.times, spells, "right"), lengths(spells)
    if sign := _DIRECTIONS.get(finding.kind):
        sizes = np.array([np.fmax.reduce(sign * daily.raw[first:stop]) for first, stop in edges])
    margin = (4 if finding.kind.endswith("shift") else 2) * max(daily.per_day, 4)
    charts: list[Block] = []
    for chosen in np.argsort(-sizes, kind="stable")[:most]:
        (first, stop), day = edges[chosen], show_day(spells[chosen, 0])
        views = {f"{name}: around {day}": (first - margin, stop + margin)}
        if stop - first + 2 * margin > MOST_POINTS:
            around = (stop - first) // 2
            views = {f"{name}: from {day}": (first - around, stop + around)}
            views |= {f"{name}: how it begins": (first - margin, first + margin)} if first else {}
        for title, (start, end) in views.items():
            view = slice(max(start, 0), end)
            since, until = daily.times[view][[0, -1]]
            near = spells[(spells[:, 1] >= since) & (spells[:, 0] <= until)]
            charts.append(
                small_chart(
                    title, TIME, y, [*spans_of(finding.kind, near), *value_marks(daily, daily.raw, view)]
                )
            )
    if len(spells) > most:
        charts.append(
            Text(f"These are {most} of its {counted(len(spells), 'spell')}; check_spells.csv has them all.")
        )
    return [replace(charts[0], half=False)] if len(charts) == 1 and isinstance(charts[0], Chart) else charts


def _of_weather(study: Study, site_id: str, finding: Finding, most_spells: int) -> list[Block]:
    observed, archive = study.weather.get(site_id), study.weather_runs.get(site_id)
    if archive and finding.kind in _OF_RUNS:
        known = np.isfinite(archive.columns[finding.column or next(iter(archive.columns))]).any(axis=2)
        reach = Points("One run", archive.run_times, (known * archive.leads).max(axis=1) / HOUR, colour=0)
        marks = [*spans_of(finding.kind, finding.spells), reach]
        return [
            Chart(
                f"The weather runs at {site_id}",
                _over(finding),
                Axis("Longest lead (hours)", include=[0]),
                marks,
            )
        ]
    assert observed is not None
    column = finding.column or min(observed.columns, key=lambda name: name != "temperature")
    meters = [meter for meter in study.meters.values() if meter.site_id == site_id]
    daily = weather_as_series(observed, column, meters, study.settings)
    y = Axis(column.replace("_", " ").capitalize())
    if finding.kind == "clock offset":
        return [offsets_plot(daily, daily_offsets(daily, daily.by_day(daily.raw)))]
    if finding.column and len(finding.spells):
        return _spell_plots(daily, finding, y, most_spells)
    marks = [*spans_of(finding.kind, finding.spells), *value_marks(daily, daily.raw, slice(None), "Observed")]
    if finding.kind == "weather unit" and archive and column in archive.columns:
        first_day = row_means(archive.columns[column][:, archive.leads <= max(DAY, archive.leads[0]), 0], 0)
        marks.append(Points("Each run's first day", archive.run_times, first_day, colour=1))
    return [Chart(f"The weather at {site_id}", _over(finding), y, marks)]


def _over(finding: Finding) -> Axis:
    """Return a time axis that takes in the finding's spells, even where there is nothing to draw."""
    return replace(TIME, include=finding.spells.ravel().tolist())


def _of_example(study: Study, arm: str | None, finding: Finding) -> list[Block]:
    """Plot the readings of the first series that a finding concerns, with the arm's forecasts of it."""
    if not finding.series or finding.series[0] not in study.meters:
        return []
    daily = DailySeries.of(study, finding.series[0])
    chart = overview(daily, spans_of(finding.kind, finding.spells))
    if arm is None or daily.meter.id not in study.forecasts[arm].series_rows:
        return [chart]
    forecast, centre = central_forecast(study.forecasts[arm], daily.series)
    positions, latest = forecast.rows.positions() - daily.start, np.full(len(daily.raw), np.nan)
    shown = (positions >= 0) & (positions < len(latest)) & np.isfinite(centre)
    latest[positions[shown]] = centre[shown]  # rows are in order of origin, and the last one set stays
    marks = [*chart.marks, *value_marks(daily, latest, slice(None), "Latest forecast", 1)]
    return [replace(chart, title=f"{daily.meter.id}, and the forecasts of {arm}", marks=marks)]


def _concerned(finding: Finding) -> list[Block]:
    if not finding.series:
        return []
    return [Table(pl.DataFrame({"Series concerned": finding.series}), page_size=8)]
