from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from patches import RALEIGH, patch_of, perimeter, random_patch, real_patch, touching
from scipy.ndimage import convolve, map_coordinates
from scipy.stats import entropy
from skimage.feature import graycomatrix, graycoprops
from skimage.measure import regionprops

from landcover.core.grid import Window
from landcover.core.patch import Patch
from landcover.core.scene import REFLECTIVE_BANDS
from landcover.features import Objects, catalogue, grey_cuts, measure
from landcover.features.catalogue import TASSELED_CAP
from landcover.features.objects import _BLURS, SURROUNDINGS_REACH
from landcover.io.scenes.opening import open_input
from landcover.segmentation import calibrate
from landcover.segmentation.connecting import connected

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
seeds = st.integers(0, 10**6)


def random_objects(seed, levels=16, longest=14):
    patch = random_patch(seed, longest)
    marks = np.random.default_rng(seed).integers(0, 1 + seed % 3, patch.valid.shape)
    return Objects(patch, connected(np.where(patch.valid, marks, -1)), grey_cuts([patch], levels))


def columns(objects, bands=REFLECTIVE_BANDS):
    features = catalogue(bands)
    return dict(
        zip([feature.name for feature in features], measure(objects, features).T, strict=True)
    )


def masks(objects):
    return [objects.labels == label for label in range(objects.count)]


@pytest.fixture(scope="module")
def real():
    patch = real_patch()
    return Objects(
        patch, calibrate([patch], "multiresolution", 10, 0.1, 0.5)(patch), grey_cuts([patch], 16)
    )


def test_there_are_seventy_named_features_in_three_families():
    features = catalogue()
    assert (
        len(features)
        == len({feature.name for feature in features})
        == len({f.meaning for f in features})
        == 70
    )
    assert {feature.family for feature in features} == {"spectral", "textural", "spatial"}


def test_no_feature_is_a_copy_or_rescaling_of_another(real):
    table = measure(real, catalogue())
    assert np.isfinite(table).all()
    assert (table.std(0) > 0).all()
    ranks = table.argsort(0).argsort(0)
    for values in table, ranks:
        assert np.abs(np.corrcoef(values.T) - np.eye(70)).max() < 0.999


def test_a_feature_is_the_same_alone_and_for_some_rows(real):
    table, rows = measure(real, catalogue()), np.arange(0, real.count, 7)
    cuts = grey_cuts([real.patch], 16)
    for column, feature in zip(table.T, catalogue(), strict=True):
        assert np.array_equal(
            measure(Objects(real.patch, real.labels, cuts), [feature], rows)[:, 0], column[rows]
        )


@pytest.mark.parametrize("value", [0, 7, -0.1, 65535, "signs"])
@pytest.mark.parametrize("layout", ["one object", "single pixels", "isolated", "one pixel"])
def test_features_are_finite_for_degenerate_objects(value, layout):
    rows, cols = np.indices((1, 1) if layout == "one pixel" else (7, 9))
    valid = (rows + cols) % 2 == 0 if layout == "isolated" else rows >= 0
    spectrum = [0.1, -0.1, 0.1, -0.1, 0.1, -0.1] if value == "signs" else [value] * 6
    patch = patch_of(np.broadcast_to(spectrum, (*rows.shape, 6)), valid)
    labels = connected(np.where(valid, rows * 9 + cols if layout == "single pixels" else 0, -1))
    found = columns(Objects(patch, labels, grey_cuts([patch], 16)))
    assert [name for name, values in found.items() if not np.isfinite(values).all()] == []
    assert np.abs(found["ndvi"]).max() <= 1


def test_a_patch_with_no_objects_gives_an_empty_table():
    patch = patch_of(np.zeros((5, 5)), np.zeros((5, 5), bool))
    objects = Objects(patch, np.full((5, 5), -1, np.int32), grey_cuts([random_patch(0)], 16))
    assert measure(objects, catalogue()).shape == (0, 70)


@given(seeds)
def test_spectral_features_agree_with_numpy(seed):
    objects = random_objects(seed)
    found, pixels = (
        columns(objects),
        [objects.patch.spectra[mask][:, :6].astype(float) for mask in masks(objects)],
    )
    means, deviations = (
        np.array([p.mean(0) for p in pixels]).T,
        np.array([p.std(0) for p in pixels]).T,
    )
    blue, green, red, nir, swir1, swir2 = means
    expected = {
        f"mean_{band}": values for band, values in zip(REFLECTIVE_BANDS, means, strict=True)
    }
    expected |= {
        f"std_{band}": values for band, values in zip(REFLECTIVE_BANDS, deviations, strict=True)
    }
    expected |= {name: np.dot(weights, means) for name, weights in TASSELED_CAP.items()}
    for name, (a, b) in {
        "ndvi": (nir, red),
        "ndwi": (green, nir),
        "mndwi": (green, swir1),
        "ndmi": (nir, swir1),
        "nbr": (nir, swir2),
        "nbr2": (swir1, swir2),
        "bsi": (swir1 + red, nir + blue),
        "ngrdi": (green, red),
        "band_range": (means.max(0), means.min(0)),
    }.items():
        expected[name] = (a - b) / (a + b)
    for name in expected.keys() & found.keys():
        assert found[name] == pytest.approx(expected[name], abs=1e-4), name


def test_tasseled_cap_is_orthonormal():
    weights = np.array(list(TASSELED_CAP.values()))
    assert weights @ weights.T == pytest.approx(np.eye(3), abs=1e-4)


def test_texture_of_haralicks_example():
    patch = patch_of([[0, 0, 1, 1], [0, 0, 1, 1], [0, 2, 2, 2], [2, 2, 3, 3]])
    texture = Objects(patch, np.zeros((4, 4), np.int32), {"nir": [1, 2, 3]}).texture("nir")[:, 0]
    # Four directions pooled, 84 counts: contrast, dissimilarity, homogeneity, ASM, entropy,
    # correlation, then GLDV's.
    expected = [0.928571, 0.642857, 0.707143, 0.109694, 2.340669, 0.528430, 0.397959, 0.992282]
    assert texture == pytest.approx(expected, abs=2e-6)


@given(seeds, st.sampled_from([2, 16, 17, 33, 64]))
def test_texture_agrees_with_scikit_image(seed, levels):
    objects = random_objects(seed, levels)
    grey = np.digitize(objects.patch.spectra[..., 3], grey_cuts([objects.patch], levels)["nir"])
    gaps = np.abs(np.subtract.outer(range(levels), range(levels)))
    for mask, found in zip(masks(objects), objects.texture("nir").T, strict=True):
        # Other objects' pixels get a level of their own, whose row and column are dropped.
        counts = graycomatrix(
            np.where(mask, grey, levels), [1], np.arange(4) * np.pi / 4, levels + 1, symmetric=True
        )
        counts = counts[:-1, :-1].sum(3, keepdims=True)
        if not counts.any():
            counts[0, 0] = 1  # a lone pixel counts as flat
        names = "contrast", "dissimilarity", "homogeneity", "ASM", "entropy", "correlation"
        gldv = np.bincount(gaps.ravel(), counts.ravel()) / counts.sum()
        expected = [
            *(graycoprops(counts, name).item() for name in names),
            gldv @ gldv,
            entropy(gldv),
        ]
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-5)


@given(seeds)
def test_shape_agrees_with_regionprops(seed):
    objects = random_objects(seed)
    found = columns(objects)
    for label, region in enumerate(regionprops(objects.labels + 1)):
        long, short = np.add(
            region.inertia_tensor_eigvals, 1 / 12
        )  # pixels are squares, not points
        expected = {
            "area": region.area,
            "box_fill": region.extent,
            "shape_index": perimeter(region.image) / (4 * np.sqrt(region.area)),
            "elongation": 1 - np.sqrt(short / long),
        }
        assert {name: found[name][label] for name in expected} == pytest.approx(expected, abs=1e-4)
        assert objects.centres[label] == pytest.approx(region.centroid)


@given(seeds)
def test_neighbours_are_weighted_by_shared_border(seed):
    objects = random_objects(seed)
    found, pairs = columns(objects), touching(objects.labels)
    for own in range(objects.count):
        others = pairs[pairs[:, 0] == own, 1] if own in pairs else [own]
        expected = {
            "neighbour_size": np.log(found["area"][others]).mean(),
            "neighbour_rise_nir": (found["mean_nir"][own] - found["mean_nir"][others]).mean(),
            "neighbour_contrast_red": np.abs(
                found["mean_red"][own] - found["mean_red"][others]
            ).mean(),
        }
        assert {name: found[name][own] for name in expected} == pytest.approx(expected, abs=1e-4)


@given(seeds)
def test_surroundings_agree_with_a_scipy_pyramid(seed):
    # The margin stands for a tile's halo: at a patch's very edge the pyramid cuts its blur short.
    inner = random_objects(seed, longest=40)
    labels = np.pad(inner.labels, 8, constant_values=-1)
    patch = patch_of(np.pad(inner.patch.spectra[..., 3], 8), labels >= 0, inner.patch.origin)
    objects = Objects(patch, labels, {})
    nir = np.pad(
        np.where(patch.valid, patch.spectra[..., 3], np.nan), (0, 1), constant_values=np.nan
    )
    steps = np.abs([nir[1:, :-1] - nir[:-1, :-1], nir[:-1, 1:] - nir[:-1, :-1]])
    layers = np.array(
        [patch.spectra[..., 3], patch.valid, np.nansum(steps, 0), np.isfinite(steps).sum(0)], float
    )
    inset = 32 + np.mod(patch.origin, 8)  # cells are fixed on the ground
    cells = np.pad(layers, [(0, 0), *zip(inset, 128 - inset - patch.valid.shape, strict=True)])
    for level, side in enumerate((2, 4, 8)):
        cells = cells.reshape(4, 128 // side, 2, 128 // side, 2).sum((2, 4))
        for _ in range(_BLURS[level]):
            cells = convolve(cells, np.outer([1, 2, 1], [1, 2, 1])[None], mode="constant")
        at = ((objects.centres + inset + 0.5) / side - 0.5).T
        total, pixels, rough, pairs = (map_coordinates(layer, at, order=1) for layer in cells)
        found = objects.surroundings(level)
        assert found[:, 3] == pytest.approx(total / np.maximum(pixels, 1e-12), rel=2e-3)
        assert found[:, 8 + 3] == pytest.approx(rough / np.maximum(pairs, 1e-12), rel=2e-3)


def test_surroundings_see_no_further_than_their_reach():
    def of_centre(row, col, reach):
        patch = real_patch(row - reach, col - reach, row + reach + 1, col + reach + 1)
        labels = np.zeros(patch.valid.shape, np.int32)
        labels[reach, reach] = 1
        return [Objects(patch, labels, {}).surroundings(level)[1] for level in range(3)]

    for shift in range(8):
        place = 200 + shift, 220 - shift
        assert np.allclose(
            of_centre(*place, SURROUNDINGS_REACH),
            of_centre(*place, 2 * SURROUNDINGS_REACH),
            rtol=1e-5,
        )


@pytest.mark.parametrize("absent", REFLECTIVE_BANDS)
def test_features_left_without_a_band_do_not_read_it(real, absent):
    spectra = real.patch.spectra.copy()
    spectra[..., REFLECTIVE_BANDS.index(absent)] = 0
    patch = real.patch._replace(blocks=(spectra,))
    fewer = columns(
        Objects(patch, real.labels, grey_cuts([patch], 16)), set(REFLECTIVE_BANDS) - {absent}
    )
    every = columns(real)
    assert all(np.array_equal(values, every[name]) for name, values in fewer.items())
    assert f"mean_{absent}" not in fewer
    assert len(fewer) > 30


def test_each_extra_band_adds_its_mean_and_deviation():
    scene, window = open_input(RALEIGH), Window(100, 100, 130, 130)
    pixels, names = (
        scene.read(window),
        [f"height{number}" for number in range(8)],
    )  # more than one block holds
    heights = (
        np.random.default_rng(0).normal(3000, 2, (len(names), *window.shape)).astype(np.float32)
    )
    stacked = pixels._replace(values=np.concatenate([pixels.values, heights]))
    scene = replace(scene, bands=(*scene.bands, *names), read=lambda window: stacked)
    patch = Patch.read(scene, window)
    objects = Objects(
        patch, calibrate([patch], "multiresolution", 10, 0.1, 0.5)(patch), grey_cuts([patch], 16)
    )
    found = columns(objects, scene.bands)
    assert len(found) == 70 + 2 * len(names)
    for name, layer in zip(names, heights.astype(float), strict=True):
        assert found[f"mean_{name}"] == pytest.approx(
            [layer[mask].mean() for mask in masks(objects)], rel=1e-6
        )
        assert found[f"std_{name}"] == pytest.approx(
            [layer[mask].std() for mask in masks(objects)], abs=1e-4
        )
