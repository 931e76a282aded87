"""An item that a search found: what the choice of scenes needs of it, and its text to store."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import shapely

from landcover.errors import InputError
from landcover.io.network import Address
from landcover.io.scenes.discovery.stac import MALFORMED, items_of
from landcover.io.scenes.discovery.stac_assets import resolve
from landcover.io.search.place import footprint_of

# The name of a query's parameter that grants access. Other queries say which file is meant.
_CREDENTIAL = re.compile(
    r"(?i)(sig|token|key|auth|credential|secret|pass|jwt|session|ticket|hmac|expire)[\w-]*="
)
_TIMES_OF_PROCESSING = (
    "s2:generation_time",
    "landsat:product_generated",
    "processing:datetime",
    "updated",
    "created",
)


@dataclass(frozen=True)
class Record:
    """One item. It is kept as text, which takes a fraction of the memory of parsed JSON."""

    id: str
    date: str  # YYYY-MM-DD
    sensor: str  # such as "Landsat 7"
    cloud: float | None  # in percent of the whole scene
    is_tier_2: bool
    footprint: shapely.Geometry
    acquisition: tuple[str, ...]  # the same for each processing of one tile of one pass
    processed: str  # a timestamp, or ""
    lost_token: bool  # whether an asset came with a token that cannot be had again
    text: str  # JSON, with absolute addresses and no token


def read_record(item: dict[str, Any], page: Address, api: Address) -> Record | None:
    """Convert an item that came from `page`, or give None if other commands could not read it.

    `api` is the address that the user gave, with any key that must not be stored.
    """
    try:
        _make_absolute(item, page)
        lost_token = _remove_credentials(item, api)
        [scene] = items_of(item, None)
        properties = item["properties"]
        cloud = properties.get("eo:cloud_cover")
        tier = properties.get("landsat:collection_category") or item["id"].rpartition("_")[2]
        times = filter(None, map(properties.get, _TIMES_OF_PROCESSING))
        platform = properties.get("platform")
        return Record(
            id=item["id"],
            date=scene.date or "",
            sensor=re.sub(r"[-_]", " ", platform).title() if platform else scene.sensor or "Other",
            cloud=None if cloud is None else float(cloud),
            is_tier_2=tier == "T2",
            footprint=footprint_of(item.get("geometry")),
            acquisition=(str(item.get("collection")), *_acquisition(item["id"], properties)),
            processed=str(next(times, "")),
            lost_token=lost_token,
            text=json.dumps(item, separators=(",", ":")),
        )
    except (InputError, shapely.errors.ShapelyError, *MALFORMED):
        return None


def as_item_collection(records: Iterable[Record]) -> str:
    """Return the text of a GeoJSON FeatureCollection, with one item on each line."""
    items = ",\n".join(record.text for record in records)
    return f'{{"type":"FeatureCollection","features":[\n{items}\n]}}\n'


def _acquisition(item_id: str, properties: Mapping[str, Any]) -> tuple[str, ...]:
    if scene_id := properties.get("landsat:scene_id"):
        return (scene_id[:16],)  # the sensor, path, row and day, without the station and version
    datatake = properties.get("s2:datatake_id") or properties.get("eopf:datatake_id")
    tile = properties.get("s2:mgrs_tile") or properties.get("grid:code")
    if datatake and tile:
        return datatake.partition("_N")[0], str(tile)  # the ending is the processing baseline
    return (item_id,)


def _make_absolute(item: dict[str, Any], page: Address) -> None:
    """Resolve relative addresses from the item's own, or else from that of its page."""
    base = page
    for link in item.get("links", []):
        link["href"] = _absolute(link["href"], base)
    for link in item.get("links", []):
        if link["rel"] == "self":
            base = Address(link["href"])
    for asset in _with_addresses(item["assets"]):
        asset["href"] = _absolute(asset["href"], base)


def _absolute(href: str, base: Address) -> str:
    if re.match(r"(?i)(?!file:)\w{2,}://", href):
        return href
    address = resolve(href, base)
    assert isinstance(address, Address)  # a document on the network never leads to the user's disk
    return address.href


def _remove_credentials(item: dict[str, Any], api: Address) -> bool:
    """Take logins and tokens out of every address, and tell whether an asset may need its own."""
    assets = list(_with_addresses(item["assets"]))
    as_sent = [Address.parse(asset["href"]) for asset in assets]
    users_parameters = set(parse_qsl(urlsplit(api.href).query))
    for holder in _with_addresses(item):
        href = re.sub(r"(?<=://)[^/?]*@", "", holder["href"])
        path, _, query = href.partition("?")
        if _CREDENTIAL.search(unquote(query)) or users_parameters.intersection(parse_qsl(query)):
            href = path
        holder["href"] = href
    # The two are equal for Planetary Computer's files, which are signed when they are read.
    return as_sent != [Address.parse(asset["href"]) for asset in assets]


def _with_addresses(value: Any) -> Iterator[dict[str, Any]]:
    """Yield each object that has an `href`, at any depth, as an asset's `alternate` does."""
    if isinstance(value, dict):
        if isinstance(value.get("href"), str):
            yield value
        value = list(value.values())
    if isinstance(value, list):
        for member in value:
            if isinstance(member, dict | list):
                yield from _with_addresses(member)
