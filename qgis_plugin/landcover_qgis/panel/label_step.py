"""Step 3: adding labels with one click or by drawing, and giving labels another class."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsGeometry, QgsWkbTypes

from . import edits
from .class_list import ClassList, show_last_edit
from .step import Step, Workspace
from .tools import DrawingTool, PatchTool
from .widgets import PlainLabel, button, fill_column, row

_ADVICE = "Label a few small places of each class, all over the scene. Then press Map."


class LabelStep(Step):
    """Each tool adds labels of the class that is chosen in its list."""

    title = "Label"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._canvas = workspace.iface.mapCanvas()
        self._warm_scene_id = ""
        self.advice = PlainLabel()
        self.classes = ClassList(workspace.classes)
        self.patch_button = button(
            "Patch", self._toggle_patches, "Point at the scene, and click to take the outline."
        )
        self.draw_button = button(
            "Draw", self._toggle_drawing, "Click the corners, and right-click to finish."
        )
        self.relabel_button = button(
            "Relabel", self._relabel, "Give this class to the selected labels."
        )
        self.undo_button = button("Undo", workspace.editor.undo)
        self.patch_tool = PatchTool(
            self._canvas, self._state, workspace.assistant, self._add, workspace.say
        )
        self._drawing_tool = DrawingTool(workspace.iface, self._add_drawn)
        self.patch_button.setCheckable(True)
        self.draw_button.setCheckable(True)
        self.patch_tool.setButton(self.patch_button)
        self._drawing_tool.setButton(self.draw_button)
        buttons = row(self.patch_button, self.draw_button, self.relabel_button, self.undo_button)
        fill_column(self, self.advice, self.classes, buttons).setStretchFactor(self.classes, 1)

    def refresh(self) -> None:
        self.classes.refresh()
        labels = self._state.labels()
        has_class = self.classes.chosen() is not None
        self.advice.say(_ADVICE if has_class else "Add the classes first, in step 2.")
        takes_patches = (
            labels is not None
            and labels.geometryType() == QgsWkbTypes.GeometryType.PolygonGeometry
            and self._state.scene() is not None
        )
        self.patch_button.setEnabled(has_class and takes_patches)
        self.draw_button.setEnabled(has_class)
        self.relabel_button.setEnabled(has_class)
        show_last_edit(self.undo_button, self._work.editor, not self._work.job.busy)
        if self.patch_button.isEnabled():
            self._warm_up()
        else:
            self._canvas.unsetMapTool(self.patch_tool)

    def restore(self) -> None:
        self._warm_scene_id = ""
        self.leave()

    def leave(self) -> None:
        self._canvas.unsetMapTool(self.patch_tool)
        self._canvas.unsetMapTool(self._drawing_tool)

    def shut_down(self) -> None:
        self.leave()
        self.patch_tool.shut_down()
        self.patch_tool.deleteLater()
        self._drawing_tool.deleteLater()

    def _warm_up(self) -> None:
        """The first patch of a scene takes longest, so one is asked for before the user does."""
        scene: Any = self._state.scene()
        if scene.id() != self._warm_scene_id and self._work.assistant.is_available:
            self._warm_scene_id = scene.id()
            centre = scene.extent().center()
            self._work.assistant.ask_for_patch(centre.x(), centre.y(), lambda answer: None)

    def _toggle_patches(self) -> None:
        if self.patch_button.isChecked():
            self._work.classes.colour_labels()
            self._canvas.setMapTool(self.patch_tool)
        else:
            self.leave()

    def _toggle_drawing(self) -> None:
        if not self.draw_button.isChecked():
            self.leave()
            return
        labels = self._state.labels()
        self._work.iface.setActiveLayer(labels)
        try:
            edits.start_editing(labels)
        except edits.EditError as error:
            self._work.say(str(error))
            self.draw_button.setChecked(False)
            return
        self._work.classes.colour_labels()
        self._canvas.setMapTool(self._drawing_tool)

    def _add(self, geometry: QgsGeometry) -> None:
        land = self.classes.chosen()
        if land is not None:
            self._work.editor.add_label(geometry, land)

    def _add_drawn(self, geometry: QgsGeometry) -> None:
        if self._canvas.currentLayer() is self._state.labels():
            self._add(geometry)
        else:
            self._work.say("Nothing was drawn, since another layer is active. Press Draw again.")
            self.leave()

    def _relabel(self) -> None:
        labels: Any = self._state.labels()
        land: Any = self.classes.chosen()
        if labels.selectedFeatureCount():
            self._work.editor.relabel(labels.selectedFeatures(), land)
        else:
            self._work.say("Select the labels first, on the map or under Labels to check.")
