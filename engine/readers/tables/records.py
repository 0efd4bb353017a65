"""One series as a file records it: its stamps, values and the period that each value covers."""

from dataclasses import dataclass, replace

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR, MINUTE
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import show_duration
from gridbench.engine.readers.grouping.partitions import join_column
from gridbench.engine.readers.grouping.table_parts import TablePart
from gridbench.engine.readers.indexing import ranks, scatter
from gridbench.engine.readers.parsing.batches import UNIT_NAMES
from gridbench.engine.readers.parsing.schemas import SPAN
from gridbench.engine.readers.tables.registers import (
    PERHAPS_A_REGISTER,
    SURELY_A_REGISTER,
    register_advances,
    rising_share,
)
from gridbench.engine.readers.tables.spacing import (
    ENOUGH_READINGS,
    common_step,
    is_uneven,
    lone_stamps,
    reading_spans,
    record_spans,
    show_stamp,
)
from gridbench.engine.readers.tables.strays import stray_stamps
from gridbench.engine.readers.values.units import UNITS, UnitConversion

FINEST_MODELLED = 15 * MINUTE
_MOSTLY = 0.9  # with this share of its stated periods on one grid, a series has a step
_UNEVEN = "the records cover unequal times, so they are averaged by time"
_REGISTER = "the values only rise until any reset, so they were differenced as a register; if wrongly, {}"
_LIKE_A_REGISTER = "the values hardly ever fall, like those of a cumulative register"


@dataclass(frozen=True)
class RecordedSeries:
    """One part's readings of one series, as stamped: increasing, finite and in the file's unit."""

    part: TablePart
    id: str
    times: np.ndarray
    values: np.ndarray
    step: int | None  # None for one reading, or for uneven records, which have `spans`
    spans: np.ndarray | None  # each reading's period, where they are not all one step
    at_start: bool  # whether a stamp marks the start of its period
    unit: UnitConversion | None
    file_scale: float  # MW in the unit that the file has
    strays: np.ndarray  # the stamps that were left out, far from the rest
    lone: np.ndarray  # and those between the rest
    states_periods: bool  # the file gives each period's length
    is_unbroken: bool = False  # each stamp is exactly one step after the last
    seems_a_register: bool = False  # and the settings do not say whether it is one
    notes: tuple[str, ...] = ()  # what was assumed, for warnings

    @property
    def name(self) -> str:
        return f"{self.part.source}: series {self.id!r}"

    @property
    def is_uneven(self) -> bool:
        """Whether its records must be shared out among the study's periods."""
        return self.spans is not None and (self.step is None or self.states_periods)

    @property
    def longest(self) -> int | None:
        """The step of its coarsest spell."""
        return self.step if self.spans is None or self.is_uneven else int(self.spans.max())


def read_series(part: TablePart, series_id: str) -> RecordedSeries:
    pieces, settings = part.grouped.pieces(series_id), part.description.settings
    times, values = join_column(pieces, "time"), join_column(pieces, "power").astype(np.float64)
    unit = settings.conversion("power")
    file_scale = unit.scale if unit else 1.0
    if unit is None and any("unit" in piece for piece in pieces):
        codes, which = ranks(join_column(pieces, "unit", UNIT_NAMES.index("MW")))
        units = [UNITS[UNIT_NAMES[code]] for code in codes]
        if len({replace(each, scale=1.0) for each in units}) > 1:
            mixed, remedy = " and ".join(UNIT_NAMES[code] for code in codes), 'where = { unit = "MW" }'
            raise InputError(
                f"{part.source}: series {series_id!r} mixes {mixed}; {part.description.remedy(remedy)}"
            )
        file_scale = units[int(np.bincount(which).argmax())].scale
        values, unit = (
            scaled(values, np.array([each.scale for each in units])[which]),
            replace(units[0], scale=1.0),
        )
    stated = join_column(pieces, SPAN, 0) if any(SPAN in piece for piece in pieces) else None
    if not (finite := np.isfinite(values)).all():
        times, values, stated = times[finite], values[finite], _rows(stated, finite)
    stamps, places = (times, None) if (times[1:] > times[:-1]).all() else ranks(times)
    strays = times[:0]
    if (stray := stray_stamps(stamps)) is not None:
        rows = ~stray if places is None else ~stray[places]
        strays, stamps, values, stated = stamps[stray], stamps[~stray], values[rows], _rows(stated, rows)
        places = None if places is None else places[rows] - stray.argmin()
    times = stamps
    if places is not None:
        given, values = values, np.empty(len(times))
        name = f"{part.source}: series {series_id!r}"
        scatter(values, places, given, lambda row: f"{name} at {show_stamp(times[places[row]])}")
        if stated is not None:
            given, stated = stated, np.zeros(len(times), np.int64)
            stated[places] = given
    at_start = settings.stamps == "start"
    if stated is not None and (not stated.all() or _are_inclusive_days(times, stated)):
        stated = None
    recorded = RecordedSeries(
        part,
        series_id,
        times,
        values,
        None,
        None,
        at_start,
        unit,
        file_scale,
        strays,
        times[:0],
        stated is not None,
    )
    if len(times):
        recorded = _differenced(_with_spans(recorded, stated))
    shift = settings.shift_of(series_id)
    return replace(recorded, times=recorded.times + shift) if shift else recorded


def _are_inclusive_days(times: np.ndarray, spans: np.ndarray) -> bool:
    """Whether periods are written like weeks from Monday to Sunday, a day short of their spacing."""
    return len(times) > 1 and spans[0] > DAY and times[1] - times[0] == spans[0] + DAY


def _rows(column: np.ndarray | None, mask: np.ndarray) -> np.ndarray | None:
    return None if column is None else column[mask]


def _with_spans(recorded: RecordedSeries, stated: np.ndarray | None) -> RecordedSeries:
    """Find the period that each reading covers: as the file states, or else from their spacing."""
    times, given = recorded.times, recorded.part.description.settings.step
    if stated is not None:
        if stated.min() != stated.max() and stated.min() >= 4 * MINUTE:  # Loggers are a few seconds out.
            stated = (stated + MINUTE // 2) // MINUTE * MINUTE
        if stated.min() == stated.max() or stated.min() >= 23 * HOUR:  # days differ as the clocks change
            return replace(recorded, step=int(np.median(stated)))
        starts = times if recorded.at_start else times - stated
        overlaps = (starts + stated)[:-1] > starts[1:] + MINUTE
        wrong = np.append(overlaps, False) | np.append(False, overlaps) | (stated > DAY)
        if wrong.any():
            row = (stated * wrong).argmax()
            raise InputError(
                f"{recorded.name}: the period from {show_stamp(starts[row])} to "
                f"{show_stamp(starts[row] + stated[row])} overlaps another, or is far longer; correct it"
            )
        sizes, counts = np.unique(stated, return_counts=True)
        usual = int(sizes[counts >= min(ENOUGH_READINGS, counts.max())].max())
        regular = usual % (5 * MINUTE) == 0 and counts[usual % sizes == 0].sum() > _MOSTLY * len(stated)
        return replace(recorded, step=usual if regular else None, spans=stated, notes=(_UNEVEN,))
    gaps = np.diff(times)
    if (step := given or common_step(gaps)) is None:
        return recorded
    if not len(odd := gaps[gaps != step]):
        return replace(recorded, step=step, is_unbroken=True)
    if not given and (spans := reading_spans(gaps, step, recorded.at_start)) is not None:
        remedy = recorded.part.description.remedy(f'step = "{show_duration(step)}"')
        note = (
            f"its step changes between {show_duration(int(spans.max()))} and {show_duration(step)}; if the "
            f"readings between are only missing, {remedy}"
        )
        return replace(recorded, step=step, spans=spans, notes=(note,) * (step >= FINEST_MODELLED))
    if step <= HOUR and is_uneven(odd[odd <= HOUR], len(gaps) - len(odd), step):
        return replace(recorded, spans=record_spans(gaps, recorded.at_start, HOUR, given), notes=(_UNEVEN,))
    if step >= FINEST_MODELLED and (odd % step).any() and (lone := lone_stamps(times, step)) is not None:
        return replace(
            recorded, times=times[~lone], values=recorded.values[~lone], step=step, lone=times[lone]
        )
    return replace(recorded, step=step)


def _differenced(recorded: RecordedSeries) -> RecordedSeries:
    """Turn a register's running total into the energy of each period. Other series stay as they are."""
    description, times = recorded.part.description, recorded.times
    stated, is_energy = description.settings.cumulative, bool(recorded.unit and recorded.unit.per_hour)
    if stated is None:
        share = rising_share(times, recorded.values)
        if share < (PERHAPS_A_REGISTER if is_energy else SURELY_A_REGISTER):
            return recorded
        if share < SURELY_A_REGISTER:
            remedy = description.remedy("cumulative = true or false")
            raise InputError(f"{recorded.name}: {_LIKE_A_REGISTER}; to say whether it is one, {remedy}")
        if is_energy:
            note = _REGISTER.format(description.remedy("cumulative = false"))
        else:
            remedy = description.remedy('cumulative = true and a unit such as "kWh"')
            note = f"{_LIKE_A_REGISTER}; if it is one, {remedy}"
        recorded = replace(recorded, seems_a_register=True, notes=(*recorded.notes, note))
        if not is_energy:
            return recorded
    elif not stated:
        return recorded
    elif not is_energy:
        remedy = description.remedy('unit = "kWh" (or "MWh", ...)')
        raise InputError(f"{recorded.name} is cumulative, so it must be of energy; {remedy}")
    gains, gaps, spans = register_advances(times, recorded.values), np.diff(times), recorded.spans
    if recorded.step is None:
        spans, whole = gaps, gaps <= HOUR
    else:
        spans = spans if spans is None else spans[:-1] if recorded.at_start else spans[1:]
        whole = gaps < 1.5 * (recorded.step if spans is None else spans)
    kept = whole & ~np.isnan(gains)  # When in a hole its energy was used is not known.
    return replace(
        recorded,
        times=times[1:][kept],
        values=gains[kept],
        spans=_rows(spans, kept),
        at_start=False,
        is_unbroken=False,
    )


def scaled(values: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    """Scale values. Dividing by 1,000 makes 2190 kW exactly the 2.19 that a file in MW would hold."""
    return np.where(np.less(scale, 1), values / np.round(1 / np.minimum(scale, 1)), values * scale)
