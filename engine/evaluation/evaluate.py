"""Forecast or read every arm, score them on the same rows, and compare them."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
import polars as pl

from gridbench.engine.contrasts.judging import judge
from gridbench.engine.contrasts.settings import (
    ContrastSettings,
    contrast_mistakes,
    default_contrasts,
    default_reference,
    parse_contrasts,
    with_contrasts,
)
from gridbench.engine.core.errors import InputError, NoRowsError
from gridbench.engine.core.settings import suggest
from gridbench.engine.core.tasks.dispatch import dispatch_tasks
from gridbench.engine.core.tasks.executor import Progress, job_count
from gridbench.engine.core.wording import counted, name_series
from gridbench.engine.evaluation.arm_set import Arms, ArmSet
from gridbench.engine.evaluation.background import in_background
from gridbench.engine.evaluation.opening import labels_of
from gridbench.engine.evaluation.record import run_record
from gridbench.engine.evaluation.skipped_days import with_skipped_days
from gridbench.engine.evaluation.tasks import Batch, ScoredBatch, plan_tasks
from gridbench.engine.scoring.daily_errors import DailyErrors
from gridbench.engine.scoring.decisions.coherence import Families
from gridbench.engine.scoring.decisions.tables import decision_tables
from gridbench.engine.scoring.gather import gather, in_order_of_id
from gridbench.engine.scoring.ledger import Ledger
from gridbench.engine.scoring.ranking import rank_arms
from gridbench.engine.scoring.request import ScoreRequest
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.rows.omissions import Reach
from gridbench.engine.scoring.slices.built_in import FAMILIES, RULES
from gridbench.engine.scoring.tables import levels_table, meters_table, scores_table
from gridbench.engine.scoring.totals import Totals
from gridbench.engine.store.folder import Store, Tally, report_unsaved
from gridbench.engine.study.freshness import stale_inputs, stale_warnings
from gridbench.engine.study.model import Study

_SETTINGS = "gridbench.toml"
_FRESHNESS = pl.Schema(
    {"arm": pl.String(), "series_id": pl.String()} | dict.fromkeys(Reach._fields, pl.Int64())
)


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
    """Score arms on a study that is already open. Nothing is written, except to `store`.

    `request` can narrow the row set and add slices, and `contrasts` default to the study's. The other
    arguments are those of `score`. Raises NoRowsError, a kind of InputError, if there is nothing to score.
    """
    started = time.perf_counter()
    return evaluate(ArmSet.of(study, arms, store), request, contrasts, jobs, scheduler, progress, started)


def evaluate(
    arm_set: ArmSet,
    request: ScoreRequest | None,
    contrasts: Sequence[ContrastSettings] | None,
    jobs: int | None,
    scheduler: str | None,
    progress: Progress | None,
    started: float,
) -> Results:
    """Do the work of `score_study`. `started` is `time.perf_counter()` when the run began."""
    marks = {"load": time.perf_counter()}
    study, warnings = arm_set.study, arm_set.warnings
    by_default = contrasts is None
    contrasts = _study_contrasts(arm_set, warnings) if contrasts is None else contrasts
    request = with_contrasts(request or ScoreRequest(), contrasts)
    task, batches, scored = plan_tasks(arm_set, request)

    ids = [series_id for batch in batches for series_id in batch]
    workload, progress = arm_set.workload(len(ids), task.origins), _by_series(progress, batches)
    families = Families(study.meters)
    # The inputs are hashed meanwhile, since the first tasks leave cores idle while the kernels load.
    with (
        in_background(lambda: dict(study.input_hashes), jobs),
        arm_set.running(ids, task.origins, task.scoring.limits, jobs),
    ):
        for done in dispatch_tasks(task, task.failed, batches, jobs, scheduler, progress, workload):
            scored += done
            for part in (part for each in done for part in each.totals):
                families.take(part.medians)
    tally = Tally({("computed", "results"): 1})
    for each in scored:
        tally.update(each.tally)
    found = [totals for each in scored for totals in each.totals]
    learned = [curves for each in scored for curves in each.learned]
    impossible = {key: count for each in scored for key, count in each.impossible.items() if count}
    freshness = _freshness(arm_set.names, scored)
    report_unsaved(arm_set.store, next((each.unsaved for each in scored if each.unsaved), None))
    if arm_set.store:
        arm_set.store.tidy()
    if task.origins is not None and not request.limits.origins:
        last_origin = int(task.origins[-1])
        warnings += stale_warnings(stale_inputs(study, sorted(ids), last_origin), last_origin)
    if impossible:
        warnings.append(
            f"left out {counted(sum(impossible.values()), 'impossible reading')} of "
            f"{name_series(sorted(impossible))}; `gridbench check` lists them"
        )
    ledger = Ledger(arm_set.names, [(each.series, each.counts) for each in scored])
    if not found:
        raise NoRowsError(
            f"there are no rows to score:\n{ledger.why_empty()}"
            "A row is scored where every arm has all its quantiles and there is a usable reading. Check that "
            f"ids, origins and times agree, and first_origin, last_origin and origin_time in {_SETTINGS}"
        )
    marks["forecast_and_score"] = time.perf_counter()

    totals = gather(task.scoring, found, study.meters)
    drawn = task.scoring.shortlist.chosen(totals)
    fans = [fan for part in found for fan in part.fans if fan.series_id in drawn]
    *_, homes = in_order_of_id(found)
    daily = DailyErrors.stacked([part.daily for part in found], homes)
    totals, decisions = decision_tables(totals, found, families, study)
    del found, scored  # as large again as the totals
    totals = with_skipped_days(totals, arm_set, warnings)
    unfit = rank_arms(totals).unranked
    chosen = bool(contrasts) or not by_default
    if not chosen:
        contrasts = default_contrasts(totals.arms, unfit)
    reference = contrasts[0].reference if contrasts else default_reference(totals.arms, unfit)
    ranking, contrast_lines, leave_out = judge(totals, contrasts, study.config.groups, chosen)
    results = Results(
        name=study.name,
        totals=totals,
        scores=scores_table(totals, reference, study.meters),
        levels=levels_table(totals),
        rows=ledger.table(),
        reference=reference,
        contrasts=contrast_lines,
        leave_out=leave_out,
        fans=tuple(sorted(fans, key=lambda fan: fan.series_id)),
        learned=tuple(sorted((c for c in learned if c.series_id in drawn), key=lambda c: c.series_id)),
        daily=daily,
        meters=meters_table([study.meters[series_id] for series_id in totals.series]),
        labels=tuple(
            dict.fromkeys((*labels_of(study, arm_set.files, arm_set.models.values()), *task.labels))
        ),
        warnings=(*warnings, *ledger.warnings(), *_doubtful_arms(totals), *_empty_slices(totals, request)),
        freshness=freshness,
        ranking=ranking,
        **decisions,
    )
    marks["tables_and_contrasts"] = time.perf_counter()
    seconds = dict(zip(marks, np.diff([started, *marks.values()]).tolist(), strict=True))
    record = run_record(results, arm_set, ledger.weather_run_share(), tally, job_count(jobs), seconds)
    return replace(results, run=record)


def _by_series(progress: Progress | None, batches: list[Batch]) -> Progress | None:
    """Turn reports of batches done into reports of series done."""
    before = [0, *accumulate(map(len, batches))]
    return progress and (lambda done, _: progress(before[done], before[-1]))


def _freshness(arms: tuple[str, ...], scored: list[ScoredBatch]) -> pl.DataFrame:
    """Return `Results.freshness`."""
    known = [(each.series, each.reach) for each in scored if each.reach is not None]
    ids = [series_id for series, _ in known for series_id in series]
    none = np.empty((len(arms), 0, len(Reach._fields)), np.int64)
    reach = np.concatenate([none, *(reach for _, reach in known)], axis=1).reshape(-1, none.shape[2])
    columns = [[arm for arm in arms for _ in ids], ids * len(arms), *reach.T]
    frame = pl.DataFrame(dict(zip(_FRESHNESS, columns, strict=True)), _FRESHNESS)
    return frame.filter(pl.col("origin_gap") >= 0).sort("arm", "series_id")


def _study_contrasts(arm_set: ArmSet, warnings: list[str]) -> Sequence[ContrastSettings]:
    """Return the study's contrasts between arms of this run, and add a warning for each of the others."""
    study, kept, mistakes = arm_set.study, [], []
    series = [*study.meters, *study.blank_series, *study.config.groups]
    for number, contrast in enumerate(parse_contrasts(study.config.contrasts, _SETTINGS), 1):
        place = f"{_SETTINGS}: contrasts[{number}]"
        mistakes += contrast_mistakes(contrast, place, arm_set.levels, series)
        absent = [arm for arm in (contrast.arm, contrast.reference) if arm not in arm_set.names]
        if not absent:
            kept.append(contrast)
            continue
        from gridbench.engine.catalogue import BUILT_IN_ARMS

        known = [*study.forecasts, *study.empty_forecasts, *study.config.arms, *BUILT_IN_ARMS]
        mistakes += [
            f"{place}: no arm is called {arm!r}; {suggest(arm, known)}" for arm in absent if arm not in known
        ]
        why = "a file is empty" if arm_set.empty.keys() & absent else f"add {' and '.join(absent)} to --arms"
        warnings.append(f"the contrast {contrast.label} is left out; {why}")
    if mistakes:
        raise InputError("\n".join(mistakes))
    return kept


def _doubtful_arms(totals: Totals) -> list[str]:
    """Return a warning for each arm that appears to copy the actuals."""
    return [
        f"{arm} appears to copy the actuals of {name_series(np.array(totals.series)[copies].tolist())}: its "
        "errors are too small for a forecast, so it is not ranked and gets no verdict there"
        for arm, copies in zip(totals.arms, totals.copies, strict=True)
        if copies.any()
    ]


def _empty_slices(totals: Totals, request: ScoreRequest) -> list[str]:
    """Return a warning for each slice that was asked for by name and has no rows."""
    filled = {name for name, rows in zip(totals.slice_names, totals.rows.sum(axis=0), strict=True) if rows}
    own = [piece.name for piece in totals.slices if piece.family in ("sql", "group")]
    beyond_horizon = FAMILIES["lead"] if set(FAMILIES["lead"]) <= set(request.slices) else ()
    return [
        f"the slice {name} has no rows"
        + (f"; it needs {RULES[name].needs}" if name in RULES and RULES[name].needs else "")
        for name in dict.fromkeys((*request.slices, *own))
        if name not in filled and name not in FAMILIES and name not in beyond_horizon
    ]
