"""Small widgets that the steps of the panel are built from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from qgis.gui import QgsMapLayerComboBox
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor, QIcon, QPixmap
from qgis.PyQt.QtWidgets import (
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QMessageBox,
    QPushButton,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

BOLD = "font-weight: bold"
NOTICE = "background: #fff3cd; color: #4d3b00; padding: 4px"


class PlainLabel(QLabel):
    """A label that wraps its text, and never reads it as markup."""

    def __init__(self, text: str = "", style: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(1)  # A long path must not widen the panel.
        self.setStyleSheet(style)
        self.setText(text)

    def say(self, text: str = "") -> None:
        """Show a text, or hide the label if there is none."""
        self.setText(text)
        self.setVisible(bool(text))


class FigureTable(QTableWidget):
    """A table with a row for each class. It is as tall as its rows, so only its step scrolls."""

    def __init__(self) -> None:
        super().__init__()
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(1)

    def show_rows(self, rows: Sequence[Sequence[str]]) -> None:
        """Show a header and the rows after it, or hide the table if there are none."""
        self.setVisible(bool(rows))
        if not rows:
            return
        header, *body = rows
        self.setColumnCount(len(header))
        self.setRowCount(len(body))
        self.setHorizontalHeaderLabels(header)
        height = self.horizontalHeader().sizeHint().height() + 2 * self.frameWidth()
        for row_index, cells in enumerate(body):
            for column, text in enumerate(cells):
                item = QTableWidgetItem(text)
                if column:
                    alignment = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
                    item.setTextAlignment(alignment)
                self.setItem(row_index, column, item)
            lines = 1 + max(text.count("\n") for text in cells)
            self.setRowHeight(row_index, lines * self.fontMetrics().height() + 4)
            height += self.rowHeight(row_index)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.setFixedHeight(height)


def button(text: str, on_press: Callable[[], object], tip: str = "") -> QPushButton:
    """Return a button that calls `on_press` with no arguments."""
    push_button = QPushButton(text, toolTip=tip)
    # The style's least width would not let four buttons fit across the panel.
    push_button.setMinimumWidth(push_button.fontMetrics().horizontalAdvance(f"  {text}  "))
    push_button.clicked.connect(lambda: on_press())
    return push_button


def row(first: QWidget, *others: QWidget) -> QWidget:
    """Set widgets side by side. The first takes the spare width, unless it is a button."""
    container = QWidget()
    layout = QHBoxLayout(container)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.addWidget(first, stretch=int(not isinstance(first, QPushButton)))
    for widget in others:
        layout.addWidget(widget)
    return container


def form(rows: dict[str, QWidget]) -> QWidget:
    """Set widgets below one another, each after its title."""
    container = QWidget()
    layout = QFormLayout(container)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setVerticalSpacing(4)
    for title, widget in rows.items():
        layout.addRow(title, widget)
    return container


def fill_column(parent: QWidget, *widgets: QWidget) -> QVBoxLayout:
    """Set widgets below one another in `parent`, and return its layout."""
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(4, 4, 4, 4)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def narrow(combo_box: Any) -> Any:
    """Keep a long entry of a list from widening the panel, and return the list."""
    combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    return combo_box


def layer_list(kind: Any, empty_entry: str = "") -> QgsMapLayerComboBox:
    """Return a list of the layers of one kind. With `empty_entry`, it starts on that entry."""
    combo_box = narrow(QgsMapLayerComboBox())
    combo_box.setFilters(kind)
    combo_box.setExcludedProviders(["wms", "wcs", "arcgismapserver"])
    if empty_entry:
        combo_box.setAllowEmptyLayer(True, empty_entry)
        combo_box.setCurrentIndex(0)
    return combo_box


def chosen_id(combo_box: QgsMapLayerComboBox) -> str:
    """Return the id of the layer that a list shows, or an empty text."""
    layer = combo_box.currentLayer()
    return "" if layer is None else layer.id()


def swatch(colour: str) -> QIcon:
    """Return a square of a colour, which is transparent if there is none."""
    square = QPixmap(14, 14)
    square.fill(QColor(colour or "transparent"))
    return QIcon(square)


def confirm(parent: QWidget, question: str) -> bool:
    """Ask a question whose safe answer is No, and tell whether the user said Yes."""
    yes = QMessageBox.StandardButton.Yes
    no = QMessageBox.StandardButton.No
    box = QMessageBox(QMessageBox.Icon.Question, "Landcover", question, yes | no, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(no)
    return box.exec() == yes
