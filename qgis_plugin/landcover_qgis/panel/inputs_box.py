"""The box in which the scene, the labels and their class field are chosen."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsMapLayer,
    QgsMapLayerProxyModel,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.gui import QgsFieldComboBox, QgsMapLayerComboBox
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QFormLayout, QWidget

from .. import layers
from . import labelling
from .job import Job
from .options_box import as_parameters
from .state import ProjectState
from .widgets import button, row

# Other dates and extra layers are added when the scene is mapped, and must not be added twice.
_OPTIONS_OF_PREPARE = ("BANDS", "AREA")


class InputsBox(QWidget):
    """It keeps the choices of the state in step with its three lists."""

    changed = pyqtSignal()

    def __init__(self, state: ProjectState, job: Job, say: Callable[[str], None]) -> None:
        super().__init__()
        self._state = state
        self._job = job
        self._say = say
        self._is_restoring = False

        self.scene = QgsMapLayerComboBox()
        self.scene.setFilters(QgsMapLayerProxyModel.Filter.RasterLayer)
        self.scene.setExcludedProviders(["wms", "wcs", "arcgismapserver"])
        self.labels = QgsMapLayerComboBox()
        self.labels.setFilters(QgsMapLayerProxyModel.Filter.HasGeometry)
        self.field = QgsFieldComboBox()
        fixed_width = QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        for combo_box in (self.scene, self.labels, self.field):
            combo_box.setSizeAdjustPolicy(fixed_width)  # A long name must not widen the panel.
        self.open_button = button(
            "Open…", self._open_download, "Prepare a download or a stack for labelling."
        )
        self.new_button = button("New…", self._new_labels, "Start an empty layer of labels.")

        form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("Scene", row(self.scene, self.open_button))
        form.addRow("Labels", row(self.labels, self.new_button))
        form.addRow("Class field", self.field)

        self.scene.layerChanged.connect(self._remember)
        self.labels.layerChanged.connect(self._labels_chosen)
        self.field.fieldChanged.connect(self._remember)
        QgsProject.instance().layersRemoved.connect(self.hide_maps)

    def shut_down(self) -> None:
        """Stop following the project."""
        QgsProject.instance().layersRemoved.disconnect(self.hide_maps)

    def restore(self) -> None:
        """Show the choices of a project that has just been opened."""
        project = QgsProject.instance()
        choices = self._state.choices
        was_dirty = project.isDirty()
        self._is_restoring = True
        self.hide_maps()
        for combo_box, layer_id in (
            (self.scene, choices.scene_id),
            (self.labels, choices.labels_id),
        ):
            if project.mapLayer(layer_id) is not None:
                combo_box.setLayer(project.mapLayer(layer_id))
        self._offer_fields()
        self._is_restoring = False
        self._remember()
        project.setDirty(was_dirty)  # What the lists pick by themselves is no change by the user.

    def hide_maps(self, *_: object) -> None:
        """Keep the panel's own maps out of the list of scenes.

        The list holds bare pointers to them, so it is renewed whenever a layer is removed. Never
        read it back with `exceptedLayerList`: a deleted layer in it crashes QGIS.
        """
        project = QgsProject.instance()
        maps = [project.mapLayer(run.map_layer_id) for run in self._state.runs.values()]
        self.scene.setExceptedLayerList([layer for layer in maps if layer is not None])

    def _labels_chosen(self, *_: object) -> None:
        if not self._is_restoring:
            self.field.blockSignals(True)
            self._offer_fields()
            self.field.blockSignals(False)
            self._remember()

    def _offer_fields(self) -> None:
        labels = self.labels.currentLayer()
        self.field.setLayer(labels)
        if labels is None:
            return
        if labels.id() == self._state.choices.labels_id:
            self.field.setField(self._state.choices.class_field)
        elif labels.id() in self._state.runs:
            self.field.setField(self._state.runs[labels.id()].choices.class_field)
        else:
            self.field.setField(labelling.likely_field(labels))

    def _remember(self, *_: object) -> None:
        if self._is_restoring:
            return
        self._state.choose(
            scene_id=_id_of(self.scene.currentLayer()),
            labels_id=_id_of(self.labels.currentLayer()),
            class_field=self.field.currentField(),
        )
        self.changed.emit()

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
        parameters = {name: options.get(name) for name in _OPTIONS_OF_PREPARE}
        parameters |= {"SCENE": scene, "OUTPUT": folder}
        self._job.run("prepare", parameters, self._show_prepared)

    def _show_prepared(self, results: dict[str, Any]) -> None:
        styles = layers.styles_in(Path(json.loads(results["JSON"])["project"]))
        scene = QgsRasterLayer(results["STACK"], "Scene")
        layers.restyle(scene, styles[Path(results["STACK"]).resolve()])
        _add_and_choose(scene, self.scene)
        labels = QgsVectorLayer(results["LABELS"], "Labels")
        labelling.show_as_outlines(labels, labelling.CLASS_FIELD)
        _add_and_choose(labels, self.labels)

    def _new_labels(self) -> None:
        scene = self.scene.currentLayer()
        scene_file = layers.file_of(scene)
        folder = scene_file.parent if scene_file else Path.home()
        name, _ = QFileDialog.getSaveFileName(
            self,
            "New labels",
            str(folder / "labels.gpkg"),
            "*.gpkg",
            options=QFileDialog.Option.DontConfirmOverwrite,
        )
        if not name:
            return
        path = Path(name.removesuffix(".gpkg") + ".gpkg")
        if path.exists():
            self._say(
                f"{path} exists, and labels are never replaced. "
                "Open it as a layer, or choose another name."
            )
            return
        try:
            labels = labelling.new_labels(path, scene.crs())
        except QgsProcessingException as error:
            self._say(str(error))
            return
        _add_and_choose(labels, self.labels)


def _id_of(layer: QgsMapLayer | None) -> str:
    return "" if layer is None else layer.id()


def _add_and_choose(layer: QgsMapLayer, combo_box: QgsMapLayerComboBox) -> None:
    project = QgsProject.instance()
    project.addMapLayer(layer, addToLegend=False)
    project.layerTreeRoot().insertLayer(0, layer)
    combo_box.setLayer(layer)
