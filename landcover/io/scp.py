"""The training input of QGIS's Semi-Automatic Classification Plugin, version 8.

A `.scpx` is a zip whose GeoPackage has only numbers. The names and colours lie in two other members.
"""

from __future__ import annotations

import zipfile
from pathlib import Path
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np

from landcover.errors import InputError

# The member `table` is an array's bare bytes, with a record for each region. Later releases added `pixel_count`.
_HEAD = [
    ("id", "<U64"),
    ("macroclass_id", "<i2"),
    ("class_id", "<i2"),
    ("class_name", "<U512"),
    ("settings", "V27"),
]
_RECORDS = [
    np.dtype([*_HEAD, ("class_color", "<U64"), ("rest", f"V{size}")]) for size in (258, 256)
]


def with_scp_names(features: gpd.GeoDataFrame, path: Path) -> gpd.GeoDataFrame:
    """The regions, with the name and colour of their macroclass and class."""
    try:
        with zipfile.ZipFile(path) as archive:
            macroclasses = ElementTree.fromstring(
                archive.read("macroclasses.xml").decode(errors="replace")
            )
            table = archive.read("table")
        by_id = {int(one.attrib["id"]): one.attrib for one in macroclasses.iter("macroclass")}
        for key in ("name", "color"):
            values = {code: macroclass.get(key) for code, macroclass in by_id.items()}
            features[f"macroclass_{key}"] = features["macroclass_id"].map(values)
        for record in _RECORDS:
            if len(table) % record.itemsize == 0:
                regions = np.frombuffer(table, record)
                for key in ("class_name", "class_color"):
                    features[key] = features["roi_id"].map(
                        dict(zip(regions["id"], regions[key].tolist(), strict=True))
                    )
                break
    except (KeyError, ValueError, ElementTree.ParseError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a whole SCP training input. Export its regions as a GeoPackage."
        ) from error
    return features
