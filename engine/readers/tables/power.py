"""Put each series' readings on a regular grid, and average them to the study's step."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain

import numpy as np
import polars as pl

from gridbench.engine.core.clock import DAY, HOUR, MINUTE, Grid
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import show_duration, suggest
from gridbench.engine.core.tasks.executor import run_tasks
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
_HELD = 64_000_000  # readings that stay in memory from the first pass; the rest are read again when needed
_CHECKED = 16_000_000  # readings that may be read again at once, to show mistakes before any work starts
_SERIES_PER_TASK = 64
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
    strays: np.ndarray
    lone: np.ndarray
    notes: tuple[str, ...]
    readings: Readings | None  # at its own step, where that is worth keeping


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
    grid = Grid(own, usual_phase(times[:1] if recorded.is_unbroken else times, own))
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
        remedy = f"correct it, or set a longer step {_SET_STEP} to average them"
        if own >= DAY and abs(time - grid.time(positions[stray.argmax()])) == HOUR:
            in_utc = recorded.part.description.remedy('timezone = "UTC"')
            remedy = f"if the clocks changed, write the dates alone, and {in_utc}"
        raise InputError(
            f"{recorded.name} has a reading at {show_stamp(time)}, but the others come "
            f"{show_grid(grid, time)}; {remedy}"
        )
    power = np.full(positions[-1] - positions[0] + 1, np.nan)
    scatter(
        power, positions - positions[0], values, lambda row: f"{recorded.name} at {show_stamp(times[row])}"
    )
    return Readings(grid, int(positions[0]), power)


@dataclass(frozen=True)
class _ReadingsLoader:
    """Returns a series' readings at the study's step, with the user's corrections."""

    parts: Sequence[TablePart]
    step: int
    faulty_zeros: frozenset[str]
    corrections: Sequence[Correction]
    held: Mapping[str, Readings] = field(default_factory=dict)

    def __call__(self, series_id: str) -> Readings:
        readings = self.held.get(series_id) or _merged(self.parts, self.step, self.faulty_zeros, series_id)
        name = f"{SETTINGS_FILE}: data.power.corrections: series {series_id!r}"
        return corrected(readings, of_series(self.corrections, series_id), name)

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self, held={}))  # Another process reads only the series that it is given.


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
    sample.sort()
    sample = sample[sample > np.append(0, sample[:-1])]  # A repeated code, such as -9999, counts only once.
    typical = float(sample[len(sample) * 9 // 10]) if len(sample) else np.nan
    if unit := recorded.unit:
        span = (recorded.step or DEFAULT_STEP) if recorded.spans is None else np.median(recorded.spans)
        typical *= unit.scale * (HOUR / span if unit.per_hour else 1)
    return SeriesSize(typical, recorded.file_scale)


def _outline(part: TablePart, series_id: str, keep: bool) -> SeriesOutline:
    each, readings = read_series(part, series_id), None
    count, stated = len(each.times), each.states_periods or bool(part.description.settings.step)
    # The study's step is nearly always the readings' own, and then they need not be read twice.
    regular = keep and count and each.spans is None and (each.step or 0) >= FINEST_MODELLED
    if regular and each.step and each.times[-1] - each.times[0] < 2 * count * each.step:
        with suppress(InputError):  # which a longer step may cure
            readings = _on_grid(each, each.step, zeros_are_faults=False)
    return SeriesOutline(
        each.name,
        series_id,
        count,
        each.step,
        each.longest,
        stated or count >= ENOUGH_READINGS,
        each.unit,
        _size(each),
        each.seems_a_register,
        each.strays.copy(),  # a view would keep all the stamps
        each.lone.copy(),
        each.notes,
        readings,
    )


def outline_power(parts: Sequence[TablePart], warnings: list[str]) -> list[SeriesOutline]:
    """Outline every series in one pass, which also refuses repeated keys. Blank series are left out."""
    given = [(part, series_id) for part in parts for series_id in part.grouped.rows]
    totals = accumulate(part.grouped.rows[series_id] for part, series_id in given)
    work = [(*each, total <= _HELD) for each, total in zip(given, totals, strict=True)]
    tasks = [work[start : start + _SERIES_PER_TASK] for start in range(0, len(work), _SERIES_PER_TASK)]
    done = run_tasks(lambda task: [_outline(*each) for each in task], tasks, pl.thread_pool_size())
    outlines = list(chain.from_iterable(done))
    strays = {each.id: each.strays for each in outlines if len(each.strays)}
    lone = {each.id: each.lone for each in outlines if len(each.lone)}
    notes: dict[str, list[str]] = {}
    for each in outlines:
        for note in each.notes:
            notes.setdefault(note, []).append(each.id)
    if strays:
        stamps = np.concatenate(list(strays.values()))
        warnings.append(f"{parts[0].source}: series {list_names(strays)}: {describe_strays(stamps)}")
    if lone:
        warnings.append(
            f"{parts[0].source}: series {list_names(lone)}: left out what is stamped between the usual times "
            f"({show_stamps(np.unique(np.concatenate(list(lone.values()))))})"
        )
    warnings += [f"{parts[0].source}: series {list_names(set(ids))}: {note}" for note, ids in notes.items()]
    return [each for each in outlines if each.count]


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
    sources = Counter(each.id for each in outlines)
    ids, small = sorted(sources), sum(each.count for each in outlines) <= _CHECKED
    for series_id in sorted({name for each in corrections for name in each.series or ()} - set(ids)):
        raise InputError(
            f"{SETTINGS_FILE}: data.power.corrections: no series is called {series_id!r}; "
            + suggest(series_id, ids)
        )
    held = {
        each.id: each.readings
        for each in outlines
        if each.readings and each.step == step and sources[each.id] == 1
    }
    load = _ReadingsLoader(parts, step, faulty_zeros, corrections, held)
    readings = LazyMapping(ids, load, min(len(ids), 256) if small else 8)
    for series_id in ids if small else ids[:1]:
        readings[series_id]  # so that mistakes show before any work starts
    return readings
