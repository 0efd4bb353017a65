"""Stamps so far from the rest of their series that they must be errors, such as a reading in 2099."""

import numpy as np

from gridbench.engine.core.clock import DAY
from gridbench.engine.readers.limits import FIRST_STAMP, FIRST_YEAR, LAST_YEAR
from gridbench.engine.readers.tables.spacing import show_stamps

YEAR = 366 * DAY
# A meter may resume after a long silence, so the shorter the gap, the fewer stamps may be dropped beyond it.
_FEW_STAMPS, _FEW_BEYOND = 5, YEAR
_SMALL_SHARE, _SHARE_BEYOND = 0.05, 10 * YEAR
_USUAL_GAPS = 100  # a gap must also be this many times the median, so that sparse series stay whole


def stray_stamps(times: np.ndarray) -> np.ndarray | None:
    """A mask of the stray stamps among `times` (µs, increasing), or None if there are none."""
    if not len(times) or (times[0] >= FIRST_STAMP and times[-1] - times[0] <= YEAR):
        return None
    first_valid = int(np.searchsorted(times, FIRST_STAMP))
    first, stop, middle = first_valid, len(times), (first_valid + len(times)) // 2
    gaps = np.diff(times)
    cuts = np.flatnonzero(gaps > _FEW_BEYOND) + 1
    for cut in cuts[cuts > first_valid].tolist():
        beyond = min(cut - first_valid, len(times) - cut)
        most = max(_FEW_STAMPS, _SMALL_SHARE * len(times) * (gaps[cut - 1] > _SHARE_BEYOND))
        if beyond <= most and 3 * beyond < len(times) and gaps[cut - 1] > _USUAL_GAPS * np.median(gaps):
            first, stop = (cut, stop) if cut <= middle else (first, min(cut, stop))
    if stop - first == len(times):
        return None
    stray = np.ones(len(times), bool)
    stray[first:stop] = False
    return stray


def describe_strays(times: np.ndarray) -> str:
    """The end of a warning about the rows that were left out at these stamps."""
    inside = np.unique(times[times >= FIRST_STAMP])
    where = [show_stamps(inside)] * bool(len(inside))
    where += [f"outside the years {FIRST_YEAR} to {LAST_YEAR}"] * bool(times.min() < FIRST_STAMP)
    return f"left out what is stamped far from the rest ({'; '.join(where)}); correct or remove those rows"
