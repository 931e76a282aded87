"""`sample`: stratified random points of a map, to be labelled and then given to `assess`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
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
from landcover.core.summary import Result, Table
from landcover.errors import ConfigError, InputError, Option, OutputError
from landcover.io.labels.sample_points import CLASS_FIELD, Design, point_fields, write_points
from landcover.io.maps.class_map import ClassMap, open_map
from landcover.io.outputs import check_outputs
from landcover.io.study_area import StudyArea
from landcover.report.formats import command_line, number

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from rasterio.crs import CRS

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
            raise ConfigError(f"Give the sample's size with either {Option('count')} or {Option('standard_error')}.")
        if self.standard_error is not None and not 1e-6 < self.standard_error < 0.5:
            raise ConfigError(
                f"{Option('standard_error')} must lie between 0 and 0.5. For one percentage point give 0.01."
            )
        if not 0 < self.expected_accuracy < 1:
            raise ConfigError(f"{Option('expected_accuracy')} must lie between 0 and 1. For 80% give 0.8.")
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

    def share(self, hectares: np.ndarray, available: np.ndarray) -> np.ndarray:
        """The points of each stratum."""
        if self.count is None:
            # The floor comes on top, as taking it from the large classes would miss the standard error.
            shares = allocate(min(self.points, available.sum()), hectares, available, 0)
            return np.maximum(shares, np.minimum(self.floor or USUAL_FLOOR, available))
        floor = self.floor or max(min(USUAL_FLOOR, self.count // (2 * int(np.count_nonzero(available)))), LEAST_FLOOR)
        if self.count < (least := np.minimum(floor, available).sum()):
            remedy = f"Give {Option('count', int(least))} or more" + (
                f", or a lower {Option('floor')}." if floor > LEAST_FLOOR else "."
            )
            raise ConfigError(f"{self.count:,} points are too few to give every class {floor:,}. {remedy}")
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

    @property
    def points(self) -> GeoDataFrame:
        """The points as their file holds them, with the warnings in `attrs`."""
        import geopandas as gpd

        points = gpd.GeoDataFrame(point_fields(self.design), geometry=gpd.points_from_xy(*self.xy.T), crs=self.crs)
        points.attrs["warnings"] = self.warnings
        return points

    def _figures(self) -> dict[str, Any]:
        strata = zip(self.legend.classes, self.areas.hectares.tolist(), self.counts.tolist(), strict=True)
        return {
            "points": len(self.xy),
            "strata": [{"code": land.code, "name": land.name, "hectares": ha, "points": n} for land, ha, n in strata],
            "unmapped_hectares": self.areas.unmapped_hectares,
            "trained_pixels": self.trained_pixels,
        }

    def _summary(self) -> Iterator[Table]:
        strata = zip(self.legend.names, self.areas.hectares, self.counts, strict=True)
        rows = [(name, number(hectares, 1), number(count)) for name, hectares, count in strata]
        rows.append(("Unmapped", number(self.areas.unmapped_hectares, 1), "0"))
        yield Table(["Class", "Hectares", "Points"], rows, [land.colour for land in self.legend.classes])

    def _next_steps(self) -> Iterator[str]:
        yield f"Fill in the class of its {len(self.xy):,} points in QGIS, then run:"
        yield f"  {self.assess_command}"


def sample_map(
    source: Path | ClassMap,
    size: SampleSize,
    output: Path | None = None,
    config: Config | None = None,
    *,
    area: StudyArea | None = None,
    overwrite: bool = False,
) -> ValidationSample:
    """Draw points with the map's classes as strata, never on a pixel that was trained on."""
    config = config or load_config()
    if output and output.suffix.lower() != ".gpkg":
        raise OutputError(f"The points are written as a GeoPackage, so {output} must end in .gpkg.")
    if output and output.is_file() and _has_labels(output):
        raise OutputError(f"{output} holds labels, which are never replaced. Choose another name, or delete it first.")
    class_map, background = open_map(source, area).without_background()
    check_outputs([output], class_map.files, overwrite)
    grid, legend = class_map.info.grid, class_map.info.legend
    areas, available, lottery = _survey(class_map, max(size.points, size.floor or USUAL_FLOOR), config)
    if not available.any():
        cause = "was used in training" if areas.pixels.any() else "is no-data"
        where = f" inside {area}" if area else ""
        raise InputError(f"Every pixel of {class_map.name}{where} {cause}, so none can be drawn. Sample other ground.")

    counts = size.share(areas.hectares, available)
    random = np.random.default_rng(config.seed)
    drawn = lottery.winners(counts).take(random.permutation(counts.sum()))
    # Strata are numbered at random, so that a point's fields do not tell its mapped class.
    numbers = random.permutation(len(counts))
    design = Design(numbers[drawn.strata], areas.hectares[np.argsort(numbers)])
    xy = np.column_stack(grid.transform * (drawn.cols + 0.5, drawn.rows + 0.5))
    if output:
        write_points(output, xy, grid.crs, design, legend.names)
    trained = areas.pixels - available
    warnings = [
        f"{used / pixels:.0%} of the pixels mapped as {name!r} were trained on and cannot be drawn, "
        "so the figures for that class will rest on the others."
        for name, used, pixels in zip(legend.names, trained, areas.pixels, strict=True)
        if used > _NOTABLE_TRAINED_SHARE * pixels
    ]
    command = command_line("assess", class_map.name, "--reference", output, *(("--area", area) if area else ()))
    return ValidationSample(
        legend,
        areas,
        counts,
        xy,
        design,
        int(trained.sum()),
        grid.crs,
        command,
        warnings=[*class_map.warnings, *background, *warnings],
        written={"points": output} if output else {},
    )


def _has_labels(path: Path) -> bool:
    """Whether someone has begun to fill in the classes of an earlier sample."""
    from landcover.io.vectors import read_vector

    try:
        points = read_vector(path)
    except InputError:
        return False
    return CLASS_FIELD in points and bool(points[CLASS_FIELD].notna().any())


def _survey(class_map: ClassMap, most: int, config: Config) -> tuple[ClassAreas, np.ndarray, Lottery]:
    """One pass over the map: each class's area, how many of its pixels may be drawn, and the first `most` of them."""
    grid, n_classes = class_map.info.grid, len(class_map.info.legend.classes)
    kept = np.full(n_classes, most)
    trained_pixels, lottery = np.zeros(n_classes, np.int64), Lottery.empty()

    def draw(tile: Window, classes: np.ndarray) -> tuple[np.ndarray, Lottery]:
        trained = trained_mask(class_map.info.trained, grid[tile]) & (classes >= 0)
        counts = np.bincount(classes[trained], minlength=n_classes)
        classes[trained] = -1
        return counts, Lottery.hold(classes, tile, grid.pixel_hectares(tile), kept, config.seed)

    def collect(drawn: tuple[np.ndarray, Lottery]) -> None:
        nonlocal trained_pixels, lottery
        trained_pixels, lottery = trained_pixels + drawn[0], lottery.join(drawn[1]).winners(kept)

    areas = class_map.scan("Drawing points", config.workers, draw, collect)
    return areas, areas.pixels - trained_pixels, lottery
