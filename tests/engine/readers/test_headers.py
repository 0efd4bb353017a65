"""What a header says of its column: its unit, its clock, its end of the period, or that it is no series."""

import numpy as np
import pandas as pd
import pytest

from gridbench.engine import InputError, load_study, study_from_frames

STARTS = pd.date_range("2023-07-14", periods=72, freq="h", tz="UTC")
ENDS = STARTS + pd.Timedelta("1h")
MW = np.round(10 + 3 * np.sin(np.arange(72)), 3)
BERLIN = '[data]\ntimezone = "Europe/Berlin"'


def bare(stamps, zone="UTC"):
    return stamps.tz_convert(zone).tz_localize(None)


@pytest.fixture
def load(tmp_path):
    def load(columns, settings="", name="x.csv"):
        frame = pd.DataFrame(columns)
        (frame.to_excel if name.endswith("xlsx") else frame.to_csv)(tmp_path / name, index=False)
        (tmp_path / "gridbench.toml").write_text(f'[data.power]\npath = "{name}"\n{settings}')
        return load_study(tmp_path)

    return load


def assert_reads(study, ids=("x",)):
    assert list(study.readings) == list(ids)
    for readings in study.readings.values():
        assert readings.grid.time(readings.start) == ENDS[0].value // 1000
        np.testing.assert_allclose(readings.power, MW)


@pytest.mark.parametrize(
    ("header", "factor"),
    [
        *[(each, 1e3) for each in ("loadKW", "UsagekWh", "load.kW", "P/kW", "KWH/hh", "Demand (kilowatts)")],
        *[(each, 1) for each in ("GW North", "KW1", "Hawkwell", "50 kW panel")],
        ("Energy (kVAh)", 1e3),
        ("Load GW avg", 1e-3),
    ],
)
def test_a_unit_is_found_however_it_is_joined(load, header, factor):
    assert_reads(load({"time": ENDS, header: MW * factor}))


def test_a_column_of_units_may_be_called_uom(load):
    assert_reads(load({"time": ENDS, "value": MW * 1e3, "UOM": "KWH"}))


@pytest.mark.parametrize("name", ["x.csv", "x.xlsx"])
def test_units_in_a_row_under_the_header(load, name):
    columns = {"time": ["", *bare(ENDS)], "a": ["[kW]", *MW * 1e3], "b": ["kW", *MW * 1e3]}
    assert_reads(load(columns, 'timezone = "UTC"', name), "ab")


@pytest.mark.parametrize(
    "others",
    [
        {"Nature": "Données définitives", "Estimated": False, "Saved": ENDS.strftime("%d.%m.%Y")},
        {"a status": 0, "b_quality": 192, "weekday": 3, "temperature": 20},
        {"a MVAr": 1, "Voltage (V)": 230, "Outdoors (°C)": 20},
    ],
)
@pytest.mark.parametrize("name", ["x.csv", "x.xlsx"])
def test_other_columns_of_a_wide_export_are_named_and_not_read(load, others, name):
    study = load({"time": bare(ENDS), "a": MW, "b": MW} | others, 'timezone = "UTC"', name)
    assert_reads(study, "ab")
    assert all(repr(header) in study.warnings[0] for header in others)


@pytest.mark.parametrize(
    ("headers", "ids"),
    [(("a (kW)", "b (MW)", "c [kVA]"), "abc"), (("akW", "b_MW", "ckVA"), ("akW", "b_MW", "ckVA"))],
)
def test_each_series_of_a_wide_export_has_its_own_unit(load, headers, ids):
    study = load({"time": ENDS} | dict(zip(headers, (1000 * MW, MW, 1000 * MW), strict=True)))
    assert_reads(study, ids)
    assert [meter.unit for meter in study.meters.values()] == ["MW", "MW", "MVA"]


@pytest.mark.parametrize("other", ["b", "a (MW)"])
def test_a_wide_export_whose_units_leave_a_doubt_is_refused(load, other):
    with pytest.raises(InputError, match="all headers or none name a unit"):
        load({"time": ENDS, "a (kW)": MW, other: MW})


def test_a_series_that_begins_with_words_is_not_dropped(load):
    times = pd.date_range("2023-01-01", periods=400, freq="h", tz="UTC")
    with pytest.raises(InputError, match="'Bad' is not a number"):
        load({"time": times, "a": 1, "b": ["Bad"] * 300 + [2] * 100})


@pytest.mark.parametrize("header", ["Current (A)", "value (kVArh)"])
def test_another_quantity_is_not_taken_for_power(load, header):
    with pytest.raises(InputError, match="has no power column"):
        load({"time": ENDS, header: MW})


@pytest.mark.parametrize(
    ("header", "zone"), [("utc_timestamp", "UTC"), ("Time (UTC+1)", "Etc/GMT-1"), ("Time (GMT-05:00)", "EST")]
)
def test_a_shared_zone_yields_to_a_header(load, header, zone):
    assert_reads(load({header: bare(ENDS, zone), "MW": MW}, BERLIN))


def test_a_column_of_zones_does_not_move_stamps_in_utc(load):
    assert_reads(load({"Time (UTC)": bare(ENDS), "MW": MW, "Time Zone": "CDT"}))


@pytest.mark.parametrize("header", ["MW", "demand_MW", "Power (MW)"])
def test_a_unit_that_contradicts_its_header_draws_a_warning(load, header):
    table = {"time_utc": bare(ENDS), header: MW}
    assert "if the header is right, remove that unit" in load(table, 'unit = "kW"').warnings[0]


def test_a_tables_own_zone_that_contradicts_its_header_draws_a_warning(load):
    study = load({"time_utc": bare(ENDS, "Europe/Berlin"), "MW": MW}, 'timezone = "Europe/Berlin"')
    assert_reads(study)
    assert "if the header is right" in study.warnings[0]


def test_origins_in_utc_beside_local_times():
    arm = {"id": "a", "issue_time_utc": bare(STARTS)[0], "time": bare(ENDS, "Europe/Berlin"), "value": MW}
    power = pd.DataFrame({"id": "a", "time": ENDS, "power": MW})
    settings = {"data": {"timezone": "Europe/Berlin"}}
    study = study_from_frames(power, forecasts={"m": pd.DataFrame(arm)}, settings=settings)
    found = study.forecasts["m"].read(study.series("a"), [0.5])
    assert set(found.rows.origin) == {STARTS[0].value // 1000}
    assert list(found.rows.first) == [study.readings["a"].start]


@pytest.mark.parametrize("header", ["datetime_beginning_utc", "Start date (UTC)", "validFromUTC"])
def test_a_header_may_say_that_it_marks_starts(load, header):
    named = f'columns = {{ time = "{header}" }}\n'
    assert_reads(load({header: bare(STARTS), "MW": MW}, named))
    assert_reads(load({header: bare(STARTS), "MW": MW}, named + 'shift = "1h"'))


@pytest.mark.parametrize("as_index", [True, False])
def test_pandas_periods_are_periods(as_index):
    frame = pd.DataFrame({"time": bare(STARTS).to_period("h"), "load": MW})
    frame = frame.set_index("time").rename_axis(None) if as_index else frame
    assert_reads(study_from_frames(frame, settings={"data": {"timezone": "UTC"}}), ["power"])


@pytest.mark.parametrize(
    "headers",
    [
        [str(hour) for hour in range(24)],
        [f"H{hour:02}" for hour in range(24)],
        [f"HE{hour + 1} (MWh)" for hour in range(24)],
        [f"{hour % 12 or 12}:00 {'AP'[hour // 12]}M" for hour in range(24)],
        [str(period + 1) for period in range(144)],
    ],
    ids=lambda headers: headers[-1],
)
def test_one_row_a_day(load, headers):
    columns = dict(zip(headers, MW.repeat(len(headers) // 24).reshape(3, -1).T, strict=True))
    assert_reads(load({"Date": STARTS.date[::24]} | columns, 'timezone = "UTC"\n[study]\nstep = "1h"'))


def test_numbered_columns_beside_whole_stamps_are_series(load):
    ids = sorted(map(str, range(24)))
    assert_reads(load({"Date": ENDS} | dict.fromkeys(ids, MW)), ids)


def test_the_date_may_be_spelt_in_folders(tmp_path):
    for day in range(3):
        folder = tmp_path / f"power/feeder=a/year=2023/month=7/day={14 + day}"
        folder.mkdir(parents=True)
        pd.DataFrame({"hour": range(24), "MW": MW.reshape(3, 24)[day]}).to_csv(folder / "x.csv", index=False)
    (tmp_path / "gridbench.toml").write_text('[data]\ntimezone = "UTC"')
    study = load_study(tmp_path)
    assert_reads(study)
    assert 'series_id = "feeder"' in study.warnings[0]


@pytest.mark.parametrize(
    "headers",
    [
        ("timesfm-q-0.1", "timesfm-q-0.5", "timesfm-q-0.9"),
        ("q0_1", "q0_5", "q0_9"),
        ("POE90", "POE50", "POE10"),
        ("10th percentile", "50th percentile", "90th percentile"),
    ],
)
def test_spellings_of_levels(headers):
    power = pd.DataFrame({"id": "a", "time": ENDS, "power": MW})
    values = dict(zip(headers, (MW - 1, MW, MW + 1), strict=True))
    arm = pd.DataFrame({"unique_id": "a", "cutoff": STARTS[0], "ds": ENDS} | values)
    study = study_from_frames(power, forecasts={"m": arm})
    (table,) = study.forecasts.values()
    assert list(table.levels) == [0.1, 0.5, 0.9]
    np.testing.assert_allclose(table.read(study.series("a"), [0.1]).quantiles[0], MW - 1, rtol=1e-6)


def weather(**tables):
    frames = {name: pd.DataFrame(columns) for name, columns in tables.items()}
    return study_from_frames(pd.DataFrame({"time": ENDS, "power": MW}), **frames)


def test_weather_in_a_stations_units():
    columns = {"air_temp": 20.0, "ghi (J/cm2)": 180.0, "wind_speed (kts)": 36.0}
    (site,) = weather(weather={"period_end": ENDS, "period": "PT60M"} | columns).weather.values()
    found = {name: site.columns[name][0] for name in ("temperature", "irradiance", "wind_speed")}
    assert found == pytest.approx({"temperature": 20, "irradiance": 500, "wind_speed": 18.52})


def test_weather_in_an_unknown_unit_is_named():
    study = weather(weather={"time": ENDS, "temperature": 20.0, "irradiance (langley)": 40.0})
    assert "'irradiance (langley)' has no known unit" in study.warnings[0]


def test_a_table_of_runs_with_a_gridded_files_names():
    keys = {"init_time": STARTS[0], "valid_time": ENDS.repeat(2), "number": [0, 1] * 72}
    (runs,) = weather(weather_forecasts=keys | {"temperature": [20.0, 21] * 72}).weather_runs.values()
    assert runs.columns["temperature"].tolist() == [[[20, 21]] * 72]
