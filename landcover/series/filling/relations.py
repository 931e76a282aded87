"""Learning how a scene follows another date, from windows that both show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from landcover.series.filling._kernels import (
    KINDS,
    LANES,
    OTHER_ONLY,
    REACH,
    SHARED,
    TERMS,
    WANTED,
    Drift,
    Relation,
    find_depths,
    predict,
)

_LAG = 3  # pixels between those whose differences are compared: about as far as a stripe's pixels are from its sides
_MOST_PIXELS = 12_000  # in any one fit
_TRIAL_GAPS, _TRIAL_PERIOD = (
    (4, 8, 12),
    29,
)  # rows hidden of every so many, like SLC-off stripes from middle to edge
_RIDGE = 1e-3
_ROUNDS = 6  # of k-means


class Overlap(NamedTuple):
    """Windows of both dates, one below the other, with a margin of REACH in which nothing is seen."""

    values: np.ndarray
    other: np.ndarray
    roles: np.ndarray

    @classmethod
    def join(cls, windows: Sequence[Overlap]) -> Overlap:
        width = max(window.roles.shape[1] for window in windows)

        def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
            bands = [(0, 0)] * (parts[0].ndim - 2)
            padded = [
                np.pad(part, [*bands, (REACH, 0), (REACH, REACH + width - part.shape[-1])])
                for part in parts
            ]
            return np.concatenate([*padded, padded[0][..., :REACH, :]], axis=-2)

        return cls(*map(joined, zip(*windows, strict=True)))


def fit(overlap: Overlap) -> tuple[Relation, float]:
    """The relation of up to LANES bands, and its mean squared error in trial gaps, as a share of plain interpolation's.

    Each correction gets the weight by which it best restores seen pixels that are hidden for the trial. So a date that
    says nothing about the scene gets none, and what is left is interpolation.
    """
    shared = overlap.roles == SHARED
    rows, cols = _some(shared)
    ours, theirs = (bands[:, rows, cols].T.astype(float) for bands in overlap[:2])
    mean, deviation, other_mean, other_deviation = (
        ours.mean(0),
        _deviation(ours),
        theirs.mean(0),
        _deviation(theirs),
    )
    seen = overlap.values[:, overlap.roles % 2 == 1]
    limits = (np.stack([seen.min(1), seen.max(1)]) - mean) / deviation
    rows, cols = _some(shared[:-_LAG] & shared[_LAG:])
    steps, other_steps = (
        (bands[:, rows + _LAG, cols] - bands[:, rows, cols]).T for bands in overlap[:2]
    )
    detail, contrast = _fit_detail(steps / deviation, other_steps / other_deviation)
    centres, sharpness, by_kind, slopes = _fit_kinds(
        (ours - mean) / deviation, (theirs - other_mean) / other_deviation
    )
    relation = _packed(
        Relation(
            *(
                _in_lanes(mean),
                _in_lanes(deviation),
                other_mean,
                other_deviation,
                _in_lanes(limits),
                _in_lanes(detail),
            ),
            *(
                contrast,
                np.zeros(TERMS),
                centres.T,
                sharpness,
                _in_lanes(by_kind),
                _in_lanes(slopes),
            ),
        )
    )
    weights, error = _fit_weights(overlap, relation)
    return _packed(relation._replace(weights=weights)), error


def copying(bands: Sequence[int], other_bands: int) -> Relation:
    """The relation that takes `bands` of the other date as they are, for dates with no ground in common."""
    same = _in_lanes(np.eye(other_bands)[:, bands])
    return _packed(
        Relation(
            *(
                np.zeros(LANES),
                np.ones(LANES),
                np.zeros(other_bands),
                np.ones(other_bands),
                _UNLIMITED,
                same,
            ),
            *(
                np.ones(1),
                np.zeros(TERMS),
                np.zeros((other_bands, KINDS)),
                np.ones(1),
                np.zeros((KINDS, LANES)),
                same,
            ),
        )
    )


_UNLIMITED = np.repeat(np.array([[-np.inf], [np.inf]], np.float32), LANES, axis=1)


def _fit_detail(steps: np.ndarray, other_steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not len(steps):
        return np.zeros((other_steps.shape[1], steps.shape[1])), np.ones(1)
    # The edges of unmasked cloud, and of fields that changed, would otherwise decide the fit.
    sizes = np.square(other_steps).sum(1, keepdims=True)
    damping = 1 / np.sqrt(1 + sizes / (4 * np.median(sizes) + 1e-9))
    detail = _regress(other_steps * damping, steps * damping)
    return detail, np.array([np.median(np.square(other_steps @ detail).sum(1)) + 1e-6])


def _fit_kinds(
    ours: np.ndarray, theirs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A plane, bent by an offset for each cluster of the other date: two crops alike now need not have been then."""

    def distances(centres: np.ndarray) -> np.ndarray:
        return (
            np.square(centres).sum(1)
            - 2 * theirs @ centres.T
            + np.square(theirs).sum(1, keepdims=True)
        )

    centres = theirs[np.linspace(0, len(theirs) - 1, KINDS).astype(int)]
    for _ in range(_ROUNDS):
        members = np.eye(KINDS)[distances(centres).argmin(1)]
        sizes = members.sum(0)[:, None]
        centres = np.where(sizes, members.T @ theirs / np.maximum(sizes, 1), centres)
    apart = distances(centres)
    sharpness = 1 / max(apart.min(1).mean(), 1e-3)
    shares = np.exp2((apart.min(1, keepdims=True) - apart) * sharpness)
    solved = _regress(np.hstack([shares / shares.sum(1, keepdims=True), theirs]), ours, _RIDGE / 10)
    return centres, np.array([sharpness]), solved[:KINDS], solved[KINDS:]


def _fit_weights(overlap: Overlap, relation: Relation) -> tuple[np.ndarray, float]:
    rows, cols = np.ogrid[: len(overlap.roles), : overlap.roles.shape[1]]
    stripe, within = np.divmod(rows + cols // 6, _TRIAL_PERIOD)
    hidden = within < np.take(_TRIAL_GAPS, stripe, mode="wrap")
    rows, cols = _some(hidden & (overlap.roles == SHARED))
    if len(rows) < 10 * TERMS:
        return np.zeros(TERMS), 1.0
    roles = np.where(hidden, overlap.roles & OTHER_ONLY, overlap.roles)
    roles[rows, cols] = WANTED
    depths = find_depths(roles)
    values, deviation = overlap.values.copy(), relation.deviation[: len(overlap.values), None]

    def predicted(weights: np.ndarray) -> np.ndarray:
        trial = _packed(relation._replace(weights=weights, limits=_UNLIMITED))
        predict(values, overlap.other, roles, depths, trial, Drift())
        return (values[:, rows, cols] / deviation).ravel().astype(float)

    plain = predicted(np.zeros(TERMS))
    terms = np.column_stack([predicted(alone) - plain for alone in np.eye(TERMS)])
    missed = (overlap.values[:, rows, cols] / deviation).ravel() - plain
    weights = _regress(terms, missed)
    return weights, float(
        (np.square(missed - terms @ weights).mean() + 1e-9) / (np.square(missed).mean() + 1e-9)
    )


def _regress(causes: np.ndarray, effects: np.ndarray, ridge: float = _RIDGE) -> np.ndarray:
    gram = causes.T.astype(float) @ causes
    return np.linalg.solve(
        gram + (ridge * gram.diagonal().mean() + 1e-9) * np.eye(len(gram)), causes.T @ effects
    )


def _some(mask: np.ndarray) -> tuple[np.ndarray, ...]:
    """Rows and columns of at most _MOST_PIXELS of `mask`, in order."""
    places = np.flatnonzero(mask)
    if len(places) > _MOST_PIXELS:
        places = np.sort(np.random.default_rng(0).choice(places, _MOST_PIXELS, replace=False))
    return np.unravel_index(places, mask.shape)


def _deviation(table: np.ndarray) -> np.ndarray:
    deviation = table.std(0)
    return np.where(deviation > 1e-6 * np.abs(table).max(0), deviation, 1)


def _in_lanes(by_band: np.ndarray) -> np.ndarray:
    return np.pad(by_band, [*[(0, 0)] * (by_band.ndim - 1), (0, LANES - by_band.shape[-1])])


def _packed(relation: Relation) -> Relation:
    return Relation(*(np.array(part, np.float32, order="C") for part in relation))
