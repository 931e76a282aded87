"""Numba kernels that take rows through a fitted SVM: inputs, decisions, and then classes."""

import numpy as np

from landcover._numba.lanes import (
    WIDE,
    aligned,
    exp2,
    fill16,
    fill_wide,
    greater,
    kernel,
    lesser,
    load16,
    load_wide,
    store,
    store_wide,
    where_above,
)
from landcover.learning._rbf_kernels import four_rows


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
                p, q, r, s = four_rows(points, rows, chunks, two)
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
