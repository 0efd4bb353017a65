"""`gridbench check`: inspect every series and site, and gather what is found into tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import polars as pl

from gridbench.engine.backtest.origins import study_origins
from gridbench.engine.checking import remedies
from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.feeds.forecasts import arm_findings, outline_forecasts, unreadable
from gridbench.engine.checking.feeds.observations import site_findings
from gridbench.engine.checking.feeds.weather_runs import run_findings
from gridbench.engine.checking.findings import Finding
from gridbench.engine.checking.history import lockdown_finding, usable_days
from gridbench.engine.checking.inspection import inspect
from gridbench.engine.checking.neighbours import Neighbourhoods
from gridbench.engine.checking.result import CheckResult, Entry, SeriesCheck
from gridbench.engine.core.clock import DAY, WEEK
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import STAMP, Folder
from gridbench.engine.core.robust import median
from gridbench.engine.core.tasks.executor import Progress, job_count, run_tasks
from gridbench.engine.core.wording import figure, name_series, show_day, show_length
from gridbench.engine.evaluation.opening import StudySource
from gridbench.engine.evaluation.selection import named_series
from gridbench.engine.jobs.survey import open_survey, write_survey
from gridbench.engine.readers.load import StudyTables
from gridbench.engine.report.surveys.check import check_page
from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Meter

_OWNER = {"series_id": pl.String, "site_id": pl.String, "finding": pl.String}
_FINDINGS: dict[str, Any] = {
    **_OWNER,
    **{"severity": pl.String, "start": STAMP, "end": STAMP, "spells": pl.Int64, "size": pl.Float64},
    **dict.fromkeys(["detail", "advice", "setting", "arm"], pl.String),
}
_SERIES: dict[str, Any] = {
    **dict.fromkeys(["series_id", "kind", "unit"], pl.String),
    **dict.fromkeys(["start", "end", "usable_from"], STAMP),
    "readings": pl.Int64,
    **dict.fromkeys(
        ["usable_share", "usable_days", "training_days", "capacity", "offset_minutes"], pl.Float64
    ),
    **dict.fromkeys(["problems", "notes"], pl.Int64),
}


def check(
    study: StudySource = ".",
    only: str | Sequence[str] | None = None,
    *,
    out: Folder | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **tables: Unpack[StudyTables],
) -> CheckResult:
    """Check all of a study's readings, weather and forecasts, and say how to deal with what is wrong.

    Args:
        study: A study's folder, a `Study`, or a frame of readings.
        only: The series, or groups of them, to check. The default is all.
        out: A folder for the tables and `check.html`. By default nothing is written.
        jobs: How many cores to use. The default is all.
        progress: Called with the number of series done and the number in all.
        **tables: Beside a frame of readings, the other arguments of `study_from_frames`.

    Returns:
        A `headline`, and the polars frames `series`, `findings` and `spells`.

    Raises:
        InputError: The study cannot be read, or `only` names an unknown series.
    """
    opened, refusal = _open(study, tables, out)
    chosen = list(opened.meters if only is None else named_series(opened, only))
    neighbourhoods = Neighbourhoods(opened, job_count(jobs))
    done = run_tasks(
        partial(_summarise, opened, neighbourhoods), neighbourhoods.in_order(chosen), jobs, progress
    )
    summaries = sorted(done, key=lambda summary: summary.row["series_id"])
    result = _gather(opened, summaries, refusal)
    write_survey(result, out, lambda: check_page(result, jobs))
    return result


def _open(study: StudySource, tables: StudyTables, out: Folder | None) -> tuple[Study, str]:
    """Open the study. If only its forecasts cannot be read, go on without them, and say why."""
    try:
        return open_survey(study, tables, out, CheckResult, forecasts=True), ""
    except InputError as error:
        others = {name: table for name, table in tables.items() if name != "forecasts"}
        return open_survey(study, others, out, CheckResult), str(error)


def _gather(study: Study, summaries: list[SeriesCheck], refusal: str) -> CheckResult:
    latest = max((summary.row["end"] for summary in summaries), default=0)
    summaries = [_noting_a_stop(summary, latest) for summary in summaries]
    found = [Entry(finding, s.row["series_id"]) for s in summaries for finding in s.findings]
    found += [*_shared_findings(study, summaries), *_forecast_findings(study, summaries)]
    found += [Entry(unreadable(refusal))] if refusal else []
    blank = Finding("blank series", "problem", "Every reading is blank.", remedies.EMPTY)
    found += [Entry(blank, name) for name in study.blank_series]
    found.sort(key=lambda entry: entry.finding.severity != "problem")
    rows = [
        s.row | {f"{level}s": sum(f.severity == level for f in s.findings) for level in ("problem", "note")}
        for s in summaries
    ]
    findings = pl.DataFrame([_finding_row(*entry) for entry in found], _FINDINGS, orient="row")
    spans = np.concatenate([np.empty((0, 2), np.int64), *(finding.spells for finding, *_ in found)])
    owners = findings.select(*_OWNER, "arm")[np.repeat(np.arange(len(found)), findings["spells"])]
    start, end = (pl.Series(times).cast(STAMP) for times in spans.T)
    spells = owners.select(*_OWNER, start.alias("start"), end.alias("end"), "arm")
    return CheckResult(study, pl.DataFrame(rows, _SERIES).fill_nan(None), findings, spells, summaries, found)


def _summarise(study: Study, neighbourhoods: Neighbourhoods, series_id: str) -> SeriesCheck:
    recorded = DailySeries.of(study, series_id)
    inspection = inspect(recorded, neighbourhoods.around(series_id))
    daily, sound = inspection.daily, inspection.sound
    readings = daily.series.readings
    days, training_days = usable_days(daily, sound)
    row = {
        "series_id": series_id,
        "kind": daily.meter.kind,
        "unit": daily.meter.unit,
        "start": daily.grid.time(readings.start - 1),
        "end": daily.grid.time(readings.stop - 1),
        "usable_from": int(daily.times[np.argmax(sound)]) - daily.grid.step if days else None,
        "readings": int(np.isfinite(readings.power).sum()),
        "usable_share": sound.sum() / max(len(readings.power), 1),
        "usable_days": days,
        "training_days": training_days,
        "capacity": daily.series.capacity(),
        "offset_minutes": None if inspection.offsets is None else median(inspection.offsets),
    }
    shares = daily.by_day(sound).sum(axis=1) / np.maximum(daily.by_day(daily.recorded).sum(axis=1), 1)
    files = {arm: file for arm, file in study.forecasts.items() if series_id in file.series_rows}
    forecasts = {arm: outline_forecasts(file, recorded.series) for arm, file in files.items()}
    findings = [*_register_findings(study, series_id), *inspection.findings]
    return SeriesCheck(row, findings, daily.noons, shares.astype(np.float32), forecasts)


def _register_findings(study: Study, series_id: str) -> Iterator[Finding]:
    detail = "The values only ever rise, but for any resets, so this is a register."
    if study.registers.get(series_id):
        load, unit = median(study.readings[series_id].power), study.meters[series_id].unit
        detail += f" It was differenced, which gives a load of about {figure(load)} {unit}."
        yield Finding("register", "problem", detail, remedies.REGISTER)
    elif series_id in study.registers:
        detail += " It has no unit of energy, so it was read as a load."
        yield Finding("register", "problem", detail, remedies.REGISTER_NEEDS_UNIT)


def _noting_a_stop(summary: SeriesCheck, latest: int) -> SeriesCheck:
    """Add a note if the series ends over a week before the study's `latest` reading."""
    end = summary.row["end"]
    if latest - end <= WEEK:
        return summary
    detail = f"Its readings stop on {show_day(end - 1)}, {show_length(latest - end)} before the study's last."
    stopped = Finding(
        "stopped", "note", detail, remedies.STOPPED, np.array([[end, latest]]), (latest - end) / DAY
    )
    return replace(summary, findings=[*summary.findings, stopped])


def _forecast_findings(study: Study, summaries: list[SeriesCheck]) -> Iterator[Entry]:
    last_origin = study.settings.last_origin
    until = day_number(last_origin) * DAY if last_origin else np.iinfo(np.int64).max
    ends = {summary.row["series_id"]: min(summary.row["end"], until) for summary in summaries}
    for arm, file in study.forecasts.items():
        outlines = {s.row["series_id"]: s.forecasts[arm] for s in summaries if arm in s.forecasts}
        unknown = [name for name in file.series_rows if name not in study.meters]
        yield from (Entry(finding, arm=arm) for finding in arm_findings(outlines, ends, unknown))


def _shared_findings(study: Study, summaries: list[SeriesCheck]) -> Iterator[Entry]:
    """Yield the findings about each site's weather, and those about the study."""
    spans = {summary.row["series_id"]: (summary.row["start"], summary.row["end"]) for summary in summaries}

    def span(meters: list[Meter]) -> tuple[int, int]:
        return min(spans[meter.id][0] for meter in meters), max(spans[meter.id][1] for meter in meters)

    meters = [study.meters[series_id] for series_id in spans]
    sites: dict[str, list[Meter]] = {}
    for meter in meters:
        sites.setdefault(meter.site_id or "", []).append(meter)
    origins = _origins(study) if study.weather_runs else np.empty(0, np.int64)
    for site, there in sorted(sites.items()):
        (first, last), observed = span(there), study.weather.get(site)
        found = [] if observed is None else list(site_findings(observed, there, first, last, study.settings))
        if site in study.weather_runs:
            own = origins[(origins > first) & (origins < last)]
            found += run_findings(study.weather_runs[site], observed, own, study.settings)
        yield from (Entry(finding, site_id=site) for finding in found)
    without_runs = [m for m in meters if m.site_id not in study.weather_runs]
    bare = [m.id for m in without_runs if m.site_id not in study.weather]
    if bare and (study.weather or study.weather_runs):
        detail = f"There is no weather for {name_series(bare)}."
        yield Entry(Finding("no weather", "note", detail, remedies.NO_WEATHER, size=len(bare), series=bare))
    if study.weather_runs and (lacking := [m.id for m in without_runs if m.site_id in study.weather]):
        detail = f"There are no weather runs for {name_series(lacking)}."
        yield Entry(
            Finding("no weather runs", "note", detail, remedies.NO_RUNS, size=len(lacking), series=lacking)
        )
    unplaced = [m.id for m in meters if m.latitude is None or m.longitude is None]
    if unplaced and any(m.kind for m in meters):
        detail = f"The sun's position is unknown for {name_series(unplaced)}: stamps are not checked."
        yield Entry(
            Finding(
                "no coordinates", "note", detail, remedies.COORDINATES, size=len(unplaced), series=unplaced
            )
        )
    if not study.simulated and (lockdown := lockdown_finding(study.settings, *span(meters))):
        covered = [
            name
            for name, (start, end) in spans.items()
            if study.meters[name].kind != "generator"
            if start < lockdown.spells[0, 1] and end > lockdown.spells[0, 0]
        ]
        yield Entry(replace(lockdown, series=covered))


def _origins(study: Study) -> np.ndarray:
    """Return the study's origins, or none if its settings give none: the data are still worth checking."""
    try:
        return study_origins(study)
    except InputError:
        return np.empty(0, np.int64)


def _finding_row(
    finding: Finding, series_id: str | None, site_id: str | None, arm: str | None
) -> tuple[object, ...]:
    spells, remedy = finding.spells, finding.remedy
    span = (int(spells[0, 0]), int(spells[-1, 1])) if len(spells) else (None, None)
    size = None if finding.size is None else float(finding.size)
    what = (finding.kind, finding.severity, *span, len(spells), size, finding.detail)
    return series_id, site_id, *what, remedy.advice, remedy.setting or None, arm
