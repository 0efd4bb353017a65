"""Known instants, written in every convention and many zones, must read back as they were."""

from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridbench.engine import InputError, study_from_frames
from gridbench.engine.core.clock import DAY, MINUTE, from_datetime, to_datetime
from gridbench.engine.core.zones import open_zone, zone_rules

ZONES = [
    "Europe/London",
    "Europe/Berlin",
    "Europe/Dublin",
    "America/Chicago",
    "America/St_Johns",
    "America/Havana",  # changes at midnight and 01:00
    "America/Santiago",  # changes at 24:00
    "Australia/Sydney",
    "Australia/Lord_Howe",  # changes by half an hour
    "Pacific/Chatham",
]


class Period(NamedTuple):
    start: datetime  # on the local clock
    end: datetime
    ending: datetime  # the start's clock time plus the length: 02:00 for the hour before 03:00 in spring
    number: int  # in its day, from 1
    clock_number: int


def text(moment, form="%Y-%m-%d %H:%M"):
    return moment.strftime(form)


def to_24(period):
    """The date that a period starts on, and its end as a time of that day."""
    return text(period.start, "%m/%d/%Y"), text(period.ending, "%H:%M").replace("00:00", "24:00")


def last_minute(period):
    return period.ending - timedelta(minutes=1)


DOTTED, START = "%d.%m.%Y %H:%M", {"stamps": "start"}
MONTH_FIRST, DAY_FIRST = {"date_format": "month first"}, {"date_format": "day first"}
BY_ROW_ORDER = {
    "starts": (lambda p: {"time": text(p.start)}, START),
    "ends": (lambda p: {"time": text(p.end)}, {}),
    "hour ending": (lambda p: {"time": text(p.ending)}, {}),
    "24:00": (lambda p: {"HourEnding": " ".join(to_24(p))}, MONTH_FIRST),
    "24:00 apart": (lambda p: dict(zip(("Date", "Time"), to_24(p), strict=True)), MONTH_FIRST),
    "range": (lambda p: {"time": f"{text(p.start, DOTTED)} - {text(p.end, DOTTED)}"}, DAY_FIRST),
    "range ending": (lambda p: {"time": f"{text(p.start)} - {text(p.ending)}"}, START),
    "range pattern": (
        lambda p: {"time": f"{text(p.start, DOTTED)} - {text(p.end, DOTTED)}"},
        {"date_format": f"{DOTTED} - {DOTTED}"},
    ),
    "short range": (lambda p: {"time": f"{text(p.start)}-{p.ending:%H:%M}"}, {}),
    "short range apart": (lambda p: {"Date": f"{p.start:%F}", "Period": f"{p.start:%R}-{p.end:%R}"}, {}),
    "last minute": (
        lambda p: {
            "DATE": f"{p.start:%F}",
            "START TIME": f"{p.start:%R}",
            "END TIME": f"{last_minute(p):%R}",
        },
        {},
    ),
    "start and end": (lambda p: {"start": text(p.start), "end": text(p.end)}, {}),
    "clock numbers": (lambda p: {"Date": f"{p.start:%F}", "Period": p.clock_number}, {}),
}
IN_ANY_ORDER = {
    "offsets": (lambda p: {"time": p.end.isoformat(" ", "minutes")}, {}),
    "ISO interval": (lambda p: {"time": f"{p.start.isoformat()}/{p.end.isoformat()}"}, {}),
    "abbreviations": (lambda p: {"time": text(p.start, DOTTED + " %Z")}, START | DAY_FIRST),
    "%Z": (lambda p: {"time": text(p.end, "%a %b %d %T %Z %Y")}, {"date_format": "%a %b %d %H:%M:%S %Z %Y"}),
    "zone column": (lambda p: {"time": text(p.start), "Time Zone": p.start.tzname()}, START),
    "range with zones": (lambda p: {"MTU": f"{p.start:%F %T (%Z)} - {p.end:%F %T (%Z)}"}, {}),
    "DST suffix": (lambda p: {"time": " ".join(to_24(p)) + " DST" * p.start.fold}, MONTH_FIRST),
    "repeat flag": (lambda p: {"time": text(p.ending), "DSTFlag": "NY"[p.start.fold]}, {}),
    "summer flag": (lambda p: {"time": text(p.end), "is_dst": is_summer(p.end)}, {}),
    "time beside ends": (
        lambda p: {
            "Time": p.start.isoformat(),
            "Interval Start": p.start.isoformat(),
            "Interval End": p.end.isoformat(),
        },
        {},
    ),
    "elapsed numbers": (lambda p: {"Date": f"{p.start:%F}", "Period": p.number}, {}),
    "numbers from zero": (lambda p: {"Date": f"{p.start:%F}", "Period": p.number - 1}, {}),
}
CONVENTIONS = BY_ROW_ORDER | IN_ANY_ORDER


def is_summer(moment):
    return moment.utcoffset() > min(moment.replace(month=month, day=1).utcoffset() for month in (1, 7))


def periods_around(zone, change, minutes):
    """Every period of the five local days around a change of the clocks."""
    clock, step = open_zone(zone), timedelta(minutes=minutes)
    first = (to_datetime(change - 2 * DAY).astimezone(clock)).replace(hour=0, minute=0).astimezone(UTC)
    starts = [first + step * n for n in range(6 * 1440 // minutes)]
    days = [list(day) for _, day in groupby(starts, lambda start: start.astimezone(clock).date())]
    for day in days[:5]:
        for number, instant in enumerate(day, 1):
            start = instant.astimezone(clock)
            ending = start.replace(tzinfo=None) + step
            clock_number = (start.hour * 60 + start.minute) // minutes + 1
            yield Period(start, (instant + step).astimezone(clock), ending, number, clock_number)


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_known_instants_read_back(convention):
    write, described = CONVENTIONS[convention]
    random = np.random.default_rng(list(convention.encode()))
    for zone in random.choice(ZONES, 4, replace=False).tolist():
        changes = zone_rules(zone).changes
        recent = changes[changes > from_datetime(datetime(2020, 1, 1, tzinfo=UTC))]
        for change in recent[random.integers(12) :][:2]:
            minutes = int(
                random.choice(
                    {"Australia/Lord_Howe": [15, 30], "Pacific/Chatham": [15]}.get(zone, [15, 30, 60])
                )
            )
            periods = list(periods_around(zone, change, minutes))
            if (
                convention in ("%Z", "zone column", "range with zones")
                and not periods[0].start.tzname().isalpha()
            ):
                continue
            power = random.uniform(1, 9, (2, len(periods))).round(6)
            rows = pl.DataFrame([write(period) for period in periods])
            frame = pl.concat(
                rows.with_columns(series_id=pl.lit(key), power=each)
                for key, each in zip("ab", power, strict=True)
            )
            frame = arranged(frame, random, convention in IN_ANY_ORDER)
            study = study_from_frames(frame, settings={"data": {"power": {"timezone": zone, **described}}})
            for readings, expected in zip(study.readings.values(), power, strict=True):
                where = f"{zone} at {to_datetime(change)}, every {minutes} minutes"
                assert readings.grid.step == minutes * MINUTE, where
                assert readings.grid.time(readings.start) == from_datetime(periods[0].end), where
                np.testing.assert_array_equal(readings.power, expected, where)


def arranged(frame, random, may_shuffle):
    """The rows by series or by time, either way up, with each row twice or once, or shuffled."""
    index = np.arange(frame.height)
    index = index.reshape(2, -1).T.ravel() if random.integers(2) else index
    index = [index, index.repeat(2), np.tile(index, 2)][random.integers(3)]
    index = index[::-1] if random.integers(2) else index
    return frame[random.permutation(index) if may_shuffle and random.integers(2) else index]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(list(CONVENTIONS)), st.booleans(), st.data())
def test_damaged_periods_are_read_or_refused_by_name(convention, autumn, data):
    write, described = CONVENTIONS[convention]
    change = from_datetime(
        datetime(2024, 10, 27, 1, tzinfo=UTC) if autumn else datetime(2024, 3, 31, 1, tzinfo=UTC)
    )
    periods = list(periods_around("Europe/Berlin", change, 60))[47:54]
    rows = [{key: str(cell) for key, cell in write(period).items()} for period in periods]
    row = data.draw(st.sampled_from(rows))
    key = data.draw(st.sampled_from(list(row)))
    at, cut = data.draw(st.integers(0, len(row[key]))), data.draw(st.integers(0, 5))
    junk = data.draw(
        st.sampled_from(["24:00", " - ", " DST", "CST", "99"]) | st.text("01249:.-/+ TZé٣", max_size=5)
    )
    row[key] = row[key][:at] + junk + row[key][at + cut :]
    frame = pl.DataFrame(rows).with_columns(power=pl.int_range(1, 8))
    try:
        study = study_from_frames(
            frame, settings={"data": {"power": {"timezone": "Europe/Berlin", **described}}}
        )
    except InputError as error:
        assert "cannot be read" not in str(error)
        return
    found = study.readings["power"].power
    assert 1 <= np.nanmin(found).round(9) <= np.nanmax(found).round(9) <= 7
