"""What a fit of the convex model has learned, in terms that an engineer can check."""

from collections.abc import Iterator

import numpy as np

from gridbench.engine.backtest.arm import Arm, Fit
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.view import SOLAR, View
from gridbench.engine.models.gam.design import Design, Hinge
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.study.days import describe_days

_PROFILE_DAYS = 28


def gams_in(value: object) -> Iterator[GAM]:
    """Wherever they lie inside an arm."""
    if isinstance(value, GAM):
        yield value
    elif isinstance(value, Arm):
        for name in type(value).model_fields:
            yield from gams_in(getattr(value, name))
    elif isinstance(value, tuple):
        for inner in value:
            yield from gams_in(inner)


def steady_response(design: Design, block: str, temperatures: np.ndarray) -> np.ndarray:
    """(temperature, column): times θ, the day's mean heating or cooling once a temperature has set in."""
    lines = np.zeros((len(temperatures), design.size))
    for term, start in zip(design.terms, design.offsets, strict=False):
        if term.block == block and isinstance(hinge := term.driver, Hinge):
            past = (hinge.direction * (temperatures - hinge.knot) / 10).clip(0)
            lines[:, start : start + term.size] = np.outer(past, design.half_band_shares)
    return lines


def _last_year(view: View) -> tuple[int, int]:
    stop = max(min(view.known, view.settled), view.start + 1)
    return max(view.start, stop - 365 * view.grid.per_day), stop


def solar_capacity(design: Design, view: View) -> np.ndarray | None:
    """(column,): times θ, the capacity of standard panels that best matches the fitted daylight terms.

    The solar term alone would not do, since the terms for other aspects take part of the output.
    """
    if SOLAR not in design.drivers:
        return None
    start, stop = _last_year(view)
    columns, values = design.training_rows(view, start, stop)
    output = np.nan_to_num(view.observed(SOLAR, start, stop)).astype(np.float64)
    line = np.bincount(columns.ravel(), (np.nan_to_num(values) * output).ravel(), design.size)
    sign = 1 if view.meter.kind == "generator" else -1
    return sign * line * np.isin(design.blocks, ("solar", "daylight")) / max(output @ output, 1e-9)


class Curves(Arm):
    """Its fit describes the model's, and so is stored beside it. Power is in the series' own unit."""

    model: GAM

    @property
    def schedule(self) -> Refit:
        return self.model.schedule

    def fit(self, view: View) -> Fit:
        design, fit = self.model.design(view), view.fit(self.model)
        theta, periods = fit["theta"], view.grid.per_day
        found = {"capacity": np.array(view.capacity), "time": np.array(view.time)}
        start = max(view.start, view.known - _PROFILE_DAYS * periods)
        calendar = view.calendar(start, view.known)
        rest = (calendar.weekday >= 5) | describe_days(calendar.day, view.settings.holidays).holiday
        slots = rest * periods + view.periods(start, view.known)
        totals = np.bincount(slots, design.weights(theta, start, view.known)[0], 2 * periods)
        counts = np.bincount(slots, minlength=2 * periods)
        found["profiles"] = (totals / np.where(counts, counts, np.nan)).reshape(2, periods)
        seen = view.observed("temperature", *_last_year(view)) if "temperature" in design.drivers else None
        if seen is not None and np.isfinite(seen).any():
            low, high = np.nanpercentile(seen, (1, 99)).clip(-50, 55)
            found["temperatures"] = temperatures = np.arange(np.floor(low), np.ceil(high) + 1)
            for block in ("heating", "cooling"):
                found[block] = steady_response(design, block, temperatures) @ theta
        if (line := solar_capacity(design, view)) is not None:
            found["solar"] = np.array(line @ theta)
        return found
