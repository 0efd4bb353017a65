"""Running tasks on threads, within one budget of cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from gridbench.engine.core.errors import InputError
from gridbench.kernels.threads import core_count

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]  # tasks done, and tasks in all

_AHEAD = 4  # finished or running tasks for each thread: enough to keep it busy, and a bound on memory


def job_count(jobs: int | None) -> int:
    """Return how many tasks may run at once. None means every core that this process may use."""
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}; give 1 or more, or leave it out to use every core")
    return jobs or core_count()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Hold BLAS to one thread until the context ends, because threaded BLAS rounds differently."""
    from threadpoolctl import threadpool_limits

    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":  # which limits libraries as they load
        import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which can be limited only once loaded)
    return threadpool_limits(1, "blas")


def run_tasks(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Iterator[Result]:
    """Yield each item's result, in the items' order. The first error, in that order, ends the run."""
    threads = job_count(jobs)
    pool = ThreadPoolExecutor(threads, thread_name_prefix="task")
    wait = True
    try:
        yield from in_order(lambda item: pool.submit(task, item).result, items, lambda: threads, progress)
    except (KeyboardInterrupt, SystemExit):
        wait = False
        raise
    finally:
        pool.shutdown(wait, cancel_futures=True)


def in_order(
    submit: Callable[[Item], Callable[[], Result]],
    items: Sequence[Item],
    width: Callable[[], int],
    progress: Progress | None,
) -> Iterator[Result]:
    """Yield results in the items' order, with only a few tasks submitted ahead.

    `submit` starts a task and returns a function that waits for its result. `width` returns how many tasks
    can run at once.
    """
    waiting: deque[Callable[[], Result]] = deque()
    if progress:
        progress(0, len(items))
    for done in range(len(items)):
        waiting.extend(submit(item) for item in items[done + len(waiting) : done + _AHEAD * width()])
        result = waiting.popleft()()
        if progress:
            progress(done + 1, len(items))
        yield result
