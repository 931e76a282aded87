"""`refine`: merge a map's classes, apply a minimum mapping unit, and save a raster or polygons."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from landcover.assessment.areas import ClassAreas
from landcover.config import Config
from landcover.core.legend import Legend
from landcover.core.names import listed
from landcover.core.summary import Result, Table
from landcover.errors import ConfigError, Message, Option, OutputError
from landcover.io.maps.background import class_entries, without_background
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.companions import saved_as
from landcover.io.maps.reading import open_map
from landcover.io.maps.recoding import (
    INHERITED_WARNINGS,
    ClassList,
    Merge,
    find_classes,
    recode,
    training_warnings,
)
from landcover.io.maps.writing import map_files, save_map
from landcover.io.outputs import check_outputs
from landcover.io.study_area import StudyArea
from landcover.report.areas import area_table
from landcover.report.beside_map import own_report, remove_own_report

if TYPE_CHECKING:
    from xarray import DataArray


class Steps(NamedTuple):
    """What `refine` does to a map."""

    merges: Sequence[Merge] = ()
    min_area: float | None = None  # hectares
    spare: ClassList = ()  # classes that keep their small patches
    area: StudyArea | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Refinement(Result):
    """The `legend` and `areas` of the file `written`."""

    legend: Legend
    areas: ClassAreas

    def _figures(self) -> dict[str, Any]:
        return {"areas": self.areas.to_json(self.legend), "files": self._files()}

    def _summary(self) -> Iterator[str | Table]:
        yield area_table(self.legend, self.areas)


def parse_merges(merge: Mapping[str, ClassList] | Sequence[str]) -> list[Merge]:
    """Read merges from a mapping of names to members, or from texts.

    >>> parse_merges(["green=forest,grass"])
    [('green', 'forest,grass')]
    """
    if isinstance(merge, Mapping):
        return [(str(name), members) for name, members in merge.items()]
    merges: list[Merge] = []
    for text in [merge] if isinstance(merge, str) else merge:
        name, _, members = text.partition("=")
        merges.append((name, members))
    return merges


def refine(
    source: Path | ClassMap, output: Path, steps: Steps, config: Config, overwrite: bool = False
) -> Refinement:
    """Apply `steps` to a map, and write it as a GeoTIFF or as polygons in a GeoPackage."""
    if output.suffix.lower() not in (".tif", ".tiff", ".gpkg"):
        raise OutputError(
            f"Cannot tell what to write to {output}. "
            "End it in .tif for a map or .gpkg for polygons."
        )
    class_map, notes, warnings = _open_recoded(source, steps, config)
    as_polygons = output.suffix.lower() == ".gpkg"
    outputs = [output] if as_polygons else [*map_files(output), own_report(output)]
    check_outputs(outputs, class_map.files, overwrite)
    with _sieved(class_map, steps, config.workers) as refined:
        if as_polygons:
            from landcover.io.maps.patches import save_patches

            areas = save_patches(refined, output, config.workers)
            written = {"polygons": output}
        else:
            areas = save_map(saved_as(refined, output), output, "Writing the map", config.workers)
            remove_own_report(output)
            written = {"map": output}
    legend = class_map.info.legend
    notes += _note_vanished_classes(legend, areas, steps)
    return Refinement(legend, areas, notes=notes, warnings=warnings, written=written)


def refine_in_memory(source: Path | ClassMap, steps: Steps, config: Config) -> DataArray:
    """Apply `steps` to a map, and return its codes. Notes and warnings become attributes."""
    from landcover.io.maps.arrays import to_array

    class_map, notes, warnings = _open_recoded(source, steps, config)
    info = class_map.info
    codes = np.empty(info.grid.window.shape, info.legend.dtype)
    with _sieved(class_map, steps, config.workers) as refined:
        areas = save_map(refined, codes, stage=None, workers=config.workers)
    notes += _note_vanished_classes(info.legend, areas, steps)
    return to_array(info, codes).assign_attrs(notes=" ".join(notes), warnings=" ".join(warnings))


def _check_steps(steps: Steps) -> None:
    if steps.min_area is not None and not 0 <= steps.min_area < math.inf:
        raise ConfigError(
            f"{Option('min_area')} is in hectares, and cannot be {steps.min_area}. "
            "Give one such as 0.5."
        )
    if steps.spare and steps.min_area is None:
        raise ConfigError(
            f"{Option('spare')} exempts classes from a minimum area. Give {Option('min_area')} too."
        )


def _open_recoded(
    source: Path | ClassMap, steps: Steps, config: Config
) -> tuple[ClassMap, list[str], list[str]]:
    """Return the map with its new legend and provenance, then the notes and the warnings."""
    _check_steps(steps)
    opened, notes = without_background(open_map(source, steps.area), config.legend)
    class_map, warnings = recode(opened, steps.merges, class_entries(config.legend))
    info = class_map.info

    pixel_hectares = info.grid.pixel_metres**2 / 1e4
    if steps.min_area and steps.min_area <= pixel_hectares:
        warnings.append(
            Message(
                f"One pixel covers {pixel_hectares:.3g} ha, so no patch is under "
                f"{Option('min_area')}, which is in hectares."
            )
        )
    inherited = training_warnings(opened)
    this_run = {
        "map": Path(opened.name).name,
        "min_area": steps.min_area,
        "spared": [info.legend.names[index] for index in find_classes(steps.spare, info)],
    }
    history = {
        "refined": [*info.provenance.get("refined", []), this_run],
        INHERITED_WARNINGS: inherited,
    }
    info = replace(info, provenance=info.provenance | history)
    return replace(class_map, info=info), notes, inherited + warnings


@contextmanager
def _sieved(class_map: ClassMap, steps: Steps, workers: int | None) -> Iterator[ClassMap]:
    if not steps.min_area:
        yield class_map
        return
    from landcover.mapping.sieve import sieved

    spared = find_classes(steps.spare, class_map.info)
    with sieved(class_map, steps.min_area, spared, workers) as refined:
        yield refined


def _note_vanished_classes(legend: Legend, areas: ClassAreas, steps: Steps) -> list[str]:
    absent = [name for name, pixels in zip(legend.names, areas.pixels, strict=True) if not pixels]
    if not (absent and steps.min_area):
        return []
    remedy = f"To keep a class's small patches, use {Option('spare')}."
    return [Message(f"No patch of {listed(absent)} is left. {remedy}")]
