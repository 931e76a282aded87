"""Writing the zones as a layer that carries their figures."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from landcover.errors import Option, OutputError
from landcover.io.zones import ZoneSource, read_zone_features


def is_zone_layer(output: Path, zones: ZoneSource | None) -> bool:
    """Tell whether `output` names a layer of zones, and refuse it if there are no zones."""
    if output.suffix.lower() != ".gpkg":
        return False
    if zones is None:
        raise OutputError(f"{output} would be a layer of zones. Give {Option('zones')} too.")
    return True


def write_zone_layer(
    path: Path, source: ZoneSource, figures: Mapping[str, Mapping[str, float | None]]
) -> None:
    """Write one feature for each zone. `figures` holds each zone's values by the field's name."""
    import pyarrow as pa
    import shapely
    from rasterio.crs import CRS

    from landcover.io.geopackage import GEOMETRY, add_layer, writing_geopackage
    from landcover.io.polygons import states_crs
    from landcover.io.vectors import fields_of
    from landcover.io.zone_names import name_zones

    features, _ = read_zone_features(source)
    names, _ = name_zones(fields_of(features), source.field, path.name)
    polygons = features.geometry.force_2d().make_valid()
    outlines = {}
    for name, zone_polygons in polygons.groupby(names.to_numpy(), sort=False):
        parts = shapely.get_parts(zone_polygons.union_all())
        outlines[name] = shapely.MultiPolygon([part for part in parts if part.area > 0])

    columns = {"zone": pa.array(list(outlines))}
    for field in dict.fromkeys(field for values in figures.values() for field in values):
        column = [figures.get(name, {}).get(field) for name in outlines]
        columns[field] = pa.array(column, pa.float64())
    columns[GEOMETRY] = pa.array([outline.wkb for outline in outlines.values()])
    crs = CRS.from_user_input(features.crs) if states_crs(features.geometry) else None
    with writing_geopackage(path) as scratch:
        add_layer(scratch, "zones", pa.table(columns), "MultiPolygon", crs)
