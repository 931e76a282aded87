"""Paths that name one layer of a file, in QGIS's spelling: `districts.gpkg|layername=level2`."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

_LAYER_MARK = "|layername="


class LayerPath(NamedTuple):
    file: Path
    layer: str | None


def split_layer(path: Path) -> LayerPath:
    """Return the file on disk, and the layer that the path names, if it names one."""
    file, _, layer = str(path).partition(_LAYER_MARK)
    return LayerPath(Path(file), layer or None)


def with_layer(file: Path | str, layer: str) -> str:
    """Return the path of one layer of a file, as a user would type it."""
    return f"{file}{_LAYER_MARK}{layer}"
