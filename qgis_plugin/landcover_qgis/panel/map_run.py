"""One press of Map: what the algorithm `classify` is given, and what is kept of its results."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from qgis.core import QgsProject

from ..layers import file_of
from ..snapshot import feature_numbers
from . import labelling, legend
from .options_box import as_parameters
from .state import Choices, Run

_LEGEND_FROM_SETTINGS = (
    "Your settings give a legend, so the names and colours that you changed in the map layer "
    "were not kept. Change them in the settings, or take the legend out of the settings."
)


def folder_for_maps(choices: Choices) -> Path | None:
    """Return the chosen folder, or else one beside the labels or the scene, if they are files."""
    if choices.folder:
        return Path(choices.folder)
    for layer_id in (choices.labels_id, choices.scene_id):
        file = file_of(QgsProject.instance().mapLayer(layer_id))
        if file is not None:
            return file.with_name(f"{file.stem}-maps")
    return None


class MapRun:
    """A map that is being made from the `choices`, after the `last` run of the same labels.

    Each map gets new files in `folder`. So the map on the screen is never written over, and a run
    that fails loses nothing.
    """

    def __init__(self, choices: Choices, last: Run | None, folder: Path) -> None:
        project = QgsProject.instance()
        labels = project.mapLayer(choices.labels_id)
        class_counts = labelling.class_counts(labels, choices.class_field)
        self._last = last
        self._run = Run(
            choices=choices,
            scene_source=project.mapLayer(choices.scene_id).source(),
            map_file=str(_next_map_file(folder)),
            map_layer_id=last.map_layer_id if last else "",
            class_values=[str(value) for value in class_counts],
        )
        self._warnings: list[str] = []
        self._fixed_classes = self._classes_to_keep(last) if last else []

        # Ids change when edits are saved, so a label to check is found again by its geometry.
        geometries = {feature.id(): feature.geometry() for feature in labels.getFeatures()}
        self._geometry_of = {
            number: geometries[feature_id]
            for feature_id, number in feature_numbers(geometries).items()
        }

    def parameters(self, search_afresh: bool) -> dict[str, Any]:
        """Return the parameters of `classify`. It trains like the last model where it can."""
        choices = self._run.choices
        parameters = as_parameters(choices.options) | {
            "SCENE": choices.scene_id,
            "LABELS": choices.labels_id,
            "FIELD": choices.class_field,
            "OUTPUT": self._run.map_file,
            "SAVE_MODEL": str(self._run.model_file),
        }
        if self._fixed_classes:
            parameters["SET"] = [parameters.get("SET"), legend.as_setting(self._fixed_classes)]
        if self._last and not search_afresh and self._only_labels_differ(self._last):
            parameters["LIKE"] = str(self._last.model_file)
        return parameters

    def finish(self, results: dict[str, Any]) -> Run:
        """Return the run to keep, from the outputs of `classify`."""
        figures = json.loads(results["JSON"])
        doubts = []
        for doubt in figures["doubtful"]:
            geometry = self._geometry_of[doubt["feature"]]
            doubts.append(doubt | {"wkb": bytes(geometry.asWkb()).hex()})
        comparison = figures.get("comparison") or {}
        score = {
            "text": figures["score_text"],
            "method": figures["score_method"],
            "comparison": comparison.get("text", ""),
            "doubts": doubts,
            "warnings": [*figures["warnings"], *self._warnings],
        }
        classes = legend.with_labels(figures["classes"], self._fixed_classes)
        return replace(self._run, classes=classes, score=score)

    def _classes_to_keep(self, last: Run) -> list[dict[str, Any]]:
        """A legend in the user's settings goes before that of the last map."""
        classes = legend.current_classes(last, self._run.choices.class_field)
        if legend.is_in_settings(self._run.choices.options):
            if classes and classes != last.classes:
                self._warnings.append(_LEGEND_FROM_SETTINGS)
            return []
        if legend.is_in_settings(last.choices.options):
            return []  # It may have renamed classes, whose names in the labels are then unknown.
        return legend.without_removed(classes, last.class_values, self._run.class_values)

    def _only_labels_differ(self, last: Run) -> bool:
        choices = self._run.choices
        return (
            last.model_file.is_file()
            and Path(last.scene_source) == Path(self._run.scene_source)
            and last.choices.class_field == choices.class_field
            and last.choices.options == choices.options
        )


def _next_map_file(folder: Path) -> Path:
    last_number = 0
    for path in folder.glob("map-*"):
        match = re.match(r"map-(\d+)\.", path.name)
        if match:
            last_number = max(last_number, int(match[1]))
    return folder / f"map-{last_number + 1}.tif"
