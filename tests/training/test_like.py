import geopandas as gpd
import numpy as np
import pytest
import rasterio
import runs

import landcover as lc
from landcover.errors import ConfigError
from landcover.training.scoring import NEW, EarlierFolds, assign_outer_folds

QUICK = {"search.iterations": 2, "score.folds": 3}


def read(path):
    with rasterio.open(path) as raster:
        return raster.read(1)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A run in which half of the forest points are labelled as water."""
    folder = tmp_path_factory.mktemp("like")
    right = gpd.read_file(runs.POINTS)
    field = next(name for name in right if (right[name] == "forest").any())
    right = right[[field, "geometry"]].rename(columns={field: "class"})
    wrong = right.copy()
    wrong.loc[wrong.index[wrong["class"] == "forest"][::2], "class"] = "water"
    result = lc.classify(
        runs.STACK,
        labels=wrong,
        output=folder / "a.tif",
        save_model=folder / "a.model",
        config=QUICK,
    )
    return folder, right, wrong, result


def test_the_same_labels_give_the_same_map_and_score(first):
    folder, _, wrong, before = first
    after = lc.classify(
        runs.STACK, labels=wrong, output=folder / "same.tif", like=folder / "a.model"
    )
    assert np.array_equal(read(folder / "a.tif"), read(folder / "same.tif"))
    assert after.to_json()["evaluations"] == 0
    assert after.to_json()["kappa"] == before.to_json()["kappa"]
    assert after.to_json()["comparison"]["difference_interval"] == [0, 0]
    assert "The map is unchanged" in str(after)


def test_a_class_that_the_legend_renames_has_not_changed(first):
    folder, _, wrong, _ = first
    after = lc.classify(
        runs.STACK,
        labels=wrong,
        output=folder / "renamed.tif",
        like=folder / "a.model",
        config={"legend.forest.name": "Woodland"},
    )
    figures = after.to_json()
    assert "Woodland" in [land["name"] for land in figures["classes"]]
    assert figures["comparison"]["changed_share"] == 0
    assert figures["comparison"]["difference_interval"] == [0, 0]


def test_mended_labels_are_found_better_and_the_change_is_that_of_the_files(cli, first):
    folder, right, _, before = first
    right.to_file(folder / "right.gpkg")
    words = "--labels", folder / "right.gpkg", "--like", folder / "a.model", "-o", folder / "b.tif"
    after = cli.json("classify", runs.STACK, *words)
    old, new = read(folder / "a.tif"), read(folder / "b.tif")
    comparison = after["comparison"]
    assert after["selected_features"] == before.to_json()["selected_features"]
    assert comparison["changed_share"] == pytest.approx((old != new)[old > 0].mean())
    assert (comparison["transitions"][0]["from"], comparison["transitions"][0]["to"]) == (
        "water",
        "forest",
    )
    assert (
        0
        < comparison["difference_interval"][0]
        < comparison["kappa_after"] - comparison["kappa_before"]
    )


def test_a_model_with_no_folds_is_not_compared(first):
    folder, right, *_ = first
    unscored = lc.train(runs.STACK, right, config=QUICK | {"score.enabled": False})
    after = lc.classify(
        runs.STACK,
        labels=right,
        output=folder / "c.tif",
        like=unscored,
        config={"score.enabled": True},
    )
    assert after.to_json()["comparison"]["kappa_before"] is None
    assert after.to_json()["kappa"] > 0.5


def test_other_objects_are_refused(first):
    folder, right, *_ = first
    with pytest.raises(ConfigError, match="keeps that model's objects"):
        lc.classify(
            runs.STACK,
            labels=right,
            output=folder / "d.tif",
            like=folder / "a.model",
            object_size=77,
        )


@pytest.mark.parametrize("seed", range(20))
def test_no_place_is_scored_by_a_subset_whose_search_saw_it(seed):
    rng = np.random.default_rng(seed)
    groups, earlier = (
        rng.integers(60, size=120),
        rng.choice([NEW, -1, 0, 1, 2], 120, p=[0.4, 0.06, 0.18, 0.18, 0.18]),
    )
    folds = assign_outer_folds(
        groups % 3,
        groups,
        np.ones(120, bool),
        5,
        seed,
        EarlierFolds(earlier, dict.fromkeys(range(3))),
    )
    scored = (folds >= 0) & (earlier != NEW)
    assert scored.any()
    assert np.array_equal(folds[scored], earlier[scored])
    assert all(len(set(folds[groups == group])) <= 1 for group in range(60))


def test_a_date_that_is_all_cloud_is_predicted_as_with_a_model(cli, tmp_path):
    model = runs.SITE.parents[1] / "tests" / "released" / "0.2.0" / "two_dates.model"
    cloud = runs.write_like(tmp_path / "cloud.tif", np.zeros_like(runs.stack_values()))
    expected = runs.apply(cli, tmp_path, runs.STACK, model, "--with", cloud).codes
    training = "--labels", runs.POINTS, "--like", model, "--set", "score.enabled=false"
    result = cli.json("classify", runs.STACK, "--with", cloud, *training, "-o", tmp_path / "b.tif")

    # The earlier map of the comparison is the one that `--model` makes.
    codes = runs.read(tmp_path / "b.tif")
    np.testing.assert_array_equal(codes >= 0, expected >= 0)
    changed = np.mean((codes != expected)[codes >= 0])
    assert result["comparison"]["changed_share"] == pytest.approx(changed)
    assert runs.kappa(codes) > 0.55


def test_a_large_scene_is_compared_on_a_sample_of_its_tiles(first, tmp_path):
    folder, right, _, _ = first
    large = runs.write_like(tmp_path / "large.tif", np.tile(runs.stack_values(), (1, 2, 3)))
    lc.classify(large, model=folder / "a.model", output=tmp_path / "old.tif")
    result = lc.classify(
        large, labels=right, output=tmp_path / "new.tif", like=folder / "a.model", config=QUICK
    )
    old = read(tmp_path / "old.tif")
    changed = (old != read(tmp_path / "new.tif"))[old > 0].mean()
    comparison = result.to_json()["comparison"]
    assert comparison["is_sampled"] and "of a sample of the map" in comparison["text"]
    assert comparison["changed_share"] == pytest.approx(changed, rel=0.25)
