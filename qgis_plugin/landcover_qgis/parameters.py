"""A command's declared options as Processing parameters. Only how a dialog shows them is decided here."""

from __future__ import annotations

import re
from html import escape
from typing import NamedTuple

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorDestination,
)

from .installation import DECLARED

# An input that is not listed is asked for as a file.
_RASTERS = {"SCENE", "BEFORE", "AFTER", "MAP"}
_SEVERAL_RASTERS = {"INPUT", "FILL_FROM", "WITH"}
_VECTORS = {"LABELS", "AREA", "ZONES"}
_EITHER = {"REFERENCE", "MASK"}
_FIELD_OF = {"FIELD": ("LABELS", "REFERENCE"), "ZONE_FIELD": ("ZONES",)}
_FIRST = {"LABELS", "REFERENCE", "FIELD", "COUNT"}
_FOR_TERMINALS = {"JSON", "QUIET"}
_ADVANCED = {
    "BANDS",
    "LAYER",
    "QGIS",
    "OBJECT_SIZE",
    "CONFIG",
    "SET",
    "SEED",
    "WORKERS",
    "SCHEDULER",
    "CRS",
}
_ADVANCED |= {"FILL_FROM", "WITH", "EXTRA", "MASK", "LIKE", "FLOOR", "EXPECTED_ACCURACY"}
_ON_REPEATING = re.compile(
    r"[;,] repeat [^.]*| (May be repeated|Repeat it)[^.]*\."
)  # a dialog has its own ways
_TITLES = {
    "AREA": "Study area",
    "CONFIG": "Settings file",
    "COUNT": "Number of points",
    "CRS": "CRS of the mosaic",
    "EXTRA": "Extra layers",
    "FIELD": "Class field",
    "INPUT": "Scenes",
    "LIKE": "Train like model",
    "MERGE": "Merge classes",
    "MIN_AREA": "Minimum area in hectares",
    "OBJECT_SIZE": "Object size in pixels",
    "QGIS": "Write a QGIS project",
    "SET": "Settings",
    "SPARE": "Classes to spare",
    "WITH": "Other dates",
}


class Option(NamedTuple):
    """An option or argument, as `landcover --describe` gives it."""

    name: str
    flags: list[str]
    kind: str
    form: str
    choices: list[str]
    required: bool
    multiple: bool
    help: str

    @property
    def title(self) -> str:
        return _TITLES.get(self.name, self.name.replace("_", " ").capitalize())

    @property
    def endings(self) -> list[str]:
        return ["model"] if self.form == "MODEL" else re.findall(r"\.([a-z]+)", self.form)

    @property
    def takes_layers(self) -> bool:
        return self.name in _RASTERS | _SEVERAL_RASTERS | _VECTORS | _EITHER


class Command:
    def __init__(self, name: str) -> None:
        declared = DECLARED["commands"][name]
        self.options = [
            Option(**one) for one in declared["parameters"] if one["name"] not in _FOR_TERMINALS
        ]
        self.options.sort(key=lambda option: bool(option.flags) and option.name not in _FIRST)
        self.summary, *self._details = declared["help"]

    def spell(self, flag: str, value: str | None = None) -> str:
        """An option as the dialog names it."""
        option = next((option for option in self.options if flag in option.flags), None)
        title = option.title if option else flag
        return f"“{title}”" if value is None else f"“{title}: {value}”"

    def help(self) -> str:
        options = (
            f"<b>{escape(one.title)}</b>: {self._help_of(one)}" for one in self.options if one.help
        )
        return "\n".join(
            [self._in_dialog_terms(" ".join([self.summary, *self._details])), *options]
        )

    def parameter(self, option: Option) -> QgsProcessingParameterDefinition:
        parameter = self._destination(option) if option.kind == "output" else self._input(option)
        flags = QgsProcessingParameterDefinition.Flag
        if not option.required and option.kind != "flag":
            parameter.setFlags(parameter.flags() | flags.FlagOptional)
        if option.name in _ADVANCED:
            parameter.setFlags(parameter.flags() | flags.FlagAdvanced)
        parameter.setHelp(self._help_of(option))
        return parameter

    def _help_of(self, option: Option) -> str:
        text = _ON_REPEATING.sub("", option.help)
        if option.multiple and not option.takes_layers and option.kind != "output":
            text += f" One {option.form} on each line."
        return self._in_dialog_terms(text)

    def _in_dialog_terms(self, text: str) -> str:
        for option in self.options:
            if not option.flags:
                text = re.sub(rf"\b{option.name}\b(?!\.\w)", f"“{option.title}”", text)
        text = re.sub(r"`landcover (\w+)`", lambda command: command[1].capitalize(), text)
        return escape(re.sub(r"--[a-z][\w-]*", lambda flag: self.spell(flag[0]), text), quote=False)

    def _input(self, option: Option) -> QgsProcessingParameterDefinition:
        named, names = (option.name, option.title), {one.name for one in self.options}
        if option.name in _RASTERS:
            return QgsProcessingParameterRasterLayer(*named)
        if option.name in _SEVERAL_RASTERS:
            return QgsProcessingParameterMultipleLayers(*named, QgsProcessing.SourceType.TypeRaster)
        if option.name in _VECTORS:
            return QgsProcessingParameterFeatureSource(
                *named, [QgsProcessing.SourceType.TypeVectorAnyGeometry]
            )
        if option.name in _EITHER:
            return QgsProcessingParameterMapLayer(*named)
        if parents := names.intersection(_FIELD_OF.get(option.name, ())):
            return QgsProcessingParameterField(*named, parentLayerParameterName=parents.pop())
        if option.kind == "flag":
            return QgsProcessingParameterBoolean(*named, defaultValue=False)
        if option.kind == "choice":
            return QgsProcessingParameterEnum(*named, option.choices)
        if option.kind in ("integer", "number"):
            types = QgsProcessingParameterNumber.Type
            return QgsProcessingParameterNumber(
                *named, types.Integer if option.kind == "integer" else types.Double
            )
        if option.kind == "input" and not option.multiple:
            return QgsProcessingParameterFile(*named)
        return QgsProcessingParameterString(*named, multiLine=option.multiple)

    def _destination(self, option: Option) -> QgsProcessingParameterDefinition:
        named = option.name, option.title
        if option.form == "FOLDER":
            parameter = QgsProcessingParameterFolderDestination(*named)
        elif option.endings == ["tif"]:
            parameter = QgsProcessingParameterRasterDestination(*named)
        elif option.endings == ["gpkg"]:
            parameter = QgsProcessingParameterVectorDestination(*named)
        else:
            filters = ";;".join(f"{ending.upper()} files (*.{ending})" for ending in option.endings)
            parameter = QgsProcessingParameterFileDestination(*named, filters)
        parameter.setCreateByDefault(option.name == "OUTPUT")
        return parameter
