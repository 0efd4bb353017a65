"""Put each series' readings on a regular grid, and average them to the study's step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gridbench.engine.core.clock import HOUR, MINUTE, Grid
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import show_duration, suggest
from gridbench.engine.readers import limits
from gridbench.engine.readers.grouping.partitions import join_column
from gridbench.engine.readers.grouping.table_parts import TablePart
from gridbench.engine.readers.indexing import ranks, scatter
from gridbench.engine.readers.parsing.batches import UNIT_NAMES
from gridbench.engine.readers.settings import SETTINGS_FILE
from gridbench.engine.readers.tables.amounts import SeriesSize
from gridbench.engine.readers.tables.lazy_mapping import LazyMapping
from gridbench.engine.readers.tables.spacing import (
    ENOUGH_READINGS,
    reading_spans,
    show_grid,
    show_stamp,
    usual_phase,
    usual_step,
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
_SET_STEP = f"under [study] in {SETTINGS_FILE}"


@dataclass(frozen=True)
class RecordedSeries:
    """One part's readings of one series, as stamped: increasing, finite and in the file's unit."""

    part: TablePart
    id: str
    times: np.ndarray
    values: np.ndarray
    step: int | None
    spans: np.ndarray | None  # each reading's period, where the meter's step changes
    unit: UnitConversion | None
    file_scale: float  # MW in the unit that the file has
    strays: np.ndarray  # the stamps that were left out

    @property
    def name(self) -> str:
        return f"{self.part.source}: series {self.id!r}"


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
    if not (finite := np.isfinite(values)).all():
        times, values = times[finite], values[finite]
    places: np.ndarray | None = None
    if not (times[1:] > times[:-1]).all():
        times, places = ranks(times)
    strays = times[:0]
    if (stray := stray_stamps(times)) is not None:
        rows = ~stray if places is None else ~stray[places]
        strays, times, values = times[stray], times[~stray], values[rows]
        if places is not None:
            places = places[rows] - stray.argmin()
    if places is not None:
        given, values = values, np.empty(len(times))
        scatter(
            values,
            places,
            given,
            lambda row: f"{part.source}: series {series_id!r} at {show_stamp(times[places[row]])}",
        )
    step = settings.step or usual_step(times)
    spans = reading_spans(times, step, settings.stamps == "start") if step and not settings.step else None
    return RecordedSeries(
        part, series_id, times + settings.shift_of(series_id), values, step, spans, unit, file_scale, strays
    )


def _scaled(values: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    """Scale values. Dividing by 1,000 makes 2190 kW exactly the 2.19 that a file in MW would hold."""
    return np.where(np.less(scale, 1), values / np.round(1 / np.minimum(scale, 1)), values * scale)


def _on_grid(recorded: RecordedSeries, step: int, zeros_are_faults: bool) -> Readings:
    settings, times, values = recorded.part.description.settings, recorded.times, recorded.values
    own = recorded.step or step
    if own > step and own % step == 0 and len(times) < ENOUGH_READINGS and not settings.step:
        own = step
    spans = own if recorded.spans is None else recorded.spans
    if (longest := int(np.max(spans))) > step:
        stated = recorded.part.description.remedy(f'step = "{show_duration(step)}"')
        raise InputError(
            f"{recorded.name} has a reading every {show_duration(longest)} from "
            f"{show_stamp(times[np.argmax(spans)])}, which is coarser than the study's step of "
            f'{show_duration(step)}; set step = "{show_duration(longest)}" {_SET_STEP}, or if the '
            f"readings between are only missing, {stated}"
        )
    if (unit := recorded.unit) is not None:
        values = _scaled(values, unit.scale) * (HOUR / spans if unit.per_hour else 1)
    if settings.sign_of(recorded.id) < 0:
        values = 0.0 - values
    if settings.stamps == "start":
        times = times + spans
    if times[-1] - times[0] > limits.SPAN:
        raise InputError(
            f"{recorded.name} runs from {show_stamp(times[0])} to {show_stamp(times[-1])}, which is over the "
            "limit of 50 years; remove the stray rows"
        )
    periods = int(times[-1] - times[0]) // step
    limits.check_limit(recorded.name, periods, limits.PERIODS, "periods", f"set a longer step {_SET_STEP}")
    grid = Grid(own, usual_phase(times, own))
    positions = (times - grid.phase + own // 2) // own
    stray = np.abs(times - grid.time(positions)) > min(own // 30, MINUTE)
    if own < step:
        if step % own and not stray.any():
            raise InputError(
                f"{recorded.name} has a reading every {show_duration(own)}, which does not divide the step "
                f"of {show_duration(step)}; set step {_SET_STEP} to a multiple of it"
            )
        ends = np.where(stray, times, grid.time(positions))
        return _averaged(ends, values, np.broadcast_to(spans, len(ends)), Grid(step), zeros_are_faults)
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


def _averaged(
    ends: np.ndarray, values: np.ndarray, spans: np.ndarray, grid: Grid, zeros_are_faults: bool
) -> Readings:
    """Average to `grid`. A period needs half its readings, and false zeros are left out of the mean."""
    positions = grid.after(ends - 1)
    bins, shortest = positions - positions.min(), spans.min()
    weights = spans / shortest
    present = np.bincount(bins, weights)
    counts = np.bincount(bins, weights * (values != 0)) if zeros_are_faults else present
    power = np.bincount(bins, weights * values) / np.maximum(counts, 1)
    half = grid.step / shortest / 2
    power[(counts < half) & ((counts > 0) | (present < half))] = np.nan
    return Readings(grid, int(positions.min()), power)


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
        typical *= unit.scale * (HOUR / (recorded.step or DEFAULT_STEP) if unit.per_hour else 1)
    return SeriesSize(typical, recorded.file_scale)


def outline_power(parts: Sequence[TablePart], warnings: list[str]) -> list[SeriesOutline]:
    """Outline every series in one pass, which also refuses repeated keys. Blank series are left out."""
    outlines, strays = [], {}
    for part in parts:
        for series_id in part.grouped.rows:
            each = _recorded(part, series_id)
            if len(each.strays):
                strays[series_id] = each.strays
            if len(each.times):
                longest = each.step if each.spans is None else int(each.spans.max())
                count, stated = len(each.times), part.description.settings.step is not None
                outlines.append(
                    SeriesOutline(
                        each.name,
                        series_id,
                        count,
                        each.step,
                        longest,
                        stated or count >= ENOUGH_READINGS,
                        each.unit,
                        _size(each),
                    )
                )
    if strays:
        stamps = np.concatenate(list(strays.values()))
        warnings.append(f"{parts[0].source}: series {list_names(strays)}: {describe_strays(stamps)}")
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
