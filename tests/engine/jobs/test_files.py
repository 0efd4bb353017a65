"""Every job replaces only its own unchanged files, and leaves a folder that is of one run."""

import json
import os
import shutil
import time

import polars as pl
import pytest

from gridbench import engine
from gridbench.engine import InputError, export_forecasts, forecast, run_experiment, score, simulate
from gridbench.engine.core.manifest import MANIFEST
from gridbench.engine.readers.load import input_files, read_config
from gridbench.engine.readers.search_paths import first_to_be_read
from tests.small_plans import plan

FLEET = {"series": 6, "years": 0.25, "step": 60, "runs": False, "faults": False}
ARM = "manual_heuristic"
PLAN = {key: value for key, value in plan().items() if key not in ("fleet", "periods")}

# Each job, and one of its files.
JOBS = {
    "scores.csv": lambda study, out, **more: score(study, ARM, out=out, jobs=1, **more),
    f"forecasts/{ARM}.parquet": lambda study, out, **more: export_forecasts(
        study, ARM, out=out, origin="latest", jobs=1, **more
    ),
    "check_series.csv": lambda study, out, **more: engine.check(study, out=out, jobs=1, **more),
    "events.csv": lambda study, out, **more: engine.switching(study, out=out, jobs=1, **more),
    "closure_audit.csv": lambda study, out, **more: engine.closure(study, out=out, jobs=1, **more),
    "periods.csv": lambda study, out, progress=None: run_experiment(
        PLAN, study, out=out, jobs=1, **({"steps": progress} if progress else {})
    ),
}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("study"), **FLEET)


@pytest.fixture
def study(simulated, tmp_path):
    return shutil.copytree(simulated, tmp_path / "study")


def no_work(*_):
    pytest.fail("the work began")


@pytest.mark.parametrize("name", JOBS)
def test_a_job_replaces_its_own_files_and_refuses_others_before_the_work(simulated, tmp_path, name):
    job, path = JOBS[name], tmp_path / name
    job(simulated, tmp_path)
    ours = path.read_bytes()

    (tmp_path / MANIFEST).unlink()  # as version 0.2.0 left it
    job(simulated, tmp_path)
    (backup,) = tmp_path.glob("earlier-*")
    assert (backup / name).read_bytes() == ours

    shutil.rmtree(tmp_path / "store", ignore_errors=True)
    path.write_bytes(ours + b"checked")
    with pytest.raises(InputError, match="edited after"):
        job(simulated, tmp_path, progress=no_work)
    (tmp_path / MANIFEST).unlink()
    path.write_text("team,goals\n")
    with pytest.raises(InputError, match="did not write"):
        job(simulated, tmp_path, progress=no_work)
    assert path.read_text() == "team,goals\n"


def test_an_unlisted_file_that_is_much_newer_than_its_run_counts_as_edited(simulated, tmp_path):
    score(simulated, ARM, out=tmp_path, jobs=1)
    (tmp_path / MANIFEST).unlink()
    (tmp_path / "report.html").unlink()
    os.utime(tmp_path / "rows.csv", (time.time() + 3600,) * 2)
    with pytest.raises(InputError, match=r"rows\.csv"):
        score(simulated, ARM, out=tmp_path, jobs=1)


def test_an_unlisted_simulation_is_replaced_unless_a_table_was_rewritten(study):
    (study / MANIFEST).unlink()
    simulate(study, **FLEET)
    (study / MANIFEST).unlink()
    pl.read_parquet(study / "power.parquet").head(9).write_parquet(study / "power.parquet")
    with pytest.raises(InputError, match=r"power\.parquet"):
        simulate(study, **FLEET, progress=no_work)


def test_our_own_file_is_kept_once_the_study_reads_it(study):
    out = study / "results"
    path = export_forecasts(study, {"mine": ARM}, out=out, jobs=1).paths["mine"]
    (study / "forecasts").mkdir()
    (study / "forecasts" / "other.parquet").symlink_to(path)
    with pytest.raises(InputError, match="the study reads this file"):
        export_forecasts(study, {"mine": ARM}, out=out, origin="latest", progress=no_work)


def test_score_clears_an_experiments_files_but_not_its_records_or_a_users(simulated, tmp_path):
    periods = {"scored": {"length": "14d"}, "before": {"first": "2026-05-20", "last": "2026-06-02"}}
    run_experiment(PLAN | {"periods": periods}, simulated, out=tmp_path, jobs=1)
    assert (tmp_path / "periods/before/scores.csv").exists()
    score(simulated, ARM, out=tmp_path, jobs=1)
    assert [path.name for pattern in ("periods*", "exp*") for path in tmp_path.glob(pattern)] == [
        "experiments"
    ]
    (tmp_path / "periods.csv").write_text("tariff,hours\n")
    score(simulated, ARM, out=tmp_path, jobs=1)
    assert (tmp_path / "periods.csv").read_text() == "tariff,hours\n"


def test_an_edited_page_in_the_records_is_kept(simulated, tmp_path):
    run_experiment(PLAN, simulated, records=tmp_path, jobs=1)
    (page,) = tmp_path.rglob("*.html")
    page.write_text("annotated")
    with pytest.raises(InputError, match="edited after"):
        run_experiment(PLAN, simulated, records=tmp_path, steps=no_work)


def test_an_export_in_the_study_does_not_stand_in_for_its_model(study):
    whole = score(study, ARM, jobs=1).scores["rows"][0]
    export_forecasts(study, ARM, out=study, origin="2026-06-10", jobs=1)
    assert score(study, ARM, jobs=1).scores["rows"][0] == whole
    assert set(score(study, ["all", ARM], jobs=1).scores["arm"]) == {ARM, f"{ARM}_export"}


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a" * 201], "too long"), (["/" * 70], "too long"), (["Ab", "aB"], "only in case")],
)
def test_arms_names_must_be_able_to_name_files(simulated, names, message):
    with pytest.raises(InputError, match=message):
        score(simulated, dict.fromkeys(names, ARM), progress=no_work)


def test_an_export_lists_its_stale_inputs(study, tmp_path):
    power = pl.read_parquet(study / "power.parquet")
    stopped = (pl.col("series_id") == "primary_01") & (pl.col("time") > pl.max("time") - pl.duration(days=9))
    power.filter(~stopped).write_parquet(study / "power.parquet")
    exported = export_forecasts(study, ARM, out=tmp_path, origin="latest", jobs=1)
    assert [(each.feed, each.name) for each in exported.stale] == [("readings", "primary_01")]
    assert json.loads(pl.read_parquet_metadata(exported.paths[ARM])["gridbench"])["stale"] == [
        {"feed": "readings", "name": "primary_01", "last": "2026-07-06T00:00:00+00:00"}
    ]


def test_labels_follow_frames_and_copies_of_simulated_tables(simulated, tmp_path):
    shutil.copy(simulated / "power.parquet", tmp_path)
    assert engine.load_study(tmp_path).simulated
    honest, hindsight = (
        forecast(tmp_path, ARM, origin="2026-06-10", weather_mode=mode)[ARM] for mode in (None, "hindsight")
    )
    assert "labels" not in honest.columns
    power = pl.read_parquet(tmp_path / "power.parquet")
    assert "hindsight weather" in score(power, forecasts={"mine": hindsight}).labels


@pytest.mark.parametrize("out", ["forecasts", "covariates/new", "results/../events", "link"])
@pytest.mark.parametrize("name", JOBS)
def test_no_job_writes_where_the_study_would_read_it(study, name, out):
    (study / "link").symlink_to(study / "forecasts")
    before = sorted(study.rglob("*"))
    with pytest.raises(InputError, match="the study reads its tables from here"):
        JOBS[name](study, study / out, progress=no_work)
    assert sorted(study.rglob("*")) == before


@pytest.mark.parametrize("out", ["", "data", "data/out", "data/_out", "data/.out", "other/data", "power"])
@pytest.mark.parametrize(
    "pattern", ["data", "data/*.csv", "*/*.csv", "**/*.csv", "**/*.tsv", "d*", "*.csv", "data/**"]
)
def test_a_file_is_foreseen_to_be_read_just_when_it_then_is(tmp_path, pattern, out):
    (tmp_path / "gridbench.toml").write_text(f'[data.power]\npath = "{pattern}"')
    for seed in ("a.csv", "data/a.csv", "data/a.tsv"):
        (tmp_path / seed).parent.mkdir(exist_ok=True)
        (tmp_path / seed).touch()
    foreseen = first_to_be_read(tmp_path, read_config(tmp_path), tmp_path / out, ["scores.csv"]) is not None
    (tmp_path / out).mkdir(parents=True, exist_ok=True)
    (tmp_path / out / "scores.csv").touch()
    assert foreseen == (tmp_path / out / "scores.csv" in input_files(tmp_path))
