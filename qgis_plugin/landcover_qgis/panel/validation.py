"""The map to validate, its sample, and the figures that `assess` gave for the two."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

from qgis.core import (
    NULL,
    QgsFeatureRequest,
    QgsJsonUtils,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)

from ..layers import file_of
from . import files, legend, own_layers
from .job import Outcome
from .labelling import CLASS_FIELD
from .spelling import spelling
from .state import LandClass
from .step import Workspace


class Validation:
    """What belongs to the chosen map at this moment. Make it with `of`, and do not keep it.

    Attributes:
        stem: The path of the map's samples, without their number and ending.
        sample: The layer of the latest sample, if one has been drawn.
        answers: The class of each point, or None, by the point's id.
    """

    def __init__(self, work: Workspace, layer: QgsRasterLayer, file: Path, stem: Path) -> None:
        self._work = work
        self.map_layer = layer
        self.map_file = file
        self.stem = stem
        self.is_own_map = layer is work.state.map_layer()
        self.sample_file: Any = files.last_numbered(stem, ".gpkg")
        self.sample: Any = own_layers.read_points(self.sample_file)
        self.answers: dict[int, str | None] = {}
        if self.sample is not None:
            for point in self.sample.getFeatures():
                answer = point[CLASS_FIELD]
                self.answers[point.id()] = None if answer in (NULL, None, "") else answer

    @classmethod
    def of(cls, work: Workspace) -> Validation | None:
        """Return that of the map chosen in step 5, or None if there is no map."""
        layer = QgsProject.instance().mapLayer(work.state.choices.other_map_id)
        if layer is None:
            layer = work.state.map_layer()
        file = None if layer is None else file_of(layer)
        if file is None:
            return None
        stem = file.with_name(f"{file.stem}-sample")
        run = work.state.last_run()
        if run is not None and layer is work.state.map_layer():
            stem = files.sample_stem(run.choices) or stem
        return cls(work, layer, file, stem)

    @property
    def answered_count(self) -> int:
        """The number of points that have a class."""
        return sum(answer is not None for answer in self.answers.values())

    @property
    def report_file(self) -> Path:
        """The report of `assess` on this sample and this map."""
        return self.map_file.with_name(f"{self.map_file.stem}-accuracy.html")

    def resume_at(self) -> int:
        """Return the index of the point after the last answer, or else of the first skipped one."""
        answered = [index for index, answer in enumerate(self.answers.values()) if answer]
        if answered and answered[-1] + 1 < len(self.answers):
            return answered[-1] + 1
        return min(set(range(len(self.answers))) - set(answered), default=0)

    def classes(self) -> list[LandClass]:
        """Return the classes to choose from. The value of each is its name."""
        if self.is_own_map:
            listed = self._work.classes.listed
            return [LandClass(land.title, colour=land.colour) for land in listed]
        # The command wrote the map's classes into the form of the sample.
        form = self.sample.editorWidgetSetup(self.sample.fields().indexOf(CLASS_FIELD)).config()
        _not_labelled, *names = [name for entry in form.get("map", [{"": ""}]) for name in entry]
        palette = legend.palette_of(self.map_layer).values()
        colour_of = {entry.label: entry.color.name() for entry in palette}
        return [LandClass(name, colour=colour_of.get(name, "")) for name in names]

    def result_layer_ids(self) -> list[str]:
        """Return the layers of the map and of the rasters named after it, such as its strength."""
        layer_ids = [self.map_layer.id()]
        for layer in QgsProject.instance().mapLayers().values():
            is_one_band = isinstance(layer, QgsRasterLayer) and layer.bandCount() == 1
            if is_one_band and Path(layer.source()).name.startswith(self.map_file.stem):
                layer_ids.append(layer.id())
        return layer_ids

    def map_parameters(self) -> dict[str, Any]:
        """Return the map and any districts, as `sample`, `assess` and `areas` take them."""
        choices = self._work.state.choices
        parameters = {"MAP": self.map_layer.id()}
        if QgsProject.instance().mapLayer(choices.districts_id) is not None:
            parameters |= {"ZONES": choices.districts_id, "ZONE_FIELD": choices.district_field}
        return parameters

    def assess_parameters(self) -> dict[str, Any]:
        """Return the inputs of `assess`."""
        return self.map_parameters() | {"REFERENCE": self._reference(), "FIELD": CLASS_FIELD}

    def inputs(self) -> list[Any]:
        """Return all that the figures depend on, as JSON values."""
        choices = self._work.state.choices
        districts = QgsProject.instance().mapLayer(choices.districts_id)
        zones = None if districts is None else [_digest(districts), choices.district_field]
        sample_name = self.sample_file and self.sample_file.name
        return [sample_name, list(self.answers.values()), zones, self.map_file.stat().st_size]

    def save_result(self, inputs: list[Any], outcome: Outcome) -> None:
        """Keep the outcome of `assess` beside its report, with the `inputs` that it was for."""
        # The other lines of the summary are the titles of tables.
        sentences = [text for text in outcome.sentences if text.endswith(".")]
        result = {
            "inputs": inputs,
            "figures": outcome.figures,
            "warnings": [
                text.replace(str(self.sample_file), "the sample") for text in outcome.warnings
            ],
            "notes": [*outcome.notes, *sentences],
        }
        self.report_file.with_suffix(".json").write_text(json.dumps(result), encoding="utf-8")

    def result(self) -> dict[str, Any] | None:
        """Return what `save_result` kept, unless the inputs have changed since."""
        try:
            result = json.loads(self.report_file.with_suffix(".json").read_text(encoding="utf-8"))
        except (OSError, ValueError):
            return None
        return result if result.get("inputs") == self.inputs() else None

    def _reference(self) -> str | QgsVectorLayer:
        """Return the sample, or a copy in which renamed and merged classes have the map's names."""
        new_names = self._names_in_map()
        changed = {spelling(answer) for answer in self.answers.values()} & set(new_names)
        if not changed:
            shown = own_layers.showing(self.sample_file)
            return str(self.sample_file) if shown is None else shown.id()
        copy = self.sample.materialize(QgsFeatureRequest())
        index = copy.fields().indexOf(CLASS_FIELD)
        copy.dataProvider().changeAttributeValues(
            {
                point.id(): {index: new_names[spelling(point[index])]}
                for point in copy.getFeatures()
                if spelling(point[index]) in changed
            }
        )
        return copy

    def _names_in_map(self) -> dict[str, str]:
        """Return the map's name for each other name that one of its classes has or had."""
        run = self._work.state.last_run()
        if run is None or not self.is_own_map:
            return {}
        name_of = {entry["code"]: entry["name"] for entry in legend.mapped_classes(run)}
        mapped = set(map(spelling, name_of.values()))
        return {
            spelling(name): name_of[land.code]
            for land in self._work.classes.listed
            for name in (land.title, *land.former_names)
            if land.code in name_of and spelling(name) not in mapped
        }


def _digest(layer: QgsVectorLayer) -> str:
    """Return a text that changes with any edit or filter of a layer's features."""
    digest = hashlib.sha256(layer.crs().toWkt().encode())
    for feature in layer.getFeatures():
        digest.update(bytes(feature.geometry().asWkb()))
        digest.update(QgsJsonUtils.exportAttributes(feature).encode())
    return digest.hexdigest()
