"""Opening a report in headless Chromium."""

import base64
import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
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
    """The document as the browser built it: its `texts`, its `tags` and the addresses of its
    `links`.
    """

    def __init__(self, html):
        super().__init__()
        self.texts, self.tags, self.links = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        if data.strip() and self.lasttag not in ("style", "script"):
            self.texts.append(" ".join(data.split()))


def open_page(path):
    """Load a report, and check that it stands alone: no script but the viewer's, nothing fetched or
    refused.
    """
    run = chromium(path, "--dump-dom", "--enable-logging=stderr")
    page = Page(run.stdout)
    assert "h1" in page.tags
    assert page.tags.count("script") == run.stdout.count('class="viewer live"')
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert ":CONSOLE" not in run.stderr
    return page


def screenshot(path, picture, width=1280, height=2000):
    chromium(
        path, f"--screenshot={picture}", f"--window-size={width},{height}", "--hide-scrollbars"
    )
    return picture


def chromium(path, *flags):
    with _command(*flags, path.resolve().as_uri()) as command:
        return subprocess.run(
            command, capture_output=True, encoding="utf-8", timeout=120, check=True
        )


@contextmanager
def _command(*words):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        yield [program, *FLAGS, *as_root, f"--user-data-dir={profile}", *words]


class Tab:
    """A page under real input, driven through the DevTools protocol."""

    def __init__(self, process):
        self._process, self._session, self._unread, self._count = process, {}, b"", 0
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)

    def send(self, method, **params):
        self._count += 1
        command = {"id": self._count, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        self._process.stdin.flush()
        while True:
            while b"\0" not in self._unread:
                chunk = self._process.stdout.read1()
                assert chunk, "Chromium has stopped"
                self._unread += chunk
            message, self._unread = self._unread.split(b"\0", 1)
            if (answer := json.loads(message)).get("id") == self._count:
                assert "error" not in answer, answer
                return answer["result"]

    def open(self, path, width=1280, height=1000, scripts=True, media="screen"):
        self.send(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.send("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.send("Emulation.setEmulatedMedia", media=media)
        self.send("Page.navigate", url=path.resolve().as_uri())
        while self.value("document.readyState") != "complete":
            time.sleep(0.02)
        self.screenshot()  # which waits for a frame

    def value(self, expression):
        return self.send("Runtime.evaluate", expression=expression, returnByValue=True)[
            "result"
        ].get("value")

    def box(self, selector):
        return self.value(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")

    def middle(self, selector):
        box = self.box(selector)
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def drag(self, start, end):
        for kind, (x, y) in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
            self.send(
                "Input.dispatchMouseEvent",
                type=kind,
                x=x,
                y=y,
                button="left",
                buttons=1,
                clickCount=1,
            )

    def click(self, selector):
        self.drag(*[self.middle(selector)] * 2)

    def press(self, key):
        self.send("Input.dispatchKeyEvent", type="keyDown", key=key)

    def wheel(self, x, y, down, ctrl=False):
        event = {"x": x, "y": y, "deltaX": 0, "deltaY": down, "modifiers": 2 if ctrl else 0}
        self.send("Input.dispatchMouseEvent", type="mouseWheel", **event)
        self.screenshot()

    def screenshot(self):
        return base64.b64decode(self.send("Page.captureScreenshot", optimizeForSpeed=True)["data"])


@contextmanager
def open_tab():
    with _command("--remote-debugging-pipe") as command:
        # Chromium takes commands on descriptor 3 and answers on 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command]
        with subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                yield Tab(process)
            finally:
                process.terminate()
