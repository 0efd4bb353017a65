"""Running a plan: check, register, tune, score each period, pass the gates, decide, audit, and record."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from gridbench.engine.contrasts.table import SCHEMA, contrast_table, headline_table, leave_out_table
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.output import file_name, prepare_folder, write_files
from gridbench.engine.core.tasks.executor import job_count, one_blas_thread
from gridbench.engine.evaluation.opening import labels_of
from gridbench.engine.experiments.audit import Evidence, audit, widths
from gridbench.engine.experiments.checking import set_trial
from gridbench.engine.experiments.deciding import Ruling, decide, gates_ruling, overruled
from gridbench.engine.experiments.outcome import Outcome, PeriodResult, Standing
from gridbench.engine.experiments.parts import Part
from gridbench.engine.experiments.periods import POOLED, SCORED
from gridbench.engine.experiments.plan import Plan
from gridbench.engine.experiments.predictions import check_predictions
from gridbench.engine.experiments.reading import PlanLike, draft_plan, load_plan, shipped_dependencies
from gridbench.engine.experiments.records import RECORDS, PastResult, Records, now
from gridbench.engine.experiments.registration import Content, content_of, hash_of, plain, reachable
from gridbench.engine.experiments.trial import Steps, Trial, no_steps
from gridbench.engine.experiments.tuning import tune
from gridbench.engine.jobs.score import result_files
from gridbench.engine.models.user.adapter import users_models
from gridbench.engine.readers.load import load_study
from gridbench.engine.report.experiment import experiment_page
from gridbench.engine.scoring.results import Results
from gridbench.engine.scoring.totals import Totals
from gridbench.engine.simulation import simulate_study
from gridbench.engine.store.folder import Store
from gridbench.engine.study.model import Study

Folder = str | PathLike[str]
AnyPart = TypeVar("AnyPart", bound=Part)
_PERIOD_FILES = ("scores.csv", "levels.csv", "contrasts.csv", "leave_out.csv", "rows.csv", "run.json")


def run_experiment(
    plan: PlanLike,
    study: Folder | Study | None = None,
    *,
    arms: Mapping[str, Any] | None = None,
    out: Folder | None = None,
    records: Folder | None = None,
    store: Folder | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    steps: Steps = no_steps,
) -> Outcome:
    """Take a plan to its verdict.

    plan: a TOML file, a shipped plan's name or number, or a dictionary laid out like the file.
    study: a folder or a Study. With none, the plan's `[fleet]` is simulated.
    arms: models of your own, by the names that the plan gives them.
    out: a folder for the tables and the page. By default nothing is written.
    records: where plans are registered and results kept; by default `experiments` under `out`.
    store, scheduler: as for `score`.
    """
    (plan, mistakes), jobs = draft_plan(plan), job_count(jobs)
    with mistakes.ahead_of_errors():
        given = simulate_study(**plan.settings.fleet).study if study is None else study
        opened = given if isinstance(given, Study) else load_study(given, scratch=out)
        trial, lacks = set_trial(plan, opened, arms or {}, mistakes)
    name = "simulated fleet" if study is None else opened.name
    trial = replace(trial, jobs=jobs, steps=steps, store=Store.at(store, out), scheduler=scheduler)

    home = Path(records) if records is not None else None if out is None else Path(out) / RECORDS
    if out is not None:
        prepare_folder(Path(out))
    kept = None if home is None else Records(home)
    past, dependencies = [], shipped_dependencies()
    if kept:
        past = kept.results()
        dependencies |= {other.name: other.summary.depends_on for other in kept.registrations()}
    standing = kept.before_run(plan, name, _borrowed(trial)) if kept else Standing(hash_of(content_of(plan)))

    with one_blas_thread():
        outcome, deciding = _compute(trial, name, standing, list(lacks))
    outcome = replace(outcome, predictions=tuple(check_predictions(outcome)))
    outcome = replace(outcome, triggers=audit(Evidence(outcome, deciding, past, dependencies)))
    if kept:
        _write(outcome, out, kept)
    return outcome


def register_experiment(plan: PlanLike, records: Folder) -> str:
    """Fix a plan before it is run, and return its hash."""
    return Records(Path(records)).register(load_plan(plan)).hash


def _compute(trial: Trial, name: str, standing: Standing, lacks: list[str]) -> tuple[Outcome, list[Totals]]:
    """The outcome so far, and the totals that decide it."""
    trial, tuning = tune(trial)
    plan, calendar = trial.plan, trial.calendar
    scored = _score_periods(trial, name, lacks)
    gates = [gate.check(trial, scored.get(SCORED)) for gate in _announced(plan.gates, trial.steps)]
    findings = [part.run(trial, scored.get(SCORED)) for part in _announced(plan.analyses, trial.steps)]

    ruling = gates_ruling(plan, gates)
    totals = {period: [results.totals] for period, results in scored.items()}
    periods = []
    for period, results in scored.items():
        results = replace(results, contrasts=_marked(results.contrasts, ruling, standing))
        results = replace(results, leave_out=overruled(results.leave_out, ruling))
        periods.append(PeriodResult(period, str(calendar.periods[period]), results.contrasts, results))
    pool = sorted(set(plan.settings.pool), key=lambda p: calendar.periods[p].first if p in scored else 0)
    if pool and all(period in scored for period in pool):
        totals[POOLED] = [scored[period].totals for period in pool]
        contrasts = _marked(contrast_table(totals[POOLED], plan.contrasts), ruling, standing)
        periods.append(PeriodResult(POOLED, " and ".join(pool), contrasts, None))

    headlines = _marked(_headlines(plan, totals), ruling, standing)
    empty = headlines.filter(period=SCORED, role="planned", rows=0)["slice"].unique(maintain_order=True)
    lacks += [f"rows of {piece} in the scored period, which planned contrasts rest on" for piece in empty]
    deciding = totals.get(plan.settings.decide_on, [])
    outcome = Outcome(
        plan.name,
        plan,
        name,
        *decide(plan, headlines, gates, findings, tuning),
        standing,
        tuple(periods),
        headlines,
        overruled(
            leave_out_table(deciding, plan.contrasts if deciding else (), trial.study.config.groups), ruling
        ),
        tuple(gates),
        tuple(findings),
        tuning,
        lacks=tuple(lacks),
        labels=scored[SCORED].labels if SCORED in scored else labels_of(trial.study),
    )
    return outcome, deciding


def _announced(parts: Sequence[AnyPart], steps: Steps) -> Iterator[AnyPart]:
    for part in parts:
        with steps(part.label) as progress:
            yield part
            if progress:
                progress(1, 1)


def _score_periods(trial: Trial, name: str, lacks: list[str]) -> dict[str, Results]:
    plan, scored = trial.plan, {}
    for period in (trial.calendar.periods[SCORED], *trial.calendar.replicates) if plan.scored_arms else ():
        try:
            scored[period.name] = replace(
                trial.score(period.name, plan.scored_arms, plan.contrasts), name=name
            )
        except InputError as error:
            if period.name == SCORED:
                raise
            lacks.append(f"what the {period.name} period ({period}) needs: {' '.join(str(error).split())}")
    return scored


def _headlines(plan: Plan, totals: Mapping[str, Sequence[Totals]]) -> pl.DataFrame:
    controls = pl.Series([contrast.control for contrast in plan.contrasts], dtype=pl.String)
    tables = [
        headline_table(parts, plan.contrasts).with_columns(period=pl.lit(period), control=controls)
        for period, parts in totals.items()
        if plan.contrasts
    ]
    return pl.concat([pl.DataFrame(schema={**SCHEMA, "period": pl.String, "control": pl.String}), *tables])


def _marked(contrasts: pl.DataFrame, ruling: Ruling | None, standing: Standing) -> pl.DataFrame:
    return overruled(contrasts, ruling).with_columns(
        post_hoc=pl.col("contrast").is_in(list(standing.post_hoc))
    )


def _borrowed(trial: Trial) -> Content:
    """What the plan uses but does not say: the study's settings and arms, and users' models' code."""
    config, plan = trial.study.config, trial.plan
    tables = {key: getattr(config, key) for key in ("arms", "slices", "groups")}
    offered = plain(
        {f"{key}.{name}": value for key, table in tables.items() for name, value in table.items()}
    )
    content = content_of(plan)
    used = reachable(offered | content, [content, list(plan.scored_arms)])
    borrowed = {key: value for key, value in offered.items() if key in used and key not in content}
    for name in plan.scored_arms:
        if name not in trial.study.forecasts and (models := list(users_models(trial.arm(name)))):
            # A model that cannot be pickled gets a new digest each time, which says nothing of a change.
            again = (model.identify(model.instance, name)["digest"] for model in models)
            borrowed[f"models.{name}"] = [
                m.name + f" {m.digest}" * (m.digest == d) for m, d in zip(models, again, strict=True)
            ]
    own = set(plan.settings.study)
    return borrowed | plain({"study.settings": config.study.model_dump(exclude=own, exclude_defaults=True)})


def _write(outcome: Outcome, out: Folder | None, records: Records) -> None:
    page, results = experiment_page(outcome), outcome.results
    html = page.html()
    past = PastResult(
        name=outcome.name,
        study=outcome.study,
        at=now(),
        verdict=outcome.verdict,
        post_hoc=outcome.standing.verdict_post_hoc,
        finding=page.finding,
        labels=outcome.labels,
        widths=widths(outcome.plan, results.totals) if results else (),
    )
    if out is not None:
        labels = pl.lit("; ".join(outcome.labels) or None, pl.String)
        files = result_files(results, report=False) if results else {}
        for period in outcome.periods[1:]:
            own = result_files(period.results, report=False) if period.results else {}
            own["contrasts.csv"] = period.contrasts.with_columns(labels=labels)
            files |= {f"periods/{file_name(period.name)}/{name}": content for name, content in own.items()}
        files["periods.csv"] = outcome.headlines.with_columns(labels=labels)
        write_files(Path(out), files | {"experiment.json": summary_of(outcome), "report.html": html})
        _remove_stale(Path(out), files)
    records.keep(past, html)


def _remove_stale(out: Path, written: Collection[str]) -> None:
    """Another plan's periods would pass for this one's."""
    for folder in out.glob("periods/*/"):
        for name in _PERIOD_FILES:
            if f"periods/{folder.name}/{name}" not in written:
                (folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # it still holds something
            folder.rmdir()


def summary_of(outcome: Outcome) -> dict[str, Any]:
    """`experiment.json`."""

    def listed(entries: Sequence[Any]) -> list[dict[str, Any]]:
        return [{key: _as_data(value) for key, value in vars(entry).items()} for entry in entries]

    return {
        "format": 1,
        **{key: getattr(outcome, key) for key in ("name", "study", "labels", "verdict", "reason", "lacks")},
        "registration": asdict(outcome.standing),
        "plan": plain(outcome.plan.tables),
        "periods": {period.name: period.span for period in outcome.periods},
        "contrasts": outcome.headlines.to_dicts(),
        **{
            key: listed(getattr(outcome, key))
            for key in ("gates", "findings", "tuning", "predictions", "triggers")
        },
    }


def _as_data(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_data(inner) for key, inner in value.items()}
    return value.to_dicts() if isinstance(value, pl.DataFrame) else value
