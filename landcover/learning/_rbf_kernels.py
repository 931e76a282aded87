"""Numba kernels that lay out rows for an SVM, and compute the RBF kernel between them in float32.

Rows are sorted by class, and each class is padded to whole chunks of 16 rows. They are held in
two layouts: `points` is (rows, width), and `chunks` is (rows / 16, width, 16). Features are scaled
so that the RBF kernel is 2 to the power of (a·b + bias of a + bias of b). A row's bias is minus
half its squared length, and is the last of the `width` columns.
"""

import numpy as np

from landcover._numba.lanes import (
    Vector,
    aligned,
    exp2,
    fill16,
    inlined,
    kernel,
    lesser,
    load16,
    load_wide,
    store,
)

FAR = np.float32(1e30)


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
                chunks[chunk, width - 1, lane] = -FAR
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
def one_row(points: np.ndarray, row: int, chunks: np.ndarray, two: tuple, others: tuple) -> tuple:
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
def four_rows(points: np.ndarray, rows: tuple, chunks: np.ndarray, two: tuple) -> tuple:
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
