"""Local worker processes. Models spend much of their time in short NumPy calls, which threads cannot share.

A job begins on threads. Once a task has finished, so that kernels are compiled, and if enough work is left to
repay it, each thread but one hands its tasks to a process. A job that is plainly large does so at once.
"""

import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any, Generic
from uuid import uuid4

from loky import BrokenProcessPool, ProcessPoolExecutor

from gridbench.engine.core.tasks.executor import Item, Result
from gridbench.engine.core.tasks.pickling import LOST, PickledTask, pack, unpack
from gridbench.engine.core.tasks.process import ONE_BLAS_THREAD, guard_streams, tune_memory
from gridbench.engine.core.tasks.shared_work import run_sharing

WORTHWHILE = 4.0  # seconds of work left on threads that repay a worker's start-up
_LARGE = 4000  # forecasts, each of one origin of one series, that are sure to repay it
_FIRST_THREADS = 2  # Until one task has finished, more threads would only wait for the same imports.
_TRIES = 2  # workers that one item may kill
_ENVIRONMENT = ONE_BLAS_THREAD | {
    "POLARS_MAX_THREADS": "1",
    "PYTHONSAFEPATH": "1",  # A file in the current folder must not stand in for a library.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # loky would take a worker's growing caches for a leak.
}


class Workers(Generic[Item, Result]):
    """Stands in for a task that `jobs` threads will call on `count` items.

    Each thread has a pool of one process, because a death breaks a whole pool and fails all of its tasks.
    """

    def __init__(
        self,
        task: Callable[[Item], Result],
        lost: Callable[[Item, str], Result],
        count: int,
        jobs: int,
        forecasts: int,
    ) -> None:
        self._task, self._lost, self._left, self._jobs = task, lost, count, jobs
        self._lock, self._turns = threading.Lock(), threading.Semaphore(_FIRST_THREADS)
        self._seconds: list[float] = []  # of each task that ran in this process
        self._local_thread: int | None = None  # the one that never hands its tasks over
        self._pools: dict[int, ProcessPoolExecutor] = {}  # by thread
        self._pickled: PickledTask | None = None
        self._can_start, self._large, self._closed = True, forecasts >= _LARGE, False
        self._shared = Path(tempfile.gettempdir(), f"gridbench-{uuid4().hex}")
        # Nothing is sent. Workers see the far end close, however this process ends.
        self._lifeline, self._held_end = Pipe(duplex=False)

    def __call__(self, item: Item) -> Result:
        thread = threading.get_ident()
        with self._turns:
            with self._lock:
                self._left -= 1
                self._local_thread = self._local_thread or thread
            for _ in range(_TRIES):
                if thread not in self._pools and thread != self._local_thread and self._is_worthwhile():
                    self._start_worker(thread)
                if thread not in self._pools:
                    return self._run_locally(item)
                try:
                    return self._pools[thread].submit(_run_task, self._shared, item).result()
                except BrokenProcessPool:
                    self._stop_worker(thread)
            return self._lost(item, LOST)

    def close(self) -> None:
        self._closed = True
        self._held_end.close()  # This ends every worker at once, even in the middle of a task.
        for thread in list(self._pools):
            self._stop_worker(thread)
        self._lifeline.close()
        shutil.rmtree(self._shared, ignore_errors=True)

    def _run_locally(self, item: Item) -> Result:
        if self._closed:
            raise CancelledError
        began = time.perf_counter()
        try:
            return run_sharing(self._shared, self._task, item)
        finally:
            with self._lock:
                if not self._seconds:
                    self._turns.release(self._jobs)
                self._seconds.append(time.perf_counter() - began)

    def _is_worthwhile(self) -> bool:
        if self._closed or not self._can_start:
            return False
        if self._large or self._pickled is not None:
            return True
        quickest = min(self._seconds, default=0)
        # The first tasks also load libraries, so their times mislead unless they are long.
        is_typical = len(self._seconds) > _FIRST_THREADS or quickest > WORTHWHILE
        return is_typical and quickest * self._left / _FIRST_THREADS > WORTHWHILE

    def _start_worker(self, thread: int) -> None:
        try:
            with self._lock:
                self._pickled = self._pickled or pack(self._task)
            self._pools[thread] = pool = ProcessPoolExecutor(
                1, initializer=_set_up_worker, initargs=(self._lifeline,), env=_ENVIRONMENT
            )
            pool.submit(_load_task, self._pickled).result()
        except Exception as error:  # such as a model that cannot be pickled: threads give the same results
            if not self._closed:
                logging.getLogger("gridbench").info(
                    f"staying on threads, as no worker would start ({error!r})"
                )
            self._can_start = False
            self._stop_worker(thread)

    def _stop_worker(self, thread: int) -> None:
        if pool := self._pools.pop(thread, None):
            pool.shutdown()


_task: Callable[[Any], Any]  # in a worker


def _set_up_worker(lifeline: Connection) -> None:
    def end_with_parent() -> None:
        try:
            wait([lifeline])
        finally:
            os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent deals with it.
    guard_streams()
    sys.stdout = sys.stderr  # Whatever a model prints must not mix with the results,
    os.dup2(2, 1)  # even from compiled code.
    tune_memory()


def _load_task(pickled: PickledTask) -> None:
    global _task
    _task = unpack(pickled)


def _run_task(shared: Path, item: Any) -> Any:
    return run_sharing(shared, _task, item)
