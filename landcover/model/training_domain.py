"""The training domain of a model: the scenes that it learned from, and their spectra."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from landcover.core.pixel_sample import PixelSample
from landcover.core.scene import Scene
from landcover.model.known_spectra import KnownSpectra
from landcover.model.training_scene import TrainingScene

_PIXELS_PER_SCENE = 4096
_PIXELS_IN_ALL = 32_768  # many scenes share this number, down to the next one for each
_MIN_PIXELS_PER_SCENE = 256
_SPECTRA_PER_SCENE = 1024
_SPECTRA_IN_ALL = 3072
_SPECTRA_PER_CLASS = 16
_SAME_SPECTRUM = 0.01  # a distance in the steps of `KnownSpectra`
_DECOY_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class TrainingDomain:
    """What a model has seen, by which it judges other scenes and each object of a map."""

    scenes: tuple[TrainingScene, ...]
    known: KnownSpectra | None  # of the reflective bands; some models of format 1 have none

    @classmethod
    def of(
        cls,
        scenes: Sequence[Scene],
        labelled_spectra: np.ndarray,
        classes: np.ndarray,
        workers: int | None,
    ) -> TrainingDomain:
        """Sample the whole of each scene, since the labels may cover only a corner.

        `labelled_spectra` holds the reflective band means of the training samples, as
        (samples, bands), and `classes` their classes. A few of each class count as known, so that
        a rare class is familiar even if the random sample misses it.
        """
        pixel_count = min(_PIXELS_PER_SCENE, _PIXELS_IN_ALL // len(scenes))
        pixel_count = max(pixel_count, _MIN_PIXELS_PER_SCENE)
        records = []
        for scene in scenes:
            sample = PixelSample.of(scene, pixel_count, across=8, side=64, workers=workers)
            if len(sample.values):
                records.append(TrainingScene.of(scene, sample))

        spectrum_count = max(min(_SPECTRA_PER_SCENE, _SPECTRA_IN_ALL // len(records)), 1)
        band_count = labelled_spectra.shape[1]
        # Matched dates of one place have nearly equal samples. Each gives other pixels, since twins
        # would make the step between known spectra tiny, and so all else unfamiliar.
        typical = []
        for index, record in enumerate(records):
            values = np.roll(record.sample.values, -index * spectrum_count, axis=0)
            typical.append(values[:spectrum_count, :band_count])
        rare = []
        for class_index in np.unique(classes):
            spectra = labelled_spectra[classes == class_index]
            rare.append(spectra[:: math.ceil(len(spectra) / _SPECTRA_PER_CLASS)])
        return cls(tuple(records), KnownSpectra.of(typical, rare))

    @property
    def values(self) -> np.ndarray:
        """The sampled pixels of all the training scenes, as (pixels, bands)."""
        return np.vstack([scene.sample.values for scene in self.scenes])

    def familiarity(self, spectra: np.ndarray) -> np.ndarray:
        """Rate each row of (n, reflective bands) from 0 to 1. Under 1 is unfamiliar."""
        if self.known is None:
            return np.ones(len(spectra), np.float32)
        return self.known.familiarity(spectra)

    def hiding(self, labelled_spectra: np.ndarray) -> TrainingDomain:
        """Return the domain without the sampled pixels that would give a label's position away.

        A model holds spectra of labelled objects, as support vectors for example. That of a
        one-pixel object could be looked up in the sample, which has positions, so such pixels are
        dropped. Some others are dropped at random, so that a gap in the sample tells nothing.
        """
        assert self.known
        spectra = labelled_spectra.astype(np.float32)
        labelled = KnownSpectra(spectra, self.known.metric, np.ones(len(spectra), np.float32))
        random = np.random.default_rng(zlib.crc32(spectra.tobytes()))
        scenes = []
        for scene in self.scenes:
            sample = scene.sample
            kept = labelled.steps(sample.values[:, : spectra.shape[1]]) > _SAME_SPECTRUM
            kept &= random.random(len(kept)) >= _DECOY_SHARE
            sample = PixelSample(sample.grid, sample.places[kept], sample.values[kept])
            scenes.append(replace(scene, sample=sample))
        # The known spectra are in the order of the sample, which would show a dropped pixel's gap.
        order = random.permutation(len(self.known.reach))
        known = KnownSpectra(self.known.spectra[order], self.known.metric, self.known.reach[order])
        return TrainingDomain(tuple(scenes), known)
