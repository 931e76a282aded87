"""The training input of QGIS's Semi-Automatic Classification Plugin (SCP), version 8.

A `.scpx` file is a zip. Its GeoPackage has only numbers; two other members hold names and colours.
"""

from __future__ import annotations

import zipfile
from pathlib import Path
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np

from landcover.errors import InputError

# The member `table` holds the bytes of a NumPy array, with a record for each region.
_FIRST_FIELDS = [
    ("id", "<U64"),
    ("macroclass_id", "<i2"),
    ("class_id", "<i2"),
    ("class_name", "<U512"),
    ("settings", "V27"),
    ("class_color", "<U64"),
]
# Later releases of SCP added the two bytes of `pixel_count` to the rest.
_RECORD_TYPES = [np.dtype([*_FIRST_FIELDS, ("rest", f"V{size}")]) for size in (258, 256)]


def with_scp_names(features: gpd.GeoDataFrame, path: Path) -> gpd.GeoDataFrame:
    """Add to each region the name and the colour of its macroclass and of its class."""
    try:
        with zipfile.ZipFile(path) as archive:
            _add_macroclasses(features, archive.read("macroclasses.xml").decode(errors="replace"))
            _add_classes(features, archive.read("table"))
    except (KeyError, ValueError, ElementTree.ParseError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a whole SCP training input. Export its regions as a GeoPackage."
        ) from error
    return features


def _add_macroclasses(features: gpd.GeoDataFrame, xml: str) -> None:
    macroclasses = list(ElementTree.fromstring(xml).iter("macroclass"))
    for key in ("name", "color"):
        values = {int(element.attrib["id"]): element.get(key) for element in macroclasses}
        features[f"macroclass_{key}"] = features["macroclass_id"].map(values)


def _add_classes(features: gpd.GeoDataFrame, table: bytes) -> None:
    fitting = [record for record in _RECORD_TYPES if len(table) % record.itemsize == 0]
    if not fitting:
        return
    regions = np.frombuffer(table, fitting[0])
    for key in ("class_name", "class_color"):
        values = dict(zip(regions["id"], regions[key].tolist(), strict=True))
        features[key] = features["roi_id"].map(values)
