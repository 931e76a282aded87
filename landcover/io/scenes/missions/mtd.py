"""Parsing Sentinel-2's metadata files, MTD_MSIL1C.xml, MTD_MSIL2A.xml and MTD_TL.xml."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from landcover.errors import InputError
from landcover.io.scenes.description import read_sun
from landcover.io.scenes.sources import Source

# In the order of the metadata's `band_id`.
ROLES = {
    "B01": "coastal",
    "B02": "blue",
    "B03": "green",
    "B04": "red",
    "B05": "rededge1",
    "B06": "rededge2",
    "B07": "rededge3",
    "B08": "nir",
    "B8A": "nir08",
    "B09": "vapour",
    "B10": "cirrus",
    "B11": "swir1",
    "B12": "swir2",
}
# Reflectance is (number + OFFSET) / QUANTIFICATION, from processing baseline 04.00.
QUANTIFICATION = 10_000
OFFSET = -1000
FIRST_DAY_WITH_OFFSET = "2022-01-25"

_FIRST_BASELINE_WITH_OFFSET = 4
_MAX_BYTES = 4 * 2**20
_MEAN_SUN = re.compile(
    rb"<Mean_Sun_Angle>\s*<ZENITH[^>]*>(?P<zenith>\d+\.?\d*)<[^>]*>"
    rb"\s*<AZIMUTH[^>]*>(?P<azimuth>\d+\.?\d*)<"
)


class Mtd(NamedTuple):
    """What a product's metadata file states."""

    name: str
    level: str
    date: str
    quantification: float
    offsets: dict[str, float]  # by role, in stored numbers


def baseline_offset(baseline: str) -> int:
    """Return the offset of a processing baseline such as "05.09" or "0509".

    The date of a scene does not tell it, since old scenes were processed again.
    """
    major = int(baseline.replace(".", "").zfill(4)[:2])
    return OFFSET if major >= _FIRST_BASELINE_WITH_OFFSET else 0


def read_mtd(source: Source) -> Mtd:
    """Read a product's metadata file, or raise an InputError that says what is wrong with it."""
    content = source.head(_MAX_BYTES)
    try:
        return _parse(content, source)
    except (ValueError, LookupError, ElementTree.ParseError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"Cannot parse the metadata file {source}: {reason}. Download the product again."
        ) from error


def read_mean_sun(sources: Sequence[Source]) -> tuple[float, float] | None:
    """Read the sun's elevation and azimuth from the tile's metadata, if it is among `sources`."""
    for source in sources:
        if source.name.upper() != "MTD_TL.XML":
            continue
        if angles := _MEAN_SUN.search(source.head(_MAX_BYTES)):
            return read_sun(90 - float(angles["zenith"]), float(angles["azimuth"]))
    return None


def _parse(content: bytes, source: Source) -> Mtd:
    if b"<!DOCTYPE" in content:  # ESA writes none, and its entities could expand without bound
        raise ValueError("it declares a document type")
    elements = list(ElementTree.XML(content).iter())
    fields = {element.tag.rpartition("}")[2]: (element.text or "").strip() for element in elements}
    roles = list(ROLES.values())
    offsets = dict.fromkeys(roles, float(baseline_offset(fields.get("PROCESSING_BASELINE", "0"))))
    for element in elements:
        if element.tag.endswith("_ADD_OFFSET"):
            offsets[roles[int(element.attrib["band_id"])]] = float(element.text or "")
    stated = fields.get("BOA_QUANTIFICATION_VALUE") or fields.get("QUANTIFICATION_VALUE")
    quantification = float(stated or QUANTIFICATION)
    if not (0 < quantification < math.inf and all(map(math.isfinite, offsets.values()))):
        raise ValueError("its quantification or offset is not a usable number")
    name = fields.get("PRODUCT_URI") or source.path.parent.name
    return Mtd(
        name=name.removesuffix(".SAFE"),
        level="L2" if "L2A" in source.name.upper() else "L1",
        date=fields["PRODUCT_START_TIME"][:10],
        quantification=quantification,
        offsets=offsets,
    )
