"""The kernels behind limits, purchases and days, each against a slow twin on seeded arrays."""

import numpy as np
import pytest

from gridbench.kernels.internal.decisions import add_limit_sums, add_purchases, last_claims, summarise_days

LEVELS = np.array([0.05, 0.3, 0.5, 0.6, 0.99])


def arrays(seed):
    """Quantiles, of which a few are crossed; their flags; actuals; and a short run and a long one."""
    random = np.random.default_rng(seed)
    quantiles = np.sort(random.normal(size=(len(LEVELS), 340)), axis=0).round(1)
    quantiles[:, 30:33] = quantiles[::-1, 30:33]
    flags = 2 * (np.diff(quantiles, axis=0) < 0).any(axis=0).astype(np.uint8)
    return (
        quantiles,
        flags,
        random.normal(size=340).round(1),
        np.array([[0, 0, 20, 0, 0], [20, 20, 320, 1, 0]]),
    )


@pytest.mark.parametrize("sign", [1.0, -1.0])
@pytest.mark.parametrize("limit", [-3.5, 0.0, 1.2, 9.0])
def test_limit_sums(sign, limit):
    quantiles, flags, actual, runs = arrays(0)
    out, highest = np.zeros((2, 5)), np.zeros(2)
    add_limit_sums(quantiles, flags, actual, runs, np.full(2, limit), np.full(2, sign), LEVELS, out, highest)
    seen, levels = (quantiles, LEVELS) if sign > 0 else (-quantiles[::-1], 1 - LEVELS[::-1])
    errors, passed = np.maximum(sign * actual, limit) - np.maximum(seen, limit), sign * actual > limit
    loss = (errors * (levels[:, None] - (errors < 0))).sum(axis=0)
    chance = np.array(
        [0 if limit >= row[-1] else 1 - np.interp(limit, row, levels, 0) for row in np.sort(seen.T)]
    )
    rows = np.array([np.ones(340), loss, (chance - passed) ** 2, passed, chance]).T
    np.testing.assert_allclose(out, np.add.reduceat(rows, [0, 20]), atol=1e-10)
    np.testing.assert_allclose(highest, np.maximum.reduceat(chance, [0, 20]), atol=1e-12)


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_purchases(sign):
    quantiles, flags, actual, runs = arrays(1)
    rising = np.array([np.interp(np.linspace(0, 4, 32), np.arange(5), own) for own in np.eye(5)])
    weights, out = np.array([rising, -rising[::-1]]), np.zeros((2, 66))
    add_purchases(quantiles, flags, actual, runs, np.full(2, 0.8), np.full(2, sign), weights, out)
    bought, need = (
        (quantiles.T @ weights[int(sign < 0)] - 0.8).clip(0),
        (sign * actual - 0.8).clip(0)[:, None],
    )
    rows = np.hstack([bought, np.minimum(bought, need), need, need > 0])
    np.testing.assert_allclose(out, np.add.reduceat(rows, [0, 20]), atol=1e-10)


@pytest.mark.parametrize("seed", range(20))
def test_each_index_goes_to_the_last_span_that_holds_it(seed):
    starts, stops = np.random.default_rng(seed).integers(0, 40, (2, 12))  # some are empty
    expected, found = np.full((2, 40), -1)
    for span in range(12):
        expected[starts[span] : stops[span]] = span
    pieces = last_claims(starts, stops, 40)
    for span, start, stop in pieces:
        assert (found[start:stop] == -1).all()
        found[start:stop] = span
    assert (found == expected).all() and pieces.tolist() == sorted(pieces.tolist())


def test_days_take_the_first_of_equal_values_across_their_runs():
    values, out = np.array([1.0, 5, 0, 5, 0, 2, 7, 3]), np.empty((5, 2))
    summarise_days(values, np.array([[0, 100, 3, 0], [3, 110, 2, 0], [5, 120, 1, 1], [6, 130, 2, 1]]), out)
    assert out.T.tolist() == [[5, 101, 0, 102, 11], [7, 130, 2, 120, 12]]
