"""Shifts in a substation's daily level that weather, weekdays and holidays do not explain."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gridbench.engine.checking import remedies
from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.findings import Finding
from gridbench.engine.checking.neighbours import BEYOND_WEATHER, Neighbours
from gridbench.engine.core.clock import DAY, to_datetime
from gridbench.engine.core.robust import MAD_TO_SD, median, quantile, regress, row_means, spread, windows
from gridbench.engine.core.wording import figure, show_day, show_length
from gridbench.engine.study.calendar import holiday_names

FEWEST_DAYS = 28  # A shorter record cannot show what the usual level is.
_SPANS = (3, 14)  # days compared on each side of a step
_SIGMAS = 6  # Fewer would find smaller shifts, and more that are only weather.
_LEAST_STEP = 0.2  # of the usual level
_LONGEST_SPELL = 90  # days within which an opposite step ends a shift
_LONGEST_WEATHER = 28 * DAY  # A shift that lasts longer is no hot or cold spell.
_HEATING_BELOW, _COOLING_ABOVE = 15.5, 18.0  # °C


@dataclass(frozen=True)
class LevelShift:
    start: int  # day
    stop: int | None  # None where it never shifts back
    size: float  # own unit
    before: float
    shared: bool | None = False  # with its neighbours; None if it may be weather, but nothing can tell


@dataclass(frozen=True)
class DailyLevels:
    observed: np.ndarray  # (day,) mean power
    adjusted: np.ndarray  # (day,) the same at average weather on an average day
    shifts: list[LevelShift]
    cooling: float  # own unit per °C on warm days; 0 unless it is clear

    @property
    def shifted(self) -> np.ndarray:
        """(day,) True in each shift that ends, and on the day either side."""
        days = np.zeros(len(self.observed), bool)
        for shift in self.shifts:
            days[max(shift.start - 1, 0) : shift.stop + 1 if shift.stop else 0] = True
        return days


def find_levels(daily: DailySeries, power: np.ndarray, sunlit: bool, neighbours: Neighbours) -> DailyLevels:
    """Find daily levels and shifts in (day, period) `power`. If `sunlit` by panels, only dark hours count."""
    observed = row_means(power[:, np.abs(daily.hours - 12) > 7] if sunlit else power)
    features = _features(daily, sunlit)
    # Fitted to day-to-day changes, where a shift is one outlier and cannot pull the fit.
    coefficients, errors = regress(np.diff(features, axis=0), np.diff(observed))
    explained = features @ coefficients
    adjusted = observed - explained + median(explained)
    usual = max(abs(median(observed)), 0.3 * float(quantile(np.abs(power).ravel(), 0.9)))
    cooling = 0.0
    if daily.temperature is not None and coefficients[-1] > max(8 * errors[-1], 0.005 * usual):
        cooling = float(coefficients[-2:].sum())
    working = np.where(_holidays(daily), np.nan, adjusted)
    shifts = [
        _widened(shift, adjusted) for shift in _shifts(working, features[:, 6:] @ coefficients[6:], usual)
    ]
    shifts = [replace(shift, shared=_is_shared(daily, shift, neighbours)) for shift in shifts]
    return DailyLevels(observed, adjusted, shifts, cooling)


def _is_shared(daily: DailySeries, shift: LevelShift, neighbours: Neighbours) -> bool | None:
    collapses = shift.before > 0 and shift.size < -BEYOND_WEATHER * shift.before
    if collapses or abs(shift.size) > BEYOND_WEATHER * daily.peak:
        return False
    start, end = daily.day_spells(np.array([shift.start, shift.stop or len(daily.noons)]))
    shared = neighbours.share_shift(daily, start, end)
    may_be_weather = daily.temperature is None and end - start <= _LONGEST_WEATHER
    return shared if may_be_weather else bool(shared)


def _widened(shift: LevelShift, level: np.ndarray) -> LevelShift:
    """Extend a shift over adjoining holidays, which the search leaves out."""
    outside = np.flatnonzero(~((level - shift.before) / shift.size > 0.5))
    start = int(outside[outside < shift.start].max(initial=-1)) + 1
    stop = shift.stop and int(outside[outside >= shift.stop].min(initial=len(level)))
    return replace(shift, start=start, stop=stop)


def _features(daily: DailySeries, sunlit: bool) -> np.ndarray:
    """(day, feature): six weekdays, then the weather, with the day's own cooling last."""
    columns = list(np.eye(7)[daily.noons // DAY % 7].T[1:])
    if daily.irradiance is not None and not sunlit:
        columns.append(_filled(row_means(daily.irradiance)))
    if daily.temperature is not None:
        today = _filled(daily.temperature)
        lately = row_means(windows(today, 2, 0), 0)
        columns += [np.maximum(5 - today, 0), np.maximum(today - 24, 0)]
        columns += [np.maximum(_HEATING_BELOW - felt, 0) for felt in (lately, today)]
        columns += [np.maximum(felt - _COOLING_ABOVE, 0) for felt in (lately, today)]
    return np.column_stack(columns)


def _filled(values: np.ndarray) -> np.ndarray:
    known = np.flatnonzero(np.isfinite(values))
    return np.interp(np.arange(len(values)), known, values[known]) if len(known) else np.zeros(len(values))


def _holidays(daily: DailySeries) -> np.ndarray:
    """(day,) public holidays, and the days around Christmas where that is one."""
    first, last = (to_datetime(noon).year for noon in daily.noons[[0, -1]])
    names = holiday_names(daily.settings.holidays, first, last)
    christmas = [
        day + near for day, name in names.items() if name == "Christmas Day" for near in range(-2, 9)
    ]
    return np.isin(daily.noons // DAY, [*names, *christmas])


def _shifts(level: np.ndarray, weather: np.ndarray, usual: float) -> list[LevelShift]:
    """Find the shifts in the (day,) `level`, from which the effect `weather` has already been removed."""
    days = np.flatnonzero(np.isfinite(level))  # gaps close up, so that a shift across one is seen
    if len(days) < FEWEST_DAYS or not usual > 0:
        return []
    level, weather = level[days], weather[days]
    steps: dict[int, LevelShift] = {}
    for span in _SPANS:
        medians, weathers = (quantile(sliding_window_view(values, span), 0.5) for values in (level, weather))
        sizes = medians[span:] - medians[:-span]  # sizes[i] is the step into day i + span
        # Demand is livelier in some seasons and at a higher level, and the weather's part is only a fit.
        noise = MAD_TO_SD * quantile(windows(np.abs(sizes), 45, 45), 0.5)
        scale = np.maximum(1, np.minimum(np.abs(medians[span:]), np.abs(medians[:-span])) / usual)
        weather_error = 0.5 * np.abs(weathers[span:] - weathers[:-span])
        threshold = (
            np.maximum(scale * _LEAST_STEP * usual, _SIGMAS * np.maximum(noise, spread(sizes)))
            + scale * weather_error
        )
        for index in sorted(np.flatnonzero(np.abs(sizes) > threshold), key=lambda index: -abs(sizes[index])):
            size = float(sizes[index])
            day = _sharpest(level, int(index) + span, span, size)
            if not any(abs(day - other) <= span and size * step.size > 0 for other, step in steps.items()):
                steps.setdefault(day, LevelShift(day, None, size, float(medians[index])))
    shifts, ended = [], -1
    for day, step in sorted(steps.items()):
        if day <= ended:
            continue
        before, after = step.before, step.before + step.size
        start, stop = day, None
        ahead, behind = (
            _lasts(level[day:], before, after),
            _lasts(level[max(ended, 0) : day][::-1], after, before),
        )
        if behind and (behind < ahead or not ahead):  # this step is the way back
            start, stop, before = day - behind, day, after
        elif ahead:
            stop = day + ahead
        ended = day if stop is None else stop + 1
        size = step.size if stop is None else median(level[start:stop]) - before
        shifts.append(LevelShift(days[start], stop and days[stop - 1] + 1, size, before))
    return shifts


def _sharpest(level: np.ndarray, day: int, span: int, size: float) -> int:
    """The day near `day` that best parts the old level from the new."""
    around = level[day - span : day + span]
    halfway = median(around[:span]) + size / 2
    return day - span + 1 + int(np.argmin(np.cumsum(np.clip((around - halfway) / size, -0.5, 0.5))[:-1]))


def _lasts(level: np.ndarray, usual: float, shifted: float) -> int:
    """Days until the level is back to usual; 0 if it stays, or only drifts back with the season."""
    away = (level[:_LONGEST_SPELL] - usual) / (shifted - usual)
    for day in np.flatnonzero((away[1:-1] < 0.5) & (away[2:] < 0.5)) + 1:
        week_before, week_after = median(away[max(day - 7, 0) : day]), median(away[day : day + 7])
        if week_after < 0.5 and (day <= FEWEST_DAYS or week_before - week_after > 0.5):
            return int(day)
    return 0


def level_findings(daily: DailySeries, levels: DailyLevels, first_day: int) -> Iterator[Finding]:
    """Report shifts and cooling. Shifts up to `first_day` are reported as an unreliable start instead."""
    unit = daily.meter.unit
    for shift in levels.shifts:
        if first_day and shift.start <= first_day + _SPANS[0]:
            continue
        spells = daily.day_spells(np.array([[shift.start, shift.stop or len(levels.observed)]]))
        start, end = spells[0]
        share = f" ({shift.size / shift.before:+.0%})" if shift.before > 0.2 * abs(shift.size) else ""
        lasting = f"for {show_length(end - start)} from {show_day(start)}" if shift.stop else ""
        detail = (
            f"The level {'rises' if shift.size > 0 else 'falls'} by {figure(abs(shift.size))} {unit}{share} "
            f"{lasting or f'on {show_day(start)}, with no step back'}."
        )
        if shift.shared:
            yield Finding("shared shift", "note", detail, remedies.SHARED, spells, shift.size)
        elif shift.shared is None:
            yield Finding(
                "possible level shift", "note", detail, remedies.UNCONFIRMED_SHIFT, spells, shift.size
            )
        elif remedies.is_excluded(daily.settings, daily.meter.id, start, end):
            yield Finding("level shift", "note", detail, remedies.EXCLUDED, spells, shift.size)
        elif shift.stop:
            remedy = remedies.switching(daily.meter.id, start, end)
            yield Finding("level shift", "problem", detail, remedy, spells, shift.size)
        else:
            first = int(daily.day_spells(np.array([0]))[0])
            handled = remedies.is_excluded(daily.settings, daily.meter.id, first, start)
            remedy = remedies.EXCLUDED if handled else remedies.new_level(daily.meter.id, first, start)
            yield Finding("level shift", "note" if handled else "problem", detail, remedy, spells, shift.size)
    if levels.cooling:
        detail = f"Demand rises by {figure(levels.cooling)} {unit} for each °C above {_COOLING_ABOVE:g} °C."
        yield Finding("summer cooling", "note", detail, remedies.COOLING, size=levels.cooling)
