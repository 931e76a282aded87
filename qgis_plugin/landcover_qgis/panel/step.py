"""What the six steps share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from qgis.PyQt.QtCore import QUrl, pyqtSignal
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QWidget

from .assistant import Assistant
from .classes import Classes
from .editor import Editor
from .files import OldMaps
from .job import Job
from .state import ProjectState
from .stepper import Stepper


class Workspace(NamedTuple):
    """The parts of the panel that belong to no single step."""

    iface: Any
    state: ProjectState
    job: Job
    assistant: Assistant
    classes: Classes
    editor: Editor
    stepper: Stepper
    old_maps: OldMaps
    say: Callable[[str], None]  # shows a message below the steps

    @property
    def can_run(self) -> bool:
        """Whether a command can be started now."""
        return self.assistant.is_available and not self.job.busy


class Step(QWidget):
    """One page of the panel."""

    title = ""
    changed = pyqtSignal()  # It has changed the choices.

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._work = workspace
        self._state = workspace.state

    def refresh(self) -> None:
        """Show the state. This is called only while the step is open."""

    def restore(self) -> None:
        """Show the choices of a project that has just been opened."""

    def leave(self) -> None:
        """Take the step's tools off the canvas, since it is no longer open."""

    def shut_down(self) -> None:
        """Let go of the project and the canvas."""


def open_in_browser(page: Path) -> None:
    """Open a report."""
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(page)))
