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
    """It is hidden while the program `is_installed`."""

    changed = pyqtSignal()

    def __init__(self, job: Job) -> None:
        super().__init__("One step first")
        self._job = job
        self.is_installed = False
        self.explanation = PlainLabel()
        self.set_up_button = button("Set up", self._set_up)
        layout = QVBoxLayout(self)
        layout.addWidget(self.explanation)
        layout.addWidget(row(self.set_up_button, button("Choose my own…", self._choose_program)))
        self.hide()

    def look_for_landcover(self) -> None:
        """Look for the program in the background, and show the box if it is missing."""
        self.is_installed = True  # If this search is cancelled, the first run makes its own.
        self._job.call("Looking for landcover", _find_fault, self._show_fault)

    def _show_fault(self, results: dict[str, Any]) -> None:
        self.is_installed = not results
        self.explanation.setText(
            f"{results.get('fault', '')} Set up downloads it with its libraries, about 1.3 GB "
            f"on disk, into {installation.own_folder()}. QGIS's own Python is not changed."
        )
        self.setVisible(not self.is_installed)
        self.changed.emit()

    def _set_up(self) -> None:
        self._job.call("Setting up landcover", set_up, lambda _: self.look_for_landcover())

    def _choose_program(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, "The landcover program")
        if path:
            QgsSettings().setValue(installation.CHOSEN_PROGRAM, path)
            self.look_for_landcover()


def _find_fault(feedback: QgsProcessingFeedback) -> dict[str, Any]:
    try:
        installation.find(feedback.isCanceled)
    except installation.NotInstalled as error:
        return {"fault": str(error)}
    return {}
