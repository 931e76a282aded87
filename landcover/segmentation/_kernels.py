"""Baatz-Schäpe merging in rounds: every pair of regions that are each other's cheapest neighbour merges at once.

Regions are numbered in the order of their first pixels, and each border is one edge from the lower number to the
higher. Cropping keeps that order, and ties go by position on the ground, so a region's fate depends only on the
pixels near it.
"""

import numpy as np

from landcover.lanes import fill8, inlined, kernel, load8, root, store, total

# Columns of a region's row. MEAN and SCATTER (summed squared deviations) are 8 bands wide. The box is held as
# -top, -left, bottom, right, so that the box of a union is a maximum.
MEAN, SCATTER, SIZE, PERIMETER, HETEROGENEITY, SALT, BOX, ROW = 0, 8, 16, 17, 18, 19, 20, 24
_BARRED = np.int64(2**63 - 1)
_ONE, _TWO = np.float32(1), np.float32(2)


@inlined
def _union(regions: np.ndarray, a: int, b: int, shared: float, weights: tuple) -> tuple:
    """The scatter, size, perimeter, longer side and heterogeneity that two regions would have together."""
    size_a, size_b = regions[a, SIZE], regions[b, SIZE]
    size = size_a + size_b
    step = load8(regions, a * ROW) - load8(regions, b * ROW)
    scatter = load8(regions, a * ROW + SCATTER) + load8(regions, b * ROW + SCATTER)
    scatter += step * step * (size_a * size_b / size)
    perimeter = regions[a, PERIMETER] + regions[b, PERIMETER] - _TWO * shared
    height = max(regions[a, BOX], regions[b, BOX]) + max(regions[a, BOX + 2], regions[b, BOX + 2])
    width = max(regions[a, BOX + 1], regions[b, BOX + 1]) + max(regions[a, BOX + 3], regions[b, BOX + 3])
    colour, compactness, smoothness = weights
    heterogeneity = colour * total(root(scatter * size)) + perimeter * (
        compactness * np.sqrt(size) + smoothness * size / (_TWO * (height + width))
    )
    return scatter, size, perimeter, max(height, width), heterogeneity


@kernel
def seed_regions(
    spectra: np.ndarray,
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
    gain, salts = load8(gains, 0), regions.view(np.uint32)
    count = edge_count = 0
    for row in range(height):
        for col in range(width):
            if not valid[row, col]:
                labels[row, col] = -1
                continue
            labels[row, col] = count
            store(regions, count * ROW, load8(spectra, (row * width + col) * 8) * gain)
            store(regions, count * ROW + SCATTER, fill8(0))
            regions[count, SIZE], regions[count, PERIMETER] = 1, 4
            regions[count, HETEROGENEITY] = 4 * weights[1] + weights[2]
            mixed = ((row + origin[0]) * 0x9E3779B1 + (col + origin[1]) * 0x85EBCA77) & 0xFFFFFFFF
            mixed = ((mixed ^ (mixed >> 15)) * 0x2C1B3C6D) & 0xFFFFFFFF
            salts[count, SALT] = (mixed ^ (mixed >> 12)) * 0x297A2D39 >> 7
            regions[count, BOX], regions[count, BOX + 1] = -row, -col
            regions[count, BOX + 2], regions[count, BOX + 3] = row + 1, col + 1
            if row and valid[row - 1, col]:
                edges[edge_count, 0], edges[edge_count, 1], edges[edge_count, 2] = labels[row - 1, col], count, 1
                edge_count += 1
            if col and valid[row, col - 1]:
                edges[edge_count, 0], edges[edge_count, 1], edges[edge_count, 2] = count - 1, count, 1
                edge_count += 1
            count += 1
    return count, edge_count


@kernel
def merge_cheapest(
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
    salts = regions.view(np.uint32)
    for region in range(len(regions)):
        best[region], into[region] = _BARRED - 1, region
    for edge in range(len(edges)):
        a, b = np.uint32(edges[edge, 0]), np.uint32(edges[edge, 1])
        _, _, _, side, heterogeneity = _union(regions, a, b, np.float32(edges[edge, 2]), weights)
        cost = heterogeneity - (regions[a, HETEROGENEITY] + regions[b, HETEROGENEITY])
        allowed = ((cost < threshold) | (min(regions[a, SIZE], regions[b, SIZE]) < min_size)) & (side <= max_side)
        # One integer that sorts by cost and then by a hash of the two places on the ground.
        bits = np.int64(np.float32(cost).view(np.int32))
        key = (bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32 | np.int64(salts[a, SALT] ^ salts[b, SALT])
        key = key if allowed else _BARRED
        keys[edge], best[a], best[b] = key, min(best[a], key), min(best[b], key)
    # Gathering the mutual choices first keeps unpredictable branches out of the loops.
    pairs = 0
    for edge in range(len(edges)):
        key, keys[pairs] = keys[edge], edge
        pairs += (key == best[np.uint32(edges[edge, 0])]) & (key == best[np.uint32(edges[edge, 1])])
    for pair in range(pairs):
        edge = np.uint32(keys[pair])
        a, b = np.uint32(edges[edge, 0]), np.uint32(edges[edge, 1])
        if best[a] == _BARRED or best[b] == _BARRED:  # two edges of one region with the very same key
            continue
        best[a], best[b], into[b] = _BARRED, _BARRED, a
        scatter, size, perimeter, _, heterogeneity = _union(regions, a, b, np.float32(edges[edge, 2]), weights)
        mean = load8(regions, a * ROW)
        store(regions, a * ROW, mean + (load8(regions, b * ROW) - mean) * (regions[b, SIZE] / size))
        store(regions, a * ROW + SCATTER, scatter)
        regions[a, SIZE], regions[a, PERIMETER], regions[a, HETEROGENEITY] = size, perimeter, heterogeneity
        for side in range(BOX, ROW):
            regions[a, side] = max(regions[a, side], regions[b, side])
    count = 0
    for region in range(len(regions)):
        for part in range(0, ROW, 8):
            store(regions, count * ROW + part, load8(regions, region * ROW + part))
        target = np.uint32(into[region])
        into[region] = count
        into[region] = into[target]
        count += target == region
    return count


@kernel
def rejoin_edges(edges: np.ndarray, into: np.ndarray, count: int, spare: np.ndarray, ends: np.ndarray) -> int:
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
            parent[pixel] = parent[pixel - 1] if col and marked[pixel - 1] == marked[pixel] else pixel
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
def claim_objects(labels: np.ndarray, free: np.ndarray, core: tuple, last_id: int, ids: np.ndarray) -> np.ndarray:
    """Write new ids over the free objects that touch the core. Returns their labels, in the order of their ids."""
    top, left, bottom, right = core
    id_of, claimed, count = np.zeros(labels.max() + 2, np.uint32), np.empty(labels.max() + 1, np.int64), 0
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
