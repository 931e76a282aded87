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
    """Offer the rows from `left` on as neighbours of the rows from `top` on, whose lists are kept sorted.

    `bounds[i, j]` is at most the squared distance between the rows `top + i` and `left + j` of `x`.
    """
    last = nearest.shape[1] - 1
    for i in range(bounds.shape[0]):
        row = top + i
        for start in range(0, bounds.shape[1], _RUN):
            run = bounds[i, start : start + _RUN]
            limit = np.float32(distances[row, last])
            hopeful = False
            for j in range(len(run)):
                hopeful |= run[j] <= limit
            if not hopeful:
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
                place = last
                while place and distances[row, place - 1] > distance:
                    distances[row, place], nearest[row, place] = (
                        distances[row, place - 1],
                        nearest[row, place - 1],
                    )
                    place -= 1
                distances[row, place], nearest[row, place] = distance, other
