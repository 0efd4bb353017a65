"""The decorators that compile kernels, and keep the compiled code in numba's cache."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

SHARED_FILES = ("compiling.py", "lanes.py", "sorting.py")  # whose code is compiled into other files' kernels
_SHARED_DIGEST = sha256(b"".join(Path(__file__).with_name(name).read_bytes() for name in SHARED_FILES))
_QUICK_LOAD_UP_TO = (0, 68)  # the last version of numba whose internals `_load_quickly` was tested with


def kernel(function: Function) -> Function:
    """Compile with strict IEEE arithmetic, so that a row's result never depends on the rows beside it."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """Compile with leave to reorder sums, so that they vectorise. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def inlined(function: Function) -> Function:
    """Compile a step into the kernels that call it. Keep it in their file, or in one of `SHARED_FILES`."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def _compile(function: Function, **options: Any) -> Function:
    # numba watches only a kernel's own file. It files code by name, so a new name keeps out stale code.
    function.__qualname__ += f"_{_SHARED_DIGEST.hexdigest()[:8]}"
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(**options)(function)
    if compiled is not function:  # as it is under NUMBA_DISABLE_JIT
        with suppress(RuntimeError):  # Nowhere is writable, so each process compiles for itself.
            compiled.enable_caching()
            if numba.version_info.short <= _QUICK_LOAD_UP_TO:
                _load_quickly(compiled._cache)
    return cast(Function, compiled)


def _load_quickly(stored: Any) -> None:
    """Stop numba importing its whole compiler, and scipy.linalg, before it loads code that needs neither."""
    from numba.core.runtime import rtsys

    def load_overload(signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with stored._guard_against_spurious_io_errors():
            return stored._load_overload(signature, context)

    stored.load_overload = load_overload


class _CompileNotice(event.Listener):
    """Explains the pause on a first run."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(__package__):
            _announce()

    def on_end(self, ended: Any) -> None:
        pass


@cache
def _announce() -> None:
    logging.getLogger("gridbench").info("compiling kernels for this machine; later runs will not need to")


event.register("numba:compile", _CompileNotice())
