"""Asking a STAC API. pystac-client makes the requests, and follows the pages."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import pystac
from pystac_client import Client
from pystac_client.errors import ClientTypeError
from pystac_client.stac_api_io import StacApiIO

from landcover.errors import InputError, NetworkError, Option
from landcover.io.network import Address, failures, http
from landcover.io.scenes.discovery.stac import MALFORMED, MAX_BYTES
from landcover.io.search.records import Record, read_record
from landcover.series.period import Period

MAX_ITEMS = 5000
_PAGE_SIZE = 100  # Earth Search fails on an answer of more than 6 MB
_PAGE_SIZE_OF_IDS = 1000  # the most that Planetary Computer allows
_FIRST_ITEMS = 300  # few enough to fetch whole in a few seconds
_NOT_STAC = (ClientTypeError, pystac.STACError, pystac.STACTypeError, RecursionError, *MALFORMED)


@dataclass(frozen=True)
class Query:
    """The conditions of a search. One that is None is not applied."""

    collections: tuple[str, ...]
    outline: dict[str, Any] | None = None  # a GeoJSON geometry
    period: Period | None = None
    max_cloud: float | None = None  # in percent


class Api:
    """A STAC API that can be searched. Opening it fetches its landing page."""

    def __init__(self, href: str) -> None:
        parts = urlsplit(href)
        landing_page = parts._replace(path=parts.path.rstrip("/").removesuffix("/search"))
        self.address = Address(landing_page.geturl())
        self._transport = _Transport(self.address)
        with self._understanding_answers():
            self._client = Client.from_file(str(self.address), stac_io=self._transport)
            can_search = self._client.conforms_to("ITEM_SEARCH")
        if not can_search:
            raise InputError(
                f"{self.address} is a STAC catalogue that cannot be searched. "
                f"Give {Option('api')} the address of a STAC API that offers item search."
            )
        # A server that cannot filter may answer a filter with no items, and not with an error.
        self.can_filter = self._client.conforms_to("QUERY")
        links = self._client.get_links("search")
        methods = {link.extra_fields.get("method") for link in links}
        self._method = "POST" if "POST" in methods or not methods else "GET"
        # The relative addresses in a page of items start from here.
        self._search_href = links[0].target if links else f"{self.address}/search"

    def items(self, query: Query) -> Iterator[dict[str, Any]]:
        """Yield each item once, as the server sends it. More than `MAX_ITEMS` are refused.

        The server may not have applied every condition, so the caller checks them again.
        """
        seen: set[tuple[str, str]] = set()
        is_counted = False
        with self._understanding_answers():
            for page in self._pages(query, limit=_PAGE_SIZE):
                total = page.get("numberMatched") or page.get("context", {}).get("matched")
                if total is None and len(seen) >= _FIRST_ITEMS and not is_counted:
                    total = self._count(query)
                    is_counted = True
                items = page["features"]
                by_key = {(item.get("collection"), item.get("id")): item for item in items}
                new_items = [item for key, item in by_key.items() if key not in seen]
                seen.update(by_key)
                if max(total or 0, len(seen)) > MAX_ITEMS:
                    raise self._too_many()
                if not new_items and any(link["rel"] == "next" for link in page.get("links", [])):
                    raise NetworkError(
                        f"{self.address} sends the same page again and again, so the search "
                        "cannot be finished. Try again later, or search a shorter period."
                    )
                yield from new_items

    def read(self, item: dict[str, Any]) -> Record | None:
        """Convert an item that this server sent, as `read_record` does."""
        return read_record(item, Address(str(self._search_href)), self.address)

    def first_items(self, query: Query) -> list[dict[str, Any]]:
        """Return the items of the first few pages, however many more there are."""
        with self._understanding_answers():
            pages = self._pages(query, limit=_PAGE_SIZE, max_items=_FIRST_ITEMS)
            return [item for page in pages for item in page["features"]]

    def has_any(self, query: Query) -> bool:
        """Tell whether the server has an item for these conditions."""
        with self._understanding_answers():
            return any(self._pages(query, limit=1))

    def _count(self, query: Query) -> int | None:
        """Count up to just past the limit, by ids alone, if the server can send only those."""
        if not self._client.conforms_to("FIELDS"):
            return None
        pages = self._pages(query, limit=_PAGE_SIZE_OF_IDS, max_items=MAX_ITEMS + 1, fields=["id"])
        return sum(len(page["features"]) for page in pages)

    def _pages(self, query: Query, **paging: Any) -> Iterator[dict[str, Any]]:
        conditions: dict[str, Any] = {"collections": query.collections, "intersects": query.outline}
        if query.period:
            # Planetary Computer reads a bare date as midnight, also at the end of a period.
            conditions["datetime"] = (
                f"{query.period.start}T00:00:00Z/{query.period.end}T23:59:59.999Z"
            )
        if query.max_cloud is not None and self.can_filter:
            # "lt" is the one comparison that all the well-known services take.
            conditions["query"] = {"eo:cloud_cover": {"lt": query.max_cloud + 0.01}}
        return self._client.search(method=self._method, **conditions, **paging).pages_as_dicts()

    def _too_many(self) -> InputError:
        remedy = "Search a shorter period or a smaller area"
        if self.can_filter:
            remedy += f", or give a lower {Option('max_cloud')}"
        return InputError(f"The search is past the limit of {MAX_ITEMS:,} scenes. {remedy}.")

    @contextmanager
    def _understanding_answers(self) -> Iterator[None]:
        """Report an answer that is not STAC. pystac's own words would quote it, with any token."""
        try:
            yield
        except _NOT_STAC:
            raise InputError(
                f"{self.address} does not answer as a STAC API does. Check that it is the address "
                "of the API itself, and not of a web page or of one collection."
            ) from None


class _Transport(StacApiIO):
    """Sends pystac-client's requests through `io/network`, for its retries and its messages."""

    def __init__(self, api: Address) -> None:
        super().__init__()
        self._api = api

    def request(
        self,
        href: str,
        method: str | None = None,
        headers: dict[str, str] | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> str:
        """Fetch a document, and return it with its links made absolute."""
        body = None
        url = href
        if method == "POST":
            body = parameters or {}
        elif parameters:
            url = _with_parameters(href, parameters)
        url = self._with_credentials(url)
        document = json.loads(failures.persisting(lambda: _fetch(url, headers, body)))
        if body is not None and "features" not in document:
            raise ValueError("not a page of items")  # which pystac-client would take for the end
        # pystac-client would look for a relative link on the user's disk.
        for link in document.get("links", []):
            link["href"] = urljoin(href, link["href"])
            if link["rel"] == "next" and not link["href"].startswith(("http://", "https://")):
                raise ValueError("the next page is not on the web")
        return json.dumps(document)

    def _with_credentials(self, url: str) -> str:
        """Add any login and query of the API's address, unless `url` is on another server."""
        api = urlsplit(self._api.href)
        parts = urlsplit(url)
        if (parts.scheme, parts.hostname, parts.port) != (api.scheme, api.hostname, api.port):
            return url
        with_login = parts._replace(netloc=api.netloc).geturl()
        return _with_parameters(with_login, dict(parse_qsl(api.query)))


def _with_parameters(url: str, parameters: dict[str, Any]) -> str:
    """Add to the query of `url` the parameters that it lacks."""
    parts = urlsplit(url)
    present = dict(parse_qsl(parts.query))
    added = urlencode({name: value for name, value in parameters.items() if name not in present})
    return parts._replace(query="&".join(filter(None, [parts.query, added]))).geturl()


def _fetch(url: str, headers: dict[str, str] | None, body: dict[str, Any] | None) -> bytearray:
    content = bytearray()
    with http.request(url, Address(url), headers, body=body) as response:
        for piece in response.iter_content(2**20):
            content += piece
            if len(content) > MAX_BYTES:
                raise NetworkError(
                    f"The answer of {Address(url)} is past the limit of {MAX_BYTES // 2**20} MB. "
                    "Check that this is the address of a STAC API."
                )
    return content
