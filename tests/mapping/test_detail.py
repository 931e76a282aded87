"""The map keeps small and thin things, and labels take effect on their own ground and date only."""

import json
import subprocess
import sys
from dataclasses import replace

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
from affine import Affine
from runs import POINTS, REFERENCE, STACK, kappa, points_at, read, stack_values, write_like
from skimage.graph import route_through_array

import landcover as lc
from landcover.api.call import Call, SceneOptions
from landcover.mapping.corrections import krigings_for
from landcover.mapping.detail import restore
from landcover.model import LabelSites

QUICK = {"search.iterations": 2, "score.enabled": False}
SIDE = 41


def restored(guest):
    """Each pixel is an object of class 0 by context. `guest` is its share of class 1."""
    labels = np.arange(SIDE**2, dtype=np.int32).reshape(SIDE, SIDE)
    share = 0.05 + 0.9 * guest.reshape(-1, 1)
    evidence = np.hstack([1 - share, share]).astype("f4")
    spectra = (guest.reshape(-1, 1) + np.random.default_rng(0).normal(0, 0.1, (SIDE**2, 6))).astype(
        "f4"
    )
    context, centres = np.full_like(evidence, [0.8, 0.2]), np.argwhere(labels >= 0).astype(float)
    return restore(context, evidence, spectra, labels, centres).argmax(1).reshape(SIDE, SIDE) == 1


@pytest.mark.parametrize("angle", np.linspace(0, np.pi, 7))
def test_a_line_is_kept_at_any_angle(angle):
    rows, cols = np.mgrid[:SIDE, :SIDE] - SIDE // 2
    line = np.abs(rows * np.cos(angle) - cols * np.sin(angle) - 0.4) < 1
    assert np.array_equal(restored(line)[5:-5, 5:-5], line[5:-5, 5:-5])


def test_a_patch_is_kept_and_a_speck_is_not():
    patch, speck = np.zeros((2, SIDE, SIDE), bool)
    patch[10:13, 10:13] = speck[30, 30] = True
    assert np.array_equal(restored(patch | speck), patch)


def test_mixed_ground_stays_with_its_context():
    shares = np.random.default_rng(1).random((SIDE, SIDE))
    assert restored(shares).mean() < 0.02


@pytest.fixture(scope="module")
def model(point_run):
    return lc.load_model(point_run.model)


@pytest.mark.parametrize(("guest", "forest_keeps"), [(1, (0.62, 0.64)), (3, (0.73, 0.69))])
def test_planted_clearings_are_kept_nearly_as_by_a_forest_on_pixels(
    data, tmp_path, model, guest, forest_keeps
):
    def plant(*words):
        command = [sys.executable, data.parent / "tools" / "plant.py", *map(str, words)]
        return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)

    plant("make", STACK, REFERENCE, POINTS, 5, guest, tmp_path / "scene.tif")
    lc.classify(tmp_path / "scene.tif", model, tmp_path / "map.tif")
    kept = plant("score", tmp_path / "map.tif", tmp_path / "scene.tif")
    assert kept["patches"] >= 0.8 * forest_keeps[0] and kept["strips"] >= 0.8 * forest_keeps[1]
    assert kept["spill"] < 0.08


def test_raleighs_motorway_is_a_line(point_run):
    # The stretch south of the lake, which the reference of 1996 shows running through forest.
    developed = point_run.codes[185:220, 135:250] == 1
    assert developed.any(0).mean() > 0.95 and developed.mean() < 0.3


def test_a_dozen_points_bring_a_river_back(data):
    site = data / "sites" / "chiapas"
    scene, polygons = (
        site / "1999-11-18.tif",
        geopandas.read_file(site / "polygons.gpkg")[["id", "geometry"]],
    )
    with rasterio.open(scene) as source:
        # The darkest way in the infrared, down the narrow reach.
        river = np.array(
            route_through_array(np.exp(source.read((4, 5)).sum(0) / 600), (209, 1), (150, 72))[0]
        )
        spots = river[:: len(river) // 11]
        points = geopandas.GeoSeries.from_xy(*source.xy(*spots.T), crs=source.crs).to_crs(
            polygons.crs
        )
    both = pd.concat(
        [polygons, geopandas.GeoDataFrame({"id": [2] * len(spots)}, geometry=points)],
        ignore_index=True,
    )
    before, after = (
        lc.classify(scene, lc.train(scene, one, config=QUICK)).to_numpy() == 2
        for one in (polygons, both)
    )
    assert before[*river.T].mean() < 0.2
    assert after[*spots.T].all() and after[*river.T].mean() > 0.8 and after.mean() < 0.03


@pytest.fixture(scope="module")
def relabelled():
    """A dozen points call a stand of forest shrubland: the model, and the stand."""
    rows, cols = np.mgrid[300:312:3, 252:261:3].reshape(2, -1)
    labels = geopandas.read_file(POINTS)[["id", "geometry"]]
    labels = pd.concat(
        [labels, points_at(rows, cols, id=[4] * len(rows)).to_crs(labels.crs)], ignore_index=True
    )
    return lc.train(STACK, labels, config=QUICK).model, np.s_[300:310, 252:259]


def test_labels_take_effect_around_them(relabelled, point_run):
    model, stand = relabelled
    assert np.mean(point_run.codes[stand] == 4) < 0.2
    assert np.mean(lc.classify(STACK, model).to_numpy()[stand] == 4) > 0.8


@pytest.mark.parametrize("change", ["another date", "other ground"])
def test_corrections_hold_only_in_the_labelled_image(relabelled, tmp_path, change):
    model, values = relabelled[0], stack_values()
    with rasterio.open(STACK) as source:
        transform = source.transform
    if change == "another date":
        values = (
            values + np.random.default_rng(0).normal(0, 1, values.shape) * (values > 0)
        ).astype("f4")
    else:
        transform = transform * Affine.translation(4000, 0)
    path = write_like(tmp_path / "scene.tif", values, transform=transform)
    assert np.array_equal(
        lc.classify(path, model), lc.classify(path, replace(model, sites=LabelSites()))
    )


def test_a_change_under_the_labels_shows(relabelled, tmp_path):
    (model, stand), values = relabelled, stack_values()
    values[:, 297:313, 249:262] = np.median(values[:, read(REFERENCE) == 3], axis=1)[:, None, None]
    path = write_like(tmp_path / "cleared.tif", values)
    assert np.mean(lc.classify(path, model).to_numpy()[stand] == 4) < 0.1


def test_kriging_raises_kappa(model, point_run):
    plain = lc.classify(STACK, replace(model, sites=LabelSites())).to_numpy().astype(int)
    assert kappa(point_run.codes) > kappa(np.where(plain > 0, plain, -1)) + 0.01


@pytest.fixture(scope="module")
def two_dates():
    """A model of two dates, whose first has cloud along its top; and those dates."""
    first = lc.open_scene(STACK)[:, 150:350, 150:350].load()
    second = first.copy(data=first.data[:, :, ::-1])
    cloudy = first.copy()
    cloudy.data[:, :60] = np.nan
    return lc.train(cloudy, POINTS, with_=second, config=QUICK).model, cloudy, second


def corrected_places(model, first, second):
    with Call({"with_": second}, SceneOptions) as call:
        scene = model.prepare(call.scene(first), match=False, judge=False)
        return sum(len(kriging.places) for kriging in krigings_for(scene, model, scene.grid.window))


@pytest.mark.parametrize("clouded", [None, 0, 1])
def test_corrections_hold_on_the_labelled_dates_under_more_cloud(two_dates, clouded):
    model, *dates = two_dates
    if clouded is not None:
        dates[clouded] = dates[clouded].copy()
        dates[clouded].data[:, :, :140] = np.nan
    assert corrected_places(model, *dates) == len(model.corrections[0].values) > 20


@pytest.mark.parametrize("replaced", [0, 1])
def test_corrections_end_if_any_date_is_another_however_little_it_shows(two_dates, replaced):
    model, *dates = two_dates
    dates[replaced] = dates[replaced].copy(data=dates[replaced].data + 5)
    dates[replaced].data[:, :, :140] = np.nan
    assert corrected_places(model, *dates) == 0
