"""Forecast or read every arm, score them on the same rows, and compare them."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gridbench.engine.contrasts.settings import (
    DEFAULT_REFERENCE,
    ContrastSettings,
    contrast_mistakes,
    default_contrasts,
    parse_contrasts,
    with_contrasts,
)
from gridbench.engine.contrasts.table import contrast_table, leave_out_table
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import suggest
from gridbench.engine.core.tasks.executor import Progress, job_count, spread_tasks
from gridbench.engine.evaluation.arm_set import Arms, ArmSet
from gridbench.engine.evaluation.opening import labels_of
from gridbench.engine.evaluation.record import run_record
from gridbench.engine.evaluation.tasks import plan_tasks
from gridbench.engine.scoring.gather import gather
from gridbench.engine.scoring.ledger import Ledger
from gridbench.engine.scoring.request import ScoreRequest
from gridbench.engine.scoring.results import Learned, Results
from gridbench.engine.scoring.slices.built_in import FAMILIES, RULES
from gridbench.engine.scoring.tables import levels_table, scores_table
from gridbench.engine.scoring.totals import Totals
from gridbench.engine.store.folder import Store, Tally, report_unsaved
from gridbench.engine.study.model import Study

_SETTINGS = "gridbench.toml"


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
    return evaluate(ArmSet.of(study, arms, store), request, contrasts, jobs, scheduler, progress, started)


def evaluate(
    lineup: ArmSet,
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


def _study_contrasts(lineup: ArmSet, warnings: list[str]) -> Sequence[ContrastSettings]:
    """The study's contrasts between arms of this run, or failing any, each arm against one reference."""
    study, kept, mistakes = lineup.study, [], []
    for number, contrast in enumerate(parse_contrasts(study.config.contrasts, _SETTINGS), 1):
        place = f"{_SETTINGS}: contrasts[{number}]"
        mistakes += contrast_mistakes(contrast, place, lineup.levels, [*study.meters, *study.config.groups])
        absent = [arm for arm in (contrast.arm, contrast.reference) if arm not in lineup.names]
        if not absent:
            kept.append(contrast)
            continue
        from gridbench.engine.catalogue import BUILT_IN_ARMS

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
