"""Reading STAC documents into plain items.

Only an item's own document is read. pystac is never asked to resolve a link or to validate, since
that would fetch more.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from landcover.errors import InputError
from landcover.io.network import Address, file_name
from landcover.io.scenes.description import read_sun
from landcover.io.scenes.discovery import stac_assets
from landcover.io.scenes.discovery.stac_assets import QUALITY_KEYS, resolve, role_of
from landcover.io.scenes.missions import registry, sentinel2
from landcover.io.scenes.sources import Asset, Source

if TYPE_CHECKING:
    import pystac

ENDINGS = (".json", ".geojson", ".ndjson", ".jsonl")
MAX_BYTES = 256 * 2**20

_BYTES_SEARCHED = 2**20  # for the sign that a file is STAC
_API_PATH = re.compile(r"/(items|search)(/[^/]+)?/?$(?<!\.tif)")
_LEVEL = re.compile(r"(?i)(?<![a-z0-9])(?:s2msi|msil|l)([12])(?:[ac]|tp|g[ts]|s[pr])?(?![a-z0-9])")
# Earth Search's first collection of Sentinel-2, and Digital Earth Africa's copy of it.
_COLLECTIONS_WITH_DOUBTFUL_OFFSET = ("sentinel-2-l2a", "s2_l2a")
_USUAL_ROLES = (*sentinel2.USUAL_BANDS, *QUALITY_KEYS)
MALFORMED = (LookupError, TypeError, AttributeError, ValueError)


@dataclass(frozen=True)
class Item:
    """An item as plain values, which can be sent to a worker."""

    name: str  # its id, made safe for a file's name
    origin: Path | Address | None = field(compare=False)  # None for an item in memory
    assets: tuple[tuple[str, Asset], ...] = field(repr=False)  # each with its role
    product: tuple[Asset, ...] = field(repr=False)  # the files that a mission knows by name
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
        """The assets that are read from disk."""
        assets = (*dict(self.assets).values(), *self.product)
        return list(dict.fromkeys(asset.path for asset in assets if not asset.address))

    @property
    def is_at_hand(self) -> bool:
        """Whether its scene can be opened with no network."""
        usual = [asset for role, asset in self.assets if role in _USUAL_ROLES]
        return bool(usual) and all(not asset.address and asset.path.is_file() for asset in usual)


def is_stac(place: Path | Address) -> bool:
    """Tell from its name and its first bytes whether a file or an address holds STAC."""
    name = place.name.lower()
    if name.endswith("mtl.json") and registry.recognise(name):
        return False
    if isinstance(place, Address):
        if place.head_response:
            return (
                re.match(rb'(\xef\xbb\xbf)?\s*[{\[]\s*["{]', place.head_response.start) is not None
            )
        # If the server does not answer, reading the document will say why.
        return name.endswith(ENDINGS) or _API_PATH.search(str(place)) is not None
    if not (name.endswith(ENDINGS) and os.path.isfile(place) and os.access(place, os.R_OK)):  # noqa: PTH113
        return False
    start = Source(place).head(_BYTES_SEARCHED).replace(b"\0", b"")
    is_empty_search = place.suffix == ".json" and re.search(rb'"features"\s*:\s*\[\s*\]', start)
    return b'"stac_version"' in start or bool(is_empty_search)


def read_items(place: Path | Address, follow_links: bool = True) -> list[Item]:
    """Read an item, a search's result, a list of items, or a catalogue that links to its items."""
    content = Asset.at(place).head(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{place} is past the limit of {MAX_BYTES // 2**20} MB for STAC items. "
            "Split the search."
        )
    try:
        if place.name.lower().endswith((".ndjson", ".jsonl")):
            document = [json.loads(line) for line in content.splitlines() if line.strip()]
        else:
            document = json.loads(content)
        return items_of(document, place, follow_links)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot parse {place}: it is not whole JSON. Save or download it again."
        ) from error


def items_in_memory(given: pystac.Item | pystac.ItemCollection) -> list[Item]:
    """Convert pystac's objects, with their relative addresses resolved."""
    items = []
    for item in getattr(given, "items", [given]):
        record = item.to_dict(transform_hrefs=False)  # which would fetch the root
        if self_href := item.get_self_href():
            origin = Address.parse(self_href) or Path(self_href)
            for asset in record["assets"].values():
                place = resolve(asset["href"], origin)
                asset["href"] = place.href if isinstance(place, Address) else str(place)
        items += items_of(record, None)
    return items


def items_of(document: Any, origin: Path | Address | None, follow_links: bool = True) -> list[Item]:
    """Return the items in parsed JSON, which was read from `origin`. There is at least one."""
    import pystac

    try:
        items = _items_of(document, origin, follow_links)
    except (pystac.STACError, pystac.STACTypeError, *MALFORMED) as error:
        # pystac's own words would quote the document, and so its tokens.
        lacks = f" ({error} is missing)" if isinstance(error, KeyError) else ""
        raise InputError(
            f"{origin or 'The object'} is not a STAC item or a collection of items{lacks}. "
            "Give one as the catalogue serves it."
        ) from None
    if not items:
        raise InputError(
            f"{origin or 'The collection'} holds no STAC item. Give the result of a search that "
            "found some, as `stac-client search --save` writes it."
        )
    return items


def _items_of(document: Any, origin: Path | Address | None, follow_links: bool) -> list[Item]:
    if isinstance(document, list):
        document = {"features": document}
    links = document.get("links", [])
    if document.get("type") in ("Collection", "Catalog"):
        items = []
        for link in links:
            if follow_links and link["rel"] == "item":
                items += read_items(resolve(link["href"], origin), follow_links=False)
        return items
    notes = []
    if "features" in document and any(link.get("rel") == "next" for link in links):
        notes.append(f"{origin} is one page of a search, and later pages are not fetched.")
    records = document.get("features", [document])
    return [_plain_item(_parse(record), origin, notes) for record in records]


def _parse(record: dict[str, Any]) -> pystac.Item:
    """Parse an item. A malformed asset is passed over, unless the scene would then lack a band."""
    import pystac

    item = pystac.Item.from_dict({"links": [], **record, "assets": {}}, migrate=False)
    malformed = []
    for key, fields in record["assets"].items():
        try:
            asset = pystac.Asset.from_dict(fields)
            Address.parse(asset.href)
            if role_of(key, asset, item):
                stac_assets.stated_coding(asset)
        except MALFORMED:
            malformed.append(key)
        else:
            item.add_asset(key, asset)
    roles = {role_of(key, asset, item) for key, asset in item.assets.items()}
    lacking = set(_USUAL_ROLES) - roles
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
        return role_of(key, pystac.Asset.from_dict({**fields, "href": ""}), item)
    except MALFORMED:
        return role_of(key, pystac.Asset(""), item)


def _plain_item(item: pystac.Item, origin: Path | Address | None, notes: Sequence[str]) -> Item:
    properties = item.properties
    places = {
        key: stac_assets.place_of(asset.href, item, origin) for key, asset in item.assets.items()
    }
    best_first = sorted(places, key=lambda key: stac_assets.preference(key, places[key]))
    assets: dict[str, Asset] = {}
    for key in best_first:
        role = role_of(key, item.assets[key], item)
        if role and role not in assets:
            assets[role] = Asset.at(places[key], stac_assets.coding_of(key, role, item))
    if "nir" not in assets and "nir08" in assets:
        assets["nir"] = assets.pop("nir08")
    product = _product_files(item, places, best_first)
    time = item.datetime or item.common_metadata.start_datetime
    return Item(
        name=file_name(item.id),
        origin=origin,
        assets=tuple(assets.items()),
        product=product,
        sensor=stac_assets.sensor_of(item),
        level=_level(item),
        date=time.date().isoformat() if time else None,
        sun=read_sun(properties.get("view:sun_elevation"), properties.get("view:sun_azimuth")),
        has_doubtful_offset=_has_doubtful_offset(item),
        version=_version(item, [*assets.values(), *product]),
        notes=tuple(notes),
    )


def _product_files(
    item: pystac.Item, places: dict[str, Path | Address], best_first: Sequence[str]
) -> tuple[Asset, ...]:
    """Return the best copy of each file that a mission knows by its name."""
    if stac_assets.has_esa_bands(item) and not stac_assets.is_nbar(item):
        return ()  # the item says more of Sentinel-2's offset than the names do
    best: dict[str, Asset] = {}
    for key in best_first:
        file = registry.recognise(places[key].name)
        if file and file.kind != "other":
            best.setdefault(places[key].name, Asset.at(places[key]))
    # In the item's own order, on which the `version` in a stored batch folder depends.
    names = dict.fromkeys(place.name for place in places.values())
    return tuple(best[name] for name in names if name in best)


def _level(item: pystac.Item) -> str | None:
    if stac_assets.is_nbar(item):
        return "L2"
    product_type = item.properties.get("s2:product_type")
    correction = item.properties.get("landsat:correction")
    level = _LEVEL.search(f"{product_type} {correction} {item.id} {item.collection_id}")
    return f"L{level[1]}" if level else None


def _has_doubtful_offset(item: pystac.Item) -> bool:
    return (
        item.collection_id in _COLLECTIONS_WITH_DOUBTFUL_OFFSET
        and not item.properties.get("earthsearch:boa_offset_applied")
        and not stac_assets.is_planetary(item)
    )


def _version(item: pystac.Item, assets: Sequence[Asset]) -> str:
    remote = [(str(asset), asset.coding) for asset in assets if asset.address]
    text = json.dumps([item.id, item.properties, remote], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()
