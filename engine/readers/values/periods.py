"""Periods as people write them: ranges such as `00:00-00:15`, and their lengths."""

import re

import numpy as np
import polars as pl

from gridbench.engine.core.clock import DAY, HOUR, MINUTE, SECOND

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
_SUFFIX = r"(?: ?[AaPp][Mm])?(?: ?\(?[A-Z]{1,5}\)?)?"
_OFFSET = r"(?: ?[-+]\d\d:?\d\d)?"
_APART = rf"^(?P<start>.*?{_CLOCK}{_SUFFIX}{_OFFSET})(?:\s+(?:-|to)\s+|\s*[–—~/]\s*)(?P<end>.*{_CLOCK}.*)$"
_JOINED = rf"^(?P<start>.*?{_CLOCK}{_SUFFIX})-(?P<end>(?:\S+[ T])?{_CLOCK}{_SUFFIX})$"
_TWO_CLOCKS = re.compile(r"\d:\d\d.*\d:\d\d")
_WESTERN_OFFSET = r"^(?:(?:0\d|1[0-2]):00|0[2349]:30)$"
_MOSTLY = 0.75  # a column of hourly ranges has half of its ends among the offsets west of Greenwich
_SAMPLE = 200  # cells that show whether a column holds ranges
_DIRECTIVE = r"%[-_0:#.\d]*[A-Za-z]"


def holds_ranges(text: pl.Series) -> bool:
    """Whether cells name both ends of a period. `04:00-05:00` alone is a time with an offset from UTC."""
    text = text.head(_SAMPLE)
    if not any(map(_TWO_CLOCKS.search, text.drop_nulls())):  # polars takes long to compile the patterns below
        return False
    if text.str.contains(_APART).any():
        return True
    ends = text.str.extract_groups(_JOINED).struct.unnest().drop_nulls()
    if ends.is_empty():
        return False
    if ends["end"].str.contains(_WESTERN_OFFSET).sum() < _MOSTLY * ends.height:
        return True
    start, end = (each.str.extract(r"(\d\d?):\d\d(?::\d\d)?$").cast(pl.Int8, strict=False) for each in ends)
    return end.n_unique() > 1 and bool((end - start == 1).fill_null(False).all())


def split_ranges(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The text of each range's start and end, or nulls. An end with no date is given that of its start."""
    apart, joined = (text.str.extract_groups(form).struct.unnest() for form in (_APART, _JOINED))
    start, end = (apart[name].fill_null(joined[name]) for name in ("start", "end"))
    date = start.str.extract(rf"^(.*?){_CLOCK}")
    return start, (date + end).zip_with(end.str.contains(rf"^{_CLOCK}").fill_null(False), end)


def first_stamp_pattern(form: str | None) -> str | None:
    """The part of a `date_format` that describes one stamp, if it describes both ends of a range."""
    seen: set[str] = set()
    stop = 0
    for found in re.finditer(_DIRECTIVE, form or ""):
        if found[0] in seen:
            return found.string[:stop]
        seen.add(found[0])
        stop = found.end()
    return form


def exclusive_ends(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Mend the ends of periods, in µs on one clock: 00:14 or 00:14:59 is 00:15, and 00:00 may be tomorrow."""
    rounded = -(-end // MINUTE) * MINUTE
    end = np.where((rounded - end <= SECOND) & (start % MINUTE == 0), rounded, end)
    short = ((end + MINUTE) % (5 * MINUTE) == 0) & (start % (5 * MINUTE) == 0)
    end = end + short * MINUTE
    # An end may also precede its start because the clocks went back, but by no more than two hours.
    return end + DAY * ((end < start - 2 * HOUR) & (end > start - DAY))
