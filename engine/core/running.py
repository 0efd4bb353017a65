"""Running statistics that skip missing values, in time linear in length."""

from math import prod

import numpy as np

from gridbench.kernels.spells import window_means


def running_sum(values: np.ndarray) -> np.ndarray:
    """(n + 1, ...) sums of the first 0, 1, ... rows, with NaN as 0."""
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(np.where(np.isnan(values), 0, values), axis=0, out=sums[1:])
    return sums


def window_mean(values: np.ndarray, first: int, last: int, least: float = 1) -> np.ndarray:
    """For each row i, the mean of rows i + first to i + last; NaN with fewer than `least` of them."""
    columns = np.ascontiguousarray(values, np.float64).reshape(len(values), prod(values.shape[1:]))
    return window_means(columns, first, last, float(least)).reshape(values.shape)


def step_statistic(values: np.ndarray, width: int) -> np.ndarray:
    """The mean of the `width` values from each position less that of the `width` before it; NaN unless each
    side is 75% present."""
    return window_mean(values, 0, width - 1, 0.75 * width) - window_mean(values, -width, -1, 0.75 * width)
