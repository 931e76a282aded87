import gc
import itertools
import json
import pickle
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from conversions import converted
from hypothesis import given
from hypothesis import strategies as st

from landcover.config.sections import SceneSettings
from landcover.core.grid import Window
from landcover.core.scene import REFLECTIVE_BANDS, Status
from landcover.core.stripes import MAX_GAP, find_gaps
from landcover.core.tiles import stream, tiles_of
from landcover.errors import InputError, ModelError
from landcover.io.scenes.discovery.scene_files import are_band_files, is_one_scene
from landcover.io.scenes.layers import open_layer
from landcover.io.scenes.opening import open_input
from landcover.io.scenes.reading import chunks
from landcover.io.scenes.sources import Source
from landcover.series.series import Series
from landcover.workflows.info import scene_info

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

OLI = "products/LC08_L2SP_098084_20210503_20210508_02_T1"
ETM_L2 = "products/LE07_L2SP_090084_20210331_20210426_02_T1"
ETM_L1 = "products/LE07_L1TP_107068_20220310_20220405_02_T1"
TM = "products/LT05_L1TP_090085_19970406_20161231_01_T1"
STRIPED = "products/LE71940552012363ASN01"


def whole(scene):
    return scene.read(scene.grid.window)


def assert_same(pixels, expected):
    np.testing.assert_array_equal(pixels.status, expected.status)
    np.testing.assert_array_equal(pixels.values, expected.values)


def with_bands(names):
    return SceneSettings(bands=names.split(","))


@pytest.fixture(scope="module")
def clean(raleigh):
    return open_input(raleigh / "stack.tif")


@pytest.fixture
def write(clean, tmp_path):
    def write(values, names=REFLECTIVE_BANDS, file="stack.tif", scale=1, mask=None, **profile):
        shape = dict(zip(("count", "height", "width"), values.shape, strict=True))
        with rasterio.open(
            tmp_path / file, "w", dtype=values.dtype, **clean.grid.profile | shape | profile
        ) as out:
            out.write(values)
            out.descriptions = names or [None] * len(values)
            out.scales = [scale] * len(values)
            if mask is not None:
                out.write_mask(mask)
        return tmp_path / file

    return write


@pytest.mark.parametrize(
    ("product", "pixel", "red", "valid", "without_quality"),
    [
        (OLI, (32, 30), 0.079015, 206, 2414),
        (ETM_L2, (30, 30), 0.050690, 1630, 2406),
        (ETM_L1, (10, 10), 0.034003, 194, 292),
        ("products/LE07_L1TP_104078_20130429_20161124_01_T1", (30, 30), 0.128884, 1853, 1909),
        (TM, (30, 30), 0.132726, 1449, 2357),
        (STRIPED, (137, 148), 0.087717, 63667, 63667),
        ("sites/para", (155, 143), 0.034091, 88970, 88970),
    ],
)
def test_products_give_the_usgs_formulas_in_every_form(
    data, product, pixel, red, valid, without_quality
):
    folder = data / product
    pixels = whole(open_input(folder))
    assert pixels.values[2][pixel] == pytest.approx(red, abs=1e-6)
    assert pixels.valid.sum() == valid
    assert (
        whole(open_input(folder, SceneSettings(mask_clouds=False))).valid.sum() == without_quality
    )
    for form in [
        *folder.glob("*_MTL.*"),
        *folder.parent.glob(f"{folder.name}.tar*"),
        folder / "*_B[1-7].*",
    ]:
        assert_same(whole(open_input(form)), pixels)
    assert is_one_scene(folder)


def test_level_2_factors_clouds_and_temperature(data):
    scene = open_input(data / OLI, SceneSettings(mask_clouds=False, bands=["thermal", "Red"]))
    assert scene.bands == ("red", "thermal")
    with rasterio.open(next((data / OLI).glob("*ST_B10.TIF"))) as file:
        kelvin = file.read(1)[40, 20] * 0.00341802 + 149
    assert whole(scene).values[:, 40, 20] == pytest.approx(
        [22191 * 2.75e-5 - 0.2, kelvin], rel=1e-6
    )
    with rasterio.open(next((data / OLI).glob("*QA_PIXEL.TIF"))) as file:
        cloud = file.read(1) & 8 > 0
    assert cloud.sum() == 1710
    assert not whole(open_input(data / OLI)).valid[cloud].any()


@pytest.mark.parametrize("ending", ["_B4.TIF", "_MTL.txt"])
def test_a_cut_file_is_named(data, tmp_path, ending):
    folder = shutil.copytree(data / "sites/para", tmp_path / "para", copy_function=shutil.copyfile)
    file = next(folder.glob(f"*{ending}"))
    content = file.read_bytes().rstrip(b"\0")
    file.write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=file.name):
        whole(open_input(folder))


@pytest.mark.parametrize("archive", [f"{ETM_L1}.tar", f"{TM}.tar.gz"])
def test_a_cut_archive_is_named(data, tmp_path, archive):
    cut = tmp_path / (data / archive).name
    cut.write_bytes((data / archive).read_bytes()[:150_000])
    with pytest.raises(InputError, match=f"{cut.name}.*unreadable"):
        open_input(cut)


def test_unpacked_files_go_with_the_scene_and_a_pickle_outlives_them(data, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    scene = open_input(data / f"{TM}.tar.gz")
    assert len(list(tmp_path.rglob("LT05*.*"))) == 8  # six bands, the quality band and the MTL
    pickled = pickle.dumps(scene)
    del scene
    gc.collect()
    assert not list(tmp_path.iterdir())
    assert_same(whole(pickle.loads(pickled)), whole(open_input(data / TM)))


@pytest.mark.parametrize(
    ("dtype", "fill", "tag"),
    [
        ("float32", np.nan, None),
        ("float64", -9.223372036854776e18, -9.223372036854776e18),
        ("float64", -1.7e308, -1.7e308),
        ("int16", -9999, None),
        ("uint16", 65535, 65535),
        ("uint8", 0, None),
    ],
)
def test_no_data_conventions(clean, write, dtype, fill, tag):
    pixels = whole(clean)
    values = np.where(pixels.valid, pixels.values.astype(float), fill).astype(dtype)
    assert_same(whole(open_input(write(values, nodata=tag))), pixels)


def test_mask_band_and_near_infrared_taken_for_alpha(clean, write):
    pixels = whole(clean)
    values = np.where(pixels.valid, pixels.values, 7).astype("uint8")
    assert_same(whole(open_input(write(values, mask=pixels.valid))), pixels)
    four = open_input(
        write(pixels.values[:4].astype("uint8"), None, "four.tif"), with_bands("blue,green,red,nir")
    )
    assert_same(whole(four), pixels._replace(values=pixels.values[:4]))


def test_band_files_mask_their_union(data, clean):
    folder = data / "sites/raleigh/bands"
    files = sorted(folder.iterdir(), reverse=True)
    for source in (folder, folder / "*.tif", files):
        assert_same(whole(open_input(source)), whole(clean))
    assert (~whole(clean).valid).sum() == 81535
    assert is_one_scene(folder) and are_band_files(list(map(Source, files)))
    assert not is_one_scene(data / "sites/raleigh") and not is_one_scene(data / "products")


@pytest.mark.parametrize(
    ("names", "file", "option", "order"),
    [
        ("swir2,swir1,nir,red,green,blue", "a.tif", None, [5, 4, 3, 2, 1, 0]),
        ("Band 3 (Red),GREEN,Blue,Near infrared,SWIR_1,swir22", "a.tif", None, [2, 1, 0, 3, 4, 5]),
        ("B1,B2,B3,B4,B5,B7", "a.tif", None, [0, 1, 2, 3, 4, 5]),
        ("SR_B1,SR_B2,SR_B3,SR_B4,SR_B5,SR_B6,SR_B7", "a.tif", None, [1, 2, 3, 4, 5, 6]),
        ("B1,B2,B3,B4,B5,B6,B7", "landsat7.tif", None, [0, 1, 2, 3, 4, 6]),
        ("B1,B2,B3,B4,B5,B6,B7", "LC08_clip.tif", None, [1, 2, 3, 4, 5, 6]),
        ("B1,B2,B3,B4,B5,B6,B7", "a.tif", None, None),
        ("B1,B2,B3,B4,B5,B6", "a.tif", None, None),
        (",,,", "a.tif", None, None),
        (",,,", "a.tif", "red,nir", None),
        (",,,", "a.tif", "elevation,nir,-,red", [3, 1, 0]),
        ("blue,green,red,nir", "a.tif", "nir,red", [2, 3]),
    ],
)
def test_band_names(write, names, file, option, order):
    names = names.split(",")
    path = write(np.arange(1, len(names) + 1, dtype="int16").reshape(-1, 1, 1), names, file)
    settings = with_bands(option) if option else None
    if order is None:
        with pytest.raises(InputError, match='bands="'):
            open_input(path, settings)
    else:
        assert (whole(open_input(path, settings)).values.ravel() - 1).tolist() == order


def shrink_cache(monkeypatch, size):
    monkeypatch.setattr(chunks, "_CACHE_BYTES", size)
    monkeypatch.setattr(chunks, "_cache", chunks._Cache())


def test_large_blocks_are_loaded_once_even_with_a_layer_read_in_between(write, monkeypatch):
    """The dates of a stack read one window in turn. Its four blocks take 6 MB."""
    values = np.random.default_rng(0).random((6, 512, 512), "float32")
    stack = open_input(write(values, tiled=True, blockxsize=256, blockysize=256))
    layer = open_layer(write(values[:1], None, "layer.tif", tiled=True), "rain")
    shrink_cache(monkeypatch, 500_000)
    bands_loaded = []
    load = chunks.ChunkedRaster._load

    def counted_load(raster, dataset, place):
        bands_loaded.append(len(raster.indexes))
        return load(raster, dataset, place)

    monkeypatch.setattr(chunks.ChunkedRaster, "_load", counted_load)
    for _ in range(3):
        stack.read(Window(200, 200, 300, 300))
        layer.read(Window(200, 200, 300, 300))
    assert bands_loaded == [6] * 4 + [1] * 4


@pytest.mark.parametrize("tiled", [False, True])
def test_threads_read_any_window_through_a_small_cache(clean, write, monkeypatch, tiled):
    shrink_cache(monkeypatch, 500_000)
    monkeypatch.setattr(chunks, "_MOST_CACHE_BYTES", 500_000)
    around = clean.grid.window.pad(120)
    values, status, _ = clean.read(around)
    scene = open_input(write(whole(clean).values, tiled=tiled, compress="lzw"))
    windows = tiles_of(around, 110)
    for window, pixels in zip(windows, stream(scene.read, windows, 3), strict=True):
        np.testing.assert_array_equal(pixels.values, values[:, *window.within(around)])
        np.testing.assert_array_equal(pixels.status, status[window.within(around)])


@pytest.mark.parametrize(("side", "bands"), [(1_000_000, 6), (10, 1001)])
def test_limits(tmp_path, side, bands):
    path = tmp_path / "big.vrt"
    layers = '<VRTRasterBand dataType="Byte"/>' * bands
    path.write_text(f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">{layers}</VRTDataset>')
    with pytest.raises(InputError, match="limit"):
        open_input(path)


def test_a_stack_needs_no_heavy_package(raleigh):
    code = (
        "import sys, pathlib, landcover.io.scenes.opening as s\n"
        "s.open_input(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    loaded = subprocess.check_output(
        [sys.executable, "-c", code, raleigh / "stack.tif"], text=True
    ).split()
    assert not {"geopandas", "pandas", "scipy"} & set(loaded)


def test_area_crops_and_masks_but_keeps_the_surroundings(clean, raleigh, tmp_path):
    corners = [clean.grid.transform * corner for corner in [(100, 50), (200.2, 50), (100, 150.2)]]
    triangle = gpd.GeoSeries([shapely.Polygon(corners)], crs=clean.grid.crs)
    triangle.to_crs(4326).to_file(tmp_path / "area.geojson")
    scene = pickle.loads(
        pickle.dumps(open_input(raleigh / "stack.tif", area=tmp_path / "area.geojson"))
    )
    crop = Window(50, 100, 150, 200)
    assert scene.grid == clean.grid[crop]
    assert_same(scene.read(scene.grid.window.pad(9)), clean.read(crop.pad(9)))
    assert scene_info(Series((scene,))).total == sum(range(101))
    triangle.translate(1e5).to_file(tmp_path / "away.gpkg")
    with pytest.raises(InputError, match="covers no pixel"):
        open_input(raleigh / "stack.tif", area=tmp_path / "away.gpkg")


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 1, 2]), st.integers(1, MAX_GAP + 2)),
        min_size=1,
        max_size=9,
    )
)
def test_gaps_are_short_enclosed_runs_of_fill(runs):
    column = [status for status, length in runs for _ in range(length)]
    merged = [list(run) for _, run in itertools.groupby(column)]
    short = [
        run[0] == Status.FILL and len(run) <= MAX_GAP and 0 < i < len(merged) - 1
        for i, run in enumerate(merged)
    ]
    expected = np.repeat(short, list(map(len, merged)))
    np.testing.assert_array_equal(find_gaps(np.array(column, np.uint8)[:, None])[:, 0], expected)


def test_survey_reports_stripes_and_means(data, clean, raleigh):
    scene = open_input(data / STRIPED)
    survey = scene_info(Series((scene,)))
    assert survey.striped and survey.pixels["fill"] == 17437
    assert "SLC-off" in repr(survey)
    figures = json.loads(json.dumps(scene_info(Series((clean,))).to_json()))
    with rasterio.open(raleigh / "stack.tif") as file:
        assert figures["mean"]["nir"] == pytest.approx(file.read(4, masked=True).mean())
    assert figures["valid_pixels"] == 135092 and not figures["striped"]


@pytest.fixture(scope="module")
def gewata(data):
    return (
        open_input(data / "sites/gewata/stack.tif")
        .read(Window(0, 0, 400, 400))
        .values.astype("int16")
    )


def test_other_units_are_refused_in_both_directions(clean, gewata, write):
    scales = [gewata, gewata / 1e4, (gewata / 0.275 + 7273).astype("uint16")]
    scenes = [
        clean,
        *(open_input(write(values, file=f"{i}.tif")) for i, values in enumerate(scales)),
    ]
    for trained, other in itertools.permutations(scenes, 2):
        with pytest.raises(ModelError, match="far outside"):
            converted(other, trained_on=trained)


def test_scale_tags_convert(gewata, write):
    plain, tagged = (
        open_input(write(gewata)),
        open_input(write(gewata, file="tagged.tif", scale=1e-4)),
    )
    assert tagged.metadata.units == "reflectance"
    np.testing.assert_allclose(whole(tagged).values, gewata / 1e4, rtol=1e-6)
    assert_same(whole(converted(tagged, trained_on=plain)), whole(plain))


@pytest.mark.parametrize(
    "spectrum", [(180, 220, 120, 60, 20, 10), (200, 350, 220, 3000, 1200, 450), (0,) * 6]
)
def test_water_forest_and_empty_tiles_are_accepted(gewata, write, spectrum):
    tile = open_input(write(np.tile(np.int16(spectrum)[:, None, None], (9, 9)), file="tile.tif"))
    assert converted(tile, trained_on=open_input(write(gewata))) == tile


def test_bands_level_pixel_size_and_sensor(data, clean, raleigh):
    two = open_input(raleigh / "stack.tif", with_bands("red,nir"))
    assert_same(whole(converted(clean, trained_on=two)), whole(two))
    level_2 = open_input(data / ETM_L2)
    finer = replace(clean.grid, transform=clean.grid.transform * Affine.scale(0.5))
    for trained, scene, cause in [
        (clean, two, "lacks blue"),
        (level_2, open_input(data / TM), "Level 1"),
        (replace(clean, grid=finer), clean, "pixel size"),
    ]:
        with pytest.raises(ModelError, match=cause):
            converted(scene, trained_on=trained)
    assert "OLI_TIRS" in converted(open_input(data / OLI), trained_on=level_2).notes[-1]
