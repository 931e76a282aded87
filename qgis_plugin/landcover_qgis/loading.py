"""Loading an algorithm's results into the project, each with its style."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from qgis.core import (
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingLayerPostProcessorInterface,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QTimer

from . import layers

Style = Callable[[QgsMapLayer], None]  # a function that styles a layer

# With a leading zero, as in the district code "01", digits are text.
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,17})")
_REAL = re.compile(rf"{_INTEGER.pattern}(\.\d+)?(e[-+]?\d+)?")


class LayersToLoad:
    """The files that Processing is to load once the run has succeeded.

    Processing notes the outputs to open as it reads the parameters. It forgets that note when it
    runs the algorithm in the background, and it acts on the note even if the run fails. So the
    note is taken out of `context` before the run, and handed back after it.
    """

    def __init__(self, context: QgsProcessingContext, outputs: Iterable[str]) -> None:
        self._project = context.project()
        noted = context.layersToLoadOnCompletion()
        self._details = {file: noted.pop(file) for file in outputs if file in noted}
        self._styles: dict[str, Style] = {}
        context.setLayersToLoadOnCompletion(noted)

    def __contains__(self, file: str) -> bool:
        return file in self._details

    def add(self, file: str, name: str) -> None:
        """Load one more file. QGIS uses `name` if the file is temporary, or if set to do so."""
        if self._project is not None:
            self._details[file] = QgsProcessingContext.LayerDetails(name, self._project, name)

    def set_style(self, file: str, style: Style) -> None:
        """Style a file that has no style saved with it."""
        self._styles[file] = style

    def hand_to(self, context: QgsProcessingContext, reopened: Iterable[Path]) -> None:
        """Have Processing load the files, but for those that are open or about to be `reopened`."""
        open_files: set[Path | None] = set(reopened)
        if self._project is not None:
            open_files.update(map(layers.file_of, self._project.mapLayers().values()))
        for file, details in self._details.items():
            if Path(file).resolve() not in open_files:
                context.addLayerToLoadOnCompletion(file, details)
                styler = _Styler(self._styles.get(file))
                context.layerToLoadOnCompletionDetails(file).setPostProcessor(styler)


class _Styler(QgsProcessingLayerPostProcessorInterface):
    """Styles a layer that Processing has loaded. Processing ignores a file's own style."""

    # Python would delete a styler that only Processing refers to.
    _waiting: ClassVar[list[_Styler]] = []

    def __init__(self, style: Style | None) -> None:
        super().__init__()
        self._style = style
        self._waiting.append(self)

    def postProcessLayer(self, layer: QgsMapLayer, context: Any, feedback: Any) -> None:
        if self._style is None:
            layer.loadDefaultStyle()
        else:
            self._style(layer)
        if isinstance(layer, QgsVectorLayer) and layer.isSpatial():
            # Rasters of the same run may yet be loaded over it.
            QTimer.singleShot(0, partial(_move_to_top_of_group, layer.id()))
        self._waiting.remove(self)


def _move_to_top_of_group(layer_id: str) -> None:
    node = QgsProject.instance().layerTreeRoot().findLayer(layer_id)
    if node is None:
        return
    top_node = node.parent().findLayers()[0]
    if top_node.layerId() != layer_id:
        layers.move_above(node.layer(), top_node.layer())


def write_column_types(table: Path) -> None:
    """Write the .csvt file of a CSV table. Without it, QGIS takes every column for text."""
    with table.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    types = []
    for column in range(len(header)):
        cells = [row[column] for row in rows if row[column]]
        if all(map(_INTEGER.fullmatch, cells)):
            types.append("Integer64")
        elif all(map(_REAL.fullmatch, cells)):
            types.append("Real")
        else:
            types.append("String")
    table.with_suffix(".csvt").write_text(",".join(types) + "\n", encoding="utf-8")
