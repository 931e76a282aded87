"""Small pictures of a scene and its map, gathered from the tiles as they are classified."""

from __future__ import annotations

import base64
import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import MemoryFile

from landcover.core.false_colour import FalseColour
from landcover.core.grid import Grid, Window
from landcover.core.legend import Legend
from landcover.core.scene import REFLECTIVE_BANDS, Pixels, Read, Scene
from landcover.core.tiles import tiles_of
from landcover.io.maps.class_map import ClassMap
from landcover.mapping.classify_tile import TileClasses

_LONGEST_SIDE, _PALETTE_SIZE = 720, 256


def preview_step(grid: Grid) -> int:
    """A preview shows every nth row and column, so that its size has a limit whatever the scene's."""
    return -(-max(grid.height, grid.width) // _LONGEST_SIDE)


class Previews:
    """Classify `watched_scene` and pass its tiles through `watch`, so that nothing is read twice for a picture."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._step = scene, preview_step(scene.grid)
        self._bands = tuple(band for band in scene.bands if band in REFLECTIVE_BANDS)
        shape = _shrunk(scene.grid.window, self._step).shape
        self._values = np.zeros((len(self._bands), *shape), np.float32)
        self._classes = np.full(shape, -1, np.int8)
        self.watched_scene = scene.wrap(lambda read: partial(self._read, read))

    def watch(self, tiles: Iterable[TileClasses]) -> Iterator[TileClasses]:
        """Pass the tiles on, keeping the pixels that the map's picture shows."""
        for done in tiles:
            shown, place = _shown(done.tile, done.tile, self._step)
            self._classes[place] = done.classes[shown]
            yield done

    def _read(self, read: Read, window: Window) -> Pixels:
        pixels = read(window)
        if not (part := window.intersect(self._scene.grid.window)).empty:
            shown, place = _shown(part, window, self._step)
            self._values[:, *place] = pixels.values[: len(self._bands), *shown]
        return pixels

    def scene_picture(self) -> tuple[str, bytes]:
        """A title that names the bands, and a PNG in false colour that is transparent where there is no data."""
        blank = ~self._values.any(0)
        for tile in tiles_of(self._scene.grid.window) if self._scene.area else ():
            shown, place = _shown(tile, tile, self._step)
            blank[place] |= ~self._scene.inside(tile)[shown]
        if blank.all():
            return "Scene", _png(np.zeros((3, *blank.shape), np.uint8))

        def read(window: Window) -> Pixels:
            rows, cols = (slice(*ends) for ends in window.ranges)
            return Pixels(self._values[:, rows, cols], blank[rows, cols].view(np.uint8))

        grid = Grid(
            len(blank), blank.shape[1], self._scene.grid.transform * Affine.scale(self._step), self._scene.grid.crs
        )
        colours = FalseColour.of(replace(self._scene, grid=grid, bands=self._bands, read=read, area=None))
        return colours.title, _png(colours.paint(self._values) * ~blank)

    def map_picture(self, legend: Legend) -> bytes:
        return _classes_png(self._classes, legend)


def map_picture(class_map: ClassMap) -> bytes:
    """The picture of a finished map."""
    whole, step = class_map.info.grid.window, preview_step(class_map.info.grid)
    classes = np.empty(_shrunk(whole, step).shape, np.int16)
    for tile in tiles_of(whole):
        shown, place = _shown(tile, tile, step)
        classes[place] = class_map.read(tile)[shown]
    return _classes_png(classes, class_map.info.legend)


def _shrunk(window: Window, step: int) -> Window:
    return Window(*(-(-edge // step) for edge in window))


def _shown(part: Window, window: Window, step: int) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """The pixels of `part` that a picture shows: in an array over `window`, and in the picture."""
    place = _shrunk(part, step)
    first = Window(place.top * step, place.left * step, part.bottom, part.right).within(window)
    return tuple(slice(one.start, one.stop, step) for one in first), tuple(slice(*ends) for ends in place.ranges)


def _classes_png(classes: np.ndarray, legend: Legend) -> bytes:
    """A PNG that is transparent where there is no class."""
    colours = [(0, 0, 0, 0), *(tuple(bytes.fromhex(f"{land.colour[1:]}ff")) for land in legend.classes)]
    if len(colours) > _PALETTE_SIZE:
        return _png(np.array(colours, np.uint8).T[:3, classes + 1])
    return _png((classes + 1).astype(np.uint8)[None], dict(enumerate(colours)))


def _png(bands: np.ndarray, palette: dict[int, tuple[int, ...]] | None = None) -> bytes:
    count, height, width = bands.shape
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning), MemoryFile() as memory:
        with memory.open("PNG", width, height, count, dtype="uint8", nodata=0, zlevel=1) as picture:
            picture.write(bands)
            if palette:
                picture.write_colormap(1, palette)
        return memory.read()


def embed_png(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode('ascii')}"


_MEAN_EARTH_RADIUS = 6_371_009


class Frame(NamedTuple):
    """How a picture of a grid is shown true to the ground."""

    aspect: float  # width over height
    bar_share: float  # of the width
    bar_label: str

    @classmethod
    def of(cls, grid: Grid) -> Frame:
        """A grid is measured at its middle."""
        transform, unit = grid.transform, grid.crs.units_factor[1] if grid.crs else 1.0
        width = grid.width * math.hypot(transform.a, transform.d) * unit
        height = grid.height * math.hypot(transform.b, transform.e) * unit
        if grid.crs and grid.crs.is_geographic:
            latitude = (grid.bounds[1] + grid.bounds[3]) / 2 * unit
            width, height = width * _MEAN_EARTH_RADIUS * math.cos(latitude), height * _MEAN_EARTH_RADIUS
        else:
            scale = grid.pixel_metres / (math.sqrt(abs(transform.determinant)) * unit)
            width, height = width * scale, height * scale
        bar = round_down(abs(width) / 3)
        return cls(width / height, bar / width, f"{bar / 1000:,g} km" if bar >= 1000 else f"{bar:g} m")


def round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * next((digit for digit in (5, 2) if digit * power <= value), 1)
