"""Training on several scenes or tiles."""

import numpy as np
import pytest
from affine import Affine
from batch_inputs import QUICK, cut, cut_up

from landcover.config import load_config
from landcover.io.labels.reading import read_labels
from landcover.io.scenes.opening import open_inputs
from landcover.learning.folds import assign_folds
from landcover.training.samples import collect_samples


@pytest.mark.parametrize(("file", "field"), [("polygons.gpkg", "id"), ("points.gpkg", "id")])
def test_a_place_seen_in_two_scenes_stays_in_one_fold(raleigh, tmp_path, file, field):
    cut(raleigh / "stack.tif", tmp_path / "a.tif")
    cut(
        raleigh / "stack.tif",
        tmp_path / "b.tif",
        (37, 400),
        (21, 450),
        lambda values: values - values // 9,
    )
    config = load_config(None, {"labels.field": field})
    found = collect_samples(
        open_inputs([tmp_path]), read_labels(raleigh / file, config.labels), config
    ).samples
    folds, votes = assign_folds(found.y, found.groups, 5, 0), found.votes
    twice = [votes.objects[votes.places == place] for place in np.unique(votes.places)]
    twice = [objects for objects in twice if len(set(found.positions.scenes[objects])) == 2]
    assert len(twice) > 10
    assert all(len(set(folds[objects])) == 1 for objects in twice)


def test_each_tile_is_scored_and_one_without_labels_is_named(cli, raleigh, tmp_path):
    cut_up(raleigh / "stack.tif", tmp_path / "tiles", 2)
    far = Affine(28.5, 0, 7e5, 0, -28.5, 2e5)
    cut(raleigh / "stack.tif", tmp_path / "tiles/far.tif", (100, 200), (100, 200), transform=far)
    quick = QUICK | {"score.enabled": "true", "score.folds": 2, "score.iterations": 1}
    settings = [f"--set={key}={value}" for key, value in quick.items()]
    labels = ("--labels", raleigh / "points.gpkg", "--field", "id")
    result = cli.json("train", tmp_path / "tiles", *labels, "-o", tmp_path / "model", *settings)
    kappas = result["scene_kappas"]
    assert kappas.pop("far") is None and sorted(kappas) == ["0_0", "0_1", "1_0", "1_1"]
    assert len(set(kappas.values())) == 4 and all(0 < kappa < 1 for kappa in kappas.values())
    assert any("No usable label falls on far" in warning for warning in result["warnings"])
