"""Label layers: their classes, and drawing or relabelling. Edits are left unsaved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import (
    NULL,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsFillSymbol,
    QgsPalLayerSettings,
    QgsSimpleLineSymbolLayer,
    QgsSingleSymbolRenderer,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
    QgsVectorLayerUtils,
    QgsWkbTypes,
)
from qgis.gui import QgsMapToolCapture, QgsMapToolDigitizeFeature
from qgis.PyQt.QtCore import QVariant
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QApplication

from ..layers import new_geopackage

CLASS_FIELD = "class"
# How the field `design_hectares` of a validation sample begins. A shapefile cuts off the rest.
_DESIGN_FIELD = "design_hec"


def new_labels(path: Path, crs: QgsCoordinateReferenceSystem) -> QgsVectorLayer:
    """Write an empty GeoPackage of polygons with a class field, and return its layer."""
    fields = QgsFields()
    fields.append(QgsField(CLASS_FIELD, QVariant.String))
    new_geopackage(path, fields, QgsWkbTypes.Type.MultiPolygon, crs)
    layer = QgsVectorLayer(str(path), path.stem)
    show_as_outlines(layer, CLASS_FIELD)
    return layer


def show_as_outlines(layer: QgsVectorLayer, field: str) -> None:
    """Replace the solid fill that QGIS starts with, which hides the scene. Other styles stay."""
    is_plain = layer.renderer().type() == "singleSymbol" and not layer.labelsEnabled()
    if not (is_plain and isinstance(layer.renderer().symbol(), QgsFillSymbol)):
        return
    # This is a line, since even an empty fill turns solid once it is selected.
    outline = QgsFillSymbol()
    outline.changeSymbolLayer(0, QgsSimpleLineSymbolLayer(QColor("#00ffff"), 0.6))
    layer.setRenderer(QgsSingleSymbolRenderer(outline))
    captions = QgsPalLayerSettings()
    captions.fieldName = field
    text_format = captions.format()
    # The default font of some builds is not installed, and QGIS would try to download it.
    text_format.setFont(QApplication.font())
    text_format.buffer().setEnabled(True)
    text_format.setSize(8)
    captions.setFormat(text_format)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(captions))
    layer.setLabelsEnabled(True)
    layer.triggerRepaint()


def likely_field(layer: QgsVectorLayer) -> str:
    """Return the class field to offer first. The user sees it, and can choose another."""

    def rank(field: QgsField) -> tuple[bool, bool]:
        has_usual_name = field.name().lower().startswith((CLASS_FIELD, "label"))
        return not has_usual_name, field.isNumeric()

    fields = [field for field in layer.fields() if field.name().lower() != "fid"]
    if not fields:
        return ""
    return min(fields, key=rank).name()


def is_validation_sample(layer: QgsVectorLayer) -> bool:
    """Tell whether the layer has the design that the command `sample` writes."""
    return any(name.lower().startswith(_DESIGN_FIELD) for name in layer.fields().names())


def class_counts(layer: QgsVectorLayer, field: str) -> Counter[Any]:
    """Count the labels of each class, by its value in `field`, if there is such a field."""
    if field not in layer.fields().names():
        return Counter()
    request = _without_geometry().setSubsetOfAttributes([field], layer.fields())
    values = (feature[field] for feature in layer.getFeatures(request))
    return Counter(value for value in values if value not in (NULL, None, ""))


def class_attributes(layer: QgsVectorLayer, field: str, value: Any) -> dict[int, Any]:
    """Return the attributes for a label of the class `value`, by the index of their field.

    These are the class, and any field that pairs with it one to one, such as a code with a name.
    """
    class_index = layer.fields().indexOf(field)
    rows = [feature.attributes() for feature in layer.getFeatures(_without_geometry())]
    rows = [row for row in rows if row[class_index] not in (NULL, None)]
    attributes = {class_index: value}
    for index in layer.attributeList():
        if index == class_index or index in layer.primaryKeyAttributes():
            continue
        pairs = {
            (row[class_index], row[index])
            for row in rows
            if isinstance(row[index], (int, float, str))
        }
        partner_of = dict(pairs)
        is_one_to_one = len(set(partner_of.values())) == len(pairs)
        # With only one label of each class, a serial number would look like a code.
        if is_one_to_one and 1 < len(pairs) < len(rows):
            attributes[index] = partner_of.get(value, NULL)
    return attributes


def relabel_selected(layer: QgsVectorLayer, attributes: dict[int, Any]) -> None:
    """Give the selected labels the result of `class_attributes`, as one step to undo."""
    layer.beginEditCommand("Relabel")
    for feature_id in layer.selectedFeatureIds():
        layer.changeAttributeValues(feature_id, attributes)
    layer.endEditCommand()
    layer.triggerRepaint()


class DrawingTool(QgsMapToolDigitizeFeature):
    """QGIS's own tool for adding a feature, but no form opens.

    `attributes` gives the new label's attributes for a layer, or None if nothing is to be added.
    """

    def __init__(
        self, iface: Any, attributes: Callable[[QgsVectorLayer], dict[int, Any] | None]
    ) -> None:
        super().__init__(
            iface.mapCanvas(), iface.cadDockWidget(), QgsMapToolCapture.CaptureMode.CaptureNone
        )
        self._attributes = attributes
        self.digitizingCompleted.connect(self._add)

    def _add(self, drawn: QgsFeature) -> None:
        layer = self.canvas().currentLayer()
        attributes = self._attributes(layer)
        if attributes is None:
            return
        geometry = drawn.geometry()
        if QgsWkbTypes.isMultiType(layer.wkbType()):
            geometry.convertToMultiType()
        layer.beginEditCommand("Draw a label")
        layer.addFeature(QgsVectorLayerUtils.createFeature(layer, geometry, attributes))
        layer.endEditCommand()
        layer.triggerRepaint()


def _without_geometry() -> QgsFeatureRequest:
    return QgsFeatureRequest().setFlags(QgsFeatureRequest.Flag.NoGeometry)
