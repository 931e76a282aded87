"""`prepare`: a masked stack, an empty label layer, and a QGIS project in which to draw labels on them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS

from landcover.core.false_colour import SWIR_BANDS, FalseColour
from landcover.core.grid import Window
from landcover.core.progress import track
from landcover.core.scene import Scene, Status
from landcover.core.summary import Result
from landcover.core.tiles import stream, tiles_of
from landcover.errors import OutputError
from landcover.io.geopackage import GEOMETRY, add_layer, writing_geopackage
from landcover.io.maps.geotiff import writing_raster
from landcover.io.outputs import check_outputs
from landcover.io.qgis import styles
from landcover.io.qgis.project import Layer, write_project
from landcover.report.formats import command_line
from landcover.version import VERSION


@dataclass(frozen=True, eq=False, repr=False)
class Prepared(Result):
    """The paths of the `stack`, the `labels` and the QGIS `project`."""

    stack: Path
    labels: Path
    project: Path
    valid_pixels: int
    filled_pixels: int  # those of them that come from other dates
    labels_kept: bool  # the label file was there already
    bands: tuple[str, ...]

    def _figures(self) -> dict[str, Any]:
        paths = {"stack": str(self.stack), "labels": str(self.labels), "project": str(self.project)}
        return paths | {
            name: getattr(self, name) for name in ("valid_pixels", "filled_pixels", "labels_kept")
        }

    def _summary(self) -> Iterator[str]:
        filled = (
            f", {self.filled_pixels:,} of them filled from another date"
            if self.filled_pixels
            else ""
        )
        yield f"Stack    {self.stack} ({', '.join(self.bands)}; {self.valid_pixels:,} valid pixels{filled})"
        yield f"Labels   {self.labels} ({'kept as it was' if self.labels_kept else 'empty'})"
        yield f"Project  {self.project}"

    def _next_steps(self) -> Iterator[str]:
        output = self.stack.with_name("map.tif")
        yield "Open the project in QGIS, draw polygons in the Labels layer, name their class and save. Then run:"
        yield f"  {command_line('classify', self.stack, '--labels', self.labels, '-o', output, '--qgis')}"


def prepare(
    scene: Scene, folder: Path, *, overwrite: bool = False, workers: int | None = None
) -> Prepared:
    """Fill `folder`. A label file that is already there is never replaced, even with `overwrite`."""
    stack, labels, project = folder / "stack.tif", folder / "labels.gpkg", folder / "project.qgs"
    check_outputs([stack, project], scene.files, overwrite)
    kept = _label_layer(labels) if labels.exists() else None
    colours = FalseColour.of(scene, SWIR_BANDS)
    counts = _write_stack(stack, scene, workers)
    if not kept:
        empty = pa.schema({"class": pa.string(), GEOMETRY: pa.binary()}).empty_table()
        with writing_geopackage(labels) as scratch:
            add_layer(scratch, "labels", empty, "MultiPolygon", scene.grid.crs)
    stretch = styles.composite_style([band + 1 for band in colours.bands], colours.limits.tolist())
    layers = [kept or _label_layer(labels), Layer(colours.title, stack, scene.grid.crs, [stretch])]
    write_project(project, scene.name, scene.grid, layers)
    return Prepared(
        stack, labels, project, *counts, kept is not None, scene.bands, notes=list(scene.notes)
    )


def _write_stack(path: Path, scene: Scene, workers: int | None) -> tuple[int, int]:
    """Returns the numbers of valid and of filled pixels."""

    def masked(tile: Window) -> tuple[Window, np.ndarray, list[int]]:
        pixels, inside = scene.read(tile), scene.inside(tile)
        kinds = pixels.valid, pixels.status == np.uint8(Status.FILLED)
        return tile, pixels.masked(inside), [int(np.count_nonzero(kind & inside)) for kind in kinds]

    # The version marks the stack as ours, so that all its bands are read back.
    tags = scene.metadata.tags() | {"LANDCOVER_VERSION": VERSION}
    tiles, total = tiles_of(scene.grid.window), np.zeros(2, np.int64)
    with writing_raster(
        path, scene.grid, "float32", np.nan, bands=scene.bands, tags=tags, workers=workers
    ) as write:
        for tile, values, count in track(
            stream(masked, tiles, workers), "Writing the stack", len(tiles)
        ):
            write(tile, values)
            total += count
    return int(total[0]), int(total[1])


def _label_layer(path: Path) -> Layer:
    try:
        found = pyogrio.read_info(path, layer=0)
    except (DataLayerError, DataSourceError) as error:
        raise OutputError(
            f"{path} is not a readable GeoPackage, and labels are never replaced. Move it, or choose another folder."
        ) from error
    crs = CRS.from_user_input(found["crs"]) if found["crs"] else None
    # Labels of another make get QGIS's own style, as this one suits only polygons.
    style = styles.drawing_style() if "Polygon" in (found["geometry_type"] or "") else []
    return Layer("Labels", path, crs, style, found["layer_name"], editable=True)
