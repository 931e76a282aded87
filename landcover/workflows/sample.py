"""`sample`: stratified random points of a map, to be labelled and then given to `assess`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rasterio.crs import CRS

from landcover.assessment.areas import ClassAreas
from landcover.assessment.sampling import Lottery, allocate, sample_size
from landcover.config import Config, load_config
from landcover.core.grid import Window
from landcover.core.legend import Legend
from landcover.core.places import trained_mask
from landcover.core.sinks import MapTile, Sink
from landcover.core.summary import Result, Table
from landcover.errors import ConfigError, InputError, Option, OutputError
from landcover.io.labels.sample_points import CLASS_FIELD, Design, point_fields, write_points
from landcover.io.maps.background import settle_classes
from landcover.io.maps.class_map import ClassMap
from landcover.io.maps.reading import open_map
from landcover.io.maps.recoding import training_warnings
from landcover.io.outputs import check_outputs
from landcover.io.qgis.sample_project import SampleProject
from landcover.io.study_area import StudyArea
from landcover.io.zones import ZoneSource, ZoneTally, read_zones
from landcover.report.areas import zone_summary
from landcover.report.formats import command_line, number

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from landcover.core.scene import Scene
    from landcover.core.zones import Zones

MAX_POINTS = 100_000
USUAL_FLOOR = 50
LEAST_FLOOR = 2  # a stratum needs two points to have a variance
EXPECTED_ACCURACY = 0.7
_NOTABLE_TRAINED_SHARE = 0.1


@dataclass(frozen=True)
class SampleSize:
    """Either `count` points in all, or as many as give overall accuracy this `standard_error`."""

    count: int | None = None
    standard_error: float | None = None
    floor: int | None = None
    expected_accuracy: float = EXPECTED_ACCURACY

    def __post_init__(self) -> None:
        if (self.count is None) == (self.standard_error is None):
            raise ConfigError(
                f"Give the sample's size with either {Option('count')} or {Option('standard_error')}."
            )
        if self.standard_error is not None and not 1e-6 < self.standard_error < 0.5:
            raise ConfigError(
                f"{Option('standard_error')} must lie between 0 and 0.5. For one percentage point give 0.01."
            )
        if not 0 < self.expected_accuracy < 1:
            raise ConfigError(
                f"{Option('expected_accuracy')} must lie between 0 and 1. For 80% give 0.8."
            )
        if self.floor is not None and not LEAST_FLOOR <= self.floor <= MAX_POINTS:
            raise ConfigError(
                f"{Option('floor')} must be from {LEAST_FLOOR} to {MAX_POINTS:,}. A class needs two points at least."
            )
        if not 1 <= self.points <= MAX_POINTS:
            raise ConfigError(
                f"A sample has from 1 to {MAX_POINTS:,} points, not {self.points:,}. Ask for another size."
            )

    @property
    def points(self) -> int:
        if self.standard_error is None:
            return self.count or 0
        return sample_size(np.ones(1), self.expected_accuracy, self.standard_error)

    def share(self, hectares: np.ndarray, available: np.ndarray, n_zones: int = 1) -> np.ndarray:
        """The points of each stratum. Zones share a class's usual floor among them."""
        usual = max(-(-USUAL_FLOOR // n_zones), LEAST_FLOOR)
        if self.count is None:
            # The floor comes on top, as taking it from the large classes would miss the standard error.
            shares = allocate(min(self.points, available.sum()), hectares, available, 0)
            shares = np.maximum(shares, np.minimum(self.floor or usual, available))
            if shares.sum() > MAX_POINTS:
                raise ConfigError(
                    f"That takes {shares.sum():,} points, past the limit of {MAX_POINTS:,}. "
                    f"Give a lower {Option('floor')}, or fewer zones."
                )
            return shares
        floor = self.floor or max(
            min(USUAL_FLOOR, self.count // (2 * int(np.count_nonzero(available)))), LEAST_FLOOR
        )
        if self.count < (least := np.minimum(floor, available).sum()):
            remedy = f"Give {Option('count', int(least))} or more" + (
                f", or a lower {Option('floor')}." if floor > LEAST_FLOOR else "."
            )
            strata = "every class of every zone" if n_zones > 1 else "every class"
            raise ConfigError(
                f"{self.count:,} points are too few to give {strata} {floor:,}. {remedy}"
            )
        if self.count > available.sum():
            raise InputError(
                f"The map has only {available.sum():,} pixels that can be drawn. Give a smaller {Option('count')}."
            )
        return allocate(self.count, hectares, available, floor)


@dataclass(frozen=True, eq=False, repr=False)
class ValidationSample(Result):
    legend: Legend
    areas: ClassAreas
    counts: np.ndarray  # points, by legend index
    xy: np.ndarray  # (n, 2) pixel centres in the map's CRS, shuffled
    design: Design
    trained_pixels: int
    crs: CRS | None
    assess_command: str
    zones: dict[str, tuple[ClassAreas, np.ndarray]] = field(
        default_factory=dict
    )  # their `areas` and `counts`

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
        zones = [{"zone": name, "strata": self._strata(*zone)} for name, zone in self.zones.items()]
        return {
            "points": len(self.xy),
            "strata": self._strata(self.areas, self.counts),
            "unmapped_hectares": self.areas.unmapped_hectares,
            "trained_pixels": self.trained_pixels,
            "files": self._files(),
        } | ({"zones": zones} if zones else {})

    def _strata(self, areas: ClassAreas, counts: np.ndarray) -> list[dict[str, Any]]:
        strata = zip(self.legend.classes, areas.hectares.tolist(), counts.tolist(), strict=True)
        return [
            {"code": land.code, "name": land.name, "hectares": ha, "points": n}
            for land, ha, n in strata
        ]

    def _zone_rows(self, zone: str) -> list[list[str]]:
        strata = [row for row in self._strata(*self.zones[zone]) if row["hectares"]]
        return [
            [zone, row["name"], number(row["hectares"], 1), number(row["points"])] for row in strata
        ]

    def _summary(self) -> Iterator[str | Table]:
        strata = zip(self.legend.names, self.areas.hectares, self.counts, strict=True)
        rows = [(name, number(hectares, 1), number(count)) for name, hectares, count in strata]
        rows.append(("Unmapped", number(self.areas.unmapped_hectares, 1), "0"))
        yield Table(
            ["Class", "Hectares", "Points"], rows, [land.colour for land in self.legend.classes]
        )
        if self.zones:
            yield from zone_summary(
                ["Zone", "Class", "Hectares", "Points"], list(map(self._zone_rows, self.zones))
            )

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
    """Draw points with the map's classes, in each zone, as strata, never on a pixel that was trained on.

    With `qgis`, a project beside the points shows them on the `scene`.
    """
    config = config or load_config()
    if output and output.suffix.lower() != ".gpkg":
        raise OutputError(f"The points are written as a GeoPackage, so {output} must end in .gpkg.")
    if output and output.is_file() and _has_labels(output):
        raise OutputError(
            f"{output} holds labels, which are never replaced. Choose another name, or delete it first."
        )
    if scene and not qgis:
        raise ConfigError(
            f"The scene serves only the QGIS project. Give {Option('qgis', True)} too."
        )
    if qgis and not output:
        raise ConfigError(
            f"A QGIS project goes beside the file of points. Give {Option('output')} too."
        )
    class_map, background = settle_classes(open_map(source, area), config.legend)
    grid, legend = class_map.info.grid, class_map.info.legend
    districts = read_zones(zones, grid) if zones else None
    project = SampleProject.beside(output, class_map, scene) if qgis and output else None
    inputs = [
        *class_map.files,
        *(districts.files if districts else ()),
        *(scene.files if scene else ()),
    ]
    check_outputs([output, *(project.files if project else ())], inputs, overwrite)
    n_classes, tally = len(legend.classes), ZoneTally(districts, class_map) if districts else None
    if tally:
        # So many strata cannot each keep tickets enough for the whole sample, so their points are shared out first.
        areas = tally.scan("Counting", config.workers)
        untrained = ZoneTally(
            tally.zones, replace(class_map, read=partial(_read_untrained, class_map))
        )
        untrained.scan("Leaving out trained pixels", config.workers)
        hectares, available, lottery = (
            tally.hectares[:, 1:].ravel(),
            untrained.pixels[:, 1:].ravel(),
            None,
        )
    else:
        most = np.full(n_classes, max(size.points, size.floor or USUAL_FLOOR))
        areas, available, lottery = _survey(class_map, None, most, config)
        hectares = areas.hectares
    if not available.any():
        cause = "was used in training" if areas.pixels.any() else "is no-data"
        where = f" inside {area}" if area else ""
        raise InputError(
            f"Every pixel of {class_map.name}{where} {cause}, so none can be drawn. Sample other ground."
        )

    counts = size.share(
        hectares, available, int(available.reshape(-1, n_classes).any(axis=1).sum())
    )
    if lottery is None:
        lottery = _survey(class_map, districts, counts, config)[2]
    random = np.random.default_rng(config.seed)
    drawn = lottery.winners(counts).take(random.permutation(counts.sum()))
    # Strata are numbered at random, so that a point's fields do not tell its mapped class.
    numbers = random.permutation(len(counts))
    point_zones = (
        np.array(districts.names, object)[drawn.strata // n_classes] if districts else None
    )
    design = Design(numbers[drawn.strata], hectares[np.argsort(numbers)], point_zones)
    xy = np.column_stack(grid.transform * (drawn.cols + 0.5, drawn.rows + 0.5))
    written = {}
    if output:
        write_points(output, xy, grid.crs, design, legend.names)
        written["points"] = output
    if project:
        written["project"] = project.write(grid, legend.names, config.workers)
    counts = counts.reshape(-1, n_classes)
    trained = areas.pixels - available.reshape(-1, n_classes).sum(axis=0)
    warnings = [
        f"{used / pixels:.0%} of the pixels mapped as {name!r} were trained on and cannot be drawn, "
        "so the figures for that class will rest on the others."
        for name, used, pixels in zip(legend.names, trained, areas.pixels, strict=True)
        if used > _NOTABLE_TRAINED_SHARE * pixels
    ]
    warnings += tally.warnings if tally else []
    warnings += project.warnings if project else []
    return ValidationSample(
        legend,
        areas,
        counts.sum(axis=0),
        xy,
        design,
        int(trained.sum()),
        grid.crs,
        _assess_command(class_map, output, area, zones),
        {name: (part, counts[at]) for at, (name, part) in enumerate(tally.areas.items())}
        if tally
        else {},
        notes=districts.notes if districts else [],
        warnings=[*training_warnings(class_map), *background, *warnings],
        written=written,
    )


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


def _read_untrained(class_map: ClassMap, window: Window) -> np.ndarray:
    trained = trained_mask(class_map.info.trained, class_map.info.grid[window])
    return np.where(trained, np.int16(-1), class_map.read(window))


def _survey(
    class_map: ClassMap, zones: Zones | None, kept: np.ndarray, config: Config
) -> tuple[ClassAreas, np.ndarray, Lottery]:
    """One pass over the map: each class's area, how many of its pixels may be drawn, and a stratum's first `kept`."""
    drawing = _Drawing(class_map, zones, kept, config.seed)
    areas = class_map.scan("Drawing points", config.workers, [drawing])
    return areas, areas.pixels - drawing.trained_pixels, drawing.lottery


class _Drawing(Sink):
    """Draws the first `kept` pixels of each stratum, and counts each class's training pixels."""

    def __init__(
        self, class_map: ClassMap, zones: Zones | None, kept: np.ndarray, seed: int
    ) -> None:
        self._info = class_map.info
        self._n_classes = len(class_map.info.legend.classes)
        self._zones = zones
        self._kept = kept
        self._seed = seed
        self.trained_pixels = np.zeros(self._n_classes, np.int64)
        self.lottery = Lottery.empty()

    def prepare(self, tile: MapTile) -> tuple[np.ndarray, Lottery]:
        grid = self._info.grid
        trained = trained_mask(self._info.trained, grid[tile.window]) & (tile.classes >= 0)
        trained_pixels = np.bincount(tile.classes[trained], minlength=self._n_classes)
        strata = np.where(trained, np.int16(-1), tile.classes)
        if self._zones:
            burnt = self._zones.burn(tile.window)
            first_stratum = (burnt.present * self._n_classes)[burnt.local]
            strata = np.where(strata < 0, -1, first_stratum + strata)
        hectares = grid.pixel_hectares(tile.window)
        return trained_pixels, Lottery.hold(strata, tile.window, hectares, self._kept, self._seed)

    def add(self, drawn: tuple[np.ndarray, Lottery]) -> None:
        trained_pixels, lottery = drawn
        self.trained_pixels += trained_pixels
        self.lottery = self.lottery.join(lottery).winners(self._kept)
