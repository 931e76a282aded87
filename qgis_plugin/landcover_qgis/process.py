"""Running another program, so that it can be cancelled and leaves no process behind."""

from __future__ import annotations

import os
import signal
import subprocess  # nosec B404
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

# Variables that begin with these lead to QGIS's own Python, GDAL and PROJ.
_QGIS_VARIABLES = (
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
_START_OPTIONS: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    _START_OPTIONS = {"creationflags": subprocess.CREATE_NO_WINDOW}
_running: set[subprocess.Popen[str]] = set()


class Cancelled(Exception):
    """The user has cancelled the run."""


class Ended(NamedTuple):
    """The exit code of a program, and the last lines that it printed."""

    code: int
    last_lines: str


def clean_environment() -> dict[str, str]:
    """Return the environment variables without those of QGIS. A proxy's settings stay."""
    variables = {
        name: value for name, value in os.environ.items() if not name.startswith(_QGIS_VARIABLES)
    }
    # On Windows, the libraries of QGIS would be loaded in place of the program's own.
    if variables.get("OSGEO4W_ROOT"):
        qgis_root = Path(variables["OSGEO4W_ROOT"]).resolve()
        folders = variables.get("PATH", "").split(os.pathsep)
        variables["PATH"] = os.pathsep.join(
            folder for folder in folders if not Path(folder).resolve().is_relative_to(qgis_root)
        )
    return variables | {"PYTHONIOENCODING": "utf-8"}


def run(
    words: Sequence[str | Path],
    is_cancelled: Callable[[], bool],
    on_line: Callable[[str], object] = lambda line: None,
    environment: Mapping[str, str] | None = None,
) -> Ended:
    """Run a program to its end, or raise `Cancelled`.

    Each line that it prints goes to `on_line`, on the calling thread. Unless an `environment` is
    given, it gets `clean_environment()`.
    """
    try:
        # No shell reads the words, so a name that a user has typed cannot become a command.
        child = subprocess.Popen(  # nosec B603
            list(map(str, words)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment or clean_environment(),
            encoding="utf-8",
            errors="replace",
            **_START_OPTIONS,
        )
    except OSError as error:
        return Ended(1, f"Cannot start {words[0]}: {error.strerror}.")
    _running.add(child)
    lines: SimpleQueue[str | None] = SimpleQueue()
    last_lines: deque[str] = deque(maxlen=12)
    threading.Thread(target=_read, args=(child.stdout, lines), daemon=True).start()
    try:
        while not is_cancelled() and child in _running:
            try:
                line = lines.get(timeout=0.1)
            except Empty:
                if child.poll() is not None:
                    _kill(child)  # A process that it started still holds the pipe open.
                continue
            if line is None:
                return Ended(child.wait(), "\n".join(last_lines))
            last_lines.append(line)
            on_line(line)
        raise Cancelled
    finally:
        _stop(child)


def stop_all() -> None:
    """End every program that `run` has started."""
    for child in list(_running):
        _stop(child)


def _read(output: Any, lines: SimpleQueue[str | None]) -> None:
    with output:
        for line in output:
            lines.put(line.rstrip())
    lines.put(None)


def _stop(child: Any) -> None:
    """Close its input, at which `landcover` tidies up and ends. Kill it if it does not."""
    _running.discard(child)
    child.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        child.wait(_SECONDS_TO_TIDY_UP)
    _kill(child)
    child.wait()


def _kill(child: subprocess.Popen[str]) -> None:
    """Kill the program and every process that it has started."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
    elif child.poll() is None:
        taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        words = [str(taskkill), "/F", "/T", "/PID", str(child.pid)]
        subprocess.run(words, capture_output=True, **_START_OPTIONS)  # nosec B603
