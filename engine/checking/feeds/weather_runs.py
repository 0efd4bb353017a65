"""Checks of each site's archive of weather runs."""

from collections.abc import Iterator

import numpy as np

from gridbench.engine.checking.feeds.schedule import gaps_in, overdue_after
from gridbench.engine.checking.findings import Finding, Remedy, Severity, show_spells
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.robust import median, runs
from gridbench.engine.core.wording import counted, figure, show_day, show_length
from gridbench.engine.study.model import Observations, WeatherRuns
from gridbench.engine.study.settings import DEFAULT_HORIZON, StudySettings

_COMPARED_LEADS, _FEWEST_COMPARED = 2 * DAY, 50  # Early leads should be close to what was observed.
_LARGEST_BIAS = 8.0  # °C. Smaller would doubt a grid point at another height.
_LARGEST_RATIO = 2.5  # Smaller would doubt the wind at another height.
_MORE_RUNS = Remedy("Add the missing runs under [data.weather_forecasts], if you have them.")
_START_LATER = "Models have no weather forecast at those origins. Add earlier runs, or start later."
_SHORT = Remedy(
    "Beyond the runs, models use the usual weather for the season. Add longer runs, if you have them."
)
_UNIT = Remedy(
    "Check unit under [data.weather_forecasts] and [data.weather], and that the sites are the same."
)


def run_findings(
    archive: WeatherRuns, observed: Observations | None, origins: np.ndarray, settings: StudySettings
) -> Iterator[Finding]:
    """Check one site's runs. `origins` are those of the study at which the site has readings, in µs."""
    present = {name: np.isfinite(values).any(axis=2) for name, values in archive.columns.items()}
    filled = np.zeros(len(archive.run_times), bool)
    for known in present.values():
        filled |= known.any(axis=1)
    if not filled.any():
        yield Finding("missing runs", "problem", "Every value of every run is missing.", _MORE_RUNS)
        return
    times = archive.run_times[filled]
    yield from _coverage(times, origins, settings)
    for name, known in present.items():
        counts = known[filled].sum(axis=1)
        if (patchy := counts < median(counts) / 2).any():
            spells, count = times[runs(patchy) - [0, 1]] - [1, 0], counted(int(patchy.sum()), "run")
            detail = f"Most of {name} is missing in {count}, from {show_day(spells[0, 1])}."
            yield Finding("patchy runs", "note", detail, _MORE_RUNS, spells, int(patchy.sum()), name)
    reach, horizon = int(archive.leads[-1]), settings.horizon or DEFAULT_HORIZON
    if reach + DAY < horizon:
        detail = f"The runs reach {show_length(reach)} ahead, and the horizon is {show_length(horizon)}."
        yield Finding("short runs", "note", detail, _SHORT, size=reach / DAY)
    if observed is not None and len(observed.times):
        for name in sorted(archive.columns.keys() & observed.columns.keys()):
            yield from _disagreement(archive, observed, name)


def _coverage(times: np.ndarray, origins: np.ndarray, settings: StudySettings) -> Iterator[Finding]:
    """Find the origins before the first of the runs at `times`, after the last, and in gaps."""
    usable, overdue = origins - settings.run_delay, overdue_after(times)
    severity: Severity = "problem" if settings.weather == "forecast" else "note"
    of_all = f"of {counted(len(origins), 'origin')}"
    if early := int(np.sum(usable < times[0] - overdue)):
        detail = f"The runs begin on {show_day(times[0])}, after {early:,} {of_all}."
        covered = origins[usable >= times[0]]
        setting = f"[study]\nfirst_origin = {show_day(covered[0])}" if len(covered) else ""
        spells = np.array([[origins[0], times[0]]])
        yield Finding("runs start late", severity, detail, Remedy(_START_LATER, setting), spells, early)
    if late := int(np.sum(usable > times[-1] + overdue)):
        detail = f"The runs stop on {show_day(times[-1])}, before {late:,} {of_all}."
        yield Finding(
            "runs stopped", severity, detail, _MORE_RUNS, np.array([[times[-1], origins[-1]]]), late
        )
    if len(gaps := gaps_in(times)):
        detail = f"There are no runs {show_spells(gaps)}."
        yield Finding("missing runs", "note", detail, _MORE_RUNS, gaps, len(gaps))


def _disagreement(archive: WeatherRuns, observed: Observations, name: str) -> Iterator[Finding]:
    """Compare one column's mean over the runs' first days with what was observed at the same times."""
    early = archive.leads <= _COMPARED_LEADS
    forecast = archive.columns[name][:, early, 0]
    valid = archive.run_times[:, None] + archive.leads[early]
    if name == "irradiance":  # a mean of the step before its stamp
        valid = valid - np.diff(archive.leads, prepend=0)[early] // 2 + observed.step // 2
    actual = np.interp(valid, observed.times, observed.columns[name], np.nan, np.nan)
    nearest = observed.times[np.searchsorted(observed.times, valid).clip(max=len(observed.times) - 1)]
    both = np.isfinite(forecast + actual) & (nearest - valid <= observed.step)
    if both.sum() < _FEWEST_COMPARED:
        return
    forecast, actual = forecast[both], actual[both]
    if name == "temperature":
        differs = abs(forecast.mean() - actual.mean()) > _LARGEST_BIAS
    else:
        low, high = sorted(np.abs(each).mean() for each in (forecast, actual))
        differs = high > _LARGEST_RATIO * low
    if differs:
        detail = (
            f"The runs' {name} averages {figure(forecast.mean())}, "
            f"but {figure(actual.mean())} was observed at the same times."
        )
        yield Finding("weather unit", "problem", detail, _UNIT, column=name)
