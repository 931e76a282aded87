"""A bounded flow of tasks, through this process's threads or through a cluster."""

from __future__ import annotations

import queue
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from landcover.core.tiles import count_workers

_TASKS_PER_THREAD = 3


class Task(NamedTuple):
    label: Any  # comes back with the result, and never leaves the client
    method: str
    arguments: tuple[Any, ...]


class Workers(Protocol):
    """Threads or a cluster, which run tasks as methods of one shared object."""

    def count_threads(self) -> int:
        """Raises if the workers cannot be reached."""

    def submit(self, task: Task) -> Any:
        """A future."""

    def result(self, future: Any) -> Any:
        """What the task returned or raised."""


class Pool:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._waiting: deque[Task] = deque()

    @property
    def threads(self) -> int:
        return self._workers.count_threads()

    def follow_with(self, task: Task) -> None:
        """Put `task` ahead of those that the current `run` has yet to submit."""
        self._waiting.append(task)

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Any, Any]]:
        """Yield each task's label with its result or its exception, as they finish."""
        tasks = iter(tasks)
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        labels: dict[Any, Any] = {}
        while True:
            while len(labels) < _TASKS_PER_THREAD * self.threads:
                task = self._waiting.popleft() if self._waiting else next(tasks, None)
                if task is None:
                    break
                labels[future := self._workers.submit(task)] = task.label
                future.add_done_callback(finished.put)
            if not labels:
                return
            try:
                future = finished.get(timeout=1)
            except queue.Empty:
                continue  # to notice a lost cluster, and on Windows a Ctrl+C
            yield labels.pop(future), self._workers.result(future)


class _Threads(NamedTuple):
    """Threads suffice, as the kernels release the GIL. Unlike processes, they need no port or `__main__` guard."""

    shared: object
    executor: ThreadPoolExecutor
    threads: int

    def count_threads(self) -> int:
        return self.threads

    def submit(self, task: Task) -> Any:
        return self.executor.submit(getattr(self.shared, task.method), *task.arguments)

    def result(self, future: Any) -> Any:
        return future.exception() or future.result()


@contextmanager
def open_pool(shared: object, scheduler: str | None, workers: int | None) -> Iterator[Pool]:
    """A pool that calls the methods of `shared` on the cluster of `scheduler`, or else on `workers` threads."""
    if scheduler:
        from landcover.batch.cluster import open_cluster

        with open_cluster(shared, scheduler) as cluster:
            yield Pool(cluster)
        return
    executor = ThreadPoolExecutor(threads := count_workers(workers))
    try:
        yield Pool(_Threads(shared, executor, threads))
    finally:
        executor.shutdown(cancel_futures=True)
