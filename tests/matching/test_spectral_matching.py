"""Matching on Raleigh's real spectra, under a haze whose undoing is known."""

import itertools

import numpy as np
import pytest
import runs

from landcover.matching.overlaps import Overlap, SolvedMatch, solve_overlaps
from landcover.matching.pairs import PoorMatch, match_pairs
from landcover.matching.spectral_match import _cluster_shares
from landcover.matching.statistics import robust_spread

HERBACEOUS, FOREST, WATER = 3, 5, 6
VALID = runs.valid_pixels()
SPECTRA = runs.stack_values()[:, VALID].T.astype(float)
CLASSES = runs.read(runs.REFERENCE)[VALID]
SPREAD = robust_spread(SPECTRA)


def draw(random, count, classes=None):
    candidates = np.arange(len(CLASSES)) if classes is None else np.flatnonzero(classes)
    return SPECTRA[random.choice(candidates, count)]


def hazy(spectra, random, gain=0.85, noise=0.1):
    offset = np.array([1.5, 1, 0.8, 0.4, 0.2, 0.1])
    return gain * spectra + SPREAD * (offset + random.normal(0, noise, spectra.shape))


def bias(match, values, truth):
    """The largest mean error of a band, in its standard deviations."""
    return np.abs((match.spectral.apply(values.T).T - truth).mean(axis=0) / SPREAD).max()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("change", ["cleared", "cleared with its pattern", "flooded", "cloud"])
def test_a_change_of_most_of_the_land_survives(change, seed):
    random = np.random.default_rng(seed)
    forest = draw(random, 2800, CLASSES == FOREST)
    rest = draw(random, 1200, CLASSES != FOREST)
    grass = draw(random, 2800, CLASSES == HERBACEOUS)
    changed = {
        "cleared": grass,
        "cleared with its pattern": forest + grass.mean(axis=0) - forest.mean(axis=0),
        "flooded": draw(random, 2800, CLASSES == WATER),
        "cloud": forest + random.uniform(0.3, 1, (2800, 1)) * (250 - forest),
    }[change]
    order = random.permutation(4000)
    before = np.vstack([forest, rest])[order]
    match = match_pairs(before, hazy(np.vstack([changed, rest]), random)[order], SPREAD)
    assert bias(match, hazy(rest, random), rest) < 0.05
    size_of_change = np.abs((changed - forest).mean(axis=0) / SPREAD).max()
    assert bias(match, hazy(changed, random), changed) < 0.1 * size_of_change


def test_land_that_has_wholly_changed_gives_no_match():
    random = np.random.default_rng(0)
    before = draw(random, 2000, CLASSES == FOREST)
    after = hazy(draw(random, 2000, CLASSES == HERBACEOUS), random)
    assert isinstance(match_pairs(before, after, SPREAD), PoorMatch)


def test_one_cover_gives_no_match():
    random = np.random.default_rng(0)
    is_dark = SPECTRA[:, 2] < np.percentile(SPECTRA[:, 2], 30)
    before = draw(random, 2000, is_dark & (CLASSES == FOREST))
    assert "too few kinds of cover" in match_pairs(before, hazy(before, random), SPREAD).reason


@pytest.mark.parametrize("value", [0.0, 255.0])
def test_a_constant_scene_gives_no_match(value):
    before = draw(np.random.default_rng(0), 500)
    assert isinstance(match_pairs(before, np.full_like(before, value), SPREAD), PoorMatch)


@pytest.mark.parametrize("bands", [[3], [2, 3], [0, 1, 2, 3, 4, 5]])
def test_the_kernel_equals_its_formula(bands):
    random = np.random.default_rng(0)
    before = draw(random, 1000)
    values = hazy(before, random, noise=0.3)[:, bands]
    match = match_pairs(before[:, bands], values, SPREAD[bands]).spectral
    linear = values @ match.matrix + match.offset
    expected = linear + _cluster_shares(linear @ match.to_clusters, match.centres) @ match.shifts
    np.testing.assert_allclose(match.apply(values.T).T, expected, rtol=1e-4)


def overlaps_of(pairs, gains):
    overlaps = []
    for first, second in pairs:
        random = np.random.default_rng([int(first), int(second)])
        land = draw(random, 400)
        values = [
            land if image == "00" else hazy(land, random, gains[image]) for image in (first, second)
        ]
        overlaps.append(Overlap(first, second, *values))
    return overlaps


def test_a_grid_of_images_is_matched_in_any_order_and_a_leaf_changes_no_other():
    random = np.random.default_rng(0)
    images = [f"{row}{col}" for row in range(4) for col in range(4)]
    gains = {image: random.uniform(0.7, 1.3) for image in [*images, "34"]}
    pairs = [
        (first, second)
        for first, second in itertools.combinations(images, 2)
        if int(second) - int(first) in (1, 10)
    ]
    solved = solve_overlaps(overlaps_of(pairs, gains), {"00"}, SPREAD)
    land = draw(random, 5000)
    for image in images[1:]:
        assert bias(solved[image], hazy(land, random, gains[image]), land) < 0.05

    again = solve_overlaps(overlaps_of([("33", "34"), *pairs[::-1]], gains), {"00"}, SPREAD)
    assert isinstance(again["34"], SolvedMatch)
    for image in images[1:]:
        np.testing.assert_array_equal(again[image].spectral.matrix, solved[image].spectral.matrix)
