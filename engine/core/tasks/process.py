"""Settings of a whole process. They are for the command and its workers, never for a caller's own process."""

import ctypes
import errno
import gc
import io
import os
import sys
from typing import Any, TextIO, cast

# Tasks already fill the cores, and threaded BLAS rounds differently.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_LARGEST_REUSED = 32 << 20  # bytes in one array; this is the most that glibc allows
_MOST_KEPT = 256 << 20  # bytes of freed memory; more saves page faults, and raises the peak
_OBJECTS_PER_COLLECTION = 500_000  # Start-up makes a great many objects and almost no garbage.
_READER_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EINVAL, errno.EBADF)  # EINVAL is Windows' broken pipe


def tune_memory() -> None:
    """Collect garbage less often, and keep freed arrays, which each task would otherwise fault in again."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT)
        mallopt(_M_ARENA_MAX, len(os.sched_getaffinity(0)))  # or each thread would keep that much for itself


def guard_streams() -> None:
    """Make printing safe, so that neither a closed pipe nor a narrow encoding changes how a run ends."""
    sys.stdout = cast(TextIO, _GuardedStream(sys.stdout, holds_results=True))
    sys.stderr = cast(TextIO, _GuardedStream(sys.stderr, holds_results=False))


class _GuardedStream:
    """A text stream that escapes what it cannot encode, and discards everything once a write has failed.

    The failure is raised only if results that someone wants were lost, as on a full disk.
    """

    def __init__(self, stream: TextIO | None, holds_results: bool) -> None:
        self._stream, self._holds_results = stream or io.StringIO(), holds_results  # None if closed at start
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except OSError as error:
            self._discard(error)
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            self._discard(error)

    def _discard(self, error: OSError) -> None:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), self._stream.fileno())
        if self._holds_results and error.errno not in _READER_GONE:
            raise error
