import json
import shutil

import polars as pl
import pytest

from gridbench.engine import InputError, compare, score
from gridbench.engine.simulation import simulate_study
from tests.commands import run_gridbench
from tests.fleets import with_power, with_settings

STUDY = with_settings(
    simulate_study(series=2, years=1, step=60, runs=False, faults=False).study,
    horizon="24h",
    first_origin="2025-10-01",
    last_origin="2026-06-10",
)
ARMS = {"=usual": "manual_heuristic", "mine": "manual_heuristic"}


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    score(STUDY, ARMS, out=(folder := tmp_path_factory.mktemp("old")), jobs=1)
    return folder


def test_the_same_run_again_is_no_change(old, tmp_path):
    score(STUDY, ARMS, out=tmp_path / "results", jobs=2)
    changes = compare(old, tmp_path)
    assert changes.summary == "Nothing changed." and changes.changed_scores.is_empty()


def test_a_changed_model_is_named_and_measured_as_a_contrast_would_be(old, tmp_path):
    arms = ARMS | {"mine": {"model": "manual_heuristic", "spread": 6}, "extra": "climatology"}
    contrast = score(STUDY, arms, out=tmp_path, jobs=1).contrasts.filter(arm="mine").row(0, named=True)
    changes = compare(old, tmp_path)
    assert "Added 1 arm: extra." in changes.summary and "losses moved for mine at 2 series" in changes.summary
    assert changes.record.filter(part="arms")["name"].to_list() == ["extra.model", "mine.model"]
    assert changes.record.filter(name="mine - =usual").row(0)[2:] == ("inconclusive", "refuted")
    line = changes.scores.filter(arm="mine", series_id="all").row(0, named=True)
    assert line["percent"] == pytest.approx(contrast["percent"]) == line["same_percent"]
    assert line["same_low"] == pytest.approx(contrast["percent_low"], rel=0.1)
    assert set(changes.changed_scores["arm"]) == {"mine", "extra"}


def test_new_days_are_told_from_corrected_readings(old, tmp_path):
    later = with_settings(STUDY, last_origin="2026-06-20")
    score(later, ARMS, out=tmp_path, jobs=1)
    changes = compare(old, tmp_path)
    assert changes.record.filter(part="settings").rows() == [
        ("settings", "study.last_origin", "2026-06-10", "2026-06-20")
    ]
    assert changes.summary.endswith("not like for like. In months with the same rows, no loss moved.")
    kept = changes.rows.filter(arm="mine", series_id="primary_01", status="kept")
    assert (kept["new"] - kept["old"]).item() == 240

    power = STUDY.readings["primary_02"].power.copy()
    power[4000:4100] *= 1.1
    score(with_power(later, "primary_02", power), ARMS, out=tmp_path, jobs=1)
    moved = compare(old, tmp_path).scores.filter(pl.col("same_percent") != 0)
    assert set(moved["series_id"]) == {"all", "primary_02"}


def test_runs_at_other_levels_are_compared_on_mae(old, tmp_path):
    score(with_settings(STUDY, levels=[0.25, 0.5, 0.75]), ARMS, out=tmp_path, jobs=1)
    changes = compare(old, tmp_path)
    assert set(changes.scores["metric"]) == {"mae"} and changes.changed_scores.is_empty()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("run.json", None, "holds no run.json"),
        ("run.json", lambda text: text[:99], "run.json: cannot be read"),
        ("run.json", lambda text: "[]", "run.json: cannot be read"),
        ("run.json", lambda text: text.replace('"format": 1', '"format": 9'), "a newer gridbench"),
        ("rows.csv", None, "rows.csv: cannot be read"),
        ("scores.csv", lambda text: "", "scores.csv: cannot be read"),
        ("scores.csv", lambda text: text.replace("mae_own", "other"), "scores.csv: cannot be read"),
        ("scores.csv", lambda text: "\n".join(text.split("\n")[:9]), "not those of run.json"),
    ],
)
def test_a_damaged_folder_is_refused_by_name(old, tmp_path, name, damage, message):
    path = shutil.copytree(old, tmp_path / "copy") / name
    path.write_text(damage(path.read_text())) if damage else path.unlink()
    with pytest.raises(InputError, match=message):
        compare(old, path.parent)


def test_the_command_prints_tables_or_json_and_needs_no_ranking(old, tmp_path):
    score(STUDY, {"mine": "climatology"}, out=tmp_path, jobs=1)
    (tmp_path / "ranking.csv").unlink()
    status, printed = run_gridbench("compare", old, tmp_path)
    assert status == 0 and "[SIMULATED DATA]" in printed and "Climatology()" in printed
    assert "Scores by series" in printed and "among the best" not in printed
    _, printed = run_gridbench("compare", old, tmp_path, "--format", "json")
    assert "Removed 1 arm: '=usual." in json.loads(printed)["summary"]
