"""Running one task for each series within one budget of cores, or on a cluster."""

import ctypes
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from typing import Any, TypeVar

from gridbench.engine.core.errors import InputError
from gridbench.kernels.threads import core_count

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]  # tasks done, and tasks in all

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's names for them
_AHEAD = 4  # finished or running tasks for each thread: enough to keep it busy, and a bound on memory


def job_count(jobs: int | None) -> int:
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}; give 1 or more, or leave it out to use every core")
    return jobs or core_count()


def claim_threads(jobs: int | None) -> None:
    """Set a whole process's budget. It must come before numpy and polars load, as they read it only then."""
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
    if jobs is not None:
        os.environ["POLARS_MAX_THREADS"] = str(min(job_count(jobs), core_count()))
    keep_freed_memory()


def keep_freed_memory() -> None:
    """glibc hands large arrays back to the system at once, and each task would fault them in again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 256 << 20)


def one_blas_thread() -> AbstractContextManager[Any]:
    """From now until the context ends. Tasks already fill the cores, and threaded BLAS rounds differently."""
    from threadpoolctl import threadpool_limits

    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":  # which holds only what has yet to load
        import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which can be limited only once loaded)
    return threadpool_limits(1, "blas")


def run_tasks(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Iterator[Result]:
    """Each item's result, in the items' order. The first error, in that order, ends the run."""
    threads = job_count(jobs)
    pool = ThreadPoolExecutor(threads, thread_name_prefix="task")
    try:
        yield from in_order(lambda item: pool.submit(task, item).result, items, lambda: threads, progress)
    finally:
        pool.shutdown(cancel_futures=True)


def in_order(
    submit: Callable[[Item], Callable[[], Result]],
    items: Sequence[Item],
    width: Callable[[], int],
    progress: Progress | None,
) -> Iterator[Result]:
    """`submit` starts a task and gives a way to wait for it. `width` is how many can run at once."""
    waiting: deque[Callable[[], Result]] = deque()
    if progress:
        progress(0, len(items))
    for done in range(len(items)):
        waiting.extend(submit(item) for item in items[done + len(waiting) : done + _AHEAD * width()])
        result = waiting.popleft()()
        if progress:
            progress(done + 1, len(items))
        yield result


def spread_tasks(
    task: Callable[[Item], Result],
    lost: Callable[[Item, str], Result],
    items: Sequence[Item],
    jobs: int | None,
    scheduler: str | None,
    progress: Progress | None,
    forecasts: int | None,
) -> Iterator[Result]:
    """As `run_tasks`, but on a cluster, or for models on local workers too.

    The task must be picklable. `lost` gives the result, from the reason, of an item that kills its workers.
    `forecasts` is how many the models will make, counting each origin of each series; None with no models.
    """
    threads = job_count(jobs)
    if scheduler is not None:
        from gridbench.engine.core.tasks.cluster import on_cluster

        yield from on_cluster(task, lost, items, scheduler, progress)
    elif forecasts is not None and threads > 1:
        from gridbench.engine.core.tasks.workers import Workers

        with closing(Workers(task, lost, len(items), threads, forecasts)) as workers:
            yield from run_tasks(workers, items, threads, progress)
    else:
        yield from run_tasks(task, items, threads, progress)
