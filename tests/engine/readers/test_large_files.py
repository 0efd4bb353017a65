"""Large Parquet files take quicker paths than small ones, and must give the same study."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gridbench.engine.readers.grouping import regrouping
from gridbench.engine.readers.load import load_study

T0 = datetime(2024, 1, 1, tzinfo=UTC)
HOURS = pl.datetime_range(T0, T0 + timedelta(hours=47), "1h", eager=True)
POWER = pl.concat(
    pl.DataFrame({"series_id": key, "time": HOURS, "power": np.arange(48.0) % 5}) for key in "ab"
)
WEATHER = POWER.rename({"series_id": "site_id", "power": "temperature"})


def contents(study):
    tables = study.meters, study.readings, study.weather, study.weather_runs
    return [{key: vars(entry) for key, entry in table.items()} for table in tables], study.warnings


@pytest.fixture(params=[False, True], ids=["by series", "by time"])
def load_as_large(request, tmp_path, monkeypatch):
    """Write tables, and load them both ways. It returns the study, once the two have been found equal."""

    def load(tables, change=lambda table: table):
        for name, frame in ({"power": POWER} | tables).items():
            (path := tmp_path / f"{name}.parquet").parent.mkdir(exist_ok=True)
            pq.write_table(change((frame.sort("time") if request.param else frame).to_arrow()), path)
        small = contents(load_study(tmp_path))
        monkeypatch.setattr(regrouping, "SMALL_TABLE", 0)
        np.testing.assert_equal(contents(study := load_study(tmp_path)), small)
        return study

    return load


def test_runs_that_are_timed_by_their_names(load_as_large):
    study = load_as_large({f"weather_forecasts/run_20240101T{hour}": WEATHER for hour in ("00", "12")})
    assert len(study.weather_runs["b"].run_times) == 2


def test_stamps_that_are_zoned_by_an_offset(load_as_large):
    def zoned(table):
        return table.set_column(1, "time", table["time"].cast(pa.timestamp("ns", "+05:30")))

    assert len(load_as_large({}, zoned).readings["b"].power) == 48


def test_a_site_with_no_values(load_as_large):
    weather = WEATHER.with_columns(pl.when(site_id="a").then("temperature"))
    study = load_as_large({"weather": weather, "weather_forecasts": weather.with_columns(run_time=T0)})
    assert list(study.weather) == list(study.weather_runs) == ["a"]
