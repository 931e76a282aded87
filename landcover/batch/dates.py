"""The areas of a run whose maps show one place on several dates. Those are never added up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add

from landcover.assessment.areas import ClassAreas
from landcover.batch.jobs import Job
from landcover.batch.results import DateAreas
from landcover.core.names import listed
from landcover.errors import Message, Option
from landcover.matching.footprints import shared_land, touching_pairs

_SLIVER = 0.005  # a smaller share of a map is not an overlap, but the rounding of its edge
_SAME_PLACE = 0.5


def areas_by_date(
    jobs: Sequence[Job], areas: Mapping[str, ClassAreas], has_mosaic: bool
) -> tuple[list[DateAreas], list[str]]:
    """Return the areas of each date if one figure for all maps would mislead, and any warnings.

    A sum of maps misleads if two dates overlap at all. A mosaic counts each pixel once, and
    misleads only if two dates cover much the same place. `areas` are by input name.
    """
    dates = _date_labels(jobs)
    footprints = [job.input.footprint._replace(grid=job.grid) for job in jobs]
    most_of_two_dates = 0.0
    counted_twice = set()
    for first_index, second_index in touching_pairs(footprints):
        first = jobs[first_index]
        second = jobs[second_index]
        share = max(_covered_share(first, second), _covered_share(second, first))
        if dates[first.name] != dates[second.name]:
            most_of_two_dates = max(most_of_two_dates, share)
        elif share > _SLIVER:
            counted_twice |= {first.name, second.name}

    is_split = most_of_two_dates > (_SAME_PLACE if has_mosaic else _SLIVER)
    warnings: list[str] = []
    if is_split and has_mosaic:
        warnings.append(
            "The mosaic mixes several dates of one place, so it shows none of them. "
            "For a map of one date, give only the inputs of that date."
        )
    if counted_twice and (is_split or not has_mosaic):
        warnings.append(
            Message(
                f"{listed(sorted(counted_twice), 3)} overlap, and the land that they share is "
                f"counted in each. The areas of a {Option('mosaic')} count it once."
            )
        )
    if not is_split:
        return [], warnings
    names_by_date = defaultdict(list)
    for name in sorted(dates):
        names_by_date[dates[name]].append(name)
    by_date = [
        DateAreas(date, names, reduce(add, (areas[name] for name in names)))
        for date, names in sorted(names_by_date.items())
    ]
    return by_date, warnings


def _date_labels(jobs: Sequence[Job]) -> dict[str, str]:
    """Label each input by its day, or else by the first name among the tiles of its image.

    A year serves as the label of an image if no other image has that year.
    """
    by_image = defaultdict(list)
    for job in sorted(jobs, key=lambda job: job.name):
        footprint = job.input.footprint
        if footprint.has_day:
            by_image[footprint.date].append(job)
        else:
            by_image[job.input.image or job.name].append(job)
    stated = [tiles[0].input.footprint.date for tiles in by_image.values()]
    labels: dict[str, str] = {}
    for date, tiles in zip(stated, by_image.values(), strict=True):
        label = date if date and stated.count(date) == 1 else tiles[0].name
        labels |= {job.name: label for job in tiles}
    return labels


def _covered_share(job: Job, other: Job) -> float:
    grid = job.grid
    return shared_land(grid, other.grid).area / (grid.height * grid.width)
