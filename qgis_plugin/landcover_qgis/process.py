"""Running another program clear of QGIS's environment, so that it can be cancelled and leaves no process behind."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

# These lead to QGIS's own Python, GDAL and PROJ. Others, such as the settings for a proxy, are the user's.
_OF_QGIS = (
    "PYTHON",
    "PROJ_",
    "QGIS_",
    "QT_",
    "GDAL_DATA",
    "GDAL_DRIVER_PATH",
    "GEOTIFF_CSV",
    "VIRTUAL_ENV",
)
_SECONDS_TO_TIDY_UP = 3
_APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    _APART = {"creationflags": subprocess.CREATE_NO_WINDOW}
_running: set[subprocess.Popen[str]] = set()


class Cancelled(Exception):
    pass


class Ended(NamedTuple):
    code: int
    last_lines: str


def clean_environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_OF_QGIS)}
    if root := kept.get(
        "OSGEO4W_ROOT"
    ):  # on Windows, its libraries would be loaded in place of the program's
        folders = kept.get("PATH", "").split(os.pathsep)
        others = (
            one for one in folders if not Path(one).resolve().is_relative_to(Path(root).resolve())
        )
        kept["PATH"] = os.pathsep.join(others)
    return kept | {"PYTHONIOENCODING": "utf-8"}


def run(
    words: Sequence[str | Path],
    cancelled: Callable[[], bool],
    on_line: Callable[[str], object] = lambda line: None,
    environment: Mapping[str, str] | None = None,
) -> Ended:
    """Hand each line that the program prints to `on_line`, on the calling thread."""
    try:
        child = subprocess.Popen(
            list(map(str, words)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment or clean_environment(),
            encoding="utf-8",
            errors="replace",
            **_APART,
        )
    except OSError as error:
        return Ended(1, f"Cannot start {words[0]}: {error.strerror}.")
    _running.add(child)
    lines: SimpleQueue[str | None] = SimpleQueue()
    last: deque[str] = deque(maxlen=12)
    threading.Thread(target=_read, args=(child.stdout, lines), daemon=True).start()
    try:
        while not cancelled() and child in _running:
            try:
                line = lines.get(timeout=0.1)
            except Empty:
                if child.poll() is not None:
                    _kill(child)  # what it left behind holds the pipe open
                continue
            if line is None:
                return Ended(child.wait(), "\n".join(last))
            last.append(line)
            on_line(line)
        raise Cancelled
    finally:
        _stop(child)


def stop_all() -> None:
    for child in list(_running):
        _stop(child)


def _read(output: Any, lines: SimpleQueue[str | None]) -> None:
    with output:
        for line in output:
            lines.put(line.rstrip())
    lines.put(None)


def _stop(child: Any) -> None:
    """When its input closes, `landcover` removes its partial files and leaves. Any other program has to be killed."""
    _running.discard(child)
    child.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        child.wait(_SECONDS_TO_TIDY_UP)
    _kill(child)
    child.wait()


def _kill(child: subprocess.Popen[str]) -> None:
    """With every process that it has started."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
    elif child.poll() is None:
        subprocess.run(
            ["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True, **_APART
        )
