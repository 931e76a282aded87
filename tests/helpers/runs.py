"""Running the command line on the sample scene, and on changed copies of it."""

from pathlib import Path
from typing import NamedTuple

import geopandas
import numpy as np
import rasterio
from sklearn.metrics import cohen_kappa_score

SITE = Path(__file__).parents[2] / "sample_scenes" / "raleigh"
STACK, POINTS, POLYGONS, REFERENCE = (
    SITE / n for n in ("stack.tif", "points.gpkg", "polygons.gpkg", "reference.tif")
)
SHORT = "--set", "search.iterations=2", "--set", "score.iterations=1"
UNSCORED = *SHORT, "--set", "score.enabled=false"


class Run(NamedTuple):
    json: dict
    path: Path
    model: Path

    @property
    def codes(self):
        """The map, with -1 for no-data."""
        return read(self.path)

    @property
    def said(self):
        return " ".join(self.json["notes"] + self.json["warnings"])


def train_and_map(cli, folder, scene, labels, *options):
    """`train`, then `classify --model`: the map of `classify --labels`, without the time that its
    report takes.
    """
    model = Path(folder) / "trained.model"
    trained = cli.json("train", scene, "--labels", labels, "-o", model, "--overwrite", *options)
    return apply(cli, folder, scene, model, *options)._replace(json=trained)


def apply(cli, folder, scene, model, *options):
    path = Path(folder) / "map.tif"
    return Run(
        cli.json("classify", scene, "--model", model, "-o", path, "--overwrite", *options),
        path,
        model,
    )


def read(path, band=1):
    with rasterio.open(path) as dataset:
        return dataset.read(band, masked=True).astype(np.int64).filled(-1)


def stack_values(source=STACK):
    with rasterio.open(source) as dataset:
        return dataset.read()


def valid_pixels(source=STACK):
    return stack_values(source).all(0)


def write_like(path, values, source=STACK, names=None, **changes):
    with rasterio.open(source) as original:
        shape = dict(zip(("count", "height", "width"), values.shape, strict=True))
        profile = original.profile | shape | {"dtype": values.dtype, "compress": None} | changes
        with rasterio.open(path, "w", **profile) as copy:
            copy.write(values)
            copy.descriptions = names or original.descriptions
    return path


def write_places(path, places):
    places.to_file(path)
    return path


def points_at(rows, cols, **columns):
    with rasterio.open(STACK) as dataset:
        return geopandas.GeoDataFrame(
            columns, geometry=geopandas.points_from_xy(*dataset.xy(rows, cols)), crs=dataset.crs
        )


def kappa(codes, where=True):
    """Against Raleigh's published map."""
    reference = read(REFERENCE)
    scored = (codes >= 0) & (reference >= 0) & where
    return cohen_kappa_score(reference[scored], codes[scored])
