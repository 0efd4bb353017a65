"""A task packed for another process, users' models and all."""

import pickle
import sys
from collections.abc import Callable
from typing import Any

from gridbench.engine.core.digests import code_digest
from gridbench.engine.core.errors import InputError

_USERS_MODULES = "gridbench_model_"  # run from a file, so no other process could import them
LOST = "its worker died each time that it was tried; it may need more memory"


def pack(task: Callable[..., Any]) -> tuple[str, bytes]:
    import cloudpickle

    for name, module in list(sys.modules.items()):
        if name.startswith(_USERS_MODULES):
            cloudpickle.register_pickle_by_value(module)
    return code_digest("totals"), cloudpickle.dumps(task)


def unpack(parcel: tuple[str, bytes]) -> Callable[..., Any]:
    code, content = parcel
    if code != code_digest("totals"):
        raise InputError(
            "--scheduler: a worker has other versions of gridbench, Python or the numeric libraries; "
            "install the same everywhere, and restart the workers"
        )
    task: Callable[..., Any] = pickle.loads(content)
    return task
