"""Finds the past days whose lead-up was most like the present, and reads what followed it."""

import numpy as np

from gridbench.kernels.compiling import kernel, summing_kernel

_USUAL_DAYS = 28  # distances are relative to their mean over so many of the latest days
_LEAST_DISTANCE = 0.05  # of that mean; below it, a closer match counts for little more
_LEAST_WEIGHT = 0.2  # of the lead-up, which both days must have for their distance to count


@summing_kernel
def lead_up_distances(
    readings: np.ndarray, cutoffs: np.ndarray, weights: np.ndarray, per_day: int, reach: int
) -> np.ndarray:
    """Return (origin, days back − 1): the log distance between each origin's lead-up and earlier days'.

    `readings` is (slot,), and an origin knows those before its cutoff. `weights` is over the lead-up, oldest
    first, and sums to 1. A distance is a weighted mean absolute difference, and is 0 where it is unknown.
    """
    out = np.empty((len(cutoffs), reach), np.float32)
    for origin in range(len(cutoffs)):
        stop, row = cutoffs[origin], out[origin]
        usual, count = 0.0, 0
        for back in range(reach):
            shift = (back + 1) * per_day
            length = max(min(len(weights), stop - shift), 0)
            now, then = readings[stop - length : stop], readings[max(stop - shift - length, 0) :]
            shares = weights[len(weights) - length :]
            total, seen = np.float32(0), np.float32(0)
            for at in range(length):
                gap = abs(now[at] - then[at])
                total += shares[at] * gap if gap == gap else np.float32(0)
                seen += shares[at] if gap == gap else np.float32(0)
            row[back] = total / seen if seen > _LEAST_WEIGHT else np.nan
            if seen > _LEAST_WEIGHT and count < _USUAL_DAYS:
                usual, count = usual + row[back], count + 1
        for back in range(reach):
            relative = row[back] * count / usual
            row[back] = np.log(relative + _LEAST_DISTANCE) if relative < np.inf else 0
    return out


@kernel
def nearest_days(
    readings: np.ndarray,
    cutoffs: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    day_kinds: np.ndarray,
    mismatches: np.ndarray,
    per_day: int,
    count: int,
) -> np.ndarray:
    """Return (count, origin, lead): the readings at each target's time of day on the cheapest earlier days.

    `targets` is (origin, lead) slots, and `costs` (origin, days back − 1). A day of another kind costs
    `mismatches[target's kind, its kind]` more, where `day_kinds` is (day,). A day is passed over unless the
    origin knew all that is wanted of it, and it has its first wanted reading. NaN fills any shortfall.
    """
    out = np.full((count, *targets.shape), np.nan, np.float32)
    best, shifts = np.empty(count), np.empty(count, np.int64)
    for origin in range(len(targets)):
        slots, start = targets[origin], 0
        while start < len(slots):
            day, stop, last = slots[start] // per_day, start, 0
            while stop < len(slots) and slots[stop] // per_day == day:
                last, stop = max(last, slots[stop]), stop + 1
            found = 0
            for back in range(max((last - cutoffs[origin]) // per_day + 1, 1), min(costs.shape[1], day) + 1):
                cost = costs[origin, back - 1] + mismatches[day_kinds[day], day_kinds[day - back]]
                if (found == count and cost >= best[-1]) or np.isnan(readings[slots[start] - back * per_day]):
                    continue
                found = min(found + 1, count)
                place = found - 1
                while place and best[place - 1] > cost:
                    best[place], shifts[place] = best[place - 1], shifts[place - 1]
                    place -= 1
                best[place], shifts[place] = cost, back * per_day
            for rank in range(found):
                for lead in range(start, stop):
                    out[rank, origin, lead] = readings[slots[lead] - shifts[rank]]
            start = stop
    return out
