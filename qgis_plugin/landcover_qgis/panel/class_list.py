"""The list from which a class is chosen."""

from __future__ import annotations

from typing import Any

from qgis.PyQt.QtWidgets import QListWidget, QListWidgetItem, QPushButton, QSizePolicy

from .classes import Classes
from .editor import Editor
from .spelling import spelling
from .state import LandClass
from .widgets import swatch


class ClassList(QListWidget):
    """Shows each class with its colour and the number of its labels."""

    def __init__(self, classes: Classes) -> None:
        super().__init__()
        self._classes = classes
        self._shown: list[LandClass] = []
        self.setMinimumHeight(4 * self.fontMetrics().height())
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)

    def chosen(self) -> LandClass | None:
        """Return the chosen class. There is none only if the list is empty."""
        return self._shown[self.currentRow()] if self._shown else None

    def choose(self, value: Any) -> None:
        """Choose the class that has this value in the class field."""
        for index, land in enumerate(self._shown):
            if spelling(land.value) == spelling(value):
                self.setCurrentRow(index)

    def refresh(self) -> None:
        """List the classes again."""
        earlier = self.chosen()
        earlier_row = max(self.currentRow(), 0)
        self._shown = self._classes.listed
        self.blockSignals(True)
        self.clear()
        for land in self._shown:
            title = str(land.value)
            if spelling(land.title) != spelling(land.value):
                title += f", shown as {land.title}"
            QListWidgetItem(swatch(land.colour), f"{title} ({self._classes.count(land)})", self)
        self.setCurrentRow(min(earlier_row, self.count() - 1))
        if earlier is not None:
            self.choose(earlier.value)
        self.blockSignals(False)


def show_last_edit(undo_button: QPushButton, editor: Editor, may_edit: bool) -> None:
    """Enable a button Undo if there is something to undo, and name that in its tip."""
    undo_button.setEnabled(may_edit and bool(editor.last_edit))
    undo_button.setToolTip(f"Undo {editor.last_edit}".replace("<", "‹"))
