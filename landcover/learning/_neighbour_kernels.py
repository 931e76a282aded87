"""The inner loop of `neighbours.nearest_others`."""

import numpy as np

from landcover._numba.lanes import kernel

_RUN = 64  # candidates screened at once, by a loop that the compiler vectorises


@kernel
def keep_nearest(
    x: np.ndarray,
    bounds: np.ndarray,
    top: int,
    left: int,
    distances: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """Try the rows of `x` from `left` on as neighbours of the rows from `top` on.

    `bounds[i, j]` is a lower bound of the squared distance between rows `top + i` and `left + j`.
    `nearest` and their squared `distances`, both (rows, k), are updated and kept sorted.
    """
    last = nearest.shape[1] - 1
    for i in range(bounds.shape[0]):
        row = top + i
        for start in range(0, bounds.shape[1], _RUN):
            run = bounds[i, start : start + _RUN]
            limit = np.float32(distances[row, last])
            any_near = False
            for j in range(len(run)):
                any_near |= run[j] <= limit
            if not any_near:
                continue
            for j in range(len(run)):
                other = left + start + j
                if run[j] > distances[row, last] or other == row:
                    continue
                distance = 0.0
                for feature in range(x.shape[1]):
                    distance += (x[row, feature] - x[other, feature]) ** 2
                if distance >= distances[row, last]:
                    continue
                rank = last
                while rank and distances[row, rank - 1] > distance:
                    distances[row, rank] = distances[row, rank - 1]
                    nearest[row, rank] = nearest[row, rank - 1]
                    rank -= 1
                distances[row, rank] = distance
                nearest[row, rank] = other
