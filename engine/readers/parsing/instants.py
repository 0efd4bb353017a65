"""From stamps and periods on a file's own clock to instants in UTC."""

import numpy as np
import polars as pl

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.zones import utc_time, zone_rules
from gridbench.engine.readers.indexing import distinct
from gridbench.engine.readers.limits import FIRST_STAMP
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.schemas import FLAG, OFFSET, SPAN, UNTIL
from gridbench.engine.readers.values import periods

WALL = "#wall"  # ends the name of a column of wall-clock stamps, which is null except near a clock change
_NEIGHBOURS = HOUR  # rows this near to a skipped or repeated hour help to place those in it
_SET = ("y", "yes", "true", "t", "1", "dst", "s", "summer")  # what a DST column holds where it is set


def instants(frame: pl.DataFrame, name: str, parser: CellParser) -> list[pl.Series]:
    """Parse stamps into µs in UTC: for a period, the end that the `stamps` setting names.

    Rows whose periods are stated also get `SPAN`. Local stamps near a change of the clocks are
    provisional, and get the further columns that `clock_changes` needs to place them.
    """
    column, is_time = frame[name], name == "time"
    bounded = is_time and (UNTIL in frame or SPAN in frame)
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone is not None and not bounded:
        ticks = column.to_physical() if column.dtype.time_unit == "us" else column.dt.epoch("us")
        return [parser.checked_stamps(frame, name, ticks).alias(name)]
    parsed = parser.wall_clock(frame, name)
    if is_time and UNTIL in frame and "end" not in parsed:
        end = parser.wall_clock(frame, UNTIL)
        # Ends that all equal their starts state no length, unless they are dates, which name whole days.
        if len(end) == 1 or not end["timed"].all() or (end["stamp"] != parsed["stamp"]).any():
            parsed = parsed.with_columns(end=end["stamp"], end_local=end["local"])
    if is_time and OFFSET in frame:
        ahead = pl.when("local").then(frame[OFFSET])
        parsed = parsed.with_columns(pl.col("stamp") - ahead.fill_null(0), pl.col("local") & ahead.is_null())
    local, zone = parsed["local"], "UTC"
    if name in parser.mapping.zones:
        zone = parser.mapping.zones[name]
    elif local.any() and (parser.settings.timezone or parsed["timed"].any()):
        zone = parser.zone(frame, name, local.arg_max() or 0)
    ticks, columns = parsed["stamp"], []
    if zone != "UTC":
        wall = ticks.to_numpy()
        if (near := zone_rules(zone).near_change(wall, _NEIGHBOURS) & local.to_numpy()).any():
            columns.append(ticks.clone().scatter(np.flatnonzero(~near), None).alias(name + WALL))
        if is_time and (flag := _flags(frame, parsed)) is not None:
            parser.flags_summer |= (flag & local & ~pl.Series(zone_rules(zone).near_change(wall, 0))).any()
            columns += [flag.alias(FLAG)] * bool(near.any())
        ticks = pl.Series(utc_time(wall, zone)).zip_with(local, ticks)
    if "end" in parsed or (is_time and SPAN in frame):
        parser.marks_ends = "end" not in parsed
        span = frame[SPAN] if parser.marks_ends else _spans(frame, parsed, zone, parser)
        ticks = ticks + span * ((parser.settings.stamps != "start") - parser.marks_ends)
        columns += [span.alias(SPAN)] * (parser.mapping.description.table in ("power", "forecasts"))
    return [ticks.alias(name), *columns]


def shares_stamp(frame: pl.DataFrame, blank: pl.Series, parser: CellParser) -> pl.Series:
    """Which `blank` rows help to place the others at a change of the clocks.

    One with the stamp of a value may be a repeated hour's first pass. Any in a day of numbered periods shows
    how they are counted.
    """
    names = ("date", "year", "month", "day") + ("time",) * ("period" not in frame)
    parts = [name for name in names if name in frame]
    if parser.settings.timezone in (None, "UTC") or not parts:
        return blank & False
    stamp = frame.select(parts).hash_rows()
    return blank & stamp.is_in(stamp.filter(~blank & stamp.is_in(stamp.filter(blank).implode())).implode())


def _flags(frame: pl.DataFrame, parsed: pl.DataFrame) -> pl.Series | None:
    if FLAG not in frame:
        return parsed["flag"].fill_null(False) if "flag" in parsed else None
    cells, places = distinct(frame[FLAG].cast(pl.String).fill_null(""))
    text = cells.str.strip_chars().str.to_lowercase().str.strip_suffix(".0")
    return text.is_in(_SET).gather(places)


def _spans(frame: pl.DataFrame, parsed: pl.DataFrame, zone: str, parser: CellParser) -> pl.Series:
    """The length of each period that has both ends: across a clock change, the shortest that fits."""
    start = parsed["stamp"].to_numpy()
    end = periods.exclusive_ends(start, parsed["end"].to_numpy())
    span = end - start
    if zone != "UTC":

        def meanings(wall: np.ndarray, local: pl.Series) -> list[np.ndarray]:
            first, second = (np.where(local, utc_time(wall, zone, after), wall) for after in (False, True))
            return [first, np.maximum(first, second)]

        starts, ends = meanings(start, parsed["local"]), meanings(end, parsed["end_local"])
        fits = np.array([each - other for each in ends for other in starts])
        span = np.where(fits > 0, fits, fits.max(axis=0)).min(axis=0)
        # Filler in a skipped hour has no length, and is dropped later.
        span = np.where((span <= 0) & zone_rules(zone).near_change(start, 0), end - start, span)
    span = np.where((span == 0) & (start % DAY == 0), DAY, span)
    wrong = pl.Series((span <= 0) & (start >= FIRST_STAMP))
    parser.refuse(frame, "time", wrong, "starts a period that does not end after it; correct the row")
    return pl.Series(span)
