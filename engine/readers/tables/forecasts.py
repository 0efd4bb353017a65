"""Forecasts that the user brought, read a batch of series at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from gridbench.engine.core.batch_rows import NO_ROWS, BatchRows
from gridbench.engine.core.clock import DAY, HOUR, Grid
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.rows import Forecast, Rows
from gridbench.engine.core.settings import show_duration
from gridbench.engine.core.zones import local_time
from gridbench.engine.readers import limits
from gridbench.engine.readers.grouping.dated_files import DatedFiles
from gridbench.engine.readers.grouping.partitions import RECORDS, SERIES, Piece, join_column
from gridbench.engine.readers.grouping.table_parts import TablePart, keys_of
from gridbench.engine.readers.indexing import ranks, run_starts
from gridbench.engine.readers.parsing.schemas import LEAD, SPAN, STEPS, level_column
from gridbench.engine.readers.settings import SETTINGS_FILE, TableDescription
from gridbench.engine.readers.tables.amounts import SeriesSize
from gridbench.engine.readers.tables.averaging import average_forecasts
from gridbench.engine.readers.tables.forecast_keys import ForecastKeys
from gridbench.engine.readers.tables.lazy_mapping import LazyMapping
from gridbench.engine.study.forecast_file import among, near_readings
from gridbench.engine.study.series import Readings, Series

NOT_AHEAD = "time not after origin"
REPEATED = "repeated row"
STRAY = "stamp years from any reading"
_ROUGHLY = 10  # Forecasts and readings within this factor of each other are in the same unit.
_CLOSELY = 5  # With no unit named, a ratio within this factor of 1000 shows another unit, not a poor model.
_WITNESSES, _SAMPLE = 5, 1000  # series, and values of each, whose sizes are compared
_KEY_VALUES = 4  # A row's two stamps take the memory of this many float32 values.
_FEWEST_REGULAR = 4  # With fewer times than this, their spacing says nothing.


@dataclass(frozen=True)
class ForecastTable:
    """The `ForecastFile` of one arm, made of table parts that agree on their levels."""

    parts: tuple[TablePart, ...]
    power: TableDescription | None = None  # the readings' settings, to compare units with
    sizes: Mapping[str, SeriesSize] = field(default_factory=dict)  # of each series' readings

    @property
    def source(self) -> str:
        return self.parts[0].source

    @cached_property
    def levels(self) -> tuple[float, ...] | None:
        return part_levels(self.parts[0]) or None

    @cached_property
    def series_rows(self) -> Mapping[str, int]:
        return LazyMapping(keys_of(self.parts), partial(_rows_offered, self.parts), limits.SERIES)

    @property
    def labels(self) -> frozenset[str]:
        return frozenset().union(*(part.labels for part in self.parts))

    @property
    def versions(self) -> np.ndarray | None:
        grouped = self.parts[0].grouped  # Several parts may differ in their types, so they have none.
        return grouped.versions if len(self.parts) == 1 and isinstance(grouped, DatedFiles) else None

    def step(self) -> int | None:
        """The step that is set for the file, or else the spacing of its first series' times."""
        part = self.parts[0]
        if part.description.settings.step:
            return part.description.settings.step
        pieces = part.grouped.pieces(next(iter(part.grouped.rows)))
        if "time" in pieces[0]:
            times = join_column(pieces, "time")
        elif LEAD in pieces[0]:
            times = join_column(pieces, "origin") + join_column(pieces, LEAD).astype(np.int64)
        else:
            return None
        return int(np.gcd.reduce(np.diff(ranks(times)[0]))) or None

    def size(self, series_id: str) -> int:
        width = 1 if self.parts[0].is_long else len(self.levels or ())
        return sum(part.grouped.rows.get(series_id, 0) for part in self.parts) * (width + _KEY_VALUES)

    def read(self, series: Series, levels: Sequence[float]) -> Forecast:
        forecast, left_out = self.read_batch([series], levels)
        return replace(forecast, left_out={reason: int(rows[0]) for reason, rows in left_out.items()})

    def read_batch(
        self, batch: Sequence[Series], levels: Sequence[float], origins: np.ndarray | None = None
    ) -> tuple[Forecast, Mapping[str, np.ndarray]]:
        ids, grid = [series.meter.id for series in batch], batch[0].readings.grid
        levels = [round(level, 6) for level in levels] if self.levels else []
        if absent := sorted(set(levels) - set(self.levels or ())):
            raise InputError(
                f"{self.source}: has no level {absent[0]}; set levels under [study] in {SETTINGS_FILE}"
            )
        pieces = [piece for part in self.parts for piece in _pieces(part, ids, grid, levels, origins)]
        pieces, strays = _without_strays(pieces, [series.readings for series in batch])
        rows, values, counts = NO_ROWS, np.empty((len(levels) or 1, 0), np.float32), {STRAY: strays}
        if pieces:
            columns = (join_column(pieces, name) for name in (SERIES, "origin", "time"))
            keys = ForecastKeys(self.parts[0], ids, grid, *columns)
            if "value" in pieces[0]:
                rows, values, repeats = keys.from_long(pieces, levels)
            else:
                rows, values, repeats = keys.from_wide(pieces, [level_column(level) for level in levels])
            self._check(batch, rows, values)
            rows, values, behind = _after_origin(rows, values, grid, len(batch))
            counts = {NOT_AHEAD: behind, REPEATED: repeats, STRAY: strays}
        left_out = {reason: count for reason, count in counts.items() if count.any()}
        return Forecast(rows, values if levels else None, None if levels else values), left_out

    def _check(self, batch: Sequence[Series], rows: BatchRows, values: np.ndarray) -> None:
        """Refuse a series whose forecasts seem to be for other periods, or in another unit."""
        runs = rows.bounds(len(batch))
        spans = zip(batch, pairwise(runs.tolist()), pairwise(rows.offsets[runs].tolist()), strict=True)
        for number, (series, own, (start, stop)) in enumerate(
            span for span in spans if span[1][0] < span[1][1]
        ):
            # The step is either set for the whole file, or in doubt only where no two rows are consecutive.
            if not number or own[1] - own[0] == stop - start:
                self._check_step(series.meter.id, rows.take(slice(*own)), series.readings.grid)
            self._check_unit(series, values[:, start:stop])
            if number < _WITNESSES:  # most of the file's first few must be wrong, so no more need be tried
                self._check_size(series, values[:, start:stop])

    def _check_unit(self, series: Series, values: np.ndarray) -> None:
        """Refuse forecasts whose size shows that a unit, named for only them or the readings, holds for
        both.
        """
        ours = self.parts[0].description
        if self.power is None or bool(ours.settings.unit) == bool(self.power.settings.unit):
            return
        silent, named = (self.power, ours) if ours.settings.unit else (ours, self.power)
        unit = named.settings.conversion("power")
        sizes = [np.abs(each[np.isfinite(each)]) for each in (values, series.readings.power)]
        if unit is None or unit.scale == 1 or not all(each.any() for each in sizes):
            return
        ratio = float(sizes[0].mean() / sizes[1].mean())
        if 1 / _ROUGHLY < (ratio * unit.scale if silent is ours else ratio / unit.scale) < _ROUGHLY:
            raise InputError(
                f"{self.source}: the forecasts of series {series.meter.id!r} are {ratio:.3g} times "
                f"the size of its readings, and only {named.heading} names a unit; "
                + silent.remedy(f'unit = "{named.settings.unit[0]}"')
            )

    def _check_size(self, series: Series, values: np.ndarray) -> None:
        """Refuse forecasts in no stated unit that are a thousand times their readings, or a thousandth.

        Most of a few series must agree, because a model may fail badly on one.
        """
        description, grid = self.parts[0].description, series.readings.grid
        if description.settings.unit or not (thousands := self._thousands(series.meter.id, values)):
            return
        if thousands < 0 and _sampled_size(values, 0.9) * _CLOSELY > _sampled_size(
            series.readings.power, 0.1
        ):
            return  # They may be of its quiet hours.
        votes = []
        for other in [key for key in keys_of(self.parts) if key in self.sizes][:_WITNESSES]:
            levels = [self.levels[len(self.levels) // 2]] if self.levels else []
            name = "value" if self.parts[0].is_long else level_column(levels[0])
            pieces = [piece for part in self.parts for piece in _pieces(part, [other], grid, levels)]
            votes.append(bool(pieces) and self._thousands(other, join_column(pieces, name)) == thousands)
        if 2 * sum(votes) > len(votes):
            unit = {1: "kW", 2: "W"}.get(thousands, "GW")
            remedy = description.remedy(f'unit = "{unit}"')
            raise InputError(
                f"{self.source}: the forecasts are about {1000.0**thousands:g} times the size of the "
                f"readings. If they are in {unit}, {remedy}; if the readings are at fault, correct unit or "
                'decimal under [data.power]; if both are right, set unit = "MW" for the forecasts'
            )

    def _thousands(self, series_id: str, values: np.ndarray) -> int:
        """The power of 1000 by which forecasts exceed a series' readings, or 0 if they fit none."""
        size = self.sizes.get(series_id)
        if size is None or not size.typical > 0:
            return 0
        power = np.log10(_sampled_size(values, 0.9) / size.typical)
        return next((n for n in (1, 2, -1, -2) if abs(power - 3 * n) < np.log10(_CLOSELY)), 0)

    def _check_step(self, series_id: str, rows: Rows, grid: Grid) -> None:
        """Refuse forecasts of longer periods: an hour's mean must not be scored against its last half-
        hour.
        """
        description, own = self.parts[0].description, show_duration(grid.step)
        settings, start = description.settings, f"{self.source}: series {series_id!r} is forecast"
        late = grid.step * (settings.stamps == "start")
        step = settings.step or _coarser_step(rows, grid, late, settings.timezone or "UTC")
        if step is None or step == grid.step:
            return
        average = f'set step = "{show_duration(step)}" under [study] in {SETTINGS_FILE}'
        if settings.step:
            raise InputError(f"{start} in steps of {show_duration(step)}, not the study's {own}; {average}")
        single = f'step = "{own}" under {description.heading}'
        raise InputError(
            f"{start} every {show_duration(step)}, but its readings come every {own}. If each forecast is "
            f"for the whole {show_duration(step)}, {average} to average the readings; if it is for one "
            f"reading, set {single}"
        )


def _sampled_size(values: np.ndarray, level: float) -> float:
    """A quantile of the sizes of some of the values that are not zero, or NaN if there are none."""
    sample = np.abs(values.flat[:: values.size // _SAMPLE | 1])
    sample = np.sort(sample[(sample > 0) & np.isfinite(sample)])
    return float(sample[int(len(sample) * level)]) if len(sample) else np.nan


def _without_strays(pieces: list[Piece], readings: list[Readings]) -> tuple[list[Piece], np.ndarray]:
    """Drop the rows whose origin or time is years from any reading, and count them for each series."""
    low, high = near_readings(readings).T
    low = np.maximum(low, limits.FIRST_STAMP)
    kept, strays = list[Piece](), [np.empty((0, 3), np.int64)]
    for piece in pieces:
        # Fields of records are slow to scan, so they are copied out once.
        origin, time = np.ascontiguousarray(piece["origin"]), np.ascontiguousarray(piece["time"])
        series, piece = piece[SERIES], {**piece, "origin": origin, "time": time}
        if min(origin.min(), time.min()) < low.max() or max(origin.max(), time.max()) > high.min():
            stray = (np.minimum(origin, time) < low[series]) | (np.maximum(origin, time) > high[series])
            strays.append(np.column_stack([series[stray], origin[stray], time[stray]]))
            piece = {name: values[~stray] for name, values in piece.items()}
        if len(piece["time"]):
            kept.append(piece)
    keys = np.concatenate(strays)
    if len(keys) and "value" in pieces[0]:
        keys = np.unique(keys, axis=0)
    return kept, np.bincount(keys[:, 0], minlength=len(readings))


def _coarser_step(rows: Rows, grid: Grid, late: int, zone: str) -> int | None:
    """The spacing of times that look like the ends of longer periods, or None if they are chosen leads."""
    if not len(rows) or rows.length.max() > 1:
        return None
    times = grid.time(np.unique(rows.first)) - late
    gaps = np.diff(times)
    if len(times) < _FEWEST_REGULAR or (step := int(np.median(gaps))) <= grid.step:
        return None
    if step <= HOUR:
        return None if (gaps % step).any() else step
    on_the_clock = (not (clock % min(step, DAY)).any() for clock in (times, local_time(times, zone)))
    return step if any(on_the_clock) else None


def _rows_offered(parts: Sequence[TablePart], series_id: str) -> int:
    return sum(part.rows(series_id) for part in parts)


def part_levels(part: TablePart) -> tuple[float, ...]:
    flipped = part.description.settings.sign_of("*") < 0
    return tuple(sorted(round(1 - level, 6) if flipped else level for level in part.levels))


def _pieces(
    part: TablePart, ids: Sequence[str], grid: Grid, levels: list[float], origins: np.ndarray | None = None
) -> list[Piece]:
    """Some series' rows, in gridbench's unit, sign and stamps. Rows that need no change are not copied."""
    settings = part.description.settings
    sign, unit = settings.sign_of("*"), settings.conversion("power")
    scale = sign * (1 if unit is None else unit.scale * (HOUR / grid.step if unit.per_hour else 1))
    shifts = np.array([settings.shift_of(series_id) for series_id in ids]) + grid.step * (
        settings.stamps == "start"
    )
    saved = {level_column(level): level_column(level if sign > 0 else 1 - level) for level in levels}
    pieces: list[Piece] = []
    for given in _in_whole_periods(part, part.batch(ids, [*saved.values(), "value"], origins), grid):
        shift = shifts[given[SERIES]] if np.ptp(shifts) else shifts[:1]
        measures = {"value": "value"} if "value" in given else saved
        piece = {name: given[name] for name in (SERIES, "origin", "time", "member", "level") if name in given}
        if scale == 1 and sign > 0 and RECORDS in given:
            piece[RECORDS] = given[RECORDS]
        piece |= {name: given[own] if scale == 1 else given[own] * scale for name, own in measures.items()}
        if "origin" not in piece or "time" not in piece:
            piece |= _derived_keys(part, given, grid, shift)
        elif shifts.any():
            piece["time"] = piece["time"] + shift
            piece["origin"] = piece["origin"] + shift * part.origin_is_a_period
        if sign < 0 and "level" in piece:
            piece["level"] = 1 - piece["level"]
        if origins is not None and len(piece["time"]):
            piece = _of_origins(piece, origins)
        if len(piece["time"]):
            pieces.append(piece)
    return pieces


def _of_origins(piece: Piece, spans: np.ndarray) -> dict[str, np.ndarray]:
    starts = run_starts(piece["origin"])
    if (wanted := among(piece["origin"][starts], spans)).all():
        return dict(piece)
    wanted = wanted.repeat(np.diff(starts, append=len(piece["origin"])))
    return {name: values[wanted] for name, values in piece.items() if name != RECORDS}


def _in_whole_periods(part: TablePart, pieces: list[Piece], grid: Grid) -> Iterator[Piece]:
    """Yield the pieces, after averaging each series that states periods other than the study's."""
    for piece in pieces:
        # Days differ in length as the clocks change.
        if SPAN not in piece or grid.step >= DAY or (piece[SPAN] == grid.step).all():
            yield piece
            continue
        order = np.argsort(piece[SERIES], kind="stable")
        for rows in np.split(order, run_starts(piece[SERIES][order])[1:]):
            own: Piece = {name: values[rows] for name, values in piece.items()}
            if (own[SPAN] != grid.step).any():
                own = _averaged(part, own, grid)
            yield {**own, SERIES: np.full(len(next(iter(own.values()))), piece[SERIES][rows[0]])}


def _averaged(part: TablePart, given: Piece, grid: Grid) -> Piece:
    """Average rows whose stated periods are parts of the study's. Quantiles have no mean, and are refused."""
    settings, spans = part.description.settings, given[SPAN]
    unit = settings.conversion("power")
    if (grid.step % spans).any() or part.levels - {0.5} or {LEAD, STEPS, "level"} & given.keys():
        own = show_duration(int(spans[spans != grid.step].max()))
        raise InputError(
            f"{part.source}: has forecasts for periods of {own}, but the study's step is "
            f'{show_duration(grid.step)}; give them that step, or set step = "{own}" under [study]'
        )
    return average_forecasts(given, grid, settings.stamps == "start", bool(unit and unit.per_hour))


def _derived_keys(part: TablePart, given: Piece, grid: Grid, shift: np.ndarray) -> Piece:
    """The origins and period ends of rows that have only one of them, and a horizon or `issued`."""
    settings = part.description.settings
    if LEAD in given:  # It reaches to the stamp as written.
        lead = given[LEAD].astype(np.int64) + shift
    elif STEPS in given:
        lead = np.rint(given[STEPS] * _horizon_step(part, given, grid)).astype(np.int64)
    else:
        assert settings.issued is not None
        ends = given["time"] + shift
        return {"origin": settings.issued.origins(ends, settings.timezone or "UTC"), "time": ends}
    if "time" in given:
        return {"origin": given["time"] + shift - lead, "time": given["time"] + shift}
    return {"origin": given["origin"], "time": given["origin"] + lead}


def _horizon_step(part: TablePart, given: Piece, grid: Grid) -> int:
    """What a horizon with no unit counts: the file's `step`, or else periods if nothing else is likely."""
    if step := part.description.settings.step:
        return step
    rival = {HOUR: 60, 7 * DAY: 7}.get(grid.step)  # minutes in an hour, and days in a week
    series, counts = given[SERIES], given[STEPS]
    if rival and not (counts % 1).any() and np.isin(series[counts != 0], series[counts % rival != 0]).all():
        return grid.step
    own = show_duration(grid.step)
    raise InputError(
        f"{part.source}: its horizons have no unit. Put one in the header, as in horizon_hours; "
        f"or if they count periods of {own}, " + part.description.remedy(f'step = "{own}"')
    )


def _after_origin(
    rows: BatchRows, values: np.ndarray, grid: Grid, count: int
) -> tuple[BatchRows, np.ndarray, np.ndarray]:
    """Drop the rows whose time is not after their origin, and count them for each of `count` series."""
    behind = np.clip(grid.after(rows.origin) - rows.first, 0, rows.length)
    dropped = rows.totals(behind, count)
    if not dropped.any():
        return rows, values, dropped
    ahead = np.arange(len(rows)) >= np.repeat(rows.offsets[:-1] + behind, rows.length)
    trimmed = replace(rows, first=rows.first + behind, length=rows.length - behind)
    return trimmed.take(behind < rows.length), values.compress(ahead, axis=1), dropped


def name_arms(tables_given: Mapping[str, Sequence[TablePart]]) -> dict[str, ForecastTable]:
    """Name each arm after its table, or as the table names it. Names that clash get the table's in front."""
    tables: dict[str, set[str]] = {}
    for table, parts in tables_given.items():
        for part in parts:
            tables.setdefault(part.arm or table, set()).add(table)
    arms: dict[str, list[TablePart]] = {}
    for table, parts in tables_given.items():
        for part in parts:
            clash = part.arm is not None and len(tables[part.arm]) > 1
            arms.setdefault(f"{table}-{part.arm}" if clash else part.arm or table, []).append(part)
    for first, *others in arms.values():
        if set(first.description.settings.sign) - {"*"}:
            raise InputError(
                f"{SETTINGS_FILE}: {first.description.heading} sign: write 1 or -1 for the whole arm"
            )
        for other in others:
            if part_levels(other) != part_levels(first) or other.is_long != first.is_long:
                raise InputError(
                    f"{first.source} and {other.source} belong to one arm, but their levels or "
                    "columns differ; "
                    "make them agree, or give each an arm of its own"
                )
    return {name: ForecastTable(tuple(parts)) for name, parts in sorted(arms.items())}
