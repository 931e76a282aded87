"""One pass over a scene: how much of it can be used, and what values it holds."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from landcover.core.grid import Window
from landcover.core.progress import track
from landcover.core.scene import Scene, Status
from landcover.core.signature import pixel_metres
from landcover.core.stripes import MAX_GAP, count_stripes, find_gaps, is_striped
from landcover.core.tiles import stream, tiles_of


@dataclass(frozen=True)
class Survey:
    scene: Scene
    pixels: dict[str, int]  # in the study area: valid, fill, cloud and shadow, which add up; gaps, a part of fill
    mean: dict[str, float | None]  # by band, over valid pixels
    stripes: int  # the pixels of gaps that form stripes

    @property
    def total(self) -> int:
        return sum(self.pixels.values()) - self.pixels["gaps"]

    @property
    def shares(self) -> dict[str, float]:
        return {kind: count / self.total for kind, count in self.pixels.items()}

    @property
    def striped(self) -> bool:
        return is_striped(self.stripes, self.total - self.pixels["fill"])

    def to_json(self) -> dict[str, Any]:
        scene = self.scene
        return {
            "name": scene.name,
            "bands": list(scene.bands),
            "valid_pixels": self.pixels["valid"],
            "mean": self.mean,
            "grid": scene.grid.to_json(),
            "pixel_size": pixel_metres(scene.grid),
            "units": scene.units,
            "sensor": scene.sensor,
            "level": scene.level,
            "date": scene.date,
            "pixels": self.pixels,
            "shares": self.shares,
            "striped": self.striped,
            "notes": list(scene.notes),
        }


def survey_scene(scene: Scene, workers: int | None = None) -> Survey:
    tiles = tiles_of(scene.grid.window)
    counts, sums = np.zeros(len(Status) + 2, np.int64), np.zeros(len(scene.bands))
    for more, added in track(stream(partial(_survey_tile, scene), tiles, workers), "Reading the scene", len(tiles)):
        counts += more
        sums += added
    pixels = dict(zip([*(status.name.lower() for status in Status), "gaps"], counts[:-1].tolist(), strict=True))
    means = (sums / pixels["valid"]).tolist() if pixels["valid"] else [None] * len(sums)
    return Survey(scene, pixels, dict(zip(scene.bands, means, strict=True)), int(counts[-1]))


def _survey_tile(scene: Scene, tile: Window) -> tuple[list[int], np.ndarray]:
    around = tile._replace(top=tile.top - MAX_GAP, bottom=tile.bottom + MAX_GAP)
    values, status = scene.read(around)
    inner, inside = tile.within(around), scene.inside(tile)
    gaps = find_gaps(status)[inner] & inside
    kinds = [status[inner] == kind.value for kind in Status] + [gaps]
    sums = values[:, *inner].sum(axis=(1, 2), dtype=np.float64, where=inside if scene.area else True)
    return [int(np.count_nonzero(kind & inside)) for kind in kinds] + [count_stripes(gaps)], sums
