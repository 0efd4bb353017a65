import numpy as np
import pytest
import scoringrules
from hypothesis import given
from hypothesis import strategies as st

from gridbench.kernels import pinball_totals
from gridbench.kernels.arguments import checked
from gridbench.kernels.pinball import CROSSED, UNUSABLE, flag_rows, member_moments

LEVELS = np.array([0.1, 0.5, 0.95])
SIZES = st.sampled_from([0, 1, 7, 33, 2047, 2049, 40_000])


def spoilt(seed, shape, dtype, share):
    random = np.random.default_rng(seed)
    values = random.normal(size=shape).astype(dtype)
    bad = random.random(shape) < share
    values[bad] = random.choice([np.nan, np.inf, -np.inf], bad.sum())
    return values


def slow_totals(quantiles, actual):
    usable = np.isfinite(quantiles).all(axis=0) & np.isfinite(actual)
    error = actual[usable].astype(float) - quantiles[:, usable]
    return np.maximum(LEVELS[:, None] * error, (LEVELS[:, None] - 1) * error).sum(axis=1), usable.sum()


@given(st.integers(0, 99), SIZES, st.sampled_from([np.float32, np.float64]), st.sampled_from([0, 1e-4, 0.3]))
def test_totals_match_the_slow_twin_in_every_group(seed, rows, dtype, share):
    quantiles, actual = spoilt(seed, (3, rows), dtype, share), spoilt(seed + 1, rows, dtype, share)
    offsets = np.sort(np.random.default_rng(seed).integers(0, rows + 1, 5))
    found = pinball_totals(quantiles, actual, LEVELS, offsets)
    for group in range(4):
        part = slice(offsets[group], offsets[group + 1])
        losses, count = slow_totals(quantiles[:, part], actual[part])
        np.testing.assert_allclose(found.losses[group], losses, rtol=1e-12)
        assert found.rows[group] == count


def test_totals_agree_with_scoringrules():
    quantiles, actual = spoilt(0, (3, 500), float, 0), spoilt(1, 500, float, 0)
    theirs = [
        scoringrules.quantile_score(actual, q, at, backend="numpy").sum()
        for q, at in zip(quantiles, LEVELS, strict=True)
    ]
    np.testing.assert_allclose(pinball_totals(quantiles, actual, LEVELS).losses, theirs, rtol=1e-12)


def test_small_float32_losses_survive_a_large_one():
    actual = 2 * np.array([2**24] + [1] * 1000, np.float32)
    assert pinball_totals(np.zeros((1, 1001), np.float32), actual, [0.5]).losses[0] == 16_778_216


def test_threads_do_not_change_a_bit():
    quantiles, actual = spoilt(0, (3, 300_000), np.float32, 0), spoilt(1, 300_000, np.float32, 0)
    one, three = (pinball_totals(quantiles, actual, LEVELS, threads=n).losses for n in (1, 3))
    assert one.tobytes() == three.tobytes()


@pytest.mark.parametrize(
    ("shape", "levels", "offsets"),
    [
        ((4, 3), LEVELS, None),
        ((3, 4), [10, 50, 95], None),
        ((3, 4), LEVELS, [0, 5]),
        ((3, 4), LEVELS, [3, 1]),
        ((3, 4), LEVELS, [-1, 2]),
        ((3, 4), LEVELS, [0.5, 2]),
    ],
)
def test_mistakes_are_refused(shape, levels, offsets):
    with pytest.raises(ValueError, match="must"):
        pinball_totals(np.zeros(shape), np.zeros(4), levels, offsets)


@given(st.integers(0, 99), SIZES)
def test_flags_match_the_slow_twin(seed, rows):
    quantiles = checked("quantiles", spoilt(seed, (3, rows), np.float32, 0.05), np.float32, level=3, row=rows)
    flags = np.empty(rows, np.uint8)
    unusable = ~np.isfinite(quantiles).all(axis=0)
    assert flag_rows(quantiles, flags) == unusable.sum()
    crossed = (quantiles[1:] < quantiles[:-1]).any(axis=0)
    np.testing.assert_array_equal(flags, UNUSABLE * unusable + CROSSED * crossed)


def test_moments_leave_out_members_that_are_not_finite():
    members = checked("members", spoilt(0, (20, 5000), float, 0.1), float, member=None, row=None)
    mean, variance, count = np.empty((3, 5000))
    member_moments(members, mean, variance, count)
    masked = np.ma.masked_invalid(members)
    np.testing.assert_allclose(
        [mean, variance, count], [masked.mean(0), masked.var(0, ddof=1), masked.count(0)]
    )
