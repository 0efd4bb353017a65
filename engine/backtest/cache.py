"""The backtest's one cache. Models use it through the `cached` decorator, which makes its own keys."""

from __future__ import annotations

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial, wraps
from itertools import chain, groupby
from typing import Any, Generic, NamedTuple, Self, TypeVar, cast, overload

import numpy as np

from gridbench.engine.backtest.series_store import SeriesStore
from gridbench.engine.backtest.tracing import Reads, note, with_reads
from gridbench.engine.core.rows import Forecast
from gridbench.engine.core.settings import Settings
from gridbench.engine.core.tasks.shared_work import in_any_order

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")
ByOrigin = TypeVar("ByOrigin", np.ndarray, Forecast)  # an array is (..., origin, column)


class KeyedSettings(Settings):
    """Settings that can be an argument of a cached function."""

    @cached_property
    def key(self) -> str:
        """Equal for objects of one class whose settings are equal."""
        return repr(self)

    def with_changes(self, **changes: Any) -> Self:
        """Return a copy with other settings, which are not validated."""
        fields: dict[str, Any] = {name: getattr(self, name) for name in type(self).model_fields}
        return cast(Self, self.model_construct(**fields | changes))

    def with_defaults(self, *names: str) -> Self:
        """Return a copy with these settings reset, so that objects which differ only in them share work."""
        fields = type(self).model_fields
        return self.with_changes(**{name: fields[name].default for name in names})

    def __copy__(self) -> Self:
        """`model_copy` changes settings afterwards, so what was derived from them must not come along."""
        return self.with_changes()

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        """Yield the settings that differ from their defaults, as users write them."""
        for name, info in type(self).model_fields.items():
            value = getattr(self, name)
            if info.repr and value != info.get_default(call_default_factory=True):
                yield name, self.model_dump(include={name}).get(name, value) if type(value) is int else value


class Options(NamedTuple):
    store: bool = False
    latest_only: bool = False
    slow: bool = False


class Scope:
    """What a cached function reads its data from: a `View`, a `FleetView` or a `Batch`."""

    def recall(self, name: Hashable, compute: Callable[[Any], Value], options: Options) -> Value:
        """Return `compute` of this scope, from the cache if it is there."""
        raise NotImplementedError


@overload
def cached(function: Function, /) -> Function: ...
@overload
def cached(
    *, store: bool = ..., latest_only: bool = ..., slow: bool = ...
) -> Callable[[Function], Function]: ...
def cached(function: Any = None, /, **options: bool) -> Any:
    """Compute a pure function or method once for each value of its arguments, which are given by position.

    Its first argument, after any `self`, says how widely the result is shared:

    - a `View`: by all arms, for one series at one time;
    - a `FleetView`: by all series too;
    - a `Batch`: origin by origin. The function returns a `Forecast` or a (..., origin, column) array, and is
      called only for the origins that are missing, a calendar month at a time.

    The other arguments must be hashable, or be `KeyedSettings`. Set `store` to keep small, slow results
    between runs. Set `latest_only` for large results that only the next few calls will need. Set `slow` for
    a fleet's result that one process should make, and pickle for the others. A result must not hold its first
    argument, or the series' memory would not be freed when its task ends.
    """
    if function is None:
        return partial(cached, **options)
    chosen, label = Options(**options), f"{function.__module__}.{function.__qualname__}"

    @wraps(function)
    def through_cache(*arguments: Any) -> Any:
        at = 0 if isinstance(arguments[0], Scope) else 1
        before, after = arguments[:at], arguments[at + 1 :]
        name = (label, *map(_key_of, before), *map(_key_of, after))
        return arguments[at].recall(name, lambda scope: function(*before, scope, *after), chosen)

    return through_cache


def _key_of(argument: Any) -> Hashable:
    if type(argument) in (int, str, tuple):  # the commonest, and much quicker to tell than a pydantic class
        return argument
    if callable(argument):
        return argument.__module__, argument.__qualname__, _key_of(getattr(argument, "__self__", None))
    return getattr(argument, "key", argument)


@dataclass(eq=False)
class _Block(Generic[ByOrigin]):
    """The result of one call for consecutive origins."""

    name: Hashable
    origins: list[int]
    value: ByOrigin
    reads: Reads
    arrays: list[np.ndarray] = field(init=False)

    def __post_init__(self) -> None:
        self.arrays = [self.value] if isinstance(self.value, np.ndarray) else self.value.arrays()
        for array in self.arrays:
            array.flags.writeable = False

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    def at(self, origins: list[int]) -> ByOrigin:
        if origins == self.origins:
            return self.value
        first = bisect_left(self.origins, origins[0])
        chosen: slice | np.ndarray = slice(first, first + len(origins))
        if self.origins[first : first + len(origins)] != origins:
            chosen = np.searchsorted(self.origins, origins)
        return self.value[..., chosen, :] if isinstance(self.value, np.ndarray) else self.value.take(chosen)


class Cache:
    """The results for one series. Those kept by origin go, least recently used first, beyond `budget` bytes.

    A cache that several threads use needs a `lock`.
    """

    def __init__(
        self, budget: int, store: SeriesStore | None = None, lock: AbstractContextManager[Any] | None = None
    ) -> None:
        self._room, self._store, self._lock = budget, store, lock or nullcontext()
        self._values: dict[Hashable, tuple[Any, Reads, int]] = {}
        self._blocks: OrderedDict[_Block, None] = OrderedDict()
        self._block_of: dict[Hashable, dict[int, _Block]] = {}  # by name, then by origin

    def at_time(self, name: Hashable, time: int, compute: Callable[[], Value], options: Options) -> Value:
        """Return the result called `name` as of `time`."""
        key = name if options.latest_only else (name, time)
        with self._lock:
            held = self._values.get(key)
            if held is None or held[2] != time:
                if options.store and self._store:
                    compute = cast(Any, partial(self._store.fit, repr(name), time, cast(Any, compute)))
                held = self._values[key] = (*with_reads(compute), time)
        note(held[1])
        value: Value = held[0]
        return value

    def by_origin(
        self,
        name: Hashable,
        origins: np.ndarray,
        split: Callable[[np.ndarray], Iterable[np.ndarray]],
        compute: Callable[[np.ndarray], ByOrigin],
        options: Options,
    ) -> ByOrigin:
        """Return the read-only result for increasing `origins`. `split` groups those to be computed."""
        with self._lock:
            block_of, wanted = self._block_of.setdefault(name, {}), origins.tolist()
            # The blocks in hand are noted first, since admitting new ones may push them out.
            held = [(block, list(own)) for block, own in groupby(wanted, block_of.get)]
            if missing := [own for block, own in held if block is None]:
                if options.store and self._store:
                    compute = cast(Any, partial(self._store.by_origin, repr(name), cast(Any, compute)))
                groups, reads = with_reads(lambda: list(split(np.array(list(chain(*missing))))))
                found = {origin: block for block, own in held if block for origin in own}
                for block in in_any_order(partial(self._admit, name, compute, reads), groups):
                    found.update(dict.fromkeys(block.origins, block))
                held = [(block, list(own)) for block, own in groupby(wanted, found.get)]
            parts = []
            for kept, own in held:
                block = cast(_Block, kept)
                note(block.reads)
                if block in self._blocks:
                    self._blocks.move_to_end(block)
                parts.append(block.at(own))
        return join_origins(parts)

    def _admit(
        self, name: Hashable, compute: Callable[[np.ndarray], ByOrigin], reads: Reads, origins: np.ndarray
    ) -> _Block[ByOrigin]:
        """Compute a block, and make room for it."""
        value, own_reads = with_reads(partial(compute, origins))
        block = _Block(name, origins.tolist(), value, reads | own_reads)
        self._block_of[name].update(dict.fromkeys(block.origins, block))
        self._blocks[block] = None
        self._room -= block.size
        while self._room < 0:
            oldest, _ = self._blocks.popitem(last=False)
            self._room += oldest.size
            for origin in oldest.origins:
                self._block_of[oldest.name].pop(origin, None)
        return block


def join_origins(parts: Sequence[ByOrigin]) -> ByOrigin:
    """Join the results for consecutive origins. Arrays come out contiguous, since rounding follows layout."""
    if isinstance(parts[0], Forecast):
        return Forecast.joined(cast(Sequence[Forecast], parts))
    return np.ascontiguousarray(parts[0] if len(parts) == 1 else np.concatenate(cast(Any, parts), axis=-2))
