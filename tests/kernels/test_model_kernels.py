"""The kernels behind the models, each beside a slow twin."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridbench.kernels.internal.averages import group_quantiles, slot_averages
from gridbench.kernels.internal.regression import (
    add_entries,
    eliminate,
    gather_system,
    interpolated_sums,
    lower_entries,
    mirror_lower,
    running_grams,
    sparse_gram,
    sparse_products,
    substitute,
)
from gridbench.kernels.internal.similar_days import lead_up_distances, nearest_days
from gridbench.kernels.internal.weather import (
    analogue_days,
    hinge_response,
    interpolate,
    runs_on_grid,
    spread_means,
    trailing_means,
)

generators = st.integers(0, 9999).map(np.random.default_rng)


def holed(rng, shape, dtype=np.float32):
    return np.where(rng.random(shape) < 0.15, np.nan, rng.normal(10, 8, shape)).astype(dtype)


@given(generators)
def test_sparse_gram_equals_the_dense_one(rng):
    columns = (rng.integers(0, 4, (3, 40)) + np.arange(0, 12, 4)[:, None]).astype(np.int16)
    values, weights = holed(rng, columns.shape) * (rng.random(columns.shape) < 0.8), rng.random(40).round(1)
    dense = np.zeros((40, 12))
    dense[np.arange(40), columns] = values
    whole = np.isfinite(dense).all(axis=1)
    expected = dense[whole].T @ (dense[whole] * weights[whole, None])
    np.testing.assert_allclose(sparse_gram(columns, values, weights, 12), expected, atol=1e-9)


@given(generators, st.integers(0, 3))
def test_sparse_products_equal_numpy(rng, summed):
    columns, values = rng.integers(0, 12, (3, 40), np.int16), holed(rng, (3, 40))
    theta = rng.normal(size=12).astype(np.float32)
    products = (values * theta[columns])[:, 5:31]
    expected = np.vstack((products[:summed].sum(axis=0), products[summed:]))
    np.testing.assert_allclose(sparse_products(columns, values, theta, summed, 5, 31), expected, rtol=1e-6)


@given(generators, st.sampled_from([0.0, 0.5, 1.0]), st.sampled_from([0.0, 2.0]))
def test_slot_averages_see_only_what_came_before_each_stop(rng, keep, prior):
    values, slots, stops = holed(rng, 30), rng.integers(0, 3, 30), np.sort(rng.integers(-2, 35, 5))
    found = slot_averages(values, slots, 3, keep, prior, stops)
    for row, stop in enumerate(stops.clip(0)):
        for slot in range(3):
            seen = values[:stop][(slots[:stop] == slot) & np.isfinite(values[:stop])][::-1]
            weights = keep ** np.arange(len(seen))
            expected = seen @ weights / (weights.sum() + prior) if len(seen) or prior else np.nan
            assert found[row, slot] == pytest.approx(expected, rel=1e-5, abs=1e-5, nan_ok=True)


@given(generators)
def test_interpolate_is_linear_but_leaves_long_gaps_and_the_ends(rng):
    stamps, times = np.cumsum(rng.integers(1, 8, 9)), np.arange(-2, 70)
    values = rng.normal(size=(2, 9)).astype(np.float32)
    expected = np.array([np.interp(times, stamps, row, np.nan, np.nan) for row in values])
    for low, high in pairwise(stamps):
        if high - low > 5:
            expected[:, (times > low) & (times < high)] = np.nan
    np.testing.assert_allclose(interpolate(stamps, values, times, 5), expected, atol=1e-5)


@given(generators, st.booleans())
def test_spread_means_follows_the_interpolated_clear_sky_index(rng, smooth):
    edges = np.concatenate(([0], np.cumsum(rng.integers(1, 7, 6))))
    clear, means = (
        rng.uniform(50, 900, edges[-1]).astype(np.float32),
        rng.uniform(1, 600, (2, 6)).astype(np.float32),
    )
    found = spread_means(np.array([edges[:-1], edges[1:]]), means, clear, smooth)
    for row, given_means in zip(found, means, strict=True):
        index = given_means / [part.mean() for part in np.split(clear, edges[1:-1])]
        shape = clear * (
            np.interp(np.arange(edges[-1]) + 0.5, (edges[1:] + edges[:-1]) / 2, index) if smooth else 1
        )
        expected = [
            part * mean / part.mean()
            for part, mean in zip(np.split(shape, edges[1:-1]), given_means, strict=True)
        ]
        np.testing.assert_allclose(row, np.concatenate(expected), rtol=1e-3)


def test_spread_means_keeps_light_that_falls_at_night_and_leaves_gaps():
    means = np.array([[3, np.nan, 0]], np.float32)
    found = spread_means(np.array([[0, 2, 5], [2, 4, 7]]), means, np.zeros(7, np.float32), True)
    np.testing.assert_allclose(found[0], [3, 3, np.nan, np.nan, np.nan, 0, 0], rtol=1e-6)


@given(generators, st.booleans())
def test_hinge_response_sums_hinges_of_trailing_means(rng, whole):
    paths, weights = holed(rng, (2, 3, 14)), rng.normal(size=(3, 20)).astype(np.float32)
    if whole:  # and mild, so that some hinges are never reached
        paths = np.nan_to_num(paths) / 5 + np.float32(rng.uniform(5, 15))
    paths[1, :, :5] = paths[0, :, :5]
    widths, knots, slopes = np.array([1, 6, 6]), np.float32([15, 8, 12]), np.float32([-0.1, -0.1, 0.1])
    past, ahead, firsts = paths[0, :, :5].copy(), paths[..., 5:].copy(), np.sort(rng.integers(0, 12, 3))
    found = hinge_response(past, ahead, widths, knots, slopes, weights, firsts)
    for member, origin, lead in np.ndindex(found.shape):
        expected = 0
        for width, knot, slope, weight in zip(
            widths, knots, slopes, weights[:, firsts[origin] + lead], strict=True
        ):
            recent = paths[member, origin, 6 + lead - width : 6 + lead]
            mean = np.nanmean(recent) if np.isfinite(recent).any() else np.nan
            expected += weight * np.maximum(0, slope * (mean - knot))
        assert found[member, origin, lead] == pytest.approx(expected, abs=1e-4, nan_ok=True)


@given(generators)
def test_trailing_means_skip_gaps(rng):
    paths = holed(rng, (2, 14))
    found = trailing_means(paths, np.array([1, 6]), 9)
    for (at, width), path, lead in product(enumerate((1, 6)), range(2), range(9)):
        recent = paths[path, 6 + lead - width : 6 + lead]
        expected = np.nanmean(recent) if np.isfinite(recent).any() else np.nan
        assert found[at, path, lead] == pytest.approx(expected, abs=1e-4, nan_ok=True)


@given(generators)
def test_analogue_days_are_the_first_whole_ones_repeated(rng):
    table, shifts = holed(rng, (20, 3)), rng.permutation(np.arange(2, 9))
    sources, mean = analogue_days(table, shifts, 4)
    for day in range(20):
        whole = [day - shift for shift in shifts if shift <= day and np.isfinite(table[day - shift]).all()]
        expected = (whole[:4] * 4)[:4] or [-1] * 4
        assert sources[:, day].tolist() == expected
        np.testing.assert_allclose(mean[day], table[expected].mean(axis=0) if whole else np.nan, atol=1e-5)


@given(generators, st.sampled_from([0.01, 1.0, 3.0]))
def test_group_quantiles_interpolate_between_the_middles_of_weights(rng, borrowed):
    values, weights = rng.normal(size=30).astype(np.float32), rng.uniform(0.1, 2, 30).astype(np.float32)
    groups, order, levels = rng.integers(0, 3, 30), np.argsort(values), np.array([0.001, 0.3, 0.5, 0.999])
    found = group_quantiles(values, weights, groups, order, borrowed, levels)
    for group in range(groups.max() + 1):
        shares = (weights * np.where(groups == group, 1, borrowed))[order]
        expected = np.interp(levels * shares.sum(), np.cumsum(shares) - shares / 2, values[order])
        np.testing.assert_allclose(found[:, group], expected, atol=1e-6)


@given(generators, st.booleans())
def test_a_span_of_a_run_is_as_in_the_whole_run(rng, light):
    steps = rng.choice([30, 60], 12)
    stamps, values = 70 + np.cumsum(steps), rng.uniform(1, 600, (2, 12)).astype(np.float32)
    clear = rng.uniform(50, 900, 100 * light).astype(np.float32)
    if light:
        whole = spread_means(np.array([stamps - steps, stamps]) // 10 + 1, values, clear, True)
    else:
        whole = interpolate(stamps, values, np.arange(100) * 10, 60)
    start, length = rng.integers(0, 60), rng.integers(1, 40)
    out = np.full((2, 3 + length), np.nan, np.float32)
    runs_on_grid(stamps[None], steps[None], values[None], np.array([[start, length, 3]]), 10, clear, out)
    np.testing.assert_array_equal(out[:, 3:], whole[:, start : start + length])
    assert np.isnan(out[:, :3]).all()


@given(generators, st.integers(0, 12))
def test_elimination_solves_as_lapack_does(rng, count):
    design = rng.normal(size=(30, 12)) * (rng.random((30, 12)) < rng.uniform(0.03, 0.5))
    gram, moments = np.zeros((12, 12)), rng.normal(size=12)
    add_entries(gram, *lower_entries(design.T @ design + np.eye(12)), 0.5)
    mirror_lower(gram)
    np.testing.assert_allclose(gram, 0.5 * (design.T @ design + np.eye(12)))
    system, expected = gather_system(gram, moments, np.arange(12)), np.linalg.solve(gram, moments)
    theta = np.where(np.arange(12) < count, np.nan, expected)
    eliminate(system, count)
    substitute(system, count, theta)
    np.testing.assert_allclose(theta, expected, atol=1e-10)


def hats(places, knots):
    return (1 - np.abs(places[..., None] - np.arange(knots))).clip(0)


@given(generators)
def test_running_grams_equal_weighted_sums_of_the_rows_so_far(rng):
    start, table, weights = rng.normal(size=(4, 3, 3)), rng.normal(size=(3, 20)), rng.random(20)
    places, stops = 3 * rng.random(20), np.sort(rng.integers(0, 21, 4))
    products = np.einsum("r,rk,ir,jr->rkij", weights, hats(places, 4), table, table)
    expected = [start + products[:stop].sum(axis=0) for stop in stops]
    np.testing.assert_allclose(running_grams(start, table, weights, places, stops), expected, atol=1e-9)


@given(generators)
def test_interpolated_sums_equal_numpy(rng):
    terms, weights = (rng.normal(size=shape).astype(np.float32) for shape in ((3, 2, 9), (2, 4, 3)))
    places = 3 * rng.random((2, 9))
    expected = np.einsum("tol,okt,olk->ol", terms, weights, hats(places, 4))
    np.testing.assert_allclose(interpolated_sums(terms, weights, places), expected, atol=1e-4)


@given(generators)
def test_lead_up_distances_equal_a_slow_twin(rng):
    readings, cutoffs, weights = holed(rng, 160), rng.integers(0, 161, 3), rng.dirichlet(np.ones(6))
    found = lead_up_distances(readings, cutoffs, weights.astype(np.float32), 4, 35)
    padded = np.append(np.full(200, np.nan), readings)
    for row, cutoff in zip(found, cutoffs + 200, strict=True):
        lead_ups = np.array([padded[cutoff - 4 * back - 6 : cutoff - 4 * back] for back in range(36)])
        gaps = np.abs(lead_ups[1:] - lead_ups[0])
        seen = np.isfinite(gaps) @ weights
        known = seen > 0.2
        distances, expected = np.nan_to_num(gaps)[known] @ weights / seen[known], np.zeros(35)
        if known.any():
            expected[known] = np.log(distances / distances[:28].mean() + 0.05)
        np.testing.assert_allclose(row, expected, atol=1e-4)


@given(generators, st.integers(1, 6))
def test_nearest_days_are_the_cheapest_that_each_origin_knew(rng, count):
    readings, cutoffs = holed(rng, 80), rng.integers(0, 60, 3)
    targets = cutoffs[:, None] + 2 + np.arange(9)
    costs, kinds, mismatches = rng.random((3, 10), np.float32), rng.integers(0, 2, 20), rng.random((2, 2))
    found = nearest_days(readings, cutoffs, targets, costs, kinds, mismatches, 4, count)
    for origin, lead in product(range(3), range(9)):
        slot = targets[origin, lead]
        day = slot // 4
        wanted = targets[origin, targets[origin] // 4 == day]
        candidates = [
            (costs[origin, back - 1] + mismatches[kinds[day], kinds[day - back]], readings[slot - 4 * back])
            for back in range(1, min(day, 10) + 1)
            if wanted[-1] - 4 * back < cutoffs[origin] and np.isfinite(readings[wanted[0] - 4 * back])
        ]
        expected = [value for _, value in sorted(candidates)] + [np.nan] * count
        np.testing.assert_array_equal(found[:, origin, lead], expected[:count])
