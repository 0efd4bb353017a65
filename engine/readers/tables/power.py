"""Put each series' readings on a regular grid, and average them to the study's step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridbench.engine.core.clock import HOUR, MINUTE, Grid
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import show_duration, suggest
from gridbench.engine.readers import limits
from gridbench.engine.readers.grouping.table_parts import TablePart
from gridbench.engine.readers.indexing import scatter
from gridbench.engine.readers.settings import SETTINGS_FILE
from gridbench.engine.readers.tables.amounts import SeriesSize
from gridbench.engine.readers.tables.averaging import (
    average_readings,
    average_records,
)
from gridbench.engine.readers.tables.lazy_mapping import LazyMapping
from gridbench.engine.readers.tables.records import FINEST_MODELLED, RecordedSeries, read_series, scaled
from gridbench.engine.readers.tables.spacing import (
    ENOUGH_READINGS,
    nearest_positions,
    show_grid,
    show_stamp,
    show_stamps,
    usual_phase,
)
from gridbench.engine.readers.tables.strays import describe_strays
from gridbench.engine.readers.values.units import UnitConversion
from gridbench.engine.readers.wording import list_names
from gridbench.engine.study.corrections import Correction, corrected, of_series
from gridbench.engine.study.series import Readings

DEFAULT_STEP = 30 * MINUTE
CACHED_BYTES = 128 << 20  # bytes of readings that stay in memory
_SIZE_SAMPLE = 1000  # readings that are enough to tell kW from MW
_SET_STEP = f"under [study] in {SETTINGS_FILE}"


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
    seems_a_register: bool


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
        values = scaled(values, unit.scale) * (HOUR / spans if unit.per_hour else 1)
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
    recorded = [read_series(part, series_id) for part in parts if series_id in part.grouped.rows]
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
            each = read_series(part, series_id)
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
                        each.seems_a_register,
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
    forecast files, or else half an hour. A series whose step changes counts with its coarsest.
    """
    by_length = sorted((each for each in outlines if each.is_settled), key=lambda each: each.longest or 0)
    coarsest = {each.id: each for each in by_length}
    names = {each.longest: each.name for each in coarsest.values() if each.longest}
    usable = sorted(step for step in names if step >= FINEST_MODELLED)
    if len(usable) > 1:
        fine, coarse = show_duration(usable[0]), show_duration(usable[-1])
        raise InputError(
            f"{names[usable[-1]]} has readings every {coarse}, and {names[usable[0]]} has "
            f'readings every {fine}; to average them all, set step = "{coarse}" {_SET_STEP}, or to keep the '
            "finer ones, give them a study of their own"
        )
    if usable:
        return usable[0]
    brought = forecast_step()
    settled = {step for each in by_length for step in (each.step, each.longest) if step}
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
