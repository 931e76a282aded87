"""`features`: a table of a scene's objects and their features, with no model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from landcover.mapping.stitching import TileObjects, stitch
from landcover.model import Calibration
from landcover.training.calibration import calibrate_scene
from landcover.training.labelling import Votes, group_places

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from landcover.io.labels.reading import Labels

Rows = tuple[dict[str, np.ndarray], np.ndarray | None]  # columns, and outlines if they are wanted


@dataclass(frozen=True, eq=False, repr=False)
class Measurement(Result):
    """The counts of a table of features that was written."""

    objects: int
    pixels: int
    features: list[str]
    labelled: int | None  # None without labels
    timings: Timings

    def _figures(self) -> dict[str, Any]:
        counts = {"objects": self.objects, "pixels": self.pixels, "labelled": self.labelled or 0}
        return counts | {"features": self.features, "timings": self.timings}

    def _summary(self) -> Iterator[str]:
        yield f"Measured {len(self.features)} features of {self.objects:,} objects."
        if self.labelled is not None:
            yield f"{self.labelled:,} objects have a label."


def write_features(
    scene: Scene, labels: Labels | None, output: Path, config: Config, *, overwrite: bool = False
) -> Measurement:
    check_outputs([output], [*scene.files, *(labels.files if labels else ())], overwrite)
    features, timings = catalogue(scene.bands), Timings()
    with timings.stage("features"):
        rows = object_rows(scene, config, features, output.suffix.lower() == ".gpkg", labels)
        objects, pixels, labelled = write_rows(scene, output, rows)
    names, messages = [feature.name for feature in features], _messages(scene, labels, labelled)
    return Measurement(
        objects,
        pixels,
        names,
        labelled if labels else None,
        timings,
        written={"table": output},
        **messages,
    )


def feature_table(
    scene: Scene, labels: Labels | None, config: Config, *, outlines: bool
) -> GeoDataFrame:
    """The same table in memory, with its notes and warnings in `attrs`."""
    import geopandas as gpd

    features = catalogue(scene.bands)
    tiles, shapes = zip(*object_rows(scene, config, features, outlines, labels), strict=True)
    columns = {name: np.concatenate([tile.pop(name) for tile in tiles]) for name in list(tiles[0])}
    geometry = (
        np.concatenate(shapes) if outlines else gpd.points_from_xy(columns["x"], columns["y"])
    )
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
            "No label lies on a valid pixel of the scene or study area, so the column class is empty."
        )
    return {"notes": [*scene.notes, *labels.notes], "warnings": warnings}


def _count_labelled(columns: dict[str, np.ndarray]) -> int:
    return int(np.count_nonzero(~np.isnan(columns.get("group", []))))


def objects_by_tile(scene: Scene, config: Config) -> Iterator[TileObjects]:
    calibration = calibrate_scene(scene, config)
    return (owned for owned, _ in _stitched(scene, calibration, [], config, lambda patch: None))


def object_rows(
    scene: Scene,
    config: Config,
    features: list[Feature],
    outlines: bool,
    labels: Labels | None = None,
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
        columns = {
            "object": owned.object_ids,
            "x": x,
            "y": y,
            "area": objects.sizes[owned.claimed].astype(np.int32),
        }
        if features:
            del columns["area"]
            table = measure(objects, features, owned.claimed)
            columns |= {
                feature.name: column for feature, column in zip(features, table.T, strict=True)
            }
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
    margin = halo(segmenter, features, Reach()) + segmenter.max_side // 2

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
        classes, groups = (
            np.full(len(owned.claimed), None, object),
            np.full(len(owned.claimed), np.nan),
        )
        classes[winners.objects] = names[winners.classes]
        groups[winners.objects] = 1 + (
            winners.places if clusters is None else clusters[winners.places]
        )
        return {"class": classes, "group": groups}

    return label


def write_rows(scene: Scene, output: Path, tiles: Iterable[Rows]) -> tuple[int, int, int]:
    """Returns the numbers of objects, of their pixels, and of objects with a label."""
    from landcover.io.maps.object_files import writing_objects

    objects, pixels, labelled = 0, 0, 0
    with writing_objects(output, scene.grid) as write:
        for columns, outlines in tiles:
            write(columns, outlines)
            objects += len(columns["object"])
            pixels += int(columns["area"].sum(dtype=np.int64))
            labelled += _count_labelled(columns)
    return objects, pixels, labelled
