"""Running statistics that skip missing values, in time linear in length."""

from math import prod

import numpy as np

from gridbench.kernels.internal.spells import window_means


def running_sum(values: np.ndarray) -> np.ndarray:
    """The (n + 1, ...) sums of the first 0, 1, ..., n rows, counting NaN as 0."""
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(np.where(np.isnan(values), 0, values), axis=0, out=sums[1:])
    return sums


def window_mean(values: np.ndarray, first: int, last: int, least: float = 1) -> np.ndarray:
    """For each row i, the mean of rows i + first to i + last; NaN with fewer than `least` of them."""
    columns = np.ascontiguousarray(values, np.float64).reshape(len(values), prod(values.shape[1:]))
    return window_means(columns, first, last, float(least)).reshape(values.shape)


def step_statistic(values: np.ndarray, width: int) -> np.ndarray:
    """At each position, the mean of the next `width` values minus the mean of the previous `width`.

    It is NaN unless 75% of each side is present.
    """
    return window_mean(values, 0, width - 1, 0.75 * width) - window_mean(values, -width, -1, 0.75 * width)
