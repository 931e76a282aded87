"""Second dates with known change, made from real scenes.

Run it to write the one in `sample_scenes/` again.
"""

from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from scipy import ndimage

RALEIGH = Path(__file__).parents[1] / "sample_scenes" / "raleigh"
_DEVELOPED, _HERBACEOUS, _FOREST = 1, 3, 5
# In deviations of each band, from blue to swir2.
HAZE, _RIPE, _FLOODED = np.array(
    [[1.5, 1, 0.8, 0.4, 0.2, 0.1], [0.6, 1, 1.6, -1, 1.8, 1.6], [0.3, 0.3, 0.3, -2, -2, -1.2]]
)[..., None, None]


def read(path: Path) -> np.ndarray:
    """With NaN for no-data."""
    with rasterio.open(path) as dataset:
        return dataset.read(masked=True).astype(np.float32).filled(np.nan)


def write(path: Path, values: np.ndarray, like: Path, dtype: str = "float32") -> Path:
    nodata = np.nan if dtype == "float32" else 0
    with rasterio.open(like) as source:
        profile = source.profile | {
            "count": len(values),
            "dtype": dtype,
            "nodata": nodata,
            "compress": "deflate",
        }
        with rasterio.open(path, "w", **profile) as target:
            target.write(
                np.nan_to_num(values if nodata else values.round().clip(1, 255), nan=nodata).astype(
                    dtype
                )
            )
            target.descriptions = source.descriptions if len(values) > 1 else (None,)
    return path


def hazy(values: np.ndarray, noise: float, random: np.random.Generator) -> np.ndarray:
    """`noise` is in deviations of each band."""
    deviations = np.nanstd(values, axis=(1, 2), keepdims=True)
    return 0.85 * values + deviations * (HAZE + random.normal(0, noise, values.shape))


def plant(
    values: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    sides: list[int],
    random: np.random.Generator,
) -> np.ndarray:
    """Copy squares of `source` ground into `target` ground, in place. Returns where they went."""
    planted, original = np.zeros(source.shape, bool), values.copy()
    for side in sides:
        corners = []
        for ground, margin in ((source, 0), (target & ~planted, 2)):
            fits = np.argwhere(ndimage.minimum_filter(ground, side + margin, mode="constant"))
            corners.append(random.choice(fits) - side // 2)
        taken, put = (np.s_[..., row : row + side, col : col + side] for row, col in corners)
        values[put], planted[put] = original[taken], True
    return planted


def in_another_season(
    before: np.ndarray,
    after: np.ndarray,
    stable: np.ndarray,
    flooded: float,
    random: np.random.Generator,
) -> np.ndarray:
    """`after` with its green `stable` ground ripened field by field, and that share of the fields
    `flooded` instead.
    """
    first, second = ((date[3] - date[2]) / (date[3] + date[2]) for date in (before, after))
    crop = (
        np.interp(first, np.percentile(first, [45, 75]), [0, 1])
        * stable
        * (second > np.percentile(second, 25))
    )
    seeds = random.random(stable.shape) < 1 / 80
    field = tuple(
        ndimage.distance_transform_edt(~seeds, return_distances=False, return_indices=True)
    )
    stage, is_flooded = (
        random.uniform(0.5, 1.5, stable.shape)[field],
        random.random(stable.shape)[field] < flooded,
    )
    return after + after.std((1, 2), keepdims=True) * crop * stage * np.where(
        is_flooded, _FLOODED, _RIPE
    )


def write_sample() -> None:
    stack, random = RALEIGH / "stack.tif", np.random.default_rng(0)
    values = read(stack)
    classes = read(RALEIGH / "reference.tif")[0] * np.isfinite(values).all(0)
    cleared = np.zeros(classes.shape, bool)
    for source in (_DEVELOPED, _HERBACEOUS):
        sides = random.integers(3, 12, 50).tolist()
        cleared |= plant(values, classes == source, (classes == _FOREST) & ~cleared, sides, random)
    write(RALEIGH / "simulated_later.tif", hazy(values, 0.1, random), stack, "uint8")
    write(RALEIGH / "simulated_loss.tif", (1 + cleared + 0 * values.sum(0))[None], stack, "uint8")
    with rasterio.open(stack) as scene:
        west, south, east, north = scene.bounds
        strips = np.linspace(west, east, 4)
        outlines = shapely.box(strips[:-1], south, strips[1:], north)
        districts = geopandas.GeoDataFrame(
            {"name": ["West", "Centre", "East"]}, geometry=outlines, crs=scene.crs
        )
    districts.to_file(RALEIGH / "simulated_districts.gpkg")


if __name__ == "__main__":
    write_sample()
