"""The signed flow behind an MVA meter, which reads midday export as if it were demand.

Each month a small model of demand less solar output is fitted to the readings' size, by alternating signs and
least squares from several starts. A reading then takes the sign that keeps that model's error smooth.
"""

from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from gridbench.engine.backtest.arm import Arm, Fit, TooLittleHistory
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.transforms import TargetTransform
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, HOUR, month_number, month_start, window
from gridbench.engine.study.series import Meter
from gridbench.engine.weather.source import SOLAR
from gridbench.kernels.internal.folding import likeliest_signs

_WINDOW_DAYS, _HALF_LIFE_DAYS, _FEWEST_DAYS = 400, 120, 4
_SUNNY = 0.25  # of solar capacity
_NEAR_ZERO = 0.15  # of the meter's capacity
_RISES_WITH_SUN = 0.3  # a correlation
_STARTS = (0.5, 1.0, 2.0)  # solar capacity, in the meter's
_MOST_ROUNDS = 25
_SETTLED_AFTER = 2  # months: by then a month's weather has been observed, and its signs are final
_HOURLY_PERSISTENCE = 0.8
_ALL = slice(None)
_TURN = np.arange(1440) * (2 * np.pi / 1440)
_DAILY = np.array([wave(_TURN * harmonic) for harmonic in (1, 2, 3, 4) for wave in (np.cos, np.sin)])


def _weather(view: View, name: str, start: int, stop: int, fitted_at: View) -> np.ndarray:
    """Return the weather as observed by the time of the fit, or else as known when each reading arrived."""
    observed = fitted_at.observed(name, start, stop)
    return np.where(np.isnan(observed), view.nowcast(name, start, stop), observed)


def _columns(
    view: View, start: int, stop: int, fitted_at: View, rows: np.ndarray | slice = _ALL
) -> np.ndarray:
    """Return the (column, row) design. Its first column is minus the solar yield, and its second is 1."""
    calendar, solar = view.calendar(start, stop), _weather(view, SOLAR, start, stop, fitted_at)[rows]
    daily, rest = _DAILY.take(calendar.minute[rows], axis=1), calendar.weekday[rows] >= 5
    cold = np.zeros(len(solar))
    if "temperature" in view.weather_columns:
        cold = np.fmax(15.5 - _weather(view, "temperature", start, stop, fitted_at)[rows], 0) / 10
    age = (fitted_at.cutoff - np.arange(start, stop)[rows]).clip(0) / (365 * view.grid.per_day)
    tilts = [solar * view.sun("east", start, stop)[rows], solar * (view.sun("up", start, stop)[rows] - 0.5)]
    return np.array(
        [
            *(-solar, np.ones(len(solar)), *daily, rest, *daily[:2] * rest, cold, *daily[:2] * cold),
            *(*tilts, age, age * solar),
        ]
    )


class SignModel(Arm):
    """Demand less solar output, fitted to the size of the flow. A meter that never exports gets no fit."""

    def fit(self, view: View) -> Fit:
        start = max(view.start, view.cutoff - _WINDOW_DAYS * view.grid.per_day)
        if view.cutoff - start < _FEWEST_DAYS * view.grid.per_day:
            raise TooLittleHistory
        sizes = view.power(start, view.cutoff).astype(np.float64) / view.capacity
        solar = _weather(view, SOLAR, start, view.cutoff, view)
        seen = np.isfinite(sizes + solar)
        midday = seen & (solar > _SUNNY)
        if seen.sum() < _FEWEST_DAYS * view.grid.per_day or not _may_export(sizes[midday], solar[midday]):
            raise TooLittleHistory
        rows = np.flatnonzero(seen)[:: HOUR // view.grid.step]
        columns, sizes = _columns(view, start, view.cutoff, view, rows), sizes[rows]
        weights = 0.5 ** ((rows[-1] - rows) / (_HALF_LIFE_DAYS * view.grid.per_day))
        theta = _best_fit(columns, sizes, weights)
        flow, sunny = theta @ columns, -columns[0] > _SUNNY
        if theta[0] <= 0 or flow[sunny].min(initial=np.inf) > _NEAR_ZERO / 2:
            raise TooLittleHistory
        # Reactive power keeps the reading from zero as the flow passes through it.
        crossing = sizes[np.abs(flow) < _NEAR_ZERO]
        reactive = np.quantile(crossing, 0.02) if len(crossing) and (flow < 0).mean() > 0.005 else 0.0
        misses = np.abs(np.abs(flow) - sizes)
        spread = [part.mean() if len(part) else 0.0 for part in (misses[~sunny], misses[sunny])]
        fit = {"theta": theta, "reactive": np.array(reactive), "spread": np.array(spread) + 1e-4}
        return {name: values * view.capacity for name, values in fit.items()}


def _may_export(sizes: np.ndarray, solar: np.ndarray) -> bool:
    """Tell from sunny periods whether the readings nearly touch zero, or rise with the sun."""
    if len(sizes) < 8 or not (sizes.std() and solar.std()):
        return False
    return bool(np.quantile(sizes, 0.01) < _NEAR_ZERO or np.corrcoef(sizes, solar)[0, 1] > _RISES_WITH_SUN)


def _best_fit(columns: np.ndarray, sizes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Minimise Σ weight × (|θ·column| − size)², where only a lit period may be an export."""
    weighted, lit = columns * weights, columns[0] < 0
    ridge = np.full(len(columns), 1e-3 * weights.sum())
    ridge[:2] = 1e-6
    inverse = np.linalg.inv(weighted @ columns.T + np.diag(ridge))
    dark = np.average(sizes, weights=weights * (~lit + 1e-9))
    plain, pulls = weighted @ sizes, 2 * weights[lit] * sizes[lit]
    lit_columns, fits = columns.compress(lit, axis=1), []
    for capacity in (0.0, *_STARTS):
        exports = dark + capacity * lit_columns[0] < 0
        for _ in range(_MOST_ROUNDS):
            theta = inverse @ (plain - lit_columns @ (pulls * exports))
            before, exports = exports, theta @ lit_columns < 0
            if np.array_equal(before, exports):
                break
        fits.append(theta)
    return min(fits, key=lambda theta: weights @ (np.abs(theta @ columns) - sizes) ** 2)


def _persistence(view: View) -> float:
    return _HOURLY_PERSISTENCE ** (view.grid.step / HOUR)


_MODEL = SignModel()


def sign_model_fit(view: View) -> Fit | None:
    """Return the fit from the start of the view's month, or None unless this is an MVA meter that exports."""
    if view.meter.unit != "MVA" or view.meter.kind == "generator" or SOLAR not in view.weather_columns:
        return None
    then = view.at(view.month_start())
    try:
        return _MODEL.fitted(then) if then.cutoff > then.start else None
    except TooLittleHistory:
        return None


@lru_cache(maxsize=64)
def _in_megawatts(meter: Meter) -> Meter:
    return replace(meter, unit="MW")


class SignedFlow(TargetTransform):
    """Shows an MVA meter's readings as a signed flow in MW, and other meters' as they are."""

    def meter(self, view: View) -> Meter:
        return _in_megawatts(view.meter)

    def revision(self, view: View) -> Hashable:
        return view.month_start()

    def power(self, view: View, start: int, stop: int) -> np.ndarray:
        power, grid = view.power(start, stop), view.grid
        low, high = max(start, view.start), min(stop, view.cutoff)
        if view.meter.unit != "MVA" or low >= high:
            return power
        delay = view.settings.reading_delay  # months go by when a reading arrives
        first, last = month_number(np.array([grid.time(low), grid.time(high - 1)]) + delay)
        edges = month_start(np.arange(first, last + 2 + _SETTLED_AFTER)).tolist()
        for at in range(last - first + 1):
            since, until = (int(grid.after(edge - delay - 1)) for edge in edges[at : at + 2])
            then = view.at(edges[at + _SETTLED_AFTER])
            since, until = max(since, view.start), min(until, then.cutoff)
            # The earliest view of that month which has these readings, so that later ones share the work.
            flow = _signed(then.at(max(then.month_start(), grid.time(until - 1) + delay)), since, until)
            part = slice(max(since, start), min(until, stop))
            power[part.start - start : part.stop - start] = window(flow, since, part.start, part.stop)
        return power


@cached
def _signed(view: View, start: int, stop: int) -> np.ndarray:
    fit = sign_model_fit(view)
    if fit is None:
        return view.power(start, stop)
    fitted_at, first = view.at(view.month_start()), max(start - DAY // view.grid.step, view.start)
    columns = _columns(view, first, stop, fitted_at)
    squares = view.power(first, stop).astype(np.float64) ** 2
    # A reading under the reactive floor keeps a little flow, since a flow of 0 would have no sign.
    sizes = np.sqrt(np.maximum(squares - fit["reactive"] ** 2, 0.01 * squares))
    # Summed row by row, so that rounding does not depend on the span's length.
    expected = np.zeros(stop - first)
    for weight, column in zip(fit["theta"], columns, strict=True):
        expected += weight * column
    spread = np.interp(-columns[0], [0, 2 * _SUNNY], fit["spread"]) * (columns[0] < 0)
    signs = likeliest_signs(sizes, expected, spread, _persistence(view), max(fitted_at.cutoff - first, 0))
    return (signs * sizes).astype(np.float32)[start - first :]


SIGNED_FLOW = SignedFlow()


def signed(view: View) -> View:
    """Return the view of the series' signed flow, whatever its meter reads."""
    return SIGNED_FLOW.over(view) if view.meter.unit == "MVA" else view
