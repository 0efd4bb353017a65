"""Local worker processes. Models spend much of their time in short NumPy calls, which threads cannot share.

A job begins on threads. Once a task has finished, so that kernels are compiled, and if enough work is left to
repay it, each thread but one hands its tasks to a process. A job that is plainly large starts one at once.
A worker is a fresh interpreter that never imports
the caller's script, and it ends when its pipe closes, however its parent ended.
"""

import gc
import json
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from gridbench.engine.core.tasks.executor import keep_freed_memory
from gridbench.engine.core.tasks.parcels import LOST, pack, unpack

Item = TypeVar("Item")
Result = TypeVar("Result")

WORTHWHILE = 4.0  # seconds of work left on threads
_LARGE = 4000  # forecasts, each of one origin of one series
_FIRST_THREADS = 2
_TRIES = 2
_START = f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); from {__name__} import serve; serve()"
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


class _Died(Exception):
    pass


class _Worker:
    def __init__(self) -> None:
        command = [sys.executable, "-P", "-c", _START, json.dumps([str(path) for path in sys.path])]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | _ONE_THREAD
        )

    def ask(self, message: object) -> Any:
        process = self._process
        assert process.stdin and process.stdout
        try:
            pickle.dump(message, process.stdin)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise _Died from None
        if error is not None:
            raise error
        return result

    def stop(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


class Workers(Generic[Item, Result]):
    """Stands in for a task that `jobs` threads will call on `count` items."""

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
        self._seconds: list[float] = []  # of each task that ran here
        self._home: int | None = None  # the thread that keeps its tasks
        self._workers: dict[int, _Worker] = {}  # by thread
        self._parcel: tuple[str, bytes] | None = None
        self._possible, self._large = True, forecasts >= _LARGE

    def __call__(self, item: Item) -> Result:
        with self._turns:
            with self._lock:
                self._left -= 1
                self._home = self._home or threading.get_ident()
            for _ in range(_TRIES):
                if (worker := self._worker()) is None:
                    return self._here(item)
                try:
                    result: Result = worker.ask(item)
                    return result
                except _Died:
                    self._workers.pop(threading.get_ident()).stop()
            return self._lost(item, LOST)

    def _here(self, item: Item) -> Result:
        began = time.perf_counter()
        try:
            return self._task(item)
        finally:
            with self._lock:
                if not self._seconds:
                    self._turns.release(self._jobs)
                self._seconds.append(time.perf_counter() - began)

    def _worthwhile(self) -> bool:
        if self._large or self._parcel is not None:
            return True
        if not self._seconds:
            return False
        quickest = min(self._seconds)
        telling = (
            len(self._seconds) > _FIRST_THREADS or quickest > WORTHWHILE
        )  # the first also load libraries
        return telling and quickest * self._left / _FIRST_THREADS > WORTHWHILE

    def _worker(self) -> _Worker | None:
        thread = threading.get_ident()
        if thread in self._workers or thread == self._home or not (self._possible and self._worthwhile()):
            return self._workers.get(thread)
        try:
            with self._lock:
                self._parcel = self._parcel or pack(self._task)
            self._workers[thread] = worker = _Worker()
            worker.ask(self._parcel)
        except Exception as error:  # such as a model that cannot be pickled: threads give the same results
            logging.getLogger("gridbench").info(f"staying on threads, as no worker would start ({error!r})")
            self._possible = False
            if thread in self._workers:
                self._workers.pop(thread).stop()
            return None
        return worker

    def close(self) -> None:
        for worker in self._workers.values():
            worker.stop()


def serve() -> None:
    """The first message is the task, and each later one an item."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent deals with it
    keep_freed_memory()
    gc.set_threshold(100_000)  # as in the command
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever a model prints must not mix with the replies
    messages: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                messages.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    task = None
    while True:
        message = messages.get()
        try:
            if task is None:
                task, reply = unpack(message), pickle.dumps((None, None))
            else:
                reply = pickle.dumps((task(message), None))
        except Exception as error:
            reply = pickle.dumps((None, error))
        sys.stdout.flush()
        try:
            replies.write(reply)
            replies.flush()
        except OSError:
            os._exit(0)
