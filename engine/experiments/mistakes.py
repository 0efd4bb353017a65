"""Collect a plan's mistakes, so that its author sees them all at once."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from gridbench.engine.core.errors import InputError
from gridbench.engine.core.settings import KeyPath, SettingsError, place_of, suggest

Read = TypeVar("Read")
_KEY = re.compile(r"[^.\[\]]+")


class Mistakes:
    """The mistakes found so far, and the keys that were skipped because of them."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.found: list[str] = []
        self.written_as: dict[str, str] = {}  # an entry's key in the file, if one before it could not be read
        self._skipped: list[list[str]] = []

    def add(self, key: str, problem: str) -> None:
        self.extend([f"{key}: {problem}" if key else problem])

    def extend(self, keyed: Iterable[str]) -> None:
        """Add mistakes written as "key: problem". Leave out any that a skipped value may have caused."""
        for given in keyed:
            entry, bracket, rest = given.partition("]")
            mistake = self.written_as.get(entry + bracket, entry + bracket) + rest
            if not self.was_skipped(mistake.partition(": ")[0]):
                self.found.append(f"{self.source}: {mistake}")

    def was_skipped(self, key: str) -> bool:
        """Return whether `key`, a table around it or a value inside it was skipped as invalid."""
        parts = _KEY.findall(key)
        return any(parts[: len(other)] == other[: len(parts)] for other in self._skipped)

    def read_valid_part(self, key: str, table: Any, read: Callable[[Any], Read]) -> Read | None:
        """Read a table. If that fails, note its mistakes and try again without the invalid values."""
        try:
            return read(table)
        except InputError as error:
            self.found.append(str(error))
            paths = error.paths if isinstance(error, SettingsError) else [()]
        self._skipped += [_KEY.findall(place_of(key, path)) for path in paths]
        if () not in paths:
            with suppress(InputError):
                return read(_without(table, paths))
        self._skipped.append(_KEY.findall(key))
        return None

    def check_names(self, key: str, what: str, names: Iterable[str | None], choices: Collection[str]) -> None:
        """Add a mistake for each of `names` that is not among `choices`."""
        for name in names:
            if name is not None and name not in choices:
                remedy = suggest(name, list(choices)) if choices else "there are none"
                self.add(key, f"no {what} is called {name!r}; {remedy}")

    def check_distinct(self, key: str, labels: list[str]) -> None:
        """Add a mistake for each entry of the list `key` that repeats an earlier one's name."""
        for number, label in enumerate(labels, 1):
            if label in labels[: number - 1]:
                self.add(f"{key}[{number}].name", f"another is called {label!r}; give each its own name")

    @contextmanager
    def caught(self, key: str | None = None) -> Iterator[None]:
        """Record an InputError as a mistake.

        It is filed under `key`. Pass "" if its message starts with a key, and None if it names its file too.
        """
        try:
            yield
        except InputError as error:
            if key is None:
                self.found.append(str(error))
            else:
                self.add(key, str(error))

    @contextmanager
    def ahead_of_errors(self) -> Iterator[None]:
        """If an InputError ends the checking, list the mistakes found so far before it."""
        try:
            yield
        except InputError as error:
            raise InputError(_listed([*self.found, str(error)])) from None

    def raise_if_any(self) -> None:
        """Raise an InputError that lists the mistakes, if there are any."""
        if self.found:
            raise InputError(_listed(self.found))


def _listed(mistakes: list[str]) -> str:
    return "\n".join(dict.fromkeys("\n".join(mistakes).split("\n")))


def _without(table: Mapping[str, Any], paths: Sequence[KeyPath]) -> dict[str, Any]:
    """Return the table without the values at `paths`. A list that holds one of them is dropped whole."""
    kept = {}
    for key, value in table.items():
        inner = [path[1:] for path in paths if path[:1] == (key,)]
        if not inner:
            kept[key] = value
        elif isinstance(value, Mapping) and value and all(inner):
            kept[key] = _without(value, inner)
    return kept
