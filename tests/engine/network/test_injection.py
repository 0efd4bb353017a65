import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import parse
from gridbench.engine.network.faults import Fault, FaultSettings, draw_faults
from gridbench.engine.network.injection import inject
from gridbench.engine.network.running import step_statistic
from tests.fleets import fleet, with_power

STUDY = fleet(series=16, runs=False, mva_share=0).study
READ = STUDY.readings["primary_01"]
START, SPELL = READ.grid.time(READ.start + 2399), slice(2400, 2448)


def changes(fault, study=STUDY):
    faulty = inject(study, [fault]).study
    differences = {name: faulty.readings[name].power - study.readings[name].power for name in study.meters}
    return {name: difference for name, difference in differences.items() if np.nan_to_num(difference).any()}


def test_a_transfer_moves_a_share_and_only_parents_of_one_side_see_it():
    moved = np.zeros(len(READ.power))
    moved[SPELL] = 0.2 * READ.power[SPELL]
    fault = Fault("transfer", "primary_01", START, START + 2 * DAY, 0.2, "primary_09")
    changed = changes(fault)
    assert sorted(changed) == ["bsp_01", "bsp_02", "primary_01", "primary_09"]
    for name, sign in zip(sorted(changed), (-1, 1, -1, 1), strict=True):
        np.testing.assert_allclose(changed[name], sign * moved, atol=1e-12)
    sizes = [event.moved_power for event in inject(STUDY, [fault]).events]
    assert sizes == pytest.approx([-moved[SPELL].mean(), moved[SPELL].mean()])


def test_a_transfer_bridges_the_givers_gaps_and_leaves_false_zeros_alone():
    power = READ.power.copy()
    power[2410], power[2420] = np.nan, 0
    fault = Fault("transfer", "primary_01", START, START + 2 * DAY, 0.2, "primary_02")
    changed = changes(fault, with_power(STUDY, "primary_01", power))
    assert (changed["primary_02"][SPELL] > 0).all()
    assert changed["primary_01"][2420] == 0


@pytest.mark.parametrize(
    ("kind", "inside"), [("gap", np.nan), ("stuck", READ.power[2399]), ("scale", 1.25 * READ.power[SPELL])]
)
def test_meter_faults(kind, inside):
    expected = READ.power.copy()
    expected[SPELL] = inside
    injection = pickle.loads(
        pickle.dumps(inject(STUDY, [Fault(kind, "primary_01", START, START + 2 * DAY, 0.25)]))
    )
    np.testing.assert_array_equal(injection.study.readings["primary_01"].power, expected)
    np.testing.assert_array_equal(injection.clean.readings["primary_01"].power, READ.power)
    assert injection.study.input_hashes != STUDY.input_hashes


@given(st.integers(0, 10_000))
def test_drawn_faults_follow_links_and_never_overlap(seed):
    faults = draw_faults(STUDY, FaultSettings(transfers=4, gaps=2, scale_errors=1, seed=seed))
    transfers = [fault for fault in faults if fault.kind == "transfer"]
    assert len(transfers) >= 40
    for fault in transfers:
        assert tuple(sorted((fault.series_id, fault.neighbour_id))) in STUDY.links
        assert 2 * DAY <= fault.end - fault.start <= 10 * DAY and 0.15 <= fault.size <= 0.3
    for name in STUDY.meters:
        spans = sorted((f.start, f.end) for f in faults if name in (f.series_id, f.neighbour_id))
        assert all(later[0] - earlier[1] >= 2 * DAY for earlier, later in pairwise(spans))


def test_without_links_load_leaves_the_study_within_the_chosen_dates():
    given = {"transfers": 50, "series": "primary_03", "start": "2026-01-01", "end": "2026-03-01"}
    faults = draw_faults(replace(STUDY, links=()), parse(FaultSettings, given, ""))
    assert {(fault.series_id, fault.neighbour_id) for fault in faults} == {("primary_03", None)}
    assert 20454 * DAY <= faults[0].start < faults[-1].end <= 20514 * DAY


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Fault("gap", "primary_1", START, START + DAY), "unknown series 'primary_1'; did you mean"),
        (Fault("gap", "primary_01", START, START - HOUR), "not after it starts"),
        (Fault("scale", "primary_01", START, START + DAY), "no size"),
        (Fault("gap", "primary_01", 0, DAY), "covers none"),
    ],
)
def test_mistakes(fault, message):
    with pytest.raises(InputError, match=message):
        inject(STUDY, [fault])


@given(st.lists(st.floats(-9, 9) | st.just(np.nan), min_size=1, max_size=30), st.integers(1, 6))
def test_step_statistic_against_its_definition(values, width):
    def mean(part):
        part = [value for value in part if not np.isnan(value)]
        return np.mean(part) if len(part) >= 0.75 * width else np.nan

    steps = [
        mean(values[at : at + width]) - mean(values[max(at - width, 0) : at]) for at in range(len(values))
    ]
    np.testing.assert_allclose(step_statistic(np.array(values), width), steps, atol=1e-9)
