"""`refine`: a map with merged classes, a minimum mapping unit and another legend, as a raster or as polygons."""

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
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.reading import open_map
from landcover.io.maps.recoding import (
    INHERITED_WARNINGS,
    ClassList,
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
    merges: Sequence[tuple[str, ClassList]] = ()
    min_area: float | None = None  # hectares
    spare: ClassList = ()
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


def parse_merges(merge: Mapping[str, ClassList] | Sequence[str]) -> list[tuple[str, ClassList]]:
    """From a mapping, or from texts such as `green=forest,grass`."""
    if isinstance(merge, Mapping):
        return [(str(name), members) for name, members in merge.items()]
    return [text.partition("=")[::2] for text in ([merge] if isinstance(merge, str) else merge)]


def refine(
    source: Path | ClassMap, output: Path, steps: Steps, config: Config, overwrite: bool = False
) -> Refinement:
    if output.suffix.lower() not in (".tif", ".tiff", ".gpkg"):
        raise OutputError(
            f"Cannot tell what to write to {output}. End it in .tif for a map or .gpkg for polygons."
        )
    class_map, notes, warnings = _recoded(source, steps, config)
    as_polygons = output.suffix.lower() == ".gpkg"
    check_outputs(
        [output] if as_polygons else [*map_files(output), own_report(output)],
        class_map.files,
        overwrite,
    )
    with _sieved(class_map, steps, config.workers) as refined:
        if as_polygons:
            from landcover.io.maps.patches import save_patches

            areas = save_patches(refined, output, config.workers)
        else:
            areas = save_map(refined, output, "Writing the map", config.workers)
            remove_own_report(output)
    legend, written = class_map.info.legend, {"polygons" if as_polygons else "map": output}
    return Refinement(
        legend,
        areas,
        notes=notes + _absent(legend, areas, steps),
        warnings=warnings,
        written=written,
    )


def refine_in_memory(source: Path | ClassMap, steps: Steps, config: Config) -> DataArray:
    from landcover.io.maps.arrays import to_array

    class_map, notes, warnings = _recoded(source, steps, config)
    info = class_map.info
    codes = np.empty(info.grid.window.shape, info.legend.dtype)
    with _sieved(class_map, steps, config.workers) as refined:
        notes += _absent(info.legend, save_map(refined, codes, None, config.workers), steps)
    return to_array(info, codes).assign_attrs(notes=" ".join(notes), warnings=" ".join(warnings))


def _recoded(
    source: Path | ClassMap, steps: Steps, config: Config
) -> tuple[ClassMap, list[str], list[str]]:
    """The map with its new legend and its provenance, and notes and warnings."""
    if steps.min_area is not None and not 0 <= steps.min_area < math.inf:
        raise ConfigError(
            f"{Option('min_area')} is in hectares, and cannot be {steps.min_area}. Give one such as 0.5."
        )
    if steps.spare and steps.min_area is None:
        raise ConfigError(
            f"{Option('spare')} exempts classes from a minimum area. Give {Option('min_area')} too."
        )
    opened = open_map(source, steps.area)
    # A value that the config names is a class, even if it is 0.
    named = [land for land in opened.info.legend.classes if str(land.code) in config.legend]
    opened, notes = opened.without_background(Legend(tuple(named)), has_codes=True)
    class_map, warnings = recode(opened, steps.merges, config.legend)
    info = class_map.info
    spared = [info.legend.names[index] for index in find_classes(steps.spare, info)]
    lost = training_warnings(opened)
    done = {"map": Path(opened.name).name, "min_area": steps.min_area, "spared": spared}
    history = {"refined": [*info.provenance.get("refined", []), done], INHERITED_WARNINGS: lost}
    if steps.min_area and steps.min_area <= (pixel := info.grid.pixel_metres**2 / 1e4):
        warnings.append(
            Message(
                f"One pixel covers {pixel:.3g} ha, so no patch is under {Option('min_area')}, which is in hectares."
            )
        )
    info = replace(info, provenance=info.provenance | history)
    return replace(class_map, info=info), notes, lost + warnings


@contextmanager
def _sieved(class_map: ClassMap, steps: Steps, workers: int | None) -> Iterator[ClassMap]:
    if not steps.min_area:
        yield class_map
        return
    from landcover.mapping.sieve import sieved

    with sieved(
        class_map, steps.min_area, find_classes(steps.spare, class_map.info), workers
    ) as refined:
        yield refined


def _absent(legend: Legend, areas: ClassAreas, steps: Steps) -> list[str]:
    absent = [name for name, pixels in zip(legend.names, areas.pixels, strict=True) if not pixels]
    note = Message(
        f"No patch of {listed(absent)} is left. To keep a class's small patches, use {Option('spare')}."
    )
    return [note] if absent and steps.min_area else []
