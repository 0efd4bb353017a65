"""How much of a series can be used: where it should start, and whether that leaves enough."""

from collections.abc import Iterator
from datetime import date

import numpy as np

from gridbench.engine.checking import remedies
from gridbench.engine.checking.daily_series import DailySeries
from gridbench.engine.checking.faults import FaultMasks
from gridbench.engine.checking.findings import Finding
from gridbench.engine.checking.level_shifts import FEWEST_DAYS, DailyLevels
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.robust import lengths, quantile, row_means, runs
from gridbench.engine.core.wording import figure, show_day
from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.settings import StudySettings

_SHORTEST_BAD_START = 14  # days
_FIRST_MONTHS = 183  # days in which a lasting shift is taken for commissioning
_ENOUGH_DAYS = 90  # The built-in models fit poorly on less.
_LOCKDOWN = (date(2020, 3, 23), date(2020, 7, 3))  # England's first, until pubs and hotels reopened


def reliable_start(daily: DailySeries, faults: FaultMasks, levels: DailyLevels | None) -> tuple[int, str]:
    """The index of the first day to trust, and a description of what is wrong before it."""
    raw = daily.by_day(daily.raw)
    half = len(raw) // 2
    if not daily.has_days or half < FEWEST_DAYS:
        return 0, ""
    flaws = {"missing, zero or filled in": daily.by_day(faults.lasting).mean(axis=1)}
    if daily.is_demand:
        size, roughness = row_means(np.abs(raw)), row_means(np.abs(np.diff(raw, axis=1)))
        flaws["far below the later level"] = size < 0.25 * quantile(size[half:], 0.05)
        flaws["far noisier than later"] = roughness > 2.5 * quantile(roughness[half:], 0.95)
    bad = np.max(list(flaws.values()), axis=0)
    day = int(np.argmax(np.cumsum(np.append(0, bad - 0.15))))
    lasts = np.count_nonzero(bad[:day] > 0.15) >= _SHORTEST_BAD_START
    # A long outage after months of sound readings is no reason to give those up.
    lasts = lasts and lengths(runs(bad[:day] < 0.5)).max(initial=0) < _ENOUGH_DAYS
    if lasts and len(bad) - day >= FEWEST_DAYS and bad[:day].mean() > max(0.25, 3 * bad[day:].mean()):
        flaw = max(flaws, key=lambda flaw: flaws[flaw][:day].mean())
        return day, f"{flaws[flaw][:day].mean():.0%} of the readings are {flaw}"
    for shift in reversed(levels.shifts if levels else []):
        if shift.stop is None and shift.shared is False and shift.start <= min(_FIRST_MONTHS, len(raw) // 3):
            side = "below" if shift.size > 0 else "above"
            return (
                shift.start,
                f"the level is {figure(abs(shift.size))} {daily.meter.unit} {side} what follows",
            )
    return 0, ""


def usable_days(daily: DailySeries, sound: np.ndarray) -> tuple[float, float | None]:
    """How many days the `sound` (position,) readings add up to: in all, and before the first origin."""
    first_origin = daily.settings.first_origin
    times, days_each = daily.times[sound], daily.grid.step / DAY
    if first_origin is None:
        return len(times) * days_each, None
    return len(times) * days_each, int(np.sum(times <= day_number(first_origin) * DAY)) * days_each


def history_findings(daily: DailySeries, first_day: int, flaw: str, sound: np.ndarray) -> Iterator[Finding]:
    series_id, settings = daily.meter.id, daily.settings
    if first_day:
        spells = daily.day_spells(np.array([[0, first_day]]))
        start, end = spells[0]
        detail = f"For the {first_day} days before {show_day(end)}, {flaw}."
        handled = remedies.is_excluded(settings, series_id, start, end)
        remedy = remedies.EXCLUDED if handled else remedies.start_later(series_id, start, end)
        yield Finding("unreliable start", "note" if handled else "problem", detail, remedy, spells, first_day)

    days, before = usable_days(daily, sound)
    if not days:
        yield Finding(
            "no usable readings", "problem", "Every reading is missing or faulty.", remedies.EMPTY, size=0
        )
    elif daily.has_days and (days if before is None else before) < _ENOUGH_DAYS:
        days = days if before is None else before
        detail = (
            f"Only {days:.0f} days of usable readings{'' if before is None else ' before the first origin'}."
        )
        enough = daily.times[sound][_ENOUGH_DAYS * daily.per_day :][:1]
        yield Finding("short history", "note", detail, remedies.more_history(enough), size=days)


def lockdown_finding(settings: StudySettings, first: int, last: int) -> Finding | None:
    """Note Britain's first lockdown, by its dates: in the readings it looks like the drift of spring."""
    start, end = day_number(_LOCKDOWN[0]) * DAY, (day_number(_LOCKDOWN[1]) + 1) * DAY
    british = (settings.holidays or "").upper()[:2] in ("GB", "UK") or settings.timezone == "Europe/London"
    overlaps = first < end and last > start
    if not british or not overlaps or remedies.is_excluded(settings, None, start, end):
        return None
    detail = (
        f"The readings cover the lockdown of {_LOCKDOWN[0]} to {_LOCKDOWN[1]}, when demand changed shape."
    )
    return Finding("lockdown", "note", detail, remedies.lockdown(start, end), np.array([[start, end]]))
