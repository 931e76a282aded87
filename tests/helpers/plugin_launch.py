"""Starting QGIS on a virtual screen, with an empty profile and no use of the network."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]
QGIS = shutil.which(os.environ.get("LANDCOVER_QGIS", "qgis"))
# With these settings, QGIS asks nothing of the network.
SETTINGS = r"""
[core]
NewsFeed\httpsfeedqgisorg\disabled=true
[app]
news-feed\items\httpsfeedqgisorg\disabled=true
[fonts]
downloadMissingFonts=false
[plugins]
automatically-check-for-updates=false
[plugin-manager]
automatically-check-for-updates=false
"""


def write_program(path, *lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(["#!/bin/sh", *lines, ""]))
    path.chmod(0o755)


def write_programs(folder):
    """Each folder holds programs that a session may put on its path."""
    python = shlex.quote(sys.executable)
    current = f'PYTHONPATH={shlex.quote(str(ROOT))} exec {python} -m landcover "$@"'
    write_program(folder / "current" / "landcover", current)
    write_program(folder / "outdated" / "landcover", 'echo "Error: No such option: $1" >&2; exit 2')
    # The set-up borrows the tests' libraries, so it must build on the tests' Python.
    write_program(folder / "python" / "python3.12", f'exec {python} "$@"')
    # Like that of QGIS on macOS, this Python reports success and makes nothing that runs.
    write_program(folder / "broken" / "python3.12", 'touch "$PLUGIN_SESSION/broken python ran"')
    write_program(
        folder / "broken" / "uv",
        'echo "$UV_PYTHON_PREFERENCE" > "$PLUGIN_SESSION/uv ran"',
        "for target; do :; done",  # the last argument
        f'{python} -m venv --without-pip "$target"',
        'cd "$target"/lib/*/site-packages && echo "$PLUGIN_LIBRARIES" > libraries.pth',
    )


def environment(folder, programs):
    path = [folder / programs, Path(QGIS).parent, "/usr/bin", "/bin"]
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return inherited | {
        "HOME": str(folder),
        "PATH": os.pathsep.join(map(str, path)),
        "QT_QPA_PLATFORM": "xcb",
        "PIP_NO_INDEX": "1",
        "UV_OFFLINE": "1",
        "PROJ_NETWORK": "OFF",
        "QGIS_CUSTOM_CONFIG_PATH": str(folder / "réglages de QGIS"),
        "PLUGIN_SESSION": str(folder),
        "PLUGIN_LIBRARIES": sysconfig.get_path("purelib"),
    }


def run_qgis(folder, session):
    """Run the checks in the file `session` in QGIS, with a profile in `folder`."""
    (folder / "settings.ini").write_text(SETTINGS)
    (folder / "start.py").write_text(
        "import sys\n"
        "from qgis.PyQt.QtCore import QTimer\n"
        f"sys.path.append({str(ROOT / 'tests' / 'helpers')!a})\n"
        "from plugin_session import run_checks\n"
        f"QTimer.singleShot(0, lambda: run_checks({str(session)!a}))\n"
    )
    screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1366x768x24 -dpi 96"]
    options = ["--nologo", "--noversioncheck", "--globalsettingsfile", folder / "settings.ini"]
    ended = subprocess.run(
        [*screen, "timeout", "1800", QGIS, *options, "--code", folder / "start.py"],
        env=environment(folder, "python" if session.stem == "set_up" else "current"),
        cwd=folder,
        check=False,
    )
    (folder / f"{session.stem}.exit").write_text(str(ended.returncode))
