"""A hazy, noisy series with known clearings, made from one real scene."""

from pathlib import Path
from typing import NamedTuple

import geopandas
import numpy as np
import rasterio
from change_pairs import HAZE, plant, read, write
from rasterio.features import rasterize

YEARS = (2000, 2005, 2010, 2015, 2020)


class Site(NamedTuple):
    """A scene, its labels and their field, and the class that replaces forest."""

    scene: Path
    labels: Path
    field: str
    new_class: str

    def ground_of_new_class(self) -> np.ndarray:
        """Return True on the valid pixels that are labelled with the new class."""
        with rasterio.open(self.scene) as dataset:
            places = geopandas.read_file(self.labels).to_crs(dataset.crs)
            shapes = places.geometry[places[self.field] == self.new_class]
            labelled = rasterize(shapes, dataset.shape, transform=dataset.transform)
        return (labelled > 0) & np.isfinite(read(self.scene)).all(axis=0)


def under_haze(values: np.ndarray, noise: float, random: np.random.Generator) -> np.ndarray:
    """Return `values` with a random gain and haze. `noise` is in deviations of each band."""
    deviations = np.nanstd(values, axis=(1, 2), keepdims=True)
    haze = random.uniform(0, 1) * HAZE
    gain = random.uniform(0.8, 1.1)
    return gain * values + deviations * (haze + random.normal(0, noise, values.shape))


def write_series(
    folder: Path,
    site: Site,
    forest: np.ndarray,
    sides: list[int],
    noise: float,
    random: np.random.Generator,
) -> tuple[list[Path], np.ndarray]:
    """Write a scene for each of `YEARS`, with new clearings of these `sides` on each later one.

    Also return, for each pixel, the number of the date on which it is cleared, or 1 for never.
    """
    values = read(site.scene)[:6]
    source = site.ground_of_new_class()
    when = np.ones(forest.shape, int)
    paths = []
    for number, year in enumerate(YEARS, start=1):
        if number > 1:
            when[plant(values, source, forest & (when == 1), sides, random)] = number
        paths.append(write(folder / f"{year}.tif", under_haze(values, noise, random), site.scene))
    return paths, when
