"""What the panel remembers. It is saved in the project, with paths relative to the project."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from qgis.core import QgsMapLayer, QgsProject, QgsRasterLayer, QgsVectorLayer
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ..layers import file_of

_ENTRY = ("landcover", "panel")  # the scope and the key of the project's entry
_FORMAT = 1
_PROPERTY_OF_0_2_0 = "landcover/last_run"  # Release 0.2.0 kept a run with its label layer.
_LITERAL = re.compile(r"\d+(\.\d+)?|True|False|\[('.*')?\]")
# A line of an option that holds a path: PATH, NAME=PATH or PATH|layername=NAME.
_PATH_IN_LINE = re.compile(r"^([^=/\\\n]*=)?((?:\.{0,2}|[A-Za-z]:)[/\\][^|\n]*)", re.MULTILINE)


@dataclass(frozen=True)
class Choices:
    """What the user has chosen in the panel."""

    scene_id: str = ""
    labels_id: str = ""
    class_field: str = ""
    folder: str = ""  # for the maps; if it is empty, they go beside the labels
    options: dict[str, Any] = field(default_factory=dict)  # of `classify`, by parameter name
    other_map_id: str = ""  # the map to validate, if it is not the panel's own
    districts_id: str = ""
    district_field: str = ""


@dataclass(frozen=True)
class LandClass:
    """A class of the labels."""

    value: Any  # in the class field
    name: str = ""  # in the map, once it is known
    colour: str = ""
    code: int | None = None  # in the map, once it has been mapped
    # Otherwise the colour is only for the time being, since the label file may state one.
    has_fixed_colour: bool = False
    former_names: list[str] = field(default_factory=list)  # also of classes merged into it

    @property
    def title(self) -> str:
        """What the class is called."""
        return self.name or str(self.value)


@dataclass(frozen=True)
class Run:
    """The last map that was made from one label layer."""

    choices: Choices
    scene_source: str
    map_file: str
    map_layer_id: str = ""
    classes: list[dict[str, Any]] = field(default_factory=list)  # each code, name and colour
    seen_points: int = 0  # the suggested points that had been answered or skipped
    score: dict[str, Any] = field(default_factory=dict)  # what the step Improve shows

    @property
    def model_file(self) -> Path:
        """The model that made the map."""
        return Path(self.map_file).with_suffix(".model")

    @property
    def confidence_file(self) -> Path:
        """The confidence of each pixel."""
        return Path(self.map_file.removesuffix(".tif") + "-confidence.tif")

    @property
    def suggestions_file(self) -> Path:
        """The points that the map suggests to label next."""
        return Path(self.map_file.removesuffix(".tif") + "-suggested.gpkg")


class ProjectState(QObject):
    """The `choices` of the open project, and its `runs` and classes for each label layer."""

    replaced = pyqtSignal()  # Another project was opened, or a new one was started.

    def __init__(self) -> None:
        super().__init__()
        self.choices = Choices()
        self.runs: dict[str, Run] = {}  # by the id of their label layer
        self._classes: dict[str, list[LandClass]] = {}  # by `classes_key`
        project = QgsProject.instance()
        project.cleared.connect(self._read)
        project.readProject.connect(self._read)
        project.writeProject.connect(self._write)
        self._read()

    def shut_down(self) -> None:
        """Stop following the project, and leave the state in it."""
        project = QgsProject.instance()
        project.cleared.disconnect(self._read)
        project.readProject.disconnect(self._read)
        project.writeProject.disconnect(self._write)
        was_dirty = project.isDirty()
        self._write()
        project.setDirty(was_dirty)

    def scene(self) -> QgsRasterLayer | None:
        """Return the chosen scene."""
        return QgsProject.instance().mapLayer(self.choices.scene_id)

    def labels(self) -> QgsVectorLayer | None:
        """Return the chosen labels, if they have the chosen class field."""
        labels = QgsProject.instance().mapLayer(self.choices.labels_id)
        if labels is None or self.choices.class_field not in labels.fields().names():
            return None
        return labels

    def last_run(self) -> Run | None:
        """Return the last run of the chosen labels."""
        return self.runs.get(self.choices.labels_id)

    def map_layer(self) -> QgsRasterLayer | None:
        """Return the layer that shows the last map of the chosen labels."""
        run = self.last_run()
        return None if run is None else QgsProject.instance().mapLayer(run.map_layer_id)

    def stored_classes(self) -> list[LandClass]:
        """Return the classes that were stored for the chosen labels and class field."""
        return self._classes.get(classes_key(self.choices), [])

    def store_classes(self, choices: Choices, classes: list[LandClass]) -> None:
        """Store the classes of some labels and class field, and mark the project as changed."""
        self._classes[classes_key(choices)] = classes
        QgsProject.instance().setDirty(True)

    def choose(self, **changes: Any) -> None:
        """Change some of the `choices`, and mark the project as changed if they differ."""
        choices = replace(self.choices, **changes)
        if choices != self.choices:
            self.choices = choices
            QgsProject.instance().setDirty(True)

    def record(self, run: Run) -> None:
        """Keep a run as the last one of its label layer, and mark the project as changed."""
        self.runs[run.choices.labels_id] = run
        QgsProject.instance().setDirty(True)

    def _write(self, *_: object) -> None:
        project = QgsProject.instance()
        runs = [run for labels_id, run in self.runs.items() if project.mapLayer(labels_id)]
        if not runs and self.choices == Choices():
            project.removeEntry(*_ENTRY)
            return
        stored = {
            "format": _FORMAT,
            "choices": asdict(_convert_choices(self.choices, project.writePath)),
            "runs": [asdict(_convert_run(run, project.writePath)) for run in runs],
            "classes": {key: list(map(asdict, lands)) for key, lands in self._classes.items()},
        }
        project.writeEntry(*_ENTRY, json.dumps(stored))

    def _read(self, *_: object) -> None:
        project = QgsProject.instance()
        self.choices = Choices()
        self.runs = {}
        self._classes = {}
        text, is_stored = project.readEntry(*_ENTRY)
        if is_stored:
            stored = json.loads(text)
            self.choices = _convert_choices(Choices(**stored["choices"]), project.readPath)
            for fields in stored["runs"]:
                run = Run(**fields | {"choices": Choices(**fields["choices"])})
                self.runs[run.choices.labels_id] = _convert_run(run, project.readPath)
            for key, lands in stored["classes"].items():
                self._classes[key] = [LandClass(**land) for land in lands]
        else:
            for layer in project.mapLayers().values():
                self._read_run_of_0_2_0(layer)
        self.replaced.emit()

    def _read_run_of_0_2_0(self, labels: QgsMapLayer) -> None:
        stored = json.loads(labels.customProperty(_PROPERTY_OF_0_2_0, "{}"))
        if not stored:
            return
        scene_source, option_texts = stored["on"]
        options = {}
        for name, value in option_texts.items():
            if _LITERAL.fullmatch(value):  # Numbers, flags and lists were stored as text too.
                value = ast.literal_eval(value)
            if is_set(value):
                options[name] = value
        self.choices = Choices(stored["scene"], labels.id(), stored["field"], options=options)

        map_file = Path(stored["model"]).with_suffix(".tif")
        map_layer = QgsProject.instance().mapLayer(stored["layer"])
        if map_layer is not None:  # Its path is right in a copied folder too.
            map_file = file_of(map_layer) or map_file
        self.runs[labels.id()] = Run(self.choices, scene_source, str(map_file), stored["layer"])


def classes_key(choices: Choices) -> str:
    """Return a text that differs between choices whose classes are not the same."""
    return f"{choices.labels_id}|{choices.class_field}"


def is_set(option_value: Any) -> bool:
    """Tell whether an option has a value. The number 0 is one."""
    return option_value is not False and option_value not in (None, "", [])


def _convert_run(run: Run, convert: Callable[[str], str]) -> Run:
    return replace(
        run,
        choices=_convert_choices(run.choices, convert),
        scene_source=_convert_paths(run.scene_source, convert),
        map_file=_convert_paths(run.map_file, convert),
    )


def _convert_choices(choices: Choices, convert: Callable[[str], str]) -> Choices:
    return replace(
        choices,
        folder=_convert_paths(choices.folder, convert),
        options=_convert_paths(choices.options, convert),
    )


def _convert_paths(value: Any, convert: Callable[[str], str]) -> Any:
    """Return a copy of a JSON value in which `convert` has been applied to every path."""
    if isinstance(value, dict):
        return {key: _convert_paths(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [_convert_paths(item, convert) for item in value]
    if isinstance(value, str):
        return _PATH_IN_LINE.sub(lambda match: (match[1] or "") + convert(match[2]), value)
    return value
