"""Coordinates in pairs of columns, as spreadsheets, GPS units and survey tools name them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from landcover.errors import InputError
from landcover.io.tables.positions import parse_angle, refuse_unread

_AXES = {
    "longitude": (
        r"(decimal|gps)?(lon|long|lng|longitude|longitud|longitudine)(dd)?|länge|längengrad"
    ),
    "latitude": r"(decimal|gps)?(lat|latitude|latitud|latitudine)(dd)?|breite|breitengrad",
    "x": r"(utm|coord)?x(coord|coordinate|utm)?|(utm)?eastings?|east|este|rechtswert|utme",
    "y": r"(utm|coord)?y(coord|coordinate|utm)?|(utm)?northings?|north|norte|hochwert|utmn",
}
_ANGLES = ("longitude", "latitude")
# Words that say how a coordinate is written, or which part of it a column holds.
_PARTS = {
    "whole": r"d|dd|deg|degs|degrees?|dms|ddm|dec|decimal|met(er|re)s|wgs|84|coord|coordinates?",
    "minutes": r"m|min|mins|minutes?",
    "seconds": r"s|sec|secs|seconds?",
    "hemisphere": r"hem|hemi|hemisphere|ref|dir|direction|ns|ew",
}
_EXAMPLES = {"latitude": "35.8 or 35°48'00\"N", "longitude": "-78.6 or 78°36'00\"W"}
_SOUTH_OR_WEST_HEADER = re.compile(r"[(\[°]\s*(S|W|[Ss]outh|[Ww]est)\s*[)\]]?$")


class _Meaning(NamedTuple):
    """What the name of a column says that it holds."""

    axis: str  # a key of _AXES
    part: str  # a key of _PARTS
    stem: str = ""  # the rest of the name, which the other columns of the position share


_INITIALS = {
    "ns": _Meaning("latitude", "hemisphere"),
    "ew": _Meaning("longitude", "hemisphere"),
    "e": _Meaning("x", "whole"),
    "n": _Meaning("y", "whole"),
}


class Pair(NamedTuple):
    """The columns of one position. `x` and `y` give the column of each part, such as "whole"."""

    stem: str  # such as "gps" for `gps_lat` and `gps_lon`
    are_angles: bool
    x: dict[str, str]
    y: dict[str, str]

    @property
    def columns(self) -> list[str]:
        return [*self.x.values(), *self.y.values()]

    def points(self, table: pd.DataFrame, title: str) -> np.ndarray:
        """Return a shapely point for each row, or None where a coordinate is empty."""
        x = _read_coordinate(table, self.x, "longitude", title)
        y = _read_coordinate(table, self.y, "latitude", title)
        points = shapely.points(x, y)
        points[~(np.isfinite(x) & np.isfinite(y))] = None
        return points


def find_pairs(columns: Iterable[str]) -> list[Pair]:
    """Return every pair of coordinates among the names of columns."""
    parts: dict[tuple[str, str], dict[str, str]] = {}
    for column in sorted(columns, key=len):
        meaning = _meaning_of(column)
        if meaning:
            parts.setdefault((meaning.stem, meaning.axis), {}).setdefault(meaning.part, column)
    pairs = []
    for stem in dict.fromkeys(stem for stem, _ in parts):
        for x_axis, y_axis in (_ANGLES, ("x", "y")):
            x = parts.get((stem, x_axis), {})
            y = parts.get((stem, y_axis), {})
            if "whole" in x and "whole" in y:
                pairs.append(Pair(stem, x_axis in _ANGLES, x, y))
    return pairs


def coordinate_columns(columns: list[str]) -> list[str]:
    """Return the columns of every pair."""
    return [column for pair in find_pairs(columns) for column in pair.columns]


def columns_of_split_angles(columns: list[str]) -> list[str]:
    """Return the columns of angles whose degrees and minutes lie in separate columns."""
    return [
        column
        for pair in find_pairs(columns)
        for parts in (pair.x, pair.y)
        if "minutes" in parts
        for column in parts.values()
    ]


def words_of(column: str) -> list[str]:
    """Return the words of a column's name in lower case, without a unit in brackets.

    >>> words_of("site-GPSLatitude (°)")
    ['site', 'gps', 'latitude']
    """
    text = re.sub(r"[(\[].*?[)\]]", " ", column)
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", " ", text)
    text = re.sub(r"(?i)utm[ _]?([en])$", r"utm\1", text)
    return re.findall(r"[^\W\d_]+|\d+", text.lower())


def _meaning_of(column: str) -> _Meaning | None:
    words = words_of(column)
    if "".join(words) in _INITIALS:
        return _INITIALS["".join(words)]
    axes = [_key_that_matches(_AXES, word) for word in words]
    angle_positions = [position for position, axis in enumerate(axes) if axis in _ANGLES]
    positions = angle_positions or [position for position, axis in enumerate(axes) if axis]
    if not positions:
        return None
    # The last such word decides, since a survey's question comes first: "Lat and long_latitude".
    position = positions[-1]
    axis = axes[position]
    other_words = words[:position] + words[position + 1 :]
    stem = " ".join(word for word in other_words if not _key_that_matches(_PARTS, word))
    part = _key_that_matches(_PARTS, words[-1]) if axis in _ANGLES else ""
    return _Meaning(axis, part or "whole", stem)


def _key_that_matches(patterns: dict[str, str], word: str) -> str:
    """Return the key of the pattern that matches a word, or "" if none does."""
    return next((key for key, pattern in patterns.items() if re.fullmatch(pattern, word)), "")


def _read_coordinate(
    table: pd.DataFrame, columns: dict[str, str], axis: str, title: str
) -> np.ndarray:
    """Return one coordinate of each row, from a single column or from its parts."""
    cells = table[columns["whole"]]
    values = pd.to_numeric(cells, errors="coerce").astype(float)
    header_is_negative = _SOUTH_OR_WEST_HEADER.search(columns["whole"]) is not None
    if (values % 1 > 0).any():
        # These are decimal degrees, so any minutes and seconds beside them only repeat them.
        columns = {part: columns[part] for part in ("whole", "hemisphere") if part in columns}
    if len(columns) > 1:
        if "hemisphere" not in columns:
            _check_sign_of_zero(table, columns, title)
        cells = _joined_parts(table, columns)
        values[:] = np.nan
    is_text = values.isna() & cells.notna()
    values[is_text] = np.array([parse_angle(str(cell), axis) for cell in cells[is_text]], float)
    form = f"a number or an angle, such as {_EXAMPLES[axis]}"
    refuse_unread(cells, values.isna().to_numpy(), title, form)
    # As in "Longitude (°W)", over numbers with no sign.
    if header_is_negative and not (values < 0).any():
        values = -values
    return values.to_numpy()


def _joined_parts(table: pd.DataFrame, columns: dict[str, str]) -> pd.Series:
    """Return each row's degrees, minutes, seconds and hemisphere as one text."""
    whole = table[columns["whole"]]
    parts = table.loc[whole.notna(), [columns[part] for part in _PARTS if part in columns]]
    texts = pd.Series(
        [" ".join(str(cell) for cell in row if pd.notna(cell)) for row in parts.to_numpy(object)],
        index=parts.index,
        dtype=object,
        name=whole.name,
    ).reindex(table.index)
    # Under one degree, the sign may stand on the minutes or on the seconds.
    is_zero = pd.to_numeric(whole, errors="coerce") == 0
    needs_sign = is_zero & _has_minus(table, columns)
    texts[needs_sign] = ["-" + text.replace("-", "") for text in texts[needs_sign]]
    return texts


def _has_minus(table: pd.DataFrame, columns: dict[str, str]) -> np.ndarray:
    """Tell for each row whether any part of its angle has a minus sign, as -0 has."""
    parts = table[list(columns.values())].apply(pd.to_numeric, errors="coerce").astype(float)
    return np.signbit(parts.fillna(0).to_numpy()).any(axis=1)


def _check_sign_of_zero(table: pd.DataFrame, columns: dict[str, str], title: str) -> None:
    """Refuse 0 degrees among negative ones if it may be -0, which a spreadsheet saves as 0."""
    degrees = pd.to_numeric(table[columns["whole"]], errors="coerce").astype(float)
    is_zero = degrees == 0
    zeros_show_signs = (is_zero & _has_minus(table, columns)).any()
    if is_zero.any() and (degrees < 0).any() and not zeros_show_signs:
        raise InputError(
            f"In {title}, row {is_zero.idxmax()}, column {columns['whole']!r} has 0 degrees among "
            "negative ones, and a spreadsheet saves -0 as 0. Give the hemisphere in a column "
            "such as lat_hem or lon_hem, or give decimal degrees."
        )
