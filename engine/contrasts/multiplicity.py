"""Allowances for the number of comparisons. Each gives the bar that a two-sided p-value must not exceed."""

import numpy as np

ERROR_RATE = 0.05


def false_discovery_bars(p_values: np.ndarray, better: np.ndarray) -> np.ndarray:
    """Return Benjamini and Hochberg's bar for each of (family, line) p-values. NaN is no test.

    Gains and losses are each tested on their own side, so that a fleet full of real losses does not excuse a
    few false gains. `better` says which each line is.
    """
    tests = np.isfinite(p_values).sum(axis=1, keepdims=True).clip(1)
    steps = np.arange(1, p_values.shape[1] + 1)
    bars = []
    for side in (better, ~better):
        passed = np.sort(np.where(side, p_values / 2, np.nan), axis=1) <= ERROR_RATE * steps / tests
        discoveries = (passed * steps).max(axis=1, keepdims=True, initial=0)
        bars.append(2 * ERROR_RATE * (discoveries + 1) / tests)  # no other p-value is under the next step
    return np.where(better, *bars).clip(max=ERROR_RATE)


def hochberg_bar(p_values: np.ndarray) -> float:
    """Return Hochberg's bar, which limits the chance of any false verdict. NaN is no test."""
    ordered = np.sort(p_values[np.isfinite(p_values)])
    bars = ERROR_RATE / np.arange(len(ordered), 0, -1)
    return float(bars[ordered <= bars].max(initial=ERROR_RATE / max(len(ordered), 1)))


def all_pairs_bar(arms: np.ndarray) -> np.ndarray:
    """Return Bonferroni's bar for every pair among this many arms."""
    return ERROR_RATE / np.maximum(arms * (arms - 1) / 2, 1)


def confidence_set(worse: np.ndarray) -> np.ndarray:
    """Return the (line, arm) mask of a model confidence set: the arms that cannot be told from the best.

    `worse` is (line, arm, rival): the pair's p-value where the arm scored worse, and otherwise 1. While
    Simes's test over their pairs finds that the remaining arms differ, the most clearly beaten is dropped.
    """
    worse, kept = worse.copy(), np.ones(worse.shape[:2], bool)
    lines = np.arange(len(worse))
    for count in range(worse.shape[1], 1, -1):
        pairs = count * (count - 1) // 2
        ordered = np.sort(worse[lines].reshape(len(lines), worse.shape[1] ** 2), axis=1)[:, :pairs]
        lines = lines[(ordered <= ERROR_RATE * np.arange(1, pairs + 1) / pairs).any(axis=1)]
        beaten = worse[lines].min(axis=2).argmin(axis=1)
        kept[lines, beaten], worse[lines, beaten], worse[lines, :, beaten] = False, 1, 1
    return kept
