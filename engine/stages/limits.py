"""What a meter cannot read: negative MVA, negative generation, or solar output in the dark."""

import numpy as np

from gridbench.engine.backtest.arm import Fit, Stage
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import View
from gridbench.engine.core.forecast_grid import ForecastBatch, ForecastGrid
from gridbench.engine.study.series import SUBSTATION_KINDS

_IDLE = 0.02  # of capacity: a generator's own consumption, or its meter's noise
_DARK = -2.0  # degrees at mid-period, so that the sun is down for all of it


def _slots(view: View, start: int, stop: int) -> np.ndarray:
    """1 in the dark and 0 otherwise; with no coordinates, the period of the day."""
    if view.has_sun:
        return (view.sun("elevation", start, stop) < _DARK).astype(np.int64)
    return view.periods(start, stop)


class Limits(Stage):
    """A generator's limits are read from its last year, since a battery has none."""

    @property
    def schedule(self) -> Refit:
        return "monthly"

    def fit(self, view: View) -> Fit:
        start = max(view.start, view.known - 365 * view.grid.per_day)
        power = view.power(start, view.known) / view.capacity
        seen = np.isfinite(power)
        idle = np.abs(power[seen]) < _IDLE
        slots = _slots(view, start, max(view.known, start))
        counts = np.bincount(slots[seen], minlength=view.grid.per_day)
        still = np.bincount(slots[seen], idle, view.grid.per_day) > 0.99 * counts
        if view.has_sun:
            still[0] = False
        stops_at_night = still.any() and not idle.all()
        generator = view.meter.kind == "generator" or stops_at_night
        never_negative = generator and (power[seen] < -2 * _IDLE).sum() <= 0.002 * seen.sum()
        return {"still": still & stops_at_night, "never_negative": np.array(never_negative)}

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        issue = view.issued(self.source, lattice.origins)
        floored, running = view.meter.unit == "MVA", None
        if view.meter.kind not in SUBSTATION_KINDS:
            fit = view.fit(self)
            floored = floored or bool(fit["never_negative"])
            running = lattice.spread(~fit["still"][_slots(view, lattice.start, lattice.stop)])

        def limited(values: np.ndarray) -> np.ndarray:
            values = np.maximum(values, 0) if floored else values
            return values if running is None else values * running + np.float32(0)  # never −0

        return ForecastBatch(
            limited(issue.centre), None if issue.quantiles is None else limited(issue.quantiles), issue.extras
        )
