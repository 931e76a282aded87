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
_USAGES = {
    "2": "class_name",
    "3": "min",
    "4": "max",
    "5": "value",
    "6": "red",
    "7": "green",
    "8": "blue",
}
_NAME_LIKE = (
    "class_?names?",
    ".*(name|label).*",
    ".*(class|cover|categor|legend|desc|lulc|type).*",
    ".*",
)
_NUMBERS = re.compile(r"(?!=)[-+<>=≤≥.,\d\s]*|#[0-9a-fA-F]{6,8}")  # such as "3", "1 - 2" or "<= 5"


class ClassNames(NamedTuple):
    names: dict[int, str]
    colours: dict[int, tuple[int, ...]]


def names_in_file(dataset: Any, path: Path) -> ClassNames:
    """What the raster itself says comes first, then its side files."""
    band = _as_gdal_sees_it(dataset)
    palette = dataset.colormap(1) if dataset.colorinterp[0].name == "palette" else {}
    found = [
        _entries(
            (code, one.text, None)
            for code, one in enumerate(band.iterfind("CategoryNames/Category"))
        ),
        _attribute_table(band),
        names_in_tags(dataset.tags() | dataset.tags(1)),
        *_side_files(path),
    ]
    named = next((one for one in found if one.names), ClassNames({}, {}))
    colours = named.colours or palette or next((one.colours for one in found if one.colours), {})
    return ClassNames(named.names, colours)


def names_in_tags(tags: Mapping[str, Any]) -> ClassNames:
    """CF's flags, or Earth Engine's class properties, among a file's tags or an array's attributes."""
    for key, names in tags.items():
        if found := re.fullmatch(r"(.*)(flag_meanings|class_names)", str(key)):
            is_flag = found[2] == "flag_meanings"
            names = names.split() if is_flag and isinstance(names, str) else _items(names)
            codes = _items(tags.get(found[1] + ("flag_values" if is_flag else "class_values"), ""))
            colours = _items(
                tags.get(found[1] + ("flag_colors" if is_flag else "class_palette"), "")
            )
            codes = " ".join(codes).split()
            colours = " ".join(colours).split()
            if len(codes) == len(names):
                rgb = map(_from_hex, colours if len(colours) == len(codes) else [""] * len(codes))
                return _entries(zip(codes, names, rgb, strict=True))
    return ClassNames({}, {})


def _items(value: Any) -> list[str]:
    """A list, also as a tag spells one: a,b or {1,2} or ['a', 'b, c']."""
    if isinstance(value, str):
        with suppress(ValueError, SyntaxError, TypeError):
            return [str(item) for item in ast.literal_eval(f"[{value.strip('[]{}()')}]")]
        return value.strip("[]{}").split(",")
    return [str(item) for item in np.ravel(value)]


def _as_gdal_sees_it(dataset: Any) -> ElementTree.Element:
    """rasterio has no call for category names or attribute tables, but a VRT of any format spells them out."""
    with MemoryFile(ext="vrt") as vrt:
        rasterio.shutil.copy(dataset, vrt.name, driver="VRT")
        return next(
            ElementTree.fromstring(vrt.read().decode(errors="replace")).iter("VRTRasterBand")
        )


def _attribute_table(band: ElementTree.Element) -> ClassNames:
    table = band.find("GDALRasterAttributeTable")
    if table is None:
        return ClassNames({}, {})
    rows = [[cell.text or "" for cell in row] for row in table.iter("Row")]
    first, step = float(table.get("Row0Min", 0)), float(table.get("BinSize", 1))
    columns: dict[str, Sequence[Any]] = {"row": [first + step * at for at in range(len(rows))]}
    for field, cells in zip(table.iter("FieldDefn"), zip(*rows, strict=False), strict=False):
        columns.setdefault(
            _USAGES.get(field.findtext("Usage", ""), field.findtext("Name", "").lower()), cells
        )
    return _from_columns(columns)


def _from_columns(columns: Mapping[str, Sequence[Any]]) -> ClassNames:
    codes = next((columns[key] for key in ("value", "min", "row") if key in columns), ())
    words = {
        key: {str(cell) for cell in cells if cell and not _NUMBERS.fullmatch(str(cell))}
        for key, cells in columns.items()
    }
    # Of a legend with several levels, the finest names the codes.
    texts = sorted((key for key in words if words[key]), key=lambda key: -len(words[key]))
    names = next(
        (columns[key] for like in _NAME_LIKE for key in texts if re.fullmatch(like, key)),
        [""] * len(codes),
    )
    colours: list[Any] = [None] * len(codes)
    with suppress(KeyError, ValueError):
        rgb = np.array(
            [columns.get(key, columns.get(key[0], "-")) for key in ("red", "green", "blue")], float
        ).T
        colours = (
            list(np.rint(np.nan_to_num(rgb) * (255 if rgb.max() <= 1 else 1)))
            if rgb.any()
            else colours
        )
    return _entries(zip(codes, names, colours, strict=False))


def _side_files(path: Path) -> Iterator[ClassNames]:
    """One that is damaged names nothing, as in a GIS."""
    for ending, read in ((".vat.dbf", _esri_table), (".qml", _qgis_style), (".clr", _colour_map)):
        for file in (path.with_name(path.name + ending), path.with_suffix(ending)):
            if file.is_file():
                with suppress(OSError, ValueError, RuntimeError, ElementTree.ParseError):
                    yield read(file)


def _esri_table(path: Path) -> ClassNames:
    from landcover.io.vectors import read_dbf

    table = read_dbf(path)
    return _from_columns(
        {name.lower(): table[name].astype(object).fillna("").tolist() for name in table}
    )


def _qgis_style(path: Path) -> ClassNames:
    root = ElementTree.parse(path)
    entries = [*root.iterfind(".//paletteEntry"), *root.iterfind(".//colorrampshader/item")]
    return _entries(
        (one.get("value"), one.get("label"), _from_hex(one.get("color", ""))) for one in entries
    )


def _colour_map(path: Path) -> ClassNames:
    """Lines of a code, red, green and blue, then perhaps an opacity and a name."""
    line = (
        r"(?m)^ *([\d.]+)[ \t,]+(\d+)[ \t,]+(\d+)[ \t,]+(\d+)(?:[ \t,]+\d+(?=[\s,]|$))?[ \t,]*(.*)"
    )
    found = re.findall(line, path.read_text(encoding="utf-8-sig", errors="replace"))
    return _entries((code, name, rgb) for code, *rgb, name in found)


def _from_hex(text: str) -> tuple[int, ...] | None:
    found = re.fullmatch(r"#?([0-9a-fA-F]{6})", text.strip())
    return tuple(bytes.fromhex(found[1])) if found else None


def _entries(rows: Iterable[tuple[Any, Any, Any]]) -> ClassNames:
    """From codes, names and colours, any of which may be missing. A number is no name, and "3 - forest" is forest."""
    found = ClassNames({}, {})
    for value, name, colour in rows:
        if whole := re.fullmatch(r"\s*(\d+)(\.0*)?\s*", str(value)):
            code = int(whole[1])
            name = re.sub(rf"^{code} ?[-–:=] ", "", tidy(name or ""))
            if not _NUMBERS.fullmatch(name):
                found.names[code] = name
            if colour is not None and all(0 <= int(part) <= 255 for part in colour):
                found.colours[code] = tuple(map(int, colour))
    return found
