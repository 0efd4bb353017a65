"""The built-in slices. To add one, add it to `RULES`."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from operator import methodcaller

import numpy as np

from gridbench.engine.core.clock import HOUR
from gridbench.engine.scoring.slices.attributes import PeriodAttributes, RowAttributes
from gridbench.engine.scoring.totals import ALL, Slice
from gridbench.engine.study.series import SEASONS

LEAD_HOURS = (24, 48, 96, 168, 240, 336)
DETECTED = "detected"  # this family runs the switching detector, so its slices must be asked for by name
COLD = 2.0  # °C
SUNNY = 400.0  # W/m²
_COORDINATES = "latitude and longitude in the series table"

Select = Callable[[RowAttributes], np.ndarray]


@dataclass(frozen=True)
class SliceRule:
    """A slice, and how to select its rows."""

    slice: Slice
    select: Select  # (row,) bool
    coarse: bool = False  # made of whole cells, so it needs no pass of its own over the rows
    shared: bool = False  # it tests only lead and date, so one test serves a whole batch of series
    needs: str | None = None  # what a study must hold for it to have rows
    terms: int = 0  # of its SQL, with the slices that it uses written out


def _of_periods(test: Callable[[PeriodAttributes], np.ndarray]) -> Select:
    return lambda rows: test(rows.periods)[rows.index]


def _lead_band(over: int, up_to: int | None) -> SliceRule:
    name = f"lead_{over}_{up_to}h" if up_to else f"lead_over_{over}h"
    longest = up_to * HOUR if up_to else np.iinfo(np.int64).max
    return SliceRule(
        Slice(name, "lead"), lambda f: (f.lead > over * HOUR) & (f.lead <= longest), coarse=True, shared=True
    )


def _by_month(name: str, family: str, test: Callable[[PeriodAttributes], np.ndarray]) -> SliceRule:
    return SliceRule(Slice(name, family), _of_periods(test), coarse=True)


def _light(name: str, low: float, high: float) -> SliceRule:
    select = _of_periods(lambda periods: (periods.sun_elevation >= low) & (periods.sun_elevation < high))
    return SliceRule(Slice(name, "light"), select, needs=_COORDINATES)


def _by_detector(name: str, select: Select) -> SliceRule:
    """Return a rule on detected events. The detector reads the actuals, so the slice gets no verdict."""
    return SliceRule(
        Slice(name, DETECTED, True), lambda f: select(RowAttributes(f.periods.by_detector, f.rows))
    )


def _christmas(periods: PeriodAttributes) -> np.ndarray:
    """18 December to 4 January."""
    return periods.months(12) & (periods.day_of_month >= 18) | periods.months(1) & (periods.day_of_month <= 4)


def month_rule(number: int) -> SliceRule:
    """Return the rule for one month of valid time, numbered from January 1970."""
    name = f"month_{np.datetime64(number, 'M')}"
    return SliceRule(
        Slice(name, "month"), lambda f: f.periods.month_number[f.index] == number, coarse=True, shared=True
    )


RULES = {
    rule.slice.name: rule
    for rule in (
        SliceRule(Slice(ALL, ALL), lambda f: f.everywhere(True), coarse=True, shared=True),
        *(_lead_band(over, up_to) for over, up_to in pairwise((0, *LEAD_HOURS))),
        _lead_band(LEAD_HOURS[-1], None),
        *(_by_month(name, "season", methodcaller("season", *months)) for name, months in SEASONS.items()),
        _by_month("odd_months", "alternate_months", lambda p: p.local.month % 2 == 1),
        _by_month("even_months", "alternate_months", lambda p: p.local.month % 2 == 0),
        _light("daylight", 5, np.inf),
        _light("twilight", 0, 5),
        _light("night", -np.inf, 0),
        SliceRule(
            Slice("cold_nights", "weather"),
            lambda f: f.periods.hours(17, 8)[f.index] & (f.temperature < COLD),
            needs=f"weather, and a night forecast under {COLD:g} °C",
        ),
        SliceRule(
            Slice("sunny_middays", "weather"),
            lambda f: f.periods.hours(10, 15)[f.index] & (f.irradiance >= SUNNY),
            needs=f"weather, and a midday forecast of {SUNNY:g} W/m² or more",
        ),
        SliceRule(
            Slice("winter_evenings", "calendar"),
            _of_periods(lambda p: p.season(11, 12, 1, 2) & p.hours(17, 23)),
        ),
        SliceRule(Slice("christmas", "calendar"), _of_periods(_christmas)),
        SliceRule(
            Slice("holidays", "calendar"), _of_periods(lambda p: p.holiday), needs="study.holidays to be set"
        ),
        SliceRule(
            Slice("in_switching", "switching"), _of_periods(lambda p: p.in_event), needs="an events table"
        ),
        SliceRule(Slice("outside_switching", "switching"), _of_periods(lambda p: ~p.in_event)),
        SliceRule(Slice("lag_in_event", "switching"), lambda f: f.lag_in_event, needs="an events table"),
        _by_detector("in_detected", _of_periods(lambda p: p.in_event)),
        _by_detector("outside_detected", _of_periods(lambda p: ~p.in_event)),
        _by_detector("lag_in_detected", lambda f: f.lag_in_event),
    )
}
FAMILIES = {
    family: tuple(name for name, rule in RULES.items() if rule.slice.family == family)
    for family in (*dict.fromkeys(rule.slice.family for rule in RULES.values()), "month")
    if family != DETECTED
}
