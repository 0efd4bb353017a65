import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, stats

from bench.coverage import TUNING, coverage, supported_share
from gridbench.engine.contrasts.intervals import estimate
from gridbench.engine.core.student import t_limit

METHODS = ("robust", "t", "percentile")
QUICK = (TUNING[0], TUNING[2], TUNING[4], TUNING[16])


def blocks_of(seed, blocks):
    random = np.random.default_rng(seed)
    counts = random.integers(60, 100, (3, blocks)).astype(float)
    return counts * random.gamma(2, size=counts.shape), counts


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 5, 11, 30, 51, 400])
@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.975, 0.9999])
def test_t_limits_agree_with_scipy(confidence, freedom):
    assert t_limit(confidence, freedom) == pytest.approx(stats.t.ppf(0.5 + confidence / 2, freedom), rel=1e-9)


def test_t_is_the_textbook_interval_over_block_means():
    sums, counts = blocks_of(0, 9)
    found, expected = estimate(sums, counts, 0.9, "t"), stats.ttest_1samp(sums / counts, 0, axis=1)
    assert np.allclose([found.low, found.high], expected.confidence_interval(0.9))
    assert np.allclose(found.value, sums.sum(axis=1) / counts.sum(axis=1))


def test_percentile_limits_agree_with_plain_resampling():
    sums, counts = blocks_of(1, 12)
    drawn = np.random.default_rng(0).integers(0, 12, (50_000, 12))
    expected = np.quantile(sums[:, drawn].sum(axis=2) / counts[:, drawn].sum(axis=2), [0.025, 0.975], axis=1)
    found = estimate(sums, counts, 0.95, "percentile")
    assert np.allclose([found.low, found.high], expected, rtol=0.02)


@pytest.mark.parametrize(("blocks", "waves"), [(4, 1), (6, 2), (12, 5), (27, 9), (52, 13)])
def test_the_default_is_its_formula_when_blocks_are_equal(blocks, waves):
    means = np.random.default_rng(blocks).gamma(2, size=blocks)
    error = np.sqrt(np.mean(fft.dct(means, norm="ortho")[1 : waves + 1] ** 2) / blocks)
    z = stats.t.ppf(0.975, 100)
    lean = 4 * z**2 * stats.skew(means) / blocks**1.25
    stretch = 1 + 2 * (z - 2.25) / blocks + np.clip([-lean, lean], 0, 1.5)
    found = estimate(7 * means[None], np.full((1, blocks), 7))
    assert np.allclose(
        [*found.low, *found.high], means.mean() + stats.t.ppf(0.975, waves) * error * stretch * [-1, 1]
    )


@given(st.integers(0, 1000), st.integers(5, 30), st.integers(2, 500), st.sampled_from(METHODS))
def test_copying_every_row_changes_nothing(seed, blocks, copies, method):
    sums, counts = blocks_of(seed, blocks)
    once, copied = (estimate(k * sums, k * counts, 0.95, method, replicates=200) for k in (1, copies))
    assert np.allclose([once.low, once.high], [copied.low, copied.high])


@given(st.integers(0, 1000), st.integers(5, 30), st.sampled_from(METHODS[:2]))
def test_swapping_the_arms_mirrors_it_and_empty_blocks_do_not_count(seed, blocks, method):
    sums, counts = blocks_of(seed, blocks)
    found = estimate(sums, counts, 0.95, method)
    swapped = estimate(*(np.insert(part, [0, 2, 2], 0, axis=1) for part in (-sums, counts)), 0.95, method)
    assert np.allclose([found.low, found.high, found.blocks], [-swapped.high, -swapped.low, swapped.blocks])


@pytest.mark.parametrize("method", METHODS)
def test_limits_are_finite_or_absent(method):
    counts = np.array([[5] * 6, [5, 0, 0, 0, 0, 0], [0] * 6, [5] * 6])
    sums = np.zeros(counts.shape)
    sums[3, 0] = np.inf
    found = estimate(sums, counts, 0.95, method)
    assert np.array_equal(found.value, [0, 0, np.nan, np.nan], equal_nan=True)
    assert np.array_equal([found.low, found.high], [[0, *[np.nan] * 3]] * 2, equal_nan=True)


def test_many_contrasts_at_once_equal_each_alone():
    random = np.random.default_rng(0)
    counts = random.integers(0, 3, (6000, 12)) * 50.0
    sums = counts * random.normal(size=counts.shape)
    together = estimate(sums, counts)
    for at in (0, 2729, 2731, 5999):
        alone = estimate(sums[at : at + 1], counts[at : at + 1])
        assert np.allclose([together.low[at], together.high[at]], [*alone.low, *alone.high], equal_nan=True)


@pytest.mark.parametrize("scenario", QUICK, ids=lambda scenario: scenario.name)
def test_the_default_holds_its_coverage_and_seldom_supports_equal_arms(scenario):
    for blocks in (6, 12, 52):
        totals = scenario.totals(blocks, 3000, seed=1)
        assert 0.93 <= coverage(*totals) <= 0.97
        assert supported_share(*totals, planned=1) <= 0.05
    assert coverage(*scenario.totals(4, 3000, seed=1)) >= 0.93
    assert np.isnan(coverage(*scenario.totals(3, 100, seed=1)))


def test_the_simulation_tells_good_intervals_from_bad_and_finds_a_planted_gain():
    totals = TUNING[2].totals(12, 1500, seed=1)
    assert coverage(*totals, "percentile") < coverage(*totals, "t") < 0.92
    assert supported_share(*totals, planned=3) <= 0.05
    assert supported_share(*totals, planned=1, gain=5) > 0.8


def test_several_planned_contrasts_on_six_skewed_blocks_keep_their_error_rate():
    assert supported_share(*TUNING[10].totals(6, 24_000, seed=1), planned=6) <= 0.05


def test_skew_costs_little_power_once_there_are_many_blocks():
    assert supported_share(*TUNING[4].totals(52, 1500, seed=1), planned=1, gain=4) > 0.8
