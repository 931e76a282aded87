"""Sharing class probabilities across space: among similar objects nearby, and into SLC-off gaps."""

from __future__ import annotations

import math

import numpy as np

from landcover._numba.lanes import exp2, fill16, greater, kernel, load16, store
from landcover.core.patch import BLOCK_BANDS, LANES, in_lanes
from landcover.features import Objects
from landcover.segmentation.segmenter import TYPICAL_STEP, Segmenter

REACH_IN_DEVIATIONS = 2.4


def colours_of(objects: Objects, segmenter: Segmenter) -> np.ndarray:
    """The colours that `smooth` compares. Logarithms set water far from all land, and bright surfaces close together.

    The offset, about half the step between adjacent pixels, keeps noise in the darkest bands from counting.
    Every date counts in full, so that an edge seen on only one still holds.
    """
    scaled = [
        objects.on(date).means * in_lanes(gains)
        for date, gains in enumerate(segmenter.gains_by_date, 1)
    ]
    return np.log(np.maximum(np.hstack(scaled), 0) + np.float32(TYPICAL_STEP / 2))


def smooth(
    probabilities: np.ndarray,
    centres: np.ndarray,
    colours: np.ndarray,
    sizes: np.ndarray,
    deviation: float,
) -> np.ndarray:
    """Average (objects, classes) `probabilities` over nearby objects, as a bilateral filter does over pixels.

    An object's weight is its size times a Gaussian in the distance between centres (`deviation`, in pixels) and
    between `colours`, a block of lanes for each date, scaled so that 1 is one deviation. So a pond keeps its class
    inside a forest. Rows need not add up to 1, and one that adds up to more has more say; those returned do.
    """
    if (
        not len(probabilities) == len(centres) == len(colours) == len(sizes)
        or colours.shape[1] % LANES
    ):
        raise ValueError("Each object needs its probabilities, centre, a block of colour and size.")
    if deviation == 0 or not len(sizes):
        return probabilities / probabilities.sum(1, keepdims=True)
    reach = REACH_IN_DEVIATIONS * deviation
    # Objects are sorted into strips one reach high, and along each strip.
    stride = math.ceil(np.ptp(centres[:, 1]) + 4 * reach) + 2
    keys = np.floor(centres[:, 0] / reach) * stride + (
        centres[:, 1] - centres[:, 1].min() + 2 * reach
    )
    order = np.argsort(keys)
    arrays = (np.ascontiguousarray(array, np.float32) for array in (probabilities, colours, sizes))
    lanes = tuple(lane for lane in range(colours.shape[1]) if lane % LANES < BLOCK_BANDS)
    return bilateral(
        lanes,
        *arrays,
        np.ascontiguousarray(centres),
        order,
        keys[order],
        stride,
        reach,
        float(deviation),
    )


def fill_gaps(
    labels: np.ndarray, gaps: np.ndarray, probabilities: np.ndarray, reach: int
) -> np.ndarray:
    """Class probabilities for the `gaps` pixels, in raster order, from the first object met in each of 8 directions."""
    if labels.shape != gaps.shape or labels.max() >= len(probabilities):
        raise ValueError("Labels, gaps and probabilities do not fit together.")
    return look_across(labels, gaps, np.ascontiguousarray(probabilities, np.float32), reach)


_DOWN, _ACROSS, _COLOURS = 0, 1, 2  # an object's place, then its colours
_DIRECTIONS = ((-1, 0), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1), (0, -1), (0, 1))


@kernel
def bilateral(
    lanes: tuple,
    probabilities: np.ndarray,
    colours: np.ndarray,
    sizes: np.ndarray,
    centres: np.ndarray,
    order: np.ndarray,
    keys: np.ndarray,
    stride: int,
    reach: float,
    deviation: float,
) -> np.ndarray:
    """Sixteen objects of one strip at a time gather from their own strip and the two beside it.

    `lanes` are those of `colours` that hold bands. As a tuple, their number is known to the compiler.
    """
    count, classes = probabilities.shape
    gain = np.sqrt(np.log2(math.e) / 2)  # makes each Gaussian a power of two
    spatial_gain = gain / deviation
    # Taking off the weight at the reach lets weights fall to zero there, with no step.
    floor = np.float32(2 ** -((reach * spatial_gain) ** 2))
    traits, weighted = (
        np.empty((count, len(lanes)), np.float32),
        np.empty((count, classes), np.float32),
    )
    places = np.empty((count, 2))
    for rank, label in enumerate(order):
        places[rank, 0], places[rank, 1] = (
            centres[label, 0] * spatial_gain,
            centres[label, 1] * spatial_gain,
        )
        for band in range(len(lanes)):
            traits[rank, band] = colours[label, lanes[band]] * gain
        for own in range(classes):
            weighted[rank, own] = probabilities[label, own] * sizes[label]
    smoothed = np.empty_like(probabilities)
    targets, sums = (
        np.zeros((_COLOURS + len(lanes), 16), np.float32),
        np.empty((classes, 16), np.float32),
    )
    first, cursors = 0, np.zeros(3, np.int64)
    while first < count:
        end = first + 1
        while end < min(first + 16, count) and keys[end] - keys[end - 1] < reach:
            end += 1
        for rank in range(first, end):
            for band in range(len(lanes)):
                targets[_COLOURS + band, rank - first] = traits[rank, band]
            targets[_DOWN, rank - first] = places[rank, 0] - places[first, 0]
            targets[_ACROSS, rank - first] = places[rank, 1] - places[first, 1]
        sums[:] = 0
        for strip in range(3):
            low, high = (
                keys[first] + (strip - 1) * stride - reach,
                keys[end - 1] + (strip - 1) * stride + reach,
            )
            while cursors[strip] < count and keys[cursors[strip]] < low:
                cursors[strip] += 1
            other = np.uint64(cursors[strip])
            while other < count and keys[other] <= high:
                down = load16(targets, _DOWN * 16) - (places[other, 0] - places[first, 0])
                across = load16(targets, _ACROSS * 16) - (places[other, 1] - places[first, 1])
                power = fill16(0) - down * down - across * across
                for band in range(len(lanes)):
                    step = load16(targets, (_COLOURS + band) * 16) - traits[other, band]
                    power -= step * step
                weight = greater(exp2(power) - floor, 0)
                for own in range(classes):
                    store(sums, own * 16, load16(sums, own * 16) + weight * weighted[other, own])
                other += np.uint64(1)
        whole = fill16(0)
        for own in range(classes):
            whole += load16(sums, own * 16)
        for own in range(classes):
            store(sums, own * 16, load16(sums, own * 16) / whole)
            for rank in range(first, end):
                smoothed[order[rank], own] = sums[own, rank - first]
        first = end
    return smoothed


@kernel
def look_across(
    labels: np.ndarray, gaps: np.ndarray, probabilities: np.ndarray, reach: int
) -> np.ndarray:
    height, width = labels.shape
    filled, count = np.zeros((gaps.sum(), probabilities.shape[1]), np.float32), 0
    for row in range(height):
        for col in range(width):
            if not gaps[row, col]:
                continue
            whole = 0.0
            for down, across in _DIRECTIONS:
                for step in range(1, reach + 1):
                    far_row, far_col = row + down * step, col + across * step
                    if not (0 <= far_row < height and 0 <= far_col < width):
                        break
                    if labels[far_row, far_col] >= 0:
                        weight = 1 / (step * np.hypot(down, across))
                        for own in range(probabilities.shape[1]):
                            filled[count, own] += (
                                weight * probabilities[labels[far_row, far_col], own]
                            )
                        whole += weight
                        break
            for own in range(probabilities.shape[1]):
                filled[count, own] /= whole  # NaN between two clouds, where nothing is known
            count += 1
    return filled
