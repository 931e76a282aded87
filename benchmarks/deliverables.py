"""Time `refine` and `areas` on a whole scene's map: python benchmarks/deliverables.py MAP.tif"""

import sys
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from timing import LANDCOVER, print_header, print_machine, print_row, timed

ZONES = 1000


def write_zones(map_path: Path, path: Path) -> Path:
    """Voronoi cells with a corner every four pixels, in longitude and latitude as districts often
    come.
    """
    with rasterio.open(map_path) as dataset:
        bounds, crs, pixel = dataset.bounds, dataset.crs, dataset.res[0]
    centres = shapely.multipoints(
        np.random.default_rng(0).uniform(bounds[:2], bounds[2:], (ZONES, 2))
    )
    cells = shapely.intersection(
        shapely.get_parts(shapely.voronoi_polygons(centres)), shapely.box(*bounds)
    )
    names = {"name": [f"{number:04}" for number in range(ZONES)]}
    geopandas.GeoDataFrame(names, geometry=shapely.segmentize(cells, 4 * pixel), crs=crs).to_crs(
        4326
    ).to_file(path)
    return path


def main(map_path: Path, folder: Path) -> None:
    runs = {
        f"`areas`, {ZONES:,} zones": (
            "areas",
            "--zones",
            write_zones(map_path, folder / "zones.gpkg"),
        ),
        "`refine`, 1 ha": ("refine", "--min-area", 1, "-o", folder / "refined.tif"),
        "`refine`, 25 ha": ("refine", "--min-area", 25, "-o", folder / "refined.tif"),
    }
    print_machine()
    print_header(map_path.name, ["Command", "Seconds", "MB"])
    for title, (command, *options) in runs.items():
        run = timed(*LANDCOVER, command, map_path, *options, "--overwrite", "--quiet", repeats=2)
        print_row(title, f"{run.seconds:.1f}", f"{run.megabytes:.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
