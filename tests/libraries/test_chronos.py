"""The real Chronos-2 on a few origins, with a short context to keep it quick."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gridbench.engine import InputError, forecast, score
from gridbench.engine.backtest.runner import Backtest
from gridbench.engine.catalogue import resolve_arms
from gridbench.engine.core.labels import PRETRAINED
from gridbench.engine.experiments.gates.leakage import find_leaks
from gridbench.engine.models.libraries.chronos import WEIGHTS
from gridbench.engine.study.days import describe_days
from tests.fleets import LEVELS, fleet, origins_after, with_covariates, with_settings

needs_chronos = pytest.mark.usefixtures("installed")
SERIES, CONTEXT = "primary_01", 96


@pytest.fixture
def installed(monkeypatch):
    """transformers imports a package called `kernels`, which the checkout's folder must not stand in for."""
    root = Path(__file__).parents[2]
    monkeypatch.setattr(sys, "path", [each for each in sys.path if Path(each).resolve() != root])
    pytest.importorskip("chronos")


def study_of(**chronos):
    dates = {"first_origin": "2025-12-02", "last_origin": "2025-12-23", "origin_every": "21d"}
    study = with_settings(with_covariates(fleet().study), horizon="24h", **dates)
    config = study.config.model_copy(update={"arms": {"chronos": {"context": CONTEXT, **chronos}}})
    return replace(study, config=config, meters={SERIES: study.meters[SERIES]})


@needs_chronos
def test_it_gives_what_the_library_does_when_called_directly():
    from chronos import Chronos2Pipeline

    study = study_of().with_weather("hindsight")
    ours = forecast(study, "chronos", origin="2025-12-23")["chronos"]
    run = Backtest(study, LEVELS).series(SERIES)
    view, stop = (
        run.view(int(ours["origin"].to_physical()[0]) + 9**12),
        run.grid.after(ours["time"].to_physical()[-1]),
    )
    start, steps = (
        stop - 28 - CONTEXT,
        28,
    )  # four periods end after the last usable reading, and by the origin
    calendar = view.calendar(start, stop)
    inputs = {name: view.observed(name, start, stop) for name in ("temperature", "irradiance")}
    inputs["rest"] = 1.0 * (
        (calendar.weekday >= 5) | describe_days(calendar.day, view.settings.holidays).holiday
    )
    inputs |= {
        name: own.on_grid(run.grid, start, stop) for name, own in study.covariates.of(view.meter).items()
    }
    task = {
        "target": view.power(start, stop - steps),
        "past_covariates": {name: values[:-steps] for name, values in inputs.items()},
        "future_covariates": {name: values[-steps:] for name, values in inputs.items() if name != "flow"},
    }
    (theirs,), _ = Chronos2Pipeline.from_pretrained(WEIGHTS).predict_quantiles([task], steps, LEVELS.tolist())
    np.testing.assert_allclose(ours.select(f"q{at}" for at in LEVELS), theirs[0, -24:], rtol=1e-3)
    assert PRETRAINED in ours["labels"][0]


@needs_chronos
def test_it_passes_the_leakage_gate():
    study = study_of(context=32)
    arms, origins = resolve_arms(study.config, ["chronos"]), origins_after(study, SERIES, 340).tolist()
    (check,) = find_leaks(study, tuple(LEVELS), arms, SERIES, origins)
    assert check.passed, check.detail


@needs_chronos
def test_a_blend_shares_its_forecasts_on_a_thinned_warm_up_and_the_store_keeps_them(tmp_path, monkeypatch):
    from chronos import Chronos2Pipeline

    tasks, predict = [], Chronos2Pipeline.predict
    monkeypatch.setattr(
        Chronos2Pipeline,
        "predict",
        lambda self, given, **rest: tasks.extend(given) or predict(self, given, **rest),
    )
    study = study_of(weather=False, covariates=False)
    results = score(study, "chronos,blend_chronos,persistence", store=tmp_path, jobs=2)
    scores = dict(results.scores.filter(slice="all", series_id="all").select("arm", "score").rows())
    assert max(scores["chronos"], scores["blend_chronos"]) < scores["persistence"]
    assert PRETRAINED in results.labels and 2 < len(tasks) <= 2 + 120 // 21
    tasks.clear()
    stored = forecast(study, "chronos", store=tmp_path)["chronos"]
    assert not tasks and stored.equals(forecast(study, "chronos", jobs=1)["chronos"])


@needs_chronos
def test_weights_come_from_a_folder_in_the_study_and_an_empty_one_is_explained(tmp_path):
    from huggingface_hub import snapshot_download

    (tmp_path / "own").symlink_to(snapshot_download(WEIGHTS))
    (tmp_path / "empty").mkdir()
    own, empty = (replace(study_of(weights=name, context=16), folder=tmp_path) for name in ("own", "empty"))
    assert len(forecast(own, "chronos", origin="2025-12-23")["chronos"]) == 24
    with pytest.raises(InputError, match=r"cannot load the weights .*empty.* config\.json and"):
        score(empty, "chronos")


def test_without_the_extra_the_remedy_is_named_and_other_arms_are_scored(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    results = score(study_of(), "chronos,persistence")
    assert "pip install 'gridbench[chronos]'" in results.rows.filter(status="failed")["reason"][0]
    assert results.scores.filter(arm="persistence")["score"].is_finite().all()
