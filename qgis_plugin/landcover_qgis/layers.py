"""Between layers and files: what the command is given to read, and how QGIS lets go of what it replaces."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsDataProvider,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsMapLayer,
    QgsProcessingException,
    QgsProject,
    QgsProviderRegistry,
    QgsVectorFileWriter,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
)
from qgis.PyQt.QtCore import QObject, Qt, QThread, QVariant, pyqtSignal, pyqtSlot
from qgis.PyQt.QtXml import QDomDocument

from .process import Cancelled

# In these, the command finds the same fields and feature ids as QGIS.
_READ_ALIKE = (".gpkg", ".shp")


def file_of(layer: QgsMapLayer) -> Path | None:
    path = (
        QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source()).get("path")
    )
    return Path(path).resolve() if path and Path(path).exists() else None


def raster_source(layer: QgsMapLayer) -> str:
    if layer.providerType() != "gdal" or layer.source().startswith("/vsimem"):
        raise QgsProcessingException(
            f"The layer “{layer.name()}” is not a file. Save it as a GeoTIFF with Export > Save As, and choose that."
        )
    return layer.source()


def is_as_saved(layer: QgsVectorLayer) -> bool:
    """Whether its file holds just what QGIS shows."""
    path, provider = file_of(layer), layer.dataProvider()
    return (
        path is not None
        and path.suffix.lower() in _READ_ALIKE
        and not (layer.isModified() or layer.subsetString())
        and layer.crs() == provider.crs()
        and layer.fields().names() == provider.fields().names()
        and (path.suffix.lower() == ".shp" or len(provider.subLayers()) <= 1)
    )


def feature_numbers(ids: Iterable[int]) -> dict[int, int]:
    """What the command calls each feature: its id, or for one not yet saved, whose id is negative, the next free."""
    every = sorted(ids, reverse=True)
    numbers = {one: one for one in every if one >= 0}
    unsaved = enumerate((one for one in every if one < 0), max(numbers, default=0) + 1)
    return numbers | {one: number for number, one in unsaved}


def new_geopackage(
    path: Path, fields: QgsFields, shape: Any, crs: QgsCoordinateReferenceSystem
) -> Any:
    """A writer, whose file is whole once it is deleted."""
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.fileEncoding = "GPKG", "UTF-8"
    writer = QgsVectorFileWriter.create(
        str(path), fields, shape, crs, QgsCoordinateTransformContext(), options
    )
    if writer.hasError() != QgsVectorFileWriter.WriterError.NoError:
        raise QgsProcessingException(f"Cannot write {path}: {writer.errorMessage()}")
    return writer


class Snapshot:
    """A layer as it stands, unsaved edits included. It is taken on the layer's thread, and written on any."""

    def __init__(self, layer: QgsVectorLayer, request: QgsFeatureRequest, path: Path) -> None:
        self.name, self.path = layer.name(), path
        self._source, self._request = QgsVectorLayerFeatureSource(layer), request
        self._fields = [
            QgsField(field) for field in layer.fields() if field.name().lower() != "fid"
        ]
        self._shape, self._crs = layer.wkbType(), layer.crs()

    def write(self, cancelled: Callable[[], bool]) -> None:
        fields = QgsFields()
        for field in (QgsField("fid", QVariant.LongLong), *self._fields):
            fields.append(field)
        features = list(self._source.getFeatures(self._request))
        numbers = feature_numbers(feature.id() for feature in features)
        writer = new_geopackage(self.path, fields, self._shape, self._crs)
        try:
            for feature in features:
                if cancelled():
                    raise Cancelled
                copy = QgsFeature(fields)
                copy.setGeometry(feature.geometry())
                copy.setAttributes(
                    [numbers[feature.id()], *(feature[field.name()] for field in self._fields)]
                )
                if not writer.addFeature(copy):
                    raise QgsProcessingException(
                        f"Cannot copy the layer “{self.name}”: {writer.lastError()}"
                    )
        finally:
            del writer


def styles_in(project: Path) -> dict[Path, QDomDocument]:
    """The style of each file in a project that the command wrote."""
    document, styles = QDomDocument(), {}
    document.setContent(project.read_bytes())
    elements = document.elementsByTagName("maplayer")
    for element in (elements.at(index).toElement() for index in range(elements.count())):
        style = QDomDocument()
        root = style.appendChild(style.importNode(element, True)).toElement()
        root.setTagName("qgis")
        root.setAttribute("version", document.documentElement().attribute("version"))
        source = element.firstChildElement("datasource").text().partition("|")[0]
        styles[(project.parent / source).resolve()] = style
    return styles


def restyle(layer: QgsMapLayer, style: QDomDocument) -> None:
    kinds = QgsMapLayer.StyleCategory
    layer.importNamedStyle(style, kinds.Symbology | kinds.Labeling | kinds.Forms)
    layer.triggerRepaint()


def point_at(layer: QgsMapLayer, source: str, own_style: bool = False) -> None:
    """Give a layer another source. It keeps its place, and its style unless the file's `own_style` is wanted."""
    layer.setDataSource(
        source, layer.name(), layer.providerType(), QgsDataProvider.ProviderOptions(), False
    )
    if own_style and layer.isValid():
        opacity = layer.opacity()
        layer.loadDefaultStyle()
        layer.setOpacity(opacity)
    layer.triggerRepaint()


class _MainThread(QObject):
    wait_for, post = pyqtSignal(object), pyqtSignal(object)

    def __init__(self) -> None:
        super().__init__()
        self.moveToThread(QgsApplication.instance().thread())
        self.wait_for.connect(self._call, Qt.ConnectionType.BlockingQueuedConnection)
        self.post.connect(self._call)

    @pyqtSlot(object)
    def _call(self, function: Callable[[], None]) -> None:
        function()


_main_thread = _MainThread()


@contextmanager
def closed(project: QgsProject, files: dict[str, Path]) -> Iterator[None]:
    """Have the layers with these ids let go of their files for a while.

    Windows cannot replace an open file, and on any system GDAL would later write the old statistics over the new.
    """
    sources: dict[str, str] = {}
    before: dict[str, int] = {}

    def keep_source(layer: QgsMapLayer, element: Any, document: QDomDocument) -> None:
        """For a project that is saved meanwhile."""
        if layer.id() in sources:
            path, bar, rest = sources[layer.id()].partition("|")
            text = document.createTextNode(project.writePath(path) + bar + rest)
            saved = element.firstChildElement("datasource")
            saved.replaceChild(
                text, saved.firstChild()
            ) if saved.hasChildNodes() else saved.appendChild(text)

    def close() -> None:
        for layer in filter(None, map(project.mapLayer, files)):
            sources[layer.id()], before[layer.id()] = layer.source(), _changed_at(files[layer.id()])
            point_at(layer, "")
        project.writeMapLayer.connect(keep_source)

    def reopen() -> None:
        project.writeMapLayer.disconnect(keep_source)
        for layer in filter(None, map(project.mapLayer, sources)):
            point_at(
                layer,
                sources[layer.id()],
                own_style=_changed_at(files[layer.id()]) != before[layer.id()],
            )

    if not files:
        yield
        return
    close() if QThread.currentThread() == _main_thread.thread() else _main_thread.wait_for.emit(
        close
    )
    try:
        yield
    finally:
        _main_thread.post.emit(reopen)


def open_in(project: QgsProject, outputs: Sequence[Path]) -> dict[str, Path]:
    """By id, the layers that show one of `outputs`, or a raster in a folder among them."""
    files = ((layer, file_of(layer)) for layer in project.mapLayers().values())
    return {
        layer.id(): path
        for layer, path in files
        if path
        and (path in outputs or (path.parent in outputs and not isinstance(layer, QgsVectorLayer)))
    }


def _changed_at(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0
