"""Labels laid on a pixel grid: what vector labels and class rasters have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyproj

from landcover.core.grid import Grid, Window
from landcover.errors import Option
from landcover.io.extents import Bounds, describe_extent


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
        labels = describe_extent(self.bounds, self.crs)
        raster = describe_extent(self.grid.bounds, self.grid.crs)
        text = f"The labels span {labels}; the raster spans {raster}."
        if not self.crs:
            example = Option("labels.crs", "EPSG:32617")
            text += f" If the labels have another CRS, give it as in {example}."
        return text
