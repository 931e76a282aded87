"""A one-against-one RBF SVM in float32, solved by SMO with second-order working-set selection (Fan et al. 2005).

Rows are sorted by class and each class is padded to whole chunks of 16 rows. They are held twice: as `points`,
(rows, width), and as `chunks`, (rows / 16, width, 16). Features are scaled so that the kernel is 2 to the power
of (a·b + bias of a + bias of b); the bias, minus half the squared length, is the last of the `width` columns.
`weights[row, other]` is a row's signed dual weight in the machine between its class and class `other`.
"""

import numpy as np

from landcover._numba.lanes import (
    Vector,
    exp2,
    fill16,
    greater,
    inlined,
    kernel,
    largest,
    lesser,
    load16,
    smallest,
    store,
    where_above,
)

_FAR = np.float32(1e30)
_MIN_CURVATURE = np.float32(1e-4)  # duplicate rows have none
_LANE_NUMBERS = np.arange(16, dtype=np.float32)
# Rows of the solver's working array. A bar is 0, or _FAR where a weight cannot move that way.
GRADIENT, WEIGHT, RISE_BAR, FALL_BAR, LOWER, UPPER, LANES, WORK_ROWS = range(8)


@kernel
def pack(
    columns: np.ndarray, real: np.ndarray, first: int, chosen: np.ndarray, gamma: float
) -> np.ndarray:
    """The chunks of the `chosen` features, for the rows from `first` on that `real` covers. Padding lies far away."""
    rows, width = len(real), len(chosen) + 1
    chunks = np.empty((rows // 16, width, 16), np.float32)
    gain = np.sqrt(2 * gamma * np.log2(np.e))
    for chunk in range(rows // 16):
        bias = fill16(0)
        for feature in range(width - 1):
            values = load16(columns, chosen[feature] * columns.shape[1] + first + chunk * 16) * gain
            store(chunks, (chunk * width + feature) * 16, values)
            bias -= values * values * 0.5
        store(chunks, (chunk * width + width - 1) * 16, bias)
        for lane in range(16):
            if not real[chunk * 16 + lane]:
                chunks[chunk, width - 1, lane] = -_FAR
    return chunks


@kernel
def unpack(chunks: np.ndarray) -> np.ndarray:
    points = np.empty((len(chunks) * 16, chunks.shape[1]), np.float32)
    for row in range(len(points)):
        for feature in range(chunks.shape[1]):
            points[row, feature] = chunks[row >> 4, feature, row & 15]
    return points


@inlined
def _one_kernel(points: np.ndarray, a: int, chunks: np.ndarray, chunk: int) -> Vector:
    last = points.shape[1] - 1
    at = chunk * (last + 1) * 16
    power = load16(chunks, at + last * 16) + points[a, last]
    for feature in range(last):
        power += load16(chunks, at + feature * 16) * points[a, feature]
    return exp2(lesser(power, 0))


@inlined
def _four_kernels(points: np.ndarray, rows: tuple, chunks: np.ndarray, chunk: int) -> tuple:
    """Four rows against one chunk: each load of the chunk serves all four."""
    a, b, c, d = np.uint32(rows[0]), np.uint32(rows[1]), np.uint32(rows[2]), np.uint32(rows[3])
    last = np.uint32(points.shape[1] - 1)
    at = chunk * (last + 1) * 16
    bias = load16(chunks, at + last * 16)
    p, q, r, s = (
        bias + points[a, last],
        bias + points[b, last],
        bias + points[c, last],
        bias + points[d, last],
    )
    for feature in range(last):
        values = load16(chunks, at + feature * 16)
        p += values * points[a, feature]
        q += values * points[b, feature]
        r += values * points[c, feature]
        s += values * points[d, feature]
    return exp2(lesser(p, 0)), exp2(lesser(q, 0)), exp2(lesser(r, 0)), exp2(lesser(s, 0))


@inlined
def _locate(place: int, spans: tuple) -> int:
    """The row, among all classes, of a place among the rows of two."""
    first_start, first_size, second_start, _ = spans
    return first_start + place if place < first_size else second_start + place - first_size


@inlined
def _kernel_row(
    place: int,
    points: np.ndarray,
    chunks: np.ndarray,
    spans: tuple,
    cache: np.ndarray,
    slots: np.ndarray,
) -> int:
    """Where in `cache` a row of the pair's kernel matrix starts. `slots[size]` counts the rows computed so far."""
    size = spans[1] + spans[3]
    if slots[place] < 0:
        slots[place] = slots[size]
        slots[size] += 1
        row, start = _locate(place, spans), slots[place] * size
        for at in range(0, size, 16):
            store(cache, start + at, _one_kernel(points, row, chunks, _locate(at, spans) >> 4))
    return slots[place] * size


@inlined
def _set_weight(work: np.ndarray, place: int, weight: float) -> None:
    work[WEIGHT, place] = weight
    work[RISE_BAR, place] = 0 if weight < work[UPPER, place] else _FAR
    work[FALL_BAR, place] = 0 if weight > work[LOWER, place] else _FAR


@inlined
def _warm_up(
    points: np.ndarray,
    chunks: np.ndarray,
    spans: tuple,
    work: np.ndarray,
    cache: np.ndarray,
    slots: np.ndarray,
) -> None:
    """Compute the kernel rows of the starting support vectors, four at a time, and take them off the gradient."""
    size = spans[1] + spans[3]
    listed, count = size + 1, 0
    for place in range(size):
        slots[listed + count] = place
        count += work[WEIGHT, place] != 0
    for slot in range(0, count, 4):
        a, b = slots[listed + slot], slots[listed + min(slot + 1, count - 1)]
        c, d = slots[listed + min(slot + 2, count - 1)], slots[listed + min(slot + 3, count - 1)]
        slots[d], slots[c], slots[b], slots[a] = slot + 3, slot + 2, slot + 1, slot
        rows = _locate(a, spans), _locate(b, spans), _locate(c, spans), _locate(d, spans)
        wa, wb = work[WEIGHT, a], work[WEIGHT, b] * np.float32(b != a)
        wc, wd = work[WEIGHT, c] * np.float32(c != b), work[WEIGHT, d] * np.float32(d != c)
        for at in range(0, size, 16):
            p, q, r, s = _four_kernels(points, rows, chunks, _locate(at, spans) >> 4)
            store(work, at, load16(work, at) - p * wa - q * wb - r * wc - s * wd)
            store(cache, slot * size + at, p)
            store(cache, (slot + 1) * size + at, q)
            store(cache, (slot + 2) * size + at, r)
            store(cache, (slot + 3) * size + at, s)
    slots[size] = count


@inlined
def _first_of(best: Vector, places: Vector, lanes: Vector) -> tuple:
    """The largest value of a lane-wise search, and the first place that has it."""
    value = largest(best)
    return value, int(smallest(where_above(value, best, _FAR, places + lanes)))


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
    """Move pairs of weights until no pair violates optimality by `tolerance`. Returns the intercept."""
    size, stride = spans[1] + spans[3], work.shape[1]
    lanes = load16(work, LANES * stride)
    step, row_i, row_j = np.float32(0), 0, 0
    for at in range(0, size, 16):  # the first pass reads this row, with a step of 0
        store(cache, at, load16(cache, at) if slots[size] else fill16(0))
    top = bottom = np.float32(0)
    for _ in range(200 * size):
        highest, places, lowest, here = fill16(-_FAR), fill16(0), fill16(_FAR), fill16(0)
        for at in range(0, size, 16):
            gradient = (
                load16(work, at) - (load16(cache, row_i + at) - load16(cache, row_j + at)) * step
            )
            store(work, at, gradient)
            rising = gradient - load16(work, RISE_BAR * stride + at)
            places, highest = where_above(rising, highest, here, places), greater(rising, highest)
            lowest = lesser(gradient + load16(work, FALL_BAR * stride + at), lowest)
            here += 16
        (top, i), bottom = _first_of(highest, places, lanes), smallest(lowest)
        if top - bottom < tolerance:
            break
        row_i = _kernel_row(i, points, chunks, spans, cache, slots)
        highest, places, here = fill16(0), fill16(0), fill16(0)
        for at in range(0, size, 16):
            gap = greater(top - load16(work, at) - load16(work, FALL_BAR * stride + at), 0)
            gain = gap * gap / (1 + _MIN_CURVATURE - load16(cache, row_i + at))
            places, highest = where_above(gain, highest, here, places), greater(gain, highest)
            here += 16
        j = _first_of(highest, places, lanes)[1]
        row_j = _kernel_row(j, points, chunks, spans, cache, slots)
        room_i, room_j = work[UPPER, i] - work[WEIGHT, i], work[WEIGHT, j] - work[LOWER, j]
        curvature = np.float32(2) * (np.float32(1) + _MIN_CURVATURE - cache[row_i + j])
        step = min((top - work[GRADIENT, j]) / curvature, room_i, room_j)
        _set_weight(work, i, work[UPPER, i] if step == room_i else work[WEIGHT, i] + step)
        _set_weight(work, j, work[LOWER, j] if step == room_j else work[WEIGHT, j] - step)
    free, free_total = 0, 0.0
    for place in range(size):
        is_free = (work[RISE_BAR, place] == 0) & (work[FALL_BAR, place] == 0)
        free += is_free
        free_total += work[GRADIENT, place] * is_free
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
    """Fit every pair of classes, starting from `weights` and updating them. Returns the (first, second) intercepts.

    `costs` is each row's C, and 0 for padding.
    """
    classes = len(starts) - 1
    work, slots = (
        np.empty((WORK_ROWS, len(costs)), np.float32),
        np.empty(2 * len(costs) + 2, np.int64),
    )
    store(work, LANES * len(costs), load16(_LANE_NUMBERS, 0))
    intercepts = np.zeros((classes, classes), np.float32)
    for first in range(classes):
        for second in range(first + 1, classes):
            spans = (
                starts[first],
                starts[first + 1] - starts[first],
                starts[second],
                starts[second + 1] - starts[second],
            )
            size = spans[1] + spans[3]
            for place in range(size):
                row, sign = _locate(place, spans), 1 if place < spans[1] else -1
                bound = sign * costs[row]
                work[GRADIENT, place], work[LOWER, place], work[UPPER, place] = (
                    sign,
                    min(bound, 0),
                    max(bound, 0),
                )
                _set_weight(work, place, weights[row, second if sign > 0 else first])
                slots[place] = -1
            _warm_up(points, chunks, spans, work, cache, slots)
            intercepts[first, second] = _optimise(
                points, chunks, spans, tolerance, work, cache, slots
            )
            for place in range(size):
                weights[_locate(place, spans), second if place < spans[1] else first] = work[
                    WEIGHT, place
                ]
    return intercepts


@kernel
def decide(
    points: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    intercepts: np.ndarray,
    chunks: np.ndarray,
) -> np.ndarray:
    """The decision values of the rows in `chunks`, as (chunks, pairs, 16), pairs in the order (0, 1), (0, 2), ..."""
    classes = len(starts) - 1
    # Each class's support vectors, padded to fours with rows of no weight.
    support, ends = np.zeros(len(points) + 4 * classes, np.int64), np.zeros(classes + 1, np.int64)
    shares = np.zeros((len(support), classes), np.float32)
    count = 0
    for own in range(classes):
        for row in range(starts[own], starts[own + 1]):
            used = False
            for other in range(classes):
                shares[count, other] = weights[row, other]
                used |= weights[row, other] != 0
            support[count] = row
            count += used
        count = ends[own + 1] = (count + 3) // 4 * 4
    decisions = np.empty((len(chunks), classes * (classes - 1) // 2, 16), np.float32)
    sums = np.empty((classes, classes, 16), np.float32)
    for chunk in range(len(chunks)):
        for own in range(classes):
            for other in range(classes):
                store(sums, (own * classes + other) * 16, fill16(intercepts[own, other]))
            for four in range(ends[own] // 4, ends[own + 1] // 4):
                a, b, c, d = (
                    np.uint32(4 * four),
                    np.uint32(4 * four + 1),
                    np.uint32(4 * four + 2),
                    np.uint32(4 * four + 3),
                )
                p, q, r, s = _four_kernels(
                    points, (support[a], support[b], support[c], support[d]), chunks, chunk
                )
                for other in range(classes):
                    at = (own * classes + other) * 16
                    part = (
                        p * shares[a, other]
                        + q * shares[b, other]
                        + r * shares[c, other]
                        + s * shares[d, other]
                    )
                    store(sums, at, load16(sums, at) + part)
        at = chunk * decisions.shape[1] * 16
        for first in range(classes):
            for second in range(first + 1, classes):
                both = load16(sums, (first * classes + second) * 16) + load16(
                    sums, (second * classes + first) * 16
                )
                store(decisions, at, both)
                at += 16
    return decisions


@kernel
def vote(decisions: np.ndarray, classes: int) -> np.ndarray:
    """The class that wins the most pairs, for each row; of equals, the first, as in libsvm."""
    winners, votes = np.empty(len(decisions) * 16, np.float32), np.empty((classes, 16), np.float32)
    for chunk in range(len(decisions)):
        votes[:] = 0
        at = chunk * decisions.shape[1] * 16
        for first in range(classes):
            for second in range(first + 1, classes):
                won = where_above(load16(decisions, at), 0, 1, 0)
                store(votes, first * 16, load16(votes, first * 16) + won)
                store(votes, second * 16, load16(votes, second * 16) + (1 - won))
                at += 16
        most, winner = fill16(-1), fill16(0)
        for own in range(classes):
            count = load16(votes, own * 16)
            winner, most = where_above(count, most, own, winner), greater(count, most)
        store(winners, chunk * 16, winner)
    return winners


@kernel
def couple(decisions: np.ndarray, slope: float, classes: int) -> np.ndarray:
    """Class probabilities, (rows, classes), from each pair's odds exp(slope × decision) (Price et al. 1994)."""
    probabilities = np.empty((len(decisions) * 16, classes), np.float32)
    against, gain = np.empty((classes, 16), np.float32), slope * np.log2(np.e)
    for chunk in range(len(decisions)):
        against[:] = 1
        at = chunk * decisions.shape[1] * 16
        for first in range(classes):
            for second in range(first + 1, classes):
                odds = exp2(lesser(load16(decisions, at) * gain, 60))
                store(against, first * 16, load16(against, first * 16) + 1 / odds)
                store(against, second * 16, load16(against, second * 16) + odds)
                at += 16
        whole = fill16(0)
        for own in range(classes):
            whole += 1 / load16(against, own * 16)
        for own in range(classes):
            store(against, own * 16, 1 / (load16(against, own * 16) * whole))
            for lane in range(16):
                probabilities[chunk * 16 + lane, own] = against[own, lane]
    return probabilities


@kernel
def race(
    columns: np.ndarray,
    real: np.ndarray,
    truth: np.ndarray,
    layout: np.ndarray,
    chosen: np.ndarray,
    settings: tuple,
    bars: np.ndarray,
    weights: np.ndarray,
    cache: np.ndarray,
) -> np.ndarray:
    """The kappa pooled over the first fold, the first two, and so on; NaN after one that falls below its bar.

    A fold's row of `layout` holds where each class of its training rows starts, then where its test rows start and end.
    """
    cost, gamma, tolerance = settings
    classes = layout.shape[1] - 2
    kappas, guessed, known, right = (
        np.full(len(layout), np.nan),
        np.zeros(classes),
        np.zeros(classes),
        0,
    )
    for fold in range(len(layout)):
        first, middle, end = layout[fold, 0], layout[fold, -2], layout[fold, -1]
        chunks, starts = (
            pack(columns, real[first:middle], first, chosen, gamma),
            layout[fold, :-1] - first,
        )
        points, fitted = unpack(chunks), weights[first:middle]
        costs = np.empty(middle - first)
        for row in range(first, middle):
            costs[row - first] = cost * real[row]
        intercepts = solve(points, chunks, costs, starts, tolerance, fitted, cache)
        tested = pack(columns, real[middle:end], middle, chosen, gamma)
        guesses = vote(decide(points, starts, fitted, intercepts, tested), classes)
        for row in range(middle, end):
            guess = int(guesses[row - middle])
            guessed[guess] += real[row]
            known[truth[row]] += real[row]
            right += real[row] & (guess == truth[row])
        rows, chance = known.sum(), 0.0
        for own in range(classes):
            chance += guessed[own] * known[own] / rows**2
        kappas[fold] = (right / rows - chance) / (1 - chance) if chance < 1 else 0.0
        if kappas[fold] < bars[fold]:
            break
    return kappas


@kernel
def project(
    table: np.ndarray,
    columns: np.ndarray,
    centre: np.ndarray,
    spread: np.ndarray,
    limit: float,
    matrix: np.ndarray,
) -> np.ndarray:
    """(inputs, rows) from some `columns` of a (features, rows) table, standardised, a cache-sized block at a time."""
    projected, scaled = (
        np.zeros((matrix.shape[1], table.shape[1]), np.float32),
        np.empty(512, np.float32),
    )
    most = np.float32(limit)
    for start in range(0, table.shape[1], 512):
        for feature, column in enumerate(columns):
            source, middle, step = (
                table[column, start : start + 512],
                centre[feature],
                spread[feature],
            )
            for row in range(len(source)):
                value = (source[row] - middle) / step
                scaled[row] = min(max(value, -most), most) if value == value else np.float32(0)
            for output in range(matrix.shape[1]):
                target, weight = projected[output, start : start + 512], matrix[feature, output]
                for row in range(len(target) if weight else 0):
                    target[row] += scaled[row] * weight
    return projected
