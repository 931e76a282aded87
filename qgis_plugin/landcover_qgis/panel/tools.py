"""The two ways of adding a label on the canvas: one click on a patch, and drawing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qgis.core import (
    QgsCoordinateTransform,
    QgsCsException,
    QgsFeature,
    QgsGeometry,
    QgsPointXY,
    QgsProject,
    QgsWkbTypes,
)
from qgis.gui import QgsMapTool, QgsMapToolCapture, QgsMapToolDigitizeFeature, QgsRubberBand
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor

from .assistant import Answer, Assistant
from .state import ProjectState


def outline_on(canvas: Any) -> QgsRubberBand:
    """Return an empty outline in yellow and black, which shows on any scene."""
    outline = QgsRubberBand(canvas, QgsWkbTypes.GeometryType.PolygonGeometry)
    outline.setFillColor(QColor("transparent"))
    outline.setStrokeColor(QColor("yellow"))
    outline.setSecondaryStrokeColor(QColor("black"))
    outline.setWidth(2)
    return outline


class PatchTool(QgsMapTool):
    """Outlines the patch under the cursor. A click inside the outline takes it.

    `take` gets the patch in the CRS of the labels. A patch that has not been shown is never taken.
    """

    def __init__(
        self,
        canvas: Any,
        state: ProjectState,
        assistant: Assistant,
        take: Callable[[QgsGeometry], None],
        say: Callable[[str], None],
    ) -> None:
        super().__init__(canvas)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self._state = state
        self._assistant = assistant
        self._take = take
        self._say = say
        self._outline = outline_on(canvas)
        self.patch = QgsGeometry()  # the one that is shown, in the scene's CRS
        self._wanted: QgsPointXY | None = None
        self._is_waiting = False

    def shut_down(self) -> None:
        """Take the outline off the canvas."""
        self.canvas().scene().removeItem(self._outline)

    def deactivate(self) -> None:
        self._wanted = None
        self._show(QgsGeometry())
        super().deactivate()

    def canvasMoveEvent(self, event: Any) -> None:
        self._look_at(self._in_scene(event))

    def canvasReleaseEvent(self, event: Any) -> None:
        point = self._in_scene(event)
        labels = self._state.labels()
        if event.button() != Qt.MouseButton.LeftButton or point is None or labels is None:
            return
        if not self.patch.intersects(QgsGeometry.fromPointXY(point)):
            self._look_at(point)
            return
        scene: Any = self._state.scene()
        patch = QgsGeometry(self.patch)
        patch.transform(QgsCoordinateTransform(scene.crs(), labels.crs(), QgsProject.instance()))
        self._wanted = None
        self._show(QgsGeometry())
        self._take(patch)

    def _in_scene(self, event: Any) -> QgsPointXY | None:
        scene = self._state.scene()
        if scene is None:
            return None
        try:
            return self.toLayerCoordinates(scene, event.mapPoint())
        except QgsCsException:
            return None

    def _look_at(self, point: QgsPointXY | None) -> None:
        """Only one question is open at a time, so the outline never lags behind the cursor."""
        self._wanted = point
        if point is None or self._is_waiting:
            return
        self._is_waiting = True
        self._assistant.ask_for_patch(
            point.x(), point.y(), lambda answer: self._answered(point, answer)
        )

    def _answered(self, point: QgsPointXY, answer: Answer) -> None:
        self._is_waiting = False
        if self._wanted is None:
            return
        if "error" in answer:
            self._say(answer["error"])
            return
        rings = [[QgsPointXY(x, y) for x, y in ring] for ring in answer["rings"]]
        self._show(QgsGeometry.fromPolygonXY(rings) if rings else QgsGeometry())
        if self._wanted is not point:
            self._look_at(self._wanted)

    def _show(self, patch: QgsGeometry) -> None:
        self.patch = patch
        scene = self._state.scene()
        if patch.isNull() or scene is None:
            self._outline.reset(QgsWkbTypes.GeometryType.PolygonGeometry)
        else:
            self._outline.setToGeometry(patch, scene.crs())


class DrawingTool(QgsMapToolDigitizeFeature):
    """QGIS's own tool for adding a feature to the active layer, but no form opens.

    `take` gets what was drawn, in the CRS of that layer.
    """

    def __init__(self, iface: Any, take: Callable[[QgsGeometry], None]) -> None:
        super().__init__(
            iface.mapCanvas(), iface.cadDockWidget(), QgsMapToolCapture.CaptureMode.CaptureNone
        )
        self._take = take
        self.digitizingCompleted.connect(self._drawn)

    def _drawn(self, feature: QgsFeature) -> None:
        self._take(feature.geometry())
