"""The file that gathers the suggested points of all rounds, with their answers.

It has the fields that the command wrote, and `seen`, which is 1 once a point has been answered or
skipped. So the file alone tells where to carry on.
"""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsCoordinateTransform,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsProcessingException,
    QgsProcessingUtils,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QVariant

from ..layers import new_geopackage
from ..snapshot import Snapshot
from . import own_layers

SEEN = "seen"
_ROUND = "round"
_LAYER_NAME = "Answered points"


def open_round(answers: QgsVectorLayer | None) -> list[QgsFeature]:
    """Return the points of the round that has points not yet seen, if there is such a round."""
    points = [] if answers is None else list(answers.getFeatures())
    open_rounds = [point[_ROUND] for point in points if point[SEEN] == 0]
    return [point for point in points if point[_ROUND] in open_rounds[:1]]


def start_round(path: Path, suggestions_file: Path | None) -> QgsVectorLayer:
    """Return the project's layer of the answers, with an open round in it.

    A round that was begun goes on. Otherwise the points of `suggestions_file` are added, in place
    of any that were never looked at.
    """
    if not path.is_file():
        _create(path, QgsVectorLayer(str(suggestions_file)))
    answers = own_layers.show_points(path, _LAYER_NAME, role="answers")
    points = open_round(answers)
    if suggestions_file is None or any(point[SEEN] for point in points):
        return answers

    suggestions = QgsVectorLayer(str(suggestions_file))
    to_answers = QgsCoordinateTransform(suggestions.crs(), answers.crs(), QgsProject.instance())
    copies = []
    for suggestion in suggestions.getFeatures():
        copy = QgsFeature(answers.fields())
        for name in set(answers.fields().names()) & set(suggestions.fields().names()) - {"fid"}:
            copy[name] = suggestion[name]
        copy[SEEN] = 0
        geometry = suggestion.geometry()
        geometry.transform(to_answers)
        copy.setGeometry(geometry)
        copies.append(copy)
    provider = answers.dataProvider()
    provider.deleteFeatures([point.id() for point in points])
    was_added, _ = provider.addFeatures(copies)
    if not was_added:
        raise QgsProcessingException(f"Cannot write {path}: {provider.lastError()}")
    answers.updateExtents()
    return answers


def count_seen(answers: QgsVectorLayer | None) -> int:
    """Count the points that have been answered or skipped."""
    return 0 if answers is None else len(list(answers.getFeatures(_seen_points())))


def copy_for_command(answers: QgsVectorLayer) -> Path:
    """Write the points that have been seen to a temporary file. Others would count as skipped."""
    path = Path(QgsProcessingUtils.generateTempFilename("answers.gpkg"))
    Snapshot(answers, _seen_points(), path).write(is_cancelled=lambda: False)
    return path


def _seen_points() -> QgsFeatureRequest:
    # A point that the user added by hand has no value in the field.
    return QgsFeatureRequest().setFilterExpression(f'coalesce("{SEEN}", 1) = 1')


def _create(path: Path, suggestions: QgsVectorLayer) -> None:
    fields = QgsFields()
    for field in (*suggestions.fields(), QgsField(SEEN, QVariant.Int)):
        if field.name() != "fid":
            fields.append(field)
    path.parent.mkdir(parents=True, exist_ok=True)
    new_geopackage(path, fields, suggestions.wkbType(), suggestions.crs())
