import json
import pickle
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from gridbench.engine import InputError, export_forecasts, forecast, score
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.core.clock import HOUR
from gridbench.engine.evaluation import tasks
from gridbench.engine.evaluation.arm_set import ArmSet
from gridbench.engine.evaluation.tasks import plan_tasks
from gridbench.engine.jobs.streaming import ParquetStream
from gridbench.engine.scoring.request import ScoreRequest
from gridbench.engine.study.model import Observations
from gridbench.engine.study.series import Meter
from tests.scored_studies import HOURLY, line, random_study

SET_ORIGINS = {"first_origin": "2024-02-20", "last_origin": "2024-02-29", "horizon": "24h"}


class Persistence:
    def __init__(self, breaks_on=None):
        self.breaks_on = breaks_on

    def predict_quantiles(self, history, request):
        if history.series.id == self.breaks_on:
            raise ArithmeticError("singular")
        known = history.power[np.isfinite(history.power)]
        return np.tile(np.quantile(known[-24:], request.levels)[:, None], len(request.times))


@pytest.fixture(scope="module")
def study():
    return random_study(holes=0, study=SET_ORIGINS)


def test_models_take_the_files_rows_when_the_study_sets_no_origins():
    mine = {"model": Persistence(), "least_history": "0h"}
    results = score(random_study(days=20, leads=30, every=7, holes=0), ["a", {"mine": mine}])
    assert results.rows.filter(series_id="all")["rows"].to_list() == [2 * 3 * 30] * 4
    assert results.warnings == ()


def test_the_operators_heuristic_is_the_default_reference(study):
    results = score(study, "all,manual_heuristic")
    assert results.totals.arms == ("a", "b", "manual_heuristic")
    assert set(results.contrasts["reference"]) == {results.reference} == {"manual_heuristic"}
    assert line(results.scores, arm="a")["rows"] == 2 * 10 * 24


def test_a_series_that_fails_or_is_too_short_is_named_and_the_run_goes_on(study):
    short = replace(study.readings["s1"], power=study.readings["s1"].power[:3])
    study = replace(
        study, meters={**study.meters, "s3": Meter("s3")}, readings={**study.readings, "s3": short}
    )
    results = score(study, ["manual_heuristic", {"mine": Persistence("s2")}])
    assert results.totals.series == ("s1", "s2")
    assert line(results.rows, series_id="s2", status="failed")["reason"].startswith(
        "ArithmeticError: singular"
    )
    assert "no rows are scored for series s3; rows.csv says why" in results.warnings


def test_weather_slices_follow_the_weather_that_was_expected(study):
    readings = study.readings["s1"]
    times = HOURLY.times(readings.start, readings.stop)
    even_day = (times - HOUR) // (24 * HOUR) % 2 == 0
    columns = {"temperature": np.where(even_day, -5, 9), "irradiance": np.where(even_day, 0, 500)}
    weather = {"w": Observations(times, HOUR, {name: v.astype(np.float32) for name, v in columns.items()})}
    study = replace(study, meters={"s2": replace(study.meters["s2"], site_id="w")}, weather=weather)
    results = score(study, "manual_heuristic", weather_mode="hindsight")
    assert results.labels == ("hindsight weather",)
    assert line(results.scores, slice="sunny_middays")["rows"] == 5 * 5
    assert line(results.scores, slice="cold_nights")["rows"] == pytest.approx(5 * 15, abs=5)


def test_a_contrast_with_an_arm_outside_the_run_is_left_out_with_a_warning():
    study = random_study(days=3, holes=0, contrasts=[{"arm": "a", "reference": "gam"}])
    assert "add gam to --arms" in score(study).warnings[0]
    with pytest.raises(InputError, match=r"contrasts\[1\]: no arm is called 'gamm'; did you mean 'gam'"):
        score(random_study(days=3, contrasts=[{"arm": "a", "reference": "gamm"}]))


@pytest.mark.parametrize(
    ("arms", "message"),
    [("a,gamm", "did you mean 'gam'"), (" , ", "no arm is named"), ([Persistence()], "a name")],
)
def test_mistakes_in_arms(study, arms, message):
    with pytest.raises(InputError, match=message):
        score(study, arms)


def test_a_task_survives_pickling(study):
    arm_set = ArmSet.of(study, "a,manual_heuristic")
    task, _, _ = plan_tasks(arm_set, ScoreRequest(slices=("light",), sql_slices={"late": "hour > 20"}))
    (totals,) = task(("s1",))[0].totals
    assert isinstance(arm_set.backtest, Backtest)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(task))(("s1",))[0].totals[0].sums, totals.sums)


def test_a_forecast_is_the_same_alone_or_with_others_and_on_any_threads(study):
    alone = forecast(study, "manual_heuristic", jobs=1)["manual_heuristic"]
    assert alone.equals(forecast(study, "climatology,manual_heuristic,a", jobs=2)["manual_heuristic"])
    assert alone.columns[:6] == ["series_id", "origin", "time", "q0.01", "q0.05", "q0.1"]


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("latest", datetime(2024, 3, 11, 9, tzinfo=UTC)),
        ("2024-02-01", datetime(2024, 2, 1, 9, tzinfo=UTC)),
        ("2024-02-01T10:10+01:00", datetime(2024, 2, 1, 9, 10, tzinfo=UTC)),
    ],
)
def test_one_origin(study, origin, expected):
    frame = forecast(study, "manual_heuristic", origin=origin)["manual_heuristic"]
    assert (frame["origin"].unique().to_list(), len(frame)) == ([expected], 2 * 24)


def test_a_files_latest_origin_is_its_own(study):
    assert forecast(study, "a", origin="latest")["a"]["origin"].unique().to_list() == [
        datetime(2024, 3, 10, 9, tzinfo=UTC)
    ]


def test_an_export_stays_in_its_folder_carries_labels_and_survives_a_failed_one(study, tmp_path):
    arms = {"../mine": Persistence()}
    path = export_forecasts(study, arms, out=tmp_path, weather_mode="hindsight").paths["../mine"]
    with pytest.raises(InputError, match=r"there are no forecasts from \.\./mine"):
        export_forecasts(study, arms, out=tmp_path, origin="1990-01-01")
    assert [found for found in tmp_path.rglob("[!.]*") if found.is_file()] == [path]
    assert path.parent == tmp_path / "forecasts"
    assert pl.read_parquet(path).equals(forecast(study, arms)["../mine"])
    assert json.loads(pq.read_metadata(path).metadata[b"gridbench"])["labels"] == ["hindsight weather"]


def test_a_stream_takes_frames_with_different_columns(tmp_path):
    with ParquetStream(tmp_path / "a.parquet", {"key": "value"}) as stream:
        stream.write(pl.DataFrame({"x": [1.0]}))
        stream.write(pl.DataFrame({"x": [2.0], "flow": [-2.0]}))
    assert pl.read_parquet(tmp_path).rows() == [(1.0, None), (2.0, -2.0)]
    assert pq.read_metadata(tmp_path / "a.parquet").metadata[b"key"] == b"value"


def test_a_series_that_cannot_be_summed_is_named_and_costs_no_other(study, monkeypatch):
    whole = tasks.score_batch

    def fragile(scoring, periods, *others):
        return (
            1 / 0
            if any(each.series.meter.id == "s1" for each in periods)
            else whole(scoring, periods, *others)
        )

    monkeypatch.setattr(tasks, "score_batch", fragile)
    results = score(study, "a")
    assert results.rows.filter(status="failed")["series_id"].to_list() == ["s1"]
    assert len(results.totals.series) == 1 and "ZeroDivisionError" in results.warnings[0]


def test_counts_stay_right_past_32_bits(study, monkeypatch):
    plain, whole, times = score(study), tasks.score_batch, 2**33

    def multiplied(*arguments):
        row_set, (totals,) = whole(*arguments)
        blocks = {scheme: (numbers, sums * times) for scheme, (numbers, sums) in totals.blocks.items()}
        counts = {entry: rows * times for entry, rows in row_set.counts.items()}
        return replace(row_set, counts=counts), [replace(totals, sums=totals.sums * times, blocks=blocks)]

    monkeypatch.setattr(tasks, "score_batch", multiplied)
    large = score(study)
    for name in ("scores", "levels", "contrasts", "rows"):
        expected = [rows * times for rows in getattr(plain, name)["rows"]]
        assert expected and getattr(large, name)["rows"].to_list() == expected
    assert large.run["row_set"]["rows"] == plain.run["row_set"]["rows"] * times
