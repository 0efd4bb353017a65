"""Telling impossible readings from real peaks and steps, using only the readings that came before each."""

from typing import NamedTuple

import numpy as np

from gridbench.kernels.compiling import inlined, kernel


class ScreeningRules(NamedTuple):
    """When a reading outside the plausible range is believed. Counts and spans are in readings."""

    reach: float  # the plausible range ends at this multiple of the highest and lowest readings believed
    step_size: float  # a reading up to this multiple of the furthest on its side of zero may be a step
    step_count: int  # and is believed once this many like it have come in a row
    recurring_count: int  # a larger one is believed once this many like it have come within `memory`
    absurd_size: float  # a reading is absurd if it is over both this multiple of the largest so far
    absurd_power: float  # and this much power, or if it is a sudden large flow in reverse
    absurd_count: int  # and is believed only after this many
    idle_share: float  # of a reading; a series that has never read more has no direction to reverse
    repeat_weight: float  # what an exact repeat counts for, since a failed transducer sticks at its limit
    memory: int
    wrong_unit_size: float  # a reading over this multiple of the largest is absurd, whatever its power,
    idle_power: float  # unless the series has never read this much
    own_use: float  # what a generator may draw at rest; a series that has never read more is idle


@inlined
def _plausible(value: float, low: float, high: float, reach: float) -> bool:
    # Flow may reverse, so the range always extends to both sides of zero.
    size = max(-low, high)
    return min(reach * low, -reach * size / 4) <= value <= max(reach * high, reach * size / 4)


@kernel
def screen_readings(
    power: np.ndarray, is_code: np.ndarray, low: float, high: float, rules: ScreeningRules
) -> tuple[np.ndarray, np.ndarray]:
    """Return two (position,) masks: the readings doubted on arrival, and those still doubted at the end.

    `low` and `high` are the range believed at the start. Where `is_code` is set, a value outside the
    plausible range is an error code, and is never believed. NaN is skipped.
    """
    on_arrival, at_end = np.zeros(len(power), np.bool_), np.zeros(len(power), np.bool_)
    doubted, count, oldest, streak = np.empty(len(power), np.int64), 0, 0, 0
    for position in range(len(power)):
        value = power[position]
        if value != value:
            continue
        if _plausible(value, low, high, rules.reach):
            low, high, streak = min(low, value), max(high, value), 0
            continue
        on_arrival[position] = True
        if is_code[position]:
            continue
        doubted[count] = position
        count, streak = count + 1, streak + 1
        while doubted[oldest] <= position - rules.memory:
            oldest += 1
        largest, size = max(-low, high), abs(value)
        working = largest >= max(rules.idle_power, rules.own_use)
        leap = size > rules.absurd_size * largest
        # A series at work does not leap to a level and then hold it exactly.
        repeat_weight = 0.0 if working and leap else rules.repeat_weight
        alike, in_a_row, previous = 0.0, 0.0, np.nan
        for at in range(oldest, count):
            other = power[doubted[at]]
            if 1 / rules.reach <= other / value <= rules.reach:
                weight, previous = repeat_weight if other == previous else 1.0, other
                alike += weight
                in_a_row += weight if at >= count - streak else 0.0
        is_step = size <= rules.step_size * (high if value > 0 else -low)
        has_direction = largest >= max(rules.idle_share * size, rules.own_use)
        in_reverse = not is_step and has_direction and (value > 0) != (high > -low)
        wrong_unit = working and size > rules.wrong_unit_size * largest
        if in_reverse or wrong_unit or (leap and size > rules.absurd_power):
            believed = alike >= rules.absurd_count
        else:
            believed = alike >= rules.recurring_count or (is_step and in_a_row >= rules.step_count)
        if believed:
            on_arrival[position] = False
            low, high, streak = min(low, value), max(high, value), 0
    for position in range(len(power)):
        if on_arrival[position]:
            at_end[position] = is_code[position] or not _plausible(power[position], low, high, rules.reach)
    return on_arrival, at_end


@kernel
def lone_spikes(power: np.ndarray, low: float, high: float, reach: float) -> np.ndarray:
    """Mark readings that are implausible given both [low, high] and the readings on each side of them."""
    spikes = np.zeros(len(power), np.bool_)
    for at in range(1, len(power) - 1):
        value, before, after = power[at], power[at - 1], power[at + 1]
        if not _plausible(value, low, high, reach) and np.isfinite(before + value + after):
            spikes[at] = not _plausible(value, min(before, after), max(before, after), reach)
    return spikes


@kernel
def daily_extremes(
    power: np.ndarray, doubted: np.ndarray, per_day: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split the believed readings into days of `per_day`, which close over gaps. A part day is left out.

    Returns each day's largest size and lowest value, and the (day + 1,) positions that bound the days.
    """
    most = len(power) // per_day
    peaks, lows, edges = np.empty(most), np.empty(most), np.zeros(most + 1, np.int64)
    days, count, peak, low = 0, 0, 0.0, np.inf
    for position in range(len(power)):
        value = power[position]
        if value != value or doubted[position]:
            continue
        count, peak, low = count + 1, max(peak, abs(value)), min(low, value)
        if count == per_day:
            peaks[days], lows[days], edges[days + 1] = peak, low, position + 1
            days, count, peak, low = days + 1, 0, 0.0, np.inf
    return peaks[:days], lows[:days], edges[: days + 1]


class SpellRules(NamedTuple):
    """When a spell that was believed proves to have been wrong. Spans are in days."""

    size: float  # its peak is over this multiple of the peaks of the days before and after it,
    opening_size: float  # or over this one, if the series had only just begun,
    reach: float  # and over this multiple of every earlier peak
    longest: int
    before: int
    after: int


@inlined
def _largest(peaks: np.ndarray, start: int, stop: int) -> float:
    largest = 0.0
    for day in range(max(start, 0), stop):
        largest = max(largest, np.float64(peaks[day]))
    return largest


@kernel
def wrong_spell(
    peaks: np.ndarray, working: np.ndarray, since: int, rules: SpellRules
) -> tuple[int, int, int, float]:
    """Find the first spell that is shown to be wrong by more than `since` of the (day,) peaks.

    Returns how many days it takes to show that, or 0 if none do; the spell's days [start, stop); and the
    largest peak around it. One of the days after it must be `working`, since an idle series shows nothing.
    """
    for known in range(max(since, rules.after) + 1, len(peaks) + 1):
        stop = known - rules.after
        start, after = max(stop - rules.longest, 0), _largest(peaks, stop, known)
        peak = _largest(peaks, start, stop)
        if peak <= rules.size * after or _largest(working, stop, known) == 0:
            continue
        while start < stop and peaks[start] <= rules.reach * after:
            start += 1
        around = max(after, _largest(peaks, start - rules.before, start))
        size = rules.size if start >= rules.before else rules.opening_size
        if peak > size * around and peak > rules.reach * max(after, _largest(peaks, 0, start)):
            return known, start, stop, around
    return 0, 0, 0, 0.0
