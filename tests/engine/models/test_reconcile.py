"""The `reconcile` stage, against weighted least squares written out as matrices."""

from dataclasses import replace

import numpy as np

from gridbench.engine.core.clock import HOUR
from gridbench.engine.experiments.synthetic.overwriting import INPUTS, with_future_scrambled
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Meter, Readings
from gridbench.engine.study.settings import Config
from tests.fleets import forecast, origins_after
from tests.scored_studies import HOURLY, START

PLAIN = {"model": "manual_heuristic"}
RECONCILED = PLAIN | {"reconcile": True}
METERS = [
    Meter("top"),
    Meter("middle", parent_id="top"),
    Meter("a", parent_id="middle"),
    Meter("b", parent_id="middle"),
    Meter("c", parent_id="top"),
    Meter("farm", "generator", parent_id="top"),
]
SUMS = np.array([[1, 1, 1, -1], [1, 1, 0, 0], *np.eye(4)])  # each series from the four at the bottom
UNMETERED = np.array([7, 0, 0, 0, 0, 0])[:, None]


def family():
    bottom = 30 + np.random.default_rng(0).gamma(2, [[1], [2], [3], [1]], (4, 24 * 130))
    power = SUMS @ bottom + UNMETERED
    readings = {
        meter.id: Readings(HOURLY, START // HOUR, own) for meter, own in zip(METERS, power, strict=True)
    }
    return Study(
        Config.model_validate({"study": {"horizon": "24h"}}), {each.id: each for each in METERS}, readings
    )


def quantiles(study, arm, origins):
    return np.array([forecast(study, meter.id, arm, origins).quantiles for meter in METERS], float)


def test_it_is_weighted_least_squares_over_the_tree_and_keeps_the_bands():
    study = family()
    origins = origins_after(study, "top", 120, 121, 125)
    before, after = quantiles(study, PLAIN, origins), quantiles(study, RECONCILED, origins)
    medians, widths = before[:, 5] - UNMETERED, before[:, 8] - before[:, 2]
    assert np.abs(SUMS @ medians[2:] - medians).max() > 1
    for row, (median, width) in enumerate(zip(medians.T, widths.T, strict=True)):
        bottom, *_ = np.linalg.lstsq(SUMS / width[:, None], median / width)
        np.testing.assert_allclose(after[:, 5, row] - UNMETERED[:, 0], SUMS @ bottom, atol=1e-3)
    np.testing.assert_allclose(np.diff(after, axis=1), np.diff(before, axis=1), atol=1e-4)


def test_it_sees_no_future_of_any_relative():
    study = family()
    origins = origins_after(study, "top", 122, 123, 124)
    scrambled = with_future_scrambled(study, int(origins[1]), list(INPUTS))
    plain, changed = (quantiles(each, RECONCILED, origins) for each in (study, scrambled))
    assert np.array_equal(plain[..., :48], changed[..., :48]) and not np.array_equal(plain, changed)


def test_a_child_in_mva_is_left_alone():
    study = family()
    study = replace(study, meters={**study.meters, "c": replace(study.meters["c"], unit="MVA")})
    origins = origins_after(study, "top", 125)
    moved = (quantiles(study, RECONCILED, origins) != quantiles(study, PLAIN, origins)).any(axis=(1, 2))
    assert moved.tolist() == [meter.id != "c" for meter in METERS]
