"""Finding a `landcover` that suits this plugin, or setting one up from its wheel in a folder of the profile."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsProcessingException, QgsProcessingFeedback, QgsSettings

from . import process

HERE = Path(__file__).parent
DECLARED = json.loads(
    (HERE / "commands.json").read_text(encoding="utf-8")
)  # `landcover --describe`, at the build
CHOSEN = "landcover/program"  # the setting that holds a program chosen by hand

_SCRIPTS, _PYTHON = ("Scripts", "python.exe") if sys.platform == "win32" else ("bin", "python")
# The libraries have wheels for these on the most systems. Newer ones are reached as `python3`.
_USUAL_PYTHONS = ("3.12", "3.13", "3.11")
_CAN_HOST = "import ensurepip, sqlite3, ssl, sys, venv; sys.exit(sys.version_info < (3, 11))"
_suitable: set[tuple[str, float]] = set()  # programs already asked, with the time of their file


class NotInstalled(Exception):
    pass


def own_folder() -> Path:
    """Outside the plugin's folder, which an upgrade deletes."""
    return Path(QgsApplication.qgisSettingsDirPath(), "landcover")


def find(cancelled: Callable[[], bool]) -> list[str]:
    """The words that start the program: the one chosen by hand, our own, or one on the path."""
    faults = []
    if chosen := QgsSettings().value(CHOSEN, ""):
        if not (fault := _fault(chosen, cancelled)):
            return [chosen]
        raise NotInstalled(fault)
    if _stamp().is_file() and _own_python().is_file():
        if _stamp().read_text() == _wheel_digest():
            return _own_program()
        faults.append("The landcover that was set up belongs to another version of this plugin.")
    if installed := _which("landcover"):
        if not (fault := _fault(installed, cancelled)):
            return [installed]
        faults.append(fault)
    raise NotInstalled(
        faults[0] if faults else "The landcover program, which does the work, is not installed."
    )


def set_up(feedback: QgsProcessingFeedback) -> None:
    """Make our own environment, or bring it up to date. It counts only once the last step has passed."""

    def step(text: str, *words: str | Path, environment: dict[str, str] | None = None) -> None:
        feedback.setProgressText(text)
        ended = process.run(words, feedback.isCanceled, feedback.pushConsoleInfo, environment)
        if ended.code:
            raise QgsProcessingException(
                f"{text} failed. Check the network and the disk's free space, and press Set up again.\n\n"
                + "\n".join(ended.last_lines.splitlines()[-3:])
            )

    def works(*words: str | Path) -> bool:
        return not process.run(words, feedback.isCanceled).code

    _stamp().unlink(missing_ok=True)
    folder = _own_python().parents[1]
    feedback.setProgressText("Looking for Python")
    if not works(_own_python(), "-m", "pip", "--version"):
        shutil.rmtree(folder, ignore_errors=True)
        if python := next((one for one in _pythons() if works(*one, "-c", _CAN_HOST)), None):
            step("Making a folder for landcover", *python, "-m", "venv", folder)
        else:
            uv = _which("uv") or _fetch_uv(step, feedback.isCanceled)
            ours = {"UV_PYTHON_INSTALL_DIR": str(own_folder() / "python"), "UV_NO_CACHE": "1"}
            words = ("venv", "--no-project", "--seed", "--python", ">=3.11,<3.13", folder)
            step("Fetching Python", uv, *words, environment=process.clean_environment() | ours)
    install = (
        _own_python(),
        "-I",
        "-m",
        "pip",
        "install",
        "--no-input",
        "--prefer-binary",
        _wheel(),
    )
    # Left to itself, pip would keep another build that has the same version number.
    step("Installing landcover", *install, "--force-reinstall", "--no-deps")
    step("Downloading and installing its libraries", *install)
    step("Starting landcover", *_own_program(), "--describe")
    _stamp().write_text(_wheel_digest())
    QgsSettings().remove(CHOSEN)


def _fault(program: str, cancelled: Callable[[], bool]) -> str | None:
    """Why `program` will not do. A later release will, since it keeps every command and option."""
    if not Path(program).is_file():
        return f"The landcover program is no longer at {program}."
    if (key := (program, Path(program).stat().st_mtime)) in _suitable:
        return None
    ended = process.run([program, "--describe"], cancelled)
    last_line = ended.last_lines.rpartition("\n")[2]
    outdated = f"The landcover at {program} is older than this plugin."
    try:
        theirs = json.loads(last_line)
        if _release(theirs) < _release(DECLARED) or _parameters(DECLARED) - _parameters(theirs):
            return outdated
    except (ValueError, KeyError, TypeError):
        return (
            outdated
            if "--describe" in ended.last_lines
            else f"{program} does not run as landcover. {last_line}"
        )
    _suitable.add(key)
    return None


def _release(declared: dict[str, Any]) -> list[int]:
    return list(map(int, re.findall(r"\d+", declared["version"])[:3]))


def _parameters(declared: dict[str, Any]) -> set[tuple[str, str]]:
    return {
        (name, one["name"])
        for name, command in declared["commands"].items()
        for one in command["parameters"]
    }


def _which(name: str) -> str | None:
    """A QGIS that was started from the desktop lacks the folders that a shell adds to the path."""
    usual = [str(Path.home() / ".local" / "bin"), "/opt/homebrew/bin", "/usr/local/bin"]
    return shutil.which(
        name, path=os.pathsep.join([process.clean_environment().get("PATH", ""), *usual])
    )


def _pythons() -> Iterator[list[str]]:
    for name in (*(f"python{version}" for version in _USUAL_PYTHONS), "python3", "python"):
        if found := _which(name):
            yield [found]
    if launcher := _which("py"):
        yield from ([launcher, f"-{version}"] for version in (*_USUAL_PYTHONS, "3"))
    yield from _pythons_of_qgis()


def _pythons_of_qgis() -> list[list[str]]:
    """On Windows and macOS, `sys.executable` is QGIS itself."""
    places = (
        Path(sys.prefix, "python.exe"),
        Path(sys.prefix, "bin/python3"),
        Path(sys.executable).parent / "python",
    )
    return [[str(path)] for path in places if path.is_file()]


def _fetch_uv(step: Callable[..., None], cancelled: Callable[[], bool]) -> str:
    """Any Python's pip can unpack it into our folder. That of QGIS runs only in QGIS's environment."""
    target, environment = own_folder() / "uv", dict(os.environ)
    for python in (*_pythons_of_qgis(), *_pythons()):
        if not process.run(
            [*python, "-m", "pip", "--version"], cancelled, environment=environment
        ).code:
            words = (
                "-m",
                "pip",
                "install",
                "--upgrade",
                "--only-binary",
                "uv",
                "--target",
                target,
                "uv",
            )
            step("Fetching uv", *python, *words, environment=environment)
            if uv := shutil.which(
                "uv", path=os.pathsep.join([str(target / "bin"), str(target / "Scripts")])
            ):
                return uv
    raise QgsProcessingException(
        "No Python here can install packages. Install Python 3.11 or later (on Debian or Ubuntu, the package "
        "python3-venv), or uv, and press Set up again."
    )


def _own_python() -> Path:
    return own_folder() / "environment" / _SCRIPTS / _PYTHON


def _own_program() -> list[str]:
    return [str(_own_python()), "-I", "-m", "landcover"]


def _stamp() -> Path:
    return own_folder() / "environment" / "wheel.sha256"


def _wheel() -> Path:
    return next(HERE.glob("landcover-*.whl"))


def _wheel_digest() -> str:
    return hashlib.sha256(_wheel().read_bytes()).hexdigest()
