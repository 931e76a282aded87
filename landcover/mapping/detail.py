"""Keeping roads, rivers and clearings: an object's own spectrum overrules its context where the object stands out.

Context, from smoothing and from features of the surroundings, is right about most objects that look unlike their
neighbours: a lawn in a suburb is suburb. It is wrong about a patch in plain ground, and about a line through any.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from landcover._numba.lanes import kernel

_DIRECTIONS, _STEPS, _STRIDE = 32, 8, 1.3  # of the rays from an object's centre
_BEND = 2  # directions by which the two halves of a line may turn
_RING, _OUTER_RING = (1, 4), (3, 5)  # steps
_SUPPORT = 2  # pixels around an object's centre
SUPPORT_REACH, RAY_REACH = _SUPPORT + 1, round(_STEPS * _STRIDE)
_MARGIN = RAY_REACH + 2
_FIRMNESS = 0.5
_LEAST_SURENESS = (
    0.7  # log odds of the evidence's class against the context's, under which none is looked at
)
# Two sums of measures, each positive for a thing to keep. The weights were fitted to keep planted patches and strips,
# and real roads and rivers, at the least cost in kappa and speckle over the cases of the accuracy benchmark.
_AS_PATCH = {
    "sureness": 3.5,
    "contrast": 1.2,
    "clarity": 1.25,
    "plainness": 2.0,
    "over_flanks": 1.9,
    "base": -4.5,
}
_AS_LINE = {"sureness": 1.35, "contrast": 1.6, "over_flanks": 8.6, "over_all": 10.9, "base": -10.2}
_MOST_STRENGTH, _LEAST_SUPPORT, _SLACK = 1.2, 3.3, 0.7


def hold_firm(smoothed: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Smoothed probabilities, with more weight for a class that the object was all but sure of, so edges stay put."""
    if smoothed.shape != own.shape:
        raise ValueError(f"Expected {smoothed.shape} probabilities, got {own.shape}.")
    return _hold_firm(smoothed, own)


def restore(
    probabilities: np.ndarray,
    evidence: np.ndarray,
    spectra: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
) -> np.ndarray:
    """`probabilities`, with the class of its `evidence` put first for each object that stands out.

    `evidence` is the probabilities from objects' own `spectra`, and `centres` their rows and columns in `labels`.
    Objects past the last of `probabilities` are only looked at.
    """
    if not len(probabilities) <= len(evidence) == len(spectra) == len(centres) > labels.max():
        raise ValueError("Each object of `labels` needs its evidence, spectrum and centre.")
    own, context = _winners(evidence), _winners(probabilities)
    asked = np.flatnonzero(own[: len(context)] != context)
    sureness = np.log(
        (evidence[asked, own[asked]] + 0.01) / (evidence[asked, context[asked]] + 0.01)
    )
    asked, sureness = asked[sureness > _LEAST_SURENESS], sureness[sureness > _LEAST_SURENESS]
    # Object 0 stands for no object, so that the kernels need no test for that, nor for the image's edge.
    image, (rays, flanks, square) = (
        np.pad(labels + np.int32(1), _MARGIN),
        _offsets(labels.shape[1] + 2 * _MARGIN),
    )
    halves = (
        np.floor(2 * centres[asked] + 0.5).astype(np.int64).clip(0, 2 * np.array(labels.shape) - 1)
    )
    starts, phases = ((halves >> 1) + _MARGIN) @ (image.shape[1], 1), (halves & 1) @ (2, 1)
    by_class, spectra = np.pad(evidence.T, ((0, 0), (1, 0))), np.pad(spectra, ((1, 0), (0, 0)))
    claims = np.append(np.uint8(255), own)
    contrast, roughness, plainness, over_flanks, over_all = _look_around(
        image.ravel(),
        (np.ascontiguousarray(by_class), np.ascontiguousarray(spectra), claims),
        (asked + 1, context[asked], starts, phases),
        rays,
        flanks,
    )
    measures = {
        "sureness": np.log(sureness + 0.1),
        "contrast": np.log(contrast + 0.02).clip(max=0.3),
        "clarity": np.log((contrast + 0.02) / (roughness + 0.02)).clip(max=1.6),
        "plainness": np.log(plainness + 0.05),
        "over_flanks": over_flanks,
        "over_all": over_all,
        "base": 1,
    }
    as_patch, as_line = (
        sum(weight * measures[name] for name, weight in one.items())
        for one in (_AS_PATCH, _AS_LINE)
    )
    salience = np.maximum(as_patch, as_line)
    strengths = np.zeros(len(claims), np.float32)
    strengths[asked + 1] = salience.clip(0, _MOST_STRENGTH)
    # A speck is dropped, and a weak link between strong neighbours kept.
    hopeful = salience > -_SLACK
    asked, around = asked[hopeful], image.ravel()[starts[hopeful, None] + square[phases[hopeful]]]
    kept = asked[(strengths[around] * (claims[around] == own[asked, None])).sum(1) > _LEAST_SUPPORT]
    restored = probabilities.copy()
    restored[kept, own[kept]], restored[kept, context[kept]] = (
        probabilities[kept, context[kept]],
        probabilities[kept, own[kept]],
    )
    return restored


@lru_cache(8)
def _offsets(width: int) -> tuple[np.ndarray, ...]:
    """Flat offsets in an image, for a centre on each of the four half-pixel positions: of the steps along each ray, of
    the two flanks of a line in each direction, and of the square that gives support."""
    headings = np.exp(
        2j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS
    )  # across is real, and down imaginary
    flank, side = (
        (np.arange(-8, 9, 2) + np.array([[2j], [3j]])).ravel(),
        np.arange(-_SUPPORT, _SUPPORT + 1),
    )
    shapes = (
        headings[:, None] * np.arange(1, _STEPS + 1) * _STRIDE,
        headings[:, None, None] * np.array([flank, flank.conj()]),
        (side + 1j * side[:, None]).ravel(),
    )
    places = (np.add.outer([0, 0.5, 0.5j, 0.5 + 0.5j], shape) + 0.5 + 0.5j for shape in shapes)
    return tuple(
        (np.floor(place.imag) * width + np.floor(place.real)).astype(np.int32) for place in places
    )


@kernel
def _hold_firm(smoothed: np.ndarray, own: np.ndarray) -> np.ndarray:
    held = np.empty_like(smoothed)
    for row in range(len(own)):
        whole = total = np.float32(0)
        for one in range(own.shape[1]):
            whole += own[row, one]
        for one in range(own.shape[1]):
            held[row, one] = (
                smoothed[row, one] + np.float32(_FIRMNESS) * (own[row, one] / whole) ** 8
            )
            total += held[row, one]
        for one in range(own.shape[1]):
            held[row, one] /= total
    return held


@kernel
def _winners(probabilities: np.ndarray) -> np.ndarray:
    """`argmax` along rows, which NumPy is slow at for so few columns."""
    winners = np.empty(len(probabilities), np.uint8)
    for row in range(len(winners)):
        winner, most = 0, probabilities[row, 0]
        for one in range(1, probabilities.shape[1]):
            winner, most = (
                one if probabilities[row, one] > most else winner,
                max(probabilities[row, one], most),
            )
        winners[row] = winner
    return winners


@kernel
def _look_around(
    image: np.ndarray, objects: tuple, asked: tuple, rays: np.ndarray, flanks: np.ndarray
) -> np.ndarray:
    """For each one asked: contrast, roughness, plainness, and its best line's rise over the flanks and all rays."""
    (evidence, spectra, claims), (numbers, contexts, starts, phases) = objects, asked
    measures, totals = (
        np.empty((5, len(numbers)), np.float32),
        np.empty(2 * _DIRECTIONS, np.float32),
    )
    met, ring = (
        np.empty((_DIRECTIONS, _STEPS), np.uint32),
        np.empty(_DIRECTIONS * _STEPS, np.uint32),
    )
    for at, number in enumerate(numbers):
        start, phase, claim = starts[at], np.uint8(phases[at]), claims[number]
        for ray in range(_DIRECTIONS):
            total = np.float32(0)
            for step in range(_STEPS):
                met[ray, step] = other = np.uint32(image[np.uint64(start + rays[phase, ray, step])])
                total += evidence[claim, other]
            totals[ray] = totals[ray + _DIRECTIONS] = total / np.float32(_STEPS)

        others, plain, seen = 0, np.float32(0), 0
        for ray in range(1, _DIRECTIONS, 2):
            for step in range(_RING[0], _RING[1]):
                ring[np.uint32(others)] = other = met[ray, step]
                others += (other > 0) & (claims[other] != claim)
            for step in range(_OUTER_RING[0], _OUTER_RING[1]):
                plain, seen = (
                    plain + evidence[contexts[at], met[ray, step]],
                    seen + (met[ray, step] > 0),
                )
        contrast = roughness = np.float32(0)
        for band in range(spectra.shape[1] if others else 0):
            own, rises, squares = spectra[number, band], np.float32(0), np.float32(0)
            for other in ring[:others]:
                rise = spectra[other, band] - own
                rises, squares = rises + rise, squares + rise * rise
            contrast += np.float32((rises / others) ** 2)
            roughness += np.float32(squares / others - (rises / others) ** 2)

        line, along, whole = np.float32(0), 0, np.float32(0)
        for ray in range(_DIRECTIONS):
            opposite = np.float32(0)
            for bend in range(_DIRECTIONS // 2 - _BEND, _DIRECTIONS // 2 + _BEND + 1):
                opposite = max(opposite, totals[np.uint32(ray + bend)])
            # Of a line's two ends, the stronger sets its heading.
            both = (totals[ray] + opposite) * np.float32(0.5 * (totals[ray] >= opposite))
            along, line, whole = ray if both > line else along, max(both, line), whole + totals[ray]
        flank = np.float32(0)
        for side in range(2):
            total = np.float32(0)
            for step in range(flanks.shape[3]):
                total += evidence[
                    claim, np.uint32(image[np.uint64(start + flanks[phase, along, side, step])])
                ]
            flank = max(flank, total / np.float32(flanks.shape[3]))
        measures[0, at] = np.sqrt(contrast / spectra.shape[1])
        measures[1, at] = np.sqrt(max(roughness, 0) / spectra.shape[1])
        measures[2, at], measures[3, at], measures[4, at] = (
            plain / max(seen, 1),
            line - flank,
            line - whole / _DIRECTIONS,
        )
    return measures
