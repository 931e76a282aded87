"""A first print layout of a map, to be finished in QGIS's own designer."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsLayoutItemLegend,
    QgsLayoutItemMap,
    QgsLayoutItemScaleBar,
    QgsLayoutPoint,
    QgsLayoutSize,
    QgsPrintLayout,
    QgsProject,
    QgsRasterLayer,
)

from .map_layer import list_only_classes


def add_layout(layer: QgsRasterLayer) -> QgsPrintLayout:
    """Add an A4 layout with the map, its legend and a scale bar to the project, and return it."""
    project = QgsProject.instance()
    layout = QgsPrintLayout(project)
    layout.initializeDefaults()
    layout.setName(_free_name(layer.name()))

    frame = QgsLayoutItemMap(layout)
    _place(layout, frame, left=10, top=10)
    frame.setLayers([layer])
    frame.setKeepLayerSet(True)
    frame.setCrs(layer.crs())
    frame.attemptResize(QgsLayoutSize(210, 190))
    frame.setExtent(layer.extent())  # It gives the frame the map's proportions.
    frame.attemptResize(QgsLayoutSize(210, 190))
    frame.zoomToExtent(layer.extent())

    list_only_classes(layer)
    legend = QgsLayoutItemLegend(layout)
    legend.setLinkedMap(frame)
    legend.setAutoUpdateModel(False)
    listed = legend.model().rootGroup()
    for node in listed.children():  # The layer is at the top, and in no group.
        if node is not listed.findLayer(layer):
            listed.removeChildNode(node)
    _place(layout, legend, left=225, top=10)

    scale_bar = QgsLayoutItemScaleBar(layout)
    scale_bar.setLinkedMap(frame)
    scale_bar.applyDefaultSettings()
    scale_bar.applyDefaultSize(scale_bar.guessUnits())
    scale_bar.setNumberOfSegmentsLeft(0)
    _place(layout, scale_bar, left=225, top=185)
    project.layoutManager().addLayout(layout)
    return layout


def _place(layout: QgsPrintLayout, item: Any, left: float, top: float) -> None:
    """The distances are in millimetres."""
    layout.addLayoutItem(item)
    item.attemptMove(QgsLayoutPoint(left, top))


def _free_name(wanted: str) -> str:
    name = wanted
    number = 1
    while QgsProject.instance().layoutManager().layoutByName(name) is not None:
        number += 1
        name = f"{wanted} {number}"
    return name
