"""Labels that repeat, clash or crowd."""

import geopandas as gpd
import numpy as np
import pandas as pd
import runs
from hypothesis import given
from hypothesis import strategies as st

from landcover.config import load_config
from landcover.io.labels.reading import read_labels
from landcover.io.scenes.opening import open_input
from landcover.training.labelling import Votes
from landcover.training.samples import MAX_SAMPLES, collect_samples


def gathered(places, field):
    config = load_config(None, {"labels.field": field, "workers": 1})
    labels = read_labels(places.reset_index(drop=True), config.labels)
    return collect_samples([open_input(runs.STACK)], labels, config), labels.legend.names


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.integers(0, 2), st.integers(0, 3)), min_size=1, max_size=20
    )
)
def test_an_object_takes_the_class_with_most_pixels_or_none(pixels):
    objects, classes, places = np.array(pixels).T
    votes = Votes.tally(objects, classes, places)
    winners = votes.winners()
    assert winners.objects.tolist() == sorted(set(objects))
    for number, winner, tied in zip(winners.objects, winners.classes, votes.tied(), strict=True):
        counts = np.bincount(classes[objects == number])
        assert (counts[winner], tied) == (counts.max(), (counts == counts.max()).sum() > 1)


def test_points_repeated_under_another_class_are_left_out_and_counted():
    points = gpd.read_file(runs.POINTS)
    herbaceous = points[points["label"] == "herbaceous"]
    found, names = gathered(pd.concat([points, herbaceous.assign(label="a field")]), "label")
    assert not {"a field", "herbaceous"} & {names[index] for index in found.samples.votes.classes}
    on_scene = herbaceous.cx[
        slice(*open_input(runs.STACK).grid.bounds[::2]),
        slice(*open_input(runs.STACK).grid.bounds[1::2]),
    ]
    assert f"{2 * len(on_scene)} are under a label of another class" in found.account.notes[0]
    assert "labels of different classes overlap" in found.account.warnings[0]


def test_a_polygon_repeated_or_inside_its_own_class_is_used():
    polygons = gpd.read_file(runs.POLYGONS)
    once, _ = gathered(polygons, "label")
    inner = polygons.iloc[[0]].set_geometry(polygons.iloc[[0]].buffer(-30))
    again, _ = gathered(pd.concat([polygons, polygons.iloc[[0]], inner]), "label")
    used = int(once.account.notes[0].split()[1])
    assert again.account.notes[0] == once.account.notes[0].replace(
        f"{used} of {len(polygons)}", f"{used + 2} of {len(polygons) + 2}"
    )
    assert np.array_equal(again.samples.votes, once.samples.votes)


def test_dense_points_fill_the_quota_and_are_held_out_in_many_blocks():
    reference = runs.read(runs.REFERENCE)
    rows, cols = np.nonzero((reference > 0) & runs.valid_pixels())
    drawn = np.random.default_rng(0).choice(len(rows), 100_000, replace=False)
    found, _ = gathered(
        runs.points_at(rows[drawn], cols[drawn], code=reference[rows, cols][drawn]), "code"
    )
    assert len(found.samples.y) > 0.8 * MAX_SAMPLES
    assert np.bincount(found.samples.groups).max() < len(found.samples.y) / 10
