"""The address of a file on the network, which is shown without its secrets."""

from __future__ import annotations

import os
import re
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, quote, unquote

from landcover.errors import InputError, NetworkError, redact
from landcover.io.claims import KeptFolder
from landcover.io.network import failures
from landcover.io.network.gdal import VIRTUAL_PATH

_BUCKETS = {"s3": "/vsis3/", "gs": "/vsigs/", "az": "/vsiaz/"}
# A Path folds the two slashes into one, and on Windows turns it round.
_SCHEME = re.compile(r"(?i)(https?|ftp|s3|gs|az):[/\\]+")
_PLANETARY_STORES = re.compile(
    r"(landsateuwest|sentinel2l2a01|hls2euwest)\.blob\.core\.windows\.net"
)
_WEB_PAGE = re.compile(rb"(?is)(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<(!doctype html|html|head|body)")
_HEAD_BYTES = 4096
_PIECE_BYTES = 2**20

_downloads: dict[object, KeptFolder] = {}  # by the address and the version of the file
_download_lock = threading.Lock()


class HeadResponse(NamedTuple):
    """What a server answers when it is asked for the head of a file."""

    start: bytes
    has_ranges: bool  # whether it can send a part of the file
    size: str  # of the whole file, in bytes
    version: str  # its ETag, or else the time of its last change, or else ""

    @property
    def is_web_page(self) -> bool:
        return bool(_WEB_PAGE.match(self.start))


@dataclass(frozen=True)
class Address:
    """A URL, or a path of GDAL's such as /vsis3/.

    As text it has no password and no query, since that is where tokens travel.
    """

    href: str = field(repr=False)
    # The collection whose token Planetary Computer gives, or "" for a token of this file alone.
    signed_for: str | None = None
    # These tell this use of an address from an earlier one, since when the file may have changed.
    opening: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False, repr=False)
    opened_at: float = field(default_factory=time.time, compare=False, repr=False)

    @classmethod
    def parse(cls, text: str) -> Address | None:
        """Read an address as a user or a catalogue writes it. A path on disk gives None."""
        text = text.strip().removeprefix("/vsicurl/")
        scheme = _SCHEME.match(text)
        if not scheme:
            is_remote = VIRTUAL_PATH.search(text) and not os.path.exists(text)  # noqa: PTH110
            return cls(text) if is_remote else None
        href = f"{scheme[1].lower()}://" + text[scheme.end() :].replace("\\", "/")
        if scheme[1].lower() in _BUCKETS:
            return cls(href)
        address = cls(quote(href.partition("#")[0], safe="%/:?@!$&'()*+,;=[]"))
        return address.signed("") if _PLANETARY_STORES.fullmatch(address.host) else address

    def __str__(self) -> str:
        if self.href.startswith("/vsicurl?"):
            options = parse_qs(self.href.partition("?")[2])
            return redact(options.get("url", ["/vsicurl"])[0])
        return re.sub(r"(?<=://)[^/]*@", "", self.href).partition("?")[0]

    @property
    def name(self) -> str:
        return re.split(r"[/\\]", unquote(str(self)).rstrip("/"))[-1]

    @property
    def host(self) -> str:
        return str(self).partition("://")[2].partition("/")[0].lower()

    @property
    def is_plain(self) -> bool:
        """Whether any HTTP client can fetch it, with no signing."""
        return self.href.startswith("http") and self.signed_for is None

    def signed(self, collection: str) -> Address:
        """Give the address that GDAL signs afresh for Planetary Computer whenever it is read.

        A token that the address came with lasts under an hour, so that is dropped.
        """
        return Address(self.href.partition("?")[0], collection)

    def for_gdal(self) -> str:
        """Give the path by which GDAL reads the file. It holds the secrets."""
        scheme, _, rest = self.href.partition("://")
        if self.href.startswith("/") or VIRTUAL_PATH.search(self.href):
            return self.href
        if scheme in _BUCKETS:
            return _BUCKETS[scheme] + rest
        if self.signed_for is None and "?" not in self.href:
            return f"/vsicurl/{self.href}"
        options = []
        if self.signed_for is not None:
            options.append("pc_url_signing=yes")
        if self.signed_for:
            options.append(f"pc_collection={quote(self.signed_for, safe='')}")
        options.append(f"url={quote(self.href, safe='')}")
        return "/vsicurl?" + "&".join(options)

    @cached_property
    def head_response(self) -> HeadResponse | None:
        """The server's first answer. It is None if only GDAL, with its credentials, may get one."""
        if not self.is_plain:
            return None
        try:
            return self.fetch_head(patient=False)
        except NetworkError:
            return None

    def fetch_head(self, size: int = _HEAD_BYTES, patient: bool = True) -> HeadResponse:
        """Ask the server now for the first `size` bytes of a plain address.

        A server that cannot send a part gives as many as `head_response` holds.
        """
        from landcover.io.network import http

        request = {"Range": f"bytes=0-{size - 1}", "Accept-Encoding": "identity"}
        with http.request(self.href, self, request, patient) as response:
            headers = response.headers
            has_ranges = response.status_code == 206
            # A part is read to its end, since only then is the connection kept for the next
            # request. A whole file is not.
            pieces = response.iter_content(_HEAD_BYTES)
            start = b"".join(pieces) if has_ranges else next(pieces, b"")
        length = headers.get("Content-Range", headers.get("Content-Length", ""))
        return HeadResponse(
            start=start[:_HEAD_BYTES],
            has_ranges=has_ranges,
            size=length.rpartition("/")[2],
            version=headers.get("ETag") or headers.get("Last-Modified", ""),
        )

    def check_unchanged(self) -> None:
        """Raise an error if the server no longer offers the file of `head_response`."""
        first = self.head_response
        assert first is not None
        now = self.fetch_head(1 if first.version else _HEAD_BYTES)
        if now.is_web_page:
            raise failures.login_wanted(self)
        is_same = now.size == first.size and now.version == first.version
        if not (is_same and first.start.startswith(now.start)):
            raise failures.replaced(self)

    def read(self, size: int) -> bytes:
        """Fetch a document, or its first `size` bytes if it is longer."""
        if not self.is_plain:
            raise InputError(
                f"{self} is not a raster, so it can be fetched only over HTTP. Download it first."
            )

        def fetch() -> bytes:
            content = bytearray()
            for piece in self._pieces():
                content += piece
                if len(content) >= size:
                    break
            return bytes(content[:size])

        return failures.persisting(fetch)

    def download(self) -> Path:
        """Give a copy of the whole file, which is made once and removed at exit."""
        if not self.is_plain:
            raise InputError(
                f"{self} must be fetched whole, which is done only over HTTP. Download it first."
            )
        name = file_name(self.name)
        with _download_lock:
            key = (self.href, self.head_response)
            if key not in _downloads:
                folder = KeptFolder()
                failures.persisting(lambda: self._save(folder.path / name))
                _downloads[key] = folder
            return _downloads[key].path / name

    def _save(self, path: Path) -> None:
        try:
            with path.open("wb") as file:
                file.writelines(self._pieces())
        except OSError as error:
            raise InputError(
                f"Cannot download {self}: {error.strerror}. Check the free space in the temporary "
                "folder, which the variable TMPDIR can move."
            ) from error

    def _pieces(self) -> Iterator[bytes]:
        from landcover.io.network import http

        with http.request(self.href, self) as response:
            pieces = response.iter_content(_PIECE_BYTES)
            start = next(pieces, b"")
            if _WEB_PAGE.match(start):
                raise failures.login_wanted(self)
            yield start
            yield from pieces


def file_name(text: str) -> str:
    """Make a name from a server or a catalogue safe for a file on any system."""
    return re.sub(r"[^\w.-]|^\.", "_", text)
