"""From the scenes of a region to the match of each: contacts, then images, then one solution."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from landcover.core.pixel_sample import PixelSample
from landcover.core.scene import Scene
from landcover.core.tiles import stream
from landcover.matching.contacts import (
    Contact,
    Places,
    Readings,
    find_contacts,
    places_by_scene,
    read_places,
)
from landcover.matching.footprints import Footprint, product_of
from landcover.matching.images import ContactPixels, group_into_images
from landcover.matching.overlaps import MOST_PAIRS, Overlap, SolvedMatch, solve_overlaps
from landcover.matching.pairs import LEAST_PAIRS, PoorMatch
from landcover.matching.scene_match import bands_by_date
from landcover.matching.spectral_match import SpectralMatch
from landcover.matching.statistics import robust_spread


class SceneMatch(NamedTuple):
    """How one scene of a region is brought to the spectra of the fixed scenes."""

    image: str  # the same for all tiles of one image
    is_linked: bool  # False if no overlap leads from it to a fixed scene, or if the match is poor
    matches: dict[int, SpectralMatch]  # by date; empty for a tile of a fixed image
    through: tuple[str, ...] = ()  # the images that it was fitted to; a fixed one has a fixed name
    correlation: float | None = None  # of the unchanged pixels, on the date that has the least
    poor: str | None = None  # why the match is refused; it completes "The match is poor, since"


def match_scenes(
    scenes: Sequence[Scene], reference: np.ndarray, workers: int | None = None
) -> list[SceneMatch]:
    """Match scenes of the same bands to the first, through their overlaps.

    `reference` holds some valid pixels of the first scene, as (pixels, bands). In the result, an
    image is named by the index of one of its scenes.
    """
    footprints = [
        Footprint(str(index), scene.grid, scene.metadata.date, product_of(scene.metadata))
        for index, scene in enumerate(scenes)
    ]
    contacts = find_contacts(footprints, {})
    wanted = places_by_scene(contacts)

    def read(name: str) -> Readings:
        return read_places(scenes[int(name)], wanted[name])

    readings = dict(zip(wanted, stream(read, list(wanted), workers), strict=True))
    solution = match_region(footprints, contacts, readings, {"0": {}}, reference, scenes[0].bands)
    return [solution[footprint.name] for footprint in footprints]


def readings_of_sample(sample: PixelSample) -> Readings:
    """Return a sample that was given to `find_contacts` as the readings of its scene."""
    return {Places(sample.grid, sample.places).key: sample.values}


def match_region(
    footprints: Sequence[Footprint],
    contacts: Sequence[Contact],
    readings: Mapping[str, Readings],
    fixed: Mapping[str, Mapping[int, SpectralMatch]],
    reference: np.ndarray,
    bands: Sequence[str],
    sampled: Collection[str] = (),
) -> dict[str, SceneMatch]:
    """Return the match of every scene, by its name.

    Args:
        footprints: All the scenes.
        contacts: What `find_contacts` gave. One that lacks a reading is left out.
        readings: What was read in each scene, by its name.
        fixed: The scenes whose readings have the wanted spectra, by name. If one got them through
            matches, these are given by date, and the other tiles of its image get them too.
        reference: Some valid pixels of the fixed scenes, as (pixels, bands).
        bands: The names of the bands. Each date of a stack is solved by itself.
        sampled: The names of the fixed scenes that are known by a sample of all their land.
    """
    solution: dict[str, SceneMatch] = {}
    for date, indexes in bands_by_date(bands).items():
        if solution:  # what a stack states is about its first date
            footprints = [footprint._replace(date=None) for footprint in footprints]
        contact_pixels = _pixels_at(contacts, readings, indexes)
        spread = robust_spread(reference[:, indexes])
        recorded = {name: matches[date] for name, matches in fixed.items() if date in matches}
        as_recorded = [_through(part, None, recorded.get(part.first)) for part in contact_pixels]
        image_of = _name_fixed_images(group_into_images(footprints, as_recorded, spread), fixed)
        fixed_images = {image_of[name] for name in fixed}
        of_tiles = {
            name: recorded[image]
            for name, image in image_of.items()
            if image in recorded and name not in fixed
        }
        contact_pixels = [
            _through(part, of_tiles.get(part.first), of_tiles.get(part.second))
            for part in contact_pixels
        ]
        overlaps, anchored = _overlaps_of_images(contact_pixels, image_of, sampled)
        solved = solve_overlaps(overlaps, fixed_images, spread, anchored, reference[:, indexes])
        for name, image in image_of.items():
            is_linked = image in fixed_images or image in solved
            so_far = solution.get(name, SceneMatch(image, is_linked, {}))
            if name in of_tiles:
                so_far = so_far._replace(matches={**so_far.matches, date: of_tiles[name]})
            solution[name] = _with_date(so_far, date, solved.get(image))
    return solution


def _pixels_at(
    contacts: Sequence[Contact], readings: Mapping[str, Readings], bands: list[int]
) -> list[ContactPixels]:
    of_one_date = slice(bands[0], bands[-1] + 1)  # which needs no copy, if they lie together
    columns = of_one_date if len(bands) == bands[-1] + 1 - bands[0] else bands
    contact_pixels = []
    for first, second, first_places, second_places, abuts in contacts:
        in_first = readings.get(first, {}).get(first_places.key)
        in_second = readings.get(second, {}).get(second_places.key)
        if in_first is not None and in_second is not None:
            contact_pixels.append(
                ContactPixels(first, second, in_first[:, columns], in_second[:, columns], abuts)
            )
    return contact_pixels


def _through(
    pixels: ContactPixels, first: SpectralMatch | None, second: SpectralMatch | None
) -> ContactPixels:
    """Return the pixels with each scene's values matched, if it has a match."""
    if first:
        pixels = pixels._replace(in_first=first.apply_to_rows(pixels.in_first))
    if second:
        pixels = pixels._replace(in_second=second.apply_to_rows(pixels.in_second))
    return pixels


def _name_fixed_images(image_of: dict[str, str], fixed: Collection[str]) -> dict[str, str]:
    """Name an image after its fixed scene, so that no other tile changes its name."""
    renamed = {image_of[name]: name for name in sorted(fixed, reverse=True)}
    return {name: renamed.get(image, image) for name, image in image_of.items()}


def _overlaps_of_images(
    contact_pixels: Sequence[ContactPixels], image_of: Mapping[str, str], sampled: Collection[str]
) -> tuple[list[Overlap], set[str]]:
    """Pool the overlaps of tiles into one for each two images.

    Also return the anchored images, which show most of a sampled scene. That sample alone gives
    their match, so the other dates of a labelled place do not depend on each other.
    """
    by_images = defaultdict(list)
    for pixels in contact_pixels:
        first = image_of[pixels.first]
        second = image_of[pixels.second]
        if not pixels.abuts and first != second:
            by_images[min(first, second), max(first, second)].append(pixels)

    overlaps = []
    anchors: dict[str, str] = {}
    for (first, second), parts in by_images.items():
        of_samples = [part for part in parts if part.first in sampled]
        shown = sum(len(part.clear_pairs()[0]) / len(part.in_first) for part in of_samples)
        if shown > 0.5:
            parts = of_samples
            # Two training scenes of one place may be of unlike dates, and must not be mixed.
            anchor = image_of[parts[0].first]
            if anchors.setdefault(image_of[parts[0].second], anchor) != anchor:
                continue
        pairs = [part.clear_pairs() for part in parts]
        for index, part in enumerate(parts):
            if image_of[part.first] != first:
                pairs[index] = pairs[index][::-1]
        in_first, in_second = pairs[0]
        if len(parts) > 1:
            in_first, in_second = np.concatenate(pairs, axis=1)
            order = np.random.default_rng(0).permutation(len(in_first))[:MOST_PAIRS]
            in_first = in_first[order]
            in_second = in_second[order]
        if len(in_first) >= LEAST_PAIRS:
            overlaps.append(Overlap(first, second, in_first, in_second))
    return overlaps, set(anchors)


def _with_date(match: SceneMatch, date: int, solved: SolvedMatch | PoorMatch | None) -> SceneMatch:
    if isinstance(solved, PoorMatch):
        return match._replace(is_linked=False, poor=match.poor or solved.reason)
    if solved is None:
        return match
    return match._replace(
        matches={**match.matches, date: solved.spectral},
        through=match.through or solved.neighbours,
        correlation=min(solved.correlation, match.correlation or 1),
    )
