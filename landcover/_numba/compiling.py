"""Where compiled kernels are kept, and word that they are being compiled."""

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
    """Numba's cache of a kernel. Its own would notice changes to the kernel's file only."""
    import numba
    from numba.core.caching import FunctionCache, IndexDataCacheFile

    try:
        kept = FunctionCache(function)
    except RuntimeError:  # it can write neither to the installation nor to the user's cache folder
        settings: Any = numba.config  # its attributes are made at run time
        settings.CACHE_DIR = str(_temporary_folder())
        if owns_process:
            os.environ["NUMBA_CACHE_DIR"] = settings.CACHE_DIR  # for worker processes
        kept = FunctionCache(function)
    kept._cache_file = IndexDataCacheFile(
        kept.cache_path, kept._impl.filename_base, _fingerprint(function.__module__)
    )
    return kept


@cache
def _fingerprint(name: str) -> str:
    """A digest of all that is compiled into a module's kernels: its source, and our code and constants it imports."""
    digest = hashlib.sha256(_source(name))
    for key, value in sorted(vars(sys.modules[name]).items()):
        home = (
            value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None) or ""
        )
        if home != name and home.startswith("landcover."):
            digest.update(_source(home))
        if key.isupper():
            digest.update(repr(value.tolist() if hasattr(value, "tolist") else value).encode())
    return digest.hexdigest()


def _source(name: str) -> bytes:
    return Path(inspect.getfile(sys.modules[name])).read_bytes()


@cache
def _temporary_folder() -> Path:
    """The cache holds code, so a folder that lasts between runs is used only if it is this user's alone."""
    if hasattr(os, "getuid"):
        folder = Path(tempfile.gettempdir(), f"landcover-kernels-{os.getuid()}")
        folder.mkdir(0o700, exist_ok=True)
        if (found := folder.lstat()).st_uid == os.getuid() and not found.st_mode & 0o077:
            return folder
    folder = Path(tempfile.mkdtemp(prefix="landcover-kernels-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
