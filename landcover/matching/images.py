"""Which scenes are tiles of one image, and so share one match.

An image is all that a sensor took in one pass. Providers and users cut it into many scenes.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from landcover.matching.contacts import EDGE_DEPTH
from landcover.matching.footprints import Footprint, overpasses
from landcover.matching.shared_pixels import is_same_image

_LEAST_PIXELS = 24  # with fewer, only equal values are evidence
# Limits on the step across an edge, as multiples of the steps of two pixels inside the tiles:
_EDGE_SCATTER = 1.25
_EDGE_BIAS = 0.15  # and what chance adds on a short edge


class ContactPixels(NamedTuple):
    """What was read at the contact of two scenes. Both arrays are (pixels, bands), with NaN."""

    first: str
    second: str
    in_first: np.ndarray
    in_second: np.ndarray
    abuts: bool

    def clear_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of the pixels of an overlap that both scenes have observed."""
        is_clear = np.isfinite(self.in_first + self.in_second).all(axis=1)
        if is_clear.all():  # a copy of every overlap would double a large run's memory
            return self.in_first, self.in_second
        return self.in_first[is_clear], self.in_second[is_clear]


def group_into_images(
    footprints: Sequence[Footprint], contacts: Sequence[ContactPixels], spread: np.ndarray
) -> dict[str, str]:
    """Return for each scene the name of its image, which is the first name among its tiles.

    The evidence is, from the strongest: equal pixels in an overlap, one stated day, and an edge
    that the land runs across unbroken. Scenes that differ where they overlap are never joined.
    `spread` is each band's standard deviation in a whole scene.
    """
    images = _Images(footprints)
    equal = []
    for contact in contacts:
        if contact.abuts:
            continue
        in_first, in_second = contact.clear_pairs()
        if len(in_first) < _LEAST_PIXELS:
            if len(in_first) > 1 and np.array_equal(in_first, in_second):
                equal.append(contact)
        elif is_same_image(in_first, in_second, spread):
            equal.append(contact)
        else:
            images.keep_apart(contact.first, contact.second)
    for contact in equal:
        images.join(contact.first, contact.second, whatever_the_day=True)
    for names in overpasses(footprints):
        for first, second in pairwise(names):
            images.join(first, second)
            images.join(names[0], second)  # in case `first` is known to be of another image
    for contact in contacts:
        if not contact.abuts or images.are_one(contact.first, contact.second):
            continue
        if is_unbroken_edge(contact.in_first, contact.in_second):
            images.join(contact.first, contact.second)
    return images.names()


def is_unbroken_edge(in_first: np.ndarray, in_second: np.ndarray) -> bool:
    """Tell whether the step across an edge is clearly no more than the steps beside it.

    Each array holds `EDGE_DEPTH` lines of pixels, from the edge inwards, as (pixels, bands).
    """
    first = in_first.reshape(EDGE_DEPTH, -1, in_first.shape[1])
    second = in_second.reshape(first.shape)
    is_clear = np.isfinite(first + second).all(axis=(0, 2))
    first = first[:, is_clear]
    second = second[:, is_clear]
    # Steps of two pixels, since a band that was resampled from a coarser one repeats its values.
    inside = (np.abs(first[0] - first[-1]) + np.abs(second[0] - second[-1])) / 2
    is_varied = inside.any(axis=1)  # saturated cloud looks the same on any date
    if is_varied.sum() < _LEAST_PIXELS:
        return False
    usual_step = inside[is_varied].mean(axis=0)
    across = (second[0] - first[0])[is_varied]
    bias = np.abs(across.clip(-2 * usual_step, 2 * usual_step).mean(axis=0))
    allowed_bias = _EDGE_BIAS + 3 / np.sqrt(len(across))
    is_smooth = np.abs(across).mean(axis=0) <= _EDGE_SCATTER * usual_step
    return bool((is_smooth & (bias <= allowed_bias * usual_step)).all())


class _Image:
    """The scenes that have been joined so far."""

    def __init__(self, footprint: Footprint) -> None:
        self.tiles = {footprint.name}
        self.unlike: set[str] = set()  # the scenes that are known to be of other images
        self.day = footprint.date if footprint.has_day else None


class _Images:
    """At first each scene is an image of its own. Evidence then joins them."""

    def __init__(self, footprints: Sequence[Footprint]) -> None:
        self._image_of = {footprint.name: _Image(footprint) for footprint in footprints}

    def are_one(self, first: str, second: str) -> bool:
        return self._image_of[first] is self._image_of[second]

    def keep_apart(self, first: str, second: str) -> None:
        self._image_of[first].unlike.add(second)
        self._image_of[second].unlike.add(first)

    def join(self, first: str, second: str, whatever_the_day: bool = False) -> None:
        """Make one image of two, unless they are known to differ."""
        pair = (self._image_of[first], self._image_of[second])
        smaller, larger = sorted(pair, key=lambda image: len(image.tiles))
        if smaller is larger or not smaller.unlike.isdisjoint(larger.tiles):
            return
        if smaller.day and larger.day and smaller.day != larger.day and not whatever_the_day:
            return
        larger.tiles |= smaller.tiles
        larger.unlike |= smaller.unlike
        larger.day = larger.day or smaller.day
        for name in smaller.tiles:
            self._image_of[name] = larger

    def names(self) -> dict[str, str]:
        first_names = {image: min(image.tiles) for image in set(self._image_of.values())}
        return {name: first_names[image] for name, image in self._image_of.items()}
