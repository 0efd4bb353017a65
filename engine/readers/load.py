"""From a folder, or from frames, to a validated study."""

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.labels import SIMULATED
from gridbench.engine.core.output import Folder
from gridbench.engine.core.settings import parse, show_duration
from gridbench.engine.readers.formats.files import (
    HUB_FORECASTS,
    arm_name,
    entries,
    files_under,
    find_files,
    forecast_entries,
    open_sheet,
    stem,
)
from gridbench.engine.readers.formats.hashing import TableHashes, content_files
from gridbench.engine.readers.formats.labels import carried_labels
from gridbench.engine.readers.formats.sheets import Sheet, TableLike, frame_sheet, in_parallel
from gridbench.engine.readers.grouping.scratch import ScratchSpace
from gridbench.engine.readers.grouping.table_parts import TablePart, check_named_ids, group_rows, keys_of
from gridbench.engine.readers.layouts.detection import (
    column_warnings,
    convention_warnings,
    known_headers,
    map_sheets,
)
from gridbench.engine.readers.parsing.column_mapping import ColumnMapping
from gridbench.engine.readers.settings import SETTINGS_FILE, TABLE_NAMES, DataSection, TableDescription
from gridbench.engine.readers.tables import fleet
from gridbench.engine.readers.tables.amounts import SeriesSize
from gridbench.engine.readers.tables.covariates import load_covariates
from gridbench.engine.readers.tables.forecasts import ForecastTable, name_arms
from gridbench.engine.readers.tables.power import SeriesOutline, choose_step, load_readings, outline_power
from gridbench.engine.readers.tables.weather import load_weather, load_weather_runs
from gridbench.engine.readers.tables.weather_sites import place_series, take_grids
from gridbench.engine.readers.wording import list_names
from gridbench.engine.store.folder import Store
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import SUBSTATION_KINDS, Meter
from gridbench.engine.study.settings import Config

Sheets = dict[str, list[tuple[Sheet, TableDescription]]]  # by table; an arm's table is "forecasts/ARM"
_SIMULATION_MARKER = "simulated.json"
_ARM = "forecasts/"
_PLAIN_TABLES = [name for name in TABLE_NAMES if name != "forecasts"]


def read_config(folder: Folder) -> Config:
    """Read a folder's `gridbench.toml`, or return the defaults if it has none."""
    path = Path(folder) / SETTINGS_FILE
    try:
        given = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{SETTINGS_FILE}: {error}; it must be TOML, saved as UTF-8") from None
    return parse(Config, given, SETTINGS_FILE)


def load_study(
    folder: Folder,
    *,
    scratch: Folder | None = None,
    config: Config | None = None,
    forecasts: bool = True,
    store: Folder | None = None,
) -> Study:
    """Read and validate a study's folder, which is never written to.

    Args:
        folder: Holds the `power` table, any other tables, and an optional `gridbench.toml`.
        scratch: Where to regroup large tables that are not grouped by series. The default is the
            system's temporary folder. The files are removed with the study.
        config: Settings to use in place of `gridbench.toml`.
        forecasts: Whether to read the files of forecasts.
        store: A folder of stored work, as for `score`. Files that it knows are read only if they are needed.

    Returns:
        The study. Its `warnings` name whatever was left out or assumed.

    Raises:
        InputError: A table or setting is wrong or ambiguous. The message names the remedy.
    """
    folder = Path(folder)
    if not os.path.isdir(folder):  # noqa: PTH112 (pathlib raises on an overlong name)
        raise InputError(f"{folder}: is not a folder; name the folder that holds the study's power table")
    folder, config = folder.absolute(), config or read_config(folder)
    described, wanted = _tables(folder, config, forecasts)
    sheets: Sheets = {}
    for name, descriptions in wanted.items():
        sheets[name] = [
            (open_sheet(path, folder, description, known_headers(description)), description)
            for description in descriptions
            for path in find_files(folder, description)
        ]
        if not sheets[name] and (name == "power" or described.describes(name) or name.startswith(_ARM)):
            remedy = descriptions[0].remedy('path = "FILE"')
            raise InputError(
                f"{folder}: has no {name}.csv, {name}.parquet or {name}/ folder of tables; add "
                f"one, or {remedy}"
                + ("" if (folder / SETTINGS_FILE).exists() else " (`gridbench init` drafts it)")
            )
    homes = {folder, *(sheet.path.parent for sheet, _ in sheets["power"] if sheet.path)}
    simulated = any((home / _SIMULATION_MARKER).is_file() for home in homes)
    study = _assemble(config, described, sheets, scratch, simulated, Store.at(store))
    empty_folders = [name for name in _PLAIN_TABLES if not sheets[name] and (folder / name).is_dir()]
    warnings = (
        *study.warnings,
        *(f"{name}/: holds no tables, so the study has no {name}" for name in empty_folders),
    )
    return replace(study, folder=folder, warnings=warnings)


def input_files(folder: Path) -> list[Path]:
    """Every file that `load_study` would read, found without opening a table."""
    folder = folder.absolute()
    _, wanted = _tables(folder, read_config(folder), forecasts=True)
    tables = [path for each in wanted.values() for one in each for path in find_files(folder, one)]
    plain = [path for path in (folder / SETTINGS_FILE, folder / _SIMULATION_MARKER) if path.is_file()]
    return plain + [file for path in tables for file in content_files(path)]


def _tables(
    folder: Path, config: Config, forecasts: bool
) -> tuple[DataSection, dict[str, list[TableDescription]]]:
    found = tuple(dict.fromkeys(stem(path) for path in forecast_entries(folder) if files_under(path)))
    described = DataSection(config.data, found)
    wanted = {name: described.of_table(name) for name in _PLAIN_TABLES}
    return described, wanted | (_arm_tables(folder, described, found) if forecasts else {})


def _arm_tables(
    folder: Path, described: DataSection, found: Sequence[str]
) -> dict[str, list[TableDescription]]:
    """Describe each arm's table: first the arms in the settings, then every other file of forecasts."""
    tables = {_ARM + arm: described.of_arm(arm) for arm in described.arms}
    claimed = {path for each in tables.values() for one in each for path in find_files(folder, one)}
    (shared,) = described.of_table("forecasts")
    if shared.settings.path is None:
        loose = [path for path in entries(folder) if stem(path).lower() == "forecasts" and path.is_file()]
        paths = [path for path in forecast_entries(folder) if stem(path) in found] + loose
        if not paths and not tables:
            paths = [path for path in entries(folder / HUB_FORECASTS) if path.is_dir() and files_under(path)]
    else:
        paths = find_files(folder, shared)
    for path in paths:
        if not claimed.intersection(files_under(path)):
            settings = shared.settings.model_copy(update={"path": (str(path),)})
            arm = arm_name(path) if shared.settings.path else stem(path)
            tables.setdefault(_ARM + arm, []).append(TableDescription("forecasts", settings, arm))
    return tables


class StudyTables(TypedDict, total=False):
    """The keywords of `study_from_frames`, which every job also takes beside a frame of readings."""

    series: TableLike | None
    weather: TableLike | None
    weather_forecasts: TableLike | None
    events: TableLike | None
    links: TableLike | None
    covariates: TableLike | None
    forecasts: Mapping[str, TableLike] | None
    settings: Config | Mapping[str, Any] | None
    scratch: Folder | None
    simulated: bool


def study_from_frames(
    power: TableLike,
    *,
    series: TableLike | None = None,
    weather: TableLike | None = None,
    weather_forecasts: TableLike | None = None,
    events: TableLike | None = None,
    links: TableLike | None = None,
    covariates: TableLike | None = None,
    forecasts: Mapping[str, TableLike] | None = None,
    settings: Config | Mapping[str, Any] | None = None,
    scratch: Folder | None = None,
    simulated: bool = False,
) -> Study:
    """Build a study from polars, pandas or Arrow tables, in any layout that a file may have.

    Args:
        power: The readings: `series_id, time, power`.
        series, weather, weather_forecasts, events, links, covariates: The optional tables of those names.
        forecasts: A table of forecasts for each arm, by the arm's name.
        settings: What `gridbench.toml` would hold, as in `{"study": {...}, "data": {...}}`.
        scratch: Where to regroup large tables. The default is the system's temporary folder.
        simulated: Whether to label every result "simulated data".

    Returns:
        The study. Its `warnings` name whatever was left out or assumed.

    Raises:
        InputError: A table or setting is wrong or ambiguous. The message names the remedy.
    """
    config = settings if isinstance(settings, Config) else parse(Config, dict(settings or {}), "settings")
    if forecasts is not None and not isinstance(forecasts, Mapping):
        raise InputError('forecasts: pass a table for each arm, as in forecasts={"mine": table}')
    described = DataSection(config.data, tuple(forecasts or ()))
    given = power, series, weather, weather_forecasts, events, links, covariates
    frames = dict(zip(_PLAIN_TABLES, given, strict=True))
    sheets: Sheets = {
        name: [] if frame is None else [(frame_sheet(name, frame), described.of_table(name)[0])]
        for name, frame in frames.items()
    }
    for arm, frame in (forecasts or {}).items():
        sheets[_ARM + arm] = [(frame_sheet(_ARM + arm, frame), described.of_arm(arm)[0])]
    try:
        return _assemble(config, described, sheets, scratch, simulated)
    except InputError as error:
        how = 'in settings=, where [data.power] is {"data": {"power": {...}}}'
        raise InputError(str(error).replace(f"in {SETTINGS_FILE}", how, 1)) from None


def _assemble(
    config: Config,
    described: DataSection,
    sheets: Sheets,
    scratch: Folder | None,
    simulated: bool,
    store: Store | None = None,
) -> Study:
    simulated = simulated or any(SIMULATED in carried_labels(sheet) for sheet, _ in sheets["power"][:1])
    mappings = {name: map_sheets(each) for name, each in sheets.items()}
    space, grids = ScratchSpace(None if scratch is None else Path(scratch)), take_grids(mappings)
    parts = _group_all(mappings, space, store)
    # A vendor's failed delivery must not cost the other arms their results.
    empty = {
        name.removeprefix(_ARM): sheets[name][0][0].name
        for name, each in parts.items()
        if name.startswith(_ARM) and not any(part.grouped.rows for part in each)
    }
    for arm in empty:
        del sheets[_ARM + arm], mappings[_ARM + arm], parts[_ARM + arm]
    for name, each in parts.items():
        if (
            not any(part.grouped.rows for part in each)
            and (name == "power" or sheets[name])
            and name not in grids
        ):
            source = sheets[name][0][0].name if sheets[name] else name
            raise InputError(f"{source}: has no rows with values; export it again, or remove it")
        check_named_ids(each)
    warnings = [*_empty_tables(sheets, simulated), *convention_warnings(mappings), *column_warnings(mappings)]
    warnings += [f"{file}: has no rows with values, so {arm} is left out" for arm, file in empty.items()]
    forecasts = name_arms(
        {name.removeprefix(_ARM): each for name, each in parts.items() if name.startswith(_ARM)}
    )
    outlines = outline_power(parts["power"], warnings)
    if not outlines:
        raise InputError(f"{parts['power'][0].source}: has no finite readings; export it again")
    sizes = {each.id: each.size for each in outlines}
    meters = fleet.unify_sites(_meters(mappings, outlines, sizes, warnings), parts, warnings)
    meters = place_series(meters, parts, grids, space, warnings)
    weather, runs = (
        load_weather(parts["weather"], warnings),
        load_weather_runs(parts["weather_forecasts"], warnings),
    )
    power = parts["power"][0].description
    forecasts = {name: replace(arm, power=power, sizes=sizes) for name, arm in forecasts.items()}
    step = config.study.step or choose_step(outlines, partial(_forecast_step, forecasts))
    if config.study.step is None and (finer := {each.id for each in outlines if (each.step or step) < step}):
        warnings.append(
            f"series {list_names(finer)}: averaged to a step of {show_duration(step)}; [study] "
            "step chooses another"
        )
    substations = frozenset(key for key, meter in meters.items() if meter.kind in SUBSTATION_KINDS)
    faulty_zeros = substations if config.study.zeros == "fault" else frozenset()
    _check_forecast_ids(forecasts, meters)
    named = set(keys_of(parts["power"])).union(*(mapping.named_series for mapping in mappings["power"]))
    if blank := sorted(named - meters.keys()):
        warnings.append(f"series {list_names(blank)}: left out, because every reading is blank")
    if unknown := {key for each in config.study.exclude for key in each.series or ()} - named:
        warnings.append(
            f"study.exclude: names {list_names(unknown)}, which have no readings; correct or remove them"
        )
    corrections = described.corrections
    covariates = load_covariates(mappings["covariates"], meters, space, warnings)
    events = fleet.read_events(mappings["events"], sizes, warnings)
    links = fleet.read_links(mappings["links"], sizes, warnings)
    # A sheet's own warnings arise as its rows are read, so they are gathered last.
    warnings += [warning for each in mappings.values() for mapping in each for warning in mapping.warnings]
    hashed = {name: [sheet for sheet, _ in each] for name, each in sheets.items() if each}
    return Study(
        config,
        meters,
        load_readings(parts["power"], outlines, step, faulty_zeros, corrections),
        weather,
        runs,
        events,
        links,
        forecasts,
        empty_forecasts=empty,
        input_hashes=_hashes(hashed, store),
        warnings=tuple(dict.fromkeys(warnings)),
        simulated=simulated,
        corrections=corrections,
        blank_series=tuple(blank),
        covariates=covariates,
        registers={
            each.id: bool(each.unit and each.unit.per_hour) for each in outlines if each.seems_a_register
        },
    )


def _empty_tables(sheets: Sheets, simulated: bool) -> Iterator[str]:
    """Refuse a table that is empty, and warn of empty files in a table that has others.

    Headers with no rows are a true account of a network with no events or links, so they draw only a warning.
    """
    for name, each in sheets.items():
        empty = [sheet for sheet, _ in each if not (sheet.gave_rows or sheet.has_rows())]
        if len(empty) < len(each):
            if empty:
                yield f"{name}: found no rows in {list_names([sheet.name for sheet in empty])}"
        elif empty and name in ("events", "links") and all(sheet.schema for sheet in empty):
            if not simulated:
                yield f"{empty[0].name}: has no rows, so the study has no {name}"
        elif empty and (name in ("events", "links") or not any(sheet.schema for sheet in empty)):
            raise InputError(f"{empty[0].name}: has no rows with values; export it again, or remove it")


def _group_all(
    mappings: Mapping[str, list[ColumnMapping]], scratch: ScratchSpace, store: Store | None
) -> dict[str, list[TablePart]]:
    names = [name for name in mappings if name not in ("series", "events", "links", "covariates")]
    return in_parallel(lambda name: group_rows(mappings[name], scratch, store), names)


def _hashes(tables: Mapping[str, list[Sheet]], store: Store | None) -> Mapping[str, str]:
    """Files are hashed when a run records them. Frames are hashed now, so that the study can let them go."""
    hashes = TableHashes(tables, store)
    return dict(hashes) if any(sheet.path is None for each in tables.values() for sheet in each) else hashes


def _meters(
    mappings: Mapping[str, list[ColumnMapping]],
    outlines: Sequence[SeriesOutline],
    sizes: Mapping[str, SeriesSize],
    warnings: list[str],
) -> dict[str, Meter]:
    listed, unit_stated = fleet.read_meters(mappings["series"], mappings["power"], sizes, warnings)
    meters = {key: listed.get(key, Meter(key)) for key in sorted({each.id for each in outlines})}
    for each in outlines:
        if each.unit and each.unit.apparent and each.id not in unit_stated:
            meters[each.id] = replace(meters[each.id], unit="MVA")
    if mappings["series"]:
        source = mappings["series"][0].sheet.name
        if listed and not listed.keys() & meters.keys():
            raise InputError(
                f"{source}: lists {list_names(listed)}, but the readings are of {list_names(meters)}; "
                "make the ids agree"
            )
        if unlisted := meters.keys() - listed.keys():
            warnings.append(f"{source}: does not list {list_names(unlisted)}, so they have no kind or place")
        if unread := listed.keys() - meters.keys() - {meter.parent_id for meter in listed.values()}:
            warnings.append(f"{source}: lists {list_names(unread)}, which have no readings")
        if orphans := {m.parent_id for m in meters.values() if m.parent_id} - listed.keys() - meters.keys():
            warnings.append(
                f"{source}: parent_id names {list_names(orphans)}, which are neither listed nor metered"
            )
    return meters


def _forecast_step(forecasts: Mapping[str, ForecastTable]) -> int | None:
    return min((step for arm in forecasts.values() if (step := arm.step())), default=None)


def _check_forecast_ids(forecasts: Mapping[str, ForecastTable], meters: Mapping[str, Meter]) -> None:
    for arm in forecasts.values():
        if not any(key in meters for key in arm.series_rows):
            remedy = arm.parts[0].description.remedy('series_id = "ID"')
            raise InputError(
                f"{arm.source}: forecasts {list_names(arm.series_rows)}, but the readings are of "
                f"{list_names(meters)}; make the ids agree, or for a file of one series {remedy}"
            )
