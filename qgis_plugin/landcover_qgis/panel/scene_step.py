"""Step 1: choosing, opening or fetching the scene, and its colours."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsMapLayerProxyModel, QgsRasterLayer
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QFileDialog

from .. import layers, styling
from . import advice, own_layers
from .assistant import Answer
from .fetch_box import FetchBox
from .job import Outcome
from .options_box import OptionsBox, as_parameters, offered_for
from .step import Step, Workspace
from .widgets import NOTICE, PlainLabel, button, chosen_id, fill_column, layer_list, row


class SceneStep(Step):
    """It keeps the scene of the state in step with its list."""

    title = "Scene"
    prepared = pyqtSignal(Path)  # A new scene wants the labels in this file.

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._is_restoring = False
        self._described: Any = None  # the scene and the options that `_description` is for
        self._description: Answer = {}
        self._messages: dict[str, list[str]] = {}  # from making a scene, by its layer's id
        self.options_box = OptionsBox(self._state)
        self.scene = layer_list(QgsMapLayerProxyModel.Filter.RasterLayer)
        self.open_button = button(
            "Open…", self._open_download, "Prepare a download or a stack for labelling."
        )
        self.natural_button = button("Natural colour", lambda: self._show_colours("natural"))
        self.false_button = button("False colour", lambda: self._show_colours("false"))
        self.notes = PlainLabel(style=NOTICE)
        self.fetch_box = FetchBox(workspace)
        fill_column(
            self,
            row(self.scene, self.open_button),
            row(self.natural_button, self.false_button),
            self.notes,
            PlainLabel("Or get a cloud-free image:"),
            self.fetch_box,
            self.options_box,
        ).addStretch(1)

        self.scene.layerChanged.connect(self._remember)
        self.fetch_box.fetched.connect(self._show_fetched)
        self.options_box.changed.connect(self.changed)
        workspace.stepper.colours_switched.connect(self._switch_colours)

    def shut_down(self) -> None:
        self.options_box.shut_down()

    def restore(self) -> None:
        self._described = None
        self.options_box.restore()
        self._is_restoring = True
        if self._state.scene() is not None:
            self.scene.setLayer(self._state.scene())
        self._is_restoring = False
        self._remember()

    def refresh(self) -> None:
        scene = self._state.scene()
        choices = self._state.choices
        self.open_button.setEnabled(self._work.can_run)
        self.fetch_box.get_button.setEnabled(self._work.can_run)
        subject = (choices.scene_id, choices.options)
        if subject != self._described and self._work.assistant.is_available:
            self._described = subject
            self._description = {}
            if scene is not None:
                self._work.assistant.ask_about_scene(lambda answer: self._describe(subject, answer))

        description = self._description
        self.false_button.setEnabled(scene is not None and "error" not in description)
        has_natural = description.get("natural", True) is not None
        self.natural_button.setEnabled(self.false_button.isEnabled() and has_natural)
        messages = list(self._messages.get(choices.scene_id, []))
        if "error" in description:
            messages.append(description["error"])
        elif not messages and "MASK" not in choices.options:  # The notes do not know of a mask.
            messages = [advice.reword(note) for note in description.get("notes", [])]
        self.notes.say("\n".join(messages))

    def _describe(self, subject: Any, answer: Answer) -> None:
        if subject == self._described:
            self._description = answer
            self.refresh()

    def _remember(self, *_: object) -> None:
        if not self._is_restoring:
            self._state.choose(scene_id=chosen_id(self.scene))
            self.changed.emit()

    def _switch_colours(self) -> None:
        self._show_colours("false", "natural")

    def _show_colours(self, *kinds: str) -> None:
        """Show the scene in the first of these kinds of colour that it does not have now."""
        scene_id = self._state.choices.scene_id

        def show(answer: Answer) -> None:
            scene = self._state.scene()
            if "error" in answer or scene is None or scene.id() != scene_id:
                return
            for bands in (answer[kind] for kind in kinds):
                if bands is not None and bands != scene.renderer().usesBands():
                    styling.show_bands(scene, bands)
                    return

        self._work.assistant.ask_about_scene(show)

    def _open_download(self) -> None:
        title = "A product's archive or metadata file, or a stack"
        scene, _ = QFileDialog.getOpenFileName(self, title)
        if not scene:
            return
        title = "A folder for the scene, the labels and the maps"
        folder = QFileDialog.getExistingDirectory(self, title, str(Path(scene).parent))
        if not folder:
            return
        options = as_parameters(self._state.choices.options)
        parameters = {option.name: options.get(option.name) for option in offered_for("prepare")}
        parameters |= {"SCENE": scene, "OUTPUT": folder}
        self._work.job.run("prepare", parameters, self._show_prepared)

    def _show_prepared(self, outcome: Outcome) -> None:
        self._add_scene(Path(outcome.figures["stack"]), [*outcome.warnings, *outcome.notes])
        self.prepared.emit(Path(outcome.figures["labels"]))

    def _show_fetched(self, image: Path, messages: list[str]) -> None:
        self._add_scene(image, messages)
        if not self._has_labels_in_use():
            self.prepared.emit(image.with_name("labels.gpkg"))

    def _has_labels_in_use(self) -> bool:
        """The list of labels may have picked another layer by itself, such as the area."""
        return bool(self._state.stored_classes() or self._state.last_run())

    def _add_scene(self, path: Path, messages: list[str]) -> None:
        scene = own_layers.add_on_top(QgsRasterLayer(str(path), path.stem))
        labels = self._state.labels()
        if labels is not None and self._has_labels_in_use():
            layers.move_above(labels, scene)
        self._messages[scene.id()] = messages
        self.scene.setLayer(scene)
        self._show_colours("false")
        self._work.iface.setActiveLayer(scene)
        self._work.iface.zoomToActiveLayer()
