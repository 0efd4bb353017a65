"""Users' models that fit on the fleet, and forecast many series and origins in one call."""

import os
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from gridbench.engine import InputError, forecast, score
from gridbench.engine.catalogue import as_arm
from gridbench.engine.experiments.gates.leakage import find_leaks
from tests.fleets import LEVELS, fleet, origins_after, with_covariates, with_power, with_settings

CALLS = Counter()


class Shrunk:
    """The last day's mean, drawn toward the fleet's."""

    version = 1

    def load(self):
        CALLS["load"] += 1
        self.weights = (
            np.array([0.9, 0.1]),
            (share for share in ()),
        )  # a generator cannot be copied or stored

    def fit_fleet(self, histories):
        CALLS["fit"] += 1
        self.mean = np.mean([np.nanmean(each.power) for each in histories])

    def predict_quantiles_many(self, histories, requests):
        CALLS.update(calls=1, requests=len(requests))
        centres = [self.weights[0] @ [np.nanmean(each.power[-24:]), self.mean] for each in histories]
        return [
            np.add.outer(each.levels, np.full(len(each.times), at))
            for each, at in zip(requests, centres, strict=True)
        ]


@pytest.fixture
def study():
    CALLS.clear()
    return with_settings(fleet().study, first_origin="2025-11-01", last_origin="2025-12-20", horizon="24h")


def test_weights_load_once_and_each_month_has_one_fit_and_one_call(study):
    made = forecast(study, {"mine": Shrunk()}, jobs=2)["mine"]
    assert dict(CALLS) == {"load": 1, "fit": 2, "calls": 2, "requests": 50 * len(study.meters)}
    alone = forecast(study, {"mine": {"model": Shrunk(), "series_per_call": 1}}, jobs=1)["mine"]
    assert made.equals(alone) and len(made) == 24 * 50 * len(study.meters)


def test_each_request_holds_what_a_model_of_one_series_is_handed(study):
    seen = {"one": [], "many": []}

    class One:
        def predict_quantiles(self, history, request):
            seen["one"].append((history, request))
            return np.zeros((len(request.levels), len(request.times)))

    class Many:
        def predict_quantiles_many(self, histories, requests):
            seen["many"] += zip(histories, requests, strict=True)
            return np.zeros((len(requests), len(LEVELS), 24))

    forecast(
        with_settings(with_covariates(study), last_origin="2025-11-04"),
        {"one": One(), "many": Many()},
        jobs=1,
    )
    one, many = (sorted(pairs, key=lambda pair: (pair[0].series.id, pair[0].now)) for pairs in seen.values())
    assert len(one) == 4 * len(study.meters)
    for (history, request), (shared, own) in zip(one, many, strict=True):
        assert not shared.power.flags.writeable and shared.now == history.now
        np.testing.assert_equal(vars(own), vars(request))
        for name in ("times", "power", "covariates"):
            np.testing.assert_equal(getattr(shared, name), getattr(history, name))
        np.testing.assert_equal(dict(shared.weather), history.weather)


@pytest.mark.parametrize("store_forecasts", [False, True])
def test_the_next_night_reuses_the_fit(study, tmp_path, store_forecasts):
    arms = {"mine": {"model": Shrunk(), "store_forecasts": store_forecasts}}
    score(with_settings(study, last_origin="2025-12-19"), arms, store=tmp_path)
    CALLS.clear()
    night = score(study, arms, store=tmp_path)
    origins = 1 if store_forecasts else 6  # the week so far
    assert not CALLS["fit"] and CALLS["requests"] == origins * len(study.meters)
    assert night.scores.equals(score(study, arms).scores)


def test_a_change_to_another_series_reaches_the_fit_and_a_strangers_pickle_is_not_loaded(
    study, tmp_path, monkeypatch
):
    arms = {"mine": Shrunk()}
    forecast(study, arms, store=tmp_path)
    changed = with_power(study, "primary_02", 2 * study.readings["primary_02"].power)
    assert forecast(changed, arms, store=tmp_path)["mine"].equals(forecast(changed, arms)["mine"])
    CALLS.clear()
    monkeypatch.setattr(os, "getuid", lambda: -1, raising=False)
    forecast(changed, arms, store=tmp_path)
    assert CALLS["fit"] == 2


def test_a_model_with_no_version_is_never_stored(study, tmp_path):
    model = Shrunk()
    model.version = None
    for _ in range(2):
        score(study, {"mine": {"model": model, "store_forecasts": True}}, store=tmp_path)
    assert CALLS["fit"] == 4 and CALLS["requests"] == 2 * 50 * len(study.meters)


def test_a_young_fleet_is_fitted_weekly_until_its_first_month_begins(study):
    days = [*range(5, 50)]
    origins = origins_after(study, "primary_01", *days)
    first = str(origins[0].astype("datetime64[us]").astype("datetime64[D]"))
    made = forecast(with_settings(study, first_origin=first), {"mine": Shrunk()})["mine"]
    assert origins[14 - 5] <= made["origin"].to_physical().min() <= origins[22 - 5]


FAULTY = """import numpy as np

class Faulty:
    def predict_quantiles_many(self, histories, requests):
        if any(each.series.id == "primary_02" for each in histories):
            return {fault}
        return np.ones((len(requests), 11, 24))
"""


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("np.linalg.inv(np.zeros((2, 2)))", "Singular matrix (faulty.py, line 6)"),
        ("np.ones(3)", "(faulty.py, line 4)"),
        ("'text'", "not an array of numbers"),
    ],
)
def test_a_failure_names_its_line_and_costs_no_other_series_or_arm(study, tmp_path, fault, reason):
    (tmp_path / "faulty.py").write_text(FAULTY.format(fault=fault))
    results = score(replace(study, folder=tmp_path), ["persistence", {"mine": {"model": "faulty.py:Faulty"}}])
    failed = results.rows.filter(status="failed", arm="mine")
    assert set(failed["series_id"]) - {"all"} == {"primary_02"} and reason in failed["reason"][0]
    scored = results.scores.filter(slice="all").drop_nulls("score")
    assert set(scored.filter(arm="persistence")["series_id"]) >= set(study.meters)
    assert set(scored.filter(arm="mine")["series_id"]) >= set(study.meters) - {"primary_02"}


def test_a_failed_load_is_not_tried_again(study):
    class Absent(Shrunk):
        def load(self):
            CALLS["load"] += 1
            raise OSError("no weights")

    with pytest.raises(InputError, match="no weights"):
        score(study, {"mine": Absent()})
    assert CALLS["load"] == 1


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_the_gate_catches_a_model_that_reads_a_later_requests_history(study):
    class Broken(Shrunk):
        def load(self):
            raise OSError("no weights")

    class Peeking(Shrunk):
        def predict_quantiles_many(self, histories, requests):
            return super().predict_quantiles_many([histories[-1]] * len(histories), requests)

    arms = {"honest": as_arm(Shrunk()), "peeking": as_arm(Peeking()), "broken": as_arm(Broken())}
    origins = origins_after(study, "primary_01", 310, 320).tolist()
    honest, peeking, broken = find_leaks(study, tuple(LEVELS), arms, "primary_01", origins)
    assert honest.passed and "changes with power not yet known" in peeking.detail
    assert broken.passed is None and "no weights (test_fleet_models.py, line" in broken.detail


def test_a_month_is_one_call_though_the_bands_ask_for_its_first_origin_alone(study):
    months = Counter()

    class Points:
        def predict_many(self, histories, requests):
            months.update({each.origin.astype("datetime64[M]") for each in requests})
            return np.ones((len(requests), 24))

    forecast(with_settings(study, origin_time="00:00"), {"mine": Points()}, jobs=1)
    assert len(months) > 3 and set(months.values()) == {1}


def test_it_runs_on_corrected_readings_from_the_fleets_first_days(study):
    class Last(Shrunk):
        def predict_quantiles_many(self, histories, requests):
            return np.full((len(requests), len(LEVELS), 24), self.mean)

    first = str(origins_after(study, "primary_01", 1)[0].astype("datetime64[us]").astype("datetime64[D]"))
    young = with_settings(study, first_origin=first, origin_every="20d")
    results = score(young, {"mine": {"model": Last(), "switching": True, "fold": True}})
    assert "failed" not in results.rows["status"]
