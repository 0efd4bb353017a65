"""Finds rows that an arm left out of forecasts that it did make, and how far its forecasts reach.

Covering fewer origins, series or leads than another arm is ordinary. Leaving holes in a forecast is not:
the holes may be the rows that the arm would have got wrong.
"""

from typing import NamedTuple

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR, Grid
from gridbench.engine.core.rows import Rows
from gridbench.engine.study.series import Series

_RECENT_GAPS = 28  # between origins; enough to include a weekend, and few enough to follow a new schedule


def count_omitted(given: Rows, lacking: Rows, grid: Grid) -> int:
    """Count the `lacking` rows that lie at an origin of `given`, and within the leads that it usually has.

    Origins are grouped by their hour, because a morning and an evening forecast may differ in length. A lead
    is usual if the group ever gives it, and it lies within the span of this origin or of the median one.
    """
    if not len(given.origin) or not len(lacking.origin):
        return 0
    origins, heads, origin_of = np.unique(given.origin, return_index=True, return_inverse=True)
    starts = given.first - grid.after(given.origin)
    stops = starts + given.length
    low, high = starts[heads], np.maximum.reduceat(stops, heads)
    at = np.searchsorted(origins, lacking.origin).clip(max=len(origins) - 1)
    first = lacking.first - grid.after(lacking.origin)
    hours, omitted = origins % DAY // HOUR, 0.0
    forecast = origins[at] == lacking.origin
    for hour in np.unique(hours[at[forecast]]):
        group = hours == hour
        runs, holes = group[origin_of], forecast & group[at]
        lowest = np.minimum(low[at[holes]], np.ceil(np.median(low[group])))
        highest = np.maximum(high[at[holes]], np.floor(np.median(high[group])))
        ends = np.clip([first[holes], (first + lacking.length)[holes]], lowest, highest)
        below = np.interp(ends, *_leads_covered(starts[runs], stops[runs]))
        omitted += (below[1] - below[0]).sum()
    return round(omitted)


def _leads_covered(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges of some intervals of leads, and how many leads under each edge any of them holds."""
    edges = np.unique([starts, stops])
    begun, ended = (np.searchsorted(np.sort(side), edges[:-1], "right") for side in (starts, stops))
    return edges, np.concatenate(([0], np.cumsum(np.diff(edges) * (begun > ended))))


class Reach(NamedTuple):
    """How up to date one arm's forecasts of a series are. Times and durations are in µs."""

    last_origin: int
    origin_gap: int  # the usual longest wait between origins
    after_origin: int  # the length of the usable readings that follow the last origin
    after_end: int  # and of those that follow the last period forecast


def reach_of(given: Rows, series: Series, until: int | None) -> Reach | None:
    """Return None if there are no rows. Readings after `until`, where the study ends, are not counted."""
    if not len(given.origin):
        return None
    readings, grid, last = series.readings, series.readings.grid, int(given.origin[-1])
    usable = series.usable[: None if until is None else max(grid.after(until) - readings.start, 0)]

    def readings_from(position: int) -> int:
        # Counting them, unlike taking the last one's time, is not misled by a stray stamp.
        return int(np.isfinite(usable[max(position - readings.start, 0) :]).sum()) * grid.step

    gaps = np.diff(given.origin)
    gaps = np.sort(gaps[gaps > 0][-_RECENT_GAPS:])
    usual = int(gaps[int(0.9 * (len(gaps) - 1))]) if len(gaps) else 0
    end = int((given.first + given.length).max())
    return Reach(last, usual, readings_from(grid.after(last)), readings_from(end))
