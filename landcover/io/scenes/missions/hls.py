"""The rules of NASA's Harmonized Landsat and Sentinel-2, version 2: its file names, bands, scale and Fmask."""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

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
    reflective_of,
    sample_numbers,
)
from landcover.io.scenes.missions import sentinel2
from landcover.io.scenes.reading.cloud_and_fill import QualityRule, bits
from landcover.io.scenes.sources import ProductFile, Source

NAME = "HLS"
SENSORS = {"HLS_L30": "HLS, from Landsat", "HLS_S30": "HLS, from Sentinel-2"}
FOLDERS: tuple[str, ...] = ()

_VISIBLE = {"B01": "coastal", "B02": "blue", "B03": "green", "B04": "red"}
ROLES = {
    "HLS_L30": _VISIBLE
    | {"B05": "nir", "B06": "swir1", "B07": "swir2", "B09": "cirrus", "B10": "thermal"},
    # The narrow band is the one that matches Landsat's.
    "HLS_S30": sentinel2.ROLES | {"B8A": "nir", "B08": "nir_broad"},
}
_FILE = re.compile(r"(HLS\.([LS]30)\.T\w{5}\.(\d{7})T\d{6}\.V2\.\d)\.(\w+)\.TIFF?")
_SCALE, _THERMAL_SCALE, _FILL = 1e-4, 0.01, -9999
_FMASK_FILL, _LAST_FMASK_CLASS = 255, 5


def recognise(file_name: str) -> ProductFile | None:
    if not (match := _FILE.fullmatch(file_name.upper())):
        return None
    if re.fullmatch(r"B\d[\dA]", match[4]):
        return ProductFile("band", match[1], match[1], ROLES[f"HLS_{match[2]}"].get(match[4]))
    return ProductFile("quality" if match[4] == "FMASK" else "other", match[1], match[1])


def sensor_named(texts: Sequence[str]) -> str | None:
    kinds = {kind for text in texts for kind in re.findall(r"HLS[._ -]?([LS]30)", text.upper())}
    return f"HLS_{kinds.pop()}" if len(kinds) == 1 else None


def read_band_numbers(labels: Sequence[str], sensor: str | None) -> tuple[Names, str] | None:
    codes = sentinel2.band_codes(labels)
    if (
        sensor is None
        or not any(codes)
        or (sensor == "HLS_L30" and codes == sorted(ROLES[sensor])[:6])
    ):
        return None
    roles = sentinel2.ROLES if sensor == "HLS_S30" and "B8A" not in codes else ROLES[sensor]
    return [roles.get(code) for code in codes], sensor.replace("_", " ")


def quality_rule(label: str, seen: np.ndarray, sensor: str | None) -> QualityRule | None:
    """Other products have a band of this name that holds classes, which are small numbers."""
    has_bits = sensor in SENSORS or ((seen > _LAST_FMASK_CLASS) & (seen < _FMASK_FILL)).any()
    return fmask_bits if has_bits and re.search(r"(^|_)fmask(_|$)", label) else None


def fmask_bits(word: np.ndarray) -> dict[Status, np.ndarray]:
    """Bit 2 is the margin of cloud and shadow, masked like Landsat's dilated cloud. Fill sets every bit."""
    cloud = bits(word, 1) | (bits(word, 2) & ~bits(word, 3))
    return {Status.FILL: word == _FMASK_FILL, Status.CLOUD: cloud, Status.SHADOW: bits(word, 3)}


def calibrate(bands: Mapping[str, Band], sensor: str | None, clues: str) -> Calibrated | None:
    """The constant is used since some files keep their scale tag where GDAL does not look."""
    if sensor not in SENSORS:
        return None
    first = next(iter(reflective_of(bands).values()))
    if first.dtype == "uint8":
        return None
    converted = first.dtype.startswith("float") and are_fractions(
        sample_numbers(reflective_of(bands))
    )
    own = {
        name: replace(
            band,
            scale=1 if converted else _THERMAL_SCALE if name == "thermal" else _SCALE,
            floor=_FILL,
        )
        for name, band in bands.items()
        if name in ROLES[sensor].values()
    }
    return Calibrated({**bands, **own}, level="L2", sensor=sensor)


def open_product(
    metadata: Source | None, sources: Sequence[Source], names: Names, mask_clouds: bool
) -> Scene:
    """By default the six bands that L30 and S30 share, so that one model maps both."""
    named = [
        (match, source) for source in sources if (match := _FILE.fullmatch(source.name.upper()))
    ]
    files = {match[4]: source for match, source in named}
    identity, source = named[0]
    product, sensor = source.name[: identity.end(1)], f"HLS_{identity[2]}"
    offered = {role: files[code] for code, role in ROLES[sensor].items() if code in files}
    wanted, notes = choose_bands(product, offered, names, REFLECTIVE_BANDS)
    bands = {name: read_bands(offered[name])[0] for name in wanted}
    quality = (
        [replace(read_bands(files["FMASK"])[0], quality=fmask_bits)] if "FMASK" in files else []
    )
    calibrated = calibrate(bands, sensor, "") or Calibrated(bands, units=None)
    try:
        date = datetime.datetime.strptime(identity[3], "%Y%j").date().isoformat()
    except ValueError as error:
        raise InputError(
            f"{source} has no year and day in its name. Restore the name that NASA gave it."
        ) from error
    return product_scene(product, calibrated, quality, mask_clouds, notes).with_metadata(date=date)
