"""Putting the rows of a table in order."""

import numpy as np

from gridbench.kernels.compiling import kernel

_TILE = 256  # rows that stay in the first-level cache while each column is taken from them


@kernel
def take_rows(values: np.ndarray, order: np.ndarray, out: np.ndarray) -> None:
    """Set out[:, i] = values[:, order[i]]. Both are (column, row), and `values` may have any strides."""
    for first in range(0, len(order), _TILE):
        start, stop = np.uint64(first), np.uint64(min(first + _TILE, len(order)))
        for column in range(len(out)):
            for i in range(start, stop):
                out[column, i] = values[column, np.uint64(order[i])]


@kernel
def put_rows(values: np.ndarray, places: np.ndarray, out: np.ndarray, first: int) -> None:
    """Set out[places[i], first + column] = values[column, i], where `out` is (row, column)."""
    for i in range(len(places)):
        place = np.uint64(places[i])
        for column in range(len(values)):
            out[place, np.uint64(first + column)] = values[column, i]


@kernel
def sorted_places(keys: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return where a stable sort by key puts each row, given the first place of each key."""
    free, places = starts.copy(), np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        key = np.uint64(keys[i])
        places[i] = free[key]
        free[key] += 1
    return places
