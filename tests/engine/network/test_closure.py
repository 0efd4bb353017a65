from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

from gridbench.engine.core.clock import DAY, from_datetime
from gridbench.engine.core.errors import InputError
from gridbench.engine.jobs.closure import closure
from gridbench.engine.network.faults import Fault
from gridbench.engine.network.injection import inject
from gridbench.engine.simulation import simulate_study
from gridbench.engine.study.covariates import Covariates
from tests.browser import drawn_charts
from tests.fleets import fleet, with_power

STUDY = fleet(series=6, runs=False).study
START = from_datetime(datetime(2026, 1, 10, tzinfo=UTC))


def with_error(series_id, size, days=30):
    return inject(STUDY, [Fault("scale", series_id, START, START + days * DAY, size)]).study


def test_an_exact_system_has_multipliers_of_one():
    exact = fleet(series=6, runs=False, unmetered_share=0, losses=0, mva_share=0).study
    (row,) = closure(exact).audit.to_dicts()
    assert (row["multiplier_mw"], row["multiplier_generators"]) == pytest.approx((1, 1), abs=0.01)
    assert row["verdict"] == "closes" and row["multiplier_mva"] is None and row["later_residual"] < 0.3


def test_a_parent_that_reads_something_else_does_not_close_and_multipliers_stay_bounded():
    power = STUDY.readings["bsp_01"].power
    (row,) = closure(
        with_power(STUDY, "bsp_01", 3 * np.random.default_rng(0).permutation(power))
    ).audit.to_dicts()
    assert row["verdict"] == "does not close"
    (row,) = closure(with_power(STUDY, "bsp_01", 3 * power)).audit.to_dicts()
    assert row["multiplier_mw"] == pytest.approx(1.5)


@pytest.mark.parametrize(("name", "factor"), [("primary_01", 1000), ("bsp_01", 0.001), ("bsp_01", 3)])
def test_a_meter_in_the_wrong_unit_is_warned_of_whatever_the_residual(name, factor):
    (warning,) = closure(with_power(STUDY, name, factor * STUDY.readings[name].power)).warnings
    assert warning.startswith("bsp_01: its children's multiplier is far from 1")


@pytest.mark.parametrize("embedded", [0, 1])
def test_each_generators_carrier_is_named(embedded):
    simulation = fleet(series=16, years=1.5, runs=False, embedded_share=embedded)
    tests = closure(simulation.study).generators
    carriers = tests.filter(verdict="carries")
    assert dict(carriers.select("generator_id", "series_id").iter_rows()) == simulation.carriers
    assert len(carriers) == 2 and tests["placebo"].abs().max() < 0.25


def test_customers_who_follow_the_price_do_not_seem_to_carry_a_battery():
    study = fleet(series=8, runs=False, mva_share=0, battery_share=1).study
    known, unknown = (closure(each).generators for each in (study, replace(study, covariates=Covariates())))
    assert known.filter(verdict="carries")["series_id"].to_list() == ["bsp_01"]
    wrong = [tests.filter(pl.col("series_id") != "bsp_01")["slope"].abs().max() for tests in (known, unknown)]
    assert wrong[0] < 0.2 and wrong[1] > 0.5


def test_rooftop_panels_do_not_pass_for_a_solar_farm():
    simulation = simulate_study(series=16, years=3, runs=False)
    tests = closure(simulation.study).generators.filter(generator_id="generator_01")
    assert tests.filter(verdict="carries")["series_id"].to_list() == [simulation.carriers["generator_01"]]
    assert tests.filter(series_id="primary_02")["slope"].item() == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize(
    ("series_id", "size"), [("primary_02", -0.25), ("primary_03", 0.25), ("bsp_01", 0.25)]
)
def test_a_scale_error_is_dated_sized_and_traced(series_id, size):
    (alarm,) = closure(with_error(series_id, size)).alarms.to_dicts()
    days = [(from_datetime(alarm[name]) - START) / DAY for name in ("start", "raised", "end")]
    assert days[0] == 0 and days[1] <= 5 and days[2] == 30
    assert alarm["suspect_id"] == series_id and alarm["scale_error"] == pytest.approx(size, abs=0.07)


def test_switching_and_stuck_meters_raise_no_alarm():
    transfer = Fault("transfer", "primary_01", START, START + 9 * DAY, 0.3, "primary_03")
    stuck = Fault("stuck", "primary_04", START + 40 * DAY, START + 50 * DAY)
    assert closure(inject(STUDY, [transfer, stuck]).study).alarms.is_empty()


def test_an_alarm_needs_no_later_reading():
    study = with_error("primary_03", 0.25)
    raised = closure(study).alarms["raised"][0]
    cut = {
        n: replace(r, power=r.power[: r.grid.after(from_datetime(raised)) - r.start])
        for n, r in study.readings.items()
    }
    assert closure(replace(study, readings=cut)).alarms.select("raised", "ongoing").rows() == [(raised, True)]


def test_a_lasting_shift_becomes_the_new_normal():
    alarms = closure(with_error("primary_03", 0.25, days=400)).alarms
    assert alarms["ongoing"].to_list() == [False]


def test_a_family_with_too_few_shared_readings_is_named(tmp_path):
    result = closure(with_power(STUDY, "primary_04", [1, 2, 3]), out=tmp_path)
    assert result.audit["verdict"].to_list() == ["not audited"]
    assert "primary_04 has the fewest" in pl.read_csv(tmp_path / "closure_audit.csv")["note"][0]


def test_a_cycle_or_no_parent_is_a_clear_error():
    looped = {**STUDY.meters, "bsp_01": replace(STUDY.meters["bsp_01"], parent_id="primary_01")}
    with pytest.raises(InputError, match="cycle, bsp_01 -> primary_01 -> bsp_01"):
        closure(replace(STUDY, meters=looped))
    with pytest.raises(InputError, match="parent_id"):
        closure(fleet(series=3, mva_share=0).study)


def test_the_page_draws(tmp_path, open_page):
    closure(with_error("primary_03", 0.25), out=tmp_path)
    page = open_page((tmp_path / "closure.html").read_text("utf-8"))
    assert len(drawn_charts(page)) == 3
    page.get_by_role("button", name="Close-up").click()
    assert drawn_charts(page)[:2] == [
        "The balance of bsp_01 from 2026-01-10",
        "The likeliest meter, primary_03",
    ]


def test_a_childs_real_change_is_told_from_its_meters_error_under_wandering_unmetered_load():
    power = STUDY.readings["bsp_01"].power
    wander = lfilter(
        [1], [1, -0.99], np.random.default_rng(0).normal(0, 0.003 * np.nanmax(power), len(power))
    )
    faulty = with_error("primary_03", 0.25)
    assert closure(with_power(faulty, "bsp_01", power + wander)).alarms["suspect_id"].to_list() == [
        "primary_03"
    ]
    gained = faulty.readings["primary_03"].power - STUDY.readings["primary_03"].power
    assert closure(with_power(faulty, "bsp_01", power + wander + gained)).alarms.is_empty()
