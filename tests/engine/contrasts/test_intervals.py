import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, stats

from bench.coverage import ORDINARY, change_limits, coverage
from gridbench.engine.contrasts.blocks import Spacing
from gridbench.engine.contrasts.intervals import textbook_limits
from gridbench.engine.contrasts.ratio import compare
from gridbench.engine.core.student import t_limit, t_tails

MONTHS = Spacing(30.4, 7)


def blocks_of(seed, blocks):
    random = np.random.default_rng(seed)
    counts = random.integers(60, 100, (3, blocks)).astype(float)
    return counts * random.gamma(2, size=counts.shape), counts


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 5, 11, 30, 51, 400])
@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.975, 0.9999])
def test_t_limits_agree_with_scipy(confidence, freedom):
    assert t_limit(confidence, freedom) == pytest.approx(stats.t.ppf(0.5 + confidence / 2, freedom), rel=1e-9)


def test_t_tails_agree_with_scipy():
    statistics, freedom = np.meshgrid([0, 0.3, 2, 9, np.inf], [1, 2, 3, 4, 11, 16])
    assert t_tails(statistics, freedom) == pytest.approx(2 * stats.t.sf(statistics, freedom), abs=1e-12)


def test_t_is_the_textbook_interval_over_block_means():
    sums, counts = blocks_of(0, 9)
    expected = stats.ttest_1samp(sums / counts, 0, axis=1).confidence_interval(0.9)
    assert np.allclose(textbook_limits(sums, counts, 0.9, "t"), expected)


def test_percentile_limits_agree_with_plain_resampling():
    sums, counts = blocks_of(1, 12)
    drawn = np.random.default_rng(0).integers(0, 12, (50_000, 12))
    expected = np.quantile(sums[:, drawn].sum(axis=2) / counts[:, drawn].sum(axis=2), [0.025, 0.975], axis=1)
    assert np.allclose(textbook_limits(sums, counts, 0.95, "percentile"), expected, rtol=0.02)


@pytest.mark.parametrize("method", ["t", "percentile"])
def test_textbook_limits_are_finite_or_absent(method):
    counts = np.array([[5] * 6, [5, 0, 0, 0, 0, 0], [0] * 6, [5] * 6])
    sums = np.zeros(counts.shape)
    sums[3, 0] = np.inf
    assert np.array_equal(
        textbook_limits(sums, counts, 0.95, method), [[0, *[np.nan] * 3]] * 2, equal_nan=True
    )


def parts_of(seed, blocks):
    arm, counts = blocks_of(seed, blocks)
    return np.stack([arm, counts * np.random.default_rng(seed + 1).gamma(2, size=counts.shape), counts])


@pytest.mark.parametrize(("blocks", "waves"), [(4, 3), (6, 5), (12, 11), (52, 16)])
def test_the_default_is_its_formula_when_blocks_are_equal(blocks, waves):
    arm, reference = np.random.default_rng(blocks).gamma(2, size=(2, blocks))
    centre = np.log(arm.sum() / reference.sum())
    left_out = np.log((arm.sum() - arm) / (reference.sum() - reference))
    pseudo_values = blocks * centre - (blocks - 1) * left_out
    whitening = 1 + (np.pi * np.arange(1, waves + 1) * 6 / (30.4 * blocks)) ** 2
    error = np.sqrt(np.mean(fft.dct(pseudo_values, norm="ortho")[1 : waves + 1] ** 2 * whitening) / blocks)
    skew = stats.skew(pseudo_values) / np.sqrt(blocks)
    ends = centre + stats.t.ppf(0.975, waves) * error * np.array([-1 - max(-skew, 0), 1 + max(skew, 0)])
    found = compare(7 * np.stack([arm, reference, np.ones(blocks)])[:, None], MONTHS)
    assert np.allclose(found.limits()[:, 0], reference.mean() * np.expm1(ends))


@given(st.integers(0, 1000), st.integers(5, 30), st.integers(2, 500))
def test_copied_rows_and_empty_blocks_change_nothing_and_swapping_the_arms_mirrors_it(seed, blocks, copies):
    parts = parts_of(seed, blocks)
    found = compare(parts, MONTHS)
    assert np.allclose(
        found.limits(), compare(np.insert(copies * parts, [0, 2, 2], 0, axis=2), MONTHS).limits()
    )
    swapped = compare(parts[[1, 0, 2]], MONTHS)
    assert np.allclose(
        (1 + found.limits() / found.reference) * (1 + swapped.limits() / swapped.reference)[::-1], 1
    )
    assert np.allclose(found.p_values(), swapped.p_values())


@given(st.integers(0, 1000), st.integers(5, 30), st.floats(0, 1), st.sampled_from([0.5, 0.95, 0.999]))
def test_no_limit_is_impossible_and_the_p_value_is_that_of_the_limits(seed, blocks, sparse, confidence):
    parts = parts_of(seed, blocks)
    parts[:2] *= np.random.default_rng(seed).random(parts[:2].shape) > sparse
    found, difference = compare(parts, MONTHS), (parts[0] - parts[1]).sum(axis=1) / parts[2].sum(axis=1)
    low, high = found.limits(confidence)
    assert (-found.reference <= low).all() and (low <= difference + 1e-12).all()
    assert (difference <= high + 1e-12).all()
    assert np.allclose(found.p_values(high)[low < high], 1 - confidence)
    assert np.array_equal(found.p_values() < 1 - confidence, (low > 0) | (high < 0))


def test_losses_in_a_single_block_prove_nothing():
    parts = np.zeros((3, 1, 12))
    parts[2], parts[:2, 0, 4] = 10, [1, 5]
    assert compare(parts, MONTHS).p_values() > 0.3


def test_there_is_no_interval_on_few_blocks_or_few_horizons():
    assert np.isnan(compare(parts_of(0, 3), MONTHS).limits()).all()
    assert np.isnan(compare(parts_of(0, 12), Spacing(4, 14)).limits()).all()
    assert np.isfinite(compare(parts_of(0, 12), Spacing(5, 14)).limits()).all()


def test_many_lines_at_once_equal_each_alone():
    random = np.random.default_rng(0)
    counts = random.integers(0, 3, (6000, 12)) * 50.0
    parts = np.stack([*counts * random.gamma(2, size=(2, *counts.shape)), counts])
    together = compare(parts, MONTHS).limits()
    for at in (0, 2729, 2731, 5999):
        assert np.allclose(together[:, at], compare(parts[:, [at]], MONTHS).limits()[:, 0], equal_nan=True)


@pytest.mark.parametrize("scenario", [ORDINARY[n] for n in (2, 6, 8, 11)], ids=lambda each: each.name)
def test_the_default_holds_its_coverage_through_seasons_and_storms(scenario):
    for months in (3, 6, 12):
        assert 0.92 <= coverage(scenario.losses(months, 1500, seed=1), scenario.horizon) <= 0.98


def test_a_gain_in_proportion_is_found_with_a_narrower_interval_than_the_textbook_one():
    daily = ORDINARY[1].losses(4, 500, seed=1) * np.array([0.7, 1, 1])[:, None, None]
    default, textbook = (change_limits(daily, 7, method) for method in ("robust", "t"))
    assert (default[1] < 0).mean() > 0.98
    assert np.median(np.diff(default, axis=0)) < 0.75 * np.median(np.diff(textbook, axis=0))


def test_the_weeks_needed_are_those_after_which_half_of_such_gaps_are_settled():
    daily = ORDINARY[1].losses(36, 1000, seed=1)
    daily[0] *= 0.96
    months = np.add.reduceat(daily, np.arange(0, daily.shape[2] - 29, 30), axis=2)
    early = compare(months[..., :6], Spacing(30, 7))
    needed = 6 + round(np.median(early.more_days(np.full(1000, 0.05))) / 30)
    assert 8 < needed < 36
    assert 0.35 < (compare(months[..., :needed], Spacing(30, 7)).p_values() < 0.05).mean() < 0.65
