"""Baatz-Schäpe merging in rounds: every pair of regions that are each other's cheapest neighbour merges at once.

Regions are numbered in the order of their first pixels, and each border is one edge from the lower number to the
higher. Cropping keeps that order, and ties go by position on the ground, so a region's fate depends only on the
pixels near it.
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

# Columns of a region's row. The box is held as -top, -left, bottom, right, so that the box of a union is a maximum.
SIZE, PERIMETER, HETEROGENEITY, SALT, BOX, SPECTRA = 0, 1, 2, 3, 4, LANES
# From SPECTRA on, each block of bands has its means, then its scatter (summed squared deviations). WEIGHT_LANE of the
# means counts the pixels at which the block has data.
SCATTER, BLOCK = LANES, 2 * LANES
_BARRED = np.int64(2**63 - 1)
_INFINITY_BITS = 0x7F800000
_BATCH = 128


@inlined
def _row_width(blocks: tuple) -> int:
    """A tuple's length is part of its type, so each number of blocks is compiled with constant offsets."""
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
    """For 16 pairs of regions, given by where their rows start: what the union of each pair would be.

    Returns its heterogeneity, the cost of making it, the size of its smaller part and the longer side of its box.
    """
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
        means_a, means_b = gather(regions, first, at), gather(regions, second, at)
        scatter_a, scatter_b = (
            gather(regions, first, at + SCATTER),
            gather(regions, second, at + SCATTER),
        )
        seen, product = (
            means_a[WEIGHT_LANE] + means_b[WEIGHT_LANE],
            means_a[WEIGHT_LANE] * means_b[WEIGHT_LANE],
        )
        for band in range(BLOCK_BANDS):
            step = means_a[band] - means_b[band]
            colour += root((scatter_a[band] + scatter_b[band]) * seen + step * step * product)
    height, width = (
        greater(top_a, top_b) + greater(bottom_a, bottom_b),
        greater(left_a, left_b) + greater(right_a, right_b),
    )
    shape = (perimeter_a + perimeter_b - shared * 2) * (
        root(size) * weights[1] + size * weights[2] / ((height + width) * 2)
    )
    heterogeneity = colour * weights[0] + shape
    return (
        heterogeneity,
        heterogeneity - (heterogeneity_a + heterogeneity_b),
        lesser(size_a, size_b),
        greater(height, width),
    )


@inlined
def _absorb(
    blocks: tuple, regions: np.ndarray, a: int, b: int, shared: float, heterogeneity: float
) -> None:
    row_width = _row_width(blocks)
    for block in range(len(blocks)):
        at = SPECTRA + block * BLOCK
        own, other = a * row_width + at, b * row_width + at
        seen_a, seen_b = regions[a, at + WEIGHT_LANE], regions[b, at + WEIGHT_LANE]
        share, step = (
            seen_b / max(seen_a + seen_b, np.float32(1)),
            load8(regions, other) - load8(regions, own),
        )
        scatter = load8(regions, own + SCATTER) + load8(regions, other + SCATTER)
        store(regions, own + SCATTER, scatter + step * step * (seen_a * share))
        store(regions, own, load8(regions, own) + step * share)
        regions[a, at + WEIGHT_LANE] = seen_a + seen_b
    regions[a, PERIMETER] += regions[b, PERIMETER] - (shared + shared)
    regions[a, SIZE], regions[a, HETEROGENEITY] = regions[a, SIZE] + regions[b, SIZE], heterogeneity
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
    row_width, salts = _row_width(blocks), regions.view(np.uint32)
    count = edge_count = 0
    for row in range(height):
        for col in range(width):
            if not valid[row, col]:
                labels[row, col] = -1
                continue
            labels[row, col] = count
            for block in range(len(blocks)):
                at = count * row_width + SPECTRA + block * BLOCK
                store(
                    regions,
                    at,
                    load8(blocks[block], (row * width + col) * LANES) * load8(gains, block * LANES),
                )
                store(regions, at + SCATTER, fill8(0))
            regions[count, SIZE], regions[count, PERIMETER] = 1, 4
            regions[count, HETEROGENEITY] = 4 * weights[1] + weights[2]
            mixed = ((row + origin[0]) * 0x9E3779B1 + (col + origin[1]) * 0x85EBCA77) & 0xFFFFFFFF
            mixed = ((mixed ^ (mixed >> 15)) * 0x2C1B3C6D) & 0xFFFFFFFF
            salts[count, SALT] = (mixed ^ (mixed >> 12)) * 0x297A2D39 >> 7
            regions[count, BOX], regions[count, BOX + 1] = -row, -col
            regions[count, BOX + 2], regions[count, BOX + 3] = row + 1, col + 1
            if row and valid[row - 1, col]:
                edges[edge_count, 0], edges[edge_count, 1], edges[edge_count, 2] = (
                    labels[row - 1, col],
                    count,
                    1,
                )
                edge_count += 1
            if col and valid[row, col - 1]:
                edges[edge_count, 0], edges[edge_count, 1], edges[edge_count, 2] = (
                    count - 1,
                    count,
                    1,
                )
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
    into: np.ndarray,
) -> int:
    """One round of merging. `into` gets each region's new number; returns how many regions are left."""
    threshold, min_size, max_side = limits
    row_width, salts = _row_width(blocks), regions.view(np.uint32)
    for region in range(len(regions)):
        best[region], into[region] = _BARRED - 1, region
    # Edges go in batches small enough to stay in the first-level cache.
    first, second, numbers = (
        np.zeros(_BATCH, np.int64),
        np.zeros(_BATCH, np.int64),
        np.zeros(_BATCH, np.float32),
    )
    bits = numbers.view(np.int32)
    for start in range(0, len(edges), _BATCH):
        batch = edges[start : start + _BATCH]
        for edge in range(len(batch)):
            first[edge], second[edge] = batch[edge, 0] * row_width, batch[edge, 1] * row_width
            numbers[edge] = batch[edge, 2]
        for at in range(0, len(batch), 16):
            _, cost, smaller, side = _unite(
                blocks, regions, first[at:], second[at:], load16(numbers, at), weights
            )
            allowed = where_above(
                min_size, smaller, cost, where_above(threshold, cost, cost, np.inf)
            )
            store(numbers, at, where_above(side, max_side, np.inf, allowed))
        for edge in range(len(batch)):
            a, b, cost_bits = (
                np.uint32(batch[edge, 0]),
                np.uint32(batch[edge, 1]),
                np.int64(bits[edge]),
            )
            # One integer that sorts by cost and then by a hash of the two places on the ground.
            key = (cost_bits ^ ((cost_bits >> 31) & 0x7FFFFFFF)) << 32 | np.int64(
                salts[a, SALT] ^ salts[b, SALT]
            )
            key = _BARRED if cost_bits == _INFINITY_BITS else key
            keys[np.uint64(start + edge)], best[a], best[b] = (
                key,
                min(best[a], key),
                min(best[b], key),
            )
    # Gathering the mutual choices first keeps unpredictable branches out of the loops.
    pairs = 0
    for edge in range(len(edges)):
        key, keys[pairs] = keys[edge], edge
        pairs += (key == best[np.uint32(edges[edge, 0])]) & (key == best[np.uint32(edges[edge, 1])])
    for start in range(0, pairs, 16):
        chosen = keys[start : min(start + 16, pairs)]
        for lane, edge in enumerate(chosen):
            first[lane], second[lane] = edges[edge, 0] * row_width, edges[edge, 1] * row_width
            numbers[lane] = edges[edge, 2]
        store(numbers, 16, _unite(blocks, regions, first, second, load16(numbers, 0), weights)[0])
        for lane, edge in enumerate(chosen):
            a, b = np.uint32(edges[edge, 0]), np.uint32(edges[edge, 1])
            if (
                best[a] != _BARRED and best[b] != _BARRED
            ):  # or else two edges of one region had the very same key
                best[a], best[b], into[b] = _BARRED, _BARRED, a
                _absorb(blocks, regions, a, b, numbers[lane], numbers[16 + lane])
    count = 0
    for region in range(len(regions)):
        for part in range(0, row_width, LANES):
            store(regions, count * row_width + part, load8(regions, region * row_width + part))
        target = np.uint32(into[region])
        into[region] = count
        into[region] = into[target]
        count += target == region
    return count


@kernel
def rejoin_edges(
    edges: np.ndarray, into: np.ndarray, count: int, spare: np.ndarray, ends: np.ndarray
) -> int:
    """Renumber the edges, and join those that now lie between the same two regions. Returns how many are left."""
    ends[: count + 1] = 0
    kept = 0
    for edge in range(len(edges)):
        a, b = into[np.uint32(edges[edge, 0])], into[np.uint32(edges[edge, 1])]
        edges[kept, 0], edges[kept, 1], edges[kept, 2] = min(a, b), max(a, b), edges[edge, 2]
        ends[np.uint32(min(a, b) + 1)] += a != b
        kept += a != b
    for region in range(count):
        ends[region + 1] += ends[region]
    for edge in range(kept):
        a = np.uint32(edges[edge, 0])
        place = np.uint32(ends[a])
        spare[place, 0], spare[place, 1], spare[place, 2] = a, edges[edge, 1], edges[edge, 2]
        ends[a] += 1
    # The edges are now sorted by lower region, so one is a repeat if its higher region was seen in the same run.
    last_seen = ends
    last_seen[:count] = -1
    joined, run_start, run = 0, 0, -1
    for edge in range(kept):
        a, b = spare[edge, 0], np.uint32(spare[edge, 1])
        run_start, run = run_start if a == run else joined, a
        repeat = last_seen[b] >= run_start
        place = np.uint32(last_seen[b] if repeat else joined)
        edges[joined, 0], edges[joined, 1], edges[joined, 2] = a, b, 0
        edges[place, 2] += spare[edge, 2]
        last_seen[b] = place
        joined += not repeat
    return joined


@kernel
def label_connected(marks: np.ndarray, labels: np.ndarray) -> int:
    """Number the 4-connected patches of equal, non-negative marks in the order of their first pixels."""
    height, width = marks.shape
    marked, parent = marks.reshape(-1), labels.reshape(-1)
    for row in range(height):
        for col in range(width):
            pixel = row * width + col
            parent[pixel] = (
                parent[pixel - 1] if col and marked[pixel - 1] == marked[pixel] else pixel
            )
            if row and marked[pixel - width] == marked[pixel]:
                a, b = pixel, pixel - width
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
    """Write new ids over the free objects that touch the core. Returns their labels, in the order of their ids."""
    top, left, bottom, right = core
    id_of, claimed, count = (
        np.zeros(labels.max() + 2, np.uint32),
        np.empty(labels.max() + 1, np.int64),
        0,
    )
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
