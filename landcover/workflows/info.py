"""`info`: how much of a scene can be used and what values it holds, or what a model holds."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from landcover.core.band_names import MAX_DATES
from landcover.core.grid import Grid, Window
from landcover.core.names import counted
from landcover.core.progress import track
from landcover.core.reflectance import count_negative, negative_warnings
from landcover.core.scene import Scene, Status
from landcover.core.stripes import MAX_GAP, count_stripes, find_gaps, is_striped
from landcover.core.summary import Result, Table
from landcover.core.tiles import stream, tiles_of
from landcover.errors import InputError, Message, Option
from landcover.io.scenes.missions.registry import display_name
from landcover.model.training_scene import pixel_metres
from landcover.series.coverage import Coverage

if TYPE_CHECKING:
    from landcover.model import Model
    from landcover.series.series import Series

_EXCLUSIVE_KINDS = ("valid", "fill", "cloud", "shadow")  # they add up to all the pixels
_LEVELS = {"L1": "Level 1", "L2": "Level 2"}


@dataclass(frozen=True, eq=False, repr=False)
class SceneInfo(Result):
    """What a scene holds in its study area.

    Attributes:
        pixels: The counts of valid, fill, cloud and shadow, which add up. `gaps` is a part of
            fill, and `filled` is a part of valid.
        mean: Each band's mean over the valid pixels at which it was measured.
        stripes: The number of gap pixels that form stripes.
        dates: The days of a series. Past six, the other figures are those of its composite.
    """

    scene: Scene
    pixels: dict[str, int]
    mean: dict[str, float | None]
    stripes: int
    dates: list[str]

    @property
    def total(self) -> int:
        return sum(self.pixels[kind] for kind in _EXCLUSIVE_KINDS)

    @property
    def shares(self) -> dict[str, float]:
        return {kind: count / self.total for kind, count in self.pixels.items()}

    @property
    def striped(self) -> bool:
        return is_striped(self.stripes, self.total - self.pixels["fill"])

    def _figures(self) -> dict[str, Any]:
        scene = self.scene
        return {
            "name": scene.name,
            "bands": list(scene.bands),
            "valid_pixels": self.pixels["valid"],
            "mean": self.mean,
            "grid": scene.grid.to_json(),
            "pixel_size": pixel_metres(scene.grid),
            "units": scene.metadata.units,
            "sensor": scene.metadata.sensor,
            "level": scene.metadata.level,
            "date": scene.metadata.date,
            "period": scene.metadata.period,
            "dates": self.dates,
            "pixels": self.pixels,
            "shares": self.shares,
            "striped": self.striped,
        }

    def _summary(self) -> Iterator[str | Table]:
        scene = self.scene
        metadata = scene.metadata
        level = _LEVELS.get(metadata.level or "")
        facts = (scene.name, display_name(metadata.sensor), level, metadata.date)
        yield ", ".join(filter(None, facts))
        if self.dates:
            yield f"A series of {counted(len(self.dates), 'date')}: {', '.join(self.dates)}"
        periods = [part.period for part in scene.parts] or [metadata.period]
        for start, end in filter(None, periods):
            yield f"Composite from {start} to {end}"
        yield _describe_grid(scene.grid)
        yield f"Values: {metadata.units or 'as stored, since no units are stated'}"
        means = [(band, "-" if mean is None else f"{mean:.5g}") for band, mean in self.mean.items()]
        yield Table(("Band", "Mean"), means)

        shares = self.shares
        yield Table(
            ("Pixels in the area" if scene.area else "Pixels", "Count", "Share"),
            [(kind, f"{self.pixels[kind]:,}", f"{shares[kind]:.1%}") for kind in _EXCLUSIVE_KINDS],
        )
        if "filled" in self.pixels:
            yield (
                f"Of the valid, {self.pixels['filled']:,} are filled from another date: "
                f"{shares['filled']:.1%} of all."
            )
        if self.striped:
            yield Message(
                "The fill includes stripes like those of Landsat 7 since May 2003 (SLC-off): "
                f"{shares['gaps']:.1%} of all pixels. They stay no-data in a map, unless you "
                f"classify with {Option('fill_gaps', True)}."
            )


@dataclass(frozen=True, eq=False, repr=False)
class ModelInfo(Result):
    model: Model

    def _figures(self) -> dict[str, Any]:
        from landcover.io.model_file import fingerprint

        model = self.model
        first_scene = model.domain.scenes[0]
        return {
            "model": fingerprint(model),
            "selected_features": model.feature_names,
            "classes": model.legend.to_json(),
            "hand_picked": model.hand_picked,
            **model.signature.to_json(),
            "sensor": first_scene.metadata.sensor,
            "level": first_scene.metadata.level,
            "pixel_size": first_scene.pixel_size,
            **model.record,
        }

    def _summary(self) -> Iterator[str | Table]:
        version = self.model.record.get("version")
        yield f"Model {self._figures()['model']}, trained by landcover {version}"
        yield from self.model._summary()
        descriptions = [scene.describe() for scene in self.model.domain.scenes]
        for description in filter(None, dict.fromkeys(descriptions)):
            yield f"Trained on: {description}"


def is_model_file(path: Path) -> bool:
    """Tell a model from a scene by its first bytes, even if the file was cut short."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError:
        return False
    is_zip = head.startswith(b"PK\x03\x04")
    # A model is a zip archive of any name. One named .zip is a scene, unless model.json is first.
    return is_zip and (path.suffix.lower() != ".zip" or b"model.json" in head)


def scene_info(series: Series, workers: int | None = None) -> SceneInfo:
    """Read a scene through, with its other dates and layers, and count what it holds."""
    dates = [str(date.metadata.date) for date in series.scenes] if series.period else []
    if series.period and len(dates) > MAX_DATES:
        series = series.seasons([series.period], workers)
    scene = series.measured()
    tiles = tiles_of(scene.grid.window)
    counts: Counter[str] = Counter()
    sums = np.zeros(len(scene.bands))
    coverage = Coverage(scene)
    counted_tiles = stream(partial(_count_tile, scene), tiles, workers)
    for tile_counts, tile_sums, tile_coverage in track(
        counted_tiles, "Reading the scene", len(tiles)
    ):
        counts.update(tile_counts)
        sums += tile_sums
        coverage.add(tile_coverage)

    if not any(counts[kind] for kind in _EXCLUSIVE_KINDS):
        raise InputError(f"No pixel of {scene.name} is left. Check the masks and the area.")
    stripes = counts.pop("stripes")
    warnings = negative_warnings(scene.name, counts.pop("negative"), counts.pop("sampled"))
    warnings += scene.warnings_on_reading()
    if not scene.is_filled:
        del counts["filled"]
    means: dict[str, float | None] = {}
    for band, band_sum in zip(scene.bands, sums.tolist(), strict=True):
        measured = coverage.pixels_of(band)
        means[band] = band_sum / measured if measured else None
    notes = [*scene.notes, *coverage.notes("A map predicts it there.")]
    return SceneInfo(scene, dict(counts), means, stripes, dates, notes=notes, warnings=warnings)


def _count_tile(scene: Scene, tile: Window) -> tuple[dict[str, int], np.ndarray, np.ndarray]:
    """Return a tile's pixels by kind, the sum of each band, and the tile's `Coverage.count`."""
    around = tile._replace(top=tile.top - MAX_GAP, bottom=tile.bottom + MAX_GAP)
    pixels = scene.read(around)
    rows, cols = tile.within(around)
    inside = scene.inside(tile)
    status = pixels.status[rows, cols]
    valid = pixels.valid[rows, cols] & inside
    gaps = find_gaps(pixels.status)[rows, cols] & inside
    kinds = {
        "valid": valid,
        "fill": (status == Status.FILL.value) & inside,
        "cloud": (status == Status.CLOUD.value) & inside,
        "shadow": (status == Status.SHADOW.value) & inside,
        "filled": (status == Status.FILLED.value) & inside,
        "gaps": gaps,
    }
    counts = {kind: int(np.count_nonzero(is_kind)) for kind, is_kind in kinds.items()}
    counts["stripes"] = count_stripes(gaps)
    sample = pixels.values[:, rows, cols][:, ::8, ::8][:, valid[::8, ::8]]
    counts["sampled"] = sample.shape[1]
    counts["negative"] = count_negative(scene.bands, sample)
    summed = inside if scene.area else True
    sums = pixels.values[:, rows, cols].sum(axis=(1, 2), dtype=np.float64, where=summed)
    seen = None if pixels.seen is None else pixels.seen[rows, cols]
    return counts, sums, Coverage.count(scene, seen, valid)


def _describe_grid(grid: Grid) -> str:
    size = f"{grid.width:,} columns by {grid.height:,} rows"
    if not grid.crs:
        return size
    unit, _ = grid.crs.units_factor
    authority = grid.crs.to_authority()
    crs = ":".join(authority) if authority else "a CRS with no code"
    across, down, _ = grid.transform.column_vectors
    return f"{size}, pixels of {math.hypot(*across):g} x {math.hypot(*down):g} {unit}, {crs}"
