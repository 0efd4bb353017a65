"""`explain.html`: one series up close."""

import numpy as np
import polars as pl

from gridbench.engine.core.clock import DAY, month_number
from gridbench.engine.core.output import Folder
from gridbench.engine.core.wording import figure
from gridbench.engine.core.zones import local_time
from gridbench.engine.evaluation.explaining.build import WORST_DAYS
from gridbench.engine.evaluation.explaining.result import WEATHER_COLUMNS, ExplainedArm, Explanation
from gridbench.engine.report.charts import Calendar, Spans
from gridbench.engine.report.commands import explain_command
from gridbench.engine.report.explorer import ExploredArm, ExploredWeather, Explorer
from gridbench.engine.report.page import Page, Section, label_sentences, warnings_section
from gridbench.engine.report.sections.fans import named_bands
from gridbench.engine.report.tables import Column, Table
from gridbench.engine.scoring.limits import DIRECTIONS
from gridbench.engine.study.calendar import day_date

_WEATHER_SOURCES = {
    "runs": "The forecast weather is the mean of the latest weather run at each origin.",
    "analogues": "The site has no weather runs, so its forecast weather comes from past observations.",
    "hindsight": "Models were given the observed weather, so none of their error is the weather forecast's.",
    None: "The weather's share of the error is not known: this series has no weather that models can use.",
}


def explain_page(found: Explanation, study: Folder | None = None) -> Page:
    """Build the page. `study` is the folder for its commands to name."""
    days, unit = found.views.days, found.meter.unit
    intro = "Choose a day, and step through the origins to watch its forecast change."
    return Page(
        found.meter.id,
        found.headline,
        [
            Section("Forecasts", [_explorer(found, study)], intro),
            _days_section(found),
            warnings_section(found.warnings),
        ],
        kind=f"One series of {found.study}",
        detail="An error is that of the median, in each period's latest forecast. "
        + _WEATHER_SOURCES[found.weather_source],
        labels=label_sentences(found.labels),
        figures=[
            (f"{day_date(days[0])} to {day_date(days[-1])}", "days forecast"),
            (f"{figure(np.fmax.reduce(found.actual))} {unit}", "highest reading"),
        ],
    )


def _error_columns(found: Explanation) -> list[Column]:
    unit, largest = found.meter.unit, np.fmax.reduce(found.arms[0].errors["error"])
    digits = len(figure(largest / 3).partition(".")[2])
    columns = [
        Column("periods", "Periods", digits=0),
        Column("error", "Mean error", unit=unit, digits=digits, bar=True),
        Column("bias", "Bias", unit=unit, digits=digits, signed=True),
        Column("error_with_observed_weather", "With observed weather", unit=unit, digits=digits),
        Column("weather_share", "Weather's share", percent=True, digits=0),
    ]
    return columns if any(arm.with_observed_weather is not None for arm in found.arms) else columns[:3]


def _days_section(found: Explanation) -> Section:
    arm, days, ranked = found.arms[0], found.views.days, found.ranked_days
    if not len(ranked):
        return Section("Every day", [])
    frame = pl.DataFrame({"day": pl.Series(days[ranked]).cast(pl.Date)})
    frame = frame.with_columns(**{name: pl.Series(values[ranked]) for name, values in arm.errors.items()})
    columns, errors = [Column("day", "Day"), *_error_columns(found)], arm.errors["error"][: len(days)]
    note = (
        "The table leaves out days with few periods, and those after the last origin, whose leads are longer."
    )
    return Section(
        "Every day",
        [
            Table(
                frame,
                columns,
                title=f"Worst days of {arm.name}",
                picks="day",
                page_size=WORST_DAYS,
                printed_rows=WORST_DAYS,
            ),
            Calendar(
                f"Daily error of {arm.name}",
                f"Mean error ({found.meter.unit})",
                days,
                errors,
                note=note if np.isfinite(errors).sum() > len(ranked) else "",
            ),
        ],
        "Choose a day to open it above.",
    )


def _explorer(found: Explanation, study: Folder | None) -> Explorer:
    views, zone, columns = found.views, found.timezone, _error_columns(found)
    origins = np.zeros(len(views.origin), np.int64)
    origins[len(views.days) :] = local_time(views.origin[len(views.days) :], zone)
    command = explain_command(study, [arm.name for arm in found.arms], found.labels)
    return Explorer(
        unit=found.meter.unit,
        time_label=f"End of period ({zone})",
        times=local_time(found.times, zone),
        actual=found.actual,
        days=views.days,
        day_starts=views.day_starts,
        day=found.day_index,
        view_days=views.day,
        view_origins=origins,
        view_starts=views.starts,
        arms=[_arm(arm) for arm in found.arms],
        weather=[
            ExploredWeather(name, f"{name} ({unit})", *found.weather[column])
            for column, (name, unit) in WEATHER_COLUMNS.items()
            if column in found.weather
        ],
        limits=_limits(found),
        spans=[
            Spans(name, *local_time(spells, zone).T, colour=colour)
            for colour, (name, spells) in enumerate(found.disturbances.items(), 2)
        ],
        errors=Table(pl.DataFrame(schema=dict.fromkeys((c.name for c in columns), pl.Float64)), columns),
        command=[*command, "--series", found.meter.id],
    )


def _arm(arm: ExplainedArm) -> ExploredArm:
    note = ""
    if arm.with_observed_weather is not None:
        model = "its own GAM" if arm.has_own_gam else "the built-in GAM, which stands in for its own response"
        note = (
            f"With the observed weather, the forecast is moved as far as that weather moves {model}. "
            "A share below zero means that the weather forecast's error happened to help."
        )
    bands = named_bands(arm.levels, arm.quantiles)
    return ExploredArm(arm.name, arm.median, bands, arm.parts, arm.with_observed_weather, arm.errors, note)


def _limits(found: Explanation) -> dict[str, np.ndarray]:
    """Return each limit by period, signed like the readings, since it may change with the season."""
    limits, views, lines = found.limits, found.views, {}
    months = month_number(views.days * DAY) % 12
    for kind, direction in enumerate(DIRECTIONS):
        sizes = limits.by_month[kind, 0, months]
        if np.isfinite(sizes).any():
            shown = " to ".join(dict.fromkeys(figure(end(sizes)) for end in (np.min, np.max)))
            name = f"{direction} limit, {shown} {found.meter.unit}"
            name = f"Synthetic {name}" if limits.synthetic[kind, 0] else name[0].upper() + name[1:]
            lines[name] = (limits.signs[kind, 0] * sizes).repeat(np.diff(views.day_starts))
    return lines
