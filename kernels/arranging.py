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
