"""Quantiles around any centre, from its earlier out-of-sample errors.

An error is a scale times a draw. There is a scale for each side, each a non-negative sum of signs of trouble
(recent errors, sun, cold, holidays). The draw's quantiles are found for each lead band. Between fits, the
latest draws nudge the scales, so that bands widen within days of a change.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Fit, Stage, TooLittleHistory
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.recent import Recent
from gridbench.engine.backtest.track_record import ROWS_A_DAY, TrackRecord, track_record
from gridbench.engine.backtest.view import SOLAR, View
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.forecast_grid import ForecastBatch, ForecastGrid
from gridbench.engine.core.levels import normal_quantiles, with_median
from gridbench.engine.core.settings import Duration
from gridbench.engine.models.least_squares import solve_non_negative
from gridbench.engine.stages.staleness import widening
from gridbench.engine.study.days import describe_days
from gridbench.kernels.averages import group_quantiles, slot_averages

_FEWEST_ROWS = 40
_FEEDBACK_WINDOW = 42 * DAY
_FEEDBACK_HALF_LIFE, _FEEDBACK_DOUBT = 7, 10.0  # days: of the draws, and of imagined usual ones
_LARGEST_DRAW = 3.5
_BORROWED_ROWS = 300  # from the other lead bands, which matters only when a band is thin


def _lateness(view: View, leads: np.ndarray) -> np.ndarray:
    """From 0 at the origin towards 1. Each sign has an early and a late weight."""
    hours = (leads + 1) * (view.grid.step / HOUR)
    return (hours / (hours + 48)).astype(np.float32)


def _fit_scale(
    design: np.ndarray, sizes: np.ndarray, weights: np.ndarray, prior: np.ndarray | None
) -> np.ndarray:
    """Non-negative weights of design (sign, row) that give the errors' sizes, leaning on `prior` weights."""
    if prior is not None and not len(sizes):
        return prior
    typical = sizes.mean() + np.float32(1e-20)
    scale = np.full_like(sizes, typical) if prior is None else prior.astype(np.float32) @ design
    # Weighting by the scale, and capping, stops a few large errors from deciding every weight.
    target = np.minimum(sizes, 5 * scale + 0.3 * typical)
    root = (np.sqrt(weights) / (scale / typical + 0.3)).astype(np.float32)
    weighted = design * root
    gram = (weighted @ weighted.T).astype(np.float64)
    unit = np.sqrt(gram.diagonal()) + 1e-30
    pull = 0.01 if prior is None else 0.05
    moments = weighted @ (target * root) / unit + (0 if prior is None else pull * prior * unit)
    return solve_non_negative(gram / np.outer(unit, unit) + pull * np.eye(len(unit)), moments) / unit


def _errors(past: TrackRecord) -> np.ndarray:
    return past.actual - past.values[0]


def _design(view: View, past: TrackRecord) -> np.ndarray:
    late = _lateness(view, past.leads)
    return (past.values[1:] * np.array([1 - late, late])[:, None]).reshape(
        2 * len(past.values) - 2, len(late)
    )


def _draws(errors: np.ndarray, scales: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Each error over its side's scale, and whether that tells anything: a solar farm's night does not."""
    scale = np.where(errors > 0, scales[1], scales[0])
    return errors / (scale + floor), scale > floor


class Bands(Stage):
    window: Annotated[Duration, Field(gt=0)] = 365 * DAY
    half_life: Annotated[Duration, Field(gt=0)] = 90 * DAY
    refit: Refit = "monthly"

    @property
    def schedule(self) -> Refit:
        return self.refit

    @property
    def gives_quantiles(self) -> bool:
        return True

    def _month_signs(self, view: View, lattice: ForecastGrid) -> np.ndarray:
        view = view.at(lattice.origins[-1])
        sizes = Recent(
            view, lattice, lambda start, stop: np.abs(view.errors(self.source, start)), run_in=28 * DAY
        )
        usual = sizes.same_time_of_day(7, blur_hours=1)
        usual = np.where(np.isnan(usual), np.nan_to_num(sizes.overall(7)), usual)
        centre = view.issued(self.source, lattice.origins).centre
        days = describe_days(view.calendar(lattice.start, lattice.stop).day, view.settings.holidays)
        unusual = lattice.spread(days.holiday | (np.abs(days.to_christmas - 2) <= 6))
        ramp = np.abs(np.gradient(centre, axis=1)) if lattice.leads > 1 else 0
        signs = [centre, 1, np.nan_to_num(sizes.overall(1.5)), usual, usual * unusual, np.abs(centre), ramp]
        if "temperature" in view.weather_columns:
            temperature = view.expected("temperature", lattice)
            signs += [np.fmax(12 - temperature, 0), np.fmax(temperature - 20, 0)]
        if SOLAR in view.weather_columns:
            solar = np.fmax(view.expected(SOLAR, lattice), 0)
            clear = lattice.spread(view.sun("clear_sky", lattice.start, lattice.stop))
            cloud = np.fmax(1 - view.expected("irradiance", lattice) / (clear + 1), 0)
            signs += [solar, solar * cloud, clear * cloud]
        out = np.empty((len(signs), *lattice.shape), np.float32)
        for row, sign in zip(out, signs, strict=True):
            row[...] = sign
        return out

    def _signs(self, view: View, month: ForecastGrid) -> np.ndarray:
        """(1 + sign, origin, lead): the centre, then the signs, each ≥ 0."""
        return view.by_origin(("signs", self.source.key), month.origins, partial(self._month_signs, view))

    def _record(self, view: View, since: int, readings: Callable[[int, int], np.ndarray]) -> TrackRecord:
        return track_record(view, ("bands", self.source.key), since, partial(self._signs, view), readings)

    def fit(self, view: View) -> Fit:
        past = self._record(view, view.time - self.window, view.training_power)
        if len(past.actual) < _FEWEST_ROWS:
            raise TooLittleHistory
        errors, design, recency = _errors(past), _design(view, past), past.recency(self.half_life)
        sizes = np.abs(errors)
        both = _fit_scale(design[:, ::3].copy(), sizes[::3], recency[::3], None)
        sides = (np.flatnonzero(errors <= 0), np.flatnonzero(errors > 0))
        weights = np.array(
            [
                _fit_scale(design.take(side, 1, mode="wrap"), sizes[side], recency[side], both)
                for side in sides
            ],
            np.float32,
        )
        floor = max(0.02 * float(sizes.mean()), 1e-6 * view.capacity)
        drawn, telling = _draws(errors, weights @ design, floor)
        shares = recency * telling + 1e-9
        leads, draws = self._draw_quantiles(view, drawn, shares, past.lead_bands, past.leads)
        # The future holds surprises that the record does not, the more so in the tails and after few days.
        depth = np.abs(normal_quantiles(view.levels)).clip(None, 2.5) / 1.645
        draws *= (1 + 0.012 * depth**5 + min(3 / past.days, 0.6) * depth)[:, None]
        return {
            "weights": weights.reshape(2, 2, -1),
            "floor": np.array(floor),
            "leads": leads,
            "draws": draws,
            "usual": np.array(np.average(np.minimum(np.abs(drawn), _LARGEST_DRAW), weights=shares)),
        }

    def _draw_quantiles(
        self, view: View, draws: np.ndarray, weights: np.ndarray, bands: np.ndarray, leads: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each lead band's mean lead, and its quantiles about their median, (level, band)."""
        counts = np.bincount(bands)
        present = np.flatnonzero(counts)
        order, borrowed = np.argsort(draws), _BORROWED_ROWS / len(draws)
        of_bands = partial(group_quantiles, draws, weights.astype(np.float32), bands, order, borrowed)
        found = with_median(of_bands, view.levels)[:, present]
        return np.bincount(bands, leads)[present] / counts[present], found[:-1] - found[-1]

    def _feedback(self, view: View, lattice: ForecastGrid, fit: Fit) -> np.ndarray:
        """(origin, 1): a factor on the scales, by how the last days' draws compare with the fit's."""
        past = self._record(view, view.fit_time(self) - _FEEDBACK_WINDOW, view.power)
        scales = np.einsum("sk,kr->sr", fit["weights"].reshape(2, -1), _design(view, past))
        drawn, telling = _draws(_errors(past), scales, float(fit["floor"]))
        excess = np.where(
            telling, np.minimum(np.abs(drawn), _LARGEST_DRAW) / (fit["usual"] + 1e-9) - 1, np.nan
        )
        order = np.argsort(past.positions, kind="stable")
        stops = np.searchsorted(past.positions[order], lattice.known)
        keep, prior = 0.5 ** (1 / (_FEEDBACK_HALF_LIFE * ROWS_A_DAY)), _FEEDBACK_DOUBT * ROWS_A_DAY
        return 1 + slot_averages(
            excess[order].astype(np.float32), np.zeros_like(order), 1, keep, prior, stops
        )

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        fit, issue = view.fit(self), view.issued(self.source, lattice.origins)
        leads = np.arange(lattice.leads)
        silence = view.silence(lattice.origins)
        late = _lateness(view, leads + silence[:, None] if silence.any() else leads)
        early_weights, late_weights = fit["weights"].transpose(1, 2, 0)[..., None, None]
        scales = np.full((2, *lattice.shape), fit["floor"], np.float32)
        signs = np.concatenate([self._signs(view, month) for month in lattice.by_month()], axis=1)
        for weight, sign in zip(early_weights * (1 - late) + late_weights * late, signs[1:], strict=True):
            scales += weight * sign
        # The feedback soon sees the errors that stale inputs cause, so the two must not both count.
        feedback = self._feedback(view, lattice, fit)
        scales *= np.maximum(feedback, np.minimum(feedback, 1) * widening(view, lattice, self.source))
        draws = np.array([np.interp(leads, fit["leads"], row) for row in fit["draws"]], np.float32)
        quantiles = scales[(view.levels > 0.5).astype(int)]
        quantiles *= draws[:, None]
        quantiles += issue.centre
        return ForecastBatch(issue.centre, quantiles, issue.extras)


class Spread(Stage):
    """Widens the quantiles about the centre."""

    factor: float = Field(1.15, gt=0)

    def predict(self, view: View, lattice: ForecastGrid) -> ForecastBatch:
        issue = view.issued(self.source, lattice.origins)
        assert issue.quantiles is not None
        return ForecastBatch(
            issue.centre,
            issue.centre + np.float32(self.factor) * (issue.quantiles - issue.centre),
            issue.extras,
        )
