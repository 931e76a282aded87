"""Cutting a grid into tiles, and streaming work through threads."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from landcover.core.grid import Window

Job = TypeVar("Job")
Result = TypeVar("Result")

TILE_SIZE = 1024


def tiles_of(window: Window, size: int = TILE_SIZE) -> list[Window]:
    """Cut `window` into tiles of at most `size` pixels a side, listed row by row."""
    return [
        Window(top, left, top + size, left + size).intersect(window)
        for top in range(window.top, window.bottom, size)
        for left in range(window.left, window.right, size)
    ]


def count_workers(workers: int | None) -> int:
    """Return the number asked for, or else one for each core that this process may use."""
    if workers:
        return workers
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def stream(
    work: Callable[[Job], Result], jobs: Iterable[Job], workers: int | None
) -> Iterator[Result]:
    """Call `work` for each job on threads, and yield the results in the order of the jobs.

    At most two jobs for each worker are started ahead, so memory does not grow with their number.
    """
    workers = count_workers(workers)
    if workers == 1:
        yield from map(work, jobs)
        return
    pool = ThreadPoolExecutor(workers)
    running: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) >= 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
