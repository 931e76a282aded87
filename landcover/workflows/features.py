"""`features`: a table of a scene's objects and their features, with no model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.patch import Patch
from landcover.core.progress import Timings, track
from landcover.core.scene import Scene
from landcover.core.summary import Result
from landcover.core.tiles import stream, tiles_of
from landcover.errors import InputError
from landcover.features import Feature, Objects, catalogue, measure
from landcover.io.outputs import check_outputs
from landcover.mapping.halo import Reach, halo
from landcover.mapping.stitching import Stitcher, TileObjects
from landcover.model import Calibration
from landcover.training.calibration import calibrate_scene
from landcover.training.labelling import Votes, group_labels

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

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


@dataclass(frozen=True, eq=False, repr=False)
class Measurement(Result):
    """The counts of a table of features that was written."""

    objects: int
    pixels: int
    features: list[str]
    labelled: int | None  # None without labels
    timings: Timings

    def _figures(self) -> dict[str, Any]:
        return {
            "objects": self.objects,
            "pixels": self.pixels,
            "labelled": self.labelled or 0,
            "features": self.features,
            "timings": self.timings,
        }

    def _summary(self) -> Iterator[str]:
        yield f"Measured {len(self.features)} features of {self.objects:,} objects."
        if self.labelled is not None:
            yield f"{self.labelled:,} objects have a label."


def write_features(
    scene: Scene, labels: Labels | None, output: Path, config: Config, *, overwrite: bool = False
) -> Measurement:
    """Segment a scene, and write every feature of every object to a GeoPackage, Parquet or CSV."""
    label_files = labels.files if labels else ()
    check_outputs([output], [*scene.files, *label_files], overwrite)
    features = catalogue(scene.bands)
    outlines = output.suffix.lower() == ".gpkg"
    timings = Timings()
    with timings.stage("features"):
        counts = write_rows(scene, output, object_rows(scene, config, features, outlines, labels))
    return Measurement(
        objects=counts.objects,
        pixels=counts.pixels,
        features=[feature.name for feature in features],
        labelled=counts.labelled if labels else None,
        timings=timings,
        written={"table": output},
        **_messages(scene, labels, counts.labelled),
    )


def feature_table(
    scene: Scene, labels: Labels | None, config: Config, *, outlines: bool
) -> GeoDataFrame:
    """Return the table of `write_features` in memory, with its notes and warnings in `attrs`.

    Each object's geometry is its outline, or without `outlines` its centre.
    """
    import geopandas as gpd

    features = catalogue(scene.bands)
    tiles = list(object_rows(scene, config, features, outlines, labels))
    columns = {}
    for name in list(tiles[0].columns):
        # Popping frees the parts of each column as soon as they are joined.
        columns[name] = np.concatenate([tile.columns.pop(name) for tile in tiles])
    if outlines:
        geometry = np.concatenate([tile.outlines for tile in tiles])
    else:
        geometry = gpd.points_from_xy(columns["x"], columns["y"])
    table = gpd.GeoDataFrame(columns | {"geometry": geometry}, crs=scene.grid.crs, copy=False)
    families = {feature.name: feature.family for feature in features}
    table.attrs = {"features": families, **_messages(scene, labels, _count_labelled(columns))}
    return table


def _messages(scene: Scene, labels: Labels | None, labelled: int) -> dict[str, list[str]]:
    if not labels:
        return {"notes": list(scene.notes), "warnings": []}
    warnings = list(labels.warnings)
    if not labelled:
        warnings.append(
            "No label lies on a valid pixel of the scene or study area, "
            "so the column class is empty."
        )
    return {"notes": [*scene.notes, *labels.notes], "warnings": warnings}


def _count_labelled(columns: dict[str, np.ndarray]) -> int:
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
            labelled += _count_labelled(columns)
    return RowCounts(objects, pixels, labelled)
