"""Readings less what was expected of them, in hindsight or as known at given times."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from gridbench.engine.backtest.arm import TooLittleHistory
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import Grid, window
from gridbench.engine.core.robust import quantile, row_means, windows
from gridbench.engine.models.signs import signed
from gridbench.engine.network.expected import MODEL, Unlogged, expected_in_hindsight, final_view
from gridbench.engine.network.filled_runs import without_filled_runs
from gridbench.engine.network.running import window_mean

FEWEST_DAYS = 14  # of residuals, to learn their noise from


@dataclass(frozen=True)
class Residuals:
    """Arrays are (position,) float32 in the series' own unit, over whole days."""

    grid: Grid
    start: int
    values: np.ndarray  # NaN where there is no sound reading
    expected: np.ndarray

    @property
    def stop(self) -> int:
        return self.start + len(self.values)

    @cached_property
    def smoothed(self) -> np.ndarray:
        """The expected load's mean over the surrounding week."""
        return window_mean(self.expected, -3 * self.grid.per_day, 4 * self.grid.per_day - 1).astype(
            np.float32
        )

    def over(self, other: "Residuals") -> "Residuals":
        """Return these residuals on another series' positions."""
        if (self.start, self.stop) == (other.start, other.stop):
            return self
        values, expected = (
            window(part, self.start, other.start, other.stop) for part in (self.values, self.expected)
        )
        return Residuals(self.grid, other.start, values, expected)


def in_hindsight(backtest: Backtest, series_id: str, drift_days: int) -> Residuals | None:
    """Return the residuals from fits to all the readings, or None if there are too few."""
    view = final_view(backtest, series_id)
    return _detrended(
        view.grid, view.start, view.power(view.start, view.cutoff), expected_in_hindsight(view), drift_days
    )


def as_known(latest: View, times: np.ndarray, drift_days: int) -> list[Residuals | None]:
    """For each of the increasing `times`, return the residuals of the weeks before it, by its own fit."""
    latest = Unlogged().over(signed(latest))
    grid, delay = latest.grid, latest.settings.reading_delay
    reach = 3 * drift_days * grid.per_day
    known = grid.after(times - delay)
    found: list[Residuals | None] = [None] * len(times)
    live = np.flatnonzero(known > latest.start).tolist()
    for _, same_fit in groupby(live, lambda at: MODEL.fit_time(latest.at(times[at]))):
        group = list(same_fit)
        # A reading's expected value uses only the weather known when it arrived, so one pass serves a fit.
        view = latest.at(times[group[-1]])
        # Its start follows the fit alone, so that rounding does not depend on the other times.
        first = max(grid.after(MODEL.fit_time(view) - delay) - reach, view.start)
        try:
            expected = MODEL.fitted_values(view, first, view.cutoff)
        except TooLittleHistory:
            continue
        for at in group:
            start, stop = max(int(known[at]) - reach, view.start), int(known[at])
            power = view.at(times[at]).power(start, stop)
            found[at] = _detrended(grid, start, power, expected[start - first : stop - first], drift_days)
    return found


def _detrended(
    grid: Grid, start: int, power: np.ndarray, expected: np.ndarray, drift_days: int
) -> Residuals | None:
    """Move slow drift from the residuals to the expected load. It is their median over ± `drift_days`."""
    per_day = grid.per_day
    first, stop = start // per_day * per_day, -(-(start + len(power)) // per_day) * per_day
    values = window(without_filled_runs(power, grid) - expected, start, first, stop)
    daily = row_means(values.reshape(-1, per_day), present=0.5)
    days = np.flatnonzero(np.isfinite(daily))
    if len(days) < FEWEST_DAYS:
        return None
    medians = quantile(windows(daily, drift_days, drift_days)[days], 0.5)
    drift = np.interp(np.arange(len(values)) / per_day, days + 0.5, medians)
    expected = window(expected, start, first, stop) + drift
    return Residuals(grid, first, (values - drift).astype(np.float32), expected.astype(np.float32))
