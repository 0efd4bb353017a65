"""Observed weather and archives of weather runs, in °C and W/m², checked for plausibility."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from gridbench.engine.core.clock import HOUR
from gridbench.engine.core.errors import InputError
from gridbench.engine.readers import limits
from gridbench.engine.readers.grouping.keys import place, ranks
from gridbench.engine.readers.grouping.partitions import Piece, joined
from gridbench.engine.readers.grouping.parts import Loaded, TablePart, keys_of
from gridbench.engine.readers.tables.spacing import show_stamp, usual_step
from gridbench.engine.study.model import Observations, WeatherRuns

_KEYS = ("time", "run_time", "member")
_PLAUSIBLE = {
    "temperature": (-90, 57, "°C", 'unit = "K" or unit = "F"'),
    "irradiance": (-100, 1600, "W/m²", 'unit = "J/m2" (or "J/m2 since run")'),
}
_HOTTEST_MEAN = 41  # °C; a cool climate in °F stays under the limit above, but not under this
_CHECKED_AT_ONCE = 2_000_000  # rows; later sites of a larger table are checked as they are read


def _measures(pieces: list[Piece]) -> list[str]:
    return sorted({name for piece in pieces for name in piece if name not in _KEYS})


def _converted(part: TablePart, name: str, values: np.ndarray, hours: float | np.ndarray) -> np.ndarray:
    if (unit := part.description.settings.conversion(name) if name in _PLAUSIBLE else None) is not None:
        values = (values.astype(np.float64) * unit.scale + unit.offset) / (hours if unit.per_hour else 1)
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, copy=False)
    return np.where(np.isinf(values), np.float32(np.nan), values) if np.isinf(values).any() else values


def _check_plausible(part: TablePart, site: str, name: str, values: np.ndarray, times: np.ndarray) -> None:
    """`times` broadcasts against `values`."""
    if name not in _PLAUSIBLE:
        return
    low, high, unit, setting = _PLAUSIBLE[name]
    start, remedy = f"{part.source}: site {site!r}: {name}", part.description.remedy(setting)
    if (wrong := (values < low) | (values > high)).any():
        at = np.unravel_index(wrong.argmax(), values.shape)
        raise InputError(
            f"{start} of {values[at]:g} at "
            f"{show_stamp(np.broadcast_to(times, values.shape)[at])} is implausible "
            f"in {unit}; {remedy}, or missing = [{values[at]:g}] if it stands for no value"
        )
    sample = values.ravel()[:: max(values.size // 10007, 1)]
    if name == "temperature" and len(sample := sample[~np.isnan(sample)]) and sample.mean() > _HOTTEST_MEAN:
        raise InputError(f"{start} averages {sample.mean():.0f}, which is implausible in °C; {remedy}")


def _observations(parts: Sequence[TablePart], site: str) -> Observations:
    found: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
    parts = [part for part in parts if site in part.grouped.rows]
    for part in parts:
        pieces, settings = part.grouped.pieces(site), part.description.settings
        times = joined(pieces, "time") + settings.shift_of(site)
        step = usual_step(ranks(times)[0]) or HOUR
        for name in _measures(pieces):
            values = _converted(part, name, joined(pieces, name), step / HOUR)
            _check_plausible(part, site, name, values, times)
            late = step if name == "irradiance" and settings.stamps == "start" else 0
            found.setdefault(name, []).append((times + late, values))
    stamps = ranks(np.concatenate([times for given in found.values() for times, _ in given]))[0]
    columns = {}
    for name, given in found.items():
        times, values = (np.concatenate(each) for each in zip(*given, strict=True))
        column = np.full(len(stamps), np.nan, np.float32)
        key = partial(_key, f"{parts[0].source}: {name} of site {site!r}", times, None)
        place(column, np.searchsorted(stamps, times), values, key)
        if name == "temperature" or not np.isnan(column).all():
            columns[name] = column
    return Observations(stamps, usual_step(stamps) or HOUR, columns)


def _key(name: str, times: np.ndarray, run_times: np.ndarray | None, row: int) -> str:
    run = "" if run_times is None else f" in the run of {show_stamp(run_times[row])}"
    return f"{name} at {show_stamp(times[row])}{run}"


def _runs(parts: Sequence[TablePart], site: str) -> WeatherRuns:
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
    made, times = joined(pieces, "run_time"), joined(pieces, "time") + settings.shift_of(site)
    (run_times, cells), (leads, lead) = ranks(made), ranks(times - made)
    members, member = ranks(joined(pieces, "member", 0))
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
    for measure in _measures(pieces):
        given = joined(pieces, measure)
        values = np.full(shape, np.nan, given.dtype)
        place(values.reshape(-1), cells, given, partial(_key, f"{name}: {measure}", times, made))
        values = _run_measure(part, measure, values[:, first:], leads[first:])
        _check_plausible(part, site, measure, values, (run_times[:, None] + leads[first:])[:, :, None])
        if measure == "temperature" or not np.isnan(values).all():
            columns[measure] = np.ascontiguousarray(values)
    return WeatherRuns(run_times, leads[first:], columns)


def _run_measure(part: TablePart, name: str, values: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """values: (run, lead, member)."""
    settings = part.description.settings
    if name == "irradiance":
        if settings.stamps == "start":
            values = np.concatenate([np.full_like(values[:, :1], np.nan), values[:, :-1]], axis=1)
        if (unit := settings.conversion(name)) and unit.running:
            values = np.diff(np.where((leads == 0)[:, None], 0, values), axis=1, prepend=0)
    hours = np.diff(leads, prepend=0) / HOUR
    return _converted(part, name, values, np.where(hours > 0, hours, np.nan)[:, None])


def _checked(parts: Sequence[TablePart], sites: Loaded) -> Loaded:
    rows = 0
    for site in sites:
        sites[site]
        if (rows := rows + sum(part.grouped.rows.get(site, 0) for part in parts)) > _CHECKED_AT_ONCE:
            break
    return sites


def load_weather(parts: Sequence[TablePart]) -> Mapping[str, Observations]:
    return _checked(parts, Loaded(keys_of(parts), partial(_observations, parts), 64))


def load_weather_runs(parts: Sequence[TablePart]) -> Mapping[str, WeatherRuns]:
    largest = max((rows for part in parts for rows in part.grouped.rows.values()), default=1)
    keep = min(max(16_000_000 // largest, 2), 64)
    return _checked(parts, Loaded(keys_of(parts), partial(_runs, parts), keep))
