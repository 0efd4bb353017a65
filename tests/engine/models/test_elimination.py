"""The streamed solve against cvxpy, and the library of shapes against planted ones."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gridbench.engine.models.gam.elimination import ArrowSystem, SeriesEquations
from gridbench.engine.models.gam.shapes import learn_shapes, with_mix
from tests.joint_fits import joint_fit

PLACES = 7


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6), st.lists(st.sampled_from([0, 0.1, 30, np.inf]), min_size=PLACES, max_size=PLACES)
)
def test_any_mix_of_free_pulled_and_tied_columns_is_solved_as_cvxpy_solves_it(seed, pulls):
    random = np.random.default_rng(seed)
    limited, members, arrow = random.random(PLACES) < 0.6, [], ArrowSystem()
    for _ in range(random.integers(1, 6)):
        places = random.permutation(PLACES)[: random.integers(1, PLACES + 1)]  # series differ in their terms
        rows = random.normal(size=(random.integers(1, 20), len(places))) + 1
        gram, moments = rows.T @ rows + 0.1 * np.eye(len(places)), rows.T @ random.normal(size=len(rows))
        members.append(
            SeriesEquations(gram, moments, limited[places], np.array(pulls, float)[places], places)
        )
        arrow.add(members[-1])
    ridge = np.full(PLACES, 0.5)
    mean, (expected, thetas) = arrow.solve(ridge, limited), joint_fit(members, ridge)
    np.testing.assert_allclose(mean, expected, atol=1e-6)
    for member, theta in zip(members, thetas, strict=True):
        np.testing.assert_allclose(member.solve_given(mean), theta, atol=1e-6)


def test_a_library_completes_a_profile_that_is_half_seen():
    random, hours = np.random.default_rng(0), np.arange(24)
    planted = np.array([np.exp(np.cos((hours - peak) * np.pi / 12) * 3) / 20 for peak in (2, 11, 18)])
    mixes = np.vstack((np.eye(3), random.dirichlet(np.ones(3), 20)))
    shapes = learn_shapes(mixes @ planted + random.normal(0, 0.002, (23, 24)), np.ones(23), 3)
    profile, seen = np.array([0.7, 0, 0.3]) @ planted, hours % 2 * 100.0
    member = SeriesEquations(
        np.diag(seen), seen * profile, np.zeros(24, bool), np.zeros(24), np.zeros(24, int)
    )
    solved = with_mix(member, hours, shapes, np.ones(24)).solve_given(np.zeros(0))
    np.testing.assert_allclose(solved[:24], profile, atol=0.01)
    assert (solved[24:] >= 0).all()
