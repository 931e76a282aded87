from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from patches import patch_of, perimeter, random_patch, real_patch, same_partition, touching
from skimage.measure import label, regionprops

from landcover.core.grid import Window
from landcover.core.patch import WEIGHT_LANE
from landcover.core.tiles import tiles_of
from landcover.mapping.stitching import Stitcher
from landcover.segmentation import calibrate
from landcover.segmentation.connecting import connected
from landcover.segmentation.merging import merge_regions

METHODS = ["multiresolution", "slic", "felzenszwalb"]
seeds = st.integers(0, 10**6)


def merged(patch, bands=6, **settings):
    gains = [np.arange(6) < bands] * len(patch.blocks)
    settings = {
        "shape": 0.1,
        "compactness": 0.5,
        "rounds": 50,
        "min_size": 0,
        "max_side": 99,
    } | settings
    return merge_regions(patch.blocks, patch.valid, gains, origin=patch.origin, **settings)


def mutual_best_fit(patch, scale, shape, compactness, rounds, min_size, max_side):
    """Baatz-Schäpe merging from its definition, with every figure counted from the pixels."""
    labels = np.where(patch.valid, np.arange(patch.valid.size).reshape(patch.valid.shape), -1)

    def heterogeneity(mask):
        n, border, box = (
            mask.sum(),
            perimeter(mask),
            2 * (np.ptp(np.nonzero(mask), axis=1) + 1).sum(),
        )
        seen = [block[mask & (block[..., WEIGHT_LANE] == 1)][:, :6] for block in patch.blocks]
        colour = sum(
            len(pixels) * pixels.std(0, dtype=float).sum() for pixels in seen if len(pixels)
        )
        return (1 - shape) * colour + shape * border * (
            compactness * np.sqrt(n) + (1 - compactness) * n / box
        )

    for _ in range(rounds):
        best = {}
        for a, b in {(a, b) for a, b in touching(labels) if a < b}:
            one, other = labels == a, labels == b
            cost = heterogeneity(one | other) - heterogeneity(one) - heterogeneity(other)
            fits = np.ptp(np.nonzero(one | other), axis=1).max() < max_side
            if fits and (cost < scale**2 or min(one.sum(), other.sum()) < min_size):
                for own, partner in (a, b), (b, a):
                    best[own] = min(best.get(own, (np.inf, -1)), (cost, partner))
        for a, (_, b) in best.items():
            if a < b and best[b][1] == a:
                labels[labels == b] = a
    return labels


def assert_partition(labels, valid):
    """Objects are 4-connected, cover exactly the valid pixels, and are numbered as their first
    pixels come.
    """
    assert np.array_equal(labels >= 0, valid)
    assert np.array_equal(labels + 1, label(labels, background=-1, connectivity=1))


@pytest.mark.parametrize(("pixels", "cost"), [([10, 20], 9.024264), ([0.010, 0.020], 0.033264)])
def test_merge_cost_of_two_pixels(pixels, cost):
    # 0.9 × colour (2 × the deviation) + 0.1 × 0.5 × compactness (6√2 − 8); smoothness does not
    # change.
    patch = patch_of([pixels])
    assert merged(patch, bands=1, scale=np.sqrt(cost - 2e-5)).tolist() == [[0, 1]]
    assert merged(patch, bands=1, scale=np.sqrt(cost + 2e-5)).tolist() == [[0, 0]]


def test_large_values_keep_their_small_differences():
    patch = patch_of([[20000, 20001]])  # 2 × a deviation of 0.5 costs 1
    assert [merged(patch, bands=1, shape=0, scale=scale).max() for scale in (0.99, 1.01)] == [1, 0]


@given(
    seeds,
    st.floats(5, 14),
    st.floats(0, 0.9),
    st.floats(0, 1),
    st.integers(1, 7),
    st.integers(0, 4),
)
def test_merging_agrees_with_its_definition(seed, scale, shape, compactness, rounds, min_size):
    patch = random_patch(seed, longest=8)
    settings = {
        "scale": scale,
        "shape": shape,
        "compactness": compactness,
        "rounds": rounds,
        "min_size": min_size,
    }
    settings["max_side"] = 3 + seed % 5
    assert same_partition(merged(patch, **settings), mutual_best_fit(patch, **settings))


@given(seeds, st.floats(7, 20), st.integers(1, 7), st.sampled_from([0, 0.3, 1]))
def test_merging_two_dates_agrees_with_its_definition(seed, scale, rounds, cloud):
    patch, rng = random_patch(seed, longest=8), np.random.default_rng(seed + 1)
    clear = patch.valid & (rng.random(patch.valid.shape) >= cloud)
    other = patch_of(rng.normal(80, 10, (*clear.shape, 6)), clear).spectra
    patch = patch._replace(blocks=(patch.spectra, other) if seed % 2 else (other, patch.spectra))
    settings = {
        "scale": scale,
        "shape": 0.1,
        "compactness": 0.5,
        "rounds": rounds,
        "min_size": 2,
        "max_side": 6,
    }
    assert same_partition(merged(patch, **settings), mutual_best_fit(patch, **settings))


@pytest.mark.parametrize("method", METHODS)
@given(seed=seeds, flat=st.booleans())
def test_every_valid_pixel_is_in_one_connected_object(method, seed, flat):
    patch = random_patch(seed, longest=30)
    if flat:
        patch = patch_of(np.full(patch.valid.shape, 7), patch.valid)
    assert_partition(calibrate([patch], method, 8, 0.1, 0.5)(patch), patch.valid)


@pytest.mark.parametrize("method", METHODS)
def test_a_patch_with_no_data_has_no_object(method):
    segmenter = calibrate([random_patch(1)], method, 8, 0.1, 0.5)
    assert (segmenter(patch_of(np.zeros((9, 9)), np.zeros((9, 9), bool))) == -1).all()


# SLIC's seeds lie on a grid of whole pixels, which cannot give a size of 2.
@pytest.mark.parametrize(("method", "size"), [(METHODS[0], 2), *product(METHODS, [6, 40, 300])])
def test_objects_have_the_wanted_mean_size(method, size):
    patch = real_patch()
    labels = calibrate([patch], method, size, 0.1, 0.5)(patch)
    assert_partition(labels, patch.valid)
    assert patch.valid.sum() / (labels.max() + 1) == pytest.approx(
        size, rel=0.1 if method == METHODS[0] else 0.35
    )


def test_objects_of_a_flat_scene_stay_within_the_longest_side():
    segmenter = calibrate([real_patch()], "multiresolution", 6, 0.1, 0.5)
    labels = segmenter(patch_of(np.full((90, 90), 50)))
    assert labels.max() < 90 * 90 / 4
    assert max(max(region.image.shape) for region in regionprops(labels + 1)) <= segmenter.max_side


def test_units_do_not_change_the_objects():
    patch = real_patch()
    scaled = patch_of(patch.spectra[..., :6] / 1024, patch.valid, patch.origin)
    assert np.array_equal(
        *(calibrate([one], "multiresolution", 10, 0.1, 0.5)(one) for one in (patch, scaled))
    )


@pytest.mark.parametrize("size", [6, 40])
def test_cropping_leaves_the_objects_away_from_the_cut(size):
    whole, crop = Window(60, 60, 360, 360), Window(97, 111, 340, 333)
    segmenter = calibrate([real_patch(*whole)], "multiresolution", size, 0.1, 0.5)
    inner = crop.pad(-2 * segmenter.max_side)
    assert same_partition(
        *(segmenter(real_patch(*window))[inner.within(window)] for window in (whole, crop))
    )


@given(seeds)
def test_connected_agrees_with_scikit_image(seed):
    rng = np.random.default_rng(seed)
    marks = rng.integers(-1, rng.integers(1, 4), rng.integers(1, 40, 2))
    assert np.array_equal(connected(marks) + 1, label(marks, background=-1, connectivity=1))


def stitched(labels_of, inside, tile_size, halo):
    """`labels_of` and `inside` cover the grid and a margin of `halo`."""
    outer = Window(0, 0, *inside.shape)
    grid, stitcher = outer.pad(-halo), Stitcher()
    ids, sizes = np.zeros(inside.shape, int), []
    for tile in tiles_of(grid, tile_size):
        window = tile.pad(halo)
        at = window.within(outer)
        objects = stitcher.claim(connected(labels_of()[at]), window, tile, inside[at])
        ids[tile.within(outer)] = objects.ids
        labels = objects.labels
        sizes += np.bincount(labels[labels >= 0], minlength=1)[objects.claimed].tolist()
    assert stitcher.count == len(sizes)
    return ids, sizes


@given(seeds, st.integers(3, 20), st.integers(1, 8), st.booleans())
def test_tiles_that_disagree_still_give_one_partition(seed, tile_size, halo, has_area):
    rng = np.random.default_rng(seed)
    inside = np.pad(rng.random(rng.integers(5, 40, 2)) >= 0.2 * has_area, halo)
    valid = rng.random(inside.shape) > 0.1
    ids, sizes = stitched(
        lambda: np.where(valid, rng.integers(0, 2, valid.shape), -1), inside, tile_size, halo
    )
    assert np.array_equal(ids > 0, valid & inside)
    assert np.bincount(ids.ravel())[1:].tolist() == sizes
    assert label(ids, connectivity=1).max() == len(sizes)


def test_tiles_that_agree_give_the_untiled_objects():
    patch = real_patch()
    segmenter = calibrate([patch], "multiresolution", 10, 0.1, 0.5)
    labels, halo = segmenter(patch), segmenter.max_side
    inside = np.pad(np.ones(np.subtract(labels.shape, 2 * halo), bool), halo)
    ids, _ = stitched(lambda: labels, inside, 37, halo)
    assert same_partition(ids, connected(np.where(inside, labels, -1)))
