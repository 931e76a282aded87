"""STAC items: which files make the scene, where each is to be had, and what the item says of their numbers.

Only an item's own document is read. pystac is never asked to resolve a link or to validate, which would fetch more.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urljoin, urlsplit

from landcover.core.scene import REFLECTIVE_BANDS, Scene
from landcover.errors import InputError
from landcover.io.network import Address, file_name
from landcover.io.scenes.bands import (
    Band,
    Calibrated,
    Names,
    choose_bands,
    product_scene,
    read_bands,
    read_sun,
    reflective_of,
)
from landcover.io.scenes.discovery import stacks
from landcover.io.scenes.missions import registry, sentinel2
from landcover.io.scenes.sources import Asset, Coding, Source

if TYPE_CHECKING:
    import pystac

ENDINGS = (".json", ".geojson", ".ndjson", ".jsonl")
MAX_BYTES = 256 * 2**20

_TELLING_BYTES = 2**20
# STAC's common names, where ours differ.
_ROLES = {
    "swir16": "swir1",
    "swir22": "swir2",
    "lwir": "thermal",
    "lwir11": "thermal",
    "nir09": "vapour",
}
_QUALITY_KEYS = ("qa_pixel", "pixel_qa", "scl", "scl_20m", "fmask", "oa_fmask", "qa60")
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
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError)


@dataclass(frozen=True)
class Item:
    """An item as plain values, which a batch sends to its workers."""

    name: str  # its id, made safe for a file's name
    origin: Path | Address | None = field(compare=False)  # None for one in memory
    assets: tuple[tuple[str, Asset], ...] = field(repr=False)  # each with its role
    product: tuple[Asset, ...] = field(
        repr=False
    )  # those that a mission knows by their files' names
    sensor: str | None
    level: str | None
    date: str | None
    sun: tuple[float, float] | None
    has_doubtful_offset: bool  # Earth Search may have applied it without saying so
    version: str  # changes with what the item says, but not with its tokens
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name} in {self.origin}" if self.origin else self.name

    @property
    def files_at_hand(self) -> list[Path]:
        assets = (*dict(self.assets).values(), *self.product)
        return list(dict.fromkeys(asset.path for asset in assets if not asset.address))

    @property
    def is_at_hand(self) -> bool:
        """Whether its scene can be opened with no network."""
        usual = [
            asset for role, asset in self.assets if role in (*sentinel2.USUAL_BANDS, *_QUALITY_KEYS)
        ]
        return bool(usual) and all(not asset.address and asset.path.is_file() for asset in usual)


def is_stac(place: Path | Address) -> bool:
    if registry.recognise(place.name) and place.name.lower().endswith("mtl.json"):
        return False
    if isinstance(place, Address):
        # An API's addresses have no ending. If the server does not answer, reading the document says why.
        if place.name.lower().endswith(ENDINGS) or re.search(
            r"/(items|search)(/[^/]+)?/?$(?<!\.tif)", str(place)
        ):
            return not place.head_response or _is_json(place.head_response.start)
        return bool(place.head_response and _is_json(place.head_response.start))
    is_readable = os.path.isfile(place) and os.access(place, os.R_OK)  # noqa: PTH113
    if not (is_readable and place.name.lower().endswith(ENDINGS)):
        return False
    start = Source(place).head(_TELLING_BYTES).replace(b"\0", b"")
    is_empty_search = place.suffix == ".json" and re.search(rb'"features"\s*:\s*\[\s*\]', start)
    return b'"stac_version"' in start or bool(is_empty_search)


def _is_json(start: bytes) -> bool:
    return bool(re.match(rb'(\xef\xbb\xbf)?\s*[{\[]\s*["{]', start))


def read_items(place: Path | Address, follow_links: bool = True) -> list[Item]:
    """Of an item, a search's result, a list of items, or a catalogue that links to its items."""
    content = (
        place.read(MAX_BYTES + 1)
        if isinstance(place, Address)
        else Source(place).head(MAX_BYTES + 1)
    )
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{place} is past the limit of {MAX_BYTES // 2**20} MB for STAC items. Split the search."
        )
    try:
        if place.name.lower().endswith((".ndjson", ".jsonl")):
            return items_of(
                [json.loads(line) for line in content.splitlines() if line.strip()], place
            )
        return items_of(json.loads(content), place, follow_links)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot parse {place}: it is not whole JSON. Save or download it again."
        ) from error


def items_in_memory(given: pystac.Item | pystac.ItemCollection) -> list[Item]:
    items = []
    for item in getattr(given, "items", [given]):
        record = item.to_dict(transform_hrefs=False)  # which would fetch the root
        if own := item.get_self_href():
            base = Address.parse(own) or Path(own)
            for asset in record["assets"].values():
                place = _resolve(asset["href"], base)
                asset["href"] = place.href if isinstance(place, Address) else str(place)
        items += items_of(record, None)
    return items


def items_of(document: Any, origin: Path | Address | None, follow_links: bool = True) -> list[Item]:
    import pystac

    try:
        records = document if isinstance(document, list) else document.get("features", [document])
        links = [] if isinstance(document, list) else document.get("links", [])
        if isinstance(document, dict) and document.get("type") in ("Collection", "Catalog"):
            linked = [
                _resolve(link["href"], origin)
                for link in links
                if link["rel"] == "item" and follow_links
            ]
            items = [item for place in linked for item in read_items(place, follow_links=False)]
        else:
            has_more = any(link.get("rel") == "next" for link in links) and "features" in document
            notes = (
                [f"{origin} is one page of a search, and later pages are not fetched."]
                if has_more
                else []
            )
            parsed = [_parse(record) for record in records]
            is_alone = len(parsed) == 1 and _is_only_document(origin)
            items = [_item(item, origin, is_alone, notes) for item in parsed]
    except (pystac.STACError, pystac.STACTypeError, *_MALFORMED) as error:
        # Not pystac's own words, which quote the document and so its tokens.
        lacks = f" ({error} is missing)" if isinstance(error, KeyError) else ""
        raise InputError(
            f"{origin or 'The object'} is not a STAC item or a collection of items{lacks}. "
            "Give one as the catalogue serves it."
        ) from None
    if not items:
        raise InputError(
            f"{origin or 'The collection'} holds no STAC item. Give the result of a search that found some, "
            "as `stac-client search --save` writes it."
        )
    return items


def _parse(record: dict[str, Any]) -> pystac.Item:
    """Parse an item. A malformed asset is passed over, unless the scene would then lack a band."""
    import pystac

    item = pystac.Item.from_dict({"links": [], **record, "assets": {}}, migrate=False)
    malformed = []
    for key, fields in record["assets"].items():
        try:
            asset = pystac.Asset.from_dict(fields)
            Address.parse(asset.href)
            if _role(key, asset, item):
                _coding(asset)
        except _MALFORMED:
            malformed.append(key)
        else:
            item.add_asset(key, asset)
    roles = {_role(key, asset, item) for key, asset in item.assets.items()}
    lacking = {*sentinel2.USUAL_BANDS, *_QUALITY_KEYS} - roles
    if "nir" not in roles and "nir08" in roles:
        lacking.remove("nir")
    for key in malformed:
        if _role_of_malformed(key, record["assets"][key], item) in lacking:
            raise InputError(
                f"The asset {key} of the item {file_name(item.id)} is malformed: it needs an href, "
                "and numbers for any scale and offset. Give the item as the catalogue serves it."
            )
    return item


def _role_of_malformed(key: str, fields: Any, item: pystac.Item) -> str | None:
    import pystac

    try:
        return _role(key, pystac.Asset.from_dict({**fields, "href": ""}), item)
    except _MALFORMED:
        return _role(key, pystac.Asset(""), item)


def _sensor(item: pystac.Item) -> str | None:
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


def _is_nbar(item: pystac.Item) -> bool:
    return any(_NBAR_KEY.fullmatch(key.lower()) for key in item.assets)


def _has_esa_bands(item: pystac.Item) -> bool:
    """Tell whether the item's bands are numbered and coded as in ESA's Sentinel-2 products."""
    return _sensor(item) == "MSI" and not item.id.upper().startswith("HLS")


def _preference(key: str, place: Path | Address) -> tuple[bool, bool, bool, str]:
    """A sort key for the assets of one band, which puts the best first.

    A band may be listed again in a bucket that needs credentials, as JPEG 2000, without terrain
    correction, or at a coarser pixel size.
    """
    is_in_bucket = isinstance(place, Address) and not place.href.startswith("http")
    return is_in_bucket, "jp2" in key, key.lower().startswith("nbar_"), key.lower()


def _is_only_document(origin: Path | Address | None) -> bool:
    others = (
        (other for other in origin.parent.glob("*json") if other != origin)
        if isinstance(origin, Path)
        else ()
    )
    return not any(map(is_stac, others))


def _item(
    item: pystac.Item, origin: Path | Address | None, is_alone: bool, notes: Sequence[str]
) -> Item:
    said, name = item.properties, file_name(item.id)
    sensor = _sensor(item)
    is_esas = _has_esa_bands(item) and not _is_nbar(item)
    places = {key: _place(asset.href, item, origin, is_alone) for key, asset in item.assets.items()}
    keys = sorted(places, key=lambda key: _preference(key, places[key]))
    assets: dict[str, Asset] = {}
    product_files: dict[str, Asset] = {}
    for key in keys:
        asset = item.assets[key]
        place = places[key]
        if not is_esas and _is_product_file(place.name):
            product_files.setdefault(place.name, Asset.at(place))
        role = _role(key, asset, item)
        if not role:
            continue
        coding = _coding(asset)
        if is_esas and role in sentinel2.ROLES.values():
            coding = _sentinel2_coding(item, asset)
        elif _NBAR_KEY.fullmatch(key.lower()) and coding.scale == 1:
            coding = _NBAR_CODING
        assets.setdefault(role, Asset.at(place, coding))
    if "nir" not in assets and "nir08" in assets:
        assets["nir"] = assets.pop("nir08")
    # In the item's own order, on which the `version` in a stored batch folder depends.
    known = [
        product_files.pop(place.name) for place in places.values() if place.name in product_files
    ]
    level = re.search(
        r"(?i)(?<![a-z0-9])(?:s2msi|msil|l)([12])(?:[ac]|tp|g[ts]|s[pr])?(?![a-z0-9])",
        f"{said.get('s2:product_type')} {said.get('landsat:correction')} {item.id} {item.collection_id}",
    )
    is_applied = said.get("earthsearch:boa_offset_applied")
    when = item.datetime or item.common_metadata.start_datetime
    stated = [
        item.id,
        said,
        [(str(asset), asset.coding) for asset in (*assets.values(), *known) if asset.address],
    ]
    return Item(
        name,
        origin,
        tuple(assets.items()),
        tuple(known),
        sensor,
        "L2" if _is_nbar(item) else level and f"L{level[1]}",
        when.date().isoformat() if when else None,
        read_sun(said.get("view:sun_elevation"), said.get("view:sun_azimuth")),
        item.collection_id in ("sentinel-2-l2a", "s2_l2a")  # Digital Earth Africa copies the first
        and not (is_applied or _is_planetary(item)),
        hashlib.sha256(json.dumps(stated, sort_keys=True, default=str).encode()).hexdigest(),
        tuple(notes),
    )


def _is_product_file(name: str) -> bool:
    return bool((file := registry.recognise(name)) and file.kind != "other")


def _role(key: str, asset: pystac.Asset, item: pystac.Item) -> str | None:
    """A band's name, a quality band's key, or the names of a stack's bands with commas between."""
    key = key.lower().removesuffix("-jp2")
    if not re.search(r"(?i)tiff|jp2|^$|octet|vrt", asset.media_type or "") or {"thumbnail"} & set(
        asset.roles or ()
    ):
        return None
    if key in _QUALITY_KEYS:
        return key.removesuffix("_20m")
    if nbar := _NBAR_KEY.fullmatch(key):
        roles = _NBAR_SENTINEL2 if _sensor(item) == "MSI" else _NBAR_LANDSAT
        return roles.get(nbar[1])
    if key[:3].upper() in sentinel2.ROLES and _has_esa_bands(item):
        return sentinel2.ROLES[key[:3].upper()]
    if key in (*sentinel2.ROLES.values(), *_ROLES):
        return _ROLES.get(key, key)
    names = [
        band.get("common_name") or band.get("eo:common_name") for band in _listed(asset, "eo:bands")
    ]
    if not any(names) or "visual" in (key, *(asset.roles or ())):
        return None
    return ",".join(_ROLES.get(name, name) if name else "-" for name in names)


def _listed(asset: pystac.Asset, key: str) -> list[Mapping[str, Any]]:
    """STAC 1.1 has one list of bands, where 1.0 has one for each extension."""
    return asset.extra_fields.get(key) or asset.extra_fields.get("bands") or []


def _coding(asset: pystac.Asset) -> Coding:
    said = asset.extra_fields | dict(next(iter(_listed(asset, "raster:bands")), {}))
    scale, offset = (
        said.get("scale", said.get("raster:scale")),
        said.get("offset", said.get("raster:offset")),
    )
    nodata = said.get("nodata")
    return Coding(float(scale or 1), float(offset or 0), None if nodata is None else float(nodata))


def _sentinel2_coding(item: pystac.Item, asset: pystac.Asset) -> Coding:
    """Earth Search declares an offset that it has applied, and Planetary Computer declares none but has not."""
    said = item.properties
    version = said.get("s2:processing_baseline") or said.get("processing:version")
    baseline = re.search(
        r"^(\d\d\.\d\d) |_N(0\d{3})_", f"{version} {said.get('s2:product_uri')} {item.id}"
    )
    offset = _coding(asset).offset
    if said.get("earthsearch:boa_offset_applied"):
        offset = 0
    elif baseline:
        offset = sentinel2.baseline_offset(baseline[1] or baseline[2]) / sentinel2.QUANTIFICATION
    elif _coding(asset).scale == 1:
        return Coding(1, 0, 0)  # nothing is stated, so the numbers alone decide
    return Coding(1 / sentinel2.QUANTIFICATION, offset, 0)


def _resolve(href: str, origin: Path | Address | None) -> Path | Address:
    if address := Address.parse(href):
        return address
    if isinstance(origin, Address):  # a document on the network never leads to the user's disk
        return Address(urljoin(origin.href, quote(href, safe="/%?=&")))
    if href.startswith("file:"):
        from urllib.request import url2pathname

        return Path(url2pathname(urlsplit(href).path))
    return (origin.parent if origin else Path()).absolute() / href


def _place(
    href: str, item: pystac.Item, origin: Path | Address | None, is_alone: bool
) -> Path | Address:
    """A copy beside the item's file if there is one, or else the address."""
    place = _resolve(href, origin)
    if isinstance(origin, Path) and (isinstance(place, Address) or not os.path.exists(place)):  # noqa: PTH110
        copies = _copies(place.name, item.id, origin.absolute().parent, is_alone)
        place = next(filter(os.path.isfile, copies), place)
    if isinstance(place, Address) and _needs_token(place, item):
        return place.signed(item.collection_id or "")
    return place


def _copies(name: str, item_id: str, folder: Path, is_alone: bool) -> Iterator[Path]:
    if Path(item_id).name == item_id:
        yield folder / item_id / name
    # A name such as B04.tif, with no date in it, may be another item's.
    if is_alone or folder.name == item_id or re.search(r"\d{7}", name):
        yield folder / name


def _is_planetary(item: pystac.Item) -> bool:
    hrefs = [
        *(link.get_target_str() or "" for link in item.links),
        *(asset.href for asset in item.assets.values()),
    ]
    return any(href.startswith("https://planetarycomputer.microsoft.com/") for href in hrefs)


def _needs_token(address: Address, item: pystac.Item) -> bool:
    """Planetary Computer is asked only for its own files, unless the user has named a service in its place."""
    is_stored = (
        address.host.endswith(".blob.core.windows.net") or "VSICURL_PC_SAS_TOKEN_URL" in os.environ
    )
    return address.signed_for is not None or (
        is_stored and address.href.startswith("http") and _is_planetary(item)
    )


def open_item(item: Item, names: Names, mask_clouds: bool) -> Scene:
    scene = _open_product(item, names, mask_clouds) or _open_assets(item, names, mask_clouds)
    documents = [item.origin] if isinstance(item.origin, Path) else []
    scene = scene.with_metadata(
        sensor=scene.metadata.sensor or item.sensor,
        level=item.level or scene.metadata.level,
        date=item.date or scene.metadata.date,
        sun=item.sun or scene.metadata.sun,
    )
    return replace(
        scene,
        name=item.name,
        files=(*scene.files, *documents),
        notes=(*scene.notes, *item.notes),
    )


def _open_product(item: Item, names: Names, mask_clouds: bool) -> Scene | None:
    """By its mission's rules, if its files have the provider's names and the item does not say all that is needed."""
    kinds = {asset: file.kind for asset in item.product if (file := registry.recognise(asset.name))}
    is_described = all(
        asset.address and asset.coding and asset.coding.scale != 1 for asset in _reflective(item)
    )
    if "band" not in kinds.values() or (item.level == "L2" and is_described and _reflective(item)):
        return None
    # Level 2 has one calibration for all scenes, so its metadata is not worth a request.
    metadata = [
        asset
        for asset, kind in kinds.items()
        if kind == "metadata"
        and (not asset.address or (asset.address.is_plain and item.level == "L1"))
    ]
    best = min(
        metadata,
        key=lambda asset: (bool(asset.address), not asset.name.endswith(".txt")),
        default=None,
    )
    return registry.open_product(best, item.product, names, mask_clouds)


def _reflective(item: Item) -> list[Asset]:
    return [asset for role, asset in item.assets if role in REFLECTIVE_BANDS]


def _open_assets(item: Item, names: Names, mask_clouds: bool) -> Scene:
    offered = dict(item.assets)
    stack = max(offered, key=lambda role: role.count(","), default="")
    if "," in stack and not _reflective(item):
        listed = [
            None if name == "-" or (names and name not in names) else name
            for name in stack.split(",")
        ]
        return stacks.open_stack(offered[stack], item.name, listed, mask_clouds)
    if not _reflective(item):
        raise InputError(
            f"The item {item} has no asset for {', '.join(REFLECTIVE_BANDS)}. Give an item of optical imagery, whose "
            "assets state their bands' common names, or give the files themselves."
        )
    wanted, notes = choose_bands(f"The item {item}", offered, names, sentinel2.USUAL_BANDS)
    bands = {name: read_bands(offered[name])[0] for name in wanted}
    rules = [
        (offered[key], registry.quality_rule(key))
        for key in _QUALITY_KEYS
        if key in offered and mask_clouds
    ]
    quality = [replace(read_bands(asset)[0], quality=rule) for asset, rule in rules[:1]]
    return product_scene(item.name, _calibrate(item, bands), quality, mask_clouds, notes)


def _calibrate(item: Item, bands: dict[str, Band]) -> Calibrated:
    """A provider's own files are taken at their word, where that is good, so that no sample of them is fetched."""
    first = next(iter(reflective_of(bands).values()))
    stated = Calibrated(bands, "reflectance" if stacks.is_reflectance(first) else None)
    if first.is_remote and stated.units and not item.has_doubtful_offset:
        return stated
    known = registry.calibrate(bands, item.sensor, item.name.lower())
    return known if known and known.units else stated
