"""The manual, followed block by block, and held to what the commands write."""

import re
import shlex
import shutil
import sys
from contextlib import chdir
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from gridbench.engine import load_study, run_experiment, shipped_plans
from gridbench.engine.catalogue import BUILT_IN_ARMS
from gridbench.engine.scoring.slices.built_in import RULES
from tests.commands import gridbench
from tests.manual import blocks_of, page

HOUR = timedelta(hours=1)


def follow(name, study="my-study"):
    """Return what each command printed. A block with a title is that file, and other TOML is added."""
    printed = []
    for language, title, block in blocks_of(name):
        if title:
            Path(title).write_text(block)
        elif language == "toml":
            with Path(study, "gridbench.toml").open("a") as settings:
                settings.write(f"\n{block}")
        elif language == "sh":
            printed += [gridbench(*shlex.split(line)[1:]) for line in block.splitlines()]
        elif language == "python":
            exec(block, {})
    return [" ".join(text.split()) for text in printed]


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("tutorial")):
        return folder / "my-study", follow("tutorial")


@pytest.fixture
def empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield tmp_path / "my-study"
    sys.modules.pop("models", None)


@pytest.fixture
def study(tutorial, empty):
    """The tutorial's study, with fewer origins."""
    shutil.copytree(tutorial[0], empty, ignore=shutil.ignore_patterns("results", "adoption"))
    settings = empty / "gridbench.toml"
    settings.write_text(settings.read_text().replace("[study]", "[study]\nfirst_origin = 2026-03-01"))
    return empty


def pooled(study):
    scores = pl.read_csv(study / "results/scores.csv").filter(slice="all", series_id="all")
    return dict(scores.select("arm", "score").rows())


def test_the_tutorial_prints_what_it_shows(tutorial):
    study, printed = tutorial
    remedies = [block for language, title, block in blocks_of("tutorial") if language == "toml" and not title]
    shown = [block for language, _, block in blocks_of("tutorial") if language == "text"]
    for line in "".join(shown).splitlines():  # Last digits may differ between processors.
        assert re.search(re.sub(r"\d+", r"\\d+", re.escape(" ".join(line.split()))), " ".join(printed)), line
    assert all(line in printed[1] for line in remedies[0].splitlines())
    assert "No problems" in gridbench("check", study)
    assert pooled(study) == pytest.approx({"blend": 1.487, "manual_heuristic": 2.905}, rel=0.01)
    assert len(pl.read_parquet(study / "results/forecasts/blend.parquet")) == 2 * 48


def test_the_reference_names_every_file_and_column_that_score_writes(tutorial):
    text, results = page("reference/outputs"), tutorial[0] / "results"
    for path in results.glob("*.csv"):
        assert f"`{path.name}`" in text
        if not path.name.startswith(("check", "watch")):
            for column in pl.read_csv(path, n_rows=0).columns:
                plain = re.sub("_(own|export)$", "", re.sub("[0-9]+$", "90", column))
                assert f"`{plain}`" in text, path.name


def test_the_manual_lists_every_arm_slice_and_plan():
    for name, listed in {
        "reference/arms": BUILT_IN_ARMS,
        "reference/settings": RULES,
        "research": [plan.name for plan in shipped_plans()],
    }.items():
        assert [each for each in listed if f"`{each}`" not in page(name)] == []


def test_score_your_own_forecasts(empty, capsys):
    (empty / "forecasts").mkdir(parents=True)
    ends = pl.datetime_range(
        pl.datetime(2024, 1, 1), pl.datetime(2024, 3, 8), "1h", time_zone="UTC", eager=True
    )
    noise = np.random.default_rng(0).normal(0, 0.1, (2, len(ends)))
    usual = 5 - np.cos(ends.dt.hour().to_numpy() * np.pi / 12)
    power = pl.DataFrame({"series_id": "north", "time": ends, "power": usual + noise[0]})
    power.write_csv(empty / "power.csv")
    levels = {f"q{level}": pl.Series(usual + noise[1] + level) for level in (0.1, 0.5, 0.9)}
    origin = (pl.col("time") - 12 * HOUR).dt.truncate("1d")
    mine = power.select("series_id", origin.alias("origin"), "time", **levels).tail(1000)
    mine.write_csv(empty / "forecasts/mine.csv")
    mine.select(
        Site="series_id",
        Issued=pl.col("origin").dt.replace_time_zone(None),
        From=(pl.col("time") - HOUR).dt.replace_time_zone(None),
        **{name: pl.nth(3 + at) * 1000 for at, name in enumerate(("Low", "Mid", "High"))},
    ).write_csv(empty / "vendor.csv")
    first, *_ = follow("guides/own-forecasts")
    assert "manual_heuristic" in first and "1000" in capsys.readouterr().out
    scores = pooled(empty)
    assert scores["vendor"] == pytest.approx(scores["mine"])
    assert max(scores["corrected"], scores["mixed"]) < scores["vendor"]


def test_add_your_own_model(study, capsys):
    shape, _ = follow("guides/own-model")
    assert "shape" in shape and "failed" not in shape and "corrected" in capsys.readouterr().out
    assert pooled(study)["reverting"] > 0


def test_limits_and_costs(study):
    follow("guides/limits")
    costs = pl.read_csv(study / "results/flexibility.csv").filter(series_id="all", direction="demand")
    assert costs["cost"].min() > 0 and "synthetic" not in costs["note"].str.join().item()
    assert set(pl.read_csv(study / "results/group_sums.csv")["series_id"]) == {"town"}


def test_nightly(study):
    *_, compared, pruned = follow("guides/nightly")
    assert "hindsight" in compared and (study / "results/history/scores.csv").exists() and "store" in pruned


def test_experiments(study):
    ran, listed = follow("guides/experiments")
    assert "Verdict on plan" in ran and "invalid" not in ran and "hypothesis" in listed
    readings = load_study(study).readings["north"]
    times = readings.grid.time(np.arange(readings.start, readings.stop))

    class Peeking:
        def predict(self, history, request):
            return np.interp(request.times.astype(float), times, np.nan_to_num(readings.power))

    assert run_experiment(study / "plan.toml", study, arms={"plain": Peeking()}).verdict == "invalid"


def test_the_network(empty):
    follow("guides/network", "network")
    gaps = dict(pl.read_csv("network/results/coherence.csv").select("arm", "gap_mae").rows())
    parts = pl.read_parquet("network/results/forecasts/gam_kalman.parquet").filter(series_id="primary_01")
    assert len(gaps) == 4 and parts["solar"].max() > 0
    assert np.allclose(parts["demand"] - parts["solar"] - parts["wind"], parts["q0.5"], atol=1e-4)


def test_the_references_examples(study):
    follow("reference/python")
    follow("reference/settings")
    follow("reference/arms")
    assert "Evening peak" in Path("heating.html").read_text("utf-8")
    gridbench("score", study, "--arms", "rolling,mixed")
    slices = set(pl.read_csv(study / "results/scores.csv")["slice"])
    assert {"coastal", "weekday_peak", "night"} <= slices
