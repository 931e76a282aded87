"""The box that lists the classes, and draws or relabels with the chosen one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.core import QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtGui import QColor, QIcon, QPixmap
from qgis.PyQt.QtWidgets import QGroupBox, QInputDialog, QListWidget, QListWidgetItem, QVBoxLayout

from . import labelling, legend
from .state import ProjectState
from .widgets import button, row

_CLASS_VALUE = Qt.ItemDataRole.UserRole
_MOST_CLASSES_LISTED = 200  # A wrong field may have a value for every feature.


class ClassesBox(QGroupBox):
    """It works on the label layer and the class field that the state names."""

    def __init__(self, iface: Any, state: ProjectState, say: Callable[[str], None]) -> None:
        super().__init__("Classes")
        self._iface = iface
        self._state = state
        self._say = say
        self._labels_id = ""
        self._added_classes: list[Any] = []  # They may have no label yet.
        # One edit sends many signals, and the labels are counted only after the last.
        self._recount = QTimer(self, singleShot=True, interval=100, timeout=self._list_classes)

        self.classes = QListWidget()
        self.classes.setFixedHeight(8 * self.fontMetrics().height())
        self.classes.currentRowChanged.connect(self._enable)
        self.add_button = button("Add class…", self._add_class)
        self.draw_button = button(
            "Draw", self._toggle_drawing, "Click the corners, and right-click to finish."
        )
        self.draw_button.setCheckable(True)
        self.relabel_button = button(
            "Relabel", self._relabel, "Give this class to the selected labels."
        )
        self._tool = labelling.DrawingTool(iface, self._attributes_for)
        self._tool.setButton(self.draw_button)

        layout = QVBoxLayout(self)
        layout.addWidget(self.classes)
        layout.addWidget(row(self.add_button, self.draw_button, self.relabel_button))

    def shut_down(self) -> None:
        """Take the drawing tool off the canvas."""
        self._recount.stop()
        self._iface.mapCanvas().unsetMapTool(self._tool)
        self._tool.deleteLater()

    def refresh(self) -> None:
        """List the classes again, after the choices have changed or a map was made."""
        if self._labels_id != self._state.choices.labels_id:
            self._follow(self._state.choices.labels_id)
        self._list_classes()

    def _labels(self) -> QgsVectorLayer | None:
        return QgsProject.instance().mapLayer(self._labels_id)

    def _follow(self, labels_id: str) -> None:
        earlier = self._labels()
        if earlier is not None:
            earlier.layerModified.disconnect(self._recount.start)
            earlier.editingStopped.disconnect(self._recount.start)
        self._labels_id = labels_id
        self._added_classes = []
        self._iface.mapCanvas().unsetMapTool(self._tool)
        labels = self._labels()
        if labels is not None:
            labels.layerModified.connect(self._recount.start)
            labels.editingStopped.connect(self._recount.start)

    def _chosen_class(self) -> Any:
        item = self.classes.currentItem()
        return None if item is None else item.data(_CLASS_VALUE)

    def _list_classes(self, choose: Any = None) -> None:
        if choose is None:
            choose = self._chosen_class()
        self.classes.clear()
        labels = self._labels()
        field = self._state.choices.class_field
        if labels is None or field not in labels.fields().names():
            self.setEnabled(False)
            return
        self.setEnabled(True)

        counts = labelling.class_counts(labels, field)
        mapped_classes = legend.current_classes(self._state.runs.get(self._labels_id), field)
        values = sorted({*counts, *self._added_classes}, key=lambda value: str(value).casefold())
        for value in values[:_MOST_CLASSES_LISTED]:
            item = _class_item(value, counts[value], legend.find_class(mapped_classes, value))
            self.classes.addItem(item)
            if value == choose:
                self.classes.setCurrentItem(item)
        self._enable()

    def _enable(self, *_: object) -> None:
        has_class = self.classes.currentItem() is not None
        self.draw_button.setEnabled(has_class)
        self.relabel_button.setEnabled(has_class)

    def _add_class(self) -> None:
        labels: Any = self._labels()
        value: Any
        if labels.fields().field(self._state.choices.class_field).isNumeric():
            value, accepted = QInputDialog.getInt(self, "Add a class", "Its code", value=1, min=0)
        else:
            prompt = "Its name, such as forest or water"
            text, accepted = QInputDialog.getText(self, "Add a class", prompt)
            value = text.strip()
        if accepted and value != "":
            self._added_classes.append(value)
            self._list_classes(choose=value)

    def _attributes_for(self, layer: QgsVectorLayer) -> dict[int, Any] | None:
        """Return the attributes of a label of the chosen class, if `layer` holds the labels."""
        if layer is not self._labels() or self._chosen_class() is None:
            self._say("Nothing was drawn. Choose a class, and press Draw again.")
            return None
        field = self._state.choices.class_field
        return labelling.class_attributes(layer, field, self._chosen_class())

    def _start_editing(self) -> bool:
        labels: Any = self._labels()
        self._iface.setActiveLayer(labels)
        if labels.isEditable() or labels.startEditing():
            self._say("")
            return True
        self._say(
            f"“{labels.name()}” cannot be edited. Export it as a GeoPackage, and choose that."
        )
        return False

    def _toggle_drawing(self) -> None:
        canvas = self._iface.mapCanvas()
        if not self.draw_button.isChecked():
            canvas.unsetMapTool(self._tool)
        elif self._start_editing():
            canvas.setMapTool(self._tool)
        self.draw_button.setChecked(canvas.mapTool() is self._tool)

    def _relabel(self) -> None:
        labels: Any = self._labels()
        if not labels.selectedFeatureCount():
            self._say("Select the labels first, on the map or under Labels to check.")
        elif self._start_editing():
            attributes = self._attributes_for(labels)
            if attributes is not None:
                labelling.relabel_selected(labels, attributes)


def _class_item(value: Any, count: int, mapped_class: dict[str, Any] | None) -> QListWidgetItem:
    title = str(value)
    swatch = QPixmap(12, 12)
    swatch.fill(QColor("transparent"))
    if mapped_class is not None:
        swatch.fill(QColor(mapped_class["colour"]))
        if mapped_class["name"] not in (mapped_class["label"], title):
            title += f", shown as {mapped_class['name']}"
    item = QListWidgetItem(QIcon(swatch), f"{title} ({count})")
    item.setData(_CLASS_VALUE, value)
    return item
