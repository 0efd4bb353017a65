"""A vendor's faulty file misleads no export, and costs the other arms nothing."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from gridbench.engine import forecast, score
from tests.commands import gridbench

START = datetime(2024, 1, 1, tzinfo=UTC)
POWER = pl.DataFrame({"hour": range(1, 24 * 40)}).select(
    series_id=pl.lit("a"),
    time=pl.lit(START) + pl.duration(hours="hour"),
    power=pl.Series(np.random.default_rng(0).normal(10, 1, 24 * 40 - 1)),
)


def issued_on(days):
    rows = pl.DataFrame({"day": list(days)}).join(pl.DataFrame({"lead": range(1, 25)}), how="cross")
    origin = pl.lit(START) + pl.duration(days="day")
    quantiles = {"q0.05": 8.355, "q0.5": 10.0, "q0.95": 11.645}
    return rows.select(
        series_id=pl.lit("a"), origin=origin, time=origin + pl.duration(hours="lead"), **quantiles
    )


@pytest.mark.parametrize(
    ("days", "strays"),
    [
        (range(41), [400]),
        (range(41), [50, 51, 900]),
        (range(20), [70]),  # it has stopped, too
        ([40], [400]),
        (range(70), []),  # it outruns the readings
        (range(0, 64, 7), []),
        ([*range(20), 41], []),  # it is back after an outage
        ([*range(40), *range(50, 55)], []),
        ([45], []),
    ],
)
def test_the_latest_origin_of_a_file_is_no_stray(days, strays, recwarn):
    made = forecast(
        POWER, "vendor", origin="latest", forecasts={"vendor": issued_on([*days, *strays])}, jobs=1
    )
    assert made["vendor"]["origin"].to_list() == [START + timedelta(days[-1])] * 24
    said = " ".join(str(each.message) for each in recwarn)
    assert ("vendor has a stray origin for series a" in said) == bool(strays)
    assert ("vendor is stale" in said) == (days[-1] < 30)


EMPTY_FILES = {
    "no bytes.csv": lambda path: path.touch(),
    "no bytes.parquet": lambda path: path.touch(),
    "no bytes.xlsx": lambda path: path.touch(),
    "headers.csv": issued_on([1]).clear().write_csv,
    "headers.parquet": issued_on([1]).clear().write_parquet,
    "headers.arrow": issued_on([1]).clear().write_ipc,
    "headers.xlsx": issued_on([1]).clear().cast(pl.String).write_excel,
    "an apology.csv": lambda path: path.write_text("No data for this period\n"),
    "no records.json": lambda path: path.write_text("[]"),
}
BUILT_ON_IT = """
[arms.mended]
model = "vendor"
[[contrasts]]
arm = "vendor"
reference = "sound"
[[contrasts]]
arm = "mended"
reference = "sound"
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "forecasts").mkdir()
    POWER.write_parquet(tmp_path / "power.parquet")
    issued_on(range(40)).write_parquet(tmp_path / "forecasts" / "sound.parquet")
    return tmp_path


@pytest.mark.parametrize("kind", EMPTY_FILES)
def test_an_empty_file_is_an_alarm_and_costs_the_other_arms_nothing(study, kind):
    alone, file = score(study, jobs=1).scores, f"forecasts/vendor.{kind.partition('.')[2]}"
    EMPTY_FILES[kind](study / file)
    for watched in ("all", "vendor"):  # the second run is answered from the store
        said = gridbench("score", study, "--jobs", 1, "--fail-on", watched, status=3)
        assert f"alarm: vendor is missing: {file} has no rows" in said
    assert pl.read_csv(study / "results" / "scores.csv")["score"].equals(alone["score"])


def test_an_empty_file_takes_with_it_only_what_is_built_on_it(study):
    (study / "forecasts" / "vendor.csv").touch()
    (study / "gridbench.toml").write_text(BUILT_ON_IT)
    assert "forecasts/vendor.csv: has no rows" in gridbench("score", study, "--jobs", 1, "--fail-on", "sound")
    assert "mended is missing" in gridbench("score", study, "--jobs", 1, "--fail-on", "mended", status=3)
    gridbench("score", study, "--arms", "vendor,sound", "--jobs", 1, "--fail-on", "vendor", status=3)
    gridbench("score", study, "--arms", "vendor", "--fail-on", "vendor", status=3)
    assert "forecasts/vendor.csv: has no rows" in gridbench("score", study, "--arms", "vendor", status=2)
    assert "no forecasts from mended, vendor" in gridbench("forecast", study, "--jobs", 1, status=2)
    assert (study / "results" / "forecasts" / "sound.parquet").exists()
