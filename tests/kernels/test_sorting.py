import numpy as np
import pytest
from hypothesis import given, settings

from gridbench.kernels import member_quantiles
from tests.twins import LEVELS, ensembles, level_sets, slow_member_quantiles


@settings(max_examples=100)
@given(ensembles(most_members=300), level_sets)
def test_agrees_with_its_twin(members, levels):
    quantiles = member_quantiles(members, levels)
    assert quantiles.dtype == members.dtype
    tolerance = 1e-6 if members.dtype == np.float32 else 1e-10
    np.testing.assert_allclose(quantiles, slow_member_quantiles(members, levels), tolerance, 1e-12)


@pytest.mark.parametrize("size", range(2, 15))
def test_sorts_every_pattern_of_zeros_and_ones(size):
    """A network that does so sorts everything."""
    patterns = (np.arange(2**size) >> np.arange(size)[:, None]) & 1
    ranks = member_quantiles(patterns, np.linspace(0, 1, size))
    np.testing.assert_allclose(ranks, np.sort(patterns, axis=0), atol=1e-12)


def test_a_row_depends_on_neither_its_neighbours_nor_threads_nor_layout():
    members = np.random.default_rng(0).normal(size=(13, 5000)).astype(np.float32)
    members[3, ::40] = np.nan
    whole = member_quantiles(members, LEVELS, threads=1)
    np.testing.assert_array_equal(member_quantiles(members[:, ::-1], LEVELS, threads=2)[:, ::-1], whole)
    np.testing.assert_array_equal(member_quantiles(np.asfortranarray(members[:, 7:]), LEVELS), whole[:, 7:])
    assert members.flags.writeable


def test_refuses_arguments_that_do_not_fit():
    with pytest.raises(ValueError, match=r"members must have shape \(member, row\), not \(4,\)"):
        member_quantiles(np.zeros(4), LEVELS)
    with pytest.raises(TypeError, match="real numbers"):
        member_quantiles([["1"]], LEVELS)
