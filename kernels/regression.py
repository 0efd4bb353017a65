"""Least squares on a design whose rows have few non-zeros."""

import numpy as np

from gridbench.kernels.compiling import kernel


@kernel
def sparse_gram(columns: np.ndarray, values: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """XᵀWX, (size, size) float64. Row r of X holds values[:, r] at columns[:, r], which increase.

    Rows with a NaN or no weight are skipped. Making the target the last column gives XᵀWy as well.
    """
    gram = np.zeros((size, size))
    at, value = np.empty(len(columns), np.uint32), np.empty(len(columns))
    for row in range(len(weights)):
        count, check = 0, 0.0
        for term in range(len(columns)):
            at[count], value[count] = columns[term, row], values[term, row]
            check += value[count]
            count += value[count] != 0
        if weights[row] > 0 and check == check:
            for i in range(count):
                line, weighted = gram[at[i]], weights[row] * value[i]
                for j in range(i + 1):
                    line[at[j]] += weighted * value[j]
    for i in range(size):
        for j in range(i):
            gram[j, i] = gram[i, j]
    return gram
