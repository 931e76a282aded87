"""The classes of a label layer, and drawing or relabelling with one of them. Edits stay unsaved, and can be undone."""

from __future__ import annotations

from collections import Counter, defaultdict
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

from .layers import new_geopackage

CLASS_FIELD = "class"


def new_labels(path: Path, crs: QgsCoordinateReferenceSystem) -> QgsVectorLayer:
    fields = QgsFields()
    fields.append(QgsField(CLASS_FIELD, QVariant.String))
    new_geopackage(path, fields, QgsWkbTypes.Type.MultiPolygon, crs)
    layer = QgsVectorLayer(str(path), path.stem)
    show_as_outlines(layer, CLASS_FIELD)
    return layer


def show_as_outlines(layer: QgsVectorLayer, field: str) -> None:
    """QGIS starts polygons with a solid fill, which hides the very ground to be judged. A richer style is kept."""
    is_plain = layer.renderer().type() == "singleSymbol" and not layer.labelsEnabled()
    if not (is_plain and isinstance(layer.renderer().symbol(), QgsFillSymbol)):
        return
    # A line, since even an empty fill turns solid once it is selected.
    outline = QgsFillSymbol()
    outline.changeSymbolLayer(0, QgsSimpleLineSymbolLayer(QColor("#00ffff"), 0.6))
    layer.setRenderer(QgsSingleSymbolRenderer(outline))
    captions = QgsPalLayerSettings()
    captions.fieldName = field
    text = captions.format()
    text.buffer().setEnabled(True)
    text.setSize(8)
    captions.setFormat(text)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(captions))
    layer.setLabelsEnabled(True)
    layer.triggerRepaint()


def likely_field(layer: QgsVectorLayer) -> str:
    """A first offer for the class field, which the user sees and can change."""
    fields = [field for field in layer.fields() if field.name().lower() != "fid"]
    fields.sort(
        key=lambda field: (
            not field.name().lower().startswith((CLASS_FIELD, "label")),
            field.isNumeric(),
        )
    )
    return fields[0].name() if fields else ""


def class_counts(layer: QgsVectorLayer, field: str) -> Counter[Any]:
    request = _without_shapes().setSubsetOfAttributes([field], layer.fields())
    return Counter(
        value
        for feature in layer.getFeatures(request)
        if (value := feature[field]) not in (NULL, None, "")
    )


def class_attributes(layer: QgsVectorLayer, field: str, value: Any) -> dict[int, Any]:
    """By index, the class field and any that pairs with it one to one, such as a code beside a name."""
    own = layer.fields().indexOf(field)
    seen: dict[int, dict[Any, set[Any]]] = defaultdict(lambda: defaultdict(set))
    features = [
        one.attributes()
        for one in layer.getFeatures(_without_shapes())
        if one[own] not in (NULL, None)
    ]
    for attributes in features:
        for index, other in enumerate(attributes):
            if isinstance(other, (int, float, str)):
                seen[index][attributes[own]].add(other)
    paired = {}
    for index, by_class in seen.items():
        one_each = all(len(values) == 1 for values in by_class.values())
        distinct = len(set().union(*by_class.values())) == len(by_class)
        # With one feature to a class, an identifier would pass for a code.
        if (
            one_each
            and distinct
            and 1 < len(by_class) < len(features)
            and index not in layer.primaryKeyAttributes()
        ):
            paired[index] = next(iter(by_class.get(value, [NULL])))
    return paired | {own: value}


def relabel_selected(layer: QgsVectorLayer, attributes: dict[int, Any]) -> None:
    layer.beginEditCommand("Relabel")
    for selected in layer.selectedFeatureIds():
        layer.changeAttributeValues(selected, attributes)
    layer.endEditCommand()
    layer.triggerRepaint()


class DrawingTool(QgsMapToolDigitizeFeature):
    """QGIS's own tool for adding a feature, but the class comes from the panel and no form opens."""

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
        if (attributes := self._attributes(layer)) is None:
            return
        shape = drawn.geometry()
        if QgsWkbTypes.isMultiType(layer.wkbType()):
            shape.convertToMultiType()
        layer.beginEditCommand("Draw a label")
        layer.addFeature(QgsVectorLayerUtils.createFeature(layer, shape, attributes))
        layer.endEditCommand()
        layer.triggerRepaint()


def _without_shapes() -> QgsFeatureRequest:
    return QgsFeatureRequest().setFlags(QgsFeatureRequest.Flag.NoGeometry)
