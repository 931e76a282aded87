"""Scenes by address and as STAC items. Every address leads to the test's own server."""

import json
import logging
import os
import pickle
import re
import shutil
import tarfile
import traceback
import zipfile
from base64 import b64encode

import geopandas
import numpy as np
import pystac
import pytest
import rasterio
import rasterio.shutil
import runs
import shapely
from hypothesis import given
from hypothesis import strategies as st
from loopback import Fault, serving

import landcover as lc
from landcover.core.grid import Window
from landcover.errors import InputError, NetworkError
from landcover.io.network import Address
from landcover.io.scenes.discovery.finding import find_scenes
from landcover.io.scenes.opening import open_input

LEVEL_1 = "LE07_L1TP_107068_20220310_20220405_02_T1"
LEVEL_2 = {
    "OLI": "LC08_L2SP_098084_20210503_20210508_02_T1",
    "ETM": "LE07_L2SP_090084_20210331_20210426_02_T1",
}
COMMON_NAMES = ("blue", "green", "red", "nir08", "swir16", "swir22")
TILED = {"tiled": True, "blockxsize": 256, "blockysize": 256}
ONE = "--workers", 1


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served")) as server:
        rasterio.shutil.copy(runs.STACK, server.folder / "stack.tif", driver="COG", blocksize=128)
        for name, band in zip(COMMON_NAMES, runs.stack_values(), strict=True):
            runs.write_like(server.folder / f"{name}.tif", band[None], names=[""], **TILED)
        yield server


@pytest.fixture(autouse=True)
def server(running):
    running.behave()
    return running


def item_of(server, name="raleigh", query="", **more):
    """Raleigh's bands as an item of a catalogue that we know nothing of."""
    assets = {
        f"layer{number}": {
            "href": f"{server.url}/{band}.tif{query}",
            "eo:bands": [{"common_name": band}],
        }
        for number, band in enumerate(reversed(COMMON_NAMES))
    }
    links = [
        {"rel": rel, "href": f"{server.url}/{rel}.json"} for rel in ("root", "parent", "collection")
    ]
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": [f"{server.url}/schema.json"],
        "id": name,
        "geometry": None,
        "properties": {"datetime": "2000-05-24T15:00:00Z"},
        "links": links,
        "assets": assets,
    } | more


def save(path, document):
    path.write_text(json.dumps(document))
    return path


def collection(*items):
    return {"type": "FeatureCollection", "features": items}


def real_item(data, file, server, folder, rename=lambda name: name):
    """A catalogue's item, with its assets moved to `folder` on the server."""
    item = json.loads((data / "stac" / file).read_text())
    item = item[0] if isinstance(item, list) else item
    for key, asset in item["assets"].items():
        asset.pop("alternate", None)
        name = asset["href"].partition("?")[0].rpartition("/")[2]
        asset["href"] = f"{server.url}/{folder}/{rename(name) or key}"
    return item


def area_file(path, top, left, side):
    with rasterio.open(runs.STACK) as dataset:
        box = shapely.box(*dataset.window_bounds(rasterio.windows.Window(left, top, side, side)))
        return runs.write_places(path, geopandas.GeoDataFrame(geometry=[box], crs=dataset.crs))


def assert_no_secret(folder, *texts):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != "items.json"]
    contents = [path.read_bytes() for path in files]
    for archive in map(zipfile.ZipFile, filter(zipfile.is_zipfile, files)):
        contents += map(archive.read, archive.namelist())
    assert not any(b"SECRET" in content for content in contents)
    assert "SECRET" not in f"{files} {texts}"


def test_an_address_gives_the_map_of_the_file(cli, server, polygon_run, tmp_path):
    run = runs.apply(cli, tmp_path, f"{server.url}/stack.tif", polygon_run.model, *ONE)
    assert np.array_equal(run.codes, polygon_run.codes)
    assert {request.path for request in server.requests} == {"/stack.tif"}


@pytest.mark.parametrize(
    "form", ["bucket", "gdal", "path", "no ranges", "bands", "tar", "vrt", "item", "object"]
)
def test_every_form_gives_the_same_pixels(server, tmp_path, form):
    scene = address = f"{server.url}/stack.tif"
    if form == "bucket":
        (server.folder / "bucket").mkdir()
        shutil.copy(runs.STACK, server.folder / "bucket")
        scene = "s3://bucket/stack.tif"
    elif form == "gdal":
        scene = f"/vsicurl/{address}"
    elif form == "path":
        scene = type(tmp_path)(address)
    elif form == "no ranges":
        server.behave(has_ranges=False)
    elif form == "bands":
        scene = [f"{server.url}/{name}.tif" for name in COMMON_NAMES]
    elif form == "tar":
        with tarfile.open(server.folder / "scene.tar", "w") as tar:
            tar.add(runs.STACK, "stack.tif")
        scene = f"{server.url}/scene.tar"
    elif form == "vrt":
        scene = vrt_of(tmp_path, address)
    elif form == "item":
        item = item_of(server)
        for asset in item["assets"].values():
            asset["href"] = asset["href"].replace(server.url, "..")
        (server.folder / "items").mkdir()
        save(server.folder / "items" / "raleigh", item)
        scene = f"{server.url}/items/raleigh"
    elif form == "object":
        scene = pystac.Item.from_dict(item_of(server))
    np.testing.assert_array_equal(lc.open_scene(scene), lc.open_scene(runs.STACK))
    assert not [request for request in server.requests if request.path.endswith(".json")]


def vrt_of(folder, address):
    rasterio.shutil.copy(runs.STACK, path := folder / "scene.vrt", driver="VRT")
    source = f'<SourceFilename relativeToVRT="0">/vsicurl/{address}<'
    path.write_text(re.sub("<SourceFilename[^<]+<", source, path.read_text()))
    return path


@pytest.mark.parametrize(
    ("form", "nodata"), [("address", 0), ("address", None), ("vrt", None), ("batch", 0)]
)
@pytest.mark.parametrize("match", ["false", "true"])
def test_a_small_area_fetches_only_its_blocks(
    cli, server, polygon_run, tmp_path, form, nodata, match
):
    values = np.tile(runs.stack_values(), (1, 4, 4))
    file = runs.write_like(
        server.folder / f"large-{form}-{nodata}-{match}.tif", values, nodata=nodata, **TILED
    )
    scene, area = f"{server.url}/{file.name}", area_file(tmp_path / "area.gpkg", 1140, 1140, 24)
    if form == "vrt":
        rasterio.shutil.copy(file, vrt := tmp_path / "large.vrt", driver="VRT")
        vrt.write_text(
            re.sub("<SourceFilename[^<]+<", f"<SourceFilename>/vsicurl/{scene}<", vrt.read_text())
        )
        scene = vrt
    options = "--area", area, "--set", "map.accept_unfamiliar=true", *ONE
    options += "--set", f"map.match={match}"
    if form == "batch":
        cli.json("batch", scene, "--model", polygon_run.model, "-o", tmp_path, *options)
        codes = runs.read(tmp_path / file.name)
    else:
        codes = runs.apply(cli, tmp_path, scene, polygon_run.model, *options).codes
    assert np.array_equal(codes, runs.apply(cli, tmp_path, file, polygon_run.model, *options).codes)
    # The area and its margin lie within one of 56 blocks.
    block = 256 * 256 * 6 * values.itemsize
    # A match may also need the four blocks that hold the training scene's land.
    limit = 6 if match == "true" else 2
    assert block <= sum(request.sent for request in server.requests) < limit * block


def test_an_untagged_border_is_still_found(server):
    values = runs.stack_values().astype(np.uint16)
    values[:, ~runs.valid_pixels()] = 65535
    runs.write_like(server.folder / "border.tif", values, nodata=None, **TILED)
    assert lc.info(f"{server.url}/border.tif").pixels["valid"] == runs.valid_pixels().sum()


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        (Fault(404), "no such file (HTTP 404)"),
        (Fault(403), "refused (HTTP 403)"),
        (Fault(403, after=4), "may have expired"),
        (Fault(429), "limits the rate"),
        (Fault(429, after=4), "limits the rate"),
        (Fault("drop"), "connection failed"),
        (Fault("drop", after=4), "connection failed"),
        (Fault("cut", after=4), "broke off"),
    ],
)
def test_a_failure_leaves_a_message_and_no_map(
    cli, server, polygon_run, tmp_path, caplog, fault, says
):
    server.behave(fault)
    caplog.set_level(logging.INFO)
    address = f"{server.url}/stack.tif?se=2027&sig=ab/SECRET".replace("://", "://user:SECRET@")
    message = cli.error(
        "classify", address, "--model", polygon_run.model, "-o", tmp_path / "map.tif", *ONE
    )
    assert f"Cannot read {server.url}/stack.tif: " in message
    assert says in message
    assert not list(tmp_path.iterdir())
    assert_no_secret(tmp_path, message, caplog.text)
    server.behave()
    assert (
        lc.info(address).pixels["valid"] == runs.valid_pixels().sum()
    )  # GDAL has forgotten the failure


@pytest.mark.parametrize("answer", [429, 503, "drop", "cut"])
@pytest.mark.parametrize("after", [0, 2, 4])
def test_a_passing_failure_is_outlasted(server, answer, after):
    server.behave(Fault(answer, after=after, times=2 if isinstance(answer, int) else 1))
    scene = open_input(Address.parse(f"{server.url}/stack.tif?try={answer}{after}"))
    pixels = scene.read(scene.grid.window)
    assert np.array_equal(pixels.values, runs.stack_values() * runs.valid_pixels())


@pytest.mark.parametrize("after", range(2, 7))
def test_a_header_that_broke_off_leaves_no_holes(server, after):
    """GDAL itself reads blocks whose offsets it lacks as no-data, and drops tags."""
    rows, cols = np.indices((64, 64))
    values = np.stack([rows + 1, cols + 100]).astype(np.uint8).repeat(64, 1).repeat(64, 2)
    path, window = server.folder / "late.tif", Window(2400, 1200, 2410, 1210)
    if not path.exists():
        layout = {
            "tiled": True,
            "blockxsize": 64,
            "blockysize": 64,
            "interleave": "pixel",
            "compress": "zstd",
        }
        runs.write_like(path, values, names=["red", "nir"], **layout)
    server.behave(Fault("cut", after=after, times=1))
    scene = open_input(Address.parse(f"{server.url}/late.tif?try={after}"))
    assert (scene.bands, scene.grid) == (("red", "nir"), open_input(path).grid)
    assert np.array_equal(scene.read(window).values, values[:, 2400:2410, 1200:1210])


def test_a_vrt_with_a_missing_source_is_refused(server, tmp_path):
    with pytest.raises(NetworkError, match="a remote source of") as caught:
        lc.info(vrt_of(tmp_path, f"{server.url}/gone.tif?sig=ab/SECRET"))
    assert "SECRET" not in "".join(traceback.format_exception(caught.value, limit=0))


def test_secrets_reach_the_server_and_no_output(cli, server, tmp_path):
    address = f"{server.url}/stack.tif?sig=a//SECRET".replace("://", "://user:SECRET@")
    outputs = "-o", tmp_path / "map.tif", "--save-model", tmp_path / "a.model", "--qgis"
    result = cli.run("classify", address, "--labels", runs.POLYGONS, *outputs, *runs.UNSCORED, *ONE)
    assert result.exit_code == 0
    login = f"Basic {b64encode(b'user:SECRET').decode()}"
    assert {(request.query, request.login) for request in server.requests} == {
        ("sig=a//SECRET", login)
    }
    assert_no_secret(tmp_path, result.output, cli.error("info", runs.STACK, "--area", address))


@given(st.text("abc/+=%&-:@", min_size=1), st.text("abc+=%-:?@", min_size=1))
def test_an_address_is_shown_without_its_secrets(token, password):
    address = Address.parse(f"https://user:{password}@host/a b.tif?sig={token}")
    assert (str(address), address.name, address.host) == (
        "https://host/a%20b.tif",
        "a b.tif",
        "host",
    )
    assert "user" not in repr(address)


def of_planetary_computer(server, name, query=""):
    links = [{"rel": "root", "href": "https://planetarycomputer.microsoft.com/api/stac/v1/"}]
    return item_of(server, query=query, links=links, collection=name)


def test_an_expired_signature_is_replaced(cli, server, polygon_run, tmp_path):
    server.behave(Fault(403, r"\.tif(\?sig=OLD)?$"))
    item = save(tmp_path / "items.json", of_planetary_computer(server, "lasting", "?sig=OLD"))
    run = runs.apply(cli, tmp_path, item, polygon_run.model, *ONE)
    assert np.array_equal(run.codes, polygon_run.codes)
    assert [request.path for request in server.requests if not request.path.endswith(".tif")] == [
        "/token/lasting"
    ]
    assert_no_secret(tmp_path, run.json)


def test_a_token_is_renewed_as_it_expires(server, tmp_path):
    server.behave(
        Fault(403, r"\.tif$"), Fault(429, "token", times=2), expiry="2020-01-01T00:00:00Z"
    )
    item = save(tmp_path / "item.json", of_planetary_computer(server, "fleeting"))
    assert lc.info(item, bands=["red", "nir"]).pixels["valid"] >= runs.valid_pixels().sum()
    assert len({request.query for request in server.requests if request.path == "/red.tif"}) > 1


def test_no_token_is_asked_for_another_providers_files(server, tmp_path):
    lc.info(save(tmp_path / "item.json", item_of(server)))
    assert {request.path for request in server.requests} == {
        f"/{name}.tif" for name in COMMON_NAMES
    }


def test_a_missing_band_fails_the_item(cli, server, tmp_path):
    server.behave(Fault(404, "swir22"))
    assert "swir22.tif: the server has no such file" in cli.error(
        "info", save(tmp_path / "a.json", item_of(server))
    )


def test_a_collection_is_mapped_and_resumed(cli, server, polygon_run, tmp_path):
    def states(*names, token):
        items = save(
            tmp_path / "items.json",
            collection(*(item_of(server, n, f"?{n}&sig=SECRET{token}") for n in names)),
        )
        words = (
            "batch",
            items,
            f"{server.url}/stack.tif?sig=SECRET{token}",
            "--model",
            polygon_run.model,
            *ONE,
        )
        result = cli.run(*words, "-o", tmp_path / "maps", "--json")
        assert_no_secret(tmp_path, result.output)
        return [json.loads(result.stdout)[state] for state in ("done", "skipped", "failed")]

    server.behave(Fault(403, "second"))
    assert list(map(len, states("first", "second", token=1))) == [2, 0, 1]
    server.behave()
    assert list(map(len, states("second", "first", token=2))) == [1, 2, 0]
    assert np.array_equal(runs.read(tmp_path / "maps" / "second.tif"), polygon_run.codes)
    os.utime(server.folder / "stack.tif", (0, 0))
    assert list(map(len, states("first", token=3))) == [1, 1, 0]


def test_other_dates_may_be_remote(cli, server, tmp_path):
    item, address = (
        save(tmp_path / "items.json", item_of(server, query="?sig=SECRET")),
        f"{server.url}/stack.tif",
    )
    area = area_file(tmp_path / "area.gpkg", 200, 200, 60)
    result = cli.json(
        "info", item, "--with", f"{address}?sig=SECRET", "--fill-from", item, "--area", area, *ONE
    )
    assert list(result["mean"].values())[:6] == list(result["mean"].values())[6:]
    assert_no_secret(
        tmp_path,
        result,
        cli.json("change", item, address, "-o", tmp_path / "change.tif", "--area", area),
    )


def test_only_the_scene_reader_follows_an_items_addresses(cli, server, tmp_path):
    item = item_of(server)
    item["properties"] |= {
        "proj:epsg": 32617,
        "proj:shape": [443, 489],
        "proj:transform": [30, 0, 0, 0, -30, 0],
    }
    cli.error(
        "sample", save(tmp_path / "item.json", item), "-n", 50, "-o", tmp_path / "points.gpkg"
    )
    assert not server.requests


def test_an_item_can_be_sent_to_a_worker(server, tmp_path):
    (found,) = find_scenes([save(tmp_path / "item.json", of_planetary_computer(server, "sent"))])
    assert pickle.loads(pickle.dumps(found)) == found
    read, window = (
        pickle.loads(pickle.dumps(open_input(found.paths).read)),
        Window(200, 200, 210, 210),
    )
    assert np.array_equal(read(window).values, runs.stack_values()[:, 200:210, 200:210])


def test_two_items_of_one_day_are_a_series_of_one_date(server, tmp_path):
    item = item_of(server, query="?sig=SECRET")
    described = lc.info(save(tmp_path / "items.json", collection(item, item | {"id": "other"})))
    assert len(described.dates) == 1
    assert described.pixels["valid"] == runs.valid_pixels().sum()
    assert "SECRET" not in str(described.to_json())


def test_a_collection_trains(server, tmp_path):
    items = pystac.ItemCollection([item_of(server, "first"), item_of(server, "second")])
    config = {"search.iterations": 2, "score.enabled": False}
    model = lc.train(items, runs.POLYGONS, config=config, workers=1).model
    assert len(model.domain.scenes) == 2


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda item: collection(), "holds no STAC item"),
        (lambda item: item | {"assets": {}}, "has no asset for blue"),
        (lambda item: item | {"type": "Other"}, "is not a STAC item"),
        (lambda item: item | {"assets": {"red": {}}}, "asset red of the item raleigh"),
    ],
)
def test_a_document_that_is_not_one_scene_is_refused(server, tmp_path, change, says):
    with pytest.raises(InputError, match=says) as caught:
        lc.info(save(tmp_path / "item.json", change(item_of(server, query="?sig=SECRET"))))
    assert "SECRET" not in str(caught.value)
    assert not server.requests


def test_an_id_cannot_lead_out_of_the_folder(server, tmp_path):
    assert lc.info(save(tmp_path / "item.json", item_of(server, "../a/b"))).scene.name == "_._a_b"


def test_an_item_beside_its_files_needs_no_network(data, server, tmp_path):
    folder = shutil.copytree(
        data / "products" / LEVEL_1, tmp_path / "product", copy_function=shutil.copyfile
    )
    item = folder / f"{LEVEL_1}_stac.json"
    item.write_text(re.sub(r'(?<=")(https?|s3)://[^/]+', server.url, item.read_text()))
    assert lc.info(item).to_json() == lc.info(folder).to_json()
    assert not server.requests


def test_a_remote_level_1_item_is_calibrated_by_its_metadata(data, server, tmp_path):
    folder = data / "products" / LEVEL_1
    shutil.copytree(folder, server.folder / "level1")
    text = (folder / f"{LEVEL_1}_stac.json").read_text()
    (tmp_path / "item.json").write_text(
        re.sub(r'(?<=")(https?|s3)://[^"]+/', f"{server.url}/level1/", text)
    )
    assert lc.info(tmp_path / "item.json").to_json() == lc.info(folder).to_json()


@pytest.mark.parametrize(
    ("file", "sensor"),
    [
        ("pc_landsat-c2-l2.json", "OLI"),
        ("earthsearch_landsat-c2-l2.json", "OLI"),
        ("usgs_landsat7_sr.json", "ETM"),
    ],
)
def test_landsat_items_agree_with_their_product(data, server, tmp_path, file, sensor):
    product = data / "products" / LEVEL_2[sensor]
    shutil.copytree(product, server.folder / file)
    item = real_item(
        data, file, server, file, lambda name: re.sub(r"^L\w{36}_T1", product.name, name)
    )
    found, expected = lc.info(save(tmp_path / "item.json", item)), lc.info(product)
    assert (found.scene.metadata.units, found.scene.metadata.level, found.pixels) == (
        "reflectance",
        "L2",
        expected.pixels,
    )
    assert found.mean == pytest.approx(expected.mean)


@pytest.mark.parametrize(
    ("file", "changes", "added"),
    [
        ("pc_sentinel-2-l2a.json", {}, 1000),
        ("pc_sentinel-2-l2a.json", {"s2:processing_baseline": "03.00"}, 0),
        ("earthsearch_sentinel-2-l2a.json", {}, 0),
        ("earthsearch_sentinel-2-l2a.json", {"earthsearch:boa_offset_applied": False}, 0),
        ("earthsearch_sentinel-2-l2a.json", {"earthsearch:boa_offset_applied": False}, 1000),
    ],
)
def test_sentinel2_items_get_their_offset_once(data, server, tmp_path, file, changes, added):
    item = real_item(data, file, server, tmp_path.name)
    item["properties"] |= changes
    (folder := server.folder / tmp_path.name).mkdir()
    leaves = {"B02": 300, "B03": 600, "B04": 350, "B08": 4000, "B11": 1800, "B12": 800}
    leaves |= {"B05": 1100, "B06": 3000, "B07": 3800, "B8A": 4100}
    for name in {asset["href"].rpartition("/")[2] for asset in item["assets"].values()}:
        if code := re.search(f"({'|'.join(leaves)}|SCL)(_.0m)?.tif", name):
            metres = 10 if code[1] in ("B02", "B03", "B04", "B08") else 20
            values = np.full(
                (1, 400 // metres, 400 // metres), leaves.get(code[1], 4 - added) + added, np.uint16
            )
            values[0, 0, :5] = 9 if code[1] == "SCL" else values[0, 0, 0]
            grid = rasterio.Affine(metres, 0, 0, 0, -metres, 0)
            runs.write_like(folder / name, values, names=[""], transform=grid, nodata=None)
    info = lc.info(save(tmp_path / "item.json", item))
    names = (
        "blue",
        "green",
        "red",
        "nir",
        "swir1",
        "swir2",
        "rededge1",
        "rededge2",
        "rededge3",
        "nir08",
    )
    assert info.mean == pytest.approx(
        dict(zip(names, np.divide([*leaves.values()], 1e4), strict=True)), abs=1e-6
    )
    assert (info.scene.metadata.sensor, info.scene.metadata.level, info.scene.metadata.units) == (
        "MSI",
        "L2",
        "reflectance",
    )
    assert info.pixels["cloud"] == 5 * 4


@pytest.mark.parametrize(
    "name", ["S2A_33TWM_20230815_0_L2A", "S2B_33TWM_20230810_0_L2A", "S2B_33TWM_20230813_0_L2A"]
)
def test_an_offset_that_was_applied_is_not_applied_again(data, server, name):
    folder = data / "stac" / name
    with rasterio.open(folder / "B04.tif") as red, rasterio.open(folder / "SCL.tif") as classes:
        stored, plants = red.read(1)[:200, :200], classes.read(1)[:200, :200] == 4
    scene = open_input(folder / f"{name}.json")
    pixels = scene.read(Window(0, 0, 200, 200))
    assert pixels.valid[plants].mean() > 0.99
    np.testing.assert_allclose(
        pixels.values[2][pixels.valid], stored[pixels.valid] / 1e4, atol=1e-6
    )
    assert open_input(folder).metadata.date == scene.metadata.date
    assert not server.requests


def test_sidecars_are_fetched_for_a_file_with_no_crs_of_its_own(data, server):
    name = "S2A_33TWM_20230815_0_L2A"
    shutil.copytree(data / "stac" / name, server.folder / name)
    assert open_input(Address.parse(f"{server.url}/{name}/{name}.json")).grid.crs == "EPSG:32633"
