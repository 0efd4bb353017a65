"""A lazily changed view of one of a study's tables."""

from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

Original = TypeVar("Original")
Entry = TypeVar("Entry")


class PatchedTable(Mapping[str, Entry], Generic[Entry]):
    """A mapping that calls `change(name, entry)` on each entry as it is read, and keeps nothing."""

    def __init__(self, table: Mapping[str, Original], change: Callable[[str, Original], Entry]) -> None:
        self._table, self._change = table, change

    def __getitem__(self, name: str) -> Entry:
        return self._change(name, self._table[name])

    def __contains__(self, name: object) -> bool:
        return name in self._table

    def __iter__(self) -> Iterator[str]:
        return iter(self._table)

    def __len__(self) -> int:
        return len(self._table)
