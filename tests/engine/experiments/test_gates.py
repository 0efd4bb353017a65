from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from gridbench.engine import run_experiment, simulate_study
from gridbench.engine.backtest.origins import study_origins
from gridbench.engine.backtest.view import View
from gridbench.engine.catalogue import as_arm
from gridbench.engine.core.clock import DAY, window
from gridbench.engine.core.settings import parse_duration
from gridbench.engine.experiments.gates.fake_ensemble import OFFSETS, judge_responses
from gridbench.engine.experiments.gates.leakage import find_leaks, origins_to_test
from gridbench.engine.models.gam.model import GAM
from gridbench.engine.readers.load import load_study
from gridbench.engine.stages.bands import Bands
from gridbench.engine.study.model import Event
from tests.fleets import WITHOUT_TORCH
from tests.small_plans import fleet, plan

SERIES = "primary_01"
LEVELS = (0.1, 0.5, 0.9)
SMALL_TREES = {"rounds": 4, "rows": 500}


def settled(study, **settings):
    settings = study.settings.model_copy(update={"horizon": parse_duration("48h"), **settings})
    return replace(study, config=study.config.model_copy(update={"study": settings}))


def leak(arm, study=None, **options):
    study = settled(study or fleet())
    origins = origins_to_test(study_origins(study), 2)
    return find_leaks(study, LEVELS, {"arm": as_arm(arm)}, SERIES, origins, **options)[0]


class Honest:
    """Last week's reading at the same time."""

    def centre(self, history, request):
        places = np.searchsorted(history.times, request.times - np.timedelta64(7, "D"))
        return history.power[places.clip(0, len(history.power) - 1)]

    def predict_quantiles(self, history, request):
        return self.centre(history, request) + history.capacity * 0.1 * (request.levels[:, None] - 0.5)


def mixed_with(truth, share, smooth=False):
    """A model that adds a share of the answer, from a closure."""

    class Cheat(Honest):
        def centre(self, history, request):
            readings = truth()
            first = readings.grid.after(int(request.origin.astype(np.int64)))
            answer = window(readings.power, readings.start, first, first + len(request.times))
            return (1 - share) * super().centre(history, request) + share * (
                answer.mean() if smooth else answer
            )

    return Cheat()


@pytest.mark.parametrize("weather", ["runs", "no runs", "hindsight"])
def test_every_built_in_arm_passes_the_leakage_gate(weather):
    study = simulate_study(
        series=1, years=0.25, step=60, members=3, runs=weather == "runs", end=date(2026, 5, 1)
    ).study
    study = settled(
        study, weather="hindsight" if weather == "hindsight" else "forecast", first_origin=date(2026, 3, 20)
    )
    origins = origins_to_test(study_origins(study), 2)
    events = [Event(SERIES, origin - 2 * DAY, origin + DAY, 1.0) for origin in origins]
    smaller = dict.fromkeys(("boosted", "boosted_published"), SMALL_TREES)
    smaller["physics"] = {"steps": 50, "tuning_steps": 50, "rows": 300, "bands": "14d", "filter": False}
    arms = {name: as_arm({"model": name, **smaller.get(name, {})}) for name in WITHOUT_TORCH}
    leaks = find_leaks(replace(study, events=tuple(events)), LEVELS, arms, SERIES, origins)
    assert [found for found in leaks if not found.passed] == []


def test_an_honest_model_passes_even_if_it_was_trained_elsewhere():
    weekly = fleet().readings[SERIES].power[: 52 * 168].reshape(-1, 168).mean(axis=0)

    class Pretrained(Honest):
        def centre(self, history, request):
            hours = request.times.astype("datetime64[h]").astype(int) - fleet().readings[SERIES].start
            return weekly[hours % 168] + 0.1 * super().centre(history, request)

    assert leak(Honest()).passed and leak(Pretrained()).passed


@pytest.mark.parametrize("name", ["stentaway", "feeders"])
def test_on_real_readings_an_honest_model_passes_and_a_cheat_does_not(shared, name):
    study = settled(load_study(shared / "studies" / name))
    series_id = next(name for name, meter in study.meters.items() if meter.kind != "generator")
    readings = study.readings[series_id]
    arms = {"honest": as_arm(Honest()), "cheat": as_arm(mixed_with(lambda: readings, 0.1))}
    found = find_leaks(study, LEVELS, arms, series_id, origins_to_test(study_origins(study), 2))
    assert [leak.passed for leak in found] == [True, False]


@pytest.mark.parametrize(("share", "smooth"), [(1, False), (0.05, False), (0.3, True)])
def test_a_cheat_through_a_closure_is_caught(share, smooth):
    found = leak(mixed_with(lambda: fleet().readings[SERIES], share, smooth))
    assert found.passed is False and "reads them from somewhere else" in found.detail


@pytest.mark.parametrize("cheats", [False, True])
def test_too_few_weeks_to_catch_a_cheat_is_no_pass(cheats):
    study = simulate_study(series=1, years=0.25, step=60, runs=False).study
    found = leak(mixed_with(lambda: study.readings[SERIES], 0.3 * cheats, smooth=True), study)
    assert found.passed is None and "too few weeks" in found.detail


def test_origins_with_no_future_to_overwrite_are_no_pass():
    study = settled(fleet())
    readings = study.readings[SERIES]
    origins = [int(readings.grid.time(readings.stop))]
    (found,) = find_leaks(study, LEVELS, {"arm": as_arm({"model": "climatology"})}, SERIES, origins)
    assert found.passed is None and "no future" in found.detail


def test_a_cheat_that_reads_a_file_makes_the_experiment_invalid_though_no_gate_was_planned(tmp_path):
    readings = fleet().readings[SERIES]
    np.save(tmp_path / "power.npy", readings.power)
    cheat = mixed_with(lambda: replace(readings, power=np.load(tmp_path / "power.npy")), 0.9)
    outcome = run_experiment(plan(rows={"series": SERIES}), fleet(), arms={"plain": cheat})
    assert outcome.headlines["high"][0] < 0
    assert outcome.verdict == "invalid" and set(outcome.results.contrasts["verdict"]) == {"invalid"}


@pytest.mark.parametrize("peeked", ["power", "weather"])
def test_an_arm_that_reaches_past_its_view_is_caught_and_the_input_named(peeked):
    class Peeking(GAM):
        def predict(self, batch):
            later = View(
                batch.view._fleet, batch.view._series, batch.view.time + 30 * DAY, batch.view._edition
            )
            span = batch.start, batch.stop
            values = later.power(*span) if peeked == "power" else later.observed("temperature", *span)
            return batch.forecast(batch.spread(values))

    arm = Bands(source=Peeking(), window="14d")
    assert f"changes with {peeked} not yet known" in leak(arm).detail
    in_hindsight = leak(arm, settled(fleet(), weather="hindsight"))
    assert in_hindsight.passed is (peeked == "weather")


def test_an_arm_that_learns_from_later_origins_run_with_it_is_caught():
    class Careless(GAM):
        def predict(self, batch):
            return batch.forecast(np.full(batch.shape, batch.readings().latest().mean()))

    assert leak(Bands(source=Careless(), window="14d")).passed is False


def test_models_that_ignore_their_data_or_never_repeat_fail():
    class Constant(Honest):
        def predict_quantiles(self, history, request):
            return np.ones((len(request.levels), len(request.times)))

    class Unseeded(Honest):
        def centre(self, history, request):
            return np.random.default_rng().random(len(request.times))

    assert "stays the same" in leak(Constant()).detail
    assert "seed it" in leak(Unseeded()).detail


@pytest.mark.parametrize("planted", ["heating", "solar"])
def test_known_answer_tells_a_model_with_the_term_from_one_without(planted):
    gates = [
        {"kind": "known_answer", "name": arm, "arms": arm, "planted": planted, "seeds": 1}
        for arm in ("gam", "climatology")
    ]
    outcome = run_experiment(plan(arms={}, contrasts=[], gates=gates), fleet())
    assert [gate.passed for gate in outcome.gates] == [True, False]
    assert outcome.verdict == "inconclusive" and outcome.results is None


def test_fake_ensemble_passes_the_gam_and_fails_an_arm_with_no_responses():
    gates = [
        {"kind": "fake_ensemble", "name": arm, "arm": arm, "required": False}
        for arm in ("gam_members", "climatology")
    ]
    outcome = run_experiment(plan(arms={}, contrasts=[], gates=gates), fleet())
    assert [gate.passed for gate in outcome.gates] == [True, False]
    assert outcome.verdict == "partly supported"


def test_each_check_of_the_fake_ensemble_can_fail():
    night = np.array([True, True, False])
    warmth, light = -OFFSETS[:, None] * np.ones(3), -OFFSETS[:, None] * ~night

    def failed(warmth, light, cold=night):
        return [n for n, row in enumerate(judge_responses(warmth, light, night, cold)) if not row["passed"]]

    assert failed(warmth, light) == []
    assert failed(-warmth, light) == failed(warmth, light, ~night) == [0, 1]
    assert failed(0 * warmth, light) == [1]
    assert failed(warmth + 1, light) == [2]
    assert failed(warmth, warmth) == [3]


def test_the_noise_floor_passes_a_real_gain_and_drowns_a_lucky_seed():
    trees = {"model": "boosted", "refit": "once", "bands": "14d", "inputs": "published", **SMALL_TREES}

    def passed(rival):
        arms = {"plain": trees, "wide": {"model": "plain", **rival}}
        small = {"rows": {"series": SERIES}, "periods": {"scored": {"length": "14d"}}}
        gates = [{"kind": "noise_floor", "arm": "plain"}]
        gate = run_experiment(plan(arms=arms, gates=gates, **small), fleet()).gates[0]
        return gate.passed

    assert passed({"spread": 20}) and not passed({"seed": 1})
