"""`classify`: check the paths, train if need be, map, and write what goes beside the map."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from landcover.config import Config
from landcover.core.scene import Scene
from landcover.core.sinks import Sink
from landcover.core.summary import Result, Table
from landcover.errors import ConfigError, Message, Option
from landcover.io.maps.geotiff import check_geotiff_name
from landcover.io.maps.writing import confidence_files, map_files
from landcover.io.model_file import load_model, model_files
from landcover.io.outputs import check_outputs
from landcover.mapping.classify_scene import classify
from landcover.mapping.summary import Mapped, absent_classes
from landcover.model import Model
from landcover.report.accuracy_estimate import describe_estimate
from landcover.report.areas import area_table, describe_obscured
from landcover.report.beside_map import own_report, remove_own_report, report_path, write_report
from landcover.report.previews import Previews
from landcover.suggesting.candidates import CandidateSink

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from landcover.io.labels.reading import Labels
    from landcover.io.qgis.project import Layer
    from landcover.suggesting.estimate import AccuracyEstimate
    from landcover.workflows.rerun import Rerun
    from landcover.workflows.train import Training


@dataclass(frozen=True)
class Outputs:
    """The files that a run of `classify` is asked to write."""

    map: Path
    confidence: Path | None = None
    objects: Path | None = None
    model: Path | None = None
    qgis: bool = False
    overwrite: bool = False
    probabilities: Path | None = None
    suggest: Path | bool = False  # True for points that are only returned

    @property
    def suggestions(self) -> Path | None:
        """The file of the points to label next."""
        return self.suggest if isinstance(self.suggest, Path) else None

    def named(self) -> dict[str, Path]:
        """Return the paths that were given, by their keys in a result's `written`."""
        paths = {
            "map": self.map,
            "confidence": self.confidence,
            "probabilities": self.probabilities,
            "objects": self.objects,
            "suggestions": self.suggestions,
            "model": self.model,
        }
        return {key: path for key, path in paths.items() if path}

    def check(self, inputs: list[Path], trains: bool) -> None:
        """Refuse paths that would harm a file. A run that `trains` also writes a report."""
        check_geotiff_name(self.map)
        paths = [
            *map_files(self.map),
            self.objects,
            *model_files(self.model),
            report_path(self.map) if trains else own_report(self.map),
        ]
        if self.confidence:
            check_geotiff_name(self.confidence)
            paths += confidence_files(self.confidence)
        if self.probabilities:
            check_geotiff_name(self.probabilities)
            paths.append(self.probabilities)
        if self.suggestions:
            from landcover.io.labels.suggestion_file import check_suggestion_path

            check_suggestion_path(self.suggestions)
            paths.append(self.suggestions)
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
    map_accuracy: AccuracyEstimate | None = None  # once enough suggested points are answered
    suggestions: GeoDataFrame | None = None  # the points to label next

    def findings(self) -> list[str | Table]:
        if self.map_accuracy:
            return [*describe_estimate(self.map_accuracy), *super().findings()]
        return super().findings()

    def _figures(self) -> dict[str, Any]:
        figures = self.training.to_json() if self.training else {}
        timings = figures.get("timings", {}) | self.mapped.timings
        figures |= self.mapped.to_json()
        if self.comparison:
            figures["comparison"] = self.comparison.to_json()
        figures["map_accuracy"] = self.map_accuracy.to_json() if self.map_accuracy else None
        return figures | {"timings": timings, "files": self._files()}

    def _summary(self) -> Iterator[str | Table]:
        if self.training:
            yield from self.training._summary(self.mapped.areas, bool(self.map_accuracy))
        else:
            yield area_table(self.mapped.legend, self.mapped.areas)
        if self.mapped.obscured.hectares.any():
            yield describe_obscured(self.mapped.areas, self.mapped.obscured)
        if self.comparison:
            yield self.comparison.text

    def _next_steps(self) -> Iterator[str]:
        if self.suggestions is not None and "suggestions" in self.written:
            yield Message(
                f"Fill in the class of the points in {self.written['suggestions']}, from the "
                "first on, and leave empty any that you cannot tell. Then run again with that "
                f"file as one more {Option('labels')}."
            )


def train_and_map(
    scene: Scene,
    labels: Labels,
    outputs: Outputs,
    config: Config,
    like: Model | None = None,
    like_file: Path | None = None,
) -> Classification:
    """Train a model on a scene's labels, map the scene, and write a report beside the map.

    With `like`, the model is trained like that earlier one, and the two are compared. `like_file`
    is where it was loaded from, which is never replaced.
    """
    from landcover.workflows.train import train

    if outputs.suggest and labels.kind == "raster":
        raise ConfigError(
            f"Points cannot be added to a class raster, so {Option('suggest')} does not go with "
            "it. Train on points or polygons."
        )
    outputs.check([*scene.files, *labels.files, *model_files(like_file)], trains=True)
    training = train([scene], labels, outputs.model, config, like=like, overwrite=outputs.overwrite)
    model = training.model
    comparison = None
    if like:
        from landcover.workflows.rerun import Rerun

        for_earlier = like.prepare(scene, match=config.map.match, judge=False)
        comparison = Rerun(for_earlier, like, model.legend, training.paired, config)
    if scene.parts:  # so that the picture has the values that the model predicts
        scene = model.prepare(scene, match=config.map.match, judge=False)

    previews = Previews(scene)
    candidates = None
    if outputs.suggest or labels.answers:
        candidates = CandidateSink(scene.grid, model, config.seed)
    sinks = [sink for sink in (previews, comparison, candidates) if sink]
    mapped = _write_map(previews.watched_scene, model, outputs, config, sinks)
    notes = list(dict.fromkeys([*training.notes, *mapped.notes]))
    warnings = _warnings_with_training(mapped, training)
    result = Classification(
        mapped, training, comparison, notes=notes, warnings=warnings, written=outputs.named()
    )
    result = _finish(result, scene, model, candidates, outputs, config)
    _write_report(result, training, scene, previews, outputs)  # last, since it shows every note
    return result


def apply_model(
    scene: Scene, model: Model | Path, outputs: Outputs, config: Config
) -> Classification:
    """Map a scene with a model that is already trained."""
    outputs.check([*scene.files, *model_files(model)], trains=False)
    if isinstance(model, Path):
        model = load_model(model)
    candidates = CandidateSink(scene.grid, model, config.seed) if outputs.suggest else None
    mapped = _write_map(scene, model, outputs, config, [candidates] if candidates else [])
    result = Classification(
        mapped,
        training=None,
        notes=list(dict.fromkeys(mapped.notes)),
        warnings=list(mapped.warnings),
        written=outputs.named(),
    )
    return _finish(result, scene, model, candidates, outputs, config)


def _finish(
    result: Classification,
    scene: Scene,
    model: Model,
    candidates: CandidateSink | None,
    outputs: Outputs,
    config: Config,
) -> Classification:
    """Add what follows a map, if it was asked for: points to label next, and a QGIS project."""
    if candidates:
        result = _with_round(result, candidates, model, outputs, config)
    if outputs.qgis:
        with result.mapped.timings.stage("qgis"):
            _write_project(result, scene, outputs, config)
    return result


def _write_map(
    scene: Scene, model: Model, outputs: Outputs, config: Config, sinks: Sequence[Sink] = ()
) -> Mapped:
    mapped = classify(
        scene,
        model,
        outputs.map,
        config,
        confidence=outputs.confidence,
        objects=outputs.objects,
        sinks=sinks,
        probabilities=outputs.probabilities,
    )
    remove_own_report(outputs.map)
    return mapped


def _with_round(
    result: Classification,
    candidates: CandidateSink,
    model: Model,
    outputs: Outputs,
    config: Config,
) -> Classification:
    """Add the estimate that the answers so far allow, and the points to label next."""
    from landcover.workflows.suggest import estimate_from_answers, suggest_points

    with result.mapped.timings.stage("suggest"):
        sample = candidates.sample()
        if result.training and result.training.labels.answers:
            estimate, notes = estimate_from_answers(sample, result.training.labels)
            result = replace(result, map_accuracy=estimate, notes=result.notes + notes)
        if outputs.suggest:
            points, warnings = suggest_points(sample, model, outputs.suggestions, config)
            result = replace(result, suggestions=points, warnings=result.warnings + warnings)
    return result


def _warnings_with_training(mapped: Mapped, training: Training) -> list[str]:
    """Return the warnings of both. A weak class that the map lacks is warned of only as weak."""
    already_given = [*training.warnings, *absent_classes(training.model, mapped.areas)]
    weak_names = [weak_class.name for weak_class in training.weak_classes]
    return [
        *training.warnings,
        *(warning for warning in mapped.warnings if warning not in already_given),
        *absent_classes(training.model, mapped.areas, ignored=weak_names),
    ]


def _write_report(
    result: Classification, training: Training, scene: Scene, previews: Previews, outputs: Outputs
) -> None:
    """Write the report beside the map, and add it to `result`."""
    from landcover.report.training import training_page

    with result.mapped.timings.stage("report"):
        page = training_page(
            outputs.map.name,
            scene,
            previews,
            training,
            training.score_method,
            result.mapped,
            result.notes,
            result.warnings,
            result.comparison.text if result.comparison else None,
            result.map_accuracy,
        )
        result.written["report"] = write_report(outputs.map, page)


def _write_project(result: Classification, scene: Scene, outputs: Outputs, config: Config) -> None:
    """Write the QGIS project, and add it and its messages to `result`."""
    from landcover.io.qgis.label_layers import label_layers
    from landcover.io.qgis.project import write_qgis_project

    layers: list[Layer] = []
    training = result.training
    if training:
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
