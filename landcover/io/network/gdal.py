"""GDAL's settings for the network, and what it reports of transfers that fail.

GDAL's own words are never shown, since they may quote a token.
"""

from __future__ import annotations

import logging
import os
import re
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache

from landcover.errors import NetworkError
from landcover.io.network import failures

# Each gives way to a variable of the same name. GDAL's own defaults are never to retry, and to wait
# for ever. The delay at least doubles each time, so six retries outlast a limit of a minute.
_SETTINGS = {
    "GDAL_HTTP_MAX_RETRY": "6",
    "GDAL_HTTP_RETRY_DELAY": "1",
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    # With no name, cookies last through one request's redirects, which a login needs.
    "GDAL_HTTP_COOKIEFILE": "",
}

VIRTUAL_PATH = re.compile(r"/vsi(curl|s3|gs|az|adls|oss|swift|webhdfs)(_streaming)?[/?]")
_SECRETS = re.compile(r"(?<=://)[^/\s]*@|(?<=%3A%2F%2F)\S*%40|(\?|%3F)[^\s'\"]+")
_STATUS = re.compile(r"(?:response[ _]code|error code)\D{0,3}([45]\d\d)\b")
# What a bucket says in place of a status.
_BUCKET_ERRORS = {
    r"(?i)pre-?conditions?|ConditionNotMet": 412,
    r"(?i)location ?constraint|specified endpoint": 400,
    r"(?i)access ?denied|credentials|_ACCESS_KEY|access key|not authorized|signature": 403,
}
# After these messages libtiff goes on, without a tag or with empty blocks.
_CUT_HEADER = re.compile(
    "IO error during reading|Cannot read offset/size"
    "|Can ?not read TIFF directory|Failed to read direc"
)

# Once this is set, a thread may be waiting for a server, where Ctrl+C cannot reach it.
network_was_used = threading.Event()


def settings() -> dict[str, str]:
    """Give the network settings for `rasterio.Env` that the user has not set."""
    _watch_log()
    return unless_set(_SETTINGS)


def unless_set(defaults: dict[str, str]) -> dict[str, str]:
    """Leave out the settings for which there is an environment variable."""
    return {name: value for name, value in defaults.items() if name not in os.environ}


def setting(name: str) -> float:
    """Give the value of one of the numeric network settings."""
    return float(os.environ.get(name, _SETTINGS[name]))


def unmodified_since(seconds: float) -> AbstractContextManager[object]:
    """Ask servers to refuse GDAL any file that was replaced after this Unix time."""
    from email.utils import formatdate

    import rasterio

    header = "If-Unmodified-Since"
    present = rasterio.env.get_gdal_config("GDAL_HTTP_HEADERS", normalize=False) or ""
    users_headers = re.sub(f'(^|,)"{header}[^"]*"', "", present)
    if "\r\n" in users_headers:  # GDAL's raw form, to which a quoted header cannot be added
        return nullcontext()
    condition = f'"{header}: {formatdate(seconds, usegmt=True)}"'
    return rasterio.Env(GDAL_HTTP_HEADERS=",".join(filter(None, [users_headers, condition])))


class _TransferLog(threading.local):
    """What GDAL has logged on this thread of failed transfers. rasterio raises only some of it."""

    status: int | None = None
    is_header_cut = False
    timed_out = False

    def clear(self) -> None:
        self.status = None
        self.is_header_cut = False
        self.timed_out = False

    def add(self, text: str) -> None:
        self.is_header_cut |= bool(_CUT_HEADER.search(text))
        self.timed_out |= "timed out" in text
        if code := _STATUS.search(text):
            self.status = int(code[1])


transfer_log = _TransferLog()


@cache
def _watch_log() -> None:
    """Fill `transfer_log`, and keep secrets out of the log, where GDAL names each retry."""
    parent = logging.getLogger("rasterio")
    loggers = [logging.getLogger("rasterio._env"), logging.getLogger("rasterio._err")]
    users_levels = {logger.name: logger.level for logger in loggers}

    def watch(record: logging.LogRecord) -> bool:
        text = record.getMessage()
        transfer_log.add(text)
        if mentions_address(text) or "%3F" in text or "Planetary Computer" in text:
            hide_secrets(record)
        return record.levelno >= (users_levels[record.name] or parent.getEffectiveLevel())

    for logger in loggers:
        logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))  # GDAL's errors are INFO
        logger.addFilter(watch)


def hide_secrets(record: logging.LogRecord) -> bool:
    """Take passwords and queries out of a record. This is a filter that passes every record."""
    text = _SECRETS.sub("", record.getMessage())
    record.msg = re.sub(r"(?<=Planetary Computer: ).*", "", text)
    record.args = ()
    return True


def mentions_address(text: str) -> bool:
    """Tell whether `text` holds a URL, or one of GDAL's paths to the network."""
    return bool(VIRTUAL_PATH.search(text) or re.search(r"(?:^|[\s>'])(https?|ftp)://", text))


def full_text(error: BaseException | None) -> str:
    """Join the messages of an error and of all that led to it."""
    if error is None:
        return ""
    return f"{error} {full_text(error.__cause__ or error.__context__)}"


def status_of(error: BaseException) -> int | None:
    """Find the HTTP status behind one of rasterio's errors, if GDAL has reported it."""
    text = full_text(error)
    if code := _STATUS.search(text):
        return int(code[1])
    for pattern, status in _BUCKET_ERRORS.items():
        if re.search(pattern, text):
            return status
    if transfer_log.status:
        return transfer_log.status
    return 404 if re.search(r"does not exist|No such file", text) else None


def failure(name: object, error: BaseException) -> NetworkError:
    """Turn one of rasterio's errors on a remote file into ours."""
    if status := status_of(error):
        return failures.http_failure(name, status)
    return failures.broken_transfer(name, transfer_log.timed_out)
