"""Percentiles of a ratio of block totals, resampling the blocks."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from gridbench.kernels.arguments import checked, checked_shares
from gridbench.kernels.compiling import inlined, kernel, summing_kernel
from gridbench.kernels.lanes import LANES, bit_count, bits, lanes_of, load, lowest_bit, store, where
from gridbench.kernels.threads import in_parallel

_BATCH = 8  # contrasts that share one pass over the draws, while their replicates stay in cache
_WORD = 4 * LANES  # replicates whose comparisons fill one integer
_SAMPLE = 1024  # replicates that say roughly where a quantile lies
_MARGIN = 3.0  # standard errors around that; a miss costs only time


def block_bootstrap(
    sums: ArrayLike,
    counts: ArrayLike,
    probabilities: ArrayLike,
    replicates: int = 20000,
    seed: int = 0,
    threads: int | None = None,
) -> np.ndarray:
    """Return bootstrap percentiles of a ratio of totals, such as a mean difference in loss.

    Each replicate draws B of the B blocks with replacement, and takes Σ drawn sums / Σ drawn counts. One that
    draws only empty blocks is left out. Every contrast meets the same draws, so none affects another.

    Args:
        sums: (contrast, block) totals of the quantity.
        counts: (contrast, block) rows behind each total.
        probabilities: (probability,) from 0 to 1, such as [0.025, 0.975].
        replicates: How many times to resample.
        seed: Fixes the draws.
        threads: How many to use; every core by default.

    Returns:
        (contrast, probability) float64 linear sample quantiles. They are NaN for a contrast with no rows, or
        with a total that is not finite.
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
        spare = np.empty(ratios.shape[1])
        for first in range(start, stop, _BATCH):
            batch = slice(first, min(first + _BATCH, stop))
            kept = np.zeros((_BATCH, LANES), np.int32)
            _ratios(block_sums[batch], block_counts[batch], draws, ratios, kept)
            _quantiles(ratios, kept.sum(axis=1), shares, spare, limits[batch])

    in_parallel(work, contrasts, _BATCH, threads)
    limits[~(np.isfinite(block_sums) & np.isfinite(block_counts)).all(axis=1)] = np.nan
    return limits


@lru_cache(maxsize=4)
def _times_drawn(blocks: int, replicates: int, seed: int) -> np.ndarray:
    """Return (tile, block, lane): how often each replicate draws each block. Spare lanes draw nothing."""
    drawn = np.random.default_rng(seed).integers(blocks, size=(replicates, blocks))
    tiles = -(-replicates // _WORD) * _WORD // LANES
    tile, lane = np.divmod(np.arange(replicates)[:, None], LANES)
    times = np.bincount(((tile * blocks + drawn) * LANES + lane).ravel(), minlength=tiles * blocks * LANES)
    return times.reshape(tiles, blocks, LANES).astype(np.float64)


@summing_kernel
def _ratios(
    sums: np.ndarray, counts: np.ndarray, draws: np.ndarray, ratios: np.ndarray, kept: np.ndarray
) -> None:
    """Fill `ratios` (contrast, replicate), with +∞ where there is none, and count the rest in `kept`."""
    contrasts, blocks = sums.shape
    for tile in range(len(draws)):
        for contrast in range(contrasts):
            total = count = lanes_of(0, np.float64)
            for block in range(blocks):
                times = load(draws, (tile * blocks + block) * LANES)
                total = total + times * sums[contrast, block]
                count = count + times * counts[contrast, block]
            ratio = total / count
            finite = (ratio < np.inf) & (ratio > -np.inf)
            store(ratios, contrast * ratios.shape[1] + tile * LANES, where(finite, ratio, np.inf))
            store(kept, contrast * LANES, load(kept, contrast * LANES) + finite)


@kernel
def _quantiles(
    ratios: np.ndarray, kept: np.ndarray, probabilities: np.ndarray, spare: np.ndarray, limits: np.ndarray
) -> None:
    """Fill `limits` with each contrast's quantiles.

    Replicates are independent, so the first few bracket a quantile, and only that bracket is searched.
    """
    size = ratios.shape[1]
    sample = min(_SAMPLE, size)
    for contrast in range(len(limits)):
        values = ratios[contrast]
        for which in range(len(probabilities) if kept[contrast] else 0):
            place = probabilities[which] * (kept[contrast] - 1)
            rank = int(place)
            expected = sample * place / size
            margin = _MARGIN * np.sqrt(expected * (1 - place / size)) + 2
            for index in range(sample):
                spare[index] = values[index]
            top, bottom = int(expected + margin), int(np.floor(expected - margin))
            high = _select(spare, sample, top) if top < sample else np.inf
            low = _select(spare, min(top, sample), bottom) if bottom >= 0 else -np.inf
            under, found = _collect(values, low, high, spare)
            if under > rank or under + found < min(rank + 2, size):
                under, found = _collect(values, -np.inf, np.inf, spare)
            quantile = _select(spare, found, rank - under)
            if place > rank:
                above = np.inf
                for index in range(rank - under + 1, found):
                    above = min(above, spare[index])
                quantile += (above - quantile) * (place - rank)
            limits[contrast, which] = quantile


@kernel
def _collect(values: np.ndarray, low: float, high: float, out: np.ndarray) -> tuple[int, int]:
    """Copy the values from `low` to `high` into `out`. Return how many lie below, and how many within."""
    under, found = 0, np.uint64(0)
    for first in range(0, len(values), _WORD):
        lower = within = 0
        for part in range(0, _WORD, LANES):
            value = load(values, first + part)
            lower |= bits(value < low) << part
            within |= bits(value <= high) << part
        under += bit_count(lower)
        inside = within & ~lower
        while inside:
            out[found] = values[np.uint64(first + lowest_bit(inside))]
            found += np.uint64(1)
            inside &= inside - 1
    return under, int(np.int64(found))


@kernel
def _select(values: np.ndarray, size: int, rank: int) -> float:
    """Quickselect: reorder the first `size` so that none before `rank` is greater, and none after is less."""
    start, stop = 0, size
    while True:
        pivot = values[(start + stop) // 2]
        split = _partition(values, start, stop, pivot, False)
        if split == start:  # the pivot is the least, so take it and its equals off
            split = _partition(values, start, stop, pivot, True)
            if rank < split:
                return pivot
        start, stop = (start, split) if rank < split else (split, stop)


@inlined
def _partition(values: np.ndarray, start: int, stop: int, pivot: float, with_equals: bool) -> int:
    """Move what is under the pivot to the front, with no branch to mispredict."""
    split = np.uint64(start)
    for index in range(np.uint64(start), np.uint64(stop)):
        value = values[index]
        values[index], values[split] = values[split], value
        split += np.uint64(value <= pivot if with_equals else value < pivot)
    return int(np.int64(split))
