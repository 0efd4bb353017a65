"""Plots of one series' readings, from which its overview and the close-ups of its findings are made."""

from collections.abc import Sequence

import numpy as np

from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.findings import Finding
from gridbench.engine.checking.inspection import Inspection
from gridbench.engine.core.robust import lengths, quantile, row_means
from gridbench.engine.core.wording import show_length
from gridbench.engine.report.charts import Axis, Band, Chart, Colour, Line, Mark, Points, Rule, Spans

TIME = Axis("Date (UTC)", time=True)
SMALL_HEIGHT = 240
SHADES: dict[str, Colour] = {
    **{"gaps": "grey", "false zeros": 3, "stuck runs": 2, "spikes": 1, "dropouts": 6},
    **{"level shift": 4, "unreliable start": 5, "reversed sign": 1, "interpolated runs": 2},
    **{"possible spikes": 1, "possible level shift": 4, "impossible readings": "grey"},
}
MOST_POINTS = 1100  # of a plot of readings, which joins them by the day beyond that
_MOST_SPELLS = 300


def series_plots(recorded: DailySeries, inspection: Inspection) -> list[Chart]:
    """Plot one series. `recorded` has the readings as they came, before any reversed sign was put right."""
    findings, daily, levels = inspection.findings, inspection.daily, inspection.levels
    charts = [overview(recorded, _shaded(findings))]
    if levels and levels.shifts:
        marks: list[Mark] = [
            *_shaded([finding for finding in findings if finding.kind.endswith("level shift")]),
            Line("Less weather and weekday", daily.noons, levels.adjusted, colour=0),
        ]
        charts.append(small_chart("Daily level", TIME, power_axis(daily), marks))
    if inspection.offsets is not None:
        charts.append(offsets_plot(daily, inspection.offsets))
    if recorded.has_days:
        charts.append(profile_plot(recorded))
    return charts


def small_chart(title: str, x: Axis, y: Axis, marks: Sequence[Mark], note: str = "") -> Chart:
    return Chart(title, x, y, marks, note=note, half=True, height=SMALL_HEIGHT)


def power_axis(daily: DailySeries) -> Axis:
    return Axis(f"Power ({daily.meter.unit})")


def spans_of(kind: str, spells: np.ndarray) -> list[Mark]:
    """Shade the longest of a finding's (spell, 2) spells."""
    spells = spells[np.argsort(-lengths(spells), kind="stable")[:_MOST_SPELLS]]
    name = kind[0].upper() + kind[1:]
    return [Spans(name, spells[:, 0], spells[:, 1], colour=SHADES.get(kind, 4))] if len(spells) else []


def _shaded(findings: list[Finding]) -> list[Mark]:
    alike = {kind: [finding.spells for finding in findings if finding.kind == kind] for kind in SHADES}
    return [mark for kind, each in alike.items() if each for mark in spans_of(kind, np.concatenate(each))]


def overview(daily: DailySeries, under: Sequence[Mark] = ()) -> Chart:
    possible = np.where(daily.impossible, np.nan, daily.raw)  # or one wild reading would flatten the plot
    marks = [*under, *value_marks(daily, possible, slice(None))]
    return Chart(f"All readings of {daily.meter.id}", TIME, power_axis(daily), marks)


def value_marks(
    daily: DailySeries, values: np.ndarray, view: slice, name: str = "Reading", colour: Colour = "ink"
) -> list[Mark]:
    """Draw part of some (position,) values: each one, or if there are many, their daily range and mean."""
    times, values = daily.times[view], values[view]
    if len(values) <= MOST_POINTS:
        return [Line(name, times, values, colour=colour)]
    width = -(-len(values) // (MOST_POINTS * daily.per_day)) * daily.per_day
    joined = np.pad(values, (0, -len(values) % width), constant_values=np.nan).reshape(-1, width)
    middles, span = times[::width] + (width - 1) * daily.grid.step // 2, show_length(width * daily.grid.step)
    low, high = np.fmin.reduce(joined, axis=1), np.fmax.reduce(joined, axis=1)
    return [
        Band(f"{name}, range of each {span}", middles, low, high, colour=colour, opacity=0.2),
        Line(f"{name}, mean", middles, row_means(joined, 0), colour=colour),
    ]


def offsets_plot(daily: DailySeries, offsets: np.ndarray) -> Chart:
    marks: list[Mark] = [Rule("", y=0), Points("One day", daily.noons, offsets, colour=0)]
    y, note = (
        Axis("Stamps late by (minutes)", include=[-30, 30]),
        "Midway between first and last light, less solar noon.",
    )
    return small_chart("Stamps against the sun", TIME, y, marks, note)


def profile_plot(daily: DailySeries, groups: dict[str, np.ndarray] | None = None) -> Chart:
    """Plot the shape of the day, with that of each (day,) mask in `groups`: by default, the sunniest days."""
    days, hours = daily.by_day(daily.raw), daily.hours
    if groups is None and daily.irradiance is not None:
        sun = row_means(daily.irradiance)
        groups = {"Sunniest tenth": sun >= quantile(sun, 0.9)}
    marks: list[Mark] = [
        Band("80% of days", hours, quantile(days.T, 0.1), quantile(days.T, 0.9), colour="grey"),
        Line("Median", hours, quantile(days.T, 0.5), colour="ink"),
        *(Line(name, hours, quantile(days[own].T, 0.5)) for name, own in (groups or {}).items() if own.any()),
    ]
    x = Axis("Hour of day (standard time at the site)", ticks=range(0, 25, 6))
    return small_chart("Shape of the day", x, power_axis(daily), marks)
