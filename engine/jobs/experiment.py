"""`gridbench experiment run` and `register`: check a plan, register it, run it, audit it and record it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import polars as pl

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.core.output import Folder, Output, file_name, labelled
from gridbench.engine.core.tasks.executor import job_count, one_blas_thread
from gridbench.engine.evaluation.arm_set import check_arm_names
from gridbench.engine.evaluation.opening import open_study
from gridbench.engine.experiments.loading import PlanLike, draft_plan, load_plan, shipped_dependencies
from gridbench.engine.experiments.outcome import Outcome, RegistrationStatus
from gridbench.engine.experiments.plan import Plan
from gridbench.engine.experiments.records import RECORDS, PastResult, Records, now
from gridbench.engine.experiments.registration import (
    PYTHON_ARMS,
    PlanContent,
    content_of,
    hash_of,
    plain,
    reachable,
)
from gridbench.engine.experiments.run import run_plan
from gridbench.engine.experiments.setup.experiment import ExperimentSetup, Steps, no_steps
from gridbench.engine.experiments.validation import set_up
from gridbench.engine.experiments.verdict.audit import AuditInputs, audit, interval_widths
from gridbench.engine.experiments.verdict.predictions import check_predictions
from gridbench.engine.jobs.score import result_files, results_output
from gridbench.engine.models.user.adapter import ForeignModel, users_models
from gridbench.engine.models.user.identity import digest_in_0_2, model_digest
from gridbench.engine.models.user.interface import PointModel, QuantileModel
from gridbench.engine.report.experiment import experiment_page
from gridbench.engine.simulation import simulate_study
from gridbench.engine.store.folder import Store
from gridbench.engine.study.model import Study


def run_experiment(
    plan: PlanLike,
    study: Folder | Study | None = None,
    *,
    variant: str | None = None,
    arms: Mapping[str, PointModel | QuantileModel | Arm | dict[str, Any] | str] | None = None,
    out: Folder | None = None,
    records: Folder | None = None,
    store: Folder | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    steps: Steps = no_steps,
) -> Outcome:
    """Run a plan, and return its verdict with everything behind it.

    Args:
        plan: A TOML file, a shipped plan's name or number, a dictionary laid out like the file, or a `Plan`.
        study: A study's folder, or a `Study`. With none, the plan's `[fleet]` is simulated.
        variant: One of the plan's `[variants]`, to apply over the rest.
        arms: Your own models, by the names that the plan gives them. They always face the leakage gate.
            A string names an arm or a file of the study.
        out: A folder for the tables and the page. Without it or `records`, nothing is written.
        records: Where plans are registered and results are kept. The default is `experiments` under `out`.
        store: A folder of work to reuse. The default is `store` under `out`.
        scheduler: The address of a Dask scheduler, on which to score the periods.
        jobs: How many cores to use. The default is all of them.
        steps: Called with each step's name, to open a progress bar for it.

    Raises:
        InputError: The plan has mistakes, the study lacks something that it needs, or writing in `out`
            would replace an input or a file of yours.
    """
    named = {name: arm for name, arm in (arms or {}).items() if isinstance(arm, str)}
    own = {name: arm for name, arm in (arms or {}).items() if name not in named}
    (plan, mistakes), jobs = draft_plan(plan, variant, named), job_count(jobs)
    with mistakes.ahead_of_errors():
        given = simulate_study(**plan.settings.fleet).study if study is None else study
        opened = open_study(given, None, {}, out)
        guarded, setup, lacks = set_up(plan, opened, own, mistakes)
    check_arm_names(plan.scored_arms)
    name = "simulated fleet" if study is None else opened.name
    setup = replace(setup, jobs=jobs, steps=steps, store=Store.at(store, out), scheduler=scheduler)

    home = Path(records) if records is not None else None if out is None else Path(out) / RECORDS
    output = None if out is None else results_output(out, opened, experiment=True).check()
    kept = None if home is None else Records(home)
    past, dependencies = [], shipped_dependencies()
    if kept:
        past = kept.results()
        dependencies |= {other.name: other.summary.depends_on for other in kept.registrations()}
        models = _users_models(plan, setup)
        borrowed = _borrowed(plan, setup) | _model_entries(models, model_digest) | _python_arm_entries(own)
        registration = kept.before_run(plan, name, borrowed, _model_entries(models, digest_in_0_2))
    else:
        registration = RegistrationStatus(hash_of(content_of(plan)))

    with one_blas_thread():
        outcome, deciding = run_plan(guarded, setup, name, registration, list(lacks))
    outcome = replace(outcome, predictions=tuple(check_predictions(outcome)))
    outcome = replace(outcome, triggers=audit(AuditInputs(outcome, deciding, past, dependencies)))
    if kept:
        _write(outcome, output, kept)
    return outcome


def register_experiment(plan: PlanLike, records: Folder) -> str:
    """Fix a plan before it is run, and return its SHA-256 hash. Later changes are marked post hoc.

    Args:
        plan: As for `run_experiment`.
        records: The folder of records. Pass the same one to `run_experiment`.

    Raises:
        InputError: The plan has mistakes, or has changed since it was registered and run.
    """
    return Records(Path(records)).register(load_plan(plan)).hash


def _borrowed(plan: Plan, setup: ExperimentSetup) -> PlanContent:
    """Return the settings, arms, slices and groups that the plan takes from the study."""
    config = setup.study.config
    tables = {key: getattr(config, key) for key in ("arms", "slices", "groups")}
    offered = plain(
        {f"{key}.{name}": value for key, table in tables.items() for name, value in table.items()}
    )
    content = content_of(plan)
    used = reachable(offered | content, [content, list(plan.scored_arms)])
    borrowed = {key: value for key, value in offered.items() if key in used and key not in content}
    own = set(plan.settings.study)
    return borrowed | plain({"study.settings": config.study.model_dump(exclude=own, exclude_defaults=True)})


def _users_models(plan: Plan, setup: ExperimentSetup) -> dict[str, list[ForeignModel]]:
    models = (name for name in plan.scored_arms if name not in setup.study.forecasts)
    return {name: found for name in models if (found := users_models(setup.arm(name)))}


def _python_arm_entries(arms: Mapping[str, Any]) -> PlanContent:
    """Return the settings of arms given from Python. A user's own model is known by its code instead."""
    entries = {
        f"{PYTHON_ARMS}.{name}": arm.key if isinstance(arm, Arm) else arm
        for name, arm in arms.items()
        if isinstance(arm, Arm | dict)
    }
    return plain({PYTHON_ARMS: "recorded"} | entries)


def _model_entries(
    models: Mapping[str, list[ForeignModel]], digest: Callable[[object], str | None]
) -> PlanContent:
    """Return each arm's models as a record holds them. One that has no digest is known by its name alone."""
    return {
        f"models.{arm}": [" ".join(filter(None, (model.name, digest(model.instance)))) for model in own]
        for arm, own in models.items()
    }


def _write(outcome: Outcome, output: Output | None, records: Records) -> None:
    page, results = experiment_page(outcome), outcome.results
    html = page.html()
    past = PastResult(
        name=outcome.name,
        study=outcome.study,
        at=now(),
        verdict=outcome.verdict,
        post_hoc=outcome.registration.verdict_post_hoc,
        finding=f"{page.finding} {page.grounds.get('Found', '')}".strip(),
        labels=outcome.labels,
        widths=interval_widths(outcome.plan, results.totals) if results else (),
    )
    if output:
        files = result_files(results, report=False) if results else {}
        for period in outcome.periods[1:]:
            own = result_files(period.results, report=False) if period.results else {}
            own["contrasts.csv"] = labelled(period.contrasts, outcome.labels)
            files |= {f"periods/{file_name(period.name)}/{name}": content for name, content in own.items()}
        files["periods.csv"] = labelled(outcome.headlines, outcome.labels)
        output.write(files | {"experiment.json": summary_of(outcome), "report.html": html})
    records.save_result(past, html)


def summary_of(outcome: Outcome) -> dict[str, Any]:
    """Return the content of experiment.json."""

    def listed(entries: Sequence[Any]) -> list[dict[str, Any]]:
        fields = (vars(entry).items() for entry in entries)  # plots repeat the tables, so they are left out
        return [{key: _as_data(value) for key, value in own if key != "plots"} for own in fields]

    return {
        "format": 1,
        **{key: getattr(outcome, key) for key in ("name", "study", "labels", "verdict", "reason", "lacks")},
        "registration": asdict(outcome.registration),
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
