"""Items as particular services write them, with their files on the test's own server."""

import json

import numpy as np
import pytest
import runs
from loopback import serving

import landcover as lc
from landcover.errors import InputError

LEAVES = {"blue": 300, "green": 600, "red": 350, "nir": 4000, "swir1": 1800, "swir2": 800}
REFLECTANCE = pytest.approx({name: number / 1e4 for name, number in LEAVES.items()}, abs=1e-6)
UUID = "2aa69fcf-aa55-4747-9d95-3652f9fe79b0"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served")) as server:
        yield server


@pytest.fixture(autouse=True)
def server(running):
    running.behave()
    return running


def serve_band(server, name, number, corner=None, dtype="int16"):
    """Serve a band of 20 × 20 pixels, of which the first five may differ, and give its asset."""
    values = np.full((1, 20, 20), number, dtype)
    if corner is not None:
        values[0, 0, :5] = corner
    runs.write_like(server.folder / name, values, names=[""], nodata=None)
    return {"href": f"{server.url}/{name}", "type": "image/tiff; application=geotiff"}


def save_item(folder, assets, name=UUID, collection=None, **properties):
    item = {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "collection": collection,
        "geometry": None,
        "properties": {"datetime": "2020-05-25T23:35:47Z", **properties},
        "assets": assets,
    }
    (folder / "item.json").write_text(json.dumps(item))
    return folder / "item.json"


@pytest.mark.parametrize("order", [list, reversed])
def test_hls_is_read_over_https_and_not_from_its_bucket(server, tmp_path, order):
    granule = "HLS.L30.T17SPV.2020146T155500.v2.0"
    assets = {}
    for code, number in enumerate(LEAVES.values(), start=2):
        assets[f"B0{code}"] = serve_band(server, f"{granule}.B0{code}.tif", number)
    assets["Fmask"] = serve_band(server, f"{granule}.Fmask.tif", 64, corner=66, dtype="uint8")
    for key in list(assets):
        assets[f"s3_{key}"] = {"href": f"s3://lp-prod-protected/{granule}.{key}.tif"}
    info = lc.info(save_item(tmp_path, dict(order(assets.items())), granule))
    assert info.mean == REFLECTANCE
    assert info.pixels["cloud"] == 5
    assert not [request for request in server.requests if "protected" in request.path]


@pytest.mark.parametrize(
    ("collection", "keys", "properties", "sensor"),
    [
        (None, "nir swir_1 swir_2", {"platform": "landsat-8"}, "OLI_TIRS"),
        ("ga_ls7e_ard_3", "nir swir_1 swir_2", {}, "ETM"),
        ("ga_s2am_ard_3", "nir_1 swir_2 swir_3", {"s2:processing_baseline": "05.00"}, "MSI"),
    ],
)
def test_digital_earth_australia(server, tmp_path, collection, keys, properties, sensor):
    assets = {"nbar_red": serve_band(server, "uncorrected.tif", 9000)}
    for key, number in zip(f"blue green red {keys}".split(), LEAVES.values(), strict=True):
        assets[f"nbart_{key}"] = serve_band(server, f"{sensor}_{key}.tif", number)
    # Its Fmask has 1 for clear ground and 2 for cloud.
    assets["oa_fmask"] = serve_band(server, "fmask.tif", 1, corner=2, dtype="uint8")
    info = lc.info(save_item(tmp_path, assets, collection=collection, **properties))
    assert info.mean == REFLECTANCE
    assert (info.scene.metadata.sensor, info.scene.metadata.level, info.pixels["cloud"]) == (
        sensor,
        "L2",
        5,
    )


def sentinel2_assets(server):
    codes = ("B02", "B03", "B04", "B08", "B11", "B12")
    return {
        code: serve_band(server, f"{code}.tif", number, dtype="uint16")
        for code, number in zip(codes, LEAVES.values(), strict=True)
    }


def test_an_item_with_no_platform_is_known_by_its_collection(server, tmp_path):
    stated = {"earthsearch:boa_offset_applied": True, "s2:processing_baseline": "05.00"}
    info = lc.info(save_item(tmp_path, sentinel2_assets(server), collection="s2_l2a", **stated))
    assert info.scene.metadata.sensor == "MSI"
    assert info.mean == REFLECTANCE


MALFORMED = [{}, None, {"href": None}, {"href": "a.tif", "raster:bands": [{"scale": "none"}]}]


@pytest.mark.parametrize("asset", [*MALFORMED, {"href": "a.tif", "eo:bands": ["aot"]}])
@pytest.mark.parametrize("key", ["AOT", "B01"])
def test_a_malformed_asset_that_is_not_used_is_passed_over(server, tmp_path, key, asset):
    assets = sentinel2_assets(server) | {key: asset}
    stated = {"platform": "sentinel-2a", "s2:processing_baseline": "03.00"}
    assert lc.info(save_item(tmp_path, assets, **stated)).mean == REFLECTANCE


@pytest.mark.parametrize("asset", MALFORMED)
@pytest.mark.parametrize("key", ["B11", "SCL"])
def test_a_malformed_band_or_cloud_mask_is_refused(server, tmp_path, key, asset):
    assets = sentinel2_assets(server) | {key: asset}
    with pytest.raises(InputError, match=f"asset {key} .* is malformed"):
        lc.info(save_item(tmp_path, assets, platform="sentinel-2a"))
