"""Copying a vector layer as QGIS shows it, so that the command sees unsaved edits and filters."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path

from qgis.core import (
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsProcessingException,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
)
from qgis.PyQt.QtCore import QVariant

from .layers import file_of, new_geopackage
from .process import Cancelled


def saved_source(layer: QgsVectorLayer) -> str | None:
    """Return the source in which the command finds just what QGIS shows, if there is one."""
    path = file_of(layer)
    provider = layer.dataProvider()
    if path is None or layer.isModified() or layer.subsetString():
        return None
    if layer.crs() != provider.crs() or layer.fields().names() != provider.fields().names():
        return None
    if path.suffix.lower() == ".shp":
        return str(path)
    # In other formats, the command may find other fields or feature ids than QGIS does.
    if path.suffix.lower() != ".gpkg":
        return None
    _, *options = layer.source().split("|")
    if len(options) == 1 and options[0].startswith("layername="):
        return f"{path}|{options[0]}"
    if not options and len(provider.subLayers()) <= 1:
        return str(path)
    return None


def feature_numbers(feature_ids: Iterable[int]) -> dict[int, int]:
    """Return the number by which the command knows each feature, by its id in QGIS.

    A saved feature keeps its id. An unsaved one has a negative id, and gets the next free number.
    """
    numbers = {}
    descending = sorted(feature_ids, reverse=True)
    last_number = max([0, *descending])
    for feature_id in descending:
        if feature_id >= 0:
            numbers[feature_id] = feature_id
        else:
            last_number += 1
            numbers[feature_id] = last_number
    return numbers


class Snapshot:
    """A layer as it is now. Take it on the layer's thread; it may be written on any thread."""

    def __init__(self, layer: QgsVectorLayer, request: QgsFeatureRequest, path: Path) -> None:
        self.name = layer.name()
        self.path = path
        self._source = QgsVectorLayerFeatureSource(layer)
        self._request = request
        self._fields = [
            QgsField(field) for field in layer.fields() if field.name().lower() != "fid"
        ]
        self._geometry_type = layer.wkbType()
        self._crs = layer.crs()

    def write(self, is_cancelled: Callable[[], bool]) -> None:
        """Write the features to `path`, as a GeoPackage."""
        fields = QgsFields()
        for field in (QgsField("fid", QVariant.LongLong), *self._fields):
            fields.append(field)
        features = list(self._source.getFeatures(self._request))
        numbers = feature_numbers(feature.id() for feature in features)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        writer = new_geopackage(self.path, fields, self._geometry_type, self._crs)
        try:
            for feature in features:
                if is_cancelled():
                    raise Cancelled
                values = [feature[field.name()] for field in self._fields]
                copy = QgsFeature(fields)
                copy.setGeometry(feature.geometry())
                copy.setAttributes([numbers[feature.id()], *values])
                if not writer.addFeature(copy):
                    raise QgsProcessingException(
                        f"Cannot copy the layer “{self.name}”: {writer.lastError()}"
                    )
        finally:
            del writer
