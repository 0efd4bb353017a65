"""Least squares on a design whose rows have few non-zeros."""

import numpy as np

from gridbench.kernels.compiling import kernel


@kernel
def sparse_gram(columns: np.ndarray, values: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Return XᵀWX, (size, size) float64. Row r of X holds values[:, r] at columns[:, r], which increase.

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
def lower_entries(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower triangle's non-zeros: their (entry, 2) rows and columns, and their values."""
    places, values = np.empty((gram.size, 2), np.uint16), np.empty(gram.size)
    count = 0
    for i in range(len(gram)):
        for j in range(i + 1):
            places[count, 0], places[count, 1], values[count] = i, j, gram[i, j]
            count += gram[i, j] != 0
    return places[:count], values[:count]


@kernel
def add_entries(total: np.ndarray, places: np.ndarray, values: np.ndarray, weight: float) -> None:
    for at in range(len(values)):
        total[places[at, 0], places[at, 1]] += weight * values[at]


@kernel
def mirror_lower(gram: np.ndarray) -> None:
    for i in range(len(gram)):
        for j in range(i):
            gram[j, i] = gram[i, j]


@kernel
def sparse_products(
    columns: np.ndarray, values: np.ndarray, theta: np.ndarray, summed: int, start: int, stop: int
) -> np.ndarray:
    """Return (term, position) values × θ[columns] over [start, stop), with the first `summed` terms added."""
    out = np.zeros((1 + len(columns) - summed, stop - start), np.float32)
    for term in range(len(columns)):
        at, value, line = columns[term, start:stop], values[term, start:stop], out[max(term - summed + 1, 0)]
        for i in range(stop - start):
            line[i] += value[i] * theta[np.uint32(at[i])]
    return out


@kernel
def eliminate(system: np.ndarray, count: int) -> None:
    """Gaussian elimination of a positive definite system's first `count` unknowns, in place, skipping zeros.

    system is [G m], (size, size + 1), of which the upper triangle is read and kept up to date.
    """
    size = len(system)
    used, factors = np.zeros(size + 4, np.uint32), np.zeros(size + 4)
    # A line takes all of its updates at once, four at a time, so that it stays in the nearest cache.
    for i in range(size):
        found = 0
        for k in range(min(i, count)):
            if system[k, i] != 0:
                used[found], factors[found] = k, system[k, i] / system[k, k]
                found += 1
        for spare in range(found, found + 3):
            used[spare], factors[spare] = used[0], 0
        line = system[i, i:]
        for at in range(0, found, 4):
            a, b = system[used[at], i:], system[used[at + 1], i:]
            c, d = system[used[at + 2], i:], system[used[at + 3], i:]
            of_a, of_b, of_c, of_d = factors[at], factors[at + 1], factors[at + 2], factors[at + 3]
            for j in range(len(line)):
                line[j] -= (of_a * a[j] + of_b * b[j]) + (of_c * c[j] + of_d * d[j])


@kernel
def substitute(system: np.ndarray, count: int, theta: np.ndarray) -> None:
    """Fill theta[:count] from an eliminated system, given the rest of theta."""
    size = len(system)
    for k in range(count - 1, -1, -1):
        rest = system[k, size]
        for j in range(k + 1, size):
            rest -= system[k, j] * theta[j]
        theta[k] = rest / system[k, k]


@kernel
def gather_system(gram: np.ndarray, moments: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return [G m] for the unknowns in `order`, as `eliminate` takes it. Its lower triangle is unset."""
    system = np.empty((len(order), len(order) + 1))
    for i in range(len(order)):
        line, given = system[i], gram[order[i]]
        for j in range(i, len(order)):
            line[j] = given[np.uint64(order[j])]
        line[len(order)] = moments[order[i]]
    return system


@kernel
def pivot_non_negative(gram: np.ndarray, moments: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Minimise θᵀGθ − 2θᵀm over θ ≥ 0, by block principal pivoting (Júdice and Pires) from a guess."""
    size, tolerance = len(moments), 0.0
    for moment in moments:
        tolerance = max(tolerance, 1e-11 * abs(moment))
    theta, solved, chosen = np.zeros(size), np.zeros(size), np.empty(size, np.int64)
    fewest, chances = size + 1, 3
    for _ in range(20 * size + 1):
        count = 0
        for i in range(size):
            chosen[count], theta[i] = i, 0
            count += positive[i]
        system = gather_system(gram, moments, chosen[:count])
        eliminate(system, len(system))
        substitute(system, len(system), solved)
        for at in range(count):
            theta[chosen[at]] = solved[at]
        count = 0
        for i in range(size):
            slope = -moments[i]
            for j in range(0 if positive[i] else size):
                slope += gram[i, j] * theta[j]
            chosen[count] = i
            count += theta[i] < 0 if positive[i] else slope < -tolerance
        if not count:
            return theta
        fewest, chances = (count, 3) if count < fewest else (fewest, chances - 1)
        # Swapping whole blocks can cycle; swapping one column cannot.
        for at in range(0 if chances >= 0 else count - 1, count):
            positive[chosen[at]] = not positive[chosen[at]]
    raise ArithmeticError("bounded least squares did not converge")


@kernel
def running_grams(
    start: np.ndarray, table: np.ndarray, weights: np.ndarray, places: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    """Return (stop, knot, term, term): `start`, plus the weighted outer products of table[:, :stop].

    `table` is (term, row), and `stops` increase. Each row's weight is shared between the knots on either side
    of its place among them, which must be under the last.
    """
    out, grams, row = np.empty((len(stops), *start.shape)), start.copy(), 0
    values = np.empty(len(table))
    for at in range(len(stops)):
        while row < stops[at]:
            for i in range(len(values)):
                values[i] = table[i, row]
            knot = int(places[row])
            above = weights[row] * (places[row] - knot)
            for side, share in ((knot, weights[row] - above), (knot + 1, above)):
                for i in range(len(values)):
                    for j in range(len(values)):
                        grams[side, i, j] += share * values[i] * values[j]
            row += 1
        out[at] = grams
    return out


@kernel
def interpolated_sums(terms: np.ndarray, weights: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return (origin, lead): the sum of (term, origin, lead) terms, weighted as at each row's place.

    `weights` is (origin, knot, term), and is linear between knots. `places` must be under the last knot.
    """
    out = np.empty(places.shape, np.float32)
    for origin in range(places.shape[0]):
        for lead in range(places.shape[1]):
            knot = int(places[origin, lead])
            below, above = np.float32(0), np.float32(0)
            for term in range(len(terms)):
                below += weights[origin, knot, term] * terms[term, origin, lead]
                above += weights[origin, knot + 1, term] * terms[term, origin, lead]
            out[origin, lead] = below + (places[origin, lead] - knot) * (above - below)
    return out
