"""Intervals for Σ sums / Σ weights, from one sum and one weight per block, for many contrasts at once.

Arrays are (contrast, block), with blocks in time order. A weight is a count of rows, or the reference's
total loss for a relative contrast. A block of weight 0 is no block.
"""

from dataclasses import dataclass

import numpy as np

from gridbench import kernels
from gridbench.engine.contrasts.settings import Method
from gridbench.engine.core.student import t_limits

FEWEST_BLOCKS: dict[Method, int] = {"robust": 4, "percentile": 2, "t": 2}
# These were chosen on the tuning scenarios of bench/coverage.py. Each effect fades as blocks are added.
SKEW_STRETCH = 4.0  # a few blocks show less skew than their source has
TAIL_STRETCH = 2.0  # skew that the blocks do not show at all matters more, the further out the limit lies
LEVEL_DEVIATE = 2.25  # nearer in than this, chance skew already adds more than is needed
MOST_STRETCH = 1.5  # a block far enough out to pass this has already widened the variance
_NEARLY_NORMAL = 100  # degrees of freedom
_CHUNK_VALUES = 1 << 15  # keeps the robust interval's temporaries in cache


@dataclass(frozen=True)
class Estimates:
    """Each array is (contrast,). Limits are finite, or both NaN."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    blocks: np.ndarray


def estimate(
    sums: np.ndarray,
    weights: np.ndarray,
    confidence: float | np.ndarray = 0.95,
    method: Method = "robust",
    replicates: int = 20_000,
    seed: int = 0,
) -> Estimates:
    """Return each contrast's value and interval. `replicates` and `seed` apply to the percentile method."""
    weights = weights.astype(np.float64, copy=False)
    blocks = np.count_nonzero(weights, axis=1)
    limits = np.full((2, len(sums)), np.nan)
    levels = np.broadcast_to(confidence, len(sums))
    with np.errstate(divide="ignore", invalid="ignore"):
        value = sums.sum(axis=1) / weights.sum(axis=1)
        value[~np.isfinite(value)] = np.nan
        able = np.flatnonzero((blocks >= FEWEST_BLOCKS[method]) & ~np.isnan(value))
        if method == "percentile":
            for level in np.unique(levels[able]):
                part = able[levels[able] == level]
                tails = np.array([(1 - level) / 2, (1 + level) / 2])
                limits[:, part] = kernels.block_bootstrap(
                    sums[part], weights[part], tails, replicates, seed
                ).T
        else:
            interval = _robust if method == "robust" else _over_block_means
            size = max(_CHUNK_VALUES // max(sums.shape[1], 1), 1)
            for part in np.split(able, range(size, len(able), size)) if len(able) else ():
                limits[:, part] = interval(sums[part].T.copy(), weights[part].T.copy(), levels[part])
    limits[:, ~np.isfinite(limits).all(axis=0)] = np.nan
    return Estimates(value, limits[0], limits[1], blocks)


def why_no_interval(blocks: int, method: Method) -> str:
    fewest = FEWEST_BLOCKS[method]
    if blocks == 0:
        return "no rows"
    if blocks < fewest:
        return f"only {blocks} block{'s' * (blocks > 1)}, and an interval needs {fewest}; score a longer span"
    return f"the rows crowd into fewer than {fewest} of the {blocks} blocks; score a longer span"


def _over_block_means(sums: np.ndarray, weights: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Return the textbook t-interval, in which every block counts alike. Arrays are (block, contrast)."""
    present = weights != 0
    blocks = present.sum(axis=0)
    means = np.where(present, sums / weights, 0)
    centre = means.sum(axis=0) / blocks
    variance = (present * (means - centre) ** 2).sum(axis=0) / (blocks - 1)
    reach = t_limits(confidence, blocks - 1) * np.sqrt(variance / blocks)
    return np.stack([centre - reach, centre + reach])


def _robust(sums: np.ndarray, weights: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Return t limits on a cosine-series variance, stretched on the side of the long tail.

    Only the min(B/2 − 1, B^⅔) slowest waves through the blocks measure the variance, because those, like the
    mean itself, feel the correlation between neighbours. B is the effective number of blocks, 1 / Σ share².
    Arrays are (block, contrast).
    """
    total = weights.sum(axis=0)
    share = weights / total
    centre = sums.sum(axis=0) / total
    residual = sums / total - centre * share
    share_squared = share * share
    blocks = np.rint(1 / share_squared.sum(axis=0))
    waves = np.minimum(blocks // 2 - 1, np.cbrt(blocks * blocks) + 1e-9).astype(np.int64)

    # A block spans as much of the waves as it holds of the rows, so thin and empty blocks count for little.
    slowest = np.cos(np.pi * (np.cumsum(share, axis=0) - share / 2))
    before, wave = np.ones_like(slowest), slowest
    found, expected = np.zeros_like(total), np.zeros_like(total)
    for order in range(1, int(waves.max()) + 1):
        level = wave - _dot(wave, share)
        found += (order <= waves) * _dot(level, residual) ** 2
        expected += (order <= waves) * _dot(level * level, share_squared)
        before, wave = wave, 2 * slowest * wave - before
    # `expected` is what `found` would average if block means had unit variance; Σ share² is the mean's own.
    error = np.sqrt(found / expected * share_squared.sum(axis=0))

    squares = residual * residual
    skew_of_mean = np.nan_to_num(_dot(squares, residual) / squares.sum(axis=0) ** 1.5, posinf=0, neginf=0)
    reach = t_limits(confidence, waves) * error
    deviates = t_limits(confidence, np.full(len(total), _NEARLY_NORMAL))
    lean = SKEW_STRETCH * deviates**2 * skew_of_mean / blocks**0.75
    stretch = 1 + TAIL_STRETCH * (deviates - LEVEL_DEVIATE) / blocks + np.clip([-lean, lean], 0, MOST_STRETCH)
    return np.stack([centre - reach * stretch[0], centre + reach * stretch[1]])


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("bc,bc->c", left, right)
