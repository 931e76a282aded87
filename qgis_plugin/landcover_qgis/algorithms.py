"""The Processing provider, and the one algorithm class that runs any of its commands."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputHtml,
    QgsProcessingOutputRasterLayer,
    QgsProcessingOutputString,
    QgsProcessingOutputVectorLayer,
    QgsProcessingProvider,
    QgsProcessingUtils,
)
from qgis.PyQt.QtGui import QIcon

from . import command, layers, replacing, styling
from .catalogue import CATALOGUE
from .command_line import CommandLine, values_of
from .installation import PLUGIN_FOLDER
from .loading import LayersToLoad, write_column_types
from .parameters import Command
from .process import Cancelled

# The report of `assess` is its output.
_REPORTS = {"classify": "Classification report", "change": "Change report"}
_WITH_LAYER_TO_LABEL = ("prepare", "sample")
_LAYER_ENDINGS = (".tif", ".tiff", ".gpkg", ".csv")
_MOST_MAPS_LOADED = 30  # of a batch


class Provider(QgsProcessingProvider):
    """The group Landcover in the Processing toolbox."""

    def id(self) -> str:
        return "landcover"

    def name(self) -> str:
        return "Landcover"

    def icon(self) -> QIcon:
        return QIcon(str(PLUGIN_FOLDER / "icon.svg"))

    def loadAlgorithms(self) -> None:
        for name in CATALOGUE:
            self.addAlgorithm(Algorithm(name))

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif", "tiff"]

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg"]

    def supportsNonFileBasedOutput(self) -> bool:
        return False


class Algorithm(QgsProcessingAlgorithm):
    """One command of `landcover`. Only `processAlgorithm` runs in the background."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self._entry = CATALOGUE[name]
        self._command = Command(name)

    def createInstance(self) -> Algorithm:
        return Algorithm(self._name)

    def name(self) -> str:
        return self._name

    def displayName(self) -> str:
        return self._entry.title

    def tags(self) -> list[str]:
        return self._entry.tags.split(",")

    def helpUrl(self) -> str:
        return (PLUGIN_FOLDER / "help" / f"{self._entry.page}.html").as_uri()

    def icon(self) -> QIcon:
        return QIcon(str(PLUGIN_FOLDER / "icon.svg"))

    def shortDescription(self) -> str:
        return self._command.summary

    def shortHelpString(self) -> str:
        return self._command.help()

    def initAlgorithm(self, configuration: Any = None) -> None:
        for option in self._command.options:
            self.addParameter(self._command.parameter(option))
        if self._name in _REPORTS:
            self.addOutput(QgsProcessingOutputHtml("REPORT", _REPORTS[self._name]))
        if self._name == "prepare":
            self.addOutput(QgsProcessingOutputRasterLayer("STACK", "Stack"))
            self.addOutput(QgsProcessingOutputVectorLayer("LABELS", "Labels"))
        self.addOutput(QgsProcessingOutputString("JSON", "All figures, as JSON"))

    def checkParameterValues(
        self, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> tuple[bool, str]:
        """Leave files to the command, which reads some that QGIS cannot, such as a product."""
        for option in self._command.options:
            value = parameters.get(option.name)
            if not values_of(value):
                if option.required:
                    return False, f"Choose “{option.title}”."
                continue
            if option.takes_layers or option.multiple or value in option.choices:
                continue
            if not self.parameterDefinition(option.name).checkValueIsAcceptable(value, context):
                return False, f"“{option.title}” cannot be {value}."
        return True, ""

    def prepareAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> bool:
        self._line = CommandLine(self, self._command, parameters, context)
        self._to_load = LayersToLoad(context, self._line.outputs.values())

        outputs = [Path(path).resolve() for path in self._line.outputs.values()]
        replacing.refuse_inputs(outputs, self._line.layer_files)
        self._layers_to_close: dict[str, Path] = {}
        may_replace = "--overwrite" in self._line.words or self._name == "batch"
        if may_replace and context.project():
            self._layers_to_close = replacing.layers_showing(
                context.project(), outputs, inputs=self._line.layer_files
            )
        return True

    def processAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> dict[str, Any]:
        try:
            result = self._run(context, feedback)
        except Cancelled:
            raise QgsProcessingException("Cancelled.") from None

        outputs = dict(self._line.outputs)
        # A dialog would print the JSON in its log, below the summary that says the same in words.
        if not feedback.inherits("QgsProcessingAlgorithmDialogFeedback"):
            outputs["JSON"] = json.dumps(result["json"])
        reports = [file for file in result["files"] if file.endswith(".html")]
        if reports:
            outputs["REPORT"] = reports[0]
        if self._name == "prepare":
            outputs["STACK"] = result["json"]["stack"]
            outputs["LABELS"] = result["json"]["labels"]
        if self._name in _WITH_LAYER_TO_LABEL and _is_temporary(outputs["OUTPUT"]):
            feedback.pushWarning(
                "QGIS deletes a temporary output when it closes. "
                f"Choose where to save “{self._entry.output}” before you label."
            )
        if self._name == "composite":
            style = partial(styling.natural_colour, bands=result["json"]["bands"])
            self._to_load.set_style(outputs["OUTPUT"], style)
        if "PROBABILITIES" in outputs:
            self._to_load.set_style(outputs["PROBABILITIES"], styling.first_probability)
        # A model names a file in the temporary folder for a result that only its next step reads.
        if not _is_temporary(str(parameters.get("OUTPUT"))):
            self._load_other_files(result)
        return outputs

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        self._to_load.hand_to(context, reopened=self._layers_to_close.values())
        return {}

    def _run(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        layer_names = {}
        for snapshot in self._line.snapshots:
            snapshot.write(feedback.isCanceled)
            layer_names[str(snapshot.path)] = f"“{snapshot.name}”"
        with replacing.closed(context.project(), self._layers_to_close):
            result = command.run(self._line.words, feedback, self._command.spell, layer_names)
            for file in result["files"]:
                if file.lower().endswith(".csv") and file in self._line.outputs.values():
                    write_column_types(Path(file))
        return result

    def _load_other_files(self, result: dict[str, Any]) -> None:
        """Load the results for which a dialog has no box "Open output file"."""
        figures = result["json"]
        if self._name == "prepare":
            styles = layers.styles_in(Path(figures["project"]))
            for file in (figures["stack"], figures["labels"]):
                self._to_load.add(file, Path(file).stem)
                style = styles.get(Path(file).resolve())
                if style is not None:
                    self._to_load.set_style(file, partial(layers.restyle, style=style))
        elif self._name == "change":
            if "when" in figures["files"] and self._line.outputs["OUTPUT"] in self._to_load:
                self._to_load.add(figures["files"]["when"], "Date of change")
        elif self._name == "batch":
            if "MOSAIC" not in self._line.outputs:
                for file in list(figures["maps"].values())[:_MOST_MAPS_LOADED]:
                    self._to_load.add(file, Path(file).stem)
        elif self.parameterDefinition("OUTPUT").type() == "fileDestination":
            for file in result["files"]:
                if file.lower().endswith(_LAYER_ENDINGS):
                    self._to_load.add(file, self._entry.output)


def _is_temporary(path: str) -> bool:
    return Path(path).is_relative_to(QgsProcessingUtils.tempFolder())
