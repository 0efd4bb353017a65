"""The errors that gridbench raises on purpose, and how it describes a model's."""

import re
import sysconfig
from pathlib import Path
from traceback import extract_tb

_NOT_USERS = (
    sysconfig.get_path("stdlib"),
    *(str(Path(__file__).parents[2] / name) for name in ("engine", "kernels")),
)
_LIBRARY = re.compile(r"(site|dist)-packages|^<frozen|\.px[id]$|\.pyx$")


class InputError(ValueError):
    """Bad input or usage. The message names the file, the place and the remedy.

    The command line prints the message and exits with status 2.
    """


class NoRowsError(InputError):
    """There is nothing to score. To a nightly run that is an alarm, and not a mistake in its settings."""


class ModelError(Exception):
    """A model cannot run, or broke its protocol. The message says why, and the other arms go on."""


def describe_failure(error: BaseException) -> str:
    """Describe an error in one line, with the last line of the user's own code that led to it, if any did."""
    if isinstance(error, ModelError):
        return str(error)
    frames = extract_tb(error.__traceback__)
    users = [
        frame
        for frame in frames
        if not frame.filename.startswith(_NOT_USERS) and not _LIBRARY.search(frame.filename)
    ]
    frame = (users or frames)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
