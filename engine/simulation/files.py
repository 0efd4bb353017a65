"""A simulated fleet as a study folder, written one district at a time."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.labels import SIMULATED
from gridbench.engine.core.output import SIMULATION, STAMP, Output, to_json, write_csv
from gridbench.engine.core.tasks.executor import Progress
from gridbench.engine.readers.formats.labels import METADATA_KEY
from gridbench.engine.simulation.fleet import FleetSimulator, Simulation
from gridbench.engine.simulation.settings import FleetSettings, fleet_settings
from gridbench.engine.simulation.weather import forecast, observe
from gridbench.engine.study.model import WeatherRuns

MARKER = "simulated.json"
_FORMAT = 1
_CONFIG = "gridbench.toml"
_RUNS = "weather_forecasts.parquet"
_COVARIATES = "covariates.parquet"
_RUNS_AT_ONCE = 100  # in one row group; more take more memory
_REPEATING = {"series_id", "site_id", "run_time", "member", "temperature", "irradiance", "solar_capacity"}
_TABLES = {"power", "series", "weather", "weather_forecasts", "events", "links", "covariates"}
_FILES = (
    *(MARKER, _CONFIG, _RUNS, "power.parquet", "weather.parquet", "series.csv", "links.csv", "events.csv"),
    *("truth/flows.parquet", "truth/events.csv", "truth/faults.csv", "truth/generators.csv"),
    _COVARIATES,
)
_METADATA = {METADATA_KEY: json.dumps({"format": _FORMAT, "labels": [SIMULATED]})}  # a copy keeps its label


def simulate(
    folder: str | PathLike[str],
    settings: FleetSettings | None = None,
    *,
    progress: Progress | None = None,
    **changes: object,
) -> Path:
    """Write a simulated study, with what really happened in `truth/` beside it.

    Args:
        folder: Where to write. An earlier simulation there is replaced, unless it has been edited.
        settings: The fleet. The default is `FleetSettings()`.
        progress: Called with the number of series done and the number in all.
        **changes: Fields of `FleetSettings` to override, such as `series`, `years` and `seed`.

    Returns:
        The folder.

    Raises:
        InputError: A setting is wrong, or the folder holds another study or an edited file.
    """
    folder, settings = Path(folder), fleet_settings(settings, changes)
    output = Output(folder, SIMULATION, _FILES).check()
    for path in sorted(folder.iterdir()):  # a power.csv would be read together with our power.parquet
        if path.name.partition(".")[0].lower() in _TABLES and path.name not in _FILES:
            raise InputError(f"{path}: this is not from a simulation; simulate into an empty folder")
    fleet = FleetSimulator(settings)
    with output.replacing() as staging:
        (staging / "truth").mkdir()
        _write_weather(fleet, staging)
        _write_series(fleet, staging, progress)
        config = _config(settings)
        if price := fleet.covariates.get("price"):
            table = pl.DataFrame({"time": price.times, "price": price.values}).cast({"time": STAMP})
            table.write_parquet(staging / _COVARIATES)
            config += '\n[data.covariates]\nknown_ahead = ["price"]\n'
        (staging / _CONFIG).write_text(config, encoding="utf-8")
        marker = {"format": _FORMAT, "settings": settings.model_dump(mode="json"), "config": config}
        (staging / MARKER).write_text(to_json(marker), encoding="utf-8")
    return folder


def _config(settings: FleetSettings) -> str:
    study = settings.study
    return (
        "# A simulated fleet: its settings are in simulated.json, and what really happened is in truth/.\n"
        "[study]\n"
        f'timezone = "{study.timezone}"\n'
        f'holidays = "{study.holidays}"\n'
        f"first_origin = {study.first_origin}\n"
        f"last_origin = {study.last_origin}\n"
    )


@contextmanager
def _appending(path: Path) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yield a function that appends a frame to a Parquet file, on a thread, so that the caller can go on."""
    from pyarrow.parquet import ParquetWriter

    writers: list[ParquetWriter] = []
    pending: list[Future[None]] = []

    def write(frame: pl.DataFrame) -> None:
        table = frame.to_arrow()
        if not writers:
            stamps = [name for name in frame.columns if name == "time"]
            repeating = [name for name in frame.columns if name in _REPEATING]
            encoding = dict.fromkeys(stamps, "DELTA_BINARY_PACKED")
            options = {"use_dictionary": repeating, "column_encoding": encoding, "store_schema": False}
            writers.append(ParquetWriter(path, table.schema, write_statistics=frame.columns[:2], **options))
            writers[0].add_key_value_metadata(_METADATA)
        writers[0].write_table(table)

    def append(frame: pl.DataFrame) -> None:
        if len(pending) > 1:
            pending.pop(0).result()
        pending.append(thread.submit(write, frame))

    try:
        with ThreadPoolExecutor(1) as thread:
            yield append
            for future in pending:
                future.result()
    finally:
        for writer in writers:
            writer.close()


def _frame(key: str, name: str, columns: dict[str, np.ndarray]) -> pl.DataFrame:
    frame = pl.DataFrame(columns, nan_to_null=True).cast({pl.Int64: STAMP})
    return frame.select(pl.lit(name, pl.Enum([name])).alias(key), pl.all())


def _write_weather(fleet: FleetSimulator, folder: Path) -> None:
    with _appending(folder / "weather.parquet") as observed, _appending(folder / _RUNS) as archive:
        for name, site in fleet.sites.items():
            seen = observe(site, fleet.settings)
            observed(_frame("site_id", name, {"time": seen.times, **seen.columns}))
            if fleet.settings.runs:
                for columns in _in_rows(forecast(site, fleet.settings)):
                    archive(_frame("site_id", name, columns))


def _in_rows(runs: WeatherRuns) -> Iterator[dict[str, np.ndarray]]:
    _, leads, members = runs.columns["temperature"].shape
    for first in range(0, len(runs.run_times), _RUNS_AT_ONCE):
        run_times = runs.run_times[first : first + _RUNS_AT_ONCE]
        yield {
            "run_time": run_times.repeat(leads * members),
            "time": (run_times[:, None] + runs.leads).repeat(members),
            "member": np.tile(np.arange(members, dtype=np.int32), len(run_times) * leads),
            **{name: values[first : first + _RUNS_AT_ONCE].ravel() for name, values in runs.columns.items()},
        }


def _write_series(fleet: FleetSimulator, folder: Path, progress: Progress | None) -> None:
    times = fleet.settings.grid.times(*fleet.settings.span)
    tables: dict[str, list[pl.DataFrame]] = {}
    done = 0
    with _appending(folder / "power.parquet") as power, _appending(folder / "truth/flows.parquet") as flows:
        for district in fleet.districts:
            part = fleet.simulate(district)
            for name, readings in part.study.readings.items():
                power(_frame("series_id", name, {"time": times, "power": readings.power}).drop_nulls())
                normal_power = part.clean.readings[name].power.astype(np.float32)
                flows(
                    _frame(
                        "series_id",
                        name,
                        {"time": times, "normal_power": normal_power, **vars(part.truth[name])},
                    )
                )
            for name, table in _small_tables(part).items():
                tables.setdefault(name, []).append(table)
            done += len(district.meters)
            if progress:
                progress(done, fleet.settings.series)
    for name, parts in tables.items():
        write_csv(pl.concat(parts, how="vertical_relaxed"), folder / name)


def _small_tables(part: Simulation) -> dict[str, pl.DataFrame]:
    meters = pl.DataFrame([asdict(meter) for meter in part.study.meters.values()])
    text = pl.String
    event: dict[str, Any] = {"series_id": text, "start": STAMP, "end": STAMP, "moved_power": pl.Float64}
    fault: dict[str, Any] = {"kind": text, "series_id": text, "start": STAMP, "end": STAMP}
    fault |= {"size": pl.Float64, "neighbour_id": text}
    return {
        "series.csv": meters.rename({"id": "series_id"}).drop("capacity", "^.*limit.*$", "technology"),
        "links.csv": pl.DataFrame(part.study.links, {"series_id": text, "neighbour_id": text}, orient="row"),
        "events.csv": pl.DataFrame(map(vars, part.study.events), event).sort("series_id", "start"),
        "truth/events.csv": pl.DataFrame(map(vars, part.events), event).sort("series_id", "start"),
        "truth/faults.csv": pl.DataFrame(map(vars, part.faults), fault),
        "truth/generators.csv": pl.DataFrame(
            list(part.carriers.items()), {"series_id": text, "carried_by": text}, orient="row"
        ),
    }
