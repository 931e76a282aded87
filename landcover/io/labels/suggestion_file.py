"""The file of suggested points. `answers.py` reads it when it comes back."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rasterio.crs import CRS

from landcover.core.names import column_key
from landcover.errors import Option, OutputError
from landcover.io.labels.sample_points import points_layer
from landcover.io.labels.suggestion_record import RECORD_FIELD, Suggestion
from landcover.io.qgis.styles import sample_style

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

# With the position in degrees, a table that was saved without its geometry can still be read.
OWN_FIELDS = ("point", "round", "lon", "lat", RECORD_FIELD)


class ClassChoices(NamedTuple):
    """The labels' class field."""

    field: str
    values: dict[str, str | int]  # what the field holds for each class, by the class's name


def suggestion_table(
    suggestions: Sequence[Suggestion], choices: ClassChoices, crs: CRS | None
) -> GeoDataFrame:
    """Return the points with an empty class. `crs` is the scene's."""
    import geopandas as gpd
    import pandas as pd

    x = np.array([suggestion.x for suggestion in suggestions])
    y = np.array([suggestion.y for suggestion in suggestions])
    has_codes = all(isinstance(value, int) for value in choices.values.values())
    columns = {
        "point": np.array([suggestion.point for suggestion in suggestions], np.int32),
        choices.field: pd.array([None] * len(x), "Int64" if has_codes else "object"),
        "round": np.array([suggestion.round for suggestion in suggestions], np.int32),
    }
    degrees = np.round([suggestion.degrees for suggestion in suggestions], 7)
    if degrees.any():
        columns["lon"], columns["lat"] = degrees.T
    columns[RECORD_FIELD] = np.array([suggestion.to_text() for suggestion in suggestions], object)
    return gpd.GeoDataFrame(columns, geometry=gpd.points_from_xy(x, y), crs=crs)


def write_suggestions(
    path: Path, points: GeoDataFrame, choices: ClassChoices, crs: CRS | None
) -> None:
    """Write a `suggestion_table` as a GeoPackage, whose form in QGIS lists the classes."""
    import pyarrow as pa

    from landcover.io.geopackage import GEOMETRY, add_layer, writing_geopackage

    columns = {}
    for name in points.columns.drop("geometry"):
        is_text = points[name].dtype.kind == "O"
        columns[name] = pa.array(points[name], pa.string() if is_text else None)
    columns[GEOMETRY] = pa.array(points.geometry.to_wkb(), pa.binary())
    hidden = [name for name in ("lon", "lat", RECORD_FIELD) if name in columns]
    style = sample_style(choices.field, choices.values, hidden)
    with writing_geopackage(path) as scratch:
        add_layer(scratch, points_layer(path), pa.table(columns), "Point", crs, *style)
        protect_answers(path)  # again, since they may have been saved during the run


def check_suggestion_path(path: Path) -> None:
    """Refuse a path that is not that of a GeoPackage, or whose file holds answers."""
    if path.suffix.lower() != ".gpkg":
        raise OutputError(
            f"Suggested points are written as a GeoPackage. Name it {path.with_suffix('.gpkg')}."
        )
    protect_answers(path)


def protect_answers(path: Path) -> None:
    """Raise an OutputError if a file has suggested points, and anything was filled in."""
    for layer in suggestion_layers(path):
        import pyogrio

        fields = pyogrio.read_dataframe(path, layer=layer, read_geometry=False)
        entered = [name for name in fields if column_key(name) not in OWN_FIELDS]
        if fields[entered].notna().to_numpy().any():
            raise OutputError(
                f"{path} holds answers, so it is never replaced. Give it as one more "
                f"{Option('labels')}, and give {Option('suggest')} a new name."
            )


def suggestion_layers(path: Path) -> list[str]:
    """Return the layers of suggested points in a GeoPackage, if `path` is one."""
    if path.suffix.lower() != ".gpkg" or not path.is_file():
        return []
    import pyogrio
    from pyogrio.errors import DataSourceError

    try:
        layers = pyogrio.list_layers(path)[:, 0]
    except DataSourceError:
        return []
    return [
        layer
        for layer in layers
        if RECORD_FIELD in map(column_key, pyogrio.read_info(path, layer=layer)["fields"])
    ]
