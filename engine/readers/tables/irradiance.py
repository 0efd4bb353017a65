"""Irradiance as services give it, turned into the mean of each step.

Values are (run, lead, member), and NaN where a run or member has none. `leads` is (lead,) hours, increasing.
Runs, and the members of one run, may each have steps of their own. Observations are one run of one member.
"""

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.readers.settings import DataSettings
from gridbench.engine.readers.values.units import UNITS
from gridbench.engine.readers.values.weather_names import GATHERED, INSTANT

_TOLERANCE = 1e-3  # hours
_PACKING_ERROR = 50  # W/m². GRIB rounds each total, so one can seem to fall a little overnight.
_FALL = 5  # W/m². Amounts for each step fall by more than this on any afternoon, and packed totals do not.


class OwnSteps:
    """Where the values of each run and member lie among all the leads."""

    def __init__(self, values: np.ndarray, leads: np.ndarray) -> None:
        self.leads, self.present = leads[:, None], ~np.isnan(values)
        count = len(leads)
        index = np.arange(count, dtype=np.int32)[:, None]
        # An index of −1 or `count` stands for none.
        self._previous = np.full(values.shape, -1, np.int32)
        self._previous[:, 1:] = np.maximum.accumulate(np.where(self.present, index, -1), axis=1)[:, :-1]
        self._next = np.full(values.shape, count, np.int32)
        ahead = np.where(self.present, index, count)[:, ::-1]
        self._next[:, :-1] = np.minimum.accumulate(ahead, axis=1)[:, ::-1][:, 1:]
        padded = np.append(leads, np.nan)
        self.since = self.leads - padded[self._previous]  # hours since the value before
        self.until = padded[self._next] - self.leads

    def before(self, values: np.ndarray) -> np.ndarray:
        """At each lead, `values` at the previous lead that has one."""
        return _taken(values, self._previous)

    def after(self, values: np.ndarray) -> np.ndarray:
        return _taken(values, self._next)


def _taken(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    found = np.take_along_axis(
        np.broadcast_to(values, index.shape), index.clip(0, index.shape[1] - 1), axis=1
    )
    return np.where((index < 0) | (index == index.shape[1]), np.nan, found)


def _step_hours(steps: OwnSteps, held: np.ndarray) -> np.ndarray:
    """The hours that each value covers, where each covers one step of its run.

    A run's steps never shorten, so a gap that is longer than the next one is a missing value, or a first
    lead that comes late.
    """
    gaps = np.where(np.isnan(steps.since), steps.leads, steps.since)
    hours = np.fmin(gaps, steps.until)
    any_gaps = OwnSteps(np.where(held, 0, np.nan), steps.leads[:, 0]).since
    hours = np.where(gaps > steps.before(steps.since), np.fmin(hours, any_gaps), hours)
    return np.where(hours > 0, hours, np.nan)


def _means_of_totals(
    totals: np.ndarray, windows: np.ndarray, steps: OwnSteps
) -> tuple[np.ndarray, np.ndarray]:
    """Mean W/m², and the hours that each covers, from Wh/m² over the `windows` hours before each lead.

    A total is differenced from the one before if both began together. One that spans several steps and
    has none to be differenced from says nothing of its last step, and is missing.
    """
    totals = np.where(windows == 0, 0, totals)
    is_nested = _is_nested(windows, steps)
    hours = np.where(is_nested, steps.since, windows)
    room = np.where(np.isnan(steps.since), steps.until, steps.since)
    hours = np.where((hours > 0) & ~(hours > room + _TOLERANCE), hours, np.nan)
    means = np.where(is_nested, totals - steps.before(totals), totals) / hours
    return np.where(is_nested & (means < 0) & (means > -_PACKING_ERROR), 0, means), hours


def _means_of_instants(values: np.ndarray, steps: OwnSteps, hours: np.ndarray | float) -> np.ndarray:
    """The mean of both ends of each step of `hours`, or the end alone where the start is unknown."""
    return np.where(steps.since <= hours + _TOLERANCE, (values + steps.before(values)) / 2, values)


def _over_held_leads(means: np.ndarray, hours: np.ndarray, steps: OwnSteps, held: np.ndarray) -> np.ndarray:
    """Repeat each mean at the leads within its span that the run holds for other columns or members."""
    if (steps.present | ~held).all():
        return means
    inside = held & ~steps.present & (steps.until < steps.after(hours) - _TOLERANCE)
    return np.where(inside, steps.after(means), means)


def _is_nested(windows: np.ndarray, steps: OwnSteps) -> np.ndarray:
    """Whether each window began when the one before it did."""
    starts = steps.leads - windows
    return np.abs(steps.before(starts) - starts) < _TOLERANCE


def _keeps_rising(totals: np.ndarray, windows: np.ndarray, steps: OwnSteps) -> bool:
    """Whether Wh/m² behave as running totals over these `windows`: they rise, and never fall within one."""
    rises = ((totals - steps.before(totals)) / steps.since)[_is_nested(windows, steps) & steps.present]
    return bool(not (rises < -_FALL).any() and (len(rises) == 0 or (rises > 0).any()))


def run_means(
    name: str,
    values: np.ndarray,
    leads: np.ndarray,
    held: np.ndarray,
    windows: np.ndarray | None,
    settings: DataSettings,
) -> np.ndarray:
    """Mean W/m² for one of the IRRADIANCES of weather runs, in the unit of `settings`.

    `held` is (run, lead, 1): whether the run has anything at the lead. `windows` holds the hours that each
    value covers, if its file says.
    """
    unit = settings.conversion("irradiance") or UNITS["W/m2"]
    if settings.stamps == "start" and name != INSTANT:
        values = np.where(held, OwnSteps(np.where(held, 0, np.nan), leads).before(values), np.nan)
    values = values if unit.scale == 1 else values.astype(np.float64) * unit.scale
    if not unit.per_hour and windows is None and name != INSTANT:
        return values
    steps = OwnSteps(values, leads)
    if windows is None and (unit.running or (name == GATHERED and _keeps_rising(values, steps.leads, steps))):
        windows = steps.leads
    if windows is not None:
        means, hours = _means_of_totals(values if unit.per_hour else values * windows, windows, steps)
    else:
        hours = _step_hours(steps, held)
        means = _means_of_instants(values, steps, hours) if name == INSTANT else values / hours
    return _over_held_leads(means, hours, steps, held)


def observed_means(
    name: str,
    values: np.ndarray,
    times: np.ndarray,
    step: int,
    windows: np.ndarray | None,
    settings: DataSettings,
) -> np.ndarray | None:
    """Mean W/m² for one of the IRRADIANCES of (stamp,) observations, or None if their span is in doubt.

    A running total begins at midnight UTC, as ERA5-Land's does.
    """
    unit = settings.conversion("irradiance") or UNITS["W/m2"]
    cube = (values if unit.scale == 1 and not unit.per_hour else values.astype(np.float64) * unit.scale)[
        None, :, None
    ]
    if name == "irradiance" and windows is None and not unit.running:
        return cube.ravel() / (step / HOUR) if unit.per_hour else cube.ravel()
    steps = OwnSteps(cube, (times - times[0]) / HOUR)
    if name == INSTANT:
        return _means_of_instants(cube, steps, step / HOUR).ravel()
    if windows is None:
        ends = times + (step if settings.stamps == "start" else 0)
        windows = ((ends - 1) % DAY + 1) / HOUR
        is_running = unit.running or (
            times[-1] - times[0] >= DAY and _keeps_rising(cube, windows[:, None], steps)
        )
        if not is_running:  # ERA5's amounts cover an hour, even in a download of every third hour.
            return cube.ravel() / (step / HOUR) if step <= HOUR else None
    windows = windows[None, :, None]
    means, hours = _means_of_totals(cube if unit.per_hour else cube * windows, windows, steps)
    return np.where(hours > step / HOUR + _TOLERANCE, np.nan, means).ravel()
