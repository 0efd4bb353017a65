"""`gridbench forecast`: each arm's forecasts as frames, or as Parquet files."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import file_name, replacing
from gridbench.engine.core.tasks.executor import Progress
from gridbench.engine.evaluation.arm_set import Arms
from gridbench.engine.evaluation.export import Export, Origin
from gridbench.engine.evaluation.opening import labels_of, open_study
from gridbench.engine.jobs.streaming import ParquetStream
from gridbench.engine.readers.formats.labels import METADATA_KEY
from gridbench.engine.store.folder import Store

FORMAT = 1


def forecast(
    study: Any = ".",
    arms: Arms = "all",
    *,
    origin: Origin = None,
    weather_mode: str | None = None,
    store: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **tables: Any,
) -> dict[str, pl.DataFrame]:
    """Each arm's forecasts as a frame: `series_id, origin, time, q0.05, ...`, in the series' own unit.

    `study`, `arms`, `store` and `scheduler` are as for `score`. origin: "latest", a day or an instant; by
    default every origin of the backtest. Everything is held in memory; `export_forecasts` streams instead.
    """
    import warnings

    export = Export.of(open_study(study, weather_mode, tables), arms, origin, Store.at(store))
    frames: dict[str, list[pl.DataFrame]] = {name: [] for name in export.lineup.names}
    for name, frame in export.frames(jobs, scheduler, progress):
        frames[name].append(frame)
    for warning in export.warnings():
        warnings.warn(warning, stacklevel=2)
    return {name: pl.concat(parts, how="diagonal_relaxed") for name, parts in frames.items()}


@dataclass(frozen=True)
class Exported:
    paths: Mapping[str, Path]  # by arm
    rows: Mapping[str, int]
    origins: Mapping[str, tuple[datetime, datetime]]  # the first and the last
    labels: tuple[str, ...]
    warnings: tuple[str, ...]


def export_forecasts(
    study: Any = ".",
    arms: Arms = "all",
    *,
    out: str | PathLike[str],
    origin: Origin = None,
    weather_mode: str | None = None,
    store: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **tables: Any,
) -> Exported:
    """Write `out/forecasts/ARM.parquet` for each arm, a series at a time. The arguments are `forecast`'s."""
    opened = open_study(study, weather_mode, tables, out)
    export = Export.of(opened, arms, origin, Store.at(store, out))
    labels = labels_of(opened, export.lineup.files, export.lineup.models.values())
    paths = {name: Path(out) / "forecasts" / f"{file_name(name)}.parquet" for name in export.lineup.names}
    if export.lineup.files and opened.folder and opened.folder.resolve() == Path(out).resolve():
        source = next(iter(export.lineup.files.values())).source
        raise InputError(f"{source}: exporting it into its own study would replace it; choose another --out")
    about = json.dumps({"format": FORMAT, "version": version("gridbench"), "labels": labels})
    rows: dict[str, int] = {}
    spans: dict[str, tuple[datetime, datetime]] = {}
    with replacing(Path(out) / "forecasts") as staging, ExitStack() as open_files:
        streams = {
            name: open_files.enter_context(ParquetStream(staging / path.name, {METADATA_KEY: about}))
            for name, path in paths.items()
        }
        for name, frame in export.frames(jobs, scheduler, progress):
            streams[name].write(frame)
            first, last = frame["origin"][0], frame["origin"][-1]
            earlier = spans.get(name, (first, last))
            rows[name], spans[name] = (
                rows.get(name, 0) + len(frame),
                (min(first, earlier[0]), max(last, earlier[1])),
            )
    return Exported(paths, rows, spans, labels, export.warnings())
