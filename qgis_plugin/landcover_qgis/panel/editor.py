"""Every change that the panel makes to the classes and the labels, with one history to undo."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from qgis.core import NULL, QgsFeature, QgsGeometry, QgsVectorLayer, QgsVectorLayerUtils

from . import edits, files, labelling, legend
from .classes import Classes
from .edits import Change, EditError
from .spelling import spelling
from .state import LandClass, ProjectState, classes_key

_REMAP = "Press Map to bring this into the map."


class _Edit(NamedTuple):
    title: str
    labels: list[Change]
    answers: list[Change]
    classes: list[LandClass] | None  # as they were before, if they changed


class Editor:
    """Edits the chosen labels. What goes wrong, or is left to do, it tells through `say`."""

    def __init__(self, state: ProjectState, classes: Classes, say: Callable[[str], None]) -> None:
        self._state = state
        self._classes = classes
        self._say = say
        self._histories: dict[str, list[_Edit]] = {}

    @property
    def last_edit(self) -> str:
        """The title of the edit that `undo` would take back, or an empty text."""
        return self._history[-1].title if self._history else ""

    @property
    def _history(self) -> list[_Edit]:
        return self._histories.setdefault(classes_key(self._state.choices), [])

    def forget(self) -> None:
        """Forget all edits, as when another project opens."""
        self._histories.clear()

    def add_class(self, value: Any) -> None:
        """Add a class that has no label yet."""
        if self._is_free(value):
            classes = [*self._classes.listed, LandClass(value, has_fixed_colour=True)]
            self._make(f"adding “{value}”", classes=classes)

    def recolour(self, land: LandClass, colour: str) -> None:
        """Give a class another colour."""
        recoloured = replace(land, colour=colour, has_fixed_colour=True)
        self._make(f"recolouring “{land.title}”", classes=self._replacing(land, recoloured))

    def rename(self, land: LandClass, name: str) -> None:
        """Rename a class in the map, and in the labels too unless they hold codes."""
        if not self._is_free(name, but=land):
            return
        title = f"renaming “{land.title}”"
        renamed = legend.renamed(land, name)
        if not isinstance(land.value, str):
            self._make(title, classes=self._replacing(land, renamed))
            return
        labels: Any = self._state.labels()
        attributes = {labels.fields().indexOf(self._field): name}
        self._make(
            title,
            labels=[edits.changed(label, attributes) for label in self._features(labels, land)],
            answers=self._changed_answers(land, name),
            classes=self._replacing(land, replace(renamed, value=name)),
        )

    def merge(self, land: LandClass, target: LandClass) -> None:
        """Give the labels of a class to `target`, and remove the class."""
        labels = self._state.labels()
        attributes = labelling.class_attributes(labels, self._field, target.value)
        names = [*target.former_names, *land.former_names, land.title]
        merged = self._replacing(target, replace(target, former_names=names))
        self._make(
            f"merging “{land.title}”",
            labels=[edits.changed(label, attributes) for label in self._features(labels, land)],
            answers=self._changed_answers(land, target.value),
            classes=[other for other in merged if other.value != land.value],
            advice=_REMAP,
        )

    def delete(self, land: LandClass) -> None:
        """Remove a class with its labels. Its answered points then count as skipped."""
        self._make(
            f"deleting “{land.title}”",
            labels=[Change(label, None) for label in self._features(self._state.labels(), land)],
            answers=self._changed_answers(land, NULL),
            classes=[other for other in self._classes.listed if other.value != land.value],
            advice=_REMAP,
        )

    def add_label(self, geometry: QgsGeometry, land: LandClass) -> None:
        """Add a label of a class. `geometry` is in the CRS of the labels."""
        labels: Any = self._state.labels()
        attributes = labelling.class_attributes(labels, self._field, land.value)
        added = [
            Change(None, QgsVectorLayerUtils.createFeature(labels, part, attributes))
            for part in geometry.coerceToType(labels.wkbType())
        ]
        self._make(f"the label of “{land.title}”", labels=added)

    def relabel(self, features: list[QgsFeature], land: LandClass) -> None:
        """Give some labels another class."""
        attributes = labelling.class_attributes(self._state.labels(), self._field, land.value)
        self._make("relabelling", labels=[edits.changed(label, attributes) for label in features])

    def undo(self) -> None:
        """Take back the last edit."""
        edit = self._history[-1]
        answers = self._classes.answers()
        try:
            edits.revert(self._state.labels(), edit.labels, self._field)
            if answers is not None:
                edits.revert(answers, edit.answers, self._field)
        except EditError as error:
            self._say(str(error))
            return
        self._history.pop()
        self._say("")
        if edit.classes is None:
            self._classes.refresh()
            return
        # A map that was made meanwhile may have given a removed class's code to another.
        codes = {land.code for land in self._classes.listed}
        self._classes.store(
            [land if land.code in codes else replace(land, code=None) for land in edit.classes]
        )

    @property
    def _field(self) -> str:
        return self._state.choices.class_field

    def _make(
        self,
        title: str,
        labels: list[Change] | None = None,
        answers: list[Change] | None = None,
        classes: list[LandClass] | None = None,
        advice: str = "",
    ) -> None:
        earlier_classes = None if classes is None else self._classes.listed
        edit = _Edit(title, labels or [], answers or [], earlier_classes)
        try:
            edits.apply(self._state.labels(), edit.labels)
        except EditError as error:
            self._say(str(error))
            return
        self._history.append(edit)
        self._say(advice if self._state.last_run() else "")
        try:
            edits.apply(self._classes.answers(), edit.answers)
        except EditError as error:
            self._say(str(error))
        if classes is None:
            self._classes.refresh()
        else:
            self._classes.store(classes)
        self._classes.colour_labels()

    def _replacing(self, old: LandClass, new: LandClass) -> list[LandClass]:
        return [new if land.value == old.value else land for land in self._classes.listed]

    def _features(self, layer: QgsVectorLayer, land: LandClass) -> list[QgsFeature]:
        wanted = spelling(land.value)
        return [label for label in layer.getFeatures() if spelling(label[self._field]) == wanted]

    def _changed_answers(self, land: LandClass, value: Any) -> list[Change]:
        answers = self._classes.answers()
        if answers is None:
            return []
        attributes = {answers.fields().indexOf(self._field): value}
        return [edits.changed(point, attributes) for point in self._features(answers, land)]

    def _is_free(self, name: Any, but: LandClass | None = None) -> bool:
        """Tell whether a class may have this name or code, and say why if not."""
        labels: Any = self._state.labels()
        field = labels.fields().field(self._field)
        if not field.isNumeric() and 0 < field.length() < len(name.encode()):
            self._say(f"The field “{self._field}” holds only {field.length()} characters.")
            return False
        stem = files.sample_stem(self._state.choices)
        has_sample = stem is not None and files.last_numbered(stem, ".gpkg") is not None
        for land in self._classes.listed:
            if but is not None and land.value == but.value:
                continue
            if spelling(name) in (spelling(land.value), spelling(land.title)):
                self._say(f"There is a class “{name}” already. To join two classes, press Merge.")
                return False
            if has_sample and spelling(name) in map(spelling, land.former_names):
                self._say(f"In the sample, “{name}” means “{land.title}”. Choose another name.")
                return False
        return True
