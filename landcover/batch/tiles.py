"""A classified tile as `batch` keeps it, and the confidence that it stores for the mosaic."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.io import DatasetWriter

from landcover.core.grid import Grid, Window
from landcover.core.sinks import MapTile, Sink
from landcover.io.maps.class_map import PROVENANCE_TAG
from landcover.io.outputs import replacing
from landcover.mapping.classified_tile import ClassifiedTile, TileCounts
from landcover.mapping.mosaic import BRIGHTNESS_STEPS
from landcover.model.signature import Signature

_LEVELS = 256


@dataclass(frozen=True, eq=False)
class BatchTile(MapTile):
    """Only what the outputs of a batch need of a `ClassifiedTile`: four bytes a pixel."""

    # Confidence from 0 to 255. A filled pixel has less than 0, so observed land wins in a mosaic.
    levels: np.ndarray
    brightness: np.ndarray  # uint8, by which a mosaic tells cloud from clear land
    counts: TileCounts

    @classmethod
    def of(cls, tile: ClassifiedTile, signature: Signature) -> BatchTile:
        levels = (np.fmax(tile.confidence(), 0) * (_LEVELS - 1)).astype(np.int16)
        levels -= tile.filled * np.int16(_LEVELS)
        span = signature.high[0] - signature.low[0] or 1
        steps = (tile.objects.brightness - signature.low[0]) / span * BRIGHTNESS_STEPS
        # A pixel in a filled gap has no object, and counts as of middling brightness.
        by_row = np.full(len(tile.probabilities) + 1, BRIGHTNESS_STEPS // 2, np.uint8)
        by_row[: len(steps)] = steps.clip(0, 255)
        return cls(tile.window, tile.classes, levels, by_row.take(tile.rows), tile.counts)

    def save(self, folder: Path) -> None:
        """Leave the pixels in `folder` for another worker, so they never pass the scheduler."""
        with replacing(_tile_file(folder, self.window)) as path, path.open("wb") as file:
            np.save(file, self.classes)
            np.save(file, self.levels)
            np.save(file, self.brightness)

    @classmethod
    def load(cls, folder: Path, window: Window, counts: TileCounts) -> BatchTile:
        """Read the tile that `save` left in `folder`."""
        with _tile_file(folder, window).open("rb") as file:
            classes = np.load(file)
            levels = np.load(file)
            brightness = np.load(file)
        return cls(window, classes, levels, brightness, counts)


def _tile_file(folder: Path, window: Window) -> Path:
    return folder / f"{window.top}-{window.left}"


class _LevelSink(Sink):
    def __init__(self, dataset: DatasetWriter) -> None:
        self._dataset = dataset

    def add(self, tile: BatchTile) -> None:
        self._dataset.write(np.stack([tile.levels, tile.brightness]), window=tile.window.ranges)


@contextmanager
def kept_confidence(path: Path, provenance: dict[str, Any], grid: Grid) -> Iterator[Sink]:
    """Open the file of a map's levels of confidence and brightness, as a sink of `BatchTile`s.

    Only the mosaic reads this file, so it is a plain GeoTIFF, which is quicker to write than a COG.
    """
    profile = {
        "count": 2,
        "interleave": "band",
        "dtype": "int16",
        "tiled": True,
        "compress": "zstd",
        "zstd_level": 1,
        "bigtiff": "if_safer",
        **grid.profile,
    }
    with (
        replacing(path) as scratch,
        closing(rasterio.open(scratch, "w", "GTiff", **profile)) as dataset,
    ):
        dataset.update_tags(**{PROVENANCE_TAG: json.dumps(provenance)})
        yield _LevelSink(dataset)
