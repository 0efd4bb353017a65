"""Holes in a feed that should arrive regularly, such as weather runs or forecasts."""

import numpy as np

from gridbench.engine.core.clock import DAY
from gridbench.engine.core.robust import median

_LATE = 1.5  # usual spacings, or days if that is more; shorter gaps leave no origin without a fresh run


def overdue_after(times: np.ndarray) -> float:
    """How long after one of the increasing (arrival,) `times` the next is overdue, in µs."""
    return _LATE * float(np.fmax(median(np.diff(times)), DAY))


def gaps_in(times: np.ndarray) -> np.ndarray:
    """Return (gap, 2): the arrivals on either side of each hole."""
    before = np.flatnonzero(np.diff(times) > overdue_after(times))
    return np.column_stack((times[before], times[before + 1]))
