"""A history that the origins of a batch share, and that each can read only as far as its own cutoff."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import HOUR, window
from gridbench.engine.core.forecast_grid import ForecastGrid
from gridbench.engine.core.levels import with_median
from gridbench.engine.study.days import describe_days
from gridbench.kernels import member_quantiles
from gridbench.kernels.internal.averages import slot_averages
from gridbench.kernels.internal.similar_days import lead_up_distances, nearest_days

LEAD_UP_HALF_LIVES = 3  # a lead-up is cut off after so many


class LeadUp(NamedTuple):
    """A way to compare the time before an origin with the time before the same hour of an earlier day."""

    half_life: float  # days
    hours: int  # between the values compared; 0 for all
    power: float  # the multiple of the log of the mean absolute difference that it costs


class CausalSeries:
    """Values from position `start` to the last origin's cutoff. Every method answers origin by origin.

    Averages are exponentially weighted, by a half-life for which 0 gives the latest value. They skip NaN.
    Times of day are local.
    """

    def __init__(self, values: np.ndarray, start: int, rows: ForecastGrid, view: View) -> None:
        self._values, self._start, self._rows, self._view = values, start, rows, view
        self._stop, self._counts = start + len(values), rows.cutoffs - start

    def sizes(self) -> "CausalSeries":
        """Return the absolute values."""
        return CausalSeries(np.abs(self._values), self._start, self._rows, self._view)

    def latest(self) -> np.ndarray:
        """Return (origin, ...): the newest value, missing or not."""
        return self._values[(self._counts - 1).clip(0)]

    def last(self, length: int) -> np.ndarray:
        """Return (origin, length): the newest values, oldest first."""
        return self.at(self._rows.cutoffs[:, None] + np.arange(-length, 0))

    def at(self, positions: np.ndarray) -> np.ndarray:
        """Return the values at (..., origin, column) positions, with NaN for those that had not arrived."""
        known = (positions >= self._start) & (positions < self._rows.cutoffs[:, None])
        if not known.any():
            return np.full(positions.shape, np.nan, np.float32)
        return np.where(known, self._values.take(positions - self._start, mode="clip"), np.float32(np.nan))

    def mean(self, days: float = 0) -> np.ndarray:
        """Return (origin, 1): the average over all times of day."""
        return self._by_slot(np.zeros(len(self._values), np.int64), 1, days * self._rows.grid.per_day)

    def daily_profile(self, days: float = 0, prior: float = 0.0) -> np.ndarray:
        """Return (origin, period of the day): averages, each with `prior` imagined zeros among its values."""
        return self._by_slot(self._periods, self._rows.grid.per_day, days, prior)

    def same_time_of_day(self, days: float = 0, blur_hours: int = 0) -> np.ndarray:
        """Return (origin, lead): the average at each target's time of day, or within `blur_hours` of it."""
        rows, table = self._rows, self.daily_profile(days)
        if blur_hours:
            reach, periods = blur_hours * HOUR // rows.grid.step, rows.grid.per_day
            around = (np.arange(-reach, reach + 1)[:, None] + np.arange(periods)) % periods
            table = sum((table[:, near] for near in around[1:]), table[:, around[0]]) / np.float32(
                len(around)
            )
        return rows.look_up(table, self._view.periods(rows.start, rows.stop))

    def same_time_of_week(self, weeks: float = 0) -> np.ndarray:
        """Return (origin, lead): the average at each target's time of week."""
        view, rows = self._view, self._rows

        def slots(start: int, stop: int) -> np.ndarray:
            return view.calendar(start, stop).weekday * view.grid.per_day + view.periods(start, stop)

        table = self._by_slot(slots(self._start, self._stop), 7 * view.grid.per_day, weeks)
        return rows.look_up(table, slots(rows.start, rows.stop))

    def lag_quantiles(self, lags: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Return (level + 1, origin, lead): quantiles, then the median, of the values `lags` before targets.

        `lags` increase, and are in periods.
        """
        # Origins differ only in how many of the shortest lags they lack, so each period is worked out once
        # for each such count, and not once for each origin.
        rows = self._rows
        lagged = np.array([window(self._values, self._start, rows.start - n, rows.stop - n) for n in lags])
        lacking = np.searchsorted(lags, rows.positions - rows.cutoffs[:, None], "right")
        present = np.arange(len(lags))[:, None] >= np.arange(lacking.max() + 1)
        sample = np.where(present[..., None], lagged[:, None], np.nan).reshape(len(lags), -1)
        table = with_median(lambda at: member_quantiles(sample, at, threads=1), levels)
        return table.take(lacking * (rows.stop - rows.start) + rows.positions - rows.start, axis=1)

    def similar_days(
        self, count: int, lead_ups: Sequence[LeadUp], age_costs: np.ndarray, mismatches: np.ndarray
    ) -> np.ndarray:
        """Return (count, origin, lead): the values at each target's time of day on the most similar days.

        A day's cost is how far each of its `lead_ups` was from the origin's; plus its `age_costs`, from a day
        back; plus `mismatches[target's weekday, its weekday]`, in which a holiday is 7.
        """
        view, rows, per_day = self._view, self._rows, self._rows.grid.per_day
        days = view.calendar(self._start, rows.stop).day
        slots = (days - days[0]) * per_day + view.periods(self._start, rows.stop)
        # Of an hour that the clocks repeat, only the first pass is kept, so no later value replaces one.
        reached = np.maximum.accumulate(slots)
        fresh = np.diff(reached[: len(self._values)], prepend=-1) > 0
        by_slot = np.full(reached[-1] + 1, np.nan, np.float32)
        by_slot[slots[: len(fresh)][fresh]] = self._values[fresh]
        cutoffs = np.where(self._counts > 0, reached[self._counts - 1] + 1, 0)
        dates = np.arange(days[0], days.max() + 1)
        kinds = np.where(describe_days(dates, view.settings.holidays).holiday, 7, (dates + 3) % 7)
        costs = age_costs
        for half_life, hours, power in lead_ups:
            every = max(hours * HOUR // rows.grid.step, 1)
            ages = np.arange(round(LEAD_UP_HALF_LIVES * half_life * per_day / every))[::-1] * every / per_day
            weights = (0.5 ** (ages / half_life)).astype(np.float32)
            thinned = by_slot[::every].copy(), -(-cutoffs // every), weights / weights.sum(), per_day // every
            costs = costs + np.float32(power) * lead_up_distances(*thinned, len(age_costs))
        targets = rows.spread(slots[rows.start - self._start :])
        return nearest_days(by_slot, cutoffs, targets, costs, kinds, mismatches, per_day, count)

    @cached_property
    def _periods(self) -> np.ndarray:
        return self._view.periods(self._start, self._stop)

    def _by_slot(self, slots: np.ndarray, count: int, half_life: float, prior: float = 0.0) -> np.ndarray:
        keep = 0.5 ** (1 / half_life) if half_life else 0.0
        return slot_averages(self._values, slots, count, keep, prior, self._counts)
