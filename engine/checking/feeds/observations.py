"""Checks of each site's observed weather."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gridbench.engine.checking import remedies
from gridbench.engine.checking.clock_offsets import daily_offsets, offset_findings
from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.findings import Finding, show_spells
from gridbench.engine.core.clock import DAY, WEEK, Grid
from gridbench.engine.core.robust import runs
from gridbench.engine.core.wording import counted, figure, show_day, show_length
from gridbench.engine.study.model import Observations
from gridbench.engine.study.series import Meter, Readings, Series
from gridbench.engine.study.settings import StudySettings

_DIMMEST_PEAK = 20.0  # W/m². Outside the polar night, a week has brighter hours than this.


def site_findings(
    weather: Observations, meters: list[Meter], first: int, last: int, settings: StudySettings
) -> Iterator[Finding]:
    """Check one site's weather. `meters` are the series there, whose readings cover (first, last]."""
    if not len(weather.times):
        return
    for name in weather.columns:
        daily = weather_as_series(weather, name, meters, settings)
        missing = daily.recorded & np.isnan(daily.raw)
        if missing.any():
            spells = daily.spells(runs(missing))
            detail = f"{counted(int(missing.sum()), 'value')} of {name} missing {show_spells(spells)}."
            yield Finding(
                "weather gaps", "note", detail, remedies.WEATHER_GAPS, spells, int(missing.sum()), name
            )
        if name == "irradiance" and len(weather.times) * weather.step > WEEK and daily.peak < _DIMMEST_PEAK:
            detail = f"Irradiance seldom exceeds {figure(daily.peak)}, which is too dim for W/m²."
            yield Finding("weather unit", "problem", detail, remedies.WEATHER_UNIT, column=name)
        if name == "irradiance" and daily.has_days:
            offsets = daily_offsets(daily, daily.by_day(daily.raw))
            remedy = partial(remedies.move_weather, weather.step)
            for finding in offset_findings(daily, offsets, "Irradiance stamps", remedy):
                yield replace(finding, column=name)

    for side, start, end in (("first", first, weather.times[0]), ("last", weather.times[-1], last)):
        start, end = max(start, first), min(end, last)
        if end - start > max(DAY, settings.weather_delay * (side == "last")):
            detail = (
                f"No weather for the {side} {show_length(end - start)} of readings, from {show_day(start)}."
            )
            yield Finding("weather gaps", "note", detail, remedies.WEATHER_GAPS, np.array([[start, end]]))
    if "irradiance" not in weather.columns:
        detail = "Without irradiance the models cannot follow solar output."
        yield Finding("no irradiance", "note", detail, remedies.NO_IRRADIANCE)


def weather_as_series(
    weather: Observations, name: str, meters: list[Meter], settings: StudySettings
) -> DailySeries:
    """Lay out one column of a site's weather like readings, at the place of the series there."""
    # The middle one is taken, so that one mistyped place does not put the site's sun out.
    placed = sorted((m for m in meters if m.longitude is not None), key=lambda m: m.longitude or 0) or meters
    located = placed[len(placed) // 2]
    place = Meter("", "generator", latitude=located.latitude, longitude=located.longitude)
    grid = Grid(weather.step, int(weather.times[0]) % weather.step)
    positions = grid.after(weather.times - 1)
    values = np.full(positions[-1] - positions[0] + 1, np.nan)
    values[positions - positions[0]] = weather.columns[name]
    return DailySeries(Series(place, Readings(grid, int(positions[0]), values)), settings)
