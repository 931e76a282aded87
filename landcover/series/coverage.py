"""How much of a stack each of its dates and layers covers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from landcover.core.scene import Scene


class Coverage:
    """Adds up, tile by tile, the valid pixels of a scene and those that each of its parts saw."""

    def __init__(self, scene: Scene) -> None:
        self._parts = scene.parts
        self._counts = np.zeros(len(scene.parts) + 1, np.int64)

    @staticmethod
    def count(scene: Scene, seen: np.ndarray | None, valid: np.ndarray) -> np.ndarray:
        """Count one tile for `add`, from its `Pixels.seen` and its valid pixels in the area."""
        counts = [np.count_nonzero(valid)]
        if seen is not None:
            counts += [np.count_nonzero((seen & part.bit != 0) & valid) for part in scene.parts]
        return np.array(counts)

    def add(self, counts: np.ndarray) -> None:
        self._counts += counts

    @property
    def valid_pixels(self) -> int:
        return int(self._counts[0])

    def pixels_of(self, band: str) -> int:
        """Return the number of valid pixels at which a band has a value."""
        for part, count in zip(self._parts, self._counts[1:].tolist(), strict=True):
            if band in part.bands:
                return count
        return self.valid_pixels

    def notes(self, consequence: str) -> Iterator[str]:
        """Yield a note on each date or layer that lacks some pixels, ending in `consequence`."""
        for part, count in zip(self._parts, self._counts[1:].tolist(), strict=True):
            missing = self.valid_pixels - count
            if missing:
                share = missing / self.valid_pixels
                yield f"{part.title} lacks {share:.1%} of the valid pixels. {consequence}"
