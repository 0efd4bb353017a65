from dataclasses import replace
from datetime import date
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from gridbench.engine import InputError, explain, forecast, load_study, score, simulate
from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.evaluation.explaining import build
from gridbench.engine.report.explain import explain_page
from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.model import Event
from gridbench.engine.study.series import Meter
from tests.browser import cells, drawn_charts, figure, fits_window, focused, traces
from tests.commands import gridbench
from tests.fleets import fleet, with_power, with_settings, with_vendor
from tests.scored_studies import random_study

ONE, DAY_SHOWN = "primary_01", date(2026, 3, 29)  # on which the clocks go forward
STUDY = with_settings(
    fleet(series=2, mva_share=0).study, first_origin="2026-03-10", last_origin="2026-04-10", horizon="72h"
)


@pytest.fixture(scope="module")
def explained():
    midnight = day_number(DAY_SHOWN) * DAY
    study = replace(with_vendor(STUDY), events=(Event(ONE, midnight + 5 * HOUR, midnight + 9 * HOUR),))
    meter = replace(study.meters[ONE], limit=9.0, export_limit=1.0)
    study = replace(study, meters={**study.meters, ONE: meter})
    return study, explain(study, ONE, ["gam_kalman", "vendor", "climatology"], day=DAY_SHOWN)


@pytest.mark.filterwarnings("ignore:vendor has no forecast")
def test_every_origins_error_is_that_of_the_exported_forecasts(explained):
    study, found = explained
    assert [arm.name for arm in found.arms] == ["gam_kalman", "vendor", "climatology"]
    for arm, rows in forecast(study, ["gam_kalman", "vendor"], with_actuals=True).items():
        start = (pl.col("time") - pl.duration(hours=1)).dt.convert_time_zone("Europe/London")
        rows = rows.filter(series_id=ONE).with_columns(
            day=start.dt.date(), error=(pl.col("q0.5") - pl.col("actual")).abs()
        )
        latest = rows.sort("origin").unique("time", keep="last").with_columns(origin=None)
        expected = pl.concat([latest, rows], how="vertical_relaxed").drop_nulls("error")
        expected = (
            expected.group_by("day", "origin").agg(pl.mean("error"), periods=pl.len()).sort("day", "origin")
        )
        own = found.errors.filter(arm=arm).sort("day", "origin")
        assert (
            own.select("day", "origin", "periods").rows()
            == expected.select("day", "origin", "periods").rows()
        )
        np.testing.assert_allclose(own["error"], expected["error"], atol=1e-5)
    assert found.errors.filter(pl.col("origin").is_null(), day=DAY_SHOWN)["periods"].to_list() == [23] * 3


def test_the_parts_add_up_and_have_their_physical_signs(explained):
    model, file, baseline = explained[1].arms
    assert {"Profile", "Heating", "Solar", "Kalman filter"} <= model.parts.keys()
    np.testing.assert_allclose(sum(model.parts.values()), model.median, atol=3e-3)
    assert np.nanmin(model.parts["Heating"]) >= 0 > np.nanmean(model.parts["Solar"])
    assert not file.parts and not file.has_own_gam and file.with_observed_weather is not None
    assert baseline.with_observed_weather is None
    assert "The day has logged switching." in explained[1].headline


def test_an_mva_meter_that_exports_has_the_parts_of_its_signed_flow(shared):
    study = load_study(shared / "studies" / "feeders")
    signed = with_settings(study, first_origin="2021-05-01", last_origin="2021-05-20", horizon="48h")
    unsigned = with_power(signed, "staplegrove", np.abs(study.readings["staplegrove"].power))
    meter = replace(study.meters["staplegrove"], unit="MVA")
    unsigned = replace(unsigned, meters={**study.meters, "staplegrove": meter})
    known, found = (explain(each, "staplegrove", "gam").arms[0].parts for each in (signed, unsigned))
    assert np.nanmin(found["Solar"]) == pytest.approx(np.nanmin(known["Solar"]), rel=0.25)
    assert np.nanmax(found["Fold"]) > 0.5


def test_the_observed_weather_gives_what_hindsight_would_have():
    study = with_settings(STUDY, weather_delay="0h")  # so that both are fitted to the same weather
    live, hindsight = (explain(study, ONE, "gam", weather_mode=mode) for mode in ("forecast", "hindsight"))
    [arm], [known] = live.arms, hindsight.arms
    periods = slice(live.views.periods)
    moved, centre = (
        values[periods] - each.parts.get("Bands", 0 * values)[periods]
        for each, values in ((arm, arm.with_observed_weather), (known, known.median))
    )
    assert np.nanmean(np.abs(moved - centre)) < 0.02 * np.nanmean(np.abs(arm.median - known.median)[periods])
    assert known.with_observed_weather is None and hindsight.labels == ("simulated data", "hindsight weather")


def test_a_wrong_weather_run_and_a_stuck_meter_are_each_named_on_the_worst_day():
    [(site, runs)], day = STUDY.weather_runs.items(), date(2026, 3, 18)
    valid = runs.run_times[:, None] + runs.leads
    chilled = runs.columns["temperature"] - 15 * (valid // DAY == day_number(day))[..., None].astype(
        np.float32
    )
    wrong = replace(
        STUDY, weather_runs={site: replace(runs, columns={**runs.columns, "temperature": chilled})}
    )
    found = explain(wrong, ONE, "gam_kalman")
    [share] = found.errors.filter(pl.col("origin").is_null(), day=day)["weather_share"]
    assert found.day == day and share > 0.6 and f"explains about {share:.0%} of the error" in found.headline

    readings = STUDY.readings[ONE]
    power, first = readings.power.copy(), readings.grid.after(day_number(day) * DAY) - readings.start
    power[first + 3 : first + 22] = power[first + 3]
    headline = explain(with_power(STUDY, ONE, power), ONE, "gam_kalman").headline
    assert "2026-03-18, its worst day" in headline and "The day has readings that look faulty." in headline


def test_files_alone_open_on_the_day_that_the_report_calls_worst(monkeypatch):
    monkeypatch.setattr(build, "_MOST_ROWS", 500)
    study = random_study(days=30, holes=0, meters=[Meter("s1")])
    found, daily = explain(study, "s1"), score(study).daily
    assert found.arms[0].name == "a" and day_number(found.day) == daily.days[daily.per_series(0).argmax()]
    stepped = found.errors.drop_nulls("origin")["day"].unique()
    assert found.day in stepped and len(stepped) < 6 < found.errors["day"].n_unique()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"series_id": "s11"}, "no series is called 's11'; did you mean 's1'"),
        ({"day": "2023-01-01"}, "choose a day from 2024-01-01 to 2024-01-07"),
        ({"day": "last Tuesday"}, "cannot read 'last Tuesday'"),
        ({"arms": "c"}, "no arm is called 'c'"),
        ({"series_id": "s2", "arms": "b"}, "b has no forecast of s2"),
    ],
)
def test_mistakes_are_named(arguments, message):
    study = random_study(days=5)
    del study.forecasts["b"].by_series["s2"]
    with pytest.raises(InputError, match=message):
        explain(study, **{"series_id": "s1"} | arguments)


def test_the_page_steps_through_origins_and_days_by_keyboard(explained, open_page):
    found = explained[1]
    page = open_page(explain_page(found).html(), width=390, timezone_id="America/Chicago")
    titles = drawn_charts(page)
    assert titles[1] == "Sunday, 29 March 2026: latest forecast of each period" and fits_window(page)
    assert {"Temperature: forecast and observed", "What gam_kalman adds to that"} <= set(titles)
    drawn = traces(figure(page, "29 March"))
    assert {
        "Reading",
        "5 to 95&#37;",
        "vendor",
        "Logged switching",
        "With the observed weather",
    } <= drawn.keys()
    assert set(drawn["Demand limit, 9.00 MW"][1]) == {9} and set(drawn["Export limit, 1.00 MW"][1]) == {-1}
    assert (len(drawn["Reading"][0]), drawn["Reading"][0][0]) == (23, "2026-03-29 02:00:00.000")

    page.get_by_role("slider").press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    drawn = traces(figure(page, "forecast at 2026-03-28 09:00"))
    errors = found.errors.filter(arm="gam_kalman", day=DAY_SHOWN).sort("origin", nulls_last=True)["error"]
    misses = np.subtract(drawn["gam_kalman"][1], drawn["Reading"][1])
    assert np.abs(misses).mean() == pytest.approx(errors[-3], abs=1e-3) and focused(page) == "Origin"
    listed = cells(page.locator(".table", has_text="error by origin"))
    assert [float(row[2]) for row in listed] == pytest.approx(errors.to_list(), abs=6e-3)

    page.get_by_label("Arm").select_option("vendor")
    assert not any("adds to that" in title for title in drawn_charts(page))
    page.get_by_role("button", name="2026-03-17, Mean error").press("Enter")
    assert drawn_charts(page)[1].startswith("Tuesday, 17 March 2026") and focused(page) == "Day"
    overview = figure(page, "Readings, and the latest").locator(".plot")
    overview.press("ArrowRight")
    overview.press("Enter")
    assert drawn_charts(page)[1].startswith("Tuesday, 10 March 2026")


def test_the_command_follows_the_last_score_and_spares_a_users_file(tmp_path):
    study, out = simulate(tmp_path / "my study", series=1, years=0.4, runs=False, step=60), tmp_path / "out"
    gridbench("score", study, "--arms", "persistence,climatology", "--weather", "hindsight", "--out", out)
    command = ["explain", study, "--series", ONE, "--out", out]
    assert "[HINDSIGHT WEATHER]" in gridbench(*command)
    page = (out / "explain.html").read_text("utf-8")
    assert '"persistence"' in page and '"gam"' not in page and (out / "report.html").exists()
    gridbench(*command, "--store", tmp_path / "empty")
    assert (out / "explain.html").read_text("utf-8") == page
    (out / "explain.html").write_text("mine")
    assert "would be lost" in gridbench(*command, status=2)


def test_no_line_runs_backwards_when_the_clocks_do_and_the_date_names_the_day_shown(open_page):
    study = with_settings(STUDY, first_origin="2025-10-23", last_origin="2025-10-27")
    page = open_page(explain_page(explain(study, ONE, "climatology", day="2025-10-26")).html())
    day = figure(page, "26 October")
    times = traces(day)["Reading"][0]
    assert times.count(None) == 1 and len(times) == 26 and "clocks go back" in day.text_content()
    assert all(a < b for a, b in pairwise(times) if a and b)
    assert "The table leaves out days" in figure(page, "Daily error").text_content()
    field = page.get_by_label("Day", exact=True)
    field.fill("2030-01-01")
    field.blur()
    assert field.input_value() == "2025-10-26"


def test_a_dead_meter_is_not_taken_for_a_lack_of_forecasts():
    readings = STUDY.readings[ONE]
    power = readings.power.copy()
    power[readings.grid.after(day_number(date(2026, 3, 18)) * DAY) - readings.start :] = 0
    dead = with_settings(with_power(STUDY, ONE, power), last_origin="2026-03-20")
    assert "has no usable readings" in explain(dead, ONE, "climatology", day="2026-03-19").headline
