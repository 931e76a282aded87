"""The box that shows the last map's score, and leads to the labels that the model doubts."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsCoordinateTransform, QgsGeometry, QgsProject, QgsReferencedRectangle
from qgis.PyQt.QtCore import Qt, QUrl
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QGroupBox, QListWidget, QListWidgetItem, QVBoxLayout

from .state import ProjectState, Run
from .widgets import PlainLabel, button

_WKB = Qt.ItemDataRole.UserRole
_MARGIN_IN_PIXELS = 25  # of the scene, on each side of a label to check


class ScoreBox(QGroupBox):
    """It is hidden until the chosen labels have a map."""

    def __init__(self, iface: Any, state: ProjectState) -> None:
        super().__init__("Score")
        self._iface = iface
        self._state = state
        self.score = PlainLabel()
        self.score.setStyleSheet("font-weight: bold")
        self.comparison = PlainLabel()
        self.doubts_title = PlainLabel()
        self.doubts = QListWidget()
        self.doubts.setFixedHeight(4 * self.fontMetrics().height())
        self.doubts.itemClicked.connect(self._go_to_label)
        self.doubts.itemActivated.connect(self._go_to_label)
        self.method = PlainLabel()
        self.report_button = button("Open the report", self._open_report)

        layout = QVBoxLayout(self)
        layout.addWidget(self.score)
        layout.addWidget(self.comparison)
        layout.addWidget(self.doubts_title)
        layout.addWidget(self.doubts)
        layout.addWidget(self.method)
        layout.addWidget(self.report_button)

    def show_run(self, run: Run | None) -> None:
        """Show the score of a run, or hide the box if there is none."""
        if run is None or not run.score:
            self.hide()
            return
        self._report_file = run.report_file
        self.score.say(run.score["text"])
        self.comparison.say(run.score["comparison"])
        self.method.say(run.score["method"])
        self.doubts.clear()
        for doubt in run.score["doubts"]:
            text = f"{doubt['feature']}: {doubt['labelled']}, looks like {doubt['mapped']}"
            QListWidgetItem(text, self.doubts).setData(_WKB, doubt["wkb"])
        if run.score["doubts"]:
            self.doubts_title.say("Labels to check")
        else:
            self.doubts_title.say("The model doubts none of the labels.")
        self.doubts.setVisible(bool(run.score["doubts"]))
        self.show()

    def _open_report(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._report_file)))

    def _go_to_label(self, item: QListWidgetItem) -> None:
        """Zoom to the label and select it, ready to be relabelled or deleted."""
        project = QgsProject.instance()
        labels = project.mapLayer(self._state.choices.labels_id)
        scene = project.mapLayer(self._state.choices.scene_id)
        geometry = QgsGeometry()
        geometry.fromWkb(bytes.fromhex(item.data(_WKB)))
        nearby = labels.getFeatures(geometry.boundingBox().buffered(1e-6))
        labels.selectByIds(
            [feature.id() for feature in nearby if feature.geometry().isGeosEqual(geometry)]
        )
        self._iface.setActiveLayer(labels)

        extent = QgsReferencedRectangle(geometry.boundingBox(), labels.crs())
        if scene is not None:
            to_scene = QgsCoordinateTransform(labels.crs(), scene.crs(), project)
            box = to_scene.transformBoundingBox(geometry.boundingBox())
            box.grow(_MARGIN_IN_PIXELS * scene.rasterUnitsPerPixelX())
            extent = QgsReferencedRectangle(box, scene.crs())
        canvas = self._iface.mapCanvas()
        canvas.setReferencedExtent(extent)
        canvas.refresh()
        canvas.flashGeometries([geometry], labels.crs())
