"""Opening a report in headless Chromium."""

import os
import shutil
import subprocess
import tempfile
from html.parser import HTMLParser

import pytest

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


class Page(HTMLParser):
    """The document as the browser built it: its `texts`, its `tags` and the addresses of its `links`."""

    def __init__(self, html):
        super().__init__()
        self.texts, self.tags, self.links = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        if data.strip() and self.lasttag != "style":
            self.texts.append(" ".join(data.split()))


def open_page(path):
    """Load a report, and check that it stands alone: no script, nothing fetched, nothing refused."""
    run = chromium(path, "--dump-dom", "--enable-logging=stderr")
    page = Page(run.stdout)
    assert "h1" in page.tags
    assert "script" not in page.tags
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert ":CONSOLE" not in run.stderr
    return page


def screenshot(path, picture, width=1280, height=2000):
    chromium(path, f"--screenshot={picture}", f"--window-size={width},{height}", "--hide-scrollbars")
    return picture


def chromium(path, *flags):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [program, *FLAGS, *as_root, f"--user-data-dir={profile}", *flags, path.resolve().as_uri()]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
