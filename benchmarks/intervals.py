"""How often the intervals of `assess` hold the truth, on a map whose truth is known everywhere.

python benchmarks/intervals.py MAP.tif TRUTH.tif
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely

from landcover.assessment.sample_size import SampleSize
from landcover.config import Config
from landcover.core.grid import Window
from landcover.io.maps.reading import open_map
from landcover.workflows.assess import assess_map
from landcover.workflows.sample import sample_map

SAMPLES, POINTS = 100, 500


def main(map_path: Path, truth_path: Path, scratch: Path) -> None:
    class_map = open_map(map_path)
    grid, legend = class_map.info.grid, class_map.info.legend
    with rasterio.open(truth_path) as dataset:
        truth = dataset.read(1)
    west = Window(0, 0, grid.height, grid.width // 3)
    gpd.GeoSeries([shapely.box(*grid[west].bounds)], crs=grid.crs).to_file(scratch / "west.gpkg")
    print("| ground | interval |", " | ".join(legend.names), "| overall accuracy |")
    for name, window, area in (
        ("whole map", grid.window, None),
        ("western third", west, scratch / "west.gpkg"),
    ):
        mapped, there = class_map.read(window), truth[window.within(grid.window)]
        hectares = np.broadcast_to(grid.pixel_hectares(window), window.shape) * (mapped >= 0)
        true = [hectares[there == code].sum() for code in legend.codes]
        true.append(hectares[there == legend.codes[mapped]].sum() / hectares.sum())
        held = []
        for seed in range(SAMPLES):
            drawn = sample_map(map_path, SampleSize(POINTS), config=Config(seed=seed, workers=1))
            fields = {
                "class": truth[rasterio.transform.rowcol(grid.transform, *drawn.xy.T)],
                "design_stratum": drawn.design.strata,
                "design_hectares": drawn.design.hectares[drawn.design.strata],
            }
            points = gpd.GeoDataFrame(fields, geometry=shapely.points(drawn.xy), crs=grid.crs)
            weighted = assess_map(map_path, points, area=area).weighted
            assert weighted
            pairs = zip(
                [*weighted.areas[: len(legend.codes)], weighted.overall_accuracy], true, strict=True
            )
            held.append(
                [
                    (one.low <= real <= one.high, abs(one.value - real) <= one.margin)
                    for one, real in pairs
                ]
            )
        for kind, shares in zip(("shown", "Olofsson's"), np.mean(held, axis=0).T, strict=True):
            print(f"| {name} | {kind} |", " | ".join(f"{share:.0%}" for share in shares), "|")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Path(folder))
