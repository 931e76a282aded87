"""`--extra`: layers on a scene's grid, and the slope and illumination that elevation brings."""

import math
import os
import pickle
import re

import numpy as np
import pytest
import rasterio
import rioxarray
import runs
from affine import Affine
from batch_inputs import cut, quick_model

import landcover as lc
from landcover.errors import InputError, OutputError
from landcover.io.scenes.layers import open_extra
from landcover.io.scenes.opening import open_input


@pytest.fixture
def scene(tmp_path):
    return cut(runs.STACK, tmp_path / "scene.tif", (150, 250), (150, 270))


def write_layer(path, scene, values, pixel=1, **profile):
    """On the scene's corner, with pixels `pixel` times as large."""
    with rasterio.open(scene) as source:
        profile = {"crs": source.crs, "transform": source.transform * Affine.scale(pixel)} | profile
    height, width = values.shape
    with rasterio.open(path, "w", "GTiff", width, height, 1, dtype="float32", **profile) as target:
        target.write(values.astype("float32"), 1)
    return path


def rising_to_the_east(pixel=1):
    """By 1 in 2, on pixels of 28.5 m."""
    return np.tile((np.arange(120 // pixel) + 0.5) * pixel * 28.5 / 2, (100 // pixel, 1))


@pytest.mark.parametrize("pixel", [1, 2])
def test_elevation_brings_slope_and_illumination(scene, tmp_path, pixel):
    dem = write_layer(tmp_path / "dem.tif", scene, rising_to_the_east(pixel), pixel)
    opened = lc.open_scene(scene, extra={"DEM": dem})[6:, 3:-3, 3:-3]
    assert opened.band.to_numpy().tolist() == ["elevation", "slope", "illumination"]
    np.testing.assert_allclose(opened[0], rising_to_the_east()[3:-3, 3:-3], atol=1e-3)
    np.testing.assert_allclose(opened[1], math.degrees(math.atan(0.5)), atol=0.01)
    # At an equinox at 36° N, 26.25° before noon, the sun is up by cos 36° cos 26.25°, and east by
    # sin 26.25°.
    np.testing.assert_allclose(opened[2], (0.72558 - 0.5 * 0.44229) / math.hypot(1, 0.5), atol=1e-3)
    assert "at an equinox: 47° high, at an azimuth of 140°" in " ".join(
        lc.info(scene, extra={"dem": dem}).notes
    )


@pytest.mark.parametrize("form", ["file", "tiles", "array"])
@pytest.mark.parametrize(
    ("unit", "crs", "metres"),
    [
        ("ft", "EPSG:32617", 0.3048),
        ("Foot_US", "EPSG:32617", 1200 / 3937),
        ("cm", "EPSG:32617", 0.01),
        ("", "EPSG:32617+6360", 1200 / 3937),  # NAVD88 height in US survey feet
        ("", "EPSG:32617+5703", 1),  # and in metres
        ("m", "EPSG:32617+6360", 1),
    ],
)
def test_heights_are_converted_from_the_unit_that_is_stated(tmp_path, unit, crs, metres, form):
    scene = cut(runs.STACK, tmp_path / "scene.tif", (150, 250), (150, 270), crs="EPSG:32617")
    heights = rising_to_the_east() / metres
    heights[50, 50] = -9999
    (tmp_path / "tiles").mkdir()
    dem = write_layer(tmp_path / "tiles" / "a.tif", scene, heights, crs=crs)
    write_layer(tmp_path / "tiles" / "b.tif", scene, rising_to_the_east()[:10])  # in metres
    if unit:
        with rasterio.open(dem, "r+") as dataset:
            dataset.units = [unit]
    with rioxarray.open_rasterio(dem) as array:
        if not unit:
            array.attrs.pop("units")  # which GDAL took from the CRS
        given = {"file": dem, "tiles": dem.parent, "array": array}[form]
        opened = lc.open_scene(scene, extra={"dem": given})
    np.testing.assert_allclose(opened[6], rising_to_the_east(), atol=1e-3)
    np.testing.assert_allclose(opened[7], math.degrees(math.atan(0.5)), atol=0.1)
    assert ("converted to metres" in opened.notes) == (metres != 1)


@pytest.mark.parametrize("given", ["a.tif", "*.tif"])
def test_a_dem_that_a_run_opens_for_all_its_scenes_is_converted_once(scene, tmp_path, given):
    (tmp_path / "tiles").mkdir()
    for name, rows in (("a", 4), ("b", 2)):
        feet = np.full((rows, 4), 1000)
        write_layer(tmp_path / "tiles" / f"{name}.tif", scene, feet, crs="EPSG:32617+8228")
    dem = open_extra("dem", open_extra("dem", tmp_path / "tiles" / given))
    np.testing.assert_allclose(dem.read(dem.grid.window).values, 304.8, rtol=1e-6)


def test_slope_is_by_the_metre_in_a_scene_in_degrees(tmp_path):
    placed = {"crs": "EPSG:4326", "transform": Affine(0.001, 0, 10, 0, -0.001, 60.05)}
    scene = cut(runs.STACK, tmp_path / "scene.tif", (150, 250), (150, 270), **placed)
    dem = write_layer(
        tmp_path / "dem.tif", scene, np.tile(np.arange(120) * 55.6, (100, 1))
    )  # a pixel's width at 60° N
    np.testing.assert_allclose(
        lc.open_scene(scene, extra={"elevation": dem}).sel(band="slope"), 45, atol=0.1
    )


def test_voids_leave_no_holes_and_small_ones_follow_their_sides(scene, tmp_path):
    heights = rising_to_the_east()
    heights[40:45, 20:25], heights[:, 70:] = -32768, np.nan
    opened = lc.open_scene(
        scene, extra={"elevation": write_layer(tmp_path / "dem.tif", scene, heights)}
    )
    assert np.isfinite(pickle.loads(pickle.dumps(opened))).all()
    np.testing.assert_allclose(
        opened[6, 40:45, 20:25], rising_to_the_east()[40:45, 20:25], atol=0.01
    )
    np.testing.assert_allclose(opened[7, :, :90], math.degrees(math.atan(0.5)), atol=0.01)


def test_an_array_is_a_layer_like_its_file(scene, tmp_path):
    rain = write_layer(tmp_path / "rain.tif", scene, rising_to_the_east())
    with rioxarray.open_rasterio(rain) as array:
        np.testing.assert_array_equal(
            *(lc.open_scene(scene, extra={"rain": one}) for one in (rain, array))
        )


def test_mistakes_are_named(cli, scene, tmp_path):
    dem = write_layer(tmp_path / "dem.tif", scene, rising_to_the_east())
    far = write_layer(
        tmp_path / "far.tif", scene, rising_to_the_east(), transform=Affine(30, 0, 0, 0, -30, 0)
    )
    assert "is not NAME=FILE" in cli.error("info", scene, "--extra", dem)
    assert "Two layers are called" in cli.error(
        "info", scene, "--extra", f"a={dem}", "--extra", f"a={dem}"
    )
    assert "cannot name a layer. In --extra" in cli.error("info", scene, "--extra", f"red={dem}")
    assert "second band called slope" in cli.error(
        "info", scene, "--extra", f"slope={dem}", "--extra", f"dem={dem}"
    )
    assert "far.tif has no value on" in cli.error("info", scene, "--extra", f"elevation={far}")
    with pytest.raises(InputError, match="has 6 bands"):
        lc.info(scene, extra={"rain": scene})
    with pytest.raises(OutputError, match="is an input"):
        lc.segment(scene, dem, extra={"elevation": dem}, overwrite=True)


def test_batch_spares_a_layer_and_notices_when_it_changes(raleigh, scene, tmp_path):
    model, dem = (
        quick_model(raleigh, "id"),
        write_layer(tmp_path / "dem.tif", scene, rising_to_the_east()),
    )

    def state(**options):
        result = lc.classify_many(
            scene, model, tmp_path / "maps", extra={"elevation": dem}, workers=1, **options
        )
        return result.outcomes[str(scene)].state

    assert [state(), state()] == ["done", "skipped"]
    os.utime(write_layer(dem, scene, rising_to_the_east() + 1))
    assert state() == "done"
    with pytest.raises(OutputError, match="is an input"):
        state(mosaic=dem, overwrite=True)


def test_the_sun_is_the_metadatas_and_a_prepared_stack_keeps_it(data, tmp_path):
    product = data / "products" / "LC08_L2SP_098084_20210503_20210508_02_T1"
    stated = dict(re.findall(r"SUN_(\w+) = (\S+)", next(product.glob("*MTL.txt")).read_text()))
    sun = float(stated["ELEVATION"]), float(stated["AZIMUTH"])
    stack = lc.prepare(product, tmp_path).stack
    assert open_input(product).metadata.sun == open_input(stack).metadata.sun == sun
    with rasterio.open(stack) as source:
        flat = write_layer(tmp_path / "flat.tif", stack, np.zeros(source.shape))
    lit = lc.open_scene(stack, extra={"elevation": flat}).sel(band="illumination").to_numpy()
    np.testing.assert_allclose(lit[np.isfinite(lit)], math.sin(math.radians(sun[0])), rtol=1e-6)
    sentinel = open_input(next((data / "sentinel2").glob("S2B_MSIL2A_20210122*.SAFE")))
    assert sentinel.metadata.sun == pytest.approx((90 - 32.37123, 64.94952))


def test_a_layer_that_covers_half_is_reported_and_never_written_as_measured(scene, tmp_path):
    heights = rising_to_the_east()[:, :60]
    extra = {"elevation": write_layer(tmp_path / "dem.tif", scene, heights)}
    info = lc.info(scene, extra=extra)
    assert "The layer elevation lacks 50.0% of the valid pixels" in " ".join(info.notes)
    assert info.mean["elevation"] == pytest.approx(heights.mean())

    prepared = lc.prepare(scene, tmp_path / "out", extra=extra)
    with rasterio.open(prepared.stack) as stack:
        values = stack.read()
    assert np.isfinite(values[:6]).all() and np.isnan(values[6:, :, 60:]).all()
    np.testing.assert_allclose(values[6, :, :60], heights)
    # Read back, the stack has no hole there.
    np.testing.assert_array_equal(lc.open_scene(prepared.stack), lc.open_scene(scene, extra=extra))


@pytest.mark.parametrize("pattern", ["", "*.tif"])
@pytest.mark.parametrize("pixel", [1, 2])
def test_tiles_are_one_layer_with_no_seam(scene, tmp_path, pattern, pixel):
    heights = np.random.default_rng(0).uniform(100, 200, (100 // pixel, 120 // pixel))
    whole = write_layer(tmp_path / "dem.tif", scene, heights, pixel)
    (tmp_path / "tiles").mkdir()
    # The northern tiles share a row with the southern one, as SRTM's do.
    tiles = {
        "a": (20, 0, heights[20:]),
        "b": (0, 0, heights[:21, :30]),
        "c": (0, 30, heights[:21, 30:]),
    }
    with rasterio.open(whole) as dem:
        for name, (top, left, values) in tiles.items():
            transform = dem.transform * Affine.translation(left, top)
            write_layer(tmp_path / "tiles" / f"{name}.tif", scene, values, transform=transform)
    np.testing.assert_allclose(
        lc.open_scene(scene, extra={"elevation": tmp_path / "tiles" / pattern}),
        lc.open_scene(scene, extra={"elevation": whole}),
        atol=1e-3,
    )


def test_tiles_may_differ_in_pixel_size_but_not_lie_on_each_other(scene, tmp_path):
    (tmp_path / "tiles").mkdir()
    fine = write_layer(tmp_path / "tiles" / "a.tif", scene, rising_to_the_east()[:50])
    write_layer(tmp_path / "tiles" / "b.tif", scene, rising_to_the_east(2), pixel=2)
    elevation = lc.open_scene(scene, extra={"dem": tmp_path / "tiles"}).sel(band="elevation")
    np.testing.assert_allclose(elevation[:, 1:-1], rising_to_the_east()[:, 1:-1], atol=1e-3)
    write_layer(fine.with_name("a_num.tif"), scene, np.ones((50, 120)))
    with pytest.raises(InputError, match="cover the same area"):
        lc.info(scene, extra={"dem": tmp_path / "tiles"})
