"""Working with layers: their files, their styles, and their order."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsDataProvider,
    QgsFields,
    QgsMapLayer,
    QgsProcessingException,
    QgsProject,
    QgsProviderRegistry,
    QgsVectorFileWriter,
)
from qgis.PyQt.QtXml import QDomDocument


def file_of(layer: QgsMapLayer) -> Path | None:
    """Return the file that a layer reads, or None if it has none, as in memory or a database."""
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    path = parts.get("path")
    if not path or not Path(path).exists():
        return None
    return Path(path).resolve()


def new_geopackage(
    path: Path, fields: QgsFields, geometry_type: Any, crs: QgsCoordinateReferenceSystem
) -> QgsVectorFileWriter:
    """Start a GeoPackage of one layer. The file is complete once the writer is deleted."""
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = "GPKG"
    options.fileEncoding = "UTF-8"
    writer = QgsVectorFileWriter.create(
        str(path), fields, geometry_type, crs, QgsCoordinateTransformContext(), options
    )
    if writer.hasError() != QgsVectorFileWriter.WriterError.NoError:
        raise QgsProcessingException(f"Cannot write {path}: {writer.errorMessage()}")
    return writer


def styles_in(project_file: Path) -> dict[Path, QDomDocument]:
    """Return the style of each file in a project that the command wrote."""
    project = QDomDocument()
    project.setContent(project_file.read_bytes())
    elements = project.elementsByTagName("maplayer")
    styles = {}
    for index in range(elements.count()):
        element = elements.at(index).toElement()
        style = QDomDocument()
        root = style.appendChild(style.importNode(element, True)).toElement()
        root.setTagName("qgis")
        root.setAttribute("version", project.documentElement().attribute("version"))
        path, _, _ = element.firstChildElement("datasource").text().partition("|")
        styles[(project_file.parent / path).resolve()] = style
    return styles


def restyle(layer: QgsMapLayer, style: QDomDocument) -> None:
    """Give a layer the symbols, captions and forms of a style from `styles_in`."""
    category = QgsMapLayer.StyleCategory
    layer.importNamedStyle(style, category.Symbology | category.Labeling | category.Forms)
    layer.triggerRepaint()


def set_source(layer: QgsMapLayer, source: str, load_style: bool = False) -> None:
    """Give a layer another source. With `load_style`, it takes the style saved with that file."""
    options = QgsDataProvider.ProviderOptions()
    layer.setDataSource(source, layer.name(), layer.providerType(), options, False)
    if load_style and layer.isValid():
        opacity = layer.opacity()
        layer.loadDefaultStyle()
        layer.setOpacity(opacity)
    layer.triggerRepaint()


def move_above(layer: QgsMapLayer, other: QgsMapLayer) -> None:
    """Have the open project draw `layer` directly over `other`."""
    root = QgsProject.instance().layerTreeRoot()
    if root.hasCustomLayerOrder():
        order = [listed for listed in root.customLayerOrder() if listed is not layer]
        order.insert(order.index(other), layer)
        root.setCustomLayerOrder(order)
        return
    node = root.findLayer(layer)
    target = root.findLayer(other)
    group = target.parent()
    # The copy goes in first, since QGIS closes a layer that has no place in the tree.
    group.insertChildNode(group.children().index(target), node.clone())
    node.parent().removeChildNode(node)
