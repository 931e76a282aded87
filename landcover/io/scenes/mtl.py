"""A Landsat product's metadata file, as text, XML or JSON, and the calibration that it states."""

from __future__ import annotations

import datetime
import json
import math
import re
from dataclasses import dataclass
from xml.etree import ElementTree

from landcover.errors import InputError
from landcover.io.scenes.sources import Source

_MAX_BYTES = 2**20
_SENSORS = {"TM": "TM", "ETM": "ETM", "ETM+": "ETM", "OLI": "OLI_TIRS", "OLI_TIRS": "OLI_TIRS"}
# Solar irradiance in W/(m² µm) of bands 1 to 5 and 7: Chander et al. 2009, Remote Sensing of Environment 113:893.
_IRRADIANCE = {
    "LANDSAT_4": (1983, 1795, 1539, 1028, 219.8, 83.49),
    "LANDSAT_5": (1983, 1796, 1536, 1031, 220.0, 83.44),
    "LANDSAT_7": (1997, 1812, 1533, 1039, 230.8, 84.90),
}

Groups = dict[str, dict[str, str]]


def is_mtl(name: str) -> bool:
    return re.search(r"(^|[_./])MTL\.(txt|xml|json)$", name, re.IGNORECASE) is not None


@dataclass(frozen=True)
class Metadata:
    """The fields that describe this product, without those of the Level-1 product that a Level-2 one came from."""

    origin: str
    fields: dict[str, str]
    level: str

    @property
    def sensor(self) -> str:
        if (stated := self._text("SENSOR_ID")) not in _SENSORS:
            raise InputError(f"{self.origin} is of the sensor {stated}. Give a TM, ETM+ or OLI scene (Landsat 4 to 9).")
        return _SENSORS[stated]

    @property
    def date(self) -> datetime.date:
        try:
            return datetime.date.fromisoformat(self._text("DATE_ACQUIRED"))
        except ValueError as error:
            raise _unparsable(self.origin, "DATE_ACQUIRED is not a date") from error

    def reflectance(self, band: str) -> tuple[float, float]:
        """Scale and offset from digital numbers to reflectance: of the surface at Level 2, else top of atmosphere."""
        if self.level == "L2":
            return self._factors("REFLECTANCE", band)
        if (elevation := self._number("SUN_ELEVATION")) <= 0:
            raise InputError(f"{self.origin} is of a night scene, which has no reflectance. Choose a daytime scene.")
        factor = 1 / math.sin(math.radians(elevation))
        irradiance = _IRRADIANCE.get(self._text("SPACECRAFT_ID"))
        if f"REFLECTANCE_MULT_BAND_{band}" in self.fields or not irradiance:
            scale, offset = self._factors("REFLECTANCE", band)
        else:
            scale, offset = self._factors("RADIANCE", band)
            sun_distance = 1 - 0.01672 * math.cos(math.radians(0.9856 * (self.date.timetuple().tm_yday - 4)))
            factor *= math.pi * sun_distance**2 / irradiance["123457".index(band)]
        return scale * factor, offset * factor

    def thermal(self, band: str) -> tuple[float, float]:
        """Scale and offset to surface temperature in kelvin at Level 2, else to radiance in W/(m² sr µm)."""
        if self.level == "L2":
            return self._factors("TEMPERATURE", f"ST_B{band}")
        return self._factors("RADIANCE", "6_VCID_1" if band == "6" and self.sensor == "ETM" else band)

    def _factors(self, quantity: str, band: str) -> tuple[float, float]:
        return self._number(f"{quantity}_MULT_BAND_{band}"), self._number(f"{quantity}_ADD_BAND_{band}")

    def _text(self, key: str) -> str:
        if key not in self.fields:
            raise _unparsable(self.origin, f"it has no {key}")
        return self.fields[key]

    def _number(self, key: str) -> float:
        try:
            number = float(self._text(key))
        except ValueError:
            number = math.nan
        if not abs(number) < 1e6:
            raise _unparsable(self.origin, f"{key} is not a usable number")
        return number


def read_mtl(source: Source) -> Metadata:
    content = source.head(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise _unparsable(source, "it is larger than 1 MB")
    parse = {"xml": _parse_xml, "json": _parse_json}.get(source.name.lower().rpartition(".")[2], _parse_text)
    try:
        groups = parse(content.decode("utf-8-sig").rstrip("\0"))
    except UnicodeDecodeError as error:
        raise _unparsable(source, "it is not UTF-8 text") from error
    except (ValueError, ElementTree.ParseError, RecursionError) as error:
        raise _unparsable(source, error) from error
    level = "L2" if groups.get("PRODUCT_CONTENTS", {}).get("PROCESSING_LEVEL", "").startswith("L2") else "L1"
    # A Level-2 file repeats its keys, with other values, in the groups that record its Level-1 parent.
    own = [fields for name, fields in groups.items() if level == "L1" or not name.startswith("LEVEL1_")]
    return Metadata(str(source), {key: value for fields in own for key, value in fields.items()}, level)


def _parse_text(text: str) -> Groups:
    groups: Groups = {}
    opened: list[str] = []
    for number, line in enumerate(text.splitlines(), 1):
        key, equals, value = (part.strip() for part in line.partition("="))
        if key == "END":
            break
        if key == "GROUP":
            opened.append(value)
        elif key == "END_GROUP" and opened:
            opened.pop()
        elif equals and opened:
            groups.setdefault(opened[-1], {})[key] = value.strip('"')
        elif key:
            raise ValueError(f"line {number} is not KEY = VALUE inside a GROUP")
    if opened:
        raise ValueError(f"it ends inside the group {opened[-1]}")
    return groups


def _parse_xml(text: str) -> Groups:
    if "<!DOCTYPE" in text:  # USGS writes none, and its entities could expand without bound
        raise ValueError("it declares a document type")
    return {group.tag: {item.tag: (item.text or "").strip() for item in group} for group in ElementTree.XML(text)}


def _parse_json(text: str) -> Groups:
    try:
        (root,) = json.loads(text).values()
        return {name: {key: str(value) for key, value in group.items()} for name, group in root.items()}
    except AttributeError as error:
        raise ValueError("it holds no groups of fields") from error


def _unparsable(origin: object, reason: object) -> InputError:
    return InputError(f"Cannot parse the metadata file {origin}: {reason}. Download the product's MTL file again.")
