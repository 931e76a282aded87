"""A scene on another's grid, against GDAL's warper and by hand."""

import pickle

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling, calculate_default_transform

from landcover.config import Config
from landcover.core.grid import Grid, Window
from landcover.core.scene import Status
from landcover.errors import InputError
from landcover.io.scenes import aligning
from landcover.io.scenes.aligning import align, footprint
from landcover.io.scenes.layers import open_layer
from landcover.io.scenes.opening import open_input

UTM = CRS.from_epsg(32617)


@pytest.fixture(scope="module")
def scene(raleigh):
    return open_input([raleigh / "stack.tif"], Config().scene, None)


def in_degrees(grid):
    transform, width, height = calculate_default_transform(
        grid.crs, 4326, grid.width, grid.height, *grid.bounds
    )
    return Grid(height, width, transform, CRS.from_epsg(4326))


def layer(path, values, transform, crs=UTM, **more):
    grid = Grid(*values.shape, transform, crs)
    with rasterio.open(path, "w", count=1, dtype=values.dtype, **grid.profile, **more) as file:
        file.write(values, 1)
    return open_layer(path, "height")


def test_a_shift_by_whole_pixels_changes_no_value(scene):
    window = Window(-20, 100, 200, 600)
    moved = align(scene, scene.grid[window])
    assert all(map(np.array_equal, moved.read(moved.grid.window), scene.read(window)))


@pytest.mark.parametrize("resampling", [Resampling.nearest, Resampling.bilinear])
def test_another_crs_agrees_with_gdal(scene, resampling):
    grid = in_degrees(scene.grid)
    grid = Grid(grid.height * 2, grid.width * 2, grid.transform * Affine.scale(0.5), grid.crs)
    ours = align(scene, grid, resampling == Resampling.nearest).read(grid.window)
    with rasterio.open(scene.files[0]) as file:
        theirs = WarpedVRT(file, resampling=resampling, tolerance=1e-6, **grid.profile).read(4)
    assert np.mean(ours.valid == (theirs > 0)) > 0.999
    assert np.mean(np.abs(ours.values[3] - theirs)[ours.valid] < 1) > 0.995


def test_any_window_gives_the_same_values_also_in_pieces_and_unpickled(scene, monkeypatch):
    grid = in_degrees(scene.grid)
    whole, around = align(scene, grid), grid.window.pad(40)
    expected = whole.read(around)
    monkeypatch.setattr(aligning, "_MOST_PIXELS", 5000)
    read = pickle.loads(pickle.dumps(whole.read))
    for top, left in np.random.default_rng(0).integers(-40, 250, (8, 2)).tolist():
        window = Window(top, left, top + 101, left + 77)
        values, status, _ = read(window)
        assert np.array_equal(values, expected.values[:, *window.within(around)])
        assert np.array_equal(status, expected.status[window.within(around)])


def test_finer_pixels_are_averaged_without_their_no_data(tmp_path):
    values = np.array([[0, 1, 2, 9, 9, 9], [3, 4, 5, 9, -1, 9], [6, 7, -1, 9, 9, 9]], np.int16)
    fine = layer(tmp_path / "fine.tif", values, Affine(10, 0, 600, 0, -10, 900), nodata=-1)
    values, status, _ = align(fine, Grid(1, 3, Affine(30, 0, 600, 0, -30, 900), UTM)).read(
        Window(0, 0, 1, 3)
    )
    assert values.ravel().tolist() == [28 / 8, 0, 0]
    assert status.ravel().tolist() == [Status.VALID, Status.FILL, Status.FILL]


def test_longitudes_past_180_are_found(tmp_path):
    pacific = layer(
        tmp_path / "a.tif",
        np.ones((4, 4), np.uint8),
        Affine(1, 0, 179, 0, -1, 2),
        CRS.from_epsg(4326),
    )
    grid = Grid(
        9, 9, Affine(30, 0, 500_000, 0, -30, 1000), CRS.from_epsg(32601)
    )  # at 177 W, the layer's edge
    grid = grid[grid.window.shift(0, -100)]
    assert align(pacific, grid).read(grid.window).valid.all()


def test_the_footprint_holds_what_is_covered(scene):
    grid = in_degrees(scene.grid)
    assert footprint(scene.grid[Window(5000, 0, 5100, 100)], grid).empty
    small = scene.grid[Window(200, 200, 202, 202)]
    assert 0 < np.prod(footprint(small, grid).shape) < 500
    assert footprint(grid, small) == small.window


def test_a_raster_with_no_crs_is_refused(scene, tmp_path):
    bare = layer(
        tmp_path / "bare.tif", np.ones((4, 4), np.uint8), Affine(10, 0, 600, 0, -10, 900), None
    )
    with pytest.raises(InputError, match=r"bare\.tif has no CRS"):
        align(bare, scene.grid)
