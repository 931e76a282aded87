"""STAC APIs on loopback: a real one, and pages that are written beforehand."""

import json
import os
import shutil
import socket
import subprocess
import sysconfig
import time
from contextlib import contextmanager

import geopandas as gpd
import pytest
import shapely


def stored_items(data, name):
    """The real items in a file of ../shared/data/stac."""
    document = json.loads((data / "stac" / name).read_text(encoding="utf-8"))
    return document if isinstance(document, list) else document.get("features", [document])


def small_item(name, footprint, time="2012-06-15T10:00:00Z", collection="made", **properties):
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "collection": collection,
        "geometry": shapely.geometry.mapping(footprint),
        "bbox": footprint.bounds,
        "properties": {"datetime": time, **properties},
        "links": [],
        "assets": {},
    }


def save_area(folder, *shapes, crs=4326):
    gpd.GeoSeries(shapes, crs=crs).to_file(folder / "area.gpkg")
    return folder / "area.gpkg"


@contextmanager
def rustac_serving(items, folder):
    """Yield the address of `rustac serve`, which holds these items."""
    program = shutil.which("rustac", path=sysconfig.get_path("scripts"))
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs rustac")
    file = folder / "served.json"
    file.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    words = [
        "serve",
        "--addr",
        f"127.0.0.1:{port}",
        "--use-duckdb",
        "false",
        "--create-collections",
    ]
    with subprocess.Popen([program, *words, file], stdout=subprocess.DEVNULL) as process:
        try:
            _wait_until_listening(port, process)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def _wait_until_listening(port, process):
    for _ in range(1200):
        assert process.poll() is None, "rustac has stopped"
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    pytest.fail("rustac did not start")


def write_api(server, *pages, extensions=(), method="POST", **first_page):
    """Make a loopback server answer every search with these pages of items, and give its address.

    The links are relative. `first_page` replaces fields of the first page.
    """
    conformance = ["core", "item-search", *(f"item-search#{name}" for name in extensions)]
    landing_page = {
        "type": "Catalog",
        "stac_version": "1.0.0",
        "id": "test",
        "description": "A test.",
        "conformsTo": [f"https://api.stacspec.org/v1.0.0/{name}" for name in conformance],
        "links": [
            {"rel": "search", "type": "application/geo+json", "href": "page0", "method": method}
        ],
    }
    (server.folder / "api").write_text(json.dumps(landing_page))
    for number, items in enumerate(pages):
        page = {"type": "FeatureCollection", "features": items, "links": []}
        if number + 1 < len(pages):
            link = {"rel": "next", "href": f"page{number + 1}", "method": method}
            page["links"].append(link | {"body": {"token": number + 1}, "merge": True})
        if number == 0:
            page |= first_page
        (server.folder / f"page{number}").write_text(json.dumps(page))
    return f"{server.url}/api"
