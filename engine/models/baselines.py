"""Baselines: earlier readings that resemble the target, or their sample quantiles."""

from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, HOUR, WEEK
from gridbench.engine.core.levels import with_median
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Duration
from gridbench.kernels import member_quantiles

_FEWEST_DAYS = 6
_SEASONS_BACK = 8  # searched for a reading, where the latest season has a gap


class Persistence(Arm):
    """The last usable reading, at every lead."""

    batched = True

    def predict(self, batch: Batch) -> Forecast:
        return batch.forecast(batch.readings().mean().repeat(batch.leads, axis=1))


class SeasonalNaive(Arm):
    """The last usable reading a whole number of seasons before the target, in UTC."""

    batched = True
    season: Annotated[Duration, Field(gt=0, le=366 * DAY, multiple_of=HOUR)] = WEEK

    def predict(self, batch: Batch) -> Forecast:
        lag = self.season // batch.grid.step
        latest = batch.latest_in_season(lag)
        readings = batch.readings(int(batch.cutoffs[0]) - _SEASONS_BACK * lag)
        found = readings.at(latest)
        for back in range(1, _SEASONS_BACK):
            if not (missing := np.isnan(found)).any():
                break
            found[missing] = readings.at(latest - back * lag)[missing]
        return batch.forecast(found)


class ManualHeuristic(Arm):
    """Quantiles of the readings whole `weeks` before the target, in UTC, that had arrived by the origin."""

    batched = True
    weeks: tuple[Annotated[int, Field(gt=0, le=520)], ...] = Field(
        (*range(1, 7), *range(49, 56)), min_length=1
    )

    @property
    def gives_quantiles(self) -> bool:
        return True

    def predict(self, batch: Batch) -> Forecast:
        lags = np.unique(self.weeks) * 7 * batch.grid.per_day
        found = batch.readings(batch.start - int(lags[-1])).lag_quantiles(lags, batch.view.levels)
        return batch.forecast(found[-1], found[:-1])


class Climatology(Arm):
    """Quantiles of the readings in the same local month ± 1, period ± 1, and weekday-or-weekend class."""

    batched = True

    @property
    def gives_quantiles(self) -> bool:
        return True

    def fit(self, view: View) -> Fit:
        power, periods = view.power(view.start, view.cutoff), view.grid.per_day
        seen = np.isfinite(power)
        if seen.sum() < _FEWEST_DAYS * periods:
            raise TooLittleHistory
        cells = _cells(view, view.start, view.cutoff)[seen]
        counts = np.bincount(cells, minlength=24 * periods)
        order = np.argsort(cells.astype(np.int16), kind="stable")
        by_cell = np.full((counts.max(), len(counts)), np.nan, np.float32)
        ranks = np.arange(len(cells)) - np.repeat(np.cumsum(counts) - counts, counts)
        by_cell[ranks, cells[order]] = power[seen][order]
        by_cell = by_cell.reshape(-1, 12, 2, periods)

        # Only the months that this fit's origins can reach are worked out.
        this_month = view.calendar(view.cutoff, view.cutoff + 1).month[0] - 1
        reach = (32 * DAY + view.settings.reading_delay + view.leads * view.grid.step) // (28 * DAY) + 2
        months = np.unique((this_month + np.arange(reach)) % 12)
        # In a series' first year the months ahead have no readings, so the latest that have some stand in.
        by_month = counts.reshape(12, -1).sum(axis=1)
        enough = by_month + np.roll(by_month, 1) + np.roll(by_month, -1) >= _FEWEST_DAYS * periods
        earlier = (months[:, None] - np.arange(12)) % 12
        sources = earlier[np.arange(len(months)), enough[earlier].argmax(axis=1)]
        sample = np.concatenate(
            [np.roll(by_cell[:, (sources + m) % 12], p, axis=3) for m in (-1, 0, 1) for p in (-1, 0, 1)]
        )
        found = with_median(lambda at: member_quantiles(sample.reshape(len(sample), -1), at, 1), view.levels)
        table = np.full((len(found), 12, 2 * periods), np.nan, np.float32)
        table[:, months] = found.reshape(len(found), len(months), -1)
        return {"table": table.reshape(len(found), -1)}

    def predict(self, batch: Batch) -> Forecast:
        found = batch.spread(self.fitted(batch.view)["table"][:, _cells(batch.view, batch.start, batch.stop)])
        return batch.forecast(found[-1], found[:-1])


def _cells(view: View, start: int, stop: int) -> np.ndarray:
    """Number each position by its month, its class of day and its period of the day."""
    calendar = view.calendar(start, stop)
    return ((calendar.month - 1) * 2 + (calendar.weekday >= 5)) * view.grid.per_day + view.periods(
        start, stop
    )
