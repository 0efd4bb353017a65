"""Pinball losses, and every other sum that scoring needs from quantiles, in float64."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridbench.kernels.arguments import checked, checked_offsets, checked_shares, real_type
from gridbench.kernels.compiling import inlined, kernel, summing_kernel
from gridbench.kernels.threads import in_parallel

UNUSABLE, CROSSED = 1, 2  # the bits of a row's flags
_TILE = 2048  # rows whose actuals stay in the first-level cache while each level passes over them
_PIECE = 8 * _TILE  # rows summed apart from the rest, so that threads cannot change the order of additions
_PIECES_PER_THREAD = 4  # fewer are not worth waking a thread for


class PinballTotals(NamedTuple):
    """What `pinball_totals` returns. The mean loss at each level is losses / rows.

    Attributes:
        losses: (level,) or (group, level) float64 sums.
        rows: () or (group,) int64 counts of the rows that were summed.
    """

    losses: np.ndarray  # (level,) or (group, level) float64
    rows: np.ndarray  # () or (group,) int64: the rows that were summed


def pinball_totals(
    quantiles: ArrayLike,
    actual: ArrayLike,
    levels: ArrayLike,
    offsets: ArrayLike | None = None,
    threads: int | None = None,
) -> PinballTotals:
    """Sum the pinball loss at each level τ: max(τe, (τ − 1)e), where e = actual − quantile.

    Args:
        quantiles: (level, row). A row with any value that is not finite is left out at every level.
        actual: (row,) in the quantiles' unit.
        levels: (level,) from 0 to 1.
        offsets: (group + 1,) to sum by group, where group g is rows offsets[g] to offsets[g + 1].
        threads: How many to use; every core by default.

    Returns:
        The summed losses, and the number of rows in them.
    """
    levels = checked_shares("levels", levels)
    actual = checked("actual", actual, real_type(actual), row=None)
    quantiles = checked("quantiles", quantiles, real_type(quantiles), level=len(levels), row=len(actual))
    if not len(levels):
        raise ValueError("levels is empty; give at least one")
    edges = checked_offsets(offsets, len(actual))

    cuts = np.union1d(edges, np.arange(edges[0], edges[-1], _PIECE))
    pieces = np.zeros((len(cuts) - 1, len(levels) + 1))

    def work(start: int, stop: int) -> None:
        _piece_totals(quantiles, actual, levels, cuts[start : stop + 1], pieces[start:stop])

    in_parallel(work, len(pieces), _PIECES_PER_THREAD, threads)
    totals = np.zeros((len(edges) - 1, len(levels) + 1))
    add_rows(pieces, np.arange(len(pieces)), np.searchsorted(edges, cuts[:-1], "right") - 1, totals)
    if offsets is None:
        totals = totals[0]
    return PinballTotals(totals[..., :-1], totals[..., -1].astype(np.int64))


@inlined
def _is_finite(value: float) -> bool:
    """Replace numba's test, x − x, which the compiler folds to 0 where it may reorder sums."""
    return abs(value) < np.inf


@inlined
def _loss(error: float, level: float) -> float:
    return error * (level - 1 if error <= 0 else level)


@summing_kernel
def _piece_totals(
    quantiles: np.ndarray, actual: np.ndarray, levels: np.ndarray, cuts: np.ndarray, out: np.ndarray
) -> None:
    """Add each level's loss, and then the row count, to `out` (piece, level + 1), between `cuts`."""
    losses = np.empty(len(levels))
    tile = np.empty(_TILE)
    for piece in range(len(cuts) - 1):
        for first in range(cuts[piece], cuts[piece + 1], _TILE):
            # Unsigned indices spare the check for negative ones, which would stop the loops vectorising.
            start, size = np.uint64(first), np.uint64(min(_TILE, cuts[piece + 1] - first))
            for i in range(size):
                tile[i] = actual[start + i]
            usable = True
            for k in range(len(levels)):
                level, total = levels[k], 0.0
                for i in range(size):
                    total += _loss(tile[i] - quantiles[k, start + i], level)
                losses[k] = total
                usable &= _is_finite(total)
            if usable:
                for k in range(len(levels)):
                    out[piece, k] += losses[k]
                out[piece, -1] += size
                continue
            for i in range(size):
                usable = _is_finite(tile[i])
                for k in range(len(levels)):
                    usable &= _is_finite(quantiles[k, start + i])
                if usable:
                    for k in range(len(levels)):
                        out[piece, k] += _loss(tile[i] - quantiles[k, start + i], levels[k])
                    out[piece, -1] += 1


@kernel
def flag_rows(quantiles: np.ndarray, flags: np.ndarray) -> int:
    """Fill flags (row,) uint8 from quantiles (level, row), and return the number of unusable rows."""
    tile = np.empty(_TILE, np.int32)
    unusable = 0
    for first in range(0, len(flags), _TILE):
        start, size = np.uint64(first), np.uint64(min(_TILE, len(flags) - first))
        for i in range(size):
            tile[i] = 0
        for k in range(len(quantiles)):
            below = max(k - 1, 0)
            for i in range(size):
                value = quantiles[k, start + i]
                tile[i] |= UNUSABLE * (not np.isfinite(value)) | CROSSED * (
                    value < quantiles[below, start + i]
                )
        for i in range(size):
            flags[start + i] = tile[i]
            unusable += tile[i] & UNUSABLE
    return unusable


@summing_kernel
def add_quantile_sums(
    quantiles: np.ndarray,  # (level, row), finite in every segment
    flags: np.ndarray,  # (row,)
    actuals: np.ndarray,  # (position,) float64
    segments: np.ndarray,  # (segment, 5) int64: first row, first position, length, cell, series
    levels: np.ndarray,  # (level,)
    bands: np.ndarray,  # (band, 2) int64: the indices of each band's levels
    flat_bands: np.ndarray,  # (series,) whether a band of no width counts towards coverage
    out: np.ndarray,  # (cell, sum)
) -> None:
    """Add each segment of rows to its cell. The sums of a cell are, in order:

    rows, crossed rows, the median's error and squared error; its absolute errors as shares of actuals that
    are not 0, and their count; then for each level its loss and the actuals at or under it;
    then for each band the rows covered, the rows counted and its width.
    """
    count = len(levels)
    for segment in range(len(segments)):
        row, position = np.uint64(segments[segment, 0]), np.uint64(segments[segment, 1])
        size, cell = np.uint64(segments[segment, 2]), segments[segment, 3]
        flat_bands_count = flat_bands[segments[segment, 4]]
        for k in range(count):
            level, loss, under = levels[k], 0.0, 0.0
            for i in range(size):
                error = actuals[position + i] - quantiles[k, row + i]
                loss += _loss(error, level)
                under += 1.0 if error <= 0 else 0.0
            out[cell, 6 + 2 * k] += loss
            out[cell, 7 + 2 * k] += under
            if level == 0.5:
                errors, squares, shares, nonzero = 0.0, 0.0, 0.0, 0.0
                for i in range(size):
                    actual = actuals[position + i]
                    error = actual - quantiles[k, row + i]
                    shares += abs(error) / (abs(actual) if actual != 0 else np.inf)
                    nonzero += 1.0 if actual != 0 else 0.0
                    errors += error
                    squares += error * error
                out[cell, 2] += errors
                out[cell, 3] += squares
                out[cell, 4] += shares
                out[cell, 5] += nonzero

        for band in range(len(bands)):
            lower, upper = bands[band, 0], bands[band, 1]
            covered, counted, width = 0.0, 0.0, 0.0
            for i in range(size):
                low, high = np.float64(quantiles[lower, row + i]), np.float64(quantiles[upper, row + i])
                actual, counts = actuals[position + i], (high != low) | flat_bands_count
                covered += 1.0 if counts & (low <= actual) & (actual <= high) else 0.0
                counted += 1.0 if counts else 0.0
                width += high - low
            out[cell, 6 + 2 * count + 3 * band] += covered
            out[cell, 7 + 2 * count + 3 * band] += counted
            out[cell, 8 + 2 * count + 3 * band] += width

        crossed = 0
        for i in range(size):
            crossed += flags[row + i] == CROSSED
        out[cell, 0] += size
        out[cell, 1] += crossed


@summing_kernel
def add_changes(values: np.ndarray, segments: np.ndarray, lag: int, out: np.ndarray) -> None:
    """Add |values[i] − values[i − lag]| where it is finite, and the count of those, to `out` (cell, 2).

    `segments` is (segment, 3) int64: the first i, which is at least `lag`, the length, and the cell.
    """
    for segment in range(len(segments)):
        now, before = np.uint64(segments[segment, 0]), np.uint64(segments[segment, 0] - lag)
        total, count = 0.0, 0.0
        for i in range(np.uint64(segments[segment, 1])):
            change = abs(values[now + i] - values[before + i])
            total += change if change < np.inf else 0.0
            count += 1.0 if change < np.inf else 0.0
        out[segments[segment, 2], 0] += total
        out[segments[segment, 2], 1] += count


@kernel
def add_rows(values: np.ndarray, sources: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    """Add values[sources[i]] to out[targets[i]], strictly in order. Both arrays are 2-D float64."""
    for i in range(len(sources)):
        source, target = sources[i], targets[i]
        for column in range(values.shape[1]):
            out[target, column] += values[source, column]


@kernel
def member_moments(members: np.ndarray, mean: np.ndarray, variance: np.ndarray, count: np.ndarray) -> None:
    """Fill three (row,) arrays from the finite values of members (member, row). One member has variance 0."""
    for first in range(0, len(mean), _TILE):
        start, size = np.uint64(first), np.uint64(min(_TILE, len(mean) - first))
        for i in range(start, start + size):
            mean[i] = variance[i] = count[i] = 0.0
        for member in range(len(members)):
            for i in range(start, start + size):
                finite = np.isfinite(members[member, i])
                mean[i] += members[member, i] if finite else 0.0
                count[i] += 1.0 if finite else 0.0
        for i in range(start, start + size):
            mean[i] /= count[i]
        for member in range(len(members)):
            for i in range(start, start + size):
                variance[i] += (members[member, i] - mean[i]) ** 2 if np.isfinite(members[member, i]) else 0.0
        for i in range(start, start + size):
            variance[i] /= max(count[i] - 1, 1.0)
