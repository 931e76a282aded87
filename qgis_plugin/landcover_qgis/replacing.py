"""Replacing files that are open in QGIS.

Windows cannot replace an open file. On any system, GDAL would later write the old file's
statistics over those of the new one. So a layer lets go of its file while the command runs.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsMapLayer,
    QgsProcessingException,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QObject, Qt, QThread, pyqtSignal, pyqtSlot
from qgis.PyQt.QtXml import QDomDocument, QDomElement

from .layers import file_of, set_source


def refuse_inputs(outputs: Collection[Path], inputs: Collection[Path]) -> None:
    """Refuse an output that is an input. The command cannot tell, if it is given a snapshot."""
    for path in outputs:
        if path in inputs:
            raise QgsProcessingException(
                f"{path} is an input, and inputs are never replaced. Choose another name."
            )


def layers_showing(
    project: QgsProject, outputs: Collection[Path], inputs: Collection[Path]
) -> dict[str, Path]:
    """Return the file of each layer that shows an output, or a raster in an output folder.

    The keys are the layers' ids. A layer that is being edited is refused.
    """
    files = {}
    for layer in project.mapLayers().values():
        path = file_of(layer)
        if path is None or path in inputs:
            continue
        is_raster = not isinstance(layer, QgsVectorLayer)
        if path in outputs or (is_raster and path.parent in outputs):
            if layer.isEditable():
                raise QgsProcessingException(
                    f"“{layer.name()}” is being edited. Stop editing it, or choose another name."
                )
            files[layer.id()] = path
    return files


@contextmanager
def closed(project: QgsProject, files: dict[str, Path]) -> Iterator[None]:
    """Have the layers from `layers_showing` let go of their files for a while, from any thread."""
    if not files:
        yield
        return
    closed_layers = _ClosedLayers(project, files)
    _main_thread.call_and_wait(closed_layers.close)
    try:
        yield
    finally:
        _main_thread.call_later(closed_layers.reopen)


class _ClosedLayers:
    def __init__(self, project: QgsProject, files: dict[str, Path]) -> None:
        self._project = project
        self._files = files
        self._sources: dict[str, str] = {}
        self._times: dict[str, int] = {}

    def close(self) -> None:
        for layer_id, path in self._files.items():
            layer = self._project.mapLayer(layer_id)
            if layer is not None:
                self._sources[layer_id] = layer.source()
                self._times[layer_id] = _modified_time(path)
                set_source(layer, "")
        self._project.writeMapLayer.connect(self._save_real_source)

    def reopen(self) -> None:
        self._project.writeMapLayer.disconnect(self._save_real_source)
        for layer_id, source in self._sources.items():
            layer = self._project.mapLayer(layer_id)
            if layer is not None:
                is_new = _modified_time(self._files[layer_id]) != self._times[layer_id]
                set_source(layer, source, load_style=is_new)

    def _save_real_source(
        self, layer: QgsMapLayer, element: QDomElement, document: QDomDocument
    ) -> None:
        """Keep a project that is saved during the run from losing the layer's source."""
        if layer.id() not in self._sources:
            return
        path, separator, options = self._sources[layer.id()].partition("|")
        source = document.createElement("datasource")
        text = self._project.writePath(path) + separator + options
        source.appendChild(document.createTextNode(text))
        element.replaceChild(source, element.firstChildElement("datasource"))


class _MainThread(QObject):
    """Runs functions on the main thread, which alone may change layers."""

    _blocking_call = pyqtSignal(object)
    _queued_call = pyqtSignal(object)

    def __init__(self) -> None:
        super().__init__()
        self.moveToThread(QgsApplication.instance().thread())
        self._blocking_call.connect(self._call, Qt.ConnectionType.BlockingQueuedConnection)
        self._queued_call.connect(self._call)

    def call_and_wait(self, function: Callable[[], None]) -> None:
        if QThread.currentThread() == self.thread():
            function()
        else:
            self._blocking_call.emit(function)

    def call_later(self, function: Callable[[], None]) -> None:
        self._queued_call.emit(function)

    @pyqtSlot(object)
    def _call(self, function: Callable[[], None]) -> None:
        function()


_main_thread = _MainThread()


def _modified_time(path: Path) -> int:
    if not path.exists():
        return 0
    return path.stat().st_mtime_ns
