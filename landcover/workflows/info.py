"""`info`: how much of a scene can be used and what values it holds, or what a model file holds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from landcover.core.grid import Window
from landcover.core.progress import track
from landcover.core.scene import Scene, Status
from landcover.core.stripes import MAX_GAP, count_stripes, find_gaps, is_striped
from landcover.core.summary import Result, Table
from landcover.core.tiles import stream, tiles_of
from landcover.errors import Message, Option
from landcover.io.scenes.missions.registry import display_name
from landcover.model.training_scene import pixel_metres

if TYPE_CHECKING:
    from landcover.model import Model

_KINDS = ("valid", "fill", "cloud", "shadow", "filled", "gaps")
_LEVELS = {"L1": "Level 1", "L2": "Level 2"}


@dataclass(frozen=True, eq=False, repr=False)
class SceneInfo(Result):
    """A scene's `pixels` by kind, and each band's `mean` over the valid ones."""

    scene: Scene
    # In the study area. Valid, fill, cloud and shadow add up; gaps are a part of fill, and filled a part of valid.
    pixels: dict[str, int]
    mean: dict[str, float | None]  # by band, over valid pixels
    stripes: int  # the pixels of gaps that form stripes

    @property
    def total(self) -> int:
        return sum(self.pixels[kind] for kind in _KINDS[:4])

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
            "pixels": self.pixels,
            "shares": self.shares,
            "striped": self.striped,
        }

    def _summary(self) -> Iterator[str | Table]:
        scene, grid = self.scene, self.scene.grid
        known = (
            scene.name,
            display_name(scene.metadata.sensor),
            _LEVELS.get(scene.metadata.level or ""),
            scene.metadata.date,
        )
        yield ", ".join(filter(None, known))
        size = f"{grid.width:,} columns by {grid.height:,} rows"
        if grid.crs:
            code = grid.crs.to_authority()
            pixel = (
                f"{abs(grid.transform.a):g} x {abs(grid.transform.e):g} {grid.crs.units_factor[0]}"
            )
            size += f", pixels of {pixel}, {':'.join(code) if code else 'a CRS with no code'}"
        yield size
        yield f"Values: {scene.metadata.units or 'as stored, since no units are stated'}"
        yield Table(
            ("Band", "Mean"),
            [(band, "-" if m is None else f"{m:.5g}") for band, m in self.mean.items()],
        )
        yield Table(
            ("Pixels in the area" if scene.area else "Pixels", "Count", "Share"),
            [(kind, f"{self.pixels[kind]:,}", f"{self.shares[kind]:.1%}") for kind in _KINDS[:4]],
        )
        if (filled := self.pixels.get("filled")) is not None:
            yield f"Of the valid, {filled:,} are filled from another date: {self.shares['filled']:.1%} of all."
        if self.striped:
            yield Message(
                f"The fill includes stripes like those of Landsat 7 since May 2003 (SLC-off): {self.shares['gaps']:.1%}"
                f" of all pixels. They stay no-data in a map, unless you classify with {Option('fill_gaps', True)}."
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
        yield f"Model {self._figures()['model']}, trained by landcover {self.model.record.get('version')}"
        yield from self.model._summary()
        descriptions = [scene.describe() for scene in self.model.domain.scenes]
        for description in filter(None, dict.fromkeys(descriptions)):
            yield f"Trained on: {description}"


def is_model_file(path: Path) -> bool:
    """The first bytes tell, even of a model that was cut short. A scene's zip has that ending, and other members."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
        return head.startswith(b"PK\x03\x04") and (
            path.suffix.lower() != ".zip" or b"model.json" in head
        )
    except OSError:
        return False


def scene_info(scene: Scene, workers: int | None = None) -> SceneInfo:
    tiles = tiles_of(scene.grid.window)
    counts, sums = np.zeros(len(_KINDS) + 1, np.int64), np.zeros(len(scene.bands))
    for more, added in track(
        stream(partial(_count_tile, scene), tiles, workers), "Reading the scene", len(tiles)
    ):
        counts += more
        sums += added
    pixels = dict(zip(_KINDS, counts[:-1].tolist(), strict=True))
    if not scene.is_filled:
        del pixels["filled"]
    means = (sums / pixels["valid"]).tolist() if pixels["valid"] else [None] * len(sums)
    return SceneInfo(
        scene,
        pixels,
        dict(zip(scene.bands, means, strict=True)),
        int(counts[-1]),
        notes=list(scene.notes),
    )


def _count_tile(scene: Scene, tile: Window) -> tuple[list[int], np.ndarray]:
    around = tile._replace(top=tile.top - MAX_GAP, bottom=tile.bottom + MAX_GAP)
    values, status = pixels = scene.read(around)
    inner, inside = tile.within(around), scene.inside(tile)
    gaps = find_gaps(status)[inner] & inside
    others = (Status.FILL, Status.CLOUD, Status.SHADOW, Status.FILLED)
    kinds = [pixels.valid[inner], *(status[inner] == kind.value for kind in others), gaps]
    sums = values[:, *inner].sum(
        axis=(1, 2), dtype=np.float64, where=inside if scene.area else True
    )
    return [int(np.count_nonzero(kind & inside)) for kind in kinds] + [count_stripes(gaps)], sums
