"""`gridbench score`: evaluate the arms of a study, and write the results."""

import time
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Unpack

import numpy as np

from gridbench.engine.core.output import Content, Folder, Output, labelled
from gridbench.engine.core.tasks.executor import Progress, job_count
from gridbench.engine.evaluation.arm_set import Arms, ArmSet
from gridbench.engine.evaluation.background import in_background
from gridbench.engine.evaluation.evaluate import evaluate, score_study
from gridbench.engine.evaluation.opening import StudySource, open_study
from gridbench.engine.evaluation.record import repeated_record
from gridbench.engine.jobs.outputs import study_output
from gridbench.engine.jobs.unchanged import LastRun
from gridbench.engine.readers.load import StudyTables
from gridbench.engine.scoring.decisions.tables import DECISION_TABLES
from gridbench.engine.scoring.request import ScoreRequest
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.slices.built_in import FAMILIES
from gridbench.engine.scoring.totals import ALL
from gridbench.engine.store.folder import Store, report_unsaved

__all__ = ["ScoreRequest", "result_files", "score", "score_study"]

_TABLES = ("scores", "ranking", "levels", "contrasts", "leave_out", "rows", *DECISION_TABLES)
_PERIOD_FILES = (*(f"{name}.csv" for name in _TABLES), "run.json")
_SCORE_FILES = (*_PERIOD_FILES, "report.html")
_EXPERIMENT_FILES = ("experiment.json", "periods.csv", *(f"periods/*/{name}" for name in _PERIOD_FILES))


def score(
    study: StudySource = ".",
    arms: Arms = "all",
    *,
    out: Folder | None = None,
    slices: str | Sequence[str] = (),
    weather_mode: str | None = None,
    store: Folder | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **tables: Unpack[StudyTables],
) -> Results:
    """Score arms on the rows that they all forecast, and compare them.

    Args:
        study: A study's folder, a `Study`, or a frame of readings.
        arms: Names, as for `--arms`. A mapping such as `{"mine": model}` brings models of your own.
        out: A folder for the tables and `report.html`. By default nothing is written.
        slices: Slices to add, by name or by family, or "all" for every built-in one.
        weather_mode: "forecast" or "hindsight", in place of the study's setting.
        store: A folder that keeps work for later runs. The default is `store` under `out`, if that is given.
        scheduler: The address of a Dask scheduler on which to run the series.
        jobs: How many cores to use. The default is all.
        progress: Called with the number of series done and the number in all.
        **tables: Beside a frame of readings, the other arguments of `study_from_frames`.

    Returns:
        The results, whose `scores`, `ranking`, `contrasts` and other tables are polars frames.

    Raises:
        InputError: The study or an argument is wrong, the arms share no rows, or writing in `out` would
            replace an input or a file of yours.

    Example:
        >>> results = score(power, forecasts={"mine": mine})
        >>> results.scores.filter(slice="all", series_id="all")
    """
    started = time.perf_counter()
    names = [name.strip() for name in slices.split(",")] if isinstance(slices, str) else slices
    request = ScoreRequest(slices=(*(FAMILIES if ALL in names else ()), *filter(None, names)))
    work = Store.at(store, out)
    last = None if tables else LastRun.of(work, study, arms, request.slices, str(weather_mode))
    output = None if out is None else results_output(out, study)
    if last and (results := last.recall()):
        last, seconds = None, time.perf_counter() - started
        results = replace(results, run=repeated_record(results.run, job_count(jobs), seconds))
    else:
        with in_background(_load_kernels, jobs):
            arm_set = ArmSet.of(open_study(study, weather_mode, tables, out, work), arms, work)
            if output:
                output.check()
            results = evaluate(arm_set, request, None, jobs, scheduler, progress, started)
        if arm_set.has_outside_inputs or (results.rows["status"] == "failed").any():
            last = None  # a user's model can read anything, and a failure may not happen again
    with in_background(lambda: last.save(results) if last else None, jobs) as saved:
        if output:
            output.write(result_files(results, study=study if isinstance(study, str | PathLike) else None))
    report_unsaved(work, saved.result())
    return results


def _load_kernels() -> None:
    """Start numba, which is slow, while the study is read."""
    from gridbench.kernels.pinball import flag_rows

    flag_rows(np.zeros((1, 1), np.float32), np.zeros(1, np.uint8))


def results_output(out: Folder, study: StudySource, experiment: bool = False) -> Output:
    """Describe a results folder. It holds one run, whether of `score` or of an experiment."""
    files = _SCORE_FILES + (_EXPERIMENT_FILES if experiment else ())
    return study_output(study, out, "results", files, _EXPERIMENT_FILES)


def result_files(results: Results, report: bool = True, study: Folder | None = None) -> dict[str, Content]:
    """Return the files that `score` writes, by name. The report's commands name the folder `study`."""
    files: dict[str, Content] = {
        f"{name}.csv": labelled(table, results.labels)
        for name in _TABLES
        if len(table := getattr(results, name)) or name not in DECISION_TABLES
    }
    files["run.json"] = results.run
    if report:
        from gridbench.engine.report.results import render_report

        files["report.html"] = render_report(results, study)
    return files
