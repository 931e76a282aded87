"""Dividing an xarray object that has a time axis into its dates."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import xarray as xr

from landcover.errors import InputError
from landcover.io.scenes.bands import Names
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.discovery.arrays import describe_array
from landcover.io.scenes.discovery.cubes import index_names
from landcover.series.period import Period, period_of_name

Raster = xr.DataArray | xr.Dataset


def time_axis(raster: Raster) -> Hashable | None:
    """Return the dimension that is called time, or whose coordinate holds times."""
    for dim in raster.dims:
        if dim in ("time", "date") or (dim in raster.coords and raster[dim].dtype.kind == "M"):
            return dim
    return None


def split_by_time(raster: Raster) -> list[tuple[Period | None, Raster]]:
    """Return the days and the array of each step in time. One with no time axis is one step."""
    axis = time_axis(raster)
    if axis is None:
        time = raster.coords.get("time")
        return [(None if time is None else period_of_name(str(time.to_numpy())), raster)]
    days = [period_of_name(str(time)) for time in raster[axis].to_numpy()]
    if not any(days):
        raise InputError(
            f"The array has no dates along {axis}. Give them with .assign_coords({axis}=dates)."
        )
    return [(step, raster.isel({axis: position})) for position, step in enumerate(days)]


def describe_step(raster: Raster, name: str, given: Names, mask_clouds: bool) -> SceneDescription:
    """Describe one step of `split_by_time`. A lazy one stays lazy."""
    if isinstance(raster, xr.Dataset):
        labels = [str(label) for label, layer in raster.items() if layer.ndim >= 2]
    elif raster.ndim == 2:
        labels = [str(raster.name or raster.attrs.get("long_name", ""))]
        raster = raster.assign_attrs(long_name=raster.attrs.get("long_name") or labels[0])
    elif "band" in raster.dims:
        labels = [str(label) for label in raster["band"].to_numpy()]
    else:
        labels = []
    names = given or index_names(labels)
    return replace(describe_array(raster, names, mask_clouds, stay_lazy=True), name=name)
