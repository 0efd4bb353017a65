"""Running one task for each series on threads, within one budget of cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from gridbench.engine.errors import InputError
from gridbench.kernels.threads import core_count

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]  # tasks done, and tasks in all

_AHEAD = 2  # finished or running tasks for each thread: enough to keep it busy, and a bound on memory


def job_count(jobs: int | None) -> int:
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}; give 1 or more, or leave it out to use every core")
    return jobs or core_count()


def claim_threads(jobs: int | None) -> None:
    """Set a whole process's budget. It must come before numpy and polars load, as they read it only then."""
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
    if jobs is not None:
        os.environ["POLARS_MAX_THREADS"] = str(min(job_count(jobs), core_count()))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Tasks already fill the cores, and threaded BLAS would round differently on different machines."""
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which can be limited only once loaded)
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


def run_tasks(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Iterator[Result]:
    """Each item's result, in the items' order. The first error, in that order, ends the run."""
    threads = job_count(jobs)
    pool = ThreadPoolExecutor(threads, thread_name_prefix="task")
    waiting: deque[Future[Result]] = deque()
    try:
        if progress:
            progress(0, len(items))
        for done in range(len(items)):
            for item in items[done + len(waiting) : done + _AHEAD * threads]:
                waiting.append(pool.submit(task, item))
            result = waiting.popleft().result()
            if progress:
                progress(done + 1, len(items))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
