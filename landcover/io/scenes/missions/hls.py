"""NASA's Harmonized Landsat and Sentinel-2, version 2: its file names, bands, scale and Fmask."""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from landcover.core.scene import REFLECTIVE_BANDS, Status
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
from landcover.io.scenes.missions import sentinel2
from landcover.io.scenes.missions.products import Calibrated, choose_bands, product_description
from landcover.io.scenes.reading.cloud_and_fill import bits
from landcover.io.scenes.reading.sampling import are_fractions, sample_numbers
from landcover.io.scenes.sources import ProductFile, Source

NAME = "HLS"
SENSORS = {"HLS_L30": "HLS, from Landsat", "HLS_S30": "HLS, from Sentinel-2"}
FOLDERS: tuple[str, ...] = ()

ROLES = {
    "HLS_L30": {
        "B01": "coastal",
        "B02": "blue",
        "B03": "green",
        "B04": "red",
        "B05": "nir",
        "B06": "swir1",
        "B07": "swir2",
        "B09": "cirrus",
        "B10": "thermal",
    },
    # The narrow near infrared is the one that matches Landsat's.
    "HLS_S30": sentinel2.ROLES | {"B8A": "nir", "B08": "nir_broad"},
}
_FILE = re.compile(
    r"(?P<product>HLS\.(?P<kind>[LS]30)\.T\w{5}\.(?P<day>\d{7})T\d{6}\.V2\.\d)"
    r"\.(?P<layer>\w+)\.TIFF?"
)
_SCALE = 1e-4
_THERMAL_SCALE = 0.01
_FILL = -9999
_FMASK_FILL = 255
_LAST_FMASK_CLASS = 5


def recognise(file_name: str) -> ProductFile | None:
    """Tell a file's place in an HLS product from its name."""
    match = _FILE.fullmatch(file_name.upper())
    if not match:
        return None
    product = match["product"]
    if re.fullmatch(r"B\d[\dA]", match["layer"]):
        role = ROLES[f"HLS_{match['kind']}"].get(match["layer"])
        return ProductFile("band", product, product, role)
    return ProductFile("quality" if match["layer"] == "FMASK" else "other", product, product)


def sensor_named(texts: Sequence[str]) -> str | None:
    """Return the sensor, if words such as "HLSL30" in `texts` agree on one."""
    kinds = {kind for text in texts for kind in re.findall(r"HLS[._ -]?([LS]30)", text.upper())}
    return f"HLS_{kinds.pop()}" if len(kinds) == 1 else None


def read_band_numbers(labels: Sequence[str], sensor: str | None) -> tuple[Names, str] | None:
    """Read labels such as "B05" as HLS's bands, if the sensor is known to be one of HLS."""
    codes = sentinel2.band_codes(labels)
    if sensor is None or not any(codes):
        return None
    if sensor == "HLS_L30" and codes == sorted(ROLES[sensor])[:6]:
        return None  # B01 to B06 may only count six bands
    roles = ROLES[sensor]
    if sensor == "HLS_S30" and "B8A" not in codes:
        roles = sentinel2.ROLES
    return [roles.get(code) for code in codes], sensor.replace("_", " ")


def quality_rule(label: str, sample: np.ndarray, sensor: str | None) -> QualityRule | None:
    """Recognise HLS's Fmask, which holds bits. Other bands of that name hold small class codes."""
    if not re.search(r"(^|_)fmask(_|$)", label):
        return None
    holds_bits = ((sample > _LAST_FMASK_CLASS) & (sample < _FMASK_FILL)).any()
    return fmask_bits if sensor in SENSORS or holds_bits else None


def fmask_bits(word: np.ndarray) -> dict[Status, np.ndarray]:
    """Read Fmask. Bit 2 is the margin of cloud and shadow, masked like Landsat's dilated cloud."""
    is_cloud = bits(word, 1) | (bits(word, 2) & ~bits(word, 3))
    return {Status.FILL: word == _FMASK_FILL, Status.CLOUD: is_cloud, Status.SHADOW: bits(word, 3)}


def calibrate(
    bands: Mapping[str, Band], sensor: str | None, clues: str, masks: Sequence[Band]
) -> Calibrated | None:
    """Give HLS's scale to bands that state none. Some files keep it where GDAL does not look."""
    first = first_reflective(bands)
    if sensor not in SENSORS or first.dtype == "uint8":
        return None
    is_float = first.dtype.startswith("float")
    is_converted = is_float and are_fractions(sample_numbers(reflective_of(bands)))
    scaled = dict(bands)
    for name, band in bands.items():
        if name not in ROLES[sensor].values():
            continue
        scale = band.scale
        if is_converted:
            scale = 1
        elif scale == 1:
            scale = _THERMAL_SCALE if name == "thermal" else _SCALE
        scaled[name] = replace(band, scale=scale, floor=_FILL)
    return Calibrated(scaled, level="L2", sensor=sensor)


def describe_product(
    metadata: Source | None, sources: Sequence[Source], names: Names, mask_clouds: bool
) -> SceneDescription:
    """Describe a product. Its usual bands are the six that L30 and S30 share."""
    matches = {
        source: match for source in sources if (match := _FILE.fullmatch(source.name.upper()))
    }
    files = {match["layer"]: source for source, match in matches.items()}
    first_file, first_match = next(iter(matches.items()))
    product = first_file.name[: first_match.end("product")]
    sensor = f"HLS_{first_match['kind']}"
    try:
        date = datetime.datetime.strptime(first_match["day"], "%Y%j").date()
    except ValueError as error:
        raise InputError(
            f"{first_file} has no year and day in its name. Restore the name that NASA gave it."
        ) from error

    offered = {role: files[code] for code, role in ROLES[sensor].items() if code in files}
    wanted, notes = choose_bands(product, offered, names, REFLECTIVE_BANDS)
    bands = {name: read_bands(offered[name])[0] for name in wanted}
    quality = []
    if "FMASK" in files:
        quality.append(replace(read_bands(files["FMASK"])[0], quality=fmask_bits))
    calibrated = calibrate(bands, sensor, "", quality) or Calibrated(bands, units=None)
    description = product_description(product, calibrated, quality, mask_clouds, notes)
    return description.with_metadata(date=date.isoformat())
