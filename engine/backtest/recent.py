"""Averages of the recent past, as they stood at each origin."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.forecast_grid import ForecastGrid
from gridbench.kernels.averages import slot_averages


class Recent:
    """For origins of one calendar month, with the view at the last of them.

    Averaging starts `run_in` before that month, so that it does not depend on which origins are asked for.
    Each takes a half-life, and 0 gives the latest value. Times of day are local.
    """

    def __init__(
        self,
        view: View,
        lattice: ForecastGrid,
        history: Callable[[int, int], np.ndarray],
        run_in: int = 56 * DAY,
    ) -> None:
        self._view, self._lattice = view, lattice
        self._start = min(view.run_in_start(view.month_start(), run_in), view.known)
        self._values = history(self._start, view.known)
        self._stops = lattice.known - self._start

    def _averages(self, slots: np.ndarray, count: int, half_life: float) -> np.ndarray:
        keep = 0.5 ** (1 / half_life) if half_life else 0.0
        return slot_averages(self._values, slots, count, keep, 0.0, self._stops)

    def overall(self, days: float = 0) -> np.ndarray:
        """(origin, 1)."""
        return self._averages(np.zeros(len(self._values), np.int64), 1, days * self._view.grid.per_day)

    @cached_property
    def _periods(self) -> np.ndarray:
        return self._view.periods(self._start, self._view.known)

    def same_time_of_day(self, days: float = 0, blur_hours: int = 0) -> np.ndarray:
        """(origin, lead)."""
        view, lattice = self._view, self._lattice
        table = self._averages(self._periods, view.grid.per_day, days)
        if blur_hours:
            reach = blur_hours * HOUR // view.grid.step
            around = (
                np.arange(-reach, reach + 1)[:, None] + np.arange(view.grid.per_day)
            ) % view.grid.per_day
            table = sum((table[:, near] for near in around[1:]), table[:, around[0]]) / np.float32(
                len(around)
            )
        return lattice.pick(table, view.periods(lattice.start, lattice.stop))

    def same_time_of_week(self, weeks: float = 0) -> np.ndarray:
        """(origin, lead)."""
        view, lattice = self._view, self._lattice

        def slots(start: int, stop: int) -> np.ndarray:
            return view.calendar(start, stop).weekday * view.grid.per_day + view.periods(start, stop)

        table = self._averages(slots(self._start, view.known), 7 * view.grid.per_day, weeks)
        return lattice.pick(table, slots(lattice.start, lattice.stop))
