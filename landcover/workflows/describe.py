"""A scene's objects and their features, with no model: the work of `segment` and `features`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.patch import Patch
from landcover.core.progress import Timings, track
from landcover.core.scene import Scene
from landcover.core.tiles import stream, tiles_of
from landcover.errors import InputError, OutputError
from landcover.features import Feature, Objects, catalogue, measure
from landcover.mapping.halo import halo
from landcover.mapping.stitching import TileObjects, stitch
from landcover.model import Calibration
from landcover.training.calibration import calibrate_scene
from landcover.training.labelling import Votes, group_places

if TYPE_CHECKING:
    from landcover.io.labels.reading import Labels

Rows = tuple[dict[str, np.ndarray], np.ndarray | None]  # columns, and outlines if they are wanted
RASTER_ENDINGS = (".tif", ".tiff")


class Described(NamedTuple):
    objects: int
    pixels: int
    features: list[str]
    timings: Timings
    labelled: int = 0

    def to_json(self) -> dict[str, Any]:
        return {
            key: value for key, value in self._asdict().items() if self.features or key not in ("features", "labelled")
        }


def segment(scene: Scene, output: Path, config: Config) -> Described:
    """Write a raster of object ids, or a GeoPackage of their outlines."""
    if output.suffix.lower() == ".gpkg":
        return _write_rows(scene, output, object_rows(scene, config, [], outlines=True), [])
    if output.suffix.lower() not in RASTER_ENDINGS:
        raise OutputError(f"Cannot write objects to {output}. End its name in .tif or .gpkg.")
    from landcover.io.maps.class_map import writing_raster

    timings, objects, pixels = Timings(), 0, 0
    with (
        timings.stage("segment"),
        writing_raster(output, scene.grid, "uint32", 0, bands=["object"], workers=config.workers) as write,
    ):
        for owned in object_shares(scene, config):
            write(owned.tile, owned.ids)
            objects, pixels = objects + len(owned.claimed), pixels + int(np.count_nonzero(owned.ids))
    return Described(objects, pixels, [], timings)


def write_features(scene: Scene, output: Path, config: Config, labels: Labels | None = None) -> Described:
    features = catalogue(scene.bands)
    rows = object_rows(scene, config, features, output.suffix.lower() == ".gpkg", labels)
    return _write_rows(scene, output, rows, [feature.name for feature in features])


def object_shares(scene: Scene, config: Config) -> Iterator[TileObjects]:
    calibration = calibrate_scene(scene, config)
    return (owned for owned, _ in _stitched(scene, calibration, [], config, lambda patch: None))


def object_rows(
    scene: Scene, config: Config, features: list[Feature], outlines: bool, labels: Labels | None = None
) -> Iterator[Rows]:
    """Each tile's objects: `object`, the centre's `x` and `y`, then the features (or `area` alone, if there are none).

    With labels, also `class` and `group`, which are empty for an object that no label touches.
    """
    label_columns = _labeller(scene, labels) if labels else lambda owned: {}
    calibration = calibrate_scene(scene, config)

    def describe(item: tuple[TileObjects, Patch]) -> Rows:
        owned, patch = item
        objects = Objects(patch, owned.labels, calibration.grey_cuts)
        rows, cols = (objects.centres[owned.claimed] + owned.window[:2] + 0.5).T
        x, y = scene.grid.transform * (cols, rows)
        columns = {"object": owned.object_ids, "x": x, "y": y, "area": objects.sizes[owned.claimed].astype(np.int32)}
        if features:
            del columns["area"]
            table = measure(objects, features, owned.claimed)
            columns |= {feature.name: column for feature, column in zip(features, table.T, strict=True)}
        return columns | label_columns(owned), owned.outlines(scene.grid) if outlines else None

    stitched = _stitched(scene, calibration, features, config, lambda patch: patch)
    yield from stream(describe, (item for item in stitched if len(item[0].claimed)), config.workers)


def _stitched(
    scene: Scene,
    calibration: Calibration,
    features: list[Feature],
    config: Config,
    keep: Callable[[Patch], Any],
) -> Iterator[tuple[TileObjects, Any]]:
    segmenter = calibration.segmenter
    # An object that touches the tile may lie almost wholly outside it.
    margin = halo(segmenter, features) + segmenter.max_side // 2

    def cut(tile: Window) -> tuple[Window, Window, np.ndarray, Any]:
        patch = Patch.read(scene, tile.pad(margin))
        return tile, tile.pad(margin), segmenter(patch), keep(patch)

    tiles = tiles_of(scene.grid.window, config.map.tile_size)
    return stitch(scene, track(stream(cut, tiles, config.workers), "Segmenting", len(tiles)))


def _labeller(scene: Scene, labels: Labels) -> Callable[[TileObjects], dict[str, np.ndarray]]:
    placed, names = labels.on(scene.grid), np.array(labels.legend.names, object)
    if not len(placed.boxes):
        raise InputError(f"No label falls on {scene.name}. {placed.describe_extents()}")
    clusters = group_places(labels, [placed])[0]

    def label(owned: TileObjects) -> dict[str, np.ndarray]:
        pixels = placed.pixels(owned.window.intersect(scene.grid.window))
        owners = owned.own_labels()[pixels.rows - owned.window.top, pixels.cols - owned.window.left]
        own = owners >= 0
        votes = Votes.tally(owners[own], pixels.classes[own], pixels.places[own])
        winners = votes.winners().take(~votes.tied())
        classes, groups = np.full(len(owned.claimed), None, object), np.full(len(owned.claimed), np.nan)
        classes[winners.objects] = names[winners.classes]
        groups[winners.objects] = 1 + (winners.places if clusters is None else clusters[winners.places])
        return {"class": classes, "group": groups}

    return label


def _write_rows(scene: Scene, output: Path, tiles: Iterable[Rows], features: list[str]) -> Described:
    from landcover.io.maps.object_files import writing_objects

    timings, objects, pixels, labelled = Timings(), 0, 0, 0
    with timings.stage("features" if features else "segment"), writing_objects(output, scene.grid) as write:
        for columns, outlines in tiles:
            write(columns, outlines)
            objects, pixels = objects + len(columns["object"]), pixels + int(columns["area"].sum(dtype=np.int64))
            labelled += int(np.count_nonzero(~np.isnan(columns.get("group", []))))
    return Described(objects, pixels, features, timings, labelled)
