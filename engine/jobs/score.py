"""The main job: forecast or read every arm, score them on the same rows, and compare them."""

import time
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gridbench.engine.contrasts.settings import (
    DEFAULT_REFERENCE,
    ContrastSettings,
    contrast_mistakes,
    default_contrasts,
    parse_contrasts,
    with_contrasts,
)
from gridbench.engine.contrasts.table import contrast_table, leave_out_table
from gridbench.engine.errors import InputError
from gridbench.engine.jobs.executor import Progress, job_count, spread_tasks
from gridbench.engine.jobs.lineup import Arms, Lineup
from gridbench.engine.jobs.opening import labels_of, open_study
from gridbench.engine.jobs.record import repeated_record, run_record
from gridbench.engine.jobs.tasks import plan_tasks
from gridbench.engine.jobs.unchanged import LastRun
from gridbench.engine.output import Content, prepare_folder, write_files
from gridbench.engine.scoring.gather import gather
from gridbench.engine.scoring.ledger import Ledger
from gridbench.engine.scoring.request import ScoreRequest
from gridbench.engine.scoring.results import Learned, Results
from gridbench.engine.scoring.slices import FAMILIES, RULES
from gridbench.engine.scoring.tables import levels_table, scores_table
from gridbench.engine.scoring.totals import ALL, Totals
from gridbench.engine.store.folder import Store, Tally, report_unsaved
from gridbench.engine.study.model import Study
from gridbench.engine.study.settings import suggest

_SETTINGS = "gridbench.toml"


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
        lineup = Lineup.of(opened, arms, kept)
        results = _score(lineup, request, None, jobs, scheduler, progress, started)
        if lineup.has_users_models or (results.rows["status"] == "failed").any():
            last = None  # a failure may not happen again
    if out is not None:
        write_files(Path(out), result_files(results))
    if last:
        report_unsaved(kept, last.keep(results))
    return results


def score_study(
    study: Study,
    arms: Arms = "all",
    request: ScoreRequest | None = None,
    contrasts: Sequence[ContrastSettings] | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    store: Store | None = None,
    scheduler: str | None = None,
) -> Results:
    """Writes only to the store. `contrasts` default to the study's."""
    started = time.perf_counter()
    return _score(Lineup.of(study, arms, store), request, contrasts, jobs, scheduler, progress, started)


def _score(
    lineup: Lineup,
    request: ScoreRequest | None,
    contrasts: Sequence[ContrastSettings] | None,
    jobs: int | None,
    scheduler: str | None,
    progress: Progress | None,
    started: float,
) -> Results:
    marks = {"load": time.perf_counter()}
    study, warnings = lineup.study, list(lineup.study.warnings)
    if contrasts is None:
        contrasts = _study_contrasts(lineup, warnings)
    request = with_contrasts(request or ScoreRequest(), contrasts)
    task, ids, counts = plan_tasks(lineup, request)

    found, learned = {}, list[Learned]()
    tally, unsaved = Tally({("computed", "results"): 1}), None
    workload = lineup.workload(len(ids), task.origins)
    with lineup.running():
        done = spread_tasks(task, task.failed, ids, jobs, scheduler, progress, workload)
        for series_id, scored in zip(ids, done, strict=True):
            counts[series_id], unsaved = scored.counts, unsaved or scored.unsaved
            tally.update(scored.tally)
            learned += scored.learned
            if scored.totals is not None:
                found[series_id] = scored.totals
    report_unsaved(lineup.store, unsaved)
    if lineup.store:
        lineup.store.tidy()
    ledger = Ledger(lineup.names, counts)
    if not found:
        raise InputError(
            f"there are no rows to score:\n{ledger.why_empty()}"
            "A row is scored where every arm has all its quantiles and there is a usable reading. Check that "
            f"ids, origins and times agree, and first_origin, last_origin and origin_time in {_SETTINGS}"
        )
    marks["forecast_and_score"] = time.perf_counter()

    totals = gather(task.scoring, found, study.meters)
    fans = tuple(fan for series_id in sorted(found) for fan in found[series_id].fans)
    del found  # as large again as the totals
    references = [contrast.reference for contrast in contrasts]
    reference = next(arm for arm in (*references, DEFAULT_REFERENCE, *totals.arms) if arm in totals.arms)
    results = Results(
        name=study.name,
        totals=totals,
        scores=scores_table(totals, reference, study.meters),
        levels=levels_table(totals),
        rows=ledger.table(),
        reference=reference,
        contrasts=contrast_table(totals, contrasts),
        leave_out=leave_out_table(totals, contrasts, study.config.groups),
        fans=fans,
        learned=tuple(sorted(learned, key=lambda each: each.series_id)),
        labels=tuple(dict.fromkeys((*labels_of(study, lineup.files, lineup.models.values()), *task.labels))),
        warnings=(*warnings, *ledger.warnings(), *_empty_slices(totals, request)),
    )
    marks["tables_and_contrasts"] = time.perf_counter()
    seconds = dict(zip(marks, np.diff([started, *marks.values()]).tolist(), strict=True))
    return replace(results, run=run_record(results, lineup, tally, job_count(jobs), seconds))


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


def _study_contrasts(lineup: Lineup, warnings: list[str]) -> Sequence[ContrastSettings]:
    """The study's contrasts between arms of this run, or failing any, each arm against one reference."""
    study, kept, mistakes = lineup.study, [], []
    for number, contrast in enumerate(parse_contrasts(study.config.contrasts, _SETTINGS), 1):
        place = f"{_SETTINGS}: contrasts[{number}]"
        mistakes += contrast_mistakes(contrast, place, lineup.levels, [*study.meters, *study.config.groups])
        absent = [arm for arm in (contrast.arm, contrast.reference) if arm not in lineup.names]
        if not absent:
            kept.append(contrast)
            continue
        from gridbench.engine.arms.catalogue import BUILT_IN_ARMS

        known = [*study.forecasts, *study.config.arms, *BUILT_IN_ARMS]
        mistakes += [
            f"{place}: no arm is called {arm!r}; {suggest(arm, known)}" for arm in absent if arm not in known
        ]
        warnings.append(f"the contrast {contrast.label} is left out; add {' and '.join(absent)} to --arms")
    if mistakes:
        raise InputError("\n".join(mistakes))
    return kept or default_contrasts(lineup.names)


def _empty_slices(totals: Totals, request: ScoreRequest) -> list[str]:
    """Warnings about slices that somebody asked for by name."""
    filled = {name for name, rows in zip(totals.slice_names, totals.rows.sum(axis=0), strict=True) if rows}
    own = [piece.name for piece in totals.slices if piece.family in ("sql", "group")]
    return [
        f"the slice {name} has no rows"
        + (f"; it needs {RULES[name].needs}" if name in RULES and RULES[name].needs else "")
        for name in dict.fromkeys((*request.slices, *own))
        if name not in filled and name not in FAMILIES
    ]
