"""Finding a `landcover` program that suits this plugin."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsSettings

from . import process

PLUGIN_FOLDER = Path(__file__).parent
# What `landcover --describe` printed when the plugin was built.
DESCRIPTION = json.loads((PLUGIN_FOLDER / "commands.json").read_text(encoding="utf-8"))
CHOSEN_PROGRAM = "landcover/program"  # the QGIS setting for a program that the user has chosen

# The programs that are known to suit, each with the time of its file.
_suitable_programs: set[tuple[str, float]] = set()


class NotInstalled(Exception):
    """There is no `landcover` that this plugin can use. The message says why."""


def find(is_cancelled: Callable[[], bool]) -> list[str]:
    """Return the words that start the program: the user's choice, our own, or one on the path."""
    chosen = QgsSettings().value(CHOSEN_PROGRAM, "")
    if chosen:
        _check(chosen, is_cancelled)
        return [chosen]

    reasons = []
    if stamp_file().is_file() and own_python().is_file():
        if stamp_file().read_text() == wheel_digest():
            return own_program()
        reasons.append("The landcover that was set up belongs to another version of this plugin.")
    on_path = which("landcover")
    if on_path:
        try:
            _check(on_path, is_cancelled)
            return [on_path]
        except NotInstalled as error:
            reasons.append(str(error))
    reasons.append("The landcover program, which does the work, is not installed.")
    raise NotInstalled(reasons[0])


def which(name: str) -> str | None:
    """Find a program, also in the folders that only a shell adds to the path."""
    folders = [
        process.clean_environment().get("PATH", ""),
        str(Path.home() / ".local" / "bin"),
        "/opt/homebrew/bin",
        "/usr/local/bin",
    ]
    return shutil.which(name, path=os.pathsep.join(folders))


def own_folder() -> Path:
    """Return the folder that Set up fills. It is not in the plugin's, which an upgrade deletes."""
    return Path(QgsApplication.qgisSettingsDirPath(), "landcover")


def own_environment() -> Path:
    """Return the folder of our virtual environment."""
    return own_folder() / "environment"


def own_python() -> Path:
    """Return the Python of our virtual environment."""
    if sys.platform == "win32":
        return own_environment() / "Scripts" / "python.exe"
    return own_environment() / "bin" / "python"


def own_program() -> list[str]:
    """Return the words that start the `landcover` in our virtual environment."""
    return [str(own_python()), "-I", "-m", "landcover"]


def stamp_file() -> Path:
    """Return the file that holds `wheel_digest()` once a set-up has succeeded."""
    return own_environment() / "wheel.sha256"


def wheel() -> Path:
    """Return the wheel of `landcover` that came with the plugin."""
    return next(PLUGIN_FOLDER.glob("landcover-*.whl"))


def wheel_digest() -> str:
    """Return the SHA-256 of the wheel, which tells two builds of one version apart."""
    return hashlib.sha256(wheel().read_bytes()).hexdigest()


def _check(program: str, is_cancelled: Callable[[], bool]) -> None:
    """Refuse a program that is older than the plugin. A later one keeps every option."""
    if not Path(program).is_file():
        raise NotInstalled(f"The landcover program is no longer at {program}.")
    identity = (program, Path(program).stat().st_mtime)
    if identity in _suitable_programs:
        return

    ended = process.run([program, "--describe"], is_cancelled)
    _, _, last_line = ended.last_lines.rpartition("\n")
    outdated = NotInstalled(f"The landcover at {program} is older than this plugin.")
    try:
        description = json.loads(last_line)
        is_older = _release(description) < _release(DESCRIPTION)
        missing_parameters = _parameters(DESCRIPTION) - _parameters(description)
    except (ValueError, KeyError, TypeError):
        if "--describe" in ended.last_lines:  # It complains of the option.
            raise outdated from None
        raise NotInstalled(f"{program} does not run as landcover. {last_line}") from None
    if is_older or missing_parameters:
        raise outdated
    _suitable_programs.add(identity)


def _release(description: dict[str, Any]) -> list[int]:
    numbers = re.findall(r"\d+", description["version"])
    return [int(number) for number in numbers[:3]]


def _parameters(description: dict[str, Any]) -> set[tuple[str, str]]:
    return {
        (name, parameter["name"])
        for name, command in description["commands"].items()
        for parameter in command["parameters"]
    }
