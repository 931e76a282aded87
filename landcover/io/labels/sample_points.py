"""The file of validation points. Its design is kept in ordinary fields, so that it survives a change of format."""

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
from landcover.io.qgis.styles import sample_style

if TYPE_CHECKING:
    from pandas import DataFrame

CLASS_FIELD, ZONE_FIELD = "class", "zone"
STRATUM, HECTARES = DESIGN_FIELDS = ("design_stratum", "design_hectares")
_SHAPEFILE_NAME_LENGTH = 10
_LAYER_NAME = re.compile(r"(?!gpkg|sqlite_|layer_styles)\w", re.IGNORECASE)  # how one may begin


class Design(NamedTuple):
    strata: (
        np.ndarray
    )  # of each point, as an index into `hectares`; -1 for a point that was added by hand
    hectares: np.ndarray
    zones: np.ndarray | None = None  # the name of each point's zone, which is only for the eye


def point_fields(design: Design) -> dict[str, np.ndarray]:
    return {
        "point": np.arange(1, len(design.strata) + 1, dtype=np.int32),
        CLASS_FIELD: np.full(len(design.strata), None),
        **({} if design.zones is None else {ZONE_FIELD: design.zones}),
        STRATUM: design.strata.astype(np.int32) + 1,
        HECTARES: design.hectares[design.strata],
    }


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
    return sample_style(CLASS_FIELD, names, hidden=DESIGN_FIELDS)


def points_layer(path: Path) -> str:
    return path.stem if _LAYER_NAME.match(path.stem) else "points"


def read_design(fields: DataFrame, title: str) -> Design | None:
    """The design recorded in the fields of a layer, if it has one."""
    import pandas as pd

    present = {column_key(name)[:_SHAPEFILE_NAME_LENGTH]: name for name in fields.columns}
    names = [present.get(name[:_SHAPEFILE_NAME_LENGTH]) for name in DESIGN_FIELDS]
    if names[1] is None:
        return None
    damaged = InputError(
        f"The design in {title} was changed, or two samples were merged: the fields {' and '.join(DESIGN_FIELDS)} are "
        "incomplete or disagree. Restore them from the original, or delete both for plain counts."
    )
    if None in names:
        raise damaged
    values = fields[names].apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    drawn = ~np.isnan(values).all(axis=1)
    if not (drawn.any() and np.isfinite(values[drawn]).all() and (values[drawn, 1] > 0).all()):
        raise damaged
    strata = np.full(len(fields), -1)
    _, first, strata[drawn] = np.unique(values[drawn, 0], return_index=True, return_inverse=True)
    hectares = values[drawn, 1][first]
    if not np.allclose(values[drawn, 1], hectares[strata[drawn]]):
        raise damaged
    return Design(strata, hectares)
