"""A web server on loopback that serves a folder, and fails on demand.

It gives tokens as Planetary Computer does, and guards /earthdata/ with a login as NASA does.
It has a process of its own, since rasterio holds the GIL during some of its requests.
"""

import json
import multiprocessing
import re
import threading
from base64 import b64encode
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import pytest

LOGIN_PAGE = b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>"


class Fault(NamedTuple):
    # A status; "drop" to hang up at once; "cut" to do so halfway; or "page" for a login page.
    answer: int | str
    matching: str = ""  # a pattern for the path and query
    after: int = 0  # such requests that succeed first
    times: int = 10**9


class Request(NamedTuple):
    path: str
    query: str
    login: str | None
    sent: int


class Server:
    def __init__(self, folder, pipe):
        self.folder, self._pipe, self.url = folder, pipe, f"http://127.0.0.1:{pipe.recv()}"

    def behave(self, *faults, has_ranges=True, expiry="2999-01-01T00:00:00Z"):
        """Start afresh, with no request on record."""
        self._pipe.send(
            {
                "faults": dict.fromkeys(faults, 0),
                "has_ranges": has_ranges,
                "expiry": expiry,
                "seen": [],
                "posted": [],
            }
        )
        self._pipe.recv()

    @property
    def requests(self):
        self._pipe.send({})
        return self._pipe.recv()["seen"]

    @property
    def posted(self):
        """The JSON body of each POST request."""
        self._pipe.send({})
        return self._pipe.recv()["posted"]

    @property
    def strays(self):
        """Requests for another host, or for a machine's cloud credentials."""
        self._pipe.send({})
        return self._pipe.recv()["strays"]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        state, parts = self.server.state, urlsplit(self.path)
        if not self.path.startswith("/") or self.path.startswith("/credentials"):
            state["strays"].append(self.path)
            return self.answer(403)
        failure = None
        for fault in [fault for fault in state["faults"] if re.search(fault.matching, self.path)]:
            state["faults"][fault] += 1
            failure = (
                fault.answer if 0 < state["faults"][fault] - fault.after <= fault.times else failure
            )
        if failure == "drop":
            return None
        if isinstance(failure, int):
            return self.answer(failure)
        if failure == "page":
            return self.answer(200, LOGIN_PAGE)
        if parts.path == "/login":
            return self.log_in(parts.query)
        if parts.path.startswith("/earthdata/") and "session" not in self.headers.get("Cookie", ""):
            return self.answer(302, headers={"Location": f"/login?{parts.path}"})
        if parts.path.startswith(("/token/", "/sign")):
            token = f"sig=SECRET{len(state['seen'])}"
            href = f"{unquote(parts.query.removeprefix('href='))}?{token}"
            return self.answer(
                200,
                json.dumps({"token": token, "href": href, "msft:expiry": state["expiry"]}).encode(),
            )
        if not (file := state["folder"] / unquote(parts.path).lstrip("/")).is_file():
            return self.answer(404)
        since = self.headers.get("If-Unmodified-Since")
        if since and int(file.stat().st_mtime) > parsedate_to_datetime(since).timestamp():
            return self.answer(412)
        span = (
            re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            if state["has_ranges"]
            else None
        )
        content, headers = file.read_bytes(), {"ETag": f'"{file.stat().st_mtime_ns}"'}
        if span:
            size, start = len(content), int(span[1])
            content = content[start : int(span[2]) + 1]
            headers["Content-Range"] = f"bytes {start}-{start + len(content) - 1}/{size}"
        return self.answer(206 if span else 200, content, headers, cut=failure == "cut")

    def do_POST(self):
        """Answer as to a GET, and keep the body on record."""
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.state["posted"].append(json.loads(body))
        self.do_GET()

    do_HEAD = do_PUT = do_CONNECT = do_GET

    def log_in(self, path):
        if self.headers.get("Authorization") != f"Basic {b64encode(b'user:SECRET').decode()}":
            return self.answer(401, headers={"WWW-Authenticate": 'Basic realm="login"'})
        return self.answer(302, headers={"Location": path, "Set-Cookie": "session=1; Path=/"})

    def answer(self, status, content=b"", headers=None, cut=False):
        body = b"" if self.command == "HEAD" else content[: len(content) // 2] if cut else content
        path, _, query = self.path.partition("?")
        self.server.state["seen"].append(
            Request(unquote(path), query, self.headers.get("Authorization"), len(body))
        )
        with suppress(OSError):  # clients hang up once they have seen enough
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **(headers or {})}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)


def _serve(folder, pipe):
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.state = {"folder": folder, "strays": []}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    pipe.send(server.server_port)
    with suppress(EOFError):
        while True:
            server.state |= pipe.recv()
            pipe.send(server.state)


@contextmanager
def serving(folder):
    """Yield the server to which tokens, buckets and credential look-ups all lead.

    It is also the proxy, and refuses any other host.
    """
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=_serve, args=(folder, theirs), daemon=True
    )
    process.start()
    theirs.close()
    server = Server(folder, ours)
    server.behave()
    proxies = ("http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
    variables = dict.fromkeys(proxies, server.url) | {
        "no_proxy": "127.0.0.1",
        "NO_PROXY": "127.0.0.1",
        "VSICURL_PC_SAS_TOKEN_URL": f"{server.url}/token/",
        "VSICURL_PC_SAS_SIGN_HREF_URL": f"{server.url}/sign?href=",
        "AWS_S3_ENDPOINT": server.url.removeprefix("http://"),
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
        "AWS_NO_SIGN_REQUEST": "YES",
        "AWS_EC2_METADATA_DISABLED": "true",
        "CPL_AWS_EC2_API_ROOT_URL": f"{server.url}/credentials",
        "CPL_GCE_SKIP": "YES",
        "GS_NO_SIGN_REQUEST": "YES",
        "AZURE_NO_SIGN_REQUEST": "YES",
        "GDAL_HTTP_RETRY_DELAY": "0.005",
    }
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            yield server
        assert not server.strays
    finally:
        ours.close()
        process.join()
