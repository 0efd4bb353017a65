"""`gridbench forecast`: each arm's forecasts as frames, or as Parquet files."""

import json
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Unpack

import polars as pl

from gridbench.engine.core.clock import to_datetime
from gridbench.engine.core.labels import SIMULATED
from gridbench.engine.core.output import Folder, csv_text, file_name, labelled, write_csv
from gridbench.engine.core.tasks.executor import Progress
from gridbench.engine.evaluation.arm_set import Arms
from gridbench.engine.evaluation.export import Export, Origin
from gridbench.engine.evaluation.opening import StudySource, labels_of, open_study
from gridbench.engine.evaluation.outlook.tables import DAILY_PEAKS, GROUP_SUMS, WATCH_LIST, BuyingLevels
from gridbench.engine.evaluation.record import last_record
from gridbench.engine.jobs.outputs import study_output
from gridbench.engine.jobs.streaming import ParquetStream
from gridbench.engine.readers.formats.labels import LABELS_COLUMN, METADATA_KEY
from gridbench.engine.readers.load import StudyTables
from gridbench.engine.store.folder import Store
from gridbench.engine.study.freshness import StaleInput

FORMAT = 1


def forecast(
    study: StudySource = ".",
    arms: Arms = "all",
    *,
    origin: Origin = None,
    series_ids: str | Sequence[str] | None = None,
    with_actuals: bool = False,
    paths: int | None = None,
    parts: bool = False,
    weather_mode: str | None = None,
    store: Folder | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **tables: Unpack[StudyTables],
) -> dict[str, pl.DataFrame]:
    """Forecast with each arm, in memory. For a large fleet, use `export_forecasts`.

    Stale inputs, and series that an arm could not forecast, are reported through `warnings.warn`.

    Args:
        study: A study's folder, a `Study`, or a frame of readings.
        arms: Names, as for `--arms`. A mapping such as `{"mine": model}` brings models of your own.
        origin: "latest", a UTC day or an instant. The default is every origin of the backtest.
        series_ids: The ids or groups to forecast. The default is all.
        with_actuals: Whether to add each row's `actual`, and its `loss`, whose mean is `score_own`.
        paths: How many joint paths to draw. They replace the quantiles, as `member` and `value`.
        parts: Whether to add a substation's `demand`, `solar` and `wind`, with generation positive.
        weather_mode: "forecast" or "hindsight", in place of the study's setting.
        store: A folder that keeps fits for later runs. By default none are kept.
        scheduler: The address of a Dask scheduler on which to run the series.
        jobs: How many cores to use. The default is all.
        progress: Called with the number of series done and the number in all.
        **tables: Beside a frame of readings, the other arguments of `study_from_frames`.

    Returns:
        By arm, a frame of `series_id, origin, time, q0.01, ...` in the series' own unit. A forecast that
        used hindsight also has a `labels` column, which marks any results that it is later scored in.

    Raises:
        InputError: The study or an argument is wrong, or no arm has any forecast.
    """
    export = Export.of(
        open_study(study, weather_mode, tables),
        arms,
        origin,
        Store.at(store),
        series_ids,
        with_actuals,
        paths,
        parts,
    )
    pieces: dict[str, list[pl.DataFrame]] = {name: [] for name in export.arm_set.names}
    for name, frame in export.frames(jobs, scheduler, progress):
        pieces[name].append(frame)
    for warning in export.warnings():
        warnings.warn(warning, stacklevel=2)
    frames = {name: pl.concat(own, how="diagonal_relaxed") for name, own in pieces.items() if own}
    for name, frame in frames.items():
        if set(labels := export.labels(name)) - {SIMULATED}:
            text = "; ".join(labels)
            frames[name] = frame.with_columns(pl.lit(text, pl.Enum([text])).alias(LABELS_COLUMN))
    return frames


@dataclass(frozen=True)
class Exported:
    """What `export_forecasts` wrote. The mappings are by arm."""

    paths: Mapping[str, Path]
    rows: Mapping[str, int]
    origins: Mapping[str, tuple[datetime, datetime]]  # the first and the last
    labels: tuple[str, ...]
    warnings: tuple[str, ...]
    stale: tuple[StaleInput, ...]  # every feed that had stopped by the models' last origin
    # By name, those that were written as CSV: "watch_list", "daily_peaks" and "group_sums".
    tables: Mapping[str, pl.DataFrame]


def export_forecasts(
    study: StudySource = ".",
    arms: Arms = "all",
    *,
    out: Folder,
    origin: Origin = None,
    series_ids: str | Sequence[str] | None = None,
    with_actuals: bool = False,
    paths: int | None = None,
    parts: bool = False,
    weather_mode: str | None = None,
    store: Folder | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **tables: Unpack[StudyTables],
) -> Exported:
    """Write each arm's forecasts to `out/forecasts/ARM.parquet`, holding few series in memory at once.

    The latest origin gets `out/watch_list.csv`, and paths get `daily_peaks.csv` and `group_sums.csv`.

    Args:
        study: A study's folder, a `Study`, or a frame of readings.
        arms: Names, as for `--arms`. A mapping such as `{"mine": model}` brings models of your own.
        out: The folder to write under.
        origin: "latest", a UTC day or an instant. The default is every origin of the backtest.
        series_ids: The ids or groups to forecast. The default is all.
        with_actuals: Whether to add each row's `actual`, and its `loss`, whose mean is `score_own`.
        paths: How many joint paths to draw. They replace the quantiles, as `member` and `value`.
        parts: Whether to add a substation's `demand`, `solar` and `wind`, with generation positive.
        weather_mode: "forecast" or "hindsight", in place of the study's setting.
        store: A folder that keeps fits for later runs. The default is `store` under `out`.
        scheduler: The address of a Dask scheduler on which to run the series.
        jobs: How many cores to use. The default is all.
        progress: Called with the number of series done and the number in all.
        **tables: Beside a frame of readings, the other arguments of `study_from_frames`.

    Returns:
        Each file's path, rows and origins; the run's labels, warnings and stale inputs; and those tables.

    Raises:
        InputError: The study or an argument is wrong, or a file would replace an input or one of yours.
            Also if an arm has no forecast at all, once the other arms' files are written.
    """
    opened = open_study(study, weather_mode, tables, out)
    export = Export.of(opened, arms, origin, Store.at(store, out), series_ids, with_actuals, paths, parts)
    files = {name: f"forecasts/{file_name(name)}.parquet" for name in export.arm_set.names}
    extra = [WATCH_LIST] * export.latest + [DAILY_PEAKS, GROUP_SUMS] * bool(paths)
    # An earlier night's tables would pass for those of this watch list.
    outdated = [f"{DAILY_PEAKS}.csv", f"{GROUP_SUMS}.csv"] * export.latest
    output = study_output(
        opened, out, "forecasts", [*files.values(), *(f"{name}.csv" for name in extra)], outdated
    ).check()
    labels = labels_of(opened, export.arm_set.files, export.arm_set.models.values())
    if export.latest:
        export = replace(export, buying=_chosen_levels(output.folder, export))
    rows = Counter[str]()
    spans: dict[str, tuple[datetime, datetime]] = {}
    with output.replacing() as staging, ExitStack() as open_files:
        (staging / "forecasts").mkdir()
        streams = {
            name: open_files.enter_context(ParquetStream(staging / file, _metadata(export, name)))
            for name, file in files.items()
        }
        for name, frame in export.frames(jobs, scheduler, progress):
            streams[name].write(frame)
            rows[name] += len(frame)
            ends = (frame["origin"][0], frame["origin"][-1], *spans.get(name, ()))
            spans[name] = min(ends), max(ends)
        outlook = export.outlook.tables()
        for name, table in outlook.items():
            write_csv(labelled(table, labels), staging / f"{name}.csv")
    if empty := {*files, *export.arm_set.empty} - rows.keys():
        raise export.lacking(empty, "; the other arms' files are written")
    written = {name: output.folder / file for name, file in files.items()}
    warned = (*export.warnings(), *export.outlook.caveats())
    return Exported(written, dict(rows), spans, labels, warned, export.stale, outlook)


def _chosen_levels(folder: Path, export: Export) -> BuyingLevels:
    """Return the levels to buy at next, if `score` left them in the folder for this study and settings."""
    study = export.arm_set.study
    run, flexibility = last_record(folder, study), study.config.flexibility.model_dump(mode="json")
    if (
        run.get("weather") != study.settings.weather
        or run.get("settings", {}).get("flexibility") != flexibility
    ):
        return {}
    try:
        table = pl.read_csv((folder / "flexibility.csv").read_bytes(), infer_schema=False)
        lines = table.select("arm", "series_id", "direction", pl.col("next_quantile").cast(pl.Float64))
    except (OSError, pl.exceptions.PolarsError):
        return {}  # the watch list then says that no quantile was chosen
    names = pl.DataFrame({"name": [*export.arm_set.names, *study.meters]})
    unescaped = dict(zip(csv_text(names)["name"], names["name"], strict=True))
    return {
        (unescaped[arm], unescaped[series_id], direction): level
        for arm, series_id, direction, level in lines.filter(
            pl.col("next_quantile").is_between(0, 1, "none")
        ).rows()
        if arm in unescaped and series_id in unescaped
    }


def _metadata(export: Export, arm: str) -> dict[str, str]:
    stale = [
        {"feed": each.feed, "name": each.name, "last": to_datetime(each.last).isoformat()}
        for each in (export.stale if arm in export.arm_set.models else ())
    ]
    about = {"format": FORMAT, "version": version("gridbench"), "labels": export.labels(arm), "stale": stale}
    return {METADATA_KEY: json.dumps(about)}
