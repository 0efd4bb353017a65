"""Finds rows that an arm left out of forecasts that it did make, and how far its forecasts reach.

Covering fewer origins, series or leads than another arm is ordinary. Leaving holes in a forecast is not:
the holes may be the rows that the arm would have got wrong.
"""

from typing import NamedTuple

import numpy as np

from gridbench.engine.core.batch_rows import BatchRows
from gridbench.engine.core.clock import DAY, HOUR, Grid
from gridbench.engine.scoring.rows.batch import SeriesBatch

_RECENT_GAPS = 28  # between origins; enough to include a weekend, and few enough to follow a new schedule
_NEAR_THE_END = 8 * DAY  # a file that outruns the readings has an origin this close to their end


def count_omitted(
    given: BatchRows, lacking: BatchRows, blank: np.ndarray, grid: Grid, count: int
) -> np.ndarray:
    """Count, for `count` series, the `lacking` rows at an origin of `given` and within its usual leads.

    A series' origins are grouped by their hour, because a morning and an evening forecast may differ in
    length. A lead is usual if the group ever gives it, and it lies within the span of this origin or of the
    median one. `blank` marks the lacking runs that were given with no numbers. A wholly blank forecast counts
    too, if the series has forecasts before and after it.
    """
    given = given.take(np.isin(given.series, lacking.series, kind="table"))
    if not len(given.origin):
        return np.zeros(count, np.int64)
    origins = np.unique(np.concatenate([given.origin, lacking.origin]))
    # A forecast is one origin of one series. Its runs are consecutive.
    forecast, wanted = (
        rows.series * len(origins) + np.searchsorted(origins, rows.origin) for rows in (given, lacking)
    )
    heads = np.flatnonzero(np.diff(forecast, prepend=-1))
    at = np.searchsorted(forecast[heads], wanted).clip(max=len(heads) - 1)
    made = forecast[heads[at]] == wanted
    neighbours = given.series[heads[[(at - 1).clip(0), at]]]
    between = (at > 0) & (forecast[heads[at]] > wanted) & (neighbours == lacking.series).all(axis=0)
    blanked = lacking.totals(lacking.length * (blank & between), count)
    lacking, at = lacking.take(made), at[made]

    starts = given.first - grid.after(given.origin)
    stops = starts + given.length
    low, high = starts[heads], np.maximum.reduceat(stops, heads)
    # Each group's leads get a stretch of one line, so that one sort serves all the groups.
    line = (given.series * 24 + given.origin % DAY // HOUR) * (high.max() - low.min() + 1)
    low, high, group = low + line[heads], high + line[heads], line[heads[at]]
    begin, end = np.searchsorted(np.sort(line[heads]), [group, group + 1])
    middle = np.array([(begin + end - 1) // 2, (begin + end) // 2])
    lowest = np.minimum(low[at], -(-np.sort(low)[middle].sum(axis=0) // 2))
    highest = np.maximum(high[at], np.sort(high)[middle].sum(axis=0) // 2)
    first = lacking.first - grid.after(lacking.origin) + group
    ends = np.clip([first, first + lacking.length], lowest, highest)
    below = np.interp(ends, *_leads_covered(starts + line, stops + line)).round().astype(np.int64)
    return blanked + lacking.totals(below[1] - below[0], count)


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
    # The longest lead of the last origin, or `usual_lead` if the end of the data cut that short.
    last_lead: int
    usual_lead: int  # what nine in ten of the recent origins reach


def _without_strays(given: BatchRows, batch: SeriesBatch) -> BatchRows:
    """Drop origins far past the readings, where none leads up to them. They would hide a stopped file."""
    beyond = given.origin - batch.grid.time(batch.stop)[given.series]
    if not (beyond > _NEAR_THE_END).any():
        return given
    stopped = np.setdiff1d(given.series[beyond < 0], given.series[np.abs(beyond) <= _NEAR_THE_END])
    return given.take((beyond < 0) | ~np.isin(given.series, stopped))


def reach_of(given: BatchRows, batch: SeriesBatch, until: int | None) -> np.ndarray:
    """Return (series, field of `Reach`), with a gap of −1 for a series that has no rows.

    Readings after `until`, where the study ends, are not counted.
    """
    given = _without_strays(given, batch)
    out, bounds, grid = np.full((len(batch), len(Reach._fields)), -1), given.bounds(len(batch)), batch.grid
    series = np.flatnonzero(np.diff(bounds))
    if not len(series):
        return out
    last = given.origin[bounds[series + 1] - 1]
    end = np.maximum.reduceat(given.first + given.length, bounds[series])

    gaps = np.diff(given.origin)
    moves = np.flatnonzero((gaps > 0) & (given.series[1:] == given.series[:-1]))
    low, high = np.searchsorted(moves, [bounds[series], bounds[series + 1]])
    recent = high[:, None] - np.arange(1, _RECENT_GAPS + 1)
    gaps = np.sort(np.append(gaps[moves], 0)[np.where(recent < low[:, None], -1, recent)])  # 0 where too few
    count = np.minimum(high - low, _RECENT_GAPS)
    usual = gaps[np.arange(len(series)), (0.9 * (count - 1)).astype(int) - count]

    # Each origin's last run, latest first; a series with few origins repeats its first.
    tails = np.flatnonzero(np.append((np.diff(given.origin) > 0) | (np.diff(given.series) > 0), True))
    low, high = np.searchsorted(tails, [bounds[series], bounds[series + 1]])
    tails = tails[np.maximum(high[:, None] - np.arange(1, _RECENT_GAPS + 1), low[:, None])]
    ends = given.first[tails] + given.length[tails]
    leads = grid.time(ends - 1) - given.origin[tails]
    usual_lead = np.sort(leads)[:, _RECENT_GAPS // 10]
    cut_short = (ends[:, 0] == batch.stop[series]) | (ends[:, 0] == ends[:, 1])
    last_lead = np.where(cut_short & (leads[:, 0] < usual_lead), usual_lead, leads[:, 0])

    # Counting readings, unlike taking the last one's time, is not misled by a stray stamp.
    stop = batch.index(series, batch.stop[series] if until is None else np.full_like(end, grid.after(until)))
    start = np.minimum(batch.index(series, np.array([grid.after(last), end])), stop)
    unusable = np.searchsorted(batch.unusable, stop) - np.searchsorted(batch.unusable, start)
    out[series] = np.stack(
        [last, usual, *(stop - start - unusable) * grid.step, last_lead, usual_lead], axis=1
    )
    return out
