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
from gridbench.engine.study.model import Meter
from tests.scored_studies import HOURLY, line, random_study

TABLES = ("scores.csv", "levels.csv", "contrasts.csv", "leave_out.csv", "rows.csv")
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
    assert {path.name for path in tmp_path.iterdir()} == {*TABLES, "run.json", "report.html"}
    scores = read(tmp_path / "scores.csv")
    assert set(scores["series_id"]) == {"all", "007", "'=1+1"}
    assert f"{line(scores, arm='a')['score']:.3f}" in printed
    assert all(text in printed for text in ("[bold]", ">336h", "winter", "95% interval", "supported"))
    assert max(map(len, printed.splitlines())) <= 80
    assert "…" not in printed
    assert "2 of 2 series" in logged
    assert not (folder / "results").exists()


def test_json_is_all_that_is_printed_and_hindsight_is_labelled_everywhere(run, folder, tmp_path):
    _, printed, _ = run("score", folder, "--out", tmp_path, "--format", "json", "--weather", "hindsight")
    content = json.loads(printed)
    assert (content["leaderboard"][0]["arm"], content["labels"]) == ("a", ["hindsight weather"])
    assert all("hindsight weather" in path.read_text().lower() for path in tmp_path.iterdir())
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
    (tmp_path / "scores.csv").write_text("earlier")
    status, printed, logged = run("score", folder, "--out", tmp_path, *arguments)
    assert (status, printed) == (2, "")
    assert message in logged
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_an_exported_model_scores_as_the_model_does(run, folder, tmp_path):
    shutil.copy(folder / "power.parquet", tmp_path)
    (tmp_path / "gridbench.toml").write_text('[study]\nfirst_origin = 2024-08-01\nhorizon = "48h"\n')
    run("score", tmp_path, "--arms", "manual_heuristic", "--out", tmp_path / "model")
    status, printed, _ = run("forecast", tmp_path, "--arms", "manual_heuristic", "--out", tmp_path)
    assert (status, "manual_heuristic.parquet" in printed) == (0, True)
    run("score", tmp_path)
    assert read(tmp_path / "results/scores.csv").equals(read(tmp_path / "model/scores.csv"))
    status, _, logged = run("forecast", tmp_path, "--origin", "latest", "--out", tmp_path)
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
    assert not {"lightgbm", "pandas", "holidays", "gridbench.engine.arms.catalogue"} & set(
        done.stdout.split()
    )
