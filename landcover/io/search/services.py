"""Which service and which of its collections a search asks."""

from __future__ import annotations

import re
from typing import NamedTuple

from landcover.errors import ConfigError, Option
from landcover.io.network import Address


class Service(NamedTuple):
    """The address of a STAC API, and the ids of the collections to search there."""

    api: str
    collections: tuple[str, ...]


# No other service gives the pixels of Landsat or HLS with no account. Earth Search does give those
# of Sentinel-2, but each of its two collections lacks many scenes.
_PLANETARY_COMPUTER = "https://planetarycomputer.microsoft.com/api/stac/v1"
SERVICES = {
    "landsat": Service(_PLANETARY_COMPUTER, ("landsat-c2-l2",)),
    "sentinel2": Service(_PLANETARY_COMPUTER, ("sentinel-2-l2a",)),
    "hls": Service(_PLANETARY_COMPUTER, ("hls2-l30", "hls2-s30")),
}


def choose_service(collection: str, api: str | None) -> Service:
    """Read `--collection` and `--api`.

    At another API, a name in `SERVICES` stands for the same ids. Other text is one id, or several
    with commas between.
    """
    known = SERVICES.get(_plain(collection))
    if api is None:
        if known is None:
            raise ConfigError(
                f"There is no collection {collection!r}. Choose among {', '.join(SERVICES)}, "
                f"or give the service that has it as {Option('api')}."
            )
        return known
    address = Address.parse(api)
    if address is None or not address.href.startswith("http"):
        raise ConfigError(
            f"{Option('api')} is the address of a STAC API, and must begin with https:// or http://."
        )
    if known:
        return Service(address.href, known.collections)
    ids = tuple(re.findall(r"[^,\s]+", collection))
    if not ids:
        raise ConfigError(f"{Option('collection')} is empty. Give the id of a collection.")
    return Service(address.href, ids)


def is_short_name(collection: str) -> bool:
    """Tell whether `collection` is one of the names in `SERVICES`, in any spelling."""
    return _plain(collection) in SERVICES


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
