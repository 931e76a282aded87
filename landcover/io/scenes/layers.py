"""Opening a layer, such as a DEM or a mask: one raster of one band, or its tiles."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from landcover.core.band_names import is_imaged, undated
from landcover.core.grid import Window
from landcover.core.scene import Metadata, Pixels, Read, Scene
from landcover.errors import InputError, Option
from landcover.io.scenes.aligning import align, window_around
from landcover.io.scenes.band_labels import band_called
from landcover.io.scenes.bands import Band, read_bands
from landcover.io.scenes.discovery.files import RASTER_ENDINGS, expand_patterns
from landcover.io.scenes.elevation import as_elevation
from landcover.io.scenes.reading.scenes import open_bands
from landcover.io.scenes.sources import Source, list_folder

_MAX_TILES = 5000
_TILE_ENDINGS = (*RASTER_ENDINGS, ".hgt", ".hgt.zip", ".dem", ".dt1", ".dt2", ".flt")


def open_layer(raster: Path | Source, name: str) -> Scene:
    """Open a raster of one band as a scene whose band is `name`. A 0 in it is a value."""
    source = raster if isinstance(raster, Source) else Source(raster)
    bands = read_bands(source)
    if not bands:
        raise InputError(f"{source} holds several rasters. Extract one with gdal_translate.")
    return layer_of(bands, name)


def layer_of(all_bands: list[Band], name: str) -> Scene:
    """Open the only band of a raster or an array, besides any alpha, under the name `name`."""
    source = all_bands[0].source
    bands = [band for band in all_bands if not band.is_alpha]
    if len(bands) != 1:
        raise InputError(
            f"{source} has {len(bands)} bands, and one is wanted. "
            "Extract it with gdal_translate -b."
        )
    scene = open_bands(source.name, {name: replace(bands[0], blank=None)})
    return replace(scene, metadata=Metadata(units=bands[0].unit or None))


def open_extra(name: str, layer: Path | Scene) -> Scene:
    """Open what `--extra NAME=LAYER` gives, on its own grid, as a scene of one band.

    A path may name a raster, a folder of tiles, or a pattern that matches tiles.
    """
    name = "elevation" if band_called(name) == "elevation" else name.lower()
    _, date_number = undated(name)
    if not re.fullmatch(r"[^\W\d]\w*", name) or is_imaged(name) or date_number > 1:
        raise InputError(
            f"{name!r} cannot name a layer. In {Option('extra')}, give a word such as elevation "
            "or rainfall, which is not the name of a band."
        )
    if isinstance(layer, Scene):
        tiles = [replace(layer, bands=(name,))]
    else:
        tiles = [open_layer(path, name) for path in _tile_paths(layer)]
    if name == "elevation":
        tiles = [as_elevation(tile) for tile in tiles]
    if len(tiles) == 1:
        return tiles[0]
    return _mosaic(layer.name, tiles)


def _tile_paths(layer: Path) -> list[Path]:
    if not layer.is_dir():
        paths = expand_patterns([layer])
        if len(paths) == 1:
            return paths
    elif (layer / "hdr.adf").exists():  # an Esri grid, which is one raster
        return [layer]
    else:
        paths = [source.path for source in list_folder(layer)]
    tiles = [path for path in paths if path.name.lower().endswith(_TILE_ENDINGS)]
    if not tiles:
        raise InputError(f"{layer} holds no raster. Give the layer's file, or its tiles' folder.")
    if len(tiles) > _MAX_TILES:
        raise InputError(
            f"{layer} holds {len(tiles):,} tiles, and the limit is {_MAX_TILES:,}. "
            "Give those that cover the scene, or join them with gdalbuildvrt."
        )
    return tiles


def _mosaic(name: str, tiles: Sequence[Scene]) -> Scene:
    """Join tiles on the pixels of the first, so that resampling later leaves no seam."""
    first = tiles[0]
    tile_at: dict[Window, Scene] = {}
    for tile in tiles:
        if bool(tile.grid.crs) != bool(first.grid.crs):
            raise InputError(f"Only one of {first.name} and {tile.name} has a CRS. Assign it.")
        place = window_around(tile.grid, first.grid)
        if place in tile_at:
            raise InputError(
                f"{tile_at[place].name} and {tile.name} cover the same area, so they are not "
                f"tiles of one layer. In {Option('extra')}, give one file, or a pattern that "
                "matches only the layer's tiles."
            )
        tile_at[place] = tile

    extent = Window.around_windows(tile_at)
    pieces = tuple(
        (place.shift(-extent.top, -extent.left), align(tile, first.grid[place]).read)
        for place, tile in tile_at.items()
    )
    return Scene(
        name,
        first.grid[extent],
        first.bands,
        partial(_read_mosaic, pieces),
        first.metadata,
        files=tuple(file for tile in tiles for file in tile.files),
        notes=tuple(dict.fromkeys(note for tile in tiles for note in tile.notes)),
    )


def _read_mosaic(pieces: Sequence[tuple[Window, Read]], window: Window) -> Pixels:
    """Where tiles overlap, the first one with a value gives it."""
    mosaic = Pixels.blank(1, window)
    for place, read in reversed(pieces):
        part = window.intersect(place)
        if part.empty:
            continue
        pixels = read(part.shift(-place.top, -place.left))
        rows, cols = part.within(window)
        np.copyto(mosaic.values[:, rows, cols], pixels.values, where=pixels.valid)
        np.copyto(mosaic.status[rows, cols], pixels.status, where=pixels.valid)
    return mosaic
