"""Label layers: making one, and reading its classes."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

from qgis.core import (
    NULL,
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QVariant

from ..layers import new_geopackage
from .spelling import spelling

CLASS_FIELD = "class"
# How the field `design_hectares` of a validation sample begins. A shapefile cuts off the rest.
_DESIGN_FIELD = "design_hec"


def new_labels(path: Path, crs: QgsCoordinateReferenceSystem) -> QgsVectorLayer:
    """Write an empty GeoPackage of polygons with a class field, and return its layer."""
    fields = QgsFields()
    fields.append(QgsField(CLASS_FIELD, QVariant.String))
    new_geopackage(path, fields, QgsWkbTypes.Type.MultiPolygon, crs)
    return QgsVectorLayer(str(path), path.stem)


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
            (spelling(row[class_index]), row[index])
            for row in rows
            if isinstance(row[index], (int, float, str))
        }
        partner_of = dict(pairs)
        is_one_to_one = len(set(partner_of.values())) == len(pairs)
        # With only one label of each class, a serial number would look like a code.
        if is_one_to_one and 1 < len(pairs) < len(rows):
            attributes[index] = partner_of.get(spelling(value), NULL)
    return attributes


def _without_geometry() -> QgsFeatureRequest:
    return QgsFeatureRequest().setFlags(QgsFeatureRequest.Flag.NoGeometry)
