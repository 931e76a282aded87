"""The compiled loops of a composite. They check no bounds, so only compositor.py calls them.

`cube` is float32 (dates, bands, pixels) and `grades` is uint8 (dates, pixels). The pixels are the
rows of a block, laid end to end. Scratch arrays are (dates, LANES), for one group of pixels.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import (
    Vector,
    exp2,
    fill16,
    greater,
    inlined,
    kernel,
    lesser,
    load16,
    store,
    where_above,
)
from landcover.series.compositing.levels import MIDDLE_END, MIDDLE_START, MOST_GAIN

LANES = 16
# The grades of a view. A pixel uses only its best views, and FILLED counts as CLEAR there.
UNSEEN = 0
DOUBTFUL = 1
FILLED = 2
CLEAR = 3

_RUN = 17 * LANES  # pixels; an odd multiple spreads the bands over the sets of the CPU's cache
_ROUNDER = 1.5 * 2**23  # a float32 of this size has no fraction
_UNUSED = 1e9  # stands for the day of a view that is not used
_LAST = 1e30  # stands for its value, which is thus sorted last
_NONE = -1e30  # stands for the value of a neighbour in time that does not exist
# Cloud is this many times as bright as the views before and after it, and as the usual ground.
_CLOUD_OVER_NEIGHBOURS = 2.0
_CLOUD_OVER_GROUND = 3.0
# Shadow leaves this share of the near infrared. What is darker still is water.
_SHADOW_MOST = 0.55
_SHADOW_LEAST = 0.2


class Recipe(NamedTuple):
    """What `combine` needs to know of the dates that show a block. They are counted from 0."""

    dates: np.ndarray  # the index of each in the cube, in the order of time
    days: np.ndarray  # float32: the day of each
    network: np.ndarray  # (comparisons, 2): the pairs that a sorting network compares
    centres: np.ndarray  # float32: the middle day of each season
    falloffs: np.ndarray  # float32: a view's weight is 2 ** -(falloff * days from the centre²)
    levels: np.ndarray  # float32 (bands, dates): the dates' levels, in rising order
    level_order: np.ndarray  # (bands, dates): the date that each of those belongs to
    targets: np.ndarray  # float32 (seasons, bands): the level that every pixel is scaled to
    visible: int  # the band in which cloud is sought, or -1 to seek no cloud or shadow
    infrared: int
    longest: int  # the infrared band in which shadow and water are darkest: swir1, or else nir
    usual_visible: float  # the median of the ground in that band
    usual_longest: float
    is_rounded: bool  # whether the results are whole numbers


class _Scratch(NamedTuple):
    run: np.ndarray  # (dates, bands, _RUN)
    ranks: np.ndarray
    used_days: np.ndarray
    values: np.ndarray
    days: np.ndarray
    weights: np.ndarray  # (seasons, dates, LANES)
    nearest: np.ndarray  # (seasons, LANES), as is `totals`
    totals: np.ndarray


@kernel
def combine(
    cube: np.ndarray, grades: np.ndarray, recipe: Recipe, first: int, last: int, out: np.ndarray
) -> None:
    """Composite the pixels from `first` to `last` into `out`, which is (seasons, bands, pixels).

    Both are multiples of LANES. A pixel with no view gets NaN.
    """
    count = len(recipe.dates)
    seasons, bands, _ = out.shape
    scratch = _Scratch(
        run=_aligned((count, bands, _RUN)),
        ranks=_aligned((count, LANES)),
        used_days=_aligned((count, LANES)),
        values=_aligned((count, LANES)),
        days=_aligned((count, LANES)),
        weights=_aligned((seasons, count, LANES)),
        nearest=_aligned((seasons, LANES)),
        totals=_aligned((seasons, LANES)),
    )
    # The loop is in a function that counts no references, which would cost more than its work.
    _combine(cube, grades, recipe, first, last, out, scratch)


@kernel
def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Return an empty float32 array that starts on a cache line, so no vector lies across two."""
    size = 1
    for side in shape:
        size *= side
    spacious = np.empty(size + LANES, np.float32)
    start = (LANES - np.intp(spacious.ctypes.data) // 4 % LANES) % LANES
    return spacious[start : start + size].reshape(shape)


@inlined
def _combine(
    cube: np.ndarray,
    grades: np.ndarray,
    recipe: Recipe,
    first: int,
    last: int,
    out: np.ndarray,
    scratch: _Scratch,
) -> None:
    count = len(recipe.dates)
    seasons, bands, out_pixels = out.shape
    run, ranks, used_days, values, days, weights, nearest, totals = scratch
    for pixel in range(first, last, LANES):
        place = (pixel - first) % _RUN
        if place == 0:
            _copy_run(cube, recipe.dates, pixel, min(_RUN, last - pixel), run)
        for date in range(count):
            index = np.uintp(recipe.dates[date])  # unsigned, to spare the test for a negative one
            for lane in range(LANES):
                ranks[date, lane] = grades[index, np.uintp(pixel + lane)]
            store(ranks, date * LANES, lesser(load16(ranks, date * LANES), FILLED))
        if recipe.visible >= 0:
            _doubt_spikes(run, place, recipe, ranks, values, days)
            if seasons == 1:
                _doubt_darker_of_two(run, place, recipe, ranks)
        _keep_best(ranks, recipe.days, used_days)
        _weigh(used_days, recipe, nearest, weights, totals)

        for band in range(bands):
            for date in range(count):
                day = load16(used_days, date * LANES)
                value = load16(run, (date * bands + band) * _RUN + place)
                store(values, date * LANES, where_above(day, _UNUSED / 2, _LAST, value))
                store(days, date * LANES, day)
            if seasons == 1:
                _sort_alike(values, days, recipe.network, load16(totals, 0))
            else:
                _sort(values, days, recipe.network)
            for season in range(seasons):
                total = load16(totals, season * LANES)
                median = _median(values, days, recipe, season, nearest, total)
                gain = _gain(weights, recipe, season, band, total)
                result = where_above(total, 0, median * gain, np.nan)
                if recipe.is_rounded:
                    result = (result + _ROUNDER) - _ROUNDER
                store(out, (season * bands + band) * out_pixels + pixel, result)


@inlined
def _copy_run(cube: np.ndarray, dates: np.ndarray, pixel: int, size: int, run: np.ndarray) -> None:
    """Copy `size` pixels of these dates into `run`. Memory is read fastest in long stretches."""
    _, bands, pixels = cube.shape
    for date in range(len(dates)):
        for band in range(bands):
            source = (dates[date] * bands + band) * pixels + pixel
            target = (date * bands + band) * _RUN
            for place in range(0, size, LANES):
                store(run, target + place, load16(cube, source + place))


@inlined
def _doubt_spikes(
    run: np.ndarray,
    place: int,
    recipe: Recipe,
    ranks: np.ndarray,
    visible_before: np.ndarray,
    infrared_before: np.ndarray,
) -> None:
    """Lower the rank of views that are cloud or shadow beside the views before and after them."""
    bands = run.shape[1]
    last_visible = fill16(_NONE)
    last_infrared = fill16(_NONE)
    for date in range(len(ranks)):
        start = date * bands * _RUN + place
        store(visible_before, date * LANES, last_visible)
        store(infrared_before, date * LANES, last_infrared)
        rank = load16(ranks, date * LANES)
        visible = load16(run, start + recipe.visible * _RUN)
        infrared = load16(run, start + recipe.infrared * _RUN)
        last_visible = where_above(rank, DOUBTFUL, visible, last_visible)
        last_infrared = where_above(rank, DOUBTFUL, infrared, last_infrared)

    next_visible = fill16(_NONE)
    next_infrared = fill16(_NONE)
    for date in range(len(ranks) - 1, -1, -1):
        start = date * bands * _RUN + place
        rank = load16(ranks, date * LANES)
        visible = load16(run, start + recipe.visible * _RUN)
        infrared = load16(run, start + recipe.infrared * _RUN)
        visible_beside = greater(load16(visible_before, date * LANES), next_visible)
        # This is _NONE for the first and the last view, which are thus never shadow.
        infrared_beside = lesser(load16(infrared_before, date * LANES), next_infrared)

        # Each margin is above 0 only if all its conditions hold.
        cloud = visible - _CLOUD_OVER_NEIGHBOURS * visible_beside
        cloud = lesser(cloud, visible - _CLOUD_OVER_GROUND * recipe.usual_visible)
        cloud = lesser(cloud, infrared - infrared_beside)
        shadow = _SHADOW_MOST * infrared_beside - infrared
        shadow = lesser(shadow, infrared - _SHADOW_LEAST * infrared_beside)
        shadow = lesser(shadow, visible_beside - visible)
        rank = where_above(greater(cloud, shadow), 0, lesser(rank, DOUBTFUL), rank)
        store(ranks, date * LANES, rank)
        next_visible = where_above(rank, DOUBTFUL, visible, next_visible)
        next_infrared = where_above(rank, DOUBTFUL, infrared, next_infrared)


@inlined
def _doubt_darker_of_two(run: np.ndarray, place: int, recipe: Recipe, ranks: np.ndarray) -> None:
    """Of only two views, doubt one that is as dark as shadow or a flood beside the other.

    Their mean would be half in shadow, or half wet. The brighter one must be the more like the
    usual ground, and not itself dark, as water is.
    """
    bands = run.shape[1]
    count = fill16(0)
    brightest = fill16(0)
    for date in range(len(ranks)):
        rank = load16(ranks, date * LANES)
        infrared = load16(run, (date * bands + recipe.longest) * _RUN + place)
        count += where_above(rank, DOUBTFUL, 1, 0)
        brightest = greater(brightest, where_above(rank, DOUBTFUL, infrared, 0))
    for date in range(len(ranks)):
        rank = load16(ranks, date * LANES)
        infrared = load16(run, (date * bands + recipe.longest) * _RUN + place)
        margin = lesser(2.5 - count, _SHADOW_MOST * brightest - infrared)
        margin = lesser(margin, brightest - _SHADOW_MOST * recipe.usual_longest)
        margin = lesser(margin, recipe.usual_longest**2 - infrared * brightest)
        store(ranks, date * LANES, where_above(margin, 0, lesser(rank, DOUBTFUL), rank))


@inlined
def _keep_best(ranks: np.ndarray, days: np.ndarray, used_days: np.ndarray) -> None:
    """Give each pixel's views of the highest rank their day, and all others _UNUSED."""
    best = fill16(DOUBTFUL)
    for date in range(len(ranks)):
        best = greater(best, load16(ranks, date * LANES))
    for date in range(len(ranks)):
        rank = load16(ranks, date * LANES)
        store(used_days, date * LANES, where_above(best, rank, _UNUSED, days[date]))


@inlined
def _weight(day: Vector, recipe: Recipe, season: int, nearest: Vector) -> Vector:
    """Weigh a view by a Gaussian in time. The nearest view weighs 1, however far it is."""
    if recipe.falloffs[season] == 0:
        return where_above(day, _UNUSED / 2, 0, 1)
    distance = day - recipe.centres[season]
    gaussian = exp2(recipe.falloffs[season] * (nearest - distance * distance))
    return where_above(day, _UNUSED / 2, 0, gaussian)


@inlined
def _weigh(
    used_days: np.ndarray,
    recipe: Recipe,
    nearest: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Find each season's squared distance to the nearest view, its weights, and their total."""
    count = len(used_days)
    for season in range(len(totals)):
        least = fill16(np.inf)
        for date in range(count):
            distance = load16(used_days, date * LANES) - recipe.centres[season]
            least = lesser(least, distance * distance)
        total = fill16(0)
        for date in range(count):
            weight = _weight(load16(used_days, date * LANES), recipe, season, least)
            store(weights, (season * count + date) * LANES, weight)
            total += weight
        store(nearest, season * LANES, least)
        store(totals, season * LANES, total)


@inlined
def _sort(values: np.ndarray, days: np.ndarray, network: np.ndarray) -> None:
    """Sort each pixel's values, and take their days along."""
    for step in range(len(network)):
        low = network[step, 0] * LANES
        high = network[step, 1] * LANES
        low_value = load16(values, low)
        high_value = load16(values, high)
        low_day = load16(days, low)
        high_day = load16(days, high)
        store(values, low, lesser(low_value, high_value))
        store(values, high, greater(low_value, high_value))
        store(days, low, where_above(low_value, high_value, high_day, low_day))
        store(days, high, where_above(low_value, high_value, low_day, high_day))


@inlined
def _sort_alike(values: np.ndarray, days: np.ndarray, network: np.ndarray, used: Vector) -> None:
    """Sort views that all weigh alike. `days` then only tells that the `used` ones are first."""
    for step in range(len(network)):
        low = network[step, 0] * LANES
        high = network[step, 1] * LANES
        low_value = load16(values, low)
        high_value = load16(values, high)
        store(values, low, lesser(low_value, high_value))
        store(values, high, greater(low_value, high_value))
    for place in range(len(days)):
        store(days, place * LANES, where_above(used, place, 0, _UNUSED))


@inlined
def _median(
    values: np.ndarray,
    days: np.ndarray,
    recipe: Recipe,
    season: int,
    nearest: np.ndarray,
    total: Vector,
) -> Vector:
    """Return the mean of the sorted values that hold the middle of the weight."""
    start = MIDDLE_START * total
    end = MIDDLE_END * total
    least = load16(nearest, season * LANES)
    cumulated = fill16(0)
    taken = start
    weighted_sum = fill16(0)
    for date in range(len(values)):
        cumulated += _weight(load16(days, date * LANES), recipe, season, least)
        reached = lesser(greater(cumulated, start), end)
        weighted_sum += (reached - taken) * load16(values, date * LANES)
        taken = reached
    return weighted_sum / (end - start)


@inlined
def _gain(weights: np.ndarray, recipe: Recipe, season: int, band: int, total: Vector) -> Vector:
    """Return the season's level, divided by the same median of the levels of a pixel's views."""
    count = len(recipe.dates)
    start = MIDDLE_START * total
    end = MIDDLE_END * total
    cumulated = fill16(0)
    taken = start
    weighted_sum = fill16(0)
    for place in range(count):
        cumulated += load16(weights, (season * count + recipe.level_order[band, place]) * LANES)
        reached = lesser(greater(cumulated, start), end)
        weighted_sum += (reached - taken) * recipe.levels[band, place]
        taken = reached
    gain = recipe.targets[season, band] * (end - start) / weighted_sum
    return lesser(greater(gain, 1 / MOST_GAIN), MOST_GAIN)
