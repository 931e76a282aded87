"""Numba kernels of a one-against-one RBF SVM in float32.

The solver is SMO with second-order working-set selection (Fan et al. 2005).

Rows are sorted by class, and each class is padded to whole chunks of 16 rows. They are held in
two layouts: `points` is (rows, width), and `chunks` is (rows / 16, width, 16). Features are scaled
so that the RBF kernel is 2 to the power of (a·b + bias of a + bias of b). A row's bias is minus
half its squared length, and is the last of the `width` columns.

`weights[row, other]` is a row's signed dual weight in the SVM between its class and class `other`.

One pair of classes is solved at a time. Its `spans` are the start and the size of the first class,
and then of the second. A `position` counts through the rows of these two classes only.
"""

import numpy as np

from landcover._numba.lanes import (
    WIDE,
    Vector,
    aligned,
    exp2,
    fill16,
    fill_wide,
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

_FAR = np.float32(1e30)
_MIN_CURVATURE = np.float32(1e-4)  # duplicate rows have none
_LANE_NUMBERS = np.arange(16, dtype=np.float32)
# The rows of the solver's working array. A barrier is 0, or _FAR if the weight is at its bound and
# cannot move that way.
GRADIENT, WEIGHT, RISE_BARRIER, FALL_BARRIER, LOWER, UPPER, LANES, WORK_ROWS = range(8)


@kernel
def pack(
    columns: np.ndarray, real: np.ndarray, first: int, chosen: np.ndarray, gamma: float
) -> np.ndarray:
    """Return the `chosen` features of `columns`, (features, rows), as chunks.

    The rows start at `first`. `real` has an entry for each, which is False for padding. Padding
    is put so far away that its kernel values are negligible.
    """
    rows = len(real)
    width = len(chosen) + 1
    chunks = aligned((rows // 16, width, 16))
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
    """Rearrange chunks as points."""
    points = np.empty((len(chunks) * 16, chunks.shape[1]), np.float32)
    for row in range(len(points)):
        for feature in range(chunks.shape[1]):
            points[row, feature] = chunks[row >> 4, feature, row & 15]
    return points


@inlined
def _load_chunks(chunks: np.ndarray, two: tuple, column: int) -> Vector:
    """Return one column of `two` chunks as a wide vector, which may hold only the first."""
    width = chunks.shape[1]
    return load_wide(chunks, (two[0] * width + column) * 16, (two[1] * width + column) * 16)


@inlined
def _one_row(points: np.ndarray, row: int, chunks: np.ndarray, two: tuple, others: tuple) -> tuple:
    """Return the RBF kernel between one row and `two` chunks, and that with two `others`."""
    a = np.uint32(row)
    last = np.uint32(points.shape[1] - 1)
    p = _load_chunks(chunks, two, last) + points[a, last]
    q = _load_chunks(chunks, others, last) + points[a, last]
    for feature in range(last):
        p += _load_chunks(chunks, two, feature) * points[a, feature]
        q += _load_chunks(chunks, others, feature) * points[a, feature]
    return exp2(lesser(p, 0)), exp2(lesser(q, 0))


@inlined
def _four_rows(points: np.ndarray, rows: tuple, chunks: np.ndarray, two: tuple) -> tuple:
    """Return the RBF kernel between each of four rows and `two` chunks, which are loaded once."""
    a = np.uint32(rows[0])
    b = np.uint32(rows[1])
    c = np.uint32(rows[2])
    d = np.uint32(rows[3])
    last = np.uint32(points.shape[1] - 1)
    bias = _load_chunks(chunks, two, last)
    p = bias + points[a, last]
    q = bias + points[b, last]
    r = bias + points[c, last]
    s = bias + points[d, last]
    for feature in range(last):
        values = _load_chunks(chunks, two, feature)
        p += values * points[a, feature]
        q += values * points[b, feature]
        r += values * points[c, feature]
        s += values * points[d, feature]
    return exp2(lesser(p, 0)), exp2(lesser(q, 0)), exp2(lesser(r, 0)), exp2(lesser(s, 0))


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
            p, q = _one_row(points, row, chunks, two, others)
            store_wide(cache, start + first, start + second, p)
            store_wide(cache, start + third, start + fourth, q)
    return slots[position] * size


@inlined
def _set_weight(work: np.ndarray, position: int, weight: float) -> None:
    work[WEIGHT, position] = weight
    work[RISE_BARRIER, position] = 0 if weight < work[UPPER, position] else _FAR
    work[FALL_BARRIER, position] = 0 if weight > work[LOWER, position] else _FAR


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
            p, q, r, s = _four_rows(points, rows, chunks, two)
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
    return value, int(smallest(where_above(value, best, _FAR, positions + lanes)))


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
        highest = fill16(-_FAR)
        lowest = fill16(_FAR)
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


@kernel
def decide(
    points: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    intercepts: np.ndarray,
    chunks: np.ndarray,
) -> np.ndarray:
    """Return the decision values of the rows in `chunks`, as (chunks, pairs, 16).

    The pairs of classes are in the order (0, 1), (0, 2), and so on.
    """
    classes = len(starts) - 1
    # List each class's support vectors, padded to groups of four with rows of no weight.
    support = np.zeros(len(points) + 4 * classes, np.int64)
    ends = np.zeros(classes + 1, np.int64)
    support_weights = np.zeros((len(support), classes), np.float32)
    count = 0
    for class_index in range(classes):
        for row in range(starts[class_index], starts[class_index + 1]):
            used = False
            for other in range(classes):
                support_weights[count, other] = weights[row, other]
                used |= weights[row, other] != 0
            support[count] = row
            count += used
        count = (count + 3) // 4 * 4
        ends[class_index + 1] = count
    decisions = aligned((len(chunks), classes * (classes - 1) // 2, 16))
    sums = aligned((classes, classes, WIDE))
    for chunk in range(0, len(chunks), WIDE // 16):
        two = (chunk, min(chunk + 1, len(chunks) - 1))
        for class_index in range(classes):
            for other in range(classes):
                intercept = fill_wide(intercepts[class_index, other])
                store(sums, (class_index * classes + other) * WIDE, intercept)
            for four in range(ends[class_index] // 4, ends[class_index + 1] // 4):
                a = np.uint32(4 * four)
                b = np.uint32(4 * four + 1)
                c = np.uint32(4 * four + 2)
                d = np.uint32(4 * four + 3)
                rows = (support[a], support[b], support[c], support[d])
                p, q, r, s = _four_rows(points, rows, chunks, two)
                for number in range(classes - 1):
                    rival = np.uint32(number + (number >= class_index))
                    at = (class_index * classes + rival) * WIDE
                    part = (
                        p * support_weights[a, rival]
                        + q * support_weights[b, rival]
                        + r * support_weights[c, rival]
                        + s * support_weights[d, rival]
                    )
                    store(sums, at, load_wide(sums, at, at + 16) + part)
        pair = 0
        pair_count = decisions.shape[1]
        for first in range(classes):
            for second in range(first + 1, classes):
                of_first = (first * classes + second) * WIDE
                of_second = (second * classes + first) * WIDE
                total = load_wide(sums, of_first, of_first + 16)
                total += load_wide(sums, of_second, of_second + 16)
                in_first_chunk = (two[0] * pair_count + pair) * 16
                in_second_chunk = (two[1] * pair_count + pair) * 16
                store_wide(decisions, in_first_chunk, in_second_chunk, total)
                pair += 1
    return decisions


@kernel
def vote(decisions: np.ndarray, classes: int) -> np.ndarray:
    """Return for each row the class that wins most pairs. As in libsvm, the first wins a tie."""
    winners = np.empty(len(decisions) * 16, np.float32)
    votes = aligned((classes, 16))
    for chunk in range(len(decisions)):
        votes[:] = 0
        at = chunk * decisions.shape[1] * 16
        for first in range(classes):
            for second in range(first + 1, classes):
                won = where_above(load16(decisions, at), 0, 1, 0)
                store(votes, first * 16, load16(votes, first * 16) + won)
                store(votes, second * 16, load16(votes, second * 16) + (1 - won))
                at += 16
        most = fill16(-1)
        winner = fill16(0)
        for class_index in range(classes):
            count = load16(votes, class_index * 16)
            winner = where_above(count, most, class_index, winner)
            most = greater(count, most)
        store(winners, chunk * 16, winner)
    return winners


@kernel
def couple(decisions: np.ndarray, slope: float, classes: int) -> np.ndarray:
    """Return (rows, classes) probabilities by pairwise coupling (Price et al. 1994).

    The odds within a pair of classes are exp(slope × decision).
    """
    probabilities = np.empty((len(decisions) * 16, classes), np.float32)
    against = aligned((classes, 16))
    gain = slope * np.log2(np.e)
    for chunk in range(len(decisions)):
        against[:] = 1
        at = chunk * decisions.shape[1] * 16
        for first in range(classes):
            for second in range(first + 1, classes):
                odds = exp2(lesser(load16(decisions, at) * gain, 60))
                store(against, first * 16, load16(against, first * 16) + 1 / odds)
                store(against, second * 16, load16(against, second * 16) + odds)
                at += 16
        total = fill16(0)
        for class_index in range(classes):
            total += 1 / load16(against, class_index * 16)
        for class_index in range(classes):
            store(against, class_index * 16, 1 / (load16(against, class_index * 16) * total))
            for lane in range(16):
                probabilities[chunk * 16 + lane, class_index] = against[class_index, lane]
    return probabilities


@kernel
def cross_validate(
    columns: np.ndarray,
    real: np.ndarray,
    truth: np.ndarray,
    layout: np.ndarray,
    chosen: np.ndarray,
    settings: tuple,
    min_kappas: np.ndarray,
    weights: np.ndarray,
    cache: np.ndarray,
) -> np.ndarray:
    """Cross-validate, and return the kappa pooled over the first fold, the first two, and so on.

    It stops at a kappa below that fold's entry in `min_kappas`, and the later ones are then NaN.
    A fold's row of `layout` holds where each class of its training rows starts, and then where
    its test rows start and end.
    """
    cost, gamma, tolerance = settings
    classes = layout.shape[1] - 2
    kappas = np.full(len(layout), np.nan)
    predicted_counts = np.zeros(classes)
    true_counts = np.zeros(classes)
    correct = 0
    for fold in range(len(layout)):
        first = layout[fold, 0]
        middle = layout[fold, -2]
        end = layout[fold, -1]
        chunks = pack(columns, real[first:middle], first, chosen, gamma)
        starts = layout[fold, :-1] - first
        points = unpack(chunks)
        fitted = weights[first:middle]
        costs = np.empty(middle - first)
        for row in range(first, middle):
            costs[row - first] = cost * real[row]
        intercepts = solve(points, chunks, costs, starts, tolerance, fitted, cache)
        tested = pack(columns, real[middle:end], middle, chosen, gamma)
        predictions = vote(decide(points, starts, fitted, intercepts, tested), classes)
        for row in range(middle, end):
            prediction = int(predictions[row - middle])
            predicted_counts[prediction] += real[row]
            true_counts[truth[row]] += real[row]
            correct += real[row] & (prediction == truth[row])
        rows = true_counts.sum()
        chance = 0.0
        for class_index in range(classes):
            chance += predicted_counts[class_index] * true_counts[class_index] / rows**2
        kappas[fold] = (correct / rows - chance) / (1 - chance) if chance < 1 else 0.0
        if kappas[fold] < min_kappas[fold]:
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
    """Standardise some `columns` of a (features, rows) table, and multiply them by `matrix`.

    Standardised values are clipped to ±`limit`, and NaN becomes 0. Returns (inputs, rows).
    """
    rows = table.shape[1]
    padded_rows = (rows + 63) // 64 * 64
    projected = aligned((matrix.shape[1], padded_rows))
    scaled = aligned((len(columns), 64))
    scaled[:] = 0
    most = np.float32(limit)
    for start in range(0, rows, 64):
        for feature, column in enumerate(columns):
            source = table[column, start : start + 64]
            middle = centre[feature]
            step = spread[feature]
            for row in range(len(source)):
                value = (source[row] - middle) / step
                is_number = value == value
                scaled[feature, row] = min(max(value, -most), most) if is_number else np.float32(0)
        for output in range(matrix.shape[1]):
            a = b = c = d = fill16(0)
            for feature in range(len(columns)):
                weight = matrix[feature, output]
                a += load16(scaled, feature * 64) * weight
                b += load16(scaled, feature * 64 + 16) * weight
                c += load16(scaled, feature * 64 + 32) * weight
                d += load16(scaled, feature * 64 + 48) * weight
            for part, total in enumerate((a, b, c, d)):
                store(projected, output * padded_rows + start + part * 16, total)
    return projected[:, :rows]
