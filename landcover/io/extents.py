"""The extent of a box in another CRS, and in words."""

from __future__ import annotations

from typing import Any

import numpy as np

from landcover.io.projecting import as_crs, reproject

Bounds = tuple[float, float, float, float]  # west, south, east and north
_LATTICE_STEPS = 33


def lattice(bounds: Bounds) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and y of points all over a box.

    In another CRS they still show the extent of the box, which its four corners would not.
    """
    west, south, east, north = bounds
    x, y = np.meshgrid(
        np.linspace(west, east, _LATTICE_STEPS), np.linspace(south, north, _LATTICE_STEPS)
    )
    return x.ravel(), y.ravel()


def describe_extent(bounds: Bounds, crs: Any) -> str:
    """Give an extent in degrees where possible, so that two extents can be compared."""
    west, south, east, north = bounds
    crs = as_crs(crs)
    if crs is None or crs.geodetic_crs is None:
        return f"x {west:.10g} to {east:.10g}, y {south:.10g} to {north:.10g} (no CRS)"
    x, y = reproject(*lattice(bounds), crs, crs.geodetic_crs)
    degrees = f"longitude {x.min():.3f} to {x.max():.3f}, latitude {y.min():.3f} to {y.max():.3f}"
    if crs.is_geographic:
        return degrees
    return f"{degrees} (x {west:.0f} to {east:.0f}, y {south:.0f} to {north:.0f})"
