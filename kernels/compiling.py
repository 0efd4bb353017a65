"""The one place that decides how kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # nowhere is writable, so each process compiles for itself
        compiled.enable_caching()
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
