"""The classes of the chosen labels, as the label layer, the answers and the map have them now."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

from qgis.core import QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from . import files, label_style, labelling, legend, own_layers
from .assistant import Answer, Assistant
from .spelling import spelling
from .state import LandClass, ProjectState, classes_key

_MOST_CLASSES_LISTED = 200  # A wrong field may have a value for every feature.


class Classes(QObject):
    """`listed` holds the classes in the order of their keys. They may have no label yet."""

    changed = pyqtSignal()

    def __init__(self, state: ProjectState, assistant: Assistant) -> None:
        super().__init__()
        self._state = state
        self._assistant = assistant
        self.listed: list[LandClass] = []
        self._counts: Counter[str] = Counter()
        self._followed_ids: set[str] = set()
        self._key = ""
        self._offered_colours: dict[str, str] = {}  # by spelling; empty until the answer comes
        # One edit sends many signals, and the labels are counted only after the last.
        self._recount = QTimer(self, singleShot=True, interval=100, timeout=self.refresh)

    def shut_down(self) -> None:
        """Stop following the layers."""
        self._recount.timeout.disconnect()

    def count(self, land: LandClass) -> int:
        """Return the number of a class's labels and answered points."""
        return self._counts[spelling(land.value)]

    def answers(self) -> QgsVectorLayer | None:
        """Return the layer of the answers to suggested points, if there are any."""
        return own_layers.read_points(files.answers_file(self._state.choices))

    def store(self, classes: list[LandClass]) -> None:
        """Keep edited classes, and show them in the map layer."""
        self._state.store_classes(self._state.choices, classes)
        if self._map_has_these_classes():
            legend.show_in_layer(classes, self._state.map_layer())
        self.refresh()

    def refresh(self) -> None:
        """Read the classes again."""
        if self._key != classes_key(self._state.choices):
            self._key = classes_key(self._state.choices)
            self._offered_colours = {}
        self._follow_layers()
        labels = self._state.labels()
        self.listed = [] if labels is None else self._read(labels)
        if labels is not None and label_style.is_coloured(labels):
            self.colour_labels()
        self.changed.emit()
        self._ask_for_colours()

    def colour_labels(self) -> None:
        """Show the labels and the answers in their classes' colours."""
        field = self._state.choices.class_field
        labels = self._state.labels()
        if labels is not None:
            label_style.colour_by_class(labels, field, self.listed)
        answers = self.answers()
        if answers is not None:
            label_style.colour_by_class(answers, field, self.listed, draws_others=False)

    def _read(self, labels: QgsVectorLayer) -> list[LandClass]:
        field = self._state.choices.class_field
        counts = labelling.class_counts(labels, field)
        answers = self.answers()
        if answers is not None:
            counts += labelling.class_counts(answers, field)
        self._counts = Counter()
        by_spelling = {spelling(land.value): land for land in self._state.stored_classes()}
        for value in sorted(counts, key=spelling):
            self._counts[spelling(value)] += counts[value]
            by_spelling.setdefault(spelling(value), LandClass(_storable(value)))
        classes = list(by_spelling.values())[:_MOST_CLASSES_LISTED]

        run = self._state.last_run()
        if run is not None and self._map_has_these_classes():
            classes = legend.with_codes(classes, legend.mapped_classes(run))
            classes = legend.as_in_layer(classes, self._state.map_layer())
        return [
            replace(land, colour=land.colour or self._offered_colours.get(spelling(land.value), ""))
            for land in classes
        ]

    def _map_has_these_classes(self) -> bool:
        run = self._state.last_run()
        return run is not None and run.choices.class_field == self._state.choices.class_field

    def _follow_layers(self) -> None:
        labels = QgsProject.instance().mapLayer(self._state.choices.labels_id)
        if labels is not None and labels.id() not in self._followed_ids:
            self._followed_ids.add(labels.id())
            labels.layerModified.connect(self._recount.start)
            labels.editingStopped.connect(self._recount.start)
        map_layer = self._state.map_layer()
        if map_layer is not None and map_layer.id() not in self._followed_ids:
            self._followed_ids.add(map_layer.id())
            map_layer.rendererChanged.connect(self._recount.start)

    def forget_layers(self) -> None:
        """Call this when a project opens, since its layers may have the ids of earlier ones."""
        self._followed_ids.clear()

    def _ask_for_colours(self) -> None:
        colourless = [
            land
            for land in self.listed
            if not land.colour and spelling(land.value) not in self._offered_colours
        ]
        is_waiting = "" in self._offered_colours.values()
        if is_waiting or not colourless or not self._assistant.is_available:
            return
        spellings = [spelling(land.value) for land in colourless]
        self._offered_colours |= dict.fromkeys(spellings, "")
        self._assistant.ask_for_colours(
            names=[land.title for land in colourless],
            taken=[land.colour for land in self.listed if land.colour],
            done=partial(self._take_colours, self._offered_colours, spellings),
        )

    def _take_colours(self, offered: dict[str, str], spellings: list[str], answer: Answer) -> None:
        if "error" in answer:
            for text in spellings:
                del offered[text]
        else:
            offered.update(zip(spellings, answer["colours"]))
            self._recount.start()


def _storable(value: Any) -> Any:
    """A field of another type, such as dates, may be chosen by mistake."""
    return value if isinstance(value, (int, float, str)) else str(value)
