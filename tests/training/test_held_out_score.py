"""The score that training reports, and the labels that it doubts."""

import geopandas
import numpy as np
import pandas as pd
import pytest
from runs import (
    POINTS,
    POLYGONS,
    REFERENCE,
    SHORT,
    STACK,
    kappa,
    points_at,
    read,
    train_and_map,
    valid_pixels,
    write_places,
)

from landcover.config import load_config
from landcover.config.automatic import settle
from landcover.training.fitting import Learner
from landcover.training.labelling import Votes
from landcover.training.recipe import Recipe
from landcover.training.scoring import hold_out

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def train(cli, tmp_path):
    def run(places, scene=STACK, options=SHORT):
        labels = write_places(tmp_path / "labels.gpkg", places)
        return cli.json(
            "train", scene, "--labels", labels, "-o", tmp_path / "m.model", "--overwrite", *options
        )

    return run


@pytest.fixture(scope="module")
def para(data):
    return data / "sites" / "para", geopandas.read_file(
        data / "sites" / "para" / "trainingPolygons.gpkg"
    )


def test_classes_shuffled_among_polygons_score_near_zero(train, para):
    scene, places = para
    shuffles = (np.random.default_rng(seed).permutation(places["class"]) for seed in range(3))
    options = *SHORT, "--object-size", 12
    kappas = [
        train(places.assign(**{"class": classes}), scene, options)["kappa"] for classes in shuffles
    ]
    assert abs(np.mean(kappas)) < 0.2


def test_clustered_points_with_shuffled_classes_score_near_zero(train):
    rng = np.random.default_rng(0)
    centres = np.mgrid[70:400:60, 80:420:60].reshape(2, -1)
    rows, cols = np.repeat(centres, 12, 1) + rng.integers(-3, 4, (2, 12 * centres.shape[1]))
    found = train(points_at(rows, cols, id=np.repeat(rng.permutation(centres.shape[1]) % 3, 12)))
    assert "cluster" in found["score_method"]
    assert abs(found["kappa"]) < 0.3


def test_points_given_twice_do_not_raise_the_score(train):
    places = geopandas.read_file(POINTS)
    assert train(pd.concat([places, places]))["kappa"] == pytest.approx(
        train(places)["kappa"], abs=0.1
    )


def test_points_given_twice_are_still_scattered_points(train):
    places = geopandas.read_file(POINTS)
    found = train(pd.concat([places, places]), options=(*SHORT, "--set", "score.folds=2"))
    assert "cluster" not in found["score_method"]


def test_too_few_polygons_give_a_map_but_no_number(cli, tmp_path, para):
    scene, places = para
    labels = write_places(tmp_path / "labels.gpkg", places.drop_duplicates("class"))
    run = train_and_map(cli, tmp_path, scene, labels, *SHORT)
    assert run.json["kappa"] is run.json["overall_accuracy"] is run.json["kappa_interval"] is None
    assert "too few" in run.json["score_method"]
    assert np.unique(run.codes).tolist() == [row["code"] for row in run.json["classes"]]


@pytest.mark.parametrize("each", [1, 2, 3])
def test_a_handful_of_points_gives_a_map(cli, tmp_path, each):
    rng, reference = np.random.default_rng(each), np.where(valid_pixels(), read(REFERENCE), 0)
    rows, cols = np.vstack([rng.choice(np.argwhere(reference == code), each) for code in (1, 5)]).T
    labels = write_places(tmp_path / "labels.gpkg", points_at(rows, cols, id=reference[rows, cols]))
    codes = train_and_map(cli, tmp_path, STACK, labels, *SHORT).codes
    assert np.unique(codes).tolist() == [-1, 1, 5]
    assert np.isfinite(kappa(codes))


def test_a_class_of_one_polygon_is_named_as_unscored(train, para):
    scene, places = para
    found = train(places[(places["class"] != "water") | ~places["class"].duplicated()], scene)
    assert found["kappa"] > 0.8
    assert any("left out of the score" in text and "water" in text for text in found["warnings"])


def test_no_polygon_lies_on_both_sides_of_a_fold(train, monkeypatch):
    kept, fit_fold = [], Learner.fit_fold

    def watched(self, x, y, groups, *rest):
        kept.append(np.bincount(groups, minlength=34))
        return fit_fold(self, x, y, groups, *rest)

    monkeypatch.setattr(Learner, "fit_fold", watched)
    found = train(geopandas.read_file(POLYGONS))
    whole = np.max(kept, 0)
    assert "by polygon" in found["score_method"]
    assert whole.sum() == sum(row["samples"] for row in found["classes"])
    assert np.array_equal(np.sort(kept, 0), [0 * whole, *[whole] * (len(kept) - 1)])


def test_planted_wrong_labels_are_named(train, para):
    scene, places = para[0], para[1].copy()
    planted = [places.index[places["class"] == name][2] for name in ("water", "forest")]
    places.loc[planted, "class"] = "cleared", "water"
    doubts = train(places, scene)["doubtful"]
    # A GeoPackage counts its features from 1.
    assert {(planted[0] + 1, "water"), (planted[1] + 1, "forest")} <= {
        (d["feature"], d["mapped"]) for d in doubts
    }
    assert len(doubts) < len(places) / 4


def test_random_points_in_a_narrow_valley_are_scored(train):
    places = np.argwhere(valid_pixels() & (read(REFERENCE) > 0))
    rows, cols = np.random.default_rng(0).choice(places[np.ptp(places, axis=1) < 25], 500).T
    found = train(
        points_at(rows, cols, id=read(REFERENCE)[rows, cols]),
        options=(*SHORT, "--set", "score.folds=2"),
    )
    assert found["kappa"] is not None, found["score_method"]


def test_a_faultless_score_on_few_places_still_has_a_wide_interval():
    y = np.repeat([0, 1], 10)
    x, rows = np.c_[y + np.linspace(0, 0.01, 20)], np.arange(20)
    learner = Learner(
        settle(load_config(None, {"search.enabled": False}), False), ["a", "b"], Recipe.for_table(1)
    )
    votes = Votes(rows, y, rows, np.ones(20, int))
    score = hold_out(
        learner,
        (x, y, rows),
        votes,
        lambda fits, _: [fit.classifier.probabilities(x) for fit in fits],
    )
    # No error in 20 allows an error rate of 0.1684 at 95%, and chance is wrong half of the time.
    assert score.confusion.kappa == 1 and score.interval == pytest.approx(
        (1 - 2 * 0.1684, 1), abs=1e-3
    )
