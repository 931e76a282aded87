"""`change` on the sample scene and its simulated second date, public pairs and class maps."""

import csv
import shutil
from xml.etree import ElementTree

import browser
import geopandas
import numpy as np
import pytest
import rasterio
import rioxarray
import runs
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from runs import POLYGONS, SITE, STACK, read, stack_values, write_like
from scipy import ndimage
from sklearn.metrics import cohen_kappa_score

import landcover as lc
from landcover.changes.no_change import Regressions
from landcover.io.maps.reading import open_map
from landcover.io.scenes.discovery.finding import find_scenes

LATER, LOSS = SITE / "simulated_later.tif", SITE / "simulated_loss.tif"
PIXEL_HECTARES = 28.5**2 / 1e4
QUICK = {"search.enabled": False, "score.enabled": False}


@pytest.fixture(scope="module")
def labelled(cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("labelled") / "change.tif"
    return path, cli.json(
        "change", STACK, LATER, "--labels", POLYGONS, "-o", path, "--qgis", *runs.UNSCORED
    )


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    return read(
        lc.change(STACK, LATER, tmp_path_factory.mktemp("plain") / "change.tif", workers=1).written[
            "map"
        ]
    )


def changed(tmp_path, values, **options):
    """The result of comparing the sample scene with `values`."""
    return lc.change(
        STACK, write_like(tmp_path / "after.tif", values), tmp_path / "change.tif", **options
    )


def noisy(deviation, values=None):
    values = stack_values() if values is None else values
    hazy = 0.85 * values + 12 + np.random.default_rng(0).normal(0, deviation, values.shape)
    return (hazy.clip(1) * values.all(0)).astype(np.float32)


def test_it_finds_the_clearings_and_little_else(unlabelled):
    truth = read(LOSS)
    assert np.array_equal(unlabelled > 0, truth > 0)
    assert (unlabelled[truth == 2] == 2).mean() > 0.9
    assert (unlabelled[truth == 1] == 2).mean() < 0.01


def test_tiles_workers_and_arrays_give_the_same_map(unlabelled, tmp_path):
    dates = (rioxarray.open_rasterio(path, masked=True) for path in (STACK, LATER))
    lc.change(*dates, tmp_path / "tiled.tif", workers=3, config={"map.tile_size": 100})
    assert np.array_equal(read(tmp_path / "tiled.tif"), unlabelled)


def test_a_scene_against_itself_has_no_change(cli, tmp_path):
    result = cli.json(
        "change", STACK, STACK, "--labels", POLYGONS, "-o", tmp_path / "same.tif", *runs.UNSCORED
    )
    assert (result["changed_hectares"], result["transitions"], result["shift_pixels"]) == (0, [], 0)


@pytest.mark.parametrize("deviation", [0.5, 3, 12])
def test_noise_and_haze_are_not_change(deviation, tmp_path):
    assert changed(tmp_path, noisy(deviation)).changed_share < 0.005


def test_a_curved_relation_is_little_change(tmp_path):
    assert (
        changed(tmp_path, noisy(1, 16 * np.sqrt(stack_values().astype(float)))).changed_share < 0.02
    )


def test_a_softer_sensor_is_not_change(tmp_path):
    softer = ndimage.gaussian_filter(
        np.where(runs.valid_pixels(), stack_values(), np.nan), (0, 0.6, 0.6)
    )
    assert changed(tmp_path, noisy(1, np.nan_to_num(softer))).changed_share < 0.005


def test_ground_that_either_date_lacks_is_no_data(tmp_path):
    values = noisy(1)
    values[:, 100:150, 100:200] = values[:, ::20] = 0
    result = changed(tmp_path, values)
    assert np.array_equal(read(result.written["map"]) > 0, values.all(0))
    assert result.changed_share < 0.005


def test_each_date_has_its_mask_and_the_area_crops(cli, tmp_path):
    values, masks, clouds = noisy(1), [], np.zeros((2, 443, 489), np.uint8)
    clouds[0, 100:130, 100:130] = clouds[1, 150:190, 150:190] = 1
    values[:, clouds[1] == 1] = 255
    for date, cloud in enumerate(clouds):
        masks += [
            "--mask",
            write_like(tmp_path / f"mask{date}.tif", cloud[None], names=["cloud"], nodata=None),
        ]
    corners = runs.points_at([80, 219], [80, 219])
    geopandas.GeoSeries([shapely.box(*corners.total_bounds).buffer(5)], crs=corners.crs).to_file(
        tmp_path / "area.gpkg"
    )
    after, output = write_like(tmp_path / "after.tif", values), tmp_path / "change.tif"
    result = cli.json(
        "change", STACK, after, *masks, "--area", tmp_path / "area.gpkg", "-o", output
    )
    assert np.array_equal(read(output) < 0, clouds.any(0)[80:220, 80:220])
    assert result["changed_hectares"] < 0.005 * result["unchanged_hectares"]


def test_a_study_area_that_changed_throughout_is_judged_by_the_ground_around(tmp_path):
    values = noisy(1)
    values[:, 200:240, 200:240] = values[::-1, 200:240, 200:240] * 1.5
    corners = runs.points_at([200, 239], [200, 239])
    area = geopandas.GeoSeries([shapely.box(*corners.total_bounds).buffer(5)], crs=corners.crs)
    assert changed(tmp_path, values, area=area).changed_share > 0.99


@pytest.mark.parametrize(
    ("down", "right", "said"), [(0, 2, "2.0 right, 0.0"), (-3, -4, "5.0 pixels"), (40, 0, "40.0")]
)
def test_shifted_dates_are_refused_with_the_shift(down, right, said, tmp_path):
    with pytest.raises(lc.LandcoverError, match=f"shifted.*{said}"):
        changed(tmp_path, np.roll(noisy(2), (down, right), (1, 2)))
    assert not (tmp_path / "change.tif").exists()


@pytest.mark.parametrize("right", [0.5, 1])
def test_a_shift_of_up_to_a_pixel_is_taken_out(right, tmp_path):
    moved = ndimage.shift(
        np.where(runs.valid_pixels(), noisy(1), np.nan), (0, 0, right), order=1, cval=np.nan
    )
    result = changed(tmp_path, np.nan_to_num(moved))
    assert result.shift.right == pytest.approx(right, abs=0.1)
    assert result.changed_share < 0.01


def test_another_extent_is_no_shift(unlabelled, tmp_path):
    with rasterio.open(STACK) as scene:
        transform = scene.transform * Affine.translation(70, 50)
    part = write_like(tmp_path / "part.tif", stack_values(LATER)[:, 50:, 70:], transform=transform)
    codes = read(lc.change(STACK, part, tmp_path / "change.tif").written["map"])
    assert (codes[:50] == -1).all() and (codes[50:, 70:] == unlabelled[50:, 70:]).mean() > 0.995


def test_unrelated_ground_is_warned_of(tmp_path):
    assert "too few edges in common" in " ".join(
        changed(tmp_path, stack_values()[:, ::-1, ::-1]).warnings
    )


def test_mistakes_are_named(cli, olinda, tmp_path):
    output = "-o", tmp_path / "change.tif"
    assert "do not overlap" in cli.error("change", STACK, olinda, *output)
    assert "two scenes or two class maps" in cli.error("change", STACK, runs.REFERENCE, *output)
    assert "Leave out --labels" in cli.error("change", LOSS, LOSS, "--labels", POLYGONS, *output)
    assert "does not exist" in cli.error("change", tmp_path / "absent.tif", LOSS, *output)
    halves = [stack_values() * (np.arange(489) // 250 == half) for half in (0, 1)]
    apart = [write_like(tmp_path / f"half{at}.tif", values) for at, values in enumerate(halves)]
    assert "no valid pixel in common" in cli.error("change", *apart, *output)
    first = shutil.copy(STACK, tmp_path / "change-before.tif")
    assert "is an input" in cli.error(
        "change", first, LATER, "--labels", POLYGONS, *output, "--overwrite"
    )
    assert not (tmp_path / "change.tif").exists()


def test_the_maps_the_table_and_the_figures_agree(labelled):
    path, result = labelled
    codes, before, after = (read(result["files"][kind]) for kind in ("map", "before", "after"))
    assert np.array_equal(codes == 1, (before == after) & (before > 0)) and np.array_equal(
        codes < 0, after < 0
    )
    code_of = {
        land.name: land.code
        for land in open_map(path.with_name("change-before.tif")).info.legend.classes
    }
    with path.with_suffix(".csv").open(encoding="utf-8-sig") as file:
        table = {row["from \\ to (ha)"]: row for row in csv.DictReader(file)}
    for one in result["transitions"]:
        pixels = (before == code_of[one["from"]]) & (after == code_of[one["to"]])
        assert np.array_equal(codes == one["code"], pixels)
        assert one["hectares"] == pytest.approx(pixels.sum() * PIXEL_HECTARES, rel=1e-3)
        assert float(table[one["from"]][one["to"]]) == pytest.approx(one["hectares"], abs=1e-4)
    assert result["changed_hectares"] == pytest.approx(
        sum(one["hectares"] for one in result["transitions"])
    )


def test_labelled_tiles_have_no_seams(labelled, cli, tmp_path):
    small = "--set", "map.tile_size=130", "--workers", 2
    cli.json(
        "change",
        STACK,
        LATER,
        "--labels",
        POLYGONS,
        "-o",
        tmp_path / "tiled.tif",
        *small,
        *runs.UNSCORED,
    )
    assert np.array_equal(read(tmp_path / "tiled.tif"), read(labelled[0]))


def test_small_clearings_get_the_right_transition(labelled, tmp_path):
    values, planted = stack_values(), np.zeros((443, 489), bool)
    forest = ndimage.minimum_filter(read(labelled[1]["files"]["before"]) == 5, 5)
    with rasterio.open(STACK) as scene:
        places = geopandas.read_file(POLYGONS).query("label == 'developed'").to_crs(scene.crs)
        town = rasterio.features.rasterize(
            places.geometry, scene.shape, transform=scene.transform
        ).astype(bool)
    for row, col in np.argwhere(forest[::16, ::16]) * 16:
        planted[row - 1 : row + 2, col - 1 : col + 2] = True
    values[:, planted] = np.random.default_rng(0).choice(
        values[:, town & values.all(0)], planted.sum(), axis=1
    )
    result = changed(tmp_path, noisy(3, values), labels=POLYGONS, config=QUICK)
    codes = read(result.written["map"])
    largest = max(result.transitions, key=lambda transition: transition.hectares)
    assert (
        largest.land.name == "forest to developed" and (codes[planted] == largest.code).mean() > 0.8
    )
    assert (codes[~planted & (codes > 0)] > 1).mean() < 0.01


def test_a_sample_of_a_change_map_gives_loss_an_interval(labelled):
    path, result = labelled
    points, legend = lc.sample(path, 300), open_map(path).info.legend
    with rasterio.open(path) as dataset:
        mapped = [code for (code,) in dataset.sample(points.get_coordinates().to_numpy())]
    points["class"] = list(map({land.code: land.name for land in legend.classes}.get, mapped))
    assessed = lc.assess(path, points)
    assert assessed.weighted and assessed.confusion.overall_accuracy == 1
    assert open_map(path).info.trained[0].pixels > 1000
    assert len(assessed.names) == len(result["transitions"]) + 1


def test_a_pattern_gathers_the_loss_of_a_class(labelled, cli, tmp_path):
    path, result = labelled
    areas = cli.json(
        "refine",
        path,
        "--merge",
        "loss=Forest to *",
        "--merge",
        "other=*",
        "-o",
        tmp_path / "loss.tif",
    )
    lost = sum(one["hectares"] for one in result["transitions"] if one["from"] == "forest")
    assert [one["name"] for one in areas["areas"]] == ["other", "loss", "unmapped"]
    assert areas["areas"][1]["hectares"] == pytest.approx(lost)


def test_the_report_and_the_project_show_both_dates(labelled):
    path, result = labelled
    page = browser.open_page(path.with_suffix(".html"))
    assert page.tags.count("img") == 5 and f"{result['changed_hectares']:,.1f} ha" in page.texts
    sources = [one.text for one in ElementTree.parse(path.with_suffix(".qgs")).iter("datasource")]
    assert len(sources) == 6 and all((path.parent / source).is_file() for source in sources)


def test_a_sample_of_change_is_labelled_on_both_dates(cli, labelled, tmp_path):
    cli.json("sample", labelled[0], "-n", 200, "-o", tmp_path / "points.gpkg", "--qgis")
    names = [one.text for one in ElementTree.parse(tmp_path / "points.qgs").iter("layername")]
    assert names == [
        "Sample points",
        "Scene after (swir1, nir, red)",
        "Scene before (swir1, nir, red)",
    ]


def test_two_class_maps_are_cross_tabulated(cli, tmp_path):
    before, after = np.array([[[1, 1, 1], [2, 2, 0]], [[1, 2, 3], [2, 1, 1]]], np.uint8)
    paths = [
        write_like(tmp_path / f"{at}.tif", one[None], names=["class"])
        for at, one in enumerate((before, after))
    ]
    result = cli.json("change", *paths, "-o", tmp_path / "change.tif")
    # Pairs of unlike classes count from 2: 1 to 2, 1 to 3, 2 to 1, and so on.
    assert read(tmp_path / "change.tif").tolist() == [[1, 2, 3], [1, 4, -1]]
    assert [(one["from"], one["to"]) for one in result["transitions"]] == [
        ("1", "2"),
        ("1", "3"),
        ("2", "1"),
    ]
    assert result["changed_hectares"] == pytest.approx(3 * PIXEL_HECTARES, rel=1e-3)
    assert "errors of the two maps add up" in result["warnings"][0]


def test_shifted_class_maps_are_refused(cli, tmp_path):
    moved = write_like(
        tmp_path / "moved.tif", np.roll(stack_values(runs.REFERENCE), 3, 2), runs.REFERENCE
    )
    assert "by 3.0 pixels" in cli.error(
        "change", runs.REFERENCE, moved, "-o", tmp_path / "change.tif"
    )


@pytest.mark.parametrize(("name", "least_kappa"), [("taizhou", 0.96), ("nanjing", 0.76)])
def test_the_public_references(name, least_kappa, data, tmp_path):
    site = data / "sites" / name
    result = lc.change(*sorted(site.glob("2*.tif")), tmp_path / "change.tif")
    reference = read(site / "change_reference.tif")
    assert (
        cohen_kappa_score(reference[reference > 0], read(result.written["map"])[reference > 0])
        >= least_kappa
    )


def test_the_seasons_of_chiapas_are_not_change(data, tmp_path):
    site, dates = data / "sites" / "chiapas", ("1999-11-18", "2002-04-16")
    scenes, masks = ([site / f"{date}{ending}.tif" for date in dates] for ending in ("", "_fmask"))
    result = lc.change(
        *scenes, tmp_path / "change.tif", labels=site / "polygons.gpkg", mask=masks, config=QUICK
    )
    assert result.changed_share < 0.1


@given(st.integers(0, 2**32 - 1), st.integers(1, 40))
def test_the_kernel_agrees_with_numpy(seed, width):
    random = np.random.default_rng(seed)
    source, target = random.normal(size=(2, 3, width, 8)).astype(np.float32)
    borders, residuals = (
        random.normal(size=shape).astype(np.float32) for shape in ((5, 7), (5, 13, 8))
    )
    inputs = np.concatenate([source[..., :6], np.ones((3, width, 1)), target[..., :6]], axis=2)
    matrices = residuals[(inputs[..., :7] @ borders.T).argmin(2), :, :6]
    expected = (np.einsum("rci,rcij->rcj", inputs, matrices) ** 2).sum(2)
    np.testing.assert_allclose(
        Regressions(borders, residuals).squares(source, target), expected, rtol=1e-4
    )


def averaged_copy(source, path, factor=3):
    """Write `source` with each block of `factor` by `factor` pixels averaged into one."""
    with rasterio.open(source) as dataset:
        values = dataset.read()
        transform = dataset.transform * Affine.scale(factor)
    bands, height, width = values.shape
    values = values[:, : height // factor * factor, : width // factor * factor]
    blocks = values.reshape(bands, height // factor, factor, width // factor, factor)
    means = blocks.mean(axis=(2, 4)) * blocks.all(axis=(0, 2, 4))
    return write_like(path, means.astype(np.float32), source, transform=transform)


@pytest.mark.parametrize("order", [1, -1])
def test_a_coarser_copy_is_not_change(order, data, tmp_path):
    fine = data / "sites" / "red_clover" / "2021-07-08.tif"
    dates = [fine, averaged_copy(fine, tmp_path / "coarse.tif")][::order]
    assert lc.change(*dates, tmp_path / "change.tif").changed_share < 0.005


def test_clearings_are_found_on_a_coarser_second_date(tmp_path):
    coarse = averaged_copy(LATER, tmp_path / "coarse.tif")
    found = read(lc.change(STACK, coarse, tmp_path / "change.tif").written["map"])
    truth = read(LOSS)
    assert (found[truth == 2] == 2).mean() > 0.8
    # A coarse pixel on the rim of a clearing has changed as a whole.
    far_from_clearings = ~ndimage.binary_dilation(truth == 2, iterations=4)
    assert (found[far_from_clearings] == 2).mean() < 0.005
    lc.change(STACK, coarse, tmp_path / "tiled.tif", config={"map.tile_size": 100})
    assert np.array_equal(read(tmp_path / "tiled.tif"), found)


def test_no_output_of_change_is_taken_for_a_scene(raleigh, tmp_path):
    dates = [shutil.copy(raleigh / name, tmp_path) for name in ("stack.tif", "simulated_later.tif")]
    lc.change(*dates, tmp_path / "change.tif", qgis=True)
    assert sorted(scene.name for scene in find_scenes([tmp_path])) == ["simulated_later", "stack"]
