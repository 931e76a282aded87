"""The file of validation points.

The design of the sample is kept in ordinary fields, so that it survives a change of format.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from rasterio.crs import CRS

from landcover.core.names import column_key
from landcover.errors import InputError
from landcover.io.labels.field_names import SHAPEFILE_NAME_LENGTH
from landcover.io.qgis.styles import sample_style

if TYPE_CHECKING:
    from pandas import DataFrame

CLASS_FIELD = "class"
ZONE_FIELD = "zone"
STRATUM = "design_stratum"
HECTARES = "design_hectares"
DESIGN_FIELDS = (STRATUM, HECTARES)
# How the name of a GeoPackage's layer may begin.
_LAYER_NAME = re.compile(r"(?!gpkg|sqlite_|layer_styles)\w", re.IGNORECASE)


class Design(NamedTuple):
    """The strata from which a sample was drawn."""

    strata: np.ndarray  # of each point, as an index into `hectares`; -1 if it was added by hand
    hectares: np.ndarray  # of each stratum
    zones: np.ndarray | None = None  # the name of each point's zone, which no estimate uses


def point_fields(design: Design) -> dict[str, np.ndarray]:
    """Return the fields of a sample's points, with the class left empty."""
    count = len(design.strata)
    fields = {"point": np.arange(1, count + 1, dtype=np.int32), CLASS_FIELD: np.full(count, None)}
    if design.zones is not None:
        fields[ZONE_FIELD] = design.zones
    fields[STRATUM] = design.strata.astype(np.int32) + 1
    fields[HECTARES] = design.hectares[design.strata]
    return fields


def write_points(
    path: Path, xy: np.ndarray, crs: CRS | None, design: Design, names: Sequence[str]
) -> None:
    """Write (n, 2) points with an empty class, which QGIS offers as a list of `names`."""
    import pyarrow as pa
    import shapely

    from landcover.io.geopackage import GEOMETRY, add_layer, writing_geopackage

    columns = point_fields(design) | {
        CLASS_FIELD: pa.nulls(len(xy), pa.string()),
        GEOMETRY: shapely.to_wkb(shapely.points(xy)),
    }
    with writing_geopackage(path) as scratch:
        add_layer(
            scratch, points_layer(path), pa.table(columns), "Point", crs, *labelling_style(names)
        )


def labelling_style(names: Sequence[str]) -> list[Element]:
    """Return the QGIS style of points to label, whose form offers the classes `names`."""
    return sample_style(CLASS_FIELD, {name: name for name in names}, hidden=DESIGN_FIELDS)


def points_layer(path: Path) -> str:
    """Return the name of the layer in a file of points."""
    return path.stem if _LAYER_NAME.match(path.stem) else "points"


def has_design(fields: DataFrame) -> bool:
    """Tell whether a layer's fields are those of a validation sample."""
    return _design_field(fields, HECTARES) is not None


def _design_field(fields: DataFrame, name: str) -> str | None:
    by_short_name = {column_key(field)[:SHAPEFILE_NAME_LENGTH]: field for field in fields.columns}
    return by_short_name.get(name[:SHAPEFILE_NAME_LENGTH])


def read_design(fields: DataFrame, title: str) -> Design | None:
    """Return the design that the fields of a layer record, or None if they record none."""
    import pandas as pd

    stratum_field = _design_field(fields, STRATUM)
    hectares_field = _design_field(fields, HECTARES)
    if hectares_field is None:
        return None
    damaged = InputError(
        f"The design in {title} was changed, or two samples were merged: the fields {STRATUM} and "
        f"{HECTARES} are incomplete or disagree. Restore them from the original, or delete both "
        "for plain counts."
    )
    if stratum_field is None:
        raise damaged
    numbers = fields[[stratum_field, hectares_field]].apply(pd.to_numeric, errors="coerce")
    values = numbers.to_numpy(float, na_value=np.nan)
    was_drawn = ~np.isnan(values).all(axis=1)
    point_strata, point_hectares = values[was_drawn].T
    if not (was_drawn.any() and np.isfinite(values[was_drawn]).all() and point_hectares.min() > 0):
        raise damaged
    _, firsts, drawn_strata = np.unique(point_strata, return_index=True, return_inverse=True)
    hectares = point_hectares[firsts]
    if not np.allclose(point_hectares, hectares[drawn_strata]):
        raise damaged
    strata = np.full(len(fields), -1)
    strata[was_drawn] = drawn_strata
    return Design(strata, hectares)
