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

from landcover.api.call import Call, Options, SceneOptions
from landcover.api.inputs import AreaLike, MapLike, SceneLike, as_area, as_map, is_a
from landcover.core.false_colour import FalseColour
from landcover.core.grid import Grid, Window
from landcover.core.tiles import stream, tiles_of
from landcover.errors import InputError
from landcover.io.maps.background import with_configured_names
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
    """Draw a scene in false colour: near infrared, red and green, so that vegetation is red.

    Parameters
    ----------
    scene : path, list of paths, pystac.Item, DataArray or Dataset
        A product, a stack, band files, an address or a STAC item, or an array.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    **options
        The keywords that all scenes take, such as `area`, `mask` and `config`. See `open_scene`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes, in the coordinates of the CRS.

    Examples
    --------
    >>> import landcover as lc
    >>> ax = lc.plot_scene("sample_scenes/raleigh/stack.tif")
    >>> ax.figure.savefig("scene.png")
    """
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
    """Draw the outlines of objects.

    Parameters
    ----------
    objects : DataArray
        The array that `segment` returns, or a slice of it, of at most two million pixels.
    scene : path, list of paths, DataArray or Dataset, optional
        A scene to draw under the outlines.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    colour : str, default "yellow"
        The colour of the outlines.

    Returns
    -------
    matplotlib.axes.Axes
        The axes, in the coordinates of the CRS.

    Examples
    --------
    >>> import landcover as lc
    >>> scene = lc.open_scene("sample_scenes/raleigh/stack.tif")[:, 100:200, 100:200]
    >>> lc.plot_objects(lc.segment(scene), scene).get_title()
    'Objects'
    """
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
            f"The outlines of {objects.size:,} pixels are past the limit of "
            f"{MAX_OUTLINED_PIXELS:,}, and too fine to see. "
            "Plot a slice, such as objects[:200, :200]."
        )
    ax = _axes(ax) if scene is None else plot_scene(scene, ax=ax)
    ids = np.pad(np.nan_to_num(objects.to_numpy().reshape(grid.window.shape)), 1)
    lines = [
        _pixel_edges(ids[1:-1, 1:] != ids[1:-1, :-1], direction=(0, 1)),
        _pixel_edges(ids[1:, 1:-1] != ids[:-1, 1:-1], direction=(1, 0)),
    ]
    outlines = LineCollection(lines, colors=colour, linewidths=0.5, transform=_to_ground(grid, ax))
    ax.add_collection(outlines, autolim=False)
    return _frame(ax, grid, "Objects")


def _pixel_edges(is_edge: np.ndarray, direction: tuple[int, int]) -> np.ndarray:
    """Give the (x, y) points of a step in `direction` from each pixel corner where `is_edge`.

    They form one line broken by NaN, which is drawn far faster than a line for each step.
    """
    starts = np.argwhere(is_edge)[:, ::-1]
    breaks = np.full(starts.shape, np.nan)
    return np.stack([starts, starts + direction, breaks], axis=1).reshape(-1, 2)


def plot_map(
    map: MapLike,
    *,
    ax: Axes | None = None,
    legend: bool = True,
    area: AreaLike | None = None,
    **options: Unpack[Options],
) -> Axes:
    """Draw a map in its colours.

    Parameters
    ----------
    map : path or DataArray
        A raster of class codes.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.
    legend : bool, default True
        Add a legend with the classes' names.
    area : path, GeoDataFrame or GeoSeries, optional
        The polygons of a study area. All outside them is left out.
    **options
        The keywords that all functions take, such as `config` and `workers`. See `open_scene`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes, in the coordinates of the CRS.

    Examples
    --------
    >>> import landcover as lc
    >>> ax = lc.plot_map("sample_scenes/raleigh/reference.tif")
    >>> len(ax.get_legend().get_texts())
    7
    """
    with Call(options) as call:
        opened = open_map(as_map(map), as_area(area))
        opened = with_configured_names(opened, call.config.legend)
        classes = opened.info.legend.classes
        colours = [(*rgb(land.colour)[:3], 255) for land in classes]
        transparent = (0, 0, 0, 0)  # for no-data
        palette = np.array([*colours, transparent], np.uint8)

        def paint(tile: Window, step: int) -> np.ndarray:
            return palette[opened.read(tile)[::step, ::step]]

        ax = _show(opened.info.grid, paint, ax, "Land cover", call.config.workers)
    if legend:
        swatches = [
            Patch(facecolor=land.colour, edgecolor="#777777", linewidth=0.5) for land in classes
        ]
        names = [as_plain(land.name) for land in classes]
        columns = math.ceil(len(classes) / 20)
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
    """Draw a raster by tiles. `paint(tile, step)` gives the RGBA of every `step`th pixel."""
    step = math.ceil(max(grid.window.shape) / MAX_SIDE)
    picture = np.zeros((math.ceil(grid.height / step), math.ceil(grid.width / step), 4), np.uint8)
    tiles = tiles_of(grid.window, step * math.ceil(1024 / step))
    painted_tiles = stream(lambda tile: paint(tile, step), tiles, workers)
    for tile, painted in zip(tiles, painted_tiles, strict=True):
        top = tile.top // step
        left = tile.left // step
        rows, cols, _ = painted.shape
        picture[top : top + rows, left : left + cols] = painted
    ax = _axes(ax)
    ax.imshow(
        picture,
        extent=(0, picture.shape[1] * step, picture.shape[0] * step, 0),
        origin="upper",
        interpolation="nearest",
        transform=_to_ground(grid, ax),
    )
    return _frame(ax, grid, title)


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        _, ax = pyplot.subplots(layout="compressed")
    return ax


def _to_ground(grid: Grid, ax: Axes) -> Transform:
    return Affine2D(np.reshape(tuple(grid.transform), (3, 3))) + ax.transData


def _frame(ax: Axes, grid: Grid, title: str) -> Axes:
    west, south, east, north = grid.bounds
    ax.set(xlim=(west, east), ylim=(south, north), aspect="equal", title=as_plain(title))
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.locator_params(nbins=4)
    ax.tick_params(labelsize="small")
    return ax
