"""Fetching over HTTP with requests, as patiently as GDAL does."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
from requests.adapters import Retry
from requests.auth import HTTPBasicAuth

from landcover.errors import NetworkError
from landcover.io.network import failures, gdal

_BUSY_STATUSES = (429, 500, 502, 503, 504)

_of_thread = threading.local()

# These log each retry and each redirect with the whole address.
for _module in ("connection", "connectionpool", "poolmanager", "util.retry"):
    logging.getLogger(f"urllib3.{_module}").addFilter(gdal.hide_secrets)


def retry_policy(patient: bool = True) -> Retry:
    """Say how often to ask again. Only a `patient` policy waits long for a busy server."""
    return Retry(
        total=int(gdal.setting("GDAL_HTTP_MAX_RETRY")) if patient else 1,
        connect=failures.TRIES - 1,
        read=failures.TRIES - 1,
        other=0,
        backoff_factor=gdal.setting("GDAL_HTTP_RETRY_DELAY"),
        status_forcelist=_BUSY_STATUSES,
        allowed_methods=None,
        raise_on_status=False,
    )


@contextmanager
def request(
    url: str,
    name: object,
    headers: dict[str, str] | None = None,
    patient: bool = True,
    body: dict[str, Any] | None = None,
) -> Iterator[requests.Response]:
    """Yield a response whose body is still to be read. A `body` is posted as JSON.

    A failure, also while the body is read, becomes a NetworkError that calls the address `name`.
    The words of requests are not passed on, since they quote the whole address.
    """
    gdal.network_was_used.set()
    try:
        with _session(patient).request(
            "GET" if body is None else "POST",
            url,
            json=body,
            headers=headers,
            auth=_login_in(url),
            timeout=gdal.setting("GDAL_HTTP_CONNECTTIMEOUT"),
            stream=True,
        ) as response:
            if not response.ok:
                raise failures.http_failure(name, response.status_code)
            yield response
    except requests.TooManyRedirects:
        raise failures.login_wanted(name) from None
    except requests.exceptions.SSLError:
        raise NetworkError(
            f"Cannot read {name}: no secure connection could be made. If your network has its own "
            "certificates, name their file in the variable CURL_CA_BUNDLE."
        ) from None
    except (requests.RequestException, ValueError) as error:
        raise failures.broken_transfer(name, _timed_out(error)) from None


def _timed_out(error: Exception) -> bool:
    """Tell a timeout from other failures. After retries, requests reports it as one of those."""
    return isinstance(error, requests.Timeout) or "timed out" in str(error)


def _session(patient: bool) -> requests.Session:
    """Give this thread's session, which keeps its connections and a login's cookies."""
    if not hasattr(_of_thread, "session"):
        _of_thread.session = requests.Session()
        _of_thread.session.headers["User-Agent"] = "landcover"
    for adapter in _of_thread.session.adapters.values():
        adapter.max_retries = retry_policy(patient)
    return _of_thread.session


def _login_in(url: str) -> HTTPBasicAuth | None:
    """Give the login that is written in `url`. requests itself would prefer one from .netrc."""
    parts = urlsplit(url)
    if parts.username is None:
        return None
    return HTTPBasicAuth(unquote(parts.username).encode(), unquote(parts.password or "").encode())
