"""Counting how a map and its reference agree, tile by tile."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landcover.assessment.class_pairing import ClassPairing
from landcover.assessment.confusion import Confusion
from landcover.core.places import trained_mask
from landcover.core.sinks import MapTile, Sink
from landcover.io.labels.reading import PlacedLabels
from landcover.io.maps.class_map import ClassMap

if TYPE_CHECKING:
    from landcover.core.zones import Zones


class _TileCounts(NamedTuple):
    zones: np.ndarray  # the indices of the zones in the tile
    matrices: np.ndarray  # (zones, map classes, reference classes)
    left_out: dict[str, int]


class ConfusionTally(Sink):
    """Adds up the confusion matrix of each zone, and the reference pixels that are left out."""

    def __init__(
        self, class_map: ClassMap, labels: PlacedLabels, pairing: ClassPairing, zones: Zones | None
    ) -> None:
        self._map = class_map
        self._labels = labels
        self._pairing = pairing
        self._zones = zones
        self._shape = len(pairing.classes), len(pairing.classes)
        self._counts: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(self._shape, np.int64))
        self.left_out = Counter[str]()

    def prepare(self, tile: MapTile) -> _TileCounts:
        window = tile.window
        pixels = self._labels.pixels(window)
        zones = np.zeros(1, np.intp)
        if not len(pixels.rows):
            no_counts = np.zeros((1, *self._shape), np.int64)
            return _TileCounts(zones, no_counts, {"contested": pixels.contested})

        cells = (pixels.rows - window.top) * window.shape[1] + (pixels.cols - window.left)
        mapped = tile.classes.take(cells)
        has_class = mapped >= 0
        info = self._map.info
        trained = trained_mask(info.trained, info.grid[window]).take(cells) & has_class
        outside = ~self._map.inside(window).take(cells)
        left_out = {
            "outside_area": int(outside.sum()),
            "no_data": int((~has_class & ~outside).sum()),
            "trained": int(trained.sum()),
            "contested": pixels.contested,
        }

        usable = has_class & ~trained
        zone_of_pixel = 0
        if self._zones:
            zone_tile = self._zones.burn(window)
            zones = zone_tile.present
            zone_of_pixel = zone_tile.local.take(cells[usable])
        reference = self._pairing.indices[pixels.classes[usable]]
        shape = len(zones), *self._shape
        bins = np.ravel_multi_index((zone_of_pixel, mapped[usable], reference), shape)
        matrices = np.bincount(bins, minlength=np.prod(shape)).reshape(shape)
        return _TileCounts(zones, matrices, left_out)

    def add(self, tile: _TileCounts) -> None:
        for zone, matrix in zip(tile.zones.tolist(), tile.matrices, strict=True):
            self._counts[zone] += matrix
        self.left_out.update(tile.left_out)

    def in_zone(self, zone: int) -> Confusion:
        """Return the counts of the zone with this index."""
        return Confusion(self._counts[zone])

    @property
    def total(self) -> Confusion:
        """The counts of the whole map."""
        return Confusion(np.sum(list(self._counts.values()), axis=0))
