"""`--fill-from`. Raleigh's second date is simulated; the errors are measured on real pairs."""

import pickle

import geopandas
import numpy as np
import pytest
import rasterio
import runs
import shapely
from affine import Affine
from batch_inputs import cut, cut_up
from rasterio.fill import fillnodata

import landcover as lc
from landcover.api.call import Call, SceneOptions
from landcover.batch.folder import Folder
from landcover.core.grid import Window
from landcover.core.scene import Status
from landcover.mapping.mosaic import _CLOUD_STEPS

ROWS, COLS = np.indices((200, 240))
STRIPES, CLOUD = (ROWS + COLS // 7) % 32 < 7, np.hypot(ROWS - 100, COLS - 130) < 45


class Site:
    """A part of Raleigh with no gaps, the same with stripes, and a brighter, noisy second date."""

    def __init__(self, folder):
        self.folder, self.whole = (
            folder,
            cut(runs.STACK, folder / "whole.tif", (120, 320), (120, 360)),
        )
        self.truth = runs.stack_values(self.whole)
        self.striped = self.write("striped", self.truth * ~STRIPES)
        noise = np.random.default_rng(0).normal(0, 60, self.truth.shape)
        self.later_values = (500 + 30.0 * self.truth + noise).astype(np.int16)
        self.later = self.write("later", self.later_values)
        self.cloud = self.mask("cloud", CLOUD)
        with rasterio.open(self.whole) as file:
            self.transform, self.crs = file.transform, file.crs

    def write(self, name, values, **changes):
        return runs.write_like(self.folder / f"{name}.tif", values, self.whole, **changes)

    def mask(self, name, values):
        return self.write(name, values[None].astype(np.uint8), names=["mask"], nodata=None)

    def box(self, name, top, left, bottom, right):
        shape = shapely.box(*self.transform * (left, bottom), *self.transform * (right, top))
        return runs.write_places(
            self.folder / f"{name}.gpkg", geopandas.GeoSeries([shape], crs=self.crs)
        )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("dates"))


def opened(scene, **options):
    return Call(options, SceneOptions).scene(scene)


def pixels_of(scene, **options):
    scene = opened(scene, **options)
    return scene.read(scene.grid.window)


def error(values, truth, where):
    return np.mean(np.sqrt(np.square(values - truth)[:, where].mean(1)) / truth[:, where].std(1))


def test_stripes_and_cloud_are_filled_and_seen_pixels_stay(site):
    values, status, _ = pixels_of(site.striped, fill_from=site.later, mask=site.cloud)
    gaps = STRIPES | CLOUD
    assert np.array_equal(status, np.where(gaps, Status.FILLED, Status.VALID))
    assert np.array_equal(values[:, ~gaps], site.truth[:, ~gaps])
    assert (
        max(error(values, site.truth, STRIPES), error(values, site.truth, CLOUD)) < 0.2
    )  # the noise is about 0.1


def test_a_pixel_is_the_same_in_any_window_and_unpickled(site):
    scene = opened(site.striped, fill_from=site.later, mask=site.cloud)
    around, read = scene.grid.window.pad(80), pickle.loads(pickle.dumps(scene.read))
    expected = scene.read(around)
    assert (expected.status[~scene.inside(around)] == Status.FILL).all()
    for top, left, height, width in np.random.default_rng(0).integers(
        [-20, -20, 1, 1], [180, 220, 90, 90], (25, 4)
    ):
        window = Window(*map(int, (top, left, top + height, left + width)))
        values, status, _ = read(window)
        assert np.array_equal(values, expected.values[:, *window.within(around)])
        assert np.array_equal(status, expected.status[window.within(around)])


def test_a_date_of_other_bands_on_another_grid_fills_too(site):
    other = (
        lc.open_scene(site.later)
        .sel(band=["green", "red", "nir", "swir1"])
        .rio.reproject(4326, resolution=1e-4)
    )
    pixels = pixels_of(site.striped, fill_from=other)
    assert pixels.valid.all()
    assert error(pixels.values, site.truth, STRIPES) < 0.4


def test_the_best_suited_date_fills_first_and_the_next_fills_the_rest(site):
    good, poor = (
        site.write("good", site.later_values * (COLS < 120)),
        site.write("poor", site.truth[:, ::-1, ::-1]),
    )
    pixels, alone = (
        pixels_of(site.striped, fill_from=[poor, good]),
        pixels_of(site.striped, fill_from=good),
    )
    assert pixels.valid.all()
    assert np.array_equal(pixels.values[:, :, :120], alone.values[:, :, :120])
    assert "filled from good, then poor" in opened(site.striped, fill_from=[poor, good]).notes[-1]


def test_the_stripes_of_the_best_date_do_not_show_inside_a_hole(site):
    best, poor = (
        site.write("best", site.later_values * ~STRIPES),
        site.write("odd", site.truth[:, ::-1, ::-1]),
    )
    scene = opened(site.whole, mask=site.cloud, fill_from=[best, poor])
    values, both = scene.read(scene.grid.window).values, CLOUD & STRIPES
    gdal = np.array([fillnodata(band.astype(np.float32), ~both) for band in site.truth])
    assert error(values, site.truth, both) < error(gdal, site.truth, both)
    assert np.array_equal(scene.read(Window(90, 101, 110, 140)).values, values[:, 90:110, 101:140])


def test_a_lake_that_was_land_on_the_other_date_stays_water(site):
    lake, water = COLS > 150, np.array([60, 40, 30, 12, 6, 5], np.uint8)[:, None, None]
    flooded = site.write("flooded", np.where(lake, water, site.truth) * ~STRIPES)
    values = pixels_of(flooded, fill_from=site.later).values
    assert (
        np.abs(values - water)[:, STRIPES & (COLS > 165)].mean()
        < 0.2 * site.truth.std((1, 2)).min()
    )


@pytest.mark.parametrize(("name", "said"), [("far", "does not reach"), ("overcast", "all cloud")])
def test_a_useless_date_is_named_and_changes_nothing(site, name, said):
    moved = {"transform": site.transform * Affine.translation(900, 0)}
    other = (
        site.write(name, site.truth, **moved) if name == "far" else site.write(name, site.truth * 0)
    )
    assert all(
        map(np.array_equal, pixels_of(site.striped, fill_from=other), pixels_of(site.striped))
    )
    assert any(
        name in note and said in note for note in lc.info(site.striped, fill_from=other).notes
    )


def test_with_no_ground_in_common_only_reflectance_is_used(site):
    everywhere = site.mask("everywhere", np.ones_like(CLOUD))
    assert not pixels_of(site.whole, mask=everywhere, fill_from=site.later).valid.any()
    first, second = (
        (lc.open_scene(site.whole) / scale).assign_attrs(units="reflectance")
        for scale in (255, 300)
    )
    assert np.allclose(pixels_of(first, mask=everywhere, fill_from=second).values, second)


def test_what_polygons_leave_out_is_not_filled_mapped_or_counted(site, cli, polygon_run, tmp_path):
    options = (
        "--mask",
        site.box("town", 50, 60, 100, 160),
        "--area",
        site.box("area", 0, 0, 150, 200),
    )
    run = runs.apply(
        cli, tmp_path, site.striped, polygon_run.model, "--fill-from", site.later, *options
    )
    kept = np.ones((150, 200), bool)
    kept[50:100, 60:160] = False
    assert np.array_equal(run.codes >= 0, kept)
    assert run.json["filled_pixels"] == np.count_nonzero(STRIPES[:150, :200] & kept)


def test_filled_pixels_are_counted_marked_and_prepared(site, cli, polygon_run, tmp_path):
    fill, count = ("--fill-from", site.later), int(STRIPES.sum())
    whole = runs.apply(cli, tmp_path, site.whole, polygon_run.model).codes
    run = runs.apply(
        cli, tmp_path, site.striped, polygon_run.model, *fill, "--confidence", tmp_path / "sure.tif"
    )
    assert run.json["filled_pixels"] == count
    assert np.array_equal(runs.read(tmp_path / "sure.tif", 2), STRIPES)
    assert np.mean((run.codes == whole)[STRIPES]) > 0.85
    assert "SLC-off" not in run.said
    pixels = cli.json("info", site.striped, *fill)["pixels"]
    assert (pixels["valid"], pixels["filled"], pixels["fill"]) == (STRIPES.size, count, 0)
    assert (
        cli.json("prepare", site.striped, *fill, "-o", tmp_path / "work")["filled_pixels"] == count
    )
    stack = runs.stack_values(tmp_path / "work" / "stack.tif")
    assert np.array_equal(stack, pixels_of(site.striped, fill_from=site.later).values)
    in_memory = lc.classify(site.striped, polygon_run.model, fill_from=site.later, confidence=True)
    assert np.array_equal(in_memory.filled, STRIPES)


@pytest.mark.parametrize(
    ("name", "values", "statuses"),
    [
        ("plain", [0, 1], [0, Status.CLOUD]),
        ("bytes", [0, 255], [0, Status.CLOUD]),
        ("fmask", [0, 1, 2, 3, 4, 255], [0, 0, Status.SHADOW, 0, Status.CLOUD, 0]),
        ("bytes_fmask", [0, 255], [0, Status.CLOUD]),
    ],
)
def test_a_raster_mask_marks_cloud(site, name, values, statuses):
    path, expected = (
        site.mask(name, np.take(values, COLS, mode="wrap")),
        np.take(statuses, COLS, mode="wrap"),
    )
    assert np.array_equal(pixels_of(site.whole, mask=path).status, expected)


def test_masks_in_memory_are_like_their_files(site):
    import rioxarray

    town = site.box("block", 5, 6, 10, 16)
    for path, in_memory in (
        (site.cloud, rioxarray.open_rasterio(site.cloud)),
        (town, geopandas.read_file(town)),
    ):
        assert np.array_equal(
            pixels_of(site.whole, mask=in_memory).status, pixels_of(site.whole, mask=path).status
        )


def test_bad_masks_are_refused_and_inputs_are_not_overwritten(site, cli, polygon_run):
    assert "holds the values 0, 1, 2" in cli.error(
        "info", site.whole, "--mask", site.mask("heights", COLS)
    )
    assert "has 6 bands" in cli.error("info", site.whole, "--mask", site.later)
    assert "does not exist" in cli.error(
        "info", site.whole, "--fill-from", site.folder / "lost.tif"
    )
    assert (
        "does not reach" in lc.info(site.whole, mask=site.box("away", 900, 900, 950, 950)).notes[-1]
    )
    for option, path in (("--fill-from", site.later), ("--mask", site.cloud)):
        words = site.striped, "--model", polygon_run.model, option, path, "--overwrite"
        assert "input" in cli.error("classify", *words, "-o", path)
        assert "input" in cli.error("batch", *words, "-o", site.folder / "maps", "--mosaic", path)


def test_batch_fills_every_tile_and_notices_a_change(site, cli, polygon_run, tmp_path):
    cut_up(site.striped, tmp_path / "tiles", 2)
    later, mosaic = cut(site.later, tmp_path / "later.tif"), tmp_path / "mosaic.tif"
    options = "--fill-from", later, "--mask", site.box("park", 90, 100, 110, 140)

    def batch():
        words = (
            "--model",
            polygon_run.model,
            "-o",
            tmp_path / "maps",
            "--mosaic",
            mosaic,
            "--workers",
            1,
        )
        return cli.json("batch", tmp_path / "tiles", *words, *options)

    one = runs.apply(cli, tmp_path, site.striped, polygon_run.model, *options)
    assert sum(batch()["filled_pixels"].values()) == one.json["filled_pixels"]
    assert np.array_equal(runs.read(mosaic) < 0, one.codes < 0)
    assert np.mean(runs.read(mosaic) == one.codes) > 0.97
    assert len(batch()["skipped"]) == 4
    cut(site.later, later, change=lambda values: values + 7)
    assert len(batch()["done"]) == 4
    options = *options[:3], site.cloud
    assert len(batch()["done"]) == 4


def test_in_a_mosaic_seen_ground_wins_over_filled_ground(site, cli, polygon_run, tmp_path):
    other = site.write("turned", site.truth[:, ::-1, ::-1] * STRIPES)
    words = (
        "--model",
        polygon_run.model,
        "-o",
        tmp_path,
        "--mosaic",
        tmp_path / "all.tif",
        "--workers",
        1,
    )
    cli.json("batch", site.striped, other, "--fill-from", site.later, *words)
    first, second, mosaic = (
        runs.read(tmp_path / f"{name}.tif") for name in ("striped", "turned", "all")
    )
    assert min(first.min(), second.min()) >= 0
    # Where one map's pixel is far brighter than the other's, the rule for cloud decides instead.
    brightness = [runs.read(Folder(tmp_path).confidence(name), 2) for name in ("striped", "turned")]
    is_alike = np.abs(np.subtract(*brightness)) <= _CLOUD_STEPS
    assert is_alike.mean() > 0.9
    assert np.array_equal(mosaic[is_alike], np.where(STRIPES, second, first)[is_alike])


@pytest.mark.parametrize(
    ("first", "second", "most"),
    [
        ("taizhou/2000-03-17", "taizhou/2003-02-06", 0.52),
        ("chiapas/1999-11-18", "chiapas/2002-04-16", 0.56),
        ("taizhou/2000-03-17", None, 1),
    ],
)
def test_the_error_in_real_stripes_is_below_that_of_gdal(data, first, second, most):
    scene = lc.open_scene(data / "sites" / f"{first}.tif").load()
    truth, clouds = scene.to_numpy(), data / "sites" / f"{second}_fmask.tif"
    if second:
        other = lc.open_scene(
            data / "sites" / f"{second}.tif", mask=clouds if clouds.exists() else None
        )
    else:
        other = scene.copy(data=truth[:, ::-1, ::-1])
    gaps = ~pixels_of(data / "products" / "LE71940552012363ASN01").valid
    gaps = np.pad(gaps, (0, 200), "symmetric")[: truth.shape[1], : truth.shape[2]]
    values, status, _ = pixels_of(scene.where(~gaps), fill_from=other)
    gdal = np.array([fillnodata(band.copy(), ~gaps) for band in truth])
    assert error(values, truth, status == Status.FILLED) < min(
        most, error(gdal, truth, status == Status.FILLED)
    )


def test_three_striped_dates_leave_little_unfilled(data):
    *earlier, flooded = sorted((data / "sites" / "menindee").glob("*.tif"))
    assert pixels_of(flooded, fill_from=earlier).valid.mean() > 0.985


def test_the_stripes_of_a_stacked_date_are_filled_as_by_fill_from(data):
    """Menindee's lake is dry in January, so that date alone would put land in May's stripes."""
    january, _, may = sorted((data / "sites" / "menindee").glob("*.tif"))
    filled = lc.open_scene(may, fill_from=january).sel(band="swir1").to_numpy()
    stacked = lc.open_scene(may, with_=january).sel(band="swir1").to_numpy()
    is_stripe = np.isnan(lc.open_scene(may).sel(band="swir1").to_numpy())
    is_water = is_stripe & (filled < 300)
    assert is_water.sum() > 20_000
    assert (stacked[is_water] > 1000).mean() < 0.001
