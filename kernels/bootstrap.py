"""Percentiles of a ratio of block totals, resampling the blocks."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from gridbench.kernels.arguments import checked, checked_shares
from gridbench.kernels.compiling import kernel
from gridbench.kernels.lanes import LANES, lanes_of, load, store, where
from gridbench.kernels.threads import in_parallel

_BATCH = 8  # contrasts that share one pass over the draws, while their replicates stay in cache


def block_bootstrap(
    sums: ArrayLike,
    counts: ArrayLike,
    probabilities: ArrayLike,
    replicates: int = 20000,
    seed: int = 0,
    threads: int | None = None,
) -> np.ndarray:
    """Linear sample quantiles of Σ drawn sums / Σ drawn counts, drawing B of the B blocks with replacement.

    sums, counts: (contrast, block). Every contrast meets the same draws, so its result does not depend on
    the others. A replicate that draws only empty blocks is left out. Returns (contrast, probability)
    float64; NaN for a contrast with no rows, or with a total that is not finite.
    """
    block_sums = checked("sums", sums, np.float64, contrast=None, block=None)
    contrasts, blocks = block_sums.shape
    block_counts = checked("counts", counts, np.float64, contrast=contrasts, block=blocks)
    shares = checked_shares("probabilities", probabilities)
    if (block_counts < 0).any():
        raise ValueError("counts must not be negative")
    if replicates < 1:
        raise ValueError(f"replicates must be at least 1, not {replicates}")
    limits = np.full((contrasts, len(shares)), np.nan)
    if blocks == 0:
        return limits
    draws = _times_drawn(blocks, replicates, seed)

    def work(start: int, stop: int) -> None:
        ratios = np.empty((_BATCH, len(draws) * LANES))
        for first in range(start, stop, _BATCH):
            batch = slice(first, min(first + _BATCH, stop))
            tallies = np.zeros((batch.stop - first, LANES), np.int32)
            _ratios(block_sums[batch], block_counts[batch], draws, ratios, tallies)
            kept = tallies.sum(axis=1)
            if (kept == replicates).all():
                limits[batch] = _select(ratios[: len(kept)], replicates, shares)
                continue
            for contrast in np.flatnonzero(kept):
                limits[first + contrast] = _select(ratios[contrast : contrast + 1], kept[contrast], shares)

    in_parallel(work, contrasts, _BATCH, threads)
    limits[~(np.isfinite(block_sums) & np.isfinite(block_counts)).all(axis=1)] = np.nan
    return limits


@lru_cache(maxsize=4)
def _times_drawn(blocks: int, replicates: int, seed: int) -> np.ndarray:
    """(tile, block, lane): how often each replicate draws each block. Spare lanes draw nothing."""
    drawn = np.random.default_rng(seed).integers(blocks, size=(replicates, blocks))
    tiles = -(-replicates // LANES)
    tile, lane = np.divmod(np.arange(replicates)[:, None], LANES)
    times = np.bincount(((tile * blocks + drawn) * LANES + lane).ravel(), minlength=tiles * blocks * LANES)
    return times.reshape(tiles, blocks, LANES).astype(np.float64)


@kernel
def _ratios(
    sums: np.ndarray, counts: np.ndarray, draws: np.ndarray, ratios: np.ndarray, kept: np.ndarray
) -> None:
    """Replicates that have no ratio become +∞, so that they rank last. `kept` tallies the others."""
    contrasts, blocks = sums.shape
    for tile in range(len(draws)):
        for contrast in range(contrasts):
            total = count = lanes_of(0, np.float64)
            for block in range(blocks):
                times = load(draws, (tile * blocks + block) * LANES)
                total = total + times * sums[contrast, block]
                count = count + times * counts[contrast, block]
            ratio = total / count
            finite = ratio - ratio == 0
            store(ratios, contrast * ratios.shape[1] + tile * LANES, where(finite, ratio, np.inf))
            store(kept, contrast * LANES, load(kept, contrast * LANES) + finite)


def _select(ratios: np.ndarray, kept: int, probabilities: np.ndarray) -> np.ndarray:
    """Quantiles of each row's lowest `kept` values, which are reordered.

    NumPy's selection is vectorised only when it is asked for one rank at a time.
    """
    quantiles = np.empty((len(ratios), len(probabilities)))
    settled = 0
    for which in np.argsort(probabilities):
        place = probabilities[which] * (kept - 1)
        rank = int(place)
        ratios[:, settled:].partition(rank - settled)
        below = ratios[:, rank]
        above = ratios[:, rank + 1 :].min(axis=1) if place > rank else below
        quantiles[:, which] = below + (above - below) * (place - rank)
        settled = rank
    return quantiles
