"""Choosing where a job's tasks run: on threads, on local worker processes or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from gridbench.engine.core.tasks.executor import Item, Progress, Result, job_count, run_tasks


def dispatch_tasks(
    task: Callable[[Item], Result],
    lost: Callable[[Item, str], Result],
    items: Sequence[Item],
    jobs: int | None,
    scheduler: str | None,
    progress: Progress | None,
    forecasts: int | None,
) -> Iterator[Result]:
    """Yield each item's result in order, as `run_tasks` does, using other processes where they help.

    `lost` is given an item that keeps killing its workers, and the reason, and returns its result.
    `forecasts` is how many the models will make, counting each origin of each series, or None with no models.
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
