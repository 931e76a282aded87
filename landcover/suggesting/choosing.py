"""Choosing the points to label next from a sample of the map.

A label tells the classifier about ground that is like it: in spectrum, in position, and in the
classes that it may be. Each point in turn is the one that tells most about doubtful ground on which
no label or earlier point tells much yet. This is a greedy weighted coverage (facility location).
"""

from __future__ import annotations

import numpy as np

from landcover.suggesting.candidates import MapPixels, MapSample

UNIFORM_EVERY = 4  # the second point of every four is drawn uniformly from the map
_TARGETS = 4000  # the pixels that stand for the ground to be covered
_MIN_OPTIONS = 1000  # the pixels among which points are chosen
_RARE_POWER = 0.3  # at 0 each class counts by its area, and at 1 all count the same
_POSITION_WEIGHT = 0.5  # beside the spectrum
_SIMILAR_SHARE = 0.05  # of all pairs of pixels, this share has a similarity over one half
_EDGE_PENALTY = 0.75  # the share of its worth that the pixel on the sharpest edge loses


def choose_points(
    sample: MapSample, is_free: np.ndarray, count: int, random: np.random.Generator
) -> MapPixels:
    """Return up to `count` pixels of the sample, the most useful first.

    Only pixels in the mask `is_free` are chosen.
    """
    pixels = sample.pixels.take(is_free)
    weights = sample.weights[is_free]
    count = min(count, len(weights))
    is_uniform = np.arange(count) % UNIFORM_EVERY == 1
    uniform = _draw(weights, int(is_uniform.sum()), random)

    others = np.delete(np.arange(len(weights)), uniform)
    rarity = sample.class_shares[pixels.classes[others]] ** -_RARE_POWER
    targets = others[_draw(weights[others] * rarity, _TARGETS, random)]

    order = np.empty(count, np.intp)
    order[is_uniform] = uniform
    if count:
        known = MapPixels.joined([sample.labelled, pixels.take(uniform)])
        best = _cover(sample, pixels.take(targets), known, count - len(uniform))
        order[~is_uniform] = targets[best]
    return pixels.take(order)


def _draw(weights: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draw up to `count` indices by their weights, with no repeats (Efraimidis and Spirakis)."""
    return np.argsort(random.exponential(size=len(weights)) / weights, kind="stable")[:count]


def _cover(sample: MapSample, targets: MapPixels, known: MapPixels, count: int) -> list[int]:
    """Return the indices of the `count` targets that best cover what `known` pixels do not."""
    centre = np.average(sample.pixels.spectra, axis=0, weights=sample.weights)
    variance = np.average((sample.pixels.spectra - centre) ** 2, axis=0, weights=sample.weights)
    variance[variance == 0] = 1
    scene_spread = np.sqrt(sample.pixels.rows.var() + sample.pixels.cols.var()) or 1

    def coordinates(pixels: MapPixels) -> np.ndarray:
        spectra = (pixels.spectra - centre) / np.sqrt(variance * len(variance))
        positions = np.column_stack([pixels.rows, pixels.cols]) * _POSITION_WEIGHT / scene_spread
        return np.hstack([spectra, positions, pixels.probabilities]).astype(np.float32)

    # The targets are in random order, so the first of them are a fair set of options.
    of_targets = coordinates(targets)
    distances = _squared_distances(of_targets[: max(_MIN_OPTIONS, 4 * count)], of_targets)
    bandwidth = np.float32(np.quantile(distances[:100], _SIMILAR_SHARE) + 1e-6)
    similarity = bandwidth / (bandwidth + distances)
    to_known = _squared_distances(coordinates(known), of_targets).min(axis=0, initial=np.inf)
    covered = bandwidth / (bandwidth + to_known)

    # A point is worth more if it is doubtful itself, and less on an edge, where it is hard to tell.
    doubt = _doubt(targets)
    roughness = (targets.contrasts / variance).mean(axis=1)
    roughness_rank = roughness.argsort(kind="stable").argsort() / len(roughness)
    worth = (np.sqrt(doubt) * (1 - _EDGE_PENALTY * roughness_rank))[: len(similarity)]

    def gain(option: int) -> float:
        return worth[option] * (np.maximum(similarity[option] - covered, 0) @ doubt)

    # A gain only ever falls, so it is computed again only while it leads (lazy greedy).
    gains = np.array([gain(option) for option in range(len(similarity))])
    chosen: list[int] = []
    while len(chosen) < count:
        leader = int(gains.argmax())
        gains[leader] = gain(leader)
        if gains[leader] == gains.max():
            chosen.append(leader)
            gains[leader] = -1
            covered = np.maximum(covered, similarity[leader])
    return chosen


def _doubt(pixels: MapPixels) -> np.ndarray:
    """Return 1 where two classes are level or the spectrum is unlike any label, and else less."""
    ranked = np.sort(pixels.probabilities, axis=1)
    margin = ranked[:, -1] - ranked[:, -2]
    return ((1 - margin * pixels.familiarity) ** 2).astype(np.float32)


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squares = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1)
    return np.maximum(squares - 2 * first @ second.T, 0)
