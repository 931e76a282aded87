"""The spectra that a model was trained on, and the check that another scene is like them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.warp import transform, transform_bounds

from landcover.core.grid import Grid, Window, place_on
from landcover.core.pixel_sample import PixelSample
from landcover.core.scene import REFLECTIVE_BANDS, Scene
from landcover.model.known_spectra import KnownSpectra
from landcover.model.signature import Signature

_PIXELS_KEPT = 4096  # of each scene, with their places
_SPECTRA_KEPT = 1024  # of each scene, or fewer of each where they would exceed _MOST_SPECTRA
_MOST_SPECTRA = 3072
_SPECTRA_OF_A_CLASS = 16
_PIXELS_JUDGED = 400
_BLOCK, _BLOCKS_REREAD = 64, 12
# Changes in the values of the same ground, in standard deviations of a band:
_SAME = 0.15  # within this, it is the training image
_MOVED = 0.75  # past this, the scene is refused
# Distances to the nearest known spectrum, in the steps of `KnownSpectra`:
_CLOSE = 1.6  # a pixel within this is surely known
_ORDINARY = 2.0  # a scene whose median is within this is familiar
_FAR = 5.0  # a scene whose median is past this is unfamiliar
_GAINS = 2 ** (np.r_[-24:-1, 2:25] / 12)
_SCENE_SIDE = 8000  # pixels; tiles further apart are not of one image


@dataclass(frozen=True, eq=False)
class TrainingDomain:
    known: (
        KnownSpectra | None
    )  # of the reflective bands; None for an old model that kept no spectrum
    samples: tuple[
        PixelSample, ...
    ]  # of each training scene, in all bands; an old model's hold no pixel

    @classmethod
    def of(
        cls, scenes: Sequence[Scene], labelled: np.ndarray, classes: np.ndarray, workers: int | None
    ) -> TrainingDomain:
        """The scenes are sampled all over, since labels may cover a corner. `labelled` is spectra of `classes`."""
        count = max(min(_PIXELS_KEPT, 8 * _PIXELS_KEPT // len(scenes)), 256)
        samples = [
            PixelSample.of(scene, count, across=8, side=64, workers=workers) for scene in scenes
        ]
        samples = [sample for sample in samples if len(sample.values)]
        each = max(min(_SPECTRA_KEPT, _MOST_SPECTRA // len(samples)), 1)
        rare = [
            _spread(labelled[classes == own], _SPECTRA_OF_A_CLASS) for own in np.unique(classes)
        ]
        known = KnownSpectra.of(
            [sample.values[:each, : labelled.shape[1]] for sample in samples], rare
        )
        return cls(known, tuple(samples))

    @property
    def values(self) -> np.ndarray:
        return np.vstack([sample.values for sample in self.samples])

    def familiarity(self, spectra: np.ndarray) -> np.ndarray:
        """From 0 to 1 for each of (n, reflective bands); under 1 is unfamiliar."""
        return self.known.familiarity(spectra) if self.known else np.ones(len(spectra), np.float32)

    def objection(self, scene: Scene, signature: Signature) -> str | None:
        """How an adapted scene differs from the training scenes, if it is too unlike them to be mapped."""
        shared = [pairs for sample in self.samples if (pairs := _same_ground(sample, scene))]
        spread = np.maximum(
            np.subtract(signature.high, signature.low) / 5, 1e-12
        )  # about a deviation
        if any(
            (np.median(np.abs(now - then), axis=0) <= _SAME * spread).all()
            for then, now, _ in shared
        ):
            return None
        values = PixelSample.of(scene, _PIXELS_JUDGED).values
        if not len(values):
            return None
        # With several training scenes, this ground may now look as another of them did.
        if shared and len(shared) == len(self.samples):
            moves = [
                (np.abs(np.median(now - then, axis=0)) / spread, then, now)
                for then, now, _ in shared
            ]
            moved, then, now = min(moves, key=lambda move: move[0].max())
            # A small part of the ground may truly have changed its cover, but then it has lost its pattern too.
            most = min(share for *_, share in shared) > 0.5
            if moved.max() > _MOVED and (
                most or _same_pattern(then[:, moved.argmax()], now[:, moved.argmax()])
            ):
                cause = self._correction(values, signature)
                changes = _changes(
                    signature.bands, np.median(then, axis=0), np.median(now, axis=0), moved
                )
                return f"on the ground that the model was trained on, {changes}{f'; {cause}' if cause else ''}"
        return self._by_spectra(scene, values, signature) or self._by_ranges(
            scene, values, signature
        )

    def _by_spectra(self, scene: Scene, values: np.ndarray, signature: Signature) -> str | None:
        if self.known is None:
            return None
        spectra = values[:, signature.reflective]
        steps = self.known.steps(spectra)
        if np.median(steps) <= _ORDINARY:
            return None
        then, now = np.median(self.known.spectra, axis=0), np.median(spectra, axis=0)
        changes = _changes(
            signature.bands, then, now, np.abs(now - then) / (self.known.spectra.std(0) + 1e-12)
        )
        if (adjoins := self._adjoins(scene)) and _is_water(signature.bands, then, now):
            return None
        if cause := self._correction(values, signature):
            return f"{cause}, and {changes}"
        share, close = np.mean(self.familiarity(spectra) < 1), np.mean(steps <= _CLOSE)
        if np.median(steps) > _FAR and close < 0.02:
            share = max(share, np.mean(steps > _FAR))
        if share <= 0.5 or any(_is_crop(scene.grid, sample.grid) for sample in self.samples):
            return None
        # Another tile of a training image may hold a new cover. It passes on known spectra or a like brightness.
        in_range = not _outside(np.median(values, axis=0), signature, 0)[signature.reflective].any()
        if adjoins and (close >= 0.05 or (in_range and np.allclose(now, then, rtol=0.2, atol=0))):
            return None
        # An old model knows its labels' spectra only, but the ranges of the scene around them.
        if not self.values.size and _outside(values, signature, 0).any(1).mean() < 0.25:
            return None
        return f"{share:.0%} of its pixels are like none seen in training, and {changes}"

    def _correction(self, values: np.ndarray, signature: Signature) -> str | None:
        """The mistake in preparing the scene, if any, whose undoing brings its spectra far closer to known ones."""
        if (known := self.known) is None:
            return None
        spectra = values[:, signature.reflective]
        trials = [
            (np.median(known.steps(undone)), slip)
            for undone, slip in _slips(spectra, known.spectra)
        ]
        after, slip = min(trials)
        closer = np.median(known.steps(spectra)) / max(after, 1e-6)
        return (
            slip
            if (after <= _ORDINARY and closer >= 2) or (after <= _FAR and closer >= 3)
            else None
        )

    def _by_ranges(self, scene: Scene, values: np.ndarray, signature: Signature) -> str | None:
        """Judge bands with no known spectra by range. Elevation and the like may differ more on an adjoining tile."""
        outside = _outside(values, signature, 4 if self._adjoins(scene) else 1).mean(0)
        for index, band in enumerate(signature.bands):
            low, high = signature.low[index], signature.high[index]
            if low == high or (self.known and index in signature.reflective):
                continue
            least, most = np.percentile(values[:, index], (1, 99))
            shrunk = (
                least < most
                and max(-least, most) < max(-low, high) / 50
                and band not in REFLECTIVE_BANDS
            )
            if (
                outside[index] > 0.5
                or (shrunk and not self._adjoins(scene))
                or (shrunk and most < low / 50)
            ):
                return f"its {band} runs from {least:.4g} to {most:.4g}, against {low:.4g} to {high:.4g} in training"
        return None

    def _adjoins(self, scene: Scene) -> bool:
        return any(_on_one_image(scene.grid, sample.grid) for sample in self.samples)


def _spread(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[:: -(-len(rows) // count)]


def _same_ground(sample: PixelSample, scene: Scene) -> tuple[np.ndarray, np.ndarray, float] | None:
    """Some of a sample's pixels as they were and as `scene` has them, and the share of the sample that it covers."""
    if not len(sample.places) or not _may_overlap(sample.grid, scene.grid):
        return None
    x, y = map(
        np.asarray, sample.grid.transform * (sample.places[:, 1] + 0.5, sample.places[:, 0] + 0.5)
    )
    if sample.grid.crs != scene.grid.crs:
        x, y = map(np.asarray, transform(sample.grid.crs, scene.grid.crs, x, y))
    cols, rows = np.floor(~scene.grid.transform * (x, y))
    held = np.flatnonzero(scene.grid.window.holds(rows, cols))
    rows, cols = rows[held].astype(int), cols[held].astype(int)
    blocks = rows // _BLOCK * scene.grid.width + cols // _BLOCK
    then, now = [], []
    for block in list(dict.fromkeys(blocks.tolist()))[
        : 5 * _BLOCKS_REREAD
    ]:  # in the sample's random order
        own = np.flatnonzero(blocks == block)
        top, left = int(rows[own].min()), int(cols[own].min())
        pixels = scene.read(Window(top, left, int(rows[own].max()) + 1, int(cols[own].max()) + 1))
        own = own[pixels.valid[rows[own] - top, cols[own] - left]]
        if len(own):
            then.append(sample.values[held[own]])
            now.append(pixels.values[:, rows[own] - top, cols[own] - left].T)
        # One unchanged block of many pixels is proof enough.
        if len(then) == _BLOCKS_REREAD or (len(own) >= 16 and np.array_equal(then[-1], now[-1])):
            break
    return (np.vstack(then), np.vstack(now), len(held) / len(sample.places)) if then else None


def _same_pattern(then: np.ndarray, now: np.ndarray) -> bool:
    return (
        len(then) >= 16
        and min(np.ptp(then), np.ptp(now)) > 0
        and np.corrcoef(then, now)[0, 1] > 0.9
    )


def _may_overlap(one: Grid, other: Grid) -> bool:
    """Whether two grids' bounds overlap. In degrees, since one CRS may have no coordinates for the other's ground."""
    if one.crs == other.crs:
        return True
    if not all(crs and (crs.is_projected or crs.is_geographic) for crs in (one.crs, other.crs)):
        return False
    first, second = (transform_bounds(grid.crs, "EPSG:4326", *grid.bounds) for grid in (one, other))
    return all(first[axis] < second[axis + 2] and second[axis] < first[axis + 2] for axis in (0, 1))


def _is_crop(grid: Grid, trained: Grid) -> bool:
    """Whether it is a part of the training scene so small that the sample may have missed its cover."""
    place = place_on(trained, grid)
    small = 16 * grid.height * grid.width < trained.height * trained.width
    return place is not None and small and place.intersect(trained.window) == place


def _on_one_image(grid: Grid, trained: Grid) -> bool:
    place = place_on(trained, grid)
    return (
        place is not None
        and place != trained.window
        and max(abs(place.top), abs(place.left)) < _SCENE_SIDE
    )


def _is_water(bands: Sequence[str], then: np.ndarray, now: np.ndarray) -> bool:
    """Whether it is darker than the training scene as water is: far more so in the infrared than in the visible."""
    if "nir" not in bands[1:]:
        return False
    nir, ratios = bands.index("nir"), now / np.maximum(then, 1e-9)
    visible = min(1, ratios[:nir].min())
    return bool(ratios[nir:].max() < 0.6 * visible or ratios[-1] < 0.1 * visible)


def _outside(values: np.ndarray, signature: Signature, margin: float) -> np.ndarray:
    """Which values lie further outside their band's range than `margin` times its width."""
    low, high = np.array(signature.low), np.array(signature.high)
    return (values < low - margin * (high - low)) | (values > high + margin * (high - low))


def _slips(spectra: np.ndarray, known: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    """The spectra with each common slip undone, and what to call it."""
    for gain in _GAINS:
        yield spectra / gain, f"its values look about {gain:.2g} times as large as they should"
    for offset in np.median(spectra, axis=0) - np.median(known, axis=0):
        yield (
            spectra - offset,
            f"its values look about {abs(offset):.3g} too {'high' if offset > 0 else 'low'}",
        )
    bands = np.arange(spectra.shape[1])
    swaps = [
        np.where(bands == a, b, np.where(bands == b, a, bands))
        for a, b in itertools.combinations(bands, 2)
    ]
    for order in (np.roll(bands, 1), np.roll(bands, -1), bands[::-1], *swaps):
        yield spectra[:, order], "its bands look to be in another order than their names say"


def _changes(bands: Sequence[str], then: np.ndarray, now: np.ndarray, sizes: np.ndarray) -> str:
    most = np.argsort(-sizes, kind="stable")[:3]
    shown = [index for index in most if sizes[index] >= sizes[most[0]] / 3]
    return "the median " + ", ".join(
        f"of {bands[i]} is {now[i]:.4g} (was {then[i]:.4g})" for i in shown
    )
