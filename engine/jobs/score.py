"""`gridbench score`: evaluate the arms of a study, and write the results."""

import time
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from gridbench.engine.core.output import Content, prepare_folder, write_files
from gridbench.engine.core.tasks.executor import Progress, job_count
from gridbench.engine.evaluation.arm_set import Arms, ArmSet
from gridbench.engine.evaluation.evaluate import evaluate, score_study
from gridbench.engine.evaluation.opening import open_study
from gridbench.engine.evaluation.record import repeated_record
from gridbench.engine.jobs.unchanged import LastRun
from gridbench.engine.scoring.request import ScoreRequest
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.slices.built_in import FAMILIES
from gridbench.engine.scoring.totals import ALL
from gridbench.engine.store.folder import Store, report_unsaved

__all__ = ["ScoreRequest", "result_files", "score", "score_study"]


def score(
    study: Any = ".",
    arms: Arms = "all",
    *,
    out: str | PathLike[str] | None = None,
    slices: str | Sequence[str] = (),
    weather_mode: str | None = None,
    store: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **tables: Any,
) -> Results:
    """Score arms on the rows that they all forecast. The tables of the result are polars frames.

    study: a study's folder, a Study, or a frame of readings, whose other tables and settings are then
        keywords (`forecasts={"mine": frame}`, `series=`, `weather=`, `settings=`).
    arms: names, as for `--arms`; `{"name": model}` brings a model of your own.
    out: a folder to write the result files in. By default nothing is written.
    store: a folder that keeps work for later runs; by default `store` under `out`, if that is given.
    scheduler: the address of a Dask scheduler to run the series on.
    weather_mode: "forecast" or "hindsight", in place of the study's setting.
    slices: slices or families of them to add, or "all" for every built-in one.
    """
    started = time.perf_counter()
    names = [name.strip() for name in slices.split(",")] if isinstance(slices, str) else slices
    request = ScoreRequest(slices=tuple(FAMILIES if ALL in names else filter(None, names)))
    kept = Store.at(store, out)
    last = (
        None if tables else LastRun.of(kept, study, arms, request.slices, weather_mode and str(weather_mode))
    )
    if last and (results := last.recall()):
        last, seconds = None, time.perf_counter() - started
        results = replace(results, run=repeated_record(results.run, job_count(jobs), seconds))
    else:
        opened = open_study(study, weather_mode, tables, out)
        if out is not None:
            prepare_folder(Path(out))
        lineup = ArmSet.of(opened, arms, kept)
        results = evaluate(lineup, request, None, jobs, scheduler, progress, started)
        if lineup.has_users_models or (results.rows["status"] == "failed").any():
            last = None  # a failure may not happen again
    if out is not None:
        write_files(Path(out), result_files(results))
    if last:
        report_unsaved(kept, last.keep(results))
    return results


def result_files(results: Results, report: bool = True) -> dict[str, Content]:
    """The files of `score`, by name, for `write_files`."""
    labels = pl.lit("; ".join(results.labels) or None, pl.String)
    files: dict[str, Content] = {
        f"{name}.csv": getattr(results, name).with_columns(labels=labels)
        for name in ("scores", "levels", "contrasts", "leave_out", "rows")
    }
    files["run.json"] = results.run
    if report:
        from gridbench.engine.report.results import render_report

        files["report.html"] = render_report(results)
    return files
