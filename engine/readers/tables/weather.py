"""Observed weather and archives of weather runs, in °C and W/m², checked for plausibility."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Generic, TypeVar
from warnings import warn

import numpy as np

from gridbench.engine.core.clock import HOUR
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.wording import counted
from gridbench.engine.readers import limits
from gridbench.engine.readers.grouping.partitions import Piece, join_column
from gridbench.engine.readers.grouping.table_parts import TablePart, keys_of
from gridbench.engine.readers.indexing import ranks, scatter
from gridbench.engine.readers.tables.lazy_mapping import LazyMapping
from gridbench.engine.readers.tables.spacing import show_stamp, usual_step
from gridbench.engine.readers.tables.strays import YEAR, describe_strays, stray_stamps
from gridbench.engine.readers.tables.wild_weather import POSSIBLE, impossible, missing_codes, wrong_unit
from gridbench.engine.readers.wording import list_names
from gridbench.engine.study.model import Observations, WeatherRuns

Weather = TypeVar("Weather")
_SITES_NAMED = 5  # that get warnings of their own
_KEYS = ("time", "run_time", "member")
_LONGEST_LEAD = YEAR  # A row further than this from its run has a wrong stamp.
_CHECKED_AT_ONCE = 2_000_000  # rows; later sites of a larger table are checked as they are read


def _measures(pieces: list[Piece]) -> list[str]:
    return sorted({name for piece in pieces for name in piece if name not in _KEYS})


def _converted(part: TablePart, name: str, values: np.ndarray, hours: float | np.ndarray) -> np.ndarray:
    if (unit := part.description.settings.conversion(name) if name in POSSIBLE else None) is not None:
        values = (values.astype(np.float64) * unit.scale + unit.offset) / (hours if unit.per_hour else 1)
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, copy=False)
    return np.where(np.isinf(values), np.float32(np.nan), values) if np.isinf(values).any() else values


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
        for name in _measures(pieces) if len(stamps) else ():
            given = _converted(
                part, name, _without_codes(join_column(pieces, name)[rows], wild[name]), step / HOUR
            )
            values = np.full(len(stamps), np.nan, np.float32)
            scatter(
                values, places, given, partial(_key, f"{part.source}: {name} of site {site!r}", times, None)
            )
            _drop_impossible(part, site, name, values, wild[name])
            late = step if name == "irradiance" and settings.stamps == "start" else 0
            found.setdefault(name, []).append((stamps + late, values))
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
        if name == "temperature" or not np.isnan(column).all():
            columns[name] = column
    return Observations(stamps, usual_step(stamps) or HOUR, columns)


def _key(name: str, times: np.ndarray, run_times: np.ndarray | None, row: int) -> str:
    run = "" if run_times is None else f" in the run of {show_stamp(run_times[row])}"
    return f"{name} at {show_stamp(times[row])}{run}"


def _runs(parts: Sequence[TablePart], site: str, notes: list[str]) -> WeatherRuns:
    parts = [part for part in parts if site in part.grouped.rows]
    part, settings = parts[0], parts[0].description.settings
    for other in parts[1:]:
        if any(
            getattr(other.description.settings, key) != getattr(settings, key)
            for key in ("unit", "stamps", "shift")
        ):
            raise InputError(
                f"{part.source} and {other.source} both hold runs for site {site!r}, with "
                "different unit, stamps "
                "or shift; convert one of them"
            )
    pieces = [piece for each in parts for piece in each.grouped.pieces(site)]
    made, times = join_column(pieces, "run_time"), join_column(pieces, "time") + settings.shift_of(site)
    (run_times, cells), (leads, lead) = ranks(made), ranks(times - made)
    rows: slice | np.ndarray = slice(None)
    stray_runs, stray_leads = stray_stamps(run_times), np.abs(leads) > _LONGEST_LEAD
    if stray_runs is not None or stray_leads.any():
        stray = stray_leads[lead] | (False if stray_runs is None else stray_runs[cells])
        if not stray.all():
            far = np.where(np.abs(made - np.median(made)) > np.abs(times - np.median(made)), made, times)
            notes.append(describe_strays(far[stray]))
            rows = ~stray
            made, times = made[rows], times[rows]
            (run_times, cells), (leads, lead) = ranks(made), ranks(times - made)
    members, member = ranks(join_column(pieces, "member", 0)[rows])
    name, shape = f"{part.source}: site {site!r}", (len(run_times), len(leads), len(members))
    limits.check_limit(name, len(members), limits.MEMBERS, "members", "keep fewer")
    remedy = "check run_time, or keep fewer runs"
    limits.check_limit(name, shape[0] * shape[1] * shape[2], limits.CELLS, "runs × leads × members", remedy)
    cells = (cells * shape[1] + lead) * shape[2] + member
    del lead, member
    first = int(np.searchsorted(leads, 0))  # a run may hold hours from before it began
    if first == len(leads):
        raise InputError(f"{name}: every time is before its run_time; check that the columns are not swapped")
    columns = {}
    wild: dict[str, list[np.ndarray]] = defaultdict(list)
    for measure in _measures(pieces):
        given = _without_codes(join_column(pieces, measure)[rows], wild[measure])
        values = np.full(shape, np.nan, given.dtype)
        scatter(values.reshape(-1), cells, given, partial(_key, f"{name}: {measure}", times, made))
        values = _run_measure(part, measure, values[:, first:], leads[first:])
        _drop_impossible(part, site, measure, values, wild[measure])
        if measure == "temperature" or not np.isnan(values).all():
            columns[measure] = np.ascontiguousarray(values)
    notes += _describe_wild(wild)
    return WeatherRuns(run_times, leads[first:], columns)


def _run_measure(part: TablePart, name: str, values: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """Convert one (run, lead, member) column to gridbench's unit and stamps."""
    settings = part.description.settings
    if name == "irradiance":
        if settings.stamps == "start":
            values = np.concatenate([np.full_like(values[:, :1], np.nan), values[:, :-1]], axis=1)
        if (unit := settings.conversion(name)) and unit.running:
            values = np.diff(np.where((leads == 0)[:, None], 0, values), axis=1, prepend=0)
    hours = np.diff(leads, prepend=0) / HOUR
    return _converted(part, name, values, np.where(hours > 0, hours, np.nan)[:, None])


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
