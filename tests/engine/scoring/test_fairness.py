"""A score means the same whatever else is in the run, and a verdict needs rows that can support it."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from gridbench.cli.printing.leaderboard import print_json, print_results
from gridbench.engine import score
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.rows import Forecast
from gridbench.engine.report.results import render_report, report_page
from gridbench.engine.scoring.ranking import rank_arms
from gridbench.engine.study.model import WeatherRuns
from gridbench.engine.study.series import Meter
from gridbench.engine.study.settings import DEFAULT_LEVELS
from tests.scored_studies import START, HeldFile, line, random_study, rows_of

THREE = (0.025, 0.5, 0.975)


def clean(days=60, **changes):
    return random_study(days=days, holes=0, **changes)


def with_files(study, **files):
    return replace(study, forecasts={**study.forecasts, **files})


def changed(study, arm, change):
    """An arm's file, after `change(series_id, origins, leads, actuals, quantiles)` picks or edits rows."""
    by_series = {}
    for series_id, forecast in study.forecasts[arm].by_series.items():
        origins, positions = forecast.rows.origins(), forecast.rows.positions()
        readings, quantiles = study.readings[series_id], forecast.quantiles.astype(float)
        actuals = readings.power.take(positions - readings.start, mode="clip")
        kept = change(series_id, origins, positions - origins // HOUR, actuals, quantiles)
        kept = np.broadcast_to(True if kept is None else kept, len(origins))
        if kept.any():
            by_series[series_id] = Forecast(rows_of(origins[kept], positions[kept]), quantiles[:, kept])
    return HeldFile(by_series, study.forecasts[arm].levels)


def shown(results, capsys):
    """The terminal's text, after every other view of the results has been drawn too."""
    print_json(results)
    assert render_report(results) and repr(results) and results._repr_html_()
    capsys.readouterr()
    print_results(results)
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("levels", [(0.5,), THREE, (0.2, 0.7), (0.1, 0.5, 0.9)])
def test_a_file_with_other_levels_changes_no_other_arms_figures(levels, capsys):
    study, arms = clean(), "all,manual_heuristic"
    alone = score(study, arms).scores
    beside = score(with_files(study, few=clean(levels=levels).forecasts["b"]), arms)
    assert_frame_equal(beside.scores.filter(pl.col("arm") != "few").select(alone.columns), alone)
    assert beside.levels.filter(arm="few")["level"].unique().sort().to_list() == list(levels)
    assert "few" in shown(beside, capsys)


def test_point_forecasts_have_no_score_and_are_compared_on_mae(capsys):
    results = score(with_files(clean(), point=clean(levels=(0.5,)).forecasts["a"]))
    point, reference = (line(results.scores, arm=arm) for arm in ("point", "a"))
    assert (point["score"], point["skill"], point["mae"]) == (None, None, pytest.approx(reference["mae"]))
    contrast = line(results.contrasts, arm="point")
    assert (contrast["metric"], contrast["difference"]) == ("mae", pytest.approx(0, abs=1e-6))
    assert "point is not ranked" in (text := shown(results, capsys)) and "compared on MAE" in text


def test_a_model_is_compared_with_a_file_at_the_files_levels(capsys):
    study, arms = clean(levels=THREE), "a,manual_heuristic"
    results = score(study, arms)
    pinned = score(replace(study, config=clean(days=1, study={"levels": THREE}).config), arms)
    for name in ("difference", "low", "high"):
        assert line(results.contrasts, arm="a")[name] == pytest.approx(line(pinned.contrasts, arm="a")[name])
    assert results.scores["score_shared"].to_list() == pytest.approx(pinned.scores["score"].to_list())
    assert results.scores["skill"].to_list() == pytest.approx(pinned.scores["skill"].to_list())
    assert "levels that the arms share, [0.025, 0.5, 0.975]" in shown(results, capsys)


@pytest.mark.parametrize("blank", [False, True])
@pytest.mark.parametrize("share", [0.04, 0.5])
def test_an_arm_that_omits_its_worst_rows_gets_no_verdict(share, blank, capsys):
    def omit(series_id, origins, leads, actuals, quantiles):
        errors = np.abs(quantiles[5] - actuals)
        hard = errors > np.quantile(errors, 1 - share)
        quantiles[:, hard] = np.nan
        return None if blank else ~hard

    def jitter(seed):
        random = np.random.default_rng(seed)

        def add_noise(series_id, origins, leads, actuals, quantiles):
            quantiles += random.normal(size=len(origins))

        return add_noise

    study = clean(days=200, arms=("a",), contrasts=[{"arm": "sly", "reference": "a"}])
    study = with_files(study, a=changed(study, "a", jitter(1)), sly=changed(study, "a", jitter(2)))
    results = score(with_files(study, sly=changed(study, "sly", omit)))
    found = line(results.contrasts, arm="sly")
    assert found["high"] < 0 and found["verdict"] is None and "sly leaves out" in found["note"]
    assert "supported" not in results.leave_out["verdict"]
    assert "no verdict: sly leaves out" in shown(results, capsys)
    assert "no verdict: sly leaves out" in report_page(results).finding


@pytest.mark.parametrize(
    "pick",
    [
        lambda series_id, origins, leads: (leads > 15) & (leads <= 39),
        lambda series_id, origins, leads: origins // DAY % 7 < 3,
        lambda series_id, origins, leads: series_id == "s1",
        lambda series_id, origins, leads: leads % 24 == 8,
        lambda series_id, origins, leads: leads <= np.where(origins // DAY % 7 == 1, 60, 24),
    ],
    ids=["day ahead", "some origins", "some series", "one hour a day", "longer on Fridays"],
)
def test_a_file_that_covers_less_is_ordinary(pick):
    study = clean(days=200)
    results = score(with_files(study, b=changed(study, "b", lambda *row: pick(*row[:3]))))
    assert results.warnings == () and line(results.contrasts, arm="b")["verdict"] == "refuted"


@pytest.mark.parametrize(
    "copy",
    [
        lambda actuals, origins, honest: actuals,
        lambda actuals, origins, honest: actuals.round(1),
        lambda actuals, origins, honest: 1.005 * actuals + 0.02,
        lambda actuals, origins, honest: np.where(origins < origins[0] + 14 * DAY, actuals, honest),
    ],
    ids=["exact", "rounded", "rescaled", "backfilled"],
)
def test_a_copy_of_the_actuals_is_named_and_wins_nothing(copy, capsys):
    def overwrite(series_id, origins, leads, actuals, quantiles):
        quantiles += copy(actuals, origins, quantiles[5]) - quantiles[5]

    study = clean()
    results = score(with_files(study, **{"_leak": changed(study, "a", overwrite)}))
    assert results.warnings[0].startswith("_leak appears to copy the actuals of series s1, s2")
    assert results.contrasts.filter(arm="_leak")["verdict"].is_null().all()
    assert rank_arms(results.totals).ranked == ("a", "b") and results.reference == "a"
    assert {fan.chosen_by for fan in results.fans} == {"a"}
    assert report_page(results).finding.startswith("a is best")
    assert "_leak is not ranked" in shown(results, capsys)


def test_an_exact_forecast_of_a_series_that_repeats_is_no_copy():
    study = clean(days=20, meters=[Meter("s")])
    readings = study.readings["s"]
    study.readings["s"] = replace(
        readings, power=10 + 3 * np.sin(np.arange(len(readings.power)) % 24 * np.pi / 12)
    )
    results = score(study)
    assert line(results.scores, arm="a")["mae"] < 1e-4 and results.warnings == ()


def test_one_series_out_of_scale_does_not_speak_for_the_pool():
    results = score(clean(meters=[Meter("s1"), Meter("s2"), Meter("idle", capacity=0.1)]))
    found = line(results.contrasts, arm="b")
    assert (found["verdict"], found["note"]) == (None, "no verdict: series idle decides the pool by itself")
    assert line(results.contrasts, arm="b", series_id="s1")["verdict"] == "refuted"
    assert line(results.leave_out, without="idle")["verdict"] == "refuted"


class Crashing:
    def __init__(self, *series):
        self.series = series

    def predict_quantiles(self, history, request):
        if history.series.id in self.series:
            raise RuntimeError("no licence")
        return np.tile(15 + 9 * np.array(request.levels)[:, None], len(request.times))


@pytest.mark.parametrize("series", [("s1",), ("s1", "s2")])
def test_an_arm_that_fails_costs_the_others_nothing(series, capsys):
    study = clean(days=20, study={"horizon": "24h"})
    study = with_files(study, a=changed(study, "a", lambda _, origins, *rest: origins > START + 8 * DAY))
    alone, results = score(study), score(study, ["all", {"_mine": Crashing(*series)}])
    assert_frame_equal(results.scores.filter(pl.col("arm") != "_mine"), alone.scores)
    assert line(results.scores, arm="_mine")["score"] is None
    assert line(results.contrasts, arm="_mine")["rows"] == (2 - len(series)) * alone.totals.rows[1, 0]
    assert results.totals.levels == DEFAULT_LEVELS
    assert f"_mine is not ranked: it failed on {len(series)} series" in shown(results, capsys)


def test_many_rows_at_or_before_their_origin_draw_a_warning():
    def behind(share):
        study = clean(days=5, arms=("a",), meters=[Meter("s")])
        forecast = replace(
            study.forecasts["a"].by_series["s"], left_out={"time not after origin": int(300 * share)}
        )
        file = HeldFile({"s": forecast}, DEFAULT_LEVELS)
        return score(with_files(study, a=file)).warnings

    assert behind(1)[0].startswith("a has 50.0% of its rows (300 of 600) stamped at or before")
    assert behind(1 / 24) == ()


def test_results_are_brief_in_a_terminal_and_escaped_in_a_notebook():
    results = score(clean(days=10, arms=["<b>", *(f"arm{n}" for n in range(30))]))
    assert len(repr(results)) < 1500 and "<b>" in repr(results) and "19 more" in repr(results)
    assert "<td>&lt;b&gt;</td>" in results._repr_html_()
    assert max(len(repr(part)) for part in (results.totals, results.fans[0])) < 200


def test_results_say_what_share_of_the_models_rows_had_a_weather_run(capsys):
    study = clean(days=20, arms=("a",), meters=[Meter("s", site_id="w")], study={"horizon": "24h"})
    mild = np.full((10, 49, 1), 9, np.float32)
    runs = WeatherRuns(
        START + np.arange(10) * DAY, np.arange(49) * HOUR, {"temperature": mild, "irradiance": mild}
    )
    study = replace(study, weather_runs={"w": runs})
    results = score(study, "a,manual_heuristic")
    reached = line(results.rows, arm="manual_heuristic", status="note")["rows"]
    assert reached == 10 * 24 + 15 and results.run["weather_run_share"] == reached / 470
    assert "A weather run covers 54.2% of the models' rows" in shown(results, capsys)
    assert "54.2%" in report_page(results).detail
    assert score(study, "a").run["weather_run_share"] is None
