"""The periods of origins on which a plan is tuned, scored and replicated."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from itertools import combinations
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from gridbench.engine.backtest.origins import study_origins
from gridbench.engine.core.clock import DAY, WEEK, month_number, to_datetime
from gridbench.engine.core.settings import Duration, Settings
from gridbench.engine.study.calendar import day_date, day_number
from gridbench.engine.study.extent import reading_span
from gridbench.engine.study.model import Study
from gridbench.engine.study.settings import DEFAULT_HORIZON

SCORED, TUNING, POOLED = "scored", "tuning", "pooled"
MIN_HISTORY = 13 * WEEK  # before the first origin of a period that is placed by `earlier`
MIN_DAYS = 14  # of such a period, once cut to fit the readings


class PeriodSettings(Settings):
    """A period's dates, or its place relative to the scored period, so that one plan fits any study."""

    first: date | None = None
    last: date | None = None
    earlier: Duration = 0  #: the scored period, moved back by this
    length: Annotated[Duration, Field(ge=DAY)] | None = None  #: only its last days
    months: Literal["odd", "even"] | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.earlier and (self.first or self.last):
            raise ValueError("give dates or `earlier`, not both")
        if self.first and self.last and self.last < self.first:
            raise ValueError("last is before first; swap them")
        return self


@dataclass(frozen=True)
class Period:
    """A range of days on which forecasts are made."""

    name: str
    first: int  # days since 1970, UTC
    last: int
    months: Literal["odd", "even"] | None = None

    @property
    def days(self) -> np.ndarray:
        days = np.arange(self.first, self.last + 1)
        return days if self.months is None else days[month_number(days * DAY) % 2 == (self.months == "even")]

    @property
    def spans(self) -> tuple[tuple[int, int], ...]:
        """The [start, stop) in µs of each unbroken run of its days."""
        runs = np.split(self.days, np.flatnonzero(np.diff(self.days) > 1) + 1)
        return tuple((int(run[0]) * DAY, int(run[-1] + 1) * DAY) for run in runs if len(run))

    def of(self, study: Study) -> Study:
        """Return the study limited to this period's origins, so that a single fit is made at its start."""
        return with_settings(study, first_origin=day_date(self.first), last_origin=day_date(self.last))

    def __str__(self) -> str:
        return f"{day_date(self.first)} to {day_date(self.last)}" + (
            f", {self.months} months" if self.months else ""
        )


@dataclass(frozen=True)
class PlacedPeriods:
    """A plan's periods, with their dates on one study."""

    periods: Mapping[str, Period]  # the scored one first
    lacks: tuple[str, ...]  # the periods that were cut or dropped to fit the readings
    mistakes: tuple[str, ...]  # each as "key: problem; remedy"


def place_periods(given: Mapping[str, PeriodSettings], study: Study) -> PlacedPeriods:
    """Give each period its dates, cut it to fit the readings, and check that no two share an origin."""
    first_reading, last_reading = reading_span(study)
    asked = given.get(SCORED, PeriodSettings())
    origins = [0] if asked.first and asked.last else study_origins(study).tolist()
    whole = Period(SCORED, origins[0] // DAY, origins[-1] // DAY)
    scored = _placed(SCORED, asked, whole)
    periods, lacks, mistakes = {SCORED: scored}, [], []
    for name, settings in given.items():
        if name == SCORED:
            continue
        period = _placed(name, settings, scored)
        if settings.earlier:
            period = replace(period, last=min(period.last, scored.first - 1))
            if period.first < (earliest := (first_reading + MIN_HISTORY) // DAY + 1):
                wanted, period = period, replace(period, first=earliest)
                usable = len(period.days) >= MIN_DAYS
                lacks.append(
                    f"readings before {to_datetime(first_reading):%Y-%m-%d}, so the {name} period ({wanted}) "
                    + (f"starts on {day_date(earliest)}" if usable else "cannot be run")
                )
                if not usable:
                    continue
        periods[name] = period
    if TUNING in periods:
        # A setting is known only once the last reading that chose it is.
        wait = (study.settings.horizon or DEFAULT_HORIZON) + study.settings.reading_delay
        tuning = periods[TUNING]
        if tuning.last >= scored.first:
            mistakes.append(
                f"periods.tuning: it must end before the scored period ({scored}); move it earlier"
            )
        else:
            periods[TUNING] = replace(tuning, last=min(tuning.last, scored.first - 1 + -wait // DAY))
    for name, period in periods.items():
        if not np.any((period.days * DAY < last_reading) & ((period.days + 1) * DAY > first_reading)):
            span = " to ".join(f"{to_datetime(end):%Y-%m-%d}" for end in (first_reading, last_reading))
            mistakes.append(f"periods.{name}: {period} has no origin among the readings ({span}); move it")
    for one, other in combinations(periods.values(), 2):
        if np.intersect1d(one.days, other.days).size and {one.name, other.name} != {SCORED, TUNING}:
            mistakes.append(f"periods.{other.name}: it shares origins with {one.name} ({one}); part them")
    return PlacedPeriods(periods, tuple(lacks), tuple(mistakes))


def with_settings(study: Study, **changes: object) -> Study:
    """Return a copy of the study with other values under [study]. They are not validated."""
    settings = study.settings.model_copy(update=changes)
    return replace(study, config=study.config.model_copy(update={"study": settings}))


def _placed(name: str, settings: PeriodSettings, base: Period) -> Period:
    back = settings.earlier // DAY
    first = day_number(settings.first) if settings.first else base.first - back
    last = day_number(settings.last) if settings.last else base.last - back
    if settings.length:
        days = settings.length // DAY
        first, last = (first, first + days - 1) if settings.first else (max(first, last - days + 1), last)
    return Period(name, first, last, settings.months)
