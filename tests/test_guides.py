"""docs/guides.md, followed block by block on tiny data."""

import re
import shlex
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from gridbench.engine import run_experiment
from tests.commands import gridbench

GUIDES = (Path(__file__).parents[1] / "docs/guides.md").read_text("utf-8")
ENDS = pl.datetime_range(datetime(2024, 1, 10, 1), datetime(2024, 3, 8), "1h", time_zone="UTC", eager=True)
HOUR = timedelta(hours=1)


def demand(seed):
    noise = np.random.default_rng(seed).normal(0, 0.1, len(ENDS))
    return (5 - np.cos(ENDS.dt.hour().to_numpy() * np.pi / 12) + noise).round(3)


def follow(title, study, languages=("sh", "toml", "csv", "python")):
    """What each command printed. A block that starts with a file's name is that file; other TOML is added."""
    section = GUIDES.split(f"\n## {title}\n")[1].split("\n## ")[0]
    printed = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL):
        if language not in languages:
            continue
        if named := re.match(r"# (\w+\.\w+)\n", block):
            (study / named[1]).write_text(block)
        elif language == "csv":
            (study / "series.csv").write_text(block)
        elif language == "toml":
            with (study / "gridbench.toml").open("a") as settings:
                settings.write(f"\n{block}")
        elif language == "sh":
            printed += [gridbench(*shlex.split(line)[1:]) for line in block.splitlines()]
        else:
            exec(block, {})
    return printed


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "my-study").mkdir()
    yield tmp_path / "my-study"
    sys.modules.pop("models", None)


@pytest.fixture
def exported(study):
    (study / "exports").mkdir()
    stuck = ENDS.is_between(datetime(2024, 2, 5, 6, tzinfo=UTC), datetime(2024, 2, 5, 18, tzinfo=UTC))
    for name, power in {"north": np.where(stuck, 5, demand(0)), "south": demand(1)}.items():
        stamps = (ENDS - HOUR).dt.to_string("%d/%m/%Y %H:%M")
        pl.DataFrame({"Timestamp": stamps, "Demand": power * 1000}).write_csv(study / f"exports/{name}.csv")
    return study


def pooled(study):
    scores = pl.read_csv(study / "results/scores.csv").filter(slice="all", series_id="all")
    return dict(scores.select("arm", "score").rows())


def test_score_my_own_forecasts(study, capsys):
    (study / "forecasts").mkdir()
    power = pl.DataFrame({"series_id": "north", "time": ENDS, "power": demand(0)})
    power.write_csv(study / "power.csv")
    mine = power.tail(240).select(
        "series_id",
        (pl.col("time") - 12 * HOUR).dt.truncate("1d").alias("origin"),
        "time",
        **{f"q{level}": pl.col("power") + level - 0.4 for level in (0.1, 0.5, 0.9)},
    )
    mine.write_csv(study / "forecasts/mine.csv")
    mine.select(
        Site="series_id",
        Issued=pl.col("origin").dt.replace_time_zone(None),
        From=(pl.col("time") - HOUR).dt.replace_time_zone(None),
        **{name: pl.nth(3 + at) * 1000 for at, name in enumerate(("Low", "Mid", "High"))},
    ).write_csv(study / "vendor.csv")
    first, _ = follow("Score my own forecasts", study)
    assert "manual_heuristic" in first and "240" in capsys.readouterr().out
    assert pooled(study)["vendor"] == pytest.approx(pooled(study)["mine"])


def test_backtest_my_substations(exported):
    drafted, checked, *_ = follow("Backtest my substations", exported)
    assert "timezone" in drafted and "stamps" in drafted
    assert "start = 2024-02-05T06:00:00Z" in checked and "end = 2024-02-05T18:00:00Z" in checked
    assert "No problems" in gridbench("check", exported)
    assert 0 < pooled(exported)["gam_kalman"] < 2
    issued = pl.read_parquet(exported / "results/forecasts/gam_kalman.parquet")
    assert len(issued) == 2 * 48 and issued["q0.5"].mean() == pytest.approx(5, abs=0.2)


def test_add_my_own_model(exported, capsys):
    follow("Backtest my substations", exported, ("csv", "toml"))
    *_, experiment = follow("Add my own model", exported)
    assert "corrected" in capsys.readouterr().out
    assert "too few weeks" in " ".join(experiment.split()) and "invalid" not in experiment.lower()

    class Peeking:
        def predict(self, history, request):
            return np.interp(request.times.astype(float), ENDS.to_physical(), demand(0))

    outcome = run_experiment("my-study/plan.toml", "my-study", arms={"plain": Peeking()})
    assert outcome.verdict == "invalid"
