"""The panel for the loop: label, map, look, fix, and map again. Each map is a run of the algorithm `classify`."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateTransform,
    QgsMapLayerProxyModel,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsReferencedRectangle,
    QgsSettings,
    QgsVectorLayer,
)
from qgis.gui import (
    QgsCollapsibleGroupBoxBasic,
    QgsDockWidget,
    QgsFieldComboBox,
    QgsFileWidget,
    QgsGui,
    QgsMapLayerComboBox,
    QgsProcessingGui,
    QgsProcessingParameterWidgetContext,
)
from qgis.PyQt.QtCore import Qt, QTimer, QUrl
from qgis.PyQt.QtGui import QColor, QDesktopServices, QIcon, QPixmap
from qgis.PyQt.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QFormLayout,
    QGroupBox,
    QHBoxLayout,
    QInputDialog,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from . import command, installation, labelling, layers
from .job import Job, plain_label
from .parameters import Command

# The panel fills these in. All other inputs of `classify` are under More options.
_OWN = {"SCENE", "LABELS", "FIELD", "LAYER", "MODEL", "LIKE", "OVERWRITE", "QGIS"}
_LAST_RUN = "landcover/last_run"  # a property of the label layer, so that a saved project carries the loop on
_VALUE = Qt.ItemDataRole.UserRole
_VIEW_IN_PIXELS = 50  # of the scene, at least, around a label to check


class Panel(QgsDockWidget):
    def __init__(self, iface: Any) -> None:
        super().__init__("Landcover", iface.mainWindow())
        self.setObjectName("LandcoverPanel")
        self.iface, self._installed = iface, False
        self._added_classes: list[Any] = []  # which have no label yet
        self._colours: dict[str, str] = {}
        self._watched: Any = None
        self._report = ""
        self._recount = QTimer(self, singleShot=True, interval=100, timeout=self._list_classes)
        self.tool = labelling.DrawingTool(iface, self._attributes_for)
        self.job, self.message = Job(), plain_label()
        self.job.busy_changed.connect(self._enable)
        self.job.failed.connect(self._failed)
        self.message.setStyleSheet("background: #fff3cd; color: #4d3b00; padding: 6px")
        self.map_button, self.afresh = _button("Map", self.make_map), QCheckBox("Search afresh")
        self.map_button.setStyleSheet("font-weight: bold")
        self.afresh.setToolTip(
            "Choose the features again. It is slower, and the score is not compared with the last."
        )

        body = QWidget()
        column = QVBoxLayout(body)
        inputs = self._set_up_box(), self._inputs(), self._classes()
        for part in (
            *inputs,
            _row(self.map_button, self.afresh),
            self.job,
            self.message,
            self._results(),
            self._more(),
        ):
            column.addWidget(part)
        column.addStretch(1)
        self.setWidget(QScrollArea(widgetResizable=True))
        self.widget().setWidget(body)
        self.setMinimumWidth(54 * self.fontMetrics().averageCharWidth())
        self._labels_chosen()
        self._take_up_project()
        iface.projectRead.connect(self._take_up_project)
        self._look_for_landcover()

    def shut_down(self) -> None:
        self.job.shut_down()
        self.iface.projectRead.disconnect(self._take_up_project)
        self.iface.mapCanvas().unsetMapTool(self.tool)
        self.tool.deleteLater()

    def _set_up_box(self) -> QWidget:
        self.set_up_box, self.missing = QGroupBox("One step first"), plain_label()
        self.set_up_button = _button("Set up", self.set_up)
        column = QVBoxLayout(self.set_up_box)
        column.addWidget(self.missing)
        column.addWidget(_row(self.set_up_button, _button("Choose my own…", self._choose_program)))
        self.set_up_box.hide()
        return self.set_up_box

    def _inputs(self) -> QWidget:
        self.scene, self.labels, self.field = (
            QgsMapLayerComboBox(),
            QgsMapLayerComboBox(),
            QgsFieldComboBox(),
        )
        self.scene.setFilters(QgsMapLayerProxyModel.Filter.RasterLayer)
        self.scene.setExcludedProviders(["wms", "wcs", "arcgismapserver"])
        self.labels.setFilters(QgsMapLayerProxyModel.Filter.HasGeometry)
        for choice in (self.scene, self.labels, self.field):  # a long name must not widen the panel
            choice.setSizeAdjustPolicy(
                choice.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
            )
        self.scene.layerChanged.connect(self._enable)
        self.labels.layerChanged.connect(self._labels_chosen)
        self.field.fieldChanged.connect(self._list_classes)
        self.open_button = _button(
            "Open…", self._open_download, "Prepare a download or a stack for labelling."
        )
        self.new_button = _button("New…", self._new_labels, "Start an empty layer of labels.")
        box = QWidget()
        form = QFormLayout(box)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("Scene", _row(self.scene, self.open_button))
        form.addRow("Labels", _row(self.labels, self.new_button))
        form.addRow("Class field", self.field)
        return box

    def _classes(self) -> QWidget:
        self.classes_box, self.classes = QGroupBox("Classes"), QListWidget()
        self.classes.setFixedHeight(8 * self.fontMetrics().height())
        self.classes.currentRowChanged.connect(self._enable)
        self.add_button = _button("Add class…", self._add_class)
        self.draw_button = _button(
            "Draw", self._draw, "Click the corners, and right-click to finish."
        )
        self.draw_button.setCheckable(True)
        self.tool.setButton(self.draw_button)
        self.relabel_button = _button(
            "Relabel", self._relabel, "Give this class to the selected labels."
        )
        column = QVBoxLayout(self.classes_box)
        column.addWidget(self.classes)
        column.addWidget(_row(self.add_button, self.draw_button, self.relabel_button))
        return self.classes_box

    def _results(self) -> QWidget:
        self.results, self.doubts = QGroupBox("Score"), QListWidget()
        self.score, self.method, self.change, self.to_check = (plain_label() for _ in range(4))
        self.score.setStyleSheet("font-weight: bold")
        self.doubts.setFixedHeight(4 * self.fontMetrics().height())
        self.doubts.itemClicked.connect(self._zoom_to)
        self.doubts.itemActivated.connect(self._zoom_to)
        self.report_button = _button(
            "Open the report", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(self._report))
        )
        column = QVBoxLayout(self.results)
        for part in (
            self.score,
            self.change,
            self.to_check,
            self.doubts,
            self.method,
            self.report_button,
        ):
            column.addWidget(part)
        return self.results

    def _more(self) -> QWidget:
        box, self.folder = QgsCollapsibleGroupBoxBasic("More options"), QgsFileWidget()
        self.folder.setStorageMode(QgsFileWidget.StorageMode.GetDirectory)
        self.folder.lineEdit().setPlaceholderText("beside the labels")
        form = QFormLayout(box)
        form.setRowWrapPolicy(QFormLayout.RowWrapPolicy.WrapAllRows)
        form.addRow("Folder for maps", self.folder)
        classify, self._context, shown = (
            Command("classify"),
            QgsProcessingContext(),
            QgsProcessingParameterWidgetContext(),
        )
        self._context.setProject(QgsProject.instance())
        shown.setProject(QgsProject.instance())
        inputs = [
            option
            for option in classify.options
            if option.kind != "output" and option.name not in _OWN
        ]
        self._parameters = list(map(classify.parameter, inputs))  # their widgets do not own them
        self.options: dict[str, Any] = {}
        for parameter in self._parameters:
            standard = QgsProcessingGui.WidgetType.Standard
            wrapper = QgsGui.processingGuiRegistry().createParameterWidgetWrapper(
                parameter, standard
            )
            wrapper.setWidgetContext(shown)
            form.addRow(wrapper.createWrappedLabel(), wrapper.createWrappedWidget(self._context))
            self.options[parameter.name()] = wrapper
        box.setCollapsed(True)
        return box

    def _enable(self, *_: object) -> None:
        has_scene, has_class = (
            self.scene.currentLayer() is not None,
            self.classes.currentItem() is not None,
        )
        free = self._installed and not self.job.busy
        self.set_up_box.setEnabled(not self.job.busy)
        self.open_button.setEnabled(free)
        self.new_button.setEnabled(has_scene)
        self.classes_box.setEnabled(bool(self.field.currentField()))
        self.draw_button.setEnabled(has_class)
        self.relabel_button.setEnabled(has_class)
        self.map_button.setEnabled(free and has_scene and self.labels.currentLayer() is not None)
        self.afresh.setEnabled(bool(_last_run(self.labels.currentLayer())))

    def _say(self, text: str = "") -> None:
        self.message.setText(text)
        self.message.setVisible(bool(text))

    def _failed(self, text: str) -> None:
        self._look_for_landcover() if text.endswith(command.SET_IT_UP) else self._say(text)

    # Finding and setting up the program

    def _look_for_landcover(self, *_: object) -> None:
        def look(feedback: Any) -> dict[str, Any]:
            try:
                return {"program": installation.find(feedback.isCanceled)}
            except installation.NotInstalled as error:
                return {"missing": str(error)}

        def show(found: dict[str, Any]) -> None:
            self._installed = "program" in found
            offer = f"Set up downloads it with its libraries, about 1.3 GB on disk, into {installation.own_folder()}."
            self.missing.setText(
                f"{found.get('missing', '')} {offer} QGIS's own Python is not changed.".strip()
            )
            self.set_up_box.setVisible(not self._installed)
            self._enable()

        self._say()
        self._installed = True  # if the search is cancelled, the first run makes its own
        self.job.call("Looking for landcover", look, show)

    def set_up(self) -> None:
        self._say()
        self.job.call("Setting up landcover", installation.set_up, self._look_for_landcover)

    def _choose_program(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "The landcover program")[0]:
            QgsSettings().setValue(installation.CHOSEN, path)
            self._look_for_landcover()

    # The scene and the labels

    def _take_up_project(self) -> None:
        """Choose the labels and the scene that were mapped before it was saved."""
        for layer in QgsProject.instance().mapLayers().values():
            if (
                scene := QgsProject.instance().mapLayer(_last_run(layer).get("scene", ""))
            ) is not None:
                self.scene.setLayer(scene)
                self.labels.setLayer(layer)

    def _open_download(self) -> None:
        scene = QFileDialog.getOpenFileName(
            self, "A product's archive or metadata file, or a stack"
        )[0]
        title = "A folder for the scene, the labels and the maps"
        if scene and (
            folder := QFileDialog.getExistingDirectory(self, title, str(Path(scene).parent))
        ):
            # Other dates and layers are added when it is mapped, and must not be added twice.
            reading = {name: self.options[name].parameterValue() for name in ("BANDS", "AREA")}
            self._say()
            self.job.run(
                "prepare", reading | {"SCENE": scene, "OUTPUT": folder}, self._show_prepared
            )

    def _show_prepared(self, results: dict[str, Any]) -> None:
        styles = layers.styles_in(Path(json.loads(results["JSON"])["project"]))
        opened = (
            QgsRasterLayer(results["STACK"], "Scene"),
            QgsVectorLayer(results["LABELS"], "Labels"),
        )
        layers.restyle(opened[0], styles[Path(results["STACK"]).resolve()])
        labelling.show_as_outlines(opened[1], labelling.CLASS_FIELD)
        for layer, box in zip(opened, (self.scene, self.labels)):
            _add_on_top(layer)
            box.setLayer(layer)

    def _new_labels(self) -> None:
        scene = self.scene.currentLayer()
        offered = (layers.file_of(scene) or Path.home() / "scene").with_name("labels.gpkg")
        no_question = QFileDialog.Option.DontConfirmOverwrite
        if not (
            name := QFileDialog.getSaveFileName(
                self, "New labels", str(offered), "*.gpkg", options=no_question
            )[0]
        ):
            return
        if (path := Path(name.removesuffix(".gpkg") + ".gpkg")).exists():
            self._say(
                f"{path} exists, and labels are never replaced. Open it as a layer, or choose another name."
            )
            return
        try:
            layer = labelling.new_labels(path, scene.crs())
        except QgsProcessingException as error:
            self._say(str(error))
            return
        _add_on_top(layer)
        self.labels.setLayer(layer)

    def _labels_chosen(self, *_: object) -> None:
        layer = self.labels.currentLayer()
        if layer is not None and layer.id() == self._watched:
            return
        if old := QgsProject.instance().mapLayer(self._watched or ""):
            for signal in (old.layerModified, old.editingStopped):
                signal.disconnect(self._recount.start)
        self._watched, self._added_classes, self._colours = None, [], {}
        self.iface.mapCanvas().unsetMapTool(self.tool)
        self.field.setLayer(layer)
        if layer is not None:
            self._watched = layer.id()
            self.field.setField(_last_run(layer).get("field") or labelling.likely_field(layer))
            for signal in (layer.layerModified, layer.editingStopped):
                signal.connect(self._recount.start)
        self.results.hide()
        self._list_classes()

    def _list_classes(self, *_: object, choose: Any = None) -> None:
        layer, field, current = (
            self.labels.currentLayer(),
            self.field.currentField(),
            self.classes.currentItem(),
        )
        choose = current.data(_VALUE) if choose is None and current is not None else choose
        counts = (
            labelling.class_counts(layer, field)
            if layer is not None and field in layer.fields().names()
            else {}
        )
        self.classes.clear()
        for value in sorted(
            {*counts, *self._added_classes}, key=lambda value: str(value).casefold()
        )[:200]:
            swatch = QPixmap(12, 12)
            swatch.fill(QColor(self._colours.get(str(value).casefold(), "transparent")))
            item = QListWidgetItem(QIcon(swatch), f"{value} ({counts.get(value, 0)})", self.classes)
            item.setData(_VALUE, value)
            if value == choose:
                self.classes.setCurrentItem(item)
        self._enable()

    def _add_class(self) -> None:
        value: Any
        if self.labels.currentLayer().fields().field(self.field.currentField()).isNumeric():
            value, given = QInputDialog.getInt(self, "Add a class", "Its code", 1, 0)
        else:
            text, given = QInputDialog.getText(
                self, "Add a class", "Its name, such as forest or water"
            )
            value = text.strip()
        if given and value != "":
            self._added_classes.append(value)
            self._list_classes(choose=value)

    def _attributes_for(self, layer: QgsVectorLayer) -> dict[int, Any] | None:
        """Of a label of the chosen class."""
        if layer is not self.labels.currentLayer() or self.classes.currentItem() is None:
            self._say("Nothing was drawn. Choose a class, and press Draw again.")
            return None
        return labelling.class_attributes(
            layer, self.field.currentField(), self.classes.currentItem().data(_VALUE)
        )

    def _start_editing(self) -> bool:
        layer = self.labels.currentLayer()
        self.iface.setActiveLayer(layer)
        editable = layer.isEditable() or layer.startEditing()
        self._say(
            ""
            if editable
            else f"“{layer.name()}” cannot be edited. Export it as a GeoPackage, and choose that."
        )
        return editable

    def _draw(self) -> None:
        self.iface.mapCanvas().unsetMapTool(self.tool) if not self.draw_button.isChecked() else None
        if self.draw_button.isChecked() and self._start_editing():
            self.iface.mapCanvas().setMapTool(self.tool)
        self.draw_button.setChecked(self.iface.mapCanvas().mapTool() is self.tool)

    def _relabel(self) -> None:
        layer = self.labels.currentLayer()
        if not layer.selectedFeatureCount():
            self._say("Select the labels first, on the map or under Labels to check.")
        elif self._start_editing() and (attributes := self._attributes_for(layer)):
            labelling.relabel_selected(layer, attributes)

    # Mapping

    def _option_values(self) -> dict[str, Any]:
        return {name: wrapper.parameterValue() for name, wrapper in self.options.items()}

    def make_map(self) -> None:
        """Each map gets files of its own, so the one on the screen is never written over, and a failure loses none."""
        scene, labels, options = (
            self.scene.currentLayer(),
            self.labels.currentLayer(),
            self._option_values(),
        )
        if (folder := self._folder_for_maps()) is None:
            self._say("Choose “Folder for maps”, under More options.")
            return
        taken = (re.match(r"map-(\d+)\.", path.name) for path in folder.glob("map-*"))
        stem = folder / f"map-{max((int(number[1]) for number in taken if number), default=0) + 1}"
        chosen = {
            name: str(value)
            for name, value in options.items()
            if isinstance(value, (str, int, float, list))
        }
        run = {
            "field": self.field.currentField(),
            "model": f"{stem}.model",
            "on": [scene.source(), chosen],
        }
        parameters = options | {"SCENE": scene.id(), "LABELS": labels.id(), "FIELD": run["field"]}
        parameters |= {"OUTPUT": f"{stem}.tif", "SAVE_MODEL": run["model"]}
        last = _last_run(labels)
        alike = all(last.get(key) == run[key] for key in ("on", "field"))
        if alike and Path(last["model"]).is_file() and not self.afresh.isChecked():
            parameters["LIKE"] = last["model"]
        # Ids change when edits are saved, so the labels to check are found by the shapes that they have now.
        shapes = {feature.id(): feature.geometry() for feature in labels.getFeatures()}
        numbered = {number: shapes[one] for one, number in layers.feature_numbers(shapes).items()}
        ids = scene.id(), labels.id()
        self._say()
        self.job.run(
            "classify", parameters, lambda results: self._show_map(results, run, numbered, *ids)
        )

    def _folder_for_maps(self) -> Path | None:
        if self.folder.filePath():
            return Path(self.folder.filePath())
        beside = layers.file_of(self.labels.currentLayer()) or layers.file_of(
            self.scene.currentLayer()
        )
        return beside.with_name(f"{beside.stem}-maps") if beside else None

    def _show_map(
        self,
        results: dict[str, Any],
        run: dict[str, Any],
        shapes: dict[int, Any],
        scene_id: str,
        labels_id: str,
    ) -> None:
        project = QgsProject.instance()
        if (labels := project.mapLayer(labels_id)) is None:
            self._say(f"The labels were closed meanwhile. The map is {results['OUTPUT']}.")
            return
        if (shown := project.mapLayer(_last_run(labels).get("layer", ""))) is not None:
            layers.point_at(shown, results["OUTPUT"], own_style=True)
        else:
            labelling.show_as_outlines(labels, run["field"])
            shown = QgsRasterLayer(results["OUTPUT"], "Map")
            scene = self.scene.currentLayer()
            _add_under(shown, labels, project.mapLayer(scene_id))
            self.scene.setExceptedLayerList([*self.scene.exceptedLayerList(), shown])
            self.scene.setLayer(scene)
        labels.setCustomProperty(
            _LAST_RUN, json.dumps(run | {"layer": shown.id(), "scene": scene_id})
        )
        self.afresh.setChecked(False)
        if labels is self.labels.currentLayer():
            self._report = results["REPORT"]
            self._show_score(json.loads(results["JSON"]), shapes)

    def _show_score(self, figures: dict[str, Any], shapes: dict[int, Any]) -> None:
        self.score.setText(figures["score_text"])
        self.method.setText(figures["score_method"])
        self.change.setText((figures.get("comparison") or {}).get("text") or "")
        self.change.setVisible(bool(self.change.text()))
        self.doubts.clear()
        for doubt in figures["doubtful"]:
            item = QListWidgetItem(
                f"{doubt['feature']}: {doubt['labelled']}, looks like {doubt['mapped']}",
                self.doubts,
            )
            item.setData(_VALUE, shapes.get(doubt["feature"]))
        self.to_check.setText(
            "Labels to check" if figures["doubtful"] else "The model doubts none of the labels."
        )
        self.doubts.setVisible(bool(figures["doubtful"]))
        self._colours = {
            str(one[key]).casefold(): one["colour"]
            for one in figures["classes"]
            for key in ("code", "name")
        }
        self._say("\n".join(figures["warnings"]))
        self.results.show()
        self._list_classes()

    def _zoom_to(self, item: QListWidgetItem) -> None:
        """Show the label and select it, ready to be relabelled or deleted."""
        shape, labels, scene = (
            item.data(_VALUE),
            self.labels.currentLayer(),
            self.scene.currentLayer(),
        )
        box, canvas = shape.boundingBox(), self.iface.mapCanvas()
        near = labels.getFeatures(box.buffered(1e-6))
        labels.selectByIds(
            [feature.id() for feature in near if feature.geometry().isGeosEqual(shape)]
        )
        self.iface.setActiveLayer(labels)
        if scene is not None:
            box = QgsCoordinateTransform(
                labels.crs(), scene.crs(), QgsProject.instance()
            ).transformBoundingBox(box)
            box.grow(_VIEW_IN_PIXELS / 2 * scene.rasterUnitsPerPixelX())
        canvas.setReferencedExtent(QgsReferencedRectangle(box, (scene or labels).crs()))
        canvas.refresh()
        canvas.flashGeometries([shape], labels.crs())


def _last_run(labels: QgsVectorLayer | None) -> dict[str, Any]:
    return {} if labels is None else json.loads(labels.customProperty(_LAST_RUN, "{}"))


def _add_on_top(layer: Any) -> None:
    QgsProject.instance().addMapLayer(layer, False)
    QgsProject.instance().layerTreeRoot().insertLayer(0, layer)


def _add_under(layer: QgsRasterLayer, labels: QgsVectorLayer, scene: QgsRasterLayer | None) -> None:
    """Just above the scene, where it hides no labels that could be seen before."""
    root = QgsProject.instance().layerTreeRoot()
    node = (root.findLayer(scene) if scene is not None else None) or root.findLayer(labels)
    group = root if node is None else node.parent()
    QgsProject.instance().addMapLayer(layer, False)
    group.insertLayer(0 if node is None else group.children().index(node), layer)


def _button(text: str, pressed: Any, tip: str = "") -> QPushButton:
    button = QPushButton(text, toolTip=tip)
    button.clicked.connect(lambda: pressed())
    return button


def _row(*widgets: QWidget) -> QWidget:
    row = QWidget()
    line = QHBoxLayout(row)
    line.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        line.addWidget(widget, 0 if widget is not widgets[0] else 1)
    return row
