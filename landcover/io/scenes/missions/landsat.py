"""Landsat's rules: its file names, band numbers and quality bits, and the calibration in its MTL file."""

from __future__ import annotations

import datetime
import json
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from xml.etree import ElementTree

import numpy as np

from landcover.core.scene import REFLECTIVE_BANDS, Scene, Status
from landcover.errors import InputError
from landcover.io.scenes.bands import (
    Band,
    Calibrated,
    Names,
    are_fractions,
    choose_bands,
    product_scene,
    read_bands,
    read_sun,
    reflective_of,
    sample_numbers,
)
from landcover.io.scenes.reading.cloud_and_fill import QualityRule, bits
from landcover.io.scenes.sources import ProductFile, Source

NAME = "Landsat"
SENSORS = {"TM": "Landsat TM", "ETM": "Landsat 7 ETM+", "OLI_TIRS": "Landsat OLI"}
FOLDERS: tuple[str, ...] = ()

_TM = {1: "blue", 2: "green", 3: "red", 4: "nir", 5: "swir1", 6: "thermal", 7: "swir2"}
_OLI = {
    1: "coastal",
    2: "blue",
    3: "green",
    4: "red",
    5: "nir",
    6: "swir1",
    7: "swir2",
    9: "cirrus",
    10: "thermal",
}
_NUMBERING = {"TM": _TM, "ETM": _TM, "OLI_TIRS": _OLI}
_NUMBER = re.compile(r"(?:^|[^a-z])(?:(sr|st|toa)_)?(?:band|b)[ _.]?(\d{1,3})(_vcid_[12])?$")
_MISSION = re.compile(
    r"(?<![a-z0-9])(?:l[cote]0?([45789])(?:_|\d{13})|(?:landsat|lsat|ls|l)[ _-]?0?([45789])(?!\d))"
)
_ENDING = (
    r"(?:SR_|ST_|GM_)?B\d\d?(?:_VCID_[12])?|(?:SR|TOA|BT)_BAND\d\d?|QA_PIXEL|PIXEL_QA|BQA|CFMASK"
)
_FILE = re.compile(rf"(.+?)_({_ENDING})\.(?:TIFF?|IMG)")
_EDITED_FILE = re.compile(
    rf"(.+?)_({_ENDING})[_ -](?!CONF).+\.(?:TIFF?|IMG)"
)  # such as ..._SR_B4_clip.tif
_QUALITY_FILES = ("QA_PIXEL", "PIXEL_QA", "CFMASK", "BQA")  # the best first
_PRODUCT_ID = re.compile(
    r"L[COTE]0\d_(L[12])[A-Z]{2}_\d{6}_(\d{4})(\d\d)(\d\d)_\d{8}_\d\d_\w\w|L[COTE]\d{14}\w{5}"
)
_MTL = re.compile(r"(?:(.*?)[_.]+)?MTL\.(?:TXT|XML|JSON)")
_MAX_MTL_BYTES = 2**20
_SENSOR_IDS = {"TM": "TM", "ETM": "ETM", "ETM+": "ETM", "OLI": "OLI_TIRS", "OLI_TIRS": "OLI_TIRS"}
# Solar irradiance in W/(m² µm) of bands 1 to 5 and 7: Chander et al. 2009, Remote Sensing of Environment 113:893.
_IRRADIANCE = {
    "LANDSAT_4": (1983, 1795, 1539, 1028, 219.8, 83.49),
    "LANDSAT_5": (1983, 1796, 1536, 1031, 220.0, 83.44),
    "LANDSAT_7": (1997, 1812, 1533, 1039, 230.8, 84.90),
}
# Scale and offset, the same in every Collection 2 Level-2 product, and in every ESPA order of the collections before.
_SURFACE, _KELVIN, _ESPA, _ESPA_KELVIN = (
    (2.75e-5, -0.2),
    (0.00341802, 149.0),
    (1e-4, 0.0),
    (0.1, 0.0),
)
# A reflectance of 0 is stored as 7,273 at Level 2, and by OLI as 5,000 at Level 1.
_LOWEST_LEVEL_2, _LOWEST_OLI = 6000, 4000
_ESPA_FILL = -9999

Groups = dict[str, dict[str, str]]
Files = dict[str, Source]  # by ending, such as "SR_B3" or "QA_PIXEL"


def recognise(file_name: str) -> ProductFile | None:
    name = file_name.upper()
    product_id = match[0] if (match := _PRODUCT_ID.match(name)) else None
    if match := _MTL.fullmatch(name):
        return ProductFile("metadata", match[1] or "", product_id)
    if not (match := _FILE.fullmatch(name)):
        return ProductFile("other", product_id, product_id) if product_id else None
    if match[2] in _QUALITY_FILES:
        return ProductFile("quality", match[1], product_id)
    number = re.fullmatch(r"(?:S[RT]_|TOA_|BT_)?B(?:AND)?(\d+)(?:_VCID_1)?", match[2])
    band = _NUMBERING[sensor_named([name]) or "ETM"].get(int(number[1])) if number else None
    return ProductFile("band", match[1], product_id, band)


def sensor_named(texts: Sequence[str]) -> str | None:
    """The sensor, if product ids or words such as "landsat8" in `texts` agree on one."""
    missions = {"".join(found) for text in texts for found in _MISSION.findall(text.lower())}
    sensors = {{"4": "TM", "5": "TM", "7": "ETM"}.get(mission, "OLI_TIRS") for mission in missions}
    return sensors.pop() if len(sensors) == 1 else None


def read_band_numbers(labels: Sequence[str], sensor: str | None) -> tuple[Names, str] | None:
    if any(label.endswith("8a") for label in labels):
        return None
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
    if (
        not numbers
        or max(numbers) > 11
        or (not sensor and {8, 11} <= numbers and 10 not in numbers)
    ):
        return None
    if (
        ("sr", 6) in marks
        or ("st", 10) in marks
        or (numbers >= {2, 3, 4, 5, 6, 7} and max(numbers) > 8)
    ):
        shown = "OLI_TIRS"
    elif marks & {("st", 6), ("_vcid_1", 6)} or numbers - {8} == {1, 2, 3, 4, 5, 7}:
        shown = "ETM"
    elif numbers == {1, 2, 3, 4, 5, 6}:
        return None  # the six reflective bands renumbered, or five of them and the thermal one
    else:
        return sensor or ("OLI_TIRS" if numbers == {2, 3, 4, 5, 6, 7} else None)
    return shown if sensor is None or _NUMBERING[sensor] is _NUMBERING[shown] else None


def quality_rule(label: str, seen: np.ndarray, sensor: str | None) -> QualityRule | None:
    """Names are reused across collections and programs, so the values tell the coding."""
    largest = seen.max(initial=0, where=seen != 255)
    if re.search(r"(^|_)(qa_?pixel|pixel_?qa)(_|$)", label):
        # Fill sets no other bit, so odd values come of averaging or resampling, and tiny ones of scaling.
        if seen.size and (
            np.mean((seen % 2 == 1) & (seen > 1)) > 0.01 or 1 < seen.min() <= largest < 8
        ):
            return None
        is_older = re.search("pixel_?qa", label) and largest < 2**12
        return _espa_quality if is_older else _collection_2_quality
    if re.search(r"(^|_)bqa(_|$)", label):
        return _pre_collection_quality if largest >= 2**14 else _collection_1_quality
    if re.search(r"(^|_)c?fmask(_|$)", label):
        return _classes_from_1 if "oa_fmask" in label or largest == 5 else _fmask_classes
    return None


def _fmask_classes(classes: np.ndarray) -> dict[Status, np.ndarray]:
    """Clear, water, shadow, snow and cloud, from 0."""
    return {Status.FILL: classes == 255, Status.CLOUD: classes == 4, Status.SHADOW: classes == 2}


def _classes_from_1(classes: np.ndarray) -> dict[Status, np.ndarray]:
    """Clear, cloud, shadow, snow and water, as python-fmask and Digital Earth Australia number them."""
    return {Status.FILL: classes == 0, Status.CLOUD: classes == 2, Status.SHADOW: classes == 3}


def _espa_quality(word: np.ndarray) -> dict[Status, np.ndarray]:
    return {Status.FILL: bits(word, 0), Status.CLOUD: bits(word, 5), Status.SHADOW: bits(word, 3)}


def _collection_2_quality(word: np.ndarray) -> dict[Status, np.ndarray]:
    """Cirrus and snow stay valid, and so does water, which often lacks the clear bit."""
    return {
        Status.FILL: bits(word, 0),
        Status.CLOUD: bits(word, 1) | bits(word, 3),
        Status.SHADOW: bits(word, 4),
    }


def _collection_1_quality(word: np.ndarray) -> dict[Status, np.ndarray]:
    return {
        Status.FILL: bits(word, 0),
        Status.CLOUD: bits(word, 4),
        Status.SHADOW: bits(word, 7, 8),
    }


def _pre_collection_quality(word: np.ndarray) -> dict[Status, np.ndarray]:
    return {Status.FILL: bits(word, 0), Status.CLOUD: bits(word, 14, 15)}


def calibrate(bands: Mapping[str, Band], sensor: str | None, clues: str) -> Calibrated | None:
    """Level-2 and ESPA numbers have fixed scales, so names and values that show them need no MTL file."""
    espa = re.search(r"(?<![a-z])(sr|toa)_band\d", clues)
    level_2 = re.search(r"(?<![a-z])sr_b0?\d|_l2s[pr]_", clues) or (
        "swir16" in clues and "qa_pixel" in clues
    )
    reflective = reflective_of(bands)
    if sensor not in (None, *SENSORS) or not (espa or level_2):
        return None
    if any(band.dtype == "uint8" or band.scale != 1 for band in reflective.values()):
        return None
    numbers = sample_numbers(reflective)
    level, sensor = "L1" if espa and espa[1] == "toa" else "L2", sensor_named([clues])
    if are_fractions(numbers):
        return Calibrated(dict(bands), level=level, sensor=sensor)
    if _darkest(numbers) >= _LOWEST_LEVEL_2 or not (espa or numbers.size):
        surface, kelvin, note = _SURFACE, _KELVIN, "Collection 2 Level-2"
    elif espa:
        surface, kelvin, note = _ESPA, _ESPA_KELVIN, "ESPA's"
    else:
        return None
    factors = dict.fromkeys(_OLI.values(), surface) | {"thermal": kelvin}
    own = {
        name: replace(b, scale=factors[name][0], offset=factors[name][1])
        for name, b in bands.items()
        if name in factors
    }
    if surface is _SURFACE:
        own = {name: replace(band, floor=0) for name, band in own.items()}
    notes = (f"The values were taken for {note} numbers, and converted to reflectance.",)
    return Calibrated({**bands, **own}, level=level, sensor=sensor, notes=notes)


def _darkest(numbers: np.ndarray) -> float:
    """The darkest band of a typical pixel."""
    return float(np.median(numbers.min(axis=0))) if numbers.size else 0


def open_product(
    mtl: Source | None, sources: Sequence[Source], names: Names, mask_clouds: bool
) -> Scene:
    """In reflectance. Without `mtl`, the files must carry one product id, and Level 1 keeps its digital numbers."""
    metadata = _read_mtl(mtl) if mtl else None
    product, files = _find_files(sources, mtl, metadata)
    sensor = metadata.sensor if metadata else sensor_named([product])
    identity = _PRODUCT_ID.fullmatch(product)
    level = metadata.level if metadata else (identity and identity[1]) or "L1"
    if sensor is None:
        raise InputError(
            f"{product} is not from Landsat 4, 5, 7, 8 or 9. Give a TM, ETM+ or OLI scene."
        )
    # An ESPA order has the name and the MTL file of the Level-1 product that it was made from.
    espa = next(
        (kind for kind in ("SR_BAND", "TOA_BAND") if any(end.startswith(kind) for end in files)),
        None,
    )
    endings = (
        (f"{espa}{{}}", "BT_BAND{}")
        if espa
        else ("SR_B{}", "ST_B{}")
        if level == "L2"
        else ("B{}", "B{}_VCID_1")
    )
    numbers = {name: str(number) for number, name in _NUMBERING[sensor].items()}
    offered = {
        name: files[end]
        for name, n in numbers.items()
        for form in endings
        if (end := form.format(n)) in files
    }
    wanted, notes = choose_bands(mtl or product, offered, names, REFLECTIVE_BANDS)
    bands = {name: replace(read_bands(offered[name])[0], floor=_ESPA_FILL) for name in wanted}

    by_metadata = bool(metadata and not espa and _are_digital_numbers(bands, sensor, level))
    if metadata and by_metadata:
        calibrated = Calibrated(
            {name: _calibrated(bands[name], name, numbers[name], metadata) for name in wanted}
        )
    elif known := calibrate(bands, sensor, " ".join(offered[name].name for name in wanted).lower()):
        calibrated, level = known, known.level or level
    elif metadata or any(
        band.dtype.startswith("float") or band.scale != 1 for band in bands.values()
    ):
        calibrated = _converted(bands)
    else:
        note = "There is no MTL file, so digital numbers are used as they are. Add it to get reflectance."
        calibrated = Calibrated(
            {name: _with_fill(band) for name, band in bands.items()}, units=None, notes=(note,)
        )
    calibrated = calibrated._replace(sensor=sensor, level=level)
    scene = product_scene(
        product, calibrated, _quality_band(files, product, metadata), mask_clouds, notes
    )
    if mtl and metadata:
        files_read = tuple(dict.fromkeys([*scene.files, mtl.path]))
        if by_metadata:
            scene = scene.with_metadata(scale=(), offset=())
        sun = read_sun(metadata.fields.get("SUN_ELEVATION"), metadata.fields.get("SUN_AZIMUTH"))
        return replace(scene, files=files_read).with_metadata(
            date=metadata.date.isoformat(), sun=sun
        )
    return scene.with_metadata(
        date="-".join(identity.groups()[1:]) if identity and identity[1] else None
    )


def _are_digital_numbers(bands: Mapping[str, Band], sensor: str, level: str) -> bool:
    """Whether bands beside an MTL file are still what it describes. Other programs keep it beside what they convert."""
    reflective, in_bytes = reflective_of(bands), level == "L1" and sensor != "OLI_TIRS"
    as_delivered = "uint8" if in_bytes else "uint16"
    if all(
        band.dtype == as_delivered and _has_own_name(band.source) for band in reflective.values()
    ):
        return True
    numbers = sample_numbers(reflective)
    if not numbers.size:
        return True
    if in_bytes:
        return bool(numbers.max() <= 255 and not (numbers % 1).any())
    return _darkest(numbers) >= (_LOWEST_LEVEL_2 if level == "L2" else _LOWEST_OLI)


def _has_own_name(source: Source) -> bool:
    file = recognise(source.name)
    return bool(file and file.kind == "band" and file.product == file.product_id)


def _converted(bands: Mapping[str, Band]) -> Calibrated:
    reflective = reflective_of(bands)
    scale = next(iter(reflective.values())).scale
    if are_fractions(sample_numbers(reflective) * scale):
        return Calibrated(
            dict(bands),
            notes=("The bands hold reflectance already, and were not converted again.",),
        )
    note = "The bands do not hold the digital numbers that USGS delivers, so they are used as they are."
    return Calibrated(dict(bands), units=None, notes=(note,))


def _find_files(
    sources: Sequence[Source], mtl: Source | None, metadata: Metadata | None
) -> tuple[str, Files]:
    """The files that the MTL names or is named after; if they were renamed, the only set that there is."""
    sets: dict[str, Files] = defaultdict(dict)
    for pattern in (_EDITED_FILE, _FILE) if mtl else (_FILE,):
        found = [
            (match, source)
            for source in sources
            if (match := pattern.fullmatch(source.name.upper()))
        ]
        for match, source in found:
            if pattern is _FILE or not _FILE.fullmatch(source.name.upper()):
                sets[match[1]][match[2]] = source
    if mtl and metadata:
        for name in (metadata.fields.get("FILE_NAME_BAND_3", ""), mtl.name):
            if (named := recognise(name)) and named.product in sets:
                return named.product, sets[named.product]
        # Files under another product's id are not these bands renamed.
        sets = {
            product: files for product, files in sets.items() if not _PRODUCT_ID.fullmatch(product)
        }
        if len(sets) > 1:
            sets = {
                product: files
                for product, files in sets.items()
                if len(files) >= len(REFLECTIVE_BANDS)
            }
    if len(sets) != 1:
        raise InputError(
            f"Cannot tell which band files belong to {mtl}. Put them beside it, under the names that USGS gave them."
        )
    return next(iter(sets.items()))


def _calibrated(band: Band, name: str, number: str, metadata: Metadata) -> Band:
    scale, offset = metadata.thermal(number) if name == "thermal" else metadata.reflectance(number)
    return replace(_with_fill(band), scale=scale, offset=offset)


def _with_fill(band: Band) -> Band:
    """0 is fill. A tag such as 255 is also what a saturated band holds, so it counts only in all bands at once."""
    return replace(
        band, floor=0, nodata=None, blank=band.nodata if band.nodata and band.nodata > 0 else None
    )


def _quality_band(files: Files, product: str, metadata: Metadata | None) -> list[Band]:
    in_collection = "COLLECTION_NUMBER" in metadata.fields if metadata else "_" in product
    older = _collection_1_quality if in_collection else _pre_collection_quality
    rules = zip(
        _QUALITY_FILES, (_collection_2_quality, _espa_quality, _fmask_classes, older), strict=True
    )
    return [
        replace(read_bands(files[name])[0], quality=rule) for name, rule in rules if name in files
    ][:1]


@dataclass(frozen=True)
class Metadata:
    """The MTL's fields for this product, without those of the Level-1 product that a Level-2 one came from."""

    origin: str
    fields: dict[str, str]
    level: str

    @property
    def sensor(self) -> str:
        if (stated := self._text("SENSOR_ID")) not in _SENSOR_IDS:
            raise InputError(
                f"{self.origin} is of the sensor {stated}. Give a TM, ETM+ or OLI scene (Landsat 4 to 9)."
            )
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
            raise InputError(
                f"{self.origin} is of a night scene, which has no reflectance. Choose a daytime scene."
            )
        factor = 1 / math.sin(math.radians(elevation))
        irradiance = _IRRADIANCE.get(self._text("SPACECRAFT_ID"))
        if f"REFLECTANCE_MULT_BAND_{band}" in self.fields or not irradiance:
            scale, offset = self._factors("REFLECTANCE", band)
        else:
            scale, offset = self._factors("RADIANCE", band)
            sun_distance = 1 - 0.01672 * math.cos(
                math.radians(0.9856 * (self.date.timetuple().tm_yday - 4))
            )
            factor *= math.pi * sun_distance**2 / irradiance["123457".index(band)]
        return scale * factor, offset * factor

    def thermal(self, band: str) -> tuple[float, float]:
        """Scale and offset to surface temperature in kelvin at Level 2, else to radiance in W/(m² sr µm)."""
        if self.level == "L2":
            return self._factors("TEMPERATURE", f"ST_B{band}")
        return self._factors(
            "RADIANCE", "6_VCID_1" if band == "6" and self.sensor == "ETM" else band
        )

    def _factors(self, quantity: str, band: str) -> tuple[float, float]:
        return self._number(f"{quantity}_MULT_BAND_{band}"), self._number(
            f"{quantity}_ADD_BAND_{band}"
        )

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
    parse = {"xml": _parse_xml, "json": _parse_json}.get(
        source.name.lower().rpartition(".")[2], _parse_text
    )
    try:
        groups = parse(content.decode("utf-8-sig").rstrip("\0"))
    except UnicodeDecodeError as error:
        raise _unparsable(source, "it is not UTF-8 text") from error
    except (ValueError, ElementTree.ParseError, RecursionError) as error:
        raise _unparsable(source, error) from error
    level = (
        "L2"
        if groups.get("PRODUCT_CONTENTS", {}).get("PROCESSING_LEVEL", "").startswith("L2")
        else "L1"
    )
    # A Level-2 file repeats its keys, with other values, in the groups that record its Level-1 parent.
    own = [
        fields for name, fields in groups.items() if level == "L1" or not name.startswith("LEVEL1_")
    ]
    return Metadata(
        str(source), {key: value for fields in own for key, value in fields.items()}, level
    )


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
    return {
        group.tag: {item.tag: (item.text or "").strip() for item in group}
        for group in ElementTree.XML(text)
    }


def _parse_json(text: str) -> Groups:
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
