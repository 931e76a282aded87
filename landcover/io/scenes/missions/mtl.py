"""Parsing Landsat's metadata file, the MTL, and the calibration that it states."""

from __future__ import annotations

import datetime
import json
import math
from dataclasses import dataclass
from xml.etree import ElementTree

from landcover.errors import InputError
from landcover.io.scenes.description import read_sun
from landcover.io.scenes.sources import Source

_MAX_BYTES = 2**20
_SENSOR_IDS = {"TM": "TM", "ETM": "ETM", "ETM+": "ETM", "OLI": "OLI_TIRS", "OLI_TIRS": "OLI_TIRS"}
# Solar irradiance in W/(m² µm), from Chander et al. 2009, Remote Sensing of Environment 113:893.
_IRRADIANCE = {
    "LANDSAT_4": {"1": 1983, "2": 1795, "3": 1539, "4": 1028, "5": 219.8, "7": 83.49},
    "LANDSAT_5": {"1": 1983, "2": 1796, "3": 1536, "4": 1031, "5": 220.0, "7": 83.44},
    "LANDSAT_7": {"1": 1997, "2": 1812, "3": 1533, "4": 1039, "5": 230.8, "7": 84.90},
}

_Groups = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Mtl:
    """A product's own fields, without those of the Level-1 product behind a Level-2 one."""

    origin: str  # the file, for messages
    fields: dict[str, str]
    level: str

    @property
    def sensor(self) -> str:
        sensor_id = self._text("SENSOR_ID")
        if sensor_id not in _SENSOR_IDS:
            raise InputError(
                f"{self.origin} is of the sensor {sensor_id}. "
                "Give a TM, ETM+ or OLI scene (Landsat 4 to 9)."
            )
        return _SENSOR_IDS[sensor_id]

    @property
    def date(self) -> datetime.date:
        try:
            return datetime.date.fromisoformat(self._text("DATE_ACQUIRED"))
        except ValueError as error:
            raise _unparsable(self.origin, "DATE_ACQUIRED is not a date") from error

    @property
    def sun(self) -> tuple[float, float] | None:
        return read_sun(self.fields.get("SUN_ELEVATION"), self.fields.get("SUN_AZIMUTH"))

    def reflectance(self, band: str) -> tuple[float, float]:
        """Return the scale and offset that turn the digital numbers of a band into reflectance.

        `band` is a number such as "4". The reflectance is that of the surface at Level 2, and that
        at the top of the atmosphere at Level 1.
        """
        if self.level == "L2":
            return self._factors("REFLECTANCE", band)
        elevation = self._number("SUN_ELEVATION")
        if elevation <= 0:
            raise InputError(
                f"{self.origin} is of a night scene, which has no reflectance. "
                "Choose a daytime scene."
            )
        factor = 1 / math.sin(math.radians(elevation))
        irradiance = _IRRADIANCE.get(self._text("SPACECRAFT_ID"))
        if f"REFLECTANCE_MULT_BAND_{band}" in self.fields or not irradiance:
            scale, offset = self._factors("REFLECTANCE", band)
        else:
            scale, offset = self._factors("RADIANCE", band)
            factor *= math.pi * self._sun_distance() ** 2 / irradiance[band]
        return scale * factor, offset * factor

    def thermal(self, band: str) -> tuple[float, float]:
        """Return the scale and offset to kelvin at Level 2, or else to W/(m² sr µm)."""
        if self.level == "L2":
            return self._factors("TEMPERATURE", f"ST_B{band}")
        if band == "6" and self.sensor == "ETM":
            band = "6_VCID_1"
        return self._factors("RADIANCE", band)

    def _sun_distance(self) -> float:
        """Return the distance from the Earth to the sun, in astronomical units."""
        days_from_perihelion = self.date.timetuple().tm_yday - 4
        return 1 - 0.01672 * math.cos(math.radians(0.9856 * days_from_perihelion))

    def _factors(self, quantity: str, band: str) -> tuple[float, float]:
        scale = self._number(f"{quantity}_MULT_BAND_{band}")
        offset = self._number(f"{quantity}_ADD_BAND_{band}")
        return scale, offset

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


def read_mtl(source: Source) -> Mtl:
    """Read an MTL file in its text, XML or JSON form."""
    content = source.head(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise _unparsable(source, "it is larger than 1 MB")
    ending = source.name.lower().rpartition(".")[2]
    parse = {"xml": _parse_xml, "json": _parse_json}.get(ending, _parse_text)
    try:
        groups = parse(content.decode("utf-8-sig").rstrip("\0"))
    except UnicodeDecodeError as error:
        raise _unparsable(source, "it is not UTF-8 text") from error
    except (ValueError, ElementTree.ParseError, RecursionError) as error:
        raise _unparsable(source, error) from error
    is_level_2 = groups.get("PRODUCT_CONTENTS", {}).get("PROCESSING_LEVEL", "").startswith("L2")
    fields: dict[str, str] = {}
    for name, group in groups.items():
        # A Level-2 file repeats its keys, with other values, in the groups on its Level-1 parent.
        if not (is_level_2 and name.startswith("LEVEL1_")):
            fields |= group
    return Mtl(str(source), fields, "L2" if is_level_2 else "L1")


def _parse_text(text: str) -> _Groups:
    groups: _Groups = {}
    open_groups: list[str] = []
    for number, line in enumerate(text.splitlines(), start=1):
        key, equals, value = (part.strip() for part in line.partition("="))
        if key == "END":
            break
        if key == "GROUP":
            open_groups.append(value)
        elif key == "END_GROUP" and open_groups:
            open_groups.pop()
        elif equals and open_groups:
            groups.setdefault(open_groups[-1], {})[key] = value.strip('"')
        elif key:
            raise ValueError(f"line {number} is not KEY = VALUE inside a GROUP")
    if open_groups:
        raise ValueError(f"it ends inside the group {open_groups[-1]}")
    return groups


def _parse_xml(text: str) -> _Groups:
    if "<!DOCTYPE" in text:  # USGS writes none, and its entities could expand without bound
        raise ValueError("it declares a document type")
    return {
        group.tag: {field.tag: (field.text or "").strip() for field in group}
        for group in ElementTree.XML(text)
    }


def _parse_json(text: str) -> _Groups:
    try:
        (root,) = json.loads(text).values()
        return {
            name: {key: str(value) for key, value in group.items()} for name, group in root.items()
        }
    except AttributeError as error:
        raise ValueError("it holds no groups of fields") from error


def _unparsable(origin: object, reason: object) -> InputError:
    return InputError(
        f"Cannot parse the metadata file {origin}: {reason}. Download the product's MTL file again."
    )
