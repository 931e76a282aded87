"""The cache of compiled kernels, and the notice that one is being compiled."""

from __future__ import annotations

import atexit
import hashlib
import inspect
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

# Called each time that a kernel starts to compile, from whichever thread needs it.
listeners: list[Callable[[], None]] = []
# Called once, before the first kernel is defined.
preparations: list[Callable[[], None]] = []
owns_process = False


def prepare_numba() -> None:
    """Run the `preparations`, and make numba call the `listeners` when it starts to compile."""
    from numba.core import event

    class Announcer(event.Listener):
        def on_start(self, _: event.Event) -> None:
            for listener in listeners:
                listener()

        def on_end(self, _: event.Event) -> None:
            pass

    for prepare in preparations:
        prepare()
    event.register("numba:compile", Announcer())


def cache_for(function: Callable[..., Any]) -> Any:
    """Return a cache for a kernel that also notices changes in the code that it imports.

    Numba's own cache notices changes in the kernel's file only.
    """
    import numba
    from numba.core.caching import FunctionCache, IndexDataCacheFile

    try:
        function_cache = FunctionCache(function)
    except RuntimeError:  # it can write neither to the installation nor to the user's cache folder
        settings: Any = numba.config  # its attributes are made at run time
        settings.CACHE_DIR = str(_temporary_folder())
        if owns_process:
            os.environ["NUMBA_CACHE_DIR"] = settings.CACHE_DIR  # for worker processes
        function_cache = FunctionCache(function)
    function_cache._cache_file = IndexDataCacheFile(
        function_cache.cache_path,
        function_cache._impl.filename_base,
        _fingerprint(function.__module__),
    )
    return function_cache


@cache
def _fingerprint(name: str) -> str:
    """Hash a module's source, its constants, and the source of our modules that it imports."""
    digest = hashlib.sha256(_source(name))
    for key, value in sorted(vars(sys.modules[name]).items()):
        if inspect.ismodule(value):
            defined_in = value.__name__
        else:
            defined_in = getattr(value, "__module__", None) or ""
        if defined_in != name and defined_in.startswith("landcover."):
            digest.update(_source(defined_in))
        if key.isupper():
            constant = value.tolist() if hasattr(value, "tolist") else value
            digest.update(repr(constant).encode())
    return digest.hexdigest()


def _source(name: str) -> bytes:
    return Path(inspect.getfile(sys.modules[name])).read_bytes()


@cache
def _temporary_folder() -> Path:
    """Return a folder for the cache in the system's temporary folder.

    The cache holds code. So a folder that lasts between runs is used only if no other user can
    reach it.
    """
    if hasattr(os, "getuid"):
        folder = Path(tempfile.gettempdir(), f"landcover-kernels-{os.getuid()}")
        folder.mkdir(0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            return folder
    folder = Path(tempfile.mkdtemp(prefix="landcover-kernels-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
