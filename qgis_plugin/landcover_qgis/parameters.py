"""The options of a command as Processing parameters, and how a dialog shows them."""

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

from .catalogue import CATALOGUE
from .installation import DESCRIPTION

# An input that is not listed is asked for as a file.
_RASTERS = {"SCENE", "BEFORE", "AFTER", "MAP"}
_SEVERAL_RASTERS = {"DATES", "INPUT", "FILL_FROM", "LATER", "MORE_DATES", "WITH"}
_VECTORS = {"LABELS", "AREA", "ZONES"}
_RASTERS_OR_VECTORS = {"REFERENCE", "MASK"}
# The layers whose fields a parameter offers.
_FIELD_OF = {"FIELD": ("LABELS", "REFERENCE"), "ZONE_FIELD": ("ZONES",)}
_SHOWN_FIRST = {"LABELS", "REFERENCE", "FIELD", "COUNT"}
_ONLY_FOR_TERMINALS = {"JSON", "QUIET"}
_ADVANCED = {
    "API",
    "BANDS",
    "CONFIG",
    "CRS",
    "EXPECTED_ACCURACY",
    "EXTRA",
    "FILL_FROM",
    "FLOOR",
    "LAYER",
    "LIKE",
    "OBJECT_SIZE",
    "QGIS",
    "SCHEDULER",
    "SEED",
    "SET",
    "WITH",
    "WORKERS",
}
# A dialog has its own ways to take several values.
_ADVICE_ON_REPEATING = re.compile(r"[;,] repeat [^.]*| (May be repeated|Repeat it)[^.]*\.")
_TITLES = {
    "API": "STAC API",
    "AREA": "Study area",
    "CONFIG": "Settings file",
    "COUNT": "Number of points",
    "CRS": "CRS of the mosaic",
    "EXTRA": "Extra layers",
    "FIELD": "Class field",
    "FROM": "From (day, month or year)",
    "INPUT": "Scenes",
    "LATER": "Later dates, in their order",
    "LIKE": "Train like model",
    "MAX_CLOUD": "Most cloud in percent",
    "MERGE": "Merge classes",
    "MIN_AREA": "Minimum area in hectares",
    "MORE_DATES": "More dates of a series",
    "OBJECT_SIZE": "Object size in pixels",
    "QGIS": "Write a QGIS project",
    "SAVE_MODEL": "Trained model",
    "SEASONS": "Number of seasons",
    "SET": "Settings",
    "SPARE": "Classes to spare",
    "SUGGEST": "Points to label next",
    "TO": "To (day, month or year)",
    "WITH": "Other dates to stack, each as it is",
}


class Option(NamedTuple):
    """An option or argument, as `landcover --describe` gives it, with a dialog's `title`."""

    name: str
    flags: list[str]
    kind: str
    form: str
    choices: list[str]
    required: bool
    multiple: bool
    help: str
    title: str

    @property
    def endings(self) -> list[str]:
        """The endings that its file may have, without the dot."""
        if self.form == "MODEL":
            return ["model"]
        return re.findall(r"\.([a-z]+)", self.form)

    @property
    def takes_layers(self) -> bool:
        """Whether an open layer may be given for it."""
        return self.name in _RASTERS | _SEVERAL_RASTERS | _VECTORS | _RASTERS_OR_VECTORS


# The dialog's SCENE is one layer, whereas the command takes many. These are added to it.
_MORE_DATES = Option(
    name="MORE_DATES",
    flags=[],
    kind="input",
    form="SCENE",
    choices=[],
    required=False,
    multiple=True,
    help="With SCENE, these form a series, which is cut into cloud-free seasons.",
    title=_TITLES["MORE_DATES"],
)


class Command:
    """A command of `landcover`, with its `summary`, and its `options` in a dialog's order."""

    def __init__(self, name: str) -> None:
        description = DESCRIPTION["commands"][name]
        self.options = [
            Option(**parameter, title=_title(name, parameter["name"]))
            for parameter in description["parameters"]
            if parameter["name"] not in _ONLY_FOR_TERMINALS
        ]
        self.options.sort(key=lambda option: bool(option.flags) and option.name not in _SHOWN_FIRST)
        if name == "classify":
            self.options.insert(1, _MORE_DATES)
        self._paragraphs = description["help"]
        self.summary = self._paragraphs[0]

    def spell(self, flag: str, value: str | None = None) -> str:
        """Return an option, with any value, as the dialog names it."""
        titles = {known: option.title for option in self.options for known in option.flags}
        title = titles.get(flag, flag)
        if value is None:
            return f"“{title}”"
        return f"“{title}: {value}”"

    def help(self) -> str:
        """Return the HTML for the side of the dialog."""
        lines = [self._in_dialog_words(" ".join(self._paragraphs))]
        for option in self.options:
            if option.help:
                lines.append(f"<b>{escape(option.title)}</b>: {self._help_of(option)}")
        return "\n".join(lines)

    def parameter(self, option: Option) -> QgsProcessingParameterDefinition:
        """Return a new Processing parameter for one of the `options`."""
        parameter = _destination(option) if option.kind == "output" else self._input(option)
        flags = QgsProcessingParameterDefinition.Flag
        if not option.required and option.kind != "flag":
            parameter.setFlags(parameter.flags() | flags.FlagOptional)
        if option.name in _ADVANCED:
            parameter.setFlags(parameter.flags() | flags.FlagAdvanced)
        parameter.setHelp(self._help_of(option))
        return parameter

    def _help_of(self, option: Option) -> str:
        text = _ADVICE_ON_REPEATING.sub("", option.help)
        if option.multiple and not option.takes_layers and option.kind != "output":
            text += f" One {option.form} on each line."
        return self._in_dialog_words(text)

    def _in_dialog_words(self, text: str) -> str:
        """Replace the arguments, commands and flags in a help text by the dialog's names."""
        for option in self.options:
            if not option.flags:
                text = re.sub(rf"\b{option.name}\b(?!\.\w)", f"“{option.title}”", text)
        text = name_algorithms(text)
        text = re.sub(r"--[a-z][\w-]*", lambda flag: self.spell(flag[0]), text)
        return escape(text, quote=False)

    def _input(self, option: Option) -> QgsProcessingParameterDefinition:
        name = option.name
        title = option.title
        if option.takes_layers:
            return _layer_input(option)
        for other in self.options:
            if other.name in _FIELD_OF.get(name, ()):
                return QgsProcessingParameterField(name, title, parentLayerParameterName=other.name)
        if option.kind == "flag":
            return QgsProcessingParameterBoolean(name, title, defaultValue=False)
        if option.kind == "choice":
            return QgsProcessingParameterEnum(name, title, option.choices)
        number_type = QgsProcessingParameterNumber.Type
        if option.kind == "integer":
            return QgsProcessingParameterNumber(name, title, number_type.Integer)
        if option.kind == "number":
            return QgsProcessingParameterNumber(name, title, number_type.Double)
        if option.kind == "input" and not option.multiple:
            return QgsProcessingParameterFile(name, title)
        return QgsProcessingParameterString(name, title, multiLine=option.multiple)


def name_algorithms(text: str) -> str:
    """Replace each command that a text names, as in `landcover refine --merge`, by its title."""

    def title(mention: re.Match[str]) -> str:
        name, flag = mention.groups()
        if name not in CATALOGUE:
            return mention[0]
        algorithm = f"“{CATALOGUE[name].title}”"
        if flag is None:
            return algorithm
        return f"{Command(name).spell(flag)} in {algorithm}"

    return re.sub(r"`(?:landcover )?(\w+)(?: (--[\w-]+))?`", title, text)


def _title(command: str, name: str) -> str:
    if name == "OUTPUT":
        return CATALOGUE[command].output
    if (command, name) == ("change", "MASK"):
        return "Masks (one for all dates, or one for each)"
    return _TITLES.get(name, name.replace("_", " ").capitalize())


def _layer_input(option: Option) -> QgsProcessingParameterDefinition:
    name = option.name
    title = option.title
    layer_type = QgsProcessing.SourceType
    if name in _RASTERS:
        return QgsProcessingParameterRasterLayer(name, title)
    if name in _SEVERAL_RASTERS:
        return QgsProcessingParameterMultipleLayers(name, title, layer_type.TypeRaster)
    if name in _VECTORS:
        return QgsProcessingParameterFeatureSource(name, title, [layer_type.TypeVectorAnyGeometry])
    if option.multiple:
        return QgsProcessingParameterMultipleLayers(name, title, layer_type.TypeMapLayer)
    return QgsProcessingParameterMapLayer(name, title)


def _destination(option: Option) -> QgsProcessingParameterDefinition:
    name = option.name
    title = option.title
    if option.form == "FOLDER":
        parameter = QgsProcessingParameterFolderDestination(name, title)
    elif option.endings == ["tif"]:
        parameter = QgsProcessingParameterRasterDestination(name, title)
    elif option.endings == ["gpkg"]:
        parameter = QgsProcessingParameterVectorDestination(name, title)
    else:
        filters = ";;".join(f"{ending.upper()} files (*.{ending})" for ending in option.endings)
        parameter = QgsProcessingParameterFileDestination(name, title, filters)
    parameter.setCreateByDefault(name == "OUTPUT")
    return parameter
