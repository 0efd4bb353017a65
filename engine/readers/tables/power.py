"""Put each series' readings on a regular grid, and average them to the study's step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR, MINUTE, Grid
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import show_duration, suggest
from gridbench.engine.readers import limits
from gridbench.engine.readers.grouping.partitions import join_column
from gridbench.engine.readers.grouping.table_parts import TablePart
from gridbench.engine.readers.indexing import ranks, scatter
from gridbench.engine.readers.parsing.batches import UNIT_NAMES
from gridbench.engine.readers.parsing.schemas import SPAN
from gridbench.engine.readers.settings import SETTINGS_FILE
from gridbench.engine.readers.tables.amounts import SeriesSize
from gridbench.engine.readers.tables.averaging import (
    PERHAPS_A_REGISTER,
    SURELY_A_REGISTER,
    average_readings,
    average_records,
    register_advances,
    rising_share,
)
from gridbench.engine.readers.tables.lazy_mapping import LazyMapping
from gridbench.engine.readers.tables.spacing import (
    ENOUGH_READINGS,
    common_step,
    is_uneven,
    lone_stamps,
    nearest_positions,
    reading_spans,
    record_spans,
    show_grid,
    show_stamp,
    show_stamps,
    usual_phase,
)
from gridbench.engine.readers.tables.strays import describe_strays, stray_stamps
from gridbench.engine.readers.values.units import UNITS, UnitConversion
from gridbench.engine.readers.wording import list_names
from gridbench.engine.study.corrections import Correction, corrected, of_series
from gridbench.engine.study.series import Readings

DEFAULT_STEP = 30 * MINUTE
FINEST_MODELLED = 15 * MINUTE
CACHED_BYTES = 128 << 20  # bytes of readings that stay in memory
_SIZE_SAMPLE = 1000  # readings that are enough to tell kW from MW
_MOSTLY = 0.9  # with this share of its stated periods on one grid, a series has a step
_SET_STEP = f"under [study] in {SETTINGS_FILE}"
_UNEVEN = "the records cover unequal times, so they are averaged by time"
_REGISTER = (
    "the values only ever rise, so they are read as a cumulative register, and differenced; to be sure, {}"
)
_PERHAPS_REGISTER = "the values hardly ever fall, like those of a cumulative register; if it is one, {}"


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


@dataclass(frozen=True)
class SeriesOutline:
    """What is kept of a `RecordedSeries` until the study's step is known."""

    name: str
    id: str
    count: int
    step: int | None
    longest: int | None  # the step of its coarsest spell
    is_settled: bool  # there are enough readings to be sure of the step
    unit: UnitConversion | None
    size: SeriesSize


def _recorded(part: TablePart, series_id: str) -> RecordedSeries:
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
            _scaled(values, np.array([each.scale for each in units])[which]),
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
        if stated.min() == stated.max() or stated.min() >= 23 * HOUR:  # days differ as the clocks change
            return replace(recorded, step=int(np.median(stated)))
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
        return replace(recorded, step=step, spans=spans)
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
        if not is_energy or share < SURELY_A_REGISTER:
            if share < (PERHAPS_A_REGISTER if is_energy else SURELY_A_REGISTER):
                return recorded
            remedy = description.remedy("cumulative = true" + ' and a unit such as "kWh"' * (not is_energy))
            return replace(recorded, notes=(*recorded.notes, _PERHAPS_REGISTER.format(remedy)))
        remedy = description.remedy("cumulative = true, or if they are not, false,")
        recorded = replace(recorded, notes=(*recorded.notes, _REGISTER.format(remedy)))
    elif not stated:
        return recorded
    elif not is_energy:
        remedy = description.remedy('unit = "kWh" (or "MWh", ...)')
        raise InputError(f"{recorded.name} is cumulative, so it must be of energy; {remedy}")
    gains, gaps, spans = register_advances(recorded.values), np.diff(times), recorded.spans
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


def _scaled(values: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    """Scale values. Dividing by 1,000 makes 2190 kW exactly the 2.19 that a file in MW would hold."""
    return np.where(np.less(scale, 1), values / np.round(1 / np.minimum(scale, 1)), values * scale)


def _on_grid(recorded: RecordedSeries, step: int, zeros_are_faults: bool) -> Readings:
    settings, times, values = recorded.part.description.settings, recorded.times, recorded.values
    own = recorded.step or step
    if (
        own > step
        and own % step == 0
        and len(times) < ENOUGH_READINGS
        and not (settings.step or recorded.states_periods)
    ):
        own = step
    spans = own if recorded.spans is None else recorded.spans
    if (longest := recorded.longest if recorded.spans is not None else own) and longest > step:
        stated = recorded.part.description.remedy(f'step = "{show_duration(step)}"')
        otherwise = f", or if the readings between are only missing, {stated}" * (not recorded.states_periods)
        raise InputError(
            f"{recorded.name} has a reading every {show_duration(longest)} from "
            f"{show_stamp(times[np.argmax(spans)])}, which is coarser than the study's step of "
            f'{show_duration(step)}; set step = "{show_duration(longest)}" {_SET_STEP}{otherwise}'
        )
    if (unit := recorded.unit) is not None:
        values = _scaled(values, unit.scale) * (HOUR / spans if unit.per_hour else 1)
    if settings.sign_of(recorded.id) < 0:
        values = 0.0 - values
    if recorded.at_start:
        times = times + spans
    if times[-1] - times[0] > limits.SPAN:
        raise InputError(
            f"{recorded.name} runs from {show_stamp(times[0])} to {show_stamp(times[-1])}, which is over the "
            "limit of 50 years; remove the stray rows"
        )
    periods = int(times[-1] - times[0]) // step
    limits.check_limit(recorded.name, periods, limits.PERIODS, "periods", f"set a longer step {_SET_STEP}")
    if recorded.is_uneven:
        return Readings(
            Grid(step), *average_records(times, values, np.asarray(spans), Grid(step), zeros_are_faults)
        )
    grid = Grid(own, usual_phase(times, own))
    if recorded.is_unbroken and recorded.step == step and times[0] % step == grid.phase:
        return Readings(grid, int(times[0] // step), values)
    positions, stray = nearest_positions(times, grid)
    if own < step:
        if step % own and not stray.any():
            raise InputError(
                f"{recorded.name} has a reading every {show_duration(own)}, which does not divide the step "
                f"of {show_duration(step)}; set step {_SET_STEP} to a multiple of it"
            )
        ends, spans = np.where(stray, times, grid.time(positions)), np.broadcast_to(spans, len(times))
        if stray.any() and ((gaps := np.diff(times)) < own / 2).any():  # extra records share their period
            spans = np.minimum(spans, np.append(gaps, own) if recorded.at_start else np.append(own, gaps))
            ends = np.where(recorded.at_start, ends - own + spans, ends) if recorded.spans is None else ends
        return Readings(Grid(step), *average_readings(ends, values, spans, Grid(step), zeros_are_faults))
    if stray.any():
        time = int(times[stray.argmax()])
        raise InputError(
            f"{recorded.name} has a reading at {show_stamp(time)}, but the others come "
            f"{show_grid(grid, time)}; "
            f"correct it, or set a longer step {_SET_STEP} to average them"
        )
    power = np.full(positions[-1] - positions[0] + 1, np.nan)
    scatter(
        power, positions - positions[0], values, lambda row: f"{recorded.name} at {show_stamp(times[row])}"
    )
    return Readings(grid, int(positions[0]), power)


def _readings(
    parts: Sequence[TablePart],
    step: int,
    faulty_zeros: frozenset[str],
    corrections: Sequence[Correction],
    series_id: str,
) -> Readings:
    name = f"{SETTINGS_FILE}: data.power.corrections: series {series_id!r}"
    return corrected(_merged(parts, step, faulty_zeros, series_id), of_series(corrections, series_id), name)


def _merged(parts: Sequence[TablePart], step: int, faulty_zeros: frozenset[str], series_id: str) -> Readings:
    """Join one series' readings from every part of the table."""
    recorded = [_recorded(part, series_id) for part in parts if series_id in part.grouped.rows]
    found = [_on_grid(each, step, series_id in faulty_zeros) for each in recorded if len(each.times)]
    if len(found) == 1:
        return found[0]
    name = " and ".join(each.part.source for each in recorded) + f": series {series_id!r}"
    grid, start = found[0].grid, min(each.start for each in found)
    for other in found:
        if other.grid != grid:
            grids = " and ".join(show_grid(each, grid.time(start)) for each in (grid, other.grid))
            raise InputError(
                f"{name} has readings {grids}; set shift for one of the files in {SETTINGS_FILE}"
            )
    periods = max(each.stop for each in found) - start
    limits.check_limit(name, periods, limits.PERIODS, "periods", f"set a longer step {_SET_STEP}")
    power = np.full(periods, np.nan)
    positions = np.concatenate([np.arange(each.start, each.stop) for each in found])
    values = np.concatenate([each.power for each in found])
    scatter(
        power, positions - start, values, lambda row: f"{name} at {show_stamp(grid.time(positions[row]))}"
    )
    return Readings(grid, start, power)


def _size(recorded: RecordedSeries) -> SeriesSize:
    sample = np.abs(recorded.values[:: len(recorded.values) // _SIZE_SAMPLE | 1])
    sample = np.unique(sample[sample > 0])  # A repeated code, such as -9999, then counts only once.
    typical = float(sample[len(sample) * 9 // 10]) if len(sample) else np.nan
    if unit := recorded.unit:
        span = (recorded.step or DEFAULT_STEP) if recorded.spans is None else np.median(recorded.spans)
        typical *= unit.scale * (HOUR / span if unit.per_hour else 1)
    return SeriesSize(typical, recorded.file_scale)


def outline_power(parts: Sequence[TablePart], warnings: list[str]) -> list[SeriesOutline]:
    """Outline every series in one pass, which also refuses repeated keys. Blank series are left out."""
    outlines, strays, lone = [], {}, {}
    notes: dict[str, list[str]] = {}
    for part in parts:
        for series_id in part.grouped.rows:
            each = _recorded(part, series_id)
            if len(each.strays):
                strays[series_id] = each.strays
            if len(each.lone):
                lone[series_id] = each.lone
            for note in each.notes:
                notes.setdefault(note, []).append(series_id)
            if len(each.times):
                count, stated = len(each.times), each.states_periods or bool(part.description.settings.step)
                outlines.append(
                    SeriesOutline(
                        each.name,
                        series_id,
                        count,
                        each.step,
                        each.longest,
                        stated or count >= ENOUGH_READINGS,
                        each.unit,
                        _size(each),
                    )
                )
    if strays:
        stamps = np.concatenate(list(strays.values()))
        warnings.append(f"{parts[0].source}: series {list_names(strays)}: {describe_strays(stamps)}")
    if lone:
        warnings.append(
            f"{parts[0].source}: series {list_names(lone)}: left out what is stamped between the usual times "
            f"({show_stamps(np.unique(np.concatenate(list(lone.values()))))})"
        )
    warnings += [f"{parts[0].source}: series {list_names(set(ids))}: {note}" for note, ids in notes.items()]
    return outlines


def choose_step(outlines: Sequence[SeriesOutline], forecast_step: Callable[[], int | None]) -> int:
    """Choose the study's step when the user has not.

    It is the readings' own, unless they are finer than the models take. Then it is that of the
    forecast files, or else half an hour.
    """
    settled = {
        step: each for each in outlines if each.is_settled for step in (each.step, each.longest) if step
    }
    usable = sorted(step for step in settled if step >= FINEST_MODELLED)
    if len(usable) > 1:
        fine, coarse = show_duration(usable[0]), show_duration(usable[-1])
        raise InputError(
            f"{settled[usable[-1]].name} has readings every {coarse}, and {settled[usable[0]].name} has "
            f'readings every {fine}; to average them all, set step = "{coarse}" {_SET_STEP}, or to keep the '
            "finer ones, give them a study of their own"
        )
    if usable:
        return usable[0]
    brought = forecast_step()
    steps = list(settled) or [each.step for each in outlines if each.step]
    own = int(np.lcm.reduce(steps) if settled else np.gcd.reduce(steps)) if steps else brought or DEFAULT_STEP
    if not settled and own >= FINEST_MODELLED:
        return brought if brought and own % brought == 0 else own
    return brought if brought and brought % own == 0 and brought <= HOUR else DEFAULT_STEP


def load_readings(
    parts: Sequence[TablePart],
    outlines: Sequence[SeriesOutline],
    step: int,
    faulty_zeros: frozenset[str],
    corrections: Sequence[Correction],
) -> Mapping[str, Readings]:
    ids, size = sorted({each.id for each in outlines}), 8 * sum(each.count for each in outlines)
    small = size <= CACHED_BYTES
    for series_id in sorted({name for each in corrections for name in each.series or ()} - set(ids)):
        raise InputError(
            f"{SETTINGS_FILE}: data.power.corrections: no series is called {series_id!r}; "
            + suggest(series_id, ids)
        )
    load = partial(_readings, parts, step, faulty_zeros, corrections)
    readings = LazyMapping(ids, load, min(len(ids), 256) if small else 8)
    for series_id in ids if small else ids[:1]:
        readings[series_id]  # so that mistakes show before any work starts
    return readings
