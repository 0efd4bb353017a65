"""Doing a side job on a core that would otherwise be idle."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from gridbench.engine.core.tasks.executor import Result, job_count


@contextmanager
def in_background(work: Callable[[], Result], jobs: int | None) -> Iterator[Future[Result]]:
    """Do `work` while the block runs, or after it if there is only one job. Any error comes at the end."""
    if job_count(jobs) == 1:
        future = Future[Result]()
        yield future
        future.set_result(work())
        return
    pool = ThreadPoolExecutor(1, thread_name_prefix="background")
    try:
        yield (future := pool.submit(work))
        future.result()
    finally:
        pool.shutdown(wait=False)  # an interrupted run does not wait for it
