"""`segment`: a scene's objects, as a raster of their numbers or as outlines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from landcover.config import Config
from landcover.core.progress import Timings
from landcover.core.scene import Scene
from landcover.core.summary import Result
from landcover.errors import OutputError
from landcover.io.maps.geotiff import writing_raster
from landcover.io.outputs import check_outputs
from landcover.workflows.object_rows import RowCounts, object_rows, objects_by_tile, write_rows


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation(Result):
    """The counts of the objects that were written."""

    objects: int
    pixels: int
    timings: Timings

    def _figures(self) -> dict[str, Any]:
        return {"objects": self.objects, "pixels": self.pixels, "timings": self.timings}

    def _summary(self) -> Iterator[str]:
        mean_size = self.pixels / self.objects
        yield f"Made {self.objects:,} objects, of {mean_size:.1f} pixels on average."


def segment(scene: Scene, output: Path, config: Config, *, overwrite: bool = False) -> Segmentation:
    """Write a raster of object numbers, or a GeoPackage of their outlines."""
    if output.suffix.lower() not in (".tif", ".tiff", ".gpkg"):
        raise OutputError(f"Cannot write objects to {output}. End its name in .tif or .gpkg.")
    check_outputs([output], scene.files, overwrite)
    timings = Timings()
    with timings.stage("segment"):
        if output.suffix.lower() == ".gpkg":
            counts = write_rows(scene, output, object_rows(scene, config, [], outlines=True))
        else:
            counts = _write_raster(scene, output, config)
    return Segmentation(
        counts.objects, counts.pixels, timings, notes=list(scene.notes), written={"objects": output}
    )


def object_ids(scene: Scene, config: Config) -> np.ndarray:
    """Return the raster of `segment` in memory. Objects count from 1, and 0 is no object."""
    ids = np.zeros(scene.grid.window.shape, np.uint32)
    for tile_objects in objects_by_tile(scene, config):
        ids[tile_objects.tile.within(scene.grid.window)] = tile_objects.ids
    return ids


def _write_raster(scene: Scene, output: Path, config: Config) -> RowCounts:
    objects = 0
    pixels = 0
    with writing_raster(
        output, scene.grid, "uint32", 0, bands=["object"], workers=config.workers
    ) as write:
        for tile_objects in objects_by_tile(scene, config):
            write(tile_objects.tile, tile_objects.ids)
            objects += len(tile_objects.claimed)
            pixels += int(np.count_nonzero(tile_objects.ids))
    return RowCounts(objects, pixels, labelled=0)
