"""Pictures of a scene and its map, gathered from the tiles as they are classified."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from landcover.core.false_colour import FalseColour, shown_bands
from landcover.core.grid import Grid, Window
from landcover.core.legend import Legend
from landcover.core.scene import REFLECTIVE_BANDS, Pixels, Read, Scene
from landcover.core.tiles import tiles_of
from landcover.io.maps.class_map import ClassMap
from landcover.mapping.classify_tile import TileClasses

if TYPE_CHECKING:
    from PIL.Image import Image

_LONGEST_SIDE, _PALETTE_SIZE = 2048, 256
_STRETCH_SAMPLES = 50_000
_PAINTED_ROWS = 16  # at a time, so that they stay in the processor's cache
_NO_DATA_GREY = 240
_MEAN_EARTH_RADIUS = 6_371_009
# JPEG's blur shows most on a small scene, which is enlarged most and has bytes to spare.
_SMALL_SCENE = 1_200_000
_FINE_JPEG, _QUICK_JPEG = (
    {"quality": 92, "subsampling": "4:4:4"},
    {"quality": 80, "subsampling": "4:2:0"},
)


class Picture(NamedTuple):
    title: str
    uri: str
    columns: int
    is_map: bool


def preview_step(grid: Grid) -> int:
    """A preview shows every nth row and column, so that its size has a limit whatever the scene's."""
    return -(-max(grid.height, grid.width) // _LONGEST_SIDE)


class Previews:
    """Classify `watched_scene` and pass its tiles through `watch`, so that nothing is read twice for a picture."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._step = scene, preview_step(scene.grid)
        self._names = shown_bands(
            tuple(band for band in scene.bands if band in REFLECTIVE_BANDS) or scene.bands
        )
        self._bands = [scene.bands.index(name) for name in self._names]
        shape = _shrunk(scene.grid.window, self._step).shape
        self._values = np.zeros((3, *shape), np.float32)
        self._usable = np.zeros(shape, bool)
        self._classes = np.full(shape, -1, np.int8)

    @property
    def watched_scene(self) -> Scene:
        """Not kept, since the cycle would hold the previews in memory until the garbage collector came by."""
        return self._scene.wrap(lambda read: partial(self._read, read))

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
            for kept, band in zip(self._values, self._bands, strict=True):
                kept[place] = pixels.values[band][shown]
            self._usable[place] = pixels.valid[shown]
        return pixels

    def scene_picture(self, title: str = "Scene") -> Picture:
        """A JPEG in false colour, pale grey where there is no data. The bands' names are added to its title."""
        from PIL import Image

        usable = self._usable
        for tile in tiles_of(self._scene.grid.window) if self._scene.area else ():
            shown, place = _shown(tile, tile, self._step)
            usable[place] &= self._scene.inside(tile)[shown]
        painted = np.full((*usable.shape, 4), _NO_DATA_GREY, np.uint8)  # as Pillow stores it
        if count := np.count_nonzero(usable):
            step = max(math.isqrt(count // _STRETCH_SAMPLES), 1)
            samples = self._values[:, ::step, ::step][:, usable[::step, ::step]]
            colours = FalseColour.stretching(
                [0, 1, 2], self._names, samples if samples.size else self._values[:, usable]
            )
            for top in range(0, len(usable), _PAINTED_ROWS):
                rows = slice(top, top + _PAINTED_ROWS)
                for channel, band in enumerate(colours.paint(self._values[:, rows])):
                    painted[rows, :, channel] = band
                painted[rows].view(np.uint32)[~usable[rows]] = _NO_DATA_GREY * 0x01010101
        image = Image.frombuffer("RGBX", usable.shape[::-1], painted, "raw", "RGBX", 0, 1)
        uri = _data_uri(
            image, "jpeg", **(_FINE_JPEG if usable.size <= _SMALL_SCENE else _QUICK_JPEG)
        )
        return Picture(f"{title} ({', '.join(self._names)})", uri, image.width, is_map=False)

    def map_picture(self, legend: Legend) -> Picture:
        return _classes_picture("Map", self._classes, legend)


def map_picture(title: str, class_map: ClassMap) -> Picture:
    """The picture of a finished map."""
    whole, step = class_map.info.grid.window, preview_step(class_map.info.grid)
    classes = np.empty(_shrunk(whole, step).shape, np.int16)
    for tile in tiles_of(whole):
        shown, place = _shown(tile, tile, step)
        classes[place] = class_map.read(tile)[shown]
    return _classes_picture(title, classes, class_map.info.legend)


def _shrunk(window: Window, step: int) -> Window:
    return Window(*(-(-edge // step) for edge in window))


def _shown(part: Window, window: Window, step: int) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """The pixels of `part` that a picture shows: in an array over `window`, and in the picture."""
    place = _shrunk(part, step)
    first = Window(place.top * step, place.left * step, part.bottom, part.right).within(window)
    return tuple(slice(one.start, one.stop, step) for one in first), tuple(
        slice(*ends) for ends in place.ranges
    )


def _classes_picture(title: str, classes: np.ndarray, legend: Legend) -> Picture:
    """A PNG that is transparent where there is no class."""
    from PIL import Image

    colours = bytes(4) + bytes.fromhex("".join(f"{land.colour[1:]}ff" for land in legend.classes))
    if len(legend.classes) < _PALETTE_SIZE:
        image = Image.fromarray(classes.astype(np.uint8) + np.uint8(1))
        image.putpalette(colours, "RGBA")
    else:
        image = Image.fromarray(np.frombuffer(colours, np.uint8).reshape(-1, 4)[classes + 1])
    return Picture(title, _data_uri(image, "png", compress_level=1), image.width, is_map=True)


def _data_uri(image: Image, kind: str, **options: Any) -> str:
    encoded = io.BytesIO()
    image.save(encoded, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getbuffer()).decode('ascii')}"


class Frame(NamedTuple):
    """How a picture of a grid is shown true to the ground."""

    aspect: float  # width over height
    bar_share: float  # of the width
    bar_label: str
    metres: float  # of the width
    step: int  # pixels of the grid to one of the picture

    @classmethod
    def of(cls, grid: Grid) -> Frame:
        """A grid is measured at its middle."""
        transform, unit = grid.transform, grid.crs.units_factor[1] if grid.crs else 1.0
        width = grid.width * math.hypot(transform.a, transform.d) * unit
        height = grid.height * math.hypot(transform.b, transform.e) * unit
        if grid.crs and grid.crs.is_geographic:
            latitude = (grid.bounds[1] + grid.bounds[3]) / 2 * unit
            width, height = (
                width * _MEAN_EARTH_RADIUS * math.cos(latitude),
                height * _MEAN_EARTH_RADIUS,
            )
        else:
            scale = grid.pixel_metres / (math.sqrt(abs(transform.determinant)) * unit)
            width, height = width * scale, height * scale
        bar = round_down(abs(width) / 3)
        label = f"{bar / 1000:,g} km" if bar >= 1000 else f"{bar:g} m"
        return cls(width / height, bar / width, label, width, preview_step(grid))


def round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * next((digit for digit in (5, 2) if digit * power <= value), 1)
