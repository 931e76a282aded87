import numpy as np

from landcover.assessment.confusion import Confusion
from landcover.errors import spell
from landcover.report.weak_classes import find_weak, weak_warning

NAMES = ["forest", "shrub", "crop", "sand"]


def weak(counts, places, samples=None, unscored=()):
    return find_weak(
        NAMES, Confusion(np.array(counts)), unscored, np.array(places), np.array(samples or places)
    )


def test_each_weak_class_gets_the_remedy_that_fits():
    # Columns are the labels: 10 of 40 shrubs are found, and none of 4 crops.
    counts = [[95, 29, 1, 0], [5, 10, 3, 0], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert spell(weak_warning(weak(counts, [100, 40, 4, 1], unscored=[3]))) == (
        "3 classes are weak. "
        "'crop' has too few labels, and is confused with 'shrub' (producer's accuracy 0%). "
        "'sand' has too few labels, and is left out of the score. "
        "Label more places: `classify --suggest` shows where. "
        "'shrub' has enough labels, but is confused with 'forest' (producer's accuracy 25%). "
        "Merge the confused classes, or add another date with --with."
    )


def test_a_class_that_spreads_over_another_is_weak():
    counts = [[140, 0, 0, 0], [60, 40, 0, 0], [0, 0, 5, 0], [0, 0, 0, 5]]
    assert weak(counts, [200, 40, 5, 5]) == [
        ("shrub", "takes land from 'forest' (user's accuracy 40%)", False)
    ]
    assert "date" not in weak_warning(weak(counts, [200, 40, 5, 5]), takes_dates=False)


def test_many_objects_in_few_polygons_are_few_labels():
    counts = [[900, 300, 0, 0], [0, 100, 0, 0], [0, 0, 50, 0], [0, 0, 0, 50]]
    assert [one.has_few_labels for one in weak(counts, [20, 3, 5, 5], [200, 90, 30, 30])] == [True]


def test_classes_that_score_well_are_not_weak_however_few_their_labels():
    assert weak(np.diag([3, 3, 3, 0]), [3, 3, 3, 0]) == []
