"""Settling, once for all inputs of a run, whether Sentinel-2's numbers include their offset.

The tiles of one image share one answer, from all their pixels. Another date or another place may
come from another provider, and so has an answer of its own, unless a series outweighs it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from landcover.config.sections import SceneSettings
from landcover.errors import Message, Option
from landcover.io.scenes.description import SceneDescription
from landcover.io.scenes.missions.mtd import FIRST_DAY_WITH_OFFSET, OFFSET, QUANTIFICATION, ROLES
from landcover.io.scenes.offset_evidence import OffsetEvidence, OffsetQuestion
from landcover.series.dates import date_in_name

_SETTING = "scene.sentinel2_offset"
_DARK_DATES_FOR_EACH_BRIGHT = 3


class _Answer(Enum):
    INCLUDED = "included"
    NOT_INCLUDED = "not included"
    OTHER_SCALE = "other scale"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class _Input:
    position: int
    description: SceneDescription
    question: OffsetQuestion


class _Image(NamedTuple):
    tiles: list[_Input]
    answer: _Answer


def with_users_answer(description: SceneDescription, settings: SceneSettings) -> SceneDescription:
    """Add what the settings say of the offset to a description that is not yet settled."""
    if settings.sentinel2_offset is None:
        return description
    question = description.offset_question
    if question is None:
        # The user also overrules metadata that would be taken at their word.
        bands = tuple(
            name
            for name, band in description.bands.items()
            if name in ROLES.values() and band.scale == 1 / QUANTIFICATION
        )
        if description.metadata.sensor != "MSI" or not bands:
            return description
        question = OffsetQuestion(bands, OffsetEvidence(), is_stated=False)
    question = replace(question, users_answer=settings.sentinel2_offset)
    return replace(description, offset_question=question)


def settle(descriptions: Sequence[SceneDescription]) -> list[SceneDescription]:
    """Return the descriptions of a run, in their order and ready to open. No file is read."""
    settled = list(descriptions)
    in_question = [
        _Input(position, description, description.offset_question)
        for position, description in enumerate(descriptions)
        if description.offset_question
    ]
    answered = [image for inputs in _acquisitions(in_question) for image in _answer_images(inputs)]
    for image in _follow_other_dates(answered):
        for tile in image.tiles:
            settled[tile.position] = _apply(tile, image.answer)
    return settled


def _answer_images(acquisition: Sequence[_Input]) -> list[_Image]:
    """Answer each image of one date. One that shows nothing follows the others, if they agree."""
    images = [_Image(tiles, _answer(tiles)) for tiles in _touching_groups(acquisition)]
    known = {image.answer for image in images} - {_Answer.UNKNOWN}
    if len(known) != 1:
        return images
    (answer,) = known
    return [image._replace(answer=answer) for image in images]


def _follow_other_dates(images: Sequence[_Image]) -> list[_Image]:
    """Let the clear dates of a series speak for those under cloud or haze.

    Haze over a whole image looks like the offset, whereas dark ground proves that there is none.
    Only dates on the same side of the offset's introduction are compared.
    """
    counts = Counter((_era(image), image.answer) for image in images)
    followed = []
    for image in images:
        era = _era(image)
        dark = counts[era, _Answer.NOT_INCLUDED]
        bright = counts[era, _Answer.INCLUDED]
        answer = image.answer
        if era and answer in (_Answer.INCLUDED, _Answer.UNKNOWN):
            if dark and dark >= _DARK_DATES_FOR_EACH_BRIGHT * bright:
                answer = _Answer.NOT_INCLUDED
            elif bright and not dark:
                answer = _Answer.INCLUDED
        followed.append(image._replace(answer=answer))
    return followed


def _era(image: _Image) -> str | None:
    """Tell if an image is from before the offset or after. None keeps it out of any series."""
    tile = image.tiles[0]
    date = _date(tile)
    if date is None or tile.question.is_stated or tile.question.is_whole_product:
        return None
    return "before" if date < FIRST_DAY_WITH_OFFSET else "after"


def _date(given: _Input) -> str | None:
    return given.description.metadata.date or date_in_name(given.description.name)


def _acquisitions(inputs: Sequence[_Input]) -> Iterator[list[_Input]]:
    """Group the inputs that may be of one date. Those never cover the same ground."""
    for same_date in _grouped(inputs, _acquisition_key):
        if not _repeats_ground(same_date):
            yield same_date
            continue
        for same_folder in _grouped(same_date, _folder):
            if _repeats_ground(same_folder):
                yield from ([single] for single in same_folder)
            else:
                yield same_folder


def _grouped(inputs: Sequence[_Input], key: Callable[[_Input], Hashable]) -> list[list[_Input]]:
    groups = defaultdict(list)
    for given in inputs:
        groups[key(given)].append(given)
    return list(groups.values())


def _acquisition_key(given: _Input) -> Hashable:
    if given.question.is_whole_product:
        return given.position
    crs = given.description.grid.crs
    return _date(given), crs.to_wkt() if crs else None, given.question.is_stated


def _folder(given: _Input) -> Hashable:
    return given.description.finest_band.source.path.parent


def _overlaps(bounds: np.ndarray, position: int) -> np.ndarray:
    """Return how far each of `bounds`, (n, 4), overlaps one of them in x and y, as (n, 2).

    A gap gives a negative length.
    """
    south_west = np.maximum(bounds[:, :2], bounds[position, :2])
    north_east = np.minimum(bounds[:, 2:], bounds[position, 2:])
    return north_east - south_west


def _repeats_ground(inputs: Sequence[_Input]) -> bool:
    """Tell whether two inputs share over half of the ground of each."""
    bounds = np.array([given.description.grid.bounds for given in inputs])
    areas = (bounds[:, 2:] - bounds[:, :2]).prod(axis=1)
    for position in range(len(inputs)):
        shared = _overlaps(bounds, position).clip(min=0).prod(axis=1)
        if np.count_nonzero(shared > np.maximum(areas, areas[position]) / 2) > 1:
            return True
    return False


def _touching_groups(inputs: Sequence[_Input]) -> list[list[_Input]]:
    """Group the inputs that touch, directly or through others."""
    bounds = np.array([given.description.grid.bounds for given in inputs])
    pixel_size = abs(inputs[0].description.grid.transform.a)
    is_grouped = np.zeros(len(inputs), bool)
    images = []
    while not is_grouped.all():
        members = [int(is_grouped.argmin())]
        is_grouped[members] = True
        for member in members:  # the list grows as neighbours are found
            is_new = (_overlaps(bounds, member) > -pixel_size).all(axis=1) & ~is_grouped
            is_grouped |= is_new
            members.extend(np.flatnonzero(is_new).tolist())
        images.append([inputs[member] for member in members])
    return images


def _answer(tiles: Sequence[_Input]) -> _Answer:
    evidence = sum((tile.question.evidence for tile in tiles), OffsetEvidence())
    if evidence.shows_other_scale and not tiles[0].question.is_stated:
        return _Answer.OTHER_SCALE
    if evidence.shows_offset is None:
        return _Answer.UNKNOWN
    return _Answer.INCLUDED if evidence.shows_offset else _Answer.NOT_INCLUDED


def _or_as_stated(answer: _Answer, question: OffsetQuestion) -> _Answer:
    return _Answer.INCLUDED if answer is _Answer.UNKNOWN and question.is_stated else answer


def _apply(tile: _Input, answer: _Answer) -> SceneDescription:
    """Return the description with the scaling that follows from `answer`, and a note on it."""
    question = tile.question
    alone = _or_as_stated(_answer([tile]), question)
    answer = _or_as_stated(answer, question)
    note = _note(answer, question.is_stated)
    if question.users_answer is not None:
        answer = _Answer.INCLUDED if question.users_answer else _Answer.NOT_INCLUDED
        note = None

    scale = 1 if answer is _Answer.OTHER_SCALE else 1 / QUANTIFICATION
    offset = OFFSET / QUANTIFICATION if answer is _Answer.INCLUDED else 0
    bands = dict(tile.description.bands)
    for name in question.bands:
        bands[name] = replace(bands[name], scale=scale, offset=offset)
    description = replace(tile.description.with_bands(bands), offset_question=None)
    if answer in (_Answer.OTHER_SCALE, _Answer.UNKNOWN):
        description = description.with_metadata(units=None)
    if answer is not alone:
        description = replace(description, inferred={"sentinel2_offset": answer.value})
    if note:
        description = replace(description, notes=(Message(note), *description.notes))
    return description


def _note(answer: _Answer, is_stated: bool) -> str | None:
    if answer is _Answer.OTHER_SCALE:
        return (
            "The numbers are too large to be Sentinel-2's reflectance times 10,000, so they are "
            "used as they are. Tag the bands with their scale to get reflectance."
        )
    if answer is _Answer.UNKNOWN:
        return (
            "No water or plants show whether the numbers include Sentinel-2's offset of 1,000, so "
            "none was subtracted, and the values may be 0.1 above reflectance. "
            f"Say so with {Option(_SETTING, True)} if they include it, or false if not."
        )
    if answer is _Answer.INCLUDED and not is_stated:
        return (
            "Sentinel-2's offset of 1,000 was subtracted, since even water and plants are no "
            f"darker than that. {Option(_SETTING, False)} overrules this."
        )
    if answer is _Answer.NOT_INCLUDED and is_stated:
        return "Sentinel-2's offset of 1,000 has been subtracted already, as the dark ground shows."
    if answer is _Answer.NOT_INCLUDED:
        return "The numbers do not include Sentinel-2's offset of 1,000, as the dark ground shows."
    return None
