"""Arithmetic on quantile levels that models and scores share."""

from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np


def cell_widths(levels: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return each level's share of [0, 1], cut midway between levels."""
    given = np.asarray(levels, np.float64)
    return np.diff(np.concatenate(([0], (given[1:] + given[:-1]) / 2, [1])))


def normal_quantiles(levels: np.ndarray) -> np.ndarray:
    return np.array([NormalDist().inv_cdf(level) for level in levels])


def with_median(quantiles_at: Callable[[np.ndarray], np.ndarray], levels: np.ndarray) -> np.ndarray:
    """Return (level + 1, ...): the quantiles, then the median. `quantiles_at` is given increasing levels."""
    wanted, places = np.unique(np.append(levels, 0.5), return_inverse=True)
    return quantiles_at(wanted)[places]


def median_of(quantiles: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the median of (level, ...) quantiles, interpolating if 0.5 is not one of the levels."""
    return between(quantiles, float(np.interp(0.5, levels, np.arange(len(levels)))))


def between(rows: np.ndarray, place: float) -> np.ndarray:
    """Return rows[place], interpolating linearly where `place` is not whole."""
    low, high = rows[int(place)], rows[int(np.ceil(place))]
    return low + np.float32(place % 1) * (high - low)


def at_levels(quantiles: np.ndarray, levels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return (level, ...) quantiles at other levels, by lines on the normal's scale, even past the ends."""
    if len(levels) == 1:
        return quantiles.repeat(len(wanted), axis=0)
    known, places = normal_quantiles(levels), normal_quantiles(wanted)
    below = (np.searchsorted(known, places, "right") - 1).clip(0)
    other = np.where(below + 1 < len(known), below + 1, below - 1)
    shares = ((places - known[below]) / (known[other] - known[below])).astype(np.float32)
    return np.array(
        [
            quantiles[low] + share * (quantiles[high] - quantiles[low])
            for low, high, share in zip(below, other, shares, strict=True)
        ]
    )
