"""Predicting the bands that a pixel of a stack lacks from those that it has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from landcover._numba.lanes import exp2, kernel, largest, load16, total
from landcover.core.band_names import count_dates
from landcover.core.grid import Window
from landcover.core.names import listed
from landcover.core.pixel_sample import PixelSample
from landcover.core.scene import Pixels, Read, Scene, Status
from landcover.errors import TrainingError
from landcover.series.stacking import seen_by_band, without_empty_dates

KINDS = 16  # the mixture's components, or kinds of ground; they fill one vector of the kernel
_SAMPLE_PIXELS = 6000
_ROUNDS = 20
# This share of each band's variance is added as noise. Without it, bands that nearly repeat each
# other would rule the prediction.
_NOISE = 0.002
_SHARE_NOTED = 0.005  # a smaller share of a sample says too little


def complete(scene: Scene, predictor: BandPredictor | None = None) -> Scene:
    """Return a stack with predicted values wherever one of its dates or layers lacks a pixel.

    Args:
        scene: What `Series.stacked` gave. A scene of one date is returned as it is.
        predictor: That of a model. The result then has its bands only. With none, or with one
            that needs other bands, a predictor is fitted on this scene.
    """
    if not scene.parts or (scene.completed_by and predictor in (None, scene.completed_by)):
        return scene
    if predictor is None or not set(predictor.bands) <= set(scene.bands):
        scenes, _ = complete_together([scene], workers=1)
        return scenes[0]
    scene = scene.select(predictor.bands)
    bit_of_band = {band: part.bit for part in scene.parts for band in part.bands}
    band_bits = np.array([bit_of_band[band] for band in scene.bands], np.uint32)
    read = partial(_read_completed, scene.read, predictor, band_bits)
    return with_filled_stripes(replace(scene, read=read, completed_by=predictor), predictor)


def with_filled_stripes(scene: Scene, predictor: BandPredictor) -> Scene:
    """Correct the predictions of a completed stack by the seen pixels near them."""
    if not (scene.parts and predictor.stripe_reach):
        return scene
    from landcover.series.filling.stacks import StripeFiller

    return replace(scene, read=StripeFiller(scene, predictor.means, predictor.covariance))


def complete_together(
    scenes: Sequence[Scene], workers: int | None
) -> tuple[list[Scene], BandPredictor | None]:
    """Fit one predictor on all the stacks, and return them completed by it, with the predictor.

    Dates that are empty in every stack are dropped. Scenes of one date need no predictor.
    """
    scenes = without_empty_dates(scenes)
    bands = scenes[0].bands
    if not scenes[0].parts and count_dates(bands) == 1:
        return scenes, None
    for scene in scenes:
        missing = [band for band in bands if band not in scene.bands]
        if missing:
            raise TrainingError(
                f"{scene.name} lacks {listed(missing)}. Train on scenes that have the same bands."
            )

    scenes = [scene.select(bands) for scene in scenes]
    count = max(_SAMPLE_PIXELS // len(scenes), 256)
    sample = np.vstack([sample_seen(scene, count, across=8, workers=workers) for scene in scenes])
    predictor = BandPredictor.fit(bands, sample)
    notes = list(_notes_on_missing(scenes[0], sample))
    return [complete(scene, predictor).with_notes(*notes) for scene in scenes], predictor


def sample_seen(scene: Scene, count: int, across: int, workers: int | None = 1) -> np.ndarray:
    """Return up to `count` valid pixels as (pixels, bands), with NaN for what a pixel lacks.

    They come from `across` by `across` windows that are spread over the scene.
    """

    def read_with_nan(window: Window) -> Pixels:
        pixels = scene.read(window)
        if pixels.seen is None or not scene.parts:
            return pixels
        is_seen = seen_by_band(scene, pixels.seen)
        return pixels._replace(values=np.where(is_seen, pixels.values, np.float32(np.nan)))

    return PixelSample.of(replace(scene, read=read_with_nan), count, across, 64, workers).values


def _notes_on_missing(scene: Scene, sample: np.ndarray) -> Iterator[str]:
    for part in scene.parts:
        is_missing = np.isnan(sample[:, scene.bands.index(part.bands[0])])
        share = np.count_nonzero(is_missing) / max(len(sample), 1)
        if share >= _SHARE_NOTED:
            yield f"{part.title} is predicted on about {share:.0%} of the area, which it lacks."


def _read_completed(
    read: Read, predictor: BandPredictor, band_bits: np.ndarray, window: Window
) -> Pixels:
    """`band_bits` holds, for each band, the bit of `Pixels.seen` that belongs to it."""
    pixels = read(window)
    assert pixels.seen is not None
    all_bits = np.bitwise_or.reduce(band_bits)
    seen = pixels.seen.reshape(-1) & all_bits
    places = np.flatnonzero((seen != all_bits) & (seen != 0))
    if not len(places):
        return pixels

    values = np.ascontiguousarray(pixels.values)
    patterns = seen[places]
    # Neighbours mostly lack the same bands, so only the start of each run needs to be sorted.
    run_starts = np.diff(patterns, prepend=np.uint32(0)) != 0
    for pattern in np.unique(patterns[run_starts]):
        predictor.predict(
            values.reshape(len(values), -1),
            places=places[patterns == pattern],
            seen=band_bits & pattern != 0,
        )
    status = pixels.status.copy()
    flat_status = status.reshape(-1)
    # The stack does not count an empty date as missing, since it may be dropped.
    flat_status[places[flat_status[places] == Status.VALID]] = Status.PREDICTED
    return pixels._replace(values=values, status=status)


class _Conditional(NamedTuple):
    """The mixture given some of its bands. It takes values minus the mixture's mean."""

    precision: np.ndarray  # (seen, seen)
    # The log odds of each kind are values @ odds_slopes + odds_offsets.
    odds_slopes: np.ndarray  # (seen, KINDS)
    odds_offsets: np.ndarray  # (KINDS,)
    # Within a kind, all the bands are slopes @ values + offsets[:, kind].
    slopes: np.ndarray  # (bands, seen)
    offsets: np.ndarray  # (bands, KINDS)


@dataclass(frozen=True, eq=False)
class BandPredictor:
    """A mixture of Gaussians that share one covariance, over all the bands of a stack.

    A prediction is linear within a kind of ground, such as water or a crop, and each kind has its
    own change between dates.
    """

    bands: tuple[str, ...]
    shares: np.ndarray  # (KINDS,)
    means: np.ndarray  # (KINDS, bands)
    covariance: np.ndarray  # (bands, bands)
    # Whether seen pixels nearby correct a prediction. Not so in the models of release 0.2.0.
    fills_stripes: bool = True

    @classmethod
    def fit(cls, bands: tuple[str, ...], values: np.ndarray) -> BandPredictor:
        """Fit the mixture by expectation maximisation.

        `values` is (pixels, bands), with NaN for what a pixel lacks. No row needs to be whole.
        """
        if not len(values):
            values = np.zeros((1, len(bands)))
        values = values.astype(float)
        known = np.ma.masked_invalid(values)
        mean = known.mean(axis=0).filled(0)
        deviation = known.std(axis=0).filled(0)
        deviation[deviation == 0] = 1
        values = (values - mean) / deviation

        seeds = np.random.default_rng(0).choice(values, KINDS)
        mixture = cls(
            bands,
            shares=np.full(KINDS, 1 / KINDS),
            means=np.array([_fill_from_nearest(seed, values) for seed in seeds]),
            covariance=np.eye(len(bands)) / 4,
        )
        groups = [(seen, values[rows][:, seen]) for seen, rows in _group_by_bands_seen(values)]
        for _ in range(_ROUNDS):
            mixture = mixture._improved(groups)
        return replace(
            mixture,
            means=mixture.means * deviation + mean,
            covariance=mixture.covariance * np.outer(deviation, deviation),
        )

    def predict(self, values: np.ndarray, places: np.ndarray, seen: np.ndarray) -> None:
        """Write predictions into `values`, which is contiguous float32 (bands, pixels).

        `places` indexes the pixels to predict. All of them have the bands where `seen` is True.
        """
        given = self._given(seen)
        _predict(
            values,
            places,
            np.flatnonzero(seen),
            np.flatnonzero(~seen),
            self._mean.astype(np.float32),
            np.ascontiguousarray(given.odds_slopes / np.log(2), np.float32),
            np.ascontiguousarray(given.odds_offsets / np.log(2), np.float32),
            np.ascontiguousarray(given.slopes, np.float32),
            np.ascontiguousarray(given.offsets, np.float32),
        )

    def misfit(self, values: np.ndarray) -> np.ndarray:
        """Return how badly each row of (pixels, bands) fits the nearest kind of ground.

        That is its squared Mahalanobis distance, divided by the number of bands that are not NaN.
        """
        misfits = np.zeros(len(values))
        for seen, rows in _group_by_bands_seen(values):
            differences = values[rows][:, None, seen] - self.means[:, seen]
            squares = differences @ self._given(seen).precision * differences
            misfits[rows] = squares.mean(axis=2).min(axis=1)
        return misfits

    @property
    def stripe_reach(self) -> int:
        """How many pixels away a seen pixel may correct a prediction."""
        if not self.fills_stripes or count_dates(self.bands) == 1:
            return 0
        from landcover.series.filling._kernels import REACH

        return REACH

    @property
    def _mean(self) -> np.ndarray:
        return self.shares @ self.means

    def _given(self, seen: np.ndarray) -> _Conditional:
        means = self.means - self._mean
        seen_means = means[:, seen].T
        precision = np.linalg.inv(self.covariance[np.ix_(seen, seen)])
        odds_slopes = precision @ seen_means
        slopes = self.covariance[:, seen] @ precision
        return _Conditional(
            precision=precision,
            odds_slopes=odds_slopes,
            odds_offsets=np.log(self.shares) - (seen_means * odds_slopes).sum(axis=0) / 2,
            slopes=slopes,
            offsets=means.T - slopes @ seen_means,
        )

    def _improved(self, groups: Sequence[tuple[np.ndarray, np.ndarray]]) -> BandPredictor:
        """Run one round. A group is a mask of bands, and the rows that have just those bands."""
        mean = self._mean
        counts = np.full(KINDS, 1e-6)
        sums = np.zeros_like(self.means)
        squares = np.zeros_like(self.covariance)
        for seen, values in groups:
            given = self._given(seen)
            centred = values - mean[seen]
            log_odds = centred @ given.odds_slopes + given.odds_offsets
            memberships = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
            memberships /= memberships.sum(axis=1, keepdims=True)
            members = memberships.sum(axis=0)

            linear = centred @ given.slopes.T
            linear_by_kind = memberships.T @ linear
            cross = given.offsets @ linear_by_kind
            unexplained = self.covariance - given.slopes @ self.covariance[seen]
            squares += (
                linear.T @ linear
                + cross
                + cross.T
                + given.offsets * members @ given.offsets.T
                + len(centred) * unexplained
            )
            counts = counts + members
            sums = sums + linear_by_kind + (given.offsets * members).T

        means = sums / counts[:, None]
        covariance = (squares - sums.T @ means) / counts.sum() + _NOISE * np.eye(len(mean))
        return BandPredictor(
            self.bands,
            shares=counts / counts.sum(),
            means=means + mean,
            covariance=(covariance + covariance.T) / 2,
        )


def _fill_from_nearest(row: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `row`, with each NaN replaced from the nearest of `rows` that has a value, or by 0."""
    distances = np.ma.masked_invalid((rows - row) ** 2).mean(axis=1).filled(np.inf)
    candidates = np.vstack([row, rows[np.argsort(distances, kind="stable")], np.zeros(len(row))])
    first_with_value = np.isfinite(candidates).argmax(axis=0)
    return candidates[first_with_value, np.arange(len(row))]


def _group_by_bands_seen(values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each set of bands that some rows have, and those rows. Both are masks."""
    patterns, pattern_of_row = np.unique(~np.isnan(values), axis=0, return_inverse=True)
    for index, seen in enumerate(patterns):
        yield seen, pattern_of_row.reshape(-1) == index


@kernel
def _predict(
    values: np.ndarray,
    places: np.ndarray,
    seen: np.ndarray,
    missing: np.ndarray,
    mean: np.ndarray,
    odds_slopes: np.ndarray,
    odds_offsets: np.ndarray,
    slopes: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """The arrays are those of `_Conditional`, but the log odds are to base 2."""
    centred = np.empty(len(seen), np.float32)
    for pixel in places:
        log_odds = load16(odds_offsets, 0)
        for index in range(len(seen)):
            centred[index] = values[seen[index], pixel] - mean[seen[index]]
            log_odds += load16(odds_slopes, index * KINDS) * centred[index]
        memberships = exp2(log_odds - largest(log_odds))
        memberships = memberships / total(memberships)
        for band in missing:
            value = mean[band] + total(memberships * load16(offsets, band * KINDS))
            for index in range(len(seen)):
                value += slopes[band, index] * centred[index]
            values[band, pixel] = value
