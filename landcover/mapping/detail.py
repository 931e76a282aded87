"""Keeping roads, rivers and clearings: an object that stands out keeps the class of its spectrum.

Context, from smoothing and from features of the surroundings, is right about most objects that look
unlike their neighbours: a lawn in a suburb is suburb. It is wrong about a patch in uniform land,
and about a line through any land. Rays from an object's centre tell these cases apart.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import fill8, greater, kernel, load8, load16, store, total

# The rays from an object's centre.
_DIRECTIONS = 32
_STEPS = 8
_STRIDE = 1.3  # pixels to a step
_BEND = 2  # directions by which the two halves of a line may turn
_RING = (1, 4)  # the steps that an object is contrasted with
_OUTER_RING = (3, 5)  # the steps that show how uniform the land around it is

_SUPPORT = 2  # pixels around an object's centre, in which other objects may support it
SUPPORT_REACH = _SUPPORT + 1
RAY_REACH = round(_STEPS * _STRIDE)
_MARGIN = RAY_REACH + 2

_FIRMNESS = 0.5
# An object is looked at only if its spectrum favours its own class over the context's by these log
# odds.
_LEAST_SURENESS = 0.7

# Two weighted sums of measures, each positive for an object to keep. The weights were fitted to
# keep planted patches and strips, and real roads and rivers, at the least cost in kappa and speckle
# over the cases of the accuracy benchmark.
_AS_PATCH = {
    "sureness": 3.5,
    "contrast": 1.2,
    "clarity": 1.25,
    "plainness": 2.0,
    "over_flanks": 1.9,
    "base": -4.5,
}
_AS_LINE = {"sureness": 1.35, "contrast": 1.6, "over_flanks": 8.6, "over_all": 10.9, "base": -10.2}
_MOST_STRENGTH = 1.2  # that one pixel gives in support
_LEAST_SUPPORT = 3.3  # that an object needs to be kept
_SLACK = 0.7  # by which its own salience may be below 0


class _Offsets(NamedTuple):
    """Offsets in the flattened, padded image, from `_MARGIN` rows and columns before a centre.

    The first axis is the centre's half-pixel position, 0 to 3.
    """

    rays: np.ndarray  # (4, directions, steps)
    flanks: np.ndarray  # (4, directions, 2, points): on both sides of a line in each direction
    square: np.ndarray  # (4, points): the pixels that give support


def hold_firm(smoothed: np.ndarray, unsmoothed: np.ndarray) -> np.ndarray:
    """Give more weight to a class that an object was almost sure of, so that edges do not move.

    Both arrays and the result are (objects, classes) probabilities.
    """
    if smoothed.shape != unsmoothed.shape:
        raise ValueError(f"Expected {smoothed.shape} probabilities, got {unsmoothed.shape}.")
    return _hold_firm(smoothed, unsmoothed)


def restore(
    probabilities: np.ndarray,
    evidence: np.ndarray,
    spectra: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
) -> np.ndarray:
    """Return `probabilities`, with the class of its spectrum first for each object that stands out.

    `evidence` is the (objects, classes) probabilities from the objects' `spectra` alone. `centres`
    are their rows and columns in the image `labels`. Objects past the last row of `probabilities`
    only serve as surroundings.
    """
    if not len(probabilities) <= len(evidence) == len(spectra) == len(centres) > labels.max():
        raise ValueError("Each object of `labels` needs its evidence, spectrum and centre.")

    # The candidates are the objects whose spectrum clearly disagrees with their context.
    spectral_class = most_probable(evidence)
    context_class = most_probable(probabilities)
    candidates = np.flatnonzero(spectral_class[: len(context_class)] != context_class)
    for_spectral = evidence[candidates, spectral_class[candidates]] + 0.01
    for_context = evidence[candidates, context_class[candidates]] + 0.01
    sureness = np.log(for_spectral / for_context)
    is_sure = sureness > _LEAST_SURENESS
    candidates = candidates[is_sure]

    # In the kernel's arrays, objects count from 1 and 0 is no object. With that and a margin, the
    # kernel needs no test for a missing object or for the image's edge.
    padded = np.pad((labels + np.int32(1)).view(np.uint32), _MARGIN)
    image = padded.ravel()
    bands = spectra.shape[1]
    evidence_by_class = np.ascontiguousarray(np.pad(evidence.T, ((0, 0), (1, 0))))
    padded_spectra = np.ascontiguousarray(np.pad(spectra, ((1, 0), (0, -bands % 8))))
    spectral_classes = np.append(np.uint8(255), spectral_class)

    # Each centre is rounded to half a pixel: a pixel of the image, and one of four positions in it.
    halves = np.floor(2 * centres[candidates] + 0.5).astype(np.int64)
    halves = halves.clip(0, 2 * np.array(labels.shape) - 1)
    starts = (halves >> 1) @ (padded.shape[1], 1)
    phases = (halves & 1) @ (2, 1)

    offsets = _offsets(padded.shape[1])
    measures = _look_around(
        image,
        (evidence_by_class, padded_spectra, bands, spectral_classes),
        (candidates + 1, context_class[candidates], starts, phases),
        offsets.rays,
        offsets.flanks,
    )
    salience = _salience(sureness[is_sure], measures)

    # An object needs support from pixels of its class nearby. So a speck is dropped, and a weak
    # link between strong neighbours is kept.
    strengths = np.zeros(len(spectral_classes), np.float32)
    strengths[candidates + 1] = salience.clip(0, _MOST_STRENGTH)
    is_salient = salience > -_SLACK
    candidates = candidates[is_salient]
    around = image[starts[is_salient, None] + offsets.square[phases[is_salient]]]
    agrees = spectral_classes[around] == spectral_class[candidates, None]
    kept = candidates[(strengths[around] * agrees).sum(axis=1) > _LEAST_SUPPORT]

    # The two classes swap their probabilities.
    restored = probabilities.copy()
    restored[kept, spectral_class[kept]] = probabilities[kept, context_class[kept]]
    restored[kept, context_class[kept]] = probabilities[kept, spectral_class[kept]]
    return restored


def _salience(sureness: np.ndarray, measures: np.ndarray) -> np.ndarray:
    """Return how much each candidate stands out, as a patch or as part of a line."""
    contrast, roughness, plainness, over_flanks, over_all = measures
    terms = {
        "sureness": np.log(sureness + 0.1),
        "contrast": np.log(contrast + 0.02).clip(max=0.3),
        "clarity": np.log((contrast + 0.02) / (roughness + 0.02)).clip(max=1.6),
        "plainness": np.log(plainness + 0.05),
        "over_flanks": over_flanks,
        "over_all": over_all,
        "base": 1,
    }
    as_patch = sum(weight * terms[name] for name, weight in _AS_PATCH.items())
    as_line = sum(weight * terms[name] for name, weight in _AS_LINE.items())
    return np.maximum(as_patch, as_line)


@lru_cache(8)
def _offsets(width: int) -> _Offsets:
    """Return the offsets for an image that is `width` pixels wide."""
    # Points are complex numbers: the real part is across, and the imaginary part is down.
    headings = np.exp(2j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS)
    flank = (np.arange(-8, 9, 2) + np.array([[2j], [3j]])).ravel()
    side = np.arange(-_SUPPORT, _SUPPORT + 1)

    def flattened(points: np.ndarray) -> np.ndarray:
        placed = np.add.outer([0, 0.5, 0.5j, 0.5 + 0.5j], points) + 0.5 + 0.5j
        rows = np.floor(placed.imag) + _MARGIN
        cols = np.floor(placed.real) + _MARGIN
        return (rows * width + cols).astype(np.uint32)

    return _Offsets(
        rays=flattened(headings[:, None] * np.arange(1, _STEPS + 1) * _STRIDE),
        flanks=flattened(headings[:, None, None] * np.array([flank, flank.conj()])),
        square=flattened((side + 1j * side[:, None]).ravel()),
    )


@kernel
def _hold_firm(smoothed: np.ndarray, unsmoothed: np.ndarray) -> np.ndarray:
    held = np.empty_like(smoothed)
    classes = unsmoothed.shape[1]
    for row in range(len(unsmoothed)):
        unsmoothed_total = np.float32(0)
        for column in range(classes):
            unsmoothed_total += unsmoothed[row, column]
        to_share = np.float32(1) / unsmoothed_total
        held_total = np.float32(0)
        for column in range(classes):
            share = unsmoothed[row, column] * to_share
            square = share * share  # `share**8` would be worked out in float64
            fourth = square * square
            held[row, column] = smoothed[row, column] + np.float32(_FIRMNESS) * fourth * fourth
            held_total += held[row, column]
        to_share = np.float32(1) / held_total
        for column in range(classes):
            held[row, column] *= to_share
    return held


@kernel
def most_probable(probabilities: np.ndarray) -> np.ndarray:
    """Return each row's class as uint8: `argmax`, which NumPy is slow at for so few columns."""
    winners = np.empty(len(probabilities), np.uint8)
    for row in range(len(winners)):
        winner = 0
        highest = probabilities[row, 0]
        for column in range(1, probabilities.shape[1]):
            winner = column if probabilities[row, column] > highest else winner
            highest = max(probabilities[row, column], highest)
        winners[row] = winner
    return winners


@kernel
def _look_around(
    image: np.ndarray, objects: tuple, candidates: tuple, rays: np.ndarray, flanks: np.ndarray
) -> np.ndarray:
    """Return five measures of each candidate, as (5, candidates).

    They are its spectral contrast with the ring around it; the ring's roughness; the plainness of
    the outer ring, which is its evidence for the context's class; and how far the evidence for the
    candidate's class along its best line exceeds that on the flanks, and that on all rays.
    """
    evidence, spectra, bands, spectral_classes = objects
    numbers, context_classes, starts, phases = candidates
    measures = np.empty((5, len(numbers)), np.float32)
    ray_means = np.empty(2 * _DIRECTIONS, np.float32)  # twice round, so that no index must wrap
    opposites = np.empty(_DIRECTIONS, np.float32)
    ring = np.empty(_DIRECTIONS * _STEPS, np.uint32)
    for index, number in enumerate(numbers):
        around = image[starts[index] :]
        phase = np.uint8(phases[index])
        its_class = spectral_classes[number]
        for_class = evidence[its_class]
        for_context = evidence[context_classes[index]]
        its_rays = rays[phase]

        # Find each ray's mean evidence for the candidate's class.
        for ray in range(_DIRECTIONS):
            on_ray = np.float32(0)
            for step in range(_STEPS):
                on_ray += for_class[around[its_rays[ray, step]]]
            ray_mean = on_ray / np.float32(_STEPS)
            ray_means[ray] = ray_mean
            ray_means[ray + _DIRECTIONS] = ray_mean

        # Gather the ring's objects of other classes, and the outer ring's evidence.
        ring_size = 0
        outer_evidence = np.float32(0)
        outer_size = 0
        for ray in range(1, _DIRECTIONS, 2):
            for step in range(_RING[0], _RING[1]):
                other = around[its_rays[ray, step]]
                ring[np.uint32(ring_size)] = other  # overwritten by the next, unless it counts
                ring_size += (other > 0) & (spectral_classes[other] != its_class)
            for step in range(_OUTER_RING[0], _OUTER_RING[1]):
                other = around[its_rays[ray, step]]
                outer_evidence += for_context[other]
                outer_size += other > 0

        # Compare the candidate's spectrum with those of the ring, eight bands at a time.
        contrast = np.float32(0)
        roughness = np.float32(0)
        width = spectra.shape[1]
        for band in range(0, width if ring_size else 0, 8):
            spectrum = load8(spectra, number * width + band)
            rises = fill8(0)
            squares = fill8(0)
            for other in ring[:ring_size]:
                rise = load8(spectra, other * width + band) - spectrum
                rises += rise
                squares += rise * rise
            mean_rise = rises / ring_size
            contrast += total(mean_rise * mean_rise)
            roughness += total(squares / ring_size - mean_rise * mean_rise)

        # Find the best line: a ray, with the best of the rays that are about opposite to it.
        best_line = np.float32(0)
        heading = 0
        all_rays = np.float32(0)
        for ray in range(0, _DIRECTIONS, 16):
            across = ray + _DIRECTIONS // 2
            best_opposite = load16(ray_means, across - _BEND)
            for bend in range(1 - _BEND, _BEND + 1):
                best_opposite = greater(best_opposite, load16(ray_means, across + bend))
            store(opposites, ray, best_opposite)
        for ray in range(_DIRECTIONS):
            opposite = opposites[ray]
            # A line counts only from its stronger end, which sets its heading.
            is_stronger = ray_means[ray] >= opposite
            line = (ray_means[ray] + opposite) * np.float32(0.5 * is_stronger)
            heading = ray if line > best_line else heading
            best_line = max(line, best_line)
            all_rays += ray_means[ray]

        # Of that line's two flanks, take the one that is more like it.
        flank = np.float32(0)
        for side in range(2):
            on_flank = np.float32(0)
            for offset in flanks[phase, heading, side]:
                on_flank += for_class[around[offset]]
            flank = max(flank, on_flank / np.float32(flanks.shape[3]))

        measures[0, index] = np.sqrt(contrast / bands)
        measures[1, index] = np.sqrt(max(roughness, 0) / bands)
        measures[2, index] = outer_evidence / max(outer_size, 1)
        measures[3, index] = best_line - flank
        measures[4, index] = best_line - all_rays / _DIRECTIONS
    return measures
