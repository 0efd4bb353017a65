"""A Kalman filter for residual = level + transient + noise: a random walk and an AR(1) process."""

from typing import NamedTuple

import numpy as np

from gridbench.kernels.compiling import kernel
from gridbench.kernels.threads import in_parallel

_SERIES_PER_THREAD = 16  # or a multiple, so that no two threads write to one cache line


class KalmanModel(NamedTuple):
    """The parameters of `kalman_filter`. The defaults suit half-hourly residuals in percent of capacity.

    Variances are per step, in the residuals' unit squared.

    Attributes:
        level_variance: Of each step of the level's random walk.
        transient_variance: Of each shock to the transient.
        persistence: The share of the transient that is left after one step.
        noise_variance: Of the noise in each reading.
        first_level_variance: Of the level before any reading.
        clip: The most standard deviations that one innovation may count for.
    """

    level_variance: float = 0.37 / 48
    transient_variance: float = 0.61**2
    persistence: float = 0.98
    noise_variance: float = 1.0
    first_level_variance: float = 100.0
    clip: float = np.inf


@kernel
def _filter(
    residuals: np.ndarray,
    model: KalmanModel,
    start: int,
    stop: int,
    levels: np.ndarray,
    transients: np.ndarray,
) -> None:
    # One recursion is bound by latency, so the inner loop runs across series.
    lanes = stop - start
    phi = model.persistence
    state = np.zeros((5, lanes))
    level, transient, level_var, covariance, transient_var = state[0], state[1], state[2], state[3], state[4]
    for lane in range(lanes):
        level_var[lane] = model.first_level_variance
        transient_var[lane] = model.transient_variance / (1 - phi * phi)
    for step in range(residuals.shape[0]):
        readings = residuals[step, start:stop]
        for lane in range(lanes):
            seen = abs(readings[lane]) < np.inf
            to_level, to_transient = (
                level_var[lane] + covariance[lane],
                covariance[lane] + transient_var[lane],
            )
            variance = to_level + to_transient + model.noise_variance
            precision = 1 / variance if seen else 0.0
            bound = model.clip * np.sqrt(variance)
            innovation = readings[lane] - level[lane] - transient[lane] if seen else 0.0
            innovation = bound if innovation > bound else -bound if innovation < -bound else innovation
            level[lane] += to_level * precision * innovation
            transient[lane] += to_transient * precision * innovation
            level_var[lane] += model.level_variance - to_level * to_level * precision
            covariance[lane] = phi * (covariance[lane] - to_level * to_transient * precision)
            transient_var[lane] = phi * phi * (transient_var[lane] - to_transient * to_transient * precision)
            transient_var[lane] += model.transient_variance
        level_out, transient_out = levels[step, start:stop], transients[step, start:stop]
        for lane in range(lanes):
            level_out[lane] = level[lane]
            transient_out[lane] = transient[lane]
            transient[lane] *= phi


def kalman_filter(
    residuals: np.ndarray, model: KalmanModel | None = None, threads: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Split residuals into a random-walk level and an AR(1) transient, using only the past at each step.

    Both states start at 0, the transient with its stationary variance. The forecast h steps on is
    level + persistence**h * transient.

    Args:
        residuals: (step, series) on a regular grid. NaN and infinity are skipped.
        model: The variances and the persistence.
        threads: How many to use; every core by default.

    Returns:
        The filtered level and transient after each step, each (step, series) float64.
    """
    residuals = np.ascontiguousarray(residuals, np.float64)
    checked = KalmanModel(*map(float, model or KalmanModel()))
    if residuals.ndim != 2:
        raise ValueError(f"residuals must be (step, series), not of shape {residuals.shape}")
    if not (abs(checked.persistence) < 1 and checked.noise_variance > 0 and checked.clip > 0):
        raise ValueError("persistence must lie inside (-1, 1), and noise_variance and clip above 0")
    if min(checked.level_variance, checked.transient_variance, checked.first_level_variance) < 0:
        raise ValueError("variances must not be negative")
    levels, transients = np.empty_like(residuals), np.empty_like(residuals)
    in_parallel(
        lambda start, stop: _filter(residuals, checked, start, stop, levels, transients),
        residuals.shape[1],
        _SERIES_PER_THREAD,
        threads,
    )
    return levels, transients
