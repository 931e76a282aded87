"""The compiled loops that fill one date's stripes before a composite is made.

They check no bounds, so only compositor.py calls them. `cube` and `grades` are as in _kernels.py.
"""

from __future__ import annotations

import numpy as np

from landcover._numba.lanes import inlined, kernel
from landcover.core.stripes import WIDEST_GAP
from landcover.series.compositing._kernels import CLEAR, DOUBTFUL, FILLED

# The steps in rows and columns along which a gap's neighbours are sought, the most useful first.
_DIRECTIONS = ((-1, 0), (1, 0), (-1, -1), (1, 1), (-1, 1), (1, -1), (0, -1), (0, 1))
_DEPTH_STEP = 2  # pixels between the two neighbours in one direction
_MOST_NEIGHBOURS = 12
_NO_DATE = -1


@kernel
def fill_stripes(
    cube: np.ndarray, grades: np.ndarray, date: int, gaps: np.ndarray, references: np.ndarray
) -> None:
    """Fill the `gaps` of one date, which are bool (rows, cols), and grade them FILLED.

    A gap takes the values of the pixels around it that are most like it on another date. It stays
    empty if no date saw it. `references` lists the other dates, the nearest in time first. Only
    CLEAR views are read, so several dates can be filled at once.
    """
    height, width = gaps.shape
    neighbours = np.empty(_MOST_NEIGHBOURS, np.intp)
    distances = np.empty(len(neighbours), np.float32)
    sums = np.empty(cube.shape[1], np.float32)
    for row in range(height):
        for col in range(width):
            if not gaps[row, col]:
                continue
            pixel = row * width + col
            is_seen = False
            reference = _NO_DATE
            for other in references:
                is_seen |= grades[other, pixel] == DOUBTFUL
                if grades[other, pixel] == CLEAR:
                    is_seen = True
                    reference = other
                    break
            if not is_seen:
                continue
            count = _find_neighbours(grades[date], height, width, row, col, neighbours, distances)
            if count == 0:
                continue
            total = _add_neighbours(
                cube, grades, date, reference, pixel, neighbours, distances, count, sums
            )
            for band in range(len(sums)):
                cube[date, band, pixel] = sums[band] / total
            grades[date, pixel] = FILLED


@inlined
def _find_neighbours(
    grades: np.ndarray,
    height: int,
    width: int,
    row: int,
    col: int,
    neighbours: np.ndarray,
    distances: np.ndarray,
) -> int:
    """List clear pixels around a gap, with their distances, and return their number."""
    count = 0
    for down, across in _DIRECTIONS:
        most = min(count + 2, len(neighbours))
        reach = 1
        while count < most and reach <= WIDEST_GAP:
            neighbour_row = row + down * reach
            neighbour_col = col + across * reach
            if not (0 <= neighbour_row < height and 0 <= neighbour_col < width):
                break
            neighbour = neighbour_row * width + neighbour_col
            if grades[neighbour] != CLEAR:
                reach += 1
                continue
            neighbours[count] = neighbour
            distances[count] = reach * (abs(down) + abs(across))
            count += 1
            reach += _DEPTH_STEP
    return count


@inlined
def _add_neighbours(
    cube: np.ndarray,
    grades: np.ndarray,
    date: int,
    reference: int,
    pixel: int,
    neighbours: np.ndarray,
    distances: np.ndarray,
    count: int,
    sums: np.ndarray,
) -> float:
    """Sum the neighbours' weighted predictions of each band, and return the total weight."""
    bands = len(sums)
    size = 0.0
    for band in range(bands):
        sums[band] = 0
        if reference != _NO_DATE:
            size += abs(cube[reference, band, pixel])
    total = 0.0
    for index in range(count):
        neighbour = neighbours[index]
        if reference == _NO_DATE or grades[reference, neighbour] != CLEAR:
            # It is not known to be alike, so it counts only where no other neighbour is.
            weight = 1 / distances[index]
            total += weight
            for band in range(bands):
                sums[band] += weight * cube[date, band, neighbour]
            continue
        difference = 0.0
        for band in range(bands):
            difference += abs(cube[reference, band, pixel] - cube[reference, band, neighbour])
        unlikeness = 0.02 + difference / (size + 1e-6)
        weight = 1 / (unlikeness * unlikeness * distances[index])
        total += weight
        for band in range(bands):
            value = cube[date, band, neighbour]
            reference_value = cube[reference, band, neighbour]
            detail = cube[reference, band, pixel] - reference_value
            if reference_value > max(value, 0):  # darker ground, as under a flood, has less detail
                detail *= max(value, 0) / reference_value
            sums[band] += weight * (value + detail)
    return total
