"""How much land each class of a map covers, added up window by window."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from landcover.core.legend import Legend

# Why imaged land has no class, by JSON key. The collar around a scene was never part of it.
OBSCURED = {"cloud": "cloud and shadow", "gaps": "gaps"}


@dataclass(frozen=True, eq=False)
class ClassAreas:
    """Pixels and hectares by legend index.

    Unmapped land lies inside the study area, but has no class.
    """

    pixels: np.ndarray
    hectares: np.ndarray
    unmapped_pixels: int = 0
    unmapped_hectares: float = 0.0

    @classmethod
    def empty(cls, n_classes: int) -> ClassAreas:
        return cls(np.zeros(n_classes, np.int64), np.zeros(n_classes))

    @classmethod
    def count(
        cls,
        classes: np.ndarray,
        inside: np.ndarray | None,
        pixel_hectares: np.ndarray | float,
        n_classes: int,
    ) -> ClassAreas:
        """Count a (rows, cols) window of legend indices, -1 where unmapped.

        `inside` masks the study area; None stands for the whole window. `pixel_hectares` is what
        the grid gives for the window.
        """
        # Bin 0 is outside the area and bin 1 unmapped.
        bins = np.add(classes, 2, dtype=np.intp)
        if inside is not None:
            bins *= inside
        pixels = np.bincount(bins.ravel(), minlength=n_classes + 2)
        if np.ndim(pixel_hectares) == 0:
            hectares = pixels * pixel_hectares
        else:
            hectares = np.bincount(bins.ravel(), np.ravel(pixel_hectares), n_classes + 2)
            hectares = hectares.astype(float)  # an empty window gives integers
        return cls(pixels[2:], hectares[2:], int(pixels[1]), float(hectares[1]))

    def padded(self, n_classes: int) -> ClassAreas:
        """Return the areas with further classes, which cover no land."""
        more = 0, n_classes - len(self.pixels)
        return replace(self, pixels=np.pad(self.pixels, more), hectares=np.pad(self.hectares, more))

    def __add__(self, other: ClassAreas) -> ClassAreas:
        return ClassAreas(
            self.pixels + other.pixels,
            self.hectares + other.hectares,
            self.unmapped_pixels + other.unmapped_pixels,
            self.unmapped_hectares + other.unmapped_hectares,
        )

    @property
    def shares(self) -> np.ndarray:
        """Each class's share of the mapped land, or all 0 if there is none."""
        return self.hectares / (self.hectares.sum() or 1)

    def to_json(self, legend: Legend) -> list[dict[str, Any]]:
        """A row for each class, and the last for unmapped ground."""
        rows: list[dict[str, Any]] = [
            {
                "code": land.code,
                "name": land.name,
                "pixels": int(self.pixels[index]),
                "hectares": float(self.hectares[index]),
                "share": share,
            }
            for index, (land, share) in enumerate(
                zip(legend.classes, self.shares.tolist(), strict=True)
            )
        ]
        unmapped = {
            "code": None,
            "name": "unmapped",
            "pixels": self.unmapped_pixels,
            "hectares": self.unmapped_hectares,
            "share": None,
        }
        return [*rows, unmapped]

    @property
    def total_hectares(self) -> float:
        """The whole study area, unmapped ground included."""
        return float(self.hectares.sum()) + self.unmapped_hectares


def obscured_json(obscured: ClassAreas) -> dict[str, float]:
    """Return the hectares by JSON key. The classes of `obscured` are the reasons in `OBSCURED`."""
    return {
        f"{key}_hectares": hectares
        for key, hectares in zip(OBSCURED, obscured.hectares.tolist(), strict=True)
    }
