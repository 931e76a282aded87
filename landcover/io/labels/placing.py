"""Labels laid on a pixel grid: what vector labels and class rasters have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyproj

from landcover.core.grid import Grid, Window
from landcover.errors import Option
from landcover.io.projecting import as_crs, reproject

Bounds = tuple[float, float, float, float]  # west, south, east and north
_LATTICE_STEPS = 33


class LabelPixels(NamedTuple):
    """One entry for each labelled pixel of each place, row by row.

    A place is one labelled polygon, line or point.
    """

    rows: np.ndarray
    cols: np.ndarray
    classes: np.ndarray  # indices into the legend
    places: np.ndarray
    contested: int = 0  # pixels left out because labels of different classes lie there
    disputed: np.ndarray = np.empty(0, np.int64)  # the places that lost those pixels
    # (2, n): an entry, and a further place of the same class that also covers its pixel.
    beneath: np.ndarray = np.empty((2, 0), np.int64)

    def places_at(self, chosen: np.ndarray) -> np.ndarray:
        """Return every place that covers one of the entries where `chosen` is True."""
        entries, further_places = self.beneath
        return np.union1d(self.places[chosen], further_places[chosen[entries]])


@dataclass(frozen=True, eq=False)
class PlacedLabels(ABC):
    """Labels on one grid, whose pixels are read a window at a time."""

    grid: Grid
    crs: pyproj.CRS | None  # that the labels were taken to be in
    bounds: Bounds  # of the labels, in that CRS
    boxes: np.ndarray  # (n, 4) top, left, bottom and right of each place that is on the grid
    off_grid: int  # the number of places that miss the grid
    small: int  # polygons that cover no pixel's centre, and were given the pixel under them

    @abstractmethod
    def pixels(self, window: Window) -> LabelPixels:
        """Return the labelled pixels in `window`. Several threads may call this at once.

        The pixels are the same however the grid is cut into windows.
        """

    def describe_extents(self) -> str:
        """Say where the labels and the grid lie, for a message on labels that miss the grid."""
        labels = _describe(self.bounds, self.crs)
        raster = _describe(self.grid.bounds, as_crs(self.grid.crs))
        text = f"The labels span {labels}; the raster spans {raster}."
        if not self.crs:
            example = Option("labels.crs", "EPSG:32617")
            text += f" If the labels have another CRS, give it as in {example}."
        return text


def lattice(bounds: Bounds) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and y of points all over a box.

    In another CRS they still show the extent of the box, which its four corners would not.
    """
    west, south, east, north = bounds
    x, y = np.meshgrid(
        np.linspace(west, east, _LATTICE_STEPS), np.linspace(south, north, _LATTICE_STEPS)
    )
    return x.ravel(), y.ravel()


def _describe(bounds: Bounds, crs: pyproj.CRS | None) -> str:
    """Give an extent in degrees where possible, so that two extents can be compared."""
    west, south, east, north = bounds
    if crs is None or crs.geodetic_crs is None:
        return f"x {west:.10g} to {east:.10g}, y {south:.10g} to {north:.10g} (no CRS)"
    x, y = reproject(*lattice(bounds), crs, crs.geodetic_crs)
    degrees = f"longitude {x.min():.3f} to {x.max():.3f}, latitude {y.min():.3f} to {y.max():.3f}"
    if crs.is_geographic:
        return degrees
    return f"{degrees} (x {west:.0f} to {east:.0f}, y {south:.0f} to {north:.0f})"
