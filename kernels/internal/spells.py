"""Evidence that a known shape was added to autocorrelated noise for a spell.

The noise is described by a filter: each period is predicted from sums over windows of lags, and what is left,
the innovation, is independent with a known spread. The same filter turns an added spell into its signature:
a jump at each edge and a little of the level between. Shared arguments:

    sums: (position + 1,) the running sum of the shape, from 0, with 0 added where the reading is missing
    windows: (tap, 2) the nearest and the farthest lag of each window
    weights: (phase, tap) each window's coefficient, at position % phases
    innovations, precision: (position,) in standard deviations, and 1 / the deviation; both 0 where missing
"""

import numpy as np

from gridbench.kernels.compiling import inlined, kernel, summing_kernel

TAILS = 4.0  # degrees of freedom of the innovations' Student distribution
SPLIT_PRICE = 1.5  # in log likelihood, for moving an edge by half a period; less would let noise move it


@inlined
def _log_density(innovation: float) -> float:
    return -(TAILS + 1) / 2 * np.log(TAILS + innovation * innovation)


@inlined
def _signature(
    sums: np.ndarray, windows: np.ndarray, weights: np.ndarray, start: int, stop: int, at: int
) -> float:
    """Return the innovation at `at` that the shape alone would cause, if present over [start, stop)."""
    value = sums[at + 1] - sums[at] if at < stop else 0.0
    phase = at % len(weights)
    for tap in range(len(windows)):
        high, low = min(at - windows[tap, 0] + 1, stop), max(at - windows[tap, 1], start)
        if high > low:
            value -= weights[phase, tap] * (sums[high] - sums[low])
    return value


@kernel
def edge_scores(
    sums: np.ndarray,
    windows: np.ndarray,
    weights: np.ndarray,
    innovations: np.ndarray,
    precision: np.ndarray,
    reach: int,
) -> np.ndarray:
    """Return the z-score of a step that begins at each position, judged on the next `reach` periods."""
    size = len(innovations)
    scores = np.zeros(size)
    for start in range(size):
        product, energy = 0.0, 1e-30
        if precision[start] > 0:
            for at in range(start, min(start + reach, size)):
                signature = _signature(sums, windows, weights, start, size, at) * precision[at]
                product += signature * innovations[at]
                energy += signature * signature
        scores[start] = product / np.sqrt(energy)
    return scores


@inlined
def _log_ratio(
    innovations: np.ndarray, signature: np.ndarray, multiple: float, start: int, stop: int
) -> float:
    """Return the log likelihood ratio over [start, stop). A logarithm is slow, so each serves eight terms."""
    total = 0.0
    for first in range(start, stop, 8):
        fitted, plain = 1.0, 1.0
        for at in range(np.uint64(first), np.uint64(min(first + 8, stop))):
            residual = innovations[at] - multiple * signature[at]
            fitted *= TAILS + residual * residual
            plain *= TAILS + innovations[at] * innovations[at]
        total += np.log(fitted / plain)
    return -(TAILS + 1) / 2 * total


@summing_kernel
def weigh_spells(
    sums: np.ndarray,
    windows: np.ndarray,
    weights: np.ndarray,
    innovations: np.ndarray,
    precision: np.ndarray,
    spells: np.ndarray,
    edge: int,
    after: int,
) -> np.ndarray:
    """Fit the shape to each of `spells`, which is (spell, 2) positions [start, stop).

    Returns (spell, 5). The first column is the best multiple of the shape. The others are its log likelihood
    ratio over the first `edge` periods, the rest of the spell, the `edge` periods that follow it, and the
    rest of the `after` periods.
    """
    size = len(innovations)
    out = np.zeros((len(spells), 5))
    signature, settled, memory = np.empty(size), np.empty(size), 0
    for tap in range(len(windows)):
        memory = max(memory, windows[tap, 1])
    for at in range(size):  # the signature of any spell that began more than `memory` periods earlier
        settled[at] = _signature(sums, windows, weights, 0, size, at) * precision[at]
    for spell in range(len(spells)):
        start, stop = spells[spell, 0], spells[spell, 1]
        last = min(stop + after, size)
        for at in range(start, last):
            if start + memory <= at < stop:
                signature[at] = settled[at]
            else:
                signature[at] = _signature(sums, windows, weights, start, stop, at) * precision[at]
        multiple = 0.0
        for attempt in range(3):  # least squares, then reweighted for the heavy tails
            product, energy = 0.0, 1e-30
            for at in range(np.uint64(start), np.uint64(last)):
                residual = innovations[at] - multiple * signature[at]
                weighted = signature[at] / (TAILS + residual * residual) if attempt else signature[at]
                product += weighted * innovations[at]
                energy += weighted * signature[at]
            multiple = product / energy
        out[spell, 0] = multiple
        bounds = start, min(start + edge, stop), stop, min(stop + edge, last), last
        for part in range(4):
            out[spell, part + 1] = _log_ratio(
                innovations, signature, multiple, bounds[part], bounds[part + 1]
            )
        # A switch in mid-period splits its jump. Each edge may move by half a period, at a price.
        for part, corner, inwards in ((1, start, 0.5), (3, stop, -0.5)):
            best = 0.0
            for period, change in ((corner - 1, inwards), (corner, -inwards)):
                if period < 0 or corner == last:
                    continue
                gain = -SPLIT_PRICE
                for at in range(period, min(corner + edge, last)):
                    residual = innovations[at] - multiple * (signature[at] if at >= start else 0.0)
                    pulse = _signature(sums, windows, weights, period, period + 1, at) * precision[at]
                    gain += _log_density(residual - multiple * change * pulse) - _log_density(residual)
                best = max(best, gain)
            out[spell, part] += best
    return out


@kernel
def window_means(values: np.ndarray, first: int, last: int, least: float) -> np.ndarray:
    """Return, for each row i of `values` (row, column), the mean of rows i + first to i + last.

    NaN is skipped, and a mean of fewer than `least` values is NaN.
    """
    size, width = values.shape
    sums, counts, means = np.zeros((size + 1, width)), np.zeros((size + 1, width)), np.empty((size, width))
    for row in range(size):
        for column in range(width):
            known = not np.isnan(values[row, column])
            sums[row + 1, column] = sums[row, column] + (values[row, column] if known else 0.0)
            counts[row + 1, column] = counts[row, column] + known
    for row in range(size):
        low, high = min(max(row + first, 0), size), min(max(row + last + 1, 0), size)
        for column in range(width):
            count = counts[high, column] - counts[low, column]
            means[row, column] = (
                (sums[high, column] - sums[low, column]) / count if count >= least else np.nan
            )
    return means


@kernel
def peaks(scores: np.ndarray, allowed: np.ndarray, reach: int) -> np.ndarray:
    """Return whether each position is allowed, and no score within `reach` of it is higher."""
    found = allowed.copy()
    for at in range(len(scores)):
        if found[at]:
            for other in range(max(at - reach, 0), min(at + reach + 1, len(scores))):
                if scores[other] > scores[at]:
                    found[at] = False
    return found
