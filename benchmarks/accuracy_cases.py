"""The training sets of the accuracy benchmark, and the ground that each is scored on."""

from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from rasterio.features import rasterize
from scipy.ndimage import binary_erosion

import landcover as lc

SHARED = Path(__file__).parents[2] / "shared"
SITES = SHARED / "data" / "sites"
# A case is a site and its labels: the site's own file, labels drawn from its reference map, or half
# of its own.
CASES = (
    "raleigh points",
    "raleigh polygons",
    "raleigh random-100",
    "raleigh random-600",
    "raleigh random-2580",
    "raleigh squares-4",
    "raleigh squares-10",
    "raleigh squares-by-area",
    "dakota points",
    "zion points",
    "chiapas half",
    "red_clover half",
    "leipzig half",
    "gewata random-half",
    "para random-half",
)
# A case, and the codes of the host and the guest.
PLANTED = (
    ("raleigh points", 5, 1),
    ("raleigh points", 5, 3),
    ("raleigh points", 5, 6),
    ("raleigh polygons", 5, 1),
    ("raleigh polygons", 5, 3),
    ("dakota points", 5, 2),
    ("zion points", 5, 3),
    ("raleigh points", 1, 5),
    ("raleigh polygons", 1, 5),
    ("raleigh polygons", 5, 4),
    ("dakota points", 2, 5),
    ("zion points", 6, 5),
    ("zion points", 6, 3),
)
# Of the sites with no reference map: the scene, the labels and their field.
_LABELLED = {
    "chiapas": ("1999-11-18.tif", "polygons.gpkg", "id"),
    "red_clover": ("2021-07-08.tif", "polygons.gpkg", "id"),
    "leipzig": ("stack.tif", "points.gpkg", "id"),
    "gewata": ("stack.tif", "polygons.gpkg", "Class"),
    "para": (".", "trainingPolygons.gpkg", "class"),
}
# Sentinel-2's bands that Landsat has too.
_BAND_OPTIONS = {
    "red_clover": "blue,green,red,-,-,-,nir,-,swir1,swir2",
    "leipzig": "blue,green,red,-,-,nir,swir1",
}
_SQUARE_SIDE = 5


class Case(NamedTuple):
    stack: Path  # with Landsat's bands, named
    labels: Path  # with an integer field `id`
    reference: Path


def make_case(name: str, seed: int, folder: Path) -> Case:
    """Random labels are drawn anew for each seed, and kept in `folder`."""
    site, kind = name.split()
    stack, reference = SITES / site / "stack.tif", SITES / site / "reference.tif"
    if kind in ("points", "polygons"):
        return Case(stack, SITES / site / f"{kind}.gpkg", reference)
    labels = folder / f"{site}-{kind}-{0 if kind == 'half' else seed}.gpkg"
    rng = np.random.default_rng([seed, *name.encode()])
    if kind.endswith("half"):
        case = Case(folder / f"{site}.tif", labels, labels.with_suffix(".tif"))
        if not labels.exists():
            _write_halves(site, case, None if kind == "half" else rng)
        return case
    if not labels.exists():
        _drawn(kind, rng, reference).to_file(labels)
    return Case(stack, labels, reference)


def _drawn(name: str, rng: np.random.Generator, reference: Path) -> gpd.GeoDataFrame:
    """Random points, or pure squares: so many of each class, or 40 in proportion to the classes'
    areas.
    """
    with rasterio.open(reference) as source:
        truth, transform, crs = source.read(1, masked=True).filled(0), source.transform, source.crs
    kind, _, count = name.partition("-")
    if kind == "random":
        pixels = rng.choice(np.flatnonzero(truth), int(count), replace=False)
    else:
        pixels = []
        for code in np.unique(truth[truth > 0]):
            pure = np.flatnonzero(
                binary_erosion(truth == code, np.ones((_SQUARE_SIDE, _SQUARE_SIDE)))
            )
            wanted = (
                int(count)
                if count.isdigit()
                else max(2, round(40 * (truth == code).sum() / (truth > 0).sum()))
            )
            pixels += list(rng.choice(pure, min(wanted, len(pure) // 10), replace=False))
    rows, cols = np.unravel_index(pixels, truth.shape)
    shapes = shapely.points(*rasterio.transform.xy(transform, rows, cols))
    if kind == "squares":
        shapes = shapely.buffer(shapes, _SQUARE_SIDE / 2 * transform.a, cap_style="square")
    return gpd.GeoDataFrame({"id": truth[rows, cols].astype("int32")}, geometry=shapes, crs=crs)


def _write_halves(site: str, case: Case, rng: np.random.Generator | None) -> None:
    """Every other label of each class trains, in the file's order or shuffled.

    The rest are the reference.
    """
    file, labels, field = _LABELLED[site]
    scene = lc.open_scene(SITES / site / file, bands=_BAND_OPTIONS.get(site))
    shape, transform, crs = scene.rio.shape, scene.rio.transform(), scene.rio.crs
    profile = {
        "height": shape[0],
        "width": shape[1],
        "transform": transform,
        "crs": crs,
        "compress": "deflate",
    }
    if not case.stack.exists():
        with rasterio.open(
            case.stack, "w", **profile, count=len(scene), dtype="float32", nodata=np.nan
        ) as target:
            target.write(scene.to_numpy())
            target.descriptions = scene.band.to_numpy().tolist()
    places = gpd.read_file(SITES / site / labels).to_crs(crs)
    codes = places[field].factorize(sort=True)[0].astype("int32") + 1
    places = gpd.GeoDataFrame({"id": codes}, geometry=places.geometry)
    places = places.iloc[rng.permutation(len(places))] if rng else places
    trains = places.groupby("id").cumcount() % 2 == 0
    with rasterio.open(case.reference, "w", **profile, count=1, dtype="uint8", nodata=0) as target:
        shapes = zip(places.geometry[~trains], places["id"][~trains], strict=True)
        target.write(rasterize(shapes, shape, transform=transform), 1)
    places[trains].to_file(case.labels)
