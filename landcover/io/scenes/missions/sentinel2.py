"""Sentinel-2's rules: its file names, bands and masks, and how its numbers are coded."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from landcover.core.scene import RED_EDGE_BANDS, REFLECTIVE_BANDS, Status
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
from landcover.io.scenes.missions.mtd import (
    FIRST_DAY_WITH_OFFSET,
    OFFSET,
    QUANTIFICATION,
    ROLES,
    Mtd,
    baseline_offset,
    read_mean_sun,
    read_mtd,
)
from landcover.io.scenes.missions.products import Calibrated, choose_bands, product_description
from landcover.io.scenes.offset_evidence import JUDGED_BANDS, OffsetEvidence, OffsetQuestion
from landcover.io.scenes.reading.cloud_and_fill import bits
from landcover.io.scenes.reading.sampling import (
    SPREAD_OUT,
    are_fractions,
    sample_all_over,
    sample_numbers,
)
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
USUAL_BANDS = (*REFLECTIVE_BANDS, *RED_EDGE_BANDS)

_FILE = re.compile(
    r"(?:L2A_)?(?P<tile>T\d\d[A-Z]{3}_(?P<day>\d{8})T\d{6})"
    r"_(?P<layer>B\d[\dA]|SCL|TCI|AOT|WVP|PVI)(?:_(?P<metres>\d0)M)?\.(?:JP2|TIFF?)"
)
_RENAMED_FILE = re.compile(
    r"(?:.*[_.-])?(?P<layer>B\d[\dA]|SCL)(?:_(?P<metres>\d0)M)?(?:_[A-Z]+)?\.(?:JP2|TIFF?)"
)
_METADATA_FILE = re.compile(r"MTD_MSIL(?:1C|2A)\.XML")
_CLOUD_MASK_FILE = "MSK_CLASSI_B00.JP2"
_SENSOR_WORDS = re.compile(
    r"sentinel[ _-]?2(?!\d)|msil(1c|2a)|(?<![a-z0-9])(s2[abc]_|s2_(sr|l2a|l1c|harmonized)|"
    r"t\d\d[a-z]{3}_\d{8}t|scl(?![a-z])|qa60|b8a|red[ _]?edge[ _]?[23])"
)
_NUMBER = re.compile(r"(?:b|band)[ _.]?0*(\d{1,2}a?)$")
# Copernicus Browser and EO Browser name their files so. Their 16 bits span reflectance 0 to 1.
_BROWSER_FILE = re.compile(r"sentinel-2_l(1c|2a)_b\d[\da]_\(raw\)")
_BROWSER_QUANTIFICATION = 65_535


def recognise(file_name: str) -> ProductFile | None:
    """Tell a file's place in a Sentinel-2 product from its name."""
    name = file_name.upper()
    if _METADATA_FILE.fullmatch(name):
        return ProductFile("metadata", "", None)
    match = _FILE.fullmatch(name)
    if not match:
        return None
    tile = match["tile"]
    if match["layer"] in ROLES:
        return ProductFile("band", tile, tile, ROLES[match["layer"]])
    return ProductFile("quality" if match["layer"] == "SCL" else "other", tile, tile)


def sensor_named(texts: Sequence[str]) -> str | None:
    """Return "MSI" if one of `texts` names Sentinel-2, or a band that only it has."""
    return "MSI" if any(_SENSOR_WORDS.search(text.lower()) for text in texts) else None


def band_codes(labels: Sequence[str]) -> list[str]:
    """Spell labels such as "b4" as "B04". Any other label gives an empty text."""
    matches = [_NUMBER.search(label.lower()) for label in labels]
    return [f"B{match[1].upper():0>2}" if match else "" for match in matches]


def read_band_numbers(labels: Sequence[str], sensor: str | None) -> tuple[Names, str] | None:
    """Read labels such as "B8" as Sentinel-2's bands, if `sensor` or the set of them says so."""
    codes = band_codes(labels)
    present = set(codes) - {""}
    if not present or not present <= set(ROLES):
        return None
    if {"B08", "B09", "B10"} <= present and "B8A" not in present:
        return None  # bands that are merely counted have no 8A
    # Landsat's band 8 is panchromatic, and its band 11 comes with band 10.
    is_not_landsat = {"B08", "B11"} <= present and "B10" not in present
    has_own_bands = "B8A" in present or "B12" in present
    are_10_m_bands = {"B04", "B08"} <= present <= {"B02", "B03", "B04", "B08"}
    may_be_counted = codes == list(ROLES)[: len(codes)] and "B8A" not in present
    if has_own_bands or is_not_landsat or are_10_m_bands or (sensor and not may_be_counted):
        return [ROLES.get(code) for code in codes], NAME
    return None


def quality_rule(label: str, sample: np.ndarray, sensor: str | None) -> QualityRule | None:
    """Recognise SCL, QA60 and MSK_CLASSI by their labels."""
    if re.search(r"(^|_)(scl|scene_classification)(_|$)", label):
        return scene_classes
    if re.search(r"(^|_)qa60(_|$)", label):
        return _cloud_bits
    if re.search(r"(^|_)msk_classi(?!_cirrus|_snow)(_|$)", label):
        return _opaque_cloud
    return None


def scene_classes(classes: np.ndarray) -> dict[Status, np.ndarray]:
    """Read SCL. Dark ground, thin cirrus and snow stay valid."""
    return {
        Status.FILL: classes <= 1,
        Status.CLOUD: (classes == 8) | (classes == 9),
        Status.SHADOW: classes == 3,
    }


def _cloud_bits(word: np.ndarray) -> dict[Status, np.ndarray]:
    return {Status.CLOUD: bits(word, 10)}


def _opaque_cloud(flag: np.ndarray) -> dict[Status, np.ndarray]:
    return {Status.CLOUD: flag == 1}


def calibrate(
    bands: Mapping[str, Band], sensor: str | None, clues: str, masks: Sequence[Band]
) -> Calibrated | None:
    """Return the bands of a Sentinel-2 stack in reflectance, by what its names and tags state."""
    if sensor not in SENSORS:
        return None
    first = first_reflective(bands)
    if _BROWSER_FILE.search(clues) and first.dtype == "uint16" and first.scale == 1:
        note = "The files are named as Copernicus Browser's, whose reflectance is times 65,535."
        calibrated = Calibrated(_scaled(bands, 1 / _BROWSER_QUANTIFICATION), notes=(note,))
    else:
        calibrated = in_reflectance(bands, _offset_named(clues), masks)
    return replace(calibrated, level=_level_named(clues), sensor=sensor)


def _offset_named(clues: str) -> int | None:
    baseline = re.search(r"_n(0\d{3})_r\d{3}|processing_baseline=(\d\d\.\d\d)", clues)
    if baseline:
        return baseline_offset(baseline[1] or baseline[2])
    day = re.search(r"t\d\d[a-z]{3}_(\d{8})t\d{6}_b", clues)
    return OFFSET if day and day[1] >= FIRST_DAY_WITH_OFFSET.replace("-", "") else None


def _level_named(clues: str) -> str | None:
    if level := re.search(r"(?:msi|(?<![a-z0-9]))l(1c|2a)(?![a-z0-9])", clues):
        return "L1" if level[1] == "1c" else "L2"
    return "L2" if re.search(r"(?<![a-z])(scl(?![a-z])|s2_sr)", clues) else None


def in_reflectance(
    bands: Mapping[str, Band], stated_offset: float | None, masks: Sequence[Band]
) -> Calibrated:
    """Scale bands of any origin to reflectance, and gather the evidence on their offset.

    `stated_offset` is what their metadata say, in stored numbers, or None. Some providers subtract
    the offset and keep the metadata that ask for it. So `discovery.offsets.settle` applies it, once
    it has the evidence of all inputs.
    """
    if first_reflective(bands).scale != 1:
        if not has_offset_tags(first_reflective(bands)):
            return Calibrated(dict(bands), units=None)  # the file has a calibration of its own
        stated_offset = OFFSET
    reflective = reflective_of(bands)
    judged = {name: band for name, band in reflective.items() if name in JUDGED_BANDS} or reflective
    numbers = sample_numbers(judged, SPREAD_OUT, masks)
    # Where all is cloud, the cloud still shows the scale.
    coded_numbers = numbers if numbers.size else sample_numbers(judged, SPREAD_OUT)
    if are_fractions(coded_numbers):
        return Calibrated({name: replace(band, scale=1, offset=0) for name, band in bands.items()})
    if _are_bytes(first_reflective(bands), coded_numbers):
        return Calibrated(dict(bands), units=None)  # stretched for display, or in percent

    scaled = _scaled(bands, 1 / QUANTIFICATION)
    if stated_offset == 0:
        return Calibrated(scaled)
    is_stated = stated_offset is not None
    question = OffsetQuestion(
        bands=tuple(name for name in bands if name in ROLES.values()),
        evidence=_gather_evidence(judged, masks, numbers, is_stated),
        is_stated=is_stated,
    )
    return Calibrated(scaled, offset_question=question)


def has_offset_tags(band: Band) -> bool:
    """Tell whether a band is tagged with ESA's scale of 0.0001 and offset of -0.1."""
    tags = np.array([band.scale, band.offset]) * QUANTIFICATION
    return bool(np.allclose(tags, [1, OFFSET]))


def _are_bytes(band: Band, numbers: np.ndarray) -> bool:
    if band.dtype.startswith("float") and numbers.size:
        return bool(numbers.max() <= 255)
    return band.dtype == "uint8"


def _scaled(bands: Mapping[str, Band], scale: float) -> dict[str, Band]:
    """Give Sentinel-2's own bands this scale and no offset. Others, such as a DEM, keep theirs."""
    return {
        name: replace(band, scale=scale, offset=0) if name in ROLES.values() else band
        for name, band in bands.items()
    }


def _gather_evidence(
    bands: Mapping[str, Band], masks: Sequence[Band], first_sample: np.ndarray, is_stated: bool
) -> OffsetEvidence:
    """Count the first sample, and sample further for as long as the answer is in doubt."""
    evidence = OffsetEvidence.of(dict(zip(bands, first_sample, strict=True)))
    further_samples = sample_all_over(bands, masks)
    while not (evidence.is_ample or (is_stated and evidence.shows_offset)):
        sample = next(further_samples, None)
        if sample is None:
            break
        evidence += OffsetEvidence.of(dict(zip(bands, sample, strict=True)))
    return evidence


def describe_product(
    mtd_file: Source | None, sources: Sequence[Source], names: Names, mask_clouds: bool
) -> SceneDescription:
    """Describe a product in reflectance. Without `mtd_file`, the files must have ESA's names."""
    mtd = read_mtd(mtd_file) if mtd_file else None
    tile, files = _find_files(sources, mtd_file)
    offered = {role: files[code] for code, role in ROLES.items() if code in files}
    if "nir" not in offered and "nir08" in offered:
        offered["nir"] = offered.pop("nir08")
    wanted, notes = choose_bands(mtd_file or tile, offered, names, USUAL_BANDS)
    bands = {name: _read_band(offered[name]) for name in wanted}
    quality = _quality_band(files)

    if mtd:
        calibrated = _calibrate_by_mtd(bands, mtd, quality)
    else:
        clues = " ".join(f"{source} {source.folder}" for source in files.values()).lower()
        calibrated = calibrate(bands, "MSI", clues, quality) or Calibrated(bands)
    description = product_description(tile, calibrated, quality, mask_clouds, notes)
    description = description.with_metadata(sensor="MSI", sun=read_mean_sun(sources))
    if mtd_file and mtd:
        description = replace(description, name=mtd.name).with_files(mtd_file.path)
        return description.with_metadata(level=mtd.level, date=mtd.date)

    # Only Level 2A has the pixel size in the names of its files.
    is_level_2 = any(re.search(r"_\d0m\.", source.name.lower()) for source in files.values())
    level = calibrated.level or ("L2" if is_level_2 else "L1")
    day = tile.partition("_")[2]
    return description.with_metadata(level=level, date=f"{day[:4]}-{day[4:6]}-{day[6:8]}")


def _read_band(source: Source) -> Band:
    band = read_bands(source)[0]
    return replace(band, floor=0) if band.dtype == "uint16" else band


def _quality_band(files: Mapping[str, Source]) -> list[Band]:
    for layer, rule in (("SCL", scene_classes), (_CLOUD_MASK_FILE, _opaque_cloud)):
        if layer in files:
            return [replace(read_bands(files[layer])[0], quality=rule)]
    return []


def _calibrate_by_mtd(bands: Mapping[str, Band], mtd: Mtd, quality: Sequence[Band]) -> Calibrated:
    """Only ESA's own JPEG 2000 files are sure to hold the numbers that the metadata describe."""
    if not all(band.source.name.lower().endswith(".jp2") for band in bands.values()):
        return in_reflectance(bands, mtd.offsets["red"], quality)
    scaled = {
        name: replace(
            band, scale=1 / mtd.quantification, offset=mtd.offsets[name] / mtd.quantification
        )
        for name, band in bands.items()
    }
    return Calibrated(scaled)


def _find_files(
    sources: Sequence[Source], mtd_file: Source | None
) -> tuple[str, dict[str, Source]]:
    """Return the tile's name, and the file with the smallest pixels for each layer."""
    matches = _matching(_FILE, sources)
    tiles = sorted({match["tile"] for match in matches.values()})
    if len(tiles) > 1:
        raise InputError(
            f"The files with {mtd_file or next(iter(matches))} are of {len(tiles)} tiles or dates "
            f"({', '.join(tiles[:3])}). "
            "Put each in a folder of its own, and classify them with `landcover batch`."
        )
    if not matches:
        not_masks = [source for source in sources if "MSK_" not in source.name.upper()]
        matches = _matching(_RENAMED_FILE, not_masks)

    files: dict[str, Source] = {}
    finest_first = sorted(matches, key=lambda file: (matches[file]["metres"] or "", str(file.path)))
    for source in finest_first:
        files.setdefault(matches[source]["layer"], source)
    for source in sources:
        if source.name.upper() == _CLOUD_MASK_FILE:
            files.setdefault(_CLOUD_MASK_FILE, source)
    return "".join(tiles), files


def _matching(pattern: re.Pattern[str], sources: Sequence[Source]) -> dict[Source, re.Match[str]]:
    matches = {source: pattern.fullmatch(source.name.upper()) for source in sources}
    return {source: match for source, match in matches.items() if match}
