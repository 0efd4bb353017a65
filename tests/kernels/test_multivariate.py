"""The energy and variogram scores, against their definitions and scoringrules."""

from itertools import pairwise

import numpy as np
import pytest
import scoringrules

from gridbench.kernels import energy_score, fair_crps, variogram_score


def slow_energy(members, actual):
    apart = sum(np.linalg.norm(one - other) for one in members for other in members)
    pairs = max(len(members) * (len(members) - 1), 1)
    return np.linalg.norm(members - actual, axis=1).mean() - apart / (2 * pairs)


def slow_variogram(members, actual):
    def roots(path):
        return np.sqrt(np.abs(path[:, None] - path))

    return ((roots(actual) - np.mean([roots(member) for member in members], axis=0)) ** 2).sum()


@pytest.mark.parametrize(("score", "twin"), [(energy_score, slow_energy), (variogram_score, slow_variogram)])
@pytest.mark.parametrize("count", [1, 2, 7, 16, 33, 34])
def test_ragged_paths_with_holes_match_the_definition(score, twin, count):
    random = np.random.default_rng(count)
    offsets = np.cumsum([1, 1, 2, 0, 15, 16, 17, 48, 33, 5, 5])
    members, actual = random.normal(size=(count, offsets[-1] + 2)), random.normal(size=offsets[-1] + 2)
    members[0, offsets[5]], members[:, offsets[8]], actual[offsets[9]] = np.inf, np.nan, np.nan
    expected = []
    for start, stop in pairwise(offsets):
        whole = members[np.isfinite(members[:, start:stop]).all(axis=1), start:stop]
        expected.append(twin(whole, actual[start:stop]) if whole.size else np.nan)
    np.testing.assert_allclose(score(members, actual, offsets), expected, 1e-12, 1e-14)


def test_they_match_scoringrules_and_do_not_depend_on_threads():
    random = np.random.default_rng(0)
    members, actual = random.normal(size=(40, 9, 6)), random.normal(size=(40, 6))
    given = members.swapaxes(0, 1).reshape(9, -1), actual.ravel(), np.arange(41) * 6
    theirs = scoringrules.es_ensemble(actual, members, estimator="fair", backend="numpy")
    np.testing.assert_allclose(energy_score(*given), theirs)
    np.testing.assert_allclose(
        variogram_score(*given), scoringrules.vs_ensemble(actual, members, backend="numpy")
    )
    assert energy_score(*given, threads=1).tobytes() == energy_score(*given, threads=3).tobytes()
    np.testing.assert_allclose(energy_score(*given[:2], np.arange(241)), fair_crps(*given[:2]))


def test_bad_offsets_are_refused():
    with pytest.raises(ValueError, match="offsets must rise"):
        energy_score(np.zeros((2, 4)), np.zeros(4), [0, 5])
