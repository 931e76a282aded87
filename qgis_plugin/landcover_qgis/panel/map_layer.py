"""Showing a new map where it can be seen: over whatever would hide it, and under its labels."""

from __future__ import annotations

from qgis.core import (
    QgsFillSymbolLayer,
    QgsMapLayer,
    QgsMapLayerLegendUtils,
    QgsPalettedRasterRenderer,
    QgsProject,
    QgsRasterLayer,
    QgsRenderContext,
    QgsSimpleFillSymbolLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import Qt

from .. import layers
from . import legend, own_layers
from .state import Run


def show_map(run: Run, labels: QgsVectorLayer) -> QgsRasterLayer:
    """Show a run's map in the layer of the last map, or else in a new layer, and return it."""
    project = QgsProject.instance()
    layer = project.mapLayer(run.map_layer_id)
    if layer is None:
        layer = project.addMapLayer(QgsRasterLayer(run.map_file, "Map"), addToLegend=False)
        project.layerTreeRoot().addLayer(layer)
    else:
        _change_file(layer, run.map_file)
    _bring_into_view(layer, labels)
    list_only_classes(layer)
    return layer


def list_only_classes(layer: QgsRasterLayer) -> None:
    """Take the line "Band 1" out of a map's legend, in the layer tree and so in print layouts."""
    node = QgsProject.instance().layerTreeRoot().findLayer(layer)
    class_count = len(legend.palette_of(layer))
    if node is not None and class_count:
        QgsMapLayerLegendUtils.setLegendNodeOrder(node, list(range(1, class_count + 1)))
        layer.legend().itemsChanged.emit()


def confidence_layer(run: Run) -> QgsRasterLayer | None:
    """Return the layer of the confidence that goes with a run's map layer, if it is open."""
    return next(iter(own_layers.with_role(f"confidence of {run.map_layer_id}")), None)


def show_confidence(run: Run) -> None:
    """Show the confidence of a run directly over its map."""
    layer = confidence_layer(run)
    if layer is None:
        layer = QgsRasterLayer(str(run.confidence_file), "Confidence")
        own_layers.add_on_top(layer, role=f"confidence of {run.map_layer_id}")
    else:
        layers.set_source(layer, str(run.confidence_file))
    map_layer = QgsProject.instance().mapLayer(run.map_layer_id)
    if map_layer is not None:
        layers.move_above(layer, map_layer)


def _change_file(layer: QgsRasterLayer, map_file: str) -> None:
    """The new file has the user's names and colours, but not how transparent each class is."""
    alpha_of = {code: entry.color.alpha() for code, entry in legend.palette_of(layer).items()}
    layers.set_source(layer, map_file, load_style=True)
    entries = []
    for code, entry in legend.palette_of(layer).items():
        colour = entry.color
        colour.setAlpha(alpha_of.get(code, 255))
        entries.append(QgsPalettedRasterRenderer.Class(code, colour, entry.label))
    legend.set_palette(layer, entries)


def _bring_into_view(map_layer: QgsRasterLayer, labels: QgsVectorLayer) -> None:
    root = QgsProject.instance().layerTreeRoot()
    for layer in root.layerOrder():  # from top to bottom
        if layer is map_layer:
            break
        if layer is not labels and _covers(layer):
            layers.move_above(map_layer, layer)
            break
    order = root.layerOrder()
    if labels in order and order.index(labels) > order.index(map_layer):
        layers.move_above(labels, map_layer)
    root.findLayer(map_layer).setItemVisibilityCheckedParentRecursive(True)


def _covers(layer: QgsMapLayer) -> bool:
    """Tell whether a layer hides what is below it, as a raster or a filled polygon does."""
    if not isinstance(layer, QgsVectorLayer):
        return True
    if layer.renderer() is None:
        return False
    for symbol in layer.renderer().symbols(QgsRenderContext()):
        for part in symbol.symbolLayers():
            if isinstance(part, QgsSimpleFillSymbolLayer):
                if part.brushStyle() != Qt.BrushStyle.NoBrush and part.color().alpha() > 0:
                    return True
            elif isinstance(part, QgsFillSymbolLayer):
                return True
    return False
