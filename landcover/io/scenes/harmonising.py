"""Giving the scenes of a series one grid, the same bands and the same units."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from landcover.core.band_names import is_imaged
from landcover.core.grid import Grid, Window, place_on
from landcover.core.scene import REFLECTIVE_BANDS
from landcover.errors import InputError, Option
from landcover.io.scenes.aligning import window_around
from landcover.io.scenes.bands import MAX_PIXELS, MAX_SIDE, is_too_large
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.passed_over import PassedOver
from landcover.io.scenes.reading.chunks import chunk_shape
from landcover.io.scenes.reading.sampling import BRIGHTEST_REFLECTANCE, sample_numbers

_USUAL_FACTOR = 10_000  # by which reflectance and indices are stored as integers
_MOST_MISFIT = 2.5  # the ratio by which the brightness of two groups of dates may differ


def common_grid(scenes: Sequence[SceneDescription]) -> Grid:
    """Return a grid that covers all scenes, with the pixels that most of them have."""
    grids = Counter(scene.grid for scene in scenes)
    if len({grid.crs is None for grid in grids}) > 1:
        without_crs = next(scene for scene in scenes if scene.grid.crs is None)
        raise InputError(f"{without_crs.name} has no CRS, but other dates have. Assign it one.")
    # The votes of each set of grids whose pixels line up go to the first of them.
    votes: Counter[Grid] = Counter()
    for grid, count in grids.items():
        leader = next((other for other in votes if place_on(other, grid)), grid)
        votes[leader] += count
    most = max(votes.values())
    leaders = [grid for grid, count in votes.items() if count == most]
    chosen = leaders[0]
    if len(leaders) > 1:
        chosen = min(leaders, key=lambda grid: round(grid.pixel_metres))
    windows = [window_around(grid, chosen) for grid in grids]
    return chosen[Window.around_windows(windows)]


def check_grid_size(grid: Grid) -> None:
    """Refuse a series whose scenes together cover more than one scene may."""
    if is_too_large(grid):
        raise InputError(
            f"The dates together span {grid.width:,} x {grid.height:,} pixels, past the limit of "
            f"{MAX_SIDE:,} a side and {MAX_PIXELS:,} in all. "
            f"Give the scenes of one place, or choose it with {Option('area')}."
        )


def usual_chunk(scenes: Sequence[SceneDescription], grid: Grid) -> Window:
    """Return a window of `grid` in which most scenes store a chunk."""
    chunks: Counter[Window] = Counter()
    for scene in scenes:
        band = scene.finest_band
        place = place_on(grid, band.grid) or grid.window
        # The fewest bytes that imagery has, since a strip is decompressed whole whatever is kept.
        rows, cols = chunk_shape(band.block, band.grid.width, pixel_bytes=2)
        top = place.top % rows
        left = place.left % cols
        chunks[Window(top, left, top + rows, left + cols)] += 1
    [(chunk, _)] = chunks.most_common(1)
    return chunk


def with_common_bands(
    scenes: Sequence[SceneDescription], passed_over: PassedOver
) -> tuple[list[SceneDescription], list[str]]:
    """Return the scenes with the bands that they share, and a note on any that were dropped.

    A few scenes that lack one of the six main bands do not cost all others that band.
    """
    counts = Counter(band for scene in scenes for band in scene.bands)
    usual = [band for band, count in counts.items() if count > len(scenes) * 2 / 3]
    needed = [band for band in usual if band in REFLECTIVE_BANDS] or usual[:1]
    kept = []
    for scene in scenes:
        if lacking := [band for band in needed if band not in scene.bands]:
            passed_over.add(f"no band for {', '.join(lacking)}", scene.name)
        else:
            kept.append(scene)
    shared = [band for band in counts if kept and all(band in scene.bands for scene in kept)]
    if not shared:
        raise InputError(
            f"The dates have no band in common: between them they have {', '.join(counts)}. "
            "Give dates of one kind."
        )
    dropped = dict.fromkeys(band for scene in kept for band in scene.bands if band not in shared)
    notes = []
    if dropped:
        notes.append(f"Bands not used, since some dates lack them: {', '.join(dropped)}.")
    return [scene.with_bands({band: scene.bands[band] for band in shared}) for scene in kept], notes


def with_common_units(
    scenes: Sequence[SceneDescription],
) -> tuple[list[SceneDescription], list[str]]:
    """Return the scenes on one scale, with notes. Dates that are coded alike are not sampled."""
    groups = defaultdict(list)
    for scene in scenes:
        is_float = "float" in scene.finest_band.dtype
        groups[scene.metadata.units or (scene.finest_band.scale, is_float)].append(scene)
    notes = []
    if len({scene.metadata.level for scene in scenes} - {None}) > 1:
        notes.append(
            "The series mixes Level 1, which holds the haze of the air, with Level 2. "
            "Dates of one level give a better result."
        )
    if len(groups) == 1:
        return list(scenes), notes

    typical = {coding: _typical_value(members) for coding, members in groups.items()}
    fractions = [coding for coding in groups if typical[coding] <= BRIGHTEST_REFLECTANCE]
    if not fractions:
        return list(scenes), notes
    reference = "reflectance" if "reflectance" in fractions else fractions[0]
    example = groups[reference][0]
    rescaled: dict[int, SceneDescription] = {}
    for coding, members in groups.items():
        if not typical[coding] > BRIGHTEST_REFLECTANCE:
            continue
        misfit = typical[coding] / _USUAL_FACTOR / max(typical[reference], 1e-6)
        if not 1 / _MOST_MISFIT < misfit < _MOST_MISFIT:
            raise InputError(
                f"The dates differ in their units: {members[0].name} has values near "
                f"{typical[coding]:.3g}, and {example.name} near {typical[reference]:.3g}. "
                "Give the providers' products, or tag the bands with their scale and offset."
            )
        notes.append(
            f"The dates like {members[0].name} were divided by {_USUAL_FACTOR:,}, since their "
            f"values are that much larger than those like {example.name}."
        )
        rescaled |= {id(scene): _divided(scene, example.metadata.units) for scene in members}
    return [rescaled.get(id(scene), scene) for scene in scenes], notes


def _typical_value(scenes: Sequence[SceneDescription]) -> float:
    """Return the median size of the values in a few of the scenes, or NaN if they have none."""
    values = []
    for scene in scenes[:: max(len(scenes) // 5, 1)]:
        names = list(filter(is_imaged, scene.bands)) or list(scene.bands)
        name = "nir" if "nir" in names else names[0]
        band = scene.bands[name]
        [numbers] = sample_numbers({name: band}, masks=scene.masks)
        values.append(np.abs(numbers * band.scale + band.offset))
    sample = np.concatenate(values)
    return float(np.median(sample)) if sample.size else np.nan


def _divided(scene: SceneDescription, units: str | None) -> SceneDescription:
    has_spectrum = any(map(is_imaged, scene.bands))
    bands = dict(scene.bands)
    for name, band in scene.bands.items():
        if is_imaged(name) or not has_spectrum:
            scale = band.scale / _USUAL_FACTOR
            bands[name] = replace(band, scale=scale, offset=band.offset / _USUAL_FACTOR)
    return scene.with_bands(bands).with_metadata(units=units)
