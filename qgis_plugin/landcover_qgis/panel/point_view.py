"""What the screen shows while a person answers points: the pixel, the dates, and no map."""

from __future__ import annotations

import math
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsGeometry,
    QgsMapLayer,
    QgsPointXY,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsReferencedGeometry,
)
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QDockWidget, QGridLayout, QWidget

from . import legend, own_layers
from .tools import outline_on
from .widgets import PlainLabel

_FIRST_VIEW_PIXELS = 50  # of the scene, across the canvas
_MOST_DATES_IN_A_ROW = 4


def pixel_at(
    point: QgsPointXY, crs: QgsCoordinateReferenceSystem, raster: QgsRasterLayer
) -> QgsReferencedGeometry:
    """Return the outline of the raster's pixel at a point, which is given in `crs`."""
    point = QgsCoordinateTransform(crs, raster.crs(), QgsProject.instance()).transform(point)
    extent = raster.extent()
    width = extent.width() / raster.width()
    height = extent.height() / raster.height()
    left = extent.xMinimum() + width * math.floor((point.x() - extent.xMinimum()) / width)
    top = extent.yMaximum() - height * math.floor((extent.yMaximum() - point.y()) / height)
    square = QgsGeometry.fromRect(QgsRectangle(left, top - height, left + width, top))
    return QgsReferencedGeometry(square, raster.crs())


class PointView:
    """Hides all that would give an answer away, until it is closed.

    That is every class map, the panel's own layers, and those in `hidden_ids`. Any `dates` are
    shown side by side above the canvas, and follow it.
    """

    def __init__(self, iface: Any, hidden_ids: list[str], dates: list[QgsRasterLayer]) -> None:
        self._iface = iface
        self._canvas = iface.mapCanvas()
        self._earlier_extent = self._canvas.extent()
        self._is_zoomed = False
        self._hidden_ids = []
        for node in QgsProject.instance().layerTreeRoot().findLayers():
            gives_away = node.layerId() in hidden_ids or _shows_classes(node.layer())
            if gives_away and node.itemVisibilityChecked():
                node.setItemVisibilityChecked(False)
                self._hidden_ids.append(node.layerId())
        self.date_canvases: list[QgsMapCanvas] = []
        self._dock = self._show_dates(dates) if dates else None
        self.outlines = [outline_on(canvas) for canvas in (self._canvas, *self.date_canvases)]

    def close(self) -> None:
        """Show again what the canvas showed before."""
        for canvas, outline in zip((self._canvas, *self.date_canvases), self.outlines):
            canvas.scene().removeItem(outline)
        if self._dock is not None:
            self._canvas.extentsChanged.disconnect(self._follow)
            self._iface.removeDockWidget(self._dock)
            self._dock.deleteLater()
        root = QgsProject.instance().layerTreeRoot()
        for node in map(root.findLayer, self._hidden_ids):
            if node is not None:
                node.setItemVisibilityChecked(True)
        self._canvas.setExtent(self._earlier_extent)
        self._canvas.refresh()

    def go_to(self, pixel: QgsReferencedGeometry) -> None:
        """Centre on a pixel and outline it. After the first, the user's zoom stays."""
        crs = self._canvas.mapSettings().destinationCrs()
        square = QgsGeometry(pixel)
        square.transform(QgsCoordinateTransform(pixel.crs(), crs, QgsProject.instance()))
        box = square.boundingBox()
        if self._is_zoomed:
            self._canvas.setCenter(box.center())
        else:
            box.scale(_FIRST_VIEW_PIXELS)
            self._canvas.setExtent(box)
            self._is_zoomed = True
        for outline in self.outlines:
            outline.setToGeometry(square, crs)
        self._canvas.refresh()

    def _show_dates(self, dates: list[QgsRasterLayer]) -> QDockWidget:
        body = QWidget()
        grid = QGridLayout(body)
        grid.setContentsMargins(0, 0, 0, 0)
        for index, date in enumerate(dates):
            canvas = QgsMapCanvas()
            canvas.setDestinationCrs(self._canvas.mapSettings().destinationCrs())
            canvas.setLayers([date])
            row, column = divmod(index, _MOST_DATES_IN_A_ROW)
            grid.addWidget(PlainLabel(date.name()), 2 * row, column)
            grid.addWidget(canvas, 2 * row + 1, column)
            grid.setColumnStretch(column, 1)
            grid.setRowStretch(2 * row + 1, 1)
            self.date_canvases.append(canvas)
        dock = QDockWidget("Dates")
        dock.setWidget(body)
        body.setFixedHeight(self._canvas.height() // 2)
        self._iface.addDockWidget(Qt.DockWidgetArea.TopDockWidgetArea, dock)
        self._canvas.extentsChanged.connect(self._follow)
        return dock

    def _follow(self) -> None:
        extent = self._canvas.extent()
        side = min(extent.width(), extent.height())
        for canvas in self.date_canvases:
            canvas.setExtent(QgsRectangle.fromCenterAndSize(extent.center(), side, side))
            canvas.refresh()


def _shows_classes(layer: QgsMapLayer | None) -> bool:
    if layer is None:
        return False
    is_class_map = isinstance(layer, QgsRasterLayer) and bool(legend.palette_of(layer))
    return is_class_map or bool(own_layers.role_of(layer))
