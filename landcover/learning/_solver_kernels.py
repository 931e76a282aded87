"""Numba kernels that fit a one-against-one SVM, on rows laid out by `_rbf_kernels`.

The solver is SMO with second-order working-set selection (Fan et al. 2005).

`weights[row, other]` is a row's signed dual weight in the SVM between its class and class `other`.

One pair of classes is solved at a time. Its `spans` are the start and the size of the first class,
and then of the second. A `position` counts through the rows of these two classes only.
"""

import numpy as np

from landcover._numba.lanes import (
    WIDE,
    Vector,
    aligned,
    fill16,
    greater,
    inlined,
    kernel,
    largest,
    lesser,
    load16,
    load_wide,
    smallest,
    store,
    store_wide,
    where_above,
)
from landcover.learning._rbf_kernels import FAR, four_rows, one_row

_MIN_CURVATURE = np.float32(1e-4)  # duplicate rows have none
_LANE_NUMBERS = np.arange(16, dtype=np.float32)
# The rows of the solver's working array. A barrier is 0, or FAR if the weight is at its bound and
# cannot move that way.
GRADIENT, WEIGHT, RISE_BARRIER, FALL_BARRIER, LOWER, UPPER, LANES, WORK_ROWS = range(8)


@inlined
def _locate(position: int, spans: tuple) -> int:
    """Return the row, among all classes, of a position within a pair of classes."""
    first_start, first_size, second_start, _ = spans
    if position < first_size:
        return first_start + position
    return second_start + position - first_size


@inlined
def _pair_size(spans: tuple) -> int:
    _, first_size, _, second_size = spans
    return first_size + second_size


@inlined
def _two_chunks(position: int, spans: tuple) -> tuple:
    """Return the positions and the numbers of two chunks from `position` on.

    Past the end of the pair of classes, its last chunk is repeated.
    """
    last = _pair_size(spans) - 16
    first = min(position, last)
    second = min(position + 16, last)
    return first, second, (_locate(first, spans) >> 4, _locate(second, spans) >> 4)


@inlined
def _kernel_row(
    position: int,
    points: np.ndarray,
    chunks: np.ndarray,
    spans: tuple,
    cache: np.ndarray,
    slots: np.ndarray,
) -> int:
    """Return where a row of the pair's kernel matrix starts in `cache`, computing it if needed.

    `slots` holds each position's row of the cache, or -1. `slots[size]` counts the cached rows.
    """
    size = _pair_size(spans)
    if slots[position] < 0:
        slots[position] = slots[size]
        slots[size] += 1
        row = _locate(position, spans)
        start = slots[position] * size
        for at in range(0, size, 2 * WIDE):
            first, second, two = _two_chunks(at, spans)
            third, fourth, others = _two_chunks(at + WIDE, spans)
            p, q = one_row(points, row, chunks, two, others)
            store_wide(cache, start + first, start + second, p)
            store_wide(cache, start + third, start + fourth, q)
    return slots[position] * size


@inlined
def _set_weight(work: np.ndarray, position: int, weight: float) -> None:
    work[WEIGHT, position] = weight
    work[RISE_BARRIER, position] = 0 if weight < work[UPPER, position] else FAR
    work[FALL_BARRIER, position] = 0 if weight > work[LOWER, position] else FAR


@inlined
def _warm_up(
    points: np.ndarray,
    chunks: np.ndarray,
    spans: tuple,
    work: np.ndarray,
    cache: np.ndarray,
    slots: np.ndarray,
) -> None:
    """Cache the kernel rows of the starting support vectors, and take them off the gradient."""
    size = _pair_size(spans)
    # The support vectors are listed in the unused end of `slots`.
    listed = size + 1
    count = 0
    for position in range(size):
        slots[listed + count] = position
        count += work[WEIGHT, position] != 0
    for slot in range(0, count, 4):
        # The last group of four is filled up with repeats. A repeat gets no weight, and the slots
        # are set in reverse order so that a vector keeps its first.
        a = slots[listed + slot]
        b = slots[listed + min(slot + 1, count - 1)]
        c = slots[listed + min(slot + 2, count - 1)]
        d = slots[listed + min(slot + 3, count - 1)]
        slots[d] = slot + 3
        slots[c] = slot + 2
        slots[b] = slot + 1
        slots[a] = slot
        rows = _locate(a, spans), _locate(b, spans), _locate(c, spans), _locate(d, spans)
        wa = work[WEIGHT, a]
        wb = work[WEIGHT, b] * np.float32(b != a)
        wc = work[WEIGHT, c] * np.float32(c != b)
        wd = work[WEIGHT, d] * np.float32(d != c)
        for at in range(0, size, WIDE):
            first, second, two = _two_chunks(at, spans)
            p, q, r, s = four_rows(points, rows, chunks, two)
            gradient = load_wide(work, first, second) - p * wa - q * wb - r * wc - s * wd
            store_wide(work, first, second, gradient)
            start = slot * size
            store_wide(cache, start + first, start + second, p)
            store_wide(cache, start + size + first, start + size + second, q)
            store_wide(cache, start + 2 * size + first, start + 2 * size + second, r)
            store_wide(cache, start + 3 * size + first, start + 3 * size + second, s)
    slots[size] = count


@inlined
def _first_of(best: Vector, positions: Vector, lanes: Vector) -> tuple:
    """Finish a lane-wise search: return the largest value, and the first position that has it."""
    value = largest(best)
    return value, int(smallest(where_above(value, best, FAR, positions + lanes)))


@inlined
def _optimise(
    points: np.ndarray,
    chunks: np.ndarray,
    spans: tuple,
    tolerance: float,
    work: np.ndarray,
    cache: np.ndarray,
    slots: np.ndarray,
) -> float:
    """Move pairs of weights until all are optimal within `tolerance`. Returns the intercept."""
    size = _pair_size(spans)
    stride = work.shape[1]
    lanes = load16(work, LANES * stride)
    step = np.float32(0)
    row_i = 0
    row_j = 0
    for at in range(0, size, 16):  # the first pass reads this row, with a step of 0
        store(cache, at, load16(cache, at) if slots[size] else fill16(0))
    top = bottom = np.float32(0)
    for _ in range(200 * size):
        # Apply the last step to the gradient. Choose i, the steepest weight that can rise.
        highest = fill16(-FAR)
        lowest = fill16(FAR)
        positions = fill16(0)
        here = fill16(0)
        for at in range(0, size, 16):
            kernel_difference = load16(cache, row_i + at) - load16(cache, row_j + at)
            gradient = load16(work, at) - kernel_difference * step
            store(work, at, gradient)
            rising = gradient - load16(work, RISE_BARRIER * stride + at)
            positions = where_above(rising, highest, here, positions)
            highest = greater(rising, highest)
            lowest = lesser(gradient + load16(work, FALL_BARRIER * stride + at), lowest)
            here += 16
        top, i = _first_of(highest, positions, lanes)
        bottom = smallest(lowest)
        if top - bottom < tolerance:
            break

        # Choose j, the weight that can fall with the largest second-order gain.
        row_i = _kernel_row(i, points, chunks, spans, cache, slots)
        highest = fill16(0)
        positions = fill16(0)
        here = fill16(0)
        for at in range(0, size, 16):
            gap = greater(top - load16(work, at) - load16(work, FALL_BARRIER * stride + at), 0)
            gain = gap * gap / (1 + _MIN_CURVATURE - load16(cache, row_i + at))
            positions = where_above(gain, highest, here, positions)
            highest = greater(gain, highest)
            here += 16
        _, j = _first_of(highest, positions, lanes)

        # Move both by one step. A weight that reaches its bound is set to it exactly.
        row_j = _kernel_row(j, points, chunks, spans, cache, slots)
        room_i = work[UPPER, i] - work[WEIGHT, i]
        room_j = work[WEIGHT, j] - work[LOWER, j]
        curvature = np.float32(2) * (np.float32(1) + _MIN_CURVATURE - cache[row_i + j])
        step = min((top - work[GRADIENT, j]) / curvature, room_i, room_j)
        _set_weight(work, i, work[UPPER, i] if step == room_i else work[WEIGHT, i] + step)
        _set_weight(work, j, work[LOWER, j] if step == room_j else work[WEIGHT, j] - step)

    # The intercept is the mean gradient of the weights that are at neither bound.
    free = 0
    free_total = 0.0
    for position in range(size):
        is_free = (work[RISE_BARRIER, position] == 0) & (work[FALL_BARRIER, position] == 0)
        free += is_free
        free_total += work[GRADIENT, position] * is_free
    return float(free_total / free if free else (top + bottom) / 2)


@kernel
def solve(
    points: np.ndarray,
    chunks: np.ndarray,
    costs: np.ndarray,
    starts: np.ndarray,
    tolerance: float,
    weights: np.ndarray,
    cache: np.ndarray,
) -> np.ndarray:
    """Fit every pair of classes, starting from `weights` and updating them in place.

    `costs` is each row's C, and 0 for padding. `starts` holds where each class starts, and where
    the last one ends. Returns the (classes, classes) intercepts, above the diagonal.
    """
    classes = len(starts) - 1
    work = aligned((WORK_ROWS, len(costs)))
    slots = np.empty(2 * len(costs) + 2, np.int64)
    store(work, LANES * len(costs), load16(_LANE_NUMBERS, 0))
    intercepts = np.zeros((classes, classes), np.float32)
    for first in range(classes):
        for second in range(first + 1, classes):
            first_size = starts[first + 1] - starts[first]
            second_size = starts[second + 1] - starts[second]
            spans = (starts[first], first_size, starts[second], second_size)
            size = first_size + second_size
            for position in range(size):
                row = _locate(position, spans)
                sign = 1 if position < first_size else -1
                bound = sign * costs[row]
                work[GRADIENT, position] = sign
                work[LOWER, position] = min(bound, 0)
                work[UPPER, position] = max(bound, 0)
                _set_weight(work, position, weights[row, second if sign > 0 else first])
                slots[position] = -1
            _warm_up(points, chunks, spans, work, cache, slots)
            intercepts[first, second] = _optimise(
                points, chunks, spans, tolerance, work, cache, slots
            )
            for position in range(size):
                other = second if position < first_size else first
                weights[_locate(position, spans), other] = work[WEIGHT, position]
    return intercepts
