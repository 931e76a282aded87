"""Landsat's rules: its file names and band numbers, and how its numbers are coded."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from landcover.core.scene import REFLECTIVE_BANDS
from landcover.errors import InputError
from landcover.io.scenes.bands import (
    Band,
    Names,
    QualityRule,
    first_reflective,
    read_bands,
    reflective_of,
)
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.missions import landsat_quality
from landcover.io.scenes.missions.mtl import Mtl, read_mtl
from landcover.io.scenes.missions.products import Calibrated, choose_bands, product_description
from landcover.io.scenes.reading.sampling import are_fractions, sample_numbers
from landcover.io.scenes.sources import ProductFile, Source

NAME = "Landsat"
SENSORS = {"TM": "Landsat TM", "ETM": "Landsat 7 ETM+", "OLI_TIRS": "Landsat OLI"}
FOLDERS: tuple[str, ...] = ()

_TM_ROLES = {1: "blue", 2: "green", 3: "red", 4: "nir", 5: "swir1", 6: "thermal", 7: "swir2"}
_OLI_ROLES = {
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
_ROLES = {"TM": _TM_ROLES, "ETM": _TM_ROLES, "OLI_TIRS": _OLI_ROLES}
_SENSOR_OF_SATELLITE = {"4": "TM", "5": "TM", "7": "ETM", "8": "OLI_TIRS", "9": "OLI_TIRS"}
_SATELLITE = re.compile(
    r"(?<![a-z0-9])(?:l[cote]0?([45789])(?:_|\d{13})|(?:landsat|lsat|ls|l)[ _-]?0?([45789])(?!\d))"
)
_BAND_NUMBER = re.compile(
    r"(?:^|[^a-z])(?:(?P<kind>sr|st|toa)_)?(?:band|b)[ _.]?(?P<number>\d{1,3})"
    r"(?P<gain>_vcid_[12])?$"
)
_LAYER = (
    r"(?:SR_|ST_|GM_)?B\d\d?(?:_VCID_[12])?|(?:SR|TOA|BT)_BAND\d\d?|QA_PIXEL|PIXEL_QA|BQA|CFMASK"
)
_FILE = re.compile(rf"(?P<product>.+?)_(?P<layer>{_LAYER})\.(?:TIFF?|IMG)")
# Such as ..._SR_B4_clip.tif
_EDITED_FILE = re.compile(rf"(?P<product>.+?)_(?P<layer>{_LAYER})[_ -](?!CONF).+\.(?:TIFF?|IMG)")
_QUALITY_LAYERS = ("QA_PIXEL", "PIXEL_QA", "CFMASK", "BQA")
_PRODUCT_ID = re.compile(
    r"L[COTE]0\d_(?P<level>L[12])[A-Z]{2}_\d{6}_(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"
    r"_\d{8}_\d\d_\w\w|L[COTE]\d{14}\w{5}"
)
_MTL_FILE = re.compile(r"(?:(?P<product>.*?)[_.]+)?MTL\.(?:TXT|XML|JSON)")
# A reflectance of 0 is stored as 7,273 at Level 2, and by OLI as 5,000 at Level 1.
_LOWEST_LEVEL_2 = 6000
_LOWEST_OLI = 4000
_ESPA_FILL = -9999

_Files = dict[str, Source]  # by layer, such as "SR_B3" or "QA_PIXEL"


class _FixedCoding(NamedTuple):
    """A scale and an offset for each kind of band, which are the same in all products of a kind."""

    name: str
    reflectance: tuple[float, float]
    kelvin: tuple[float, float]
    zero_is_fill: bool


_LEVEL_2 = _FixedCoding("Collection 2 Level-2", (2.75e-5, -0.2), (0.00341802, 149.0), True)
_ESPA = _FixedCoding("ESPA's", (1e-4, 0.0), (0.1, 0.0), False)


def recognise(file_name: str) -> ProductFile | None:
    """Tell a file's place in a Landsat product from its name."""
    name = file_name.upper()
    identity = _PRODUCT_ID.match(name)
    product_id = identity[0] if identity else None
    if mtl := _MTL_FILE.fullmatch(name):
        return ProductFile("metadata", mtl["product"] or "", product_id)
    match = _FILE.fullmatch(name)
    if not match:
        return ProductFile("other", product_id, product_id) if product_id else None
    if match["layer"] in _QUALITY_LAYERS:
        return ProductFile("quality", match["product"], product_id)
    number = re.fullmatch(r"(?:S[RT]_|TOA_|BT_)?B(?:AND)?(\d+)(?:_VCID_1)?", match["layer"])
    role = _ROLES[sensor_named([name]) or "ETM"].get(int(number[1])) if number else None
    return ProductFile("band", match["product"], product_id, role)


def sensor_named(texts: Sequence[str]) -> str | None:
    """Return the sensor, if product ids or words such as "landsat8" in `texts` agree on one."""
    sensors = {
        _SENSOR_OF_SATELLITE[in_id or in_words]
        for text in texts
        for in_id, in_words in _SATELLITE.findall(text.lower())
    }
    return sensors.pop() if len(sensors) == 1 else None


def read_band_numbers(labels: Sequence[str], sensor: str | None) -> tuple[Names, str] | None:
    """Read labels such as "B4" as Landsat's bands, if `sensor` or the set of them says whose."""
    if any(label.endswith("8a") for label in labels):
        return None
    matches = [_BAND_NUMBER.search(label.lower()) for label in labels]
    numbers = [
        int(match["number"]) if match and match["gain"] != "_vcid_2" else 0 for match in matches
    ]
    if all(re.fullmatch(r"(nn)?\d\d?", label) for label in labels):
        numbers = [int(label.removeprefix("nn")) for label in labels]
        if max(numbers) <= len(labels):
            sensor = None  # 1, 2, 3 may only count the files
    if {20, 30, 40} & set(numbers):
        # Older products count in tens, with 61 and 62 for the two gains of the thermal band.
        numbers = [number // 10 if number % 10 < 2 else 0 for number in numbers]
    marked = {(match["kind"] or match["gain"], int(match["number"])) for match in matches if match}
    sensor = _sensor_of_numbers(set(numbers) - {0}, marked, sensor)
    if not sensor:
        return None
    satellites = "Landsat 8 and 9" if sensor == "OLI_TIRS" else "Landsat 4 to 7"
    return [_ROLES[sensor].get(number) for number in numbers], satellites


def _sensor_of_numbers(
    numbers: set[int], marked: set[tuple[str, int]], named: str | None
) -> str | None:
    """Band 4 is near infrared up to Landsat 7 and red from Landsat 8, so numbers need evidence.

    `marked` holds each number with its prefix or gain, and `named` is any sensor in the names.
    """
    if not numbers or max(numbers) > 11:
        return None
    if not named and {8, 11} <= numbers and 10 not in numbers:
        return None  # Sentinel-2's bands
    if marked & {("sr", 6), ("st", 10)} or (numbers >= {2, 3, 4, 5, 6, 7} and max(numbers) > 8):
        shown = "OLI_TIRS"
    elif marked & {("st", 6), ("_vcid_1", 6)} or numbers - {8} == {1, 2, 3, 4, 5, 7}:
        shown = "ETM"
    elif numbers == {1, 2, 3, 4, 5, 6}:
        return None  # the six reflective bands renumbered, or five of them and the thermal one
    elif not named and numbers == {2, 3, 4, 5, 6, 7}:
        return "OLI_TIRS"
    else:
        return named
    return shown if named is None or _ROLES[named] is _ROLES[shown] else None


def quality_rule(label: str, sample: np.ndarray, sensor: str | None) -> QualityRule | None:
    """Recognise QA_PIXEL, pixel_qa, BQA and Fmask by their labels and values."""
    return landsat_quality.rule_of_band(label, sample)


def calibrate(
    bands: Mapping[str, Band], sensor: str | None, clues: str, masks: Sequence[Band]
) -> Calibrated | None:
    """Convert Level-2 and ESPA numbers, whose fixed scales need no MTL file.

    Both the names and the values must show that the numbers are of such a product.
    """
    espa = re.search(r"(?<![a-z])(sr|toa)_band\d", clues)
    has_level_2_names = re.search(r"(?<![a-z])sr_b0?\d|_l2s[pr]_", clues)
    has_stac_names = "swir16" in clues and "qa_pixel" in clues
    if sensor not in (None, *SENSORS) or not (espa or has_level_2_names or has_stac_names):
        return None
    reflective = reflective_of(bands)
    if any(band.dtype == "uint8" or band.scale != 1 for band in reflective.values()):
        return None
    level = "L1" if espa and espa[1] == "toa" else "L2"
    sensor = sensor_named([clues])
    numbers = sample_numbers(reflective)
    if are_fractions(numbers):
        return Calibrated(dict(bands), level=level, sensor=sensor)
    if _darkest(numbers) >= _LOWEST_LEVEL_2:
        coding = _LEVEL_2
    elif espa:
        coding = _ESPA
    elif numbers.size == 0:
        coding = _LEVEL_2
    else:
        return None
    converted = {name: _with_coding(name, band, coding) for name, band in bands.items()}
    note = f"The values were taken for {coding.name} numbers, and converted to reflectance."
    return Calibrated(converted, level=level, sensor=sensor, notes=(note,))


def _with_coding(name: str, band: Band, coding: _FixedCoding) -> Band:
    if name not in _OLI_ROLES.values():
        return band
    scale, offset = coding.kelvin if name == "thermal" else coding.reflectance
    floor = 0 if coding.zero_is_fill else band.floor
    return replace(band, scale=scale, offset=offset, floor=floor)


def _darkest(numbers: np.ndarray) -> float:
    """Return the darkest band of a typical pixel among `numbers`, (bands, n)."""
    return float(np.median(numbers.min(axis=0))) if numbers.size else 0


def describe_product(
    mtl_file: Source | None, sources: Sequence[Source], names: Names, mask_clouds: bool
) -> SceneDescription:
    """Describe a product in reflectance.

    Without `mtl_file` the files must carry one product id, and Level 1 keeps its digital numbers.
    """
    mtl = read_mtl(mtl_file) if mtl_file else None
    product, files = _find_files(sources, mtl_file, mtl)
    sensor, level, date = _identify(product, mtl)
    # An ESPA order has the name and the MTL file of the Level-1 product that it was made from.
    espa_prefix = _espa_prefix(files)
    offered = _files_by_role(files, sensor, level, espa_prefix)
    wanted, notes = choose_bands(mtl_file or product, offered, names, REFLECTIVE_BANDS)
    bands = {name: replace(read_bands(offered[name])[0], floor=_ESPA_FILL) for name in wanted}
    quality = _quality_band(files, product, mtl)

    is_as_delivered = bool(mtl and not espa_prefix and _are_digital_numbers(bands, sensor, level))
    if mtl and is_as_delivered:
        calibrated = _calibrate_by_mtl(bands, mtl)
    else:
        calibrated = _calibrate_by_values(bands, sensor, has_mtl=mtl is not None)
    description = product_description(product, calibrated, quality, mask_clouds, notes)
    description = description.with_metadata(
        sensor=sensor, level=calibrated.level or level, date=date
    )
    if mtl_file and mtl:
        description = description.with_files(mtl_file.path).with_metadata(sun=mtl.sun)
    if is_as_delivered:
        # Digital numbers of other dates have other gains, so no model should fall back on them.
        description = description.with_metadata(scale=(), offset=())
    return description


def _identify(product: str, mtl: Mtl | None) -> tuple[str, str, str | None]:
    """Return the sensor, level and date, from the MTL or else from the product's name."""
    if mtl:
        return mtl.sensor, mtl.level, mtl.date.isoformat()
    sensor = sensor_named([product])
    if sensor is None:
        raise InputError(
            f"{product} is not from Landsat 4, 5, 7, 8 or 9. Give a TM, ETM+ or OLI scene."
        )
    identity = _PRODUCT_ID.fullmatch(product)
    if identity and identity["level"]:
        return sensor, identity["level"], "-".join(identity.group("year", "month", "day"))
    return sensor, "L1", None


def _espa_prefix(files: _Files) -> str | None:
    for prefix in ("SR_BAND", "TOA_BAND"):
        if any(layer.startswith(prefix) for layer in files):
            return prefix
    return None


def _files_by_role(
    files: _Files, sensor: str, level: str, espa_prefix: str | None
) -> dict[str, Source]:
    by_role = {}
    for number, role in _ROLES[sensor].items():
        if espa_prefix:
            layers = [f"{espa_prefix}{number}", f"BT_BAND{number}"]
        elif level == "L2":
            layers = [f"SR_B{number}", f"ST_B{number}"]
        else:
            layers = [f"B{number}", f"B{number}_VCID_1"]
        for layer in layers:
            if layer in files:
                by_role[role] = files[layer]
    return by_role


def _are_digital_numbers(bands: Mapping[str, Band], sensor: str, level: str) -> bool:
    """Tell whether bands are still what their MTL describes. Programs keep it when they convert."""
    reflective = reflective_of(bands)
    comes_in_bytes = level == "L1" and sensor != "OLI_TIRS"
    dtype = "uint8" if comes_in_bytes else "uint16"
    if all(band.dtype == dtype and _has_usgs_name(band.source) for band in reflective.values()):
        return True
    numbers = sample_numbers(reflective)
    if numbers.size == 0:
        return True
    if comes_in_bytes:
        return bool(numbers.max() <= 255 and not (numbers % 1).any())
    return _darkest(numbers) >= (_LOWEST_LEVEL_2 if level == "L2" else _LOWEST_OLI)


def _has_usgs_name(source: Source) -> bool:
    file = recognise(source.name)
    return bool(file and file.kind == "band" and file.product == file.product_id)


def _calibrate_by_mtl(bands: Mapping[str, Band], mtl: Mtl) -> Calibrated:
    numbers = {role: str(number) for number, role in _ROLES[mtl.sensor].items()}
    converted = {}
    for name, band in bands.items():
        factors = mtl.thermal if name == "thermal" else mtl.reflectance
        scale, offset = factors(numbers[name])
        converted[name] = replace(_with_fill(band), scale=scale, offset=offset)
    return Calibrated(converted)


def _calibrate_by_values(bands: Mapping[str, Band], sensor: str, has_mtl: bool) -> Calibrated:
    """Calibrate the bands of a product that has no MTL file, or one that no longer fits them."""
    file_names = " ".join(band.source.name for band in bands.values()).lower()
    if calibrated := calibrate(bands, sensor, file_names, masks=()):
        return calibrated
    is_converted = any(band.dtype.startswith("float") or band.scale != 1 for band in bands.values())
    if not (has_mtl or is_converted):
        note = (
            "There is no MTL file, so digital numbers are used as they are. "
            "Add it to get reflectance."
        )
        with_fill = {name: _with_fill(band) for name, band in bands.items()}
        return Calibrated(with_fill, units=None, notes=(note,))
    if are_fractions(sample_numbers(reflective_of(bands)) * first_reflective(bands).scale):
        note = "The bands hold reflectance already, and were not converted again."
        return Calibrated(dict(bands), notes=(note,))
    note = (
        "The bands do not hold the digital numbers that USGS delivers, "
        "so they are used as they are."
    )
    return Calibrated(dict(bands), units=None, notes=(note,))


def _with_fill(band: Band) -> Band:
    """Make 0 fill. A tag such as 255 is also a saturated value, so all bands must have it."""
    blank = band.nodata if band.nodata and band.nodata > 0 else None
    return replace(band, floor=0, nodata=None, blank=blank)


def _find_files(
    sources: Sequence[Source], mtl_file: Source | None, mtl: Mtl | None
) -> tuple[str, _Files]:
    """Return the product that the MTL names. If its files were renamed, return the only one."""
    products: dict[str, _Files] = defaultdict(dict)
    for source in sources:
        name = source.name.upper()
        if match := _FILE.fullmatch(name):
            products[match["product"]][match["layer"]] = source
        elif mtl and (match := _EDITED_FILE.fullmatch(name)):
            products[match["product"]].setdefault(match["layer"], source)
    candidates = list(products)
    if mtl_file and mtl:
        for name in (mtl.fields.get("FILE_NAME_BAND_3", ""), mtl_file.name):
            file = recognise(name)
            if file and file.product in products:
                return file.product, products[file.product]
        # Files under another product's id are not these bands renamed.
        candidates = [name for name in candidates if not _PRODUCT_ID.fullmatch(name)]
        if len(candidates) > 1:
            candidates = [
                name for name in candidates if len(products[name]) >= len(REFLECTIVE_BANDS)
            ]
    if len(candidates) != 1:
        raise InputError(
            f"Cannot tell which band files belong to {mtl_file}. "
            "Put them beside it, under the names that USGS gave them."
        )
    return candidates[0], products[candidates[0]]


def _quality_band(files: _Files, product: str, mtl: Mtl | None) -> list[Band]:
    """Return the best quality band that the product has, if any."""
    is_in_collection = "COLLECTION_NUMBER" in mtl.fields if mtl else "_" in product
    rules = {
        "QA_PIXEL": landsat_quality.collection_2,
        "PIXEL_QA": landsat_quality.espa,
        "CFMASK": landsat_quality.fmask_from_0,
        "BQA": landsat_quality.collection_1 if is_in_collection else landsat_quality.pre_collection,
    }
    for layer, rule in rules.items():
        if layer in files:
            return [replace(read_bands(files[layer])[0], quality=rule)]
    return []
