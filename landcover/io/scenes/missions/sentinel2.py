"""Sentinel-2's rules: its file names, bands and masks, and the offset that its numbers may or may not include."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from landcover.core.scene import RED_EDGE_BANDS, REFLECTIVE_BANDS, Scene, Status
from landcover.errors import InputError
from landcover.io.scenes.bands import (
    SPREAD_OUT,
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

NAME = "Sentinel-2"
SENSORS = {"MSI": "Sentinel-2 MSI"}
FOLDERS: tuple[str, ...] = (
    "GRANULE/*",
    "GRANULE/*/IMG_DATA",
    "GRANULE/*/IMG_DATA/R?0m",
    "GRANULE/*/QI_DATA",
    "IMG_DATA",
    "IMG_DATA/R?0m",
    "R?0m",
)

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
USUAL_BANDS = (*REFLECTIVE_BANDS, *RED_EDGE_BANDS)
QUANTIFICATION, OFFSET = 10_000, -1000

_FIRST_BASELINE_WITH_OFFSET, _FIRST_DAY_WITH_OFFSET = 4, "20220125"
_FILE = re.compile(
    r"(?:L2A_)?(T\d\d[A-Z]{3}_\d{8}T\d{6})_(B\d[\dA]|SCL|TCI|AOT|WVP|PVI)(?:_(\d0)M)?\.(?:JP2|TIFF?)"
)
_RENAMED = re.compile(r"(?:.*[_.-])?(B\d[\dA]|SCL)(?:_(\d0)M)?(?:_[A-Z]+)?\.(?:JP2|TIFF?)")
_METADATA = re.compile(r"MTD_MSIL(?:1C|2A)\.XML")
_MEAN_SUN = re.compile(
    rb"<Mean_Sun_Angle>\s*<ZENITH[^>]*>(\d+\.?\d*)<[^>]*>\s*<AZIMUTH[^>]*>(\d+\.?\d*)<"
)
_CLASSES_FILE = "MSK_CLASSI_B00.JP2"
_NAMED = re.compile(
    r"sentinel[ _-]?2(?!\d)|msil(1c|2a)|(?<![a-z0-9])(s2[abc]_|s2_(sr|l2a|l1c|harmonized)|t\d\d[a-z]{3}_\d{8}t|"
    r"scl(?![a-z])|qa60|b8a|red[ _]?edge[ _]?[23])"
)
_NUMBER = re.compile(r"(?:b|band)[ _.]?0*(\d{1,2}a?)$")
_MAX_METADATA_BYTES = 4 * 2**20
# Leaves reflect under 9% of red light, and water as little of the infrared. With the offset nothing is so dark.
_DARK = 900


def recognise(file_name: str) -> ProductFile | None:
    name = file_name.upper()
    if _METADATA.fullmatch(name):
        return ProductFile("metadata", "", None)
    if not (match := _FILE.fullmatch(name)):
        return None
    if match[2] in ROLES:
        return ProductFile("band", match[1], match[1], ROLES[match[2]])
    return ProductFile("quality" if match[2] == "SCL" else "other", match[1], match[1])


def sensor_named(texts: Sequence[str]) -> str | None:
    return "MSI" if any(_NAMED.search(text.lower()) for text in texts) else None


def band_codes(labels: Sequence[str]) -> list[str]:
    """Labels such as "b4" as "B04", and "" for any other."""
    found = [_NUMBER.search(label.lower()) for label in labels]
    return [f"B{match[1].upper():0>2}" if match else "" for match in found]


def read_band_numbers(labels: Sequence[str], sensor: str | None) -> tuple[Names, str] | None:
    codes = band_codes(labels)
    present = set(codes) - {""}
    # Bands that are merely counted have no 8A. Landsat's band 8 is panchromatic, and its band 11 comes with band 10.
    if (
        not present
        or not present <= set(ROLES)
        or ({"B08", "B09", "B10"} <= present and "B8A" not in present)
    ):
        return None
    only_ours = present & {"B8A", "B12"} or (
        "B08" in present and "B11" in present and "B10" not in present
    )
    at_10_m = {"B04", "B08"} <= present <= {"B02", "B03", "B04", "B08"}
    counted = codes == list(ROLES)[: len(codes)] and "B8A" not in present
    if only_ours or at_10_m or (sensor and not counted):
        return [ROLES.get(code) for code in codes], NAME
    return None


def quality_rule(label: str, seen: np.ndarray, sensor: str | None) -> QualityRule | None:
    if re.search(r"(^|_)(scl|scene_classification)(_|$)", label):
        return scene_classes
    if re.search(r"(^|_)qa60(_|$)", label):
        return _cloud_bits
    return _opaque_cloud if re.search(r"(^|_)msk_classi(?!_cirrus|_snow)(_|$)", label) else None


def scene_classes(classes: np.ndarray) -> dict[Status, np.ndarray]:
    """SCL. Dark ground, thin cirrus and snow stay valid."""
    return {
        Status.FILL: classes <= 1,
        Status.CLOUD: (classes == 8) | (classes == 9),
        Status.SHADOW: classes == 3,
    }


def _cloud_bits(word: np.ndarray) -> dict[Status, np.ndarray]:
    return {Status.CLOUD: bits(word, 10)}


def _opaque_cloud(flag: np.ndarray) -> dict[Status, np.ndarray]:
    return {Status.CLOUD: flag == 1}


def baseline_offset(baseline: str) -> int:
    """The offset of a processing baseline such as "05.09" or "0509". Old scenes were reprocessed, so dates mislead."""
    return (
        OFFSET if int(baseline.replace(".", "").zfill(4)[:2]) >= _FIRST_BASELINE_WITH_OFFSET else 0
    )


def calibrate(bands: Mapping[str, Band], sensor: str | None, clues: str) -> Calibrated | None:
    if sensor not in SENSORS:
        return None
    baseline = re.search(r"_n(0\d{3})_r\d{3}|processing_baseline=(\d\d\.\d\d)", clues)
    day = re.search(r"t\d\d[a-z]{3}_(\d{8})t\d{6}_b", clues)
    stated = baseline_offset(baseline[1] or baseline[2]) if baseline else None
    if stated is None and day and day[1] >= _FIRST_DAY_WITH_OFFSET:
        stated = OFFSET
    level = re.search(r"(?:msi|(?<![a-z0-9]))l(1c|2a)(?![a-z0-9])", clues)
    has_classes = re.search(r"(?<![a-z])(scl(?![a-z])|s2_sr)", clues)
    known = f"L{level[1][0]}" if level else "L2" if has_classes else None
    return in_reflectance(bands, stated)._replace(level=known, sensor=sensor)


def in_reflectance(bands: Mapping[str, Band], stated: float | None) -> Calibrated:
    """Bands of any origin, with the offset applied once. `stated` is the offset by their metadata, if they have any.

    Some providers subtract it and keep the metadata that asks for it, so the numbers have the last word.
    """
    reflective = reflective_of(bands)
    first = next(iter(reflective.values()))
    if first.scale != 1:
        if not np.isclose(
            [first.scale * QUANTIFICATION, first.offset * QUANTIFICATION], [1, OFFSET]
        ).all():
            return Calibrated(dict(bands), units=None)  # the file has a calibration of its own
        stated = OFFSET
    judged = {
        name: band for name, band in reflective.items() if name in ("green", "red", "nir")
    } or reflective
    numbers = sample_numbers(judged, SPREAD_OUT)
    if are_fractions(numbers):
        return Calibrated({name: replace(band, scale=1, offset=0) for name, band in bands.items()})
    if first.dtype == "uint8" or (
        numbers.size and first.dtype.startswith("float") and numbers.max() <= 255
    ):
        return Calibrated(dict(bands), units=None)  # stretched for display, or in percent
    shown = _shows_offset(dict(zip(judged, numbers, strict=True))) if numbers.size else None
    offset = (OFFSET if shown else 0) if stated is None else 0 if shown is False else stated
    notes: tuple[str, ...] = ()
    if stated and not offset:
        notes = (
            "Sentinel-2's offset of 1,000 has been subtracted already, as the dark ground shows.",
        )
    elif stated is None and offset:
        notes = (
            "Sentinel-2's offset of 1,000 was subtracted, since even water and plants are no darker than that.",
        )
    elif stated is None and shown is None:
        notes = (
            "Nothing shows whether the numbers include Sentinel-2's offset of 1,000, so none was subtracted. "
            "If they do, give the product with its metadata, or tag the bands with a scale and an offset.",
        )
    scaled = {"scale": 1 / QUANTIFICATION, "offset": offset / QUANTIFICATION}
    own = {name: replace(band, **scaled) for name, band in bands.items() if name in ROLES.values()}  # type: ignore[arg-type]
    return Calibrated({**bands, **own}, notes=notes)


def _shows_offset(numbers: Mapping[str, np.ndarray]) -> bool | None:
    """None where all the ground is bright, as desert and snow are with or without the offset."""
    darkest = np.min(list(numbers.values()), axis=0)
    if {"red", "nir"} <= set(numbers):
        red, nir = numbers["red"], numbers["nir"]
        plants = nir - red > 1800
        water = (numbers.get("green", red) - nir > 150) & (nir < 1500)
        for ground in (plants, water):
            if ground.mean() > 0.01:
                return bool(np.percentile(darkest[ground], 25) > _DARK)
    return False if np.percentile(darkest, 5) < _DARK else None


class Metadata(NamedTuple):
    name: str
    level: str
    date: str
    quantification: float
    offsets: dict[str, float]  # by role


def open_product(
    mtd: Source | None, sources: Sequence[Source], names: Names, mask_clouds: bool
) -> Scene:
    """In reflectance, on the grid of the finest band. Without `mtd`, the files must have ESA's names."""
    metadata = _read_metadata(mtd) if mtd else None
    product, files = _find_files(sources, mtd)
    offered = {role: files[code] for code, role in ROLES.items() if code in files}
    if "nir" not in offered and "nir08" in offered:
        offered["nir"] = offered.pop("nir08")
    wanted, notes = choose_bands(mtd or product, offered, names, USUAL_BANDS)
    bands = {name: read_bands(offered[name])[0] for name in wanted}
    bands = {
        name: replace(band, floor=0) if band.dtype == "uint16" else band
        for name, band in bands.items()
    }
    if metadata and all(band.source.name.lower().endswith(".jp2") for band in bands.values()):
        unit = metadata.quantification
        calibrated = Calibrated(
            {
                name: replace(b, scale=1 / unit, offset=metadata.offsets[name] / unit)
                for name, b in bands.items()
            }
        )
    elif metadata:
        calibrated = in_reflectance(bands, metadata.offsets["red"])
    else:
        clues = " ".join(f"{source} {source.folder}" for source in files.values()).lower()
        calibrated = calibrate(bands, "MSI", clues) or Calibrated(bands)
    rules = {"SCL": scene_classes, _CLASSES_FILE: _opaque_cloud}
    quality = [
        replace(read_bands(files[code])[0], quality=rule)
        for code, rule in rules.items()
        if code in files
    ][:1]
    scene = product_scene(product, calibrated._replace(sensor="MSI"), quality, mask_clouds, notes)
    scene = scene.with_metadata(sun=_sun(sources))
    if mtd and metadata:
        read = tuple(dict.fromkeys([*scene.files, mtd.path]))
        return replace(scene, name=metadata.name, files=read).with_metadata(
            level=metadata.level, date=metadata.date
        )
    # Only Level 2A has the pixel size in its files' names.
    at_surface = any(re.search(r"_\d0m\.", source.name.lower()) for source in files.values())
    date = f"{product[7:11]}-{product[11:13]}-{product[13:15]}"
    return scene.with_metadata(level=calibrated.level or ("L2" if at_surface else "L1"), date=date)


def _sun(sources: Sequence[Source]) -> tuple[float, float] | None:
    """From the tile's own metadata, if they are there."""
    for source in (source for source in sources if source.name.upper() == "MTD_TL.XML"):
        if angles := _MEAN_SUN.search(source.head(_MAX_METADATA_BYTES)):
            return read_sun(90 - float(angles[1]), float(angles[2]))
    return None


def _find_files(sources: Sequence[Source], mtd: Source | None) -> tuple[str, dict[str, Source]]:
    """The tile's name, and the finest file of each band."""
    named = [
        (match, source) for source in sources if (match := _FILE.fullmatch(source.name.upper()))
    ]
    tiles = sorted({match[1] for match, _ in named})
    if len(tiles) > 1:
        raise InputError(
            f"The files with {mtd or named[0][1]} are of {len(tiles)} tiles or dates ({', '.join(tiles[:3])}). "
            "Put each in a folder of its own, and classify them with `landcover batch`."
        )
    found = [(match[3] or "", match[2], source) for match, source in named]
    for source in sources:
        if source.name.upper() == _CLASSES_FILE:
            found.append(("", _CLASSES_FILE, source))
        elif (
            not named
            and "MSK_" not in source.name.upper()
            and (match := _RENAMED.fullmatch(source.name.upper()))
        ):
            found.append((match[2] or "", match[1], source))
    coarsest_first = sorted(found, key=lambda file: (file[0], str(file[2].path)), reverse=True)
    return "".join(tiles), {code: source for _, code, source in coarsest_first}


def _read_metadata(source: Source) -> Metadata:
    content = source.head(_MAX_METADATA_BYTES)
    try:
        if b"<!DOCTYPE" in content:  # ESA writes none, and its entities could expand without bound
            raise ValueError("it declares a document type")
        elements = list(ElementTree.XML(content).iter())
        fields = {
            element.tag.rpartition("}")[2]: (element.text or "").strip() for element in elements
        }
        roles = list(ROLES.values())
        offsets = dict.fromkeys(
            roles, float(baseline_offset(fields.get("PROCESSING_BASELINE", "0")))
        )
        for element in elements:
            if element.tag.endswith("_ADD_OFFSET"):
                offsets[roles[int(element.attrib["band_id"])]] = float(element.text or "")
        unit = float(
            fields.get("BOA_QUANTIFICATION_VALUE")
            or fields.get("QUANTIFICATION_VALUE")
            or QUANTIFICATION
        )
        if not (unit > 0 and np.isfinite([unit, *offsets.values()]).all()):
            raise ValueError("its quantification or offset is not a usable number")
        date = fields["PRODUCT_START_TIME"][:10]
    except (ValueError, LookupError, ElementTree.ParseError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"Cannot parse the metadata file {source}: {reason}. Download the product again."
        ) from error
    name = fields.get("PRODUCT_URI") or source.path.parent.name
    return Metadata(
        name.removesuffix(".SAFE"),
        "L2" if "L2A" in source.name.upper() else "L1",
        date,
        unit,
        offsets,
    )
