"""The plots of one series, chosen to show the evidence for each of its findings."""

import numpy as np

from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.findings import Finding
from gridbench.engine.checking.inspection import Inspection
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.robust import lengths, quantile, row_means
from gridbench.engine.core.wording import show_day
from gridbench.engine.report.charts import Axis, Band, Chart, Colour, Line, Mark, Points, Rule, Spans

_TIME = Axis("Date (UTC)", time=True)
_SHADES: dict[str, Colour] = {
    **{"gaps": "grey", "false zeros": 3, "stuck runs": 2, "spikes": 1, "dropouts": 6},
    **{"level shift": 4, "unreliable start": 5, "reversed sign": 1, "interpolated runs": 2},
    **{"possible spikes": 1, "possible level shift": 4, "impossible readings": "grey"},
}
_CLOSE_UPS = (
    "spikes",
    "stuck runs",
    "interpolated runs",
    "level shift",
    "false zeros",
    "dropouts",
    "possible spikes",
    "possible level shift",
)
_MOST_POINTS = 1000  # in the overview, which joins days beyond that
_MOST_SPELLS = 300


def series_plots(recorded: DailySeries, inspection: Inspection) -> list[Chart]:
    """Plot one series. `recorded` has the readings as they came, before any reversed sign was put right."""
    findings = inspection.findings
    charts = [_overview(recorded, findings)]
    for kind in _CLOSE_UPS:
        if alike := [finding for finding in findings if finding.kind == kind]:
            charts.append(_close_up(recorded, max(alike, key=lambda finding: abs(finding.size or 0))))
    daily, levels = inspection.daily, inspection.levels
    if levels and levels.shifts:
        marks: list[Mark] = [
            *_shaded([finding for finding in findings if finding.kind.endswith("level shift")]),
            Line("Less weather and weekday", daily.noons, levels.adjusted, colour=0),
        ]
        charts.append(Chart("Daily level", _TIME, _power(daily), marks, half=True, height=240))
    if inspection.offsets is not None:
        marks = [Rule("", y=0), Points("One day", daily.noons, inspection.offsets, colour=0)]
        y = Axis("Stamps late by (minutes)", include=[-30, 30])
        note = "Midway between first and last output, less solar noon."
        charts.append(Chart("Stamps against the sun", _TIME, y, marks, note=note, half=True, height=240))
    if recorded.has_days:
        charts.append(_profile(recorded))
    return charts


def _power(daily: DailySeries) -> Axis:
    return Axis(f"Power ({daily.meter.unit})")


def _shaded(findings: list[Finding]) -> list[Mark]:
    marks: list[Mark] = []
    for kind, colour in _SHADES.items():
        if alike := [finding.spells for finding in findings if finding.kind == kind]:
            spells = np.concatenate(alike)
            spells = spells[np.argsort(-lengths(spells), kind="stable")[:_MOST_SPELLS]]
            marks.append(Spans(kind.capitalize(), spells[:, 0], spells[:, 1], colour=colour))
    return marks


def _overview(daily: DailySeries, findings: list[Finding]) -> Chart:
    joined = -(-len(daily.noons) // _MOST_POINTS)
    width = joined * daily.per_day
    possible = np.where(daily.impossible, np.nan, daily.raw)  # or one wild reading would flatten the plot
    power = np.pad(possible, (0, -len(possible) % width), constant_values=np.nan).reshape(-1, width)
    times = daily.noons[::joined] + (width - daily.per_day) * daily.grid.step // 2
    span = "each day" if joined == 1 and daily.has_days else f"each {width * daily.grid.step / DAY:g} days"
    marks = [
        *_shaded(findings),
        Band(
            f"Range of {span}",
            times,
            np.fmin.reduce(power, axis=1),
            np.fmax.reduce(power, axis=1),
            colour=0,
            opacity=0.35,
        ),
        Line("Mean", times, row_means(power, 0), colour=0),
    ]
    return Chart(f"All readings of {daily.meter.id}", _TIME, _power(daily), marks)


def _close_up(daily: DailySeries, finding: Finding) -> Chart:
    spells = finding.spells
    edges = np.searchsorted(daily.times, spells, "right")
    if finding.kind.endswith(("spikes", "dropouts")):
        sign = -1 if finding.kind == "dropouts" else 1
        chosen = np.argmax([np.max(sign * daily.raw[first:stop]) for first, stop in edges])
    else:
        chosen = np.argmax(lengths(spells))
    first, stop = edges[chosen]
    margin = (4 if finding.kind.endswith("level shift") else 2) * daily.per_day
    view = slice(max(first - margin, 0), min(stop, first + 8 * daily.per_day) + margin)
    marks: list[Mark] = [
        Spans("", spells[chosen, :1], spells[chosen, 1:], colour=_SHADES[finding.kind]),
        Line("", daily.times[view], daily.raw[view], colour="ink"),
    ]
    title = f"{finding.kind.capitalize()}: around {show_day(spells[chosen, 0])}"
    return Chart(title, _TIME, _power(daily), marks, half=True, height=240)


def _profile(daily: DailySeries) -> Chart:
    days = daily.by_day(daily.raw)
    hours = daily.hours
    marks: list[Mark] = [
        Band("80% of days", hours, quantile(days.T, 0.1), quantile(days.T, 0.9), colour="grey"),
        Line("Median", hours, quantile(days.T, 0.5), colour=0),
    ]
    if daily.irradiance is not None:
        sun = row_means(daily.irradiance)
        marks.append(
            Line("Sunniest tenth", hours, quantile(days[sun >= quantile(sun, 0.9)].T, 0.5), colour=1)
        )
    x = Axis("Hour of day (standard time at the site)", ticks=range(0, 25, 6))
    return Chart("Shape of the day", x, _power(daily), marks, half=True, height=240)
