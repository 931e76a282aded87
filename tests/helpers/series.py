"""Small made-up series, whose right composite is known."""

import numpy as np
import rasterio
from affine import Affine

BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")
NODATA = -9999
GRID = Affine(30, 0, 500_000, 0, -30, 4_000_000)
CRS = "EPSG:32617"


def ground(rows=48, cols=80, seed=0):
    """Vegetation with some texture, as reflectance times 10,000."""
    spectrum = np.array([400, 700, 600, 3000, 1800, 1000])[:, None, None]
    texture = np.random.default_rng(seed).uniform(0.8, 1.2, (6, rows, cols))
    return (spectrum * texture).astype(np.int16)


def write(path, values, names=BANDS, transform=GRID, nodata=NODATA, crs=CRS, **layout):
    path.parent.mkdir(parents=True, exist_ok=True)
    values = values.reshape(-1, *values.shape[-2:])
    count, height, width = values.shape
    grid = {"height": height, "width": width, "transform": transform, "crs": crs}
    with rasterio.open(
        path, "w", "GTiff", count=count, dtype=values.dtype, nodata=nodata, **grid, **layout
    ) as dataset:
        dataset.write(values)
        if names:
            dataset.descriptions = names
    return path


def write_mask(path, cloud):
    return write(path, cloud.astype(np.uint8), names=None, nodata=None)


def days(count, start="2020-01-10", step=30):
    return [str(np.datetime64(start) + step * index) for index in range(count)]


def write_series(folder, dates, **options):
    for day, values in zip(days(len(dates)), dates, strict=True):
        write(folder / f"{day}.tif", values, **options)
    return folder
