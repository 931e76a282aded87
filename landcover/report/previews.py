"""Pictures of a scene and its map, gathered from the tiles as they are classified."""

from __future__ import annotations

import base64
import io
import math
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from landcover.core.false_colour import FalseColour, shown_bands
from landcover.core.grid import Grid, Window
from landcover.core.legend import Legend
from landcover.core.scene import REFLECTIVE_BANDS, Pixels, Read, Scene
from landcover.core.sinks import MapTile, Sink
from landcover.core.tiles import tiles_of
from landcover.io.maps.class_map import ClassMap
from landcover.report.reducing import ReducedMap, ReducedScene, reduced

if TYPE_CHECKING:
    from PIL.Image import Image

_LONGEST_SIDE = 2048  # pixels
_PALETTE_SIZE = 256
_STRETCH_SAMPLES = 50_000
_PAINTED_ROWS = 16  # at a time, so that they stay in the processor's cache
_NO_DATA_GREY = 240
_MEAN_EARTH_RADIUS = 6_371_009  # metres
# JPEG's blur shows most on a small scene, which is enlarged most and has bytes to spare.
_SMALL_SCENE = 1_200_000  # pixels
_FINE_JPEG = {"quality": 92, "subsampling": "4:4:4"}
_QUICK_JPEG = {"quality": 80, "subsampling": "4:2:0"}


class Picture(NamedTuple):
    """An image for a report."""

    title: str
    uri: str  # a data URI, which holds the image itself
    columns: int
    is_map: bool


def preview_step(grid: Grid, scale: float = 1) -> int:
    """Return n, where a picture is n times smaller than the grid to keep within a limit.

    `scale` multiplies that limit.
    """
    return math.ceil(max(grid.height, grid.width) / (_LONGEST_SIDE * scale))


class Previews(Sink):
    """Gathers the pictures of a scene and of its map, so that nothing is read twice for them.

    The scene's pixels are kept as they are read through `watched_scene`. The map's classes are
    kept as this sink is given its tiles.
    """

    def __init__(self, scene: Scene, step: int | None = None) -> None:
        self._scene = scene
        self._step = step or preview_step(scene.grid)
        reflective = tuple(band for band in scene.bands if band in REFLECTIVE_BANDS)
        self._names = shown_bands(reflective or scene.bands)
        self._bands = [scene.bands.index(name) for name in self._names]
        self._reduced_scene = ReducedScene(scene.grid.window, self._step)
        self._reduced_map = ReducedMap(scene.grid.window, self._step)

    @property
    def watched_scene(self) -> Scene:
        """The scene, with a reader that also keeps the pixels for the picture."""
        # It is not stored: a cycle of references would keep the pictures in memory too long.
        return self._scene.wrap(lambda read: partial(self._read, read))

    def prepare(self, tile: MapTile) -> MapTile:
        return MapTile(tile.window, tile.classes)

    def add(self, tile: MapTile) -> None:
        self._reduced_map.add(tile.window, tile.classes)

    def _read(self, read: Read, window: Window) -> Pixels:
        pixels = read(window)
        bands = [pixels.values[band] for band in self._bands]
        self._reduced_scene.add(window, bands, pixels.valid)
        return pixels

    def scene_picture(self, title: str = "Scene") -> Picture:
        """Return a JPEG in false colour, grey where there is no data. Its title names the bands."""
        from PIL import Image

        usable = self._reduced_scene.counts > 0
        if self._scene.area:
            step = self._step
            picture = reduced(self._scene.grid.window, step)
            for tile in tiles_of(self._scene.grid.window):
                inside = self._scene.inside(tile)
                at_nodes = inside[-tile.top % step :: step, -tile.left % step :: step]
                usable[reduced(tile, step).within(picture)] &= at_nodes
        height, width = usable.shape
        image = Image.frombuffer("RGBX", (width, height), self._paint(usable), "raw", "RGBX", 0, 1)
        options = _FINE_JPEG if height * width <= _SMALL_SCENE else _QUICK_JPEG
        uri = _data_uri(image, "jpeg", **options)
        return Picture(f"{title} ({', '.join(self._names)})", uri, width, is_map=False)

    def _paint(self, usable: np.ndarray) -> np.ndarray:
        """Return the scene's colours as Pillow stores them: uint8 (rows, cols, 4)."""
        values = self._reduced_scene.means
        painted = np.full((*usable.shape, 4), _NO_DATA_GREY, np.uint8)
        count = np.count_nonzero(usable)
        if not count:
            return painted
        step = max(math.isqrt(count // _STRETCH_SAMPLES), 1)
        samples = values[:, ::step, ::step][:, usable[::step, ::step]]
        if not samples.size:
            samples = values[:, usable]
        colours = FalseColour.stretching([0, 1, 2], self._names, samples)
        grey_in_four_bytes = _NO_DATA_GREY * 0x01010101
        for top in range(0, len(usable), _PAINTED_ROWS):
            rows = slice(top, top + _PAINTED_ROWS)
            for channel, band in enumerate(colours.paint(values[:, rows])):
                painted[rows, :, channel] = band
            painted[rows].view(np.uint32)[~usable[rows]] = grey_in_four_bytes
        return painted

    def map_picture(self, legend: Legend) -> Picture:
        """Return a PNG of the tiles that were added."""
        return _classes_picture("Map", self._reduced_map.classes(), legend)


def map_picture(title: str, class_map: ClassMap) -> Picture:
    """Read a finished map, and return a PNG of it."""
    grid = class_map.info.grid
    reduced_map = ReducedMap(grid.window, preview_step(grid), np.int16)
    for tile in tiles_of(grid.window):
        reduced_map.add(tile, class_map.read(tile))
    return _classes_picture(title, reduced_map.classes(), class_map.info.legend)


def _classes_picture(title: str, classes: np.ndarray, legend: Legend) -> Picture:
    """Return a PNG that is transparent where there is no class."""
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
    """The shape and the scale bar that show a picture of a grid true to the ground."""

    aspect: float  # width over height
    bar_share: float  # of the width
    bar_label: str
    metres: float  # of the width
    step: int  # pixels of the grid to one of the picture

    @classmethod
    def of(cls, grid: Grid) -> Frame:
        """Return the frame of a grid, which is measured at its middle."""
        transform = grid.transform
        unit = grid.crs.units_factor[1] if grid.crs else 1.0  # in metres, or in radians
        width = grid.width * math.hypot(transform.a, transform.d) * unit
        height = grid.height * math.hypot(transform.b, transform.e) * unit
        if grid.crs and grid.crs.is_geographic:
            _, south, _, north = grid.bounds
            latitude = (south + north) / 2 * unit
            width = width * _MEAN_EARTH_RADIUS * math.cos(latitude)
            height = height * _MEAN_EARTH_RADIUS
        else:
            scale = grid.pixel_metres / (math.sqrt(abs(transform.determinant)) * unit)
            width *= scale
            height *= scale
        bar = round_down(abs(width) / 3)
        label = f"{bar / 1000:,g} km" if bar >= 1000 else f"{bar:g} m"
        return cls(width / height, bar / width, label, width, preview_step(grid))


def round_down(value: float) -> float:
    """Round a positive value down to 1, 2 or 5 times a power of ten.

    >>> round_down(370)
    200.0
    """
    power = 10.0 ** math.floor(math.log10(value))
    for digit in (5, 2):
        if digit * power <= value:
            return digit * power
    return power
