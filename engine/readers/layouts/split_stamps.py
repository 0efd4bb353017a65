"""Stamps that come in parts: a date, and a period or a time of day."""

import re
from functools import partial

import polars as pl

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.readers.layouts.cells import CellParser
from gridbench.engine.readers.layouts.native import KEY_COLUMNS
from gridbench.engine.readers.layouts.plan import ColumnMapping, matching
from gridbench.engine.readers.layouts.wide import spread
from gridbench.engine.readers.values.headers import tidy


def _take_date(plan: ColumnMapping) -> bool:
    if plan.take("date", "settlement_date sett_date date"):
        return True
    if not all(plan.has(part) or matching(part, plan.free) for part in ("year", "month", "day")):
        return plan.take("date", "day")
    for part in ("year", "month", "day"):
        plan.take(part, part)
    plan.derived.add("date")
    plan.reshapes.append(_join_date)
    return True


def _join_date(frame: pl.DataFrame, cells: CellParser) -> pl.DataFrame:
    parts = [cells.labels(frame[part]) for part in ("year", "month", "day")]
    return frame.with_columns(date=parts[0] + "-" + parts[1] + "-" + parts[2])


def settlement(plan: ColumnMapping) -> list[ColumnMapping] | None:
    spellings = "settlement_period sett_period sp period"
    if plan.has("time") or not (plan.has("period") or any(matching(s, plan.free) for s in spellings.split())):
        return None
    if not _take_date(plan):
        return None
    plan.take("period", spellings)
    plan.imply(timezone="Europe/London")
    _count_periods(plan, HOUR // 2, by_wall_clock=False)
    return [plan]


def day_rows(plan: ColumnMapping) -> list[ColumnMapping] | None:
    """One row a day. Columns are numbered from 1, or named for each period's start or end."""
    numbered = {
        h: n[1] for h in plan.free if (n := re.fullmatch(r"(?:h|hh|he|hour|p|sp|period)?0*(\d+)", tidy(h)))
    }
    clocked = {h: h.strip() for h in plan.free if re.fullmatch(r"\s*\d\d?:\d\d(:00)?\s*", h)}
    count = len(numbered)
    counted = count in (24, 25, 48, 50, 96, 100) and set(numbered.values()) == {
        str(n + 1) for n in range(count)
    }
    if plan.has("time") or plan.has("power") or not (counted or len(clocked) >= 24) or not _take_date(plan):
        return None
    plan.take("series_id", "zone_id zone mpan")
    if counted:
        spread(plan, numbered, "period", "power")
        _count_periods(plan, DAY // (count // 24 * 24), by_wall_clock=count % 24 == 0)
    else:
        if re.fullmatch(r"0?0:00(:00)?", clocked[last := list(clocked)[-1]]):
            clocked[last] = "24:00"
        elif not clocked[last].startswith("24"):
            plan.imply(stamps="start")
        spread(plan, clocked, "time", "power")
        plan.reshapes.append(_join_clock)
    return [plan]


def _count_periods(plan: ColumnMapping, step: int, by_wall_clock: bool) -> None:
    plan.derived.add("time")
    plan.impose(stamps="start" if by_wall_clock else "end")
    plan.reshapes.append(partial(_period_times, step, by_wall_clock))


def _period_times(step: int, by_wall_clock: bool, frame: pl.DataFrame, cells: CellParser) -> pl.DataFrame:
    """Counted periods run on from local midnight, so a day has more or fewer when the clocks change."""
    midnight, period = cells.days(frame, "date"), cells.numbers(frame, "period")
    remedy = cells.plan.description.remedy("timezone")
    problem = f"is not the start of a day, to count periods from; write the date alone, or {remedy}"
    cells.refuse(frame, "date", midnight % DAY != 0, problem)
    if by_wall_clock:
        return frame.with_columns(
            time=(midnight + (period.cast(pl.Int64) - 1) * step).cast(pl.Datetime("us"))
        )
    start, stop = (cells.from_local(frame, "date", midnight + days * DAY) for days in (0, 1))
    count = (stop - start) // step
    wrong = (period < 1) | (period > count) | (period != period.floor())
    if len(rows := wrong.arg_true()):
        problem = f"is not one of the {count[rows[0]]} periods of {frame['date'][rows[0]]}; correct it"
        raise cells.mistake(frame, "period", rows[0], problem)
    return frame.with_columns(time=(start + period.cast(pl.Int64) * step).cast(pl.Datetime("us", "UTC")))


def date_and_clock(plan: ColumnMapping) -> list[ColumnMapping] | None:
    """A `date` column holds the whole stamp, or the day to which `time` gives the hour."""
    if "time" in plan.derived:
        return None
    if "time" not in plan.columns:
        plan.take("time", "date")
    elif plan.take("date", "date"):
        plan.reshapes.append(_join_clock)
        return [plan]
    return None


def _join_clock(frame: pl.DataFrame, cells: CellParser) -> pl.DataFrame:
    clock = frame["time"]
    if clock.dtype == pl.Datetime:  # Excel dates a bare time of day to 1899
        if not (clock.dt.year() < 1901).all():
            return frame
        clock = clock.dt.time()
    clock = clock.cast(pl.String).str.strip_chars()
    if not clock.str.contains(r"^\d\d?[:.]\d\d(\D|$)").any():
        return frame
    day = cells.days(frame, "date").cast(pl.Datetime("us")).dt.to_string("%Y-%m-%d ")
    return frame.with_columns(time=day + _closing_midnights(frame, day, clock))


def _closing_midnights(frame: pl.DataFrame, day: pl.Series, clock: pl.Series) -> pl.Series:
    """A day whose rows run 00:30, ..., 23:30, 00:00 ends at that midnight, and does not start with it."""
    digits = pl.col("time").str.extract(r"^(\d\d?[:.]\d\d)(?::00)?$").str.replace("[:.]", "").cast(pl.Int32)
    keys = [name for name in KEY_COLUMNS if name in frame.columns and name != "time"]
    rising = digits.filter(digits != 0).diff().min() > 0
    closing = ((digits == 0) & (digits.first() != 0) & (digits.last() == 0) & rising).over("date", *keys)
    rows = frame.with_columns(date=day, time=clock)
    return rows.select(pl.when(closing).then(pl.lit("24:00")).otherwise("time")).to_series()
