"""A table of places, under the column names that spreadsheets, GPS units and survey tools give their positions."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely

from landcover.core.names import column_key, listed
from landcover.errors import InputError
from landcover.io.tables.positions import parse_angle, parse_place
from landcover.io.tables.reading import read_sheets

_AXES = {
    "longitude": r"(decimal|gps)?(lon|long|lng|longitude|longitud|longitudine)(dd)?|länge|längengrad",
    "latitude": r"(decimal|gps)?(lat|latitude|latitud|latitudine)(dd)?|breite|breitengrad",
    "x": r"(utm|coord)?x(coord|coordinate|utm)?|(utm)?eastings?|east|este|rechtswert|utme",
    "y": r"(utm|coord)?y(coord|coordinate|utm)?|(utm)?northings?|north|norte|hochwert|utmn",
}
# Words that say how a coordinate is written, or which part of it a column holds.
_PARTS = {
    "whole": r"d|dd|deg|degs|degrees?|dms|ddm|dec|decimal|met(er|re)s|wgs|84|coord|coordinates?",
    "minutes": r"m|min|mins|minutes?",
    "seconds": r"s|sec|secs|seconds?",
    "hemisphere": r"hem|hemi|hemisphere|ref|dir|direction|ns|ew",
}
_SHAPE = re.compile(r"wkt|(wkt_|the_|sample_)?geom|geometry|\.geo|geojson")
_ALONE = {"ns": "latitude", "ew": "longitude", "e": "x", "n": "y"}
_ONE_CELL = re.compile(
    r"geo(point|trace|shape)|gps|location|position|coord\w*|point|lat(itude)?|latl[no]\w+|lon\w*lat"
)
_CRS = re.compile(r"(.*_)?(srs|crs|epsg)(_id|_code)?")
_ZONE = re.compile(r"(utm_?)?zone(_.*)?")
# Where a form was opened, and what came with Collect Earth Online's plot file.
_INCIDENTAL = re.compile(r"start geopoint.*|pl .*")


class _Axis(NamedTuple):
    name: str  # a key of _AXES
    stem: str  # the rest of the column's name, which its partner shares
    part: str


class _Places(NamedTuple):
    shapes: np.ndarray
    crs: Any


def read_point_tables(path: Path, sheet: str | None = None) -> dict[str, gpd.GeoDataFrame]:
    """The places of each sheet that has some, by row number. Longitude and latitude are taken as WGS 84."""
    tables, found = read_sheets(path, _names_positions, sheet), {}
    for name, table in tables.items():
        title = f"the sheet {name!r} of {path}" if name else str(path)
        if (
            places := _from_shapes(table, title)
            or _from_pairs(table, title)
            or _from_one_column(table, title)
        ):
            used = [
                column
                for pair in _pairs(table.columns).values()
                for axis in pair
                for column in axis.values()
            ]
            fields = table[
                [column for column in table if column not in used and not _is_shape(column)]
            ]
            found[name] = gpd.GeoDataFrame(
                _commonest_answers(fields), geometry=places.shapes, crs=places.crs
            )
    if not found:
        columns = max(tables.values(), key=len).columns
        raise InputError(
            f"{path} has no coordinates: its columns are {listed(columns)}. "
            "Name two of them lon and lat, x and y, or easting and northing, or give a column named wkt."
        )
    return found


def _commonest_answers(fields: pd.DataFrame) -> pd.DataFrame:
    """Collect Earth Online gives a plot's percentage of each answer, as `Question:Answer`. A tie gives no answer."""
    if not {"plotid", "plot_id"} & set(map(column_key, fields)):
        return fields
    columns = [name for name in fields.select_dtypes("number") if ":" in name]
    for question in dict.fromkeys(name.rpartition(":")[0] for name in columns):
        shares = fields[[name for name in columns if name.rpartition(":")[0] == question]].fillna(0)
        if (
            shares.shape[1] > 1
            and question not in fields
            and np.isclose(shares.sum(axis=1).max(), 100, atol=1)
        ):
            alone = shares.eq(shares.max(axis=1), axis=0).sum(axis=1) == 1
            answers = shares.idxmax(axis=1).str.rpartition(":")[2].where(alone)
            fields = fields.drop(columns=shares.columns).assign(**{question: answers})
    return fields


def _names_positions(header: list[str]) -> bool:
    return bool(_pairs(header)) or any(map(_is_shape, header))


def _is_shape(column: str) -> bool:
    return _SHAPE.fullmatch(column_key(column)) is not None


def _words(column: str) -> list[str]:
    """Those of `GPSLatitude`, `site-gps:Latitude` or `lat_2_Place`, without a unit in brackets."""
    spaced = re.sub(
        r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])",
        " ",
        re.sub(r"[(\[].*?[)\]]", " ", column),
    )
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?i)utm[ _]?([en])$", r"utm\1", spaced).lower())


def _axis(column: str) -> _Axis | None:
    words = _words(column)
    if alone := _ALONE.get("".join(words)):
        return _Axis(alone, "", "hemisphere" if alone.endswith("itude") else "whole")
    # The last such word decides, since a survey's question comes first: "_Location (lat, long)_latitude".
    named = [
        (at, axis)
        for at, word in enumerate(words)
        for axis in _AXES
        if re.fullmatch(_AXES[axis], word)
    ]
    if not named:
        return None
    at, name = ([one for one in named if one[1].endswith("itude")] or named)[-1]
    parts = {word: part for word in words for part in _PARTS if re.fullmatch(_PARTS[part], word)}
    stem = " ".join(word for word in words[:at] + words[at + 1 :] if word not in parts)
    return _Axis(name, stem, parts.get(words[-1], "whole") if name.endswith("itude") else "whole")


def _pairs(columns: Iterable[str]) -> dict[tuple[str, bool], tuple[dict[str, str], dict[str, str]]]:
    """By stem and whether they are angles: the columns of x and of y, each by the part that it holds."""
    axes: dict[tuple[str, str], dict[str, str]] = {}
    for column in sorted(columns, key=len):
        if axis := _axis(column):
            axes.setdefault((axis.stem, axis.name), {}).setdefault(axis.part, column)
    return {
        (stem, x == "longitude"): (axes[stem, x], axes[stem, y])
        for stem, _ in axes
        for x, y in (("longitude", "latitude"), ("x", "y"))
        if "whole" in axes.get((stem, x), ()) and "whole" in axes.get((stem, y), ())
    }


def _from_shapes(table: pd.DataFrame, title: str) -> _Places | None:
    """A column of WKT or GeoJSON. Earth Engine leaves its own empty unless asked for geometries."""
    for column in filter(_is_shape, table.columns):
        cells = table[column].dropna().astype(str)
        is_json, texts = (
            cells.str.startswith("{").any(),
            cells.reindex(table.index).to_numpy(object, na_value=None),
        )
        shapes = (
            shapely.from_geojson(texts, "ignore")
            if is_json
            else shapely.from_wkt(texts, on_invalid="fix")
        )
        if (
            not is_json
            and shapely.is_missing(shapes).all()
            and len(cells)
            and parse_place(cells.iloc[0])
        ):
            continue
        _refuse_unread(
            table[column],
            shapely.is_missing(shapes),
            title,
            "WKT, such as POINT (-78.6 35.8), or GeoJSON",
        )
        if shapely.get_num_coordinates(shapes).any():
            stated = (
                cells.str.extract(r'"name":\s*"(EPSG:\d+)"')[0]
                .reindex(table.index)
                .fillna("EPSG:4326")
            )
            return _in_one_crs(shapes, stated if is_json else _stated_crs(table), title)
    return None


def _from_pairs(table: pd.DataFrame, title: str) -> _Places | None:
    pairs = _pairs(table.columns)
    if not pairs:
        return None

    def rank(key: tuple[str, bool]) -> tuple[bool, ...]:
        stem, angles = key
        x = pairs[key][0]["whole"]
        return (
            table[x].notna().any(),
            not _INCIDENTAL.fullmatch(stem),
            _words(x) != ["e"],
            not stem,
            angles,
        )

    best = max(pairs, key=rank)
    if len(rivals := [pairs[key][1]["whole"] for key in pairs if rank(key) == rank(best)]) > 1:
        raise InputError(
            f"{title} has several positions: {listed(rivals)}. Name the right two columns lat and lon."
        )
    (_, angles), (x, y) = best, pairs[best]
    xy = np.column_stack(
        [_coordinate(table, x, "longitude", title), _coordinate(table, y, "latitude", title)]
    )
    shapes = np.where(np.isfinite(xy).all(axis=1), shapely.points(xy), np.array(None))
    return (
        _Places(shapes, "EPSG:4326") if angles else _in_one_crs(shapes, _stated_crs(table), title)
    )


def _coordinate(table: pd.DataFrame, columns: dict[str, str], axis: str, title: str) -> np.ndarray:
    cells = table[columns["whole"]]
    values = pd.to_numeric(cells, errors="coerce").astype(float)
    if (values % 1 > 0).any():  # decimal degrees, with the same in minutes and seconds beside them
        columns = {
            part: column for part, column in columns.items() if part in ("whole", "hemisphere")
        }
    if len(columns) > 1:
        parts = table.loc[cells.notna(), [columns[part] for part in _PARTS if part in columns]]
        texts = [
            " ".join(str(cell) for cell in row if pd.notna(cell))
            for row in parts.itertuples(index=False)
        ]
        cells, values = (
            pd.Series(texts, parts.index, object, cells.name).reindex(table.index),
            values * np.nan,
        )
    written = values.isna() & cells.notna()
    values[written] = np.array([parse_angle(str(cell), axis) for cell in cells[written]], float)
    example = "35.8 or 35°48'00\"N" if axis == "latitude" else "-78.6 or 78°36'00\"W"
    _refuse_unread(
        cells, values.isna().to_numpy(), title, f"a number or an angle, such as {example}"
    )
    # As in "Longitude (°W)", over numbers with no sign.
    if (
        re.search(r"[(\[°]\s*(S|W|[Ss]outh|[Ww]est)\s*[)\]]?$", columns["whole"])
        and not (values < 0).any()
    ):
        values = -values
    return values.to_numpy()


def _from_one_column(table: pd.DataFrame, title: str) -> _Places | None:
    """Both angles in one cell: under a name that says so, or under any if the cells can be nothing else."""
    found = []
    for column in table:
        cells, words = table[column].dropna().head(20).astype(str), _words(column)
        named = _is_shape(column) or any(map(_ONE_CELL.fullmatch, words))
        unmistakable = cells.str.contains(r"[NSns].*[EWew]|(?:\S+ ){3}\S")
        places = cells[unmistakable | named].map(parse_place).notna()
        if 2 * places.sum() > len(cells) and not _INCIDENTAL.fullmatch(" ".join(words)):
            found.append(column)
    if not found:
        return None
    # A form may ask for a point or for an outline, but then each row has only one.
    if (table[found].notna().sum(axis=1) > 1).any():
        raise InputError(
            f"{title} has several positions: {listed(found)}. Keep only the right column."
        )
    shapes = np.full(len(table), None)
    for column in found:
        cells = table.pop(column)
        filled = cells.notna().to_numpy()
        swapped = bool(re.search(r"(?i)(lon|lng).*lat", column))
        shapes[filled] = [parse_place(str(cell), swapped) for cell in cells[filled]]
        _refuse_unread(
            cells, shapely.is_missing(shapes), title, "latitude and longitude, such as 35.8 -78.6"
        )
    return _Places(shapes, "EPSG:4326")


def _stated_crs(table: pd.DataFrame) -> pd.Series:
    """The CRS of each row, from a column such as Collect Earth's `location_srs`, or of UTM zones such as 22M."""
    for column in table:
        if _CRS.fullmatch(column_key(column)):
            return (
                table.pop(column).dropna().astype(str).str.removesuffix(".0").reindex(table.index)
            )
        if _ZONE.fullmatch(column_key(column)):
            # S is left out: it may be the south, or a band of latitude in the north.
            zones = (
                table[column].dropna().astype(str).str.extract(r"^([1-5]?\d|60) ?([C-HJ-NP-RT-X])$")
            )
            if len(zones) and zones.notna().all(axis=None):
                del table[column]
                codes = zones[0].astype(int) + np.where(zones[1] < "N", 32700, 32600)
                return codes.astype(str).reindex(table.index)
    return pd.Series(None, table.index, object)


def _in_one_crs(shapes: np.ndarray, stated: pd.Series, title: str) -> _Places:
    first = None
    for name in stated.dropna().unique():
        try:
            crs = pyproj.CRS.from_user_input(name)
        except pyproj.exceptions.CRSError as error:
            raise InputError(
                f"{title} states the unknown CRS {name!r}. Write it as EPSG:4326 is written."
            ) from error
        first, rows = first or crs, stated.isin([name]).to_numpy()
        shapes[rows] = gpd.GeoSeries(shapes[rows], crs=crs).to_crs(first).to_numpy()
    return _Places(shapes, first)


def _refuse_unread(column: pd.Series, unread: np.ndarray, title: str, form: str) -> None:
    cells = column[unread].dropna()
    if len(cells):
        raise InputError(
            f"In {title}, row {cells.index[0]}, column {column.name!r}, {str(cells.iloc[0])[:60]!r} "
            f"is not a position. Write it as {form}."
        )
