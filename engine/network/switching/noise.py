"""A model of a residual's noise, so that a step in it can be judged against what it does anyway.

Residuals wander for days, repeat yesterday's shape, follow their neighbours and are loudest under broken
cloud, but they seldom jump. Predicting each period from those things leaves little but the jumps.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridbench.engine.network.running import running_sum, window_mean

_BANDS = 8  # parts of the day with coefficients of their own
_SPREAD_DAYS = 15  # on each side
_RIDGE = 0.3  # in rows


@dataclass(frozen=True)
class NoiseModel:
    """The arguments of the kernels in `kernels/internal/spells.py`, which describes them."""

    windows: np.ndarray
    weights: np.ndarray
    innovations: np.ndarray
    precision: np.ndarray


def _lag_windows(per_day: int) -> np.ndarray:
    """Return (window, 2): the nearest and farthest lag that each input averages over."""
    hour, day = per_day // 24, per_day
    recent = [(1, 1), (2, 2), (3, 2 + 3 * hour), (3 + 3 * hour, day - 2)]
    return np.array([*recent, (day - 1, day - 1), (day, day), (day + 1, day + 1)])


def _lagged(values: np.ndarray, windows: np.ndarray) -> list[np.ndarray]:
    reach = int(windows.max())
    sums = np.concatenate((np.zeros(reach), running_sum(values)))
    size = len(values)
    return [
        (sums[reach - near + 1 :][:size] - sums[reach - far :][:size]) / (far - near + 1)
        for near, far in windows
    ]


def fit_noise(signal: np.ndarray, companions: Sequence[np.ndarray], per_day: int) -> NoiseModel:
    """Fit a robust autoregression of `signal`, with coefficients for each part of the day.

    Arrays are (position,) over whole days. `companions` are further inputs, which switching does not move.
    """
    windows = _lag_windows(per_day)
    columns = _lagged(signal, windows)
    for companion in companions:
        columns += [np.where(np.isnan(companion), 0, companion), *_lagged(companion, windows)]
    days, present = len(signal) // per_day, np.isfinite(signal)
    # Just after a gap, the nearest lag says nothing, so the innovation is as wide as the signal itself.
    resumed = present & ~np.roll(present, 1)
    learned = present & ~resumed

    def by_band(values: np.ndarray) -> np.ndarray:
        """From (..., position) to (band, ..., row)."""
        split = values.reshape(*values.shape[:-1], days, _BANDS, -1)
        return np.moveaxis(split, -2, 0).reshape(_BANDS, *values.shape[:-1], -1)

    design, target = by_band(np.array(columns)), by_band(np.where(present, signal, 0))
    row_weights = by_band(learned.astype(float))
    for _ in range(2):  # the second fit discounts the first one's outliers
        weighted = design * row_weights[:, None]
        gram = weighted @ design.transpose(0, 2, 1)
        diagonal = np.einsum("bii->bi", gram)
        diagonal += _RIDGE * diagonal / (row_weights > 0).sum(axis=1, keepdims=True).clip(1) + 1e-12
        coefficients = np.linalg.solve(gram, weighted @ target[..., None])[..., 0]
        errors = target - (coefficients[:, None] @ design)[:, 0]
        errors = np.moveaxis(errors.reshape(_BANDS, days, -1), 0, 1).ravel()
        spread = _spread(np.where(learned, errors, np.nan), per_day)
        row_weights = by_band(np.where(learned, 1 / (4 * spread**2 + errors**2), 0))
    spread = np.where(resumed, np.maximum(4 * spread, np.nanstd(signal)), spread)
    precision = np.where(present, 1 / spread, 0)
    weights = coefficients[:, : len(windows)] / (windows[:, 1] - windows[:, 0] + 1)
    return NoiseModel(windows, weights.repeat(per_day // _BANDS, axis=0), errors * precision, precision)


def _spread(errors: np.ndarray, per_day: int) -> np.ndarray:
    """Return the errors' usual size by time of day and season, raised where nearby hours are rough."""
    size = np.abs(errors)
    overall = float(np.nanmean(size)) + 1e-9
    size = np.minimum(size, 8 * overall)
    usual = window_mean(window_mean(size, -1, 1).reshape(-1, per_day), -_SPREAD_DAYS, _SPREAD_DAYS).ravel()
    usual = np.maximum(np.where(np.isnan(usual), overall, usual), overall / 50)
    rough = window_mean(np.minimum(size / usual, 4), -per_day // 6, per_day // 6)
    return usual * (0.3 + 0.8 * np.where(np.isnan(rough), 1, rough))
