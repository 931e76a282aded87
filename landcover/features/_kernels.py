"""Numba kernels that sum over the pixels of objects.

`labels` is int32 (rows, cols). It numbers the objects from 0, and is -1 where there is none.
`spectra` is a block of a `Patch`: float32 (rows, cols, LANES).
"""

import numpy as np

from landcover._numba.lanes import (
    aligned,
    fill8,
    fill16,
    gather,
    inlined,
    kernel,
    load8,
    load16,
    magnitude,
    store,
    where_above,
)
from landcover.core.patch import LANES, WEIGHT_LANE

# The columns that `outline` returns. The last three are the second central moments.
_PERIMETER, _TOP, _LEFT, _BOTTOM, _RIGHT, _ROW_ROW, _COL_COL, _ROW_COL, _OUTLINE_SUMS = range(9)
_TEXTURE_MEASURES = 8
_PAIR = 2 * LANES  # a spectrum and its differences, side by side
_TINY = np.finfo(np.float32).tiny


@kernel
def by_column(table: np.ndarray) -> np.ndarray:
    """Copy an (objects, multiple of LANES) table so that the values of each column lie together."""
    count, width = table.shape
    padded_count = (count + 15) // 16 * 16
    columns = aligned((width, padded_count))
    starts = np.empty(16, np.int64)
    for first in range(0, count, 16):
        for lane in range(16):
            starts[lane] = min(first + lane, count - 1) * width
        for left in range(0, width, LANES):
            vectors = gather(table, starts, left)
            for column in range(LANES):
                store(columns, (left + column) * padded_count + first, vectors[column])
    return columns[:, :count].T


@kernel
def normalised_difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return (a − b) / (|a| + |b|), which stays within ±1 for negative reflectance. 0 / 0 is 0."""
    ratios = np.empty_like(a)
    for row in range(len(a)):
        ratios[row] = (a[row] - b[row]) / max(abs(a[row]) + abs(b[row]), _TINY)
    return ratios


@kernel
def average(labels: np.ndarray, spectra: np.ndarray, count: int) -> tuple:
    """Return the mean spectrum, the size in pixels and the centre (row, column) of each object."""
    means = np.zeros((count, LANES), np.float32)
    sizes = np.empty(count, np.float32)
    position_sums = np.zeros((count, 2), np.int64)
    centres = np.empty((2, count)).T  # NumPy is slow to work along rows of two
    height, width = labels.shape
    for row in range(height):
        for col in range(width):
            if labels[row, col] >= 0:
                label = np.uint32(labels[row, col])
                spectrum = load8(spectra, (row * width + col) * LANES)
                store(means, label * LANES, load8(means, label * LANES) + spectrum)
                position_sums[label, 0] += row
                position_sums[label, 1] += col
    for index in range(count):
        size = means[index, WEIGHT_LANE]
        sizes[index] = size
        store(means, index * LANES, load8(means, index * LANES) / size)
        centres[index, 0] = position_sums[index, 0] / np.float64(size)
        centres[index, 1] = position_sums[index, 1] / np.float64(size)
    return means, sizes, centres


@kernel
def scatter(labels: np.ndarray, spectra: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return the sums of squared deviations from each object's mean, as (objects, LANES).

    The mean is subtracted before squaring, so float32 is precise enough.
    """
    sums = np.zeros_like(means)
    flat_labels = labels.reshape(-1)
    for pixel in range(len(flat_labels)):
        if flat_labels[pixel] >= 0:
            start = flat_labels[pixel] * LANES
            deviation = load8(spectra, pixel * LANES) - load8(means, start)
            store(sums, start, load8(sums, start) + deviation * deviation)
    return sums


@kernel
def outline(labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return (objects, 8) in pixels: the perimeter, bounding box and second central moments."""
    sums = np.zeros((len(centres), _OUTLINE_SUMS), np.float32)
    sums[:, _TOP : _LEFT + 1] = np.inf
    for row in range(labels.shape[0]):
        for col in range(labels.shape[1]):
            if labels[row, col] < 0:
                continue
            label = np.uint32(labels[row, col])
            joins_above = (labels[row - 1, col] == label) * (row > 0)
            joins_left = (labels[row, col - 1] == label) * (col > 0)
            down = np.float32(row - centres[label, 0])
            across = np.float32(col - centres[label, 1])
            # A pixel has four sides. Each join hides one of them, and one of the neighbour's.
            sums[label, _PERIMETER] += np.float32(4 - 2 * (joins_above + joins_left))
            sums[label, _TOP] = min(sums[label, _TOP], np.float32(row))
            sums[label, _LEFT] = min(sums[label, _LEFT], np.float32(col))
            sums[label, _BOTTOM] = row + 1
            sums[label, _RIGHT] = max(sums[label, _RIGHT], np.float32(col + 1))
            sums[label, _ROW_ROW] += down * down
            sums[label, _COL_COL] += across * across
            sums[label, _ROW_COL] += down * across
    return sums


@kernel
def borders(labels: np.ndarray, attributes: np.ndarray) -> np.ndarray:
    """Sum along each object's border with other objects, giving (objects, 2 * LANES).

    The first half sums the neighbours' `attributes`, and the second their absolute differences
    from the object's. Lane WEIGHT_LANE of `attributes` is 1, so its sum is the border's length.
    """
    sums = np.zeros((len(attributes), _PAIR), np.float32)
    height, width = labels.shape
    pairs = np.empty((2 * width + 1, 2), np.int32)
    for row in range(height):
        count = 0
        for col in range(width):
            label = labels[row, col]
            for other in (labels[max(row - 1, 0), col], labels[row, max(col - 1, 0)]):
                # Every pair is written, but only a border is counted. That avoids a slow branch.
                pairs[count, 0] = label
                pairs[count, 1] = other
                count += (label != other) & (min(label, other) >= 0)
        for pair in range(count):
            a = pairs[pair, 0]
            b = pairs[pair, 1]
            difference = magnitude(load8(attributes, a * LANES) - load8(attributes, b * LANES))
            for label, other in ((a, b), (b, a)):
                start = label * _PAIR
                store(sums, start, load8(sums, start) + load8(attributes, other * LANES))
                store(sums, start + LANES, load8(sums, start + LANES) + difference)
    return sums


@kernel
def quantise(spectra: np.ndarray, lane: int, cuts: np.ndarray) -> np.ndarray:
    """Return the uint8 (rows, cols) grey levels of a band: the number of cuts up to each value."""
    height, width = spectra.shape[:2]
    grey = np.empty((height, width), np.uint8)
    values = np.zeros(width + 16, np.float32)  # of one row, which are then replaced by levels
    for row in range(height):
        for col in range(width):
            values[col] = spectra[row, col, lane]
        for col in range(0, width, 16):
            level = fill16(0)
            for cut in cuts:
                level += where_above(cut, load16(values, col), 0, 1)
            store(values, col, level)
        for col in range(width):
            grey[row, col] = values[col]
    return grey


@kernel
def cooccurrence(
    labels: np.ndarray, grey: np.ndarray, levels: int, sizes: np.ndarray
) -> np.ndarray:
    """Return GLCM and GLDV measures, (8, objects), from the pairs of 8-neighbours in each object.

    They are contrast, dissimilarity, homogeneity, ASM, entropy, correlation, GLDV ASM and GLDV
    entropy, in that order.
    """
    height, width = labels.shape
    # Each object gets room for four pairs a pixel and one spare. So every pair can be written and
    # only the real ones counted, which avoids a slow branch.
    starts = np.empty(len(sizes), np.uint32)
    room = 0
    for index in range(len(sizes)):
        starts[index] = room
        room += 4 * int(sizes[index]) + 1
    ends = starts.copy()
    pairs = np.empty(room, np.uint16)
    for row in range(height):
        above = np.uint32(max(row - 1, 0))
        for col in range(width):
            if labels[row, col] < 0:
                continue
            label = np.uint32(labels[row, col])
            level = grey[row, col]
            left = np.uint32(max(col - 1, 0))
            right = np.uint32(min(col + 1, width - 1))
            end = ends[label]
            for near_row, near_col, exists in (
                (np.uint32(row), left, col > 0),
                (above, left, (row > 0) & (col > 0)),
                (above, np.uint32(col), row > 0),
                (above, right, (row > 0) & (col < width - 1)),
            ):
                near_level = grey[near_row, near_col]
                lower = min(level, near_level)
                pairs[end] = lower << 6 | (max(level, near_level) - lower)
                end = np.uint32(end + (exists & (labels[near_row, near_col] == label)))
            ends[label] = end
    counts = np.arange(8 * int(sizes.max()) + 1)
    x_log_x = counts * np.log(np.maximum(counts, 1))
    closeness = 1 / (1 + np.arange(levels) ** 2)
    glcm = np.zeros(64 * levels, np.uint32)
    gldv = np.zeros(levels, np.uint32)
    measures = np.empty((_TEXTURE_MEASURES, len(sizes)), np.float32)
    for index in range(len(sizes)):
        object_pairs = pairs[starts[index] : ends[index]]
        _summarise(object_pairs, glcm, gldv, x_log_x, closeness, measures, index)
    return measures


@inlined
def _summarise(
    pairs: np.ndarray,
    glcm: np.ndarray,
    gldv: np.ndarray,
    x_log_x: np.ndarray,
    closeness: np.ndarray,
    measures: np.ndarray,
    label: int,
) -> None:
    """Write the texture measures of one object into `measures[:, label]`.

    A pair is coded as its lower grey level times 64, plus the difference of its two levels.
    `glcm` and `gldv` are scratch counts, which are all zero before and after the call.
    """
    n = len(pairs)
    if n == 0:  # a lone pixel counts as flat
        for measure, value in enumerate((0, 0, 1, 1, 0, 1, 1, 0)):
            measures[measure, label] = value
        return
    difference_sum = difference_squares = level_sum = level_squares = np.int64(0)
    homogeneity = 0.0
    for pair in pairs:
        low = np.int64(pair >> 6)
        difference = np.int64(pair & 63)
        glcm[pair] += 1
        gldv[np.uint32(difference)] += 1
        difference_sum += difference
        difference_squares += difference * difference
        homogeneity += closeness[pair & 63]
        level_sum = level_sum + 2 * low + difference
        level_squares = level_squares + low * low + (low + difference) * (low + difference)
    glcm_squares = gldv_squares = np.int64(0)
    glcm_logs = gldv_logs = 0.0
    for pair in pairs:
        # The matrix is symmetric: a pair counts in two cells, or twice in one on the diagonal.
        diagonal = (pair & 63) == 0
        count = np.int64(glcm[pair]) << diagonal
        cells = 2 - diagonal
        gldv_count = np.int64(gldv[pair & 63])
        # Once a count is cleared, later pairs of the same kind add nothing.
        glcm[pair] = 0
        gldv[pair & 63] = 0
        glcm_squares += cells * count * count
        glcm_logs += cells * x_log_x[np.uint32(count)]
        gldv_squares += gldv_count * gldv_count
        gldv_logs += x_log_x[np.uint32(gldv_count)]
    scaled_variance = 2 * n * level_squares - level_sum * level_sum  # (2n)² times the variance
    share = 1 / n
    measures[0, label] = difference_squares * share  # contrast
    measures[1, label] = difference_sum * share  # dissimilarity
    measures[2, label] = homogeneity * share
    measures[3, label] = glcm_squares * share * share / 4  # ASM
    measures[4, label] = (x_log_x[2 * n] - glcm_logs) * share / 2  # entropy
    # Correlation.
    measures[5, label] = 1 - 2 * n * difference_squares / max(int(scaled_variance), 1)
    measures[6, label] = gldv_squares * share * share  # GLDV ASM
    measures[7, label] = (x_log_x[n] - gldv_logs) * share  # GLDV entropy


@kernel
def gather_cells(spectra: np.ndarray, top: int, left: int, cells: np.ndarray) -> None:
    """Add each pixel to its 2 × 2 cell in `cells`, which is (rows, cols, 2 * LANES).

    A cell's first half sums the spectra. Its second half sums the absolute differences from the
    pixels below and to the right. Lane WEIGHT_LANE of each half counts what was added. The first
    pixel lies `top` rows and `left` columns from the corner of the first cell.
    """
    height, width = spectra.shape[:2]
    unit = np.zeros(LANES, np.float32)
    unit[WEIGHT_LANE] = 1
    for row in range(height):
        for col in range(width):
            spectrum = load8(spectra, (row * width + col) * LANES)
            differences = fill8(0)
            for near_row, near_col, exists in (
                (row + 1, col, row + 1 < height),
                (row, col + 1, col + 1 < width),
            ):
                if exists:
                    neighbour = load8(spectra, (near_row * width + near_col) * LANES)
                    difference = magnitude(spectrum - neighbour) + load8(unit, 0)
                    near_weight = spectra[near_row, near_col, WEIGHT_LANE]
                    differences += difference * (spectra[row, col, WEIGHT_LANE] * near_weight)
            at = (((row + top) >> 1) * cells.shape[1] + ((col + left) >> 1)) * _PAIR
            store(cells, at, load8(cells, at) + spectrum)
            store(cells, at + LANES, load8(cells, at + LANES) + differences)


@kernel
def blur_cells(cells: np.ndarray) -> None:
    """Blur in place with the weights 1, 2, 1 along both axes. Cells beyond the edge count as 0."""
    height, width = cells.shape[:2]
    above = aligned((width, _PAIR))
    above[:] = 0
    for row in range(height):
        # Three adjacent columns, each already blurred vertically.
        before = fill16(0)
        here = fill16(0)
        for col in range(width + 1):
            at = (row * width + col) * _PAIR
            after = fill16(0)
            if col < width:
                after = load16(above, col * _PAIR) + load16(cells, at) * 2
                if row + 1 < height:
                    after += load16(cells, at + width * _PAIR)
                store(above, col * _PAIR, load16(cells, at))
            if col:
                store(cells, at - _PAIR, before + here * 2 + after)
            before = here
            here = after


@kernel
def halve_cells(cells: np.ndarray) -> np.ndarray:
    """Return the next level of the pyramid, in which each cell is the sum of 2 × 2 cells."""
    height = cells.shape[0] // 2
    width = cells.shape[1] // 2
    coarse = aligned((height, width, _PAIR))
    for row in range(height):
        for col in range(width):
            upper = (row * 4 * width + 2 * col) * _PAIR
            lower = ((row * 4 + 2) * width + 2 * col) * _PAIR
            upper_sum = load16(cells, upper) + load16(cells, upper + _PAIR)
            block_sum = upper_sum + load16(cells, lower) + load16(cells, lower + _PAIR)
            store(coarse, (row * width + col) * _PAIR, block_sum)
    return coarse


@kernel
def sample_cells(
    cells: np.ndarray, side: int, centres: np.ndarray, top: int, left: int
) -> np.ndarray:
    """Interpolate cells of `side` pixels at each centre, giving (objects, 2 * LANES) means.

    The values of each column lie together.
    """
    count = len(centres)
    height, width = cells.shape[:2]
    padded_count = (count + 15) // 16 * 16
    means = aligned((_PAIR, padded_count))
    sums = aligned((16, _PAIR))
    starts = np.arange(16) * _PAIR
    per_pixel = 1 / side
    for first in range(0, count, 16):
        for lane in range(16):
            label = np.uint32(min(first + lane, count - 1))
            y = (centres[label, 0] + top + 0.5) * per_pixel - 0.5
            x = (centres[label, 1] + left + 0.5) * per_pixel - 0.5
            row = min(max(int(y), 0), height - 2)
            col = min(max(int(x), 0), width - 2)
            at = (row * width + col) * _PAIR
            below = at + width * _PAIR
            upper = load16(cells, at) * (col + 1 - x) + load16(cells, at + _PAIR) * (x - col)
            lower = load16(cells, below) * (col + 1 - x) + load16(cells, below + _PAIR) * (x - col)
            store(sums, lane * _PAIR, upper * (row + 1 - y) + lower * (y - row))
        for half in (0, LANES):
            columns = gather(sums, starts, half)
            factor = where_above(columns[WEIGHT_LANE], 0, 1 / columns[WEIGHT_LANE], 0)
            for column in range(LANES):
                store(means, (half + column) * padded_count + first, columns[column] * factor)
    return means[:, :count].T
