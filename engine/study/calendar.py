"""Local time and public holidays. Calendar features describe a period's start."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

import numpy as np

from gridbench.engine.core.clock import DAY, MINUTE, Grid, month_number
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.zones import local_time

HOUR_BAND_STARTS = np.array([0, 6, 11, 16]) * 60  # minutes of the local day
_BAND_OF_MINUTE = np.searchsorted(HOUR_BAND_STARTS, np.arange(DAY // MINUTE), "right") - 1
_DAY_ZERO = date(1970, 1, 1).toordinal()


@dataclass(frozen=True)
class Calendar:
    """Each array is (position,), for the period's start in local time."""

    day: np.ndarray  # days since 1970
    minute: np.ndarray  # of the day
    weekday: np.ndarray  # Monday is 0
    month: np.ndarray  # January is 1


def hour_band(minutes: np.ndarray) -> np.ndarray:
    """Of minutes of the local day."""
    return _BAND_OF_MINUTE.take(minutes)


@lru_cache(maxsize=16)
def calendar(grid: Grid, start: int, stop: int, timezone: str) -> Calendar:
    local = local_time(grid.times(start, stop) - grid.step, timezone)
    day = local // DAY
    return Calendar(day, local % DAY // MINUTE, (day + 3) % 7, month_number(local) % 12 + 1)


def day_number(day: date) -> int:
    return day.toordinal() - _DAY_ZERO


def day_date(day: int) -> date:
    return date.fromordinal(int(day) + _DAY_ZERO)


@lru_cache(maxsize=64)
def holiday_names(region: str | None, first_year: int, last_year: int) -> Mapping[int, str]:
    """Public holidays by day number, for a region such as "US" or "GB-ENG"."""
    if region is None:
        return {}
    import holidays

    country, _, subdivision = region.upper().partition("-")
    try:
        # Most subdivisions have a code, but some have a name, such as Augsburg.
        spelt = {name.upper(): name for name in holidays.country_holidays(country).subdivisions}
        found = holidays.country_holidays(
            country,
            subdiv=spelt.get(subdivision, subdivision or None),
            years=range(first_year, last_year + 1),
            language="en_US",
        )
    except NotImplementedError as error:
        raise InputError(
            f'gridbench.toml: study.holidays: {error}; use a country code such as "US" or "GB-ENG"'
        ) from None
    return {day_number(day): name for day, name in found.items()}
