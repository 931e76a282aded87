"""Joining other dates and layers to a scene: each is aligned, and checked to reach the scene."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from landcover.core.band_names import is_imaged, undated
from landcover.core.scene import Scene
from landcover.errors import InputError, Option
from landcover.io.scenes.aligning import align, footprint, shows_any, why_unseen
from landcover.io.scenes.reading.chunks import keep_two_dates
from landcover.series.layers import Layer
from landcover.series.series import Series
from landcover.series.terrain import Sun, sun_at_overpass

_SURROUNDINGS = 256  # pixels around a study area that are filled too


def filled_from(scene: Scene, others: Sequence[Scene], is_cropped: bool) -> Scene:
    """Return `scene` with its gaps filled from other dates.

    A scene that `is_cropped` is filled with its surroundings, which also help to compare the dates.
    """
    from landcover.series.filling import Donor, fill

    keep_two_dates()
    extent = scene.grid.window.pad(_SURROUNDINGS if is_cropped else 0)
    donors = []
    for other in others:
        scene = replace(scene, files=(*scene.files, *other.files))
        aligned = align(other, scene.grid)
        if shows_any(aligned, other.grid, scene):
            covered = footprint(other.grid, scene.grid[extent]).shift(extent.top, extent.left)
            donors.append(Donor(aligned, covered))
        else:
            scene = scene.with_notes(
                f"The date {other.name} {why_unseen(other, scene)} the scene, so it fills nothing."
            )
    return fill(scene, donors, extent)


def with_layer(series: Series, raster: Scene, one_of_many: bool) -> Series:
    """Add a layer. It may miss the series only if that is `one_of_many`."""
    first, *others = series.scenes
    first = first.with_notes(*raster.notes)
    [name] = raster.bands
    aligned = align(raster, first.grid)
    if not shows_any(aligned, raster.grid, first):
        if not one_of_many:
            raise InputError(
                f"The layer {raster.name} has no value on {first.name}. "
                "Check its place and its CRS."
            )
        first = first.with_notes(
            f"The layer {raster.name} has no value here, so {name} is predicted."
        )

    sun = None
    if name == "elevation" and first.metadata.sun:
        sun = Sun(*first.metadata.sun)
    elif name == "elevation":
        date = first.metadata.date
        sun = sun_at_overpass(first.grid, date)
        day = f"on {date}" if date else "at an equinox"
        first = first.with_notes(
            f"The scene does not say where the sun stood, so illumination is for 10:15 solar time "
            f"{day}: {sun.elevation:.0f}° high, at an azimuth of {sun.azimuth:.0f}°."
        )

    layer = Layer(aligned, sun)
    taken = {*first.bands, *(band for earlier in series.layers for band in earlier.bands)}
    for band in layer.bands:
        if band in taken:
            raise InputError(
                f"{raster.name} would be a second band called {band}. "
                f"Give it another name in {Option('extra')}."
            )
    return replace(series, scenes=(first, *others), layers=(*series.layers, layer))


def with_date(series: Series, other: Scene) -> Series:
    """Add the spectral bands of another date."""
    first, *earlier = series.scenes
    spectrum = [band for band in other.bands if is_imaged(band) and undated(band)[1] == 1]
    aligned = align(other.select(spectrum), first.grid)
    empty = series.empty
    if shows_any(aligned, other.grid, first):
        first = first.with_notes(*first.new_notes_of(other))
    else:
        empty |= {len(series.scenes)}
        first = first.with_notes(
            f"The date {other.name} {why_unseen(other, first)} {first.name}, so it adds nothing."
        )
    return replace(series, scenes=(first, *earlier, aligned), empty=empty)
