"""Comparing a scene with the training scenes, pixel by pixel, on the land that they share."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from landcover.core.scene import Scene
from landcover.matching.pairs import LEAST_PAIRS, PoorMatch, match_pairs
from landcover.matching.scene_match import DateMatch, bands_by_date
from landcover.matching.shared_pixels import equal_share, is_same_image, lies_on, read_blocks
from landcover.matching.statistics import robust_spread
from landcover.model.training_scene import TrainingScene

_BLOCKS_OF_A_SCENE = 64
_BLOCKS_IN_ALL = 192  # after so many, each further training scene gets one
# What shows that a scene is the training image, so that no more is read:
_EQUAL_PIXELS = 8
_RESAMPLED_PIXELS = 512
# In standard deviations of a band. Smaller shifts are left by resampling, and need no match.
_NO_SHIFT = 0.03
_NO_STRETCH = 0.2  # of the logarithm of a band's contrast
_STANDARD_ERRORS = 2.5


class Pairs(NamedTuple):
    """The same clear pixels in a training scene and in another scene, as (pixels, bands)."""

    trained: TrainingScene
    in_training: np.ndarray
    in_scene: np.ndarray
    spread: np.ndarray  # of each band, in the whole training scene

    @property
    def shifts(self) -> np.ndarray:
        """How far each band's mean has surely moved, in standard deviations."""
        differences = (self.in_scene - self.in_training) / self.spread
        error = differences.std(axis=0) / np.sqrt(len(differences))
        return (np.abs(differences.mean(axis=0)) - _STANDARD_ERRORS * error).clip(0)

    @property
    def agree(self) -> bool:
        """Whether every band has kept its mean and its contrast, as far as these pixels show."""
        floor = 0.05 * self.spread
        stretch = (self.in_scene.std(axis=0) + floor) / (self.in_training.std(axis=0) + floor)
        allowed = _NO_STRETCH + 1 / np.sqrt(len(self.in_scene))
        return bool(self.shifts.max() <= _NO_SHIFT and np.abs(np.log(stretch)).max() <= allowed)


class DateComparison(NamedTuple):
    """What the shared land shows of one date. With all defaults, no land is shared."""

    is_same: bool = False  # it is a training image, or a copy of one
    match: DateMatch | None = None  # fitted now, or the one that this image had in training
    poor: str | None = None  # why no match can be trusted
    pairs: Pairs | None = None

    @property
    def is_trusted(self) -> bool:
        return self.is_same or self.match is not None


class Comparison(NamedTuple):
    """What the shared land shows of a scene."""

    dates: dict[int, DateComparison]  # by the number of the date
    has_same_layers: bool = False  # those of a training scene, such as its elevation

    @property
    def matches(self) -> list[DateMatch]:
        return [date.match for date in self.dates.values() if date.match]

    @property
    def overlaps(self) -> bool:
        return any(date.pairs for date in self.dates.values())

    @property
    def is_training_image(self) -> bool:
        if not self.dates:  # as in a series of an index, which is compared like a layer
            return self.has_same_layers
        return all(date.is_same for date in self.dates.values())


class _Shared(NamedTuple):
    """Some of a training scene's sample, and the scene's values there, with NaN where unseen."""

    trained: TrainingScene
    indexes: np.ndarray
    values: np.ndarray

    def pairs(self, bands: list[int]) -> Pairs:
        is_seen = ~np.isnan(self.values[:, bands]).any(axis=1)
        sampled = self.trained.sample.values[:, bands]
        in_scene = self.values[is_seen][:, bands]
        return Pairs(self.trained, sampled[self.indexes[is_seen]], in_scene, robust_spread(sampled))


def compare(
    scene: Scene,
    training_scenes: Sequence[TrainingScene],
    fit: bool = True,
    skipped_dates: Collection[int] = (),
) -> Comparison:
    """Compare each date of `scene`, which has the model's bands, with that date in training.

    The land outside a study area counts too. With `fit=False`, no new match is fitted, and that
    land is read only to recognise a training scene that has a match.
    """
    all_dates = bands_by_date(scene.bands)
    dates = {date: bands for date, bands in all_dates.items() if date not in skipped_dates}
    imaged = {band for bands in all_dates.values() for band in bands}
    layers = [band for band in range(len(scene.bands)) if band not in imaged]
    shared = _read_shared(scene, training_scenes, all_dates, fit) if dates or layers else []
    compared = {
        date: _compare_date(_all_pairs(shared, bands), date, scene, fit)
        for date, bands in dates.items()
    }
    has_same_layers = bool(layers) and any(
        is_same_image(pairs.in_training, pairs.in_scene, pairs.spread)
        for pairs in _all_pairs(shared, layers)
    )
    return Comparison(compared, has_same_layers)


def _all_pairs(shared: Sequence[_Shared], bands: list[int]) -> list[Pairs]:
    all_pairs = [pixels.pairs(bands) for pixels in shared]
    return [pairs for pairs in all_pairs if len(pairs.in_scene)]


def _read_shared(
    scene: Scene, training_scenes: Sequence[TrainingScene], dates: dict[int, list[int]], fit: bool
) -> list[_Shared]:
    """Read the scene at the training scenes' samples. Stop early if it is one of those images."""
    is_only_scene = len(training_scenes) == 1
    shared = []
    blocks_read = 0
    for trained in training_scenes:
        on_grid = lies_on(trained.sample, scene.grid)
        wanted = on_grid
        if fit or trained.matches:
            wanted = np.ones_like(on_grid)
            # A crop of the training image can show what it is with no read beyond its edge.
            if not on_grid.all():
                probe = next(_read_cumulatively(scene, trained, on_grid), None)
                if probe and _is_proof(probe, dates, is_only_scene):
                    return [probe]

        pixels = None
        is_checked = False  # once enough pixels have failed the proof, more would fail it too
        for pixels in islice(_read_cumulatively(scene, trained, wanted), _BLOCKS_OF_A_SCENE):
            if not is_checked and _is_proof(pixels, dates, is_only_scene):
                return [pixels]
            is_checked = len(pixels.indexes) >= _RESAMPLED_PIXELS
            blocks_read += 1
            if blocks_read >= _BLOCKS_IN_ALL:
                break
        if pixels:
            shared.append(pixels)
    return shared


def _read_cumulatively(
    scene: Scene, trained: TrainingScene, is_wanted: np.ndarray
) -> Iterator[_Shared]:
    """Read the wanted pixels of a sample block by block, and yield all so far after each."""
    sample = trained.sample
    wanted = np.flatnonzero(is_wanted)
    part = sample._replace(places=sample.places[wanted], values=sample.values[wanted])
    blocks = []
    for block in read_blocks(part, scene):
        blocks.append(block)
        indexes, values = map(np.concatenate, zip(*blocks, strict=True))
        order = np.argsort(indexes)  # the sample's own order, which is random
        yield _Shared(trained, wanted[indexes[order]], values[order])


def _is_proof(pixels: _Shared, dates: dict[int, list[int]], is_only_scene: bool) -> bool:
    """Tell whether these pixels are enough to show that every date is the training image.

    Among several training scenes, a close copy is no proof, since another may be the exact one.
    """
    for date, bands in dates.items():
        pairs = _as_in_training(pixels.pairs(bands), date)
        count = len(pairs.in_scene)
        if count < _EQUAL_PIXELS:
            return False
        arrays = pairs.in_training, pairs.in_scene, pairs.spread
        is_close_copy = is_only_scene and count >= _RESAMPLED_PIXELS and is_same_image(*arrays)
        if not is_close_copy and equal_share(*arrays) < 0.5:
            return False
    return True


def _as_in_training(pairs: Pairs, date: int) -> Pairs:
    """Give the scene's values the match that the training scene had, if it had one."""
    match = pairs.trained.match_of(date)
    if not match or not match.spectral:
        return pairs
    return pairs._replace(in_scene=match.spectral.apply_to_rows(pairs.in_scene))


def _compare_date(candidates: list[Pairs], date: int, scene: Scene, fit: bool) -> DateComparison:
    if not candidates:
        return DateComparison()
    same = _find_same_image(
        candidates, date, is_matched=any(used.date == date for used in scene.matches)
    )
    if same:
        return same

    most = max(len(pairs.in_scene) for pairs in candidates)
    # A training scene that shares much land comes first, and then one with the same pixel size.
    candidates = sorted(
        candidates,
        key=lambda pairs: (
            len(pairs.in_scene) < max(most / 2, LEAST_PAIRS),
            round(pairs.trained.size_ratio(scene.grid), 1),
            -len(pairs.in_scene),
        ),
    )
    first = candidates[0]
    if not fit:
        return DateComparison(pairs=min(candidates, key=lambda pairs: pairs.shifts.max()))
    if most >= LEAST_PAIRS and first.agree:
        return DateComparison(pairs=first)

    reasons = []
    for pairs in candidates:
        whole = pairs.trained.sample.values[:, bands_by_date(scene.bands)[date]]
        match = match_pairs(pairs.in_training, pairs.in_scene, pairs.spread, whole)
        if isinstance(match, PoorMatch):
            reasons.append(match.reason)
            continue
        fitted = DateMatch(match.spectral, pairs.trained.title, match.correlation, date)
        return DateComparison(match=fitted, pairs=pairs)
    return DateComparison(poor=reasons[0], pairs=first)


def _find_same_image(candidates: list[Pairs], date: int, is_matched: bool) -> DateComparison | None:
    """Return the comparison with the training image that the date is a copy of, if any."""
    copies = []
    for pairs in candidates:
        tried = pairs if is_matched else _as_in_training(pairs, date)
        arrays = tried.in_training, tried.in_scene, tried.spread
        if is_same_image(*arrays):
            copies.append((equal_share(*arrays), pairs))
    if not copies:
        return None
    _, pairs = max(copies, key=lambda copy: copy[0])
    match = None if is_matched else pairs.trained.match_of(date)
    return DateComparison(is_same=True, match=match, pairs=pairs)
