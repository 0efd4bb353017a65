"""The steps of an experiment: tune, score each period, run the gates and analyses, and decide."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import polars as pl

from gridbench.engine.contrasts.table import SCHEMA, contrast_table, headline_table, leave_out_table
from gridbench.engine.core.errors import InputError
from gridbench.engine.evaluation.opening import labels_of
from gridbench.engine.experiments.outcome import Outcome, PeriodResult, RegistrationStatus
from gridbench.engine.experiments.parts import AnalysisResult, Part
from gridbench.engine.experiments.plan import Plan
from gridbench.engine.experiments.setup.experiment import ExperimentSetup, Steps
from gridbench.engine.experiments.setup.periods import POOLED, SCORED, TUNING
from gridbench.engine.experiments.setup.row_by_row import with_thresholds
from gridbench.engine.experiments.tuning import tune
from gridbench.engine.experiments.verdict.decision import Decision, decide, gates_decision, override_verdicts
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.totals import Totals

AnyPart = TypeVar("AnyPart", bound=Part)


def run_plan(
    plan: Plan, setup: ExperimentSetup, name: str, registration: RegistrationStatus, lacks: list[str]
) -> tuple[Outcome, list[Totals]]:
    """Return the outcome, without its predictions and audit, and the totals that decide it.

    `name` is the study's. Periods and slices that turn out to have no rows are added to `lacks`.
    """
    setup, tuning = tune(with_thresholds(setup), plan.tuning)
    scored = _score_periods(setup, name, lacks)
    setup = replace(setup, results=scored)
    gates = [gate.check(setup, scored.get(SCORED)) for gate in _with_progress(plan.gates, setup.steps)]
    findings = [part.run(setup, scored.get(SCORED)) for part in _with_progress(plan.analyses, setup.steps)]
    if setup.thresholds:
        found = (f"{tail} is {setup.conditions[tail]}" for tail in setup.thresholds)
        findings.append(AnalysisResult("Tail slices", f"{'; '.join(found)}."))

    decision = gates_decision(plan, gates)
    totals = {period: [results.totals] for period, results in scored.items()}
    periods = []
    for period, results in scored.items():
        results = replace(results, contrasts=_marked(results.contrasts, decision, registration))
        results = replace(results, leave_out=override_verdicts(results.leave_out, decision))
        if decision:  # a failed gate leaves no arm proved better than another
            results = replace(
                results, ranking=results.ranking.with_columns(among_best=pl.lit(None, pl.Boolean))
            )
        periods.append(PeriodResult(period, str(setup.periods[period]), results.contrasts, results))
    pool = sorted(set(plan.settings.pool), key=lambda p: setup.periods[p].first if p in scored else 0)
    if pool and all(period in scored for period in pool):
        totals[POOLED] = [scored[period].totals for period in pool]
        contrasts = _marked(contrast_table(totals[POOLED], plan.contrasts), decision, registration)
        periods.append(PeriodResult(POOLED, " and ".join(pool), contrasts, None))

    headlines = _marked(_headlines(plan, totals), decision, registration)
    empty = headlines.filter(period=SCORED, role="planned", rows=0)["slice"].unique(maintain_order=True)
    lacks += [
        f"rows of {slice_name} in the scored period, which planned contrasts rest on" for slice_name in empty
    ]
    deciding = totals.get(plan.settings.decide_on, [])
    outcome = Outcome(
        plan.name,
        plan,
        name,
        *decide(plan, headlines, gates, findings, tuning),
        registration,
        tuple(periods),
        headlines,
        override_verdicts(
            leave_out_table(deciding, plan.contrasts if deciding else (), setup.study.config.groups), decision
        ),
        tuple(gates),
        tuple(findings),
        tuning,
        lacks=tuple(lacks),
        labels=scored[SCORED].labels if SCORED in scored else labels_of(setup.study),
    )
    return outcome, deciding


def _with_progress(parts: Sequence[AnyPart], steps: Steps) -> Iterator[AnyPart]:
    for part in parts:
        with steps(part.label) as progress:
            yield part
            if progress:
                progress(1, 1)


def _score_periods(setup: ExperimentSetup, name: str, lacks: list[str]) -> dict[str, Results]:
    """Score the scored period and each replicate. A replicate that cannot be scored is added to `lacks`."""
    scored = {}
    for period in setup.periods.values():
        if period.name == TUNING or not setup.scored_arms:
            continue
        try:
            scored[period.name] = replace(
                setup.score(period.name, setup.scored_arms, setup.contrasts), name=name
            )
        except InputError as error:
            if period.name == SCORED:
                raise
            lacks.append(f"what the {period.name} period ({period}) needs: {' '.join(str(error).split())}")
    return scored


def _headlines(plan: Plan, totals: Mapping[str, Sequence[Totals]]) -> pl.DataFrame:
    """Return one row for each contrast in each period."""
    controls = pl.Series([contrast.control for contrast in plan.contrasts], dtype=pl.String)
    tables = [
        headline_table(parts, plan.contrasts).with_columns(period=pl.lit(period), control=controls)
        for period, parts in totals.items()
        if plan.contrasts
    ]
    return pl.concat([pl.DataFrame(schema={**SCHEMA, "period": pl.String, "control": pl.String}), *tables])


def _marked(
    contrasts: pl.DataFrame, decision: Decision | None, registration: RegistrationStatus
) -> pl.DataFrame:
    """Apply a failed gate's decision to the verdicts, and add the `post_hoc` column."""
    return override_verdicts(contrasts, decision).with_columns(
        post_hoc=pl.col("contrast").is_in(list(registration.post_hoc))
    )
