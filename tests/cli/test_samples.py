"""Published files, from `init` to a leaderboard with settings alone."""

import shutil
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from gridbench.engine import load_study
from gridbench.engine.core.clock import MINUTE, show
from gridbench.engine.study.calendar import calendar
from tests.commands import gridbench


@pytest.fixture
def drafted(shared, tmp_path):
    def drafted(sample, answers):
        """`init`'s draft, with each key of `answers` replaced by its value."""
        for path in (shared / "samples" / sample).iterdir():
            shutil.copyfile(path, tmp_path / path.name)
        gridbench("init", tmp_path)
        text = (tmp_path / "gridbench.toml").read_text()
        for question, answer in answers.items():
            assert question in text
            text = text.replace(question, answer)
        (tmp_path / "gridbench.toml").write_text(text)
        return tmp_path

    return drafted


def filled(**answers):
    return {f'{key} = "FILL IN"': f'{key} = "{answer}"' for key, answer in answers.items()}


def scores(study, arms, out):
    gridbench("score", study, "--arms", arms, "--out", out)
    return pl.read_csv(out / "scores.csv", schema_overrides={"series_id": pl.String})


def test_raw_wpd_files_score_as_stentaway(drafted, shared, tmp_path_factory):
    native, published = tmp_path_factory.mktemp("native"), shared / "studies/stentaway"
    settings = (published / "gridbench.toml").read_text().replace("2020-02-22", "2019-03-14")
    (native / "gridbench.toml").write_text(settings)
    for name in ("power.parquet", "series.csv"):
        shutil.copyfile(published / name, native / name)
    # The sample's weather starts later, and earlier years would add members to the ensemble.
    weather = pl.read_parquet(published / "weather.parquet")
    start, time = datetime(2017, 10, 1, tzinfo=UTC), pl.col("time")
    weather = weather.filter(time >= start).with_columns(pl.when(time > start).then("irradiance"))
    weather.write_parquet(native / "weather.parquet")
    raw = drafted(
        "wpd",
        filled(timezone="UTC", stamps="start")
        | {
            '"temperature" = "FILL IN"': 'temperature = "temp_location1"',
            '"irradiance" = "FILL IN"': 'irradiance = "solar_location1"',
            '# series_id = "NAME"': 'series_id = "stentaway"',
            '# site_id = "NAME"': 'site_id = "plymouth"',
            "[study]": settings,
        },
    )
    shutil.copyfile(published / "series.csv", raw / "series.csv")
    ours, theirs = (
        scores(study, "manual_heuristic,gam_kalman", study / "results").filter(series_id="stentaway")
        for study in (raw, native)
    )
    assert ours["rows"].equals(theirs["rows"]) and ours["rows"].max() == 14 * 336
    assert ours["score"].to_list() == pytest.approx(theirs["score"].to_list(), rel=1e-5)


def test_nged_live(drafted):
    study = drafted("nged_live", filled(stamps="end"))
    printed = gridbench("check", study)
    assert printed.count("sign = -1") >= 3 and "averaged to a step of 30m" in printed


def test_gefcom(drafted):
    study = drafted(
        "gefcom2012", filled(decimal=".", timezone="Etc/GMT+5") | {'# unit = "kW"': 'unit = "kW"'}
    )
    gridbench("check", study)
    assert 0 < scores(study, "manual_heuristic", study / "results")["score"][0] < 30


def test_scoringutils(drafted):
    study = drafted(
        "scoringutils",
        {'# where = { "target_type" = "VALUE" }': 'where.target_type = "Deaths"'},
    )
    gridbench("check", study)
    assert scores(study, "all", study / "results")["arm"].n_unique() == 4


BRISBANE, SYDNEY, CHICAGO = "Australia/Brisbane", "Australia/Sydney", "America/Chicago"


@pytest.mark.parametrize(
    ("sample", "answers", "zone", "first_end", "minutes", "periods", "holes"),
    [
        ("energex", filled(timezone=BRISBANE, stamps="start"), BRISBANE, "2020-06-30 14:30Z", 30, 17_520, 0),
        # It has 196 blanks, and one set of columns for the hour that is repeated.
        ("ausgrid", filled(timezone=SYDNEY), SYDNEY, "2020-04-30 14:15Z", 15, 35_040, 200),
        ("ercot", filled(timezone=CHICAGO), CHICAGO, "2020-01-01 07:00Z", 60, 8784, 0),
        ("entsoe", filled(issued="D-1 10:00"), "Europe/Paris", "2023-01-01 01:00Z", 60, 17_543, 5),
        ("aemo", {}, BRISBANE, "2021-08-31 14:30Z", 30, 2928, 0),
    ],
)
def test_operators_files(drafted, sample, answers, zone, first_end, minutes, periods, holes):
    folder = drafted(sample, answers | {'# horizon = "168h"': 'horizon = "48h"'})
    readings = next(iter(load_study(folder).readings.values()))
    grid, power = readings.grid, readings.power
    assert (show(grid.time(readings.start)), grid.step, len(power)) == (first_end, minutes * MINUTE, periods)
    assert np.isnan(power).sum() == holes
    hour = calendar(grid, readings.start, readings.stop, zone).minute // 60
    assert min(range(8), key=lambda each: np.nanmean(power[hour == each])) in (2, 3, 4)
    arms = "manual_heuristic" + ",day_ahead" * (sample == "entsoe")
    assert set(scores(folder, arms, folder / "results")["arm"]) == set(arms.split(","))
