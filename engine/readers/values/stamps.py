"""Dates and times as people write them.

Text becomes a frame of `stamp` (µs; null where unreadable), `local` (it carried no offset), `timed` (it had
a time of day) and, if any cell has one, `suffix` (a word such as CEST). A stamp with an offset is in UTC.
"""

import re
from functools import lru_cache
from typing import Literal

import polars as pl

from gridbench.engine.core.clock import DAY, HOUR, MINUTE, SECOND

Order = Literal["day first", "month first"]
COUNTS = {  # µs: the scale, and zero
    "unix": (SECOND, 0),
    "unix_ms": (1000, 0),
    "unix_us": (1, 0),
    "unix_ns": (0.001, 0),
    "excel": (DAY, -25569 * DAY),
}
COUNTS |= {f"local_{name}": count for name, count in COUNTS.items() if name != "excel"}
# Hours ahead of UTC. CST, IST and AST each have several meanings, so only a stated zone settles them.
ABBREVIATIONS = {
    **{"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "BST": 1, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1},
    **{"MESZ": 2, "EET": 2, "EEST": 3, "SAST": 2, "JST": 9, "KST": 9, "AWST": 8, "ACST": 9.5, "ACDT": 10.5},
    **{"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6},
    **{"PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10},
}
FLAG_SUFFIXES = ("DST", "*", "B", "X")  # as in "02:00 DST"; the German 2A and 2B are the two passes
CLOCK_SUFFIXES = (
    "A",
    "H",
    "UHR",
    "LT",
    "LOCAL",
    "ET",
    "CT",
    "MT",
    "PT",
    "EPT",
    "CPT",
    "MPT",
    "PPT",
)  # say nothing more

_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTHS = {name[:size]: str(n) for n, name in enumerate(_NAMES, 1) for size in (3, 4, 9)}
_PART = r"(?:\d{1,4}|[a-z]{3,9})"
_STAMP = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    rf"(?:(?P<a>{_PART})(?:st|nd|rd|th)?(?P<mark>[-/., ])\s*"
    rf"(?P<b>{_PART})(?:st|nd|rd|th)?[-/., ]\s*(?P<c>\d{{1,4}})"
    r"|(?P<packed>\d{8}))"
    r"(?:(?:[t_:]|,?\s+(?:at\s+)?)?(?P<hour>\d{1,2})(?P<pass>[ab]:)?(?:[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)?"
    r"\s*(?:(?P<half>[ap])(?:\.?m\b\.?|\b))?)?"
    r"\s*\(?(?P<zone>[a-z]{1,5}|\*)?\s*(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?\)?$"
)
_UNSPACED = r"^(\d\d?)([a-z]{3})(\d\d)"  # as in 01MAY2020
_ABBREVIATION = r"^(.*\d:\d\d.*?)\s*\(?\b([A-Z]{3,5})\b\)?(.*)$"
_ISO = [f"%Y-%m-%d{gap}%H:%M{rest}" for gap in "T " for rest in (":%S%.f%#z", ":%S%.f", "%#z", "")]


def _whole(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _parts(text: pl.Series) -> pl.DataFrame:
    text = text.str.strip_chars(' \t\u00a0"').str.to_lowercase()
    if text.head(1).str.contains(_UNSPACED).any():
        text = text.str.replace(_UNSPACED, "$1 $2 $3")
    return text.str.extract_groups(_STAMP).struct.unnest()


def _open_order() -> pl.Expr:
    """Whether a date is all digits and does not start with its year, so that its order is in doubt."""
    return _whole("a").is_not_null() & _whole("b").is_not_null() & (pl.col("a").str.len_bytes() <= 2)


def proven_order(text: pl.Series) -> Order | None:
    """The order of day and month that numbers over 12 prove, if there are any."""
    dates = _parts(text).filter(_open_order())
    days, months = dates.select(a=(_whole("a") > 12).sum(), b=(_whole("b") > 12).sum()).row(0)
    return None if days == months == 0 else "day first" if days >= months else "month first"


def needs_order(text: pl.Series) -> pl.Series:
    """Which cells read differently day first and month first."""
    return _parts(text).select(_open_order() & (_whole("a") != _whole("b"))).to_series().fill_null(False)


def parse_formatted(text: pl.Series, form: str) -> pl.DataFrame:
    aware = any(code in form for code in ("%z", "%:z", "%#z", "%+", "%s")) or form.endswith("Z")
    stamps = text.str.strip_chars().str.to_datetime(form, time_unit="us", strict=False, cache=False)
    timed = any(code in form for code in ("%H", "%I", "%T", "%R", "%k", "%+", "%s"))
    return stamps.to_physical().to_frame("stamp").with_columns(local=not aware, timed=timed)


def parse_iso(text: pl.Series) -> pl.DataFrame | None:
    """Quickly parse text that is all in one ISO 8601 form, or return None if it is not."""
    if text.str.contains(r"^\d{4}-").all():
        form = _iso_form(re.sub("[0-9]", "1", text[0] or "") if len(text) else None)
        if form and not (parsed := parse_formatted(text, form))["stamp"].has_nulls():
            return parsed
    return None


@lru_cache(maxsize=64)
def _iso_form(example: str | None) -> str | None:
    """The form of stamps that look like this one, whose digits are all 1 so that every file shares it."""
    cells = pl.Series([] if example is None else [example], dtype=pl.String)
    return next((form for form in _ISO if not parse_formatted(cells, form)["stamp"].has_nulls()), None)


def parse_spelt(text: pl.Series, order: Order) -> pl.DataFrame:
    """Parse dates and times in any common spelling."""
    a, b, c, packed = pl.col("a"), pl.col("b"), pl.col("c"), pl.col("packed")
    year_first = a.str.contains(r"^\d{4}$")
    month_first = a.str.contains("^[a-z]") | (_open_order() & (order == "month first"))
    month = pl.when(month_first).then(a).otherwise(b).replace(_MONTHS)
    parts = _parts(text).with_columns(
        year=pl.coalesce(packed.str.slice(0, 4), pl.when(year_first).then(a).otherwise(c)),
        month=pl.coalesce(packed.str.slice(4, 2), month),
        day=pl.coalesce(
            packed.str.slice(6, 2), pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
        ),
    )
    century = pl.when(_whole("year") < 70).then(pl.lit("20")).otherwise(pl.lit("19"))
    year = pl.when(pl.col("year").str.len_bytes() == 2).then(century + pl.col("year")).otherwise("year")
    date = pl.concat_str(year, "month", "day", separator="-").str.to_date("%Y-%m-%d", strict=False)
    hour, minute, half = _whole("hour").fill_null(0), _whole("minute").fill_null(0), pl.col("half")
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    clock = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p").cast(pl.Int64)) * HOUR
    clock = clock + minute * MINUTE + (second * SECOND).round().cast(pl.Int64)
    offset = _whole("hours").fill_null(0) * HOUR + _whole("minutes").fill_null(0) * MINUTE
    valid = (
        (clock <= DAY)
        & (minute < 60)
        & (second < 60)
        & (half.is_null() | (hour <= 12))
        & (offset <= 14 * HOUR)
    )
    offset = pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
    suffix = pl.coalesce("zone", pl.col("pass").str.head(1)).str.to_uppercase()
    return parts.select(
        stamp=pl.when(valid).then(date.cast(pl.Int64) * DAY + clock - offset),
        local=pl.col("sign").is_null(),
        timed=pl.col("hour").is_not_null(),
        suffix=pl.when(pl.col("sign").is_null()).then(suffix),
    )


def order_in(form: str | None) -> Order | None:
    """The order that a `date_format` states."""
    if form in ("day first", "month first"):
        return "day first" if form == "day first" else "month first"
    if form and "%d" in form and "%m" in form:
        return "day first" if form.index("%d") < form.index("%m") else "month first"
    return None


def parse_described(text: pl.Series, form: str, order: Order | None) -> pl.DataFrame:
    """Parse by the user's format, and by `order` where a spreadsheet has dropped midnight or seconds."""
    spelt, suffix = parse_spelt(text, order or "day first"), pl.Series([None] * len(text), dtype=pl.String)
    if "%Z" in form:  # polars would skip the abbreviation
        form, suffix = re.sub(r"\s*\(?%Z\)?", "", form), text.str.extract(_ABBREVIATION, 2)
        text = text.str.replace(_ABBREVIATION, "$1$3")
    try:
        exact = parse_formatted(text, form).with_columns(suffix=pl.when("local").then(suffix))
    except pl.exceptions.PolarsError:  # such as an hour without minutes
        return spelt
    fits = exact["stamp"].is_not_null()
    return pl.DataFrame([exact[name].zip_with(fits, spelt[name]) for name in exact.columns])


def parse_counts(counts: pl.Series, form: str) -> pl.DataFrame:
    """Parse Unix times or Excel's day numbers."""
    scale, zero = COUNTS[form]
    seconds = ((counts.cast(pl.Float64, strict=False) * scale + zero) / SECOND).round().clip(-1e12, 1e12)
    stamps = seconds.cast(pl.Int64, strict=False) * SECOND
    return stamps.to_frame("stamp").with_columns(local=not form.startswith("unix"), timed=True)
