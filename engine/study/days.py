"""What kind of day each date is, as far as demand is concerned."""

import re
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

import numpy as np

from gridbench.engine.study.calendar import day_date, day_number, holiday_names

CHRISTMAS_REACH = 14
_BRIDGE, _LONG_WEEKEND, _CHRISTMAS_EVE, _CHRISTMAS_RUN = range(1, 5)
_FIRST_NAMED = 5
OCCASIONS = 20  # 0 is an ordinary day; a region with more names than fit shares the last


@dataclass(frozen=True)
class DayTypes:
    """Each array is (day,)."""

    holiday: np.ndarray
    occasion: np.ndarray
    to_christmas: np.ndarray  # signed days from the nearest 25 December


def _holidays_in(label: str) -> list[str]:
    """Name the holidays that share a day. A day off in lieu counts as the holiday that it stands for."""
    return re.sub(r" \((observed|estimated|observed, estimated)\)", "", label).split("; ")


@lru_cache(maxsize=128)
def _year(region: str | None, year: int) -> np.ndarray:
    days = np.arange(day_number(date(year, 1, 1)), day_number(date(year + 1, 1, 1)))
    names = holiday_names(region, year - 1, year + 1)
    holiday, before, after = (np.isin(days + shift, list(names)) for shift in (0, -1, 1))
    weekday = (days + 3) % 7
    this, last = (days - day_number(date(y, 12, 25)) for y in (year, year - 1))
    to_christmas = np.where(last < -this, last, this)
    friday, monday = (np.isin(days - weekday + shift, list(names)) for shift in (4, 7))
    occasion = np.select(
        [
            to_christmas == -1,
            (to_christmas > 0) & (to_christmas < 7) & (weekday < 5),
            ((weekday == 4) & before) | ((weekday == 0) & after),
            (weekday >= 5) & (friday | monday),
        ],
        [_CHRISTMAS_EVE, _CHRISTMAS_RUN, _BRIDGE, _LONG_WEEKEND],
    )
    # A fixed year numbers the names, so that a column means the same in every fit.
    listed = holiday_names(region, 2025, 2025).values()
    regular = list(dict.fromkeys(name for label in listed for name in _holidays_in(label)))
    for at in np.flatnonzero(holiday):
        if known := [name for name in _holidays_in(names[int(days[at])]) if name in regular]:
            occasion[at] = min(_FIRST_NAMED + regular.index(known[0]), OCCASIONS - 1)
    return np.array([holiday, occasion, to_christmas])


@lru_cache(maxsize=512)  # Every series asks about the same spans.
def _span(region: str | None, first: int, last: int) -> tuple[int, np.ndarray]:
    """Return the table of the years that hold the days [first, last], and its first day."""
    years = range(day_date(first).year, day_date(last).year + 1)
    return day_number(date(years[0], 1, 1)), np.concatenate([_year(region, year) for year in years], axis=1)


def describe_days(days: np.ndarray, region: str | None) -> DayTypes:
    """`days` are local days since 1970."""
    first, table = _span(region, int(days.min()), int(days.max()))
    holiday, occasion, to_christmas = table.take(days - first, axis=1)
    return DayTypes(holiday.astype(bool), occasion, to_christmas)
