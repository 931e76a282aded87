"""Logins, limits and files that change, on the test's own server."""

import logging
import os
import shutil
import time

import numpy as np
import pytest
import rasterio.shutil
import runs
from loopback import Fault, serving

from landcover.core.grid import Window
from landcover.errors import FileReplacedError, NetworkError
from landcover.io.network import Address
from landcover.io.remote_rasters import layout_digest, open_remote
from landcover.io.scenes.opening import open_input

TILED = {"tiled": True, "blockxsize": 256, "blockysize": 256}
FIRST_BLOCK = Window(100, 100, 110, 110)
LAST_BLOCK = Window(300, 300, 310, 310)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served")) as server:
        yield server


@pytest.fixture(autouse=True)
def server(running):
    running.behave()
    return running


def serve(server, name, added=0):
    path = server.folder / name
    path.parent.mkdir(exist_ok=True)
    values = runs.stack_values().astype(np.uint16) + added
    return runs.write_like(path, values, compress=None, **TILED)


def place_of(server, form, name, folder):
    """The served file `name` as a plain address, in a bucket, signed, or behind a VRT."""
    url = f"{server.url}/{name}"
    if form == "vrt":
        rasterio.shutil.copy(server.folder / name, folder / "a.vrt", driver="VRT")
        text = (folder / "a.vrt").read_text().replace(str(server.folder / name), f"/vsicurl/{url}")
        (folder / "a.vrt").write_text(text)
        return folder / "a.vrt"
    if form == "signed":
        return Address.parse(url).signed(name.partition("/")[0])
    return Address.parse(f"s3://{name}" if form == "bucket" else url)


def replace_file(server, name):
    """Put other numbers in a file of the same size. Servers count time in whole seconds."""
    later = time.time() + 2
    os.utime(serve(server, name, added=50), (later, later))


@pytest.mark.parametrize("form", ["plain", "bucket", "signed", "vrt"])
def test_a_file_that_is_replaced_in_mid_run_is_never_spliced(server, tmp_path, form):
    name = f"replaced/{form}.tif"
    serve(server, name)
    scene = open_input(place_of(server, form, name, tmp_path))
    scene.read(FIRST_BLOCK)
    replace_file(server, name)
    for _ in range(2):  # nor is what was fetched kept for a second try
        with pytest.raises(NetworkError if form == "vrt" else FileReplacedError):
            scene.read(LAST_BLOCK)


def test_a_fresh_start_reads_the_new_file(server):
    serve(server, "fresh.tif")
    before = open_input(Address.parse(f"{server.url}/fresh.tif")).read(FIRST_BLOCK).values
    replace_file(server, "fresh.tif")
    after = open_input(Address.parse(f"{server.url}/fresh.tif")).read(FIRST_BLOCK).values
    np.testing.assert_array_equal(after, before + 50)


def test_a_file_in_a_bucket_has_a_digest_that_follows_its_pixels(server):
    digests = []
    for added in (0, 0, 50):
        serve(server, "digested/a.tif", added)
        digests.append(layout_digest(Address.parse("s3://digested/a.tif")))
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize("form", ["plain", "vrt", "archive"])
def test_netrc_is_enough_for_a_login_with_cookies(server, tmp_path, monkeypatch, form):
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login user password SECRET\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    path = serve(server, f"earthdata/{form}.tif")
    if form == "archive":
        shutil.make_archive(path.with_suffix(""), "zip", path.parent, path.name)
        place = Address.parse(f"{server.url}/earthdata/archive.zip")
    else:
        place = place_of(server, form, f"earthdata/{form}.tif", tmp_path)
    values = open_input(place).read(LAST_BLOCK).values
    np.testing.assert_array_equal(values, runs.stack_values()[:, 300:310, 300:310])
    if form == "plain":  # requests and GDAL each log in once
        assert len([request for request in server.requests if request.path == "/login"]) <= 2


@pytest.mark.parametrize("name", ["page.tif", "page.tar", "page.json", "items/page"])
def test_a_login_page_is_named(cli, server, name):
    server.behave(Fault("page"))
    assert "such as a login page" in cli.error("info", f"{server.url}/{name}")


@pytest.mark.parametrize(
    ("form", "answer", "says"),
    [
        ("plain", 403, "refused .HTTP 403"),
        ("bucket", 403, "refused .HTTP 403"),
        ("signed", 403, "refused .HTTP 403"),
        ("plain", 404, "no such file"),
        ("plain", "page", "login page"),
    ],
)
@pytest.mark.parametrize("blocks", [FIRST_BLOCK, Window(0, 0, 443, 489)])
def test_a_refusal_in_mid_transfer_is_named(server, tmp_path, form, answer, says, blocks):
    name = f"refused/{form}{answer}{blocks.top}.tif"
    serve(server, name)
    place = place_of(server, form, name, tmp_path)
    with pytest.raises(NetworkError, match=says), open_remote(place) as dataset:
        server.behave(Fault(answer, r"\.tif"))
        dataset.read(window=blocks.ranges)


def test_a_token_service_that_limits_the_rate_is_waited_for(server, tmp_path):
    """With the default first delay of a second, eight retries take over 2**8 - 1 seconds."""
    serve(server, "patient/a.tif")
    server.behave(Fault(429, "token", times=8), Fault(404, r"\.tif$"))
    with open_remote(place_of(server, "signed", "patient/a.tif", tmp_path)) as dataset:
        assert dataset.count == 6
    assert not [
        request for request in server.requests if "tif" in request.path and not request.query
    ]


def test_a_token_service_that_never_relents_is_named(server, tmp_path, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "1")
    server.behave(Fault(429, "token"), Fault(404, r"\.tif$"))
    with pytest.raises(NetworkError, match="limits the rate"):
        open_input(place_of(server, "signed", "limited/a.tif", tmp_path))


@pytest.mark.parametrize("status", [400, 403, 404])
@pytest.mark.parametrize(
    ("bucket", "says"),
    [("deafrica-landsat", "AWS_S3_ENDPOINT=s3.af-south-1"), ("other", "variable AWS_S3_ENDPOINT")],
)
def test_a_buckets_own_endpoint_is_named(cli, server, status, bucket, says):
    server.behave(Fault(status))
    assert says in cli.error("info", f"s3://{bucket}/{status}.tif")


@pytest.mark.parametrize("answer", [503, "drop", "cut"])
def test_a_download_outlasts_a_passing_failure_and_logs_no_token(server, caplog, answer):
    caplog.set_level(logging.DEBUG)
    path = serve(server, "whole.tif")
    address = Address.parse(f"{server.url}/whole.tif?sig=SECRET{answer}")
    server.behave(Fault(answer, after=1, times=2))
    assert address.download().read_bytes() == path.read_bytes()
    assert "whole.tif" in caplog.text
    assert "SECRET" not in caplog.text
