"""Why an address could not be read, in words that name the remedy, and when to try again."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from landcover.errors import BrokenTransferError, FileReplacedError, NetworkError

T = TypeVar("T")

TRIES = 3  # of a transfer that breaks off

_LOGIN = "Put the login in your .netrc file, or download the file in a browser."
_BUCKET_KEYS = (
    "A bucket needs AWS credentials, with AWS_REQUEST_PAYER=requester if you agree to pay for the "
    "transfer, or else AWS_NO_SIGN_REQUEST=YES if it is public."
)
# The buckets of well-known catalogues that Amazon's default endpoint does not serve.
_ENDPOINTS = {
    "deafrica-": "s3.af-south-1.amazonaws.com",
    "eodata/": "eodata.dataspace.copernicus.eu",
}


def http_failure(name: object, status: int) -> NetworkError:
    """Make the error for a server that answered with this HTTP status."""
    if status == 412:  # the answer to If-Unmodified-Since
        return replaced(name)
    bucket_path = _bucket_path(str(name))
    if status == 429:
        return NetworkError(
            f"Cannot read {name}: the server limits the rate of requests (HTTP 429). "
            "Try again later, or with fewer workers."
        )
    if status >= 500:
        return NetworkError(
            f"Cannot read {name}: the server answered HTTP {status}. Try again later."
        )
    if status in (404, 410):
        cause = f"the server has no such file (HTTP {status})."
        remedy = "Check the address, or search for the item again."
    elif status in (401, 403, 409):
        cause = f"the server refused (HTTP {status})."
        remedy = "If the address has a token, that may have expired: get a new one. "
        remedy += _BUCKET_KEYS if bucket_path else f"It may also need a login. {_LOGIN}"
    else:
        cause = f"the server answered HTTP {status}."
        remedy = "Check the address."
    if bucket_path:
        remedy += f" {_endpoint_advice(bucket_path)}"
    return NetworkError(f"Cannot read {name}: {cause} {remedy}")


def _bucket_path(name: str) -> str | None:
    for prefix in ("s3://", "/vsis3/"):
        if name.startswith(prefix):
            return name.removeprefix(prefix)
    return None


def _endpoint_advice(bucket_path: str) -> str:
    for start, endpoint in _ENDPOINTS.items():
        if bucket_path.startswith(start):
            return f"This bucket has its own endpoint: set AWS_S3_ENDPOINT={endpoint}."
    return "If the bucket has its own endpoint, name it in the variable AWS_S3_ENDPOINT."


def login_wanted(name: object) -> NetworkError:
    """Make the error for a server that sent a web page, or a loop of redirects, for a file."""
    return NetworkError(
        f"Cannot read {name}: the server leads to a web page, such as a login page, and not to "
        f"the file. Check that this is the file's own address. {_LOGIN}"
    )


def replaced(name: object) -> FileReplacedError:
    """Make the error for a file of which one run would have read two versions."""
    return FileReplacedError(
        f"Cannot read {name}: the file was replaced on the server while it was being read. "
        "Start again, to read the new one."
    )


def broken_transfer(name: object, timed_out: bool = False) -> NetworkError:
    """Make the error for a connection that failed. One that `timed_out` is not tried again."""
    error = NetworkError if timed_out else BrokenTransferError
    return error(
        f"Cannot read {name}: the connection failed or broke off, or what came was not a whole "
        "file of that kind. Check the address and the network, and try again."
    )


def persisting(work: Callable[[], T]) -> T:
    """Return the result of `work`, which is begun again if a transfer breaks off."""
    for _ in range(TRIES - 1):
        with suppress(BrokenTransferError):
            return work()
    return work()
