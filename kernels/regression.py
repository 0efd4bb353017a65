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
    mirror_lower(gram)
    return gram


@kernel
def add_lower(total: np.ndarray, gram: np.ndarray, weight: float) -> None:
    """total += weight × gram, in the lower triangle alone: adding Gram matrices is bound by memory."""
    for i in range(len(total)):
        line, given = total[i], gram[i]
        for j in range(i + 1):
            line[j] += weight * given[j]


@kernel
def mirror_lower(gram: np.ndarray) -> None:
    for i in range(len(gram)):
        for j in range(i):
            gram[j, i] = gram[i, j]


@kernel
def eliminate(system: np.ndarray, count: int) -> None:
    """Gaussian elimination of a positive definite system's first `count` unknowns, in place, skipping zeros.

    system is [G m], (size, size + 1), of which the upper triangle is read and kept up to date.
    """
    size = len(system)
    used = np.empty(size + 1, np.uint32)
    for k in range(count):
        pivot, found = system[k], 0
        for j in range(k + 1, size + 1):
            used[found] = j
            found += pivot[j] != 0
        for a in range(found):
            i = used[a]
            if i == size:
                break
            factor = pivot[i] / pivot[k]
            if 4 * found > size - k:
                line, rest = system[i, i:], pivot[i:]
                for j in range(len(line)):
                    line[j] -= factor * rest[j]
            else:
                line = system[i]
                for b in range(a, found):
                    line[used[b]] -= factor * pivot[used[b]]


@kernel
def substitute(system: np.ndarray, count: int, theta: np.ndarray) -> None:
    """Fill theta[:count] from an eliminated system, given the rest of theta."""
    size = len(system)
    for k in range(count - 1, -1, -1):
        rest = system[k, size]
        for j in range(k + 1, size):
            rest -= system[k, j] * theta[j]
        theta[k] = rest / system[k, k]
