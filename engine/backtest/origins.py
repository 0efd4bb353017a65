"""When forecasts are made, and when the models behind them are refitted."""

from datetime import time
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from gridbench.engine.core.clock import DAY, SECOND, WEEK, in_cycle, month_number, month_start, show
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import parse_duration, show_duration
from gridbench.engine.core.zones import utc_time
from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.extent import reading_span
from gridbench.engine.study.model import Study
from gridbench.engine.study.settings import StudySettings

_FIRST_MONDAY = 4 * DAY
_YOUNG_WEEKS = 8  # a new series is refitted weekly for this long, whatever the schedule
_GROWING_WEEKS = 26  # and for this long "by_age": until then, a month is much of all it knows
_MOST_DAYS = 50 * 366


def _parse_refit(given: object) -> object:
    if given in ("once", "quarterly", "monthly", "by_age"):
        return given
    try:
        period = parse_duration("7d" if given == "weekly" else given)
    except ValueError:
        period = 0
    if period < DAY or period % DAY:
        raise ValueError(
            f'{given!r} is no schedule; use "once", "quarterly", "monthly", "weekly", "by_age" '
            'or whole days, like "14d"'
        )
    return period


def _show_refit(refit: str | int) -> str:
    return refit if isinstance(refit, str) else show_duration(refit)


Refit = Annotated[
    Literal["once", "quarterly", "monthly", "by_age"] | int,
    PlainValidator(_parse_refit),
    PlainSerializer(_show_refit),
]


def daily_origins(settings: StudySettings, since: int, until: int) -> np.ndarray:
    """Return the origins in [since, until]: the study's times of day, on every day."""
    origins = _distinct_origins(settings.origin_time, settings.origin_timezone, since // DAY, until // DAY)
    return origins[(origins >= since) & (origins <= until)]


@lru_cache(maxsize=512)  # Every series asks about the same months.
def _distinct_origins(times: tuple[time, ...], zone: str, first: int, last: int) -> np.ndarray:
    return np.unique(_origins_by_day(times, zone, first, last))


def _origins_by_day(times: tuple[time, ...], zone: str, first: int, last: int) -> np.ndarray:
    """Return the (day, time of day) origins of every local day that may touch the UTC days [first, last]."""
    offsets = [(t.hour * 3600 + t.minute * 60 + t.second) * SECOND for t in times]
    return utc_time(np.arange(first - 1, last + 2)[:, None] * DAY + offsets, zone)


def origin_turns(settings: StudySettings, origins: np.ndarray) -> np.ndarray:
    """Return which of the study's times of day each origin is, counting from zero."""
    if not len(origins):
        return origins
    days = origins // DAY
    daily = _origins_by_day(settings.origin_time, settings.origin_timezone, days.min(), days.max())
    return np.searchsorted(np.sort(daily, axis=None), origins) % daily.shape[1]


def first_day(settings: StudySettings, span: tuple[int, int]) -> int:
    """Return the midnight before the first origin. By default, at most a year and half the span is scored."""
    if settings.first_midnight is not None:
        return settings.first_midnight
    first, last = span
    if settings.last_origin:
        last = min(last, (day_number(settings.last_origin) + 1) * DAY)
    return max(last - 365 * DAY, (first + last) // 2) // DAY * DAY


def study_origins(study: Study) -> np.ndarray:
    settings, span = study.settings, reading_span(study)
    since = first_day(settings, span)
    until = (day_number(settings.last_origin) + 1) * DAY - 1 if settings.last_origin else span[1] - 1
    if until - since > _MOST_DAYS * DAY:
        raise InputError(
            "gridbench.toml: study.first_origin: the origins span over 50 years; check the dates"
        )
    origins = daily_origins(settings, since, until)
    origins = origins[in_cycle(origins, settings.origin_cycle)]
    if not len(origins):
        raise InputError(
            f"gridbench.toml: study.first_origin: the readings end before it, at {show(span[1])}; "
            "choose an earlier date, or set last_origin"
        )
    return origins


def latest_origin(study: Study) -> int:
    """Return the first origin at which every reading in the study is usable."""
    ready = reading_span(study)[1] + study.settings.reading_delay
    return int(daily_origins(study.settings, ready, ready + 2 * DAY)[0])


def refit_times(refit: Refit, origins: np.ndarray, first_day: int | None, born: int) -> np.ndarray:
    """Return when the fit in force at each origin was made. `born` is when the first reading arrived.

    Schedules follow the calendar, so a forecast does not depend on which other origins are run. Before a
    single fit, the origins that calibrate the stages are refitted monthly.
    """
    if isinstance(refit, int):
        times = origins - (origins - _FIRST_MONDAY) % refit
    elif refit == "quarterly":  # but monthly while each month brings a season not seen before
        first_year = month_number(np.minimum(origins, born + 365 * DAY))
        times = month_start(np.maximum(month_number(origins) // 3 * 3, first_year))
    else:
        times = month_start(month_number(origins))
    weeks = np.minimum((origins - born) // WEEK, _GROWING_WEEKS if refit == "by_age" else _YOUNG_WEEKS)
    times = np.maximum(times, born + weeks * WEEK)
    if refit == "once" and first_day is not None:
        single = max(first_day, born + _YOUNG_WEEKS * WEEK)
        times = np.where(origins >= single, single, times)
    return times
