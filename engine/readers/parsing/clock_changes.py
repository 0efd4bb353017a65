"""Place the local stamps around a change of the clocks, which only their neighbours can settle.

Exports stamp the period that ends as the clocks change in two ways. Where 02:00 becomes 03:00, some write
03:00, as the clock then shows, and others 02:00, the "hour ending". In autumn the first kind repeats 01:00,
and the second 02:00.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from gridbench.engine.core.clock import HOUR, to_datetime
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.zones import utc_time, zone_rules
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.instants import WALL
from gridbench.engine.readers.parsing.schemas import FLAG, KEY_COLUMNS, ROW

_wall, _low, _high, _value = pl.col("wall"), pl.col("low"), pl.col("high"), pl.col("value")
_NIGHT, _STAMP = ["key", "low"], ["key", "wall"]
_ONE_ROW = (1 << 20) + 1  # a stamp's weight counts its distinct values in the high bits, and then its rows


@dataclass
class RowOrder:
    """Which way a sheet's stamps run, tallied over its batches."""

    rises: int = 0
    falls: int = 0

    def add(self, times: np.ndarray) -> None:
        self.rises += int(np.count_nonzero(times[1:] > times[:-1]))
        self.falls += int(np.count_nonzero(times[1:] < times[:-1]))

    @property
    def is_shuffled(self) -> bool:
        return min(self.rises, self.falls) > max(self.rises, self.falls) / 2 + 2


def place_rows(frame: pl.DataFrame, parser: CellParser, order: RowOrder) -> pl.DataFrame:
    """Settle the stamps of a sheet's rows near changes of the clocks, and drop filler in skipped hours."""
    frame = frame.reverse() if order.falls > order.rises else frame
    zone = parser.settings.timezone or "UTC"
    for name in [name for name in parser.mapping.table.stamps if name + WALL in frame]:
        rows = _nights(frame, name, parser, zone)
        ends = name == "time" and parser.marks_ends
        inside = _wall.is_between(_low, _high, "both" if ends else "left")
        repeated = rows.filter(inside, ~pl.col("forward"))
        # A blank stands for one pass, unless both have values.
        spare = pl.col("blank") & (_value.filter(~pl.col("blank")).n_unique().over(_STAMP) > 1)
        repeated = _second_passes(repeated.filter(~spare), ends, parser)
        twice = repeated.filter(~pl.col("blank")).filter(_value.n_unique().over(_STAMP) > 1)
        if order.is_shuffled and twice.height and not twice["flag"].any():
            parser.mapping.warnings.append(
                f"{parser.mapping.sheet.name}: its rows are in no order, so the two passes of the hour at "
                f"{_show(twice['wall'][0])} may be swapped; sort the rows, or add a DST column"
            )
        times = frame[name].to_numpy().copy()
        walls = repeated["wall"].to_numpy()
        offsets = np.where(repeated["second"], repeated["after"], repeated["before"])
        times[repeated["index"]] += walls - offsets - utc_time(walls, zone)
        frame = frame.with_columns(pl.Series(name, times))
        if name == "time":
            filler = _filler(rows.filter("forward"), ends, parser)
            _check_filler(filler, parser, twice.height > 0, repeated.height > 0)
            frame = frame.filter(~pl.int_range(pl.len()).is_in(filler["index"].implode()))
    return frame.drop(pl.selectors.ends_with(WALL), pl.selectors.by_name(FLAG, require_all=False))


def _nights(frame: pl.DataFrame, name: str, parser: CellParser, zone: str) -> pl.DataFrame:
    """Describe each row whose stamp `name` is near a change, which spans `low` to `high` on the wall."""
    keys = [key for key in KEY_COLUMNS if key in frame.columns and key != name]
    measures = pl.col([each for each in frame.columns if parser.mapping.is_number(each) and each not in keys])
    has_measures = frame.select(measures).width > 0
    rows = frame.select(
        ROW,
        index=pl.int_range(pl.len()),
        wall=name + WALL,
        key=pl.struct(keys).hash() if keys else 0,
        value=pl.struct(measures).hash() if has_measures else ROW,
        blank=pl.all_horizontal(measures.fill_nan(None).is_null()) if has_measures else False,
        zero=pl.all_horizontal(measures.fill_null(0) == 0) if has_measures else False,
        flag=pl.col(FLAG).fill_null(False) if FLAG in frame and name == "time" else False,
    ).drop_nulls("wall")
    change, before, after = zone_rules(zone).nearest_change(rows["wall"].to_numpy())
    return rows.with_columns(
        before=before,
        after=after,
        low=change + np.minimum(before, after),
        high=change + np.maximum(before, after),
        forward=after > before,
    )


def _second_passes(rows: pl.DataFrame, ends: bool, parser: CellParser) -> pl.DataFrame:
    """Add `second`, which says whether each row of a repeated hour came after the clocks went back."""
    rows = rows.with_columns(
        turns=(_wall.diff() < 0).fill_null(False).cum_sum().over(_NIGHT),
        kinds=_value.n_unique().over(_STAMP).cast(pl.Int64),
        count=pl.len().over(_STAMP),
    )
    turns, kinds, count, flag = pl.col("turns"), pl.col("kinds"), pl.col("count"), pl.col("flag")
    rows = rows.with_columns(turned=turns.max().over(_NIGHT), weight=kinds * (_ONE_ROW - 1) + count)
    flagged = (flag.n_unique().over(_STAMP) > 1) | (
        (count == 1) & (flag.any().over(_NIGHT) | parser.flags_summer)
    )
    second = (
        pl.when(flagged)
        .then(flag != parser.flags_summer)
        .when(kinds > 1)
        .then(_value != _value.first().over(_STAMP))
        .when((count > 1) & (pl.col("turned") == 0))
        .then(pl.int_range(pl.len()).over(_STAMP) > 0)
        .otherwise(turns > 0)
    )
    if ends:
        # One edge of the hour is written twice, and the other once. The weightier is the repeated one.
        low, high = (
            pl.when(_wall == edge).then("weight").otherwise(_ONE_ROW).max().over(_NIGHT)
            for edge in (_low, _high)
        )
        before_turn = (count == 1) & (turns < pl.col("turned"))
        hinted = ((_wall == _high) & before_turn).any().over(_NIGHT) | parser.mapping.hour_ending
        hour_ending = (high > low) | ((high == low) & hinted)
        second = pl.when(hour_ending).then(second & (_wall != _low)).otherwise(second | (_wall == _high))
    return rows.with_columns(second=second)


def _filler(rows: pl.DataFrame, ends: bool, parser: CellParser) -> pl.DataFrame:
    """The rows that are stamped in a skipped hour, with what shows each to be mere filler."""
    real = ~_wall.is_between(_low, _high, "both" if ends else "left")
    rows = rows.filter(~pl.col("blank") | ~real).with_columns(real=real)
    real, zero, blank = pl.col("real"), pl.col("zero"), pl.col("blank")
    beside = real | (_wall == _low) | (_wall == _high)
    rows = rows.with_columns(copied=(beside.sum().over(*_NIGHT, "value") - beside.cast(pl.UInt32)) > 0)
    skipped = ~real
    if ends:
        # Both edges of the hour mean the same instant. If both are there, the emptier one is the filler.
        emptiness = 4 * blank.cast(int) + 2 * zero.cast(int) + real.any().over(*_NIGHT, "value").cast(int)
        rows = rows.with_columns(emptiness=emptiness)
        low, high = (pl.when(_wall == edge).then("emptiness").min().over(_NIGHT) for edge in (_low, _high))
        keep_low = ((high > low) | ((high == low) & parser.mapping.hour_ending)).fill_null(high.is_null())
        skipped &= _wall != pl.when(keep_low).then(_low).otherwise(_high)
    rows = rows.with_columns(skipped=skipped)
    kept = ~pl.col("skipped")
    return rows.with_columns(
        # Zeros among zeros, or copies in a flat spell, might as well be readings.
        odd_zero=zero & ~(zero & kept).any().over(_NIGHT),
        odd_copy=pl.col("copied") & (_value.filter(kept).n_unique().over(_NIGHT) > 1),
    ).filter("skipped")


def _check_filler(filler: pl.DataFrame, parser: CellParser, repeats: bool, has_autumn: bool) -> None:
    """Refuse values in a skipped hour that may be real, because the stamps would then ignore summer time."""
    filler, mapping = filler.filter(~pl.col("blank")), parser.mapping
    if filler.is_empty() or parser.settings.skipped_hour == "drop":
        return
    zone, doubtful = parser.settings.timezone, filler.filter(~pl.col("zero"), ~pl.col("copied"))
    telling = filler["odd_zero"].any() or (filler["odd_copy"].any() and not has_autumn)
    if repeats or (telling and doubtful.is_empty()):
        mapping.warnings.append(
            f"{mapping.sheet.name}: left out the filler in the hour that the clocks skipped in {zone}, "
            f"as at {_show(filler['wall'][0])}"
        )
        return
    row = (doubtful if doubtful.height else filler).row(0, named=True)
    hours, part = divmod(row["before"], HOUR)
    fixed = "" if part else f' (that of winter is "Etc/GMT{-hours:+}")'
    remedy = mapping.description.remedy('skipped_hour = "drop"')
    raise InputError(
        f"{mapping.sheet.place(row[ROW])}: has a value at {_show(row['wall'])}, in the hour that the clocks "
        f"skipped in {zone}. If it is only filler, {remedy}. If the file's clock never changes, its timezone "
        f"is a fixed offset{fixed}"
    )


def _show(wall: int) -> str:
    return f"{to_datetime(wall):%Y-%m-%d %H:%M}"
