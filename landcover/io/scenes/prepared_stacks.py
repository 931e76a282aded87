"""A stack of several dates or layers from `prepare` or `composite`, read back as a series.

Each date and layer has its own no-data there. Read as one scene, the stack would have a hole
wherever any of them does.
"""

from __future__ import annotations

import json
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from landcover.core.band_names import is_imaged, undated
from landcover.core.grid import Window
from landcover.core.scene import Metadata, Pixels, Scene, Status
from landcover.io.scenes.bands import read_bands
from landcover.io.scenes.reading.chunks import ChunkedRaster, chunk_shape
from landcover.io.scenes.reading.cloud_and_fill import mask_stored_clouds, zero_out
from landcover.io.scenes.sources import Source
from landcover.series.series import Series
from landcover.version import VERSION

_PARTS_TAG = "LANDCOVER_PARTS"


def stack_tags(stack: Scene) -> dict[str, str]:
    """Return the tags of a stack's file: its metadata, and the bands of each date or layer."""
    # The version marks the stack as ours, so that all its bands are read back.
    tags = stack.metadata.tags() | {"LANDCOVER_VERSION": VERSION}
    if not stack.parts:
        return tags
    records = [
        {
            "name": part.name,
            "date": part.date,
            "period": part.period,
            "bands": part.bands,
            "is_layer": part.is_layer,
        }
        for part in stack.parts
    ]
    return tags | {_PARTS_TAG: json.dumps(records)}


def as_series(scene: Scene) -> Series:
    """Split a prepared stack into its dates and layers. Any other scene is a series of one."""
    is_plain = all(is_imaged(band) and undated(band)[1] == 1 for band in scene.bands)
    if is_plain or scene.parts or len(scene.files) != 1:
        return Series((scene,))
    [path] = scene.files
    if path.suffix.lower() not in (".tif", ".tiff"):
        return Series((scene,))
    source = Source(path)
    with source.open() as dataset:
        records = json.loads(dataset.tags().get(_PARTS_TAG, "[]"))
    if not records:
        return Series((scene,))
    return _split(scene, source, records)


def _split(scene: Scene, source: Source, records: list[dict[str, Any]]) -> Series:
    from landcover.io.scenes.aligning import align
    from landcover.series.layers import Layer

    bands = read_bands(source)
    names = [band.description for band in bands]
    recorded = [name for record in records for name in record["bands"]]
    if names != recorded or not set(scene.bands) <= set(names) or bands[0].dtype != "float32":
        return Series((scene,))  # another program has changed it, or `--bands` renames its bands

    grid = bands[0].grid
    shape = chunk_shape(bands[0].block, grid.width, pixel_bytes=4 * len(bands))
    indexes = tuple(band.index for band in bands)
    raster = ChunkedRaster(source, indexes, grid.window, shape, has_mask=False)
    dates = []
    layers = []
    for record in records:
        kept = [name for name in scene.bands if name in record["bands"]]
        if not kept:
            continue
        read = partial(_read_part, raster, [names.index(name) for name in kept])
        plain_names = tuple(undated(name)[0] for name in kept)
        period = tuple(record["period"]) if record.get("period") else None
        metadata = Metadata(date=record["date"], period=period)
        part = align(Scene(record["name"], grid, plain_names, read, metadata), scene.grid)
        if record["is_layer"]:
            layers.append(Layer(part))
        else:
            dates.append(part)
    dates[0] = replace(scene, bands=dates[0].bands, read=dates[0].read)
    return Series(tuple(dates), tuple(layers))


def _read_part(raster: ChunkedRaster, positions: list[int], window: Window) -> Pixels:
    values = np.full((len(positions), *window.shape), np.nan, np.float32)
    on_grid = window.intersect(raster.extent)
    if not on_grid.empty:
        for piece, chunk in raster.pieces(on_grid):
            for band, position in zip(values, positions, strict=True):
                band[piece.within(window)] = chunk.stored[position]

    is_missing = np.isnan(values[0])
    status = is_missing * np.uint8(Status.FILL)
    if is_missing.any():
        mask_stored_clouds(values[0], status)
        zero_out(values, is_missing)
    return Pixels(values, status)
