"""Sharing class probabilities across space: among similar objects nearby, and into SLC-off gaps."""

from __future__ import annotations

import math

import numpy as np

from landcover._numba.lanes import aligned, exp2, fill16, greater, inlined, kernel, load16, store
from landcover.core.patch import BLOCK_BANDS, LANES, in_lanes
from landcover.features import Objects
from landcover.segmentation.segmenter import TYPICAL_STEP, Segmenter

REACH_IN_DEVIATIONS = 2.4


def colours_of(objects: Objects, segmenter: Segmenter) -> np.ndarray:
    """Return the colours that `smooth` compares: (objects, lanes), with a block for each date.

    They are logarithms, which set water far from all land, and bright surfaces close together. The
    offset, about half the step between adjacent pixels, keeps noise in the darkest bands from
    counting. Squared differences are averaged over the dates. Their sum would grow with each date's
    noise, until no two objects were alike.
    """
    scaled = [
        objects.on(date).means * in_lanes(gains)
        for date, gains in enumerate(segmenter.gains_by_date, 1)
    ]
    colours = np.log(np.maximum(np.hstack(scaled), 0) + np.float32(TYPICAL_STEP / 2))
    if segmenter.averages_dates and len(scaled) > 1:
        colours /= np.float32(math.sqrt(len(scaled)))
    return colours


def smooth(
    probabilities: np.ndarray,
    centres: np.ndarray,
    colours: np.ndarray,
    sizes: np.ndarray,
    deviation: float,
) -> np.ndarray:
    """Average (objects, classes) `probabilities` over nearby objects, by a bilateral filter.

    An object's weight is its size, times a Gaussian in the distance between `centres`, times a
    Gaussian in the distance between `colours`. So a pond keeps its class inside a forest. The first
    Gaussian has a standard `deviation` in pixels, and the second a deviation of 1.

    A row that adds up to more than 1 has more weight. The rows that are returned add up to 1.
    """
    same_length = len(probabilities) == len(centres) == len(colours) == len(sizes)
    if not same_length or colours.shape[1] % LANES:
        raise ValueError("Each object needs its probabilities, centre, a block of colour and size.")
    if deviation == 0 or not len(sizes):
        return probabilities / probabilities.sum(1, keepdims=True)
    reach = REACH_IN_DEVIATIONS * deviation

    # Objects are sorted into strips that are one reach high, and then along each strip. The keys of
    # two strips are `stride` apart.
    rows, cols = centres.T
    stride = math.ceil(np.ptp(cols) + 4 * reach) + 2
    keys = np.floor(rows / reach) * stride + (cols - cols.min() + 2 * reach)
    order = np.argsort(keys)
    return bilateral(
        tuple(lane for lane in range(colours.shape[1]) if lane % LANES < BLOCK_BANDS),
        np.ascontiguousarray(probabilities, np.float32),
        np.ascontiguousarray(colours, np.float32),
        np.ascontiguousarray(sizes, np.float32),
        np.asfortranarray(centres),
        order,
        keys[order],
        stride,
        reach,
        float(deviation),
    )


def fill_gaps(
    labels: np.ndarray, gaps: np.ndarray, probabilities: np.ndarray, reach: int
) -> np.ndarray:
    """Return (pixels, classes) probabilities for the true pixels of `gaps`, row by row.

    Each pixel takes them from the first object of `labels` in each of 8 directions, within `reach`
    pixels, weighted by inverse distance. They are NaN if it meets none.
    """
    if labels.shape != gaps.shape or labels.max() >= len(probabilities):
        raise ValueError("Labels, gaps and probabilities do not fit together.")
    return look_across(labels, gaps, np.ascontiguousarray(probabilities, np.float32), reach)


# What the kernel keeps of an object: its position, and then its colours.
_DOWN = 0
_ACROSS = 1
_COLOURS = 2
# Positions are rounded to a power of two that is this many bits finer than the deviation. Their
# differences are then exact in float32, and so the same in every tile.
_POSITION_BITS = 13
_DIRECTIONS = ((-1, 0), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1), (0, -1), (0, 1))


@inlined
def _weigh(
    lanes: tuple, targets: np.ndarray, others: np.ndarray, spatial: tuple, weights: np.ndarray
) -> None:
    """Write into `weights`, (others, 16), the weight of each other object for 16 targets."""
    falloff, floor = spatial
    for other in range(len(others)):
        down = load16(targets, _DOWN * 16) - others[other, _DOWN]
        across = load16(targets, _ACROSS * 16) - others[other, _ACROSS]
        power = (down * down + across * across) * falloff
        for band in range(_COLOURS, _COLOURS + len(lanes)):
            step = load16(targets, band * 16) - others[other, band]
            power -= step * step
        store(weights, other * 16, greater(exp2(power) - floor, 0))


@inlined
def _add_weighted(weights: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """Add the `values` of other objects, times their `weights`, to the (classes, 16) `sums`."""
    for column in range(0, len(sums), 4):
        a = load16(sums, column * 16)
        b = load16(sums, column * 16 + 16)
        c = load16(sums, column * 16 + 32)
        d = load16(sums, column * 16 + 48)
        for other in range(len(values)):
            weight = load16(weights, other * 16)
            a += weight * values[other, np.uint32(column)]
            b += weight * values[other, np.uint32(column + 1)]
            c += weight * values[other, np.uint32(column + 2)]
            d += weight * values[other, np.uint32(column + 3)]
        store(sums, column * 16, a)
        store(sums, column * 16 + 16, b)
        store(sums, column * 16 + 32, c)
        store(sums, column * 16 + 48, d)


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
    """The loop of `smooth`. Groups of 16 objects gather from their strip and the two beside it.

    `lanes` are the columns of `colours` that hold bands. They are a tuple, so that the compiler
    knows their number.
    """
    count, classes = probabilities.shape
    gain = np.sqrt(np.log2(math.e) / 2)  # makes each Gaussian a power of two
    falloff = -((gain / deviation) ** 2)
    # Taking off the weight at the reach lets weights fall to zero there, with no step.
    spatial = (np.float32(falloff), np.float32(2 ** (falloff * reach**2)))

    # Scale the objects' values, and put them in sorted order.
    step = 2.0 ** (np.floor(np.log2(deviation)) - _POSITION_BITS)
    objects = np.empty((count, _COLOURS + len(lanes)), np.float32)
    weighted = np.zeros((count, (classes + 3) // 4 * 4), np.float32)
    for rank, label in enumerate(order):
        for axis in (_DOWN, _ACROSS):
            position = centres[label, axis] - np.floor(centres[0, axis])
            objects[rank, axis] = np.rint(position / step) * step
        for band in range(len(lanes)):
            objects[rank, _COLOURS + band] = colours[label, lanes[band]] * gain
        for column in range(classes):
            weighted[rank, column] = probabilities[label, column] * sizes[label]

    smoothed = np.empty_like(probabilities)
    targets = aligned((objects.shape[1], 16))
    weights = aligned((count, 16))
    sums = aligned((weighted.shape[1], 16))
    # The objects within reach, in each of the three strips.
    starts = np.zeros(3, np.int64)
    ends = np.zeros(3, np.int64)
    first = 0
    while first < count:
        # Take the next group: up to 16 objects that lie close together in one strip.
        end = first + 1
        while end < min(first + 16, count) and keys[end] - keys[end - 1] < reach:
            end += 1
        for lane in range(16):
            for row in range(_COLOURS + len(lanes)):
                targets[row, lane] = objects[min(first + lane, end - 1), row]

        # Add each object within reach to the sums of the whole group.
        sums[:] = 0
        for strip in range(3):
            low = keys[first] + (strip - 1) * stride - reach
            high = keys[end - 1] + (strip - 1) * stride + reach
            while starts[strip] < count and keys[starts[strip]] < low:
                starts[strip] += 1
            while ends[strip] < count and keys[ends[strip]] <= high:
                ends[strip] += 1
            near = slice(starts[strip], ends[strip])
            _weigh(lanes, targets, objects[near], spatial, weights)
            _add_weighted(weights, weighted[near], sums)

        # Make each object's sums add up to 1.
        total = fill16(0)
        for column in range(classes):
            total += load16(sums, column * 16)
        for column in range(classes):
            store(sums, column * 16, load16(sums, column * 16) / total)
            for rank in range(first, end):
                smoothed[order[rank], column] = sums[column, rank - first]
        first = end
    return smoothed


@kernel
def look_across(
    labels: np.ndarray, gaps: np.ndarray, probabilities: np.ndarray, reach: int
) -> np.ndarray:
    """The loop of `fill_gaps`."""
    height, width = labels.shape
    classes = probabilities.shape[1]
    filled = np.zeros((gaps.sum(), classes), np.float32)
    count = 0
    for row in range(height):
        for col in range(width):
            if not gaps[row, col]:
                continue
            total_weight = 0.0
            for down, across in _DIRECTIONS:
                for step in range(1, reach + 1):
                    far_row = row + down * step
                    far_col = col + across * step
                    if not (0 <= far_row < height and 0 <= far_col < width):
                        break
                    label = labels[far_row, far_col]
                    if label >= 0:
                        weight = 1 / (step * np.hypot(down, across))
                        for column in range(classes):
                            filled[count, column] += weight * probabilities[label, column]
                        total_weight += weight
                        break
            for column in range(classes):
                filled[count, column] /= total_weight  # NaN between two clouds
            count += 1
    return filled
