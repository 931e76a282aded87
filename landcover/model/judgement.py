"""Judging whether the dates and layers that were not matched can be mapped as they are.

Every scene here already has the model's bands and units.
"""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence

import numpy as np

from landcover.core.band_names import undated
from landcover.core.grid import Grid, place_on
from landcover.core.pixel_sample import PixelSample
from landcover.core.scene import REFLECTIVE_BANDS, Scene
from landcover.matching.pairs import LEAST_PAIRS
from landcover.matching.scene_match import DateMatch, bands_by_date
from landcover.model.comparison import Comparison
from landcover.model.known_spectra import FAR, ORDINARY
from landcover.model.mistakes import likely_mistake
from landcover.model.signature import Signature
from landcover.model.training_domain import TrainingDomain
from landcover.series.period import Period
from landcover.series.prediction import BandPredictor

_PIXELS_JUDGED = 400
# The shift of the shared pixels past which a scene is refused, in standard deviations of a band:
_MAX_SHIFT = 0.2
_MAX_SHIFT_UNMATCHED = 0.75  # where the user has turned matching off
_CLOSE = 1.6  # steps of `KnownSpectra`; a pixel within this is surely known
_SCENE_SIDE = 8000  # pixels; tiles that are further apart are not parts of one image
# The `BandPredictor.misfit` past which a pixel of another year is unfamiliar. The median is 0.8 in
# training, 1.3 to 3.1 on other fields of the same year, and 3.6 to 6.9 in years that mapped badly.
_MAX_MISFIT = 3
_HALF_YEAR = datetime.timedelta(183)


def objection_on_shared_land(comparison: Comparison, bands: Sequence[str]) -> str | None:
    """Say how a date that has no match differs where the model was trained, if it does."""
    for date, compared in comparison.dates.items():
        pairs = compared.pairs
        if compared.is_trusted or not pairs:
            continue
        if compared.poor and len(pairs.in_scene) >= LEAST_PAIRS:
            is_refused = not pairs.agree
        elif compared.poor:
            is_refused = pairs.shifts.max() > _MAX_SHIFT
        else:
            is_refused = pairs.shifts.max() > _MAX_SHIFT_UNMATCHED
        if not is_refused:
            continue
        changes = _describe_changes(
            [bands[index] for index in bands_by_date(bands)[date]],
            before=np.median(pairs.in_training, axis=0),
            after=np.median(pairs.in_scene, axis=0),
            sizes=pairs.shifts,
        )
        objection = f"on the land that the model was trained on, {changes}"
        if compared.poor:
            return f"{objection}. It cannot be matched, since {compared.poor}"
        return objection
    return None


def notes_on_unmatched(comparison: Comparison) -> Iterator[str]:
    """Yield a note for each date that shares land with a training scene, but has no match."""
    for date, compared in comparison.dates.items():
        if compared.poor and compared.pairs:
            subject = "The scene" if len(comparison.dates) == 1 else f"Date {date}"
            yield (
                f"{subject} was not matched to {compared.pairs.trained.title}, "
                f"since {compared.poor}."
            )


def objection_by_values(
    scene: Scene, signature: Signature, domain: TrainingDomain, comparison: Comparison
) -> str | None:
    """Say how the bands that the shared land does not vouch for differ from those in training."""
    judged = _bands_to_judge(scene.bands, comparison)
    if not judged:
        return None
    values = PixelSample.of(scene, _PIXELS_JUDGED).values
    if not len(values):
        return None

    if domain.known and signature.reflective[0] in judged:
        objection = _objection_by_spectra(scene, values, signature, domain)
        if objection:
            return objection
        judged = [index for index in judged if index not in signature.reflective]
    return _objection_by_ranges(scene, values, signature, domain, judged)


def objection_to_other_year(
    scene: Scene,
    signature: Signature,
    domain: TrainingDomain,
    relation: BandPredictor,
    comparison: Comparison,
) -> str | None:
    """Say how the seasons of another year, taken together, differ from those in training.

    Each season alone may hold only known spectra, such as green and bare fields, while they follow
    each other as in no known crop. The year of training is not judged so, since there a poor fit
    comes from other fields, and not from other weather.
    """
    if len(signature.seasons) < 2 or not _is_other_year(scene, domain):
        return None
    spectrum = [signature.bands[index] for index in signature.reflective]
    is_seasonal = np.array([undated(band)[0] in spectrum for band in scene.bands])
    unmatched = is_seasonal[_bands_to_judge(scene.bands, comparison)].sum()
    if unmatched <= is_seasonal.sum() / 2:  # shared land vouches for the year
        return None
    values = PixelSample.of(scene, _PIXELS_JUDGED).values
    if not len(values):
        return None
    misfits = relation.misfit(np.where(is_seasonal, values, np.nan))
    unfamiliar_share = np.mean(misfits > _MAX_MISFIT)
    if unfamiliar_share <= 0.5:
        return None
    return (
        f"it is of another year, and {unfamiliar_share:.0%} of its pixels change through the "
        "seasons like none seen in training"
    )


def borrowed_match(scene: Scene, signature: Signature, domain: TrainingDomain) -> DateMatch | None:
    """Return the match of a training scene that suits a scene which shares no land with any.

    So a model that learned from two sensors or seasons maps either, also on other land.
    """
    if not domain.known or not any(trained.match_of(1) for trained in domain.scenes):
        return None
    values = PixelSample.of(scene, _PIXELS_JUDGED).values[:, bands_by_date(scene.bands)[1]]
    if not len(values):
        return None
    same_day = [trained for trained in domain.scenes if trained.has_day_of(scene)]
    distances = []
    matches = [trained.match_of(1) for trained in same_day or domain.scenes]
    for match in matches:
        spectra = values
        if match and match.spectral:
            spectra = match.spectral.apply_to_rows(values)
        distances.append(np.median(domain.known.steps(spectra[:, signature.reflective])))
    return matches[np.argmin(distances)]


def _bands_to_judge(bands: Sequence[str], comparison: Comparison) -> list[int]:
    """Return the indexes of the bands that the shared land does not vouch for."""
    dates = bands_by_date(bands)
    judged = []
    for date, compared in comparison.dates.items():
        if not compared.is_trusted:
            judged += dates[date]
    if not comparison.has_same_layers:
        imaged = {index for indexes in dates.values() for index in indexes}
        judged += [index for index in range(len(bands)) if index not in imaged]
    return judged


def _objection_by_spectra(
    scene: Scene, values: np.ndarray, signature: Signature, domain: TrainingDomain
) -> str | None:
    """Object if most of the scene's spectra are far from all known spectra."""
    known = domain.known
    assert known
    spectra = values[:, signature.reflective]
    steps = known.steps(spectra)
    if np.median(steps) <= ORDINARY:
        return None
    trained_median = np.median(known.spectra, axis=0)
    scene_median = np.median(spectra, axis=0)
    sizes = np.abs(scene_median - trained_median) / (known.spectra.std(axis=0) + 1e-12)
    changes = _describe_changes(signature.bands, trained_median, scene_median, sizes)
    is_other_tile = _is_other_tile(scene, domain)
    if is_other_tile and _is_water(signature.bands, trained_median, scene_median):
        return None
    mistake = likely_mistake(spectra, known)
    if mistake:
        return f"{mistake}, and {changes}"

    unfamiliar_share = np.mean(known.familiarity(spectra) < 1)
    close_share = np.mean(steps <= _CLOSE)
    if np.median(steps) > FAR and close_share < 0.02:
        unfamiliar_share = max(unfamiliar_share, np.mean(steps > FAR))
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
    scene: Scene,
    values: np.ndarray,
    signature: Signature,
    domain: TrainingDomain,
    judged: Sequence[int],
) -> str | None:
    """Judge the bands with the indexes `judged`, which have no known spectra, by their ranges."""
    # Elevation and the like may differ more on another tile of the training image.
    is_other_tile = _is_other_tile(scene, domain)
    margin = 4 if is_other_tile else 1
    outside_shares = _outside_range(values, signature, margin).mean(axis=0)
    for index in sorted(judged):
        band = signature.bands[index]
        low = signature.low[index]
        high = signature.high[index]
        if low == high:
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


def _is_other_year(scene: Scene, domain: TrainingDomain) -> bool:
    """Return whether the scene states a day that is over half a year from every training scene."""
    if not scene.metadata.date:
        return False
    day = Period.parse(scene.metadata.date, scene.metadata.date).middle  # a tag may give a year
    dates = [trained.metadata.date for trained in domain.scenes if trained.metadata.date]
    return all(abs(day - datetime.date.fromisoformat(date)) > _HALF_YEAR for date in dates)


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
