import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS
from sklearn import metrics

from landcover.assessment.areas import ClassAreas
from landcover.assessment.class_pairing import pair_classes
from landcover.assessment.confusion import Confusion
from landcover.assessment.estimates import StratifiedSample
from landcover.assessment.sample_size import allocate
from landcover.assessment.sampling import Candidates
from landcover.core.grid import Grid, Window
from landcover.core.legend import LandClass, Legend
from landcover.core.places import TrainedPlaces, trained_mask

seeds = st.integers(0, 2**32 - 1)

# Tables 1 and 2 of the paper on SMOTE and binary Ant Lion selection, which put the reference in
# rows.
ALL_FEATURES = [
    [1426, 34, 14, 53, 11, 33],
    [26, 121, 2, 8, 4, 20],
    [3, 1, 295, 13, 1, 3],
    [8, 3, 23, 171, 0, 2],
    [8, 9, 0, 3, 108, 1],
    [11, 4, 7, 6, 0, 148],
]
SELECTED_FEATURES = [
    [1467, 12, 16, 43, 10, 23],
    [25, 129, 1, 6, 3, 17],
    [3, 1, 290, 18, 0, 4],
    [9, 3, 31, 164, 0, 0],
    [8, 9, 0, 0, 112, 0],
    [8, 4, 5, 3, 0, 156],
]
# Olofsson et al. (2014), Table 8.
OLOFSSON = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
OLOFSSON_HECTARES = np.array([200_000, 150_000, 3_200_000, 6_450_000]) * 0.09


@pytest.mark.parametrize(
    ("table", "accuracy", "kappa", "forest_users", "forest_producers"),
    [
        (ALL_FEATURES, 0.879457, 0.803545, 0.7035, 0.6685),
        (SELECTED_FEATURES, 0.898450, 0.832340, 0.8165, 0.7127),
    ],
)
def test_published_matrices(table, accuracy, kappa, forest_users, forest_producers):
    confusion = Confusion(np.transpose(table))
    assert (confusion.overall_accuracy, confusion.kappa) == pytest.approx(
        (accuracy, kappa), abs=1e-6
    )
    assert (confusion.users[1], confusion.producers[1]) == pytest.approx(
        (forest_users, forest_producers), abs=1e-4
    )


@given(seeds)
def test_counted_figures_agree_with_scikit_learn(seed):
    mapped, reference = np.random.default_rng(seed).integers(0, 4, (2, 60))
    confusion = Confusion.of(mapped, reference, 5)
    assert confusion.kappa == pytest.approx(metrics.cohen_kappa_score(reference, mapped))
    assert confusion.macro_f1 == pytest.approx(metrics.f1_score(reference, mapped, average="macro"))
    disagreement = confusion.quantity_disagreement + confusion.allocation_disagreement
    assert disagreement == pytest.approx(1 - metrics.accuracy_score(reference, mapped))
    assert np.isnan([confusion.users[4], confusion.producers[4], confusion.f1[4]]).all()


def test_kappa_of_one_class_is_undefined():
    assert np.isnan(Confusion(np.array([[7, 0], [0, 0]])).kappa)


def test_olofsson_example():
    sample = StratifiedSample.from_counts(
        np.eye(4, dtype=int)[:, :, None] * OLOFSSON, OLOFSSON_HECTARES
    )

    def intervals(estimates):
        return [figure for estimate in estimates for figure in (estimate.value, estimate.margin)]

    assert intervals([sample.overall_accuracy]) == pytest.approx([0.946512, 0.018484], abs=1e-6)
    areas = [21_157.76, 6_157.63, 11_686.15, 3_755.83, 285_769.93, 15_509.84, 581_386.15, 16_281.66]
    assert intervals(sample.areas) == pytest.approx(areas, abs=0.01)
    users = [0.88, 0.074041, 0.733333, 0.100757, 0.927273, 0.039745, 0.963077, 0.020534]
    assert intervals(sample.users) == pytest.approx(users, abs=1e-6)
    producers = [0.748661, 0.213310, 0.847156, 0.254408, 0.934509, 0.034324, 0.961609, 0.018362]
    assert intervals(sample.producers) == pytest.approx(producers, abs=1e-6)
    disagreement = sample.matrix.quantity_disagreement, sample.matrix.allocation_disagreement
    assert disagreement == pytest.approx((0.004493, 0.048995), abs=1e-6)


@pytest.mark.parametrize("map_areas_are_known", [False, True])
def test_strata_that_differ_from_the_map_classes(map_areas_are_known):
    """The 40 points of Stehman (2014), as the R package mapaccuracy lists them, worked by hand."""
    mapped = ["AAAAAAABBB", "ABBBBBBBBB", "BBCCCCCCBB", "DDDDDDDDDD"]
    reference = ["AAAAACBABC", "ABBBBBAABB", "CCCCCDDBBA", "DDDDDDDCCB"]
    indices = (
        np.array([["ABCD".index(name) for name in row] for row in rows])
        for rows in (mapped, reference)
    )
    counts = np.array([Confusion.of(*stratum, 4).counts for stratum in zip(*indices, strict=True)])
    sample = StratifiedSample.from_counts(counts, np.array([0.4, 0.3, 0.2, 0.1]))
    if map_areas_are_known:
        sample = sample.fitted_to(np.array([0.31, 0.47, 0.12, 0.1]))
    # 6, 8, 4 and 7 of each ten are right; the variance is the sum of W² p (1 − p) / 9.
    variance = (0.16 * 0.24 + 0.09 * 0.16 + 0.04 * 0.24 + 0.01 * 0.21) / 9
    assert sample.overall_accuracy[:2] == pytest.approx((0.63, variance**0.5))
    # 6, 3, 1 and 0 are truly A.
    assert sample.areas[0][:2] == pytest.approx(
        (0.35, ((0.16 * 0.24 + 0.09 * 0.21 + 0.04 * 0.09) / 9) ** 0.5)
    )
    # 3, 9, 4 and 0 are mapped as B, 1, 7, 1 and 0 of them rightly: 0.27 of the ground in 0.47.
    residuals = [
        np.repeat([20 / 47, -27 / 47, 0], split) for split in ([1, 2, 7], [7, 2, 1], [1, 3, 6])
    ]
    variance = np.dot([0.16, 0.09, 0.04], np.var(residuals, axis=1, ddof=1)) / 10
    assert sample.users[1][:2] == pytest.approx((27 / 47, variance**0.5 / 0.47))
    assert sample.producers[1].value == pytest.approx(27 / 34)
    assert sample.matrix.counts[1, 2] == pytest.approx(0.08)


def test_a_stratum_of_one_point_widens_the_interval():
    counts = np.array([[[9, 0], [0, 0]], [[0, 0], [0, 1]]])
    assert StratifiedSample.from_counts(counts, np.array([90.0, 10.0])).overall_accuracy[
        :2
    ] == pytest.approx((1, 0.1 * 0.5))


def test_allocation_by_hand():
    hectares, plenty = np.array([60.0, 30, 9, 1]), np.full(4, 1000)
    assert allocate(100, hectares, plenty, 0).tolist() == [60, 30, 9, 1]
    assert allocate(100, hectares, plenty, 20).tolist() == [40, 20, 20, 20]
    assert allocate(100, hectares, np.array([1000, 1000, 0, 4]), 20).tolist() == [64, 32, 0, 4]


@given(seeds)
def test_allocation_keeps_its_total_and_bounds(seed):
    random = np.random.default_rng(seed)
    available, floor = random.integers(0, 80, 6), random.integers(0, 30)
    least = np.minimum(floor, available)
    count = random.integers(least.sum(), available.sum() + 1)
    shares = allocate(count, available * 0.09, available, floor)
    assert shares.sum() == count
    assert ((least <= shares) & (shares <= available)).all()


def test_a_pixel_is_drawn_in_proportion_to_its_area():
    drawn = Candidates.draw(
        np.zeros((2, 200_000), int), Window(0, 0, 2, 200_000), np.array([[1.0], [3.0]]), [4000], 0
    )
    assert drawn.rows.mean() == pytest.approx(0.75, abs=0.025)


def test_class_areas_by_hand():
    classes, inside = (
        np.array([[0, 1, -1], [1, -1, -1]]),
        np.array([[True, True, True], [True, True, False]]),
    )
    areas = ClassAreas.empty(2) + ClassAreas.count(
        classes, inside, np.broadcast_to([[1.0], [10.0]], classes.shape), 2
    )
    assert (areas.pixels.tolist(), areas.hectares.tolist()) == ([1, 2], [1, 11])
    assert (areas.unmapped_pixels, areas.unmapped_hectares, areas.total_hectares) == (2, 11, 23)


@given(seeds)
def test_trained_mask_of_any_window(seed):
    random = np.random.default_rng(seed)
    grid = Grid(12, 9, Affine(28.5, 0, 630_534, 0, -28.5, 228_114), CRS.from_epsg(32119))
    used = random.random((12, 9)) < random.random()
    top, left = random.integers(-4, 12, 2).tolist()
    window = Window(top, left, top + 6, left + 7)
    expected = np.pad(used, 12)[window.within(grid.window.pad(12))]
    assert (
        trained_mask([TrainedPlaces.of(grid, *np.nonzero(used))], grid[window]) == expected
    ).all()


def test_trained_mask_on_another_grid_takes_every_overlap():
    grid = Grid(5, 5, Affine(30, 0, 500_000, 0, -30, -3_000_000), CRS.from_epsg(32655))
    southern = Grid(5, 5, Affine(30, 0, 500_015, 0, -30, 6_999_985), CRS.from_epsg(32755))
    mask = trained_mask([TrainedPlaces.of(grid, np.array([2]), np.array([2]))], southern)
    assert np.argwhere(mask).tolist() == [[1, 1], [1, 2], [2, 1], [2, 2]]


@pytest.mark.parametrize(
    ("reference", "has_codes", "expected"),
    [
        ({1: "Water", 2: "FOREST"}, True, [1, 0]),
        ({2: "2", 9: "9"}, True, [1, 2]),
        ({1: "forest", 2: "wetland"}, True, [0, 2]),
        ({1: "Wald", 2: "Wasser"}, True, [0, 1]),
        ({1: "Wald", 2: "Wasser"}, False, [2, 3]),
        ({1: "2", 2: "forest", 3: "water"}, False, [1, 0, 1]),
    ],
)
def test_classes_match_by_name_and_then_by_code(reference, has_codes, expected):
    legends = (
        Legend(tuple(LandClass(*land, "#000000") for land in classes.items()))
        for classes in ({1: "forest", 2: "water"}, reference)
    )
    assert pair_classes(*legends, has_codes, str.casefold).indices.tolist() == expected
