"""The panel itself: its boxes from top to bottom, and the button Map."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from qgis.core import QgsProject
from qgis.gui import QgsDockWidget
from qgis.PyQt.QtWidgets import QCheckBox, QMessageBox, QScrollArea, QVBoxLayout, QWidget

from .. import command
from . import labelling
from .classes_box import ClassesBox
from .inputs_box import InputsBox
from .job import Job
from .map_layer import show_map
from .map_run import MapRun, folder_for_maps
from .options_box import OptionsBox
from .score_box import ScoreBox
from .set_up_box import SetUpBox
from .state import ProjectState, Run
from .widgets import PlainLabel, button, row

_WIDTH_IN_CHARACTERS = 54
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
        self._shown_run: Run | None = None

        self.job = Job()
        self.message = PlainLabel()
        self.message.setStyleSheet("background: #fff3cd; color: #4d3b00; padding: 6px")
        self.set_up_box = SetUpBox(self.job)
        self.inputs_box = InputsBox(state, self.job, self.message.say)
        self.classes_box = ClassesBox(iface, state, self.message.say)
        self.score_box = ScoreBox(iface, state)
        self.options_box = OptionsBox(state)
        self.map_button = button("Map", self._make_map)
        self.map_button.setStyleSheet("font-weight: bold")
        self.search_afresh = QCheckBox("Search afresh")
        self.search_afresh.setToolTip(
            "Choose the features again. It is slower, and the score is not compared with the last."
        )
        self._lay_out()

        self.job.busy_changed.connect(self._enable)
        self.job.started.connect(self.message.say)
        self.job.failed.connect(self._show_failure)
        self.set_up_box.changed.connect(self._enable)
        self.inputs_box.changed.connect(self._refresh)
        state.replaced.connect(self._show_project)
        self.set_up_box.look_for_landcover()
        self._show_project()

    def shut_down(self) -> None:
        """End any run, and let go of the project and the canvas."""
        self._state.replaced.disconnect(self._show_project)
        for part in (self.job, self.inputs_box, self.classes_box, self.options_box):
            part.shut_down()

    def _lay_out(self) -> None:
        body = QWidget()
        column = QVBoxLayout(body)
        column.addWidget(self.set_up_box)
        column.addWidget(self.inputs_box)
        column.addWidget(self.classes_box)
        column.addWidget(row(self.map_button, self.search_afresh))
        column.addWidget(self.job)
        column.addWidget(self.message)
        column.addWidget(self.score_box)
        column.addWidget(self.options_box)
        column.addStretch(1)
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setWidget(body)
        self.setWidget(scroll_area)
        self.setMinimumWidth(_WIDTH_IN_CHARACTERS * self.fontMetrics().averageCharWidth())

    def _last_run(self) -> Run | None:
        return self._state.runs.get(self._state.choices.labels_id)

    def _show_project(self) -> None:
        self.job.leave_project()
        self.message.say()
        self.search_afresh.setChecked(False)
        self.options_box.restore()
        self.inputs_box.restore()

    def _refresh(self) -> None:
        run = self._last_run()
        self.classes_box.refresh()
        self.score_box.show_run(run)
        if run is not self._shown_run:
            self._shown_run = run
            warnings = run.score.get("warnings", []) if run else []
            self.message.say("\n".join(warnings))
        self._enable()

    def _enable(self) -> None:
        choices = self._state.choices
        can_run = self.set_up_box.is_installed and not self.job.busy
        self.set_up_box.setEnabled(not self.job.busy)
        self.inputs_box.open_button.setEnabled(can_run)
        self.inputs_box.new_button.setEnabled(bool(choices.scene_id))
        self.map_button.setEnabled(can_run and bool(choices.scene_id and choices.labels_id))
        self.search_afresh.setEnabled(self._last_run() is not None)

    def _show_failure(self, text: str) -> None:
        if text.endswith(command.SET_IT_UP):
            self.set_up_box.look_for_landcover()
        else:
            self.message.say(text)

    def _make_map(self) -> None:
        self.options_box.remember()  # Some widgets do not tell of every change.
        choices = self._state.choices
        folder = folder_for_maps(choices)
        if folder is None:
            self.message.say("Choose “Folder for maps”, under More options.")
            return
        if not self._may_train_on_labels():
            return
        map_run = MapRun(choices, self._last_run(), folder)
        parameters = map_run.parameters(self.search_afresh.isChecked())
        self.job.run("classify", parameters, lambda results: self._show(map_run.finish(results)))

    def _may_train_on_labels(self) -> bool:
        """Ask before the first map from a validation sample."""
        labels = QgsProject.instance().mapLayer(self._state.choices.labels_id)
        if self._last_run() is not None or not labelling.is_validation_sample(labels):
            return True
        yes = QMessageBox.StandardButton.Yes
        no = QMessageBox.StandardButton.No
        return QMessageBox.question(self, "Landcover", _SAMPLE_QUESTION, yes | no, no) == yes

    def _show(self, run: Run) -> None:
        labels = QgsProject.instance().mapLayer(run.choices.labels_id)
        if labels is None:
            self.message.say(f"The labels were closed meanwhile. The map is {run.map_file}.")
            return
        map_layer = show_map(run, labels)
        self._state.record(replace(run, map_layer_id=map_layer.id()))
        self.inputs_box.hide_maps()
        self.search_afresh.setChecked(False)
        self._refresh()
