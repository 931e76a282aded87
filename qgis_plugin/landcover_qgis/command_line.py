"""Turning the parameters of a Processing algorithm into the words of a `landcover` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeatureRequest,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProperty,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QVariant

from . import layers
from .parameters import Command, Option
from .snapshot import Snapshot, saved_source

_LAYER_DESTINATIONS = ("rasterDestination", "vectorDestination")
_TEMPORARY = "TEMPORARY_OUTPUT"


def values_of(parameter_value: Any) -> list[Any]:
    """Return the values of a parameter as a list, which is empty if it was left empty."""
    if isinstance(parameter_value, (list, tuple)):
        return [value for item in parameter_value for value in values_of(item)]
    # PyQt leaves a QVariant unconverted only if it is null.
    if parameter_value is None or isinstance(parameter_value, QVariant):
        return []
    if isinstance(parameter_value, str) and not parameter_value:
        return []
    return [parameter_value]


class CommandLine:
    """The command for one run. Make it on a thread that may touch layers.

    Attributes:
        words: The command's name, options and arguments.
        outputs: The path of each output, by the name of its parameter.
        layer_files: The files of the layers that are inputs.
        snapshots: The copies of layers that must be written before the command starts.
    """

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        command: Command,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
    ) -> None:
        self._algorithm = algorithm
        self._parameters = parameters
        self._context = context
        self.words = [algorithm.name()]
        self.outputs: dict[str, str] = {}
        self.layer_files: set[Path] = set()
        self.snapshots: list[Snapshot] = []

        arguments = []
        # The outputs come first, since a copy of the labels may be put beside them.
        for option in sorted(command.options, key=lambda option: option.kind != "output"):
            if not values_of(parameters.get(option.name)):
                continue
            if option.kind == "flag":
                if algorithm.parameterAsBoolean(parameters, option.name, context):
                    self.words.append(option.flags[-1])
            elif option.flags:
                self.words += [f"{option.flags[-1]}={text}" for text in self._texts(option)]
            else:
                arguments += self._texts(option)
        self.words += ["--", *arguments]
        # The algorithm keeps this object. A reference back to it would keep both alive.
        del self._algorithm, self._context

    def _texts(self, option: Option) -> list[str]:
        """Return a text for each value of an option."""
        algorithm = self._algorithm
        parameter = (self._parameters, option.name, self._context)
        if option.kind == "output":
            self.outputs[option.name] = self._output_path(option)
            return [self.outputs[option.name]]

        texts = []
        for value in values_of(self._parameters[option.name]):
            if isinstance(value, QgsProperty):
                value, _ = value.value(self._context.expressionContext())
            if option.takes_layers:
                texts += [self._path_for(layer, option) for layer in values_of(value)]
            elif option.kind == "choice" and value not in option.choices:
                texts.append(option.choices[algorithm.parameterAsEnum(*parameter)])
            elif option.kind == "integer":
                texts.append(str(algorithm.parameterAsInt(*parameter)))
            else:
                texts += [line.strip() for line in str(value).splitlines() if line.strip()]
        return texts

    def _output_path(self, option: Option) -> str:
        """Return the path of an output. QGIS would call a temporary one OUTPUT, so we name it."""
        definition = self._algorithm.parameterDefinition(option.name)
        value = self._parameters[option.name]
        if isinstance(value, QgsProcessingOutputLayerDefinition):
            value = QgsProcessingOutputLayerDefinition(value)
            if value.sink.staticValue() == _TEMPORARY:
                value.sink = QgsProperty.fromValue(_temporary_path(option, definition))
        elif value == _TEMPORARY:
            value = _temporary_path(option, definition)
        parameter = ({option.name: value}, option.name, self._context)
        if definition.type() in _LAYER_DESTINATIONS:
            return self._algorithm.parameterAsOutputLayer(*parameter)
        return self._algorithm.parameterAsFileOutput(*parameter)

    def _path_for(self, value: Any, option: Option) -> str:
        """Return the path that stands for a layer, its id or name, a selection, or a path."""
        selection = None
        if isinstance(value, QgsProcessingFeatureSourceDefinition):
            selection = value
            value, _ = selection.source.valueAsString(self._context.expressionContext())
        layer = self._find_layer(value, must_open=selection is not None)
        if layer is None:
            return str(value)

        file = layers.file_of(layer)
        if file is not None:
            self.layer_files.add(file)
        if not isinstance(layer, QgsVectorLayer):
            return _raster_source(layer)
        if not layer.isValid():
            raise QgsProcessingException(
                f"The layer “{layer.name()}” has lost its file. Repair its data source."
            )
        source = saved_source(layer)
        if selection is None and source is not None:
            return source

        request = QgsFeatureRequest()
        if selection is not None:
            request.setFilterFids(self._selected_ids(selection, option))
        path = self._snapshot_path(option)
        self.snapshots.append(Snapshot(layer, request, path))
        return str(path)

    def _snapshot_path(self, option: Option) -> Path:
        """A QGIS project that the command writes will show the labels, so their copy must last."""
        writes_project = self._algorithm.parameterAsBoolean(self._parameters, "QGIS", self._context)
        if not (writes_project and option.name == "LABELS"):
            return Path(QgsProcessingUtils.generateTempFilename(f"{option.name.lower()}.gpkg"))
        map_file = Path(self.outputs["OUTPUT"])
        taken = [snapshot.path for snapshot in self.snapshots]
        path = map_file.with_name(f"{map_file.stem}-training.gpkg")
        number = 1
        while path.exists() or path in taken:  # An earlier copy may hold the user's edits.
            number += 1
            path = map_file.with_name(f"{map_file.stem}-training-{number}.gpkg")
        return path

    def _find_layer(self, value: Any, must_open: bool) -> QgsMapLayer | None:
        """A plain file that is not open in QGIS is left to the command's own readers."""
        if isinstance(value, QgsMapLayer):
            return value
        text = str(value)
        is_plain_file = "|" not in text and (Path(text).exists() or "://" in text)
        may_open = must_open or not is_plain_file
        return QgsProcessingUtils.mapLayerFromString(text, self._context, may_open)

    def _selected_ids(
        self, selection: QgsProcessingFeatureSourceDefinition, option: Option
    ) -> list[int]:
        parameters = {option.name: selection}
        source = self._algorithm.parameterAsSource(parameters, option.name, self._context)
        source.setInvalidGeometryCheck(QgsFeatureRequest.InvalidGeometryCheck.GeometryNoCheck)
        return [feature.id() for feature in source.getFeatures()]


def _temporary_path(option: Option, definition: Any) -> str:
    name = option.title.lower().replace(" ", "-")
    if option.form != "FOLDER":
        name += f".{definition.defaultFileExtension()}"
    return QgsProcessingUtils.generateTempFilename(name)


def _raster_source(layer: QgsMapLayer) -> str:
    if layer.providerType() != "gdal" or layer.source().startswith("/vsimem"):
        raise QgsProcessingException(
            f"The layer “{layer.name()}” is not a file. "
            "Save it as a GeoTIFF with Export > Save As, and choose that."
        )
    return layer.source()
