"""The adoption rule, the analyses that read rows one by one, tail slices, and timestamp offsets."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from gridbench.engine import InputError, run_experiment
from gridbench.engine.backtest.arm import TooLittleHistory
from gridbench.engine.contrasts.paired import Pairing
from gridbench.engine.core.clock import DAY
from gridbench.engine.experiments.transforms.change_runs import ChangeRuns
from gridbench.engine.stages.bands import Spread
from gridbench.engine.study.calendar import day_date, day_number
from gridbench.engine.study.model import Event
from tests import fleets
from tests.fleets import with_power
from tests.small_plans import fleet, plan

TWO_PERIODS = {"scored": {"length": "120d"}, "replicate": {"earlier": "120d"}}
GAIN = {"name": "gain", "arm": "plain", "reference": "wide", "blocks": "7d", "planned": False}
BOUNDS = [{"margin": 0.05, "each_series": True}, {"margin": 2, "relative": True, "slices": "lead"}]


def adoption(bounds=BOUNDS, periods=TWO_PERIODS, spread=5):
    arms = {
        name: {"model": "manual_heuristic", "spread": by} for name, by in (("plain", spread), ("wide", 15))
    }
    rule = {"kind": "adoption", "gain": "gain", "bounds": bounds}
    return run_experiment(
        plan(contrasts=[GAIN], periods=periods, analyses=[rule]), fleet(), arms=arms, jobs=1
    )


def test_a_gain_that_repeats_and_does_no_harm_is_adopted():
    outcome = adoption()
    gains, harms = outcome.findings[0].tables.values()
    assert outcome.verdict == "supported" and gains["status"].to_list() == ["passed"] * 2
    assert harms.filter(status="passed")["check"].to_list() == [
        *("the score at primary_01", "the score at primary_02", "the score on lead_0_24h")
    ]
    assert "Adopt plain in place of wide. All 5 checks that have rows passed." in outcome.findings[0].summary


def test_one_harm_outweighs_the_gain():
    outcome = adoption(bounds=[{"margin": 0.05, "metrics": "pinball_0.99"}], spread=0.01)
    gains, harms = outcome.findings[0].tables.values()
    assert (gains["difference"] < 0).all() and harms["status"].to_list() == ["failed"]
    assert outcome.verdict == "not supported" and "(the loss at q0.99)" in outcome.findings[0].summary


@pytest.mark.parametrize(
    ("error", "verdict"), [(ArithmeticError, "not supported"), (TooLittleHistory, "inconclusive")]
)
def test_a_candidate_that_misses_a_series_is_not_adopted(monkeypatch, error, verdict):
    predict = Spread.predict

    def failing(self, batch):
        if self.factor == 5 and batch.view.meter.id == "primary_02":
            raise error
        return predict(self, batch)

    monkeypatch.setattr(Spread, "predict", failing)
    outcome = adoption()
    assert outcome.verdict == verdict and "forecasting primary_02" in outcome.findings[0].summary


def test_a_gain_that_cannot_be_repeated_is_not_adopted():
    outcome = adoption(periods=TWO_PERIODS | {"replicate": {"earlier": "5y"}})
    assert outcome.verdict == "inconclusive" and "replicate period" in outcome.findings[0].summary
    # Over one period, a one-sided 95% bound lies inside the contrast's two-sided interval.
    bound = outcome.findings[0].tables["Harm over all periods, with one-sided 95% bounds"].row(2, named=True)
    line = outcome.headlines.row(0, named=True)
    assert line["percent"] == pytest.approx(bound["difference"])
    assert line["percent"] < bound["high"] < line["percent_high"]
    with pytest.raises(InputError, match="must repeat in a second period"):
        adoption(periods={})
    with pytest.raises(InputError, match=r"analyses\[1\].bounds\[1\].metric"):
        adoption(bounds=[{"margin": 1, "metrics": "scor"}])


BAD_DAY = day_number(fleet().settings.last_origin) - 20


@cache
def analysed():
    """One series reads double for a day, which the log records."""
    readings = fleet().readings["primary_01"]
    power, start = readings.power.copy(), readings.grid.after(BAD_DAY * DAY) - readings.start
    power[start : start + 23] *= 2
    event = Event("primary_01", BAD_DAY * DAY, BAD_DAY * DAY + DAY // 2)
    study = replace(with_power(fleet(), "primary_01", power), events=(event,))
    analyses = [
        {"kind": "equal_width", "contrast": "C1"},
        {"kind": "median_and_mean", "arm": "plain", "slice": "coldest"},
        {"kind": "worst_days", "arm": "plain", "count": 3},
    ]
    slices = {"coldest": {"of": "temperature", "lowest": 0.1, "within": "night"}}
    return run_experiment(plan(analyses=analyses, slices=slices, cuts=["night"]), study, jobs=1)


def test_arms_that_differ_only_in_width_tie_at_equal_width():
    assert analysed().headlines["percent"][0] < -10
    assert analysed().findings[0].values["percent"] == pytest.approx(0, abs=1e-3)


def test_a_tail_slice_holds_its_share_of_the_rows():
    totals = analysed().results.totals
    rows = dict(zip(totals.slice_names, totals.rows.sum(axis=0), strict=True))
    assert rows["coldest"] / rows["night"] == pytest.approx(0.1, abs=0.005)


def test_rows_read_one_by_one_agree_with_the_totals():
    totals, found = analysed().results.totals, analysed().findings[1]
    at = totals.slice_names.index("coldest")
    assert found.tables["By series, in points"]["rows"].to_list() == totals.rows[:, at].tolist()
    assert found.values["mae_of_median"] == pytest.approx(totals.pooled("mae")[0, at], rel=1e-4)


def test_the_worst_day_is_found_with_its_cause():
    (worst,) = analysed().findings[2].tables.values()
    first = worst.row(0, named=True)
    assert (first["series_id"], first["day"], first["in_switching"]) == (
        "primary_01",
        day_date(BAD_DAY),
        True,
    )
    assert first["bias"] < -20 and len(worst) == 6


def test_runs_change_only_from_the_day_given():
    study = fleets.fleet().study
    ((site, before),) = study.weather_runs.items()
    change = ChangeRuns(
        kind="change_runs", since=day_date(before.run_times[100] // DAY), warmer=2, brighter=0.5
    )
    after = change.apply(study).weather_runs[site].columns
    np.testing.assert_array_equal(after["temperature"][:100], before.columns["temperature"][:100])
    np.testing.assert_allclose(after["temperature"][100:], before.columns["temperature"][100:] + 2)
    np.testing.assert_allclose(after["irradiance"][100:], before.columns["irradiance"][100:] * 1.5)


def offsets(study, **keys):
    outcome = run_experiment(
        {"hypothesis": "?", "analyses": [{"kind": "clock_offsets", **keys}]}, study, jobs=1
    )
    return outcome.verdict, next(iter(outcome.findings[0].tables.values()))


@pytest.mark.parametrize(("generators", "against"), [(True, "generator_01"), (False, "irradiance")])
def test_a_substations_late_stamps_are_found_on_their_side_of_a_split(generators, against):
    study = fleets.fleet(step=30, runs=False, solar=2, mva_share=0, generators=generators).study
    power = study.readings["primary_01"].power.copy()
    half = len(power) // 2
    power[half:] = power[half - 1 : -1].copy()
    split = day_date(study.readings["primary_01"].grid.time(study.readings["primary_01"].start + half) // DAY)
    verdict, table = offsets(with_power(study, "primary_01", power), splits=[split])
    own = table.filter(series_id="primary_01")
    assert verdict == "refuted" and set(own["against"]) == {against}
    assert own["minutes"].to_list() == pytest.approx([0, 30], abs=6)
    assert offsets(study)[0] == "supported"


def test_a_slow_response_to_the_sun_is_not_taken_for_an_offset():
    study = fleets.fleet(step=30, runs=False, solar=2, mva_share=0, generators=False).study
    slow = np.convolve(study.readings["primary_01"].power, np.hanning(17) / 8)[6:-10]
    assert (
        offsets(with_power(study, "primary_01", slow))[1].filter(series_id="primary_01")["minutes"][0] is None
    )


def test_a_candidate_that_omits_rows_at_one_series_does_not_pass_there(monkeypatch):
    pair = Pairing.pair
    monkeypatch.setattr(
        Pairing,
        "pair",
        lambda *given: replace(found := pair(*given), omitted={"plain": found.kept * [0, 0.15]}),
    )
    _, harms = adoption(bounds=BOUNDS[:1]).findings[0].tables.values()
    assert harms["status"].to_list() == ["passed", "inconclusive"] and "leaves out" in harms["note"][1]


@pytest.mark.parametrize("kind", ["worst_days", "median_and_mean", "member_spread"])
def test_an_analysis_refuses_an_arm_that_runs_in_episodes(kind):
    stopped = {"kind": "degrade", "arms": "plain", "readings": "absent"}
    with pytest.raises(InputError, match="'plain' sees a transform that starts afresh"):
        run_experiment(plan(transforms=[stopped], analyses=[{"kind": kind, "arm": "plain"}]), fleet())


@pytest.mark.parametrize("name", ["day", "worst"])
def test_a_cause_of_worst_days_cannot_take_the_name_of_a_column(name):
    analysis = {"kind": "worst_days", "arm": "plain", "causes": name}
    with pytest.raises(InputError, match=f"causes: '{name}' is also a column"):
        run_experiment(plan(slices={name: "hour > 6"}, analyses=[analysis]), fleet())


def test_a_bound_on_harm_is_in_the_unit_of_its_metric():
    _, harms = adoption(bounds=[{"margin": 1, "metrics": ["mae", "mae_own"]}]).findings[0].tables.values()
    assert harms["unit"].to_list() == ["points", "own units"]


def test_tuning_cannot_use_a_tail_of_the_scored_period():
    rule = {
        "arms": "wide",
        "setting": "spread",
        "values": [1, 2],
        "minimise": {"arm": "wide", "slice": "cold"},
    }
    with pytest.raises(InputError, match="the tail 'cold' is set by the scored period"):
        run_experiment(plan(slices={"cold": {"of": "temperature", "lowest": 0.1}}, tuning=[rule]), fleet())
