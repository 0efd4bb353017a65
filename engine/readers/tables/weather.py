"""Observed weather and archives of weather runs, in °C, W/m² and m/s, checked for plausibility."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Generic, TypeVar
from warnings import warn

import numpy as np

from gridbench.engine.core.clock import DAY, HOUR
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import show_duration
from gridbench.engine.core.wording import counted
from gridbench.engine.readers import limits
from gridbench.engine.readers.grouping.partitions import Piece, join_column
from gridbench.engine.readers.grouping.table_parts import TablePart, keys_of
from gridbench.engine.readers.indexing import ranks, run_starts, scatter
from gridbench.engine.readers.settings import DataSettings
from gridbench.engine.readers.tables.irradiance import observed_means, run_means
from gridbench.engine.readers.tables.lazy_mapping import LazyMapping
from gridbench.engine.readers.tables.spacing import show_stamp, usual_step
from gridbench.engine.readers.tables.strays import YEAR, describe_strays, stray_stamps
from gridbench.engine.readers.tables.wild_weather import (
    DIMMEST_DAY,
    POSSIBLE,
    impossible,
    is_too_dim,
    missing_codes,
    wrong_unit,
)
from gridbench.engine.readers.values.weather_names import (
    COMPONENTS,
    GATHERED,
    IRRADIANCES,
    WINDOW,
    quantity_of,
    split_variant,
)
from gridbench.engine.readers.wording import list_names
from gridbench.engine.study.model import Observations, WeatherRuns

Weather = TypeVar("Weather")
_SITES_NAMED = 5  # that get warnings of their own
_KEYS = ("time", "run_time", "member")
_NOT_MEASURES = (*_KEYS, WINDOW)
_ROUNDING = 0.01  # Values that came in different units may differ by this much.
_LONGEST_LEAD = YEAR  # A row further than this from its run has a wrong stamp.
_CHECKED_AT_ONCE = 2_000_000  # rows; later sites of a larger table are checked as they are read


def _measures(pieces: list[Piece]) -> list[str]:
    return sorted({name for piece in pieces for name in piece if name not in _NOT_MEASURES})


def _converted(settings: DataSettings, name: str, values: np.ndarray) -> np.ndarray:
    """A temperature in °C, a wind in m/s, and any other column as it is."""
    unit = settings.conversion(quantity) if (quantity := quantity_of(name)) else None
    return values if unit is None else values.astype(np.float64) * unit.scale + unit.offset


def _as_float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, copy=False)
    return np.where(np.isinf(values), np.float32(np.nan), values) if np.isinf(values).any() else values


def _column(measure: str) -> str:
    return "irradiance" if measure in IRRADIANCES else measure


def _finished(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Derive the wind from its components, and drop the columns that have no values."""
    for speed, pair in COMPONENTS.items():
        if all(name in columns for name in pair):
            east, north = map(columns.pop, pair)
            derived = {speed: np.hypot(east, north)}
            if speed == "wind_speed":  # A direction is where the wind comes from, clockwise from north.
                derived["wind_direction"] = (np.degrees(np.arctan2(east, north)) + 180) % 360
            for name, values in derived.items():
                given = columns.get(name, values)
                columns[name] = np.where(np.isnan(given), values, given)
    kept = {name: each for name, each in columns.items() if name == "temperature" or not np.isnan(each).all()}
    return dict(sorted((kept or columns).items()))


def _without_codes(values: np.ndarray, wild: list[np.ndarray]) -> np.ndarray:
    """Replace codes for "no value" by NaN, and add them to `wild`. This must precede any conversion."""
    if (codes := missing_codes(values)) is None:
        return values
    wild.append(values[codes])
    return np.where(codes, np.nan, values)


def _drop_impossible(
    part: TablePart, site: str, name: str, values: np.ndarray, wild: list[np.ndarray]
) -> None:
    """Set impossible values to NaN in place, and add them to `wild`. A wrong unit is refused."""
    if name not in POSSIBLE:
        return
    wrong = impossible(name, values)
    if evidence := wrong_unit(name, values, wrong):
        raise InputError(
            f"{part.source}: site {site!r}: {name} {evidence} implausible in {POSSIBLE[name].unit}; "
            + part.description.remedy(POSSIBLE[name].setting)
        )
    if wrong.any():
        wild.append(values[wrong])
        values[wrong] = np.nan
    if name == "irradiance" and not part.description.settings.conversion(name) and is_too_dim(values):
        remedy = part.description.remedy('unit = "kW/m2" (or "kWh/m2", "MJ/m2", or "W/m2" if it is so dark)')
        raise InputError(
            f"{part.source}: site {site!r}: irradiance stays under {DIMMEST_DAY}, which is implausible in "
            f"W/m²; {remedy}"
        )


def _describe_wild(wild: Mapping[str, list[np.ndarray]]) -> Iterator[str]:
    for name, found in wild.items():
        if found:
            count = counted(sum(map(len, found)), "impossible value")
            yield f"read {count} of {name}, such as {found[0][0]:g}, as missing"


def _observations(parts: Sequence[TablePart], site: str, notes: list[str]) -> Observations:
    found: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
    wild: dict[str, list[np.ndarray]] = defaultdict(list)
    parts = [part for part in parts if site in part.grouped.rows]
    for part in parts:
        pieces, settings = part.grouped.pieces(site), part.description.settings
        times = join_column(pieces, "time") + settings.shift_of(site)
        stamps, places = ranks(times)
        rows: slice | np.ndarray = slice(None)
        if (stray := stray_stamps(stamps)) is not None:
            notes.append(describe_strays(stamps[stray]))
            stamps, rows = stamps[~stray], ~stray[places]
        times, places = times[rows], places[rows] - (0 if stray is None else stray.argmin())
        step = usual_step(stamps) or HOUR
        given = {}
        for name in (
            _measures(pieces) + [WINDOW] * any(WINDOW in each for each in pieces) if len(stamps) else ()
        ):
            raw = _without_codes(join_column(pieces, name)[rows], wild[_column(name)])
            given[name] = np.full(len(stamps), np.nan, raw.dtype)
            key = partial(_key, f"{part.source}: {_column(name)} of site {site!r}", times, None)
            scatter(given[name], places, raw, key)
        windows = given.pop(WINDOW, None)
        for name, raw in sorted(given.items()):
            values = _as_float32(_observed(part, name, raw, stamps, step, windows))
            _drop_impossible(part, site, _column(name), values, wild[_column(name)])
            late = step if name in ("irradiance", GATHERED) and settings.stamps == "start" else 0
            found.setdefault(_column(name), []).append((stamps + late, values))
    if not found:
        raise InputError(f"{parts[0].source}: site {site!r} has no usable stamp; correct or remove its rows")
    notes += _describe_wild(wild)
    stamps = ranks(np.concatenate([times for each in found.values() for times, _ in each]))[0]
    columns = {}
    for name, each in found.items():
        times, values = (np.concatenate(arrays) for arrays in zip(*each, strict=True))
        column = np.full(len(stamps), np.nan, np.float32)
        key = partial(_key, f"{parts[0].source}: {name} of site {site!r}", times, None)
        scatter(column, np.searchsorted(stamps, times), values, key)
        columns[name] = column
    return Observations(stamps, usual_step(stamps) or HOUR, _finished(columns))


def _observed(
    part: TablePart, name: str, values: np.ndarray, times: np.ndarray, step: int, windows: np.ndarray | None
) -> np.ndarray:
    if name not in IRRADIANCES:
        return _converted(part.description.settings, name, values)
    if (means := observed_means(name, values, times, step, windows, part.description.settings)) is None:
        remedy = part.description.remedy('unit = "J/m2" (or whichever unit of energy it is)')
        raise InputError(
            f"{part.source}: irradiance is an amount every {show_duration(step)}, but may cover only an "
            f"hour, as ERA5's does; download every hour, or if each amount covers its whole step, {remedy}"
        )
    return means


def _key(name: str, times: np.ndarray, run_times: np.ndarray | None, row: int) -> str:
    run = "" if run_times is None else f" in the run of {show_stamp(run_times[row])}"
    return f"{name} at {show_stamp(times[row])}{run}"


def _long_pieces(piece: Piece, shift: int) -> Iterator[Piece]:
    """Turn columns for each member, or for each number of days ahead, into rows."""
    variants: dict[tuple[int, int], dict[str, np.ndarray]] = defaultdict(dict)
    for name in piece.keys() - _KEYS:
        column, member, days = split_variant(name)
        variants[member, days][column] = piece[name]
    times = piece["time"] + shift if shift else piece["time"]
    for (member, days), columns in sorted(variants.items()):
        keys = {name: piece[name] for name in _KEYS if name in piece} | {"time": times}
        if member:
            keys["member"] = np.full(len(times), member)
        if days:  # Each value joins the first midnight's run by which it had been forecast.
            keys["run_time"] = -((days * DAY - times) // DAY) * DAY
        yield keys | columns


def _runs(parts: Sequence[TablePart], site: str, notes: list[str]) -> WeatherRuns:
    sources = [
        (part, long)
        for part in parts
        if site in part.grouped.rows
        for piece in part.grouped.pieces(site)
        for long in _long_pieces(piece, part.description.settings.shift_of(site))
    ]
    part, pieces = sources[0][0], [piece for _, piece in sources]
    made, times = join_column(pieces, "run_time"), join_column(pieces, "time")
    run_times, leads, cells, repeats = _run_cells(made, times)
    rows: slice | np.ndarray = slice(None)
    stray_runs, stray_leads = stray_stamps(run_times), np.abs(leads) > _LONGEST_LEAD
    if stray_runs is not None or stray_leads.any():
        run, lead = np.divmod(cells.repeat(repeats), len(leads))
        stray = stray_leads[lead] | (False if stray_runs is None else stray_runs[run])
        if not stray.all():
            far = np.where(np.abs(made - np.median(made)) > np.abs(times - np.median(made)), made, times)
            notes.append(describe_strays(far[stray]))
            rows = ~stray
            made, times = made[rows], times[rows]
            run_times, leads, cells, repeats = _run_cells(made, times)
    members, member = ranks(join_column(pieces, "member", 0)[rows])
    name, shape = f"{part.source}: site {site!r}", (len(run_times), len(leads), len(members))
    limits.check_limit(name, len(members), limits.MEMBERS, "members", "keep fewer")
    remedy = "check run_time, or keep fewer runs"
    limits.check_limit(name, shape[0] * shape[1] * shape[2], limits.CELLS, "runs × leads × members", remedy)
    held = np.zeros((*shape[:2], 1), bool)  # whether each run has a row at each lead
    held.reshape(-1)[cells] = True
    cells = (cells * shape[2]).repeat(repeats)
    cells += member
    del member
    first = int(np.searchsorted(leads, 0))  # a run may hold hours from before it began
    if first == len(leads):
        raise InputError(f"{name}: every time is before its run_time; check that the columns are not swapped")
    held, leads = held[:, first:], leads[first:]
    columns: dict[str, np.ndarray] = {}
    wild: dict[str, list[np.ndarray]] = defaultdict(list)

    def arranged(measure: str, chosen: Collection[int]) -> np.ndarray:
        """(run, lead, member): one column of the chosen pieces, in its file's unit."""
        kept = [piece if at in chosen else {"time": piece["time"]} for at, piece in enumerate(pieces)]
        given = _without_codes(join_column(kept, measure)[rows], wild[_column(measure)])
        values = np.full(shape, np.nan, given.dtype)
        scatter(values.reshape(-1), cells, given, partial(_key, f"{name}: {_column(measure)}", times, made))
        return values[:, first:]

    for measure in _measures(pieces):
        for chosen in _alike(sources, measure):
            source, piece = sources[min(chosen)]
            settings, column = source.description.settings, _column(measure)
            values = arranged(measure, chosen)
            if measure in IRRADIANCES:
                windows = arranged(WINDOW, chosen) if WINDOW in piece else None
                values = run_means(measure, values, leads / HOUR, held, windows, settings)
            else:
                values = _converted(settings, measure, values)
            values = np.ascontiguousarray(_as_float32(values))
            _drop_impossible(source, site, column, values, wild[column])
            columns[column] = (
                _merged(columns[column], values, f"{name}: {column}") if column in columns else values
            )
    notes += _describe_wild(wild)
    return WeatherRuns(run_times, leads, _finished(columns))


def _run_cells(made: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the run times and leads; and for each stretch of rows that share both, its cell and its length.

    A stretch is usually the whole ensemble, so there are far fewer of them than of rows.
    """
    starts = run_starts(made, times)
    (run_times, run), (leads, lead) = ranks(made[starts]), ranks(times[starts] - made[starts])
    return run_times, leads, run * len(leads) + lead, np.diff(starts, append=len(made))


def _alike(sources: Sequence[tuple[TablePart, Piece]], measure: str) -> list[set[int]]:
    """Group the indices of the pieces that hold a measure by how it is to be converted."""
    groups: dict[object, set[int]] = defaultdict(set)
    for index, (part, piece) in enumerate(sources):
        if measure in piece:
            settings = part.description.settings
            span = measure in IRRADIANCES and (settings.stamps == "start", WINDOW in piece)
            groups[settings.conversion(quantity_of(measure) or ""), span].add(index)
    return list(groups.values())


def _merged(first: np.ndarray, second: np.ndarray, name: str) -> np.ndarray:
    if (np.abs(first - second) > _ROUNDING).any():
        raise InputError(f"{name} appears twice, in files with different units or stamps; remove one")
    return np.where(np.isnan(first), second, first)


class _SiteReader(Generic[Weather]):
    """Builds one site's weather, and reports once whatever had to be left out of it."""

    def __init__(
        self, parts: Sequence[TablePart], build: Callable[[Sequence[TablePart], str, list[str]], Weather]
    ) -> None:
        self._parts, self._build = parts, build
        self._notes: dict[str, list[str]] = {}
        self._is_loading = True

    def __call__(self, site: str) -> Weather:
        notes: list[str] = []
        weather = self._build(self._parts, site, notes)
        if self._notes.setdefault(site, notes) is notes and not self._is_loading:
            for note in notes:  # The study's own warnings were settled when it was loaded.
                warn(f"{self._parts[0].source}: site {site!r}: {note}", stacklevel=1)
        return weather

    def sites(self, keep: int, warnings: list[str]) -> Mapping[str, Weather]:
        """Every site, read on demand. The first ones are read now, so that mistakes show before any work."""
        sites, rows = LazyMapping(keys_of(self._parts), self, keep), 0
        for site in sites:
            sites[site]
            if (
                rows := rows + sum(part.grouped.rows.get(site, 0) for part in self._parts)
            ) > _CHECKED_AT_ONCE:
                break
        self._is_loading = False
        noted = [site for site, notes in self._notes.items() if notes]
        for site in noted[:_SITES_NAMED]:
            warnings += [f"{self._parts[0].source}: site {site!r}: {note}" for note in self._notes[site]]
        if others := noted[_SITES_NAMED:]:
            warnings.append(
                f"{self._parts[0].source}: values were also left out at sites {list_names(others)}"
            )
        return sites


def load_weather(parts: Sequence[TablePart], warnings: list[str]) -> Mapping[str, Observations]:
    return _SiteReader(parts, _observations).sites(64, warnings)


def load_weather_runs(parts: Sequence[TablePart], warnings: list[str]) -> Mapping[str, WeatherRuns]:
    largest = max((rows for part in parts for rows in part.grouped.rows.values()), default=1)
    return _SiteReader(parts, _runs).sites(min(max(16_000_000 // largest, 2), 64), warnings)
