"""Pickling a task, with any users' models in it, for another process."""

import pickle
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle

from gridbench.engine.core.digests import code_digest
from gridbench.engine.core.errors import InputError

MODULE_PREFIX = "gridbench_model_"  # of a user's model run from a file, which no other process can import
LOST = "its worker died each time that it was tried; it may need more memory"

PickledTask = tuple[str, bytes]  # the digest of the code, and the pickle


def pack(task: Callable[..., Any]) -> PickledTask:
    """Pickle the task, beside a digest of the code that it needs."""
    for name, module in list(sys.modules.items()):
        if name.startswith(MODULE_PREFIX):
            cloudpickle.register_pickle_by_value(module)
    return code_digest(), cloudpickle.dumps(task)


def unpack(pickled: PickledTask) -> Callable[..., Any]:
    """Unpickle a task, unless this process has other code and so might give other results."""
    code, content = pickled
    if code != code_digest():
        raise InputError(
            "--scheduler: a worker has other versions of gridbench, Python or the numeric libraries; "
            "install the same everywhere, and restart the workers"
        )
    task: Callable[..., Any] = pickle.loads(content)
    return task
