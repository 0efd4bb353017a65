import json
import os
import pty
import shutil
import subprocess
import sys

import polars as pl
import pytest

from gridbench.cli.main import main
from gridbench.engine import forecast
from gridbench.engine.core.output import Output
from gridbench.engine.study.series import Meter
from tests.scored_studies import HOURLY, line, random_study

TABLES = ("scores.csv", "ranking.csv", "levels.csv", "contrasts.csv", "leave_out.csv", "rows.csv")
AWKWARD = "[bold]an_arm_with_a_name_as_long_as_this"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    study = random_study(
        days=250, leads=400, every=10, holes=0, meters=[Meter("007"), Meter("=1+1")], arms=("a", AWKWARD)
    )
    pl.concat(
        pl.DataFrame(
            {"series_id": name, "time": HOURLY.times(readings.start, readings.stop), "power": readings.power}
        )
        for name, readings in study.readings.items()
    ).cast({"time": pl.Datetime("us", "UTC")}).write_parquet(folder / "power.parquet")
    (folder / "forecasts").mkdir()
    for arm, frame in forecast(study).items():
        frame.write_parquet(folder / "forecasts" / f"{arm}.parquet")
    return folder


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gridbench", *map(str, arguments)])
        monkeypatch.setattr(os, "environ", {**os.environ, "COLUMNS": "80"})
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


def read(path):
    return pl.read_csv(path, schema_overrides={"series_id": pl.String})


def test_score_prints_a_leaderboard_and_writes_every_file(run, folder, tmp_path):
    status, printed, logged = run("score", folder, "--arms", "all", "--out", tmp_path, "--slices", "season")
    assert status == 0
    assert {path.name for path in tmp_path.iterdir()} == {
        *TABLES,
        *(f"{name}.csv" for name in ("flexibility", "cost_curves", "peaks", "overloads", "reliability")),
        "run.json",
        "report.html",
        "store",
        "history",
        ".gridbench-files.json",
    }
    scores = read(tmp_path / "scores.csv")
    assert set(scores["series_id"]) == {"all", "007", "'=1+1"}
    assert f"{line(scores, arm='a')['score']:.3f}" in printed
    assert all(text in printed for text in ("[bold]", ">336h", "winter", "95% interval", "better"))
    assert max(map(len, printed.splitlines())) <= 80
    assert "…" not in printed
    assert "2 of 2 series" in logged
    assert not (folder / "results").exists()


def test_json_is_all_that_is_printed_and_hindsight_is_labelled_everywhere(run, folder, tmp_path):
    _, printed, _ = run("score", folder, "--out", tmp_path, "--format", "json", "--weather", "hindsight")
    content = json.loads(printed)
    assert (content["leaderboard"][0]["arm"], content["labels"]) == ("a", ["hindsight weather"])
    assert all("hindsight weather" in path.read_text().lower() for path in tmp_path.glob("[!.]*.*"))
    assert "HINDSIGHT" in run("score", folder, "--out", tmp_path, "--weather", "hindsight")[1]


def test_jobs_and_the_order_of_arms_change_no_byte(run, folder, tmp_path):
    run("score", folder, "--out", tmp_path / "1", "--jobs", 1, "--arms", "a,manual_heuristic")
    run("score", folder, "--out", tmp_path / "2", "--jobs", 2, "--arms", "manual_heuristic,a")
    for name in TABLES:
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--arms", "b"], "no arm is called 'b'"),
        (["--slices", "wintr"], "did you mean 'winter'"),
        (["--demo"], "leave out either"),
        (["--jobs", "0"], "--jobs"),
    ],
)
def test_a_mistake_exits_with_2_and_leaves_earlier_results(run, folder, tmp_path, arguments, message):
    Output(tmp_path, "results", ["scores.csv"]).write({"scores.csv": "earlier"})
    status, printed, logged = run("score", folder, "--out", tmp_path, *arguments)
    assert (status, printed) == (2, "")
    assert message in logged
    assert [path.read_text() for path in tmp_path.glob("[!.]*")] == ["earlier"]


def test_an_exported_model_scores_as_the_model_does(run, folder, tmp_path):
    shutil.copy(folder / "power.parquet", tmp_path)
    (tmp_path / "gridbench.toml").write_text('[study]\nfirst_origin = 2024-08-01\nhorizon = "48h"\n')
    run("score", tmp_path, "--arms", "manual_heuristic", "--out", tmp_path / "model")
    status, printed, _ = run("forecast", tmp_path, "--arms", "manual_heuristic", "--out", tmp_path)
    assert (status, "manual_heuristic.parquet" in printed) == (0, True)
    run("score", tmp_path)
    exported, model = (read(tmp_path / name / "scores.csv") for name in ("results", "model"))
    assert exported.drop("arm").equals(model.drop("arm"))
    status, _, logged = run(
        "forecast", tmp_path, "--arms", "manual_heuristic", "--origin", "latest", "--out", tmp_path
    )
    assert (status, "would replace it" in logged) == (2, True)


def test_a_hindsight_export_is_still_labelled_when_scored(run, folder, tmp_path):
    run("forecast", folder, "--arms", "a", "--weather", "hindsight", "--out", tmp_path)
    shutil.copy(folder / "power.parquet", tmp_path)
    assert "HINDSIGHT" in run("score", tmp_path)[1]


def test_the_demo_is_labelled_simulated(run, tmp_path):
    status, printed, _ = run("score", "--demo", "--arms", "manual_heuristic", "--out", tmp_path)
    assert (status, "SIMULATED DATA" in printed) == (0, True)
    assert set(read(tmp_path / "scores.csv")["labels"]) == {"simulated data"}


def test_a_terminal_gets_a_bar_and_scoring_files_loads_no_model(folder, tmp_path):
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    script = f"{listing}; from gridbench.cli.main import main; main()"
    screen, terminal = pty.openpty()
    done = subprocess.run(
        [sys.executable, "-c", script, "score", folder, "--out", tmp_path],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm", "NO_COLOR": "1", "COLUMNS": "40"},
        text=True,
        check=True,
    )
    drawn = os.read(screen, 1 << 16).decode()
    os.close(terminal)
    os.close(screen)
    assert "2/2" in drawn
    assert not {"lightgbm", "pandas", "holidays", "gridbench.engine.catalogue"} & set(done.stdout.split())


def record(out):
    return json.loads((out / "run.json").read_text())


def rewrite(path, change):
    pl.read_parquet(path).with_columns(change).write_parquet(path)


def test_a_repeated_run_is_recalled_whole_without_numba_until_a_file_changes(run, folder, tmp_path):
    study, out = shutil.copytree(folder, tmp_path / "study"), tmp_path / "out"
    arguments = ["score", study, "--out", out, "--format", "json"]
    printed = run(*arguments)[1]
    names = (*TABLES, "report.html", "history/scores.csv")
    first = [(out / name).read_bytes() for name in names]
    (out / "scores.csv").unlink()
    code = "import sys; sys.modules['numba'] = None; from gridbench.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, printed), done.stderr
    assert [(out / name).read_bytes() for name in names] == first
    assert (record(out)["reused"]["results"], record(out)["computed"]["series"]) == (1, 0)
    for change in (
        lambda: rewrite(study / "power.parquet", pl.col("power") * 2),
        lambda: shutil.copy(study / "forecasts" / "a.parquet", study / "forecasts" / "b.parquet"),
        lambda: (study / "gridbench.toml").write_text('[study]\nhorizon = "24h"'),
    ):
        change()
        assert run(*arguments)[0] == 0 and record(out)["reused"]["results"] == 0


def test_an_edited_model_is_run_again_though_its_version_is_the_same(run, folder, tmp_path):
    study = shutil.copytree(folder, tmp_path / "study", ignore=shutil.ignore_patterns("forecasts"))
    (study / "gridbench.toml").write_text('[study]\nhorizon = "2h"\n[arms.mine]\nmodel = "mine.py:Mine"')
    model = (
        "class Mine:\n version = 1\n def predict_quantiles(self, history, request): return [[{}] * 2] * 11"
    )
    computed = []
    for value in (1, 1, 2):
        (study / "mine.py").write_text(model.format(value))
        assert run("score", study)[0] == 0
        computed.append(record(study / "results")["computed"]["series"])
    assert computed == [2, 0, 2]


def test_fail_on_follows_the_history_on_fixed_capacities(run, folder, tmp_path):
    study = shutil.copytree(folder, tmp_path / "study")
    watch = ["score", study, "--fail-on", "a", "--coverage-within", "1"]
    status, _, logged = run(*watch)
    assert status == 0 and "no earlier scores" in logged
    (study / "series.csv").write_text("series_id,capacity\n007,5\n=1+1,5")
    assert run(*watch)[0] == 0  # the scores are far higher, but only in new points
    history = study / "results" / "history" / "scores.csv"
    assert len(read(history)) == 2

    late = pl.col("origin") > pl.col("origin").max() - pl.duration(days=15)
    rewrite(study / "forecasts" / "a.parquet", pl.col("^q0.*$") + 50 * late)
    for _ in range(2):
        status, printed, logged = run(*watch)
        assert status == 3 and printed and "a has become worse" in logged and "recent weeks" in logged
    assert run(*watch, "--worse-by", "1000")[0] == 0
    assert run("score", study, "--fail-on", AWKWARD, "--coverage-within", "1")[0] == 0
    rewrite(study / "forecasts" / "a.parquet", pl.col("^q0.*$") * 0 + pl.col("q0.5"))
    status, _, logged = run("score", study, "--fail-on", "all", "--worse-by", "1000")
    assert status == 3 and "a has lost calibration" in logged

    (study / "gridbench.toml").write_text("[study]\nlevels = [0.5]")
    status, _, logged = run(*watch, "--worse-by", "1000")
    assert status == 0 and "no earlier scores" in logged and "not checked" in logged
    assert run(*watch)[0] == 3  # its last fortnight is still bad, which needs no history to see
    assert run("score", study, "--fail-on", "b")[0] == 2
    history.write_text("scribbles")
    status, _, logged = run(*watch)
    assert (status, history.read_text()) == (2, "scribbles") and "history" in logged


def test_store_shows_its_size_and_prunes_nothing_else(run, folder, tmp_path):
    def files(*options):
        status, printed, _ = run("store", "--store", tmp_path, "--format", "json", *options)
        assert status == 0
        return json.loads(printed)["all"]["files"]

    run("score", folder, "--out", tmp_path, "--store", tmp_path)
    kept = len(list(tmp_path.rglob("*.bundle")))
    assert kept and [files(), files("--older-than", "1d"), files("--max-size", "1GB")] == [kept] * 3
    assert files("--prune") == 0
    assert (tmp_path / "scores.csv").exists() and (tmp_path / "history" / "scores.csv").exists()
    assert run("store", "--store", tmp_path, "--max-size", "big")[0] == 2


def test_the_reports_commands_name_the_study_as_it_was_given(run, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder.parent)
    assert run("score", folder.name, "--arms", "a", "--out", tmp_path)[0] == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "run it from the folder where you ran score" in page
