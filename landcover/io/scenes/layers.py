"""Further dates and layers, laid on a scene's grid as more bands. Elevation brings slope and illumination."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from rasterio.warp import transform

from landcover._numba.lanes import kernel
from landcover.core.band_names import MAX_DATES, TERRAIN, count_dates, dated, is_imaged, undated
from landcover.core.grid import Grid, Window
from landcover.core.scene import OtherDate, Pixels, Read, Scene, Status
from landcover.errors import InputError, Option
from landcover.io.scenes.aligning import align, open_layer, shows_any, why_unseen
from landcover.io.scenes.band_labels import band_called
from landcover.series.relation import SelfCompleted

MAX_LAYERS = 16
_VOID_REACH = 24  # pixels from which a void in a layer is filled
_DIRECTIONS = ((-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))
_LOWEST_GROUND = -9999  # this and less marks a void in a DEM, with or without a tag
_OVERPASS = 10.25  # local solar time, between Landsat's and Sentinel-2's
_METRES_PER_RADIAN = 6_371_000


def stack(
    scene: Scene, dates: Sequence[Scene], layers: Mapping[str, Path | Scene], one_of_many: bool
) -> Scene:
    """`scene` with the bands of `layers` and of the other `dates`. A date that shows none of it is only named."""
    if count_dates(scene.bands) + len(dates) > MAX_DATES or len(layers) > MAX_LAYERS:
        raise InputError(
            f"The limits are {MAX_DATES} dates in all and {MAX_LAYERS} layers. Leave some out."
        )
    if dates and count_dates(scene.bands) > 1:
        raise InputError(
            f"{scene.name} holds several dates already. Give each as its own scene in {Option('with_')}."
        )
    first, bands, files = scene, list(scene.bands), list(scene.files)
    extras, reads, others = [], list[Read](), []
    for name, given in layers.items():
        layer = align(opened := open_extra(name, given), scene.grid)
        if not shows_any(layer, opened.grid, scene):
            if not one_of_many:
                raise InputError(
                    f"The layer {layer.name} has no value on {scene.name}. Check its place and its CRS."
                )
            scene = scene.with_notes(
                f"The layer {layer.name} has no value here, so {name} is predicted."
            )
        sun = None
        if layer.bands == ("elevation",):
            sun, notes = _sun(scene)
            scene = scene.with_notes(*notes)
        brought = TERRAIN if sun else layer.bands
        if taken := [band for band in brought if band in bands]:
            raise InputError(
                f"{layer.name} would be a second band called {taken[0]}. Give it another name in {Option('extra')}."
            )
        bands, files = [*bands, *brought], [*files, *layer.files]
        extras.append(_Layer(layer.read, scene.grid, sun))
    for other in dates:
        own = [band for band in other.bands if is_imaged(band) and undated(band)[1] == 1]
        aligned = align(other.select(own), scene.grid)
        seen = shows_any(aligned, other.grid, scene)
        others.append(OtherDate(other.name, other.metadata.date, aligned.bands, seen))
        files += other.files
        if seen:
            reads.append(aligned.read)
            bands += [dated(band, len(reads) + 1) for band in own]
            scene = scene.with_notes(
                *(f"{other.name}: {note}" for note in other.notes if note not in first.notes)
            )
        else:
            scene = scene.with_notes(
                f"The date {other.name} {why_unseen(other, scene)} {scene.name}, so it adds nothing."
            )
    scene = replace(scene, other_dates=tuple(others), files=tuple(dict.fromkeys(files)))
    read_seen = _Stacked(first.read, tuple(extras), tuple(reads), len(bands))
    if not (extras or reads):
        return scene
    scene = replace(
        scene, bands=tuple(bands), read_seen=read_seen, metadata=scene.metadata.without_scaling()
    )
    return replace(scene, read=SelfCompleted(scene))


def open_extra(name: str, layer: Path | Scene) -> Scene:
    """A layer on its own grid, as a scene whose one band is `name`."""
    name = "elevation" if band_called(name) == "elevation" else name.lower()
    if not re.fullmatch(r"[^\W\d]\w*", name) or is_imaged(name) or undated(name)[1] > 1:
        raise InputError(
            f"{name!r} cannot name a layer. In {Option('extra')}, give a word such as elevation or rainfall, "
            "which is not the name of a band."
        )
    scene = open_layer(layer, name) if isinstance(layer, Path) else replace(layer, bands=(name,))
    return (
        scene.wrap(lambda read: partial(_without_void_markers, read))
        if name == "elevation"
        else scene
    )


def _without_void_markers(read: Read, window: Window) -> Pixels:
    pixels = read(window)
    void = pixels.values[0] <= _LOWEST_GROUND
    pixels.values[0, void], pixels.status[void] = 0, Status.FILL
    return pixels


@dataclass(frozen=True)
class _Layer:
    read: Read
    grid: Grid
    sun: tuple[float, float] | None  # only for elevation

    def __call__(self, window: Window, wanted: np.ndarray) -> np.ndarray:
        """Its bands. A void at a `wanted` pixel is filled from its sides, and is NaN if they are too far."""
        values, valid = self._bands(window)
        if (voids := wanted & ~valid).any():
            _fill_voids(*self._bands(window.pad(_VOID_REACH)), voids, values)
        return values

    def _bands(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        pixels = self.read(window.pad(1))
        values, valid = (
            np.where(pixels.valid, pixels.values, np.float32(np.nan)),
            pixels.valid[1:-1, 1:-1].copy(),
        )
        if self.sun is None:
            return np.ascontiguousarray(values[:, 1:-1, 1:-1]), valid
        east, north = self._gradient(window, *_rises(pixels.values[0], pixels.valid))
        height, azimuth = map(math.radians, self.sun)
        steepness = np.hypot(east, north)
        towards_sun = east * math.sin(azimuth) + north * math.cos(azimuth)
        lit = (math.sin(height) - math.cos(height) * towards_sun) / np.sqrt(1 + steepness**2)
        bands = np.array(
            [values[0, 1:-1, 1:-1], np.degrees(np.arctan(steepness)), np.maximum(lit, 0)],
            np.float32,
        )
        bands[:, ~valid] = np.nan
        return bands, valid

    def _gradient(
        self, window: Window, down: np.ndarray, across: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """From the rise by a pixel to the rise by a metre, to the east and to the north."""
        grid, to_pixels = self.grid, ~self.grid.transform
        east, north = (
            across * to_pixels.a + down * to_pixels.d,
            across * to_pixels.b + down * to_pixels.e,
        )
        if grid.crs and grid.crs.is_geographic:
            radians, rows = (
                grid.crs.units_factor[1],
                np.arange(window.top, window.bottom)[:, None] + 0.5,
            )
            latitudes = (
                grid.transform.f + grid.transform.d * grid.width / 2 + grid.transform.e * rows
            ) * radians
            return east / (radians * _METRES_PER_RADIAN * np.cos(latitudes)), north / (
                radians * _METRES_PER_RADIAN
            )
        metres = grid.pixel_metres / math.sqrt(abs(grid.transform.determinant))
        return east / metres, north / metres


@dataclass(frozen=True)
class _Stacked:
    """A `read_seen`."""

    first: Read
    layers: tuple[_Layer, ...]
    dates: tuple[Read, ...]
    bands: int

    def __call__(self, window: Window) -> Pixels:
        first, values = self.first(window), np.empty((self.bands, *window.shape), np.float32)
        shown, start, end = first.valid, len(first.values), self.bands
        left_out = first.status == np.uint8(Status.LEFT_OUT)
        _copy_seen(first, values[:start])
        for read in reversed(self.dates):
            pixels = read(window)
            pixels.status[left_out] = Status.LEFT_OUT
            _copy_seen(pixels, values[end - len(pixels.values) : end])
            shown, end = shown | pixels.valid, end - len(pixels.values)
        for layer in self.layers:
            bands = layer(window, shown)
            values[start : start + len(bands)] = bands
            start += len(bands)
        return first._replace(values=values)


def _copy_seen(pixels: Pixels, values: np.ndarray) -> None:
    values[:] = pixels.values
    if pixels.status.any():
        np.copyto(values, np.float32(np.nan), where=~pixels.valid)


def _sun(scene: Scene) -> tuple[tuple[float, float], list[str]]:
    """The sun's elevation and azimuth in degrees, and a note if they are assumed."""
    if scene.metadata.sun:
        return scene.metadata.sun, []
    grid, latitude, declination = scene.grid, 45.0, 0.0
    if grid.crs and (grid.crs.is_projected or grid.crs.is_geographic):
        x, y = grid.transform * (grid.width / 2, grid.height / 2)
        latitude = round(
            transform(grid.crs, "EPSG:4326", [x], [y])[1][0]
        )  # so that most tiles of an image agree
    if scene.metadata.date:  # Cooper's formula
        day = datetime.date.fromisoformat(scene.metadata.date).timetuple().tm_yday
        declination = 23.45 * math.sin(math.tau * (284 + day) / 365)
    place, tilt, hour = map(math.radians, (latitude, declination, 15 * (_OVERPASS - 12)))
    up = math.sin(place) * math.sin(tilt) + math.cos(place) * math.cos(tilt) * math.cos(hour)
    north = math.cos(place) * math.sin(tilt) - math.sin(place) * math.cos(tilt) * math.cos(hour)
    sun = (
        math.degrees(math.asin(up)),
        math.degrees(math.atan2(-math.cos(tilt) * math.sin(hour), north)),
    )
    return sun, [
        f"The scene does not say where the sun stood, so illumination is for 10:15 solar time "
        f"{f'on {scene.metadata.date}' if scene.metadata.date else 'at an equinox'}: "
        f"{sun[0]:.0f}° high, at an azimuth of {sun[1]:.0f}°."
    ]


@kernel
def _rises(heights: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Down and across, for all but the outer pixels: the mean of the steps on both sides, or the one that is known."""
    rises = np.zeros((2, valid.shape[0] - 2, valid.shape[1] - 2), np.float32)
    for axis, (down, across) in enumerate(((1, 0), (0, 1))):
        for row in range(1, valid.shape[0] - 1):
            for col in range(1, valid.shape[1] - 1):
                back, ahead = (
                    np.int64(valid[row - down, col - across]),
                    np.int64(valid[row + down, col + across]),
                )
                start = heights[row - down * back, col - across * back]
                end = heights[row + down * ahead, col + across * ahead]
                rises[axis, row - 1, col - 1] = (end - start) / max(back + ahead, 1)
    return rises


@kernel
def _fill_voids(
    around: np.ndarray, valid: np.ndarray, voids: np.ndarray, values: np.ndarray
) -> None:
    """From the first valid pixel in each of eight directions, by inverse distance. `around` has a margin for that."""
    sums = np.empty(len(values))
    for row, col in np.argwhere(voids):
        sums[:], whole = 0, 0.0
        for down, across in _DIRECTIONS:
            for step in range(1, _VOID_REACH + 1):
                far_row, far_col = (
                    row + _VOID_REACH + down * step,
                    col + _VOID_REACH + across * step,
                )
                if valid[far_row, far_col]:
                    weight = 1 / (step * math.hypot(down, across))
                    whole += weight
                    for band in range(len(sums)):
                        sums[band] += weight * around[band, far_row, far_col]
                    break
        for band in range(len(sums) if whole else 0):
            values[band, row, col] = sums[band] / whole
