"""Sums over the pixels of objects. `labels` numbers objects from 0 and holds -1 where there is none."""

import numpy as np

from landcover._numba.lanes import (
    fill8,
    fill16,
    inlined,
    kernel,
    load8,
    load16,
    magnitude,
    store,
    total,
    where_above,
)
from landcover.core.patch import LANES, WEIGHT_LANE

_OUTLINE_SUMS, _TEXTURE_MEASURES = 8, 8
_PAIR = 2 * LANES  # a spectrum and its differences, side by side


@kernel
def average(labels: np.ndarray, spectra: np.ndarray, count: int) -> tuple:
    """Each object's mean spectrum, size and centre (row, column)."""
    means, sizes = np.zeros((count, LANES), np.float32), np.empty(count, np.float32)
    sums, centres = np.zeros((count, 2), np.int64), np.empty((count, 2))
    height, width = labels.shape
    for row in range(height):
        for col in range(width):
            if labels[row, col] >= 0:
                label = np.uint32(labels[row, col])
                store(
                    means,
                    label * LANES,
                    load8(means, label * LANES) + load8(spectra, (row * width + col) * LANES),
                )
                sums[label, 0] += row
                sums[label, 1] += col
    for each in range(count):
        size = sizes[each] = means[each, WEIGHT_LANE]
        store(means, each * LANES, load8(means, each * LANES) / size)
        centres[each, 0], centres[each, 1] = (
            sums[each, 0] / np.float64(size),
            sums[each, 1] / np.float64(size),
        )
    return means, sizes, centres


@kernel
def scatter(labels: np.ndarray, spectra: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Summed squared deviations from each object's mean; taken after the mean, they need no float64."""
    sums, flat = np.zeros_like(means), labels.reshape(-1)
    for pixel in range(len(flat)):
        if flat[pixel] >= 0:
            deviation = load8(spectra, pixel * LANES) - load8(means, flat[pixel] * LANES)
            store(
                sums, flat[pixel] * LANES, load8(sums, flat[pixel] * LANES) + deviation * deviation
            )
    return sums


@kernel
def outline(labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Rows of: perimeter, the box's top, left, bottom and right, and the central moments rr, cc and rc."""
    sums = np.zeros((len(centres), _OUTLINE_SUMS), np.float32)
    sums[:, 1:3] = np.inf
    for row in range(labels.shape[0]):
        for col in range(labels.shape[1]):
            if labels[row, col] < 0:
                continue
            label = np.uint32(labels[row, col])
            joined = (labels[row - 1, col] == label) * (row > 0) + (
                labels[row, col - 1] == label
            ) * (col > 0)
            down, across = np.float32(row - centres[label, 0]), np.float32(col - centres[label, 1])
            sums[label, 0] += np.float32(4 - 2 * joined)
            sums[label, 1], sums[label, 2] = (
                min(sums[label, 1], np.float32(row)),
                min(sums[label, 2], np.float32(col)),
            )
            sums[label, 3], sums[label, 4] = row + 1, max(sums[label, 4], np.float32(col + 1))
            sums[label, 5] += down * down
            sums[label, 6] += across * across
            sums[label, 7] += down * across
    return sums


@kernel
def borders(labels: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """Over each object's border with others: the sums of the neighbour's traits, then those of |own - neighbour's|.

    Lane WEIGHT_LANE of `traits` is 1, so its sum is the border's length.
    """
    sums, (height, width) = np.zeros((len(traits), _PAIR), np.float32), labels.shape
    found = np.empty((2 * width + 1, 2), np.int32)
    for row in range(height):
        count = 0
        for col in range(width):
            own = labels[row, col]
            for other in (labels[max(row - 1, 0), col], labels[row, max(col - 1, 0)]):
                found[count, 0], found[count, 1] = own, other
                count += (own != other) & (min(own, other) >= 0)
        for pair in range(count):
            a, b = found[pair, 0], found[pair, 1]
            step = magnitude(load8(traits, a * LANES) - load8(traits, b * LANES))
            for own, other in ((a, b), (b, a)):
                store(sums, own * _PAIR, load8(sums, own * _PAIR) + load8(traits, other * LANES))
                store(sums, own * _PAIR + LANES, load8(sums, own * _PAIR + LANES) + step)
    return sums


@kernel
def quantise(spectra: np.ndarray, lane: int, cuts: np.ndarray) -> np.ndarray:
    """The number of cuts at or below each value. `cuts` is padded with infinity to a multiple of 16."""
    grey = np.empty((spectra.shape[0], spectra.shape[1]), np.uint8)
    for row in range(grey.shape[0]):
        for col in range(grey.shape[1]):
            below = fill16(0)
            for at in range(0, len(cuts), 16):
                below += where_above(load16(cuts, at), spectra[row, col, lane], 0, 1)
            grey[row, col] = total(below)
    return grey


@kernel
def cooccurrence(
    labels: np.ndarray, grey: np.ndarray, levels: int, sizes: np.ndarray
) -> np.ndarray:
    """GLCM and GLDV measures, (8, objects), from the pairs of 8-neighbours inside each object.

    In order: contrast, dissimilarity, homogeneity, ASM, entropy, correlation, GLDV ASM and GLDV entropy.
    """
    height, width = labels.shape
    # Each object gets room for four pairs a pixel and one more, so that pairs are appended without a branch.
    starts, room = np.empty(len(sizes), np.uint32), 0
    for each in range(len(sizes)):
        starts[each] = room
        room += 4 * int(sizes[each]) + 1
    ends, pairs = starts.copy(), np.empty(room, np.uint16)
    for row in range(height):
        above = np.uint32(max(row - 1, 0))
        for col in range(width):
            if labels[row, col] < 0:
                continue
            label, own = np.uint32(labels[row, col]), grey[row, col]
            before, after, end = (
                np.uint32(max(col - 1, 0)),
                np.uint32(min(col + 1, width - 1)),
                ends[label],
            )
            for near_row, near_col, exists in (
                (np.uint32(row), before, col > 0),
                (above, before, (row > 0) & (col > 0)),
                (above, np.uint32(col), row > 0),
                (above, after, (row > 0) & (col < width - 1)),
            ):
                other = grey[near_row, near_col]
                pairs[end] = min(own, other) << 6 | (max(own, other) - min(own, other))
                end = np.uint32(end + (exists & (labels[near_row, near_col] == label)))
            ends[label] = end
    counts = np.arange(8 * int(sizes.max()) + 1)
    x_log_x = counts * np.log(np.maximum(counts, 1))
    closeness = 1 / (1 + np.arange(levels) ** 2)
    cells, gaps = np.zeros(64 * levels, np.uint32), np.zeros(levels, np.uint32)
    measures = np.empty((_TEXTURE_MEASURES, len(sizes)), np.float32)
    for each in range(len(sizes)):
        _summarise(
            pairs[starts[each] : ends[each]], cells, gaps, x_log_x, closeness, measures, each
        )
    return measures


@inlined
def _summarise(
    pairs: np.ndarray,
    cells: np.ndarray,
    gaps: np.ndarray,
    x_log_x: np.ndarray,
    closeness: np.ndarray,
    measures: np.ndarray,
    label: int,
) -> None:
    """A pair is its lower level times 64 plus its difference. `cells` and `gaps` come in and go out as zeros."""
    n = len(pairs)
    if n == 0:  # a lone pixel counts as flat
        for measure, value in enumerate((0, 0, 1, 1, 0, 1, 1, 0)):
            measures[measure, label] = value
        return
    gap_sum = gap_squares = level_sum = level_squares = np.int64(0)
    homogeneity = 0.0
    for pair in pairs:
        low, gap = np.int64(pair >> 6), np.int64(pair & 63)
        cells[pair] += 1
        gaps[np.uint32(gap)] += 1
        gap_sum, gap_squares, homogeneity = (
            gap_sum + gap,
            gap_squares + gap * gap,
            homogeneity + closeness[pair & 63],
        )
        level_sum, level_squares = (
            level_sum + 2 * low + gap,
            level_squares + low * low + (low + gap) * (low + gap),
        )
    cell_squares = gldv_squares = np.int64(0)
    cell_logs = gldv_logs = 0.0
    for pair in pairs:
        # Counted in both orders, a pair fills two cells of the matrix, or one on the diagonal twice.
        diagonal = (pair & 63) == 0
        count, copies, gap_count = (
            np.int64(cells[pair]) << diagonal,
            2 - diagonal,
            np.int64(gaps[pair & 63]),
        )
        cells[pair] = gaps[pair & 63] = 0
        cell_squares, cell_logs = (
            cell_squares + copies * count * count,
            cell_logs + copies * x_log_x[np.uint32(count)],
        )
        gldv_squares, gldv_logs = (
            gldv_squares + gap_count * gap_count,
            gldv_logs + x_log_x[np.uint32(gap_count)],
        )
    spread, share = (
        2 * n * level_squares - level_sum * level_sum,
        1 / n,
    )  # spread is (2n)² times the variance
    measures[0, label], measures[1, label] = gap_squares * share, gap_sum * share
    measures[2, label], measures[3, label] = homogeneity * share, cell_squares * share * share / 4
    measures[4, label] = (x_log_x[2 * n] - cell_logs) * share / 2
    measures[5, label] = 1 - 2 * n * gap_squares / max(int(spread), 1)
    measures[6, label], measures[7, label] = (
        gldv_squares * share * share,
        (x_log_x[n] - gldv_logs) * share,
    )


@kernel
def gather_cells(spectra: np.ndarray, top: int, left: int, cells: np.ndarray) -> None:
    """Add each pixel to its 2 × 2 cell: its spectrum, then its steps to the next row and column.

    Lane WEIGHT_LANE of each half counts what was added. The first pixel lies `top`, `left` into the first cell.
    """
    height, width = spectra.shape[:2]
    unit = np.zeros(LANES, np.float32)
    unit[WEIGHT_LANE] = 1
    for row in range(height):
        for col in range(width):
            own, steps = load8(spectra, (row * width + col) * LANES), fill8(0)
            for near_row, near_col, exists in (
                (row + 1, col, row + 1 < height),
                (row, col + 1, col + 1 < width),
            ):
                if exists:
                    step = magnitude(
                        own - load8(spectra, (near_row * width + near_col) * LANES)
                    ) + load8(unit, 0)
                    steps += step * (
                        spectra[row, col, WEIGHT_LANE] * spectra[near_row, near_col, WEIGHT_LANE]
                    )
            at = (((row + top) >> 1) * cells.shape[1] + ((col + left) >> 1)) * _PAIR
            store(cells, at, load8(cells, at) + own)
            store(cells, at + LANES, load8(cells, at + LANES) + steps)


@kernel
def blur_cells(cells: np.ndarray) -> None:
    """Weights 1, 2, 1 along both axes, in place, with nothing beyond the edge."""
    height, width = cells.shape[:2]
    above = np.zeros((width, _PAIR), np.float32)
    for row in range(height):
        before, here = fill16(0), fill16(0)
        for col in range(width + 1):
            at, after = (row * width + col) * _PAIR, fill16(0)
            if col < width:
                after = load16(above, col * _PAIR) + load16(cells, at) * 2
                if row + 1 < height:
                    after += load16(cells, at + width * _PAIR)
                store(above, col * _PAIR, load16(cells, at))
            if col:
                store(cells, at - _PAIR, before + here * 2 + after)
            before, here = here, after


@kernel
def halve_cells(cells: np.ndarray) -> np.ndarray:
    height, width = cells.shape[0] // 2, cells.shape[1] // 2
    coarse = np.empty((height, width, _PAIR), np.float32)
    for row in range(height):
        for col in range(width):
            upper, lower = (
                (row * 4 * width + 2 * col) * _PAIR,
                ((row * 4 + 2) * width + 2 * col) * _PAIR,
            )
            above = load16(cells, upper) + load16(cells, upper + _PAIR)
            store(
                coarse,
                (row * width + col) * _PAIR,
                above + load16(cells, lower) + load16(cells, lower + _PAIR),
            )
    return coarse


@kernel
def sample_cells(
    cells: np.ndarray, side: int, centres: np.ndarray, top: int, left: int
) -> np.ndarray:
    """The weighted means of both halves of cells `side` pixels wide, interpolated at each centre."""
    means, (height, width) = np.empty((len(centres), _PAIR), np.float32), cells.shape[:2]
    for label in range(len(centres)):
        y, x = (
            (centres[label, 0] + top + 0.5) / side - 0.5,
            (centres[label, 1] + left + 0.5) / side - 0.5,
        )
        row, col = min(max(int(y), 0), height - 2), min(max(int(x), 0), width - 2)
        at = (row * width + col) * _PAIR
        below = at + width * _PAIR
        upper = load16(cells, at) * (col + 1 - x) + load16(cells, at + _PAIR) * (x - col)
        lower = load16(cells, below) * (col + 1 - x) + load16(cells, below + _PAIR) * (x - col)
        store(means, label * _PAIR, upper * (row + 1 - y) + lower * (y - row))
        for half in (0, LANES):
            start, weight = label * _PAIR + half, means[label, half + WEIGHT_LANE]
            store(means, start, load8(means, start) * (1 / weight if weight > 0 else 0.0))
    return means
