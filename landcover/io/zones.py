"""Reading zones, such as districts, and laying them on a grid."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from landcover.core.grid import Grid
from landcover.core.names import counted, listed
from landcover.core.runs import Runs
from landcover.errors import InputError
from landcover.io.study_area import area_files

if TYPE_CHECKING:
    from geopandas import GeoDataFrame, GeoSeries

    from landcover.core.zones import Zones

MAX_ZONES = 100_000


class ZoneSource(NamedTuple):
    """The polygons of zones, and the field that names them if the user chose one."""

    features: Path | GeoDataFrame
    field: str | None = None


def read_zones(source: ZoneSource, grid: Grid) -> Zones:
    """Read zones and lay them on a grid. They keep the order of the file."""
    from landcover.core.zones import NO_ZONE, Zones
    from landcover.io.polygons import describe_miss, pixel_bounds, place_polygons
    from landcover.io.vectors import fields_of
    from landcover.io.zone_names import name_zones

    file = source.features if isinstance(source.features, Path) else None
    title = str(file or "<zones in memory>")
    features, notes = read_zone_features(source)
    feature_names, name_notes = name_zones(fields_of(features), source.field, title)
    notes += name_notes
    feature_zones, unique_names = feature_names.factorize()
    names = unique_names.tolist()
    if len(names) > MAX_ZONES:
        raise InputError(
            f"{title} has {len(names):,} zones, past the limit of {MAX_ZONES:,}. Keep fewer."
        )
    if NO_ZONE in names:
        raise InputError(
            f"{title} has a zone named {NO_ZONE!r}, which stands for the land outside all zones. "
            "Rename it."
        )

    shapes = features.geometry.reset_index(drop=True).dropna().force_2d()
    polygons, crs_notes = place_polygons(shapes, grid, f"the layer of zones {title}")
    notes += crs_notes
    polygon_zones = feature_zones[polygons.index]
    runs = _zone_runs(polygons, polygon_zones, grid)
    on_map = np.isin(np.arange(len(names)), runs.owners)
    if not on_map.any():
        raise InputError(f"No zone of {title} covers a pixel: {describe_miss(polygons, grid)}")

    warnings = []
    missing = [names[zone] for zone in np.flatnonzero(~on_map)]
    if missing:
        warnings.append(
            f"No pixel of the map lies in {counted(len(missing), 'zone')}: {listed(missing)}."
        )
    left, top, right, bottom = pixel_bounds(polygons, grid).T
    past_edge = (left < -1) | (top < -1) | (right > grid.width + 1) | (bottom > grid.height + 1)
    cut = [names[zone] for zone in np.unique(polygon_zones[past_edge]) if on_map[zone]]
    if cut:
        notes.append(
            f"Only the part on the map is counted of {counted(len(cut), 'zone')}: {listed(cut)}."
        )
    return Zones([*names, NO_ZONE], runs, tuple(area_files(file)), notes, warnings)


def read_zone_features(source: ZoneSource) -> tuple[GeoDataFrame, list[str]]:
    """Return the features, and a note if their layer was chosen by the zones' field."""
    from landcover.io.vectors import layer_with_field, read_vector

    if not isinstance(source.features, Path):
        return source.features, []
    layer = layer_with_field(source.features, source.field) if source.field else None
    notes = [f"Zones come from the layer {layer!r}, which has {source.field!r}."] if layer else []
    return read_vector(source.features, layer, are_labels=False), notes


def _zone_runs(polygons: GeoSeries, zones: np.ndarray, grid: Grid) -> Runs:
    """Return the runs of the polygons' zones. In each row, the smaller zones come first."""
    import shapely

    from landcover.io.polygons import polygon_edges

    shapes = polygons.to_numpy()
    pixel_areas = shapely.area(shapes) / abs(grid.transform.determinant)
    # Rounded, so that the order of the file decides between zones of equal size.
    zone_areas = np.bincount(zones, weights=pixel_areas).round(3)
    order = np.lexsort((zones, zone_areas[zones]))
    runs = polygon_edges(shapes[order], None, grid).runs(grid.window)
    runs = runs._replace(owners=zones[order][runs.owners])
    return Runs(*(column.astype(np.int32) for column in runs))
