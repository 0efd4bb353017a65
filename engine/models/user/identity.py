"""Digests that tell whether a user's model has changed.

Experiments' records hold them, so a change to either function is a change of stored format.
"""

import inspect
import io
import os
import pickle
import sys
from pathlib import Path, PurePath

from xxhash import xxh3_128_hexdigest

from gridbench.engine.core.tasks.pickling import MODULE_PREFIX
from gridbench.engine.models.user.interface import PointModel, QuantileModel

_UNREADABLE = (OSError, TypeError, AttributeError, ValueError, RuntimeError, pickle.PicklingError)
# Version 0.2.0 hashed the file of every base class. For the protocols that was this file, byte for byte.
_OLD_PROTOCOLS = Path(__file__).with_name("protocols-0.2.0.txt")


def model_digest(model: object, portable: bool = True) -> str | None:
    """Digest a model's source files and its state, or return None if either cannot be read.

    A `portable` digest does not depend on where the files are. It suits a record, but not a cache, since
    copies of a model in two folders may read different data. Neither depends on gridbench's own source.
    """
    try:
        files = [Path(inspect.getfile(base)) for base in type(model).__mro__ if _is_users(base)]
        state = io.BytesIO()
        _StablePickler(state, files[0].parent if portable and files else None).dump(model)
        return xxh3_128_hexdigest(b"".join(map(Path.read_bytes, files)) + state.getvalue())
    except _UNREADABLE:
        return None


def digest_in_0_2(model: object) -> str | None:
    """Return the digest that version 0.2.0 recorded for this model in this folder."""
    try:
        files = [
            _OLD_PROTOCOLS if base in (PointModel, QuantileModel) else Path(inspect.getfile(base))
            for base in type(model).__mro__
            if base.__module__ != "builtins"
        ]
        return xxh3_128_hexdigest(b"".join(map(Path.read_bytes, files)) + pickle.dumps(model))
    except _UNREADABLE:
        return None


def _is_users(kind: type) -> bool:
    package = kind.__module__.partition(".")[0]
    return package != "gridbench" and package not in sys.stdlib_module_names


class _StablePickler(pickle.Pickler):
    """Pickles equal models to equal bytes in any process, with no trace of `folder`. Nothing loads them."""

    def __init__(self, file: io.BytesIO, folder: Path | None) -> None:
        super().__init__(file, protocol=4)
        self._folder = folder and f"{folder}{os.sep}"

    def persistent_id(self, value: object) -> bytes | None:
        if isinstance(value, set | frozenset) and all(type(item) is str for item in value):
            return ascii(sorted(value)).encode()  # their order differs from one process to the next
        if not self._folder:
            return None
        if isinstance(value, str | PurePath) and (path := f"{value}{os.sep}").startswith(self._folder):
            return b"path " + os.fsencode(path.removeprefix(self._folder))
        if (inspect.isclass(value) or inspect.isfunction(value)) and MODULE_PREFIX in str(value.__module__):
            return value.__qualname__.encode()
        return None
