"""Writes the parts of the reference that come from the code. `.ci/docs` runs it, through cog.

A setting is described by its `#:` comment, a command by its help, and anything else by its docstring.
"""

import ast
import inspect
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pkgutil import iter_modules, resolve_name
from textwrap import dedent
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from gridbench.cli.main import app
from gridbench.engine import catalogue
from gridbench.engine.core.settings import Settings

# These are set by the engine, and are no keys of a user's table.
_INTERNAL = {"source", "instance", "digest", "installed", "own_version", "kind", "name"}
_LONGEST_DEFAULT = 40  # characters
_SHARED_BY = 3  # An option that so many commands describe alike is listed once.
_ALIKE = ("out", "store", "scheduler", "jobs", "progress", "**tables")  # in every function that has them


def _table(headers: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    headers = list(headers)
    print(f"| {' | '.join(headers)} |\n|{'---|' * len(headers)}")
    for row in rows:
        print("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |")


def _summary(thing: object) -> str:
    return " ".join(inspect.cleandoc(thing.__doc__ or "").split("\n\n")[0].split())


def _comments(kind: type) -> dict[str, str]:
    """Return each field's `#:` comment, which follows it or stands above it."""
    found = {}
    for base in reversed([each for each in kind.__mro__ if issubclass(each, Settings)]):
        source = dedent(inspect.getsource(base))
        lines, previous = source.splitlines(), 0
        for node in ast.parse(source).body[0].body:
            text = " ".join(re.findall(r"#: (.*)", "\n".join(lines[previous : node.end_lineno])))
            if text and isinstance(node, ast.AnnAssign):
                found[ast.unparse(node.target)] = text
            previous = node.end_lineno
    return found


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value is None or value in ((), {}) or isinstance(value, Settings):
        return ""
    annotation = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    text = json.dumps(TypeAdapter(annotation).dump_python(value, mode="json"), ensure_ascii=False)
    text = re.sub(r"\.0\b", "", text)
    return f"`{text}`" if len(text) <= _LONGEST_DEFAULT else "built in"


def _choices(annotation: Any) -> Iterator[str]:
    if get_origin(annotation) is Literal:
        yield from (json.dumps(each) for each in get_args(annotation))
    else:
        for part in get_args(annotation):
            yield from _choices(part)


def _keys(kind: type[Settings], beyond: type[Settings]) -> Iterator[tuple[str, str, str, str]]:
    """Yield the name, default, choices and comment of each key that `beyond` lacks."""
    comments = _comments(kind)
    for name, field in kind.model_fields.items():
        if name not in beyond.model_fields and (name not in _INTERNAL or name in comments):
            choices = [] if name in ("refit", "graph") else list(dict.fromkeys(_choices(field.annotation)))
            yield name, _default(field), ", ".join(choices), comments.get(name, "")


def _class(home: str | None) -> Any:
    return resolve_name(f"gridbench.engine.{home}") if home else Settings


def settings(home: str, beyond: str | None = None) -> None:
    """Print a table of the settings of the class at `home`. Each must have a comment."""
    rows = []
    for name, default, choices, comment in _keys(_class(home), _class(beyond)):
        if not comment:
            raise ValueError(f"{home}.{name} needs a `#:` comment")
        rows.append((f"`{name}`", default, f"{comment} Choices: {choices}." if choices else comment))
    _table(("Key", "Default", "Meaning"), rows)


def _in_brief(kind: type[Settings], beyond: type[Settings] = Settings) -> str:
    listed = []
    for name, default, choices, comment in _keys(kind, beyond):
        notes = "; ".join(filter(None, ["required" * (default == "required"), choices, comment]))
        setting = f"`{name} = {default[1:]}" if default.startswith("`") else f"`{name}`"
        listed.append(f"{setting} ({notes})" if notes else setting)
    return ", ".join(listed)


def keys(home: str, beyond: str | None = None) -> None:
    """Print the same as one sentence."""
    print(f"Keys: {_in_brief(_class(home), _class(beyond))}.")


def _kinds(heading: str, kinds: Iterable[tuple[str, type[Settings]]], beyond: type[Settings]) -> None:
    rows = [(f"`{name}`", _summary(kind), _in_brief(kind, beyond)) for name, kind in kinds]
    if lacking := [name for name, summary, _ in rows if not summary]:
        raise ValueError(f"these need docstrings: {', '.join(lacking)}")
    _table((heading, "What it does", "Keys"), rows)


def stages() -> None:
    _kinds("Stage", ((name, _class(stage.home)) for name, stage in catalogue.STAGES.items()), Settings)


def models(*names: str) -> None:
    _kinds("Model", ((name, _class(catalogue._MODELS[name])) for name in names), Settings)


def plan_parts(package: str, base: str) -> None:
    home = import_module(f"gridbench.engine.experiments.{package}")
    names = sorted(module.name for module in iter_modules(home.__path__))
    homes = ((name, f"experiments.{package}.{name}.{name.title().replace('_', '')}") for name in names)
    _kinds("Kind", ((name, _class(path)) for name, path in homes), _class(f"experiments.parts.{base}"))


def _leaves(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, child in getattr(command, "commands", {}).items():
        yield from _leaves(f"{name} {word}", child)


def _option(parameter: Any) -> tuple[str, str]:
    names = [name for name in (*parameter.opts, *parameter.secondary_opts) if name.startswith("-")]
    usage = " ".join(filter(None, [", ".join(names), parameter.metavar])) or parameter.name.upper()
    default = parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
    shown = default not in (None, "") and not isinstance(default, bool)
    return f"`{usage}`", parameter.help + f" Default: {default}." * shown


def commands() -> None:
    found = dict(_leaves("gridbench", typer.main.get_command(app)))
    counts = Counter(_option(each) for command in found.values() for each in command.params)
    shared = [option for option, count in counts.items() if count >= _SHARED_BY]
    print("## Shared options\n")
    _table(("Option", "Meaning"), shared)
    for name, command in found.items():
        options = list(map(_option, command.params))
        also = ", ".join(
            f"`{usage.strip('`').split()[0]}`" for usage, text in options if (usage, text) in shared
        )
        print(f"\n## `{name}`\n\n{' '.join(command.help.split())}{f' It takes {also}.' * bool(also)}")
        if own := [option for option in options if option not in shared]:
            print()
            _table(("Option", "Meaning"), own)


def _section(thing: object, title: str) -> str:
    found = re.search(rf"^{title}:\n(.*?)(?:\n\n|\Z)", inspect.getdoc(thing) or "", re.DOTALL | re.MULTILINE)
    return dedent(found[1]) if found else ""


def _entries(thing: object, title: str) -> list[tuple[str, str]]:
    pairs = re.findall(r"^(\S.*?): (.*(?:\n .*)*)", _section(thing, title), re.MULTILINE)
    return [(f"`{name}`", " ".join(text.split())) for name, text in pairs]


def _call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return name + re.sub(r"<function .*?>", "...", text)


def _public(home: str, test: Callable[[object], bool]) -> dict[str, Any]:
    package = import_module(home)
    return {name: getattr(package, name) for name in package.__all__ if test(getattr(package, name))}


def functions(*first: str) -> None:
    """Print the engine's functions, with `first` before the rest. No argument is described twice."""
    found, described = dict.fromkeys(first) | _public("gridbench.engine", inspect.isfunction), set()
    for name, function in found.items():
        returns = " ".join(_section(function, "Returns").split())
        returns = f" Returns {returns[0].lower()}{returns[1:]}" if returns else ""
        print(f"### `{name}`\n\n`{_call(name, function)}`\n\n{_summary(function)}{returns}\n")
        keyed = {row[0] if row[0].strip("`") in _ALIKE else row: row for row in _entries(function, "Args")}
        if new := [row for key, row in keyed.items() if key not in described]:
            _table(("Argument", "Meaning"), new)
            print()
        described |= keyed.keys()


def kernels() -> None:
    found = _public("gridbench.kernels", inspect.isfunction)
    _table(
        ("Function", "What it does"),
        ((f"`{_call(name, each)}`", _summary(each)) for name, each in found.items()),
    )


def classes(package: str) -> None:
    found = _public(package, inspect.isclass)
    _table(("Class", "What it is"), ((f"`{name}`", _summary(each)) for name, each in found.items()))


def attributes(name: str) -> None:
    _table((f"`{name}`", "Holds"), _entries(_class(name), "Attributes"))
