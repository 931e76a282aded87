"""A scene's objects as the rows of a table, a tile at a time, for `segment` and `features`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.patch import Patch
from landcover.core.progress import track
from landcover.core.scene import Scene
from landcover.core.tiles import stream, tiles_of
from landcover.errors import InputError
from landcover.features import Feature, Objects, measure
from landcover.mapping.halo import Reach, halo
from landcover.mapping.stitching import Stitcher, TileObjects
from landcover.model import Calibration
from landcover.training.calibration import calibrate_scene
from landcover.training.labelling import Votes, group_labels

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels


class Rows(NamedTuple):
    """The part of a table of objects that one tile gives."""

    columns: dict[str, np.ndarray]
    outlines: np.ndarray | None  # a polygon for each object, if they are wanted


class RowCounts(NamedTuple):
    """What a table of objects holds."""

    objects: int
    pixels: int
    labelled: int  # objects with a label


def count_labelled(columns: dict[str, np.ndarray]) -> int:
    """Count the rows that have a label."""
    return int(np.count_nonzero(~np.isnan(columns.get("group", []))))


def objects_by_tile(scene: Scene, config: Config) -> Iterator[TileObjects]:
    """Segment a scene, and yield the objects of each tile, row by row."""
    calibration = calibrate_scene(scene, config)
    for objects, _ in _segment_tiles(scene, calibration, [], config, keep_pixels=False):
        yield objects


def object_rows(
    scene: Scene,
    config: Config,
    features: list[Feature],
    outlines: bool,
    labels: Labels | None = None,
) -> Iterator[Rows]:
    """Yield a row for each object, a tile at a time.

    The columns are `object`, the centre's `x` and `y`, and the features, or `area` if there are
    none. With labels, there are also `class` and `group`, which are empty for an unlabelled object.
    """
    labeller = _Labeller(scene, labels) if labels else None
    calibration = calibrate_scene(scene, config)

    def describe(segmented: tuple[TileObjects, Patch | None]) -> Rows:
        tile, patch = segmented
        assert patch is not None
        objects = Objects(patch, tile.labels, calibration.grey_cuts)
        rows, cols = (objects.centres[tile.claimed] + (tile.window.top, tile.window.left) + 0.5).T
        x, y = scene.grid.transform * (cols, rows)
        columns: dict[str, Any] = {"object": tile.object_ids, "x": x, "y": y}
        if features:
            table = measure(objects, features, tile.claimed)
            for feature, column in zip(features, table.T, strict=True):
                columns[feature.name] = column
        else:
            columns["area"] = objects.sizes[tile.claimed].astype(np.int32)
        if labeller:
            columns |= labeller.columns(tile)
        return Rows(columns, tile.outlines(scene.grid) if outlines else None)

    segmented = _segment_tiles(scene, calibration, features, config, keep_pixels=True)
    with_objects = ((tile, patch) for tile, patch in segmented if len(tile.claimed))
    yield from stream(describe, with_objects, config.workers)


def _segment_tiles(
    scene: Scene,
    calibration: Calibration,
    features: list[Feature],
    config: Config,
    keep_pixels: bool,
) -> Iterator[tuple[TileObjects, Patch | None]]:
    """Yield each tile's objects, and with `keep_pixels` the pixels to measure them on."""
    segmenter = calibration.segmenter
    # An object that touches the tile may lie almost wholly outside it.
    margin = halo(segmenter, features, Reach()) + segmenter.max_side // 2

    def segment(tile: Window) -> tuple[Window, np.ndarray, Patch | None]:
        patch = Patch.read(scene, tile.pad(margin))
        return tile, segmenter(patch), patch if keep_pixels else None

    tiles = tiles_of(scene.grid.window, config.map.tile_size)
    segmented = track(stream(segment, tiles, config.workers), "Segmenting", len(tiles))
    stitcher = Stitcher()
    for tile, labels, patch in segmented:
        window = tile.pad(margin)
        yield stitcher.claim(labels, window, tile, scene.inside(window)), patch


class _Labeller:
    """Gives each object the class of most of its labelled pixels."""

    def __init__(self, scene: Scene, labels: Labels) -> None:
        self._grid = scene.grid
        self._names = np.array(labels.legend.names, object)
        self._placed = labels.on(scene.grid)
        if not len(self._placed.boxes):
            raise InputError(f"No label falls on {scene.name}. {self._placed.describe_extents()}")
        self._clusters = group_labels(labels, [self._placed]).clusters

    def columns(self, tile: TileObjects) -> dict[str, np.ndarray]:
        """Return `class` and `group` for the tile's objects. An object with a tie has neither."""
        window = tile.window
        pixels = self._placed.pixels(window.intersect(self._grid.window))
        owners = tile.claimed_image()[pixels.rows - window.top, pixels.cols - window.left]
        claimed = owners >= 0
        votes = Votes.tally(owners[claimed], pixels.classes[claimed], pixels.places[claimed])
        winners = votes.winners().take(~votes.tied())

        classes = np.full(len(tile.claimed), None, object)
        classes[winners.objects] = self._names[winners.classes]
        groups = np.full(len(tile.claimed), np.nan)
        if self._clusters is None:
            groups[winners.objects] = winners.places + 1
        else:
            groups[winners.objects] = self._clusters[winners.places] + 1
        return {"class": classes, "group": groups}


def write_rows(scene: Scene, output: Path, tiles: Iterable[Rows]) -> RowCounts:
    """Write the rows of all tiles to one file, whose format follows from its name."""
    from landcover.io.maps.object_files import writing_objects

    objects = 0
    pixels = 0
    labelled = 0
    with writing_objects(output, scene.grid) as write:
        for columns, outlines in tiles:
            write(columns, outlines)
            objects += len(columns["object"])
            pixels += int(columns["area"].sum(dtype=np.int64))
            labelled += count_labelled(columns)
    return RowCounts(objects, pixels, labelled)
