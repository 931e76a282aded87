"""Giving a scene the bands and units of a model, or refusing it if that cannot be done."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from landcover.core.band_names import TERRAIN, is_imaged
from landcover.core.pixel_sample import PixelSample
from landcover.core.scene import REFLECTIVE_BANDS, Scene
from landcover.errors import ModelError, Option
from landcover.model.signature import Signature
from landcover.model.training_scene import TrainingScene

_LEVEL_NAMES = {"L1": "Level 1 (top of atmosphere)", "L2": "Level 2 (surface reflectance)"}
_MAX_PIXEL_RATIO = 1.4  # lets 25 m stand for 30 m, but not 20 m
_PIXELS_SAMPLED = 4096
# Limits on a typical pixel's brightest band, as multiples of the model's brightest value. Snow is
# about three times as bright as forest, and clear water down to a hundredth of bright land.
_TOO_BRIGHT = 3.5
_TOO_DARK = 1 / 150


def select_bands(
    scene: Scene, signature: Signature, training_scenes: Sequence[TrainingScene]
) -> Scene:
    """Return `scene` with the bands of `signature`, in that order.

    Raise a ModelError if it lacks a band, or if its pixel size is that of no training scene.
    """
    _check_bands(scene, signature)
    _check_pixel_size(scene, training_scenes)
    return without_needless_scaling(scene.select(signature.bands), signature)


def without_needless_scaling(scene: Scene, signature: Signature) -> Scene:
    """Return the stored numbers of a stack with scale tags, if those suit a model of numbers."""
    unscaled = scene.unscaled() if signature.units is None else None
    if not unscaled or _has_model_units(_sample_spectra(scene, signature), signature):
        return scene
    if not _has_model_units(_sample_spectra(unscaled, signature), signature):
        return scene
    return unscaled.with_notes(
        "The scene's scale tags were not applied, since the model was trained on unscaled numbers."
    )


def check_values(
    scene: Scene,
    signature: Signature,
    training_scenes: Sequence[TrainingScene],
    any_units: bool = False,
) -> Scene:
    """Return a scene that has no match, with a note on each small difference in its metadata.

    Raise a ModelError if its processing level is not the model's. Values in other units are
    refused too, unless `any_units` is true.
    """
    training_scenes = [trained for trained in training_scenes if not trained.match_of(1)]
    _check_level(scene, training_scenes)
    scene = scene.with_notes(*_metadata_notes(scene, training_scenes))
    if any_units:
        return scene
    spectra = _sample_spectra(scene, signature)
    if _has_model_units(spectra, signature):
        return scene
    low, high = np.percentile(spectra, (1, 99))
    scene_range = _describe_range(low, high, scene.metadata.units)
    model_range = _describe_range(*_reflective_range(signature), signature.units)
    raise ModelError(
        f"The values of {scene.name} ({scene_range}) lie far outside the range that the model was "
        f"trained on ({model_range}), and no metadata say how to convert them. "
        "Give the scene in the model's units, or train a model on this scene."
    )


def _check_bands(scene: Scene, signature: Signature) -> None:
    missing = [band for band in signature.bands if band not in scene.bands]
    if not missing:
        return
    if any(map(is_imaged, missing)):
        raise ModelError(
            f"The model needs the bands {', '.join(signature.bands)}, and {scene.name} lacks "
            f"{', '.join(missing)}. Name them with {Option('bands')} if they are there, "
            "or train a model on the bands that the scene has."
        )
    if "elevation" in missing:  # the other terrain layers are derived from it
        missing = [band for band in missing if band == "elevation" or band not in TERRAIN]
    raise ModelError(
        f"{scene.name} lacks {', '.join(missing)}, which the model needs. Add each layer with "
        f"{Option('extra')}, name it with {Option('bands')} if it is a band of the scene, "
        "or train a model without it."
    )


def _check_level(scene: Scene, training_scenes: Sequence[TrainingScene]) -> None:
    level = scene.metadata.level
    trained_level = _stated_level(training_scenes)
    if level and trained_level and level != trained_level:
        raise ModelError(
            f"The model was trained on {_level_name(trained_level)}, but {scene.name} is "
            f"{_level_name(level)}. Download the scene at the model's level, "
            "or train a model on this one."
        )


def _check_pixel_size(scene: Scene, training_scenes: Sequence[TrainingScene]) -> None:
    nearest = min(training_scenes, key=lambda trained: trained.size_ratio(scene.grid), default=None)
    if nearest and nearest.size_ratio(scene.grid) > _MAX_PIXEL_RATIO:
        raise ModelError(
            f"The model was trained at a pixel size of {nearest.pixel_size:.4g} m, but that of "
            f"{scene.name} is {scene.grid.pixel_metres:.4g} m, which changes texture and shape. "
            "Resample the scene, or train a model on it, alone or with the earlier scenes."
        )


def _metadata_notes(scene: Scene, training_scenes: Sequence[TrainingScene]) -> Iterator[str]:
    """Yield a note on each difference in metadata that is too small for a refusal."""
    sensor = scene.metadata.sensor
    trained_sensors = sorted({trained.metadata.sensor or "" for trained in training_scenes} - {""})
    if sensor and trained_sensors and sensor not in trained_sensors:
        yield (
            f"The model was trained on the sensor {' and '.join(trained_sensors)} and the scene is "
            f"from {sensor}, whose bands differ a little. Check the map against reference points."
        )
    level = scene.metadata.level
    trained_level = _stated_level(training_scenes)
    if trained_level and not level:
        yield (
            "The scene states no processing level. "
            f"The model suits it only if it is {_level_name(trained_level)}."
        )
    if level and not trained_level:
        yield (
            f"The scene is {_level_name(level)}, "
            "and the level that the model was trained on is unknown."
        )


def _stated_level(training_scenes: Sequence[TrainingScene]) -> str | None:
    """Return the processing level of the first training scene that states one."""
    for trained in training_scenes:
        if trained.metadata.level:
            return trained.metadata.level
    return None


def _level_name(level: str) -> str:
    return _LEVEL_NAMES.get(level, level)


def _describe_range(low: float, high: float, units: str | None) -> str:
    return f"{low:.4g} to {high:.4g}, {units or 'no units stated'}"


def _reflective_range(signature: Signature) -> tuple[float, float]:
    low = min(signature.low[index] for index in signature.reflective)
    high = max(signature.high[index] for index in signature.reflective)
    return low, high


def _sample_spectra(scene: Scene, signature: Signature) -> np.ndarray:
    """Return the reflective bands of some valid pixels, as (pixels, bands)."""
    sample = PixelSample.of(scene, _PIXELS_SAMPLED, across=3, side=64)
    return sample.values[:, signature.reflective]


def _has_model_units(spectra: np.ndarray, signature: Signature) -> bool:
    """Return False only for other units. Other land cover, such as open water, passes."""
    if spectra.size == 0:
        return True
    low, high = _reflective_range(signature)
    brightness = np.median(np.abs(spectra).max(axis=1))
    if not _TOO_DARK * high <= brightness <= _TOO_BRIGHT * high:
        return False
    # Raw Level-2 numbers start near 7,300, even over water.
    if low > 5000 and brightness < low / 2:
        return False
    # On a scale to 10,000 only water stays below 256, and water is darkest in the infrared.
    infrared_bands = REFLECTIVE_BANDS[REFLECTIVE_BANDS.index("nir") :]
    infrared = [signature.bands[index] in infrared_bands for index in signature.reflective]
    if high > 1000 and spectra.max() <= 255 and any(infrared):
        return bool(np.median(spectra[:, infrared].max(axis=1)) < 0.75 * brightness)
    return True
