"""`classify`: check the paths, train if need be, map, and write what goes beside the map."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from landcover.config import Config
from landcover.core.scene import Scene
from landcover.core.summary import Result, Table
from landcover.io.maps.geotiff import check_geotiff_name
from landcover.io.maps.writing import confidence_files, map_files
from landcover.io.model_file import load_model, model_files
from landcover.io.outputs import check_outputs
from landcover.mapping.classify_scene import Mapped, absent_classes, classify
from landcover.model import Model
from landcover.report.areas import area_table, describe_obscured
from landcover.report.beside_map import own_report, remove_own_report, report_path, write_report
from landcover.report.previews import Previews

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels
    from landcover.io.qgis.project import Layer
    from landcover.workflows.rerun import Rerun
    from landcover.workflows.train import Training


@dataclass(frozen=True)
class Outputs:
    map: Path
    confidence: Path | None = None
    objects: Path | None = None
    model: Path | None = None
    qgis: bool = False
    overwrite: bool = False

    def check(self, inputs: list[Path], trains: bool) -> None:
        for raster in filter(None, (self.map, self.confidence)):
            check_geotiff_name(raster)
        paths = [
            *map_files(self.map),
            self.objects,
            *model_files(self.model),
            report_path(self.map) if trains else own_report(self.map),
        ]
        if self.confidence:
            paths += confidence_files(self.confidence)
        if self.objects:
            from landcover.io.maps.object_files import check_format

            check_format(self.objects)
        if self.qgis:
            from landcover.io.qgis.project import qgis_project_files

            paths += qgis_project_files(self.map)
        if self.qgis and trains:
            from landcover.io.qgis.label_layers import copy_path

            paths.append(copy_path(self.map, inputs)[0])
        check_outputs(paths, inputs, self.overwrite)


@dataclass(frozen=True, eq=False, repr=False)
class Classification(Result):
    """The files `written`, the areas `mapped` and any `training`."""

    mapped: Mapped
    training: Training | None
    comparison: Rerun | None = None  # with the model that it was trained like

    def _figures(self) -> dict[str, Any]:
        trained = self.training.to_json() if self.training else {"timings": {}}
        compared = {"comparison": self.comparison.to_json()} if self.comparison else {}
        timings = trained["timings"] | self.mapped.timings
        return (
            trained
            | self.mapped.to_json()
            | compared
            | {"timings": timings, "files": self._files()}
        )

    def _summary(self) -> Iterator[str | Table]:
        if self.training:
            yield from self.training._summary(self.mapped.areas)
        else:
            yield area_table(self.mapped.legend, self.mapped.areas)
        if self.mapped.obscured.hectares.any():
            yield describe_obscured(self.mapped.areas, self.mapped.obscured)
        if self.comparison:
            yield self.comparison.text


def train_and_map(
    scene: Scene,
    labels: Labels,
    outputs: Outputs,
    config: Config,
    like: Model | None = None,
    like_file: Path | None = None,
) -> Classification:
    from landcover.workflows.train import train

    outputs.check([*scene.files, *labels.files, *model_files(like_file)], trains=True)
    training = train([scene], labels, outputs.model, config, like=like, overwrite=outputs.overwrite)
    comparison = None
    if like:
        from landcover.workflows.rerun import Rerun

        comparison = Rerun(
            like.prepare(scene, judge=False), like, training.model.legend, training.paired, config
        )
    return _map(scene, training.model, training, outputs, config, comparison)


def apply_model(
    scene: Scene, model: Model | Path, outputs: Outputs, config: Config
) -> Classification:
    outputs.check([*scene.files, *model_files(model)], trains=False)
    return _map(
        scene, load_model(model) if isinstance(model, Path) else model, None, outputs, config
    )


def _map(
    scene: Scene,
    model: Model,
    training: Training | None,
    outputs: Outputs,
    config: Config,
    comparison: Rerun | None = None,
) -> Classification:
    if (
        training and scene.read_seen
    ):  # so that the picture has the values that the model predicts, and no NaN
        scene = replace(model.prepare(scene, judge=False), read_seen=None)
    previews = Previews(scene) if training else None
    watchers = [one.watch for one in (previews, comparison) if one]
    watched = previews.watched_scene if previews else scene
    mapped = classify(
        watched, model, outputs.map, config, outputs.confidence, outputs.objects, watchers
    )
    remove_own_report(outputs.map)
    written = {
        name: path
        for name in ("map", "confidence", "objects", "model")
        if (path := getattr(outputs, name))
    }
    notes = list(dict.fromkeys([*(training.notes if training else ()), *mapped.notes]))
    warnings = [*(training.warnings if training else ()), *mapped.warnings]
    if training:  # a weak class that the map lacks has had its advice
        said, weak = (
            absent_classes(model, mapped.areas),
            [one.name for one in training.weak_classes],
        )
        warnings = [one for one in warnings if one not in said] + absent_classes(
            model, mapped.areas, but=weak
        )
    result = Classification(
        mapped, training, comparison, notes=notes, warnings=warnings, written=written
    )
    if outputs.qgis:  # before the report, which shows its notes too
        with mapped.timings.stage("qgis"):
            _write_project(result, scene, outputs, config)
    if training and previews:
        from landcover.report.training import training_page

        with mapped.timings.stage("report"):
            page = training_page(
                outputs.map.name,
                scene,
                previews,
                training,
                training.score_method,
                mapped,
                notes,
                warnings,
                comparison.text if comparison else None,
            )
            written["report"] = write_report(outputs.map, page)
    return result


def _write_project(result: Classification, scene: Scene, outputs: Outputs, config: Config) -> None:
    """Write the QGIS project, and add it and its messages to `result`."""
    from landcover.io.qgis.label_layers import label_layers
    from landcover.io.qgis.project import write_qgis_project

    layers: list[Layer] = []
    if training := result.training:
        doubts = {doubt.place: doubt.mapped for doubt in training.doubts}
        layers, notes, warnings = label_layers(outputs.map, training.labels, doubts, scene.grid)
        result.notes.extend(notes)
        result.warnings.extend(warnings)
    result.written["project"] = write_qgis_project(
        outputs.map,
        scene,
        result.mapped.legend,
        confidence=outputs.confidence,
        objects=outputs.objects,
        labels=layers,
        workers=config.workers,
    )
