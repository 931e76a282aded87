"""Numba kernels for Baatz-Schäpe region merging.

In each round, all pairs of regions that are each other's cheapest neighbour merge at once.

Regions are numbered in the order of their first pixels. Each border is one edge, from the lower
number to the higher. Cropping keeps that order, and ties are broken by map position. So what
happens to a region depends only on the pixels near it, and tiles agree where they overlap.
"""

import numpy as np

from landcover._numba.lanes import (
    Vector,
    fill8,
    fill16,
    gather,
    greater,
    inlined,
    kernel,
    lesser,
    load8,
    load16,
    root,
    store,
    where_above,
)
from landcover.core.patch import BLOCK_BANDS, LANES, WEIGHT_LANE

# The columns of a region's row. HASH is a hash of its first pixel's position, for breaking ties.
# BOX starts four columns, -top, -left, bottom and right, so that the box of a union is a maximum.
SIZE, PERIMETER, HETEROGENEITY, HASH, BOX = range(5)
SPECTRA = LANES
# From SPECTRA on, each block of bands has its means and then its scatter (summed squared
# deviations). WEIGHT_LANE of the means counts the pixels at which the block has data.
SCATTER = LANES
BLOCK = 2 * LANES
# The columns of an edge: its two regions, and the length of their border in pixels.
_LOWER, _HIGHER, _LENGTH = range(3)
_BARRED = np.int64(2**63 - 1)  # the key of a merge that is not allowed
_INFINITY_BITS = 0x7F800000  # of a float32
_BATCH = 128  # edges, few enough to stay in the first-level cache


@inlined
def _row_width(blocks: tuple) -> int:
    """Return the length of a region's row. It is a constant, since a tuple's length is one."""
    return SPECTRA + BLOCK * len(blocks)


@inlined
def _unite(
    blocks: tuple,
    regions: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    shared: Vector,
    weights: tuple,
) -> tuple:
    """Work out the unions of 16 pairs of regions, without merging them.

    `first` and `second` hold where the regions' rows start, and `shared` the lengths of their
    borders. Returns each union's heterogeneity, the cost of making it, the size of its smaller
    part and the longer side of its bounding box.
    """
    colour_weight, compactness_weight, smoothness_weight = weights
    size_a, perimeter_a, heterogeneity_a, _, top_a, left_a, bottom_a, right_a = gather(
        regions, first, SIZE
    )
    size_b, perimeter_b, heterogeneity_b, _, top_b, left_b, bottom_b, right_b = gather(
        regions, second, SIZE
    )
    size = size_a + size_b
    colour = fill16(0)  # the sum over bands of pixels × deviation
    for block in range(len(blocks)):
        at = SPECTRA + block * BLOCK
        means_a = gather(regions, first, at)
        means_b = gather(regions, second, at)
        scatter_a = gather(regions, first, at + SCATTER)
        scatter_b = gather(regions, second, at + SCATTER)
        pixels = means_a[WEIGHT_LANE] + means_b[WEIGHT_LANE]
        product = means_a[WEIGHT_LANE] * means_b[WEIGHT_LANE]
        for band in range(BLOCK_BANDS):
            step = means_a[band] - means_b[band]
            colour += root((scatter_a[band] + scatter_b[band]) * pixels + step * step * product)
    height = greater(top_a, top_b) + greater(bottom_a, bottom_b)
    width = greater(left_a, left_b) + greater(right_a, right_b)
    perimeter = perimeter_a + perimeter_b - shared * 2
    compactness = root(size) * compactness_weight
    smoothness = size * smoothness_weight / ((height + width) * 2)
    shape = perimeter * (compactness + smoothness)
    heterogeneity = colour * colour_weight + shape
    cost = heterogeneity - (heterogeneity_a + heterogeneity_b)
    return heterogeneity, cost, lesser(size_a, size_b), greater(height, width)


@inlined
def _absorb(
    blocks: tuple, regions: np.ndarray, a: int, b: int, shared: float, heterogeneity: float
) -> None:
    """Merge region `b` into region `a`. `shared` is the length of their border."""
    row_width = _row_width(blocks)
    for block in range(len(blocks)):
        at = SPECTRA + block * BLOCK
        start_a = a * row_width + at
        start_b = b * row_width + at
        pixels_a = regions[a, at + WEIGHT_LANE]
        pixels_b = regions[b, at + WEIGHT_LANE]
        share = pixels_b / max(pixels_a + pixels_b, np.float32(1))
        step = load8(regions, start_b) - load8(regions, start_a)
        scatter = load8(regions, start_a + SCATTER) + load8(regions, start_b + SCATTER)
        store(regions, start_a + SCATTER, scatter + step * step * (pixels_a * share))
        store(regions, start_a, load8(regions, start_a) + step * share)
        regions[a, at + WEIGHT_LANE] = pixels_a + pixels_b
    regions[a, PERIMETER] += regions[b, PERIMETER] - (shared + shared)
    regions[a, SIZE] += regions[b, SIZE]
    regions[a, HETEROGENEITY] = heterogeneity
    for side in range(BOX, SPECTRA):
        regions[a, side] = max(regions[a, side], regions[b, side])


@kernel
def seed_regions(
    blocks: tuple,
    valid: np.ndarray,
    gains: np.ndarray,
    origin: tuple,
    weights: tuple,
    labels: np.ndarray,
    regions: np.ndarray,
    edges: np.ndarray,
) -> tuple:
    """Make each valid pixel a region. Returns the numbers of regions and edges."""
    height, width = valid.shape
    _, compactness_weight, smoothness_weight = weights
    row_width = _row_width(blocks)
    hashes = regions.view(np.uint32)
    count = edge_count = 0
    for row in range(height):
        for col in range(width):
            if not valid[row, col]:
                labels[row, col] = -1
                continue
            labels[row, col] = count
            for block in range(len(blocks)):
                at = count * row_width + SPECTRA + block * BLOCK
                spectrum = load8(blocks[block], (row * width + col) * LANES)
                store(regions, at, spectrum * load8(gains, block * LANES))
                store(regions, at + SCATTER, fill8(0))
            regions[count, SIZE] = 1
            regions[count, PERIMETER] = 4
            regions[count, HETEROGENEITY] = 4 * compactness_weight + smoothness_weight
            mixed = ((row + origin[0]) * 0x9E3779B1 + (col + origin[1]) * 0x85EBCA77) & 0xFFFFFFFF
            mixed = ((mixed ^ (mixed >> 15)) * 0x2C1B3C6D) & 0xFFFFFFFF
            hashes[count, HASH] = (mixed ^ (mixed >> 12)) * 0x297A2D39 >> 7
            regions[count, BOX] = -row
            regions[count, BOX + 1] = -col
            regions[count, BOX + 2] = row + 1
            regions[count, BOX + 3] = col + 1
            if row and valid[row - 1, col]:
                edges[edge_count, _LOWER] = labels[row - 1, col]
                edges[edge_count, _HIGHER] = count
                edges[edge_count, _LENGTH] = 1
                edge_count += 1
            if col and valid[row, col - 1]:
                edges[edge_count, _LOWER] = count - 1
                edges[edge_count, _HIGHER] = count
                edges[edge_count, _LENGTH] = 1
                edge_count += 1
            count += 1
    return count, edge_count


@kernel
def merge_cheapest(
    blocks: tuple,
    regions: np.ndarray,
    edges: np.ndarray,
    weights: tuple,
    limits: tuple,
    keys: np.ndarray,
    best: np.ndarray,
    new_numbers: np.ndarray,
) -> int:
    """Do one round of merging, and return how many regions are left.

    `new_numbers` receives each region's new number. `keys` and `best` are scratch arrays.
    """
    threshold, min_size, max_side = limits
    row_width = _row_width(blocks)
    hashes = regions.view(np.uint32)
    for region in range(len(regions)):
        best[region] = _BARRED - 1
        new_numbers[region] = region

    # Give each edge a key that sorts by cost, and find the lowest key of each region.
    first = np.zeros(_BATCH, np.int64)
    second = np.zeros(_BATCH, np.int64)
    numbers = np.zeros(_BATCH, np.float32)  # border lengths, which are then replaced by costs
    bits = numbers.view(np.int32)
    for start in range(0, len(edges), _BATCH):
        batch = edges[start : start + _BATCH]
        for edge in range(len(batch)):
            first[edge] = batch[edge, _LOWER] * row_width
            second[edge] = batch[edge, _HIGHER] * row_width
            numbers[edge] = batch[edge, _LENGTH]
        for at in range(0, len(batch), 16):
            _, cost, smaller, side = _unite(
                blocks, regions, first[at:], second[at:], load16(numbers, at), weights
            )
            # A merge that is not allowed costs infinity.
            cost_if_cheap = where_above(threshold, cost, cost, np.inf)
            cost_if_allowed = where_above(min_size, smaller, cost, cost_if_cheap)
            store(numbers, at, where_above(side, max_side, np.inf, cost_if_allowed))
        for edge in range(len(batch)):
            a = np.uint32(batch[edge, _LOWER])
            b = np.uint32(batch[edge, _HIGHER])
            cost_bits = np.int64(bits[edge])
            # With the bits of negative costs flipped, the integers sort as the floats do.
            sortable_cost = cost_bits ^ ((cost_bits >> 31) & 0x7FFFFFFF)
            key = sortable_cost << 32 | np.int64(hashes[a, HASH] ^ hashes[b, HASH])
            if cost_bits == _INFINITY_BITS:
                key = _BARRED
            keys[np.uint64(start + edge)] = key
            best[a] = min(best[a], key)
            best[b] = min(best[b], key)

    # List, at the start of `keys`, the edges that are the best of both their regions. Listing them
    # first keeps unpredictable branches out of the loops.
    pairs = 0
    for edge in range(len(edges)):
        key = keys[edge]
        keys[pairs] = edge
        best_of_lower = key == best[np.uint32(edges[edge, _LOWER])]
        best_of_higher = key == best[np.uint32(edges[edge, _HIGHER])]
        pairs += best_of_lower & best_of_higher

    # Merge those pairs, 16 at a time.
    for start in range(0, pairs, 16):
        chosen = keys[start : min(start + 16, pairs)]
        for lane, edge in enumerate(chosen):
            first[lane] = edges[edge, _LOWER] * row_width
            second[lane] = edges[edge, _HIGHER] * row_width
            numbers[lane] = edges[edge, _LENGTH]
        heterogeneity, _, _, _ = _unite(blocks, regions, first, second, load16(numbers, 0), weights)
        store(numbers, 16, heterogeneity)
        for lane, edge in enumerate(chosen):
            a = np.uint32(edges[edge, _LOWER])
            b = np.uint32(edges[edge, _HIGHER])
            # Two edges of a region may have the same key, but it merges only once in a round.
            if best[a] != _BARRED and best[b] != _BARRED:
                best[a] = _BARRED
                best[b] = _BARRED
                new_numbers[b] = a
                _absorb(blocks, regions, a, b, numbers[lane], numbers[16 + lane])

    # Move the remaining regions to the front, and renumber.
    count = 0
    for region in range(len(regions)):
        for part in range(0, row_width, LANES):
            store(regions, count * row_width + part, load8(regions, region * row_width + part))
        # The target is the region itself, or else the earlier region that absorbed it.
        target = np.uint32(new_numbers[region])
        new_numbers[region] = count
        new_numbers[region] = new_numbers[target]
        count += target == region
    return count


@kernel
def rejoin_edges(
    edges: np.ndarray, new_numbers: np.ndarray, count: int, spare: np.ndarray, ends: np.ndarray
) -> int:
    """Renumber the edges and join those between the same two regions. Returns how many are left.

    `count` is the number of regions. `spare` and `ends` are scratch arrays.
    """
    # Renumber, and drop the edges that now lie inside a region.
    ends[: count + 1] = 0
    kept = 0
    for edge in range(len(edges)):
        a = new_numbers[np.uint32(edges[edge, _LOWER])]
        b = new_numbers[np.uint32(edges[edge, _HIGHER])]
        length = edges[edge, _LENGTH]
        edges[kept, _LOWER] = min(a, b)
        edges[kept, _HIGHER] = max(a, b)
        edges[kept, _LENGTH] = length
        ends[np.uint32(min(a, b) + 1)] += a != b
        kept += a != b

    # Sort the edges into `spare` by their lower region, with a counting sort.
    for region in range(count):
        ends[region + 1] += ends[region]
    for edge in range(kept):
        a = np.uint32(edges[edge, _LOWER])
        position = np.uint32(ends[a])
        spare[position, _LOWER] = a
        spare[position, _HIGHER] = edges[edge, _HIGHER]
        spare[position, _LENGTH] = edges[edge, _LENGTH]
        ends[a] += 1

    # In a run of edges with one lower region, an edge is a repeat if its higher region was seen.
    last_seen = ends
    last_seen[:count] = -1
    joined = 0
    run_start = 0
    run_region = -1
    for edge in range(kept):
        a = spare[edge, _LOWER]
        b = np.uint32(spare[edge, _HIGHER])
        run_start = run_start if a == run_region else joined
        run_region = a
        repeat = last_seen[b] >= run_start
        position = np.uint32(last_seen[b] if repeat else joined)
        edges[joined, _LOWER] = a
        edges[joined, _HIGHER] = b
        edges[joined, _LENGTH] = 0
        edges[position, _LENGTH] += spare[edge, _LENGTH]
        last_seen[b] = position
        joined += not repeat
    return joined


@kernel
def label_connected(marks: np.ndarray, labels: np.ndarray) -> int:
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


@kernel
def claim_objects(
    labels: np.ndarray, free: np.ndarray, core: tuple, last_id: int, ids: np.ndarray
) -> np.ndarray:
    """Give new ids to the `free` objects that touch the `core` window, and write them into `ids`.

    The ids follow `last_id`. Returns the labels of these objects, in the order of their ids.
    """
    top, left, bottom, right = core
    id_of = np.zeros(labels.max() + 2, np.uint32)
    claimed = np.empty(labels.max() + 1, np.int64)
    count = 0
    for row in range(top, bottom):
        for col in range(left, right):
            label = labels[row, col]
            if label >= 0 and free[row, col] and not id_of[label]:
                claimed[count] = label
                count += 1
                id_of[label] = last_id + count
    for row in range(top, labels.shape[0]):
        for col in range(labels.shape[1]):
            ids[row, col] += id_of[labels[row, col]]  # -1 reads the spare last entry, which stays 0
    return claimed[:count]
