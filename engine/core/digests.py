"""Hashes of values and of gridbench's own code, from which the store's keys are made."""

import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np
from xxhash import xxh3_128

from gridbench import engine, kernels

HASHED_WHOLE = 1 << 20  # bytes; a file so small can be rewritten within one tick of a coarse clock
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
    "xarray",
    "cfgrib",
)


def digest(*values: object) -> str:
    """Hash arrays by their bytes, and anything else by its `repr`."""
    state = xxh3_128()
    for value in values:
        content = value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode()
        state.update(len(content).to_bytes(8))
        state.update(content)
    return state.hexdigest()


def file_state(path: Path) -> object:
    """Describe a file so that any change shows. A program can set its mtime back, but not its ctime."""
    status = path.stat()
    if status.st_size <= HASHED_WHOLE:
        return str(path), xxh3_128(path.read_bytes()).hexdigest()
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


@cache
def code_digest() -> str:
    """Digest all the source of the engine and the kernels, and the versions of Python and the libraries."""
    homes = [Path(package.__path__[0]) for package in (engine, kernels)]
    sources = [
        (path.relative_to(home).parts, xxh3_128(path.read_bytes()).hexdigest())
        for home in homes
        for path in sorted(home.rglob("*.py"))
    ]
    return digest(sources, _versions())


def _versions() -> list[object]:
    found: list[object] = [sys.version_info[:2]]
    for name in ("gridbench", *_LIBRARIES):
        try:
            found.append(version(name))
        except PackageNotFoundError:
            found.append(None)
    return found
