from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gridbench.engine.core.levels import normal_quantiles
from gridbench.engine.stages.fold import size_quantiles
from gridbench.kernels.internal.folding import folded_quantiles, likeliest_signs
from tests.fleets import LEVELS

seeds = given(st.integers(0, 10_000))
quick = settings(max_examples=25, deadline=None, derandomize=True)


def slow_signs(sizes, expected, spread):
    def cost(signs):
        errors = np.array(signs) * sizes - expected
        return np.log1p(((errors - 0.8 * np.append(0, errors[:-1])) / spread) ** 2 / 4).sum()

    return min(product((1, -1), repeat=len(sizes)), key=cost)


@quick
@seeds
def test_signs_are_the_best_of_every_path_and_later_ones_use_no_future(seed):
    random = np.random.default_rng(seed)
    sizes, expected, spread = random.random(7), random.normal(0, 0.5, 7), random.uniform(0.1, 0.4, 7)
    whole = likeliest_signs(sizes, expected, spread, 0.8, 4)
    assert tuple(whole[:4]) == slow_signs(sizes[:4], expected[:4], spread[:4])
    assert list(whole[4:]) == [slow_signs(sizes[:n], expected[:n], spread[:n])[-1] for n in (5, 6, 7)]


def test_gaps_and_darkness_are_imports():
    sizes, spread = np.array([1, np.nan, 1, 1, np.inf]), np.array([0.1, 0.1, 0.1, 0, 0.1])
    assert likeliest_signs(sizes, -np.ones(5), spread, 0.0, 5).tolist() == [-1, 1, -1, 1, 1]


@quick
@seeds
def test_folded_quantiles_equal_those_of_a_fine_sample(seed):
    random = np.random.default_rng(seed)
    knots = np.sort(random.normal(random.normal(0, 2), 1, 7)).astype(np.float32)
    shares = np.array([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])
    sample = np.abs(np.interp(np.linspace(0, 1, 40_001), shares, knots))
    found = folded_quantiles(knots[:, None].copy(), shares)[:, 0]
    np.testing.assert_allclose(found, np.quantile(sample, shares[1:-1]), atol=2e-3)


def test_sizes_of_a_centred_normal_a_certain_export_and_a_missing_row():
    normal = normal_quantiles(LEVELS)
    found = size_quantiles(np.stack((normal, 0 * normal - 2, np.nan * normal), 1).astype(np.float32), LEVELS)
    np.testing.assert_allclose(found[:, 0], normal_quantiles((1 + LEVELS) / 2), rtol=0.12, atol=0.02)
    assert (found[:, 1] == 2).all() and np.isnan(found[:, 2]).all()
