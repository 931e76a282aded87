"""Small pictures of a scene and its map, gathered from the tiles as they are classified."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import MemoryFile

from landcover.core.false_colour import FalseColour
from landcover.core.grid import Grid, Window
from landcover.core.legend import Legend
from landcover.core.scene import REFLECTIVE_BANDS, Pixels, Read, Scene
from landcover.mapping.classify_tile import TileClasses

_LONGEST_SIDE = 720


def preview_step(grid: Grid) -> int:
    """A preview shows every nth row and column, so that its size has a limit whatever the scene's."""
    return -(-max(grid.height, grid.width) // _LONGEST_SIDE)


class Previews:
    """Classify `watched_scene` and pass its tiles through `watch`, so that nothing is read twice for a picture."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._step = scene, preview_step(scene.grid)
        self._bands = tuple(band for band in scene.bands if band in REFLECTIVE_BANDS)
        shape = self._shrunk(scene.grid.window).shape
        self._values = np.zeros((len(self._bands), *shape), np.float32)
        self._classes = np.full(shape, -1, np.int8)
        self._inside = np.zeros(shape, bool)
        self.watched_scene = scene.wrap(lambda read: partial(self._read, read))

    def watch(self, tiles: Iterable[TileClasses]) -> Iterator[TileClasses]:
        """Pass the tiles on, keeping the pixels that the map's picture shows."""
        for done in tiles:
            shown, place = self._shown(done.tile, done.tile)
            self._classes[place], self._inside[place] = done.classes[shown], self._scene.inside(done.tile)[shown]
            yield done

    def _read(self, read: Read, window: Window) -> Pixels:
        pixels = read(window)
        if not (part := window.intersect(self._scene.grid.window)).empty:
            shown, place = self._shown(part, window)
            self._values[:, *place] = pixels.values[: len(self._bands), *shown]
        return pixels

    def _shown(self, part: Window, window: Window) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
        """The pixels of `part` that a picture shows: in an array over `window`, and in the picture."""
        place, step = self._shrunk(part), self._step
        first = Window(place.top * step, place.left * step, part.bottom, part.right).within(window)
        return tuple(slice(one.start, one.stop, step) for one in first), tuple(slice(*ends) for ends in place.ranges)

    def scene_picture(self) -> tuple[str, bytes]:
        """A title that names the bands, and a PNG in false colour that is transparent where there is no data."""
        blank = ~(self._values.any(0) & self._inside)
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
        """A PNG that is transparent where there is no class."""
        palette = {index: tuple(bytes.fromhex(land.colour[1:])) for index, land in enumerate(legend.classes, 1)}
        return _png((self._classes + 1).view(np.uint8)[None], {0: (0, 0, 0, 0)} | palette)

    def _shrunk(self, window: Window) -> Window:
        return Window(*(-(-edge // self._step) for edge in window))


def _png(bands: np.ndarray, palette: dict[int, tuple[int, ...]] | None = None) -> bytes:
    count, height, width = bands.shape
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning), MemoryFile() as memory:
        with memory.open("PNG", width, height, count, dtype="uint8", nodata=0, zlevel=1) as picture:
            picture.write(bands)
            if palette:
                picture.write_colormap(1, palette)
        return memory.read()
