"""Closed pipes, narrow encodings, signals, CPU quotas and a missing system library."""

import builtins
import io
import os
import signal
import subprocess
import sys
from importlib.metadata import version

import polars as pl
import pytest

from gridbench.engine.core.tasks.executor import job_count
from tests.commands import gridbench

COMMAND = [sys.executable, "-c", "from gridbench.cli.main import main; main()"]
ALARMING = ["--arms", "manual_heuristic", "--fail-on", "all", "--coverage-within", "0", "--jobs", "1"]
HANGS = """
import time
class Hangs:
    def fit(self, history):
        return self
    def predict(self, *_):
        print("busy", flush=True)
        time.sleep(600)
"""


@pytest.fixture
def study(tmp_path):
    times = pl.datetime_range(pl.datetime(2024, 1, 1), pl.datetime(2024, 4, 20), "1h", eager=True)
    power = pl.DataFrame({"time": times.dt.replace_time_zone("UTC")}).with_columns(
        power=10 + (pl.int_range(pl.len()) * 0.26).sin() + pl.int_range(pl.len()).hash(1) % 100 / 100
    )
    pl.concat(power.with_columns(series_id=pl.lit(name)) for name in ("Tŷ Mawr", "b")).write_parquet(
        tmp_path / "power.parquet"
    )
    return tmp_path


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_the_version_is_the_installed_one():
    assert gridbench("--version") == f"gridbench {version('gridbench')}\n"


def test_closed_pipes_hide_no_exit_status(study, closed_pipe):
    for arguments, status in [
        (["score", study, *ALARMING], 3),
        (["score", study / "no"], 2),
        (["--help"], 0),
    ]:
        done = subprocess.run([*COMMAND, *arguments], stdout=closed_pipe, stderr=closed_pipe)
        assert done.returncode == status


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(("redirection", "status"), [(">&- 2>&-", 0), ("2>/dev/full", 0), (">/dev/full", 1)])
def test_only_the_loss_of_wanted_results_is_a_failure(tmp_path, redirection, status):
    done = subprocess.run(["sh", "-c", f'"$@" {redirection}', "sh", *COMMAND, "store", tmp_path])
    assert done.returncode == status


def test_what_the_terminal_cannot_show_is_escaped(study):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*COMMAND, "check", study], env=environment, capture_output=True, check=True)
    assert rb"T\u0177 Mawr" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' file names ignore the locale")
def test_a_file_name_that_the_locale_cannot_hold_is_refused_with_its_cause(study):
    (study / "gridbench.toml").write_text('[arms."tŷ"]\nmodel = "manual_heuristic"\n', "utf-8")
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    done = subprocess.run([*COMMAND, "forecast", study], env=environment, capture_output=True)
    assert done.returncode == 2 and b"encoding, ascii; set PYTHONUTF8=1" in done.stderr, done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signal")
def test_a_request_to_stop_leaves_nothing_behind_and_waits_for_no_model(study):
    (study / "mine.py").write_text(HANGS)
    (study / "gridbench.toml").write_text('[arms.mine]\nmodel = "mine.py:Hangs"\n')
    with subprocess.Popen([*COMMAND, "forecast", study], stdout=subprocess.PIPE) as run:
        try:
            assert run.stdout.readline().startswith(b"busy")
            assert list(study.rglob(".writing*"))
            run.terminate()
            assert run.wait(60) == -signal.SIGTERM
        finally:
            run.kill()
    assert not list(study.rglob(".writing*"))


def test_a_containers_cpu_quota_limits_the_jobs(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    job_count(None)  # loads the libraries while files can still be opened
    with monkeypatch.context() as container:
        container.setattr(os.path, "exists", lambda path: path == "/sys/fs/cgroup/cpu.max")
        container.setattr(builtins, "open", lambda _: io.StringIO("250000 100000"))
        found = job_count(None)
    assert found == 3


@pytest.fixture
def no_openmp(monkeypatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    (folder / "lightgbm.py").write_text('raise OSError("libgomp.so.1: cannot open shared object file")')
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)


def test_missing_openmp_is_named_and_the_other_arms_are_scored(study, no_openmp):
    printed = gridbench("score", study, "--arms", "boosted,manual_heuristic", "--jobs", 1)
    assert "needs the OpenMP library" in printed
    scores = pl.read_csv(study / "results/scores.csv").filter(slice="all", series_id="all")
    assert scores.filter(arm="manual_heuristic")["score"].item() > 0
    assert "needs the OpenMP library" in gridbench("score", study, "--arms", "boosted", "--jobs", 1, status=2)
