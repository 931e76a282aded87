"""The assets of a STAC item: the role of each, how its numbers are coded, and where it is."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urljoin, urlsplit

from landcover.io.network import Address
from landcover.io.scenes.missions import mtd, registry
from landcover.io.scenes.sources import Coding

if TYPE_CHECKING:
    import pystac

QUALITY_KEYS = ("qa_pixel", "pixel_qa", "scl", "scl_20m", "fmask", "oa_fmask", "qa60")

# STAC's common names, where ours differ.
_ROLES = {
    "swir16": "swir1",
    "swir22": "swir2",
    "lwir": "thermal",
    "lwir11": "thermal",
    "nir09": "vapour",
}
# Digital Earth Australia's bands, whose keys begin with nbart_ or nbar_.
_NBAR_KEY = re.compile(r"nbart?_(\w+)")
_NBAR_CODING = Coding(scale=1e-4, offset=0, nodata=-999)
_NBAR_LANDSAT = {
    "coastal_aerosol": "coastal",
    "blue": "blue",
    "green": "green",
    "red": "red",
    "nir": "nir",
    "swir_1": "swir1",
    "swir_2": "swir2",
}
_NBAR_SENTINEL2 = _NBAR_LANDSAT | {
    "red_edge_1": "rededge1",
    "red_edge_2": "rededge2",
    "red_edge_3": "rededge3",
    "nir_1": "nir",
    "nir_2": "nir08",
    "swir_2": "swir1",  # Sentinel-2's band 11
    "swir_3": "swir2",
}


def sensor_of(item: pystac.Item) -> str | None:
    """Find the sensor in the first of the item's statements that names one."""
    properties = item.properties
    statements = [
        properties.get("platform"),
        properties.get("constellation"),
        item.id,
        properties.get("title"),
        properties.get("odc:product"),
        item.collection_id,
    ]
    for statement in filter(None, statements):
        # The Open Data Cube's products have names such as s2_l2a, ga_s2am_ard_3 and ga_ls8c_ard_3.
        text = re.sub(r"^(ga_)?s2([a-d]m)?_", "sentinel-2_", str(statement))
        text = re.sub(r"^(ga_)?ls(\d)[a-z]?_", r"landsat-\2_", text)
        if sensor := registry.sensor_named([text.replace(" ", "-")]):
            return sensor
    return None


def is_nbar(item: pystac.Item) -> bool:
    """Tell whether the item is one of Digital Earth Australia's surface reflectance."""
    return any(_NBAR_KEY.fullmatch(key.lower()) for key in item.assets)


def has_esa_bands(item: pystac.Item) -> bool:
    """Tell whether the item's bands are numbered as in ESA's Sentinel-2 products."""
    return sensor_of(item) == "MSI" and not item.id.upper().startswith("HLS")


def is_planetary(item: pystac.Item) -> bool:
    """Tell whether the item comes from Microsoft's Planetary Computer."""
    hrefs = [link.get_target_str() or "" for link in item.links]
    hrefs += [asset.href for asset in item.assets.values()]
    return any(href.startswith("https://planetarycomputer.microsoft.com/") for href in hrefs)


def role_of(key: str, asset: pystac.Asset, item: pystac.Item) -> str | None:
    """Return a band's name, a quality band's key, or a stack's band names with commas between."""
    key = key.lower().removesuffix("-jp2")
    purposes = asset.roles or ()
    is_raster = re.search(r"(?i)tiff|jp2|^$|octet|vrt", asset.media_type or "")
    if not is_raster or "thumbnail" in purposes:
        return None
    if key in QUALITY_KEYS:
        return key.removesuffix("_20m")
    if nbar := _NBAR_KEY.fullmatch(key):
        roles = _NBAR_SENTINEL2 if sensor_of(item) == "MSI" else _NBAR_LANDSAT
        return roles.get(nbar[1])
    if key[:3].upper() in mtd.ROLES and has_esa_bands(item):
        return mtd.ROLES[key[:3].upper()]
    if key in (*mtd.ROLES.values(), *_ROLES):
        return _ROLES.get(key, key)
    names = [
        band.get("common_name") or band.get("eo:common_name") for band in _bands(asset, "eo:bands")
    ]
    if not any(names) or "visual" in (key, *purposes):
        return None
    return ",".join(_ROLES.get(name, name) if name else "-" for name in names)


def _bands(asset: pystac.Asset, key: str) -> list[Mapping[str, Any]]:
    """STAC 1.1 has one list of bands, where 1.0 has one for each extension."""
    return asset.extra_fields.get(key) or asset.extra_fields.get("bands") or []


def stated_coding(asset: pystac.Asset) -> Coding:
    """Return the scale, offset and no-data value that the asset itself states."""
    fields = dict(asset.extra_fields)
    if bands := _bands(asset, "raster:bands"):
        fields |= bands[0]
    scale = fields.get("scale", fields.get("raster:scale"))
    offset = fields.get("offset", fields.get("raster:offset"))
    nodata = fields.get("nodata")
    return Coding(float(scale or 1), float(offset or 0), None if nodata is None else float(nodata))


def coding_of(key: str, role: str, item: pystac.Item) -> Coding:
    """Return how an asset's numbers are coded, with what is known of its provider."""
    coding = stated_coding(item.assets[key])
    if _NBAR_KEY.fullmatch(key.lower()) and coding.scale == 1:
        return _NBAR_CODING
    if role in mtd.ROLES.values() and has_esa_bands(item) and not is_nbar(item):
        return _sentinel2_coding(item, coding)
    return coding


def _sentinel2_coding(item: pystac.Item, stated: Coding) -> Coding:
    """Earth Search declares an offset that it has applied. Planetary Computer omits one."""
    properties = item.properties
    version = properties.get("s2:processing_baseline") or properties.get("processing:version")
    baseline = re.search(
        r"^(\d\d\.\d\d) |_N(0\d{3})_", f"{version} {properties.get('s2:product_uri')} {item.id}"
    )
    offset = stated.offset
    if properties.get("earthsearch:boa_offset_applied"):
        offset = 0
    elif baseline:
        offset = mtd.baseline_offset(baseline[1] or baseline[2]) / mtd.QUANTIFICATION
    elif stated.scale == 1:
        return Coding(1, 0, nodata=0)  # nothing is stated, so the numbers alone decide
    return Coding(1 / mtd.QUANTIFICATION, offset, nodata=0)


def preference(key: str, place: Path | Address) -> tuple[bool, bool, bool, str]:
    """Return a sort key for the assets of one band, which puts the best first.

    A band may be listed again in a bucket that needs credentials, as JPEG 2000, without terrain
    correction, or at a coarser pixel size.
    """
    is_in_bucket = isinstance(place, Address) and not place.href.startswith("http")
    return is_in_bucket, "jp2" in key, key.lower().startswith("nbar_"), key.lower()


def resolve(href: str, origin: Path | Address | None) -> Path | Address:
    """Return where `href` leads from the document at `origin`."""
    if address := Address.parse(href):
        return address
    if isinstance(origin, Address):  # a document on the network never leads to the user's disk
        return Address(urljoin(origin.href, quote(href, safe="/%?=&")))
    if href.startswith("file:"):
        from urllib.request import url2pathname

        return Path(url2pathname(urlsplit(href).path))
    return (origin.parent if origin else Path()).absolute() / href


def place_of(href: str, item: pystac.Item, origin: Path | Address | None) -> Path | Address:
    """Return where to read an asset: in a copy beside the item's file, or else at its address."""
    place = resolve(href, origin)
    is_at_hand = isinstance(place, Path) and os.path.exists(place)  # noqa: PTH110
    if isinstance(origin, Path) and not is_at_hand:
        copies = _possible_copies(place.name, item.id, origin.absolute().parent)
        place = next(filter(os.path.isfile, copies), place)
    if isinstance(place, Address) and _needs_token(place, item):
        return place.signed(item.collection_id or "")
    return place


def _possible_copies(name: str, item_id: str, folder: Path) -> Iterator[Path]:
    """Yield the paths where a file is plainly this item's, by its folder or by a date in its name.

    Any other file with a name such as B04.tif may be that of another date.
    """
    if Path(item_id).name == item_id:
        yield folder / item_id / name
    if folder.name == item_id or item_id in name or re.search(r"\d{7}", name):
        yield folder / name


def _needs_token(address: Address, item: pystac.Item) -> bool:
    """Planetary Computer is asked only for its own files, unless the user named another service."""
    if address.signed_for is not None:
        return True
    is_in_azure = address.host.endswith(".blob.core.windows.net")
    may_be_signed = is_in_azure or "VSICURL_PC_SAS_TOKEN_URL" in os.environ
    return may_be_signed and address.href.startswith("http") and is_planetary(item)
