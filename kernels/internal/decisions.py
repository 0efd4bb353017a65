"""The sums behind an operator's decisions: passing a limit, buying flexibility, and each day's extremes.

A `runs` array is int64, and each run begins with the first row of the quantiles, the first index of the
actuals, the length, and the place in `out` to add to.
`limits` is (run,), NaN for none. `signs` is (run,): 1 where the limit bounds the reading from above,
and −1 where it bounds the reading's negative.
"""

import numpy as np

from gridbench.kernels.compiling import kernel, summing_kernel
from gridbench.kernels.lanes import LANES, bits, lanes_of, larger, load, prefetch, smaller, store

_TILE = 256  # rows that each level passes over at once


@summing_kernel
def add_limit_sums(
    quantiles: np.ndarray,  # (level, row)
    flags: np.ndarray,  # (row,) 0 where the quantiles are in order
    actuals: np.ndarray,
    runs: np.ndarray,
    limits: np.ndarray,
    signs: np.ndarray,
    levels: np.ndarray,
    out: np.ndarray,  # (cell, 5)
    highest: np.ndarray,  # (cell,), or empty if it is not wanted
) -> None:
    """Add the rows with a limit, threshold-weighted loss, Brier score, exceedances and forecast chances.

    A row's chance of passing the limit is linear between the nearest quantiles on either side of it. Each
    cell's entry of `highest` is raised to the highest chance among its rows.
    """
    count = len(levels)
    # For each row: how far the actual and the nearest quantiles lie past the limit, and the chances at those.
    excess, below, above = np.empty(_TILE), np.empty(_TILE), np.empty(_TILE)
    low, high = np.empty(_TILE), np.empty(_TILE)
    passes = np.empty(_TILE, np.int64)
    for run in range(len(runs)):
        limit, sign, cell = limits[run], signs[run], runs[run, 3]
        for first in range(0, runs[run, 2] if limit == limit else 0, _TILE):
            row, position = np.uint64(runs[run, 0] + first), np.uint64(runs[run, 1] + first)
            size, top = np.uint64(min(_TILE, runs[run, 2] - first)), np.uint64(count - 1 if sign > 0 else 0)
            crossed = passing = 0
            for i in range(size):
                crossed |= flags[row + i]
                passing += (sign * quantiles[top, row + i] > limit) | (sign * actuals[position + i] > limit)
            out[cell, 0] += size
            if not passing and not crossed:
                continue  # most runs lie wholly under the limit, and add nothing
            loss = excesses = 0.0
            for i in range(size):
                over = sign * actuals[position + i] - limit
                excess[i] = over if over > 0 else 0.0
                below[i], above[i], passes[i] = -np.inf, np.inf, 0
                excesses += excess[i]
            for rank in range(count):  # from the level furthest toward the limit
                k = np.uint64(count - 1 - rank if sign > 0 else rank)
                level = levels[k] if sign > 0 else 1 - levels[k]
                if not passing and not crossed:  # the rest are all under the limit, and count as it
                    loss += level * excesses
                    continue
                passing = 0
                for i in range(size):
                    over = sign * quantiles[k, row + i] - limit
                    error = excess[i] - (over if over > 0 else 0.0)
                    loss += error * (level - 1 if error <= 0 else level)
                    above[i] = over if (over > 0) & (over < above[i]) else above[i]
                    below[i] = over if (over <= 0) & (over > below[i]) else below[i]
                    passes[i] += over > 0
                    passing += over > 0
            out[cell, 1] += loss
            for i in range(size):
                inner, outer = min(passes[i], count - 1), max(passes[i] - 1, 0)
                low[i] = 1 - levels[np.uint64(count - 1 - inner)] if sign > 0 else levels[np.uint64(inner)]
                high[i] = 1 - levels[np.uint64(count - 1 - outer)] if sign > 0 else levels[np.uint64(outer)]
            brier = exceedances = chances = 0.0
            for i in range(size):
                chance = low[i] + (low[i] - high[i]) * below[i] / (above[i] - below[i])
                chance = 0.0 if passes[i] == 0 else 1.0 if passes[i] == count else chance
                exceeded = 1.0 if excess[i] > 0 else 0.0
                brier += (chance - exceeded) ** 2
                exceedances += exceeded
                chances += chance
                low[i] = chance
            out[cell, 2] += brier
            out[cell, 3] += exceedances
            out[cell, 4] += chances
            for i in range(size if len(highest) else 0):
                highest[cell] = max(highest[cell], low[i])


@kernel
def add_purchases(
    quantiles: np.ndarray,  # (level, row)
    flags: np.ndarray,  # (row,) 0 where the quantiles are in order
    actuals: np.ndarray,
    runs: np.ndarray,
    limits: np.ndarray,
    signs: np.ndarray,
    weights: np.ndarray,  # (2, level, candidate) for each sign, positive first, of sign × each one's quantile
    out: np.ndarray,  # (cell, 2 × candidate + 2)
) -> None:
    """Add the power that each candidate bought, then used, and then the need and the periods that had one.

    Candidates are the levels at which flexibility might be bought. They increase, and fill whole vectors.
    """
    count, candidates = weights.shape[1:]
    drawn_on = np.zeros((2, candidates // LANES, 2), np.int64)  # by vector, the span of levels with a weight
    for side, vector in np.ndindex(2, candidates // LANES):
        drawn_on[side, vector, 0] = count
        for k, lane in np.ndindex(count, LANES):
            if weights[side, k, vector * LANES + lane]:
                drawn_on[side, vector, 0], drawn_on[side, vector, 1] = (
                    min(drawn_on[side, vector, 0], k),
                    k + 1,
                )
    for run in range(len(runs)):
        row, position, size = np.uint64(runs[run, 0]), np.uint64(runs[run, 1]), np.uint64(runs[run, 2])
        limit, sign, cell, side = limits[run], signs[run], runs[run, 3], int(signs[run] < 0)
        ahead = min(run + 2, len(runs) - 1)  # these rows are scattered, so the processor cannot foresee them
        for k in range(count):
            for first in range(runs[ahead, 0], runs[ahead, 0] + runs[ahead, 2] + LANES - 1, LANES):
                prefetch(quantiles, k * quantiles.shape[1] + first)
        crossed, needs, periods = 0, 0.0, 0.0
        for i in range(size):
            need = max(sign * actuals[position + i] - limit, 0.0)
            crossed, needs, periods = crossed | flags[row + i], needs + need, periods + (need > 0)
        out[cell, -2] += needs
        out[cell, -1] += periods
        for vector in range(candidates // LANES - 1, -1, -1):
            bought = used = lanes_of(0, np.float64)
            lowest, stop = drawn_on[side, vector, 0], drawn_on[side, vector, 1]
            for i in range(size):
                level = lanes_of(0, np.float64)
                for k in range(lowest, stop):
                    weight = load(weights, (side * count + k) * candidates + vector * LANES)
                    level = level + weight * quantiles[np.uint64(k), row + i]
                over = larger(level - limit, 0)
                bought, used = (
                    bought + over,
                    used + smaller(over, max(sign * actuals[position + i] - limit, 0.0)),
                )
            at = cell * out.shape[1] + vector * LANES
            store(out, at, load(out, at) + bought)
            store(out, at + candidates, load(out, at + candidates) + used)
            if not bits(bought > 0) & 1 and not crossed:
                break  # the lower candidates buy nothing either


@kernel
def last_claims(starts: np.ndarray, stops: np.ndarray, size: int) -> np.ndarray:
    """Give each index under `size` to the last of the spans that holds it.

    Returns (piece, 3) int64, in the spans' order: the span, and the start and stop of a piece that it keeps.
    """
    taken = np.zeros(size, np.bool_)
    pieces = np.empty((2 * len(starts), 3), np.int64)  # each starts where some span starts or stops
    place = len(pieces)
    for span in range(len(starts) - 1, -1, -1):
        index = stops[span]
        while index > starts[span]:
            while index > starts[span] and taken[np.uint64(index - 1)]:
                index -= 1
            stop = index
            while index > starts[span] and not taken[np.uint64(index - 1)]:
                index -= 1
                taken[np.uint64(index)] = True
            if index < stop:
                place -= 1
                pieces[place, 0], pieces[place, 1], pieces[place, 2] = span, index, stop
    return pieces[place:]


@kernel
def summarise_days(values: np.ndarray, runs: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (5, day): the highest value and its position, the lowest and its position, and the sum.

    `runs` is (run, 4) int64, in order of day: the first index of `values`, its position, the length and the
    day. Of equal values, the first counts.
    """
    out[0], out[2], out[4] = -np.inf, np.inf, 0.0
    for run in range(len(runs)):
        start, day = np.uint64(runs[run, 0]), runs[run, 3]
        highest, lowest, total = out[0, day], out[2, day], 0.0
        at_highest = at_lowest = -1
        for i in range(runs[run, 2]):
            value = np.float64(values[start + np.uint64(i)])
            at_highest, at_lowest = i if value > highest else at_highest, i if value < lowest else at_lowest
            highest, lowest = value if value > highest else highest, value if value < lowest else lowest
            total += value
        if at_highest >= 0:
            out[0, day], out[1, day] = highest, runs[run, 1] + at_highest
        if at_lowest >= 0:
            out[2, day], out[3, day] = lowest, runs[run, 1] + at_lowest
        out[4, day] += total
