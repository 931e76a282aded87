"""The Dask side: a cluster to work on, and a bounded flow of tasks through it."""

from __future__ import annotations

import importlib
import logging
import queue
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from typing import Any, NamedTuple

import dask
from distributed import Client, Future, KilledWorker, LocalCluster, WorkerPlugin, get_worker

from landcover.errors import ConfigError, LandcoverError
from landcover.io.names import listed
from landcover.tiles import count_workers
from landcover.version import VERSION

WAIT_FOR_WORKERS = 60  # seconds
_TASKS_PER_THREAD = 3
_LOOPBACK = "127.0.0.1"
# Nobody watches a private cluster, and its monitors would compete with the work for the interpreter.
_UNWATCHED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.worker-ttl": None,  # a laptop may sleep
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.comm.compression": False,
}


class Task(NamedTuple):
    label: Any  # comes back with the result, and never leaves the client
    method: str
    arguments: tuple[Any, ...]


class Pool:
    """Calls methods of one object, of which every worker holds a copy, also a worker that joins later."""

    def __init__(self, client: Client, name: str) -> None:
        self._client, self._name = client, name
        self._waiting: deque[Task] = deque()
        self.threads = self._count_threads()

    def follow_with(self, task: Task) -> None:
        """Put `task` ahead of those that the current `run` has yet to submit."""
        self._waiting.append(task)

    def run(self, tasks: Iterable[Task]) -> Iterator[tuple[Any, Any]]:
        """Yield each task's label with its result or its exception, as they finish."""
        tasks, counted = iter(tasks), time.monotonic()
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        running: dict[Any, tuple[Future, Any]] = {}
        while True:
            if time.monotonic() > counted + 5:  # a cluster may grow
                self.threads, counted = self._count_threads(), time.monotonic()
            while len(running) < _TASKS_PER_THREAD * self.threads:
                task = self._waiting.popleft() if self._waiting else next(tasks, None)
                if task is None:
                    break
                key = f"landcover_{task.method}-{uuid.uuid4().hex}"
                future = self._client.submit(_Call(self._name, task.method, task.arguments), key=key)
                running[key] = future, task.label
                future.add_done_callback(finished.put)
            if not running:
                return
            try:
                future, label = running.pop(finished.get(timeout=1).key)
            except queue.Empty:
                self._check_connection()
            else:
                yield label, self._result(future)

    def _result(self, future: Future) -> Any:
        try:
            return future.result()
        except KilledWorker:
            return LandcoverError("Every worker that tried it died. Check the file, and the workers' memory and logs.")
        except Exception as error:
            self._check_connection(lost=future.cancelled())
            return error
        finally:
            future.release()

    def _check_connection(self, lost: bool = False) -> None:
        if lost or self._client.status != "running":
            raise LandcoverError("The connection to the scheduler was lost. Run the same command again to resume.")

    def _count_threads(self) -> int:
        self._check_connection()
        return max(sum(self._client.nthreads().values()), 1)


class _Shared(WorkerPlugin):
    def __init__(self, value: object) -> None:
        self.value = value


class _Call:
    """Opaque to Dask, which would otherwise search the arguments for tasks."""

    def __init__(self, name: str, method: str, arguments: tuple[Any, ...]) -> None:
        self._name, self._method, self._arguments = name, method, arguments

    def __call__(self) -> Any:
        shared: Any = get_worker().plugins[self._name]
        method: Callable[..., Any] = getattr(shared.value, self._method)
        try:
            return method(*self._arguments)
        except LandcoverError as error:
            return LandcoverError(str(error))  # without its causes, since GDAL's errors cannot be unpickled
        except Exception as error:
            logging.getLogger("distributed.worker").exception("A task of landcover failed")
            return RuntimeError(repr(error))


@contextmanager
def open_pool(shared: object, scheduler: str | None, workers: int | None) -> Iterator[Pool]:
    """A pool on the cluster of `scheduler`, or else on a local one with `workers` threads."""
    with ExitStack() as stack:
        if scheduler:
            client = stack.enter_context(_connect(scheduler))
            _check_workers(client, scheduler)
        else:
            stack.enter_context(dask.config.set(_UNWATCHED))
            client = stack.enter_context(Client(stack.enter_context(_local_cluster(workers)), set_as_default=False))
        name = f"landcover-{uuid.uuid4().hex}"
        client.register_plugin(_Shared(shared), name=name)
        try:
            yield Pool(client, name)
        finally:
            if scheduler and client.status == "running":
                with suppress(OSError):
                    client.unregister_worker_plugin(name)


def _local_cluster(workers: int | None) -> LocalCluster:
    """Threads of this process: the kernels release the GIL, nothing is loaded twice, and no script needs a guard."""
    return LocalCluster(
        n_workers=1,
        threads_per_worker=count_workers(workers),
        processes=False,
        protocol="tcp",
        host=_LOOPBACK,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
        memory_limit=0,  # it would count all that the calling program holds
        silence_logs=logging.CRITICAL,
    )


def _connect(address: str) -> Client:
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ConfigError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Give the address that `dask scheduler` printed, "
            "such as tcp://HOST:8786."
        ) from error


def _check_workers(client: Client, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WAIT_FOR_WORKERS)
    except TimeoutError as error:
        raise ConfigError(
            f"No worker joined the scheduler in {WAIT_FOR_WORKERS} seconds. Start some with `dask worker {address}`."
        ) from error

    def running_version() -> str | None:  # nested, so that it travels as code and needs no landcover to arrive
        return importlib.import_module("landcover").__version__ if find_spec("landcover") else None

    versions = client.run(running_version)
    if others := [f"{worker} has {version or 'none'}" for worker, version in versions.items() if version != VERSION]:
        raise ConfigError(
            f"This is landcover {VERSION}, but not every worker has that version: {listed(others)}. "
            "Install the same version everywhere, and restart the workers."
        )
