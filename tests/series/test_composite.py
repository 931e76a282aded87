"""What a composite holds: the median of clear views, with no cloud, stripe or seam."""

import pickle

import numpy as np
import pytest
import rasterio
from helpers.series import BANDS, NODATA, days, ground, write, write_mask, write_series

import landcover as lc
from landcover.api.call import Call, SceneOptions
from landcover.core.grid import Window
from landcover.series.compositing.blocks import Blocks
from landcover.series.compositing.compositor import Compositor, sorting_network
from landcover.series.period import Period


def changed(values, where, new):
    copy = values.copy()
    copy[:, *where] = new
    return copy


@pytest.mark.parametrize("count", [1, 2, 3, 7, 20, 33, 200])
def test_the_network_sorts(count):
    values = np.random.default_rng(count).random((count, 200))
    expected = np.sort(values, axis=0)
    for low, high in sorting_network(count):
        values[[low, high]] = np.sort(values[[low, high]], axis=0)
    np.testing.assert_array_equal(values, expected)


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_up_to_six_views_give_numpys_median_and_unseen_ground_is_no_data(tmp_path):
    random = np.random.default_rng(0)
    cube = random.uniform(-1, 1, (6, 21, 37)).astype(np.float32)
    cube[random.random(cube.shape) < 0.5] = np.nan
    result = lc.composite(write_series(tmp_path, cube, names=["NDVI"], nodata=np.nan))
    assert result.band.values.tolist() == ["ndvi"]
    assert result.isnull().any()
    np.testing.assert_allclose(result[0], np.nanmedian(cube, axis=0), atol=1e-5)
    np.testing.assert_array_equal(result.clear_views, np.isfinite(cube).sum(axis=0))


def test_seasons_are_medians_weighted_by_a_gaussian(tmp_path):
    cube = np.random.default_rng(1).uniform(-1, 1, (11, 5, 7)).astype(np.float32)
    folder = write_series(tmp_path, cube, names=["ndvi"], nodata=np.nan)
    result = lc.composite(folder, from_=2020, to=2020, seasons=3)
    # The seasons have 122 days each, and their middles are days 60, 182 and 304 from 1 January.
    for season, centre in enumerate((60, 182, 304)):
        weights = np.exp(-0.5 * ((9 + 30 * np.arange(11) - centre) / (122 / 3)) ** 2)
        for row, col in np.ndindex(5, 7):
            order = np.argsort(cube[:, row, col])
            shares = np.cumsum(weights[order]) / weights.sum()
            quantiles = cube[order, row, col][np.searchsorted(shares, np.linspace(0.4, 0.6, 4001))]
            assert result.values[season, row, col] == pytest.approx(quantiles.mean(), abs=2e-3)


def test_a_season_with_no_view_borrows_from_the_nearest(tmp_path):
    write(tmp_path / "2020-01-10.tif", ground())
    write(tmp_path / "2020-12-20.tif", ground(seed=1))
    result = lc.composite(tmp_path, seasons=6).values.reshape(6, 6, 48, 80)
    np.testing.assert_allclose(result[1], ground(), rtol=0.01)
    np.testing.assert_allclose(result[4], ground(seed=1), rtol=0.01)


@pytest.mark.parametrize(("count", "seasons"), [(2, 1), (3, 1), (3, 3), (6, 6)])
@pytest.mark.parametrize("kind", ["cloud", "shadow"])
def test_unmasked_cloud_and_shadow_do_not_show(tmp_path, kind, count, seasons):
    patch = np.s_[10:25, 20:50]
    dates = [ground()] * count
    dates[1] = changed(ground(), patch, 6000 if kind == "cloud" else ground()[:, *patch] * 0.4)
    result = lc.composite(write_series(tmp_path, dates), seasons=seasons)
    np.testing.assert_allclose(result, np.tile(ground(), (seasons, 1, 1)), atol=1)


def test_a_clouds_edge_is_used_only_where_there_is_no_other_view(tmp_path):
    hazy = changed(ground(), np.s_[7:23, 7:23], ground()[:, 7:23, 7:23] + 200)
    write_series(tmp_path / "dates", [hazy, changed(ground(), np.s_[8, 8], NODATA)])
    cloud = np.zeros((48, 80), bool)
    cloud[10:20, 10:20] = True
    write_mask(tmp_path / "masks" / f"{days(1)[0]}.tif", cloud)
    result = lc.composite(tmp_path / "dates", mask=tmp_path / "masks")
    np.testing.assert_allclose(result, changed(ground(), np.s_[8, 8], hazy[:, 8, 8]), atol=1)


def test_no_seam_shows_where_a_brighter_sensor_ends(tmp_path):
    brighter = changed((ground() * 1.15).astype(np.int16), np.s_[:, 40:], NODATA)
    result = lc.composite(write_series(tmp_path, [ground(), brighter, brighter, brighter]))
    ratios = result.values / ground()
    assert ratios[:, :, :40].mean() == pytest.approx(ratios[:, :, 40:].mean(), abs=0.002)


def test_stripes_do_not_show_where_a_field_has_changed(tmp_path):
    """In the stripes of the two wet dates, a plain median would take the dry one."""
    dry = ground(96, 160)
    field = np.s_[:, :50]
    wet = changed(dry, field, dry[:, *field] * 0.7)
    rows, cols = np.indices(dry.shape[1:])
    striped = [
        np.where((rows + cols // 8 + shift) % 32 < 7, NODATA, values).astype(np.int16)
        for shift, values in ((0, wet), (11, wet), (22, dry))
    ]
    result = lc.composite(write_series(tmp_path, striped))
    ratios = (result.values / dry)[:, :, :44]
    assert np.abs(ratios - 0.7).mean() < 0.01


def test_a_hole_of_cloud_in_a_striped_date_keeps_its_round_outline(tmp_path, monkeypatch):
    """The date fills its stripes up to the hole and none of the hole, however blocks cut it."""
    monkeypatch.setattr("landcover.series.compositing.blocks._BLOCK_PIXELS", 1)
    rows, cols = np.indices((400, 256))
    from_hole = np.hypot(rows - 226, cols - 128)  # its lowest 10 rows are in the second block
    is_missing = ((rows + cols // 4) % 32 < 8) | (from_hole < 40)
    dates = [np.where(is_missing, np.nan, 0.8), np.full(rows.shape, 0.2)]
    folder = write_series(tmp_path, np.float32(dates), names=["ndvi"], nodata=np.nan, tiled=True)
    result = lc.composite(folder).values[0]
    np.testing.assert_allclose(result[(from_hole < 36) & (rows < 256)], 0.2, atol=1e-5)
    is_inner = (cols > 20) & (cols < 236)
    np.testing.assert_allclose(result[(from_hole > 46) & is_inner], 0.5, atol=1e-5)


def test_stripes_are_filled_in_a_block_that_is_too_thin_to_show_them(tmp_path, monkeypatch):
    monkeypatch.setattr("landcover.series.compositing.blocks._BLOCK_PIXELS", 1)
    rows, cols = np.indices((256, 256 + 20))
    dates = [np.where((rows + cols // 4) % 32 < 8, np.nan, 0.8), np.full(rows.shape, 0.2)]
    folder = write_series(tmp_path, np.float32(dates), names=["ndvi"], nodata=np.nan, tiled=True)
    np.testing.assert_allclose(lc.composite(folder), 0.5, atol=1e-5)


def test_two_views_of_a_flood_are_not_mixed(tmp_path):
    lake = np.s_[10:25, 20:50]
    turbid = np.array([1.5, 1.5, 1.5, 0.7, 0.05, 0.05])[:, None, None]
    flooded = changed(ground(), lake, ground()[:, *lake] * turbid)
    result = lc.composite(write_series(tmp_path, [ground(), flooded]))
    np.testing.assert_allclose(result, ground(), atol=1)


def test_menindees_land_has_no_stripes(data):
    """The step from row to row is as large at a stripe's edge as anywhere else."""
    folder = data / "sites" / "menindee"
    land = np.s_[:250, 400:800]
    result = lc.composite(folder)
    is_edge = np.diff(result.clear_views.values[land].astype(int), axis=0) != 0
    steps = np.abs(np.diff(result.values[:, *land], axis=1))
    assert np.nanmean(steps[:, is_edge]) < 1.15 * np.nanmean(steps[:, ~is_edge])
    assert float(result[0].isnull().mean()) == pytest.approx(0.011, abs=0.001)


def test_no_border_of_a_block_shows_on_menindees_lake(data, monkeypatch):
    folder = data / "sites" / "menindee"
    in_blocks = lc.composite(folder)
    monkeypatch.setattr("landcover.series.compositing.blocks._BLOCK_PIXELS", 2**21)
    np.testing.assert_array_equal(in_blocks, lc.composite(folder))


def test_the_file_records_its_seasons_and_its_views(cli, tmp_path):
    folder = write_series(tmp_path, [ground(), changed(ground(), np.s_[:4, :], NODATA), ground()])
    stack = folder / "2020.tif"
    for _ in range(2):  # the second run finds its own files among the dates
        words = ("--from", 2020, "--to", "2020-04", "--seasons", 2, "--overwrite")
        result = cli.json("composite", folder, "-o", stack, *words)
        assert result["pixels_by_views"] == [0, 0, 4 * 80, 44 * 80]
    assert result["clear_views"] == {"min": 2, "median": 3, "max": 3}
    with rasterio.open(result["files"]["views"]) as views:
        assert views.read(1)[[3, 4], 0].tolist() == [2, 3]
    described = lc.info(stack)
    assert described.scene.bands == (*BANDS, *(f"{band}_date2" for band in BANDS))
    periods = [part.period for part in described.scene.parts]
    assert periods == [("2020-01-01", "2020-02-29"), ("2020-03-01", "2020-04-30")]


def test_change_says_that_it_compares_only_the_first_season(tmp_path):
    folder = write_series(tmp_path / "dates", [ground(), ground()])
    lc.composite(folder, tmp_path / "seasons.tif", seasons=2)
    result = lc.change(tmp_path / "seasons.tif", folder / f"{days(1)[0]}.tif")
    assert "holds 2 dates or seasons, and only the first is compared" in result.attrs["notes"]


@pytest.mark.parametrize("seed", range(20))
def test_blocks_cover_the_grid_once_within_the_memory(seed):
    random = np.random.default_rng(seed)
    extent = Window(0, 0, *random.integers(1, 1500, 2).tolist())
    chunk = Window(0, 0, *random.choice([64, 256, 1024], 2).tolist()).shift(seed, 3 * seed)
    dates = int(random.choice([2, 20, 200, 1000]))
    blocks = Blocks.of(extent, chunk, dates, bands=10)
    covered = np.zeros(extent.shape, int)
    for block in blocks.under(extent):
        covered[block.within(extent)] += 1
        assert np.prod(block.shape) <= np.prod(blocks.first.shape) <= 2**29 / (dates * 41)
    assert (covered == 1).all()


def test_each_block_is_composited_once_however_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("landcover.series.compositing.blocks._BLOCK_PIXELS", 1)
    dates = [ground(300, 600, seed) for seed in range(3)]
    folder = write_series(tmp_path, dates, tiled=True)
    expected = lc.composite(folder, seasons=2).values
    made = []
    make = Compositor.__call__
    monkeypatch.setattr(
        Compositor, "__call__", lambda self, block: made.append(block) or make(self, block)
    )
    with Call({}, SceneOptions) as call:
        series = call.time_series(folder, Period())
    scene = series.seasons(series.period.split(2)).stacked()
    for window in (Window(200, 200, 280, 520), scene.grid.window.pad(9), scene.grid.window):
        on_grid = window.intersect(scene.grid.window)
        values = scene.read(window).values[:, *on_grid.within(window)]
        np.testing.assert_array_equal(values, expected[:, *on_grid.within(scene.grid.window)])
    assert len(made) == len(set(made)) == 6
    copy = pickle.loads(pickle.dumps(scene))
    np.testing.assert_array_equal(copy.read(scene.grid.window).values, expected)
