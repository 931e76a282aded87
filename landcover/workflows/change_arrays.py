"""The result of `change` as arrays."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import xarray as xr

from landcover.io.coordinates import on_grid
from landcover.io.maps.arrays import to_array
from landcover.io.maps.reading import open_map
from landcover.io.maps.strength import NO_STRENGTH
from landcover.io.rasters import open_raster
from landcover.workflows.change_result import Change


def as_dataset(result: Change) -> xr.Dataset:
    """Read the rasters that a run wrote. Each map keeps its legend in its attributes."""
    written = result.written
    arrays = {"change": _read_map(written["map"])}
    for kind in ("when", "uncertain"):
        if kind in written:
            arrays[kind] = _read_map(written[kind])
    if "strength" in written:
        grid = open_map(written["map"]).info.grid
        arrays["strength"] = on_grid(_read_values(written["strength"]), grid, NO_STRENGTH)
    if result.dates[0].key in written:
        maps = [_read_map(written[date.key]) for date in result.dates]
        classes = xr.concat(maps, "date", coords="minimal", compat="override")
        arrays["classes"] = classes.assign_coords(date=[date.title for date in result.dates])
    attrs = {
        "changed_hectares": result.changed_hectares,
        "notes": " ".join(result.notes),
        "warnings": " ".join(result.warnings),
    }
    return xr.Dataset(arrays, attrs=attrs)


def _read_map(path: Path) -> xr.DataArray:
    return to_array(open_map(path).info, _read_values(path))


def _read_values(path: Path) -> np.ndarray:
    with open_raster(path) as dataset:
        return dataset.read(1)
