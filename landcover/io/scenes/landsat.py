"""A Landsat product as USGS delivers it: band files, a quality band and an MTL file."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from landcover.core.scene import REFLECTIVE_BANDS, Scene
from landcover.errors import InputError
from landcover.io.scenes import clouds
from landcover.io.scenes.band_names import NUMBERING, in_scene_order, sensor_named
from landcover.io.scenes.bands import Band, BandReader, read_bands
from landcover.io.scenes.mtl import Metadata, is_mtl, read_mtl
from landcover.io.scenes.sources import Source

_FILE = re.compile(r"(.+?)_((?:SR_|ST_|GM_)?B\d\d?(?:_VCID_[12])?|QA_PIXEL|BQA)\.TIFF?", re.IGNORECASE)
_PRODUCT_ID = re.compile(r"L[COTE]0\d_(L[12])[A-Z]{2}_\d{6}_(\d{4})(\d\d)(\d\d)_\d{8}_\d\d_\w\w|L[COTE]\d{14}\w{5}")

Files = dict[str, Source]  # by ending, such as "SR_B3" or "QA_PIXEL"


def product_of(name: str) -> str | None:
    """What comes before the band in a file name such as NAME_B3.TIF or NAME_QA_PIXEL.TIF."""
    match = _FILE.fullmatch(name)
    return match[1].upper() if match else None


def is_product_id(name: str | None) -> bool:
    return _PRODUCT_ID.fullmatch(name or "") is not None


def is_needed(name: str, extras: bool) -> bool:
    """Whether a member of an archive may be read, judged before its MTL has been seen."""
    name = name.upper().rpartition("/")[2]
    if is_mtl(name) or not _PRODUCT_ID.match(name):
        return is_mtl(name) or name.endswith((".TIF", ".TIFF"))
    match = _FILE.fullmatch(name)
    if not match or match[2].startswith("GM_") or match[2] == "B8":
        return False
    numbering = NUMBERING[sensor_named([name]) or "ETM"]
    reflective = {f"B{number}" for number, band in numbering.items() if band in REFLECTIVE_BANDS}
    return extras or "QA" in match[2] or match[2].removeprefix("SR_") in reflective


def find_mtl(sources: Sequence[Source], place: object) -> Source | None:
    """The metadata file among `sources`; the text form, where there are several of one product."""
    found = [source for source in sources if is_mtl(source.name)]
    products = sorted({_stem(source) for source in found})
    if len(products) > 1:
        raise InputError(
            f"{place} holds {len(products)} products ({', '.join(products[:3])}). "
            "Give the MTL file of one, or classify them all with `landcover batch`."
        )
    return min(found, key=lambda source: not source.name.lower().endswith(".txt"), default=None)


def open_product(
    mtl: Source | None, sources: Sequence[Source], names: Sequence[str | None] | None, mask_clouds: bool
) -> Scene:
    """The bands `names`, or else the reflective ones present, in reflectance.

    Without `mtl`, the files must carry one product id, and their digital numbers are used as they are.
    """
    metadata = read_mtl(mtl) if mtl else None
    sensor = metadata.sensor if metadata else sensor_named(source.name for source in sources if product_of(source.name))
    product, files = _find_files(sources, mtl, metadata)
    identity = _PRODUCT_ID.fullmatch(product)
    level = metadata.level if metadata else (identity and identity[1]) or "L1"
    if sensor is None:
        raise InputError(f"{product} is not from Landsat 4, 5, 7, 8 or 9. Give a TM, ETM+ or OLI scene.")
    numbers = {name: str(number) for number, name in NUMBERING[sensor].items()}
    offered = {name: file for name, number in numbers.items() if (file := _band_file(files, number, level))}
    wanted = in_scene_order(filter(None, names)) if names else [name for name in REFLECTIVE_BANDS if name in offered]
    if not wanted or set(wanted) - set(offered):
        missing = [name for name in wanted or REFLECTIVE_BANDS if name not in offered]
        raise InputError(
            f"{mtl or product} has no band file for {', '.join(missing)}; it has {', '.join(offered) or 'none'}. "
            "Put the band files beside the MTL file, and name in --bands only those that are there."
        )
    bands = {name: _calibrated(offered[name], name, numbers[name], metadata) for name in wanted}

    notes = []
    if not metadata:
        notes.append("There is no MTL file, so digital numbers are used as they are. Add it to get reflectance.")
    if not names and (absent := [name for name in REFLECTIVE_BANDS if name not in offered]):
        notes.append(f"There is no file for {', '.join(absent)}, so the features that need it are left out.")
    quality = _quality_band(files, product, metadata) if mask_clouds else None
    if mask_clouds and not quality:
        notes.append("There is no quality band, so cloud and shadow are not masked.")
    reader = BandReader.of(bands, quality=quality)
    date = "-".join(identity.groups()[1:]) if identity and identity[1] else None
    used = [band.source for band in reader.layers] + ([mtl] if mtl else [])
    return Scene(
        name=product,
        grid=reader.grid,
        bands=tuple(bands),
        read=reader,
        units="reflectance" if metadata else None,
        sensor=sensor,
        level=level,
        date=metadata.date.isoformat() if metadata else date,
        files=tuple(dict.fromkeys(source.path for source in used)),
        notes=tuple(notes),
    )


def _stem(mtl: Source) -> str:
    return mtl.name.upper().rpartition("MTL.")[0].rstrip("_.")


def _find_files(sources: Sequence[Source], mtl: Source | None, metadata: Metadata | None) -> tuple[str, Files]:
    """The files that the MTL names or is named after; if they were renamed, the only set that there is."""
    sets: dict[str, Files] = defaultdict(dict)
    for source in sources:
        if match := _FILE.fullmatch(source.name):
            sets[match[1].upper()][match[2].upper()] = source
    if mtl and metadata:
        for product in (product_of(metadata.fields.get("FILE_NAME_BAND_3", "")), _stem(mtl)):
            if product in sets:
                return product, sets[product]
        # Files under another product's id are not these bands renamed.
        sets = {product: files for product, files in sets.items() if not is_product_id(product)}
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
    return replace(read_bands(source)[0].as_landsat(), scale=scale, offset=offset)


def _quality_band(files: Files, product: str, metadata: Metadata | None) -> tuple[Band, str] | None:
    if "QA_PIXEL" in files:
        return read_bands(files["QA_PIXEL"])[0], clouds.COLLECTION_2
    if "BQA" in files:
        in_collection = "COLLECTION_NUMBER" in metadata.fields if metadata else "_" in product
        return read_bands(files["BQA"])[0], clouds.COLLECTION_1 if in_collection else clouds.PRE_COLLECTION
    return None
