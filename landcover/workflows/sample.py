"""`sample`: stratified random points of a map, to be labelled and then given to `assess`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from rasterio.crs import CRS

from landcover.assessment.areas import ClassAreas
from landcover.assessment.sample_size import SampleSize
from landcover.config import Config, load_config
from landcover.core.grid import Grid
from landcover.core.legend import Legend
from landcover.core.summary import Result, Table
from landcover.errors import ConfigError, InputError, Option, OutputError
from landcover.io.labels.sample_points import CLASS_FIELD, Design, point_fields, write_points
from landcover.io.maps.background import settle_classes
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.reading import open_map
from landcover.io.maps.recoding import training_warnings
from landcover.io.maps.zone_tally import ZoneTally
from landcover.io.outputs import check_outputs
from landcover.io.qgis.sample_project import SampleProject
from landcover.io.study_area import StudyArea
from landcover.io.zones import ZoneSource, read_zones
from landcover.report.areas import zone_summary
from landcover.report.formats import command_line, number
from landcover.validation.drawing import DrawnSample, draw_by_class, draw_by_zone
from landcover.validation.missed_change import Strata

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from landcover.core.scene import Scene
    from landcover.core.zones import Zones

_NOTABLE_TRAINED_SHARE = 0.1


class ZoneSample(NamedTuple):
    areas: ClassAreas
    counts: np.ndarray  # points, by legend index


@dataclass(frozen=True, eq=False, repr=False)
class ValidationSample(Result):
    """The result of `sample`."""

    legend: Legend
    areas: ClassAreas
    counts: np.ndarray  # points, by legend index
    xy: np.ndarray  # (n, 2) pixel centres in the map's CRS, shuffled
    design: Design
    trained_pixels: int
    crs: CRS | None
    assess_command: str
    zones: dict[str, ZoneSample] = field(default_factory=dict)

    @property
    def points(self) -> GeoDataFrame:
        """The points as their file holds them, with the warnings in `attrs`."""
        import geopandas as gpd

        points = gpd.GeoDataFrame(
            point_fields(self.design), geometry=gpd.points_from_xy(*self.xy.T), crs=self.crs
        )
        points.attrs["warnings"] = self.warnings
        return points

    def _figures(self) -> dict[str, Any]:
        figures = {
            "points": len(self.xy),
            "strata": self._strata(self.areas, self.counts),
            "unmapped_hectares": self.areas.unmapped_hectares,
            "trained_pixels": self.trained_pixels,
            "files": self._files(),
        }
        if self.zones:
            figures["zones"] = [
                {"zone": name, "strata": self._strata(zone.areas, zone.counts)}
                for name, zone in self.zones.items()
            ]
        return figures

    def _strata(self, areas: ClassAreas, counts: np.ndarray) -> list[dict[str, Any]]:
        strata = zip(self.legend.classes, areas.hectares.tolist(), counts.tolist(), strict=True)
        return [
            {"code": land.code, "name": land.name, "hectares": hectares, "points": points}
            for land, hectares, points in strata
        ]

    def _summary(self) -> Iterator[str | Table]:
        strata = zip(self.legend.names, self.areas.hectares, self.counts, strict=True)
        rows = [(name, number(hectares, 1), number(count)) for name, hectares, count in strata]
        rows.append(("Unmapped", number(self.areas.unmapped_hectares, 1), "0"))
        yield Table(["Class", "Hectares", "Points"], rows, self.legend.colours)
        if self.zones:
            by_zone = [self._zone_rows(name, zone) for name, zone in self.zones.items()]
            header = ["Zone", "Class", "Hectares", "Points"]
            yield from zone_summary(header, by_zone, whole_table="The file of points")

    def _zone_rows(self, name: str, zone: ZoneSample) -> list[list[str]]:
        return [
            [name, stratum["name"], number(stratum["hectares"], 1), number(stratum["points"])]
            for stratum in self._strata(zone.areas, zone.counts)
            if stratum["hectares"]
        ]

    def _next_steps(self) -> Iterator[str]:
        yield f"Fill in the class of its {len(self.xy):,} points in QGIS, then run:"
        yield f"  {self.assess_command}"


def sample_map(
    source: Path | ClassMap,
    size: SampleSize,
    output: Path | None = None,
    config: Config | None = None,
    *,
    zones: ZoneSource | None = None,
    qgis: bool = False,
    scene: Scene | None = None,
    area: StudyArea | None = None,
    overwrite: bool = False,
) -> ValidationSample:
    """Draw a stratified random sample. Each class of the map, in each zone, is a stratum.

    On a change map, likely missed change is one more. With `qgis`, a project beside the points
    shows them on the `scene`.
    """
    config = config or load_config()
    _check_request(output, qgis, scene)
    class_map, map_warnings = settle_classes(open_map(source, area), config.legend)
    grid = class_map.info.grid
    class_names = class_map.info.legend.names
    districts = read_zones(zones, grid) if zones else None
    project = SampleProject.beside(output, class_map, scene) if qgis and output else None
    inputs = [file for part in (class_map, districts, scene) if part for file in part.files]
    check_outputs([output, *(project.files if project else ())], inputs, overwrite)

    strata = Strata.of(class_map, config.workers)
    legend = strata.map.info.legend
    by_zone = {}
    zone_warnings = []
    if districts:
        tally = ZoneTally(districts, strata.map)
        drawn = draw_by_zone(strata.map, tally, size, config, strata.weights)
        for index, (name, zone_areas) in enumerate(tally.areas.items()):
            by_zone[name] = ZoneSample(zone_areas, drawn.counts[index])
        zone_warnings = tally.warnings
    else:
        drawn = draw_by_class(strata.map, size, config, strata.weights)
    xy, design = _shuffled_points(drawn, grid, districts, config.seed)

    trained = drawn.areas.pixels - drawn.available.sum(axis=0)
    warnings = [*training_warnings(class_map), *map_warnings, *strata.warnings]
    warnings += _trained_share_warnings(legend, trained, drawn.areas)
    warnings += zone_warnings
    written = {}
    if output:
        write_points(output, xy, grid.crs, design, class_names)
        written["points"] = output
    if project:
        written["project"] = project.write(grid, class_names, config.workers)
        warnings += project.warnings
    return ValidationSample(
        legend=legend,
        areas=drawn.areas,
        counts=drawn.counts.sum(axis=0),
        xy=xy,
        design=design,
        trained_pixels=int(trained.sum()),
        crs=grid.crs,
        assess_command=_assess_command(class_map, output, area, zones),
        zones=by_zone,
        notes=districts.notes if districts else [],
        warnings=warnings,
        written=written,
    )


def _check_request(output: Path | None, qgis: bool, scene: Scene | None) -> None:
    if output and output.suffix.lower() != ".gpkg":
        raise OutputError(f"The points are written as a GeoPackage, so {output} must end in .gpkg.")
    if output and output.is_file() and _has_labels(output):
        raise OutputError(
            f"{output} holds labels, which are never replaced. "
            "Choose another name, or delete it first."
        )
    if scene and not qgis:
        raise ConfigError(
            f"The scene serves only the QGIS project. Give {Option('qgis', True)} too."
        )
    if qgis and not output:
        raise ConfigError(
            f"A QGIS project goes beside the file of points. Give {Option('output')} too."
        )


def _shuffled_points(
    drawn: DrawnSample, grid: Grid, zones: Zones | None, seed: int
) -> tuple[np.ndarray, Design]:
    """Return the points' (n, 2) coordinates in random order, and their design."""
    random = np.random.default_rng(seed)
    pixels = drawn.pixels.take(random.permutation(drawn.counts.sum()))
    # Strata are numbered at random, so that a point's fields do not tell its mapped class.
    numbers = random.permutation(drawn.counts.size)
    point_zones = None
    if zones:
        n_classes = drawn.counts.shape[1]
        point_zones = np.array(zones.names, object)[pixels.strata // n_classes]
    hectares = drawn.hectares.ravel()[np.argsort(numbers)]
    xy = np.column_stack(grid.transform * (pixels.cols + 0.5, pixels.rows + 0.5))
    return xy, Design(numbers[pixels.strata], hectares, point_zones)


def _trained_share_warnings(legend: Legend, trained: np.ndarray, areas: ClassAreas) -> list[str]:
    return [
        f"{used / pixels:.0%} of the pixels mapped as {name!r} were trained on and cannot be "
        "drawn, so the figures for that class will rest on the others."
        for name, used, pixels in zip(legend.names, trained, areas.pixels, strict=True)
        if used > _NOTABLE_TRAINED_SHARE * pixels
    ]


def _assess_command(
    class_map: ClassMap, points: Path | None, area: StudyArea | None, zones: ZoneSource | None
) -> str:
    words: list[object] = ["assess", class_map.name, "--reference", points]
    if area:
        words += ["--area", area]
    if zones and isinstance(zones.features, Path):
        words += ["--zones", zones.features]
        if zones.field:
            words += ["--zone-field", zones.field]
    return command_line(*words)


def _has_labels(path: Path) -> bool:
    """Whether someone has begun to fill in the classes of an earlier sample."""
    from landcover.io.vectors import read_vector

    try:
        points = read_vector(path)
    except InputError:
        return False
    return CLASS_FIELD in points and bool(points[CLASS_FIELD].notna().any())
