"""Stepping through points: a digit key gives the class, which is saved before the next shows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from qgis.core import QgsProject, QgsRasterLayer
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtGui import QKeySequence
from qgis.PyQt.QtWidgets import QListWidget, QListWidgetItem, QShortcut, QWidget

from .point_view import PointView, pixel_at
from .spelling import spelling
from .state import LandClass
from .widgets import BOLD, PlainLabel, button, fill_column, row, swatch

_DIGITS = "1234567890"
_ADVICE = (
    "Which class is the outlined pixel? Press its digit, or click it. "
    "Skip a point if you cannot tell. C switches the scene's colours."
)


class Walk(NamedTuple):
    """Points to step through."""

    title: str
    layer_id: str
    point_ids: list[int]
    start: int  # an index in `point_ids`
    field: str  # for the class
    classes: list[LandClass]
    raster_id: str  # the layer whose pixel is outlined
    hidden_ids: list[str]
    ended: Callable[[bool], None]  # It is told whether the last point was reached.
    seen_field: str = ""  # a field to set to 1 when a point is answered or skipped
    dates: tuple[QgsRasterLayer, ...] = ()  # to show side by side


class Stepper(QWidget):
    """It takes the place of the six steps while it `is_active`."""

    active_changed = pyqtSignal()
    colours_switched = pyqtSignal()

    def __init__(self, iface: Any, say: Callable[[str], None]) -> None:
        super().__init__()
        self._iface = iface
        self._say = say
        self._walk: Any = None
        self.view: Any = None
        self._index = 0

        self.position = PlainLabel(style=BOLD)
        self.classes = QListWidget()
        self.classes.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.classes.itemClicked.connect(lambda item: self._answer(self.classes.row(item)))
        self.back_button = button("Back", self._go_back, "Backspace")
        self.skip_button = button("Skip", self._skip, "Space")
        self.stop_button = button("Stop", self.stop, "Escape. You can carry on later.")
        keys = PlainLabel("Backspace goes back, Space skips, and Escape stops.")
        buttons = row(self.back_button, self.skip_button, self.stop_button)
        fill_column(self, self.position, PlainLabel(_ADVICE), self.classes, buttons, keys)

        actions: dict[str, Callable[[], object]] = {
            digit: partial(self._answer, index) for index, digit in enumerate(_DIGITS)
        }
        actions["Backspace"] = self._go_back
        actions["Space"] = self._skip
        actions["Esc"] = self.stop
        actions["C"] = self.colours_switched.emit
        # They belong to the main window, so that they work wherever the panel is docked.
        self._shortcuts = []
        for key, action in actions.items():
            shortcut = QShortcut(QKeySequence(key), iface.mainWindow())
            shortcut.setAutoRepeat(False)
            shortcut.setEnabled(False)
            shortcut.activated.connect(action)
            shortcut.activatedAmbiguously.connect(action)
            self._shortcuts.append(shortcut)
        QgsProject.instance().layersWillBeRemoved.connect(self._stop_without)

    @property
    def is_active(self) -> bool:
        """Whether points are being stepped through."""
        return self._walk is not None

    def shut_down(self) -> None:
        """Stop, and give the keys back."""
        self.stop()
        QgsProject.instance().layersWillBeRemoved.disconnect(self._stop_without)
        for shortcut in self._shortcuts:
            shortcut.deleteLater()

    def start(self, walk: Walk) -> None:
        """Go to the first point of a walk."""
        self._walk = walk
        self._index = walk.start
        self.classes.clear()
        for index, land in enumerate(walk.classes):
            key = _DIGITS[index] if index < len(_DIGITS) else " "
            QListWidgetItem(swatch(land.colour), f"{key}   {land.title}", self.classes)
        self.view = PointView(self._iface, walk.hidden_ids, list(walk.dates))
        for shortcut in self._shortcuts:
            shortcut.setEnabled(True)
        self._say("")
        self.active_changed.emit()
        self._iface.mainWindow().activateWindow()
        self._iface.mapCanvas().setFocus()
        self._show_point()

    def stop(self, reached_end: bool = False) -> None:
        """End the walk, if there is one."""
        walk = self._walk
        if walk is None:
            return
        self._layer().triggerRepaint()
        self._walk = None
        for shortcut in self._shortcuts:
            shortcut.setEnabled(False)
        self.view.close()
        self.view = None
        self.active_changed.emit()
        walk.ended(reached_end)

    def _stop_without(self, layer_ids: list[str]) -> None:
        if self.is_active and {self._walk.layer_id, self._walk.raster_id} & set(layer_ids):
            self.stop()

    def _layer(self) -> Any:
        return QgsProject.instance().mapLayer(self._walk.layer_id)

    def _show_point(self) -> None:
        walk = self._walk
        layer = self._layer()
        point = layer.getFeature(walk.point_ids[self._index])
        self.position.setText(f"{walk.title}: {self._index + 1} of {len(walk.point_ids)}")
        self.back_button.setEnabled(self._index > 0)
        self.classes.setCurrentRow(-1)
        if not point.hasGeometry():
            self._say("This point has been deleted. Skip it.")
            return
        for index, land in enumerate(walk.classes):
            if spelling(land.value) == spelling(point[walk.field]):
                self.classes.setCurrentRow(index)
        raster = QgsProject.instance().mapLayer(walk.raster_id)
        self.view.go_to(pixel_at(point.geometry().centroid().asPoint(), layer.crs(), raster))

    def _answer(self, class_index: int) -> None:
        if self.is_active and class_index < len(self._walk.classes):
            self._save_and_go_on({self._walk.field: self._walk.classes[class_index].value})

    def _skip(self) -> None:
        """An answer that the point has already stays."""
        self._save_and_go_on({})

    def _go_back(self) -> None:
        if self._index > 0:
            self._index -= 1
            self._show_point()

    def _save_and_go_on(self, values: dict[str, Any]) -> None:
        walk = self._walk
        if walk.seen_field:
            values = values | {walk.seen_field: 1}
        # The provider writes straight to the file, with no edit session that a crash could lose.
        provider = self._layer().dataProvider()
        attributes = {provider.fieldNameIndex(name): value for name, value in values.items()}
        provider.clearErrors()
        changes = {walk.point_ids[self._index]: attributes}
        is_saved = not attributes or provider.changeAttributeValues(changes)
        if not is_saved or provider.hasErrors():
            self._say(f"The answer could not be saved. {' '.join(provider.errors())}")
            if walk.field in values:
                return
        if self._index + 1 == len(walk.point_ids):
            self.stop(reached_end=True)
        else:
            self._index += 1
            self._show_point()
