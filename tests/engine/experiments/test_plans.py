"""Mistakes in plans, periods, what data lacks, and the shipped plans."""

from dataclasses import replace
from datetime import date

import pytest

from gridbench.engine import InputError, load_plan, run_experiment, shipped_plans, simulate_study
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import DAY
from gridbench.engine.experiments.loading import shipped_dependencies
from gridbench.engine.experiments.validation import set_up
from gridbench.engine.study.calendar import day_number
from tests.small_plans import fleet, plan

C1 = plan()["contrasts"][0]
RULE = {"arms": "wide", "setting": "spread", "values": [1, 2], "minimise": {"arm": "wide"}}
TUNED = {"scored": {"length": "120d"}, "tuning": {"earlier": "120d"}}


@pytest.fixture(autouse=True)
def nothing_is_computed(monkeypatch):
    monkeypatch.setattr(Backtest, "series", lambda *_: pytest.fail("a forecast was started"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hypothesis": ""}, "hypothesis: "),
        ({"theem": "x"}, "theem: unknown key; did you mean 'theme'"),
        ({"contrasts": []}, "contrasts: nothing could decide"),
        ({"contrasts": "C1"}, "contrasts: "),
        ({"contrasts": [C1, C1]}, "contrasts[2].name: another is called"),
        (
            {"contrasts": [C1 | {"arm": "plian"}]},
            "contrasts[1].arm: no arm is called 'plian'; did you mean 'plain'",
        ),
        ({"contrasts": [C1 | {"arm": "wide"}]}, "contrasts[1].reference: it is the arm itself"),
        ({"contrasts": [C1 | {"slice": "cold_night"}]}, "contrasts[1].slice: no slice is called"),
        ({"contrasts": [C1 | {"slice": "season"}]}, "contrasts[1].slice: 'season' is a family"),
        ({"contrasts": [C1 | {"metric": "bias"}]}, "contrasts[1].metric: 'bias' is not a loss"),
        ({"contrasts": [C1 | {"without": "D8"}]}, "contrasts[1].without: no series or group"),
        ({"arms": plan()["arms"] | {"x": {"model": "gam", "windw": "1y"}}}, "arms.x: unknown key 'windw'"),
        ({"arms": plan()["arms"] | {"x": 3}}, "arms.x: write a table"),
        ({"baselines": ["gamm"]}, "baselines: no arm is called 'gamm'"),
        ({"contains": {"wide": "narrow"}}, "contains.wide: no arm is called 'narrow'"),
        ({"slices": {"late": "hour >>= "}}, "slices.late: "),
        ({"slices": {"late": "huor > 3"}}, "slices.late: no column or slice is called 'huor'"),
        ({"cuts": ["seasons"]}, "cuts: no slice is called 'seasons'"),
        ({"groups": {"north": ["nowhere"]}}, "groups.north: no series is called"),
        ({"rows": {"series": ["nowhere"]}}, "rows.series: no series or group"),
        ({"rows": {"slice": "outside_swiching"}}, "rows.slice: "),
        ({"rows": {"leads": ["48h", "96h"]}}, "rows.leads: they all lie beyond"),
        ({"study": {"horizon": "soon"}}, "study.horizon: 'soon' is not a duration"),
        ({"study": {"horizon": "1M"}}, "study.horizon: '1M' could be minutes or months"),
        ({"fleet": {"series": 0}}, "fleet.series: "),
        ({"periods": {"again": {"length": "30d"}}}, "periods.again: it shares origins with scored"),
        ({"periods": {"scored": {"first": date(2040, 1, 1), "last": date(2040, 2, 1)}}}, "periods.scored: "),
        ({"periods": {"tuning": {"length": "30d"}}}, "periods.tuning: it must end before"),
        ({"pool": ["scored", "again"]}, "pool: no scored or replicate period is called 'again'"),
        ({"decide_on": "pooled"}, "pool: a pooled estimate needs two"),
        ({"tuning": [RULE]}, "periods.tuning: tuning rules need a period"),
        (
            {"tuning": [RULE | {"values": [1, -2]}], "periods": TUNED},
            "tuning[1].values: spread = -2 is refused",
        ),
        ({"tuning": [RULE | {"minimise": {"arm": "plain"}}], "periods": TUNED}, "tuning[1].minimise.arm: "),
        ({"predictions": [{"contrast": "C2", "high": 0}]}, "predictions[1].contrast: no contrast is called"),
        ({"predictions": [{"contrast": "C1"}]}, "predictions[1]: give low, high or both"),
        ({"predictions": [{"arm": "wide", "metric": "cover", "low": 0}]}, "predictions[1].metric: "),
        ({"gates": [{"kind": "leekage"}]}, "gates[1].kind: unknown kind 'leekage'; did you mean 'leakage'"),
        ({"gates": [{"kind": "leakage", "arms": "nobody"}]}, "gates[1].arms: no arm is called"),
        ({"gates": [{"kind": "noise_floor", "arm": "plain"}]}, "gates[1].arm: it cannot take another seed"),
        ({"transforms": [{"kind": "withhold", "tables": ["power"]}]}, "transforms[1].tables[1]: "),
        ({"analyses": [{"kind": "figures", "metrics": "scor"}]}, "analyses[1].metrics: "),
    ],
)
def test_a_mistake_is_named_by_its_key_before_any_computing(changes, message, tmp_path):
    with pytest.raises(InputError) as error:
        run_experiment(plan(**changes), fleet(), out=tmp_path / "out")
    assert f"001-widths: {message}" in str(error.value)
    assert not (tmp_path / "out").exists()


def test_a_meter_with_only_blank_readings_is_no_mistake():
    named = plan(groups={"north": ["dead"]}, contrasts=[C1 | {"without": "dead"}], cuts=["seasons"])
    with pytest.raises(InputError) as error:
        run_experiment(named, replace(fleet(), blank_series=("dead",)))
    assert "seasons" in str(error.value) and "dead" not in str(error.value)


def test_mistakes_come_together():
    broken = plan(contrasts=[C1 | {"arm": "x", "slice": "y"}], slices={"a": "b > 1", "c": "d > 1"})
    with pytest.raises(InputError) as error:
        run_experiment(broken, fleet())
    assert len(str(error.value).splitlines()) == 4


def test_mistakes_of_every_stage_come_in_one_round_under_the_keys_as_written():
    broken = plan(
        hypothesis="",
        study={"horizn": "1d", "run_delay": "soon"},
        periods={"again": {"earlier": "a year"}},
        pool=["scored", "again"],
        needs={"series": 99},
        contrasts=[{"name": "lost", "arm": "wide"}, C1 | {"min_gain": "much", "metrik": "mae", "arm": "x"}],
        predictions=[{"contrast": "lost", "low": 0}, {"arm": "wide", "period": "never", "low": 0}],
        gates=[{"kind": "leek"}, {"kind": "noise_floor", "arm": "manual_heuristic"}],
    )
    with pytest.raises(InputError) as error:
        run_experiment(broken, fleet())
    assert sorted(line.split(": ")[1] for line in str(error.value).splitlines() if ": " in line) == [
        *("contrasts[1].reference", "contrasts[2]", "contrasts[2].arm", "contrasts[2].min_gain"),
        *("gates[1].kind", "gates[2].arm", "hypothesis", "needs", "periods.again.earlier"),
        *("predictions[2].period", "study", "study.run_delay"),
    ]


def test_files_that_are_not_plans(tmp_path):
    (tmp_path / "plan.toml").write_text("hypothesis = 'x'\n[arms\n")
    with pytest.raises(InputError, match=r"plan\.toml: .*line 2"):
        load_plan(tmp_path / "plan.toml")
    with pytest.raises(InputError, match="no such file, and no shipped plan"):
        load_plan("999")


def test_what_the_data_lacks_stops_a_plan_that_needs_it_and_is_noted_by_one_that_wants_it():
    asked = {"series": 5, "history": "3y", "weather": ["temperature", "snow"], "members": 51, "events": True}
    with pytest.raises(InputError) as error:
        run_experiment(plan(needs=asked), fleet())
    _, _, lacks = set_up(load_plan(plan(wants=asked)), fleet(), {})
    assert len(lacks) == 5 and all(lack in str(error.value) for lack in lacks)
    assert "temperature" not in str(error.value)


def test_periods_are_placed_from_the_scored_one_and_cut_to_the_readings():
    periods = TUNED | {"even": {"earlier": "240d", "months": "even"}, "ancient": {"earlier": "3y"}}
    _, setup, lacks = set_up(load_plan(plan(periods=periods)), fleet(), {})
    placed = setup.periods
    assert (placed["scored"].last, len(setup.origins())) == (day_number(fleet().settings.last_origin), 120)
    assert setup.origins("tuning")[-1] + DAY + fleet().settings.reading_delay <= setup.origins()[0]
    assert {day.month for day in setup.origins("even").astype("datetime64[us]").tolist()} == {8, 10}
    assert "ancient" not in placed and "ancient period" in lacks[0] and "cannot be run" in lacks[0]


def test_shipped_plans_answer_to_their_numbers():
    assert load_plan("81").name == load_plan("081").name == "081-weekly-retraining"
    assert {"024", "032", "081", "192"} <= {shipped.name[:3] for shipped in shipped_plans()}


@pytest.mark.parametrize("shipped", shipped_plans(), ids=lambda shipped: shipped.name)
def test_each_shipped_plan_is_sound_and_its_fleet_has_all_that_it_wants(shipped):
    light = {"step": 60, "members": max(shipped.settings.wants.members, 1), "run_years": 0.05}
    assert set_up(shipped, simulate_study(**shipped.settings.fleet | light).study, {})[2] == ()


def test_dependencies_are_read_without_loading_the_plans():
    found = {name: tuple(needed) for name, needed in shipped_dependencies().items()}
    assert found == {shipped.name: shipped.settings.depends_on for shipped in shipped_plans()}
