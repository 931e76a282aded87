"""Drawing a stratified random sample of a map's pixels, never where its model was trained."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.assessment.sample_size import USUAL_FLOOR, SampleSize
from landcover.assessment.sampling import Candidates
from landcover.config import Config
from landcover.core.grid import Window
from landcover.core.places import trained_mask
from landcover.core.sinks import MapTile, Sink
from landcover.errors import InputError
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.zone_tally import ZoneTally

if TYPE_CHECKING:
    from landcover.core.zones import Zones


class DrawnSample(NamedTuple):
    """The pixels that were drawn. Each class of each zone is a stratum.

    The last three arrays are (zones, classes), with one row if there are no zones.
    """

    pixels: Candidates
    areas: ClassAreas  # of the whole map
    hectares: np.ndarray
    available: np.ndarray  # the pixels that could be drawn
    counts: np.ndarray  # the pixels that were drawn


def draw_by_class(
    class_map: ClassMap, size: SampleSize, config: Config, weights: np.ndarray
) -> DrawnSample:
    """Draw in one pass over the map, with its classes as the strata.

    Points are shared by each class's area times its entry in `weights`.
    """
    n_classes = len(class_map.info.legend.classes)
    most = np.full(n_classes, max(size.points, size.floor or USUAL_FLOOR))
    drawing = _Drawing(class_map, None, most, config.seed)
    areas = class_map.scan("Drawing points", config.workers, [drawing])
    hectares = areas.hectares[None]
    available = (areas.pixels - drawing.trained_pixels)[None]
    _check_available(class_map, areas, available)
    counts = size.share(hectares * weights, available)
    return DrawnSample(drawing.candidates.best(counts.ravel()), areas, hectares, available, counts)


def draw_by_zone(
    class_map: ClassMap, tally: ZoneTally, size: SampleSize, config: Config, weights: np.ndarray
) -> DrawnSample:
    """Draw with each class of each zone as a stratum, and fill `tally` with the zones' areas.

    So many strata cannot each keep candidates for the whole sample, so they are counted first.
    """
    areas = tally.scan("Counting", config.workers)
    untrained_map = replace(class_map, read=partial(_read_untrained, class_map))
    untrained = ZoneTally(tally.zones, untrained_map)
    untrained.scan("Leaving out trained pixels", config.workers)
    # The first column of a tally is unmapped land.
    hectares = tally.hectares[:, 1:]
    available = untrained.pixels[:, 1:]
    _check_available(class_map, areas, available)
    counts = size.share(hectares * weights, available)
    drawing = _Drawing(class_map, tally.zones, counts.ravel(), config.seed)
    class_map.scan("Drawing points", config.workers, [drawing])
    return DrawnSample(drawing.candidates.best(counts.ravel()), areas, hectares, available, counts)


def _check_available(class_map: ClassMap, areas: ClassAreas, available: np.ndarray) -> None:
    if available.any():
        return
    cause = "was used in training" if areas.pixels.any() else "is no-data"
    where = " inside the study area" if class_map.area else ""
    raise InputError(
        f"Every pixel of {class_map.name}{where} {cause}, so none can be drawn. Sample other land."
    )


def _read_untrained(class_map: ClassMap, window: Window) -> np.ndarray:
    trained = trained_mask(class_map.info.trained, class_map.info.grid[window])
    return np.where(trained, np.int16(-1), class_map.read(window))


class _Drawing(Sink):
    """Keeps the best `kept` candidates of each stratum, and counts each class's training pixels."""

    def __init__(
        self, class_map: ClassMap, zones: Zones | None, kept: np.ndarray, seed: int
    ) -> None:
        self._info = class_map.info
        self._n_classes = len(class_map.info.legend.classes)
        self._zones = zones
        self._kept = kept
        self._seed = seed
        self.trained_pixels = np.zeros(self._n_classes, np.int64)
        self.candidates = Candidates.empty()

    def prepare(self, tile: MapTile) -> tuple[np.ndarray, Candidates]:
        grid = self._info.grid
        trained = trained_mask(self._info.trained, grid[tile.window]) & (tile.classes >= 0)
        trained_pixels = np.bincount(tile.classes[trained], minlength=self._n_classes)
        strata = np.where(trained, np.int16(-1), tile.classes)
        if self._zones:
            zone_tile = self._zones.burn(tile.window)
            first_stratum = (zone_tile.present * self._n_classes)[zone_tile.local]
            strata = np.where(strata < 0, -1, first_stratum + strata)
        hectares = grid.pixel_hectares(tile.window)
        candidates = Candidates.draw(strata, tile.window, hectares, self._kept, self._seed)
        return trained_pixels, candidates

    def add(self, drawn: tuple[np.ndarray, Candidates]) -> None:
        trained_pixels, candidates = drawn
        self.trained_pixels += trained_pixels
        self.candidates = self.candidates.join(candidates).best(self._kept)
