"""Robust statistics. They skip NaN, and give NaN with no warning when there are no values."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gridbench.engine.core.clock import window

MAD_TO_SD = 1.4826  # a normal law's standard deviation over its median absolute deviation


def quantile(values: np.ndarray, level: float) -> np.ndarray:
    """The quantile along the last axis, by one sort. NumPy's `nanquantile` loops over rows in Python."""
    if not values.shape[-1]:
        return np.full(values.shape[:-1], np.nan)
    ordered = np.sort(values, axis=-1)
    place = level * np.maximum(np.isfinite(ordered).sum(axis=-1, keepdims=True) - 1, 0)
    low, high = (np.take_along_axis(ordered, end(place).astype(int), -1) for end in (np.floor, np.ceil))
    return (low + (high - low) * (place % 1))[..., 0]


def median(values: np.ndarray) -> float:
    """The median of all the finite values."""
    ordered = np.sort(values[np.isfinite(values)])
    return (
        float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2 if len(ordered) else np.nan
    )


def spread(values: np.ndarray) -> float:
    """The standard deviation of a normal law with the same median absolute deviation."""
    return MAD_TO_SD * median(np.abs(values - median(values)))


def windows(values: np.ndarray, before: int, after: int) -> np.ndarray:
    """A (position, before + 1 + after) view of each value with its neighbours, padded with NaN."""
    return sliding_window_view(window(values, 0, -before, len(values) + after), before + 1 + after)


def row_means(values: np.ndarray, present: float = 0.75) -> np.ndarray:
    """Each row's mean, or NaN where less than the share `present` of the row is finite."""
    known = np.isfinite(values)
    counts = known.sum(axis=1)
    means = np.where(known, values, 0).sum(axis=1) / np.maximum(counts, 1)
    return np.where(counts >= max(present * values.shape[1], 1), means, np.nan)


def runs(mask: np.ndarray) -> np.ndarray:
    """The [start, stop) of each run of True, as a (run, 2) array."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def lengths(spans: np.ndarray) -> np.ndarray:
    """The length of each of the (span, 2) spans."""
    return spans[:, 1] - spans[:, 0]


def covered(spans: np.ndarray, size: int) -> np.ndarray:
    """A (size,) mask that is True inside the spans: the inverse of `runs`."""
    return (
        np.cumsum(np.bincount(spans[:, 0], None, size + 1) - np.bincount(spans[:, 1], None, size + 1))[:-1]
        > 0
    )


def regress(features: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least-squares coefficients and their standard errors, refitted without the first fit's outliers."""
    complete = np.isfinite(target) & np.isfinite(features).all(axis=1)
    x, y = features[complete], target[complete]
    if len(y) < 3 * x.shape[1]:
        return np.zeros(x.shape[1]), np.full(x.shape[1], np.inf)
    for _ in range(2):
        inverse = np.linalg.pinv(x.T @ x, hermitian=True)
        coefficients = inverse @ (x.T @ y)
        errors = y - x @ coefficients
        usual = np.abs(errors) <= 2 * np.sort(np.abs(errors))[len(errors) * 9 // 10]
        x, y = x[usual], y[usual]
    return coefficients, np.sqrt(np.abs(np.diag(inverse)) * np.mean(errors[usual] ** 2))
