"""The names and colours of a raster's classes, from wherever other programs keep them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from rasterio.io import MemoryFile

from landcover.core.names import tidy

# GDAL's numbers for what a column of an attribute table is used for.
_COLUMN_USAGES = {
    "2": "class_name",
    "3": "min",
    "4": "max",
    "5": "value",
    "6": "red",
    "7": "green",
    "8": "blue",
}
# Titles of the column that holds the names, from the likeliest to the least likely.
_NAME_COLUMNS = (
    "class_?names?",
    ".*(name|label).*",
    ".*(class|cover|categor|legend|desc|lulc|type).*",
    ".*",
)
# Text that is no name, such as "3", "1 - 2", "<= 5" or "#00ff00".
_NOT_A_NAME = re.compile(r"(?!=)[-+<>=≤≥.,\d\s]*|#[0-9a-fA-F]{6,8}")
# The tags of names, codes and colours: in the CF conventions, and in Earth Engine.
_LEGEND_TAGS = (
    ("flag_meanings", "flag_values", "flag_colors"),
    ("class_names", "class_values", "class_palette"),
)
# A line of a .clr file: a code, red, green and blue, then perhaps an opacity and a name.
_COLOUR_MAP_LINE = re.compile(
    r"^ *([\d.]+)[ \t,]+(\d+)[ \t,]+(\d+)[ \t,]+(\d+)(?:[ \t,]+\d+(?=[\s,]|$))?[ \t,]*(.*)",
    re.MULTILINE,
)


class ClassNames(NamedTuple):
    """The names and the RGB colours that a raster states, by class code."""

    names: dict[int, str]
    colours: dict[int, tuple[int, ...]]


def names_in_file(dataset: Any, path: Path) -> ClassNames:
    """Find the class names of an open raster: first in the raster, then in its side files."""
    band = _band_as_vrt(dataset)
    sources = [
        _category_names(band),
        _attribute_table(band),
        names_in_tags(dataset.tags() | dataset.tags(1)),
        *_side_files(path),
    ]
    named = next((source for source in sources if source.names), ClassNames({}, {}))
    if named.colours:
        return named
    if dataset.colorinterp[0].name == "palette":
        return named._replace(colours=dataset.colormap(1))
    return named._replace(
        colours=next((source.colours for source in sources if source.colours), {})
    )


def names_in_tags(tags: Mapping[str, Any]) -> ClassNames:
    """Find CF's flags or Earth Engine's classes in a file's tags or an array's attributes."""
    for key, value in tags.items():
        for names_tag, codes_tag, colours_tag in _LEGEND_TAGS:
            if not str(key).endswith(names_tag):
                continue
            prefix = str(key).removesuffix(names_tag)
            has_spaces_between = names_tag == "flag_meanings" and isinstance(value, str)
            names = value.split() if has_spaces_between else _parse_list(value)
            codes = _parse_words(tags.get(prefix + codes_tag, ""))
            colours = _parse_words(tags.get(prefix + colours_tag, ""))
            if len(colours) != len(codes):
                colours = [""] * len(codes)
            if len(codes) == len(names):
                return _from_rows(zip(codes, names, map(_from_hex, colours), strict=True))
    return ClassNames({}, {})


def _parse_list(value: Any) -> list[str]:
    """Return the items of a list, or of a tag that spells one: a,b or {1,2} or ['a', 'b, c']."""
    if not isinstance(value, str):
        return [str(item) for item in np.ravel(value)]
    with suppress(ValueError, SyntaxError, TypeError):
        return [str(item) for item in ast.literal_eval(f"[{value.strip('[]{}()')}]")]
    return value.strip("[]{}").split(",")


def _parse_words(value: Any) -> list[str]:
    """Return the items of a list in which spaces also separate items."""
    return " ".join(_parse_list(value)).split()


def _band_as_vrt(dataset: Any) -> ElementTree.Element:
    """Describe the band as a VRT, since rasterio cannot read category names or attribute tables."""
    with MemoryFile(ext="vrt") as vrt:
        rasterio.shutil.copy(dataset, vrt.name, driver="VRT")
        root = ElementTree.fromstring(vrt.read().decode(errors="replace"))
    return next(root.iter("VRTRasterBand"))


def _category_names(band: ElementTree.Element) -> ClassNames:
    categories = band.iterfind("CategoryNames/Category")
    return _from_rows((code, category.text, None) for code, category in enumerate(categories))


def _attribute_table(band: ElementTree.Element) -> ClassNames:
    table = band.find("GDALRasterAttributeTable")
    if table is None:
        return ClassNames({}, {})
    rows = [[cell.text or "" for cell in row] for row in table.iter("Row")]
    # In a table with no column of codes, a row's position gives its code.
    first_code = float(table.get("Row0Min", 0))
    step = float(table.get("BinSize", 1))
    columns: dict[str, Sequence[Any]] = {
        "row": [first_code + step * index for index in range(len(rows))]
    }
    for field, cells in zip(table.iter("FieldDefn"), zip(*rows, strict=False), strict=False):
        usage = _COLUMN_USAGES.get(field.findtext("Usage", ""))
        columns.setdefault(usage or field.findtext("Name", "").lower(), cells)
    return _from_columns(columns)


def _from_columns(columns: Mapping[str, Sequence[Any]]) -> ClassNames:
    """Read an attribute table, whose columns have titles in lower case."""
    codes = next((columns[title] for title in ("value", "min", "row") if title in columns), ())
    names = _name_column(columns) or [""] * len(codes)
    colours = _colour_columns(columns) or [None] * len(codes)
    return _from_rows(zip(codes, names, colours, strict=False))


def _name_column(columns: Mapping[str, Sequence[Any]]) -> Sequence[Any] | None:
    name_counts = {
        title: len({str(cell) for cell in cells if cell and not _NOT_A_NAME.fullmatch(str(cell))})
        for title, cells in columns.items()
    }
    # In a legend with several levels, the finest level names the codes.
    finest_first = sorted(columns, key=lambda title: -name_counts[title])
    for pattern in _NAME_COLUMNS:
        for title in finest_first:
            if name_counts[title] and re.fullmatch(pattern, title):
                return columns[title]
    return None


def _colour_columns(columns: Mapping[str, Sequence[Any]]) -> list[Any] | None:
    """Return each row's red, green and blue from 0 to 255. A table may give them from 0 to 1."""
    try:
        channels = [
            columns[title] if title in columns else columns[title[0]]
            for title in ("red", "green", "blue")
        ]
        rgb = np.nan_to_num(np.array(channels, float).T)
    except (KeyError, ValueError):
        return None
    if not rgb.any():
        return None
    if rgb.max() <= 1:
        rgb = rgb * 255
    return list(np.rint(rgb))


def _side_files(path: Path) -> Iterator[ClassNames]:
    """Read each side file that may hold names. A damaged one is passed over, as in a GIS."""
    readers = {".vat.dbf": _esri_table, ".qml": _qgis_style, ".clr": _colour_map}
    for ending, read in readers.items():
        for file in (path.with_name(path.name + ending), path.with_suffix(ending)):
            if file.is_file():
                with suppress(OSError, ValueError, RuntimeError, ElementTree.ParseError):
                    yield read(file)


def _esri_table(path: Path) -> ClassNames:
    from landcover.io.vectors import read_dbf

    table = read_dbf(path)
    return _from_columns(
        {title.lower(): table[title].astype(object).fillna("").tolist() for title in table}
    )


def _qgis_style(path: Path) -> ClassNames:
    root = ElementTree.parse(path)
    entries = [*root.iterfind(".//paletteEntry"), *root.iterfind(".//colorrampshader/item")]
    return _from_rows(
        (entry.get("value"), entry.get("label"), _from_hex(entry.get("color", "")))
        for entry in entries
    )


def _colour_map(path: Path) -> ClassNames:
    lines = _COLOUR_MAP_LINE.findall(path.read_text(encoding="utf-8-sig", errors="replace"))
    return _from_rows((code, name, rgb) for code, *rgb, name in lines)


def _from_hex(text: str) -> tuple[int, ...] | None:
    match = re.fullmatch(r"#?([0-9a-fA-F]{6})", text.strip())
    return tuple(bytes.fromhex(match[1])) if match else None


def _from_rows(rows: Iterable[tuple[Any, Any, Any]]) -> ClassNames:
    """Collect rows of a code, a name and a colour, any of which may be missing."""
    stated = ClassNames({}, {})
    for value, name, colour in rows:
        whole_number = re.fullmatch(r"\s*(\d+)(\.0*)?\s*", str(value))
        if not whole_number:
            continue
        code = int(whole_number[1])
        name = re.sub(rf"^{code} ?[-–:=] ", "", tidy(name or ""))  # "3 - forest" is "forest"
        if not _NOT_A_NAME.fullmatch(name):
            stated.names[code] = name
        if colour is not None and all(0 <= int(channel) <= 255 for channel in colour):
            stated.colours[code] = tuple(map(int, colour))
    return stated
