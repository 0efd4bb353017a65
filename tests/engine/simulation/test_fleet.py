import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridbench.engine.core.errors import InputError
from gridbench.engine.simulation import FleetSettings, simulate_study
from gridbench.engine.simulation.districts import lay_out
from gridbench.engine.study.calendar import calendar
from gridbench.engine.study.topology import children


@pytest.fixture(scope="module")
def fleet():
    return simulate_study(series=16, years=2, runs=False)


@given(st.integers(1, 300), st.booleans(), st.booleans())
def test_the_layout_has_exactly_the_series_asked_for(series, parents, generators):
    districts = lay_out(FleetSettings(series=series, parents=parents, generators=generators))
    assert len({meter.id for district in districts for meter in district.meters}) == series
    for district in districts:
        kinds = {meter.id: meter.kind for meter in district.meters}
        assert all(meter.parent_id in (None, *kinds) for meter in district.meters)
        assert all(kinds[one] == kinds[other] == "primary" for one, other in district.links)
        assert parents or not {"bsp", "gsp"} & set(kinds.values())
        assert generators or "generator" not in kinds.values()


def test_the_default_fleet_has_every_ingredient(fleet):
    meters = fleet.study.meters.values()
    assert {meter.kind for meter in meters} == {"primary", "bsp", "gsp", "generator"}
    assert {meter.unit for meter in meters} == {"MW", "MVA"}
    assert {fault.kind for fault in fleet.faults} == {"transfer", "gap", "stuck", "scale"}
    assert fleet.study.events == fleet.events
    assert fleet.study.simulated


@pytest.mark.parametrize("step", [15, 30, 60])
def test_steps(step):
    readings = simulate_study(series=1, years=0.2, step=step, runs=False).study.readings["primary_01"]
    assert len(readings.power) == 73 * 24 * 60 // step


def test_a_seed_fixes_everything_and_another_changes_it():
    first, again, other = (simulate_study(series=3, years=0.5, seed=seed, members=2) for seed in (1, 1, 2))
    power = [each.study.readings["primary_03"].power for each in (first, again, other)]
    np.testing.assert_array_equal(power[0], power[1])
    assert np.nanmean(power[0] != power[2]) > 0.9
    assert first.faults == again.faults != other.faults


def test_the_clean_study_is_the_same_fleet_without_faults(fleet):
    sound = simulate_study(series=16, years=2, runs=False, faults=False)
    assert not sound.faults
    for name, readings in sound.study.readings.items():
        np.testing.assert_array_equal(readings.power, fleet.clean.readings[name].power)


def test_parents_close_exactly_when_nothing_is_hidden():
    fleet = simulate_study(series=16, years=1, runs=False, unmetered_share=0, losses=0)
    for parent, below in children(fleet.study.meters).items():
        signs = [-1 if fleet.study.meters[name].kind == "generator" else 1 for name in below]
        total = sum(sign * fleet.truth[name].flow for sign, name in zip(signs, below, strict=True))
        np.testing.assert_allclose(fleet.truth[parent].flow, total, atol=1e-3)


def test_an_embedded_generator_passes_through_its_primary():
    fleet = simulate_study(series=5, years=0.3, runs=False, embedded_share=1)
    carrier = fleet.truth[fleet.carriers["generator_01"]]
    hidden = carrier.demand - carrier.solar - carrier.normal_flow
    np.testing.assert_allclose(hidden, fleet.truth["generator_01"].flow, atol=1e-4)


def test_mva_meters_fold_their_exports(fleet):
    flow, read = fleet.truth["primary_02"].normal_flow, fleet.clean.readings["primary_02"].power
    assert (flow < 0).mean() > 0.01
    assert (read > 0.98 * np.abs(flow)).all()


def test_demand_follows_season_and_week_and_solar_grows(fleet):
    truth, readings = fleet.truth["bsp_01"], fleet.study.readings["bsp_01"]
    local = calendar(readings.grid, readings.start, readings.stop, "Europe/London")
    assert truth.heating[local.month == 1].mean() > 10 * truth.heating[local.month == 7].mean()
    assert truth.demand[local.weekday == 6].mean() < 0.97 * truth.demand[local.weekday == 2].mean()
    assert (np.diff(truth.solar_capacity) >= 0).all()
    assert truth.solar_capacity[-1] > 1.03 * truth.solar_capacity[0]


@pytest.mark.parametrize(("persistence", "low", "high"), [("2d", 0.7, 1), ("0h", -0.05, 0.05)])
def test_noise_persists_unless_told_not_to(persistence, low, high):
    settings = FleetSettings(series=1, years=1, runs=False, noise_persistence=persistence)
    noisy, quiet = (simulate_study(settings, noise=noise).truth["primary_01"].demand for noise in (1, 0))
    noise = np.log(noisy / quiet)
    assert low < np.corrcoef(noise[1:], noise[:-1])[0, 1] < high


def test_a_partial_log_keeps_both_sides_of_a_transfer(fleet):
    partial = simulate_study(series=16, years=2, runs=False, logged_share=0.5)
    assert 0 < len(partial.study.events) < len(partial.events)
    assert sum(event.moved_power for event in partial.study.events) == pytest.approx(0, abs=1e-9)
    assert partial.events == fleet.events


@pytest.mark.parametrize(
    "mistake", [{"series": 0}, {"years": 100}, {"step": 20}, {"seris": 3}, {"faults": {"series": "nobody"}}]
)
def test_mistakes_are_named(mistake):
    with pytest.raises(InputError, match=next(iter(mistake))):
        simulate_study(**mistake)
