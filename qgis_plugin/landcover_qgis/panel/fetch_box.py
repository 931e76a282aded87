"""Getting a cloud-free image of an area and a period, by `search` and then `composite`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeature,
    QgsGeometry,
    QgsMapLayerProxyModel,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsSettings,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QLabel, QLineEdit, QSpinBox, QWidget

from . import files
from .job import Outcome
from .step import Workspace
from .widgets import button, fill_column, form, layer_list, narrow, row

_SERVICE_SETTING = "landcover/stac_service"


class FetchBox(QWidget):
    """`fetched` gives the image's path, and the messages of both commands."""

    fetched = pyqtSignal(Path, list)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._work = workspace
        self.area = layer_list(QgsMapLayerProxyModel.Filter.PolygonLayer, "What the canvas shows")
        self.area.setToolTip("If some of the layer's polygons are selected, only those count.")
        self.first_day = QLineEdit(placeholderText="2024-06-01")
        self.last_day = QLineEdit(placeholderText="2024-08-31")
        self.collection = narrow(QComboBox(editable=True))
        self.collection.addItems(["landsat", "sentinel2", "hls"])
        self.most_cloud = QSpinBox(minimum=0, maximum=100, value=100, suffix="%")
        self.most_cloud.setToolTip("Scenes with more cloud than this are not read.")
        self.service = QLineEdit(placeholderText="Microsoft's Planetary Computer")
        self.service.setText(QgsSettings().value(_SERVICE_SETTING, ""))
        self.get_button = button("Get the image…", self._search)
        rows = {
            "Area": self.area,
            "From": row(self.first_day, QLabel("To"), self.last_day),
            "Collection": row(self.collection, QLabel("Most cloud"), self.most_cloud),
            "STAC service": self.service,
        }
        rows["From"].layout().setStretchFactor(self.last_day, 1)
        fill_column(self, form(rows), self.get_button).setContentsMargins(0, 0, 0, 0)

    def _search(self) -> None:
        period = {"FROM": self.first_day.text().strip(), "TO": self.last_day.text().strip()}
        if not all(period.values()):
            self._work.say("Fill in “From” and “To”, each with a day, a month or a year.")
            return
        area = self._area()
        if area is None:
            self._work.say("The canvas shows no place yet. Open a layer, and zoom to your area.")
            return
        title = "A folder for the image, the labels and the maps"
        folder = QFileDialog.getExistingDirectory(self, title, QgsProject.instance().homePath())
        if not folder:
            return
        service = self.service.text().strip()
        if "?" not in service and "@" not in service:  # Such an address may hold a secret.
            QgsSettings().setValue(_SERVICE_SETTING, service)
        image = files.next_numbered(Path(folder, "composite"), ".tif")
        items = str(image.with_suffix(".json"))
        shared = period | {"AREA": area}
        parameters = shared | {
            "COLLECTION": self.collection.currentText().strip(),
            "API": service,
            "OUTPUT": items,
        }
        if self.most_cloud.value() < self.most_cloud.maximum():
            parameters["MAX_CLOUD"] = self.most_cloud.value()
        self._work.job.run("search", parameters, partial(self._combine, shared, items, image))

    def _combine(self, shared: dict[str, Any], items: str, image: Path, search: Outcome) -> None:
        def done(composite: Outcome) -> None:
            messages = [*search.warnings, *composite.warnings, *composite.notes]
            self.fetched.emit(image, [*messages, *composite.sentences])

        self._work.job.run("composite", shared | {"DATES": items, "OUTPUT": str(image)}, done)

    def _area(self) -> Any:
        layer = self.area.currentLayer()
        if layer is not None and layer.selectedFeatureCount():
            return QgsProcessingFeatureSourceDefinition(layer.id(), selectedFeaturesOnly=True)
        if layer is not None:
            return layer.id()
        canvas = self._work.iface.mapCanvas()
        crs = canvas.mapSettings().destinationCrs()
        if not crs.isValid() or not canvas.layerCount():
            return None
        extent = QgsVectorLayer("Polygon?crs=EPSG:4326", "What the canvas shows", "memory")
        extent.setCrs(crs)
        outline = QgsFeature()
        # With more corners, its sides keep their course in another CRS.
        outline.setGeometry(QgsGeometry.fromRect(canvas.extent()).densifyByCount(20))
        extent.dataProvider().addFeatures([outline])
        return extent
