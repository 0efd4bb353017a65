"""Running averages by slot (a period of the day, say), as they stood at given moments."""

import numpy as np

from gridbench.kernels.compiling import kernel


@kernel
def slot_averages(
    values: np.ndarray, slots: np.ndarray, slot_count: int, keep: float, prior: float, stops: np.ndarray
) -> np.ndarray:
    """(stop, slot): each slot's weighted mean of values[:stop], for increasing `stops`, skipping NaN.

    A new value multiplies the weights of its slot's older ones by `keep`, so 0 gives the latest. `prior` is
    the weight of an imagined zero; without one, an empty slot is NaN.
    """
    out = np.empty((len(stops), slot_count), np.float32)
    sums, weights = np.zeros(slot_count), np.zeros(slot_count)
    position = 0
    for k in range(len(stops)):
        while position < min(stops[k], len(values)):
            if values[position] == values[position]:
                slot = slots[position]
                sums[slot] = keep * sums[slot] + values[position]
                weights[slot] = keep * weights[slot] + 1
            position += 1
        for slot in range(slot_count):
            out[k, slot] = sums[slot] / (weights[slot] + prior)
    return out
