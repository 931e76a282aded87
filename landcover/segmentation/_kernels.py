"""Numba kernels for Baatz-Schäpe region merging.

In each round, all pairs of regions that are each other's cheapest neighbour merge at once.

A region has the number of its first pixel. Each border is one edge, from the lower number to the
higher. Only the edges of regions that have just merged are joined and priced again.

Cropping keeps the order of the numbers, and ties are broken by map position. So what happens to a
region depends only on the pixels near it, and tiles agree where they overlap.
"""

from typing import Any

import numpy as np

from landcover._numba.lanes import (
    Vector,
    aligned,
    fill8,
    fill16,
    gather,
    greater,
    inlined,
    kernel,
    lesser,
    load8,
    load16,
    prefetch,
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
EDGE = np.dtype(
    [
        ("lower", np.uint32),
        ("higher", np.uint32),
        ("key", np.int64),  # sorts by the cost of merging the two
        ("length", np.int32),  # of their border, in pixels; 0 once it has joined another edge
        ("heterogeneity", np.float32),  # of their union
    ],
    align=True,
)
_SLOTS_PER_EDGE = 4  # in the hash table of `join_edges`
_SPREAD = 1024  # slots over which the edges of one region are spread
_BARRED = np.int64(2**63 - 1)  # the key of a merge that is not allowed
_INFINITY_BITS = 0x7F800000  # of a float32
_AHEAD = 32  # edges, whose regions are fetched from memory before they are needed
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
def _absorb(blocks: tuple, regions: np.ndarray, edge: Any) -> None:
    """Merge the higher region of an edge into the lower one."""
    row_width = _row_width(blocks)
    a = edge.lower
    b = edge.higher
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
    regions[a, PERIMETER] += regions[b, PERIMETER] - np.float32(2 * edge.length)
    regions[a, SIZE] += regions[b, SIZE]
    regions[a, HETEROGENEITY] = edge.heterogeneity
    for side in range(BOX, SPECTRA):
        regions[a, side] = max(regions[a, side], regions[b, side])


@inlined
def _prefetch_row(blocks: tuple, regions: np.ndarray, region: int) -> None:
    row_width = _row_width(blocks)
    for part in range(0, row_width, 16):
        prefetch(regions, region * row_width + part)


@inlined
def _set_edge(edge: Any, lower: int, higher: int) -> None:
    edge.lower = lower
    edge.higher = higher
    edge.length = 1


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
) -> int:
    """Make each valid pixel a region, and write its number in `labels`. Count the edges."""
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
                _set_edge(edges[edge_count], labels[row - 1, col], count)
                edge_count += 1
            if col and valid[row, col - 1]:
                _set_edge(edges[edge_count], count - 1, count)
                edge_count += 1
            count += 1
    return edge_count


@kernel
def price_edges(
    blocks: tuple,
    regions: np.ndarray,
    edges: np.ndarray,
    listed: np.ndarray,
    weights: tuple,
    limits: tuple,
) -> None:
    """Give each `listed` edge its key and the heterogeneity of its union."""
    threshold, min_size, max_side = limits
    row_width = _row_width(blocks)
    hashes = regions.reshape(-1).view(np.uint32)
    first = np.zeros(_BATCH, np.int64)
    second = np.zeros(_BATCH, np.int64)
    lengths = np.zeros(_BATCH, np.float32)
    unions = aligned((_BATCH,))
    costs = aligned((_BATCH,))
    bits = costs.view(np.int32)
    for start in range(0, len(listed), _BATCH):
        batch = listed[start : start + _BATCH]
        for at in range(len(batch)):
            edge = edges[batch[at]]
            first[at] = edge.lower * row_width
            second[at] = edge.higher * row_width
            lengths[at] = edge.length
        for at in range(0, len(batch), 16):
            for index in listed[start + at + _AHEAD : start + at + _AHEAD + 16]:
                _prefetch_row(blocks, regions, edges[index].lower)
                _prefetch_row(blocks, regions, edges[index].higher)
            heterogeneity, cost, smaller, side = _unite(
                blocks, regions, first[at:], second[at:], load16(lengths, at), weights
            )
            store(unions, at, heterogeneity)
            # A merge that is not allowed costs infinity.
            cost_if_cheap = where_above(threshold, cost, cost, np.inf)
            cost_if_allowed = where_above(min_size, smaller, cost, cost_if_cheap)
            store(costs, at, where_above(side, max_side, np.inf, cost_if_allowed))
        for at in range(len(batch)):
            cost_bits = np.int64(bits[at])
            # With the bits of negative costs flipped, the integers sort as the floats do.
            sortable_cost = cost_bits ^ ((cost_bits >> 31) & 0x7FFFFFFF)
            tie = hashes[np.uint64(first[at] + HASH)] ^ hashes[np.uint64(second[at] + HASH)]
            edge = edges[batch[at]]
            edge.key = _BARRED if cost_bits == _INFINITY_BITS else sortable_cost << 32 | tie
            edge.heterogeneity = unions[at]


@kernel
def list_pairs(edges: np.ndarray, best: np.ndarray, listed: np.ndarray) -> int:
    """List the edges that are the cheapest of both their regions. Return how many there are.

    `best` is scratch. Listing them first keeps unpredictable branches out of the loops.
    """
    best[:] = _BARRED - 1
    for index in range(len(edges)):
        edge = edges[index]
        key = edge.key
        lower = edge.lower
        higher = edge.higher
        best[lower] = min(best[lower], key)
        best[higher] = min(best[higher], key)
    count = np.uint64(0)
    for index in range(len(edges)):
        edge = edges[index]
        is_mutual = (edge.key == best[edge.lower]) & (edge.key == best[edge.higher])
        listed[count] = index
        count += np.uint64(is_mutual)
    return int(np.int64(count))


@kernel
def merge_pairs(
    blocks: tuple,
    regions: np.ndarray,
    edges: np.ndarray,
    listed: np.ndarray,
    parents: np.ndarray,
    merged: np.ndarray,
) -> None:
    """Merge the regions of each `listed` edge, and mark both in `merged`.

    The lower region becomes the parent of the higher.
    """
    merged[:] = False
    for at in range(len(listed)):
        coming = edges[listed[min(at + _AHEAD, len(listed) - 1)]]
        _prefetch_row(blocks, regions, coming.lower)
        _prefetch_row(blocks, regions, coming.higher)
        edge = edges[listed[at]]
        # Two edges of a region may have the same key, but it merges only once in a round.
        if not (merged[edge.lower] | merged[edge.higher]):
            merged[edge.lower] = True
            merged[edge.higher] = True
            parents[edge.higher] = edge.lower
            _absorb(blocks, regions, edge)


@kernel
def redirect_edges(
    edges: np.ndarray, parents: np.ndarray, merged: np.ndarray, listed: np.ndarray
) -> tuple:
    """Lead each edge to its regions' parents, and drop those that are then no border.

    The edges of `merged` regions are listed. Returns how many are kept, and how many are listed.
    """
    kept = np.uint64(0)
    count = np.uint64(0)
    for index in range(len(edges)):
        edge = edges[index]
        a = parents[edge.lower]
        b = parents[edge.higher]
        has_changed = merged[edge.lower] | merged[edge.higher]
        is_border = (a != b) & (edge.length > 0)
        edges[kept] = edge
        edges[kept].lower = min(a, b)
        edges[kept].higher = max(a, b)
        listed[count] = kept
        count += np.uint64(has_changed & is_border)
        kept += np.uint64(is_border)
    return np.int64(kept), np.int64(count)


@kernel
def join_edges(edges: np.ndarray, listed: np.ndarray, region_count: int) -> int:
    """Join the `listed` edges between the same two regions. Return how many stay listed.

    Each step is a loop of its own. In one loop, a store whose place is not yet known would hold up
    the loads after it.
    """
    # Hash the edges, so that those which lie near each other stay near in the table.
    size = _SLOTS_PER_EDGE * len(listed)
    slots_per_region = (size << 24) // region_count
    slots = np.empty(len(listed), np.uint32)
    for at in range(len(listed)):
        edge = edges[listed[at]]
        spread = (edge.higher * 0x9E3779B1 >> 22) % _SPREAD
        slots[at] = (edge.lower * slots_per_region >> 24) + spread

    # Chain each edge to the last one before it in the same slot.
    table = np.full(size + _SPREAD, -1, np.int32)
    previous = np.empty(len(listed), np.int32)
    for at in range(len(listed)):
        previous[at] = table[slots[at]]
        table[slots[at]] = at
    chained = slots  # whose memory is reused
    count = np.uint64(0)
    for at in range(len(listed)):
        chained[count] = at
        count += np.uint64(previous[at] >= 0)

    # Give each edge's length to the first of its chain that has the same regions.
    stays = np.ones(len(listed), np.bool_)
    for at in chained[:count]:
        edge = edges[listed[at]]
        first = at
        earlier = previous[at]
        while earlier >= 0:
            other = edges[listed[np.uint32(earlier)]]
            is_alike = (other.lower == edge.lower) & (other.higher == edge.higher)
            first = np.uint32(earlier) if is_alike else first
            earlier = previous[np.uint32(earlier)]
        length = edge.length
        edge.length = 0
        edge.key = _BARRED
        edges[listed[first]].length += length
        stays[at] = first == at

    count = np.uint64(0)
    for at in range(len(listed)):
        listed[count] = listed[at]
        count += np.uint64(stays[at])
    return int(np.int64(count))


@kernel
def number_objects(parents: np.ndarray, labels: np.ndarray) -> None:
    """Replace the pixels' numbers in `labels` by those of their objects, counted from 0."""
    count = 0
    for region in range(len(parents)):
        parent = parents[region]  # the region itself, or else an earlier one
        parents[region] = count
        parents[region] = parents[parent]
        count += parent == region
    flat_labels = labels.reshape(-1)
    for pixel in range(len(flat_labels)):
        if flat_labels[pixel] >= 0:
            flat_labels[pixel] = parents[np.uint32(flat_labels[pixel])]
