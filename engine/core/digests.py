"""Digests: of any values, and of the code that turns inputs into results."""

import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal

import numpy as np
from xxhash import xxh3_128

from gridbench import engine, kernels

Scope = Literal["fits", "totals", "runs"]

_LIBRARIES = (
    "numpy",
    "scipy",
    "numba",
    "llvmlite",
    "lightgbm",
    "polars",
    "pyarrow",
    "holidays",
    "tzdata",
    "jaxlib",
)
# The engine's folders that cannot change a kind of piece.
_DOWNSTREAM = ("checking", "contrasts", "experiments", "report")
_IRRELEVANT = {"fits": (*_DOWNSTREAM, "jobs", "scoring"), "totals": _DOWNSTREAM, "runs": ()}


def digest(*values: object) -> str:
    """Arrays count by their bytes, and anything else by its `repr`."""
    state = xxh3_128()
    for value in values:
        content = value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode()
        state.update(len(content).to_bytes(8))
        state.update(content)
    return state.hexdigest()


@cache
def code_digest(scope: Scope) -> str:
    sources = [item for item in _sources().items() if item[0][0] not in _IRRELEVANT[scope]]
    return digest(sources, _versions())


@cache
def _sources() -> dict[tuple[str, ...], str]:
    homes = [Path(package.__path__[0]) for package in (engine, kernels)]
    return {
        path.relative_to(home).parts: xxh3_128(path.read_bytes()).hexdigest()
        for home in homes
        for path in sorted(home.rglob("*.py"))
    }


@cache
def _versions() -> list[object]:
    found: list[object] = [sys.version_info[:2]]
    for name in ("gridbench", *_LIBRARIES):
        try:
            found.append(version(name))
        except PackageNotFoundError:
            found.append(None)
    return found
