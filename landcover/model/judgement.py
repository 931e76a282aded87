"""Judging whether a scene is like the training scenes, so that the model's map can be trusted.

Every scene here already has the model's bands and units.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from landcover.core.grid import Grid, place_on
from landcover.core.pixel_sample import PixelSample
from landcover.core.scene import REFLECTIVE_BANDS, Scene
from landcover.model.known_spectra import KnownSpectra
from landcover.model.signature import Signature
from landcover.model.training_domain import TrainingDomain
from landcover.model.training_scene import SharedPixels

_PIXELS_JUDGED = 400
# Changes in the values of the same pixels, in standard deviations of a band:
_SAME_IMAGE = 0.15  # within this, the scene is the training image
_MAX_SHIFT = 0.75  # past this, the scene is refused
# Distances to the nearest known spectrum, in the steps of `KnownSpectra`:
_CLOSE = 1.6  # a pixel within this is surely known
_ORDINARY = 2.0  # a scene whose median is within this is familiar
_FAR = 5.0  # a scene whose median is past this is unfamiliar
_GAINS_TRIED = 2 ** (np.r_[-24:-1, 2:25] / 12)
_SCENE_SIDE = 8000  # pixels; tiles that are further apart are not parts of one image


def find_shared_pixels(scene: Scene, domain: TrainingDomain) -> list[SharedPixels]:
    """Return the pixels that `scene` shares with each training scene that it overlaps."""
    shared = [trained.shared_pixels(scene) for trained in domain.scenes]
    return [pixels for pixels in shared if pixels is not None]


def is_training_image(shared: Sequence[SharedPixels], signature: Signature) -> bool:
    """Return whether the scene's values equal those of a training scene where they overlap."""
    tolerance = _SAME_IMAGE * _band_deviations(signature)
    for pixels in shared:
        change = np.median(np.abs(pixels.in_scene - pixels.in_training), axis=0)
        if (change <= tolerance).all():
            return True
    return False


def find_objection(scene: Scene, signature: Signature, domain: TrainingDomain) -> str | None:
    """Say how a scene differs from the training scenes, or return None if it may be mapped."""
    shared = find_shared_pixels(scene, domain)
    if is_training_image(shared, signature):
        return None
    values = PixelSample.of(scene, _PIXELS_JUDGED).values
    if not len(values):
        return None
    return (
        _objection_on_overlap(shared, values, signature, domain)
        or _objection_by_spectra(scene, values, signature, domain)
        or _objection_by_ranges(scene, values, signature, domain)
    )


def _objection_on_overlap(
    shared: Sequence[SharedPixels], values: np.ndarray, signature: Signature, domain: TrainingDomain
) -> str | None:
    """Object if the values have shifted where the scene overlaps the training scenes."""
    # The area may now look like a training scene that it does not overlap.
    if len(shared) < len(domain.scenes):
        return None

    def band_shifts(pixels: SharedPixels) -> np.ndarray:
        shift = np.median(pixels.in_scene - pixels.in_training, axis=0)
        return np.abs(shift) / _band_deviations(signature)

    nearest = min(shared, key=lambda pixels: band_shifts(pixels).max())
    shifts = band_shifts(nearest)
    if shifts.max() <= _MAX_SHIFT:
        return None
    # The cover of a small area may truly have changed, but then its pattern has changed too.
    covers_most = min(pixels.overlap for pixels in shared) > 0.5
    band = shifts.argmax()
    if not covers_most and not _same_pattern(
        nearest.in_training[:, band], nearest.in_scene[:, band]
    ):
        return None
    changes = _describe_changes(
        signature.bands,
        before=np.median(nearest.in_training, axis=0),
        after=np.median(nearest.in_scene, axis=0),
        sizes=shifts,
    )
    objection = f"on the ground that the model was trained on, {changes}"
    mistake = domain.known and _likely_mistake(values[:, signature.reflective], domain.known)
    if mistake:
        return f"{objection}; {mistake}"
    return objection


def _objection_by_spectra(
    scene: Scene, values: np.ndarray, signature: Signature, domain: TrainingDomain
) -> str | None:
    """Object if most of the scene's spectra are far from all known spectra."""
    known = domain.known
    if known is None:
        return None
    spectra = values[:, signature.reflective]
    steps = known.steps(spectra)
    if np.median(steps) <= _ORDINARY:
        return None
    trained_median = np.median(known.spectra, axis=0)
    scene_median = np.median(spectra, axis=0)
    sizes = np.abs(scene_median - trained_median) / (known.spectra.std(axis=0) + 1e-12)
    changes = _describe_changes(signature.bands, trained_median, scene_median, sizes)
    is_other_tile = _is_other_tile(scene, domain)
    if is_other_tile and _is_water(signature.bands, trained_median, scene_median):
        return None
    mistake = _likely_mistake(spectra, known)
    if mistake:
        return f"{mistake}, and {changes}"

    unfamiliar_share = np.mean(known.familiarity(spectra) < 1)
    close_share = np.mean(steps <= _CLOSE)
    if np.median(steps) > _FAR and close_share < 0.02:
        unfamiliar_share = max(unfamiliar_share, np.mean(steps > _FAR))
    if unfamiliar_share <= 0.5:
        return None
    if any(_is_small_crop(scene.grid, trained.grid) for trained in domain.scenes):
        return None
    # Another tile of a training image may hold a new cover. It passes if it has some known
    # spectra, or if it is about as bright.
    outside = _outside_range(np.median(values, axis=0), signature, margin=0)
    in_range = not outside[signature.reflective].any()
    as_bright = in_range and np.allclose(scene_median, trained_median, rtol=0.2, atol=0)
    if is_other_tile and (close_share >= 0.05 or as_bright):
        return None
    # A model of format 1 knows only its labels' spectra, but it knows the whole scene's ranges.
    outside_share = _outside_range(values, signature, margin=0).any(axis=1).mean()
    if not domain.values.size and outside_share < 0.25:
        return None
    return f"{unfamiliar_share:.0%} of its pixels are like none seen in training, and {changes}"


def _objection_by_ranges(
    scene: Scene, values: np.ndarray, signature: Signature, domain: TrainingDomain
) -> str | None:
    """Judge each band that has no known spectra by its range."""
    # Elevation and the like may differ more on another tile of the training image.
    is_other_tile = _is_other_tile(scene, domain)
    margin = 4 if is_other_tile else 1
    outside_shares = _outside_range(values, signature, margin).mean(axis=0)
    for index, band in enumerate(signature.bands):
        low = signature.low[index]
        high = signature.high[index]
        if low == high or (domain.known and index in signature.reflective):
            continue
        least, most = np.percentile(values[:, index], (1, 99))
        far_smaller = least < most and max(-least, most) < max(-low, high) / 50
        in_other_units = (
            far_smaller and band not in REFLECTIVE_BANDS and (not is_other_tile or most < low / 50)
        )
        if outside_shares[index] > 0.5 or in_other_units:
            return (
                f"its {band} runs from {least:.4g} to {most:.4g}, "
                f"against {low:.4g} to {high:.4g} in training"
            )
    return None


def _likely_mistake(spectra: np.ndarray, known: KnownSpectra) -> str | None:
    """Name the wrong gain, offset or band order whose undoing makes the spectra familiar."""
    distance, mistake = min(
        (np.median(known.steps(corrected)), description)
        for corrected, description in _undo_mistakes(spectra, known.spectra)
    )
    times_closer = np.median(known.steps(spectra)) / max(distance, 1e-6)
    if (distance <= _ORDINARY and times_closer >= 2) or (distance <= _FAR and times_closer >= 3):
        return mistake
    return None


def _undo_mistakes(spectra: np.ndarray, known: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    """Yield the spectra with each common mistake undone, and a description of that mistake."""
    for gain in _GAINS_TRIED:
        yield spectra / gain, f"its values look about {gain:.2g} times as large as they should"
    for offset in np.median(spectra, axis=0) - np.median(known, axis=0):
        direction = "high" if offset > 0 else "low"
        yield spectra - offset, f"its values look about {abs(offset):.3g} too {direction}"
    bands = np.arange(spectra.shape[1])
    orders = [np.roll(bands, 1), np.roll(bands, -1), bands[::-1]]
    for first, second in itertools.combinations(bands, 2):
        swapped = bands.copy()
        swapped[[first, second]] = [second, first]
        orders.append(swapped)
    for order in orders:
        yield spectra[:, order], "its bands look to be in another order than their names say"


def _band_deviations(signature: Signature) -> np.ndarray:
    """Estimate each band's standard deviation from its 1st and 99th percentiles."""
    return np.maximum(np.subtract(signature.high, signature.low) / 5, 1e-12)


def _same_pattern(before: np.ndarray, after: np.ndarray) -> bool:
    if len(before) < 16 or np.ptp(before) == 0 or np.ptp(after) == 0:
        return False
    return bool(np.corrcoef(before, after)[0, 1] > 0.9)


def _is_small_crop(grid: Grid, trained: Grid) -> bool:
    """Return whether `grid` is so small a part of `trained` that the sample may miss its cover."""
    window = place_on(trained, grid)
    is_small = 16 * grid.height * grid.width < trained.height * trained.width
    return window is not None and is_small and window.intersect(trained.window) == window


def _is_other_tile(scene: Scene, domain: TrainingDomain) -> bool:
    """Return whether the scene's grid could be another tile of a training image."""
    for trained in domain.scenes:
        window = place_on(trained.grid, scene.grid)
        if window is None or window == trained.grid.window:
            continue
        if max(abs(window.top), abs(window.left)) < _SCENE_SIDE:
            return True
    return False


def _is_water(bands: Sequence[str], trained: np.ndarray, spectrum: np.ndarray) -> bool:
    """Return whether a spectrum is darker than the training scene's mainly in the infrared."""
    if "nir" not in bands[1:]:
        return False
    nir = bands.index("nir")
    ratios = spectrum / np.maximum(trained, 1e-9)
    visible = min(1, ratios[:nir].min())
    return bool(ratios[nir:].max() < 0.6 * visible or ratios[-1] < 0.1 * visible)


def _outside_range(values: np.ndarray, signature: Signature, margin: float) -> np.ndarray:
    """Mark the values that lie outside their band's range by over `margin` times its width."""
    low = np.array(signature.low)
    high = np.array(signature.high)
    allowed = margin * (high - low)
    return (values < low - allowed) | (values > high + allowed)


def _describe_changes(
    bands: Sequence[str], before: np.ndarray, after: np.ndarray, sizes: np.ndarray
) -> str:
    """Give the medians of up to three bands, those whose changes have the largest `sizes`."""
    largest = np.argsort(-sizes, kind="stable")[:3]
    changes = [
        f"of {bands[index]} is {after[index]:.4g} (was {before[index]:.4g})"
        for index in largest
        if sizes[index] >= sizes.max() / 3
    ]
    return "the median " + ", ".join(changes)
