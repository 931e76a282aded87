"""The box that offers to set `landcover` up, if there is none."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsProcessingFeedback, QgsSettings
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QFileDialog, QGroupBox, QVBoxLayout

from .. import installation
from ..set_up import set_up
from .job import Job
from .widgets import PlainLabel, button, row


class SetUpBox(QGroupBox):
    """It is hidden while there is a `program`."""

    changed = pyqtSignal()

    def __init__(self, job: Job) -> None:
        super().__init__("One step first")
        self._job = job
        self.is_known = False  # whether the search for it has ended
        self.program: list[str] = []  # the words that start it, once it is found
        self.explanation = PlainLabel()
        self.set_up_button = button("Set up", self._set_up)
        layout = QVBoxLayout(self)
        layout.addWidget(self.explanation)
        layout.addWidget(row(self.set_up_button, button("Choose my own…", self._choose_program)))
        self.hide()

    def look_for_landcover(self) -> None:
        """Look for the program in the background, and show the box if it is missing."""
        self.is_known = False
        self._job.call("Looking for landcover", _find_program, self._show_program)

    def _show_program(self, results: dict[str, Any]) -> None:
        self.program = results.get("program", [])
        self.is_known = True
        self.explanation.setText(
            f"{results.get('fault', '')} Set up downloads it with its libraries, about 1.3 GB "
            f"on disk, into {installation.own_folder()}. QGIS's own Python is not changed."
        )
        self.setVisible(not self.program)
        self.changed.emit()

    def _set_up(self) -> None:
        self._job.call("Setting up landcover", set_up, lambda _: self.look_for_landcover())

    def _choose_program(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, "The landcover program")
        if path:
            QgsSettings().setValue(installation.CHOSEN_PROGRAM, path)
            self.look_for_landcover()


def _find_program(feedback: QgsProcessingFeedback) -> dict[str, Any]:
    try:
        return {"program": installation.find(feedback.isCanceled)}
    except installation.NotInstalled as error:
        return {"fault": str(error)}
