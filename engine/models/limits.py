"""Keeps a forecast from what a meter cannot read: negative MVA, or output that is impossible.

It is a stage, but lives among the models because they apply it to the generators beneath a supply point.
"""

import numpy as np

from gridbench.engine.backtest.arm import Fit, Stage
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import View
from gridbench.engine.core.rows import Forecast
from gridbench.engine.study.series import SUBSTATION_KINDS

_IDLE = 0.02  # of capacity: a generator's own consumption, or its meter's noise
_DARK = -2.0  # degrees at mid-period, so that the sun is down for all of it
_ALWAYS, _NEVER = 0.99, 0.002  # shares of readings, which leave room for a few faults
_FLAT, _PLATEAU_DAYS = 1.01, 15  # An export cap shows as peaks within this ratio on so many days.
_LIFTED_DAYS = 35  # longer than a fit lasts


class Limits(Stage):
    """Keeps MVA and output from going negative, and output within its rating or export cap.

    A generator's limits are learned from its last year, since a battery, for one, has none.
    """

    batched = True

    @property
    def schedule(self) -> Refit:
        return "monthly"

    def fit(self, view: View) -> Fit:
        start = max(view.start, view.cutoff - 365 * view.grid.per_day)
        power = view.power(start, view.cutoff) / view.capacity
        seen = np.isfinite(power)
        idle = np.abs(power[seen]) < _IDLE
        slots = _slots(view, start, max(view.cutoff, start))
        counts = np.bincount(slots[seen], minlength=view.grid.per_day)
        still = np.bincount(slots[seen], idle, view.grid.per_day) > _ALWAYS * counts
        if view.has_sun:
            still[0] = False
        # A battery or a wind farm that has rested at some hours may not go on doing so.
        stops_at_night = still.any() and not idle.all() and view.meter.technology in (None, "solar")
        generator = view.meter.kind == "generator" or stops_at_night
        never_negative = generator and (power[seen] < -2 * _IDLE).sum() <= _NEVER * seen.sum()
        never_negative = never_negative and view.meter.technology != "battery"
        # Only a stated capacity is a rating. The default is a percentile, which output is bound to pass.
        capped = generator and view.meter.capacity and (power[seen] > 1).sum() <= _NEVER * seen.sum()
        rating = view.capacity if capped else np.inf
        plateau = view.capacity * _plateau(power[seen], np.flatnonzero(seen) // view.grid.per_day)
        return {
            "still": still & stops_at_night,
            "never_negative": np.array(never_negative),
            "most": np.array(rating, np.float32),
            "plateau": np.array(plateau if generator else np.inf, np.float32),
        }

    def predict(self, batch: Batch) -> Forecast:
        view, made = batch.view, self.source.forecast(batch)
        floored, running, most = view.meter.unit == "MVA", None, np.array(np.inf, np.float32)
        if view.meter.kind not in SUBSTATION_KINDS:
            fit = self.fitted(view)
            floored, most = floored or bool(fit["never_negative"]), fit["most"]
            if fit["plateau"] < most:  # Output that has lately passed it shows that the cap was lifted.
                latest = batch.readings().last(_LIFTED_DAYS * view.grid.per_day)
                lifted = (latest > _FLAT * fit["plateau"]).sum(axis=1, keepdims=True) > 1
                most = np.where(lifted, most, fit["plateau"])
            running = batch.spread(~fit["still"][_slots(view, batch.start, batch.stop)])

        def limited(values: np.ndarray) -> np.ndarray:
            values = np.maximum(values, 0) if floored else values
            # Adding 0 turns −0 into 0.
            return values if running is None else np.minimum(values, most) * running + np.float32(0)

        return made.mapped(limited)


def _plateau(power: np.ndarray, days: np.ndarray) -> float:
    """Return the export cap or inverter's limit at which (reading,) output levels off, or else infinity."""
    if len(power) < 1 / _NEVER:
        return np.inf
    top = np.quantile(power, 1 - _NEVER)
    flat = np.abs(power - top) < (_FLAT - 1) * top
    held = len(np.unique(days[1:][flat[1:] & flat[:-1]])) >= _PLATEAU_DAYS
    return float(power[flat].max()) if held and top > _IDLE else np.inf


def _slots(view: View, start: int, stop: int) -> np.ndarray:
    """Return 1 in the dark and 0 otherwise, or, for a series with no coordinates, the period of the day."""
    if view.has_sun:
        return (view.sun("elevation", start, stop) < _DARK).astype(np.int64)
    return view.periods(start, stop)
