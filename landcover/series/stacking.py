"""Stacking: the bands of several dates and layers, side by side in one scene."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from landcover.core.band_names import dated, undated
from landcover.core.grid import Window
from landcover.core.scene import Pixels, Read, Scene, StackPart, Status

if TYPE_CHECKING:
    from landcover.series.layers import Layer


def stack(
    scenes: Sequence[Scene],
    layers: Sequence[Layer],
    empty: Collection[int],
    interpolate_voids: bool,
) -> Scene:
    """Return one scene with the bands of the first date, then the layers, then the other dates.

    A pixel is valid where any date sees it. The parameters are described in `Series`.
    """
    first = scenes[0]
    if len(scenes) == 1 and not layers:
        return first

    parts = []
    for index, scene in enumerate(scenes):
        bands = tuple(dated(band, index + 1) for band in scene.bands)
        part = StackPart(scene.name, scene.metadata.date, bands, bit=1 << index)
        parts.append(part._replace(is_empty=index in empty, period=scene.metadata.period))
    layer_parts = [
        StackPart(layer.name, None, layer.bands, bit=1 << index, is_layer=True)
        for index, layer in enumerate(layers, start=len(scenes))
    ]
    ordered = (parts[0], *layer_parts, *parts[1:])
    reader = _StackReader(
        bands=tuple(band for part in ordered for band in part.bands),
        dates=tuple(zip(parts, (scene.read for scene in scenes), strict=True)),
        layers=tuple(zip(layer_parts, layers, strict=True)),
        interpolate_voids=interpolate_voids,
    )

    sources = [*scenes, *(layer.raster for layer in layers)]
    return replace(
        first,
        bands=reader.bands,
        read=reader,
        parts=ordered,
        metadata=first.metadata.without_scaling(),
        files=tuple(dict.fromkeys(file for source in sources for file in source.files)),
    )


def without_empty_dates(stacks: Sequence[Scene]) -> list[Scene]:
    """Drop the dates that are empty in all of `stacks`, and number the other dates anew."""
    empty_by_stack = [{part.bit for part in scene.parts if part.is_empty} for scene in stacks]
    empty_bits = set.intersection(*empty_by_stack)
    if not empty_bits:
        return list(stacks)
    return [_without_parts(scene, empty_bits) for scene in stacks]


def date_labels(scene: Scene) -> list[str]:
    """Return what a user knows each date of a scene by: its day, or else its name."""
    if not scene.parts:
        return [scene.metadata.date or scene.name]
    return [part.date or part.name for part in scene.parts if not part.is_layer]


def seen_by_band(scene: Scene, seen: np.ndarray) -> np.ndarray:
    """Unpack some values of a stack's `Pixels.seen` into a bool array (bands, *seen.shape)."""
    unpacked = np.empty((len(scene.bands), *seen.shape), bool)
    for part in scene.parts:
        indexes = [index for index, band in enumerate(scene.bands) if band in part.bands]
        unpacked[indexes] = seen & part.bit != 0
    return unpacked


def observed_at(scene: Scene, pixels: Pixels, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Tell which values at some places were observed, and not filled, predicted or missing.

    `rows` and `cols` index `pixels`, which `scene` has read. The result is bool (places, bands).
    """
    status = pixels.status[rows, cols]
    if pixels.seen is None or not scene.parts:
        is_valid = status == Status.VALID
        return np.broadcast_to(is_valid[:, None], (len(rows), len(scene.bands)))
    seen = pixels.seen[rows, cols]
    seen[status == Status.FILLED] &= ~np.uint32(scene.parts[0].bit)
    return seen_by_band(scene, seen).T


def _without_parts(scene: Scene, bits: Collection[int]) -> Scene:
    old_names: list[str] = []
    parts = []
    date_number = 0
    for part in scene.parts:
        if part.bit in bits:
            continue
        old_names += part.bands
        bands = part.bands
        if not part.is_layer:
            date_number += 1
            if date_number > 1:
                bands = tuple(dated(undated(band)[0], date_number) for band in bands)
        parts.append(part._replace(bands=bands))

    new_names = tuple(band for part in parts for band in part.bands)
    if len(parts) == 1:
        parts = []
    return replace(scene.select(old_names), bands=new_names, parts=tuple(parts))


@dataclass(frozen=True)
class _StackReader:
    """Reads every date and layer of a window, and records which of them saw each pixel."""

    bands: tuple[str, ...]
    dates: tuple[tuple[StackPart, Read], ...]
    layers: tuple[tuple[StackPart, Layer], ...]
    interpolate_voids: bool

    def __call__(self, window: Window) -> Pixels:
        values = np.empty((len(self.bands), *window.shape), np.float32)
        seen = np.zeros(window.shape, np.uint32)
        is_whole = np.ones(window.shape, bool)  # nothing is missing or interpolated

        def add(part: StackPart, part_values: np.ndarray | int, has_value: np.ndarray) -> None:
            start = self.bands.index(part.bands[0])
            values[start : start + len(part.bands)] = part_values
            np.bitwise_or(seen, np.uint32(part.bit), out=seen, where=has_value)

        first_part, read_first = self.dates[0]
        first = read_first(window)
        add(first_part, first.values, first.valid)
        is_whole &= first.valid
        for part, read in self.dates[1:]:
            if part.is_empty:
                add(part, 0, np.zeros(window.shape, bool))
                continue
            pixels = read(window)
            add(part, pixels.values, pixels.valid)
            is_whole &= pixels.valid

        is_valid = (seen != 0) & (first.status != np.uint8(Status.LEFT_OUT))
        for part, layer in self.layers:
            layer_values, is_measured = layer.read(window)
            if self.interpolate_voids:
                layer.interpolate(window, layer_values, voids=is_valid & ~is_measured)
            has_value = ~np.isnan(layer_values[0])
            layer_values[:, ~has_value] = 0
            add(part, layer_values, has_value)
            is_whole &= is_measured

        if not is_valid.all():
            np.copyto(values, np.float32(0), where=~is_valid)
            seen[~is_valid] = 0
        is_filled = first.status == np.uint8(Status.FILLED)
        is_predicted = is_valid & ~is_whole & ~is_filled
        status = np.where(is_predicted, np.uint8(Status.PREDICTED), first.status)
        return Pixels(values, status, seen)
