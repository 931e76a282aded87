"""What a model remembers of the scene that it was trained on, so that it can adapt or refuse another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from landcover.core.band_names import TERRAIN, is_imaged
from landcover.core.grid import Grid
from landcover.core.pixel_sample import PixelSample
from landcover.core.scene import REFLECTIVE_BANDS, Scene
from landcover.errors import ModelError, Option
from landcover.series.dates import date_labels

_LEVELS = {"L1": "Level 1 (top of atmosphere)", "L2": "Level 2 (surface reflectance)"}
_PIXEL_RATIO = 1.4  # lets 25 m stand for 30 m, but not 20 m
_PIXELS_JUDGED = 4096
# Limits on a typical pixel's brightest band, against the model's brightest value. Snow is about three times as bright
# as forest, and clear water up to a hundredth of bright land.
_TOO_BRIGHT = 3.5
_TOO_DARK = 1 / 150


@dataclass(frozen=True)
class Signature:
    bands: tuple[str, ...]
    units: str | None
    sensor: str | None
    level: str | None
    pixel_size: float | None  # metres; None for a scene with no CRS
    low: tuple[float, ...]  # each band's 1st percentile
    high: tuple[float, ...]  # and its 99th
    dates: tuple[
        str, ...
    ] = ()  # if it had several: each one's day as YYYY-MM-DD, or else its scene's name

    @classmethod
    def of(cls, scene: Scene, values: np.ndarray) -> Signature:
        """`values` is (bands, n): valid pixels of `scene` that were seen in training."""
        low, high = map(tuple, np.percentile(values, (1, 99), axis=1).tolist())
        dates = tuple(labels) if len(labels := date_labels(scene)) > 1 else ()
        return cls(
            scene.bands,
            scene.metadata.units,
            scene.metadata.sensor,
            scene.metadata.level,
            pixel_metres(scene.grid),
            low,
            high,
            dates,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in asdict(self).items()
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Signature:
        try:
            bands = tuple(map(str, stored["bands"]))
            low, high = (tuple(map(float, stored[key])) for key in ("low", "high"))
            units, sensor, level = (
                stored[key] and str(stored[key]) for key in ("units", "sensor", "level")
            )
            dates = tuple(map(str, stored.get("dates", ())))
            size = None if stored["pixel_size"] is None else float(stored["pixel_size"])
            if not (
                len(set(bands)) == len(bands) == len(low) == len(high)
                and set(bands) & set(REFLECTIVE_BANDS)
            ):
                raise ValueError("bands and ranges do not match")
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(
                f"The model's record of its bands is damaged ({error}). Train it again."
            ) from error
        return cls(bands, units, sensor, level, size, low, high, dates)

    def adapt(self, scene: Scene, any_units: bool = False) -> Scene:
        """`scene` with the model's bands, in its order and units; a ModelError if it cannot be given them."""
        self._check_metadata(scene)
        adapted = scene.select(self.bands).with_notes(*self._doubts(scene))
        sample = self._sample(adapted)
        if self._fits(sample):
            return adapted
        # A model of plain numbers suits a stack that stores the same numbers and merely adds scale tags.
        if (
            self.units is None
            and (unscaled := adapted.unscaled())
            and self._fits(self._sample(unscaled))
        ):
            return unscaled.with_notes(
                "The scene's scale tags were not applied, since the model was trained on unscaled numbers."
            )
        if any_units:
            return adapted
        low, high = self._reflective_range()
        found = "{:.4g} to {:.4g}".format(*np.percentile(sample, (1, 99)))
        raise ModelError(
            f"The values of {scene.name} ({found}, {scene.metadata.units or 'no units stated'}) "
            "lie far outside the range that "
            f"the model was trained on ({low:.4g} to {high:.4g}, {self.units or 'no units stated'}), and no metadata "
            "say how to convert them. Give the scene in the model's units, or train a model on this scene."
        )

    def _check_metadata(self, scene: Scene) -> None:
        missing = [band for band in self.bands if band not in scene.bands]
        if missing and not any(map(is_imaged, missing)):
            # Elevation brings the rest of the terrain with it.
            layers = [
                band for band in missing if "elevation" not in missing or band not in TERRAIN[1:]
            ]
            raise ModelError(
                f"{scene.name} lacks {', '.join(layers)}, which the model needs. Add each layer with "
                f"{Option('extra')}, name it with {Option('bands')} if it is a band of the scene, "
                "or train a model without it."
            )
        if missing:
            raise ModelError(
                f"The model needs the bands {', '.join(self.bands)}, and {scene.name} lacks {', '.join(missing)}. "
                f"Name them with {Option('bands')} if they are there, or train a model on the bands that the scene has."
            )
        if self.level and scene.metadata.level and self.level != scene.metadata.level:
            raise ModelError(
                f"The model was trained on {_level(self.level)}, but {scene.name} is {_level(scene.metadata.level)}. "
                "Download the scene at the model's level, or train a model on this one."
            )
        size = pixel_metres(scene.grid)
        if (
            size
            and self.pixel_size
            and not 1 / _PIXEL_RATIO <= size / self.pixel_size <= _PIXEL_RATIO
        ):
            raise ModelError(
                f"The model was trained at a pixel size of {self.pixel_size:.4g} m, but that of {scene.name} is "
                f"{size:.4g} m, which changes texture and shape. Resample the scene, or train a model on it."
            )

    def _doubts(self, scene: Scene) -> Iterator[str]:
        if self.sensor and scene.metadata.sensor and self.sensor != scene.metadata.sensor:
            yield (
                f"The model was trained on the sensor {self.sensor} and the scene is from {scene.metadata.sensor}, "
                "whose bands differ a little. Check the map against reference points."
            )
        if self.level and not scene.metadata.level:
            yield f"The scene states no processing level. The model suits it only if it is {_level(self.level)}."
        if scene.metadata.level and not self.level:
            yield (
                f"The scene is {_level(scene.metadata.level)}, "
                "and the level that the model was trained on is unknown."
            )

    @property
    def reflective(self) -> list[int]:
        return [index for index, band in enumerate(self.bands) if band in REFLECTIVE_BANDS]

    def _reflective_range(self) -> tuple[float, float]:
        return min(self.low[i] for i in self.reflective), max(self.high[i] for i in self.reflective)

    def _sample(self, scene: Scene) -> np.ndarray:
        """The reflective bands of some valid pixels, as (bands, n)."""
        return PixelSample.of(scene, _PIXELS_JUDGED, across=3, side=64).values.T[self.reflective]

    def _fits(self, sample: np.ndarray) -> bool:
        """False only for other units. Other land cover, such as all water, may lie well outside the ranges."""
        if sample.size == 0:
            return True
        low, high = self._reflective_range()
        brightness = np.median(np.abs(sample).max(axis=0))
        if not _TOO_DARK * high <= brightness <= _TOO_BRIGHT * high:
            return False
        if (
            low > 5000 and brightness < low / 2
        ):  # raw Level-2 numbers start near 7,300, even over water
            return False
        # On a scale to 10,000 only water stays below 256, and water is darker in the infrared than in the visible.
        infrared = np.array(
            [REFLECTIVE_BANDS.index(self.bands[index]) > 2 for index in self.reflective]
        )
        if high > 1000 and sample.max() <= 255 and infrared.any():
            return bool(np.median(sample[infrared].max(axis=0)) < 0.75 * brightness)
        return True


def pixel_metres(grid: Grid) -> float | None:
    """A pixel's size on the ground, which is unknown without a CRS."""
    return grid.pixel_metres if grid.crs else None


def _level(level: str) -> str:
    return _LEVELS.get(level, level)
