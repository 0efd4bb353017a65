"""Coordinates far from the rest of the fleet are reported, and are not taken for wrong stamps."""

from dataclasses import replace

import pytest

from gridbench.engine import check, simulate_study
from gridbench.engine.checking.places import far_off_findings
from gridbench.engine.study.series import Meter

CORNWALL = [(50.1, -5.6), (50.4, -4.1), (50.3, -5.0), (50.7, -4.5)]


def far_off(*places):
    return far_off_findings(Meter(str(n), latitude=a, longitude=b) for n, (a, b) in enumerate(places))


@pytest.mark.parametrize(
    ("place", "severity", "words"),
    [
        ((50.2, 5.2), "problem", "a slip for 50.2, -5.2"),
        ((-50.2, -5.2), "problem", "a slip for 50.2, -5.2"),
        ((-5.2, 50.2), "problem", "a slip for 50.2, -5.2"),
        ((0, 0), "problem", "stands for a blank"),
        ((60.2, -1.1), "note", "km from the middle of the fleet"),
    ],
)
def test_a_far_off_place_is_a_problem_if_a_slip_explains_it(place, severity, words):
    ((name, finding),) = far_off(place, *CORNWALL).items()
    assert (name, finding.severity) == ("0", severity) and words in finding.detail


@pytest.mark.parametrize(
    "places",
    [
        [*CORNWALL, (51.5, -2.6), (None, None)],
        [(51.5, 359.8), (51.4, 359.9), (51.5, 0.1), (51.6, -0.3)],
        [(-16.8, 179.9), (-16.7, -179.9), (-16.6, 179.4)],
        [(51.5, 0), (55.9, -3.2), (50.4, -4.1), (53.5, -2.2), (57.5, -4.2)],
        [(51.5, 0), (-27.5, 153)],
    ],
)
def test_a_sound_fleet_has_no_far_off_place(places):
    assert far_off(*places) == {}


def test_a_swapped_place_is_not_blamed_on_the_stamps_of_a_farm_or_of_the_weather(tmp_path):
    study = simulate_study(series=5, years=0.5, runs=False, faults=False, mva_share=0).study
    swapped = {
        name: replace(meter, latitude=meter.longitude, longitude=meter.latitude)
        for name, meter in study.meters.items()
    }
    for name in ("bsp_01", "generator_01"):
        checked = check(replace(study, meters={**study.meters, name: swapped[name]}), out=tmp_path / name)
        found = checked.findings.filter(severity="problem").select("series_id", "finding")
        assert found.rows() == [(name, "far-off coordinates")]
