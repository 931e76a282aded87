"""Training pixels for every date. A label serves each date on which its ground is unchanged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from landcover.changes.comparisons import Comparisons
from landcover.changes.dated_labels import DatedLabels
from landcover.core.grid import Window
from landcover.core.patch import LANES, Patch
from landcover.core.scene import Scene
from landcover.core.tiles import stream, tiles_of

_PIXELS_OF_A_CLASS = 2000  # the most that one date's labels give
_READ_CELL = 128  # pixels; the samples of one cell are read together


class KnownPixels(NamedTuple):
    """Pixels whose class is known on one date. Each array has a value for each pixel."""

    rows: np.ndarray
    cols: np.ndarray
    classes: np.ndarray
    dates: np.ndarray  # on which the class is known
    places: np.ndarray  # pixels of one place stay together in cross-validation
    has_label: np.ndarray  # (pixels, dates): a label of that date lies on the pixel

    @classmethod
    def joined(cls, parts: Sequence[KnownPixels], n_dates: int) -> KnownPixels:
        nothing = np.empty(0, np.intp)
        empty = cls(nothing, nothing, nothing, nothing, nothing, np.empty((0, n_dates), bool))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def has_nearer_label(self, date: int) -> np.ndarray:
        """Tell whether each pixel has another label on `date`, or on the way to that date."""
        all_dates = np.arange(self.has_label.shape[1])
        known = self.dates[:, None]
        between = (np.minimum(known, date) <= all_dates) & (all_dates <= np.maximum(known, date))
        return (self.has_label & between & (all_dates != known)).any(axis=1)

    def take(self, positions: np.ndarray) -> KnownPixels:
        return KnownPixels(*(column[positions] for column in self))


class DateSamples(NamedTuple):
    """Pixels with their spectra on all dates."""

    pixels: KnownPixels
    spectra: np.ndarray  # (dates, pixels, LANES)
    usable: np.ndarray  # (dates, pixels): the pixel is clear, and has its known class

    @classmethod
    def read(
        cls,
        pixels: KnownPixels,
        scenes: Sequence[Scene],
        comparisons: Comparisons,
        workers: int | None,
    ) -> DateSamples:
        """Read the pixels on all dates, and compare each date with that of the pixel's class."""
        spectra, seen = _read_pixels(pixels.rows, pixels.cols, scenes, workers)
        everyone = np.arange(len(pixels.rows))
        usable = seen & seen[pixels.dates, everyone]
        for date in range(len(scenes)):
            borrowed = np.flatnonzero(usable[date] & (pixels.dates != date))
            distances = comparisons.distances(list(spectra), borrowed, pixels.dates[borrowed], date)
            usable[date, borrowed] = (distances <= 1) & ~pixels.has_nearer_label(date)[borrowed]
        return cls(pixels, spectra, usable)

    def counts(self, n_classes: int) -> np.ndarray:
        """Return the number of usable pixels, as (dates, classes)."""
        classes = self.pixels.classes
        return np.array([np.bincount(classes[used], minlength=n_classes) for used in self.usable])

    def converted_to(
        self, date: int, class_index: int, comparisons: Comparisons
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the spectra and places of a class's pixels, converted from the nearest date.

        This serves a date on which all known ground of the class is hidden or has changed.
        """
        is_of_class = self.pixels.classes == class_index
        others = sorted(set(range(len(self.usable))) - {date}, key=lambda other: abs(other - date))
        for other in others:
            used = self.usable[other] & is_of_class
            if used.any():
                spectra = comparisons.convert(self.spectra[other, used], other, date)
                if spectra is not None:
                    return spectra, self.pixels.places[used]
        return np.empty((0, LANES), np.float32), np.empty(0, np.intp)

    def places_usable_on(self, date: int) -> np.ndarray:
        """Return the places of other dates whose ground is mostly the same on `date`."""
        borrowed = self.pixels.dates != date
        places, members = np.unique(self.pixels.places[borrowed], return_inverse=True)
        usable_pixels = np.bincount(members, self.usable[date, borrowed])
        return places[2 * usable_pixels > np.bincount(members)]


def labelled_pixels(labels: DatedLabels, whole: Window, random: np.random.Generator) -> KnownPixels:
    """Draw pixels of each class from the labels of each date."""
    n_dates = len(labels.placed)
    quotas = np.full(len(labels.labels.legend.classes), _PIXELS_OF_A_CLASS)
    parts = []
    for date, placed in enumerate(labels.placed):
        if placed is None:
            continue
        tile_parts = []
        for tile in tiles_of(whole):
            under = placed.pixels(tile)
            drawn = draw(under.classes, quotas, random)
            if not len(drawn):
                continue
            rows = under.rows[drawn]
            cols = under.cols[drawn]
            places = under.places[drawn]
            if labels.labels.places is not None:
                places = labels.places[date][places]
            has_label = labels.burn(tile)[0][:, rows - tile.top, cols - tile.left].T >= 0
            dates = np.full(len(drawn), date)
            tile_parts.append(
                KnownPixels(rows, cols, under.classes[drawn], dates, places, has_label)
            )
        of_date = KnownPixels.joined(tile_parts, n_dates)
        parts.append(of_date.take(draw(of_date.classes, quotas, random)))
    return KnownPixels.joined(parts, n_dates)


def draw(classes: np.ndarray, quotas: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return random positions in `classes`, up to each class's quota."""
    drawn = [
        random.permutation(np.flatnonzero(classes == index))[: max(quota, 0)]
        for index, quota in enumerate(quotas)
    ]
    return np.concatenate(drawn)


def _read_pixels(
    rows: np.ndarray, cols: np.ndarray, scenes: Sequence[Scene], workers: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (dates, pixels, LANES) spectra, and whether each date shows each pixel."""
    spectra = np.zeros((len(scenes), len(rows), LANES), np.float32)
    seen = np.zeros((len(scenes), len(rows)), bool)
    cells = rows // _READ_CELL * scenes[0].grid.width + cols // _READ_CELL

    def read_cell(cell: int) -> None:
        members = np.flatnonzero(cells == cell)
        top = int(rows[members].min())
        left = int(cols[members].min())
        box = Window(top, left, int(rows[members].max()) + 1, int(cols[members].max()) + 1)
        in_box = (rows[members] - top, cols[members] - left)
        for date, scene in enumerate(scenes):
            patch = Patch.read(scene, box)
            spectra[date, members] = patch.spectra[in_box]
            seen[date, members] = patch.valid[in_box]

    list(stream(read_cell, np.unique(cells).tolist(), workers))
    return spectra, seen
