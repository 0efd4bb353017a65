"""Checks of stamps: solar output against the sun, and demand against the clock changes.

Output starts and stops with diffuse light, so the moment midway between them is solar noon whichever way
the panels face. The peak or the centre of mass would blame the clock for an array that faces south-west.
People get up by the wall clock, so the morning rise in demand should move when the clocks change.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from gridbench.engine.checking import remedies
from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.findings import Finding, Remedy
from gridbench.engine.core.clock import DAY, HOUR, MINUTE
from gridbench.engine.core.robust import median, quantile, row_means, runs, spread, windows
from gridbench.engine.core.wording import counted, show_day
from gridbench.engine.core.zones import local_time

_FIRST_LIGHT = 0.015  # of the peak
_FEWEST_DAYS = 21  # Fewer would date shorter spells, and mistake dull weeks for them.
_LEAST_OFFSET = 12  # minutes; hills and panel tilt explain less
_DAYS_AROUND_CHANGE = 14  # compared on each side of a clock change
_MOVES = (1, 0, 2)  # hours that the morning rise might move, the right answer first


def daily_offsets(daily: DailySeries, power: np.ndarray) -> np.ndarray:
    """The (day,) minutes by which the stamps are late, or NaN on days too dull or broken to tell."""
    offsets = np.full(len(power), np.nan)
    if daily.solar_noons is None:
        return offsets
    # Start each day at its darkest hour, so that an error of many hours is measured too.
    profile = np.nan_to_num(quantile(power.T, 0.5))
    centre = np.angle(np.sum(profile * np.exp(2j * np.pi * daily.hours / 24))) / (2 * np.pi) % 1
    turn = round((centre - 0.5) * daily.per_day)
    power = daily.by_day(np.roll(power.ravel(), -turn))
    level = _FIRST_LIGHT * daily.peak
    clear = np.isfinite(power).all(axis=1) & (power.max(axis=1) > 0.25 * daily.peak)
    clear &= (power[:, 0] < level) & (power[:, -1] < level)
    dawn, dusk = _first_light(power[clear], level), _first_light(power[clear, ::-1], level)
    middle = ((dawn + daily.per_day - dusk) / 2 + turn) * 24 / daily.per_day
    offsets[clear] = 60 * (middle - daily.solar_noons[clear])
    return offsets


def _first_light(power: np.ndarray, level: float) -> np.ndarray:
    """(day,) when output passes `level`, in periods from the day's start."""
    days, lit = np.arange(len(power)), np.argmax(power >= level, axis=1)
    before, after = power[days, lit - 1], power[days, lit]
    return lit - 0.5 + (level - before) / (after - before)


def _segments(offsets: np.ndarray, unit: float) -> list[tuple[int, int]]:
    """Split the days wherever the running median of the offsets moves by most of `unit` and stays there."""
    if len(offsets) < 2 * _FEWEST_DAYS:
        return [(0, len(offsets))]
    after = quantile(windows(offsets, 0, _FEWEST_DAYS - 1), 0.5)
    steps = after[_FEWEST_DAYS : 1 - _FEWEST_DAYS] - after[: 1 - 2 * _FEWEST_DAYS]
    cuts = set()
    for sign in (1, -1):
        for first, stop in runs(sign * steps > 0.6 * unit):
            around = sign * offsets[first : stop + 2 * _FEWEST_DAYS - 1]
            halfway = (median(around[:_FEWEST_DAYS]) + median(around[-_FEWEST_DAYS:])) / 2
            cuts.add(first + 1 + int(np.argmin(np.cumsum(np.clip(around - halfway, -unit / 2, unit / 2)))))
    edges = sorted({0, *cuts, len(offsets)})
    return list(pairwise(edges))


def offset_findings(
    daily: DailySeries, offsets: np.ndarray, what: str, remedy: Callable[[int, np.ndarray | None], Remedy]
) -> Iterator[Finding]:
    """Report each offset. `remedy` takes the lateness in µs, and its spells or None for the whole record."""
    days = np.flatnonzero(np.isfinite(offsets))
    unit = min(30, max(15, daily.grid.step // MINUTE))  # clocks go wrong by whole steps
    lateness = np.zeros(len(offsets), int)
    for first, stop in _segments(offsets[days], unit):
        part = offsets[days[first:stop]]
        threshold = max(_LEAST_OFFSET, 0.55 * unit, 5 * spread(part) / np.sqrt(max(len(part), 1)))
        if len(part) >= _FEWEST_DAYS // 2 and abs(median(part)) > threshold:
            span = slice(days[first] if first else 0, days[stop] if stop < len(days) else None)
            lateness[span] = unit * round(median(part) / unit)
    for minutes in np.unique(lateness[lateness != 0]):
        spells = daily.day_spells(runs(lateness == minutes))
        whole, measured = (lateness == minutes).all(), median(offsets[lateness == minutes])
        when = ", ".join(f"{show_day(start)} to {show_day(end - DAY // 2)}" for start, end in spells[:3])
        when = "throughout" if whole else f"from {when}{', ...' * (len(spells) > 3)}"
        detail = (
            f"{what} are {abs(minutes)} minutes {'late' if minutes > 0 else 'early'} against the sun "
            f"{when} (measured: {measured:+.0f})."
        )
        fix = remedy(int(minutes) * MINUTE, None if whole else spells)
        yield Finding("clock offset", "problem", detail, fix, spells, measured)


def summer_time_findings(daily: DailySeries, power: np.ndarray) -> Iterator[Finding]:
    """Report a morning rise in (day, period) `power` that does not follow the clock changes."""
    if HOUR % daily.grid.step:
        return
    changes = np.diff(local_time(daily.noons, daily.settings.timezone) - daily.noons)
    days = [
        day
        for day in (np.flatnonzero(np.abs(changes) == HOUR) + 1).tolist()
        if _DAYS_AROUND_CHANGE <= day <= len(power) - _DAYS_AROUND_CHANGE
    ]
    misfits = np.array([_misfits(daily, power, day, changes[day - 1] // daily.grid.step) for day in days])
    misfits = misfits.reshape(-1, len(_MOVES))
    misfits = misfits[np.isfinite(misfits).all(axis=1)]
    best = int(np.argmin(misfits.sum(axis=0)))
    if len(misfits) >= 2 and np.mean(misfits[:, best] < 0.5 * misfits[:, 0]) >= 0.75:
        detail = (
            f"Over {counted(len(misfits), 'clock change')} in {daily.settings.timezone}, the morning rise "
            f"{'moves by two hours' if _MOVES[best] else 'does not move'} in UTC. It should move by one hour."
        )
        remedy = remedies.TWICE_CONVERTED if _MOVES[best] else remedies.local_stamps(daily.settings.timezone)
        yield Finding("summer time", "problem", detail, remedy, size=60 * _MOVES[best])


def _misfits(daily: DailySeries, power: np.ndarray, day: int, periods: int) -> list[float]:
    """How unlike the mornings before and after `day` are, if they moved by each multiple of `periods`."""
    morning = np.flatnonzero(np.abs(daily.hours - 6) < 2.5)
    before, after = (
        np.diff(row_means(power[first : first + _DAYS_AROUND_CHANGE].T))
        for first in (day - _DAYS_AROUND_CHANGE, day)
    )
    winter, summer = (before, after) if periods > 0 else (after, before)
    return [float(np.var(winter[morning] - summer[morning - move * abs(periods)])) for move in _MOVES]
