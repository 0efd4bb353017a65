"""The sums behind an operator's decisions: passing a limit, buying flexibility, and each day's extremes.

A `runs` array is int64, and each run begins with the first row of the quantiles, the first index of the
actuals, the length, and the place in `out` to add to.
`limits` is (run,), NaN for none. `signs` is (run,): 1 where the limit bounds the reading from above,
and −1 where it bounds the reading's negative.
"""

import numpy as np

from gridbench.kernels.compiling import inlined, kernel

NEED, PERIODS_IN_NEED, PURCHASES = 0, 1, 2  # the columns of `add_purchases`


@inlined
def _ranked(count: int, rank: int, sign: float) -> np.uint64:
    """Return the index of the level that is `rank` from the lowest, seen from the limit's side."""
    return np.uint64(rank if sign > 0 else count - 1 - rank)


@inlined
def _past_limit(
    quantiles: np.ndarray, row: np.uint64, levels: np.ndarray, sign: float, limit: float, excess: float
) -> tuple[float, float]:
    """Return a row's threshold-weighted loss, summed over the levels, and its chance of passing the limit.

    `excess` is how far the actual passed the limit. The chance is linear between the nearest quantiles on
    either side of the limit.
    """
    count, loss = len(levels), 0.0
    under, below, above = 0, -np.inf, np.inf
    for k in range(np.uint64(count)):
        value, level = sign * quantiles[k, row], levels[k] if sign > 0 else 1 - levels[k]
        passes = value > limit
        error = excess - (value - limit if passes else 0.0)
        loss += error * (level - 1 if error <= 0 else level)
        under += not passes
        above = value if passes & (value < above) else above
        below = value if (not passes) & (value > below) else below
    if under == 0 or under == count:
        return loss, 1.0 if under == 0 else 0.0
    low, high = levels[_ranked(count, under - 1, sign)], levels[_ranked(count, under, sign)]
    low, high = (low, high) if sign > 0 else (1 - low, 1 - high)
    return loss, 1 - low - (high - low) * (limit - below) / (above - below)


@kernel
def add_limit_sums(
    quantiles: np.ndarray,  # (level, row)
    flags: np.ndarray,  # (row,) 0 where the quantiles are in order
    actuals: np.ndarray,
    runs: np.ndarray,
    limits: np.ndarray,
    signs: np.ndarray,
    levels: np.ndarray,
    out: np.ndarray,  # (cell, 5)
) -> None:
    """Add the rows with a limit, threshold-weighted loss, Brier score, exceedances and forecast chances."""
    for run in range(len(runs)):
        row, position, size = np.uint64(runs[run, 0]), np.uint64(runs[run, 1]), np.uint64(runs[run, 2])
        limit, sign, cell = limits[run], signs[run], runs[run, 3]
        if limit != limit:
            continue
        top = _ranked(len(levels), len(levels) - 1, sign)
        losses = brier = exceedances = chances = 0.0
        for i in range(size):
            excess = sign * actuals[position + i] - limit
            if (flags[row + i] == 0) & (excess <= 0) & (sign * quantiles[top, row + i] <= limit):
                continue  # most rows lie wholly under the limit, and add nothing
            loss, chance = _past_limit(quantiles, row + i, levels, sign, limit, max(excess, 0.0))
            exceeded = 1.0 if excess > 0 else 0.0
            losses += loss
            brier += (chance - exceeded) ** 2
            exceedances += exceeded
            chances += chance
        out[cell, 0] += size
        out[cell, 1] += losses
        out[cell, 2] += brier
        out[cell, 3] += exceedances
        out[cell, 4] += chances


@kernel
def highest_chances(
    quantiles: np.ndarray,  # (level, row)
    flags: np.ndarray,  # (row,) 0 where the quantiles are in order
    runs: np.ndarray,
    limits: np.ndarray,
    signs: np.ndarray,
    levels: np.ndarray,
    out: np.ndarray,  # (group,)
) -> None:
    """Raise each group's entry to the highest chance, among its rows, of passing the limit."""
    for run in range(len(runs)):
        limit, sign, group = limits[run], signs[run], runs[run, 3]
        if limit != limit:
            continue
        top = _ranked(len(levels), len(levels) - 1, sign)
        for row in range(np.uint64(runs[run, 0]), np.uint64(runs[run, 0] + runs[run, 2])):
            if (flags[row] != 0) | (sign * quantiles[top, row] > limit):
                out[group] = max(out[group], _past_limit(quantiles, row, levels, sign, limit, 0.0)[1])


@kernel
def add_purchases(
    quantiles: np.ndarray,  # (level, row)
    flags: np.ndarray,  # (row,) 0 where the quantiles are in order
    actuals: np.ndarray,
    runs: np.ndarray,
    limits: np.ndarray,
    signs: np.ndarray,
    sources: np.ndarray,  # (2, candidate, 2) for each sign, positive first: two levels' indices
    weights: np.ndarray,  # (2, candidate, 2) and their weights, which give that candidate's quantile
    out: np.ndarray,  # (cell, 2 + 2 × candidate)
) -> None:
    """Add the power needed beyond the limit and the periods in need, then each candidate's bought and used.

    Candidates are the levels at which flexibility might be bought, and they increase.
    """
    for run in range(len(runs)):
        row, position, size = np.uint64(runs[run, 0]), np.uint64(runs[run, 1]), np.uint64(runs[run, 2])
        limit, sign, cell = limits[run], signs[run], np.uint64(runs[run, 3])
        if limit != limit:
            continue
        side = np.uint64(sign < 0)
        for i in range(size):
            need = max(sign * actuals[position + i] - limit, 0.0)
            out[cell, NEED] += need
            out[cell, PERIODS_IN_NEED] += need > 0
            for candidate in range(sources.shape[1] - 1, -1, -1):
                at = np.uint64(candidate)
                one = weights[side, at, 0] * quantiles[np.uint64(sources[side, at, 0]), row + i]
                other = weights[side, at, 1] * quantiles[np.uint64(sources[side, at, 1]), row + i]
                bought = sign * (one + other) - limit
                if bought > 0:
                    out[cell, np.uint64(PURCHASES + 2 * candidate)] += bought
                    out[cell, np.uint64(PURCHASES + 2 * candidate + 1)] += min(bought, need)
                elif flags[row + i] == 0:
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
