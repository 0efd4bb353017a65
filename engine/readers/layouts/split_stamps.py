"""Stamps that come in parts: a date, and a period or a time of day."""

import re
from functools import partial

import polars as pl

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.readers.layouts.wide import spread
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping, matching
from gridbench.engine.readers.parsing.schemas import KEY_COLUMNS
from gridbench.engine.readers.values.headers import tidy


def _take_date(mapping: ColumnMapping) -> bool:
    if mapping.take("date", "settlement_date sett_date date"):
        return True
    if not all(mapping.has(part) or matching(part, mapping.unused) for part in ("year", "month", "day")):
        return mapping.take("date", "day")
    for part in ("year", "month", "day"):
        mapping.take(part, part)
    mapping.derived.add("date")
    mapping.reshapes.append(_join_date)
    return True


def _join_date(frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    parts = [parser.labels(frame[part]) for part in ("year", "month", "day")]
    return frame.with_columns(date=parts[0] + "-" + parts[1] + "-" + parts[2])


def settlement(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map a date and a GB settlement period."""
    spellings = "settlement_period sett_period sp period"
    if mapping.has("time") or not (
        mapping.has("period") or any(matching(s, mapping.unused) for s in spellings.split())
    ):
        return None
    if not _take_date(mapping):
        return None
    mapping.take("period", spellings)
    mapping.imply(timezone="Europe/London")
    _count_periods(mapping, HOUR // 2, by_wall_clock=False)
    return [mapping]


def day_rows(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map a table with one row a day, whose columns are numbered from 1 or named for times of day."""
    numbered = {
        h: n[1]
        for h in mapping.unused
        if (n := re.fullmatch(r"(?:h|hh|he|hour|p|sp|period)?0*(\d+)", tidy(h)))
    }
    clocked = {h: h.strip() for h in mapping.unused if re.fullmatch(r"\s*\d\d?:\d\d(:00)?\s*", h)}
    count = len(numbered)
    counted = count in (24, 25, 48, 50, 96, 100) and set(numbered.values()) == {
        str(n + 1) for n in range(count)
    }
    if (
        mapping.has("time")
        or mapping.has("power")
        or not (counted or len(clocked) >= 24)
        or not _take_date(mapping)
    ):
        return None
    mapping.take("series_id", "zone_id zone mpan")
    if counted:
        spread(mapping, numbered, "period", "power")
        _count_periods(mapping, DAY // (count // 24 * 24), by_wall_clock=count % 24 == 0)
    else:
        if re.fullmatch(r"0?0:00(:00)?", clocked[last := list(clocked)[-1]]):
            clocked[last] = "24:00"
        elif not clocked[last].startswith("24"):
            mapping.imply(stamps="start")
        spread(mapping, clocked, "time", "power")
        mapping.reshapes.append(_join_clock)
    return [mapping]


def _count_periods(mapping: ColumnMapping, step: int, by_wall_clock: bool) -> None:
    mapping.derived.add("time")
    mapping.impose(stamps="start" if by_wall_clock else "end")
    mapping.reshapes.append(partial(_period_times, step, by_wall_clock))


def _period_times(step: int, by_wall_clock: bool, frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    """Add `time` from a date and a period number.

    Periods count on from local midnight, so a day has more or fewer when the clocks change.
    """
    midnight, period = parser.days(frame, "date"), parser.numbers(frame, "period")
    remedy = parser.mapping.description.remedy("timezone")
    problem = f"is not the start of a day, to count periods from; write the date alone, or {remedy}"
    parser.refuse(frame, "date", midnight % DAY != 0, problem)
    if by_wall_clock:
        return frame.with_columns(
            time=(midnight + (period.cast(pl.Int64) - 1) * step).cast(pl.Datetime("us"))
        )
    start, stop = (parser.from_local(frame, "date", midnight + days * DAY) for days in (0, 1))
    count = (stop - start) // step
    wrong = (period < 1) | (period > count) | (period != period.floor())
    if len(rows := wrong.arg_true()):
        problem = f"is not one of the {count[rows[0]]} periods of {frame['date'][rows[0]]}; correct it"
        raise parser.mistake(frame, "period", rows[0], problem)
    return frame.with_columns(time=(start + period.cast(pl.Int64) * step).cast(pl.Datetime("us", "UTC")))


def date_and_clock(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map a `date` column, which holds either the whole stamp or the day that goes with `time`."""
    if "time" in mapping.derived:
        return None
    if "time" not in mapping.columns:
        mapping.take("time", "date")
    elif mapping.take("date", "date"):
        mapping.reshapes.append(_join_clock)
        return [mapping]
    return None


def _join_clock(frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    clock = frame["time"]
    if clock.dtype == pl.Datetime:  # Excel dates a bare time of day to 1899
        if not (clock.dt.year() < 1901).all():
            return frame
        clock = clock.dt.time()
    clock = clock.cast(pl.String).str.strip_chars()
    if not clock.str.contains(r"^\d\d?[:.]\d\d(\D|$)").any():
        return frame
    day = parser.days(frame, "date").cast(pl.Datetime("us")).dt.to_string("%Y-%m-%d ")
    return frame.with_columns(time=day + _closing_midnights(frame, day, clock))


def _closing_midnights(frame: pl.DataFrame, day: pl.Series, clock: pl.Series) -> pl.Series:
    """Write 00:00 as 24:00 where a day's rows run 00:30, ..., 23:30, 00:00."""
    digits = pl.col("time").str.extract(r"^(\d\d?[:.]\d\d)(?::00)?$").str.replace("[:.]", "").cast(pl.Int32)
    keys = [name for name in KEY_COLUMNS if name in frame.columns and name != "time"]
    rising = digits.filter(digits != 0).diff().min() > 0
    closing = ((digits == 0) & (digits.first() != 0) & (digits.last() == 0) & rising).over("date", *keys)
    rows = frame.with_columns(date=day, time=clock)
    return rows.select(pl.when(closing).then(pl.lit("24:00")).otherwise("time")).to_series()
