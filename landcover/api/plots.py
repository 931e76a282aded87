"""Pictures of a scene, its objects and a map, in the coordinates of their CRS."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Unpack

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch
from matplotlib.transforms import Affine2D, Transform

from landcover.api.call import AreaLike, Call, MapLike, Options, SceneLike, SceneOptions, is_a
from landcover.core.false_colour import FalseColour
from landcover.core.grid import Grid, Window
from landcover.core.tiles import stream, tiles_of
from landcover.errors import InputError
from landcover.io.maps.reading import open_map
from landcover.io.qgis.styles import rgb
from landcover.report.figures import as_plain

if TYPE_CHECKING:
    from xarray import DataArray

MAX_SIDE = 2000  # a larger raster is thinned to this many pixels
MAX_OUTLINED_PIXELS = 2_000_000


def plot_scene(
    scene: SceneLike, *, ax: Axes | None = None, **options: Unpack[SceneOptions]
) -> Axes:
    """The scene in false colour: near infrared, red and green, so that vegetation is red."""
    with Call(options, SceneOptions) as call:
        opened = call.scene(scene)
        colours = FalseColour.of(opened)

        def paint(tile: Window, step: int) -> np.ndarray:
            pixels = opened.read(tile)
            shown = (pixels.valid & opened.inside(tile))[::step, ::step] * np.uint8(255)
            return np.dstack([*colours.paint(pixels.values[:, ::step, ::step]), shown])

        return _show(opened.grid, paint, ax, colours.title, call.config.workers)


def plot_objects(
    objects: DataArray,
    scene: SceneLike | None = None,
    *,
    ax: Axes | None = None,
    colour: str = "yellow",
) -> Axes:
    """The outlines of the objects from `segment`, or of a slice of them, over `scene` if it is given."""
    from landcover.io.coordinates import upright

    if (
        not is_a(objects, "xarray", "DataArray")
        or np.count_nonzero(np.array(objects.shape) > 1) > 2
    ):
        raise InputError(
            "plot_objects takes the DataArray of object numbers that `segment` returns."
        )
    objects, grid = upright(objects)
    if objects.size > MAX_OUTLINED_PIXELS:
        raise InputError(
            f"The outlines of {objects.size:,} pixels are past the limit of {MAX_OUTLINED_PIXELS:,}, and too fine to "
            "see. Plot a slice, such as objects[:200, :200]."
        )
    ax = _axes(ax) if scene is None else plot_scene(scene, ax=ax)
    ids = np.pad(np.nan_to_num(objects.to_numpy().reshape(grid.window.shape)), 1)
    upright_sides, level_sides = ids[1:-1, 1:] != ids[1:-1, :-1], ids[1:, 1:-1] != ids[:-1, 1:-1]
    lines = []
    for sides, along in ((upright_sides, (0, 1)), (level_sides, (1, 0))):
        starts = np.argwhere(sides)[:, ::-1]
        # One line broken by NaN draws far faster than a line for each side.
        lines.append(
            np.stack([starts, starts + along, np.full(starts.shape, np.nan)], 1).reshape(-1, 2)
        )
    ax.add_collection(
        LineCollection(lines, colors=colour, linewidths=0.5, transform=_to_ground(grid, ax)), False
    )
    return _frame(ax, grid, "Objects")


def plot_map(
    map: MapLike,
    *,
    ax: Axes | None = None,
    legend: bool = True,
    area: AreaLike | None = None,
    **options: Unpack[Options],
) -> Axes:
    """A map in its colours, with a legend of its classes' names."""
    with Call(options) as call:
        opened = open_map(call.map(map), call.area(area))
        classes = opened.info.legend.classes
        palette = np.array(
            [*((*rgb(land.colour)[:3], 255) for land in classes), (0, 0, 0, 0)], np.uint8
        )

        def paint(tile: Window, step: int) -> np.ndarray:
            return palette[opened.read(tile)[::step, ::step]]

        ax = _show(opened.info.grid, paint, ax, "Land cover", call.config.workers)
    if legend:
        swatches = [
            Patch(facecolor=land.colour, edgecolor="#777777", linewidth=0.5) for land in classes
        ]
        names, columns = [as_plain(land.name) for land in classes], math.ceil(len(classes) / 20)
        ax.legend(
            swatches, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, ncols=columns
        )
    return ax


def _show(
    grid: Grid,
    paint: Callable[[Window, int], np.ndarray],
    ax: Axes | None,
    title: str,
    workers: int | None,
) -> Axes:
    """`paint` gives the RGBA of every `step`th pixel of a tile."""
    step = math.ceil(max(grid.window.shape) / MAX_SIDE)
    picture = np.zeros((math.ceil(grid.height / step), math.ceil(grid.width / step), 4), np.uint8)
    tiles = tiles_of(grid.window, step * math.ceil(1024 / step))
    for tile, painted in zip(
        tiles, stream(lambda tile: paint(tile, step), tiles, workers), strict=True
    ):
        picture[tile.top // step :, tile.left // step :][: len(painted), : painted.shape[1]] = (
            painted
        )
    ax, extent = _axes(ax), (0, picture.shape[1] * step, len(picture) * step, 0)
    ax.imshow(
        picture,
        extent=extent,
        origin="upper",
        interpolation="nearest",
        transform=_to_ground(grid, ax),
    )
    return _frame(ax, grid, title)


def _axes(ax: Axes | None) -> Axes:
    return ax or pyplot.subplots(layout="compressed")[1]


def _to_ground(grid: Grid, ax: Axes) -> Transform:
    return Affine2D(np.reshape(tuple(grid.transform), (3, 3))) + ax.transData


def _frame(ax: Axes, grid: Grid, title: str) -> Axes:
    west, south, east, north = grid.bounds
    ax.set(xlim=(west, east), ylim=(south, north), aspect="equal", title=as_plain(title))
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.locator_params(nbins=4)
    ax.tick_params(labelsize="small")
    return ax
