"""Small widgets that the boxes of the panel are built from."""

from __future__ import annotations

from collections.abc import Callable

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QHBoxLayout, QLabel, QPushButton, QWidget


class PlainLabel(QLabel):
    """A label that wraps its text, and never reads it as markup."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(1)  # A long path must not widen the panel.

    def say(self, text: str = "") -> None:
        """Show a text, or hide the label if there is none."""
        self.setText(text)
        self.setVisible(bool(text))


def button(text: str, on_press: Callable[[], object], tip: str = "") -> QPushButton:
    """Return a button that calls `on_press` with no arguments."""
    push_button = QPushButton(text, toolTip=tip)
    push_button.clicked.connect(lambda: on_press())
    return push_button


def row(first: QWidget, *others: QWidget) -> QWidget:
    """Set widgets side by side. The first takes the spare width."""
    container = QWidget()
    layout = QHBoxLayout(container)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.addWidget(first, stretch=1)
    for widget in others:
        layout.addWidget(widget)
    return container
