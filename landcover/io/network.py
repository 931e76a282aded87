"""Addresses on the network: how GDAL reaches them, and how they are shown without their secrets.

GDAL reads all pixels, and does the retrying and signing for them. rasterio has no call for other files, so documents
and whole downloads go through urllib.
"""

from __future__ import annotations

import logging
import os
import re
import shutil
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qs, quote, unquote, urlsplit

from landcover.errors import BrokenTransferError, InputError, NetworkError
from landcover.io.claims import temporary_folder

T = TypeVar("T")

# Each gives way to a variable of the same name. GDAL's own defaults are never to retry, and to wait for ever.
_PATIENCE = {
    "GDAL_HTTP_MAX_RETRY": "4",
    "GDAL_HTTP_RETRY_DELAY": "1",
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
}
_PASSING = (429, 500, 502, 503, 504)
_BUCKETS = {"s3": "/vsis3/", "gs": "/vsigs/", "az": "/vsiaz/"}
_SCHEME = re.compile(
    r"(?i)(https?|ftp|s3|gs|az):[/\\]+"
)  # a Path has folded the two slashes into one
_VIRTUAL = re.compile(r"/vsi(curl|s3|gs|az|adls|oss|swift|webhdfs)(_streaming)?[/?]")
_SECRETS = re.compile(r"(?<=://)[^/\s]*@|(?<=%3A%2F%2F)\S*%40|(\?|%3F)[^\s'\"]+")
_PLANETARY_STORES = re.compile(
    r"(landsateuwest|sentinel2l2a01|hls2euwest)\.blob\.core\.windows\.net"
)
_STATUS = re.compile(r"(?:response[ _]code|error code)\D{0,3}([45]\d\d)\b")
# After these libtiff goes on, without a tag or with empty blocks.
_CUT = re.compile(
    r"IO error during reading|Cannot read offset/size|Can ?not read TIFF directory|Failed to read direc"
)
_FIRST_BYTES = 4096
TRIES = 3


class Glance(NamedTuple):
    """What a server says when asked for the start of a file."""

    start: bytes
    has_ranges: bool
    size: str
    version: str


@dataclass(frozen=True)
class Address:
    """A URL, or a path of GDAL's such as /vsis3/. As text it lacks its password and query, where tokens travel."""

    href: str = field(repr=False)
    signed_for: str | None = (
        None  # the collection whose token Planetary Computer gives, or "" for this file's own
    )
    # Tells this use of an address from an earlier one, since when the file may have changed.
    opening: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False, repr=False)

    @classmethod
    def parse(cls, text: str) -> Address | None:
        """None for a path on disk."""
        text = re.sub(r"^/vsicurl/", "", text.strip())
        if not (scheme := _SCHEME.match(text)):
            return cls(text) if _VIRTUAL.search(text) and not os.path.exists(text) else None  # noqa: PTH110
        href = f"{scheme[1].lower()}://" + text[scheme.end() :].replace("\\", "/")
        if scheme[1].lower() in _BUCKETS:
            return cls(href)
        address = cls(quote(href.partition("#")[0], safe="%/:?@!$&'()*+,;=[]"))
        return address.signed("") if _PLANETARY_STORES.fullmatch(address.host) else address

    def __str__(self) -> str:
        if self.href.startswith("/vsicurl?"):
            return redact(parse_qs(self.href.partition("?")[2]).get("url", ["/vsicurl"])[0])
        return re.sub(r"(?<=://)[^/]*@", "", self.href).partition("?")[0]

    @property
    def name(self) -> str:
        return re.split(r"[/\\]", unquote(str(self)).rstrip("/"))[-1]

    @property
    def host(self) -> str:
        return str(self).partition("://")[2].partition("/")[0].lower()

    @property
    def is_plain(self) -> bool:
        """Whether any HTTP client can fetch it."""
        return self.href.startswith("http") and self.signed_for is None

    def signed(self, collection: str) -> Address:
        """Signed afresh whenever it is read. A token that it came with lasts under an hour, so that is dropped."""
        return Address(self.href.partition("?")[0], collection)

    def for_gdal(self) -> str:
        scheme, _, rest = self.href.partition("://")
        if self.href.startswith("/") or _VIRTUAL.search(self.href):
            return self.href
        if scheme in _BUCKETS:
            return _BUCKETS[scheme] + rest
        if self.signed_for is None and "?" not in self.href:
            return f"/vsicurl/{self.href}"
        signing = "" if self.signed_for is None else "pc_url_signing=yes&"
        collection = f"pc_collection={quote(self.signed_for, safe='')}&" if self.signed_for else ""
        return f"/vsicurl?{signing}{collection}url={quote(self.href, safe='')}"

    @cached_property
    def glance(self) -> Glance | None:
        """None if only GDAL can tell, which may have credentials that urllib lacks."""

        def look(reply: Any) -> Glance:
            said = reply.headers
            size = said.get("Content-Range", said.get("Content-Length", "")).rpartition("/")[2]
            version = said.get("ETag") or said.get("Last-Modified", "")
            return Glance(reply.read(_FIRST_BYTES), reply.status == 206, size, version)

        try:
            return (
                self._get(look, {"Range": f"bytes=0-{_FIRST_BYTES - 1}"}, retries=1)
                if self.is_plain
                else None
            )
        except NetworkError:
            return None

    def read(self, size: int) -> bytes:
        """Up to `size` bytes from the start."""
        if not self.is_plain:
            raise InputError(
                f"{self} is not a raster, so it can be fetched only over HTTP. Download it first."
            )

        def content(reply: Any) -> bytes:
            if len(found := reply.read(size)) < size and reply.length:
                raise ConnectionError
            return found

        return self._get(content)

    def download(self) -> Path:
        """A copy of the whole file, made once and removed at exit."""
        if not self.is_plain:
            raise InputError(
                f"{self} must be fetched whole, which is done only over HTTP. Download it first."
            )
        with _downloads.lock:
            key = self.href, self.glance
            if key not in _downloads.copies:
                copy = _downloads.held.enter_context(temporary_folder()) / file_name(self.name)
                self._get(lambda reply: _save(reply, copy))
                _downloads.copies[key] = copy
            return _downloads.copies[key]

    def _get(
        self,
        use: Callable[[Any], T],
        headers: dict[str, str] | None = None,
        retries: int | None = None,
    ) -> T:
        from http.client import HTTPException
        from urllib.error import HTTPError

        patience = _PATIENCE | {name: os.environ[name] for name in _PATIENCE if name in os.environ}
        retries = int(patience["GDAL_HTTP_MAX_RETRY"]) if retries is None else retries
        status = None
        for attempt in range(retries + 1):
            time.sleep(attempt and float(patience["GDAL_HTTP_RETRY_DELAY"]) * 2 ** (attempt - 1))
            try:
                with _request(
                    self.href, headers or {}, float(patience["GDAL_HTTP_CONNECTTIMEOUT"])
                ) as reply:
                    return use(reply)
            except HTTPError as error:
                error.close()
                if (status := error.code) not in _PASSING:
                    break
            except (OSError, HTTPException, ValueError):
                status = None
        raise NetworkError(failure(self, status).message)


class _Downloads:
    def __init__(self) -> None:
        self.lock, self.held = threading.Lock(), ExitStack()
        self.copies: dict[object, Path] = {}
        weakref.finalize(self, self.held.close)


_downloads = _Downloads()


def _save(reply: Any, path: Path) -> None:
    with path.open("wb") as file:
        shutil.copyfileobj(reply, file, 2**20)
    if reply.length:
        raise ConnectionError


def _request(href: str, headers: dict[str, str], timeout: float) -> Any:
    from base64 import b64encode
    from urllib.request import Request, urlopen

    parts = urlsplit(href)
    login, _, host = parts.netloc.rpartition("@")
    request = Request(
        parts._replace(netloc=host).geturl(), headers={"User-Agent": "landcover", **headers}
    )
    if login:
        request.add_unredirected_header(
            "Authorization", f"Basic {b64encode(unquote(login).encode()).decode()}"
        )
    return urlopen(
        request, timeout=timeout, context=_certificates() if parts.scheme == "https" else None
    )


@cache
def _certificates() -> Any:
    """The system's, and those that rasterio brings, since Python on macOS may come with none."""
    import ssl

    import certifi

    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


class _Heard(threading.local):
    """What GDAL has said on this thread of failed transfers. rasterio logs it, but raises only some of it."""

    status: int | None = None
    is_cut = False
    timed_out = False

    def clear(self) -> None:
        self.status, self.is_cut, self.timed_out = None, False, False


heard = _Heard()


@cache
def _listen_to_gdal() -> None:
    """Keep `heard`, and keep secrets out of the log: GDAL warns of each retry with the whole address."""
    parent = logging.getLogger("rasterio")

    def listen(record: logging.LogRecord) -> bool:
        text = record.getMessage()
        heard.is_cut |= bool(_CUT.search(text))
        heard.timed_out |= "timed out" in text
        if code := _STATUS.search(text):
            heard.status = int(code[1])
        if mentions_address(text) or "%3F" in text or "Planetary Computer" in text:
            record.msg, record.args = re.sub(r"(?<=Planetary Computer: ).*", "", redact(text)), ()
        return record.levelno >= (chosen[record.name] or parent.getEffectiveLevel())

    chosen = {name: logging.getLogger(name).level for name in ("rasterio._env", "rasterio._err")}
    for logger in map(logging.getLogger, chosen):
        logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))  # the level of GDAL's errors
        logger.addFilter(listen)


def gdal_settings() -> dict[str, str]:
    _listen_to_gdal()
    return {name: value for name, value in _PATIENCE.items() if name not in os.environ}


def file_name(text: str) -> str:
    """A name from a server or a catalogue, made safe for a file on any system."""
    return re.sub(r"[^\w.-]|^\.", "_", text)


def mentions_address(text: str) -> bool:
    return bool(_VIRTUAL.search(text) or re.search(r"(?:^|[\s>'])(https?|ftp)://", text))


def redact(text: str) -> str:
    return _SECRETS.sub("", text)


def status_in(gdal_says: str) -> int | None:
    """The HTTP status behind one of GDAL's errors. Their words are never passed on, since they may quote a token."""
    if code := _STATUS.search(gdal_says):
        return int(code[1])
    if re.search(r"(?i)access ?denied|credentials|_ACCESS_KEY|not authorized|signature", gdal_says):
        return 403
    return heard.status or (404 if re.search(r"does not exist|No such file", gdal_says) else None)


def failure(name: object, status: int | None) -> NetworkError:
    if status in (404, 410):
        why = f"the server has no such file (HTTP {status}). Check the address, or search for the item again."
    elif status in (401, 403, 409):
        why = f"the server refused (HTTP {status}). If the address has a token, that may have expired: get a new one."
        if str(name).startswith(("s3:", "/vsis3")):
            why += (
                " A bucket needs AWS credentials, with AWS_REQUEST_PAYER=requester if you agree to pay for the "
                "transfer, or else AWS_NO_SIGN_REQUEST=YES if it is public."
            )
        else:
            why += " If it needs a login, give that to GDAL, or download the file."
    elif status == 429:
        why = "the server limits the rate of requests (HTTP 429). Try again later, or with fewer workers."
    elif status:
        why = f"the server answered HTTP {status}. Try again later."
    else:
        why = (
            "the connection failed or broke off, or what came was not a whole file of that kind, but perhaps a login "
            "page. Check the address and the network, and try again."
        )
    return (NetworkError if status or heard.timed_out else BrokenTransferError)(
        f"Cannot read {name}: {why}"
    )


def persisting(work: Callable[[], T]) -> T:
    """The result of `work`, which is begun again if a transfer breaks off."""
    for _ in range(TRIES - 1):
        with suppress(BrokenTransferError):
            return work()
    return work()
