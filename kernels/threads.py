"""Kernels drop the interpreter's lock, so plain threads run them side by side."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache


def core_count() -> int:
    """Return how many cores this process may use, allowing for its affinity and a container's CPU quota."""
    from loky import cpu_count

    return cpu_count()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return the thread pool of the process with this id, because a forked child inherits no threads."""
    return ThreadPoolExecutor(core_count(), thread_name_prefix="kernel")


def in_parallel(work: Callable[[int, int], object], size: int, grain: int, threads: int | None) -> None:
    """Call `work(start, stop)` over [0, size), cut at multiples of `grain`. None means every core."""
    grains = -(-size // grain)
    parts = max(1, min(threads or core_count(), grains))
    cuts = [min(size, grains * part // parts * grain) for part in range(parts + 1)]
    others = [_pool(os.getpid()).submit(work, cuts[part], cuts[part + 1]) for part in range(1, parts)]
    work(cuts[0], cuts[1])
    for other in others:
        other.result()
