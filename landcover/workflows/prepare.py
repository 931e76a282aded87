"""`prepare`: a masked stack, an empty label layer, and a QGIS project to draw labels in."""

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
from landcover.io.scenes.prepared_stacks import stack_tags
from landcover.report.formats import command_line
from landcover.series.coverage import Coverage
from landcover.series.series import Series
from landcover.series.stacking import seen_by_band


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
        return {
            "stack": str(self.stack),
            "labels": str(self.labels),
            "project": str(self.project),
            "valid_pixels": self.valid_pixels,
            "filled_pixels": self.filled_pixels,
            "labels_kept": self.labels_kept,
        }

    def _summary(self) -> Iterator[str]:
        pixels = f"{self.valid_pixels:,} valid pixels"
        if self.filled_pixels:
            pixels += f", {self.filled_pixels:,} of them filled from another date"
        yield f"Stack    {self.stack} ({', '.join(self.bands)}; {pixels})"
        yield f"Labels   {self.labels} ({'kept as it was' if self.labels_kept else 'empty'})"
        yield f"Project  {self.project}"

    def _next_steps(self) -> Iterator[str]:
        output = self.stack.with_name("map.tif")
        words = ("classify", self.stack, "--labels", self.labels, "-o", output, "--qgis")
        yield (
            "Open the project in QGIS, draw polygons in the Labels layer, name their class and "
            "save. Then run:"
        )
        yield f"  {command_line(*words)}"


def prepare(
    series: Series, folder: Path, *, overwrite: bool = False, workers: int | None = None
) -> Prepared:
    """Write the three files into `folder`. A label file that is there is never replaced."""
    scene = series.measured()
    stack = folder / "stack.tif"
    labels = folder / "labels.gpkg"
    project = folder / "project.qgs"
    check_outputs([stack, project], scene.files, overwrite)
    kept_labels = _label_layer(labels) if labels.exists() else None
    colours = FalseColour.of(series.scenes[0], SWIR_BANDS)  # the first date's bands come first

    coverage, filled_pixels = _write_stack(stack, scene, workers)
    if not kept_labels:
        empty = pa.schema({"class": pa.string(), GEOMETRY: pa.binary()}).empty_table()
        with writing_geopackage(labels) as scratch:
            add_layer(scratch, "labels", empty, "MultiPolygon", scene.grid.crs)
    stretch = styles.composite_style([band + 1 for band in colours.bands], colours.limits.tolist())
    layers = [
        kept_labels or _label_layer(labels),
        Layer(colours.title, stack, scene.grid.crs, [stretch]),
    ]
    write_project(project, scene.name, scene.grid, layers)
    return Prepared(
        stack,
        labels,
        project,
        valid_pixels=coverage.valid_pixels,
        filled_pixels=filled_pixels,
        labels_kept=kept_labels is not None,
        bands=scene.bands,
        notes=[*scene.notes, *coverage.notes("Its bands are no-data there.")],
    )


def _write_stack(path: Path, scene: Scene, workers: int | None) -> tuple[Coverage, int]:
    """Write the stack, and return its coverage and the number of filled pixels."""

    def read_tile(tile: Window) -> tuple[Window, np.ndarray, np.ndarray, int]:
        pixels = scene.read(tile)
        inside = scene.inside(tile)
        valid = pixels.valid & inside
        values = pixels.masked(inside)
        if scene.parts and pixels.seen is not None:
            np.copyto(values, np.float32(np.nan), where=valid & ~seen_by_band(scene, pixels.seen))
        filled = np.count_nonzero((pixels.status == np.uint8(Status.FILLED)) & inside)
        return tile, values, Coverage.count(scene, pixels.seen, valid), int(filled)

    tags = stack_tags(scene)
    tiles = tiles_of(scene.grid.window)
    coverage = Coverage(scene)
    filled_pixels = 0
    with writing_raster(
        path, scene.grid, "float32", np.nan, bands=scene.bands, tags=tags, workers=workers
    ) as write:
        read_tiles = track(stream(read_tile, tiles, workers), "Writing the stack", len(tiles))
        for tile, values, tile_coverage, filled in read_tiles:
            write(tile, values)
            coverage.add(tile_coverage)
            filled_pixels += filled
    return coverage, filled_pixels


def _label_layer(path: Path) -> Layer:
    try:
        info = pyogrio.read_info(path, layer=0)
    except (DataLayerError, DataSourceError) as error:
        raise OutputError(
            f"{path} is not a readable GeoPackage, and labels are never replaced. "
            "Move it, or choose another folder."
        ) from error
    crs = CRS.from_user_input(info["crs"]) if info["crs"] else None
    # Our style suits only polygons. Other labels get the style that QGIS gives them.
    has_polygons = "Polygon" in (info["geometry_type"] or "")
    style = styles.drawing_style() if has_polygons else []
    return Layer("Labels", path, crs, style, info["layer_name"], editable=True)
