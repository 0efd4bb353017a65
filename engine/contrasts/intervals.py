"""The textbook intervals for Σ sums / Σ weights, which are kept for comparison with published work."""

from typing import Literal

import numpy as np

from gridbench import kernels
from gridbench.engine.core.student import t_limits

FEWEST_BLOCKS = 2


def textbook_limits(
    sums: np.ndarray,
    weights: np.ndarray,
    confidence: float | np.ndarray,
    method: Literal["percentile", "t"],
    replicates: int = 20_000,
    seed: int = 0,
) -> np.ndarray:
    """Return (2, contrast) limits, finite or both NaN. `replicates` and `seed` apply to "percentile".

    Arrays are (contrast, block). A weight is a count of rows, or the reference's total loss for a relative
    contrast. A block of weight 0 is no block.
    """
    weights = weights.astype(np.float64, copy=False)
    limits = np.full((2, len(sums)), np.nan)
    levels = np.broadcast_to(confidence, len(sums))
    able = (np.count_nonzero(weights, axis=1) >= FEWEST_BLOCKS) & np.isfinite(sums).all(axis=1)
    for level in np.unique(levels[able]):
        part = able & (levels == level)
        if method == "t":
            limits[:, part] = _over_block_means(sums[part].T, weights[part].T, levels[part])
        else:
            tails = np.array([(1 - level) / 2, (1 + level) / 2])
            limits[:, part] = kernels.block_bootstrap(sums[part], weights[part], tails, replicates, seed).T
    return np.where(np.isfinite(limits).all(axis=0), limits, np.nan)


def _over_block_means(sums: np.ndarray, weights: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Return the t-interval in which every block counts alike. Arrays are (block, contrast)."""
    present = weights != 0
    blocks = present.sum(axis=0)
    means = np.divide(sums, weights, out=np.zeros(sums.shape), where=present)
    centre = means.sum(axis=0) / blocks
    variance = (present * (means - centre) ** 2).sum(axis=0) / (blocks - 1)
    reach = t_limits(confidence, blocks - 1) * np.sqrt(variance / blocks)
    return np.stack([centre - reach, centre + reach])
