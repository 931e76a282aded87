"""Labelling in rounds on the sample scene, with its reference map for the answers."""

import sqlite3
from contextlib import closing

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import runs
from runs import POINTS, POLYGONS, REFERENCE, STACK

import landcover as lc
from landcover.errors import InputError
from landcover.io.labels.reading import read_labels
from landcover.suggesting.rounds import answered_rounds

NAMES = dict(gpd.read_file(POINTS)[["id", "label"]].to_numpy())


def answered(points):
    with rasterio.open(REFERENCE) as reference:
        places = points.to_crs(reference.crs).get_coordinates().to_numpy()
        return points.assign(label=[NAMES.get(code) for [code] in reference.sample(places)])


@pytest.fixture(scope="module")
def folder(cli, tmp_path_factory):
    """A model from the polygons, and 60 suggested points."""
    folder = tmp_path_factory.mktemp("rounds")
    outputs = ["-o", folder / "first.tif", "--save-model", folder / "first.model"]
    suggest = ["--suggest", folder / "round1.gpkg", "--set", "suggest.count=60"]
    first = cli.json("classify", STACK, "--labels", POLYGONS, *outputs, *suggest, *runs.UNSCORED)
    assert first["map_accuracy"] is None
    assert first["files"]["suggestions"] == str(folder / "round1.gpkg")
    return folder


@pytest.fixture(scope="module")
def points(folder):
    return gpd.read_file(folder / "round1.gpkg", layer=0)


@pytest.fixture(scope="module")
def model(folder):
    return lc.load_model(folder / "first.model")


@pytest.fixture(scope="module")
def second(folder, points, model):
    """The run like that model, with all points answered but the third and the last five."""
    answers = answered(points)
    answers.loc[[2, *range(55, 60)], "label"] = None
    answers.to_file(folder / "answers.gpkg")
    return lc.classify(
        STACK,
        labels=[POLYGONS, folder / "answers.gpkg"],
        output=folder / "second.tif",
        like=model,
        save_model=folder / "second.model",
        suggest=True,
        qgis=True,
        config={"score.enabled": True, "score.folds": 2, "suggest.count": 1000},
    )


def rounds_of(model, *sources):
    labels = read_labels([POLYGONS, *sources])
    return answered_rounds(labels, model.trained[0].grid)


def test_the_file_has_an_empty_class_a_list_of_classes_and_no_guess(folder, points):
    with rasterio.open(STACK) as scene:
        assert points.crs == scene.crs
    assert list(points) == ["point", "label", "round", "lon", "lat", "suggestion", "geometry"]
    assert points["point"].tolist() == list(range(1, 61))
    assert points["label"].isna().all()
    assert points.geometry.is_unique
    assert not points.intersects(gpd.read_file(POLYGONS).to_crs(points.crs).union_all()).any()
    with closing(sqlite3.connect(folder / "round1.gpkg")) as database:
        [style] = database.execute("SELECT styleQML FROM layer_styles").fetchone()
    assert 'name="forest" value="forest"' in style


@pytest.mark.parametrize(("tile_size", "workers"), [(100, 2), (1024, 1)])
def test_a_saved_model_gives_the_same_points_in_memory_from_any_tiles(
    model, points, tile_size, workers
):
    settings = {"suggest.count": 60, "map.tile_size": tile_size}
    land = lc.classify(STACK, model, suggest=True, workers=workers, config=settings)
    assert land.attrs["suggestions"].geometry.tolist() == points.geometry.tolist()


def test_a_quarter_is_uniform_and_the_rest_is_doubtful_and_reaches_rare_classes(model):
    land = lc.classify(STACK, model, confidence=True, suggest=True, config={"suggest.count": 400})
    suggested = land.attrs["suggestions"]
    rows, cols = rasterio.transform.rowcol(
        land.rio.transform(), suggested.geometry.x, suggested.geometry.y
    )
    confidence = land.confidence.to_numpy()
    is_uniform = suggested["point"] % 4 == 2
    # The mean of 100 confidences has a standard error of about 0.02.
    everywhere = np.nanmean(confidence)
    assert confidence[rows, cols][is_uniform].mean() == pytest.approx(everywhere, abs=0.06)
    assert confidence[rows, cols][~is_uniform].mean() < everywhere - 0.1
    assert set(land.to_numpy()[rows, cols]) == set(land.to_numpy()[~np.isnan(confidence)])


def test_the_estimate_leads_and_holds_the_true_accuracy(folder, second):
    mapped = runs.read(folder / "second.tif")
    truth = (mapped == runs.read(REFERENCE))[mapped >= 0].mean()
    accuracy = second.to_json()["map_accuracy"]
    assert accuracy["low_95"] < truth < accuracy["high_95"]
    # The last five were not reached, so they do not count as skipped.
    assert (accuracy["answered"], accuracy["skipped"]) == (54, 1)
    assert [entry["round"] for entry in accuracy["rounds"]] == [0, 1]
    assert second.summary()[0].startswith("The map's accuracy is estimated at")
    page = second.written["report"].read_text(encoding="utf-8")
    assert "accuracy, estimated" in page
    assert "not yet measured" not in page + repr(second)
    assert not any("no class" in warning for warning in second.warnings)


def test_answers_change_neither_the_classes_nor_how_polygons_are_treated(second, model):
    assert second.training.model.legend == model.legend
    assert second.training.model.hand_picked
    assert second.training.score.groups <= 29  # the polygons on valid pixels


def test_unanswered_points_are_not_asked_again(second, points):
    assert set(second.suggestions["round"]) == {2}
    assert not second.suggestions.intersects(points.union_all()).any()
    unanswered = points.iloc[[2, *range(55, 60)]].union_all()
    assert second.suggestions.distance(unanswered).min() > 2 * 28.5


@pytest.mark.usefixtures("second")
def test_a_saved_model_keeps_its_unanswered_points(folder, points):
    unanswered = points.iloc[[2, *range(55, 60)]].get_coordinates().to_numpy()
    saved = lc.load_model(folder / "second.model")
    np.testing.assert_array_equal(saved.sites.unanswered, unanswered)


def test_a_file_with_no_answer_changes_nothing(folder):
    alone = read_labels(POLYGONS)
    labels = read_labels([folder / "round1.gpkg", POLYGONS])
    assert (labels.legend, labels.warnings) == (alone.legend, alone.warnings)
    assert len(labels.places) == len(alone.places)
    assert len(labels.unanswered) == 60


SAVED_AS = {
    "a.shp": lambda points, path: points.to_file(path),
    "a.geojson": lambda points, path: points.to_crs(4326).to_file(path),
    "fields.csv": lambda points, path: points.drop(columns="geometry").to_csv(path, index=False),
    "xy.csv": lambda points, path: (
        points.get_coordinates().join(points.drop(columns="geometry")).to_csv(path, index=False)
    ),
    "wkt.csv": lambda points, path: points.to_file(path, driver="CSV", GEOMETRY="AS_WKT"),
    "comma.csv": lambda points, path: (
        points.drop(columns="geometry").iloc[::-1].to_csv(path, sep=";", decimal=",", index=False)
    ),
    "rounded.csv": lambda points, path: points.drop(columns="geometry").to_csv(
        path, float_format="%.2f", index=False
    ),
    "twice.gpkg": lambda points, path: pd.concat(
        [points.assign(layer="a", label=None), points.assign(layer="b")], ignore_index=True
    ).to_file(path),
    "capitals.gpkg": lambda points, path: (
        points.assign(label=points["label"].str.upper())
        .rename(columns={"suggestion": "SUGGESTION", "label": "LABEL"})
        .to_file(path)
    ),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_answers_survive_any_format(model, points, tmp_path, name):
    answers = answered(points)
    SAVED_AS[name](answers, tmp_path / name)
    [expected], _ = rounds_of(model, answers)
    [read], notes = rounds_of(model, tmp_path / name)
    assert not notes
    assert (len(read.answered), read.was_right.sum()) == (60, expected.was_right.sum())
    assert read_labels([POLYGONS, tmp_path / name]).legend == model.legend


def test_a_point_counts_by_the_map_that_suggested_it(folder, model, points):
    answers = answered(points)
    with rasterio.open(folder / "first.tif") as first:
        guesses = [NAMES[code] for [code] in first.sample(points.get_coordinates().to_numpy())]
    [read], _ = rounds_of(model, answers)
    assert read.was_right.tolist() == (answers["label"] == guesses).tolist()


def test_rounds_merged_into_one_file_stay_apart(model, points, second):
    both = pd.concat([answered(points), answered(second.suggestions[:20])], ignore_index=True)
    rounds, _ = rounds_of(model, both)
    assert [(entry.number, len(entry.answered)) for entry in rounds] == [(1, 60), (2, 20)]


def test_moved_and_deleted_points_count_as_skipped(model, points):
    answers = answered(points)
    answers.loc[0, "geometry"] = answers.geometry.translate(60)[0]
    [read], _ = rounds_of(model, answers.drop(index=5))
    assert (len(read.answered), len(read.skipped)) == (58, 2)


def test_a_round_from_before_a_class_was_renamed_is_left_out(model, points):
    sources = [gpd.read_file(POLYGONS), answered(points)]
    labels = read_labels([source.replace("forest", "wood") for source in sources])
    rounds, [note] = answered_rounds(labels, model.trained[0].grid)
    assert not rounds
    assert "renamed or merged" in note


def test_an_answer_may_bring_a_new_class(model, points):
    legend = read_labels([POLYGONS, points.assign(label=["quarry"] + [None] * 59)]).legend
    assert set(legend.names) == {*model.legend.names, "quarry"}
    assert legend.codes[:-1].tolist() == model.legend.codes.tolist()


def test_a_damaged_record_is_refused(points):
    with pytest.raises(InputError, match="changed or cut short"):
        read_labels([POLYGONS, points.assign(suggestion=points["suggestion"].str[:50])])


def test_a_file_with_answers_is_never_overwritten(cli, folder, points, tmp_path):
    path = tmp_path / "points.gpkg"
    command = ["classify", STACK, "--model", folder / "first.model", "-o", tmp_path / "map.tif"]
    points.assign(label=["forest"] + [None] * 59).to_file(path)
    assert "holds answers" in cli.error(*command, "--suggest", path, "--overwrite")
    assert gpd.read_file(path)["label"][0] == "forest"
    points.to_file(path)
    assert cli.json(*command, "--suggest", path, "--overwrite")["map_accuracy"] is None
    assert len(gpd.read_file(path, layer=0)) == 25


def test_a_few_points_of_each_class_do_not_pose_as_the_maps_accuracy(tmp_path):
    few = gpd.read_file(POINTS).groupby("label").head(8)
    settings = {"search.enabled": False, "score.folds": 2}
    result = lc.classify(STACK, labels=few, output=tmp_path / "map.tif", config=settings)
    assert result.to_json()["hand_picked"]
    assert result.map_accuracy is None
    assert "not yet measured" in repr(result)
    assert "overall accuracy" not in repr(result)


def test_points_are_suggested_on_two_dates_and_keep_a_field_of_codes(cli, tmp_path):
    # The second date is made from the first.
    with (
        rasterio.open(STACK) as first,
        rasterio.open(tmp_path / "b.tif", "w", **first.profile) as b,
    ):
        b.write(np.where(first.read() > 0, first.read() // 2 + 9, 0))
        b.descriptions = first.descriptions
    inputs = [STACK, "--with", tmp_path / "b.tif", "--labels", POLYGONS, "--field", "id"]
    outputs = ["-o", tmp_path / "map.tif", "--suggest", tmp_path / "points.gpkg"]
    cli.json("classify", *inputs, *outputs, *runs.UNSCORED)
    suggested = gpd.read_file(tmp_path / "points.gpkg", layer=0)
    assert (len(suggested), suggested["id"].count()) == (25, 0)
    with closing(sqlite3.connect(tmp_path / "points.gpkg")) as database:
        [style] = database.execute("SELECT styleQML FROM layer_styles").fetchone()
    assert 'name="forest" value="5"' in style
