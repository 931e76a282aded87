"""How a scene's dates and layers go together, by which a value that one lacks is predicted from the others."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from landcover._numba.lanes import exp2, kernel, largest, load16, total
from landcover.core.band_names import is_imaged, undated
from landcover.core.grid import Window
from landcover.core.pixel_sample import PixelSample
from landcover.core.scene import UNUSABLE, Pixels, Read, Scene

KINDS = 16  # of ground: one vector of the kernel
_PIXELS = 6000
_ROUNDS = 20
_NOISE = 0.002  # of a band's variance; keeps bands that nearly repeat each other from ruling the prediction


class _Given(NamedTuple):
    """The mixture as seen from some of its bands. Values are taken from the mixture's centre."""

    precision: np.ndarray  # (seen, seen)
    pulls: np.ndarray  # (seen, KINDS): with `priors`, from values to each kind's log odds
    priors: np.ndarray
    slopes: np.ndarray  # (bands, seen): with `offsets`, from values to all the bands within a kind
    offsets: np.ndarray  # (bands, KINDS)


@dataclass(frozen=True, eq=False)
class Relation:
    """A mixture of Gaussians with one covariance. So a prediction is linear within a kind of ground, such as water or
    a crop, and each kind has its own change between dates."""

    bands: tuple[str, ...]
    shares: np.ndarray  # (KINDS,)
    means: np.ndarray  # (KINDS, bands)
    covariance: np.ndarray  # (bands, bands)

    @classmethod
    def of(cls, scenes: Sequence[Scene], workers: int | None = 1) -> Relation:
        """From a sample of scenes with the same bands."""
        count = max(_PIXELS // len(scenes), 256)
        return cls.fit(
            scenes[0].bands, np.vstack([seen_sample(scene, count, 8, workers) for scene in scenes])
        )

    @classmethod
    def fit(cls, bands: tuple[str, ...], values: np.ndarray) -> Relation:
        """By expectation maximisation, on (pixels, bands) with NaN where one lacks a value. No row need be whole."""
        values = values.astype(float) if len(values) else np.zeros((1, len(bands)))
        known = np.ma.masked_invalid(values)
        centre, spread = known.mean(0).filled(0), known.std(0).filled(0)
        spread[spread == 0] = 1
        values = (values - centre) / spread
        starts = np.array(
            [_made_whole(row, values) for row in np.random.default_rng(0).choice(values, KINDS)]
        )
        relation = cls(bands, np.full(KINDS, 1 / KINDS), starts, np.eye(len(bands)) / 4)
        parts = [(seen, values[rows][:, seen]) for seen, rows in _by_bands_seen(values)]
        for _ in range(_ROUNDS):
            relation = relation._improved(parts)
        covariance = relation.covariance * np.outer(spread, spread)
        return cls(bands, relation.shares, relation.means * spread + centre, covariance)

    def complete(self, scene: Scene) -> Scene:
        """`scene` in these bands, valid wherever any date is, with what the others lack there predicted."""
        scene = scene.select(self.bands)
        return (
            replace(scene, read=partial(self.read, scene.read_seen)) if scene.read_seen else scene
        )

    def read(self, read_seen: Read, window: Window) -> Pixels:
        pixels = read_seen(window)
        values = np.ascontiguousarray(pixels.values)
        flat, status = values.reshape(len(self.bands), -1), pixels.status.copy()
        # A date's bands are lacking together, so its first speaks for all.
        sources = [undated(band)[1] if is_imaged(band) else band for band in self.bands]
        firsts = np.array([sources.index(source) for source in sources])
        dates, layers = (
            np.unique(firsts[[is_imaged(band) == own for band in self.bands]])
            for own in (True, False)
        )
        places, lacks = _find_lacking(flat, dates, layers, status.reshape(-1))
        centre, order = self._centre.astype(np.float32), [*dates, *layers]
        bits = np.array([1 << order.index(first) for first in firsts])
        for lack in np.unique(lacks[np.diff(lacks, prepend=0) != 0]):
            seen = lack & bits == 0
            _, pulls, priors, slopes, offsets = self._given(seen)
            numbers = (pulls / np.log(2), priors / np.log(2), slopes, offsets)
            arrays = (np.ascontiguousarray(array, np.float32) for array in numbers)
            _predict(
                flat,
                places[lacks == lack],
                np.flatnonzero(seen),
                np.flatnonzero(~seen),
                centre,
                *arrays,
            )
        return pixels._replace(values=values, status=status)

    def misfit(self, values: np.ndarray) -> np.ndarray:
        """For each of (pixels, bands): the mean square, over the bands seen, of its distance to the nearest kind."""
        squares = np.zeros(len(values))
        for seen, rows in _by_bands_seen(values):
            steps = values[rows][:, None, seen] - self.means[:, seen]
            squares[rows] = (steps @ self._given(seen).precision * steps).mean(2).min(1)
        return squares

    @property
    def _centre(self) -> np.ndarray:
        return self.shares @ self.means

    def _given(self, seen: np.ndarray) -> _Given:
        means, precision = (
            self.means - self._centre,
            np.linalg.inv(self.covariance[np.ix_(seen, seen)]),
        )
        pulls, slopes = precision @ means[:, seen].T, self.covariance[:, seen] @ precision
        priors = np.log(self.shares) - (means[:, seen].T * pulls).sum(0) / 2
        return _Given(precision, pulls, priors, slopes, means.T - slopes @ means[:, seen].T)

    def _improved(self, parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> Relation:
        """One round, on groups of standardised rows: the bands that each has, and its values in them."""
        centre, counts = self._centre, np.full(KINDS, 1e-6)
        sums, squares = np.zeros_like(self.means), np.zeros_like(self.covariance)
        for seen, values in parts:
            (_, pulls, priors, slopes, offsets), steps = self._given(seen), values - centre[seen]
            odds = steps @ pulls + priors
            weights = np.exp(odds - odds.max(1, keepdims=True))
            weights /= weights.sum(1, keepdims=True)
            linear, own = steps @ slopes.T, weights.sum(0)
            cross = offsets @ (by_kind := weights.T @ linear)
            unexplained = self.covariance - slopes @ self.covariance[seen]
            squares += (
                linear.T @ linear
                + cross
                + cross.T
                + offsets * own @ offsets.T
                + len(steps) * unexplained
            )
            counts, sums = counts + own, sums + by_kind + (offsets * own).T
        means = sums / counts[:, None]
        covariance = (squares - sums.T @ means) / counts.sum() + _NOISE * np.eye(len(centre))
        return Relation(
            self.bands, counts / counts.sum(), means + centre, (covariance + covariance.T) / 2
        )


class SelfCompleted:
    """The `read` of a scene with no model at hand. It finds the scene's own relation when it is first read."""

    def __init__(self, scene: Scene, relation: Relation | None = None) -> None:
        self._scene, self._relation, self._lock = scene, relation, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return SelfCompleted, (self._scene, self._relation)

    def __call__(self, window: Window) -> Pixels:
        assert self._scene.read_seen
        with self._lock:
            self._relation = self._relation or Relation.of([self._scene])
        return self._relation.read(self._scene.read_seen, window)


def seen_sample(scene: Scene, count: int, across: int, workers: int | None = 1) -> np.ndarray:
    """(pixels, bands) from ground that any date shows, with NaN for what is lacking."""
    read_seen, imaged = scene.read_seen or scene.read, [is_imaged(band) for band in scene.bands]

    def read(window: Window) -> Pixels:
        pixels = read_seen(window)
        return Pixels(pixels.values, np.isnan(pixels.values[imaged]).all(0).view(np.uint8))

    return PixelSample.of(
        replace(scene, read=read) if scene.read_seen else scene, count, across, 64, workers
    ).values


def _made_whole(row: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`row`, with each value that it lacks from the nearest of `rows` that has it, or else 0."""
    distances = np.ma.masked_invalid((rows - row) ** 2).mean(1).filled(np.inf)
    ranked = np.vstack([row, rows[np.argsort(distances, kind="stable")], np.zeros(len(row))])
    return ranked[np.isfinite(ranked).argmax(0), np.arange(len(row))]


def _by_bands_seen(values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each set of bands that some rows have, and those rows, as masks."""
    sets, owners = np.unique(~np.isnan(values), axis=0, return_inverse=True)
    return ((seen, owners.reshape(-1) == index) for index, seen in enumerate(sets))


@kernel
def _find_lacking(
    values: np.ndarray, dates: np.ndarray, layers: np.ndarray, status: np.ndarray
) -> tuple:
    """Make valid what any date shows, and zero the rest. Returns the valid pixels that lack something, and for each a
    bit for every one of the rows `dates` and then `layers` that is NaN."""
    lacks = np.zeros(len(status), np.int64)
    for bit, band in enumerate(np.concatenate((dates, layers))):
        for pixel in range(len(status)):
            lacks[pixel] |= np.int64(np.isnan(values[band, pixel])) << bit
    places, count, every_date = np.empty(len(status), np.int64), 0, (1 << len(dates)) - 1
    for pixel in range(len(status)):
        if lacks[pixel] & every_date == every_date:
            values[:, pixel] = 0
        elif lacks[pixel]:
            places[count], lacks[count] = pixel, lacks[pixel]
            if status[pixel] & UNUSABLE:
                status[pixel] = 0
            count += 1
    return places[:count], lacks[:count]


@kernel
def _predict(
    values: np.ndarray,
    places: np.ndarray,
    seen: np.ndarray,
    lacking: np.ndarray,
    centre: np.ndarray,
    pulls: np.ndarray,
    priors: np.ndarray,
    slopes: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """`pulls` and `priors` give logarithms to base 2."""
    steps = np.empty(len(seen), np.float32)
    for pixel in places:
        odds = load16(priors, 0)
        for at in range(len(seen)):
            steps[at] = values[seen[at], pixel] - centre[seen[at]]
            odds += load16(pulls, at * KINDS) * steps[at]
        weights = exp2(odds - largest(odds))
        weights = weights / total(weights)
        for band in lacking:
            value = centre[band] + total(weights * load16(offsets, band * KINDS))
            for at in range(len(seen)):
                value += slopes[band, at] * steps[at]
            values[band, pixel] = value
