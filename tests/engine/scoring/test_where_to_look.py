"""Daily errors, and the choice of the series to draw."""

import numpy as np
import polars as pl
import pytest

from gridbench.engine import score
from gridbench.engine.evaluation import tasks
from gridbench.engine.scoring.daily_errors import worst_first
from gridbench.engine.scoring.series.shortlist import Shortlist
from gridbench.engine.study.series import Meter
from tests.scored_studies import joined_rows, random_study


def test_daily_errors_are_those_of_each_periods_latest_median():
    study = random_study(days=20, every=2, study={"timezone": "Australia/Brisbane"})
    results, rows = score(study), joined_rows(study).with_columns(day=pl.col("start").dt.date().cast(int))
    median = pl.col("quantiles").arr.get(results.totals.levels.index(0.5))
    expected = (
        rows.filter(pl.col("day") <= pl.col("day").min().over("series_id", "origin").max())
        .unique(["arm", "series_id", "time"], keep="last")
        .group_by("arm", "series_id", "day")
        .agg(error=(100 * (median - pl.col("actual")).abs() / pl.col("capacity")).mean())
        .sort("arm", "series_id", "day")
    )
    assert results.daily.days.tolist() == expected["day"].unique().sort().to_list()
    found = np.ravel([results.daily.per_series(arm) for arm in range(2)])
    np.testing.assert_allclose(found, expected["error"], rtol=1e-5)


def test_a_day_with_few_rows_is_not_ranked():
    errors, rows = np.array([1, 9, 3, np.nan, 2]), np.array([48, 5, 48, 0, 30])
    assert worst_first(errors, rows).tolist() == [2, 4, 0]


@pytest.mark.parametrize("batch_size", [1, 64])
def test_fans_go_to_the_worst_of_each_pool_however_the_work_is_cut(monkeypatch, batch_size):
    monkeypatch.setattr(tasks, "_BATCH_SERIES", batch_size)
    order = np.random.default_rng(0).permutation(30)  # a series' place sets its size, and so its score
    meters = [Meter(f"s{n:02}", "generator" if n < 8 else "primary") for n in order]
    results = score(random_study(days=4, leads=24, meters=meters))
    scores = results.scores.filter(pl.col("series_id").str.starts_with("s"), arm="a", slice="all")
    worst = scores.sort("score", descending=True)["series_id"].to_list()
    generators, substations = ([name for name in worst if (name < "s08") == kind] for kind in (True, False))
    assert {fan.series_id for fan in results.fans} == {*substations[:12], *generators[:4]}


def test_only_a_series_that_is_among_the_worst_so_far_costs_a_fan():
    shortlist, meters = Shortlist(2), [Meter(name) for name in "abcdef"]
    assert shortlist.admit(meters[:3], np.array([[3.0, 1, 2], [3, 1, 2]])) == [0, 2]
    assert shortlist.admit(meters[3:], np.array([[1.0, 1, 9], [1, 9, 1]])) == [1, 2]
