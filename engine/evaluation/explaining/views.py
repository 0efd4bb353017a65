"""Lays out one series' forecasts by day. A view is a day's periods, as forecast from one origin."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbench.engine.core.rows import Rows
from gridbench.engine.study.calendar import calendar
from gridbench.engine.study.series import Series

NO_ORIGIN = np.iinfo(np.int64).min
_MOST_ORIGINS = 16  # of one day; a file that is issued every hour is thinned to this
_APART = 2**40  # positions between one origin and the next, when all are laid on one line


@dataclass(frozen=True)
class Keys:
    """The (row,) origin and position of each row to show."""

    origins: np.ndarray
    positions: np.ndarray

    def take(self, rows: Rows, values: np.ndarray) -> np.ndarray:
        """Return the (..., row) values of a forecast of `rows` at these keys, with NaN where it has none."""
        if not len(rows):
            return np.full((*values.shape[:-1], len(self.origins)), np.nan, np.float32)
        distinct = np.unique(rows.origin)
        starts = np.searchsorted(distinct, rows.origin) * _APART + rows.first
        wanted = np.searchsorted(distinct, self.origins) * _APART + self.positions
        run = (np.searchsorted(starts, wanted, "right") - 1).clip(0)
        lead = self.positions - rows.first[run]
        held = (rows.origin[run] == self.origins) & (lead >= 0) & (lead < rows.length[run])
        return np.where(held, values[..., (rows.offsets[run] + lead) * held], np.nan).astype(np.float32)


@dataclass(frozen=True)
class Views:
    """Views of whole local days, whose rows lie end to end.

    The first are one for each day, in order, and hold each period's latest forecast. Their rows are therefore
    the periods themselves. The others are in order of day, and then of origin.
    """

    start: int  # the position of the first period
    days: np.ndarray  # (day,) counted from 1970
    day_starts: np.ndarray  # (day + 1,) periods
    day: np.ndarray  # (view,) indices into `days`
    origin: np.ndarray  # (view,) µs, or NO_ORIGIN for the latest

    @classmethod
    def covering(cls, series: Series, first: int, last: int, timezone: str) -> "Views":
        """Return the latest views of the days that hold the positions `first` to `last`."""
        margin = 2 * series.readings.grid.per_day
        local = calendar(series.readings.grid, first - margin, last + 1 + margin, timezone).day
        inside = np.flatnonzero((local >= local[margin]) & (local <= local[-1 - margin]))
        days, starts = np.unique(local[inside], return_index=True)
        latest = np.arange(len(days)), np.full(len(days), NO_ORIGIN)
        return cls(first - margin + int(inside[0]), days, np.append(starts, len(inside)), *latest)

    @property
    def periods(self) -> int:
        return int(self.day_starts[-1])

    @cached_property
    def starts(self) -> np.ndarray:
        """(view + 1,) each view's first row, and then the number of rows."""
        return np.append(0, np.cumsum(np.diff(self.day_starts)[self.day]))

    @cached_property
    def period(self) -> np.ndarray:
        """(row,) each row's period."""
        shifts = self.day_starts[self.day] - self.starts[:-1]
        return np.arange(self.starts[-1]) + shifts.repeat(np.diff(self.starts))

    def with_origins(self, offered: Sequence[Rows], preferred: np.ndarray, most_rows: int) -> "Views":
        """Add a view for each origin that forecasts a day. Days are taken in the `preferred` order of their
        indices, while there is room for their rows, and the first is always taken."""
        runs = np.hstack([[rows.origin, rows.first, rows.first + rows.length] for rows in offered])
        origins, firsts, stops = runs - [[0], [self.start], [self.start]]
        chosen: dict[int, np.ndarray] = {}
        used = 0
        for day in preferred.tolist():
            start, stop = self.day_starts[day : day + 2]
            own = np.unique(origins[(firsts < stop) & (stops > start)])
            if len(own) > _MOST_ORIGINS:
                own = own[np.linspace(0, len(own) - 1, _MOST_ORIGINS).round().astype(int)]
            used += len(own) * (stop - start)
            if chosen and used > most_rows:
                break
            chosen[day] = own
        days = sorted(chosen)
        day = np.concatenate([self.day, np.repeat(days, [len(chosen[each]) for each in days])])
        origin = np.concatenate([self.origin, *(chosen[each] for each in days)])
        return Views(self.start, self.days, self.day_starts, day, origin)

    def keys(self, rows: Rows) -> Keys:
        """Return the keys of the rows to show, for an arm that forecasts `rows`."""
        origins, periods = self.origin.repeat(np.diff(self.starts)), rows.positions() - self.start
        inside = (periods >= 0) & (periods < self.periods)
        np.maximum.at(origins, periods[inside], rows.origins()[inside])
        return Keys(origins, self.start + self.period)

    def counts(self, values: np.ndarray) -> np.ndarray:
        """Return (view,) how many of the (row,) values are known."""
        return np.add.reduceat(np.isfinite(values), self.starts[:-1], dtype=int)

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return (view,) the mean of the known (row,) values, or NaN."""
        sums = np.add.reduceat(np.where(np.isfinite(values), values, 0), self.starts[:-1], dtype=float)
        return sums / np.where((counts := self.counts(values)) > 0, counts, np.nan)
