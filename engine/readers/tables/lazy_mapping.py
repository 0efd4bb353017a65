"""Series and sites are built when they are asked for, so that memory does not grow with the fleet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

Item = TypeVar("Item")


class LazyMapping(Mapping[str, Item]):
    """A mapping that builds each value when it is asked for, and keeps the last few."""

    def __init__(self, keys: Sequence[str], load: Callable[[str], Item], keep: int) -> None:
        self._keys, self._load, self._keep = dict.fromkeys(keys), load, keep
        self._cached = lru_cache(keep)(load)

    def __reduce__(self) -> tuple[object, ...]:
        return LazyMapping, (list(self._keys), self._load, self._keep)

    def __getitem__(self, key: str) -> Item:
        if key not in self._keys:
            raise KeyError(key)
        return self._cached(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
