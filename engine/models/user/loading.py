"""Load a user's model from the reference in an `[arms]` table."""

import importlib
import sys
from collections.abc import Callable, Mapping
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from xxhash import xxh3_128_hexdigest

from gridbench.engine.core.errors import InputError, describe_failure
from gridbench.engine.core.tasks.pickling import MODULE_PREFIX


def load_model(reference: str, options: Mapping[str, object], folder: Path | None, where: str) -> object:
    """Build the class that "models.py:Name" (in `folder`) or "package.module:Name" names."""
    home, _, name = reference.rpartition(":")
    try:
        if home.endswith(".py"):
            module = call_model(_load_file, ((folder or Path()) / home).resolve())
        else:
            module = call_model(importlib.import_module, home)
        return call_model(lambda: getattr(module, name)(**options))
    except Exception as error:
        raise InputError(
            f"{where}: cannot load {reference!r}: {describe_failure(error)}; "
            + "install what is missing, or " * isinstance(error, ModuleNotFoundError)
            + "check the file, the class and its options"
        ) from error


def call_model(code: Callable[..., Any], *arguments: object) -> Any:
    """Call a user's code. If it calls `sys.exit`, it has failed, and must not end the run as a success."""
    try:
        return code(*arguments)
    except SystemExit as error:
        if type(error) is not SystemExit:  # the command is being stopped by a signal
            raise
        failure = RuntimeError(f"the model called sys.exit({error.code!r})")
        raise failure.with_traceback(error.__traceback__) from None


def place_of(method: object) -> str:
    """Name the file and line where a method is written, for the end of a message."""
    code = getattr(method, "__code__", None)
    return f" ({Path(code.co_filename).name}, line {code.co_firstlineno})" if code else ""


def _load_file(path: Path) -> ModuleType:
    source = path.read_bytes()
    name = MODULE_PREFIX + xxh3_128_hexdigest(bytes(path) + source)  # `digest_in_0_2` depends on this name
    if name not in sys.modules:
        spec = spec_from_file_location(name, path)
        assert spec is not None
        sys.modules[name] = module = module_from_spec(spec)
        try:
            # Run directly, since the import system would write bytecode into the study.
            exec(compile(source, path, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
