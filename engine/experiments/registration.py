"""Hash a plan, and find which of its results are post hoc once it differs from what was registered.

Users' records hold these hashes, so a change to `content_of` or `hash_of` is a change of stored format.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from gridbench.engine.experiments.loading import listed
from gridbench.engine.experiments.outcome import RegistrationStatus
from gridbench.engine.experiments.plan import Plan
from gridbench.engine.experiments.variants import words_in

PlanContent = dict[str, Any]  # by key, such as "hypothesis", "arms.weekly" or "contrasts.C1"

PYTHON_ARMS = "python_arms"  # the table of arms that were handed to a run, and are not in the plan

# Written or revised after the run, by design.
_EDITORIAL = {"title", "theme", "also_relevant", "status", "take_home", "caveats", "depends_on"}
_BY_NAME = ("arms", "slices", "groups", "periods")
_NAMEABLE = ("arms", PYTHON_ARMS, "models", "slices", "groups")
_MOVES_EVERY_FIGURE = ("rows", "study", "fleet", "transforms", "tuning", "periods.scored", "periods.tuning")
_MOVES_THE_VERDICT = ("hypothesis", "gates", "analyses", "pilot", "pool", "decide_on")


def content_of(plan: Plan) -> PlanContent:
    """Return what registration fixes. Layout, comments and the order of keys are no part of it."""
    content: PlanContent = {}
    for key, value in plan.tables.items():
        if key in _BY_NAME:
            content |= {f"{key}.{name}": table for name, table in value.items()}
        elif key not in _EDITORIAL | {"contrasts", "every_contrast"}:
            content[key] = value
    for contrast, table in zip(plan.contrasts, listed(plan.tables, "contrasts"), strict=True):
        content[f"contrasts.{contrast.label}"] = {**table, "planned": contrast.planned}
    return plain(content)


def plain(content: Mapping[str, Any]) -> PlanContent:
    """Return the content as JSON types. An object that has no JSON form stands as its class's name."""
    return to_jsonable_python(
        content, inf_nan_mode="strings", fallback=lambda value: type(value).__qualname__
    )


def hash_of(content: PlanContent) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def reachable(content: PlanContent, start: Any) -> set[str]:
    """Return the keys of the arms, slices and groups that `start` names, and of those that they name."""
    reached: set[str] = set()
    waiting = list(words_in(start))
    while waiting:
        word = waiting.pop()
        for key in {f"{table}.{word}" for table in _NAMEABLE} - reached:
            reached.add(key)
            waiting.extend(words_in(content.get(key)))
    return reached


def compare_with_registered(
    plan: Plan, registered: PlanContent, at: str, borrowed: PlanContent, first_borrowed: PlanContent
) -> RegistrationStatus:
    """Find what has changed since registration, and which contrasts that makes post hoc.

    `borrowed` is what the plan takes from the study now, and `first_borrowed` what it took on its first run.
    """
    content = content_of(plan)
    now, then = borrowed | content, first_borrowed | registered
    changes = sorted(key for key in now.keys() | then.keys() if now.get(key) != then.get(key))
    everything = any(_under(key, _MOVES_EVERY_FIGURE) for key in changes)
    everything |= bool(reachable(now, [now.get("rows"), now.get("tuning")]).intersection(changes))
    # Dropping a planned contrast would loosen the others' confidence, and could hide one that failed.
    dropped = any(_is_planned(key, then) and not _is_planned(key, now) for key in changes)
    touched = [
        contrast
        for contrast in plan.contrasts
        if everything
        or (dropped and contrast.planned)
        or {key := f"contrasts.{contrast.label}", *reachable(now, now[key])}.intersection(changes)
    ]
    labels = tuple(contrast.label for contrast in touched)
    judges = [*plan.gates, *(analysis for analysis in plan.analyses if analysis.decides)]
    judged = {label for part in judges for label in part.named_contrasts()}
    every_period = plan.settings.decide_on == "pooled" or bool(judged)
    verdict = everything or dropped or any(c.planned or c.label in judged for c in touched)
    verdict |= any(_under(key, _MOVES_THE_VERDICT + ("periods",) * every_period) for key in changes)
    verdict |= bool(reachable(now, [part.model_dump(mode="json") for part in judges]).intersection(changes))
    return RegistrationStatus(hash_of(content), hash_of(registered), at, tuple(changes), labels, verdict)


def _under(key: str, tables: tuple[str, ...]) -> bool:
    return any(key == table or key.startswith(f"{table}.") for table in tables)


def _is_planned(key: str, content: PlanContent) -> bool:
    return key.startswith("contrasts.") and key in content and content[key]["planned"]
