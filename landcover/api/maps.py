"""Adding up a finished map's areas, and refining it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Unpack, overload

from landcover.api.call import Call, Options
from landcover.api.inputs import (
    AreaLike,
    MapLike,
    PathLike,
    as_area,
    as_map,
    as_path,
    as_zones,
    optional_path,
)

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from xarray import DataArray

    from landcover.io.maps.recoding import ClassList
    from landcover.workflows.areas import Areas
    from landcover.workflows.refine import Refinement


def areas(
    map: MapLike,
    output: PathLike | None = None,
    *,
    zones: PathLike | GeoDataFrame | None = None,
    zone_field: str | None = None,
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Areas:
    """Add up the hectares of each class, in all and in each district.

    Parameters
    ----------
    map : path or DataArray
        A raster of class codes.
    output : path, optional
        A .csv with a row for each zone and class, or a .gpkg of the zones with their hectares.
    zones : path or GeoDataFrame, optional
        The polygons of districts.
    zone_field : str, optional
        The field that names the zones.
    area : path, GeoDataFrame or GeoSeries, optional
        The polygons of a study area. All outside them is left out.
    overwrite : bool, default False
        Replace outputs that exist. An input is never replaced.
    **options
        The keywords that all functions take, such as `config` and `workers`. See `open_scene`.

    Returns
    -------
    Areas
        It has the `areas` of the whole map, those of the `zones` by name, and both as the
        DataFrame `table`.

    Examples
    --------
    >>> import landcover as lc
    >>> result = lc.areas("sample_scenes/raleigh/reference.tif")
    >>> forest = result.table[result.table["code"] == 5]
    >>> round(forest["hectares"].item())  # 64,186 pixels of 28.5 m
    5214
    """
    from landcover.workflows.areas import map_areas

    with Call(options) as call:
        return map_areas(
            as_map(map),
            optional_path(output),
            zones=as_zones(zones, zone_field),
            area=as_area(area),
            legend_entries=call.config.legend,
            overwrite=overwrite,
            workers=call.config.workers,
        )


@overload
def refine(
    map: MapLike,
    output: PathLike,
    *,
    merge: Mapping[str, ClassList] | Sequence[str] = (),
    min_area: float | None = None,
    spare: ClassList = (),
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Refinement: ...
@overload
def refine(
    map: MapLike,
    output: None = None,
    *,
    merge: Mapping[str, ClassList] | Sequence[str] = (),
    min_area: float | None = None,
    spare: ClassList = (),
    area: AreaLike | None = None,
    **options: Unpack[Options],
) -> DataArray: ...
def refine(
    map: MapLike,
    output: PathLike | None = None,
    *,
    merge: Mapping[str, ClassList] | Sequence[str] = (),
    min_area: float | None = None,
    spare: ClassList = (),
    area: AreaLike | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> DataArray | Refinement:
    """Merge a map's classes, and then apply a minimum mapping unit.

    A class is given by its name or its code. The config's legend renames and recolours classes.

    Parameters
    ----------
    map : path or DataArray
        A raster of class codes.
    output : path, optional
        A .tif for the map, or a .gpkg for a polygon of each patch.
    merge : dict of str to list, optional
        Each new class with the classes that it joins, such as ``{"green": ["forest", "grass"]}``.
    min_area : float, optional
        Patches smaller than this, in hectares, are joined to a neighbour.
    spare : list, optional
        Classes that keep their small patches.
    area : path, GeoDataFrame or GeoSeries, optional
        The polygons of a study area. All outside them is left out.
    overwrite : bool, default False
        Replace outputs that exist. An input is never replaced.
    **options
        The keywords that all functions take, such as `config` and `workers`. See `open_scene`.

    Returns
    -------
    xarray.DataArray or Refinement
        Without `output`, an array of (y, x) with class codes. With `output`, a result that has the
        `areas` of that file.

    Examples
    --------
    >>> import landcover as lc
    >>> merged = lc.refine("sample_scenes/raleigh/reference.tif", merge={"woody": [4, 5]})
    >>> len(lc.areas(merged).areas.hectares)
    6
    """
    from landcover.workflows import refine as workflow

    with Call(options) as call:
        steps = workflow.Steps(workflow.parse_merges(merge), min_area, spare, as_area(area))
        if output is not None:
            return workflow.refine(as_map(map), as_path(output), steps, call.config, overwrite)
        from landcover.io.coordinates import aligned

        return aligned(workflow.refine_in_memory(as_map(map), steps, call.config), map)
