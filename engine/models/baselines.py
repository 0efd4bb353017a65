"""Forecasts that are sample quantiles of like readings."""

from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, TooLittleHistory
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, MINUTE
from gridbench.engine.core.forecast_grid import ForecastBatch, ForecastGrid
from gridbench.engine.core.levels import with_median
from gridbench.engine.study.calendar import Calendar
from gridbench.kernels import member_quantiles


class ManualHeuristic(Arm):
    """The readings whole weeks before the target, in UTC, of those usable at the origin."""

    weeks: tuple[Annotated[int, Field(gt=0, le=520)], ...] = Field(
        (*range(1, 7), *range(49, 56)), min_length=1
    )

    @property
    def gives_quantiles(self) -> bool:
        return True

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        # Origins differ only in how many of the latest weeks they lack, so each period is worked out once
        # for each such count, and not once for each origin.
        week = 7 * view.grid.per_day
        weeks = np.unique(self.weeks)
        size = lattice.stop - lattice.start
        analogues = np.array([view.power(lattice.start - w * week, lattice.stop - w * week) for w in weeks])
        lacking = np.searchsorted(weeks * week, lattice.positions - lattice.known[:, None], "right")
        cases = np.arange(lacking.max() + 1)
        sample = np.where((np.arange(len(weeks))[:, None] >= cases)[..., None], analogues[:, None], np.nan)
        table = with_median(lambda at: member_quantiles(sample.reshape(len(weeks), -1), at, 1), view.levels)
        issued = table.take(lacking * size + lattice.positions - lattice.start, axis=1)
        return ForecastBatch(issued[-1], issued[:-1])


class Climatology(Arm):
    """Past readings in the same local month ± 1, period of day ± 1, and weekday-or-weekend class."""

    @property
    def gives_quantiles(self) -> bool:
        return True

    def fit(self, view: View) -> Fit:
        power = view.power(view.start, view.known)
        seen = np.isfinite(power)
        if seen.sum() < view.grid.per_day * 6:
            raise TooLittleHistory
        cells = self._cells(view, view.calendar(view.start, view.known))[seen]
        counts = np.bincount(cells, minlength=24 * view.grid.per_day)
        order = np.argsort(cells.astype(np.int16), kind="stable")
        by_cell = np.full((counts.max(), len(counts)), np.nan, np.float32)
        ranks = np.arange(len(cells)) - np.repeat(np.cumsum(counts) - counts, counts)
        by_cell[ranks, cells[order]] = power[seen][order]
        by_cell = by_cell.reshape(-1, 12, 2, view.grid.per_day)
        # Only the months that this fit's origins can reach are worked out.
        ahead = view.calendar(view.known, view.known + 1).month[0] - 1
        reach = (32 * DAY + view.settings.reading_delay + view.leads * view.grid.step) // (28 * DAY) + 2
        months = np.unique((ahead + np.arange(reach)) % 12)
        sample = np.concatenate(
            [np.roll(by_cell[:, (months + m) % 12], p, axis=3) for m in (-1, 0, 1) for p in (-1, 0, 1)]
        )
        found = with_median(lambda at: member_quantiles(sample.reshape(len(sample), -1), at, 1), view.levels)
        table = np.full((len(found), 12, 2 * view.grid.per_day), np.nan, np.float32)
        table[:, months] = found.reshape(len(found), len(months), -1)
        return {"table": table.reshape(len(found), -1)}

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        cells = self._cells(view, view.calendar(lattice.start, lattice.stop))
        issued = lattice.spread(view.fit(self)["table"][:, cells])
        return ForecastBatch(issued[-1], issued[:-1])

    @staticmethod
    def _cells(view: View, calendar: Calendar) -> np.ndarray:
        period = calendar.minute // (view.grid.step // MINUTE)
        return ((calendar.month - 1) * 2 + (calendar.weekday >= 5)) * view.grid.per_day + period
