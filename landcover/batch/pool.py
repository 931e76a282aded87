"""A bounded flow of tasks, through this process's threads or through a cluster."""

from __future__ import annotations

import queue
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from landcover.core.tiles import count_workers

_TASKS_PER_THREAD = 3  # that are submitted at one time


class Task(NamedTuple):
    """A call of one method of the object that all workers share."""

    label: Any  # comes back with the result, and never leaves the client
    method: str
    arguments: tuple[Any, ...]


class Workers(Protocol):
    """Threads or a cluster, which run tasks."""

    def count_threads(self) -> int:
        """Return how many tasks can run at once. Raise if the workers cannot be reached."""

    def submit(self, task: Task) -> Any:
        """Start a task, and return its future."""

    def result(self, future: Any) -> Any:
        """Return what a finished task returned, or the exception that it raised."""


class Pool:
    """Keeps the workers busy, with only a few tasks waiting for each."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._urgent: deque[Task] = deque()

    @property
    def threads(self) -> int:
        return self._workers.count_threads()

    def follow_with(self, task: Task) -> None:
        """Put `task` ahead of those that the current `run` has yet to submit."""
        self._urgent.append(task)

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Any, Any]]:
        """Yield each task's label with its result or its exception, as the tasks finish."""
        tasks = iter(tasks)
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        labels: dict[Any, Any] = {}  # of the running tasks, by their futures
        while True:
            while len(labels) < _TASKS_PER_THREAD * self.threads:
                task = self._urgent.popleft() if self._urgent else next(tasks, None)
                if task is None:
                    break
                future = self._workers.submit(task)
                labels[future] = task.label
                future.add_done_callback(finished.put)
            if not labels:
                return
            try:
                future = finished.get(timeout=1)
            except queue.Empty:
                continue  # to notice a lost cluster, and on Windows a Ctrl+C
            yield labels.pop(future), self._workers.result(future)


class _Threads(NamedTuple):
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
def open_threads(shared: object, workers: int | None) -> Iterator[Pool]:
    """Open a pool that calls the methods of `shared` on `workers` threads, or on one for each core.

    Threads are enough, since the kernels release the GIL. Unlike processes, they need no port, and
    no `__main__` guard in the user's script.
    """
    threads = count_workers(workers)
    executor = ThreadPoolExecutor(threads)
    try:
        yield Pool(_Threads(shared, executor, threads))
    finally:
        executor.shutdown(cancel_futures=True)
