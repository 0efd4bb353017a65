from datetime import date

import numpy as np
import polars as pl
import pytest

from gridbench.engine import InputError, forecast, score, study_from_frames
from tests.fleets import fleet, with_settings
from tests.scored_studies import random_study

FIRST = date(2025, 10, 1)


def every(days, **settings):
    study = fleet(series=1).study
    return with_settings(study, first_origin=FIRST, horizon="48h", origin_every=f"{days}d", **settings)


def test_a_built_in_arm_gives_the_same_forecasts_at_fewer_origins():
    daily, weekly = (forecast(every(days), "gam_kalman")["gam_kalman"] for days in (1, 7))
    assert weekly.equals(daily.filter((pl.col("origin").dt.date() - FIRST).dt.total_days() % 7 == 0))
    asked = forecast(every(7), "gam_kalman", origin="2025-10-02")["gam_kalman"]
    assert asked.equals(daily.filter(pl.col("origin").dt.date() == date(2025, 10, 2)))


def test_the_origins_of_files_are_thinned_too():
    study = with_settings(random_study(holes=0), first_origin="2024-01-03", origin_every="10d")
    days = forecast(study, "a")["a"]["origin"].dt.ordinal_day().unique()
    assert days.to_list() == list(range(3, 71, 10))


def test_a_users_model_warms_up_only_on_the_same_cycle_and_the_store_knows(tmp_path):
    seen = set()

    class Last:
        version = 1

        def predict(self, history, request):
            seen.add((request.origin.astype("datetime64[D]").item() - FIRST).days)
            return np.full(len(request.times), history.power[-1])

    arms = {"mine": {"model": Last(), "filter": True}}
    thinned = forecast(every(7), arms, jobs=1)["mine"]
    assert {day % 7 for day in seen} == {0} and min(seen) < -50
    assert thinned["origin"].n_unique() == sum(day >= 0 for day in seen)

    arms = {"mine": {"model": "tests.engine.backtest.test_origin_every:Flat", "version": 1}}
    score(every(1), arms, store=tmp_path)
    assert score(every(7), arms, store=tmp_path).scores.equals(score(every(7), arms).scores)


class Flat:
    def predict(self, history, request):
        return np.full(len(request.times), history.power[-1])


def test_part_of_a_day_is_refused():
    with pytest.raises(InputError, match=r"study\.origin_every: write whole days"):
        study_from_frames(pl.DataFrame(), settings={"study": {"origin_every": "36h"}})
