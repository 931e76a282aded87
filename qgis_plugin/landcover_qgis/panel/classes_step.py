"""Step 2: choosing the labels, and adding, renaming, merging, recolouring or deleting classes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsMapLayerProxyModel, QgsProcessingException, QgsProject
from qgis.gui import QgsFieldComboBox
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QColorDialog, QFileDialog, QInputDialog

from .. import layers
from . import labelling, own_layers
from .class_list import ClassList, show_last_edit
from .step import Step, Workspace
from .widgets import button, chosen_id, confirm, fill_column, form, layer_list, narrow, row


class ClassesStep(Step):
    """It keeps the labels and the class field of the state in step with its two lists."""

    title = "Classes"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._editor = workspace.editor
        self._is_restoring = False
        self.labels = layer_list(QgsMapLayerProxyModel.Filter.HasGeometry)
        self.field = narrow(QgsFieldComboBox())
        self.new_button = button("New…", self._new_labels, "Start an empty layer of labels.")
        self.classes = ClassList(workspace.classes)
        self.add_button = button("Add…", self._add)
        self.rename_button = button("Rename…", self._rename)
        self.colour_button = button("Colour…", self._recolour)
        self.merge_button = button("Merge…", self._merge, "Give its labels to another class.")
        self.delete_button = button("Delete", self._delete, "Delete the class and its labels.")
        self.undo_button = button("Undo", self._editor.undo)
        fill_column(
            self,
            form({"Labels": row(self.labels, self.new_button), "Class field": self.field}),
            self.classes,
            row(self.add_button, self.rename_button, self.colour_button),
            row(self.merge_button, self.delete_button, self.undo_button),
        ).setStretchFactor(self.classes, 1)

        self.labels.layerChanged.connect(self._labels_chosen)
        self.field.fieldChanged.connect(self._remember)

    def restore(self) -> None:
        self._is_restoring = True
        labels = QgsProject.instance().mapLayer(self._state.choices.labels_id)
        if labels is not None:
            self.labels.setLayer(labels)
        self._offer_fields()
        self._is_restoring = False
        self._remember()

    def refresh(self) -> None:
        self.classes.refresh()
        # The map that is being made would bring back the classes as they were.
        may_edit = self._state.labels() is not None and not self._work.job.busy
        self.new_button.setEnabled(self._state.scene() is not None)
        self.add_button.setEnabled(may_edit)
        for class_button in (self.rename_button, self.colour_button, self.delete_button):
            class_button.setEnabled(may_edit and self.classes.count() > 0)
        self.merge_button.setEnabled(may_edit and self.classes.count() > 1)
        show_last_edit(self.undo_button, self._editor, may_edit)

    def use_labels_in(self, path: Path) -> None:
        """Choose the labels in a file, which is made if it is not there."""
        labels = own_layers.read_points(path)
        if labels is None:
            scene: Any = self._state.scene()
            try:
                labels = labelling.new_labels(path, scene.crs())
            except QgsProcessingException as error:
                self._work.say(str(error))
                return
        if own_layers.showing(path) is None:
            own_layers.add_on_top(labels)
        self.labels.setLayer(labels)
        self._work.classes.colour_labels()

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
        if not self._is_restoring:
            field = self.field.currentField()
            self._state.choose(labels_id=chosen_id(self.labels), class_field=field)
            self.changed.emit()

    def _new_labels(self) -> None:
        scene_file = layers.file_of(self._state.scene())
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
            self._work.say(
                f"{path} exists, and labels are never replaced. "
                "Open it as a layer, or choose another name."
            )
            return
        self.use_labels_in(path)

    def _add(self) -> None:
        labels: Any = self._state.labels()
        value: Any
        if labels.fields().field(self._state.choices.class_field).isNumeric():
            value, accepted = QInputDialog.getInt(self, "Add a class", "Its code", value=1, min=0)
        else:
            prompt = "Its name, such as forest or water"
            text, accepted = QInputDialog.getText(self, "Add a class", prompt)
            value = text.strip()
        if accepted and value != "":
            self._editor.add_class(value)
            self.classes.choose(value)

    def _rename(self) -> None:
        land: Any = self.classes.chosen()
        name, accepted = QInputDialog.getText(self, "Rename", "Its new name", text=land.title)
        if accepted and name.strip() not in ("", land.title):
            self._editor.rename(land, name.strip())

    def _recolour(self) -> None:
        land: Any = self.classes.chosen()
        colour = QColorDialog.getColor(QColor(land.colour), self, land.title)
        if colour.isValid():
            self._editor.recolour(land, colour.name())

    def _merge(self) -> None:
        land: Any = self.classes.chosen()
        others = {other.title: other for other in self._work.classes.listed if other != land}
        title, accepted = QInputDialog.getItem(
            self, f"Merge {land.title}", "Give its labels to", list(others), editable=False
        )
        if accepted:
            self._editor.merge(land, others[title])
            self.classes.choose(others[title].value)

    def _delete(self) -> None:
        land: Any = self.classes.chosen()
        count = self._work.classes.count(land)
        if not count or confirm(self, f"Delete “{land.title}”, with its labels ({count})?"):
            self._editor.delete(land)
