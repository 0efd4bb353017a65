"""How much of a series can be used: where it should start, and whether that leaves enough."""

from collections.abc import Iterator
from datetime import date

import numpy as np

from gridbench.engine.checking import remedies
from gridbench.engine.checking.faults import Faults
from gridbench.engine.checking.findings import Finding
from gridbench.engine.checking.levels import FEWEST_DAYS, Levels
from gridbench.engine.checking.subject import Subject
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.robust import quantile, row_means
from gridbench.engine.core.wording import figure, show_day
from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.settings import StudySettings

_SHORTEST_BAD_START = 14  # days
_FIRST_MONTHS = 183  # days in which a lasting shift is taken for commissioning
_ENOUGH_DAYS = 90
_LOCKDOWN = (date(2020, 3, 23), date(2020, 7, 3))  # England's first, until pubs and hotels reopened


def reliable_start(subject: Subject, faults: Faults, levels: Levels | None) -> tuple[int, str]:
    """The first day to trust, and what is wrong before it."""
    raw = subject.by_day(subject.raw)
    half = len(raw) // 2
    if not subject.has_days or half < FEWEST_DAYS:
        return 0, ""
    flaws = {"missing, zero or stuck": subject.by_day(faults.lasting).mean(axis=1)}
    if subject.is_demand:
        size, roughness = row_means(np.abs(raw)), row_means(np.abs(np.diff(raw, axis=1)))
        flaws["far below the later level"] = size < 0.25 * quantile(size[half:], 0.05)
        flaws["far noisier than later"] = roughness > 2.5 * quantile(roughness[half:], 0.95)
    bad = np.max(list(flaws.values()), axis=0)
    day = int(np.argmax(np.cumsum(np.append(0, bad - 0.15))))
    lasts = np.count_nonzero(bad[:day] > 0.15) >= _SHORTEST_BAD_START
    if lasts and len(bad) - day >= FEWEST_DAYS and bad[:day].mean() > max(0.25, 3 * bad[day:].mean()):
        flaw = max(flaws, key=lambda flaw: flaws[flaw][:day].mean())
        return day, f"{flaws[flaw][:day].mean():.0%} of the readings are {flaw}"
    for shift in reversed(levels.shifts if levels else []):
        if shift.stop is None and shift.start <= min(_FIRST_MONTHS, len(raw) // 3):
            side = "below" if shift.size > 0 else "above"
            return (
                shift.start,
                f"the level is {figure(abs(shift.size))} {subject.meter.unit} {side} what follows",
            )
    return 0, ""


def usable_days(subject: Subject, sound: np.ndarray) -> tuple[float, float | None]:
    """Days' worth of the `sound` (position,) readings: in all, and before the study's first origin."""
    first_origin = subject.settings.first_origin
    times, days_each = subject.times[sound], subject.grid.step / DAY
    if first_origin is None:
        return len(times) * days_each, None
    return len(times) * days_each, int(np.sum(times <= day_number(first_origin) * DAY)) * days_each


def history_findings(subject: Subject, first_day: int, flaw: str, sound: np.ndarray) -> Iterator[Finding]:
    series_id, settings = subject.meter.id, subject.settings
    if first_day:
        spells = subject.day_spells(np.array([[0, first_day]]))
        start, end = spells[0]
        detail = f"For the {first_day} days before {show_day(end)}, {flaw}."
        handled = remedies.is_excluded(settings, series_id, start, end)
        remedy = remedies.EXCLUDED if handled else remedies.start_later(series_id, start, end)
        yield Finding("unreliable start", "note" if handled else "problem", detail, remedy, spells, first_day)

    days, before = usable_days(subject, sound)
    if not days:
        yield Finding(
            "no usable readings", "problem", "Every reading is missing or faulty.", remedies.EMPTY, size=0
        )
    elif subject.has_days and (days if before is None else before) < _ENOUGH_DAYS:
        days = days if before is None else before
        detail = (
            f"Only {days:.0f} days of usable readings{'' if before is None else ' before the first origin'}."
        )
        enough = subject.times[sound][_ENOUGH_DAYS * subject.per_day :][:1]
        yield Finding("short history", "note", detail, remedies.more_history(enough), size=days)


def lockdown_finding(settings: StudySettings, first: int, last: int) -> Finding | None:
    """From the calendar: in the readings a lockdown cannot be told from the drift of spring."""
    start, end = day_number(_LOCKDOWN[0]) * DAY, (day_number(_LOCKDOWN[1]) + 1) * DAY
    british = (settings.holidays or "").upper()[:2] in ("GB", "UK") or settings.timezone == "Europe/London"
    overlaps = first < end and last > start
    if not british or not overlaps or remedies.is_excluded(settings, None, start, end):
        return None
    detail = (
        f"The readings cover the lockdown of {_LOCKDOWN[0]} to {_LOCKDOWN[1]}, when demand changed shape."
    )
    return Finding("lockdown", "note", detail, remedies.lockdown(start, end), np.array([[start, end]]))
