"""A map as dissolved polygons: one for each patch, whatever tiles it lies in."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from skimage.measure import label

from landcover.assessment.areas import ClassAreas
from landcover.core.grid import Grid, Window
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.object_files import outline_objects, writing_objects


class _Patches(NamedTuple):
    classes: np.ndarray
    hectares: np.ndarray
    outlines: np.ndarray

    def take(self, chosen: np.ndarray) -> _Patches:
        return _Patches(*(column[chosen] for column in self))


def save_patches(class_map: ClassMap, path: Path, workers: int | None) -> ClassAreas:
    """Write a styled GeoPackage, and return the map's areas. Only patches that reach a tile's edge wait in memory."""
    grid, legend = class_map.info.grid, class_map.info.legend
    names, cut = np.array(legend.names, object), list[_Patches]()
    with writing_objects(path, grid, legend) as write:

        def write_patches(patches: _Patches) -> None:
            columns = {
                "class_code": legend.codes[patches.classes].astype(np.int32),
                "class": names[patches.classes],
            }
            write(columns | {"hectares": patches.hectares}, patches.outlines)

        def collect(found: tuple[_Patches, _Patches]) -> None:
            write_patches(found[0])
            cut.append(found[1])

        areas = class_map.scan(
            "Outlining", workers, lambda tile, classes: _outline(tile, classes, grid), collect
        )
        pieces = _Patches(*map(np.concatenate, zip(*cut, strict=True)))
        for index in np.unique(pieces.classes):
            write_patches(_dissolve(pieces.take(pieces.classes == index)))
    return areas


def _outline(tile: Window, classes: np.ndarray, grid: Grid) -> tuple[_Patches, _Patches]:
    """The patches that lie wholly in a tile, and those that may go on in the next."""
    labels, count = label(classes, background=-1, return_num=True, connectivity=1)
    hectares = np.bincount(
        labels.ravel(), np.broadcast_to(grid.pixel_hectares(tile), tile.shape).ravel()
    )
    own, is_cut = np.zeros(count + 1, np.intp), np.zeros(count + 1, bool)
    own[labels] = classes
    rims = labels[0], labels[:, 0], labels[-1], labels[:, -1]
    for rim, edge, end in zip(rims, tile, grid.window, strict=True):
        is_cut[rim] |= edge != end
    patches = _Patches(own[1:], hectares[1:], outline_objects(labels - 1, tile, grid))
    return patches.take(~is_cut[1:]), patches.take(is_cut[1:])


def _dissolve(pieces: _Patches) -> _Patches:
    """Join pieces of one class. Along tile edges they have a corner at every pixel, so they form a coverage."""
    outlines = shapely.get_parts(shapely.coverage_union_all(pieces.outlines))
    owners, members = shapely.STRtree(shapely.point_on_surface(pieces.outlines)).query(
        outlines, "contains"
    )
    hectares = np.bincount(owners, pieces.hectares[members], len(outlines))
    return _Patches(np.full(len(outlines), pieces.classes[0]), hectares, outlines)
