"""Landsat's rules: its file names, band numbers and quality bits, and the calibration in its MTL file."""

from __future__ import annotations

import datetime
import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from xml.etree import ElementTree

import numpy as np

from landcover.core.scene import REFLECTIVE_BANDS, Scene, Status
from landcover.errors import InputError, Option
from landcover.io.scenes.bands import Band, Names, read_bands, scene_of_bands
from landcover.io.scenes.cloud_and_fill import QualityRule
from landcover.io.scenes.sources import ProductFile, Source

NAME = "Landsat"
SENSORS = {"TM": "Landsat TM", "ETM": "Landsat 7 ETM+", "OLI_TIRS": "Landsat OLI"}

_TM = {1: "blue", 2: "green", 3: "red", 4: "nir", 5: "swir1", 6: "thermal", 7: "swir2"}
_OLI = {1: "coastal", 2: "blue", 3: "green", 4: "red", 5: "nir", 6: "swir1", 7: "swir2", 9: "cirrus", 10: "thermal"}
_NUMBERING = {"TM": _TM, "ETM": _TM, "OLI_TIRS": _OLI}
_NUMBER = re.compile(r"(?:^|[^a-z])(?:(sr|st|toa)_)?(?:band|b)[ _.]?(\d{1,3})(_vcid_[12])?$")
_MISSION = re.compile(r"(?<![a-z0-9])(?:l[cote]0?([45789])(?:_|\d{13})|(?:landsat|lsat|ls|l)[ _-]?0?([45789])(?!\d))")
_FILE = re.compile(r"(.+?)_((?:SR_|ST_|GM_)?B\d\d?(?:_VCID_[12])?|QA_PIXEL|BQA)\.TIFF?")
_PRODUCT_ID = re.compile(r"L[COTE]0\d_(L[12])[A-Z]{2}_\d{6}_(\d{4})(\d\d)(\d\d)_\d{8}_\d\d_\w\w|L[COTE]\d{14}\w{5}")
_MTL = re.compile(r"(?:(.*?)[_.]+)?MTL\.(?:TXT|XML|JSON)")
_MAX_MTL_BYTES = 2**20
_SENSOR_IDS = {"TM": "TM", "ETM": "ETM", "ETM+": "ETM", "OLI": "OLI_TIRS", "OLI_TIRS": "OLI_TIRS"}
# Solar irradiance in W/(m² µm) of bands 1 to 5 and 7: Chander et al. 2009, Remote Sensing of Environment 113:893.
_IRRADIANCE = {
    "LANDSAT_4": (1983, 1795, 1539, 1028, 219.8, 83.49),
    "LANDSAT_5": (1983, 1796, 1536, 1031, 220.0, 83.44),
    "LANDSAT_7": (1997, 1812, 1533, 1039, 230.8, 84.90),
}

Groups = dict[str, dict[str, str]]
Files = dict[str, Source]  # by ending, such as "SR_B3" or "QA_PIXEL"


def recognise(file_name: str) -> ProductFile | None:
    name = file_name.upper()
    product_id = match[0] if (match := _PRODUCT_ID.match(name)) else None
    if match := _MTL.fullmatch(name):
        return ProductFile("metadata", match[1] or "", product_id)
    if not (match := _FILE.fullmatch(name)):
        return ProductFile("other", product_id, product_id) if product_id else None
    if "QA" in match[2]:
        return ProductFile("quality", match[1], product_id)
    number = re.fullmatch(r"(?:S[RT]_)?B(\d+)(?:_VCID_1)?", match[2])
    band = _NUMBERING[sensor_named([name]) or "ETM"].get(int(number[1])) if number else None
    return ProductFile("band", match[1], product_id, band)


def sensor_named(texts: Sequence[str]) -> str | None:
    """The sensor, if product ids or words such as "landsat8" in `texts` agree on one."""
    missions = {"".join(found) for text in texts for found in _MISSION.findall(text.lower())}
    sensors = {{"4": "TM", "5": "TM", "7": "ETM"}.get(mission, "OLI_TIRS") for mission in missions}
    return sensors.pop() if len(sensors) == 1 else None


def read_band_numbers(labels: Sequence[str], sensor: str | None) -> tuple[Names, str] | None:
    found = [_NUMBER.search(label.lower()) for label in labels]
    numbers = [int(match[2]) if match and match[3] != "_vcid_2" else 0 for match in found]
    if all(re.fullmatch(r"(nn)?\d\d?", label) for label in labels):
        numbers = [int(label.removeprefix("nn")) for label in labels]
        if max(numbers) <= len(labels):  # 1, 2, 3 may only count the files
            sensor = None
    if {20, 30, 40} & set(numbers):
        # Older products count in tens, with 61 and 62 for the two gains of the thermal band.
        numbers = [number // 10 if number % 10 < 2 else 0 for number in numbers]
    marks = {(match[1] or match[3], int(match[2])) for match in found if match}
    if not (sensor := _numbered_by(set(numbers) - {0}, marks, sensor)):
        return None
    missions = "Landsat 8 and 9" if sensor == "OLI_TIRS" else "Landsat 4 to 7"
    return [_NUMBERING[sensor].get(number) for number in numbers], missions


def _numbered_by(numbers: set[int], marks: set[tuple[str, int]], sensor: str | None) -> str | None:
    """Band 4 is near infrared up to Landsat 7 and red from Landsat 8, so numbers count only with evidence."""
    if not numbers or max(numbers) > 11:
        return None
    if ("sr", 6) in marks or ("st", 10) in marks or (numbers >= {2, 3, 4, 5, 6, 7} and max(numbers) > 8):
        shown = "OLI_TIRS"
    elif marks & {("st", 6), ("_vcid_1", 6)} or numbers - {8} == {1, 2, 3, 4, 5, 7}:
        shown = "ETM"
    elif numbers == {1, 2, 3, 4, 5, 6}:
        return None  # the six reflective bands renumbered, or five of them and the thermal one
    else:
        return sensor or ("OLI_TIRS" if numbers == {2, 3, 4, 5, 6, 7} else None)
    return shown if sensor is None or _NUMBERING[sensor] is _NUMBERING[shown] else None


def quality_rule(label: str) -> QualityRule | None:
    return _collection_2_quality if label.upper().endswith("QA_PIXEL") else None


def _collection_2_quality(word: np.ndarray) -> dict[Status, np.ndarray]:
    """Cirrus and snow stay valid, and so does water, which often lacks the clear bit."""
    return {Status.FILL: _bits(word, 0), Status.CLOUD: _bits(word, 1) | _bits(word, 3), Status.SHADOW: _bits(word, 4)}


def _collection_1_quality(word: np.ndarray) -> dict[Status, np.ndarray]:
    return {Status.FILL: _bits(word, 0), Status.CLOUD: _bits(word, 4), Status.SHADOW: _bits(word, 7, 8)}


def _pre_collection_quality(word: np.ndarray) -> dict[Status, np.ndarray]:
    return {Status.FILL: _bits(word, 0), Status.CLOUD: _bits(word, 14, 15)}


def _bits(word: np.ndarray, *positions: int) -> np.ndarray:
    """True where all are set. A confidence takes two bits, and both are set when it is high."""
    mask = sum(1 << position for position in positions)
    return word & mask == mask


def open_product(mtl: Source | None, sources: Sequence[Source], names: Names, mask_clouds: bool) -> Scene:
    """In reflectance. Without `mtl`, the files must carry one product id, and keep their digital numbers."""
    metadata = _read_mtl(mtl) if mtl else None
    product, files = _find_files(sources, mtl, metadata)
    sensor = metadata.sensor if metadata else sensor_named([product])
    identity = _PRODUCT_ID.fullmatch(product)
    level = metadata.level if metadata else (identity and identity[1]) or "L1"
    if sensor is None:
        raise InputError(f"{product} is not from Landsat 4, 5, 7, 8 or 9. Give a TM, ETM+ or OLI scene.")
    numbers = {name: str(number) for number, name in _NUMBERING[sensor].items()}
    offered = {name: file for name, number in numbers.items() if (file := _band_file(files, number, level))}
    wanted = list(filter(None, names)) or [name for name in REFLECTIVE_BANDS if name in offered]
    if not wanted or set(wanted) - set(offered):
        missing = [name for name in wanted or REFLECTIVE_BANDS if name not in offered]
        raise InputError(
            f"{mtl or product} has no band file for {', '.join(missing)}; it has {', '.join(offered) or 'none'}. "
            f"Put the band files beside the MTL file, and name in {Option('bands')} only those that are there."
        )
    bands = {name: _calibrated(offered[name], name, numbers[name], metadata) for name in wanted}

    notes = []
    if not metadata:
        notes.append("There is no MTL file, so digital numbers are used as they are. Add it to get reflectance.")
    if not names and (absent := [name for name in REFLECTIVE_BANDS if name not in offered]):
        notes.append(f"There is no file for {', '.join(absent)}, so the features that need it are left out.")
    quality = _quality_band(files, product, metadata) if mask_clouds else []
    if mask_clouds and not quality:
        notes.append("There is no quality band, so cloud and shadow are not masked.")
    scene = scene_of_bands(product, bands, quality)
    scene = replace(scene, sensor=sensor, level=level, notes=tuple(notes), read_unscaled=None)
    if mtl and metadata:
        files_read = tuple(dict.fromkeys([*scene.files, mtl.path]))
        return replace(scene, units="reflectance", date=metadata.date.isoformat(), files=files_read)
    return replace(scene, date="-".join(identity.groups()[1:]) if identity and identity[1] else None)


def _find_files(sources: Sequence[Source], mtl: Source | None, metadata: Metadata | None) -> tuple[str, Files]:
    """The files that the MTL names or is named after; if they were renamed, the only set that there is."""
    sets: dict[str, Files] = defaultdict(dict)
    for source in sources:
        if match := _FILE.fullmatch(source.name.upper()):
            sets[match[1]][match[2]] = source
    if mtl and metadata:
        for name in (metadata.fields.get("FILE_NAME_BAND_3", ""), mtl.name):
            if (named := recognise(name)) and named.product in sets:
                return named.product, sets[named.product]
        # Files under another product's id are not these bands renamed.
        sets = {product: files for product, files in sets.items() if not _PRODUCT_ID.fullmatch(product)}
        if len(sets) > 1:
            sets = {product: files for product, files in sets.items() if len(files) >= len(REFLECTIVE_BANDS)}
    if len(sets) != 1:
        raise InputError(
            f"Cannot tell which band files belong to {mtl}. Put them beside it, under the names that USGS gave them."
        )
    return next(iter(sets.items()))


def _band_file(files: Files, number: str, level: str) -> Source | None:
    endings = (f"SR_B{number}", f"ST_B{number}") if level == "L2" else (f"B{number}", f"B{number}_VCID_1")
    return next((files[ending] for ending in endings if ending in files), None)


def _calibrated(source: Source, name: str, number: str, metadata: Metadata | None) -> Band:
    scale, offset = 1.0, 0.0
    if metadata:
        scale, offset = metadata.thermal(number) if name == "thermal" else metadata.reflectance(number)
    band = read_bands(source)[0]
    # 0 is fill. A tag such as 255 is also what a saturated band holds, so it counts only in all bands at once.
    blank = band.nodata if band.nodata and band.nodata > 0 else None
    return replace(band, floor=0, nodata=None, blank=blank, scale=scale, offset=offset)


def _quality_band(files: Files, product: str, metadata: Metadata | None) -> list[Band]:
    in_collection = "COLLECTION_NUMBER" in metadata.fields if metadata else "_" in product
    older = _collection_1_quality if in_collection else _pre_collection_quality
    rules = {"QA_PIXEL": _collection_2_quality, "BQA": older}
    return [replace(read_bands(files[name])[0], quality=rule) for name, rule in rules.items() if name in files][:1]


@dataclass(frozen=True)
class Metadata:
    """The MTL's fields for this product, without those of the Level-1 product that a Level-2 one came from."""

    origin: str
    fields: dict[str, str]
    level: str

    @property
    def sensor(self) -> str:
        if (stated := self._text("SENSOR_ID")) not in _SENSOR_IDS:
            raise InputError(f"{self.origin} is of the sensor {stated}. Give a TM, ETM+ or OLI scene (Landsat 4 to 9).")
        return _SENSOR_IDS[stated]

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


def _read_mtl(source: Source) -> Metadata:
    content = source.head(_MAX_MTL_BYTES + 1)
    if len(content) > _MAX_MTL_BYTES:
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
