"""One wild reading, a stray stamp or a stopped feed spoils neither the surveys, injection nor a plan."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from gridbench.engine import Fault, FaultSettings, closure, inject, load_plan, switching
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.experiments.validation import set_up
from tests.fleets import fleet, with_power
from tests.small_plans import plan

CLEAN = fleet(series=4, runs=False, mva_share=0).study
NAME = "primary_01"
READINGS = CLEAN.readings[NAME]
PARENT = CLEAN.meters[NAME].parent_id
END = READINGS.grid.time(READINGS.stop - 1)
STUDY = inject(
    CLEAN,
    [
        Fault("transfer", NAME, END - 200 * DAY, END - 195 * DAY, 0.3),
        Fault("scale", "primary_02", END - 100 * DAY, END - 70 * DAY, 0.3),
        Fault("transfer", NAME, END - 3 * DAY, END, 0.3),
    ],
).study
DAMAGES = ["code", "spike", "future stamp", "past stamp", "future day", "next month"]


def damaged(kind, series_id=NAME, seed=0):
    readings = STUDY.readings[series_id]
    power, start, silence = (
        readings.power.copy(),
        readings.start,
        np.full(24 * (30 if kind == "next month" else 1000), np.nan),
    )
    at = np.random.default_rng(seed).integers(len(power))
    if kind in ("code", "spike"):
        power[at] = -9999 if kind == "code" else 1000 * power[at]
    elif kind == "past stamp":
        power, start = np.concatenate((power[:1], silence, power)), start - len(silence) - 1
    else:
        power = np.concatenate((power, silence, power[: 24 if kind == "future day" else 1]))
    return with_power(STUDY, series_id, power, start)


def stopped(days):
    return with_power(STUDY, NAME, STUDY.readings[NAME].power[: -24 * days])


@cache
def undamaged(job, **options):
    return job(STUDY, jobs=1, **options)


def spells_at(found):
    return [(spell.start, spell.end, spell.ongoing) for spell in found.spells if spell.giver == NAME]


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("kind", DAMAGES)
def test_switching_finds_the_same_spells(kind, live):
    expected, found = spells_at(undamaged(switching, live=live)), switching(damaged(kind), live=live, jobs=1)
    assert expected[-1][2] and spells_at(found) == expected


@pytest.mark.parametrize("series_id", [NAME, PARENT])
@pytest.mark.parametrize("kind", DAMAGES)
def test_closure_gives_the_same_audit_and_alarms(kind, series_id):
    expected, found = undamaged(closure), closure(damaged(kind, series_id, seed=1), jobs=1)
    figures = ["multiplier_mw", "residual", "residual_rms", "later_residual"]
    np.testing.assert_allclose(found.audit[figures], expected.audit[figures], rtol=0.02)
    assert len(expected.alarms) and found.alarms["raised", "suspect_id"].equals(
        expected.alarms["raised", "suspect_id"]
    )
    assert len(found.days[PARENT].reading) == len(expected.days[PARENT].reading)


@pytest.mark.parametrize("kind", DAMAGES)
def test_the_same_faults_are_drawn_and_the_periods_stay(kind):
    rates, study = FaultSettings(transfers=4, stuck_runs=4, scale_errors=2), damaged(kind)
    assert inject(study, rates).faults == inject(STUDY, rates).faults
    wanting = load_plan(plan(periods={"replicate": {"earlier": "90d"}}, wants={"history": "2y"}))
    undated = STUDY.settings.model_copy(update={"first_origin": None, "last_origin": None})
    config = STUDY.config.model_copy(update={"study": undated})
    (_, found, lacks), (_, expected, same) = (
        set_up(wanting, replace(s, config=config), {}) for s in (study, STUDY)
    )
    assert (found.periods, lacks) == (expected.periods, same)


def test_a_stuck_meter_does_not_repeat_an_impossible_reading():
    power = READINGS.power.copy()
    power[1000] = -9999
    start = READINGS.grid.time(READINGS.start + 1000)
    faulty = inject(with_power(CLEAN, NAME, power), [Fault("stuck", NAME, start, start + 8 * HOUR)]).study
    assert (faulty.readings[NAME].power[1001:1009] == power[999]).all()


def test_a_stopped_feed_is_named_and_earlier_findings_stay():
    found, audited = switching(stopped(40), jobs=1), closure(stopped(40), jobs=1)
    assert spells_at(undamaged(switching, live=False))[0] in spells_at(found)
    assert "primary_02" in audited.alarms["suspect_id"]
    for result in (found, audited):
        assert any(NAME in warning and "stopped" in warning for warning in result.warnings)
    assert not undamaged(closure).warnings and not undamaged(switching, live=False).warnings
