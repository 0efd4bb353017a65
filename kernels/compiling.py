"""The one place that decides how kernels are compiled."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED_SOURCE = ("compiling.py", "lanes.py", "sorting.py")


class _Cache(FunctionCache):
    """numba's cache, with two changes. They rest on its internals, hence the upper limit on its version."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba watches only a kernel's own file, and would run stale code after a change to these.
        shared = sha256(b"".join(Path(__file__).with_name(name).read_bytes() for name in _SHARED_SOURCE))
        self._cache_file._source_stamp = (self._cache_file._source_stamp, shared.digest())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba first imports its whole compiler and scipy.linalg: half a second that only compiling needs.
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            if (found := self._load_overload(sig, target_context)) is not None:
                return found
        _announce()
        return None


@cache
def _announce() -> None:
    logging.getLogger("gridbench").info("compiling kernels for this machine; later runs will not need to")


def _compile(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # nowhere is writable, so each process compiles for itself
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Strict IEEE arithmetic: a row's result never depends on the rows computed beside it."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def inlined(function: Function) -> Function:
    """A step that kernels share. Keep it in their file: numba's cache watches no other."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
