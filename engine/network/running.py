"""Running statistics that skip missing values, in time linear in length."""

import numpy as np
import polars as pl


def running_sum(values: np.ndarray) -> np.ndarray:
    """(n + 1, ...) sums of the first 0, 1, ... rows, with NaN as 0."""
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(np.where(np.isnan(values), 0, values), axis=0, out=sums[1:])
    return sums


def window_mean(values: np.ndarray, first: int, last: int, least: float = 1) -> np.ndarray:
    """For each row i, the mean of rows i + first to i + last; NaN with fewer than `least` of them."""
    rows = np.arange(len(values))
    low, high = (rows + first).clip(0, len(rows)), (rows + last + 1).clip(0, len(rows))
    sums, counts = running_sum(values), running_sum(np.isfinite(values))
    count = counts[high] - counts[low]
    return (sums[high] - sums[low]) / np.where(count >= least, count, np.nan)


def step_statistic(values: np.ndarray, width: int) -> np.ndarray:
    """The mean of the `width` values from each position less that of the `width` before it; NaN unless each
    side is 75% present."""
    return window_mean(values, 0, width - 1, 0.75 * width) - window_mean(values, -width, -1, 0.75 * width)


def centred_median(values: np.ndarray, reach: int) -> np.ndarray:
    column = pl.Series(values, nan_to_null=True)
    return column.rolling_median(2 * reach + 1, min_samples=1, center=True).to_numpy()


def centred_max(values: np.ndarray, reach: int) -> np.ndarray:
    column = pl.Series(values, nan_to_null=True)
    return column.rolling_max(2 * reach + 1, min_samples=1, center=True).to_numpy()
