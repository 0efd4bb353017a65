"""Mistakes, gathered so that a plan's author sees them all at once."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from gridbench.engine.errors import InputError
from gridbench.engine.study.settings import suggest


class Mistakes:
    def __init__(self, source: str) -> None:
        self.source = source
        self.found: list[str] = []

    def add(self, key: str, problem: str) -> None:
        self.extend([f"{key}: {problem}" if key else problem])

    def extend(self, keyed: Iterable[str]) -> None:
        self.found.extend(f"{self.source}: {mistake}" for mistake in keyed)

    def known(self, key: str, what: str, names: Iterable[str | None], choices: Collection[str]) -> None:
        for name in names:
            if name is not None and name not in choices:
                remedy = suggest(name, list(choices)) if choices else "there are none"
                self.add(key, f"no {what} is called {name!r}; {remedy}")

    def distinct(self, key: str, labels: list[str]) -> None:
        for number, label in enumerate(labels, 1):
            if label in labels[: number - 1]:
                self.add(f"{key}[{number}].name", f"another is called {label!r}; give each its own name")

    @contextmanager
    def caught(self, key: str | None = None) -> Iterator[None]:
        """Keeps an InputError. With a key, it is about that key of the plan; with "", it names its own."""
        try:
            yield
        except InputError as error:
            if key is None:
                self.found.append(str(error))
            else:
                self.add(key, str(error))

    def stop(self) -> None:
        if self.found:
            raise InputError("\n".join(dict.fromkeys(self.found)))
