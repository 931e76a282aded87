"""The Processing provider, and the one algorithm class that runs any of its commands."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from qgis.core import (
    QgsFeatureRequest,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingOutputHtml,
    QgsProcessingOutputRasterLayer,
    QgsProcessingOutputString,
    QgsProcessingOutputVectorLayer,
    QgsProcessingProvider,
    QgsProcessingUtils,
    QgsProperty,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QVariant
from qgis.PyQt.QtGui import QIcon

from . import command, layers
from .installation import HERE
from .parameters import Command, Option
from .process import Cancelled

NAMES = ("prepare", "classify", "batch", "change", "refine", "areas", "sample", "assess")
_WITH_REPORT = ("classify", "change")  # that of `assess` is its output
_TO_BE_FILLED_IN = ("prepare", "sample")
_LAYER_ENDINGS = (".tif", ".tiff", ".gpkg", ".csv")
_MOST_LOADED = 30  # of a batch's maps


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "landcover"

    def name(self) -> str:
        return "Landcover"

    def icon(self) -> QIcon:
        return QIcon(str(HERE / "icon.svg"))

    def loadAlgorithms(self) -> None:
        for name in NAMES:
            self.addAlgorithm(Algorithm(name))

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif", "tiff"]

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg"]

    def supportsNonFileBasedOutput(self) -> bool:
        return False


class Algorithm(QgsProcessingAlgorithm):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._name, self._command = name, Command(name)

    def createInstance(self) -> Algorithm:
        return Algorithm(self._name)

    def name(self) -> str:
        return self._name

    def displayName(self) -> str:
        return self._name.capitalize()

    def icon(self) -> QIcon:
        return QIcon(str(HERE / "icon.svg"))

    def shortDescription(self) -> str:
        return self._command.summary

    def shortHelpString(self) -> str:
        return self._command.help()

    def initAlgorithm(self, configuration: Any = None) -> None:
        for option in self._command.options:
            self.addParameter(self._command.parameter(option))
        if self._name in _WITH_REPORT:
            self.addOutput(QgsProcessingOutputHtml("REPORT", "Report"))
        if self._name == "prepare":
            self.addOutput(QgsProcessingOutputRasterLayer("STACK", "Stack"))
            self.addOutput(QgsProcessingOutputVectorLayer("LABELS", "Labels"))
        self.addOutput(QgsProcessingOutputString("JSON", "All figures, as JSON"))

    def checkParameterValues(
        self, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> tuple[bool, str]:
        """The command judges its own inputs, since it reads some that QGIS cannot, such as a product's folder."""
        for option in self._command.options:
            value = parameters.get(option.name)
            if not _listed(value):
                if option.required:
                    return False, f"Choose “{option.title}”."
                continue
            unchecked = option.takes_layers or option.multiple or value in option.choices
            if not (
                unchecked
                or self.parameterDefinition(option.name).checkValueIsAcceptable(value, context)
            ):
                return False, f"“{option.title}” cannot be {value}."
        return True, ""

    def prepareAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> bool:
        """Turn the parameters into the command's words, on the thread that may touch layers."""
        self._snapshots: list[layers.Snapshot] = []
        self._read: set[Path | None] = set()
        self._outputs: dict[str, str] = {}
        self._styles: dict[Path, Any] = {}
        self._words = [self._name]
        arguments: list[str] = []
        for option in self._command.options:
            if not _listed(parameters.get(option.name)):
                continue
            if option.kind == "flag":
                self._words += (
                    option.flags[-1:]
                    if self.parameterAsBoolean(parameters, option.name, context)
                    else []
                )
            elif option.flags:
                self._words += [
                    f"{option.flags[-1]}={text}"
                    for text in self._texts(option, parameters, context)
                ]
            else:
                arguments += self._texts(option, parameters, context)
        self._words += ["--", *arguments]
        self._open = self._open_outputs(context)
        return True

    def processAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> dict[str, Any]:
        names = {str(snapshot.path): f"“{snapshot.name}”" for snapshot in self._snapshots}
        try:
            for snapshot in self._snapshots:
                snapshot.write(feedback.isCanceled)
            with layers.closed(context.project(), self._open):
                result = command.run(self._words, feedback, self._command.spell, names)
        except Cancelled:
            context.setLayersToLoadOnCompletion({})
            raise QgsProcessingException("Cancelled.") from None
        figures, files = result["json"], result["files"]
        outputs = self._outputs | {"JSON": json.dumps(figures)}
        if reports := [file for file in files if file.endswith(".html")]:
            outputs["REPORT"] = reports[0]
        if self._name == "prepare":
            outputs |= {"STACK": figures["stack"], "LABELS": figures["labels"]}
            self._styles = layers.styles_in(Path(figures["project"]))
            self._load([figures["stack"], figures["labels"]], context)
        elif self._name == "batch":
            self._load(
                [] if "MOSAIC" in outputs else list(figures["maps"].values())[:_MOST_LOADED],
                context,
            )
        elif (
            self.parameterDefinition("OUTPUT").type() == "fileDestination"
        ):  # which Processing does not load
            self._load([file for file in files if file.lower().endswith(_LAYER_ENDINGS)], context)
        if self._name in _TO_BE_FILLED_IN and Path(outputs["OUTPUT"]).is_relative_to(
            QgsProcessingUtils.tempFolder()
        ):
            feedback.pushWarning(
                "QGIS deletes a temporary output when it closes. Choose “Output” before you label."
            )
        return outputs

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        """Style the results that are to be loaded. One that is open already has been renewed in its place."""
        opened = context.project().mapLayers().values() if context.project() else ()
        shown = {*map(layers.file_of, opened), *self._open.values()}
        to_load = context.layersToLoadOnCompletion()
        ours = {file: Path(file).resolve() for file in to_load if file in self._outputs.values()}
        context.setLayersToLoadOnCompletion(
            {file: to_load[file] for file in to_load if ours.get(file, "") not in shown}
        )
        for file, path in ours.items():
            if path not in shown:
                context.layerToLoadOnCompletionDetails(file).setPostProcessor(
                    _Styler(self._styles.get(path))
                )
        return {}

    def _texts(
        self, option: Option, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> Iterator[str]:
        name = option.name
        if option.kind == "output":
            is_layer = self.parameterDefinition(name).type() in (
                "rasterDestination",
                "vectorDestination",
            )
            path = (self.parameterAsOutputLayer if is_layer else self.parameterAsFileOutput)(
                parameters, name, context
            )
            self._outputs[name] = path
            yield path
            return
        for value in _listed(parameters[name]):
            if isinstance(value, QgsProperty):
                value = value.value(context.expressionContext())[0]
            if option.takes_layers:
                yield from (self._file(one, option, context) for one in _listed(value))
            elif option.kind == "choice" and value not in option.choices:
                yield option.choices[self.parameterAsEnum(parameters, name, context)]
            elif option.kind == "integer":
                yield str(self.parameterAsInt(parameters, name, context))
            else:
                yield from filter(None, map(str.strip, str(value).splitlines()))

    def _file(self, value: Any, option: Option, context: QgsProcessingContext) -> str:
        """The path to give for a layer, a layer's id or name, or a path."""
        part = value if isinstance(value, QgsProcessingFeatureSourceDefinition) else None
        if part:
            value = part.source.valueAsString(context.expressionContext())[0]
        layer = value
        if not isinstance(value, QgsMapLayer):
            # A file that is not open is left to the command's own readers.
            may_load = (
                bool(part) or "|" in str(value) or not (Path(value).exists() or "://" in str(value))
            )
            if (
                layer := QgsProcessingUtils.mapLayerFromString(str(value), context, may_load)
            ) is None:
                return str(value)
        self._read.add(layers.file_of(layer))
        if not isinstance(layer, QgsVectorLayer):
            return layers.raster_source(layer)
        if not layer.isValid():
            raise QgsProcessingException(
                f"The layer “{layer.name()}” has lost its file. Repair its data source."
            )
        if not part and layers.is_as_saved(layer):
            return str(layers.file_of(layer))
        request = QgsFeatureRequest()
        if part:
            source = self.parameterAsSource({option.name: part}, option.name, context)
            source.setInvalidGeometryCheck(QgsFeatureRequest.InvalidGeometryCheck.GeometryNoCheck)
            request.setFilterFids([feature.id() for feature in source.getFeatures()])
        path = Path(QgsProcessingUtils.generateTempFilename(f"{option.name.lower()}.gpkg"))
        self._snapshots.append(layers.Snapshot(layer, request, path))
        return str(path)

    def _open_outputs(self, context: QgsProcessingContext) -> dict[str, Path]:
        """The open layers whose files this run may replace."""
        outputs = [Path(path).resolve() for path in self._outputs.values()]
        for path in self._read.intersection(outputs):  # of a snapshot, the command cannot know
            raise QgsProcessingException(
                f"{path} is an input, and inputs are never replaced. Choose another name."
            )
        if not context.project() or not ("--overwrite" in self._words or self._name == "batch"):
            return {}
        found = {
            one: path
            for one, path in layers.open_in(context.project(), outputs).items()
            if path not in self._read
        }
        for layer in map(context.project().mapLayer, found):
            if layer.isEditable():
                raise QgsProcessingException(
                    f"“{layer.name()}” is being edited. Stop editing it, or choose another name."
                )
        return found

    def _load(self, files: list[str], context: QgsProcessingContext) -> None:
        in_model = context.expressionContext().indexOfScope("algorithm_inputs") >= 0
        for file in files if context.project() and not in_model else ():
            self._outputs[file] = file
            details = QgsProcessingContext.LayerDetails(
                Path(file).stem, context.project(), Path(file).stem
            )
            context.addLayerToLoadOnCompletion(file, details)


class _Styler(QgsProcessingLayerPostProcessorInterface):
    """Processing itself would pass over the style that comes with a file."""

    _waiting: ClassVar[list[_Styler]] = []  # Processing keeps no reference that Python knows of

    def __init__(self, style: Any) -> None:
        super().__init__()
        self._style = style
        self._waiting.append(self)

    def postProcessLayer(self, layer: QgsMapLayer, context: Any, feedback: Any) -> None:
        layer.loadDefaultStyle() if self._style is None else layers.restyle(layer, self._style)
        self._waiting.remove(self)


def _listed(value: Any) -> list[Any]:
    """The values of a parameter, which are none if it was left empty."""
    values = value if isinstance(value, (list, tuple)) else [value]
    return [
        one
        for one in values
        if not (one is None or isinstance(one, QVariant) or (isinstance(one, str) and not one))
    ]
