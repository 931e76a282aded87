"""A model refuses a scene that is unlike those it learned from, and never one that is like them."""

import json
from dataclasses import replace

import geopandas
import numpy as np
import pytest
import rasterio
import runs
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from runs import POINTS, STACK
from scipy.spatial.distance import cdist

import landcover as lc
from landcover.core.grid import Window
from landcover.core.scene import REFLECTIVE_BANDS
from landcover.core.tiles import tiles_of
from landcover.errors import ModelError
from landcover.io.model_file import load_model
from landcover.io.scenes.opening import open_input
from landcover.model.known_spectra import KnownSpectra

UNLIKE = "unlike what the model learned from"
QUICK = {"search.enabled": False, "score.enabled": False, "workers": 1}
MIDDLE = Window(120, 120, 300, 300)
SLIPS = {
    "about 2 times": lambda values: values * 2,
    "about 1.3 times": lambda values: values * 1.25,
    "another order": lambda values: np.roll(values, 1, 0),
    "too high": lambda values: np.where(values > 0, values + 100, 0),
}


def copy(path, change=lambda values: values, window=None, east=0, names=None):
    grid = open_input(STACK).grid
    window = window or grid.window
    values = change(runs.stack_values().astype("f4"))[:, *window.within(grid.window)]
    return runs.write_like(
        path, values, names=names, transform=Affine.translation(east, 0) * grid[window].transform
    )


def crop(scene, window):
    return scene.crop(window)


def train(scenes, labels=POINTS, field="id"):
    return lc.train(scenes, labels, field=field, config=QUICK).model


@pytest.fixture(scope="module")
def model(point_run):
    return load_model(point_run.model)


@given(st.integers(1, 12), st.integers(1, 70), st.integers(0, 99))
def test_distances_are_scipys(bands, count, seed):
    rng = np.random.default_rng(seed)
    known, values = (
        KnownSpectra.of([rng.normal(size=(count, bands))]),
        rng.normal(0, 3, (40, bands)),
    )
    distances = cdist(values @ known.metric, known.spectra @ known.metric)
    np.testing.assert_allclose(known.steps(values), distances.min(1), rtol=1e-3, atol=1e-2)
    np.testing.assert_allclose(
        known.familiarity(values), (distances / known.reach).min(1).clip(1) ** -2, rtol=1e-2
    )


@pytest.mark.parametrize("slip", SLIPS)
def test_changed_values_are_refused_on_other_land(model, tmp_path, slip):
    with pytest.raises(ModelError, match=f"{UNLIKE}.*{slip}"):
        model.prepare(open_input(copy(tmp_path / "changed.tif", SLIPS[slip], east=100_000)))


@pytest.mark.parametrize("slip", SLIPS)
def test_on_the_same_land_they_are_undone_unless_matching_is_off(model, tmp_path, slip):
    scene = open_input(copy(tmp_path / "changed.tif", SLIPS[slip]))
    true_values = open_input(STACK).read(MIDDLE).values
    errors = model.prepare(scene).read(MIDDLE).values - true_values
    assert (np.abs(errors).mean(axis=(1, 2)) < 0.1 * true_values.std(axis=(1, 2))).all()
    with pytest.raises(ModelError, match=f"{UNLIKE}.*map.match"):
        model.prepare(scene, match=False)


def test_small_files_of_a_brightened_scene_are_refused(model, tmp_path):
    for window in tiles_of(Window(120, 120, 240, 240), 40):  # each holds about 40 sampled pixels
        path = copy(tmp_path / "bright.tif", lambda values: values * 1.25, window)
        with pytest.raises(ModelError, match=f"{UNLIKE}.*only .* sampled pixels"):
            model.prepare(open_input(path))


def test_a_refusal_leaves_nothing_and_one_setting_lifts_it(cli, point_run, tmp_path):
    scene = copy(tmp_path / "bright.tif", SLIPS["about 2 times"], MIDDLE, east=100_000)
    said = cli.error("classify", scene, "--model", point_run.model, "-o", tmp_path / "map.tif")
    assert "map.accept_unfamiliar" in said and list(tmp_path.iterdir()) == [scene]
    with pytest.raises(lc.LandcoverError, match=UNLIKE):
        lc.classify(scene, point_run.model)
    run = runs.apply(cli, tmp_path, scene, point_run.model, "--set", "map.accept_unfamiliar=true")
    assert (
        run.json["unfamiliar_share"] > 0.5 and UNLIKE in run.said and "train again" not in run.said
    )


def test_in_a_batch_it_fails_alone(cli, point_run, tmp_path):
    good = copy(tmp_path / "good.tif", window=Window(120, 120, 200, 200))
    bad = copy(tmp_path / "bad.tif", SLIPS["about 2 times"], Window(120, 200, 200, 280), 100_000)
    result = cli.run(
        "batch",
        good,
        bad,
        "--model",
        point_run.model,
        "-o",
        tmp_path / "maps",
        "--workers",
        1,
        "--json",
    )
    told = json.loads(result.stdout)
    assert result.exit_code and (told["done"], told["failed"]) == ([str(good)], [str(bad)])
    assert UNLIKE in told["reasons"][str(bad)] and told["unfamiliar_shares"][str(good)] < 0.02
    assert [path.name for path in (tmp_path / "maps").glob("*.tif")] == ["good.tif"]


def test_crops_of_one_cover_stripes_and_a_moved_copy_are_admitted(model, tmp_path):
    scene, reference = (
        open_input(STACK),
        np.where(runs.valid_pixels(), runs.read(runs.REFERENCE), 0),
    )
    windows = tiles_of(scene.grid.window, 10)
    for code in range(1, 8):
        purest = sorted(
            windows, key=lambda window: -np.sum(reference[window.within(scene.grid.window)] == code)
        )
        for window in purest[:5]:
            assert model.prepare(crop(scene, window)).notes == scene.notes
    stripes = np.arange(scene.grid.height)[:, None] % 32 > 7
    for east in (0, 100_000):
        striped = open_input(copy(tmp_path / "striped.tif", lambda v: v * stripes, east=east))
        assert model.prepare(striped).notes == striped.notes


def test_a_model_of_one_tile_admits_the_others_unless_they_are_changed(tmp_path):
    model = train(copy(tmp_path / "corner.tif", window=Window(0, 0, 220, 240)))
    scene = open_input(STACK)
    assert all(model.prepare(crop(scene, window)) for window in tiles_of(scene.grid.window, 80))
    for slip in SLIPS.values():
        with pytest.raises(ModelError, match=UNLIKE):
            model.prepare(open_input(copy(tmp_path / "far.tif", slip, Window(220, 240, 443, 489))))


def test_another_tile_may_be_all_sea(olinda, tmp_path):
    scene = open_input(olinda)
    x, y = scene.grid.transform * (np.arange(10, 150, 7), np.arange(10, 150, 7))
    labels = geopandas.GeoDataFrame(
        {"id": [1, 2] * 10}, geometry=shapely.points(x, y), crs=scene.grid.crs
    )
    inland = runs.write_like(
        tmp_path / "inland.tif", runs.stack_values(olinda)[:, :160, :160], olinda, REFLECTIVE_BANDS
    )
    model, sea = train(inland, labels), Window(300, 300, 349, 349)
    assert np.mean(model.domain.familiarity(scene.read(sea).values.reshape(6, -1).T) < 1) > 0.9
    assert model.prepare(crop(scene, sea))


def test_a_model_knows_all_of_every_training_scene(tmp_path):
    """The second date is made from Raleigh, and the labels lie in one corner."""
    points = geopandas.read_file(POINTS)
    west, south, _, _ = points.total_bounds
    later = copy(
        tmp_path / "later.tif",
        lambda values: values * np.float32([1.3, 1.4, 1.6, 0.7, 1.5, 1.6])[:, None, None],
    )
    model = train([STACK, later], points.cx[: west + 6000, : south + 6000])
    for source in (STACK, later):
        moved = runs.write_like(
            tmp_path / "moved.tif",
            runs.stack_values(source)[:, :220, 250:],
            transform=Affine(28.5, 0, 7e5, 0, -28.5, 2e5),
        )
        assert model.prepare(open_input(source))
        assert lc.classify(moved, model).attrs["unfamiliar_share"] < 0.03
    with pytest.raises(ModelError, match=UNLIKE):
        model.prepare(
            open_input(copy(tmp_path / "shifted.tif", SLIPS["another order"], east=100_000))
        )


def test_an_unfamiliar_part_is_counted_and_less_sure_in_any_tiles(model, tmp_path):
    def with_strange_band(values):
        values[:, 120:156] = np.roll(values[:, 120:156], 1, 0)  # a fifth of MIDDLE
        values[:, 130:133] = 0
        return values

    scene = copy(tmp_path / "scene.tif", with_strange_band, MIDDLE)
    options = {"confidence": True, "fill_gaps": True}
    made = lc.classify(scene, model, **options)
    assert made.attrs["unfamiliar_share"] == pytest.approx(33 / 180, abs=0.02)
    assert "of the map is unfamiliar" in made.attrs["warnings"]
    unchecked = lc.classify(
        scene, replace(model, domain=replace(model.domain, known=None)), **options
    )
    np.testing.assert_array_equal(made, unchecked)
    kept = (made.confidence / unchecked.confidence).to_numpy()
    assert kept[:34].mean() < 0.3 and kept[10:13].mean() < 0.3 and kept[40:].mean() > 0.99
    tiled = lc.classify(scene, model, config={"map.tile_size": 64}, workers=2, **options)
    assert tiled.attrs["unfamiliar_share"] == made.attrs["unfamiliar_share"]
    np.testing.assert_allclose(tiled.confidence, made.confidence, atol=1e-4)
    lc.classify(scene, model, tmp_path / "map.tif", objects=tmp_path / "objects.csv")
    sure = np.genfromtxt(
        tmp_path / "objects.csv", delimiter=",", names=True, usecols=["confidence"]
    )["confidence"]
    assert np.mean(sure < 1 / 7) > 0.1  # no winner among seven classes is so improbable


def test_other_units_in_an_extra_band(tmp_path):
    def with_heights(name, unit, east=0):
        heights = np.linspace(60, 150, 489, dtype="f4") * np.ones((1, 443, 1), "f4") * unit
        names = (*REFLECTIVE_BANDS, "elevation")
        return copy(
            tmp_path / name, lambda values: np.vstack([values, heights]), MIDDLE, east, names
        )

    model = train(with_heights("metres.tif", 1))
    assert model.prepare(open_input(with_heights("higher.tif", 1.1, 100_000)))
    for unit in (3.28, 0.001):
        for east in (0, 100_000):
            with pytest.raises(ModelError, match="elevation"):
                model.prepare(open_input(with_heights("other.tif", unit, east)))


def test_another_season_and_an_offset(data, tmp_path):
    wet, dry = data / "sites/chiapas/1999-11-18.tif", data / "sites/chiapas/2002-04-16.tif"
    labels = data / "sites/chiapas/polygons.gpkg"
    model, both = train(wet, labels), train([wet, dry], labels)
    with rasterio.open(wet) as file:
        elsewhere = Affine.translation(100_000, 0) * file.transform
    moved = runs.write_like(
        tmp_path / "moved.tif", runs.stack_values(dry), dry, transform=elsewhere
    )
    raised = runs.write_like(
        tmp_path / "raised.tif", runs.stack_values(wet) + 1000, wet, transform=elsewhere
    )
    for scene in (moved, raised):
        with pytest.raises(ModelError, match=UNLIKE):
            model.prepare(open_input(scene))
    assert all(both.prepare(open_input(scene)) for scene in (wet, dry, moved))
