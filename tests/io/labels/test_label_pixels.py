import geopandas as gpd
import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS
from rasterio.features import rasterize
from rasterio.vrt import WarpedVRT
from shapely import Point, Polygon, box

from landcover.config.sections import LegendEntry
from landcover.core.grid import Grid, Window
from landcover.core.tiles import tiles_of
from landcover.errors import InputError
from landcover.io.labels.reading import read_labels
from landcover.io.study_area import read_area

# One unit is one pixel, x is the column and y the row.
GRID = Grid(20, 20, Affine.identity(), CRS.from_epsg(32617))


def place(shapes, classes, crs=GRID.crs):
    return read_labels(
        gpd.GeoDataFrame({"class": classes}, geometry=shapes, crs=crs), min_classes=1
    ).on(GRID)


def entries(placed, size=1024):
    parts = [np.array(placed.pixels(tile)[:4]).T for tile in tiles_of(placed.grid.window, size)]
    return sorted(map(tuple, np.vstack(parts).tolist()))


def image(placed, size=1024):
    classes = np.full(placed.grid.window.shape, -1)
    for tile in tiles_of(placed.grid.window, size):
        pixels = placed.pixels(tile)
        classes[pixels.rows, pixels.cols] = pixels.classes
    return classes


def test_real_polygons_agree_with_gdal(raleigh):
    with rasterio.open(raleigh / "stack.tif") as dataset:
        grid = Grid.of(dataset)
    polygons = gpd.read_file(raleigh / "polygons.gpkg")
    expected = rasterize(
        zip(polygons.geometry, polygons["id"], strict=True),
        grid.window.shape,
        transform=grid.transform,
    )
    np.testing.assert_array_equal(image(read_labels(polygons).on(grid), 100) + 1, expected)


@given(st.integers(0, 10_000), st.integers(3, 20))
def test_any_polygon_agrees_with_gdal_in_any_windows(seed, size):
    corners = np.round(np.random.default_rng(seed).uniform(-5, 25, (6, 2)) * 2**16) / 2**16
    shape = (Polygon(corners).convex_hull | box(7, 7, 14, 14)) - Point(10, 10).buffer(2.3)
    placed = place([shape], ["a"])
    if not placed.small:
        np.testing.assert_array_equal(image(placed) + 1, rasterize([shape], (20, 20)))
    assert entries(placed, size) == entries(placed)


def test_overlaps():
    # The first two share column 1 and agree. The third disputes column 2 with the second.
    placed = place([box(0, 0, 2, 1), box(1, 0, 3, 1), box(2, 0, 4, 1)], ["a", "a", "b"])
    assert entries(placed) == [(0, 0, 0, 0), (0, 1, 0, 0), (0, 3, 1, 2)]
    assert placed.pixels(GRID.window.pad(5)).contested == 1
    assert placed.pixels(Window(5, 5, 9, 9)).contested == 0


def test_a_point_under_another_class_is_left_out():
    # Column 0: a repeat under another class. 1: two spots in a pixel.
    # 3: on a polygon of another class. 4: of its own.
    points = [Point(x, 0.5) for x in (0.5, 0.5, 1.2, 1.7, 3.5, 4.5)]
    placed = place([*points, box(3, 0, 5, 1)], list("abababb"))
    assert entries(placed) == [(0, 1, 0, 2), (0, 1, 1, 3), (0, 4, 1, 5), (0, 4, 1, 6)]
    pixels = placed.pixels(GRID.window)
    assert (pixels.contested, pixels.disputed.tolist()) == (2, [0, 1, 4, 6])


@pytest.mark.parametrize("west", [178, -182])
def test_labels_and_areas_on_a_grid_that_runs_past_180(west, tmp_path):
    grid = Grid(4, 4, Affine(1, 0, west, 0, -1, 4), CRS.from_epsg(4326))
    across = Polygon([(179, 1), (-179, 1), (-179, 2), (179, 2)])
    shapes = [
        Point(-178.5, 3.5),
        Point(178.5, 3.5),
        box(-180, 2, -178, 3),
        across,
        box(-5, 0, 5, 4),
    ]
    drawn = gpd.GeoDataFrame({"class": list("abcde")}, geometry=shapes, crs=4326)
    expected = np.array([[1, -1, -1, 0], [-1, -1, 2, 2], [-1, 3, 3, -1], [-1] * 4])
    np.testing.assert_array_equal(image(read_labels(drawn).on(grid)), expected)
    drawn[2:4].to_file(tmp_path / "area.gpkg")
    crop, inside = read_area(tmp_path / "area.gpkg", grid)
    assert crop == Window(1, 1, 3, 4)
    np.testing.assert_array_equal(inside(grid[crop].window), expected[1:3, 1:] >= 0)


def test_neighbours_that_meet_on_pixel_centres_share_them_out():
    placed = place(
        [Polygon([(0, 0), (4, 4), (0, 4)]), Polygon([(0, 0), (4, 0), (4, 4)])], ["a", "b"]
    )
    assert (len(entries(placed)), placed.pixels(GRID.window).contested) == (16, 0)


def test_points_small_polygons_and_the_edge():
    shapes = [
        Point(3.2, 1.2),
        Point(3.8, 1.9),
        box(5.1, 6.1, 5.3, 6.3),
        box(19, 19, 30, 30),
        Point(20, 0),
    ]
    placed = place(shapes, list("abaab"))
    assert entries(placed) == [(1, 3, 0, 0), (1, 3, 1, 1), (6, 5, 0, 2), (19, 19, 0, 3)]
    assert placed.boxes.tolist() == [[1, 3, 2, 4], [1, 3, 2, 4], [6, 5, 7, 6], [19, 19, 20, 20]]
    assert (placed.small, placed.off_grid) == (1, 1)


def test_coordinates_that_fit_in_two_ways_are_refused():
    # On the equator at the zone's meridian, 500 km east of the origin; the grid holds both.
    wide = Grid(10, 10, Affine(100_000, 0, -100_000, 0, -100_000, 500_000), GRID.crs)
    labels = read_labels(
        gpd.GeoDataFrame({"class": ["a", "b"]}, geometry=[Point(-81, 0), Point(-81, 1)])
    )
    with pytest.raises(InputError, match=r"labels.crs"):
        labels.on(wide)


@pytest.mark.parametrize("crs", ["EPSG:3358", "EPSG:4326", "EPSG:32617"])
def test_a_raster_on_any_grid_agrees_with_gdal(raleigh, crs):
    with (
        rasterio.open(raleigh / "reference.tif") as dataset,
        WarpedVRT(dataset, crs=crs, tolerance=1e-9) as warped,
    ):
        grid, expected = Grid.of(warped), warped.read(1)
    placed = read_labels(raleigh / "reference.tif").on(grid)
    np.testing.assert_array_equal(image(placed, 200) + 1, expected)
    pixels = placed.pixels(Window(128, 128, 192, 256))
    assert len(np.unique(pixels.places)) == 2


def test_a_raster_with_a_config_legend_and_off_the_grid(raleigh):
    labels = read_labels(raleigh / "reference.tif", legend={"water": LegendEntry(code=6)})
    assert labels.legend.classes[5] == (6, "water", "#2b6fd6")
    placed = labels.on(GRID)
    assert (placed.boxes.shape, placed.off_grid, entries(placed)) == ((0, 4), 1, [])
