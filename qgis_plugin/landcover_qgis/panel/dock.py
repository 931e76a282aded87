"""The panel itself: its six steps, and below them the button Map."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingException, QgsProject
from qgis.gui import QgsDockWidget
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QPlainTextEdit, QStackedWidget, QToolBox, QWidget

from .. import command
from . import files, labelling, map_layer, own_layers
from .assistant import Assistant
from .classes import Classes
from .classes_step import ClassesStep
from .deliver_step import DeliverStep
from .editor import Editor
from .improve_step import ImproveStep
from .job import Job, Outcome
from .label_step import LabelStep
from .map_run import MapRun
from .scene_step import SceneStep
from .set_up_box import SetUpBox
from .state import ProjectState
from .step import Step, Workspace
from .stepper import Stepper
from .validate_step import ValidateStep
from .widgets import BOLD, NOTICE, button, confirm, fill_column

_WIDTH_IN_CHARACTERS = 56
_MESSAGE_LINES = 4
_SAMPLE_QUESTION = (
    "These labels are a validation sample. A map that is trained on them can no longer be "
    "assessed with them, so you would have to label a new sample.\n\nTrain on them anyway?"
)


class Panel(QgsDockWidget):
    """The panel shows the `state`, which belongs to the open project."""

    def __init__(self, iface: Any, state: ProjectState) -> None:
        super().__init__("Landcover", iface.mainWindow())
        self.setObjectName("LandcoverPanel")
        self._state = state
        self.message = QPlainTextEdit(readOnly=True, styleSheet=NOTICE)
        self.job = Job()
        self.set_up_box = SetUpBox(self.job)
        self.stepper = Stepper(iface, self.say)
        assistant = Assistant(state)
        classes = Classes(state, assistant)
        self.work = Workspace(
            iface=iface,
            state=state,
            job=self.job,
            assistant=assistant,
            classes=classes,
            editor=Editor(state, classes, self.say),
            stepper=self.stepper,
            old_maps=files.OldMaps(),
            say=self.say,
        )
        self.scene_step = SceneStep(self.work)
        self.classes_step = ClassesStep(self.work)
        self.label_step = LabelStep(self.work)
        self.improve_step = ImproveStep(self.work)
        self.validate_step = ValidateStep(self.work)
        self.deliver_step = DeliverStep(self.work)
        self._steps: list[Step] = [
            self.scene_step,
            self.classes_step,
            self.label_step,
            self.improve_step,
            self.validate_step,
            self.deliver_step,
        ]
        self.map_button = button("Map", self._make_map, "Train on the labels, and map the scene.")
        self.map_button.setStyleSheet(BOLD)
        self._after_layers_change = QTimer(self, singleShot=True, timeout=self._refresh)
        self._lay_out()
        self._connect()
        self.set_up_box.look_for_landcover()
        self._show_project()

    def say(self, text: str = "") -> None:
        """Show a message below the steps, or hide the last one."""
        self.message.setPlainText(text)
        self.message.setVisible(bool(text))

    def shut_down(self) -> None:
        """End any run, and let go of the project and the canvas."""
        project = QgsProject.instance()
        self._state.replaced.disconnect(self._show_project)
        project.layersAdded.disconnect(self._layers_changed)
        project.layersRemoved.disconnect(self._layers_changed)
        project.writeProject.disconnect(self.work.old_maps.keep_open_maps)
        self._after_layers_change.stop()
        self.stepper.shut_down()
        self.job.shut_down()
        self.work.classes.shut_down()
        for step in self._steps:
            step.shut_down()
        self.work.assistant.use_program([])

    def _lay_out(self) -> None:
        self.steps = QToolBox(styleSheet="QToolBox::tab:selected { font-weight: bold }")
        self.steps.layout().setSpacing(1)
        for number, step in enumerate(self._steps, start=1):
            self.steps.addItem(step, f"{number}  {step.title}")
        self._pages = QStackedWidget()
        self._pages.addWidget(self.steps)
        self._pages.addWidget(self.stepper)
        self.message.setFixedHeight((_MESSAGE_LINES + 1) * self.fontMetrics().height())
        body = QWidget()
        parts = (self.set_up_box, self._pages, self.message, self.job, self.map_button)
        fill_column(body, *parts).setStretchFactor(self._pages, 1)
        self.setWidget(body)
        self.setMinimumWidth(_WIDTH_IN_CHARACTERS * self.fontMetrics().averageCharWidth())

    def _connect(self) -> None:
        project = QgsProject.instance()
        self.job.busy_changed.connect(self._refresh)
        self.job.started.connect(self.say)
        self.job.failed.connect(self._show_failure)
        self.set_up_box.changed.connect(self._use_program)
        self.work.classes.changed.connect(self._refresh)
        self.stepper.active_changed.connect(self._refresh)
        self.closed.connect(self.stepper.stop)
        self.steps.currentChanged.connect(self._step_opened)
        for step in self._steps:
            step.changed.connect(self.work.classes.refresh)
        self.scene_step.prepared.connect(self.classes_step.use_labels_in)
        self.improve_step.round_ended.connect(self._make_map)
        self._state.replaced.connect(self._show_project)
        project.layersAdded.connect(self._layers_changed)
        project.layersRemoved.connect(self._layers_changed)
        project.writeProject.connect(self.work.old_maps.keep_open_maps)

    def _use_program(self) -> None:
        self.work.assistant.use_program(self.set_up_box.program)
        self.work.classes.refresh()

    def _show_project(self) -> None:
        project = QgsProject.instance()
        was_dirty = project.isDirty()
        self.job.leave_project()
        self.work.assistant.stop()
        self.work.editor.forget()
        self.work.classes.forget_layers()
        self.say()
        self._hide_own_layers()
        for step in self._steps:
            step.restore()
        self.steps.setCurrentWidget(self.improve_step if self._state.runs else self.scene_step)
        project.setDirty(was_dirty)  # What the lists pick by themselves is no change by the user.

    def _step_opened(self, *_: object) -> None:
        self.say()
        for step in self._steps:
            if step is not self.steps.currentWidget():
                step.leave()
        self._refresh()

    def _layers_changed(self, *_: object) -> None:
        self._hide_own_layers()
        self._after_layers_change.start()

    def _hide_own_layers(self) -> None:
        """Keep the panel's results out of the lists of its inputs.

        A list holds bare pointers to them, so it is renewed whenever a layer is removed. Never
        read it back with `exceptedLayerList`: a deleted layer in it crashes QGIS.
        """
        map_ids = {run.map_layer_id for run in self._state.runs.values()}
        results = [
            layer
            for layer in QgsProject.instance().mapLayers().values()
            if layer.id() in map_ids or own_layers.role_of(layer)
        ]
        self.scene_step.scene.setExceptedLayerList(results)
        self.classes_step.labels.setExceptedLayerList(results)

    def _refresh(self) -> None:
        is_stepping = self.stepper.is_active
        has_inputs = self._state.scene() is not None and self._state.labels() is not None
        self.set_up_box.setEnabled(not self.job.busy)
        self.map_button.setEnabled(self.work.can_run and has_inputs)
        self.map_button.setVisible(not is_stepping and not self.job.busy)
        self._pages.setCurrentWidget(self.stepper if is_stepping else self.steps)
        if not is_stepping:
            self.steps.currentWidget().refresh()

    def _show_failure(self, text: str) -> None:
        # The panel can do nothing until it has found the program, so that search is repeated.
        if text.endswith(command.SET_IT_UP) or not self.set_up_box.is_known:
            self.set_up_box.look_for_landcover()
        else:
            self.say(text)

    def _make_map(self) -> None:
        self.scene_step.options_box.remember()  # Some widgets do not tell of every change.
        self.work.classes.refresh()
        if not self.map_button.isEnabled():  # The labels were closed during a round of points.
            return
        folder = files.folder_for_maps(self._state.choices)
        if folder is None:
            self.say("Choose “Folder for maps”, under More options in step 1.")
            return
        is_first_map = self._state.last_run() is None
        is_sample = labelling.is_validation_sample(self._state.labels())
        if is_first_map and is_sample and not confirm(self, _SAMPLE_QUESTION):
            return
        try:
            map_run = MapRun(self._state, self.work.classes, folder)
        except QgsProcessingException as error:
            self.say(str(error))
            return
        parameters = map_run.parameters(self.improve_step.search_afresh.isChecked())
        self.job.run("classify", parameters, lambda outcome: self._show_map(map_run, outcome))

    def _show_map(self, map_run: MapRun, outcome: Outcome) -> None:
        run, classes = map_run.finish(outcome)
        labels = QgsProject.instance().mapLayer(run.choices.labels_id)
        if labels is None:
            self.say(f"The labels were closed meanwhile. The map is {run.map_file}.")
            return
        run = replace(run, map_layer_id=map_layer.show_map(run, labels).id())
        if map_layer.confidence_layer(run) is not None:
            map_layer.show_confidence(run)
        self._state.record(run)
        self._state.store_classes(run.choices, classes)
        self._hide_own_layers()
        self.improve_step.search_afresh.setChecked(False)
        self.work.classes.refresh()
        self.work.classes.colour_labels()
        self.steps.setCurrentWidget(self.improve_step)
        self.work.old_maps.add(Path(run.map_file))
