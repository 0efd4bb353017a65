"""A simulated study, its results, history and experiment's records, as gridbench 0.2.0 wrote them.

The pages, the store and the simulator's truth were deleted, to save space.
"""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from gridbench.engine import compare, experiment_index, load_study, run_experiment
from tests.commands import gridbench

STORED = Path(__file__).with_name("written_by_0_2_0")


@pytest.fixture
def study(tmp_path):
    return shutil.copytree(STORED, tmp_path / "study", copy_function=shutil.copy)


def test_the_study_opens_whole(study):
    opened = load_study(study)
    assert opened.simulated and not opened.warnings and set(opened.config.arms) == {"wide"}
    for (name,), own in pl.read_parquet(study / "power.parquet").group_by("series_id"):
        assert pl.Series(opened.readings[name].power).drop_nans().to_list() == own["power"].to_list()


def test_the_next_night_gives_the_same_scores_and_keeps_the_history(study):
    gridbench("score", study, "--arms", "wide,manual_heuristic", "--fail-on", "all", "--coverage-within", 0.5)
    old, new = (pl.read_csv(each / "results/history/scores.csv") for each in (STORED, study))
    assert_frame_equal(new.head(2).select(old.columns), old)
    changes = compare(STORED, study).scores
    assert len(changes) == 6 and changes["percent"].abs().max() < 1e-4
    (kept,) = study.glob("results/earlier-*")
    assert (kept / "run.json").read_bytes() == (STORED / "results/run.json").read_bytes()


def test_the_experiment_is_indexed_and_runs_again_with_nothing_post_hoc(study):
    records = study / "records"
    assert experiment_index(records).select("experiment", "verdict").rows() == [("plan", "supported")]
    registration = run_experiment(study / "plan.toml", study, records=records).registration
    assert registration.registered_at in (STORED / "records/plan/registration.json").read_text()
    assert (registration.changes, registration.verdict_post_hoc) == ((), False)
