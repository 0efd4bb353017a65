"""Turn a plan as written into the plan as run: what it extends, the variant that is selected, and its arms.

Only the result is hashed, so a variant counts only when it is selected.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import suggest
from gridbench.engine.experiments.mistakes import Mistakes

Tables = Mapping[str, Any]
KEYS = ("extends", "variant", "variants")
_INHERITED = ("needs", "wants", "fleet", "study", "rows", "slices", "periods")


def resolved(
    tables: Tables,
    variant: str | None,
    arms: Mapping[str, str],
    read_shipped: Callable[[str], Tables],
    mistakes: Mistakes,
) -> tuple[dict[str, Any], list[str]]:
    """Return the plan's tables as they will run, and the choices that led to them, for its name."""
    own, choices = {key: value for key, value in tables.items() if key not in KEYS}, []
    if "extends" in tables:
        try:
            parent = resolved(read_shipped(str(tables["extends"])), None, {}, read_shipped, mistakes)[0]
            own = _overridden({key: parent[key] for key in _INHERITED if key in parent}, own)
        except InputError as error:
            mistakes.add("extends", str(error))
    variants = tables.get("variants", {})
    if not isinstance(variants, dict) or not all(isinstance(each, dict) for each in variants.values()):
        mistakes.add("variants", "write a table for each, like [variants.published]")
    elif (variant := variant or tables.get("variant")) is not None:
        mistakes.check_names("variant", "variant", [variant := str(variant)], variants)
        own, choices = _overridden(own, variants.get(variant, {})), [variant]
    if arms and isinstance(defined := own.get("arms", {}), dict):
        named = words_in([own.get(key) for key in ("baselines", "contrasts", "every_contrast")])
        for name in sorted(arms.keys() - defined.keys() - set(named)):
            mistakes.add("arms", f"the plan has no arm {name!r} to replace; {suggest(name, list(defined))}")
        for name, arm in sorted(arms.items()):
            if arm != name and arm in defined:
                mistakes.add("arms", f"{name}={arm}: {arm!r} is also an arm of the plan; rename yours")
        pointed = defined | {name: {"model": arm} for name, arm in arms.items()}
        # An arm that is pointed at its own name is the study's.
        own["arms"] = {name: table for name, table in pointed.items() if arms.get(name) != name}
        choices += [f"{name}={arm}" for name, arm in sorted(arms.items())]
    return own, choices


def words_in(value: Any) -> Iterator[str]:
    """Yield every string in a table, and every word of those strings, since SQL can name slices too."""
    if isinstance(value, str):
        yield value
        yield from "".join(letter if letter.isalnum() or letter == "_" else " " for letter in value).split()
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from words_in(inner)


def _overridden(tables: Tables, changes: Tables) -> dict[str, Any]:
    """Each key of a top-level table replaces its namesake, and so does anything else at the top."""
    return dict(tables) | {
        key: tables[key] | value if isinstance(value, dict) and isinstance(tables.get(key), dict) else value
        for key, value in changes.items()
    }
