"""The user's Dask cluster, reached through its scheduler."""

from __future__ import annotations

import importlib
import logging
import pickle
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any

from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker

from landcover.batch.pool import Pool, Task
from landcover.core.names import listed
from landcover.errors import ConfigError, LandcoverError
from landcover.version import VERSION

WAIT_FOR_WORKERS = 60  # seconds
_RECOUNT_AFTER = 5  # seconds; a cluster may grow


class Cluster:
    """Runs tasks on Dask workers. Each has a copy of the shared object, even if it joins late."""

    def __init__(self, client: Client, name: str) -> None:
        self._client = client
        self._name = name
        self._threads = 0
        self._counted_at = 0.0

    def count_threads(self) -> int:
        self._check_connection()
        if not self._threads or time.monotonic() > self._counted_at + _RECOUNT_AFTER:
            self._threads = max(sum(self._client.nthreads().values()), 1)
            self._counted_at = time.monotonic()
        return self._threads

    def submit(self, task: Task) -> Future:
        key = f"landcover_{task.method}-{uuid.uuid4().hex}"
        return self._client.submit(_Call(self._name, task.method, task.arguments), key=key)

    def result(self, future: Future) -> Any:
        try:
            return future.result()
        except KilledWorker:
            return LandcoverError(
                "Every worker that tried it died. Check the file, and the workers' memory and logs."
            )
        except Exception as error:
            self._check_connection(lost=future.cancelled())
            return error
        finally:
            future.release()

    def _check_connection(self, lost: bool = False) -> None:
        if lost or self._client.status != "running":
            raise LandcoverError(
                "The connection to the scheduler was lost. Run the same command again to resume."
            )


class _Shared(WorkerPlugin):
    """Carries the shared object to every worker."""

    def __init__(self, value: object) -> None:
        self.value = value


class _Call:
    """A task whose arguments only the worker unpacks.

    The scheduler would otherwise rebuild the CRS of every input in them, at 3 ms each, and Dask
    would search them for further tasks.
    """

    def __init__(self, name: str, method: str, arguments: tuple[Any, ...]) -> None:
        self._name = name
        self._method = method
        self._pickled_arguments = pickle.dumps(arguments)

    def __call__(self) -> Any:
        shared: Any = get_worker().plugins[self._name]
        method: Callable[..., Any] = getattr(shared.value, self._method)
        try:
            return method(*pickle.loads(self._pickled_arguments))
        except LandcoverError as error:
            # It goes back without its causes, since GDAL's errors cannot be unpickled.
            return LandcoverError(error.message)
        except Exception as error:
            logging.getLogger("distributed.worker").exception("A task of landcover failed")
            return RuntimeError(repr(error))


@contextmanager
def open_cluster(shared: object, scheduler: str) -> Iterator[Pool]:
    """Open a pool that calls the methods of `shared` on the cluster at the address `scheduler`."""
    with _connect(scheduler) as client:
        _check_workers(client, scheduler)
        name = f"landcover-{uuid.uuid4().hex}"
        client.register_plugin(_Shared(shared), name=name)
        try:
            yield Pool(Cluster(client, name))
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.unregister_worker_plugin(name)


def _connect(address: str) -> Client:
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ConfigError(
            f"Cannot reach a Dask scheduler at {address} ({error}). "
            "Give the address that `dask scheduler` printed, such as tcp://HOST:8786."
        ) from error


def _check_workers(client: Client, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WAIT_FOR_WORKERS)
    except TimeoutError as error:
        raise ConfigError(
            f"No worker joined the scheduler in {WAIT_FOR_WORKERS} seconds. "
            f"Start some with `dask worker {address}`."
        ) from error

    # This function is nested so that it travels as code, and can run where landcover is missing.
    def running_version() -> str:
        if not find_spec("landcover"):
            return "none"
        return str(importlib.import_module("landcover").__version__)

    versions = client.run(running_version)
    others = [
        f"{worker} has {version}" for worker, version in versions.items() if version != VERSION
    ]
    if others:
        raise ConfigError(
            f"This is landcover {VERSION}, but not every worker has that version: "
            f"{listed(others)}. Install the same version everywhere, and restart the workers."
        )
