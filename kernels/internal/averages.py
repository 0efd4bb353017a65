"""Weighted summaries by group: running averages by slot (a period of the day, say), and quantiles."""

import numpy as np

from gridbench.kernels.compiling import kernel


@kernel
def slot_averages(
    values: np.ndarray, slots: np.ndarray, slot_count: int, decay: float, prior: float, stops: np.ndarray
) -> np.ndarray:
    """Return (stop, slot): each slot's exponentially weighted mean of values[:stop], skipping NaN.

    `values` and `slots` are (period,), and `stops` must increase. A new value multiplies the weights of its
    slot's older ones by `decay`, so 0 gives the latest. `prior` is the weight of an imagined zero; without
    one, an empty slot is NaN.
    """
    out = np.empty((len(stops), slot_count), np.float32)
    sums, weights = np.zeros(slot_count), np.zeros(slot_count)
    position = 0
    for k in range(len(stops)):
        while position < min(stops[k], len(values)):
            if values[position] == values[position]:
                slot = slots[position]
                sums[slot] = decay * sums[slot] + values[position]
                weights[slot] = decay * weights[slot] + 1
            position += 1
        for slot in range(slot_count):
            out[k, slot] = sums[slot] / (weights[slot] + prior)
    return out


@kernel
def group_quantiles(
    values: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    order: np.ndarray,
    borrowed: float,
    levels: np.ndarray,
) -> np.ndarray:
    """Return (level, group) weighted quantiles. Other groups' values count at `borrowed` of their weight.

    The first four arrays are (value,), and `order` sorts the values. Levels must increase. Each value stands
    at the middle of its weight.
    """
    ordered, shares, group_of = np.empty(len(order)), np.empty(len(order)), np.empty(len(order), np.int64)
    count = 0
    for i in range(len(order)):
        ordered[i], shares[i], group_of[i] = values[order[i]], weights[order[i]], groups[order[i]]
        count = max(count, group_of[i] + 1)
    totals, whole = np.zeros(count), 0.0
    for i in range(len(order)):
        totals[group_of[i]] += shares[i]
        whole += shares[i]
    out, scale = np.empty((len(levels), count)), np.array([borrowed, 1.0])
    for group in range(count):
        total = totals[group] + borrowed * (whole - totals[group])
        i, under, middle, before = -1, 0.0, -np.inf, -np.inf
        for level in range(len(levels)):
            rank = levels[level] * total
            while middle < rank and i + 1 < len(order):
                i += 1
                share = shares[i] * scale[int(group_of[i] == group)]
                before, middle = middle, under + share / 2
                under += share
            out[level, group] = ordered[i]
            if i > 0 and middle > rank:
                out[level, group] -= (middle - rank) / (middle - before) * (ordered[i] - ordered[i - 1])
    return out
