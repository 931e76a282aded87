"""A map as dissolved polygons: one for each patch, whatever tiles it lies in."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from skimage.measure import label

from landcover.assessment.areas import ClassAreas
from landcover.core.sinks import MapTile, Sink
from landcover.io.maps.class_map import ClassMap, MapInfo
from landcover.io.maps.object_files import WriteObjects, outline_objects, writing_objects


class _Patches(NamedTuple):
    """Each array has one entry for each patch."""

    classes: np.ndarray
    hectares: np.ndarray
    outlines: np.ndarray

    def take(self, chosen: np.ndarray) -> _Patches:
        return _Patches(*(column[chosen] for column in self))


class _TilePatches(NamedTuple):
    whole: _Patches
    cut: _Patches  # by the tile's edge, so that they may go on in the next tile


def save_patches(class_map: ClassMap, path: Path, workers: int | None) -> ClassAreas:
    """Write the map's patches to a styled GeoPackage, and return the map's areas."""
    with writing_objects(path, class_map.info.grid, class_map.info.legend) as write:
        writer = _PatchWriter(class_map.info, write)
        areas = class_map.scan("Outlining", workers, [writer])
        writer.write_cut_patches()
    return areas


class _PatchWriter(Sink):
    """Writes the patches of each tile. Only those that a tile's edge cuts wait in memory."""

    def __init__(self, info: MapInfo, write: WriteObjects) -> None:
        self._grid = info.grid
        self._codes = info.legend.codes.astype(np.int32)
        self._names = np.array(info.legend.names, object)
        self._write_objects = write
        self._cut: list[_Patches] = []

    def prepare(self, tile: MapTile) -> _TilePatches:
        window = tile.window
        # Patches are numbered from 1, and 0 marks the pixels with no class.
        labels, count = label(tile.classes, background=-1, return_num=True, connectivity=1)
        pixel_hectares = np.broadcast_to(self._grid.pixel_hectares(window), window.shape)
        hectares = np.bincount(labels.ravel(), weights=pixel_hectares.ravel())
        classes = np.zeros(count + 1, np.intp)
        classes[labels] = tile.classes
        is_cut = np.zeros(count + 1, bool)
        sides = labels[0], labels[:, 0], labels[-1], labels[:, -1]  # top, left, bottom, right
        for side, tile_edge, map_edge in zip(sides, window, self._grid.window, strict=True):
            is_cut[side] |= tile_edge != map_edge
        outlines = outline_objects(labels - 1, window, self._grid)
        patches = _Patches(classes[1:], hectares[1:], outlines)
        return _TilePatches(whole=patches.take(~is_cut[1:]), cut=patches.take(is_cut[1:]))

    def add(self, patches: _TilePatches) -> None:
        self._write(patches.whole)
        self._cut.append(patches.cut)

    def write_cut_patches(self) -> None:
        """Join the pieces that the tiles' edges cut, and write them."""
        pieces = _Patches(*map(np.concatenate, zip(*self._cut, strict=True)))
        for index in np.unique(pieces.classes):
            self._write(_dissolve(pieces.take(pieces.classes == index)))

    def _write(self, patches: _Patches) -> None:
        columns = {
            "class_code": self._codes[patches.classes],
            "class": self._names[patches.classes],
            "hectares": patches.hectares,
        }
        self._write_objects(columns, patches.outlines)


def _dissolve(pieces: _Patches) -> _Patches:
    """Join the pieces of one class."""
    # Along a tile's edge the pieces have a corner at every pixel, so they form a coverage.
    outlines = shapely.get_parts(shapely.coverage_union_all(pieces.outlines))
    inner_points = shapely.STRtree(shapely.point_on_surface(pieces.outlines))
    patch_indices, piece_indices = inner_points.query(outlines, predicate="contains")
    hectares = np.bincount(
        patch_indices, weights=pieces.hectares[piece_indices], minlength=len(outlines)
    )
    return _Patches(np.full(len(outlines), pieces.classes[0]), hectares, outlines)
