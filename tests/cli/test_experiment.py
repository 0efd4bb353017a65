import json
import sys

import pytest

from gridbench.cli.main import main
from gridbench.engine import load_plan, simulate
from tests.small_plans import FLEET

PLAN = """
hypothesis = "[bold]Last week[/bold] beats the same with wide bands."
study.horizon = "24h"
periods.scored.length = "84d"
arms.mine.model = "models.py:LastWeek"
arms.wide = { model = "mine", spread = 8 }
contrasts = [{ arm = "mine", reference = "wide", blocks = "7d" }]
"""
MODEL = """
class LastWeek:
    def predict_quantiles(self, history, request):
        return history.power[-164:-140] + 0.2 * history.capacity * (request.levels[:, None] - 0.5)
"""


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gridbench", "experiment", *map(str, arguments)])
        monkeypatch.setattr("gridbench.cli.experiment.claim_threads", lambda jobs: None)
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_a_variant_and_an_arm_are_chosen_by_options(command, tmp_path):
    chosen = ("register", "86", "--variant", "published", "--out", tmp_path, "--arm")
    assert command(*chosen, "masked=gam")[1].startswith("086-switching-labels (published, masked=gam) is")
    assert "NAME=ARM" in command(*chosen, "gam")[2]


def test_register_run_and_index(command, tmp_path):
    study, plan = simulate(tmp_path / "study", **FLEET), tmp_path / "mine.toml"
    plan.write_text(PLAN)
    (tmp_path / "models.py").write_text(MODEL)
    assert "mine is registered as" in command("register", plan, "--study", study)[1]
    status, printed, _ = command("run", plan, "--study", study)
    assert status == 0 and "Verdict on mine: supported [SIMULATED DATA]" in printed
    assert "leakage of own models passed" in printed

    (tmp_path / "models.py").write_text(MODEL.replace("0.2", "0.25"))
    summary = json.loads(command("run", plan, "--study", study, "--format", "json")[1])
    assert summary["registration"]["changes"] == ["models.mine", "models.wide"]
    printed = command("index", study)[1]
    assert "mine: supported, post hoc" in printed and "[bold]Last week" in printed


def test_a_shipped_plan_can_be_listed_and_copied(command, tmp_path):
    assert "081-weekly-retraining" in command("list")[1]
    (tmp_path / "copy.toml").write_text(command("list", "192")[1])
    assert load_plan(tmp_path / "copy.toml").tables == load_plan("192").tables


def test_bad_input_exits_with_2(command, tmp_path):
    for arguments in (["run", "nothing.toml"], ["index", tmp_path], ["list", "0"]):
        status, printed, complaint = command(*arguments)
        assert (status, printed) == (2, "") and complaint.startswith("error: ")
