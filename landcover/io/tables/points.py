"""A CSV file of places, with two columns of coordinates or one of WKT."""

from __future__ import annotations

import re
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from landcover.core.names import column_key, listed
from landcover.errors import InputError
from landcover.io.tables.reading import read_table

_LONGITUDE = ("longitude", "lon", "long", "lng", "decimallongitude")
_LATITUDE = ("latitude", "lat", "decimallatitude")
_X = ("x", "easting", "east", "x_coord", "xcoord", "point_x", "utm_x", "coord_x")
_Y = ("y", "northing", "north", "y_coord", "ycoord", "point_y", "utm_y", "coord_y")
_WKT = ("wkt", "geometry", "geom", "wkt_geom", "the_geom")


def read_point_table(path: Path) -> gpd.GeoDataFrame:
    """Longitude and latitude are taken as WGS 84; other coordinates have no CRS. The index is the row number."""
    known = _LONGITUDE + _LATITUDE + _X + _Y + _WKT
    table = read_table(path, known)
    # A unit may follow the name, as in "Easting (m)".
    keys = {name: re.sub(r"_*([(\[].*|_dd|_deg|_m)$", "", column_key(name)) for name in table.columns}
    longitude, latitude, x, y, wkt = (
        next((name for key in wanted for name in keys if keys[name] == key), None)
        for wanted in (_LONGITUDE, _LATITUDE, _X, _Y, _WKT)
    )
    if wkt:
        texts = table[wkt].map(str, na_action="ignore").to_numpy(object, na_value=None)
        geometry, crs = shapely.from_wkt(texts, on_invalid="fix"), None
        _refuse_unread(table[wkt], shapely.is_missing(geometry), path, "WKT, such as POINT (-78.6 35.8)")
    elif longitude and latitude:
        geometry, crs = _points(table[longitude], table[latitude], path), "EPSG:4326"
    elif x and y:
        geometry, crs = _points(table[x], table[y], path), None
    else:
        raise InputError(
            f"{path} has no coordinates: its columns are {listed(table.columns)}. "
            "Name two of them lon and lat, x and y, or easting and northing, or give a column named wkt."
        )
    return gpd.GeoDataFrame(table[[name for name in keys if keys[name] not in known]], geometry=geometry, crs=crs)


def _points(x: pd.Series, y: pd.Series, path: Path) -> np.ndarray:
    coordinates = np.column_stack([pd.to_numeric(axis, errors="coerce").astype(float) for axis in (x, y)])
    for axis, unread in zip((x, y), np.isnan(coordinates).T, strict=True):
        _refuse_unread(axis, unread, path, "a plain number, such as -78.6")
    return np.where(np.isfinite(coordinates).all(axis=1), shapely.points(coordinates), np.array(None))


def _refuse_unread(column: pd.Series, unread: np.ndarray, path: Path, form: str) -> None:
    cells = column[unread].dropna()
    if len(cells):
        raise InputError(
            f"In {path}, row {cells.index[0]}, column {column.name!r}, {str(cells.iloc[0])[:60]!r} "
            f"is not a position. Write it as {form}."
        )
