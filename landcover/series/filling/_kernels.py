"""Predicting a missing pixel from its seen neighbours, and from another date."""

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

LANES = 8  # bands in one vector
REACH = 24  # pixels; no seen pixel further away bears on a missing one
STRIPE_DEPTH = 7  # pixels from the nearest seen one, up to which the neighbours alone decide
CELL = 16  # pixels a side, of the lattice on which residuals are carried into a hole
TERMS = 7  # the corrections that `_from_neighbours` weighs
KINDS = 48  # clusters of spectra, which serve deep in a hole; a multiple of 16

# The role of a pixel. Bit 0 says that the scene shows it, and bit 1 that the other date does.
SEEN = 1
OTHER_ONLY = 2
SHARED = 3
WANTED = 6  # only the other date shows it, and it is to be filled

_NEIGHBOURS = 14  # that both dates show, above a pixel and again below it
_DENSE = 4  # pixels; further out, ever fewer neighbours are looked at
# Neighbours count as equal if they differ on the other date by less than this share of the usual
# squared contrast.
_ALIKE = 0.1
_STRIP_ROWS = 128
_SKIP = 4  # pixels between those that are sampled in a cell


def _spiral() -> np.ndarray:
    """Return the rows and columns of the lower half of a disc, nearest first.

    Its pixels are thinned evenly with distance.
    """
    rows, cols = np.mgrid[: REACH + 1, -REACH : REACH + 1].reshape(2, -1)
    distances = np.hypot(rows, cols)
    chance = (rows * 0.7548777 + cols * 0.5698403) % 1  # a low-discrepancy sequence of the plane
    in_half_disc = ((rows > 0) | (cols > 0)) & (distances <= REACH)
    kept = np.flatnonzero(in_half_disc & (chance * distances < _DENSE))
    return np.stack([rows, cols]).take(kept[np.argsort(distances[kept], kind="stable")], axis=1)


_ROWS, _COLS = _spiral()
_NEARNESS = (1 / np.hypot(_ROWS, _COLS)).astype(np.float32)
# For each depth, the first offset of the spiral that may be seen. A depth is in half pixels, and
# overstates the distance by up to an eighth.
_FIRST = np.searchsorted(np.hypot(_ROWS, _COLS), np.arange(2 * REACH + 1) * 0.44)


class FillCoefficients(NamedTuple):
    """How up to LANES bands of a scene follow another date. Every array is float32.

    A band is standardised as (value - mean) / deviation. From `limits` on, all is in those units.
    """

    mean: np.ndarray  # (LANES,)
    deviation: np.ndarray  # (LANES,)
    other_mean: np.ndarray  # (other's bands,)
    other_deviation: np.ndarray  # (other's bands,)
    limits: np.ndarray  # (2, LANES): the lowest and the highest values seen

    # For `_from_neighbours`.
    detail: np.ndarray  # (other's bands, LANES): from a local difference there to the one here
    contrast: np.ndarray  # (1,): the usual squared size of what `detail` gives
    weights: np.ndarray  # (TERMS,)

    # For `_from_spectrum`.
    centres: np.ndarray  # (other's bands, KINDS): the clusters of the other date's spectra
    sharpness: np.ndarray  # (1,): a cluster's share halves with each 1 / this of squared distance
    by_kind: np.ndarray  # (KINDS, LANES): the scene's value for each cluster
    slopes: np.ndarray  # (other's bands, LANES): what each band adds to that


class Drift(NamedTuple):
    """By how much the ground around each cell exceeds what the other date predicts for it."""

    cells: np.ndarray = np.zeros((0, 0, LANES), np.float32)
    down: int = 0  # from the middle of the first cell to the first pixel of the arrays
    across: int = 0


@kernel
def predict(
    values: np.ndarray,
    other: np.ndarray,
    roles: np.ndarray,
    depths: np.ndarray,
    coefficients: FillCoefficients,
    drift: Drift,
) -> None:
    """Set `values` at the WANTED pixels, none of which may lie within REACH of the arrays' edge.

    In a stripe the neighbours decide. Deeper in a hole they give way to the other date's spectrum.
    """
    bands, height, width = values.shape
    offsets = _ROWS * width + _COLS
    # Each pixel of a strip has the scene's bands and then the other date's detail, which together
    # fill one line of the processor's cache.
    pairs = np.zeros((min(_STRIP_ROWS + 2 * REACH, height) * width, 2 * LANES), np.float32)
    neighbours = np.empty(len(offsets) + 1, np.int64)
    shares = np.empty(KINDS, np.float32)
    result = np.empty(LANES, np.float32)
    spectrum = np.empty(len(other), np.float32)
    # Arrays are taken out of their tuples once, so that the loops count no references.
    cells, down, across = drift
    mean = coefficients.mean
    deviation = coefficients.deviation
    other_mean = coefficients.other_mean
    other_deviation = coefficients.other_deviation
    limits = coefficients.limits
    contrast = coefficients.contrast[0]
    weights = coefficients.weights
    centres = coefficients.centres
    sharpness = coefficients.sharpness[0]
    by_kind = coefficients.by_kind
    slopes = coefficients.slopes

    for top in range(REACH, height - REACH, _STRIP_ROWS):
        bottom = min(top + _STRIP_ROWS, height - REACH)
        if roles[top:bottom].max() != WANTED:
            continue
        _pack(values, other, top - REACH, bottom + REACH, coefficients, pairs)
        strip = roles[top - REACH : bottom + REACH].ravel()
        for row in range(top, bottom):
            for col in range(REACH, width - REACH):
                if roles[row, col] != WANTED:
                    continue
                depth = depths[row, col]
                spectrum_share = np.float32(1)
                guess = fill8(0)
                if depth < 2 * REACH:
                    pixel = (row - top + REACH) * width + col
                    first = _FIRST[depth]
                    any_seen, guess = _from_neighbours(
                        pairs, strip, pixel, offsets, first, neighbours, contrast, weights, limits
                    )
                    if any_seen:
                        past_stripe = max(depth / 2 - STRIPE_DEPTH, 0)
                        spectrum_share = np.float32(past_stripe / (REACH - STRIPE_DEPTH))
                if spectrum_share > 0:
                    for band in range(len(other)):
                        centred = other[band, row, col] - other_mean[band]
                        spectrum[band] = centred / other_deviation[band]
                    usual = _from_spectrum(spectrum, centres, sharpness, by_kind, slopes, shares)
                    if depth > 2 * STRIPE_DEPTH:
                        usual += _between_cells(cells, row + down, col + across)
                    usual = lesser(greater(usual, load8(limits, 0)), load8(limits, LANES))
                    guess += spectrum_share * (usual - guess)
                store(result, 0, guess * load8(deviation, 0) + load8(mean, 0))
                for band in range(bands):
                    values[band, row, col] = result[band]


@kernel
def sum_residuals(
    values: np.ndarray, other: np.ndarray, shared: np.ndarray, coefficients: FillCoefficients
) -> tuple:
    """Sum by how much the `shared` pixels of each whole cell exceed `_from_spectrum`.

    Return the sums as (rows, cols, LANES) and the counts as (rows, cols, 1). Both are scaled so
    that a wholly shared cell counts 1.
    """
    height = shared.shape[0] // CELL
    width = shared.shape[1] // CELL
    sums = np.zeros((height, width, LANES), np.float32)
    counts = np.zeros((height, width, 1), np.float32)
    usual = np.empty(LANES, np.float32)
    spectrum = np.empty(len(other), np.float32)
    shares = np.empty(KINDS, np.float32)
    mean = coefficients.mean
    deviation = coefficients.deviation
    other_mean = coefficients.other_mean
    other_deviation = coefficients.other_deviation
    centres = coefficients.centres
    sharpness = coefficients.sharpness[0]
    by_kind = coefficients.by_kind
    slopes = coefficients.slopes
    weight = np.float32(_SKIP / CELL) ** 2

    for row in range(_SKIP // 2, height * CELL, _SKIP):
        for col in range(_SKIP // 2, width * CELL, _SKIP):
            if not shared[row, col]:
                continue
            for band in range(len(other)):
                spectrum[band] = (other[band, row, col] - other_mean[band]) / other_deviation[band]
            store(usual, 0, _from_spectrum(spectrum, centres, sharpness, by_kind, slopes, shares))
            counts[row // CELL, col // CELL, 0] += weight
            for band in range(len(values)):
                residual = (values[band, row, col] - mean[band]) / deviation[band] - usual[band]
                # More than one deviation is a change of cover, which says nothing of its sides.
                sums[row // CELL, col // CELL, band] += min(max(residual, -1), 1) * weight
    return sums, counts


@inlined
def _between_cells(cells: np.ndarray, row: int, col: int) -> Vector:
    """Interpolate at a pixel that is counted from the middle of the first cell. No cells give 0."""
    if not len(cells):
        return fill8(0)
    width = cells.shape[1]
    down = np.float32(row % CELL / CELL)
    across = np.float32(col % CELL / CELL)
    above = LANES * (row // CELL * width + col // CELL)
    below = above + LANES * width
    upper_left = load8(cells, above)
    upper_right = load8(cells, above + LANES)
    left = upper_left + down * (load8(cells, below) - upper_left)
    right = upper_right + down * (load8(cells, below + LANES) - upper_right)
    return left + across * (right - left)


@kernel
def find_depths(roles: np.ndarray) -> np.ndarray:
    """Return the distance to the nearest seen pixel, in half pixels and up to twice REACH.

    It is a chamfer distance: a step counts 2, and a diagonal step 3.
    """
    height, width = roles.shape
    depths = np.empty(roles.shape, np.uint8)
    for row in range(height):
        for col in range(width):
            depths[row, col] = 0 if roles[row, col] & SEEN else 2 * REACH
    for step in (1, -1):  # from the top left, and then from the bottom right
        rows = range(1, height) if step == 1 else range(height - 2, -1, -1)
        cols = range(1, width - 1) if step == 1 else range(width - 2, 0, -1)
        for row in rows:
            line = depths[row]
            previous = depths[row - step]
            for col in cols:
                if line[col]:
                    beside = min(line[col - step], previous[col])
                    diagonal = min(previous[col - 1], previous[col + 1])
                    line[col] = min(line[col], beside + 2, diagonal + 3)
    return depths


@kernel
def _pack(
    values: np.ndarray,
    other: np.ndarray,
    top: int,
    bottom: int,
    coefficients: FillCoefficients,
    pairs: np.ndarray,
) -> None:
    """Fill `pairs` with the standardised bands and the other date's detail, for some rows."""
    width = values.shape[2]
    for row in range(top, bottom):
        line = pairs[(row - top) * width : (row - top + 1) * width]
        for col in range(width):
            store(line, 2 * LANES * col + LANES, fill8(0))
        for band in range(len(values)):
            mean = coefficients.mean[band]
            scale = np.float32(1) / coefficients.deviation[band]
            source = values[band, row]
            for col in range(width):
                line[col, band] = (source[col] - mean) * scale
        for band in range(len(other)):
            mean = coefficients.other_mean[band]
            source = other[band, row]
            detail = load8(coefficients.detail, LANES * band) / coefficients.other_deviation[band]
            for col in range(width):
                start = 2 * LANES * col + LANES
                store(line, start, load8(line, start) + detail * (source[col] - mean))


@inlined
def _from_neighbours(
    pairs: np.ndarray,
    roles: np.ndarray,
    pixel: int,
    offsets: np.ndarray,
    first: int,
    neighbours: np.ndarray,
    contrast: float,
    weights: np.ndarray,
    limits: np.ndarray,
) -> tuple[bool, Vector]:
    """Return whether any neighbour is seen, and the mean of the nearest with its corrections.

    Three means are taken. `near` falls off fast with distance, and `wide` slowly. `like` favours
    the neighbours that looked like this pixel on the other date. Each has a `step`, by which its
    neighbours differed from this pixel on that date. `neighbours` is scratch space.
    """
    zero = np.float32(0)
    one = np.float32(1)
    pixel_detail = load8(pairs, 2 * LANES * pixel + LANES)
    near = across = like = wide = near_step = like_step = wide_step = products = squares = fill8(0)
    near_sum = across_sum = shared_sum = like_sum = wide_sum = zero
    for side in (1, -1):  # below the pixel, and above it
        count = shared = 0
        for index in range(first, len(offsets)):
            # Unsigned indexes spare numba's tests for negative ones.
            role = roles[np.uintp(pixel + side * offsets[index])]
            neighbours[np.uintp(count)] = index
            count += role & SEEN
            shared += role == SHARED
            if shared == _NEIGHBOURS or count == 2 * _NEIGHBOURS:
                break
        if not count:
            continue

        half = fill8(0)
        half_sum = zero
        for number in range(count):
            offset = np.uintp(neighbours[number])
            neighbour = pixel + side * offsets[offset]
            nearness = _NEARNESS[offset]
            squared = nearness * nearness
            value = load8(pairs, 2 * LANES * neighbour)
            half = half + squared * squared * value
            half_sum = half_sum + squared * squared
            if roles[np.uintp(neighbour)] == SHARED:
                step = load8(pairs, 2 * LANES * neighbour + LANES) - pixel_detail
                square = step * step
                likeness = squared / (total(square) + np.float32(_ALIKE) * contrast)
                like = like + likeness * value
                like_step = like_step + likeness * step
                like_sum = like_sum + likeness
                wide = wide + nearness * value
                wide_step = wide_step + nearness * step
                wide_sum = wide_sum + nearness
                near_step = near_step + squared * squared * step
                shared_sum = shared_sum + squared * squared
                products = products + nearness * value * step
                squares = squares + nearness * square
        near = near + half
        near_sum = near_sum + half_sum
        # `across` is a straight line from one side of a stripe to the other.
        across = across + half * (_NEARNESS[neighbours[0]] / half_sum)
        across_sum = across_sum + _NEARNESS[neighbours[0]]
    if not near_sum:
        return False, near

    near = near * (one / near_sum)
    guess = near + weights[0] * (across * (one / across_sum) - near)
    if shared_sum:
        like = like * (one / like_sum)
        like_step = like_step * (one / like_sum)
        wide = wide * (one / wide_sum)
        wide_step = wide_step * (one / wide_sum)
        near_step = near_step * (one / shared_sum)
        # The gain is how far the other date's detail holds here. On a lake that was dry ground
        # then, it does not.
        covariance = total(products * (one / wide_sum) - wide * wide_step)
        variance = total(squares * (one / wide_sum) - wide_step * wide_step)
        prior = np.float32(_ALIKE) * contrast
        gain = (covariance + np.float32(0.5) * prior) / (max(variance, zero) + prior)
        gain = min(max(gain, zero), np.float32(1.5))
        near_weight = weights[3] * gain + weights[4]
        like_weight = weights[5] * gain + weights[6]
        guess += weights[1] * (like - near) + weights[2] * (wide - near)
        guess -= near_weight * near_step + like_weight * like_step
    lowest = lesser(near, load8(limits, 0))
    highest = greater(near, load8(limits, LANES))
    return True, lesser(greater(guess, lowest), highest)


@inlined
def _from_spectrum(
    spectrum: np.ndarray,
    centres: np.ndarray,
    sharpness: float,
    by_kind: np.ndarray,
    slopes: np.ndarray,
    shares: np.ndarray,
) -> Vector:
    """Return what ground with this spectrum on the other date usually is in the scene.

    `shares` is scratch space.
    """
    nearest = np.float32(np.inf)
    for start in range(0, KINDS, 16):
        distances = fill16(0)
        for band in range(len(spectrum)):
            difference = load16(centres, KINDS * band + start) - spectrum[band]
            distances += difference * difference
        store(shares, start, distances)
        nearest = min(nearest, smallest(distances))
    share_sum = np.float32(0)
    for start in range(0, KINDS, 16):
        share = exp2((nearest - load16(shares, start)) * sharpness)
        store(shares, start, share)
        share_sum += total(share)
    even = odd = fill8(0)  # two sums, which the processor works on at once
    for kind in range(0, KINDS, 2):
        even += shares[kind] * load8(by_kind, LANES * kind)
        odd += shares[kind + 1] * load8(by_kind, LANES * (kind + 1))
    value = (even + odd) / share_sum
    for band in range(len(spectrum)):
        value += spectrum[band] * load8(slopes, LANES * band)
    return value
