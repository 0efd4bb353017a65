"""Meters that record a running total of energy, which may start again from zero each day."""

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR

# Shares of a series' changes that are rises. A load's is about a half.
SURELY_A_REGISTER, PERHAPS_A_REGISTER = 0.995, 0.9
_FIRST_READINGS = 1000
_FEWEST_RISES = 48  # fewer might be a morning's ramp
_RISES_PER_RESTART = 5  # A load that is switched on and off each day has fewer.
_LEFT_AT_RESTART = 0.25  # of the total before it, at most
_DAY_SLACK = HOUR  # Local midnight moves by this much when the clocks change.


def rising_share(times: np.ndarray, values: np.ndarray) -> float:
    """The share of a series' changes that are rises, daily restarts aside. Zero if it is too short."""
    head = values[:_FIRST_READINGS]
    if 4 * np.count_nonzero(head[1:] < head[:-1]) > len(head):  # plainly a load, so the rest need no look
        return 0
    rises, falls = np.count_nonzero(values[1:] > values[:-1]), np.count_nonzero(values[1:] < values[:-1])
    if rises < _FEWEST_RISES or times[-1] - times[0] < DAY:
        return 0
    if rises >= _RISES_PER_RESTART * falls:
        falls -= len(_daily_restarts(times, values))
    return rises / (rises + falls)


def _daily_restarts(times: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The indices of the readings that fall to near zero at the series' usual time of day for that."""
    found = np.flatnonzero((totals[1:] >= 0) & (totals[1:] < _LEFT_AT_RESTART * totals[:-1])) + 1
    moves = np.append(np.flatnonzero(np.diff(totals)) + 1, len(totals) - 1)
    next_totals = totals[moves[np.searchsorted(moves[:-1], found, "right")]]
    found = found[next_totals < totals[found - 1]]  # After a false zero, the total goes on as before.
    clocks, counts = np.unique(times[found] % DAY // (HOUR // 4), return_counts=True)
    if counts.max(initial=0) < 2:
        return found[:0]
    usual, before = clocks[counts.argmax()] * (HOUR // 4), times[found - 1]
    first_after = before + (usual - _DAY_SLACK - before - 1) % DAY + 1
    near = (times[found] - usual + _DAY_SLACK) % DAY < 2 * _DAY_SLACK + HOUR // 4
    return found[near | (first_after <= times[found])]  # or in a hole that spans that time


def register_advances(times: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """What a running total gained between readings, or NaN where a reset or a false reading hides it."""
    gains, restarts = np.diff(totals), _daily_restarts(times, totals)
    # After a restart comes either the new day's first period, or a zero that hides the old day's last.
    following = gains[restarts[restarts < len(gains)]]
    shows_first_period = len(following) > 0 and np.median(totals[restarts]) >= np.median(following) / 2
    gains[restarts - 1] = 0
    changes = np.flatnonzero(gains)
    sizes = gains[changes]
    rise, fall = np.maximum(sizes[:-1], sizes[1:]), -np.minimum(sizes[:-1], sizes[1:])
    gains[restarts - 1] = totals[restarts] if shows_first_period else np.nan
    # A jump that is mostly undone by the change beside it is a false reading, as is any flat spell between.
    undone = (fall > 0) & (rise > fall / 2)
    for first, last in zip(changes[:-1][undone], changes[1:][undone], strict=True):
        gains[first : last + 1] = np.nan
    gains[gains < 0] = np.nan
    return gains
