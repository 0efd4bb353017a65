"""One study, as other tools write it, scores the same."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gridbench.engine import InputError, load_study, score, study_from_frames
from gridbench.engine.readers.formats import sheets

HALF_HOUR = pd.Timedelta("30min")
TIMES = pd.date_range("2024-03-30 00:30", periods=144, freq="30min", tz="UTC")
POWER = pd.DataFrame({"series_id": np.repeat(["7", "12"], 144), "time": [*TIMES] * 2}).assign(
    power=(5 + np.random.default_rng(0).random(288)).round(2)
)
ARM = POWER[["series_id", "time"]].assign(
    origin=TIMES[0] - HALF_HOUR, **{"q0.1": 5.0, "q0.5": 5.5, "q0.65": 5.75}
)
UTC = '[data]\ntimezone = "UTC"\n'


def restamped(change):
    return lambda frame: frame.assign(
        **{name: change(frame[name]) for name in ("time", "origin") if name in frame}
    )


def renamed(names):
    return lambda frame: frame.rename(columns=names)


def in_kilowatts(frame):
    return frame.assign(**{name: frame[name] * 1000 for name in frame if name[0] in "pq"})


FORMS = {
    "zoned": restamped(lambda stamps: stamps.dt.tz_convert("Europe/London")),
    "half-hour offset": restamped(lambda stamps: stamps.dt.tz_convert("+05:30")),
    **{
        f"epoch {unit}": restamped(lambda stamps, unit=unit: stamps.dt.as_unit(unit).astype("int64"))
        for unit in ("s", "ms", "us", "ns")
    },
    "epoch as floats": restamped(lambda stamps: stamps.dt.as_unit("ns").astype("int64").astype(float)),
    "percentiles": renamed({"q0.1": "p10", "q0.5": "P50", "q0.65": "P_65 (MW)"}),
    "chances of being exceeded": renamed({"q0.1": "P90", "q0.5": "median", "q0.65": "P35"}),
    "nanoseconds": restamped(lambda stamps: stamps.dt.as_unit("ns")),
    "milliseconds": restamped(lambda stamps: stamps.dt.as_unit("ms")),
    "integer categories": lambda frame: frame.astype({"series_id": int}).astype({"series_id": "category"}),
    "indexed and shuffled": lambda frame: frame.sample(frac=1, random_state=0).set_index(
        ["series_id", "time"]
    ),
    "level names": renamed({"q0.1": "0.1", "q0.5": "Median", "q0.65": f"q{float(np.float32(0.65))}"}),
    "percent levels": renamed({"q0.1": "q10", "q0.5": "Q50", "q0.65": "quantile_65"}),
    "unit column": lambda frame: in_kilowatts(frame).assign(unit="kW"),
    "unit in headers": lambda frame: in_kilowatts(frame).rename(
        columns=lambda n: n + " (kW)" * (n[0] in "pq")
    ),
    "period starts": lambda frame: frame.assign(start_time=frame["time"] - HALF_HOUR).drop(columns="time"),
    "period ends": renamed({"time": "End Time", "origin": "issue_time"}),
}


def figures(results):
    return results.scores.filter(slice="all").select("rows", "score").to_numpy()


@pytest.fixture(scope="module")
def expected():
    return figures(score(pa.table(POWER), forecasts={"m": pa.table(ARM)}))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "forecasts").mkdir()
    ARM.to_parquet(tmp_path / "forecasts/m.parquet")
    return tmp_path


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_frames_and_files(form, expected, folder):
    np.testing.assert_allclose(figures(score(form(POWER), forecasts={"m": form(ARM)})), expected)
    form(POWER).to_csv(folder / "power.csv")
    form(ARM).to_parquet(folder / "forecasts/m.parquet")
    np.testing.assert_allclose(figures(score(folder)), expected)


@pytest.mark.parametrize(
    "values", [{"P90": 5.0}, {"P10": 5.0, "P90": 5.0}, {"P10": 5.5, "P90": POWER["power"]}]
)
def test_percentiles_that_could_run_either_way_are_refused(values):
    with pytest.raises(InputError, match=r"percentile or a chance of being exceeded.*set columns"):
        score(POWER, forecasts={"m": ARM[["series_id", "origin", "time"]].assign(**values)})


def test_a_mistake_beside_a_half_hour_offset_is_named(folder):
    power = FORMS["half-hour offset"](POWER)
    power.loc[3:, "time"] -= pd.Timedelta(days=30_000)
    power.loc[5, "power"] = None
    power.to_feather(folder / "power.feather")
    with pytest.raises(InputError, match=r"row 4, column 'time': '1942.*outside the years"):
        load_study(folder)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_each_open_meteo_site_keeps_its_own_offset(folder, suffix):
    POWER.to_parquet(folder / "power.parquet")
    sites = [["location_id", "latitude", "utc_offset_seconds"], [0, 51.5, 3600], [1, 28.6, 19800], [None] * 3]
    rows = [
        ["location_id", "time", "temperature_2m (°C)"],
        [0, "2024-03-30T01:00", 9],
        [1, "2024-03-30T05:30", 25],
    ]
    getattr(pd.DataFrame(sites + rows), "to_csv" if suffix == "csv" else "to_excel")(
        folder / f"weather.{suffix}", header=False, index=False
    )
    weather = load_study(folder).weather
    assert [list(weather[site].times) for site in "01"] == [[(TIMES[0] - HALF_HOUR).value // 1000]] * 2


def test_hive_partitions(expected, folder):
    (folder / "forecasts/m.parquet").unlink()
    POWER.to_parquet(folder / "power", partition_cols=["series_id"])
    ARM.to_parquet(folder / "forecasts/m", partition_cols=["series_id", "origin"])
    np.testing.assert_allclose(figures(score(folder)), expected)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_wide_frame_with_an_unnamed_index(expected, folder, suffix):
    wide = POWER.pivot(index="time", columns="series_id", values="power").rename_axis(None)
    wide["Remarks"] = "checked"
    getattr(wide, f"to_{suffix}")(folder / f"power.{suffix}")
    np.testing.assert_allclose(figures(score(folder)), expected)


@pytest.mark.parametrize(("day_ends_at_midnight", "order"), [(True, 1), (False, 1), (False, -1)])
def test_midnight_beside_a_date(expected, folder, day_ends_at_midnight, order, monkeypatch):
    monkeypatch.setattr(sheets, "BATCH_CELLS", 4 * 95)  # the second batch starts at a day's last row
    day = (POWER["time"] - HALF_HOUR * int(day_ends_at_midnight)).dt.date
    POWER.assign(date=day, time=POWER["time"].dt.strftime("%H:%M"))[::order].to_csv(folder / "power.csv")
    (folder / "gridbench.toml").write_text(UTC)
    np.testing.assert_allclose(figures(score(folder)), expected)


@pytest.mark.parametrize("zone", ["Europe/London", "UTC"])
@pytest.mark.parametrize("part", ["period", "time"])
def test_a_date_saved_as_its_zoned_midnight(zone, part):
    midnight = pd.Timestamp("2024-06-01", tz="Europe/London").tz_convert(zone)
    parts = {"period": [1, 2], "time": ["00:30", "01:00"]}
    power = pd.DataFrame({"date": midnight, part: parts[part], "power": 1.0})
    study = study_from_frames(power, settings={"data": {"timezone": "Europe/London"}})
    (readings,) = study.readings.values()
    assert readings.grid.time(readings.start) == (midnight + HALF_HOUR).value // 1000


def test_periods_are_not_counted_from_a_time_of_day():
    with pytest.raises(InputError, match="is not the start of a day"):
        study_from_frames({"date": ["2024-06-01 13:30"], "period": [28], "power": [1.0]})


def test_frames_are_told_of_their_own_settings():
    with pytest.raises(InputError, match=r"set timezone .* in settings="):
        score(POWER.set_index("time").tz_localize(None)["power"])


def test_a_convention_set_for_the_readings_alone_is_queried(folder):
    POWER.to_parquet(folder / "power.parquet")
    (folder / "gridbench.toml").write_text('[data.power]\nstamps = "start"')
    assert not load_study(folder).warnings
    ARM.rename(columns={"time": "timestamp"}).to_parquet(folder / "forecasts/m.parquet")
    (warning,) = load_study(folder).warnings
    assert "set stamps under [data.forecasts.m]" in warning


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('[data.power]\nunit = "K"', "'K' does not fit"),
        ('[data.power]\nsite_id = "x"', "site_id of the series table"),
        ("[data.weather]\nsign = -1", "applies only to power"),
        ("[data.forecasts.m]\nshift = { 8 = '1h' }", "for '8', which is not in forecasts/m.parquet"),
        (
            '[[data.power]]\npath = "7.csv"\n[[data.power]]\npath = "12.csv"\nsign = { 7 = -1 }',
            "not in 12.csv",
        ),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(folder, settings, message):
    POWER.to_parquet(folder / "power.parquet")
    for name, rows in POWER.groupby("series_id"):
        rows.to_csv(folder / f"{name}.csv")
    (folder / "gridbench.toml").write_text(settings)
    with pytest.raises(InputError, match=message):
        load_study(folder)


@pytest.mark.parametrize("form", ["parquet", "feather", "table"])
def test_stamps_zoned_by_an_offset_are_read_from_arrow(form, folder, expected):
    power = FORMS["half-hour offset"](POWER)
    if form == "table":
        found = score(pa.table(power), forecasts={"m": pa.table(ARM)})
    else:
        for path in folder.glob("power.*"):
            path.unlink()
        getattr(power, f"to_{form}")(folder / f"power.{form}")
        found = score(folder)
    np.testing.assert_allclose(figures(found), expected)
