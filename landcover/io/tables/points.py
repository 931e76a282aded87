"""A table of places: finding the columns that give each row's position or outline."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely

from landcover.core.names import column_key, listed
from landcover.errors import InputError
from landcover.io.projecting import WGS84, could_be_degrees
from landcover.io.tables.cells import TOTAL
from landcover.io.tables.coordinate_columns import (
    Pair,
    columns_of_split_angles,
    coordinate_columns,
    find_pairs,
    words_of,
)
from landcover.io.tables.header import Expected
from landcover.io.tables.positions import parse_place, refuse_unread
from landcover.io.tables.reading import read_sheets

_GEOMETRY_COLUMN = re.compile(r"wkt|(wkt_|the_|sample_)?geom|geometry|\.geo|geojson")
# The type of a shape, and then a bracket with a coordinate or a further type.
_WKT_TYPE = r"(?:multi|geometry)?(?:point|line|polygon|collection)[a-z ]*"
_WKT_START = rf"(?i)(?:srid=\d+;)?\s*{_WKT_TYPE}\(\s*(?:[-+.\d(]|{_WKT_TYPE}\()"
_GEOMETRY_FORM = "WKT, such as POINT (-78.6 35.8), or GeoJSON"
_POSITION_WORD = re.compile(
    r"geo(point|trace|shape)|gps|location|position|coord\w*|point|lat(itude)?|latl[no]\w+|lon\w*lat"
)
# Two hemispheres, or the four numbers of an ODK geopoint.
_UNMISTAKABLE_POSITION = r"[NSns].*[EWew]|(?:\S+ ){3}\S"
_CRS_COLUMN = re.compile(r"(.*_)?(srs|crs|epsg)(_id|_code)?")
_UTM_ZONE_COLUMN = re.compile(r"(utm_?)?zone(_.*)?")
# S is left out: it may be the south, or a band of latitude in the north.
_UTM_ZONE = r"^([1-5]?\d|60) ?([C-HJ-NP-RT-X])$"
# ODK and Kobo record by themselves where the form was opened, which is no answer.
_WHERE_FORM_OPENED = re.compile(r"(.* )?(start|background) ?geo ?point( .*)?")
_FROM_PLOT_FILE = re.compile(r"pl .*")  # what came with the plot file of Collect Earth Online
_ROWS_TRIED = 20
_SAME_PLACE_DEGREES = 1e-4  # about 10 m


class _Places(NamedTuple):
    shapes: np.ndarray  # one for each row, or None
    crs: Any


def read_point_tables(path: Path, sheet: str | None = None) -> dict[str, gpd.GeoDataFrame]:
    """Return the places of each sheet that has some, indexed by row number.

    Longitude and latitude are WGS 84, unless a column states their CRS.
    """
    expected = Expected(
        is_header=lambda row: bool(_position_columns(row)),
        numeric_columns=coordinate_columns,
        minus_zero_columns=columns_of_split_angles,
    )
    tables = read_sheets(path, expected, sheet)
    layers = {}
    for name, whole_table in tables.items():
        title = f"the sheet {name!r} of {path}" if name else str(path)
        position_columns = _position_columns(list(whole_table.columns))
        table = _without_footer(whole_table, position_columns)
        places = _from_geometry(table, title) or _from_coordinates(table, title)
        if places:
            fields = [column for column in table if column not in position_columns]
            layers[name] = gpd.GeoDataFrame(
                _commonest_answers(table[fields]), geometry=places.shapes, crs=places.crs
            )
    if not layers:
        _refuse_without_positions(max(tables.values(), key=len), str(path))
    return layers


def _refuse_without_positions(table: pd.DataFrame, title: str) -> None:
    for column in filter(_is_geometry_column, table.columns):
        if not table[column].dropna().astype(str).str.startswith("{").any():
            refuse_unread(table[column], np.ones(len(table), bool), title, _GEOMETRY_FORM)
    recorded = [name for name in table if _WHERE_FORM_OPENED.fullmatch(" ".join(words_of(name)))]
    if recorded:
        raise InputError(
            f"The only position in {title} is {recorded[0]!r}, which is where the form was opened. "
            "If that is the labelled place, rename the column to gps."
        )
    raise InputError(
        f"{title} has no coordinates: its columns are {listed(table.columns)}. Name two of them "
        "lon and lat, x and y, or easting and northing, or give a column named wkt."
    )


def _commonest_answers(fields: pd.DataFrame) -> pd.DataFrame:
    """Give each plot of Collect Earth Online its commonest answer to each question.

    The table has the percentage of each answer, as `Question:Answer`. A tie gives no answer.
    """
    if {"plotid", "plot_id"}.isdisjoint(map(column_key, fields)):
        return fields
    questions: dict[str, list[str]] = {}
    for column in fields.select_dtypes("number"):
        if ":" in column:
            questions.setdefault(column.rpartition(":")[0], []).append(column)
    for question, columns in questions.items():
        shares = fields[columns].fillna(0)
        are_percentages = np.isclose(shares.sum(axis=1).max(), 100, atol=1)
        if len(columns) > 1 and question not in fields and are_percentages:
            has_one_winner = shares.eq(shares.max(axis=1), axis=0).sum(axis=1) == 1
            answers = shares.idxmax(axis=1).str.rpartition(":")[2].where(has_one_winner)
            fields = fields.drop(columns=columns).assign(**{question: answers})
    return fields


def _position_columns(names: list[str]) -> list[str]:
    return [*coordinate_columns(names), *filter(_is_geometry_column, names)]


def _without_footer(table: pd.DataFrame, position_columns: list[str]) -> pd.DataFrame:
    """Drop a last row that has the word "Total" or its like in place of a position."""
    if any(TOTAL.fullmatch(str(table[column].iloc[-1])) for column in position_columns):
        return table.iloc[:-1].copy()
    return table


def _is_geometry_column(column: str) -> bool:
    return _GEOMETRY_COLUMN.fullmatch(column_key(column)) is not None


def _is_incidental(name: str) -> bool:
    return bool(_WHERE_FORM_OPENED.fullmatch(name) or _FROM_PLOT_FILE.fullmatch(name))


def _from_geometry(table: pd.DataFrame, title: str) -> _Places | None:
    """Read the first column that holds WKT or GeoJSON.

    One that is only named so is passed over: it may hold a word, or Earth Engine's empty shapes.
    """
    for column in filter(_is_geometry_column, table.columns):
        cells = table[column].dropna().astype(str)
        if cells.str.startswith("{").any():
            shapes = shapely.from_geojson(_texts(cells, table), on_invalid="ignore")
            row_crs = cells.str.extract(r'"name":\s*"(EPSG:\d+)"')[0].fillna(WGS84)
        elif cells.str.match(_WKT_START).any():
            row_crs = pd.Series(dtype=object)
            # PostGIS may write the CRS before the shape.
            if cells.str.startswith("SRID=").any():
                row_crs = cells.str.extract(r"^SRID=(\d+);")[0].dropna()
                cells = cells.str.replace(r"^SRID=\d+;", "", regex=True)
            shapes = shapely.from_wkt(_texts(cells, table), on_invalid="fix")
        else:
            continue
        refuse_unread(table[column], shapely.is_missing(shapes), title, _GEOMETRY_FORM)
        if shapely.get_num_coordinates(shapes).any():
            if row_crs.empty:
                row_crs = _pop_row_crs(table, shapes)
            return _in_one_crs(shapes, row_crs.reindex(table.index), title)
    return None


def _texts(cells: pd.Series, table: pd.DataFrame) -> np.ndarray:
    return cells.reindex(table.index).to_numpy(object, na_value=None)


def _from_coordinates(table: pd.DataFrame, title: str) -> _Places | None:
    """Read pairs of columns, and columns that hold a whole position or outline in each cell.

    A form may ask for a point in one row and for an outline in the next, so each row takes the
    answer that it has.
    """
    pairs = _best_pairs(table)
    answers = {pair.y["whole"]: pair.points(table, title) for pair in pairs}
    if pairs and not pairs[0].are_angles:
        shapes = _one_shape_per_row(answers, title)
        return _in_one_crs(shapes, _pop_row_crs(table, shapes), title)

    # Plain `lat` and `lon` are the user's own choice, so other columns only fill their gaps.
    is_open = np.ones(len(table), bool)
    if pairs and not pairs[0].stem:
        is_open = shapely.is_missing(answers[pairs[0].y["whole"]])
    has_gaps = is_open.any()
    # Kobo writes a geopoint both in one cell and as a pair.
    stems = {pair.stem for pair in pairs}
    paired = {column for pair in pairs for column in pair.columns}
    for column in list(table.columns):
        is_repeat = column in paired or " ".join(words_of(column)) in stems
        if has_gaps and not is_repeat and _holds_positions(table[column]):
            cells = table.pop(column).where(is_open)
            answers[column] = _read_positions(cells, title)
    if not answers:
        return None
    shapes = _one_shape_per_row(answers, title)
    return _Places(shapes, _crs_of_angles(table))


def _best_pairs(table: pd.DataFrame) -> list[Pair]:
    """Return the likeliest pair, or several if they are equally likely."""

    def rank(pair: Pair) -> tuple[bool, ...]:
        is_spelled_out = words_of(pair.x["whole"]) != ["e"]
        return not _is_incidental(pair.stem), is_spelled_out, not pair.stem, pair.are_angles

    pairs = [
        pair for pair in find_pairs(table.columns) if not _WHERE_FORM_OPENED.fullmatch(pair.stem)
    ]
    pairs = [pair for pair in pairs if table[pair.x["whole"]].notna().any()]
    best = max(map(rank, pairs), default=None)
    return [pair for pair in pairs if rank(pair) == best]


def _holds_positions(column: pd.Series) -> bool:
    """Tell whether most cells hold positions, by their form or with help from the column's name."""
    words = words_of(str(column.name))
    if _is_incidental(" ".join(words)):
        return False
    cells = column.dropna().head(_ROWS_TRIED).astype(str)
    is_named = _is_geometry_column(str(column.name)) or any(map(_POSITION_WORD.fullmatch, words))
    candidates = cells if is_named else cells[cells.str.contains(_UNMISTAKABLE_POSITION)]
    return 2 * sum(parse_place(cell) is not None for cell in candidates) > len(cells)


def _read_positions(cells: pd.Series, title: str) -> np.ndarray:
    longitude_first = re.search(r"(?i)(lon|lng).*lat", str(cells.name)) is not None
    is_filled = cells.notna().to_numpy()
    shapes = np.full(len(cells), None)
    shapes[is_filled] = [parse_place(str(cell), longitude_first) for cell in cells[is_filled]]
    form = "latitude and longitude, such as 35.8 -78.6"
    refuse_unread(cells, shapely.is_missing(shapes), title, form)
    return shapes


def _one_shape_per_row(answers: dict[str, np.ndarray], title: str) -> np.ndarray:
    """Give each row its first answer. Any further answer of the row must be at the same place."""
    shapes, *further_answers = answers.values()
    for further in further_answers:
        is_empty = shapely.is_missing(shapes)
        both = ~is_empty & ~shapely.is_missing(further)
        if (shapely.distance(shapes[both], further[both]) > _SAME_PLACE_DEGREES).any():
            raise InputError(
                f"{title} has several positions: {listed(answers)}. Keep only the right one, "
                "or name its two columns lat and lon."
            )
        shapes = np.where(is_empty, further, shapes)
    return shapes


def _crs_of_angles(table: pd.DataFrame) -> Any:
    """Return the geographic CRS that a column states for all rows, or else WGS 84.

    A projected CRS there belongs to other columns, such as `x` and `y`.
    """
    for column in table:
        names = _crs_names(table[column]).unique() if _is_crs_column(column) else []
        if len(names) == 1:
            crs = _known_crs(names[0])
            if crs and crs.is_geographic:
                return crs
    return WGS84


def _is_crs_column(column: str) -> bool:
    return _CRS_COLUMN.fullmatch(column_key(column)) is not None


def _crs_names(column: pd.Series) -> pd.Series:
    return column.dropna().astype(str).str.removesuffix(".0")


def _known_crs(name: str) -> pyproj.CRS | None:
    try:
        return pyproj.CRS.from_user_input(name)
    except pyproj.exceptions.CRSError:
        return None


def _pop_row_crs(table: pd.DataFrame, shapes: np.ndarray) -> pd.Series:
    """Take from the table each row's CRS: a column such as `srs`, or UTM zones such as 22M."""
    for column in table:
        if _is_crs_column(column):
            return _crs_names(table.pop(column)).reindex(table.index)
        if _UTM_ZONE_COLUMN.fullmatch(column_key(column)):
            zones = table[column].dropna().astype(str).str.extract(_UTM_ZONE)
            are_utm_zones = len(zones) and zones.notna().all(axis=None)
            # Beside degrees, "1C" and "2D" are the user's names for districts.
            if are_utm_zones and not could_be_degrees(shapely.get_coordinates(shapes)):
                del table[column]
                is_south = zones[1] < "N"
                codes = zones[0].astype(int) + np.where(is_south, 32700, 32600)
                return codes.astype(str).reindex(table.index)
    return pd.Series(None, index=table.index, dtype=object)


def _in_one_crs(shapes: np.ndarray, row_crs: pd.Series, title: str) -> _Places:
    """Convert the shapes to the first CRS that a row states."""
    names = row_crs.dropna().unique()
    unstated = row_crs.isna() & ~shapely.is_missing(shapes)
    if len(names) > 1 and unstated.any():
        raise InputError(
            f"Row {unstated.idxmax()} of {title} states no CRS or UTM zone, and the other rows "
            f"have several: {listed(names)}. Fill it in."
        )
    first_crs = None
    for name in names:
        crs = _known_crs(name)
        if crs is None:
            raise InputError(
                f"{title} states the unknown CRS {name!r}. Write it as EPSG:4326 is written."
            )
        first_crs = first_crs or crs
        rows = row_crs.isin([name]).to_numpy()
        shapes[rows] = gpd.GeoSeries(shapes[rows], crs=crs).to_crs(first_crs).to_numpy()
    return _Places(shapes, first_crs)
