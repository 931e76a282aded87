"""Installing the plugin's wheel, with its libraries, into a folder of the QGIS profile."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProcessingFeedback, QgsSettings

from . import installation, process
from .installation import own_environment, own_folder, own_python, which

# The libraries have wheels for these on the most systems. Newer ones are reached as `python3`.
_USUAL_VERSIONS = ("3.12", "3.13", "3.11")
_IS_SUITABLE = "import ensurepip, sqlite3, ssl, sys, venv; sys.exit(sys.version_info < (3, 11))"
_NO_PYTHON = (
    "No Python here can install packages. Install Python 3.11 or later (on Debian or Ubuntu, "
    "the package python3-venv), or uv, and press Set up again."
)


def set_up(feedback: QgsProcessingFeedback) -> None:
    """Make our virtual environment, or bring it up to date.

    A Python of this computer is tried first. If any step fails on it, uv fetches another Python.
    The environment counts only once the last step has passed.
    """
    installation.stamp_file().unlink(missing_ok=True)
    try:
        _make_environment(feedback)
        _install(feedback)
    except QgsProcessingException as failure:
        feedback.pushInfo(str(failure))
        uv = which("uv") or _fetch_uv(feedback)
        if uv is None:
            raise
        _make_environment_with_uv(uv, feedback)
        _install(feedback)
    installation.stamp_file().write_text(installation.wheel_digest())
    QgsSettings().remove(installation.CHOSEN_PROGRAM)


def _make_environment(feedback: QgsProcessingFeedback) -> None:
    feedback.setProgressText("Looking for Python")
    if _succeeds([own_python(), "-m", "pip", "--version"], feedback):
        return  # An earlier set-up has made it.
    shutil.rmtree(own_environment(), ignore_errors=True)
    for python in _pythons():
        if _succeeds([*python, "-c", _IS_SUITABLE], feedback):
            words = [*python, "-m", "venv", str(own_environment())]
            _run_step("Making a folder for landcover", words, feedback)
            return
    raise QgsProcessingException(_NO_PYTHON)


def _make_environment_with_uv(uv: str, feedback: QgsProcessingFeedback) -> None:
    shutil.rmtree(own_environment(), ignore_errors=True)
    variables = process.clean_environment() | {
        "UV_PYTHON_INSTALL_DIR": str(own_folder() / "python"),
        "UV_PYTHON_PREFERENCE": "only-managed",  # It must not pick the Python that just failed.
        "UV_NO_CACHE": "1",
    }
    options = ["--no-project", "--seed", "--python", ">=3.11,<3.13"]
    _run_step("Fetching Python", [uv, "venv", *options, own_environment()], feedback, variables)


def _install(feedback: QgsProcessingFeedback) -> None:
    pip = [str(own_python()), "-I", "-m", "pip"]
    install = [*pip, "install", "--no-input", "--prefer-binary", str(installation.wheel())]
    # Left to itself, pip would keep another build that has the same version number.
    _run_step("Installing landcover", [*install, "--force-reinstall", "--no-deps"], feedback)
    _run_step("Downloading and installing its libraries", install, feedback)
    _run_step("Starting landcover", [*installation.own_program(), "--describe"], feedback)


def _fetch_uv(feedback: QgsProcessingFeedback) -> str | None:
    """Have any Python's pip unpack uv into our folder. Return None if none can."""
    feedback.setProgressText("Fetching uv")
    target = own_folder() / "uv"
    install = ["-m", "pip", "install", "--upgrade", "--only-binary", "uv", "--target", str(target)]
    folders = os.pathsep.join([str(target / "bin"), str(target / "Scripts")])
    # The Python of QGIS runs only with the variables that QGIS has set.
    attempts = [(python, dict(os.environ)) for python in _pythons_of_qgis()]
    attempts += [(python, process.clean_environment()) for python in _pythons_on_path()]
    for python, variables in attempts:
        if _succeeds([*python, *install, "uv"], feedback, variables):
            return shutil.which("uv", path=folders)
    return None


def _pythons() -> list[list[str]]:
    """Return the words that start each Python of this computer, the most promising first."""
    return [*_pythons_on_path(), *_pythons_of_qgis()]


def _pythons_on_path() -> Iterator[list[str]]:
    names = [f"python{version}" for version in _USUAL_VERSIONS]
    for name in (*names, "python3", "python"):
        python = which(name)
        if python:
            yield [python]
    windows_launcher = which("py")
    if windows_launcher:
        for version in (*_USUAL_VERSIONS, "3"):
            yield [windows_launcher, f"-{version}"]


def _pythons_of_qgis() -> list[list[str]]:
    """On Windows and macOS, `sys.executable` is QGIS itself and not its Python."""
    candidates = (
        Path(sys.prefix, "python.exe"),
        Path(sys.prefix, "bin/python3"),
        Path(sys.executable).parent / "python",
    )
    return [[str(path)] for path in candidates if path.is_file()]


def _succeeds(
    words: Sequence[str | Path],
    feedback: QgsProcessingFeedback,
    variables: dict[str, str] | None = None,
) -> bool:
    return process.run(words, feedback.isCanceled, environment=variables).code == 0


def _run_step(
    title: str,
    words: Sequence[str | Path],
    feedback: QgsProcessingFeedback,
    variables: dict[str, str] | None = None,
) -> None:
    feedback.setProgressText(title)
    ended = process.run(words, feedback.isCanceled, feedback.pushConsoleInfo, variables)
    if ended.code:
        last_lines = "\n".join(ended.last_lines.splitlines()[-3:])
        raise QgsProcessingException(
            f"{title} failed. Check the network and the disk's free space, "
            f"and press Set up again.\n\n{last_lines}"
        )
