"""Adding up a finished map's areas, and refining it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Unpack, overload

from landcover.api.call import (
    AreaLike,
    Call,
    MapLike,
    Options,
    PathLike,
    as_path,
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
    """The hectares of each class, in all and in each of `zones`. Its `.table` is a DataFrame, and `output` a .csv."""
    from landcover.workflows.areas import map_areas

    with Call(options) as call:
        return map_areas(
            call.map(map),
            optional_path(output),
            zones=call.zones(zones, zone_field),
            area=call.area(area),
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
    """Merge classes, as `{"green": ["forest", "grass"]}`, then join patches under `min_area` hectares to a neighbour.

    The classes in `spare` keep their small patches, and the config's legend renames and recolours. With `output`, a
    .tif or a .gpkg of dissolved polygons, the result goes there instead of into an array.
    """
    from landcover.workflows import refine as workflow

    with Call(options) as call:
        steps = workflow.Steps(workflow.parse_merges(merge), min_area, spare, call.area(area))
        if output is not None:
            return workflow.refine(call.map(map), as_path(output), steps, call.config, overwrite)
        from landcover.io.coordinates import aligned

        return aligned(workflow.refine_in_memory(call.map(map), steps, call.config), map)
