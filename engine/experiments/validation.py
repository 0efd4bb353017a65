"""Apply a plan to a study, and find its mistakes and what the data lacks before any model runs."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gridbench.engine.backtest.arm import Arm
from gridbench.engine.catalogue import BUILT_IN_ARMS
from gridbench.engine.contrasts.settings import contrast_mistakes
from gridbench.engine.core.clock import DAY
from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import parse, show_duration, suggest
from gridbench.engine.experiments.gates.leakage import Leakage
from gridbench.engine.experiments.mistakes import Mistakes
from gridbench.engine.experiments.plan import Plan
from gridbench.engine.experiments.registration import reachable
from gridbench.engine.experiments.setup.experiment import ExperimentSetup
from gridbench.engine.experiments.setup.periods import SCORED, TUNING, place_periods
from gridbench.engine.models.user.adapter import users_models
from gridbench.engine.scoring.levels import choose_levels
from gridbench.engine.scoring.metrics import contrast_metric, metrics_for
from gridbench.engine.scoring.request import RowLimits, ScoreRequest
from gridbench.engine.scoring.slices.built_in import FAMILIES
from gridbench.engine.scoring.slices.slicing import Slicing
from gridbench.engine.study.model import Study
from gridbench.engine.study.series import Readings
from gridbench.engine.study.settings import DEFAULT_HORIZON, StudySettings


def set_up(
    plan: Plan, study: Study, models: Mapping[str, Any], mistakes: Mistakes | None = None
) -> tuple[Plan, ExperimentSetup, tuple[str, ...]]:
    """Return the plan as it will run, its setup, and whatever the plan wants that the data lacks.

    `models` are arms given in Python. `mistakes` are those already found by `draft_plan`.
    """
    settings, mistakes = plan.settings, mistakes or Mistakes(plan.source)
    tables = {**study.config.arms, **_beside_plan(settings.arms, plan.folder)}
    tables |= {
        name: given if isinstance(given, Arm | dict) else {"model": given} for name, given in models.items()
    }
    _check_given(plan, models, tables, mistakes)
    study = _configured(plan, study, {*settings.arms, *models})
    actuals: Mapping[str, Readings] = {}
    for number, transform in enumerate(plan.transforms, 1):
        if not transform.arms:
            actuals = actuals or (study.readings if transform.score_against == "original" else {})
            with mistakes.caught(f"transforms[{number}]"):
                study = transform.apply(study)

    placed = place_periods(settings.periods, study)
    mistakes.extend(placed.mistakes)
    series = _row_series(plan, study, mistakes)
    files = [study.forecasts[name] for name in plan.scored_arms if name in study.forecasts]
    setup = ExperimentSetup(
        source=plan.source,
        settings=settings,
        contrasts=plan.contrasts,
        transforms=plan.transforms,
        scored_arms=plan.scored_arms,
        slices=tuple(dict.fromkeys(name for names in plan.named_slices().values() for name in names)),
        study=study,
        actuals=actuals,
        tables=tables,
        periods=placed.periods,
        series=series,
        levels=choose_levels(study.settings, files),
        block_metrics=tuple(metric for part in plan.analyses for metric in part.block_metrics()),
    )
    invalid = _invalid_arms(plan, setup, mistakes)
    _check_slices(plan, setup, mistakes)
    _check_figures(plan, setup, mistakes)
    _check_tuning(plan, setup, mistakes, invalid)
    for key, part in plan.parts.items():
        if invalid.isdisjoint(name for names in part.named_arms().values() for name in names):
            with mistakes.caught():
                mistakes.extend(f"{key}.{mistake}" for mistake in part.mistakes(setup))

    first = placed.periods[SCORED].first * DAY
    lacks = settings.needs.lacking(study, series, first)
    if plan.tuning and TUNING not in placed.periods:
        lacks += placed.lacks
    if lacks:
        name = study.folder or "this data"
        mistakes.found.append(
            "\n".join([f"{plan.source}: needs: {name} lacks", *(f"  - {lack}" for lack in lacks)])
            + "\nAdd what is missing, or leave out --study to run the plan on a simulated fleet"
        )
    mistakes.raise_if_any()
    return (
        _with_leakage_gate(plan, setup),
        setup,
        (*settings.wants.lacking(study, series, first), *placed.lacks),
    )


def _check_given(plan: Plan, models: Collection[str], tables: Mapping[str, Any], mistakes: Mistakes) -> None:
    """Refuse an arm from Python that nothing uses, since the plan would be judged without it."""
    named = [name for names in plan.named_arms().values() for name in names]
    used = reachable({f"arms.{name}": table for name, table in tables.items()}, named)
    for name in models:
        if f"arms.{name}" not in used:
            remedy = suggest(name, list(dict.fromkeys(named)))
            mistakes.add("arms", f"the plan has no arm {name!r} to replace; {remedy}")


def _configured(plan: Plan, study: Study, own_arms: set[str]) -> Study:
    """Override the study's settings, arms, slices and groups with the plan's, and drop its contrasts."""
    config, given = study.config, plan.settings.study
    checked = parse(StudySettings, given, plan.source, "study")
    changes = {
        "study": config.study.model_copy(update={key: getattr(checked, key) for key in given}),
        "arms": {name: table for name, table in config.arms.items() if name not in own_arms},
        "slices": {name: text for name, text in config.slices.items() if name not in plan.settings.slices},
        "groups": config.groups | plan.settings.groups,
        "contrasts": (),
    }
    files = {name: file for name, file in study.forecasts.items() if name not in own_arms}
    return replace(study, config=config.model_copy(update=changes), forecasts=files)


def _beside_plan(value: Any, folder: Path | None) -> Any:
    """Point each model's file at the one beside the plan, if there is one. Otherwise the study's is used."""
    if isinstance(value, dict):
        return {key: _beside_plan(inner, folder) for key, inner in value.items()}
    if isinstance(value, list):
        return [_beside_plan(inner, folder) for inner in value]
    if (
        folder
        and isinstance(value, str)
        and ".py:" in value
        and (folder / value.rpartition(":")[0]).is_file()
    ):
        return str(folder.resolve() / value)
    return value


def _row_series(plan: Plan, study: Study, mistakes: Mistakes) -> tuple[str, ...]:
    """Return the series that `[rows]` selects."""
    rows, groups = plan.settings.rows, study.config.groups
    known = [*study.meters, *study.blank_series]
    for name, members in plan.settings.groups.items():
        mistakes.check_names(f"groups.{name}", "series", members, known)
    mistakes.check_names("rows.series", "series or group", rows.series or (), [*known, *groups])
    named = {member for name in rows.series or study.meters for member in groups.get(name, (name,))}
    horizon = study.settings.horizon or DEFAULT_HORIZON
    if rows.leads and rows.leads[0] >= horizon and not study.forecasts:
        mistakes.add(
            "rows.leads", f"they all lie beyond the horizon of {show_duration(horizon)}; shorten them"
        )
    return tuple(
        name
        for name, meter in study.meters.items()
        if name in named and (rows.kinds is None or meter.kind is None or meter.kind in rows.kinds)
    )


def _invalid_arms(plan: Plan, setup: ExperimentSetup, mistakes: Mistakes) -> set[str]:
    """Build every arm that the plan names, and return the names of those that cannot be built."""
    files, invalid = setup.study.forecasts, set()
    known = [*setup.tables, *files, *BUILT_IN_ARMS]
    for key, names in plan.named_arms().items():
        for name in names:
            invalid.add(name)
            if name not in known:
                mistakes.check_names(key, "arm", [name], known)
            elif name in files and setup.transforms_of(name):
                problem = "is a file of forecasts, which no transform can reach; name a model"
                mistakes.add(key, f"{name!r} {problem}")
            else:
                with mistakes.caught():
                    if name not in files:
                        setup.arm(name)
                        for series_id in setup.series[:1]:
                            setup.arm_for(name, series_id)
                    invalid.remove(name)
    return invalid


def _check_slices(plan: Plan, setup: ExperimentSetup, mistakes: Mistakes) -> None:
    settings, config = plan.settings, setup.study.config
    # Each of the plan's conditions is tried with the others blanked, so that no mistake hides another.
    blank, before = dict.fromkeys(settings.slices, "hour >= 0"), len(mistakes.found)
    for name, text in setup.conditions.items():
        with mistakes.caught(""):
            Slicing.of(config, ScoreRequest(sql_slices=blank | {name: text}))
    if len(mistakes.found) == before:
        with mistakes.caught(""):
            Slicing.of(config, ScoreRequest(sql_slices=setup.conditions))
    try:
        Slicing.of(config, ScoreRequest(sql_slices=blank))
    except InputError:
        return  # already reported, and it would be again for every name
    with mistakes.caught("rows.slice"):
        Slicing.of(config, ScoreRequest(sql_slices=blank, limits=RowLimits(slice=settings.rows.slice)))
    for key, names in plan.named_slices().items():
        for name in names:
            if key != "cuts" and name in FAMILIES and name != "all":
                mistakes.add(key, f"{name!r} is a family of slices; name one of them")
            with mistakes.caught(key):
                Slicing.of(config, ScoreRequest(slices=(name,), sql_slices=blank))


def _check_figures(plan: Plan, setup: ExperimentSetup, mistakes: Mistakes) -> None:
    study = setup.study
    for number, contrast in enumerate(plan.contrasts, 1):
        series = [*study.meters, *study.blank_series, *study.config.groups]
        mistakes.extend(contrast_mistakes(contrast, f"contrasts[{number}]", setup.levels, series))
    for number, prediction in enumerate(plan.predictions, 1):
        mistakes.check_names(
            f"predictions[{number}].metric", "metric", [prediction.metric], metrics_for(setup.levels)
        )
    for key, measure in plan.measures().items():
        with mistakes.caught(""):
            contrast_metric(measure.metric, setup.levels, f"{key}.metric")


def _check_tuning(plan: Plan, setup: ExperimentSetup, mistakes: Mistakes, invalid: set[str]) -> None:
    for number, rule in enumerate(plan.tuning, 1):
        for arm in (arm for arm in rule.arms if arm in plan.settings.arms and arm not in invalid):
            for value in rule.values:
                if problem := setup.setting_error(arm, rule.setting, value):
                    mistakes.add(
                        f"tuning[{number}].values", f"{rule.setting} = {value!r} is refused: {problem}"
                    )
                    break


def _with_leakage_gate(plan: Plan, setup: ExperimentSetup) -> Plan:
    """Add a leakage gate for any of the user's own models that the plan's gates do not cover."""
    gates = [gate for gate in plan.gates if isinstance(gate, Leakage)]
    covered = {name for gate in gates for name in gate.arms or plan.scored_arms}
    models = (name for name in plan.scored_arms if name not in {*covered, *setup.study.forecasts})
    if not (arms := tuple(name for name in models if any(users_models(setup.arm(name))))):
        return plan
    added = Leakage(kind="leakage", name="leakage of own models", arms=arms)
    return replace(plan, gates=(added, *plan.gates))
