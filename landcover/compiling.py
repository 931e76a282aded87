"""Where compiled kernels are kept, and word that they are being compiled."""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

_BLAS = "scipy.linalg.cython_blas"
# Called each time that a kernel starts to compile, from whichever thread needs it.
listeners: list[Callable[[], None]] = []
owns_process = False


def prepare_numba() -> None:
    import numba
    from numba.core import event

    class Announcer(event.Listener):
        def on_start(self, _: event.Event) -> None:
            for listener in listeners:
                listener()

        def on_end(self, _: event.Event) -> None:
            pass

    if owns_process and _BLAS not in sys.modules:
        # Numba imports scipy.linalg, a fifth of a second, only to learn whether np.convolve could use BLAS.
        sys.modules[_BLAS] = None  # type: ignore[assignment]
        try:
            import numba.np.arraymath
        finally:
            del sys.modules[_BLAS]
    event.register("numba:compile", Announcer())
    settings: Any = numba.config  # its attributes are made at run time
    if not settings.CACHE_DIR and not _numba_has_a_folder():
        settings.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = str(_temporary_folder())


def _numba_has_a_folder() -> bool:
    """Numba tries the installation, then the user's cache folder, and raises if it can write to neither."""
    import numba

    try:
        numba.njit(cache=True)(_numba_has_a_folder)
    except RuntimeError:
        return False
    return True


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
