"""Run by QGIS's own Python: open a file as QGIS would, render it, and describe it in JSON.

Usage: qgis_probe.py FILE FOLDER [LAYER CLASS WKT]. Each layer is drawn to FOLDER/<number>.png,
and the visible ones to all.png. The last three arguments add a feature to a project's layer and
save it; QGIS then ends without closing the file.
"""

import json
import os
import sys
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsFeature,
    QgsGeometry,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QColor

PIXEL_METRES = 28.5 / 2


def render(layers, crs, extent, path):
    settings = QgsMapSettings()
    settings.setLayers(layers)
    settings.setDestinationCrs(crs)
    settings.setOutputSize(
        QSize(round(extent.width() / PIXEL_METRES), round(extent.height() / PIXEL_METRES))
    )
    settings.setExtent(extent)
    settings.setBackgroundColor(QColor("#010203"))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(str(path))


def describe(layer):
    found = {
        "name": layer.name(),
        "valid": layer.isValid(),
        "source": layer.source(),
        "crs": layer.crs().authid(),
    }
    if isinstance(layer, QgsRasterLayer):
        return found | {
            "legend": [[name, colour.name()] for name, colour in layer.legendSymbologyItems()]
        }
    return found | {
        "legend": [
            [item.label(), item.symbol().color().name()]
            for item in layer.renderer().legendSymbolItems()
        ],
        "fields": {field.name(): field.typeName() for field in layer.fields()},
        "editors": {field.name(): field.editorWidgetSetup().type() for field in layer.fields()},
        "features": layer.featureCount(),
        "editable": not layer.readOnly() and layer.supportsEditing(),
    }


def draw(layer, name, wkt):
    feature = QgsFeature(layer.fields())
    feature["label"] = name
    feature.setGeometry(QgsGeometry.fromWkt(wkt).coerceToType(layer.wkbType())[0])
    assert layer.startEditing() and layer.addFeature(feature) and layer.commitChanges()


def main(path, folder, drawn):
    if path.suffix == ".qgs":
        project = QgsProject.instance()
        assert project.read(str(path))
        tree = project.layerTreeRoot()
        layers, shown = tree.layerOrder(), tree.checkedLayers()
        crs, extent = project.crs(), project.viewSettings().defaultViewExtent()
    else:
        layers = shown = [
            QgsRasterLayer(str(path)) if path.suffix == ".tif" else QgsVectorLayer(str(path))
        ]
        crs, extent = layers[0].crs(), layers[0].extent()
    render(shown, crs, extent, folder / "all.png")
    for number, layer in enumerate(layers):
        layer.setScaleBasedVisibility(False)
        render([layer], crs, extent, folder / f"{number}.png")
    if drawn:
        draw(project.mapLayersByName(drawn[0])[0], *drawn[1:])
    bounds = [extent.xMinimum(), extent.yMinimum(), extent.xMaximum(), extent.yMaximum()]
    found = {"crs": crs.authid(), "bounds": bounds, "layers": [describe(layer) for layer in layers]}
    (folder / "found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    application = QgsApplication([], False)
    application.initQgis()
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
    os._exit(0)  # QGIS may crash while Python frees its objects
