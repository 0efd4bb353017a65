"""The fair continuous ranked probability score of an ensemble."""

import numpy as np
from numpy.typing import ArrayLike

from gridbench.kernels.arguments import checked, real_type
from gridbench.kernels.compiling import kernel
from gridbench.kernels.lanes import LANES, lanes_of, larger, load, store, where
from gridbench.kernels.sorting import ROWS_PER_THREAD, fill_tile, new_tile, sort_tile, sorting_network
from gridbench.kernels.threads import in_parallel


def fair_crps(members: ArrayLike, actual: ArrayLike, threads: int | None = None) -> np.ndarray:
    """Return each row's fair CRPS, whose expectation does not depend on the size of the ensemble.

    For n members x and an actual y it is Σᵢ|xᵢ − y| / n − ΣᵢΣⱼ|xᵢ − xⱼ| / (2n(n − 1)).

    Args:
        members: (member, row). Those that are not finite are left out, and one alone scores |x − y|.
        actual: (row,) in the members' unit.
        threads: How many to use; every core by default.

    Returns:
        (row,) float64, with NaN where there is no member or no finite actual.
    """
    values = checked("members", members, real_type(members), member=None, row=None)
    count, rows = values.shape
    padded = -(-rows // LANES) * LANES
    # Each tile's scores replace its actuals, which saves an array and leaves no ragged end.
    scores = np.zeros(padded)
    scores[:rows] = checked("actual", actual, real_type(actual), row=rows)
    network = sorting_network(count)

    def work(start: int, stop: int) -> None:
        tile, present = new_tile(count + 1, values.dtype), np.empty(LANES, np.int32)
        _fair_crps(values, network, tile, present, scores, start, stop)

    in_parallel(work, rows, ROWS_PER_THREAD, threads)
    return scores[:rows]


@kernel
def _fair_crps(
    members: np.ndarray,
    network: np.ndarray,
    tile: np.ndarray,
    present: np.ndarray,
    scores: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """With errors e sorted, the score is 2·Σ eᵢ·([eᵢ > 0]·(n − 1) − i) / (n(n − 1)), i counted from 0."""
    for first in range(start, stop, LANES):
        fill_tile(members, first, tile, present)
        sort_tile(tile, network)
        actual = load(scores, first)
        count = lanes_of(load(present, 0), np.float64)
        others = larger(count - 1, 1)
        total = lanes_of(0, np.float64)
        for place in range(len(members)):
            error = lanes_of(load(tile, place * LANES), np.float64) - actual
            total = total + where(error < np.inf, error, 0) * (where(error > 0, others, 0) - place)
        error = lanes_of(load(tile, 0), np.float64) - actual
        score = where(count == 1, larger(error, error * -1), total * 2 / (count * others))
        store(scores, first, where(actual - actual == 0, score, np.nan))
