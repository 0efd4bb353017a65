"""Exports at the clock changes, and periods that are numbered."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from gridbench.engine import InputError, load_study, study_from_frames
from gridbench.engine.core.clock import show

NAN = np.nan


@pytest.fixture
def load(tmp_path):
    def load(text, settings="", name="power.csv", **others):
        (tmp_path / name).write_text(text)
        for table, rows in others.items():
            (tmp_path / f"{table}.csv").write_text(rows)
        (tmp_path / "gridbench.toml").write_text(settings)
        return load_study(tmp_path)

    return load


def zone(name, more=""):
    return f'[data.power]\ntimezone = "{name}"\n{more}'


BERLIN, CHICAGO, STARTS = zone("Europe/Berlin"), zone("America/Chicago"), 'stamps = "start"\n'


def assert_reads(study, first_end, values, key=None):
    readings = study.readings[key or next(iter(study.readings))]
    assert show(readings.grid.time(readings.start)) == first_end + "Z"
    np.testing.assert_allclose(readings.power, values)


def hours(day, *values, first=0):
    return "time,power\n" + "".join(f"{day} {hour:02}:00,{v}\n" for hour, v in enumerate(values, first))


@pytest.mark.parametrize("filler", [0, 2, 3, ""])
@pytest.mark.parametrize(("stamps", "first_end"), [(STARTS, "2024-03-31 00:00"), ("", "2024-03-30 23:00")])
def test_filler_in_the_skipped_hour_is_left_out(load, filler, stamps, first_end):
    study = load(hours("2024-03-31", 1, 2, filler, 3, 4), BERLIN + stamps)
    assert_reads(study, first_end, [1, 2, 3, 4])
    assert ("filler" in "".join(study.warnings)) == (filler != "")


def test_filler_at_hour_ending_three(load):
    assert_reads(load(hours("2024-03-31", 1, 2, 3, 0, 4), BERLIN), "2024-03-30 23:00", [1, 2, 3, 4])


@pytest.mark.parametrize("values", [(1, 2, 9, 3, 4), (0, 0, 0, 0, 0), (5, 5, 5, 5, 5)])
def test_a_value_in_the_skipped_hour_that_may_be_real_is_refused(load, values):
    text = hours("2024-03-31", *values)
    with pytest.raises(InputError, match=r'line 4.*skipped_hour = "drop".*"Etc/GMT-1"') as refusal:
        load(text, BERLIN + STARTS)
    assert "UTC" not in str(refusal.value)
    assert_reads(
        load(text, BERLIN + STARTS + 'skipped_hour = "drop"'), "2024-03-31 00:00", np.delete(values, 2)
    )
    assert_reads(load(text, zone("Etc/GMT-1", STARTS)), "2024-03-31 00:00", values)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("time,power\n{0} 01:00,1\n{0} 02:00,2\n{0} 02:00,2\n{0} 03:00,4\n", [1, 2, 2, 4]),
        ("time,power\n{0} 01:00,1\n{0} 02:00,2\n{0} 02:00,2\n{0} 02:00,3\n{0} 03:00,4\n", [1, 2, 3, 4]),
        ("time,power\n{0} 01:00,1\n{0} 02:00,\n{0} 02:00,3\n{0} 03:00,4\n", [1, NAN, 3, 4]),
        ("time,a,b\n{0} 01:00,1,1\n{0} 02:00,,1\n{0} 02:00,3,1\n{0} 03:00,4,1\n", [1, NAN, 3, 4]),
        ("time,power\n{0} 01:00,1\n{0} 2B:00,3\n{0} 2A:00,2\n{0} 03:00,4\n", [1, 2, 3, 4]),
        ("time,power\n{0} 01:00,1\n{0} 02:00 DST,3\n{0} 03:00,4\n", [1, NAN, 3, 4]),
    ],
)
def test_the_repeated_hour(load, text, values):
    assert_reads(load(text.format("2024-10-27"), BERLIN + STARTS + 'step = "1h"'), "2024-10-27 00:00", values)


def test_a_dst_suffix_may_mark_all_of_summer(load):
    clocks = {"01:00 DST": 1, "02:00": 3, "02:00 DST": 2, "03:00": 4}
    text = "time,power\n" + "".join(f"2024-10-27 {clock},{value}\n" for clock, value in clocks.items())
    assert_reads(load(text, BERLIN + STARTS), "2024-10-27 00:00", [1, 2, 3, 4])


def numbered(day, numbers, header="Hour"):
    return f"Date,{header},Load\n" + "".join(f"{day},{n},{value}\n" for value, n in enumerate(numbers))


@pytest.mark.parametrize(
    ("day", "numbers"),
    [
        ("2024-03-10", [1, 2, *range(4, 25)]),
        ("2024-03-10", [1, *range(3, 25)]),
        ("2024-03-10", range(1, 24)),
        ("2024-03-10", [0, 1, *range(3, 24)]),
        ("2024-11-03", [1, 2, *range(2, 25)]),
        ("2024-11-03", [1, 2, "02X", *range(3, 25)]),
        ("2024-11-03", [1, 2, 25, *range(3, 25)]),
        ("2024-11-03", range(1, 26)),
        ("2024-11-03", [0, 1, *range(1, 24)]),
        ("2024-11-04", [f"{n:02}:00" for n in range(1, 25)]),
        ("2024-11-04", range(100, 2500, 100)),
    ],
)
def test_numbered_hours(load, day, numbers):
    first_end = f"{day} {6 if day == '2024-11-03' else 7:02}:00"
    assert_reads(load(numbered(day, numbers), CHICAGO), first_end, range(len(numbers)))


def test_hours_with_intervals_or_minutes(load):
    rows = "".join(f"2024-01-15,{n // 4 + 1},{n % 4 + 1},{n}\n" for n in range(96))
    header = "Delivery Date,Delivery Hour,Delivery Interval,Load\n"
    assert_reads(load(header + rows, CHICAGO), "2024-01-15 06:15", range(96))
    rows = "".join(f"2024,1,15,{n // 2},{n % 2 * 30},{n}\n" for n in range(48))
    assert_reads(load("Year,Month,Day,Hour,Minute,Load\n" + rows, CHICAGO), "2024-01-15 06:00", range(48))


def test_an_hour_column_beside_whole_stamps_is_spare(load):
    rows = "".join(f"2024-01-15 {n:02}:00,{n},{n}\n" for n in range(24))
    assert_reads(load("Date,Hour,Load\n" + rows, CHICAGO), "2024-01-15 06:00", range(24))


def test_weather_by_the_hour_is_at_its_stamp(load):
    weather = "date,hour,temperature\n" + "".join(f"2024-01-15,{n},{n}\n" for n in range(24))
    (site,) = load(hours("2024-01-15", 1, 2), '[data]\ntimezone="UTC"', weather=weather).weather.values()
    assert show(site.times[0]) == "2024-01-15 00:00Z"


def test_periods_that_are_not_half_hours_need_their_zone_and_length(load):
    with pytest.raises(InputError, match=r"96 periods a day.*set timezone"):
        load(numbered("2024-01-15", range(1, 97), "Period"))
    text = numbered("2024-01-15", range(1, 13), "Period") + "2024-01-16,1,0\n"
    with pytest.raises(InputError, match=r"run up to 12.*set step"):
        load(text, BERLIN)
    assert_reads(load(text, BERLIN + 'step = "2h"'), "2024-01-15 01:00", [*range(12), 0])


def test_a_file_of_part_of_a_day_takes_the_others_step(load):
    settings = BERLIN + 'path = "*.csv"\nseries_id = "a"'
    study = load(
        numbered("2024-01-15", range(1, 97), "Period"),
        settings,
        later=numbered("2024-01-16", range(1, 25), "Period"),
    )
    assert_reads(study, "2024-01-14 23:15", [*range(96), *range(24)])


def test_a_zone_for_every_table_yields_to_what_a_file_says(load):
    shared = '[data]\ntimezone = "UTC"'
    assert_reads(load(numbered("2024-06-01", [1, 2], "settlementPeriod"), shared), "2024-05-31 23:30", [0, 1])
    text = "MTU (CET/CEST),power\n2024-06-01 00:00 - 2024-06-01 01:00,1\n"
    assert_reads(load(text, shared), "2024-05-31 23:00", [1])


def test_abbreviations_with_several_meanings_need_the_zone(load):
    text = "time,power\n2024-01-15 01:00 CST,1\n2024-01-15 02:00 CST,2\n"
    with pytest.raises(InputError, match="suffix CST"):
        load(text)
    assert_reads(load(text, CHICAGO), "2024-01-15 07:00", [1, 2])
    assert_reads(load(text, zone("Asia/Shanghai")), "2024-01-14 17:00", [1, 2])
    assert_reads(load(text.replace("CST", "EST")), "2024-01-15 06:00", [1, 2])


def test_an_offset_is_not_a_range(load):
    text = "time,power\n2024-01-15 04:00-05:00,1\n2024-01-15 05:00-{},2\n"
    assert_reads(load(text.format("05:00"), BERLIN), "2024-01-15 09:00", [1, 2])
    assert_reads(load(text.format("06:00"), BERLIN), "2024-01-15 04:00", [1, 2])


def test_epochs_in_json_may_be_local(load):
    text = '[{"time": 1719835200000, "power": 1}, {"time": 1719837000000, "power": 2}]'
    with pytest.raises(InputError, match=r"pandas.*local_unix_ms"):
        load(text, BERLIN, "power.json")
    assert_reads(
        load(text, BERLIN + 'date_format = "local_unix_ms"', "power.json"), "2024-07-01 10:00", [1, 2]
    )
    assert_reads(load(text, BERLIN + 'date_format = "unix_ms"', "power.json"), "2024-07-01 12:00", [1, 2])


def test_zone_rules_are_those_of_tzdata(load):
    pytest.importorskip("tzdata", minversion="2026.2")
    assert_reads(
        load(hours("2026-12-01", 1, 2, first=12), zone("America/Vancouver")), "2026-12-01 19:00", [1, 2]
    )


def test_nem12(load):
    def day(date, value, quality="A"):
        return f"300,{date},{','.join([str(value)] * 48)},{quality},,,,\n"

    text = (
        "100,NEM12,202401030100,A,B\n200,N1,E1B1Q1,1,E1,N1,S,KWH,30,\n"
        + (
            day(20240102, 500)
            + day(20240103, 0, "N")
            + day(20240104, 1000, "V")
            + "400,1,2,N,,\n400,3,48,A,,\n"
        )
        + ("200,N1,E1B1Q1,2,B1,N1,S,kWh,30,\n" + day(20240102, 250))
        + ("200,N1,E1B1Q1,3,Q1,N1,S,kVArh,30,\n" + day(20240102, 7) + "900\n")
    )
    study = load(text, zone("Australia/Sydney"))
    assert list(study.readings) == ["N1", "N1/B1"]
    assert "did not read the channels 'N1/Q1 (kVArh)'" in study.warnings[0]
    assert_reads(study, "2024-01-01 14:30", [1] * 48 + [NAN] * 50 + [2] * 46)
    with pytest.raises(InputError, match="line 3: is not a whole NEM12 record"):
        load(text.replace(",500,", ",", 1))


@pytest.mark.parametrize(
    "text",
    [
        "Date,Period,Load\n2024-06-01,00:00-00:30,0\n2024-06-01,00:30-01:00,1\n2024-06-01,01:00-01:30,2\n",
        "Date,Interval,Load\n2024-06-01 00:00,30,0\n2024-06-01 00:30,30,1\n2024-06-01 01:00,30,2\n",
    ],
)
def test_only_numbered_periods_are_taken_for_british(load, text):
    with pytest.raises(InputError, match="set timezone"):
        load(text)
    assert_reads(load(text, BERLIN + STARTS), "2024-05-31 22:30", [0, 1, 2])


def test_columns_beside_stamps_in_utc_do_not_move_them(load):
    text = "time,tz,power\n2024-06-01 00:30,EDT,0\n2024-06-01 01:00,EDT,1\n"
    assert_reads(load(text, zone("UTC")), "2024-06-01 00:30", [0, 1])
    text = "time,date,power\n1717201800,June,0\n1717203600,June,1\n"
    assert_reads(load(text), "2024-06-01 00:30", [0, 1])
    text = "start,end,power\n2024-06-01 00:30Z,2024-06-01 00:30Z,0\n2024-06-01 01:00Z,2024-06-01 01:00Z,1\n"
    assert_reads(load(text), "2024-06-01 00:30", [0, 1])


def test_weeks_may_end_on_their_last_date(load):
    text = "start,end,power\n2024-01-01,2024-01-07,1\n2024-01-08,2024-01-14,2\n2024-01-15,2024-01-21,3\n"
    assert_reads(load(text), "2024-01-07 00:00", [1, 2, 3])


@pytest.mark.parametrize(
    ("day", "numbers", "blank"),
    [
        ("2024-11-03", range(1, 26), 25),
        ("2024-11-03", range(1, 12), 5),
        ("2024-11-03", [1, 2, *range(2, 12)], 11),
        ("2024-03-10", range(1, 24), 3),
        ("2024-03-10", range(1, 25), 24),
        ("2024-03-10", [1, 2, *range(4, 25)], 24),
    ],
)
def test_a_blank_or_a_part_day_does_not_change_how_hours_are_counted(load, day, numbers, blank):
    values = [NAN if number == blank else at for at, number in enumerate(numbers)]
    text = "Date,Hour,Load\n" + "".join(f"{day},{n},{v}\n" for n, v in zip(numbers, values, strict=True))
    first_end = f"{day} {6 if day == '2024-11-03' else 7:02}:00"
    assert_reads(
        load(text.replace("nan", ""), CHICAGO), first_end, values[: len(values) - (blank == numbers[-1])]
    )


@pytest.mark.parametrize(("blank", "columns"), [(3, 24), (24, 24), (3, 25)])
def test_a_row_for_the_short_day(load, blank, columns):
    cells = [*range(blank - 1), "", *range(blank - 1, 23), ""][:columns]
    text = f"Date,{','.join(f'h{n + 1}' for n in range(columns))}\n2024-03-10,{','.join(map(str, cells))}\n"
    assert_reads(load(text, CHICAGO), "2024-03-10 07:00", range(23))


def test_a_date_an_hour_ending_and_a_flag(load):
    rows = [("01:00", 0, "N"), ("02:00", 2, "Y"), ("02:00", 1, "N"), ("03:00", 3, "N")]
    text = "OperDay,HourEnding,NORTH,DSTFlag\n" + "".join(
        "2024-11-03,{},{},{}\n".format(*row) for row in rows
    )
    assert_reads(load(text, CHICAGO), "2024-11-03 06:00", range(4), "NORTH")


def test_times_of_day_saved_as_durations():
    clock = [timedelta(hours=hour, milliseconds=-1) for hour in (23, 24)]
    frame = pl.DataFrame({"Date": date(2024, 6, 1), "Time": clock, "Power": [1, 2]})
    assert_reads(study_from_frames(frame, settings={"data": {"timezone": "UTC"}}), "2024-06-01 23:00", [1, 2])
