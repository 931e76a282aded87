"""Tiles cut from real scenes, and quick models, for the tests of `batch`."""

from functools import cache
from itertools import pairwise

import numpy as np
import rasterio
from affine import Affine

from landcover.config import load_config
from landcover.io.labels.reading import read_labels
from landcover.io.scenes.opening import open_input
from landcover.training.train import train

QUICK = {
    "search.iterations": 2,
    "score.enabled": False,
    "svm.cost": 3,
    "svm.gamma": 1,
    "svm.folds": 3,
}


@cache
def quick_model(site, field, seed=0):
    config = load_config(None, QUICK | {"labels.field": field, "seed": seed})
    return train(
        [open_input(site / "stack.tif")], read_labels(site / "polygons.gpkg", config.labels), config
    ).model


def cut(source, target, rows=None, cols=None, change=None, tags=None, **profile):
    """Copy a window of a stack, with its values passed through `change`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(source) as dataset:
        rows, cols = rows or (0, dataset.height), cols or (0, dataset.width)
        values, names = dataset.read(window=(rows, cols)), dataset.descriptions
        placed = {
            "crs": dataset.crs,
            "transform": dataset.transform * Affine.translation(cols[0], rows[0]),
        }
        profile = {"driver": "GTiff", "nodata": dataset.nodata} | placed | profile
    values = change(values) if change else values
    with rasterio.open(
        target,
        "w",
        count=6,
        height=values.shape[1],
        width=values.shape[2],
        dtype=values.dtype,
        **profile,
    ) as copy:
        copy.descriptions = names
        copy.update_tags(**(tags or {}))
        copy.write(values)
    return target


def hazy(contrast, haze):
    """Return a `change` that makes another date: less contrast, and a haze that is most in blue."""
    added = haze * np.array([1, 0.8, 0.7, 0.4, 0.2, 0.1])[:, None, None]

    def change(values):
        return np.where(values > 0, (contrast * values + added).round(), 0).astype(values.dtype)

    return change


def cut_up(source, folder, side):
    """Cut a stack into `side` by `side` files, ROW_COLUMN.tif. Return the inner borders."""
    with rasterio.open(source) as dataset:
        edges = [np.linspace(0, length, side + 1).astype(int).tolist() for length in dataset.shape]
    for row, rows in enumerate(pairwise(edges[0])):
        for col, cols in enumerate(pairwise(edges[1])):
            cut(source, folder / f"{row}_{col}.tif", rows, cols)
    return edges[0][1:-1], edges[1][1:-1]


def read(path):
    with rasterio.open(path) as dataset:
        return dataset.read(1)


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.tif")}
