"""What discovery may infer: only what nothing states, from clear evidence, once for a run."""

import json
import pickle
import re
import zipfile

import numpy as np
import pytest
import rasterio
import runs
import xarray as xr
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from loopback import serving

import landcover as lc
from landcover.api.call import Call
from landcover.config.sections import SceneSettings
from landcover.core.grid import Grid, Window
from landcover.core.scene import REFLECTIVE_BANDS, Metadata, Pixels, Scene, Status
from landcover.errors import InputError
from landcover.io.scenes.discovery.describing import discover
from landcover.io.scenes.discovery.finding import find_scenes
from landcover.io.scenes.opening import open_input
from landcover.io.scenes.reading.scenes import open_scene

CODES = ["B02", "B03", "B04", "B08"]
# Reflectance times 10,000 in blue, green, red and near infrared.
FOREST = np.array([300, 500, 350, 3000])
DESERT = np.array([1500, 2400, 3500, 4200])
CLOUD = np.array([6000, 6000, 6100, 6500])
HAZY_FOREST = np.array([1300, 1400, 1250, 3600])
TRANSFORM = Affine(10, 0, 500_000, 0, -10, 5_000_000)
QUICK = {"search.iterations": 1, "score.enabled": False, "svm.folds": 2}


def cover(spectrum, side=40):
    return np.tile(np.asarray(spectrum)[:, None, None], (1, side, side))


def write(path, values, labels=CODES, dtype="uint16", column=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = np.shape(values)
    options = {
        "crs": "EPSG:32633",
        "transform": TRANSFORM * Affine.translation(column, 0),
    } | options
    with rasterio.open(
        path, "w", width=width, height=height, count=count, dtype=dtype, **options
    ) as out:
        out.write(np.asarray(values, dtype))
        if labels:
            out.descriptions = labels
    return path


def whole(scene):
    return scene.read(scene.grid.window)


def last_pixel(scene):
    return pytest.approx(whole(scene).values[:, -1, -1], abs=2e-5)


def test_descriptions_are_plain_and_open_without_their_files(tmp_path):
    path = write(tmp_path / "a.tif", cover(FOREST + 1000))
    (description,) = pickle.loads(pickle.dumps(discover([tmp_path])))
    assert list(description.bands) == ["blue", "green", "red", "nir"]
    assert description.metadata.offset == (-0.1,) * 4
    path.rename(tmp_path / "away")
    scene = open_scene(description)
    (tmp_path / "away").rename(path)
    assert last_pixel(scene) == FOREST / 1e4


@given(
    st.lists(st.integers(0, 65535), min_size=1, max_size=50),
    st.sampled_from([(1e-4, 0), (1e-4, -0.1), (2.75e-5, -0.2), (0.00341802, 149), (0.002, 0)]),
)
def test_stored_numbers_are_recovered_exactly(numbers, coding):
    scale, offset = coding
    stored = np.float32(numbers).reshape(1, 1, -1)
    pixels = Pixels(
        stored * np.float32(scale) + np.float32(offset), np.zeros(stored.shape[1:], "uint8")
    )
    grid = Grid(1, len(numbers), TRANSFORM, None)
    scene = Scene(
        "a", grid, ("red",), lambda window: pixels, Metadata(scale=(scale,), offset=(offset,))
    )
    np.testing.assert_array_equal(whole(scene.unscaled()).values, stored)


@pytest.mark.parametrize("name", ["tile", "S2A_MSIL2A_20230815T100031_N0509_R122"])
@pytest.mark.parametrize("added", [0, 1000])
def test_the_tiles_of_an_image_share_one_offset(tmp_path, name, added):
    covers = [DESERT, FOREST, CLOUD, HAZY_FOREST]
    for number, spectrum in enumerate(covers):
        write(tmp_path / f"{name}_{number}.tif", cover(spectrum + added), column=40 * number)
    files = sorted(tmp_path.iterdir())
    for order in (files, files[::-1]):
        scenes = sorted(map(open_scene, discover(order)), key=lambda scene: scene.name)
        for scene, spectrum in zip(scenes, covers, strict=True):
            assert last_pixel(scene) == spectrum / 1e4
            assert scene.metadata.units == "reflectance"
        assert len({scene.notes for scene in scenes}) == 1


@pytest.mark.parametrize(
    ("pattern", "column"),
    [
        ("{era}/{tile}.tif", 0),
        ("{day}_{tile}.tif", 0),
        ("{day}_{tile}.tif", 80),
        ("{era}{tile}.tif", 900),
    ],
    ids=["folders", "dates", "dates side by side", "far apart"],
)
def test_another_image_in_the_run_keeps_its_own_offset(tmp_path, pattern, column):
    for era, day, added, start in (
        ("old", "2020-07-01", 0, 0),
        ("new", "2023-07-01", 1000, column),
    ):
        for tile, spectrum in enumerate([FOREST, DESERT]):
            path = tmp_path / pattern.format(era=era, day=day, tile=tile)
            write(path, cover(spectrum + added), column=start + 40 * tile)
    descriptions = discover(sorted(tmp_path.rglob("*.tif")))
    assert len(descriptions) == 4
    for description in descriptions:
        expected = FOREST if description.name.endswith("0") else DESERT
        assert last_pixel(open_scene(description)) == expected / 1e4


def test_the_clear_dates_of_a_series_speak_for_the_hazy_ones(data, tmp_path):
    """All 118 dates are without the offset, and many are wholly under cloud or haze."""
    for path in sorted((data / "sites/flanders_2018_s2/dates").glob("*.tif")):
        with rasterio.open(path) as file:
            write(tmp_path / path.name, file.read([1, 2, 3, 4]))
    write(tmp_path / "2023-07-01.tif", cover(FOREST + 1000))
    offsets = {found.name: found.metadata.offset[0] for found in discover([tmp_path])}
    assert offsets.pop("2023-07-01") == -0.1
    assert list(offsets.values()) == [0] * 118


def test_where_nothing_shows_the_offset_no_reflectance_is_claimed_until_the_user_says(tmp_path):
    path = write(tmp_path / "a.tif", cover(DESERT + 1000))
    scene = open_input(path)
    assert scene.metadata.units is None
    assert "scene.sentinel2_offset" in scene.notes[0]
    (told,) = discover([path], SceneSettings(sentinel2_offset=True))
    assert told.metadata.units == "reflectance" and told.inferred
    assert last_pixel(open_scene(told)) == DESERT / 1e4


def test_arrays_of_one_run_share_one_offset():
    image = np.concatenate([cover(FOREST), cover(DESERT)], axis=2) + 1000
    coords = {"band": CODES, "y": -10.0 * np.arange(40), "x": 10.0 * np.arange(80)}
    array = xr.DataArray(image, coords)
    _, east = Call({}).scenes([array[:, :, :40], array[:, :, 40:]])
    assert last_pixel(east) == DESERT / 1e4


@pytest.mark.parametrize("added", [0, 1000])
def test_every_tile_of_red_clover_has_the_values_of_the_whole(data, tmp_path, added):
    site = data / "sites/red_clover/2021-07-08.tif"
    expected = whole(open_input(site))
    with rasterio.open(site) as file:
        numbers = np.where(expected.valid, file.read() + added, 0)
        for rows in np.array_split(np.arange(file.height), 5):
            for cols in np.array_split(np.arange(file.width), 5):
                transform = file.transform * Affine.translation(cols[0], rows[0])
                path = tmp_path / f"{rows[0]}_{cols[0]}.tif"
                part = numbers[:, rows][:, :, cols]
                write(path, part, file.descriptions, crs=file.crs, transform=transform)
    descriptions = discover([tmp_path])
    assert len(descriptions) == 25
    for description in descriptions:
        top, left = map(int, description.name.split("_"))
        values = whole(open_scene(description)).values
        part = expected.values[:, top : top + values.shape[1], left : left + values.shape[2]]
        np.testing.assert_allclose(values, part, atol=1e-6)


def earth_search_item(folder, hrefs, name="S2A_33TWM_20230815_0_L2A"):
    coding = [{"scale": 0.0001, "offset": -0.1, "nodata": 0}]
    item = {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "collection": "sentinel-2-l2a",
        "geometry": None,
        "properties": {
            "datetime": "2023-08-15T10:00:00Z",
            "s2:processing_baseline": "05.09",
            "earthsearch:boa_offset_applied": False,
        },
        "assets": {
            role: {"href": href, "raster:bands": coding}
            for role, href in zip(REFLECTIVE_BANDS, hrefs, strict=False)
        },
    }
    (folder / "item.json").write_text(json.dumps(item))
    return folder / "item.json"


def write_bands(folder, values):
    for code, band in zip(CODES, values, strict=True):
        write(folder / f"{code}.tif", [band], None)


@pytest.mark.parametrize("bright", [CLOUD, DESERT])
@pytest.mark.parametrize("added", [0, 1000])
def test_an_earth_search_item_is_judged_by_its_clear_ground(tmp_path, bright, added):
    values = cover(bright, 800)
    values[:, -60:, -60:] = cover(FOREST, 60)  # in no window of the first sample
    write_bands(tmp_path, values + added)
    scene = open_input(earth_search_item(tmp_path, [f"{code}.tif" for code in CODES]))
    assert scene.metadata.units == "reflectance" and last_pixel(scene) == FOREST / 1e4


def test_an_earth_search_item_of_desert_alone_is_not_darkened(tmp_path):
    write_bands(tmp_path, cover(DESERT))
    scene = open_input(earth_search_item(tmp_path, [f"{code}.tif" for code in CODES]))
    assert last_pixel(scene) == DESERT / 1e4 and "scene.sentinel2_offset" in scene.notes[0]


def test_a_file_stands_in_for_an_asset_only_if_it_is_plainly_that_items(tmp_path):
    write_bands(tmp_path / "served", cover(FOREST))
    write(tmp_path / "B04.tif", cover([700]), None)
    with serving(tmp_path / "served") as server:
        item = earth_search_item(tmp_path, [f"{server.url}/{code}.tif" for code in CODES])
        assert last_pixel(open_input(item)) == FOREST / 1e4
        write(tmp_path / "S2A_33TWM_20230815_0_L2A" / "B04.tif", cover([700]), None)
        assert last_pixel(open_input(item)) == [0.03, 0.05, 0.07, 0.3]


def test_widely_negative_reflectance_is_named(tmp_path):
    values = runs.stack_values().astype("float32") / 1000
    values[:, ~runs.valid_pixels()] = np.nan
    right = runs.write_like(tmp_path / "right.tif", values, nodata=None)
    low = runs.write_like(tmp_path / "low.tif", values - np.float32(0.1), nodata=None)
    assert not lc.info(right).warnings
    assert "negative reflectance" in lc.info(low).warnings[0]
    trained = lc.train(low, runs.POLYGONS, config=QUICK, workers=1)
    assert any("negative reflectance" in warning for warning in trained.warnings)


@pytest.mark.parametrize(
    ("dtype", "full"), [("uint16", 65535), ("float32", 1)], ids=["16 bits", "32 bits"]
)
def test_copernicus_browser_files_with_their_data_mask(tmp_path, dtype, full):
    inside = np.ones((40, 40))
    inside[:10] = 0
    prefix = "2023-08-15-00_00_2023-08-15-23_59_Sentinel-2_L2A"
    folder = tmp_path / "Browser_images"
    for code, band in zip(CODES, cover(FOREST) / 1e4, strict=True):
        write(folder / f"{prefix}_{code}_(Raw).tiff", [band * full, inside * full], None, dtype)
    write(folder / f"{prefix}_True_color.tiff", cover([1, 2, 3, 255]), None, "uint8")
    with zipfile.ZipFile(tmp_path / "images.zip", "w") as archive:
        for path in folder.iterdir():
            archive.write(path, path.name)
    for form in (folder, folder / "*", tmp_path / "images.zip"):
        (description,) = discover([form])
        scene = open_scene(description)
        assert last_pixel(scene) == FOREST / 1e4
        np.testing.assert_array_equal(whole(scene).valid, inside == 1)


def test_numbers_too_large_for_their_mission_are_not_called_reflectance(tmp_path):
    scene = open_input(write(tmp_path / "a.tif", cover(FOREST * 6.5535)))
    assert scene.metadata.units is None and last_pixel(scene) == np.floor(FOREST * 6.5535)


def test_a_data_mask_in_a_stack_masks(tmp_path):
    values = cover([*FOREST, 1])
    values[4, :10] = 0
    scene = open_input(write(tmp_path / "a.tif", values, [*CODES, "dataMask"]))
    assert whole(scene).valid.sum() == 30 * 40


def test_a_snap_product_is_read_among_its_angles_and_flags(tmp_path):
    folder = tmp_path / "S2A_MSIL2A_20230815T100031_N0509_R122_T33TWM_resampled.data"
    classes = np.full((1, 40, 40), 4)
    classes[0, :10] = 9
    write(folder / "quality_scene_classification.img", classes, None, "uint8", driver="ENVI")
    for code, band in zip(["B2", "B3", "B4", "B8"], cover(FOREST + 1000), strict=True):
        write(folder / f"{code}.img", [band], [code], driver="ENVI")
        for layer in (f"view_zenith_{code}", f"B_msi_lost_{code}", f"saturated_{code}"):
            write(folder / f"{layer}.img", cover([7]), [layer], "uint8", driver="ENVI")
    write(folder / "view_zenith_B11.img", cover([7]), None, "uint8", driver="ENVI")
    folder.with_suffix(".dim").write_text("<Dimap_Document/>")
    for form in (folder, folder.with_suffix(".dim"), tmp_path):
        (found,) = find_scenes([form])
        scene = open_input(found.paths)
        assert last_pixel(scene) == FOREST / 1e4
        assert (whole(scene).status == Status.CLOUD).sum() == 400


@pytest.mark.parametrize(
    ("labels", "positions"),
    [
        ("coastal_blue,blue,green_i,green,yellow,red,rededge,nir", [1, 3, 5, 7, 6]),
        ("Coastal Blue,Blue,Green I,Green II,Yellow,Red,Red Edge,NIR", [1, 3, 5, 7, 6]),
        ("Coastal,Blue,Green,Yellow,Red,Red Edge,Near-IR1,Near-IR2", [1, 2, 4, 6, 5, 7]),
        ("R,G,B,NIR", [2, 1, 0, 3]),
        ("B,G,R,N,S1,S2", [0, 1, 2, 3, 4, 5]),
        ("Blue,Green,Red,Near Infra-Red,Mid-IR 1,Mid-IR 2", [0, 1, 2, 3, 4, 5]),
        ("pan,blue,green,red,nir,swir_2200,swir_1610", [1, 2, 3, 4, 6, 5]),
    ],
)
def test_common_spellings_of_band_names(tmp_path, labels, positions):
    labels = labels.split(",")
    path = write(tmp_path / "a.tif", cover(np.arange(len(labels)) + 1), labels, "uint8")
    assert last_pixel(open_input(path)) == np.add(positions, 1)


@pytest.mark.parametrize(
    ("labels", "advice"),
    [
        ("yellow,green,red,infrared,ndvi", "-,green,red,?,-"),
        ("nir,red,green,swir", "nir,red,green,?"),
        ("blue,red,red,nir", "blue,?,?,nir"),
        ("rot,grün,blau", "?,?,?"),
    ],
)
def test_advice_on_bands_says_only_what_the_file_does(tmp_path, labels, advice):
    labels = labels.split(",")
    path = write(tmp_path / "a.tif", cover(np.arange(len(labels)) + 1), labels)
    with pytest.raises(InputError, match=re.escape(f'bands="{advice}"')):
        open_input(path)
    with pytest.raises(InputError, match="does not say what the band is"):
        open_input(path, SceneSettings(bands=advice.split(",")))


@pytest.mark.parametrize("leg", [20, 51])
@pytest.mark.parametrize(("dtype", "fill"), [("uint8", 255), ("int16", 9999)])
def test_a_small_corner_of_one_value_is_fill(tmp_path, leg, dtype, fill):
    values = np.tile(runs.stack_values()[:, 60:380, 70:420], (1, 4, 4)).astype(dtype)
    corner = np.indices(values.shape[1:]).sum(axis=0)[::-1] < leg  # 210 or 1,326 pixels
    values[:, corner] = fill
    scene = open_input(write(tmp_path / "a.tif", values, REFLECTIVE_BANDS, dtype))
    np.testing.assert_array_equal(whole(scene).valid, ~corner)


def test_zero_is_a_value_in_one_band_that_has_another_no_data_value(tmp_path):
    values = cover([0])
    values[0, :10] = 255
    scene = open_input(write(tmp_path / "a.tif", values, ["nir"], "uint8", nodata=255))
    assert whole(scene).valid.sum() == 30 * 40


def test_an_fmask_that_shows_no_coding_leaves_no_cloud_or_shadow(tmp_path):
    values = cover([*FOREST, 1])
    values[4, :3] = [[2], [3], [4]]
    scene = open_input(write(tmp_path / "a.tif", values, [*REFLECTIVE_BANDS[:4], "fmask"]))
    assert whole(scene).valid.sum() == 37 * 40 and "oa_fmask" in scene.notes[0]


@pytest.mark.parametrize("shift", [0, 0.5], ids=["corners", "centres"])
def test_an_array_has_the_grid_and_the_date_that_it_states(shift):
    steps = np.arange(40) + shift
    coords = {
        "time": [np.datetime64("2023-08-15T10:00", "ns")],
        "band": CODES,
        "y": TRANSFORM.f - 10 * steps,
        "x": TRANSFORM.c + 10 * steps,
    }
    attrs = {"crs": "epsg:32633", "transform": TRANSFORM}
    cube = xr.DataArray(cover(DESERT + 1000.0)[None], coords, attrs=attrs)
    cube = cube.assign_coords({"s2:processing_baseline": "05.09"})
    scene = lc.info(cube).scene
    assert scene.grid.transform == TRANSFORM and scene.metadata.date == "2023-08-15"
    assert last_pixel(scene) == DESERT / 1e4
    part = cube.isel(x=slice(3, 20), y=slice(5, 30)).sortby("y")
    assert lc.info(part).scene.grid == scene.grid[Window(5, 3, 30, 20)]
    assert lc.open_scene(cube).rio.transform() == TRANSFORM
