"""Sorting the members of sixteen rows at once, and the sample quantiles that follow from it.

A tile is a (place, lane) array that holds one row in each lane. A sorting network makes the same
comparisons whatever the data, so it sorts every lane together and never mispredicts a branch.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gridbench.kernels.arguments import checked, checked_shares, real_type
from gridbench.kernels.compiling import kernel
from gridbench.kernels.lanes import (
    EVERY_LANE,
    LANES,
    bits,
    lanes_of,
    larger,
    load,
    prefetch,
    smaller,
    store,
    unrolled_network,
    where,
)
from gridbench.kernels.threads import in_parallel

ROWS_PER_THREAD = 128 * LANES  # fewer are not worth waking a thread for
_FEW, _USUAL = 16, 51  # sizes that have a network compiled in
_PREFETCH_ROWS = 2 * LANES  # processors follow too few streams to prefetch one for each member


def member_quantiles(members: ArrayLike, levels: ArrayLike, threads: int | None = None) -> np.ndarray:
    """Return each row's sample quantiles, as `np.quantile` does by default.

    Of n sorted members, the quantile at level τ is the value at place τ·(n − 1), interpolated linearly.

    Args:
        members: (member, row). Those that are not finite are left out, and a row with none gives NaN.
        levels: (level,) from 0 to 1.
        threads: How many to use; every core by default.

    Returns:
        (level, row), float32 if the members are and otherwise float64.
    """
    values = checked("members", members, real_type(members), member=None, row=None)
    shares = checked_shares("levels", levels)
    count, rows = values.shape
    quantiles = np.empty((len(shares), rows), values.dtype)
    network = sorting_network(count)

    def work(start: int, stop: int) -> None:
        tile, present = new_tile(count + 1, values.dtype), np.empty(LANES, np.int32)
        _member_quantiles(values, shares, network, tile, present, quantiles, start, stop)

    in_parallel(work, rows, ROWS_PER_THREAD, threads)
    return quantiles


@lru_cache(maxsize=64)
def sorting_network(size: int) -> np.ndarray:
    """Return the (comparison, 2) flat positions in a tile that Batcher's merge exchange compares."""
    places = np.arange(size)
    layers = [np.empty((0, 2), np.int64)]
    powers = [1 << power for power in reversed(range(max(size - 1, 0).bit_length()))]
    for bit in powers:
        for distance, side in [(bit, 0), *((power - bit, bit) for power in powers if power > bit)]:
            lower = places[(places & bit == side) & (places + distance < size)]
            layers.append(np.column_stack((lower, lower + distance)))
    return (np.concatenate(layers) * LANES).astype(np.uint32)


def new_tile(places: int, dtype: Any) -> np.ndarray:
    """Return a tile of +∞ that starts on a cache line, so that no load or store straddles two.

    More places of +∞ lie past its end, so that a compiled-in network may sort a smaller tile.
    """
    spare = np.full((places + _USUAL + 1) * LANES, np.inf, dtype)
    skip = -spare.ctypes.data % 64 // spare.itemsize
    return spare[skip : skip + places * LANES].reshape(places, LANES)


@kernel
def fill_tile(values: np.ndarray, first: int, tile: np.ndarray, present: np.ndarray) -> None:
    """Copy sixteen rows from `first` on. Whatever is not finite becomes +∞; `present` counts the rest."""
    places, rows = values.shape
    finite_count = lanes_of(0, np.int32)
    for place in range(places):
        if first + LANES <= rows:
            prefetch(values, place * rows + first + _PREFETCH_ROWS)
            value = load(values, place * rows + first)
        else:
            for lane in range(LANES):
                tile[place, lane] = values[place, min(first + lane, rows - 1)]
            value = load(tile, place * LANES)
        finite = value - value == 0
        store(tile, place * LANES, where(finite, value, np.inf))
        finite_count = finite_count + finite
    store(present, 0, finite_count)


_sort_few, _sort_usual = (unrolled_network(sorting_network(size).tolist()) for size in (_FEW, _USUAL))
_FEW_COMPARISONS, _USUAL_COMPARISONS = (len(sorting_network(size)) for size in (_FEW, _USUAL))


@kernel
def sort_tile(tile: np.ndarray, network: np.ndarray) -> None:
    """Sort each lane of the tile in place."""
    # Places known only at run time cost five times as much: the processor cannot tell which loads must wait.
    if len(network) <= _FEW_COMPARISONS:
        _sort_few(tile)
        return
    if len(network) <= _USUAL_COMPARISONS:
        _sort_usual(tile)
        return
    for comparison in range(len(network)):
        lower, upper = network[comparison, 0], network[comparison, 1]
        one, other = load(tile, lower), load(tile, upper)
        store(tile, lower, smaller(one, other))
        store(tile, upper, larger(other, one))


@kernel
def _member_quantiles(
    members: np.ndarray,
    levels: np.ndarray,
    network: np.ndarray,
    tile: np.ndarray,
    present: np.ndarray,
    quantiles: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for first in range(start, stop, LANES):
        fill_tile(members, first, tile, present)
        sort_tile(tile, network)
        lanes = min(LANES, stop - first)
        if lanes == LANES and present[0] > 0 and bits(load(present, 0) == present[0]) == EVERY_LANE:
            last = present[0] - 1
            for level in range(len(levels)):
                place = int(levels[level] * last)
                below = lanes_of(load(tile, place * LANES), np.float64)
                above = lanes_of(load(tile, min(place + 1, last) * LANES), np.float64)
                quantile = below + (above - below) * (levels[level] * last - place)
                store(quantiles, level * quantiles.shape[1] + first, quantile)
            continue
        for lane in range(lanes):
            last = max(present[lane] - 1, 0)  # with no member, ∞ − ∞ gives the NaN
            for level in range(len(levels)):
                place = int(levels[level] * last)
                low, high = np.float64(tile[place, lane]), np.float64(tile[min(place + 1, last), lane])
                quantiles[level, first + lane] = low + (high - low) * (levels[level] * last - place)
