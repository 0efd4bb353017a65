"""What a fit of the GAM has learned, in terms that an engineer can check."""

import numpy as np

from gridbench.engine.backtest.arm import Arm, Fit
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import View
from gridbench.engine.models.gam.design import Design, Hinge
from gridbench.engine.models.gam.model import GAM, SOLAR_BLOCKS
from gridbench.engine.study.days import describe_days
from gridbench.engine.weather.source import SOLAR

_PROFILE_DAYS = 28


def steady_response(design: Design, block: str, temperatures: np.ndarray) -> np.ndarray:
    """Return (temperature, column) multipliers of θ that give a day's mean load at a steady temperature."""
    multipliers = np.zeros((len(temperatures), design.size))
    for term, start in zip(design.terms, design.offsets, strict=False):
        if term.block == block and isinstance(hinge := term.driver, Hinge):
            past = (hinge.direction * (temperatures - hinge.knot) / 10).clip(0)
            multipliers[:, start : start + term.size] = np.outer(past, design.half_band_shares)
    return multipliers


def _last_year(view: View) -> tuple[int, int]:
    stop = max(min(view.cutoff, view.weather_cutoff), view.start + 1)
    return max(view.start, stop - 365 * view.grid.per_day), stop


def solar_capacity(design: Design, view: View) -> np.ndarray | None:
    """Return (column,) multipliers of θ that give the solar capacity which best matches the daylight terms.

    The solar term alone would not do, since the terms for other aspects take part of the output.
    """
    if SOLAR not in design.drivers:
        return None
    start, stop = _last_year(view)
    columns, values = design.training_rows(view, start, stop)
    output = np.nan_to_num(view.observed(SOLAR, start, stop)).astype(np.float64)
    multipliers = np.bincount(columns.ravel(), (np.nan_to_num(values) * output).ravel(), design.size)
    sign = 1 if view.meter.kind == "generator" else -1
    return sign * multipliers * np.isin(design.blocks, SOLAR_BLOCKS) / max(output @ output, 1e-9)


class LearnedCurves(Arm):
    """Describes the fit of `model`, in the series' own unit. It is an arm so that the store keeps it."""

    model: GAM

    @property
    def schedule(self) -> Refit:
        return self.model.schedule

    def fit(self, view: View) -> Fit:
        design, fit = self.model.design(view), self.model.fitted(view)
        theta, periods = fit["theta"], view.grid.per_day
        found = {"capacity": np.array(view.capacity), "time": np.array(view.time)}
        start = max(view.start, view.cutoff - _PROFILE_DAYS * periods)
        calendar = view.calendar(start, view.cutoff)
        rest = (calendar.weekday >= 5) | describe_days(calendar.day, view.settings.holidays).holiday
        slots = rest * periods + view.periods(start, view.cutoff)
        totals = np.bincount(slots, design.weights(view, theta, start, view.cutoff)[0], 2 * periods)
        counts = np.bincount(slots, minlength=2 * periods)
        found["profiles"] = (totals / np.where(counts, counts, np.nan)).reshape(2, periods)
        seen = view.observed("temperature", *_last_year(view)) if "temperature" in design.drivers else None
        if seen is not None and np.isfinite(seen).any():
            low, high = np.nanpercentile(seen, (1, 99)).clip(-50, 55)
            found["temperatures"] = temperatures = np.arange(np.floor(low), np.ceil(high) + 1)
            for block in ("heating", "cooling"):
                found[block] = steady_response(design, block, temperatures) @ theta
        if (multipliers := solar_capacity(design, view)) is not None:
            found["solar"] = np.array(multipliers @ theta)
        return found
