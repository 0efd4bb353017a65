"""Read a plan from a file, a shipped plan's name or a dictionary, and name each mistake by its key."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import Settings, parse, suggest
from gridbench.engine.experiments.mistakes import Mistakes
from gridbench.engine.experiments.parts import read_part
from gridbench.engine.experiments.plan import Plan, WrittenPlan
from gridbench.engine.experiments.setup.periods import POOLED, SCORED, TUNING
from gridbench.engine.experiments.setup.settings import (
    PlanContrast,
    PlanSettings,
    Prediction,
    TailSlice,
    TuningRule,
)
from gridbench.engine.experiments.variants import KEYS, Tables, resolved
from gridbench.engine.simulation.settings import FleetSettings
from gridbench.engine.study.settings import StudySettings

PlanLike = str | Path | Mapping[str, Any] | Plan
_LISTS: Mapping[str, Callable[..., Any]] = {
    "contrasts": partial(parse, PlanContrast),
    "predictions": partial(parse, Prediction),
    "tuning": partial(parse, TuningRule),
    **{package: partial(read_part, package) for package in ("gates", "transforms", "analyses")},
}


def shipped_files() -> dict[str, Traversable]:
    """Return the TOML file of each plan that comes with gridbench, by name."""
    found = (file for file in (files(__package__) / "plans").iterdir() if file.name.endswith(".toml"))
    return {file.name.removesuffix(".toml"): file for file in sorted(found, key=lambda file: file.name)}


def shipped_plans() -> list[Plan]:
    """Load every plan that comes with gridbench, in order of name.

    Any of them can be passed to `run_experiment`, as can its name or number.
    """
    return [
        _valid_plan(*_from_tables(name, file.name, _read(file))) for name, file in shipped_files().items()
    ]


def shipped_dependencies() -> dict[str, Sequence[str]]:
    """Return the plans that each shipped plan depends on, without importing the parts that they use."""
    tables = {name: _read(file) for name, file in shipped_files().items()}
    named = {name: table.get("depends_on", []) for name, table in tables.items()}
    return {name: [plans] if isinstance(plans, str) else plans for name, plans in named.items()}


def same_plan(reference: str, name: str) -> bool:
    """Return whether `reference` is the plan's name, or the number that starts it."""
    number = name.partition("-")[0]
    return reference == name or (reference.isdecimal() and reference.lstrip("0") == number.lstrip("0"))


def load_plan(plan: PlanLike, variant: str | None = None, arms: Mapping[str, str] | None = None) -> Plan:
    """Read and check a plan. Checks that need a study are left to `run_experiment`.

    Args:
        plan: A TOML file, a shipped plan's name or number, or a dictionary laid out like the file. A
            dictionary takes its name from a `name` key.
        variant: One of the plan's `[variants]`, to apply over the rest.
        arms: By the name of an arm of the plan, the arm or file of the study that takes its place.

    Raises:
        InputError: The plan has mistakes. The message lists them all, by key.
    """
    return _valid_plan(*draft_plan(plan, variant, arms))


def _valid_plan(plan: Plan, mistakes: Mistakes) -> Plan:
    mistakes.raise_if_any()
    return plan


def draft_plan(
    plan: PlanLike, variant: str | None = None, arms: Mapping[str, str] | None = None
) -> tuple[Plan, Mistakes]:
    """Read as much of a plan as is valid, and collect its mistakes.

    The caller can then add those that only a study shows, and report them all together.
    """
    if isinstance(plan, Plan) and not variant and not arms:
        return plan, Mistakes(plan.source)
    folder = None
    if isinstance(plan, Plan):
        name, tables, before, replaced = plan.written or WrittenPlan(plan.name, plan.tables, None, {})
        source, folder, variant, arms = (
            plan.source,
            plan.folder,
            variant or before,
            {**replaced, **(arms or {})},
        )
    elif isinstance(plan, Mapping):
        name = source = str(plan.get("name", "plan"))
        tables = {key: value for key, value in plan.items() if key != "name"}
    elif (path := Path(plan)).is_file():
        name, source, tables, folder = path.stem, str(path), _read(path), path.parent
    else:
        file = shipped_file(str(plan))
        name, source, tables = file.name.removesuffix(".toml"), file.name, _read(file)
    draft, mistakes = _from_tables(name, source, tables, variant, arms)
    return replace(draft, folder=folder), mistakes


def shipped_file(reference: str) -> Traversable:
    """Return the file of the shipped plan with this name or number."""
    shipped = shipped_files()
    for name, file in shipped.items():
        if same_plan(reference, name):
            return file
    remedy = suggest(reference, list(shipped))
    raise InputError(f"{reference}: no such file, and no shipped plan has that name; {remedy}")


def _read(file: Traversable) -> Tables:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, OSError) as error:
        raise InputError(f"{file}: {error}; a plan is a TOML file in UTF-8") from None


def _from_tables(
    name: str, source: str, written: Tables, variant: str | None = None, arms: Mapping[str, str] | None = None
) -> tuple[Plan, Mistakes]:
    mistakes, as_written = Mistakes(source), WrittenPlan(name, written, variant, arms or {})
    tables, choices = resolved(
        written, variant, arms or {}, lambda other: _read(shipped_file(other)), mistakes
    )
    if choices:  # Each choice is an experiment of its own, with its own records.
        name = f"{name} ({', '.join(choices)})"
    keys = list(PlanSettings.model_fields)
    for key in sorted(set(tables) - set(keys)):
        mistakes.add(key, f"unknown key; {suggest(key, [*keys, *KEYS])}")

    def read_settings(given: Mapping[str, Any]) -> PlanSettings:
        stand_in = {} if given is known else {"hypothesis": "?"}  # the one key with no default
        return parse(PlanSettings, {**stand_in, **given}, source)

    known = {key: tables[key] for key in keys if key in tables}
    if (settings := mistakes.read_valid_part("", known, read_settings)) is None:
        raise InputError("\n".join(mistakes.found))
    for key, kind in (("study", StudySettings), ("fleet", FleetSettings)):
        valid = mistakes.read_valid_part(key, getattr(settings, key), partial(_checked, kind, source, key))
        settings = settings.model_copy(update={key: valid or {}})
    lists: dict[str, Any] = dict.fromkeys(_LISTS, ())
    for key, read in _LISTS.items():
        for number, table in enumerate(listed(tables, key), 1):
            place = f"{key}[{number}]"
            if entry := mistakes.read_valid_part(place, table, partial(read, source=source, key=place)):
                lists[key] += (entry,)
                mistakes.written_as[f"{key}[{len(lists[key])}]"] = place
    plan = Plan(name, source, tables, settings, **lists, written=as_written)
    _check_references(plan, mistakes)
    return plan, mistakes


def _checked(kind: type[Settings], source: str, key: str, table: dict[str, Any]) -> dict[str, Any]:
    parse(kind, table, source, key)
    return table


def listed(tables: Mapping[str, Any], key: str) -> list[Any]:
    """Return the tables of one `[[key]]`. Contrasts come with `[every_contrast]` filled in."""
    found, common = tables.get(key), tables.get("every_contrast") if key == "contrasts" else None
    if not isinstance(found, list | tuple):
        return []
    return [{**common, **t} if isinstance(t, dict) and isinstance(common, dict) else t for t in found]


def _check_references(plan: Plan, mistakes: Mistakes) -> None:
    """Check that the plan's entries refer to each other correctly. This needs no study."""
    settings = plan.settings
    whole = {key for key in _LISTS if len(getattr(plan, key)) == len(listed(plan.tables, key))}
    decided = any(contrast.planned for contrast in plan.contrasts) or plan.gates or plan.analyses
    if not decided and whole >= {"contrasts", "gates", "analyses"}:
        mistakes.add(
            "contrasts", "nothing could decide this plan; add a planned contrast, a gate or an analysis"
        )
    for key in ("contrasts", "tuning", "gates", "analyses"):
        mistakes.check_distinct(key, [entry.label for entry in getattr(plan, key)])
    for number, contrast in enumerate(plan.contrasts, 1):
        if contrast.arm == contrast.reference:
            mistakes.add(f"contrasts[{number}].reference", "it is the arm itself; name another")

    periods = [SCORED, *(name for name in settings.periods if name not in (SCORED, TUNING))]
    if POOLED in settings.periods:
        mistakes.add(f"periods.{POOLED}", "that name is the pooled estimate's; list periods under `pool`")
    periods += [name for name in settings.pool if mistakes.was_skipped(f"periods.{name}")]
    mistakes.check_names("pool", "scored or replicate period", settings.pool, periods)
    if len(set(settings.pool)) == 1 or (settings.decide_on == POOLED and not settings.pool):
        mistakes.add("pool", 'a pooled estimate needs two periods, like ["scored", "replicate"]')
    if plan.tuning and TUNING not in settings.periods:
        mistakes.add("periods.tuning", 'tuning rules need a period of their own, like earlier = "1y"')
    for number, rule in enumerate(plan.tuning, 1):
        for figure in filter(None, (rule.minimise, rule.harm)):
            if isinstance(settings.slices.get(figure.slice), TailSlice):
                problem = f"the tail {figure.slice!r} is set by the scored period; tune on a slice in SQL"
                mistakes.add(f"tuning[{number}]", problem)
        mistakes.check_names(f"tuning[{number}].arms", "arm of this plan", rule.arms, settings.arms)
        mistakes.check_names(f"tuning[{number}].minimise.arm", "tuned arm", [rule.minimise.arm], rule.arms)
        mistakes.check_names(
            f"tuning[{number}].harm.arm", "tuned arm", [rule.harm.arm] if rule.harm else [], rule.arms
        )

    numeric = [r.label for r in plan.tuning if all(isinstance(value, int | float) for value in r.values)]
    analyses = {analysis.label: analysis for analysis in plan.analyses}
    for number, prediction in enumerate(plan.predictions, 1):
        key = f"predictions[{number}]"
        for kind, field, what, labels in (
            ("contrasts", "contrast", "contrast", [contrast.label for contrast in plan.contrasts]),
            ("tuning", "tuning", "tuning rule over numbers", numeric),
            ("analyses", "analysis", "analysis", list(analyses)),
        ):
            if kind in whole:  # or it may name an entry that could not be read
                mistakes.check_names(f"{key}.{field}", what, [getattr(prediction, field)], labels)
        pooled = [POOLED] if settings.pool and prediction.contrast else []
        mistakes.check_names(f"{key}.period", "period", [prediction.period], periods + pooled)
        if prediction.analysis in analyses:
            values = analyses[prediction.analysis].value_names()
            mistakes.check_names(f"{key}.value", "figure", [prediction.value or ""], values)
