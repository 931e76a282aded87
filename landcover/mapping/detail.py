"""Keeping roads, rivers and clearings: an object's own spectrum overrules its context where the object stands out.

Context, from smoothing and from features of the surroundings, is right about most objects that look unlike their
neighbours: a lawn in a suburb is suburb. It is wrong about a patch in plain ground, and about a line through any.
"""

from __future__ import annotations

import numpy as np

from landcover._numba.lanes import inlined, kernel

_DIRECTIONS, _STEPS, _STRIDE = 32, 8, 1.3  # of the rays from an object's centre
_BEND = 2  # directions by which the two halves of a line may turn
_RING, _OUTER_RING = (1, 4), (3, 5)  # steps
_SUPPORT = 2  # pixels around an object's centre
_ANGLES = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
_HEADINGS = np.column_stack([np.sin(_ANGLES), np.cos(_ANGLES)]).astype(np.float32)
SUPPORT_REACH, RAY_REACH = _SUPPORT + 1, round(_STEPS * _STRIDE)
_FIRMNESS = 0.5
_LEAST_SURENESS = 0.7  # log odds of the evidence's class against the context's, under which none is looked at
# Two sums of measures, each positive for a thing to keep. The weights were fitted to keep planted patches and strips,
# and real roads and rivers, at the least cost in kappa and speckle over the cases of the accuracy benchmark.
_AS_PATCH = {"sureness": 3.5, "contrast": 1.2, "clarity": 1.25, "plainness": 2.0, "over_flanks": 1.9, "base": -4.5}
_AS_LINE = {"sureness": 1.35, "contrast": 1.6, "over_flanks": 8.6, "over_all": 10.9, "base": -10.2}
_MOST_STRENGTH, _LEAST_SUPPORT, _SLACK = 1.2, 3.3, 0.7


def hold_firm(smoothed: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Smoothed probabilities, with more weight for a class that the object was all but sure of, so edges stay put."""
    if smoothed.shape != own.shape:
        raise ValueError(f"Expected {smoothed.shape} probabilities, got {own.shape}.")
    return _hold_firm(smoothed, own)


def restore(
    probabilities: np.ndarray, evidence: np.ndarray, spectra: np.ndarray, labels: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    """`probabilities`, with the class of its `evidence` put first for each object that stands out.

    `evidence` is the probabilities from objects' own `spectra`, and `centres` their rows and columns in `labels`.
    Objects past the last of `probabilities` are only looked at.
    """
    if not len(probabilities) <= len(evidence) == len(spectra) == len(centres) > labels.max():
        raise ValueError("Each object of `labels` needs its evidence, spectrum and centre.")
    own, context = _winners(evidence), _winners(probabilities)
    asked = np.flatnonzero(own[: len(context)] != context)
    sureness = np.log((evidence[asked, own[asked]] + 0.01) / (evidence[asked, context[asked]] + 0.01))
    asked, sureness = asked[sureness > _LEAST_SURENESS], sureness[sureness > _LEAST_SURENESS]
    spectra = np.ascontiguousarray(spectra)
    contrast, roughness, plainness, over_flanks, over_all = _look_around(
        labels, centres, evidence, spectra, own, context, asked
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
    as_patch, as_line = (sum(weight * measures[name] for name, weight in one.items()) for one in (_AS_PATCH, _AS_LINE))
    salience = np.maximum(as_patch, as_line)
    strengths = np.zeros(len(evidence), np.float32)
    strengths[asked] = salience.clip(0, _MOST_STRENGTH)
    # A speck is dropped, and a weak link between strong neighbours kept.
    asked = asked[salience > -_SLACK]
    kept = asked[_support(labels, centres, own, strengths, asked) > _LEAST_SUPPORT]
    restored = probabilities.copy()
    restored[kept, own[kept]], restored[kept, context[kept]] = (
        probabilities[kept, context[kept]],
        probabilities[kept, own[kept]],
    )
    return restored


@kernel
def _hold_firm(smoothed: np.ndarray, own: np.ndarray) -> np.ndarray:
    held = np.empty_like(smoothed)
    for row in range(len(own)):
        whole = total = np.float32(0)
        for one in range(own.shape[1]):
            whole += own[row, one]
        for one in range(own.shape[1]):
            held[row, one] = smoothed[row, one] + np.float32(_FIRMNESS) * (own[row, one] / whole) ** 8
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
            winner, most = one if probabilities[row, one] > most else winner, max(probabilities[row, one], most)
        winners[row] = winner
    return winners


@inlined
def _object_at(labels: np.ndarray, row: float, col: float) -> int:
    inside = (row > -0.5) & (row < labels.shape[0] - 0.5) & (col > -0.5) & (col < labels.shape[1] - 0.5)
    return labels[np.uint32(row + 0.5), np.uint32(col + 0.5)] if inside else -1


@kernel
def _look_around(
    labels: np.ndarray,
    centres: np.ndarray,
    evidence: np.ndarray,
    spectra: np.ndarray,
    own: np.ndarray,
    context: np.ndarray,
    dissenters: np.ndarray,
) -> np.ndarray:
    """For each dissenter: contrast, roughness, plainness, and its best line's rise over the flanks and all rays."""
    measures, rays = np.zeros((5, len(dissenters)), np.float32), np.empty(_DIRECTIONS, np.float32)
    ring = np.empty(_DIRECTIONS * _STEPS, np.uint32)
    for at, dissenter in enumerate(dissenters):
        row, col, claimed = centres[dissenter, 0], centres[dissenter, 1], own[dissenter]
        others, plain, seen = 0, np.float32(0), 0
        for ray in range(_DIRECTIONS):
            total = np.float32(0)
            for step in range(_STEPS):
                length = (step + 1) * _STRIDE
                met = _object_at(labels, row + _HEADINGS[ray, 0] * length, col + _HEADINGS[ray, 1] * length)
                if met < 0:
                    continue
                other = np.uint32(met)
                total += evidence[other, claimed]
                if ray & 1 and _RING[0] <= step < _RING[1]:
                    ring[others] = other
                    others += own[other] != claimed
                if _OUTER_RING[0] <= step < _OUTER_RING[1]:
                    plain, seen = plain + evidence[other, context[dissenter]], seen + 1
            rays[ray] = total / _STEPS

        contrast = roughness = np.float32(0)
        for band in range(spectra.shape[1] if others else 0):
            steps = squares = np.float32(0)
            for other in ring[:others]:
                rise = spectra[other, band] - spectra[dissenter, band]
                steps, squares = steps + rise, squares + rise * rise
            contrast += np.float32((steps / others) ** 2)
            roughness += np.float32(squares / others - (steps / others) ** 2)

        line, along = np.float32(0), 0
        for ray in range(_DIRECTIONS):
            for bend in range(-_BEND, _BEND + 1):
                both = (rays[ray] + rays[(ray + _DIRECTIONS // 2 + bend) & (_DIRECTIONS - 1)]) * np.float32(0.5)
                # Of a line's two ends, the stronger sets its heading.
                if both > line or (both == line and rays[ray] > rays[along]):
                    line, along = both, ray
        flank, down, across = np.float32(0), _HEADINGS[along, 0], _HEADINGS[along, 1]
        for side in (-1, 1):
            total = np.float32(0)
            for aside in (2 * side, 3 * side):
                for ahead in range(-8, 9, 2):
                    met = _object_at(labels, row + down * ahead + across * aside, col + across * ahead - down * aside)
                    total += evidence[met, claimed] * np.float32(met >= 0)
            flank = max(flank, total / np.float32(18))
        bands = spectra.shape[1]
        measures[0, at], measures[1, at] = np.sqrt(contrast / bands), np.sqrt(max(roughness, 0) / bands)
        measures[2, at], measures[3, at], measures[4, at] = plain / max(seen, 1), line - flank, line - rays.mean()
    return measures


@kernel
def _support(
    labels: np.ndarray, centres: np.ndarray, own: np.ndarray, strengths: np.ndarray, asked: np.ndarray
) -> np.ndarray:
    """The strength of the pixels around each centre whose objects claim the same class."""
    totals = np.zeros(len(asked), np.float32)
    for at, dissenter in enumerate(asked):
        for down in range(-_SUPPORT, _SUPPORT + 1):
            for across in range(-_SUPPORT, _SUPPORT + 1):
                met = _object_at(labels, centres[dissenter, 0] + down, centres[dissenter, 1] + across)
                totals[at] += strengths[met] * ((met >= 0) & (own[met] == own[dissenter]))
    return totals
