"""Predicting a missing pixel from the seen ones around it, and from how it differs from them on another date."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import (
    Vector,
    exp2,
    fill8,
    fill16,
    greater,
    inlined,
    kernel,
    lesser,
    load8,
    load16,
    smallest,
    store,
    total,
)

LANES = 8
REACH = 24  # pixels: no seen pixel further away bears on a missing one
STRIPE_DEPTH = 7  # pixels from the nearest seen one, up to which the neighbours alone decide
CELL = 16  # pixels a side, of the lattice on which residuals are carried into a hole
TERMS = 7  # the corrections that `_from_neighbours` weighs
KINDS = 48  # of ground, in the relation that serves deep in a hole; a multiple of 16
# What each pixel is to the kernels. The lowest bit says that the scene shows it, and the next that the other date does.
SEEN, OTHER_ONLY, SHARED, WANTED = 1, 2, 3, 6

_NEIGHBOURS = 14  # that both dates show, above a pixel and again below it
_DENSE = 4  # pixels; further out, ever fewer are looked at
_ALIKE = 0.1  # of the usual squared contrast: neighbours that differ less on the other date count as equal
_STRIP_ROWS = 128
_SKIP = 4  # pixels between those that speak for a cell


def _spiral() -> np.ndarray:
    """Rows and columns to the pixels of the lower half of a disc, nearest first, thinned evenly with distance."""
    rows, cols = np.mgrid[: REACH + 1, -REACH : REACH + 1].reshape(2, -1)
    distances = np.hypot(rows, cols)
    chance = (rows * 0.7548777 + cols * 0.5698403) % 1  # a low-discrepancy sequence of the plane
    kept = np.flatnonzero(
        ((rows > 0) | (cols > 0)) & (distances <= REACH) & (chance * distances < _DENSE)
    )
    return np.stack([rows, cols]).take(kept[np.argsort(distances[kept], kind="stable")], axis=1)


_ROWS, _COLS = _spiral()
_NEARNESS = (1 / np.hypot(_ROWS, _COLS)).astype(np.float32)
# By depth in half pixels, which overstates a distance by up to an eighth: the first offset that may be seen.
_FIRST = np.searchsorted(np.hypot(_ROWS, _COLS), np.arange(2 * REACH + 1) * 0.44)


class Relation(NamedTuple):
    """How up to LANES bands of a scene follow another date. All is float32, with the scene's bands in the lanes.

    A band is standardised as (value - mean) / deviation. All but the first four are in those units.
    """

    mean: np.ndarray
    deviation: np.ndarray
    other_mean: np.ndarray
    other_deviation: np.ndarray
    limits: np.ndarray  # (2, LANES): the lowest and highest values seen
    detail: (
        np.ndarray
    )  # (other's bands, LANES): from a difference between near pixels there to the one here
    contrast: np.ndarray  # (1,): the usual squared size of what `detail` gives
    weights: np.ndarray  # (TERMS,)
    centres: np.ndarray  # (other's bands, KINDS): kinds of ground on the other date
    sharpness: (
        np.ndarray
    )  # (1,): a kind's share of a pixel halves with each 1 / sharpness of squared distance
    by_kind: np.ndarray  # (KINDS, LANES): the value here for each kind
    slopes: np.ndarray  # (other's bands, LANES): and what each band adds to it


class Drift(NamedTuple):
    """By how much the ground around each cell exceeds what its spectra on the other date predict."""

    cells: np.ndarray = np.zeros((0, 0, LANES), np.float32)
    down: int = 0  # from the middle of the first cell to the first pixel of the arrays
    across: int = 0


@kernel
def predict(
    values: np.ndarray,
    other: np.ndarray,
    roles: np.ndarray,
    depths: np.ndarray,
    relation: Relation,
    drift: Drift,
) -> None:
    """Set `values` at the WANTED pixels, none of which may lie within REACH of the arrays' edge."""
    bands, height, width = values.shape
    offsets, (cells, down, across) = _ROWS * width + _COLS, drift
    # For each pixel of a strip, the scene's bands and then the other date's detail: one line of the processor's cache.
    pairs = np.zeros((min(_STRIP_ROWS + 2 * REACH, height) * width, 2 * LANES), np.float32)
    found, shares = np.empty(len(offsets) + 1, np.int64), np.empty(KINDS, np.float32)
    result, spectrum = np.empty(LANES, np.float32), np.empty(len(other), np.float32)
    mean, deviation, _, _, limits, _, contrast, weights, centres, sharpness, by_kind, slopes = (
        relation
    )
    other_mean, other_deviation = relation.other_mean, relation.other_deviation
    for top in range(REACH, height - REACH, _STRIP_ROWS):
        bottom = min(top + _STRIP_ROWS, height - REACH)
        if roles[top:bottom].max() != WANTED:
            continue
        _pack(values, other, top - REACH, bottom + REACH, relation, pairs)
        strip = roles[top - REACH : bottom + REACH].ravel()
        for row in range(top, bottom):
            for col in range(REACH, width - REACH):
                if roles[row, col] != WANTED:
                    continue
                depth, far, guess = depths[row, col], np.float32(1), fill8(0)
                if depth < 2 * REACH:
                    at = (row - top + REACH) * width + col
                    any_seen, guess = _from_neighbours(
                        pairs,
                        strip,
                        at,
                        offsets,
                        _FIRST[depth],
                        found,
                        contrast[0],
                        weights,
                        limits,
                    )
                    if any_seen:
                        far = np.float32(max(depth / 2 - STRIPE_DEPTH, 0) / (REACH - STRIPE_DEPTH))
                if far > 0:
                    for band in range(len(other)):
                        spectrum[band] = (
                            other[band, row, col] - other_mean[band]
                        ) / other_deviation[band]
                    overall = _from_spectrum(
                        spectrum, centres, sharpness[0], by_kind, slopes, shares
                    )
                    if depth > 2 * STRIPE_DEPTH:
                        overall += _between_cells(cells, row + down, col + across)
                    guess += far * (
                        lesser(greater(overall, load8(limits, 0)), load8(limits, LANES)) - guess
                    )
                store(result, 0, guess * load8(deviation, 0) + load8(mean, 0))
                for band in range(bands):
                    values[band, row, col] = result[band]


@kernel
def sum_residuals(
    values: np.ndarray, other: np.ndarray, shared: np.ndarray, relation: Relation
) -> tuple:
    """For each whole cell: the sum by which some of its shared pixels exceed `_from_spectrum`, and their number."""
    height, width = shared.shape[0] // CELL, shared.shape[1] // CELL
    sums, counts = (
        np.zeros((height, width, LANES), np.float32),
        np.zeros((height, width, 1), np.float32),
    )
    usual, spectrum = np.empty(LANES, np.float32), np.empty(len(other), np.float32)
    shares = np.empty(KINDS, np.float32)
    (
        mean,
        deviation,
        other_mean,
        other_deviation,
        _,
        _,
        _,
        _,
        centres,
        sharpness,
        by_kind,
        slopes,
    ) = relation
    for row in range(_SKIP // 2, height * CELL, _SKIP):
        for col in range(_SKIP // 2, width * CELL, _SKIP):
            if shared[row, col]:
                for band in range(len(other)):
                    spectrum[band] = (other[band, row, col] - other_mean[band]) / other_deviation[
                        band
                    ]
                store(
                    usual,
                    0,
                    _from_spectrum(spectrum, centres, sharpness[0], by_kind, slopes, shares),
                )
                counts[row // CELL, col // CELL, 0] += np.float32(_SKIP / CELL) ** 2
                for band in range(len(values)):
                    residual = (values[band, row, col] - mean[band]) / deviation[band] - usual[band]
                    # More than a deviation is a change of cover, which says nothing of the ground next to it.
                    sums[row // CELL, col // CELL, band] += (
                        min(max(residual, -1), 1) * np.float32(_SKIP / CELL) ** 2
                    )
    return sums, counts


@inlined
def _between_cells(cells: np.ndarray, row: int, col: int) -> Vector:
    """Bilinear, at a pixel counted from the middle of the first cell. With no cells, 0."""
    if not len(cells):
        return fill8(0)
    width, down, across = (
        cells.shape[1],
        np.float32(row % CELL / CELL),
        np.float32(col % CELL / CELL),
    )
    above = LANES * (row // CELL * width + col // CELL)
    below = above + LANES * width
    left = load8(cells, above) + down * (load8(cells, below) - load8(cells, above))
    right = load8(cells, above + LANES) + down * (
        load8(cells, below + LANES) - load8(cells, above + LANES)
    )
    return left + across * (right - left)


@kernel
def find_depths(roles: np.ndarray) -> np.ndarray:
    """Half pixels to the nearest seen pixel, up to twice REACH, by steps of 2 and diagonal steps of 3."""
    height, width = roles.shape
    depths = np.empty(roles.shape, np.uint8)
    for row in range(height):
        for col in range(width):
            depths[row, col] = 0 if roles[row, col] & SEEN else 2 * REACH
    for step in (1, -1):
        for row in range(1, height) if step == 1 else range(height - 2, -1, -1):
            line, last = depths[row], depths[row - step]
            for col in range(1, width - 1) if step == 1 else range(width - 2, 0, -1):
                if line[col]:
                    beside, corner = (
                        min(line[col - step], last[col]),
                        min(last[col - 1], last[col + 1]),
                    )
                    line[col] = min(line[col], beside + 2, corner + 3)
    return depths


@kernel
def _pack(
    values: np.ndarray,
    other: np.ndarray,
    top: int,
    bottom: int,
    relation: Relation,
    pairs: np.ndarray,
) -> None:
    width = values.shape[2]
    for row in range(top, bottom):
        line = pairs[(row - top) * width : (row - top + 1) * width]
        for col in range(width):
            store(line, 2 * LANES * col + LANES, fill8(0))
        for band in range(len(values)):
            mean, scale, source = (
                relation.mean[band],
                np.float32(1) / relation.deviation[band],
                values[band, row],
            )
            for col in range(width):
                line[col, band] = (source[col] - mean) * scale
        for band in range(len(other)):
            mean, source = relation.other_mean[band], other[band, row]
            detail = load8(relation.detail, LANES * band) / relation.other_deviation[band]
            for col in range(width):
                at = 2 * LANES * col + LANES
                store(line, at, load8(line, at) + detail * (source[col] - mean))


@inlined
def _from_neighbours(
    pairs: np.ndarray,
    roles: np.ndarray,
    at: int,
    offsets: np.ndarray,
    first: int,
    found: np.ndarray,
    contrast: float,
    weights: np.ndarray,
    limits: np.ndarray,
) -> tuple[bool, Vector]:
    """Whether any neighbour is seen, and the nearest ones' mean with its corrections.

    Three means are taken: `near` falls off fast with distance, `wide` slowly, and `like` favours the neighbours that
    looked like this pixel on the other date. Each has a `step`, by which they differed from it on that date.
    """
    zero, one, own = np.float32(0), np.float32(1), load8(pairs, 2 * LANES * at + LANES)
    near = across = like = wide = near_step = like_step = wide_step = products = squares = fill8(0)
    near_sum = across_sum = shared_sum = like_sum = wide_sum = zero
    for side in (1, -1):
        count = shared = 0
        for index in range(first, len(offsets)):
            role = roles[np.uintp(at + side * offsets[index])]
            found[np.uintp(count)] = index
            count += role & SEEN
            shared += role == SHARED
            if shared == _NEIGHBOURS or count == 2 * _NEIGHBOURS:
                break
        if not count:
            continue
        half, half_sum = fill8(0), zero
        for number in range(count):
            offset = np.uintp(
                found[number]
            )  # unsigned, so that numba adds no test for a negative index
            place, nearness = at + side * offsets[offset], _NEARNESS[offset]
            value, squared = load8(pairs, 2 * LANES * place), nearness * nearness
            half, half_sum = half + squared * squared * value, half_sum + squared * squared
            if roles[np.uintp(place)] == SHARED:
                step = load8(pairs, 2 * LANES * place + LANES) - own
                square = step * step
                likeness = squared / (total(square) + np.float32(_ALIKE) * contrast)
                like, like_step, like_sum = (
                    like + likeness * value,
                    like_step + likeness * step,
                    like_sum + likeness,
                )
                wide, wide_step, wide_sum = (
                    wide + nearness * value,
                    wide_step + nearness * step,
                    wide_sum + nearness,
                )
                near_step, shared_sum = (
                    near_step + squared * squared * step,
                    shared_sum + squared * squared,
                )
                products, squares = products + nearness * value * step, squares + nearness * square
        near, near_sum = near + half, near_sum + half_sum
        # A straight line from one side of a stripe to the other.
        across, across_sum = (
            across + half * (_NEARNESS[found[0]] / half_sum),
            across_sum + _NEARNESS[found[0]],
        )
    if not near_sum:
        return False, near
    near = near * (one / near_sum)
    guess = near + weights[0] * (across * (one / across_sum) - near)
    if shared_sum:
        like, like_step = like * (one / like_sum), like_step * (one / like_sum)
        wide, wide_step = wide * (one / wide_sum), wide_step * (one / wide_sum)
        near_step = near_step * (one / shared_sum)
        # How far the other date's detail holds here. On a lake that was dry ground then, it does not.
        covariance = total(products * (one / wide_sum) - wide * wide_step)
        variance = total(squares * (one / wide_sum) - wide_step * wide_step)
        prior = np.float32(_ALIKE) * contrast
        gain = min(
            max((covariance + np.float32(0.5) * prior) / (max(variance, zero) + prior), zero),
            np.float32(1.5),
        )
        guess += weights[1] * (like - near) + weights[2] * (wide - near)
        guess -= (weights[3] * gain + weights[4]) * near_step + (
            weights[5] * gain + weights[6]
        ) * like_step
    return True, lesser(
        greater(guess, lesser(near, load8(limits, 0))), greater(near, load8(limits, LANES))
    )


@inlined
def _from_spectrum(
    spectrum: np.ndarray,
    centres: np.ndarray,
    sharpness: float,
    by_kind: np.ndarray,
    slopes: np.ndarray,
    shares: np.ndarray,
) -> Vector:
    """What ground with this spectrum on the other date usually is in the scene."""
    nearest = np.float32(np.inf)
    for start in range(0, KINDS, 16):
        distances = fill16(0)
        for band in range(len(spectrum)):
            difference = load16(centres, KINDS * band + start) - spectrum[band]
            distances += difference * difference
        store(shares, start, distances)
        nearest = min(nearest, smallest(distances))
    whole = np.float32(0)
    for start in range(0, KINDS, 16):
        share = exp2((nearest - load16(shares, start)) * sharpness)
        store(shares, start, share)
        whole += total(share)
    even = odd = fill8(0)
    for kind in range(0, KINDS, 2):
        even += shares[kind] * load8(by_kind, LANES * kind)
        odd += shares[kind + 1] * load8(by_kind, LANES * (kind + 1))
    value = (even + odd) / whole
    for band in range(len(spectrum)):
        value += spectrum[band] * load8(slopes, LANES * band)
    return value
