from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridbench.engine import InputError
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.jobs.score import score_study
from gridbench.engine.scoring.request import RowLimits, ScoreRequest
from gridbench.engine.study.series import Meter
from tests.scored_studies import START, joined_rows, line, random_study, slow_score


def count(results, arm, status, reason=""):
    lines = results.rows.filter(arm=arm, series_id="all", status=status)
    return lines.filter(pl.col("reason").fill_null("").str.contains(reason))["rows"].sum()


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([1, 5, 30, 400]), st.sampled_from([0, 0.02, 0.15]))
def test_the_row_set_is_that_of_a_join_and_every_row_is_accounted_for(seed, leads, holes):
    study = random_study(seed, days=40, leads=leads, arms=("a", "b", "c"), holes=holes, every=3)
    results, rows = score_study(study), joined_rows(study)
    for arm, file in study.forecasts.items():
        assert count(results, arm, "offered") == sum(file.series_rows.values())
        assert count(results, arm, "kept") == len(rows) // 3
        assert count(results, arm, "offered") == count(results, arm, "kept") + count(results, arm, "lost")
        assert line(results.scores, arm=arm)["score"] == pytest.approx(slow_score(rows.filter(arm=arm)))


def test_each_loss_has_its_reason():
    study = random_study(arms=("a",), meters=[Meter("s", "primary")])
    forecast, readings = study.forecasts["a"].by_series["s"], study.readings["s"]
    actual = np.append(readings.power, np.full(100, np.nan))[forecast.rows.positions() - readings.start]
    spoilt = ~np.isfinite(forecast.quantiles).all(axis=0) & (actual > 0)
    results = score_study(study)
    found = [count(results, "a", "lost", reason) for reason in ("no reading", "metering fault", "not finite")]
    assert found == [np.isnan(actual).sum(), (actual == 0).sum(), spoilt.sum()]


def test_only_an_arm_that_omits_over_one_per_cent_is_named():
    whole, holed = random_study(holes=0), random_study(holes=0.02)
    study = replace(whole, forecasts={"a": whole.forecasts["a"], "b": holed.forecasts["b"]})
    assert [warning[:7] for warning in score_study(study).warnings if "leaves out" in warning] == ["b leave"]
    study.forecasts["b"] = random_study(holes=0.002).forecasts["b"]
    assert not any("leaves out" in warning for warning in score_study(study).warnings)


def test_the_hash_follows_keys_actuals_and_capacities_alone():
    study = random_study(days=9, holes=0)

    def hashed(arms="all", request=None, **changes):
        return score_study(replace(study, **changes), arms, request).totals.row_set

    def with_reading(position):
        power = study.readings["s2"].power.copy()
        power[position] += 1e-9
        return {**study.readings, "s2": replace(study.readings["s2"], power=power)}

    study.meters["s2"] = replace(study.meters["s2"], capacity=30.0)
    assert (
        hashed()
        == hashed("b")
        == hashed(request=ScoreRequest(slices=("light",)))
        == hashed(readings=with_reading(0))
    )
    others = [
        hashed(readings=with_reading(300)),
        hashed(meters={**study.meters, "s2": replace(study.meters["s2"], capacity=31.0)}),
        hashed(request=ScoreRequest(limits=RowLimits(leads=(0, 59 * HOUR)))),
    ]
    assert len({hashed(), *others}) == 4


@pytest.mark.parametrize(
    ("limits", "condition"),
    [
        (RowLimits(leads=(5 * HOUR, 30 * HOUR)), pl.col("lead").is_between(6, 30)),
        (RowLimits(series=("second",)), pl.col("series_id") == "s2"),
        (
            RowLimits(origins=((START + DAY, START + 9 * DAY),)),
            pl.col("origin").is_between(START + DAY, START + 9 * DAY),
        ),
        (RowLimits(slice="month_2024-02"), pl.col("start").dt.month() == 2),
        (RowLimits(slice="hour < 3 OR lead_0_24h"), (pl.col("start").dt.hour() < 3) | (pl.col("lead") <= 24)),
    ],
)
def test_limits_narrow_the_row_set(limits, condition):
    study = random_study(groups={"second": "s2"})
    results, rows = (
        score_study(study, request=ScoreRequest(limits=limits)),
        joined_rows(study).filter(condition, arm="b"),
    )
    found = line(results.scores, arm="b")
    assert (found["rows"], found["score"]) == pytest.approx((len(rows), slow_score(rows)))
    assert count(results, "b", "offered") == len(rows) + count(results, "b", "lost")


def test_the_study_limits_files_by_origin_and_horizon():
    study = random_study(
        study={"first_origin": "2024-01-05", "last_origin": "2024-01-06", "horizon": "10h"}, holes=0
    )
    assert line(score_study(study).scores, arm="a")["rows"] == 2 * 2 * 10


def test_replacement_actuals_are_scored_in_the_same_points():
    study = random_study(days=5, holes=0)
    raised = replace(study.readings["s1"], power=study.readings["s1"].power + 5)
    plain, other = (
        line(score_study(study, request=ScoreRequest(actuals=actuals)).scores, arm="a", series_id="s1")
        for actuals in ({}, {"s1": raised})
    )
    assert (other["bias_own"], other["capacity"]) == pytest.approx((plain["bias_own"] - 5, plain["capacity"]))


def test_an_empty_row_set_says_why():
    with pytest.raises(
        InputError, match=r"a offers 600 rows, and all were lost \(600: outside the chosen origins"
    ):
        score_study(random_study(days=5, holes=0, study={"first_origin": "2030-01-01"}))


def test_series_that_cannot_be_scored_are_named_and_the_run_goes_on():
    study = random_study(days=5, holes=0, meters=[Meter("dead"), Meter("live"), Meter("unknown")])
    study.readings["dead"].power[:] = 0
    del study.meters["unknown"]
    results = score_study(study)
    assert results.totals.series == ("live",)
    assert count(results, "a", "lost", "capacity is 0") > 0
    assert count(results, "a", "lost", "has no readings") == 300
    assert "no rows are scored for series dead, unknown; rows.csv says why" in results.warnings


def test_a_series_may_not_take_a_pools_name():
    with pytest.raises(InputError, match="names a pool"):
        score_study(random_study(days=2, meters=[Meter("all")]))


def test_files_with_different_levels_can_be_held_to_the_setting():
    study = random_study(days=3, levels=(0.1, 0.5, 0.9))
    study.forecasts["b"] = random_study(days=3).forecasts["b"]
    assert score_study(study, "a").totals.levels == (0.1, 0.5, 0.9)
    assert score_study(
        replace(study, config=random_study(days=1, study={"levels": [0.5]}).config)
    ).totals.levels == (0.5,)
    with pytest.raises(InputError, match=r"a: has no quantiles at \[0.25\]"):
        score_study(replace(study, config=random_study(days=1, study={"levels": [0.25]}).config))
