"""Adding up a map's areas in each zone."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.core.grid import Window
from landcover.core.sinks import MapTile, Sink
from landcover.io.maps.class_map import ClassMap

if TYPE_CHECKING:
    from landcover.core.zones import Zones, ZoneTile

_MOST_NAMED_OVERLAPS = 12


class ZoneTally(Sink):
    """A map's areas by zone and class, added up tile by tile.

    `pixels` and `hectares` are (zones, 1 + classes). Their first column is the unmapped land.
    """

    def __init__(self, zones: Zones, class_map: ClassMap) -> None:
        self.zones = zones
        self._map = class_map
        shape = (len(zones.names), 1 + len(class_map.info.legend.classes))
        self.pixels = np.zeros(shape, np.int64)
        self.hectares = np.zeros(shape)
        self._shared_hectares = 0.0
        self._overlaps: set[tuple[int, int]] = set()

    def count(self, tile: Window, classes: np.ndarray, zones: ZoneTile) -> Callable[[], None]:
        """Count a tile, on any thread. Call the result on the main thread to add the counts."""
        inside = self._map.area(tile) if self._map.area else None
        pixel_hectares = self._map.info.grid.pixel_hectares(tile)
        columns = self.pixels.shape[1]
        cells = zones.local * columns + (classes + 1)
        counts = ClassAreas.count(cells, inside, pixel_hectares, len(zones.present) * columns)
        present = zones.present
        shared_hectares = 0.0
        if len(zones.overlaps):
            shared = zones.shared if inside is None else zones.shared & inside
            shared_hectares = float(np.broadcast_to(pixel_hectares, tile.shape)[shared].sum())
        overlaps = zones.overlaps.tolist() if shared_hectares else []

        def add() -> None:
            self.pixels[present] += counts.pixels.reshape(-1, columns)
            self.hectares[present] += counts.hectares.reshape(-1, columns)
            self._shared_hectares += shared_hectares
            self._overlaps.update(map(tuple, overlaps))

        return add

    def prepare(self, tile: MapTile) -> Callable[[], None]:
        return self.count(tile.window, tile.classes, self.zones.burn(tile.window))

    def add(self, add_counts: Callable[[], None]) -> None:
        add_counts()

    def scan(self, stage: str, workers: int | None) -> ClassAreas:
        """Count the whole map, and return its areas."""
        return self._map.scan(stage, workers, [self])

    @property
    def areas(self) -> dict[str, ClassAreas]:
        """The areas by zone, in order. The land outside all zones comes last, if there is any."""
        names = self.zones.names if self.pixels[-1].any() else self.zones.names[:-1]
        return {
            name: ClassAreas(pixels[1:], hectares[1:], int(pixels[0]), float(hectares[0]))
            for name, pixels, hectares in zip(names, self.pixels, self.hectares, strict=False)
        }

    @property
    def overlaps(self) -> list[dict[str, str]]:
        """Each pair of zones that overlap, as `zone` and `takes_from`."""
        names = self.zones.names
        return [
            {"zone": names[holder], "takes_from": names[loser]}
            for holder, loser in sorted(self._overlaps)
        ]

    @property
    def warnings(self) -> list[str]:
        """The warnings from reading the zones, and one on their overlaps."""
        if not self._overlaps:
            return self.zones.warnings
        pairs = [f"{pair['zone']!r} takes from {pair['takes_from']!r}" for pair in self.overlaps]
        named = "; ".join(pairs[:_MOST_NAMED_OVERLAPS])
        if len(pairs) > _MOST_NAMED_OVERLAPS:
            named += f"; and {len(pairs) - _MOST_NAMED_OVERLAPS:,} more"
        overlap = (
            f"Zones overlap on {self._shared_hectares:,.2f} ha, which count once, for the smaller "
            f"zone: {named}."
        )
        return [*self.zones.warnings, overlap]
