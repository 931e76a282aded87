"""The layers that the panel adds to the project, apart from the scene and the labels."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsMapLayer, QgsProject, QgsVectorLayer

from ..layers import file_of

# This property marks them, so that they are not offered as inputs, and are hidden while a person
# answers points.
_PROPERTY = "landcover/role"


def role_of(layer: QgsMapLayer) -> str:
    """Return what the panel added a layer for, or an empty text if it did not."""
    return layer.customProperty(_PROPERTY, "")


def with_role(role: str) -> list[QgsMapLayer]:
    """Return the project's layers that have this role."""
    return [layer for layer in QgsProject.instance().mapLayers().values() if role_of(layer) == role]


def add_on_top(layer: QgsMapLayer, role: str = "") -> QgsMapLayer:
    """Add a layer above all others, and return it."""
    if role:
        layer.setCustomProperty(_PROPERTY, role)
    project = QgsProject.instance()
    project.addMapLayer(layer, addToLegend=False)
    project.layerTreeRoot().insertLayer(0, layer)
    return layer


def showing(path: Path) -> QgsMapLayer | None:
    """Return a layer of the project that shows a file."""
    for layer in QgsProject.instance().mapLayers().values():
        if path.name in layer.source() and file_of(layer) == path.resolve():
            return layer
    return None


def read_points(path: Path | None) -> QgsVectorLayer | None:
    """Return the layer of a file of points, if it exists. It need not be in the project."""
    if path is None or not path.is_file():
        return None
    layer = showing(path)
    return QgsVectorLayer(str(path), path.stem) if layer is None else layer


def show_points(path: Path, name: str, role: str) -> QgsVectorLayer:
    """Return the project's layer of a file of points, which is added if there is none."""
    layer = showing(path)
    if layer is not None:
        return layer
    layer = add_on_top(QgsVectorLayer(str(path), name), role)
    QgsProject.instance().layerTreeRoot().findLayer(layer).setExpanded(False)
    return layer
