"""Finding the connected areas of an image."""

from __future__ import annotations

import numpy as np

from landcover._numba.lanes import kernel


def connected(marks: np.ndarray) -> np.ndarray:
    """Label the 4-connected areas of equal marks from 0, in raster order. Negative marks give -1.

    >>> connected(np.array([[7, 7, -1], [3, -1, 7]])).tolist()
    [[0, 0, -1], [1, -1, 2]]
    """
    labels = np.empty(marks.shape, np.int32)
    _label_connected(np.ascontiguousarray(marks, np.int32), labels)
    return labels


@kernel
def _label_connected(marks: np.ndarray, labels: np.ndarray) -> int:
    """Label the 4-connected areas of equal, non-negative marks. Returns how many there are.

    The method is union-find, and the root of an area is its first pixel.
    """
    height, width = marks.shape
    marked = marks.reshape(-1)
    parent = labels.reshape(-1)
    for row in range(height):
        for col in range(width):
            pixel = row * width + col
            if col and marked[pixel - 1] == marked[pixel]:
                parent[pixel] = parent[pixel - 1]
            else:
                parent[pixel] = pixel
            if row and marked[pixel - width] == marked[pixel]:
                a = pixel
                b = pixel - width
                while parent[a] != a:
                    a = parent[a]
                while parent[b] != b:
                    b = parent[b]
                parent[max(a, b)] = parent[pixel] = min(a, b)
    count = 0
    for pixel in range(height * width):
        if marked[pixel] < 0:
            parent[pixel] = -1
        elif parent[pixel] == pixel:
            parent[pixel] = count
            count += 1
        else:
            parent[pixel] = parent[parent[pixel]]
    return count
