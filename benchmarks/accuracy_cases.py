"""The training sets of the accuracy benchmark, and the ground that each is scored on."""

from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from rasterio.features import rasterize
from scipy.ndimage import binary_erosion

from landcover.io.scenes.finding import open_scene

SHARED = Path(__file__).parents[2] / "shared"
SITES = SHARED / "data" / "sites"
CASES = (
    "points",
    "polygons",
    "random-100",
    "random-600",
    "random-2580",
    "squares-4",
    "squares-10",
    "squares-by-area",
    "gewata",
    "para",
)
_SQUARE_SIDE = 5


class Case(NamedTuple):
    scene: Path  # as a user would give it
    stack: Path  # six bands with no-data 0, for the peer
    labels: Path  # with an integer field `id`
    reference: Path


def make_case(name: str, seed: int, folder: Path) -> Case:
    """Labels other than Raleigh's own two files are drawn anew for each seed, and kept in `folder`."""
    raleigh = SITES / "raleigh"
    stack, reference, labels = raleigh / "stack.tif", raleigh / "reference.tif", folder / f"{name}-{seed}.gpkg"
    if name in ("points", "polygons"):
        return Case(stack, stack, raleigh / f"{name}.gpkg", reference)
    rng = np.random.default_rng([seed, CASES.index(name)])
    if name in ("gewata", "para"):
        return _half_of_the_polygons(name, rng, labels)
    if not labels.exists():
        _drawn(name, rng, reference).to_file(labels)
    return Case(stack, stack, labels, reference)


def _drawn(name: str, rng: np.random.Generator, reference: Path) -> gpd.GeoDataFrame:
    """Random points, or pure squares: so many of each class, or 40 in proportion to the classes' areas."""
    with rasterio.open(reference) as source:
        truth, transform, crs = source.read(1, masked=True).filled(0), source.transform, source.crs
    kind, _, count = name.partition("-")
    if kind == "random":
        pixels = rng.choice(np.flatnonzero(truth), int(count), replace=False)
    else:
        pixels = []
        for code in np.unique(truth[truth > 0]):
            pure = np.flatnonzero(binary_erosion(truth == code, np.ones((_SQUARE_SIDE, _SQUARE_SIDE))))
            wanted = int(count) if count.isdigit() else max(2, round(40 * (truth == code).sum() / (truth > 0).sum()))
            pixels += list(rng.choice(pure, min(wanted, len(pure) // 10), replace=False))
    rows, cols = np.unravel_index(pixels, truth.shape)
    shapes = shapely.points(*rasterio.transform.xy(transform, rows, cols))
    if kind == "squares":
        shapes = shapely.buffer(shapes, _SQUARE_SIDE / 2 * transform.a, cap_style="square")
    return gpd.GeoDataFrame({"id": truth[rows, cols].astype("int32")}, geometry=shapes, crs=crs)


def _half_of_the_polygons(site: str, rng: np.random.Generator, labels: Path) -> Case:
    """Half of each class's polygons train; the others are the reference."""
    path, file, field, epsg = {
        "gewata": (SITES / "gewata" / "stack.tif", "polygons.gpkg", "Class", "EPSG:32636"),
        "para": (SITES / "para", "trainingPolygons.gpkg", "class", "EPSG:32622"),
    }[site]
    case = Case(path, labels.with_name(f"{site}.tif"), labels, labels.with_suffix(".tif"))
    if labels.exists():
        return case
    scene = open_scene(path)
    # The peer stops unless its inputs spell their CRS alike, so all get the EPSG code of the same UTM zone.
    profile = scene.grid.profile | {"nodata": 0, "compress": "deflate", "crs": epsg}
    if not case.stack.exists():
        pixels = scene.read(scene.grid.window)
        values = np.rint(pixels.values * (10_000 if scene.units else 1)).clip(1) * pixels.valid
        with rasterio.open(case.stack, "w", **profile, count=6, dtype="uint16") as target:
            target.write(values.astype("uint16"))
    polygons = gpd.read_file(SITES / site / file).to_crs(scene.grid.crs)
    polygons = gpd.GeoDataFrame(
        {"id": polygons[field].factorize(sort=True)[0].astype("int32") + 1}, geometry=polygons.geometry
    )
    polygons = polygons.iloc[rng.permutation(len(polygons))]
    trains = polygons.groupby("id").cumcount() % 2 == 0
    held = polygons[~trains]
    with rasterio.open(case.reference, "w", **profile, count=1, dtype="uint8") as target:
        shapes = zip(held.geometry, held["id"], strict=True)
        target.write(rasterize(shapes, scene.grid.window.shape, transform=scene.grid.transform), 1)
    polygons[trains].set_crs(epsg, allow_override=True).to_file(labels)
    return case
