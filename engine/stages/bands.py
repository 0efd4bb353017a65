"""Quantiles around any centre, from its earlier out-of-sample errors.

An error is modelled as a scale times a standardised error. Each side of the centre has its own scale, a
non-negative sum of features that foretell large errors: recent errors, sun, cold and holidays. The
standardised errors' quantiles are found for each lead band. Between fits, the latest errors nudge the scales,
so that bands widen within days of a change.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from gridbench.engine.backtest.arm import Arm, Fit, Stage, TooLittleHistory
from gridbench.engine.backtest.batch import Batch
from gridbench.engine.backtest.cache import cached
from gridbench.engine.backtest.origins import Refit
from gridbench.engine.backtest.track_record import TrackRecord, running_mean, track_record
from gridbench.engine.backtest.view import View
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.levels import normal_quantiles
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Duration
from gridbench.engine.models.least_squares import solve_non_negative
from gridbench.engine.stages.error_quantiles import error_quantiles, without_extreme_weeks
from gridbench.engine.stages.staleness import widening
from gridbench.engine.study.days import describe_days
from gridbench.engine.weather.source import SOLAR

_FEWEST_ROWS = 40
_NO_ERROR = 1e-12
_COLD, _HOT = 12, 20  # °C, beyond which errors grow
# Bands pass the range of the readings by at most this share of it, and by more if it is of few days.
_MARGIN, _MARGIN_DAYS = 0.15, 40
_LATEST_DAYS = 7  # whose readings extend that range between fits
_FEEDBACK_WINDOW = 42 * DAY
_FEEDBACK_HALF_LIFE = 7  # days; a shorter one follows a change sooner, but is noisier
_FEEDBACK_PRIOR = 10.0  # days of imagined usual errors
_LARGEST_ERROR = 3.5  # scales, which bounds one reading's influence on the feedback
_RECENT_ERRORS = 3  # the place among the features of the last week's errors at that time of day
_UNLIKE_FIT = 3.0  # times the fit's largest error; less would also overrule a sound fit in a storm
_SD_PER_MEAN_ERROR = 1.25  # of a normal law


class Bands(Stage):
    """Adds quantiles, learned from the forecast's own earlier errors."""

    batched = True
    window: Annotated[Duration, Field(gt=0)] = 365 * DAY
    half_life: Annotated[Duration, Field(gt=0)] = 240 * DAY
    refit: Refit = "monthly"

    @property
    def schedule(self) -> Refit:
        return self.refit

    @property
    def gives_quantiles(self) -> bool:
        return True

    @property
    def quantile_files(self) -> tuple[str, ...]:
        return ()

    @property
    def centred_on(self) -> Arm:
        return self.source.centred_on

    def fit(self, view: View) -> Fit:
        past = track_record(view, _scale_features, self.source, view.time - self.window)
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
        standardised, informative = _standardise(errors, weights @ design, floor)
        weeks = past.positions // (7 * view.grid.per_day)
        shares = without_extreme_weeks(standardised, recency * informative + 1e-9, weeks)
        leads, quantiles = error_quantiles(standardised, shares, past, view.levels)
        return {
            "weights": weights.reshape(2, 2, -1),  # (side, early or late, feature)
            "range": np.array([past.actual.min(), past.actual.max()]),
            "margin": np.array(_MARGIN + _MARGIN_DAYS / past.days, np.float32),
            "floor": np.array(floor),
            "largest": np.array(sizes.max()),
            "leads": leads,
            "quantiles": quantiles,
            "usual": np.array(np.average(np.minimum(np.abs(standardised), _LARGEST_ERROR), weights=shares)),
        }

    def predict(self, batch: Batch) -> Forecast:
        view, leads = batch.view, np.arange(batch.leads)
        fit, made = self.fitted(view), self.source.forecast(batch)
        late = _lateness(view, leads + batch.silence[:, None] if batch.silence.any() else leads)
        early_weights, late_weights = fit["weights"].transpose(1, 2, 0)[..., None, None]
        scales = np.full((2, *batch.shape), fit["floor"], np.float32)
        features = _scale_features(batch, self.source)[1:]
        for weight, feature in zip(early_weights * (1 - late) + late_weights * late, features, strict=True):
            scales += weight * feature
        # The feedback soon sees the errors that stale inputs cause, so the two must not both count.
        feedback = self._feedback(batch, fit)
        scales *= np.maximum(feedback, np.minimum(feedback, 1) * widening(batch, self.source))
        quantiles = scales[(view.levels > 0.5).astype(int)]
        by_lead = np.array([np.interp(leads, fit["leads"], row) for row in fit["quantiles"]], np.float32)
        quantiles *= by_lead[:, None]
        # A fit on a flat record, as before a farm is commissioned, cannot size the errors that follow it.
        recent = features[_RECENT_ERRORS]
        if (unlike_fit := recent > _UNLIKE_FIT * fit["largest"] + fit["floor"]).any():
            depths = (_SD_PER_MEAN_ERROR * normal_quantiles(view.levels)).astype(np.float32)[:, None]
            fitted, least = quantiles[:, unlike_fit], depths * recent[unlike_fit]
            quantiles[:, unlike_fit] = np.where(depths * (least - fitted) > 0, least, fitted)
        quantiles += made.centre
        np.clip(quantiles, *_plausible_range(batch, fit, made.centre), out=quantiles)
        return batch.forecast(made.centre, quantiles, made.extras)

    def _feedback(self, batch: Batch, fit: Fit) -> np.ndarray:
        """Return (origin, 1): how the last days' standardised errors compare with those of the fit."""

        def excess(past: TrackRecord) -> np.ndarray:
            scales = np.einsum("sk,kr->sr", fit["weights"].reshape(2, -1), _design(batch.view, past))
            standardised, informative = _standardise(_errors(past), scales, float(fit["floor"]))
            sizes = np.minimum(np.abs(standardised), _LARGEST_ERROR)
            return np.where(informative, sizes / (fit["usual"] + 1e-9) - 1, np.nan)

        since = self.fit_time(batch.view) - _FEEDBACK_WINDOW
        return 1 + running_mean(
            batch, _scale_features, self.source, since, excess, _FEEDBACK_HALF_LIFE, _FEEDBACK_PRIOR
        )


class Spread(Stage):
    """Widens the quantiles about the centre."""

    batched = True
    factor: float = Field(default=1.15, gt=0)

    def predict(self, batch: Batch) -> Forecast:
        made = self.source.forecast(batch)
        return batch.forecast(made.centre, made.centre + np.float32(self.factor) * made.offsets, made.extras)


def _plausible_range(batch: Batch, fit: Fit, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (origin, 1) bounds. A skewed load's errors can put a tail far past all that it has ever read."""
    length = _LATEST_DAYS * batch.grid.per_day
    seen = np.hstack((batch.readings(int(batch.cutoffs[0]) - length).last(length), centre))
    lowest = np.fmin.reduce(seen, axis=1, keepdims=True, initial=fit["range"][0])
    highest = np.fmax.reduce(seen, axis=1, keepdims=True, initial=fit["range"][1])
    margin = fit["margin"] * (highest - lowest) + np.float32(fit["floor"])
    return lowest - margin, highest + margin


@cached
def _scale_features(batch: Batch, source: Arm) -> np.ndarray:
    """Return (1 + feature, origin, lead): the centre, and then the features, none of which is negative."""
    view, centre = batch.view, source.forecast(batch).centre
    sizes = batch.history(source.day_ahead_errors, run_in=28 * DAY).sizes()
    usual = sizes.same_time_of_day(7, blur_hours=1)
    usual = np.where(np.isnan(usual), np.nan_to_num(sizes.mean(7)), usual)
    days = describe_days(view.calendar(batch.start, batch.stop).day, view.settings.holidays)
    unusual = batch.spread(days.holiday | (np.abs(days.to_christmas - 2) <= 6))
    ramp = np.fmax(np.abs(np.gradient(centre, axis=1)), 0) if batch.leads > 1 else 0
    latest = [np.nan_to_num(sizes.mean(days)) for days in (0.15, 1.5)]
    features = [centre, 1, *latest, usual, usual * unusual, np.abs(centre), ramp]
    if "temperature" in view.weather_columns:
        temperature = batch.weather("temperature")
        features += [np.fmax(_COLD - temperature, 0), np.fmax(temperature - _HOT, 0)]
    if SOLAR in view.weather_columns:
        solar = np.fmax(batch.weather(SOLAR), 0)
        clear = batch.spread(view.sun("clear_sky", batch.start, batch.stop))
        cloud = np.fmax(1 - batch.weather("irradiance") / (clear + 1), 0)
        features += [solar, solar * cloud, clear * cloud]
    if view.turbine_wind:  # A farm's errors vanish in a calm and at full output, and are skewed near both.
        share = (centre / np.float32(view.at(view.month_start()).capacity)).clip(0, 1)
        rest = 1 - share
        features += [share * rest**2, share**2 * rest, np.sqrt(share) * rest, np.sqrt(rest) * share]
    out = np.empty((len(features), *batch.shape), np.float32)
    for row, feature in zip(out, features, strict=True):
        row[...] = feature
    return out


def _lateness(view: View, leads: np.ndarray) -> np.ndarray:
    """Rise from 0 at the origin towards 1. Each feature's weight moves from its early value to its late."""
    hours = (leads + 1) * (view.grid.step / HOUR)
    return (hours / (hours + 48)).astype(np.float32)


def _errors(past: TrackRecord) -> np.ndarray:
    return past.actual - past.values[0]


def _design(view: View, past: TrackRecord) -> np.ndarray:
    """Return (2 × feature, row): the features weighted for early leads, and then for late ones."""
    late = _lateness(view, past.leads)
    return (past.values[1:] * np.array([1 - late, late])[:, None]).reshape(
        2 * len(past.values) - 2, len(late)
    )


def _fit_scale(
    design: np.ndarray, sizes: np.ndarray, weights: np.ndarray, prior: np.ndarray | None
) -> np.ndarray:
    """Regress the errors' sizes on a (feature, row) design, with non-negative weights drawn to `prior`."""
    if prior is not None and not len(sizes):
        return prior
    typical = sizes.mean()
    if typical < _NO_ERROR:  # as in a solar farm's nights; the weights below would underflow
        return np.zeros(len(design))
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


def _standardise(errors: np.ndarray, scales: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Divide each error by its side's scale. Also mark the informative ones: a solar farm's night is not."""
    scale = np.where(errors > 0, scales[1], scales[0])
    return errors / (scale + floor), scale > floor
