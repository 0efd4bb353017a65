import json

import pytest
from typer.testing import CliRunner

from gridbench.cli.main import app
from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.load import load_study


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def study(tmp_path):
    run("simulate", tmp_path, "--series", 5, "--years", 1, "--step", 60, "--no-runs")
    return tmp_path


def test_detected_events_can_serve_as_the_log(study):
    printed = run("switching", study)
    assert "[HINDSIGHT LABELS] [SIMULATED DATA]" in printed and "the log" in printed
    written = json.loads((study / "results/switching.json").read_text())["events"]
    (study / "results/events.csv").replace(study / "events.csv")
    assert len(load_study(study).events) == len(written) > 0


def test_live_switching_stops_at_the_time_given(study):
    record = json.loads(run("switching", study, "--at", "2026-03-01", "--format", "json"))
    assert record["labels"][0] == "as known at 2026-03-01 00:00Z"
    assert max(event["end"] for event in record["events"]) < "2026-03-01"


def test_closure_prints_and_writes(study):
    assert "1 of 1 supply point closes" in run("closure", study)
    assert (study / "results/closure.html").exists()


def test_a_bad_length_is_named(study):
    with pytest.raises(InputError, match="longest"):
        run("switching", study, "--longest", "soon")
