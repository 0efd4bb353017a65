"""Periods that are named in several columns: two ends, or a date with a number or a time of day."""

import re
from functools import partial

import polars as pl

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.readers.formats.sheets import clock_text
from gridbench.engine.readers.layouts.period_numbers import LONDON, NUMBER, Numbering
from gridbench.engine.readers.layouts.wide import spread
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping, matching
from gridbench.engine.readers.parsing.schemas import FLAG, KEY_COLUMNS, UNTIL
from gridbench.engine.readers.values.headers import header_words, header_zone, tidy, without_unit

_DATES = "settlement_date sett_date date delivery_date operating_date oper_day opr_dt"
_SETTLEMENT_PERIODS = "settlement_period sett_period sp"
_PERIODS = f"{_SETTLEMENT_PERIODS} period trading_period time_block"
_HOURS_ENDING = "hour_ending hour_end hr_end he delivery_hour opr_hr"
_HOURS = f"{_HOURS_ENDING} hour hr hour_beginning"
_EDGES = {
    "start": "period_start start_time interval_start interval_start_time start_datetime hour_beginning",
    "end": "period_end end_time interval_end interval_end_time end_datetime interval_ending hour_ending",
}
_FLAGS = "dst dst_flag is_dst repeated_hour_flag summer_time"
_ZONE_WORDS = "time_zone tz"
_ZONED_TIME = r"(mtu|(date)?time(stamp)?)\(((utc|gmt).*|[cew]et/[cew]est)\)|mtu|(utc|gmt)(date)?time(stamp)?"
_EDGE_WORDS = {
    "start": {"start", "starting", "begin", "beginning", "from", "von"},
    "end": {"end", "ending", "to", "bis"},
}
_CLOCK = r"\d\d?:\d\d(?::00)?(?: ?[AaPp][Mm])?"
_DAY_COLUMNS = (24, 25, 48, 50, 96, 100, 144, 288)  # periods in a day, and in the day that the clocks go back
_SUFFIX = "time#zone"
_MOST_PERIODS, _MIDNIGHT_HHMM = 300, 2400  # numbers between these are times of day with no colon, like 2330
_SAMPLE = 1000  # rows that show what a column holds


def _found(mapping: ColumnMapping, spellings: str, headers: list[str] | None = None) -> str | None:
    """The first of the sheet's unused headers, or of `headers`, that has one of these spellings."""
    among = mapping.unused if headers is None else headers
    return next((header for each in spellings.split() for header in matching(each, among)), None)


def _is_named(mapping: ColumnMapping, name: str, spellings: str) -> bool:
    return name in mapping.columns and _found(mapping, spellings, [mapping.columns[name]]) is not None


def period_edges(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map headers, such as `period_end`, that say which end of its period a stamp marks."""
    numbered = _found(mapping, f"settlement_period period {_HOURS}") or mapping.has("period")
    is_dated = mapping.has("date") or mapping.has("day") or _found(mapping, _DATES + " day")
    if "time" in mapping.derived or (not mapping.has("time") and numbered and is_dated):
        return None
    own = mapping.columns.get("time")
    headers = [*mapping.unused, own] if own else mapping.unused
    start, end = (
        _found(mapping, spellings if own else f"{spellings} {edge}", headers)
        for edge, spellings in _EDGES.items()
    )
    if not own and not (start or end) and _found(mapping, "from") and _found(mapping, "to"):
        start, end = _found(mapping, "from"), _found(mapping, "to")
    chosen = "time" in mapping.description.settings.columns
    if start and end and (own in (start, end) or not chosen):
        mapping.harmless.update([own] if own and own not in (start, end) else [])
        mapping.columns |= {"time": start, UNTIL: end}
        mapping.imply(stamps="end")
    elif (edge := own or end or start) and edge in (start, end):
        mapping.columns["time"] = edge
        mapping.hour_ending = _is_named(mapping, "time", _HOURS_ENDING)
        mapping.imply(stamps="end" if edge == end else "start")
    elif own in mapping.sheet.period_starts:
        mapping.imply(stamps="start")
    else:
        words = set(header_words(own or ""))
        named = [edge for edge, spellings in _EDGE_WORDS.items() if words & spellings]
        if len(named) != 1 or mapping.description.settings.shift:  # A shift may already allow for it.
            return None
        if named == ["start"] and mapping.description.settings.stamps is None:
            remedy = mapping.description.remedy('stamps = "start"')
            mapping.assumed.append(f"read {own!r} as the start of each period; to confirm, {remedy}")
        mapping.imply(stamps=named[0])
    return [mapping]


def clock_columns(mapping: ColumnMapping) -> None:
    """Map what says which clock the stamps keep: a header like `Time (CET/CEST)`, a DST flag or a zone."""
    for header in mapping.unused:
        if not mapping.has("time") and re.fullmatch(_ZONED_TIME, tidy(header)):
            mapping.columns["time"] = header
    if "ENTSO-E" in mapping.layouts:  # its stamps are ranges
        mapping.imply(stamps="end")
    if mapping.has("time"):
        mapping.take(FLAG, _FLAGS)
        # Beside stamps in UTC, such a column only says where the meter is.
        in_utc = "UTC" in (
            mapping.description.settings.timezone,
            header_zone(mapping.columns.get("time", "")),
        )
        if "time" in mapping.columns and not in_utc and mapping.take(_SUFFIX, _ZONE_WORDS):
            mapping.reshapes.append(_join_zone)


def _join_zone(frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    """Append a column of abbreviations, such as EDT, to stamps that end in a bare time of day."""
    if _SUFFIX not in frame or getattr(frame["time"].dtype, "time_zone", None):
        return frame
    time, word = (frame[name].cast(pl.String).str.strip_chars() for name in ("time", _SUFFIX))
    bare = time.str.contains(r"[ T]\d\d?:[\d:.]+(?: ?[AP]M)?$")
    fits, zone = (bare & word.str.contains("^[A-Z]{3,4}$")).fill_null(False), parser.settings.timezone
    if zone and len(others := word.filter(bare & ~fits & (word != zone))):
        parser.mapping.warnings.append(
            f"{parser.mapping.sheet.name}: its stamps were read in {zone}, though rows name the zone "
            f"{others[0][:60]!r}; if they keep that clock, describe them apart, with `where`"
        )
    return frame.with_columns(time=(time + " " + word).zip_with(fits, time)) if fits.any() else frame


def _take_date(mapping: ColumnMapping) -> bool:
    if mapping.take("date", _DATES):
        return True
    headers = [*mapping.unused, *mapping.sheet.partitions]
    if not all(mapping.has(part) or matching(part, headers) for part in ("year", "month", "day")):
        return mapping.take("date", "day")
    for part in ("year", "month", "day"):
        mapping.take(part, part)
    mapping.derived.add("date")
    mapping.reshapes.append(_join_date)
    return True


def _join_date(frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    parts = [parser.labels(frame[part]) for part in ("year", "month", "day")]
    return frame.with_columns(date=parts[0] + "-" + parts[1] + "-" + parts[2])


def numbered_periods(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map a date and the number of an hour or a period."""
    settings, own = mapping.description.settings, mapping.columns.get("time")
    if own is None:
        header = mapping.columns.get("period") or _found(mapping, f"{_PERIODS} {_HOURS} interval")
    else:
        counts = mapping.sheet.schema[own].is_numeric() and (mapping.has("date") or _found(mapping, "date"))
        header = own if counts or _is_named(mapping, "time", f"{_PERIODS} {_HOURS}") else None
    if header is None or "time" in mapping.derived or UNTIL in mapping.columns or not _take_date(mapping):
        return None
    mapping.columns.pop("time", None)
    mapping.columns["period"] = header
    mapping.derived.add("time")
    hourly = _is_named(mapping, "period", _HOURS)
    if hourly:
        mapping.take("minute", "minute")
        mapping.take("part", "delivery_interval interval")
    gb_named = _is_named(mapping, "period", _SETTLEMENT_PERIODS)
    # A zone that is set for every table is meant for stamps, and UTC is no place that settles by periods.
    unstated = settings.timezone is None and not hourly and own is None
    shared_utc = settings.timezone == "UTC" and not settings.own_timezone
    if unstated:
        mapping.imply(timezone=LONDON)
    is_weather = mapping.description.table.startswith("weather")
    numbering = Numbering(
        step=HOUR if hourly else None,
        is_settlement=gb_named,
        always_elapsed=gb_named,
        assumes_london=unstated
        or (shared_utc and (gb_named or _is_named(mapping, "date", "settlement_date sett_date"))),
        zero_starts=settings.stamps == "start" or (settings.stamps is None and not is_weather),
    )
    mapping.hour_ending = mapping.sheet.schema[header].is_numeric() or _is_named(
        mapping, "period", _HOURS_ENDING
    )
    if _is_named(mapping, "period", "hour_beginning"):
        mapping.imply(stamps="start")
    elif mapping.hour_ending and not mapping.has("minute"):
        mapping.imply(stamps="end")
    mapping.reshapes.append(partial(_period_times, numbering))
    return [mapping]


def _period_times(numbering: Numbering, frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    """Add `time`. A column called `Hour` or `Period` may turn out to hold times of day, or to be spare."""
    cells = frame["period"]
    first = (
        cells.head(_SAMPLE).cast(pl.String, strict=False) if cells.dtype != pl.Duration else pl.Series([""])
    )
    highest = first.cast(pl.Float64, strict=False).fill_null(0).to_numpy().max()
    if highest > _MIDNIGHT_HHMM:  # counts, such as Unix times
        frame = frame.with_columns(time=cells)
    elif (parser.days(frame.head(_SAMPLE), "date") % DAY).n_unique() > 2:  # The dates are whole stamps.
        frame = frame.with_columns(time="date")
    elif "minute" in frame:
        clock = parser.labels(cells) + ":" + parser.labels(frame["minute"]).str.zfill(2)
        frame = _join_clock(frame.with_columns(time=clock), parser)
    elif highest > _MOST_PERIODS:
        clock = parser.labels(cells).str.zfill(4).str.replace(r"^(\d\d)(\d\d)$", "$1:$2")
        frame = _join_clock(frame.with_columns(time=clock), parser)
    elif not first.str.contains(NUMBER).any():
        frame = _join_clock(frame.with_columns(time=cells), parser)
    else:
        return numbering.add_times(frame, parser)
    if numbering.assumes_london and parser.settings.timezone == LONDON:  # That was for settlement periods.
        parser.settings = parser.settings.model_copy(update={"timezone": None})
    return frame


def day_rows(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map a table with one row a day, whose columns are numbered from 1 or named for times of day."""
    if mapping.has("time") or mapping.has("power"):
        return None
    names = {header: without_unit(header) for header in mapping.unused}
    numbers = {
        header: int(found[1])
        for header, name in names.items()
        if (found := re.fullmatch(r"(?:h|hh|he|hr|hour|p|sp|period)?([0-9]{1,9})", tidy(name)))
    }
    clocked = {
        h: name for h, name in names.items() if re.fullmatch(rf"{_CLOCK}(?:\s*[-–]\s*{_CLOCK})?", name)
    }
    count, first = len(numbers), min(numbers.values(), default=1)
    counted = (
        count in _DAY_COLUMNS and first < 2 and set(numbers.values()) == set(range(first, first + count))
    )
    numbered = {header: str(number + 1 - first) for header, number in numbers.items()}
    if not (counted or len(clocked) >= 24) or _dates_have_times(mapping) or not _take_date(mapping):
        return None
    mapping.take("series_id", "zone_id zone mpan")
    if counted:
        spread(mapping, numbered, "period", "power")
        mapping.impose(stamps="end")
        mapping.hour_ending = True
        numbering = Numbering(DAY // (count // 24 * 24), always_elapsed=count % 24 > 0, in_columns=True)
        mapping.reshapes.append(numbering.add_times)
    else:
        if re.fullmatch(r"(?i)0?0:00(:00)?|12:00(:00)? ?am", clocked[last := list(clocked)[-1]]):
            clocked[last] = "24:00"
        mapping.imply(stamps="end" if clocked[last].startswith("24") else "start")
        spread(mapping, clocked, "time", "power")
        mapping.reshapes.append(_join_clock)
    mapping.derived.add("time")
    return [mapping]


def _dates_have_times(mapping: ColumnMapping) -> bool:
    """Whether the dates are whole stamps, so that numbered columns are series."""
    header = _found(mapping, "date")
    cells = mapping.sheet.first_cells([header] if header else [])
    return any(each.str.extract(r"(\d\d?:\d\d)").n_unique() > 2 for each in cells)


def date_and_clock(mapping: ColumnMapping) -> list[ColumnMapping] | None:
    """Map a `date` column, which holds either the whole stamp or the day that goes with `time`."""
    if "time" in mapping.derived:
        return None
    if "time" not in mapping.columns:
        mapping.take("time", "date")
    elif mapping.take("date", "date") or (
        not mapping.is_native and _found(mapping, _DATES) and _take_date(mapping)
    ):
        mapping.reshapes.append(_join_clock)
        return [mapping]
    return None


def _join_clock(frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
    """Put the date before each time of day. Cells that are whole stamps already are left alone."""
    for name in [name for name in ("time", UNTIL) if name in frame]:
        clock = frame[name]
        if clock.dtype == pl.Datetime:  # Excel dates a bare time of day to 1899, and 24:00 to the day after
            if not (clock.dt.year() < 1901).all():
                continue
            clock = (clock - clock.dt.truncate("1d").min()).to_frame().select(clock_text(pl.col(name)))[name]
        clock = clock.cast(pl.String).str.strip_chars()
        if not clock.str.contains(r"^\d\d?(?:[AB]?[:.]\d\d(?:[^\d.]|$|\.\d\d$)| ?[AaPp][Mm])").any():
            continue
        day = parser.days(frame, "date").cast(pl.Datetime("us")).dt.to_string("%Y-%m-%d ")
        clock = clock if UNTIL in frame else _closing_midnights(frame, day, clock)
        frame = frame.with_columns((day + clock).alias(name))
    return frame


def _closing_midnights(frame: pl.DataFrame, day: pl.Series, clock: pl.Series) -> pl.Series:
    """Write 00:00 as 24:00 where a day's rows run 00:30, ..., 23:30, 00:00."""
    digits = pl.col("time").str.extract(r"^(\d\d?[:.]\d\d)(?::00)?$").str.replace("[:.]", "").cast(pl.Int32)
    keys = [name for name in KEY_COLUMNS if name in frame.columns and name != "time"]
    others = digits.filter(digits != 0)
    rising = (others.diff().min() >= -100) & (others.last() > others.first())  # but for a repeated hour
    closing = ((digits == 0) & (digits.first() != 0) & (digits.last() == 0) & rising).over("date", *keys)
    rows = frame.with_columns(date=day, time=clock)
    return rows.select(pl.when(closing).then(pl.lit("24:00")).otherwise("time")).to_series()
