"""Inputs as unattended feeds leave them: wrong units, empty files, wild weather and stray stamps."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from gridbench.engine.core.errors import InputError
from gridbench.engine.evaluation.opening import labels_of
from gridbench.engine.readers.load import load_study, study_from_frames

T0 = datetime(2024, 1, 1, tzinfo=UTC)
TIMES = pl.datetime_range(T0, T0 + timedelta(days=20), "1h", closed="right", eager=True).alias("time")
WAVE = np.sin(np.arange(len(TIMES)) * np.pi / 12)
POWER = pl.concat(pl.DataFrame({"series_id": name, "time": TIMES, "power": 10 + 3 * WAVE}) for name in "ab")
WEATHER = pl.DataFrame(
    {"time": TIMES, "temperature": 8 + 4 * WAVE, "irradiance": 700 * WAVE.clip(0), "wind": 5 + WAVE}
)
RUNS = WEATHER.with_columns(run_time=(pl.col("time") - timedelta(hours=1)).dt.truncate("1d"))
FORECASTS = POWER.select("series_id", "time", origin=pl.col("time") - timedelta(hours=1), value="power")
IN_KW = {"power": {"unit": "kW"}}
HINDSIGHT = "hindsight weather"


def in_unit(factor, data, **tables):
    return study_from_frames(POWER.with_columns(pl.col("power") * factor), settings={"data": data}, **tables)


def with_value(table, column, rows, value):
    return table.with_columns(table[column].clone().scatter(rows, value))


@pytest.mark.parametrize("unit", [("kW", 1e3), ("kWh", 1e3), ("W", 1e6)])
@pytest.mark.parametrize("like_readings", [True, False])
def test_amounts_are_in_megawatts_or_in_the_readings_unit(unit, like_readings):
    factor = unit[1] if like_readings else 1
    series = {"series_id": ["a", "b"], "capacity": [15 * factor, 40 * factor], "limit": [12 * factor, None]}
    events = {"series_id": ["a"], "start": TIMES[:1], "end": TIMES[9:10], "moved_power": [-2 * factor]}
    study = in_unit(unit[1], {"power": {"unit": unit[0]}}, series=series, events=events)
    found = [study.meters["a"].capacity, study.meters["a"].limit, study.events[0].moved_power]
    assert found == pytest.approx([15, 12, -2])
    assert bool(study.warnings) == like_readings


@pytest.mark.parametrize(
    ("factor", "data", "capacities"),
    [(1e3, IN_KW, [15, 15_000]), (1e3, IN_KW, [2000, 2000]), (1, {}, [15e3, 15e3]), (1e3, {}, [15, 15])],
)
def test_a_doubtful_capacity_is_refused_until_its_unit_is_stated(factor, data, capacities):
    series = {"series_id": ["a", "b"], "capacity": capacities}
    with pytest.raises(InputError, match=r"capacity is .* times the readings"):
        in_unit(factor, data, series=series)
    stated = in_unit(factor, data | {"series": {"unit": "MW"}}, series=series)
    assert [meter.capacity for meter in stated.meters.values()] == capacities


def test_a_quiet_series_does_not_turn_megawatts_into_kilowatts():
    factor = pl.when(series_id="a").then(1000).otherwise(1)
    study = in_unit(factor, IN_KW, series={"series_id": ["a", "b"], "capacity": [15, 15]})
    assert [meter.capacity for meter in study.meters.values()] == [15, 15]


def test_a_spell_of_codes_does_not_cast_doubt_on_a_capacity():
    power = POWER.with_columns(pl.col("power") + np.random.default_rng(0).random(len(POWER)))
    power = with_value(power, "power", list(range(200)), -9999)
    study = study_from_frames(power, series={"series_id": ["a"], "capacity": [15]})
    assert study.meters["a"].capacity == 15


def test_each_header_gives_its_own_unit():
    study = study_from_frames(POWER, series={"series_id": ["a"], "capacity_kW": [15e3], "limit_MW": [12]})
    assert (study.meters["a"].capacity, study.meters["a"].limit) == (15, 12)


def write(table, path):
    path.parent.mkdir(exist_ok=True)
    writer = {".arrow": "ipc", ".xlsx": "excel"}.get(path.suffix, path.suffix[1:])
    getattr(table, f"write_{writer}")(path)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "arrow", "json", "xlsx"])
@pytest.mark.parametrize("name", ["series", "weather", "events", "links"])
def test_no_empty_table_passes_in_silence(tmp_path, name, suffix):
    write(POWER, tmp_path / "power.parquet")
    path = tmp_path / f"{name}.{suffix}"
    headers = ["series_id", "neighbour_id", "start", "end", "origin", "time", "temperature", "q0.5"]
    write(pl.DataFrame(schema=dict.fromkeys(headers, pl.String)), path)
    if name in ("events", "links") and suffix != "json":
        assert load_study(tmp_path).warnings == (f"{path.name}: has no rows, so the study has no {name}",)
    else:
        with pytest.raises(InputError, match=f"{path.name}: has no rows"):
            load_study(tmp_path)
    path.write_bytes(b"")
    with pytest.raises(InputError, match=path.name):
        load_study(tmp_path)


def test_an_empty_file_among_others_is_named(tmp_path):
    write(POWER, tmp_path / "power/monday.csv")
    write(POWER.clear(), tmp_path / "power/tuesday.csv")
    assert load_study(tmp_path).warnings == ("power: found no rows in 'power/tuesday.csv'",)


@pytest.mark.parametrize("place", ["forecasts/renamed.parquet", "forecasts/m/part.pq", "elsewhere/x.parquet"])
def test_labels_follow_an_export(tmp_path, place):
    write(POWER, tmp_path / "power.csv")
    path = tmp_path / place
    FORECASTS.write_parquet(path, metadata={"gridbench": json.dumps({"labels": [HINDSIGHT]})}, mkdir=True)
    if place.startswith("elsewhere"):
        (tmp_path / "gridbench.toml").write_text(f'data.forecasts.m.path = "{place}"')
    study = load_study(tmp_path)
    assert (labels_of(study, study.forecasts), labels_of(study)) == ((HINDSIGHT,), ())
    table = pq.read_table(path).replace_schema_metadata(pq.read_metadata(path).metadata)
    assert labels_of(study_from_frames(POWER, forecasts={"m": table}), ["m"]) == (HINDSIGHT,)


def test_labels_follow_a_column_and_simulated_readings(tmp_path):
    labelled = FORECASTS.with_columns(labels=pl.lit(f"simulated data; {HINDSIGHT}"))
    for table in (labelled, labelled.to_pandas(), labelled.cast({"labels": pl.Enum(labelled["labels"][:1])})):
        study = study_from_frames(POWER, forecasts={"m": table})
        assert labels_of(study, ["m"]) == ("simulated data", HINDSIGHT)
    write(POWER, tmp_path / "fleet/power.csv")
    (tmp_path / "fleet/simulated.json").write_text("{}")
    (tmp_path / "gridbench.toml").write_text('data.power.path = "fleet/power.csv"')
    assert load_study(tmp_path).simulated


def site(study):
    (weather,) = {**study.weather, **study.weather_runs}.values()
    return weather


@pytest.mark.parametrize("rows", [[18], list(range(100, 300))])
@pytest.mark.parametrize("wild", [-9999, -99.9, 999.9, 9.97e36])
@pytest.mark.parametrize("column", ["temperature", "irradiance", "wind"])
@pytest.mark.parametrize(("name", "table"), [("weather", WEATHER), ("weather_forecasts", RUNS)])
def test_wild_weather_is_missing_and_named(name, table, column, wild, rows):
    rows = [row for row in rows if WAVE[row] < 0]  # In bright sun, an irradiance of 999.9 may be real.
    damaged = study_from_frames(POWER, **{name: with_value(table, column, rows, wild)})
    blank = study_from_frames(POWER, **{name: with_value(table, column, rows, None)})
    np.testing.assert_equal(site(damaged).columns, site(blank).columns)
    (warning,) = damaged.warnings
    assert f"{len(rows)} impossible value" in warning and column in warning


@pytest.mark.parametrize(
    "wrong", [pl.col("temperature") + 273, pl.col("temperature") * 1.8 + 32, pl.col("irradiance") * 3.6]
)
def test_weather_in_the_wrong_unit_is_refused(wrong):
    with pytest.raises(InputError, match=r"implausible.*unit"):
        study_from_frames(POWER, weather=with_value(WEATHER.with_columns(wrong), "temperature", [5], -9999))


def test_a_site_that_is_read_later_is_cleaned_and_named(monkeypatch):
    monkeypatch.setattr("gridbench.engine.readers.tables.weather._CHECKED_AT_ONCE", 0)
    both = pl.concat(WEATHER.with_columns(site_id=pl.lit(name)) for name in "ab")
    study = study_from_frames(POWER, weather=with_value(both, "temperature", [len(WEATHER)], -9999))
    with pytest.warns(UserWarning, match="site 'b': read 1 impossible value"):
        assert np.isnan(study.weather["b"].columns["temperature"][0])


def test_a_pressure_that_looks_like_a_code_stays():
    weather = with_value(WEATHER.with_columns(pressure=1010 + WAVE), "pressure", [5], 999.9)
    assert site(study_from_frames(POWER, weather=weather)).columns["pressure"][5] == np.float32(999.9)


@pytest.mark.parametrize("year", [1900, 1970, 1985, 2060, 2099, 9999])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_stray_stamp_costs_only_its_own_row(year, shuffle):
    def with_stray(table, column="time"):
        stray = table.head(1).with_columns(pl.lit(datetime(year, 1, 1, 0, 7, tzinfo=UTC)).alias(column))
        table = pl.concat([table, stray]).sort("time")
        return table.sample(fraction=1, shuffle=shuffle, seed=year)

    clean = study_from_frames(POWER, weather=WEATHER, weather_forecasts=RUNS, forecasts={"m": FORECASTS})
    for run_column, forecast_column in (("time", "time"), ("run_time", "origin")):
        study = study_from_frames(
            with_stray(POWER),
            weather=with_stray(WEATHER),
            weather_forecasts=with_stray(RUNS, run_column),
            forecasts={"m": with_stray(FORECASTS, forecast_column)},
        )
        for table in ("readings", "weather", "weather_runs"):
            for key, expected in getattr(clean, table).items():
                np.testing.assert_equal(vars(getattr(study, table)[key]), vars(expected))
        assert sum("stamped far from the rest" in warning for warning in study.warnings) == 3
        forecast = study.forecasts["m"].read(study.series("a"), [0.5])
        assert (len(forecast.rows), sum(forecast.left_out.values())) == (len(TIMES), 1)


def test_a_meter_that_resumes_after_years_keeps_its_readings():
    later = POWER.head(12).with_columns(pl.col("time") + timedelta(days=800))
    study = study_from_frames(pl.concat([POWER, later]))
    assert np.isfinite(study.readings["a"].power).sum() == len(TIMES) + 12


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, paths do not follow the locale")
def test_names_outside_ascii_are_read_in_any_locale(tmp_path):
    folder = tmp_path / "Köln"
    folder.mkdir()
    one = POWER.filter(series_id="a").select(pl.col("time").cast(pl.String), "power")
    for name in ("Ŵ1.csv", "Ŵ2.parquet", "Ŵ3.arrow", "Ŵ4.xlsx"):
        write(one, folder / "données" / name)
    one.write_delta(folder / "données/Ŵ5")
    (folder / "gridbench.toml").write_text('data.power.path = "données"', encoding="utf-8")
    code = (
        "import sys; from gridbench.engine import load_study; study = load_study(sys.argv[1]);"
        "print(ascii(list(study.meters)), len(study.input_hashes['power']))"
    )
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run([sys.executable, "-c", code, folder], env=os.environ | locale, capture_output=True)
    assert done.stdout.decode().strip() == f"{[f'Ŵ{n}' for n in range(1, 6)]!a} 32", done.stderr.decode()
