import gc
import json
import pickle
import shutil
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridbench.cli.init import init
from gridbench.engine.core.clock import HOUR, show
from gridbench.engine.core.errors import InputError
from gridbench.engine.readers.grouping import partitions, regrouping, row_groups, scratch
from gridbench.engine.readers.indexing import distinct, ranks
from gridbench.engine.readers.load import load_study, study_from_frames
from gridbench.engine.readers.search_paths import first_to_be_read

HEAD = "series_id,time,power\n"
POWER = HEAD + "007,2024-01-13T00:30Z,1.5\n007,2024-01-13T01:00Z,1200\n"
KEYS, ROW = "series_id,origin,time,", "007,2024-01-13T00:00Z,2024-01-13T00:30Z,"
LONDON = '[data]\ntimezone="Europe/London"'
T0 = datetime(2024, 1, 13, tzinfo=UTC)


def load(folder, toml="", **tables):
    (folder / "forecasts").mkdir(exist_ok=True)
    (folder / "gridbench.toml").write_text(toml)
    for name, text in ({"power": POWER} | tables).items():
        (folder / f"{'forecasts/' * (name == 'arm')}{name}.csv").write_bytes(text.encode())
    return load_study(folder)


def read(study, arm="arm"):
    return study.forecasts[arm].read(study.series("007"), study.forecasts[arm].levels or ())


def assert_usual(study):
    readings = study.readings["007"]
    assert (show(readings.grid.time(readings.start)), list(readings.power)) == (
        "2024-01-13 00:30Z",
        [1.5, 1200],
    )


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMeter export\r\n\r\n Series ID ;TIME;Power\r\n"
        "007;13.01.2024 00:30;1,5\r\n;;\r\n007;13.01.2024 01:00;1.200\r\n",
        'power,time,series_id\n"1,200",1/13/24 1:00 AM,007\n1.5,13 Jan 2024 00:30,007\nn/a,,007\n',
        POWER + POWER,
        "time\t007\n2024-01-13 01:30+01:00\t1.5\n2024-01-13 01:00\t1 200\n",
        "Settlement Date,Settlement Period,007\n2024-01-13,1,1.5\n2024-01-13,2,1200\n",
        "id,Date,Time,Power (kW)\n007,13/01/2024,00:30,1500\n007,13/01/2024,01:00,1200000\n",
        "unique_id,ds,y\n007,2024-01-13 00:30,1.5\n007,2024-01-13 01:00,1200\n",
    ],
)
def test_ordinary_files_read_as_the_clean_one(tmp_path, text):
    assert_usual(load(tmp_path, LONDON, power=text))


def test_other_formats_and_frames(tmp_path):
    frame = pl.DataFrame(
        {"series_id": "007", "time": [T0 + timedelta(minutes=m) for m in (30, 60)], "power": [1.5, 1200]}
    )
    for table in (frame, frame.to_pandas().set_index("time"), frame.to_arrow()):
        assert_usual(study_from_frames(table))
    frame.rename({"series_id": "time_series_id"}).write_delta(tmp_path / "delta")
    frame.with_columns(pl.col("time").dt.replace_time_zone(None)).write_excel(tmp_path / "a.xlsx")
    data = [{"value": v, "endTime": f"{t:%F %T%z}"} for _, t, v in frame.rows()]
    (tmp_path / "a.json").write_text(json.dumps({"TimeSeriesID": "007", "Units": "MW", "data": data}))
    for path in ("delta", "a.xlsx", "a.json"):
        assert_usual(load(tmp_path, f'{LONDON}\npower.path="{path}"'))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"power": HEAD + "a,2024-10-27 01:30,1"}, "line 2.*set timezone"),
        ({"power": HEAD + "a,03/04/2024 01:30Z,1"}, "set date_format"),
        ({"power": HEAD + 'a,2024-10-27 01:30Z,"1,234"'}, "set decimal"),
        ({"power": POWER + "007,2024-01-13T02:00Z,1,5"}, "line 4: has more cells"),
        ({"power": POWER + "007,2024-01-13T00:30Z,2"}, "'007' at 2024-01-13 00:30Z appears twice"),
        ({"power": POWER.replace("2024", "1900")}, "line 2.*outside the years"),
        ({"events": "series_id,start,end\n007,2024-01-14,9999-12-31"}, "line 2.*outside the years"),
        ({"power": POWER + "007,2090-12-31T00:00Z,2"}, "50 years"),
        ({"power": "date,period,power\n2024-03-31,47,1"}, "46 periods"),
        ({"power": "date,h1,h2,h3\n2024-03-31,1,2,3"}, "3 columns of periods"),
        ({"weather": "time,temperature\n2024-01-13T00:00Z,280"}, "implausible.*unit"),
        ({"weather": "time,temperature\n2024-01-13T00:00Z,50"}, "implausible.*unit"),
        ({"weather": "time,temperature,irradiance\n2024-01-13T00:00Z,5,9e5"}, "J/m2"),
        ({"weather": "time,temperature\n"}, "weather.csv: has no rows"),
        ({"weather": "a,utc_offset_seconds\n1,n/a\n\ntime,temperature_2m\n2024-01-13T01:00,5"}, "like 3600"),
        ({"series": "series_id,parent_id\n007,b\nb,007"}, "own ancestor"),
        ({"events": "series_id,start,end\n007,2024-01-14,2024-01-13"}, "before it starts"),
        ({"links": "series_id,neighbour_id\n007,x"}, "'x' has no readings"),
        ({"arm": f"unique_id,cutoff,ds,a,b\n{ROW}1,1\n{ROW}1,1\n{ROW}1,#REF!"}, "column 'b'.*not a number"),
        ({"arm": f"{KEYS}q0.5\n{ROW}1\n{ROW}2"}, "appears twice"),
        ({"arm": f"{KEYS}q0.5\n{ROW.replace(':30', ':34')}1"}, "00:34Z.*every 30m"),
        ({"arm": KEYS + "member,value\n" + "".join(f"{ROW}{m},1\n" for m in range(2001))}, "2,001 members"),
        ({"arm": KEYS + ",".join(f"q0.{n:04}" for n in range(1, 1002)) + f"\n{ROW}1"}, "1,001 levels"),
        ({"power": HEAD + "".join(f"s{n},2024-01-13T00:30Z,1\n" for n in range(100_001))}, "100,001 series"),
    ],
)
def test_mistakes_are_named(tmp_path, tables, message):
    with pytest.raises(InputError, match=message):
        read(load(tmp_path, **tables))


@pytest.mark.parametrize("order", [1, -1])
def test_the_repeated_hour_follows_row_order(tmp_path, order):
    clocks = ["00:00", "00:30", "01:00", "01:30", "01:00", "01:30", "02:00", "02:30"]
    rows = [f"a,2024-10-27 {clock},{n}\n" for n, clock in enumerate(clocks)]
    assert list(load(tmp_path, LONDON, power=HEAD + "".join(rows[::order])).readings["a"].power) == list(
        range(8)
    )


@pytest.mark.parametrize(
    ("text", "arm", "levels", "values"),
    [
        (f"{KEYS}q0.6499999761581421,q0.35000000000000003\n{ROW}2,1\n{ROW}2,1", "arm", (0.35, 0.65), [1, 2]),
        (f"{KEYS}member,value\n{ROW}1,\n{ROW}0,3", "arm", None, [3, np.nan]),
        (
            f"unique_id,cutoff,ds,y,a-b,a-b-lo-90,a-b-hi-90,c\n{ROW}9,2,1,3,7",
            "a-b",
            (0.05, 0.5, 0.95),
            [1, 2, 3],
        ),
        (f"UNIQUE_ID,CUTOFF,DS,a,A-LO-90,A-HI-90\n{ROW}2,1,3", "A", (0.05, 0.5, 0.95), [1, 2, 3]),
        (f"{KEYS}output_type,output_type_id,value\n{ROW}mean,NA,9\n{ROW}quantile,0.1,1", "arm", (0.1,), [1]),
        (
            f"time_series_id,power_fcst_init_time,valid_time,ensemble_member,power_fcst,experiment_name\n{ROW}0,1,x\n{ROW}0,2,y",
            "y",
            None,
            [2],
        ),
        (
            f"series_id,available_at,timestamp,quantile_P2.5\n{ROW.replace(':30', ':00')}4",
            "arm",
            (0.025,),
            [4],
        ),
    ],
)
def test_forecast_layouts(tmp_path, text, arm, levels, values):
    study = load(tmp_path, arm=text)
    forecast = read(study, arm)
    assert study.forecasts[arm].levels == levels
    assert list(forecast.rows.positions()) == [study.readings["007"].start]
    np.testing.assert_array_equal((forecast.quantiles if levels else forecast.members)[:, 0], values)


def test_open_meteo(tmp_path):
    text = "Latitude,UTC Offset Seconds\n50,3600.0\n\ntime,temperature_2m (°F)\n2024-01-13T01:00,50\n"
    (site,) = load(tmp_path, weather=text).weather.values()
    assert (show(site.times[0]), site.columns["temperature"][0]) == ("2024-01-13 00:00Z", 10)


@pytest.mark.parametrize(("shuffle", "group"), [(False, 37), (False, 1000), (True, 37), (True, 1000)])
def test_large_files_match_a_plain_filter(tmp_path, monkeypatch, shuffle, group):
    monkeypatch.setattr(regrouping, "SMALL_TABLE", 0)
    monkeypatch.setattr(row_groups, "BATCH", 16)
    monkeypatch.setattr(scratch, "MEMORY", 0)
    monkeypatch.setattr(partitions, "_LONG_SPAN", group)  # by column for some, and as records for others
    keys = [
        (s, T0 + timedelta(hours=o), T0 + timedelta(hours=t))
        for s in "abc"
        for o in range(5)
        for t in range(20)
        if t != 9
    ]
    frame = pl.DataFrame(keys, ["series_id", "origin", "time"], orient="row").with_row_index("q0.5")
    frame.sample(fraction=1, shuffle=shuffle, seed=0).write_parquet(
        tmp_path / "forecasts/m.parquet", row_group_size=group, mkdir=True
    )
    frame.select("series_id", "time", power=1).write_csv(tmp_path / "power.csv")
    study = load_study(tmp_path, scratch=tmp_path / "spill")
    arm = pickle.loads(pickle.dumps(study)).forecasts["m"]
    assert isinstance(arm.parts[0].grouped, row_groups.RowGroups) != shuffle
    for key in "bcab":
        forecast = arm.read(study.series(key), [0.5])
        expected = frame.filter(pl.col("time") > pl.col("origin"), series_id=key)
        assert list(forecast.quantiles[0]) == list(expected["q0.5"])
        assert list(forecast.rows.positions() * HOUR) == list(expected["time"].to_physical())
        assert forecast.left_out == {"time not after origin": 15}
    assert (tmp_path / "spill").exists()
    del study
    gc.collect()
    assert not (tmp_path / "spill").exists()


@given(st.lists(st.integers(-50, 50), min_size=65), st.sampled_from([1, 7, HOUR]), st.integers(0, 3))
def test_ranks_match_numpy(values, unit, stray):
    in_runs = np.repeat(values, 20) * unit
    np.testing.assert_equal(ranks(in_runs), np.unique(in_runs, return_inverse=True))
    values = np.array([v * unit for v in values] + [stray])
    np.testing.assert_equal(ranks(values), np.unique(values, return_inverse=True))


@given(st.integers(0, len(POWER)), st.text('0189,.;:"/-TZ é\n\r\0', max_size=8))
def test_damaged_text_is_read_or_refused(tmp_path_factory, at, junk):
    with suppress(InputError):
        study = load(tmp_path_factory.mktemp("fuzz"), power=POWER[:at] + junk + POWER[at:])
        assert all(len(readings.power) for readings in study.readings.values())


def test_init_and_settings_alone_reproduce_stentaways_readings(tmp_path, shared):
    shutil.copytree(shared / "samples/wpd", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    tmp_path.chmod(0o700)
    init(tmp_path)
    with pytest.raises(InputError, match="timezone, stamps"):
        load_study(tmp_path)
    text = (tmp_path / "gridbench.toml").read_text()
    for key, answer in {
        "timezone": "UTC",
        "stamps": "start",
        '"temperature"': "temp_location1",
        '"irradiance"': "solar_location1",
    }.items():
        text = text.replace(f'{key} = "FILL IN"', f'{key} = "{answer}"')
    raw, native = load(tmp_path, text), load_study(shared / "studies/stentaway")
    (ours,), theirs = raw.readings.values(), native.readings["stentaway"]
    assert (ours.grid, ours.start) == (theirs.grid, theirs.start)
    np.testing.assert_array_equal(ours.power.astype("f4"), theirs.power)
    (ours,), theirs = raw.weather.values(), native.weather["plymouth"]
    _, mine, their = np.intersect1d(ours.times[1:-1], theirs.times, return_indices=True)
    assert len(mine) > 24_000
    for name, column in theirs.columns.items():
        np.testing.assert_array_equal(ours.columns[name][mine + 1], column[their])


def test_published_samples(tmp_path, shared):
    live = load(tmp_path, f'data.power.path="{shared}/samples/nged_live"')
    assert [meter.id for meter in live.meters.values() if meter.unit == "MVA"] == ["abington"]
    rows = pl.read_csv(shared / "samples/nged_live/abington-primary-transformer-flows.csv")
    assert live.readings["abington"].power[0] == pytest.approx(rows["MVA"][:6].mean())
    zones = load(
        tmp_path,
        f'[data.power]\npath="{shared}/samples/gefcom2012"\ndecimal="."\nunit="kW"\ntimezone="Etc/GMT+5"',
    ).readings["1"]
    assert (show(zones.grid.time(zones.start)), zones.power[0]) == ("2004-01-01 06:00Z", 16.853)
    table = f'path="{shared}/samples/scoringutils"\nwhere.target_type="Cases"\n'
    hub = load(tmp_path, f"[data.power]\n{table}[data.forecasts]\n{table}")
    assert (hub.readings["DE"].grid.step, len(hub.forecasts)) == (168 * HOUR, 3)


def test_settlement_periods_run_through_the_long_day(tmp_path):
    text = "id,date,period,power\n" + "".join(f"a,2024-10-27,{n},{n}\n" for n in range(3, 51))
    readings = load(tmp_path, power=text).readings["a"]
    assert show(readings.grid.time(readings.start)) == "2024-10-27 00:30Z"
    assert list(readings.power) == list(range(3, 51))


def test_irradiance_gathered_since_the_run_began(tmp_path):
    rows = [f"2024-01-13T00:00Z,2024-01-13T0{h}:00Z,1,{j}\n" for h, j in ((3, 1080000), (6, 3240000))]
    text = "run_time,time,temperature,irradiance\n" + "".join(rows)
    study = load(tmp_path, 'data.weather_forecasts.unit="J/m2 since run"', weather_forecasts=text)
    assert list(study.weather_runs["weather_forecasts"].columns["irradiance"].ravel()) == [100, 200]


def test_averaging_does_not_hide_false_zeros(tmp_path):
    values = [2, 0, 2, 4, 4, 0] + [0] * 6 + [1, 1]
    rows = [f"a,{T0 + timedelta(minutes=5 * n)},{value}\n" for n, value in enumerate(values, 1)]
    study = load(tmp_path, power=HEAD + "".join(rows), series="series_id,kind\na,primary")
    np.testing.assert_array_equal(study.readings["a"].power, [3, 0, np.nan])


@pytest.mark.parametrize("run", [1, 50, 2000])
def test_distinct_labels_rebuild_their_column(run):
    column = pl.Series(np.random.default_rng(0).integers(0, 900, 6000 // run).repeat(run)).cast(pl.String)
    examples, places = distinct(column)
    assert examples.is_unique().all() and examples.gather(places).equals(column)


def test_an_accent_is_one_id_however_it_is_composed(tmp_path):
    rows = "caf\u00e9,2024-01-13T00:30Z,1\ncafe\u0301,2024-01-13T01:00Z,2\n"
    assert list(load(tmp_path, power=HEAD + rows).meters) == ["caf\u00e9"]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("title", ["", 'Feeder 7, 2" duct\n'])
def test_cells_may_be_wrapped_over_lines(tmp_path, title, end):
    text = title + (
        '"Series\nID",time,"Power\n(kW)",notes\n'
        '007,2024-01-13T00:30Z,1500,"meter\n\nreplaced"\n007,2024-01-13T01:00Z,1200000,\n'
    )
    assert_usual(load(tmp_path, power=text.replace("\n", end)))


def test_what_is_assumed_of_the_last_tables_read_is_warned_of(tmp_path):
    study = load(
        tmp_path,
        '[data.events]\ntimezone = "Europe/Paris"\n[data.covariates]\ntimezone = "Europe/Paris"',
        events="series_id,start,end\n007,1705104000,1705107600\n",
        covariates="time,price\n1705104000,1\n1705107600,2\n",
    )
    assert {each.partition(";")[0] for each in study.warnings} >= {
        f"{name}.csv: its stamps were read as UTC" for name in ("events", "covariates")
    }


def test_a_file_of_forecasts_is_found_whatever_its_case(tmp_path):
    assert list(load(tmp_path, Forecasts=f"{KEYS}value\n{ROW}1\n").forecasts) == ["Forecasts"]


def test_the_folder_of_forecasts_is_found_whatever_its_case(tmp_path):
    (tmp_path / "Forecasts").mkdir()
    (tmp_path / "Forecasts" / "mine.csv").write_text(f"{KEYS}value\n{ROW}1\n")
    assert list(load(tmp_path).forecasts) == ["mine"]


def test_a_folder_with_brackets_in_its_name_is_known_to_be_read(tmp_path):
    (out := tmp_path / "exports [old]").mkdir()
    (out / "a.csv").write_text(POWER)
    study = load(tmp_path, '[data.power]\npath = "exports [old]"')
    assert first_to_be_read(tmp_path, study.config, out, ["scores.csv"]) == "scores.csv"


@pytest.mark.parametrize("first", [5, 300])
def test_a_column_of_a_few_words_is_not_taken_for_numbers(tmp_path, first):
    rows = [f"{T0 + timedelta(hours=n)},{n % 9},," for n in range(400)]
    rows[first] = f"{T0 + timedelta(hours=first)},1,Easter,2"
    text = "\n".join(["time,temperature,holiday,snow", *rows])
    study = load(tmp_path, weather=text, covariates=text)
    for columns in (study.weather["weather"].columns, study.covariates.of(study.meters["007"])):
        assert list(columns) == ["snow", "temperature"]
    assert sum("did not read 'holiday'" in each for each in study.warnings) == 2


@pytest.mark.parametrize("word", ["NA", "NULL", "n/a"])
def test_a_kind_or_unit_may_be_a_word_for_missing(tmp_path, word):
    meter = load(tmp_path, series=f"series_id,kind,unit\n007,{word},{word}\n").meters["007"]
    assert (meter.kind, meter.unit) == (None, "MW")


def test_an_exclusion_for_an_unknown_series_is_warned_of(tmp_path):
    study = load(tmp_path, '[[study.exclude]]\nstart = 2024-01-13\nend = 2024-01-13\nseries = ["007", "7"]')
    assert study.warnings == ("study.exclude: names '7', which have no readings; correct or remove them",)


@pytest.mark.parametrize("nest", [pl.concat_list, pl.struct])
@pytest.mark.parametrize(
    ("table", "header"),
    [("power", name) for name in ("series_id", "time", "power")]
    + [("forecasts/arm", name) for name in ("series_id", "origin", "time", "member", "value")],
)
def test_a_column_of_lists_or_records_is_refused_by_name(tmp_path, table, header, nest):
    keys = {"series_id": "007", "time": [T0 + timedelta(minutes=m) for m in (30, 60)]}
    frames = {
        "power": pl.DataFrame(keys | {"power": 1.5}),
        "forecasts/arm": pl.DataFrame(keys | {"origin": T0, "member": 1, "value": 1.5}),
    }
    frames[table] = frames[table].with_columns(nest(header))
    (tmp_path / "forecasts").mkdir()
    for name, frame in frames.items():
        frame.write_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(InputError, match=f"{table}.parquet: column '{header}' holds lists or records"):
        read(load_study(tmp_path))
