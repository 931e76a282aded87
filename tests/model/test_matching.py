"""A model on another date. The second dates are made from Raleigh, so their truth is known."""

import json
from dataclasses import replace

import geopandas
import numpy as np
import pytest
import rasterio
import runs
import shapely
from rasterio.warp import Resampling, reproject
from runs import POINTS, STACK
from scipy import ndimage

import landcover as lc
from landcover.core.grid import Window
from landcover.core.scene import Status
from landcover.errors import ModelError
from landcover.io.scenes.opening import open_input

QUICK = {"search.enabled": False, "score.enabled": False, "workers": 1}
MIDDLE = Window(100, 100, 340, 380)
FOREST = 5


def hazy(values):
    added = np.float32([25, 18, 15, 6, 4, 2])[:, None, None]
    noise = np.random.default_rng(0).normal(0, 1.5, values.shape)
    return np.where(values > 0, 0.8 * values + added + noise, 0).astype("f4")


def write(path, values, window=None):
    grid = open_input(STACK).grid
    window = window or grid.window
    part = values[:, *window.within(grid.window)]
    return runs.write_like(path, part, transform=grid[window].transform)


@pytest.fixture(scope="module")
def model(point_run):
    return lc.load_model(point_run.model)


@pytest.fixture(scope="module")
def first(point_run):
    return runs.read(point_run.path)


@pytest.fixture(scope="module")
def values():
    return runs.stack_values().astype("f4")


def test_a_hazy_date_is_matched_and_that_is_said(cli, point_run, first, values, tmp_path):
    run = runs.apply(cli, tmp_path, write(tmp_path / "hazy.tif", hazy(values)), point_run.model)
    assert np.mean((runs.read(run.path) == first)[runs.valid_pixels()]) > 0.85
    [match] = run.json["matches"]
    assert match["correlation"] > 0.95 and "was matched to the training scene" in run.said
    with rasterio.open(run.path) as file:
        assert json.loads(file.tags()["LANDCOVER_PROVENANCE"])["matches"] == [match]


def test_the_match_depends_on_no_area_and_is_applied_once(model, values, tmp_path):
    scene = open_input(write(tmp_path / "hazy.tif", hazy(values)))
    window = Window(200, 200, 220, 220)
    whole = model.prepare(scene)
    part = model.prepare(scene.crop(window))
    np.testing.assert_array_equal(part.read(part.grid.window).values, whole.read(window).values)
    again = model.prepare(whole)
    np.testing.assert_array_equal(again.read(window).values, whole.read(window).values)


def test_other_units_and_another_level_are_bridged(model, values, tmp_path):
    level_2 = tuple(
        replace(trained, metadata=replace(trained.metadata, level="L2"))
        for trained in model.domain.scenes
    )
    model = replace(model, domain=replace(model.domain, scenes=level_2))
    scene = open_input(write(tmp_path / "other.tif", values * 40)).with_metadata(level="L1")
    matched = model.prepare(scene).read(MIDDLE).values
    assert np.abs(matched - open_input(STACK).read(MIDDLE).values).mean() < 0.1
    with pytest.raises(ModelError, match="trained on Level 2"):
        model.prepare(scene, match=False)


@pytest.mark.parametrize("part", [Window(0, 0, 443, 489), Window(300, 300, 360, 360)])
def test_the_labelled_image_takes_one_read_inside_the_area(model, part):
    scene = open_input(STACK)
    windows = []

    def read(window):
        windows.append(window)
        return scene.read(window)

    assert not model.prepare(replace(scene, read=read).crop(part)).matches
    [window] = windows
    assert window.intersect(part) == window


@pytest.mark.parametrize("resampling", ["nearest", "bilinear", "cubic"])
def test_a_resampled_copy_is_not_matched(model, values, tmp_path, resampling):
    grid = open_input(STACK).grid
    moved = grid.transform * grid.transform.translation(0.5, 0.4) * grid.transform.scale(1.05)
    copy = np.zeros_like(values)
    reproject(
        values,
        copy,
        src_transform=grid.transform,
        dst_transform=moved,
        src_crs=grid.crs,
        dst_crs=grid.crs,
        src_nodata=0,
        resampling=Resampling[resampling],
    )
    scene = open_input(runs.write_like(tmp_path / "copy.tif", copy, transform=moved))
    prepared = model.prepare(scene)
    assert not prepared.matches and prepared.notes == scene.notes


def test_each_date_of_a_stack_is_matched_before_its_gaps_are_predicted(values, tmp_path):
    from landcover.api.call import Call, SceneOptions

    second = values * np.float32([1.1, 1.2, 1.3, 0.7, 1.2, 1.3])[:, None, None]
    with_ = write(tmp_path / "second.tif", second)
    model = lc.train(STACK, POINTS, field="id", with_=with_, config=QUICK).model
    later = hazy(second)
    later[:, 200:220] = 0
    with Call({"with_": write(tmp_path / "later.tif", later)}, SceneOptions) as call:
        scene = model.prepare(call.scene(STACK))
        pixels = scene.read(MIDDLE)
    assert [match.date for match in scene.matches] == [2]
    within = MIDDLE.within(scene.grid.window)
    np.testing.assert_array_equal(pixels.values[:6], values[:, *within])
    errors = np.abs(pixels.values[6:] - second[:, *within]).mean(axis=0)
    assert (pixels.status[100:120] == Status.PREDICTED).all()
    assert errors[:100].mean() < 2 and errors[100:120].mean() < 2


def planted(values, where, new_spectra, how):
    """Copy new spectra into `where`, or shift it there as a whole so that it keeps its pattern."""
    changed = values.copy()
    if how == "copied":
        changed[:, where] = np.random.default_rng(0).choice(new_spectra, where.sum(), axis=1)
    else:
        changed[:, where] += (new_spectra.mean(axis=1) - values[:, where].mean(axis=1))[:, None]
    return changed.clip(values > 0, None)


def patches(land, share):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=land.shape), 8)
    return land & (field <= np.quantile(field[land], share))


@pytest.mark.parametrize("how", ["copied", "shifted"])
class TestRealChangeSurvives:
    def test_in_a_small_area_that_was_wholly_cleared(self, model, first, values, tmp_path, how):
        where = np.zeros(first.shape, bool)
        where[200:230, 200:230] = True
        cleared = hazy(planted(values, where, values[:, first == 1], how))
        grid = open_input(STACK).grid
        box = shapely.box(*grid[Window(202, 202, 228, 228)].bounds)
        area = geopandas.GeoDataFrame(geometry=[box], crs=grid.crs)
        mapped = lc.classify(write(tmp_path / "cleared.tif", cleared), model, area=area)
        assert np.mean(mapped.values == FOREST) < 0.1

    @pytest.mark.parametrize(("share", "becomes"), [(1 / 3, 1), (1, 6)], ids=["cleared", "flooded"])
    def test_over_much_of_a_class(self, model, first, values, tmp_path, how, share, becomes):
        where = patches(first == FOREST, share)
        changed = planted(values, where, values[:, first == becomes], how)
        kept = []
        for scene in (changed, hazy(changed)):
            mapped = lc.classify(write(tmp_path / "changed.tif", scene), model).values
            kept.append(np.mean(mapped[where] != FOREST))
        assert kept[1] > 0.9 * kept[0] > 0.7

    def test_in_a_file_that_is_mostly_cleared(self, model, first, values, tmp_path, how):
        where = patches(runs.valid_pixels(), 0.7)
        cleared = hazy(planted(values, where, values[:, first == 1], how))
        try:
            mapped = lc.classify(write(tmp_path / "crop.tif", cleared, MIDDLE), model).values
        except ModelError as error:
            assert "cannot be matched" in str(error)
        else:
            was_forest = (where & (first == FOREST))[100:340, 100:380]
            assert np.mean(mapped[was_forest] == FOREST) < 0.2

    @pytest.mark.parametrize("cover", [FOREST, 3])
    def test_where_only_one_cover_is_shared(self, model, first, values, tmp_path, how, cover):
        cleared = hazy(planted(values, first == cover, values[:, first == 1], how))
        with pytest.raises(ModelError, match="cannot be matched"):
            lc.classify(write(tmp_path / "one.tif", cleared * (first == cover)), model)

    @pytest.mark.parametrize("share", [0.3, 0.7])
    def test_beside_unmasked_cloud(self, model, first, values, tmp_path, how, share):
        where = patches(runs.valid_pixels(), share)
        cloud = np.random.default_rng(0).uniform(170, 250, 100) * np.ones((6, 1))
        scene = write(tmp_path / "cloudy.tif", hazy(planted(values, where, cloud, how)))
        if (share, how) == (0.7, "shifted"):  # it looks just like haze
            with pytest.raises(ModelError, match="two parts"):
                lc.classify(scene, model)
            return
        mapped = lc.classify(scene, model)
        assert np.mean((mapped.values == first)[runs.valid_pixels() & ~where]) > 0.8
        assert mapped.attrs["unfamiliar_share"] == pytest.approx(share, abs=0.05)
