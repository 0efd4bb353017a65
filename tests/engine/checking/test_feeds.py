"""Faults in weather runs and in files of forecasts, each planted alone."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from gridbench.engine import check
from tests.browser import close_ups_of
from tests.fleets import fleet, with_settings

STUDY = fleet(series=2, mva_share=0).study
[(SITE, RUNS)] = STUDY.weather_runs.items()
ALL = np.arange(len(RUNS.run_times))


def with_runs(kept=ALL, leads=slice(None), **changes):
    columns = {
        name: changes.get(name, np.copy)(values)[kept][:, leads] for name, values in RUNS.columns.items()
    }
    runs = replace(RUNS, run_times=RUNS.run_times[kept], leads=RUNS.leads[leads], columns=columns)
    return replace(STUDY, weather_runs={SITE: runs})


def with_close_ups(checked):
    """The result, once it is certain that each finding that has anything to show has a close-up."""
    for (finding, *_), blocks in zip(checked.entries, close_ups_of(checked), strict=True):
        assert blocks or finding.kind == "unreadable forecasts", finding.kind
    return checked


def at_the_site(study):
    return with_close_ups(check(study)).findings.filter(site_id=SITE)


@pytest.mark.parametrize(
    ("study", "expected"),
    [
        (with_runs(), []),
        (with_runs(ALL[:-30]), [("runs stopped", "problem")]),
        (with_settings(with_runs(ALL[:-30]), weather="hindsight"), [("runs stopped", "note")]),
        (with_runs(np.delete(ALL, slice(-60, -50))), [("missing runs", "note")]),
        (with_runs(leads=slice(10)), [("short runs", "note")]),
        (
            with_runs(irradiance=lambda v: np.where((ALL == 9)[:, None, None], np.nan, v)),
            [("patchy runs", "note")],
        ),
        (with_runs(irradiance=lambda v: v / 1000), [("weather unit", "problem")]),
        (with_runs(temperature=lambda v: v + 20), [("weather unit", "problem")]),
    ],
)
def test_weather_runs(study, expected):
    assert at_the_site(study).select("finding", "severity").rows() == expected


def test_the_advised_first_origin_is_covered_by_runs():
    study = with_runs(ALL[-60:])
    [(finding, setting)] = at_the_site(study).select("finding", "setting").rows()
    assert finding == "runs start late"
    assert at_the_site(with_settings(study, first_origin=date.fromisoformat(setting[-10:]))).is_empty()


def test_observed_irradiance_in_kilowatts():
    weather = STUDY.weather[SITE]
    dim = replace(weather, columns={**weather.columns, "irradiance": weather.columns["irradiance"] / 1000})
    assert at_the_site(replace(STUDY, weather={SITE: dim}, weather_runs={}))["finding"].to_list() == [
        "weather unit"
    ]


START = datetime(2024, 1, 1, tzinfo=UTC)
HOURS = pl.DataFrame({"time": [START + timedelta(hours=hour) for hour in range(1, 30 * 24 + 1)]})
POWER = HOURS.join(pl.DataFrame({"series_id": ["a", "b"]}), how="cross").with_columns(
    power=5 + (pl.col("time").dt.hour() / 3.8).sin()
)
FORECASTS = POWER.rename({"power": "q0.5"}).with_columns(
    origin=pl.col("time").dt.offset_by("-1h").dt.truncate("1d")
)
DAY, VALUE, IS_A = pl.col("origin").dt.day(), pl.col("q0.5"), pl.col("series_id") == "a"


@pytest.mark.parametrize(
    ("forecasts", "expected"),
    [
        (FORECASTS, []),
        (FORECASTS.filter(DAY % 7 == 1), []),
        (FORECASTS.filter(IS_A), [("series not forecast", 1)]),
        (
            pl.concat([FORECASTS, FORECASTS.filter(IS_A).with_columns(series_id=pl.lit("c"))]),
            [("unknown series", 1)],
        ),
        (FORECASTS.filter(~DAY.is_between(10, 12)), [("forecast gaps", 1)]),
        (FORECASTS.filter(DAY < 20), [("forecasts stopped", 2)]),
        (FORECASTS.filter(IS_A | (DAY < 20)), [("forecasts stopped", 1)]),
        (FORECASTS.with_columns(VALUE * 30), [("forecast unit", pytest.approx(30))]),
        (
            FORECASTS.with_columns(VALUE * 1000),
            [("unreadable forecasts", None)],
        ),  # the reader asks for a unit
        (FORECASTS.with_columns(-VALUE), [("forecast unit", pytest.approx(-1))]),
        (FORECASTS.with_columns(pl.col("origin").dt.offset_by("2h")), [("rows not ahead", 120)]),
        (
            FORECASTS.with_columns(pl.when(pl.col("time").dt.hour() != 5).then(VALUE)),
            [("blank forecasts", 60)],
        ),
        (FORECASTS.with_columns(pl.col("origin", "time").dt.offset_by("1y")), [("nothing to score", None)]),
        (FORECASTS.with_columns(pl.col("time").dt.offset_by("7m")), [("unreadable forecasts", None)]),
    ],
)
def test_forecast_files(forecasts, expected):
    findings = with_close_ups(check(POWER, forecasts={"mine": forecasts})).findings
    assert findings.filter(arm="mine").select("finding", "size").rows() == expected


def test_a_broken_file_of_forecasts_and_a_blank_series_are_reported(tmp_path):
    POWER.with_columns(power=pl.when(IS_A).then("power")).write_csv(tmp_path / "power.csv")
    (tmp_path / "forecasts.csv").write_text("nothing,useful\n1,2\n")
    checked = check(tmp_path, out=tmp_path / "out")
    found = checked.findings.filter(severity="problem").select("series_id", "finding")
    assert found.rows() == [(None, "unreadable forecasts"), ("b", "blank series")]
