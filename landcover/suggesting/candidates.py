"""A bounded random sample of a map's pixels, taken while its tiles stream past.

Each pixel has a random priority that depends only on its position and the seed. The sample holds
the pixels of lowest priority in each mapped class. So it reaches rare classes, and it is the same
for any size and order of tiles.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from landcover.core.grid import Grid
from landcover.core.places import trained_on
from landcover.core.sinks import Sink
from landcover.mapping.classified_tile import ACROSS_GAP, ClassifiedTile
from landcover.model import Model

PIXELS_PER_CLASS = 2000
_MAX_LABELLED = 2000
_LAST_PRIORITY = np.iinfo(np.uint32).max


class MapPixels(NamedTuple):
    """Some pixels of a map. Each array has a row for each of them."""

    rows: np.ndarray
    cols: np.ndarray
    classes: np.ndarray  # as mapped
    probabilities: np.ndarray  # (pixels, classes)
    familiarity: np.ndarray
    spectra: np.ndarray  # (pixels, bands): the band means of its object
    contrasts: np.ndarray  # (pixels, bands): the mean squared difference from the pixels around it

    def take(self, chosen: np.ndarray) -> MapPixels:
        """Return the pixels that a mask or an array of indices selects."""
        return MapPixels(*(column[chosen] for column in self))

    @classmethod
    def joined(cls, parts: Sequence[MapPixels]) -> MapPixels:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class MapSample(NamedTuple):
    """A random sample of a map, stratified by the mapped class."""

    grid: Grid
    pixels: MapPixels
    weights: np.ndarray  # the share of the map that each pixel stands for
    class_shares: np.ndarray  # of the map
    labelled: MapPixels  # some of the pixels that the model was trained on


class _FromTile(NamedTuple):
    sampled: MapPixels
    labelled: MapPixels
    class_pixels: np.ndarray


class CandidateSink(Sink):
    """Keeps a `MapSample` of the tiles of `model`'s map on `grid`."""

    def __init__(self, grid: Grid, model: Model, seed: int) -> None:
        self._grid = grid
        random = np.random.default_rng(seed)
        # A priority is the product of two random odd numbers, modulo 2³² (multiplicative hashing).
        self._row_keys = random.integers(2**32, size=grid.height, dtype=np.uint32) | 1
        self._col_keys = random.integers(2**32, size=grid.width, dtype=np.uint32) | 1
        self._labelled_rows, self._labelled_cols = _labelled_pixels(model, grid)
        self._spectral_columns = _spectral_columns(model)

        class_count = len(model.legend.classes)
        # A pixel whose priority is past its class's limit cannot enter the sample. The last limit
        # is for pixels with no class, and no odd number is under it.
        self._limits = np.array([_LAST_PRIORITY] * class_count + [0], np.uint32)
        self._class_pixels = np.zeros(class_count, np.int64)
        self._sampled: list[MapPixels] = []
        self._labelled: list[MapPixels] = []
        self._added_since_trim = 0

    def prepare(self, tile: ClassifiedTile) -> _FromTile:
        window = tile.window
        priorities = np.multiply.outer(
            self._row_keys[window.top : window.bottom], self._col_keys[window.left : window.right]
        )
        # Another thread may lower the limits meanwhile. That saves work, and changes no result.
        may_enter = np.flatnonzero(priorities <= self._limits.take(tile.classes))
        rows, cols = np.divmod(may_enter, window.shape[1])
        rows, cols = _on_objects(tile, rows, cols)
        kept = self._first_of_each_class(
            rows + window.top, cols + window.left, tile.classes[rows, cols]
        )

        in_tile = window.holds(self._labelled_rows, self._labelled_cols)
        labelled_rows, labelled_cols = _on_objects(
            tile,
            self._labelled_rows[in_tile] - window.top,
            self._labelled_cols[in_tile] - window.left,
        )
        return _FromTile(
            sampled=self._describe(tile, rows[kept], cols[kept]),
            labelled=self._describe(tile, labelled_rows, labelled_cols),
            class_pixels=tile.counts.areas.pixels,
        )

    def add(self, tile: _FromTile) -> None:
        self._class_pixels += tile.class_pixels
        self._labelled.append(tile.labelled)
        self._sampled.append(tile.sampled)
        self._added_since_trim += len(tile.sampled.rows)
        if self._added_since_trim > 2 * PIXELS_PER_CLASS:
            self._trim()

    def sample(self) -> MapSample:
        """Return the sample, once all the tiles were added."""
        pixels = self._trim()
        class_shares = self._class_pixels / self._class_pixels.sum()
        sampled_per_class = np.bincount(pixels.classes)
        weights = class_shares[pixels.classes] / sampled_per_class[pixels.classes]
        labelled = MapPixels.joined(self._labelled)
        labelled = labelled.take(np.lexsort((labelled.cols, labelled.rows)))
        return MapSample(self._grid, pixels, weights / weights.sum(), class_shares, labelled)

    def _trim(self) -> MapPixels:
        """Drop the pixels that have lost their place in the sample, and return the others."""
        pixels = MapPixels.joined(self._sampled)
        pixels = pixels.take(self._first_of_each_class(pixels.rows, pixels.cols, pixels.classes))
        priorities = self._row_keys[pixels.rows] * self._col_keys[pixels.cols]
        for class_index in np.flatnonzero(np.bincount(pixels.classes) == PIXELS_PER_CLASS):
            self._limits[class_index] = priorities[pixels.classes == class_index].max()
        self._sampled = [pixels]
        self._added_since_trim = 0
        return pixels

    def _first_of_each_class(
        self, rows: np.ndarray, cols: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """Return the indices of the pixels of lowest priority, by class and then by priority."""
        priorities = self._row_keys[rows] * self._col_keys[cols]
        kept = [np.empty(0, np.intp)]
        for class_index in np.flatnonzero(np.bincount(classes)):
            members = np.flatnonzero(classes == class_index)
            if len(members) > PIXELS_PER_CLASS:
                limit = np.partition(priorities[members], PIXELS_PER_CLASS)[PIXELS_PER_CLASS]
                members = members[priorities[members] <= limit]
            order = np.lexsort((cols[members], rows[members], priorities[members]))
            kept.append(members[order[:PIXELS_PER_CLASS]])
        return np.concatenate(kept)

    def _describe(self, tile: ClassifiedTile, rows: np.ndarray, cols: np.ndarray) -> MapPixels:
        """Describe the pixels at `rows` and `cols` of the tile."""
        objects = tile.objects
        owners = tile.rows[rows, cols]
        spectra = objects.features[owners[:, None], self._spectral_columns]
        rows_in_halo = rows + (tile.window.top - objects.window.top)
        cols_in_halo = cols + (tile.window.left - objects.window.left)
        height, width = objects.labels.shape

        steps = np.array(list(product((-1, 0, 1), repeat=2)))
        neighbours = objects.labels[
            np.clip(rows_in_halo + steps[:, :1], 0, height - 1),
            np.clip(cols_in_halo + steps[:, 1:], 0, width - 1),
        ]
        neighbours = np.where(neighbours < 0, owners, neighbours)
        differences = objects.features[neighbours[..., None], self._spectral_columns] - spectra
        return MapPixels(
            rows=rows + tile.window.top,
            cols=cols + tile.window.left,
            classes=tile.classes[rows, cols],
            probabilities=objects.probabilities[owners],
            familiarity=objects.familiarity[owners],
            spectra=spectra,
            contrasts=(differences**2).mean(axis=0),
        )


def _on_objects(
    tile: ClassifiedTile, rows: np.ndarray, cols: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Keep the pixels that have a class and are not in a gap, where there is nothing to see."""
    is_seen = (tile.classes[rows, cols] >= 0) & (tile.filled[rows, cols] != ACROSS_GAP)
    return rows[is_seen], cols[is_seen]


def _labelled_pixels(model: Model, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and column of each labelled point, and of a pixel in each row of a polygon."""
    edges = trained_on(model.trained, grid).edges
    starts = edges[::2]
    ends = edges[1::2]
    middles = (starts + ends) // 2
    # Single pixels go first, so that large polygons do not crowd out the points.
    is_point = ends - starts == 1
    kept = [_thinned(middles[is_point]), _thinned(middles[~is_point])]
    return np.divmod(np.concatenate(kept), grid.width)


def _thinned(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // _MAX_LABELLED + 1]


def _spectral_columns(model: Model) -> np.ndarray:
    """Return the selected features that are band means, or all of them if hardly any is."""
    columns = np.flatnonzero([feature.is_band_mean for feature in model.features])
    if len(columns) < 3:
        return np.arange(len(model.features))
    return columns
