"""The minimum mapping unit against a slow twin, and dissolved polygons against GDAL's."""

from functools import partial

import geopandas
import numpy as np
import pytest
import rasterio.features
import shapely
from affine import Affine
from rasterio.crs import CRS
from scipy import ndimage

from landcover.core.grid import Grid
from landcover.core.tiles import tiles_of
from landcover.io.coordinates import on_grid
from landcover.io.maps import class_map
from landcover.io.maps.arrays import map_of
from landcover.io.maps.patches import save_patches
from landcover.mapping import sieve

UTM = Affine(30, 0, 500_000, 0, -30, 4_000_000), CRS.from_epsg(32617)
DEGREES = (
    Affine(0.5, 0, 0, 0, -1.5, 70),
    CRS.from_epsg(4326),
)  # pixels grow about threefold from top to bottom


def as_map(codes, place=UTM):
    return map_of(on_grid(np.asarray(codes, np.uint8), Grid(*np.shape(codes), *place), 0))


def random_codes(random):
    shape = random.integers(2, 30, 2)
    blurred = ndimage.uniform_filter(random.random((5, *shape)), (1, *random.integers(1, 5, 2)))
    codes = blurred.argmax(axis=0)  # 0 is no-data
    codes[0, :2] = 1, 2
    return codes


def sieved(source, hectares, spared=(), workers=1):
    with sieve.sieved(source, hectares, spared, workers) as result:
        return result.read(source.info.grid.window)


def slow_sieve(classes, ground, limits, spared):
    classes = classes.copy()
    for limit in limits:
        for seed in np.ndindex(classes.shape):
            while classes[seed] >= 0 and classes[seed] not in spared:
                labels = ndimage.label(classes == classes[seed])[0]
                patch = labels == labels[seed]
                around = ndimage.binary_dilation(patch) & ~patch & (classes >= 0)
                if ground[patch].sum() >= limit or not around.any():
                    break
                sides = ndimage.convolve(
                    patch.astype(int), [[0, 1, 0], [1, 0, 1], [0, 1, 0]], mode="constant"
                )
                merits = {
                    land: (land not in spared, sides[around & (classes == land)].sum())
                    for land in classes[around]
                }
                classes[patch] = max(merits, key=merits.get)
    return classes


@pytest.mark.parametrize("seed", range(40))
def test_any_strips_give_the_slow_twins_map_and_leave_no_small_patch(seed, monkeypatch):
    random = np.random.default_rng(seed)
    source = as_map(random_codes(random), DEGREES if seed % 3 == 0 else UTM)
    grid = source.info.grid
    classes, ground = (
        source.read(grid.window),
        np.broadcast_to(grid.pixel_hectares(grid.window), grid.window.shape),
    )
    middle = ground[grid.height // 2, grid.width // 2]
    minimum, spared = middle * random.choice([1.5, 3, 7.3, 20, 90]), [1] * (seed % 2)
    expected = slow_sieve(classes, ground, sieve.round_limits(minimum, middle), spared)
    for rows, workers in (1, 1), (3, 2), (64, 1):
        monkeypatch.setattr(sieve, "_STRIP_ROWS", rows)
        monkeypatch.setattr(sieve, "_READ_ROWS", 2 * rows + 1)
        assert np.array_equal(sieved(source, minimum, spared, workers), expected)

    assert np.array_equal(expected < 0, classes < 0)
    for land in range(classes.max() + 1):
        for before, image in (True, classes), (False, expected):
            labels, count = ndimage.label(image == land)
            for patch in (labels == number for number in range(1, count + 1)):
                if land in spared or ground[patch].sum() >= minimum * 0.99999:
                    assert not before or (expected[patch] == land).all()
                elif not before:
                    assert (expected[ndimage.binary_dilation(patch) & ~patch] < 0).all()


def test_a_patch_of_exactly_the_minimum_stays():
    codes = np.ones((5, 12))
    codes[1, 1:11], codes[3, 1:10] = 2, 2  # ten and nine pixels of 0.09 ha
    assert (sieved(as_map(codes), 0.9) == 1).sum(axis=1).tolist() == [0, 10, 0, 0, 0]


@pytest.mark.parametrize("seed", range(12))
def test_polygons_are_gdals_whatever_the_tiles(seed, tmp_path, monkeypatch):
    codes = random_codes(np.random.default_rng(seed)).astype(np.uint8) % (3 + seed % 3)
    monkeypatch.setattr(class_map, "tiles_of", partial(tiles_of, size=3 + seed))
    save_patches(as_map(codes), tmp_path / "patches.gpkg", 1)
    found = geopandas.read_file(tmp_path / "patches.gpkg", layer="objects")
    expected = list(rasterio.features.shapes(codes, codes > 0, transform=UTM[0]))
    assert len(found) == len(expected)
    assert found.is_valid.all()
    assert np.allclose(found["hectares"], found.area / 1e4)
    for shape, code in expected:
        assert found[found.geom_equals(shapely.geometry.shape(shape))]["class_code"].tolist() == [
            code
        ]
