"""A date with the number of an hour or a period, such as GB's settlement periods."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from gridbench.engine.core.clock import DAY, HOUR, MINUTE
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.zones import utc_time, zone_rules
from gridbench.engine.readers.indexing import distinct
from gridbench.engine.readers.parsing.cell_parser import CellParser
from gridbench.engine.readers.parsing.schemas import FLAG, OFFSET, SPAN

LONDON = "Europe/London"
NUMBER = r"(?i)^\s*(?:he?|sp|p)?\s*(\d{1,4})(?:\.0)?\s*([abx*])?\s*$"  # 02X and 2B are the repeated hour
_STEPS = (HOUR, 30 * MINUTE, 15 * MINUTE, 10 * MINUTE, 5 * MINUTE)
_ENOUGH_DAYS = 3  # a batch with this many dates holds a whole day


@dataclass(frozen=True)
class Numbering:
    """What a sheet's headers say of its period numbers. The numbers themselves settle the rest."""

    step: int | None = None
    is_settlement: bool = False  # half-hours, unless the numbers show otherwise
    always_elapsed: bool = False  # a day has more or fewer numbers when the clocks change
    in_columns: bool = False  # each number is a column, of which a day has as many whatever its length
    assumes_london: bool = False  # no zone was stated for them
    zero_starts: bool = True  # a number 0 would be the period that starts at midnight

    def add_times(self, frame: pl.DataFrame, parser: CellParser) -> pl.DataFrame:
        """Add `time`, the end of each period, and its length."""
        midnight = parser.days(frame, "date")
        remedy = parser.mapping.description.remedy("timezone")
        problem = f"is not the start of a day, to count periods from; write the date alone, or {remedy}"
        parser.refuse(frame, "date", midnight % DAY != 0, problem)
        number, repeated = _numbers(frame["period"])
        measures = [name for name in frame.columns if parser.mapping.is_number(name)]
        is_readings = parser.mapping.description.table == "power" and measures
        blank = (
            frame.select(pl.all_horizontal(pl.col(measures).is_null())).to_series()
            if is_readings
            else number.is_null() & False
        )
        parser.refuse(frame, "period", number.is_null() & ~blank, "is not the number of a period; correct it")
        valued = ~blank.to_numpy()
        step, lowest = self._step(number, midnight, parser)
        from_zero = lowest == 0 and not self.is_settlement
        number = number + from_zero
        if "part" in frame:  # of an hour, as in its intervals 1 to 4
            part = parser.numbers(frame, "part").cast(pl.Int64, strict=False)
            parts = next((count for count in (4, 12) if part.is_between(1, count).all()), 12)
            parser.refuse(frame, "part", ~part.is_between(1, parts).fill_null(False), "is no part of an hour")
            number, step = (number - 1) * parts + part, step // parts
        is_gb = self.assumes_london and step == 30 * MINUTE
        if self.assumes_london and not is_gb and parser.settings.timezone == LONDON:
            raise InputError(
                f"{parser.mapping.sheet.name}: has {DAY // step} periods a day, so they are not GB's "
                f"half-hours; {remedy}"
            )
        zone = LONDON if is_gb else parser.zone(frame, "date")
        days, places = distinct(midnight)
        start, stop = (utc_time(days.to_numpy() + later, zone)[places] for later in (0, DAY))
        count, numbers = (stop - start) // step, number.fill_null(0).to_numpy().copy()
        on_clock = np.zeros(len(numbers), bool)
        if not is_gb:
            changed = np.flatnonzero(count != DAY // step)
            for day in np.unique(places[changed]):
                rows = changed[places[changed] == day]
                numbers[rows] = _with_late_repeat(numbers[rows], step)
                on_clock[rows] = self._follows_clock(numbers[rows], valued[rows], days[int(day)], step, zone)
        count = np.where(on_clock, DAY // step, count)
        outside = (numbers < 1) | (numbers > count)
        if len(wrong := np.flatnonzero(outside & valued)):
            row = int(wrong[0])
            problem = f"is not one of the {count[row]} periods of {frame['date'][row]} in {zone}; correct it"
            raise parser.mistake(frame, "period", row, problem)
        ends = np.where(on_clock, midnight, start) + (numbers - (from_zero and not self.zero_starts)) * step
        frame = frame.with_columns(
            pl.Series("time", ends).cast(pl.Datetime("us")),
            pl.when(pl.Series(~on_clock)).then(pl.lit(0, pl.Int64)).alias(OFFSET),
            pl.lit(step, pl.Int64).alias(SPAN),
        )
        frame = frame.with_columns(repeated.alias(FLAG)) if repeated.any() else frame
        return frame.filter(~outside) if outside.any() else frame

    def _step(self, number: pl.Series, midnight: pl.Series, parser: CellParser) -> tuple[int, int]:
        """The length of a period, and the lowest number."""
        lowest, highest = (int(each(number.drop_nulls().to_numpy())) for each in (np.min, np.max))
        several_days = midnight.min() != midnight.max()
        whole_days = midnight.max() - midnight.min() >= (_ENOUGH_DAYS - 1) * DAY  # type: ignore[operator]
        if "period" in parser.mapping.columns and not (whole_days and (self.step or highest > 45)):
            lowest, highest = _number_range(parser)
        if step := self.step or parser.settings.step:
            return step, lowest
        fits = [step for step in _STEPS if highest <= (DAY + HOUR) // step]
        is_whole = fits and highest + (lowest == 0) >= (DAY - HOUR) // fits[0]
        if is_whole and (fits[0] != HOUR or several_days or not self.is_settlement):
            return fits[0], lowest
        in_gb = self.assumes_london or parser.settings.timezone == LONDON
        if 30 * MINUTE in fits and (self.is_settlement or in_gb or not several_days):
            return 30 * MINUTE, lowest
        remedy = parser.mapping.description.remedy('step = "15m" (or "30m", "1h", ...)')
        raise InputError(
            f"{parser.mapping.sheet.name}: its periods run up to {highest}, which does not tell how long "
            f"each is; {remedy}"
        )

    def _follows_clock(
        self, numbers: np.ndarray, valued: np.ndarray, midnight: int, step: int, zone: str
    ) -> bool:
        """Whether one day's numbers skip or repeat as the clocks do, and do not count elapsed periods."""
        change, before, after = (each[0] for each in zone_rules(zone).nearest_change(np.array([midnight])))
        usual, lost, last_before = DAY // step, (after - before) // step, (change + before - midnight) // step
        if lost < 0:
            twice = (
                np.count_nonzero(numbers == last_before) > np.count_nonzero(numbers == last_before + 1) > 0
            )
            fits = numbers.max() == usual or (numbers.max() < usual and (twice or self.in_columns))
            return fits and not self.always_elapsed
        skipped = (numbers > last_before) & (numbers <= last_before + lost)
        has_gap = numbers.min() <= last_before < numbers.max() and not skipped.any()
        return has_gap or numbers[valued].max(initial=0) > usual - lost


def _numbers(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell's number, or null, and whether it is marked as a repeated hour."""
    if column.dtype.is_integer():
        return column.cast(pl.Int64, strict=False), pl.Series([False])
    cells, places = distinct(column.cast(pl.String).fill_null(""))
    number, mark = cells.str.extract_groups(NUMBER).struct.unnest()
    repeated = mark.str.to_lowercase().fill_null("a") != "a"
    return number.cast(pl.Int64, strict=False).gather(places), repeated.gather(places)


def _number_range(parser: CellParser) -> tuple[int, int]:
    """The lowest and highest period in all of a table's sheets, since one may hold only part of a day."""
    sheets = parser.siblings or [parser.mapping]
    if "periods" not in sheets[0].proofs:
        found = pl.concat(
            _numbers(batch.to_series().unique())[0]
            for each in sheets
            if "period" in each.columns
            for batch in each.sheet.batches([each.columns["period"]], ())
        )
        sheets[0].proofs["periods"] = found.min(), found.max()
    parser.borrowed.append(sheets[0].proofs["periods"])
    return sheets[0].proofs["periods"]


def _with_late_repeat(numbers: np.ndarray, step: int) -> np.ndarray:
    """Renumber an hour 25 that comes between hours 2 and 3, as CAISO writes the repeated hour."""
    order = numbers[np.sort(np.unique(numbers, return_index=True)[1])].tolist()
    return np.where(numbers == 25, 2, numbers) if step == HOUR and order[1:4] == [2, 25, 3] else numbers
