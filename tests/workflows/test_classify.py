"""From a scene and labels to a map, through the command line."""

import json
import subprocess
import sys

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from runs import (
    POINTS,
    POLYGONS,
    REFERENCE,
    SHORT,
    STACK,
    UNSCORED,
    Run,
    apply,
    kappa,
    read,
    stack_values,
    train_and_map,
    valid_pixels,
    write_like,
    write_places,
)

import landcover
from landcover.core.scene import REFLECTIVE_BANDS
from landcover.io.maps.reading import open_map

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def default_run(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("defaults")
    path, model = folder / "map.tif", folder / "saved.model"
    extras = "--save-model", model, "--confidence", folder / "confidence.tif"
    return Run(
        cli.json("classify", STACK, "--labels", POINTS, "--field", "id", "-o", path, *extras),
        path,
        model,
    )


def test_the_default_map_is_whole_and_accurate(default_run):
    assert np.array_equal(default_run.codes >= 0, valid_pixels())
    assert kappa(default_run.codes) > 0.5
    with rasterio.open(default_run.path) as written, rasterio.open(STACK) as scene:
        assert (written.transform, written.crs) == (scene.transform, scene.crs)


def test_the_default_score_is_near_the_maps_true_kappa(default_run):
    found = default_run.json
    assert found.keys() >= {
        "objects",
        "selected_features",
        "evaluations",
        "kappa",
        "overall_accuracy",
        "timings",
    }
    assert 0 < len(found["selected_features"]) <= 24
    assert found["kappa_interval"][0] < found["kappa"] < found["kappa_interval"][1]
    assert found["kappa"] == pytest.approx(kappa(default_run.codes), abs=0.1)


def test_areas_count_the_maps_pixels_and_absent_classes_are_named(cli, point_run, tmp_path):
    with rasterio.open(STACK) as scene:
        corners = *scene.transform * (200, 212), *scene.transform * (212, 200)
        patch = geopandas.GeoDataFrame(geometry=[shapely.box(*corners)], crs=scene.crs)
    area = write_places(tmp_path / "patch.gpkg", patch)
    run = apply(cli, tmp_path, STACK, point_run.model, "--area", area)
    for row in run.json["areas"]:
        assert row["pixels"] == np.count_nonzero(run.codes == (row["code"] or -1))
        assert row["hectares"] == pytest.approx(row["pixels"] * 28.5**2 / 1e4)
    (warning,) = [text for text in run.json["warnings"] if "the map lacks" in text]
    classes = [row for row in run.json["areas"] if row["code"]]
    absent = [row["name"] for row in classes if not row["pixels"]]
    assert absent
    assert [row["name"] for row in classes if repr(row["name"]) in warning] == absent


def test_low_confidence_marks_the_errors(default_run):
    confidence, codes = read(default_run.path.with_name("confidence.tif")), default_run.codes
    assert np.array_equal(confidence >= 0, codes >= 0)
    right = (codes == read(REFERENCE))[codes >= 0][
        np.argsort(confidence[codes >= 0], kind="stable")
    ]
    by_fifth = [part.mean() for part in np.array_split(right, 5)]
    assert by_fifth == sorted(by_fifth)
    assert by_fifth[-1] > by_fifth[0] + 0.25


def test_confidence_is_a_percentage_without_smoothing_too(cli, tmp_path):
    run = train_and_map(cli, tmp_path, STACK, POINTS, *UNSCORED, "--set", "map.smoothing=0")
    apply(cli, tmp_path, STACK, run.model, "--objects", tmp_path / "objects.parquet")
    sure = pd.read_parquet(tmp_path / "objects.parquet")["confidence"]
    assert (
        sure.between(0, 1 + 1e-6).all() and (sure >= 1 / 7).mean() > 0.99
    )  # less only on unfamiliar ground


def test_a_saved_model_gives_the_same_map(cli, tmp_path, default_run):
    again = apply(cli, tmp_path, STACK, default_run.model)
    assert np.array_equal(again.codes, default_run.codes)
    assert again.json.keys() >= {"objects", "timings"}
    assert (
        cli.json("info", default_run.model)["selected_features"]
        == default_run.json["selected_features"]
    )


@pytest.mark.parametrize("workers", [1, 3])
def test_workers_change_neither_model_nor_map(cli, tmp_path, point_run, workers):
    run = train_and_map(cli, tmp_path, STACK, POINTS, *UNSCORED, "--workers", workers)
    assert run.model.read_bytes() == point_run.model.read_bytes()
    assert np.array_equal(run.codes, point_run.codes)


def test_another_seed_gives_another_search():
    # Two searches may well end on the same features, but they start from other random subsets.
    def first_objectives(seed):
        config = {"seed": seed, "search.iterations": 1, "score.enabled": False, "svm.folds": 2}
        return landcover.train(STACK, POINTS, config=config).fit.search.history[0].tolist()

    assert first_objectives(1) == first_objectives(1) != first_objectives(0)


def test_a_download_gives_one_result_in_separate_processes(cli, data, tmp_path):
    site, path = data / "sites" / "para", tmp_path / "other.tif"
    words = (
        "classify",
        site,
        "--labels",
        site / "trainingPolygons.gpkg",
        "-o",
        path,
        "--json",
        *SHORT,
    )
    other = json.loads(
        subprocess.run(
            [sys.executable, "-m", "landcover", *words], capture_output=True, check=True
        ).stdout
    )
    run = train_and_map(cli, tmp_path, site, site / "trainingPolygons.gpkg", *SHORT)
    assert (other["selected_features"], other["kappa"]) == (
        run.json["selected_features"],
        run.json["kappa"],
    )
    assert np.array_equal(read(path), run.codes)
    assert other["kappa"] > 0.9


def test_applying_a_model_imports_no_heavy_package(tmp_path, point_run):
    words = (
        "classify",
        STACK,
        "--model",
        point_run.model,
        "-o",
        tmp_path / "m.tif",
        "--confidence",
        tmp_path / "c.tif",
    )
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "landcover", *words],
        capture_output=True,
        check=True,
    )
    imported = {
        line.split("|")[-1].strip().split(".")[0] for line in done.stderr.decode().splitlines()
    }
    assert "numba" in imported
    assert not imported & {
        "sklearn",
        "imblearn",
        "geopandas",
        "pandas",
        "matplotlib",
        "dask",
        "skimage",
    }


def test_the_summary_names_classes_features_and_score(cli, tmp_path):
    done = cli.run("classify", STACK, "--labels", POLYGONS, "-o", tmp_path / "map.tif", *SHORT)
    assert done.exit_code == 0
    assert all(
        words in done.stdout
        for words in ("developed", "Hectares", "Agreement with the labels", "map.tif")
    )
    assert done.stdout.index("accuracy is not yet measured") < done.stdout.index("Producer")


@pytest.mark.parametrize(
    "setting",
    [
        "balancing.method=kmfos",
        "balancing.method=none",
        "segmentation.method=slic",
        "segmentation.method=felzenszwalb",
        "segmentation.object_size=2",
        "segmentation.object_size=60",
        "search.enabled=false",
        "map.smoothing=0",
    ],
)
def test_other_methods_give_a_whole_and_fair_map(cli, tmp_path, setting):
    codes = train_and_map(cli, tmp_path, STACK, POINTS, *UNSCORED, "--set", setting).codes
    assert np.array_equal(codes >= 0, valid_pixels())
    assert kappa(codes) > 0.35


@pytest.mark.parametrize(
    ("dtype", "fill", "tagged"),
    [("f4", np.nan, False), ("f8", -9.223372036854776e18, True), ("f8", -1.7e308, True)],
)
def test_no_data_conventions_give_the_same_map(cli, tmp_path, polygon_run, dtype, fill, tagged):
    values = np.where(stack_values() == 0, fill, stack_values()).astype(dtype)
    scene = write_like(tmp_path / "scene.tif", values, nodata=fill if tagged else None)
    assert np.array_equal(
        train_and_map(cli, tmp_path, scene, POLYGONS, *UNSCORED).codes, polygon_run.codes
    )


def test_band_files_give_the_stacks_map(cli, data, tmp_path, polygon_run):
    codes = train_and_map(
        cli, tmp_path, data / "sites" / "raleigh" / "bands", POLYGONS, *UNSCORED
    ).codes
    assert np.count_nonzero(codes < 0) == 81_535
    assert np.array_equal(codes, polygon_run.codes)


def test_settings_that_a_model_overrules_are_named(cli, tmp_path, point_run):
    same = apply(cli, tmp_path, STACK, point_run.model, *SHORT, "--set", "map.tile_size=128")
    assert "train again" not in same.said
    other = apply(
        cli, tmp_path, STACK, point_run.model, "--set=map.smoothing=0", "--set=legend.1.name=Town"
    )
    assert "To change 'map.smoothing', 'legend', train again" in other.said


def test_a_model_matches_bands_by_name(cli, tmp_path, point_run):
    scene = write_like(
        tmp_path / "reversed.tif", stack_values()[::-1], names=REFLECTIVE_BANDS[::-1]
    )
    assert np.array_equal(apply(cli, tmp_path, scene, point_run.model).codes, point_run.codes)


@pytest.mark.parametrize(
    "bands", [("nir",), ("blue", "green", "red"), (*REFLECTIVE_BANDS, "elevation")]
)
def test_fewer_and_extra_bands(cli, tmp_path, bands):
    layers = dict(zip(REFLECTIVE_BANDS, stack_values(), strict=True))
    values = (
        np.array([layers.get(band, layers["red"][::-1] | 1) for band in bands]) * valid_pixels()
    )
    scene = write_like(tmp_path / "scene.tif", values, names=bands)
    run = train_and_map(
        cli,
        tmp_path,
        scene,
        POINTS,
        *UNSCORED,
        "--bands",
        ",".join(bands),
        "--set",
        "search.enabled=false",
    )
    assert {name[5:] for name in run.json["selected_features"] if name.startswith("mean_")} == set(
        bands
    )
    assert np.array_equal(run.codes >= 0, valid_pixels())
    assert kappa(run.codes) > 0.2


def test_clouds_are_neither_trained_on_nor_mapped(cli, data, tmp_path):
    product = next((data / "products").glob("LC08_L2SP_*"))
    quality = next(product.glob("*_QA_PIXEL.TIF"))
    cloud = stack_values(quality) & 8 > 0
    classes = np.where(cloud, 3, 1 + (np.arange(60) > 30)).astype(np.uint8)
    run = train_and_map(
        cli,
        tmp_path,
        product,
        write_like(tmp_path / "l.tif", classes, quality, nodata=0),
        *UNSCORED,
    )
    assert np.count_nonzero(cloud) == 1710
    assert (run.codes[cloud[0]] == -1).all()
    assert [row["samples"] > 0 for row in run.json["classes"]] == [True, True, False]
    assert "No sample is left" in run.said
    masked = stack_values(quality) & 0b11110 > 0
    with rasterio.open(quality) as file:
        hectares = np.count_nonzero(masked) * file.res[0] * file.res[1] / 1e4
    assert cli.json("classify", product, "--model", run.model, "-o", tmp_path / "again.tif")[
        "cloud_hectares"
    ] == pytest.approx(hectares, rel=0.02)


def test_an_equal_crs_in_three_spellings_gives_the_same_map(cli, data, tmp_path):
    site = data / "sites" / "para"
    places = geopandas.read_file(original := site / "trainingPolygons.gpkg")
    assigned = write_places(tmp_path / "assigned.gpkg", places.set_crs(32622, allow_override=True))
    maps = []
    for labels in original, write_places(tmp_path / "shapes.shp", places), assigned:
        run = train_and_map(cli, tmp_path, site, labels, *UNSCORED)
        assert "CRS" not in run.said
        maps.append(run.codes)
    assert (np.array(maps) == maps[0]).all()


def test_null_and_empty_geometries_change_nothing(cli, tmp_path, polygon_run):
    places = geopandas.read_file(POLYGONS)
    places = pd.concat([places[:2].set_geometry([None, shapely.Polygon()], crs=places.crs), places])
    run = train_and_map(
        cli, tmp_path, STACK, write_places(tmp_path / "labels.gpkg", places), *UNSCORED
    )
    assert np.array_equal(run.codes, polygon_run.codes)
    assert "2 features" in " ".join(run.json["warnings"])


def test_a_stray_point_far_off_the_scene_changes_nothing(cli, tmp_path, point_run):
    places = geopandas.read_file(POINTS)
    places = pd.concat([places, places[:1].set_geometry([shapely.Point(0, 0)], crs=places.crs)])
    run = train_and_map(
        cli, tmp_path, STACK, write_places(tmp_path / "labels.gpkg", places), *UNSCORED
    )
    assert run.json["classes"] == point_run.json["classes"]
    assert np.array_equal(run.codes, point_run.codes)


def test_a_label_deep_in_no_data_is_skipped(cli, tmp_path):
    scene = write_like(tmp_path / "wide.tif", np.pad(stack_values(), ((0, 0), (0, 0), (0, 500))))
    places = geopandas.read_file(POLYGONS)
    places = pd.concat([places, places[:1].set_geometry(places[:1].translate(9000))])
    run = train_and_map(
        cli, tmp_path, scene, write_places(tmp_path / "labels.gpkg", places), *UNSCORED
    )
    assert "Used 29 of 35" in run.said


@pytest.mark.parametrize("shift", [-1, 249, 1000])
def test_class_zero_and_large_codes_cover_the_same_pixels(cli, tmp_path, polygon_run, shift):
    places = geopandas.read_file(POLYGONS)
    labels = write_places(tmp_path / "labels.gpkg", places.assign(id=places["id"] + shift))
    expected = np.where(polygon_run.codes < 0, -1, polygon_run.codes + shift)
    assert np.array_equal(train_and_map(cli, tmp_path, STACK, labels, *UNSCORED).codes, expected)


def test_a_class_raster_trains_and_is_held_out_by_block(cli, tmp_path):
    limits = "--set", "search.max_rows=600", "--set", "svm.max_rows=800", "--set", "score.folds=2"
    run = train_and_map(cli, tmp_path, STACK, REFERENCE, *SHORT, *limits)
    assert "block" in run.json["score_method"]
    assert kappa(run.codes) > 0.45
    assert run.json["kappa"] == pytest.approx(kappa(run.codes), abs=0.15)


def test_two_halves_of_a_scene_train_one_model(cli, tmp_path):
    with rasterio.open(STACK) as dataset:
        lower = dataset.transform * rasterio.Affine.translation(0, 220)
    north = write_like(tmp_path / "north.tif", stack_values()[:, :220])
    south = write_like(tmp_path / "south.tif", stack_values()[:, 220:], transform=lower)
    trained = cli.json(
        "train", north, south, "--labels", POINTS, "-o", tmp_path / "both.model", *SHORT
    )
    assert any("Used 562 of 1,000" in note for note in trained["notes"])
    assert all(trained["scene_kappas"][name] > 0.3 for name in ("north", "south"))
    assert kappa(apply(cli, tmp_path, STACK, tmp_path / "both.model").codes) > 0.45


def test_nothing_stale_outlives_an_overwritten_map(cli, data, tmp_path, point_run):
    site, path = data / "sites" / "para", apply(cli, tmp_path, STACK, point_run.model).path
    with rasterio.open(path) as dataset:
        dataset.stats()
    assert "STATISTICS_" in (tmp_path / "map.tif.aux.xml").read_text(encoding="utf-8")
    train_and_map(cli, tmp_path, site, site / "trainingPolygons.gpkg", *UNSCORED)
    assert list(open_map(path).info.legend.names) == ["cleared", "fallen_dry", "forest", "water"]
    for name in "map.qml", "map.tif.aux.xml":
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert "fallen_dry" in text
        assert "developed" not in text
        assert "STATISTICS_" not in text


def test_a_legend_in_a_config_saved_by_notepad_fixes_codes_and_colours(cli, tmp_path):
    places = geopandas.read_file(POLYGONS)[["label", "geometry"]].replace(
        {"label": {"water": "água 水"}}
    )
    config = tmp_path / "settings.toml"
    config.write_text(
        '[legend."água 水"]\ncode = 40\ncolour = "#0000ff"\n', encoding="utf-8-sig", newline="\r\n"
    )
    labels = write_places(tmp_path / "labels.gpkg", places)
    run = train_and_map(cli, tmp_path, STACK, labels, *UNSCORED, "--config", config)
    assert (40, "água 水", "#0000ff") in open_map(run.path).info.legend.classes
    assert np.mean(run.codes[valid_pixels() & (read(REFERENCE) == 6)] == 40) > 0.4


def test_a_killed_run_leaves_no_file_that_looks_finished(tmp_path, point_run):
    scene, folder = (
        write_like(tmp_path / "large.tif", np.tile(stack_values(), (4, 4))),
        tmp_path / "out",
    )
    outputs = "-o", folder / "map.tif", "--confidence", folder / "confidence.tif"
    command = [
        sys.executable,
        "-m",
        "landcover",
        "classify",
        scene,
        "--model",
        point_run.model,
        *outputs,
    ]
    with subprocess.Popen(
        [*command, "--set", "map.tile_size=64"], stderr=subprocess.PIPE, text=True
    ) as process:
        started = any("Classifying" in line for line in process.stderr)
        process.kill()
    assert started
    assert all(path.name.startswith(".") for path in folder.iterdir())
