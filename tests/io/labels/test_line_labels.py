import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from rasterio.crs import CRS
from scipy import ndimage
from shapely import LineString, MultiLineString, Point, box
from skimage.draw import line

from landcover.core.grid import Grid
from landcover.io.labels.reading import read_labels

GRID = Grid(40, 50, Affine.identity(), CRS.from_epsg(32617))


def labels_of(*shapes, classes="a", crs=32617):
    return read_labels(
        gpd.GeoDataFrame({"class": list(classes)}, geometry=list(shapes), crs=crs), min_classes=1
    )


def cells(shape, **options):
    pixels = labels_of(shape, **options).on(GRID).pixels(GRID.window)
    return list(zip(pixels.rows.tolist(), pixels.cols.tolist(), strict=True))


@pytest.mark.parametrize("end", [(20, 45), (33, 7), (35, 35), (2, 19), (7, 0), (0, 30)])
def test_a_straight_line_is_bresenhams(end):
    expected = sorted(zip(*line(7, 7, *end), strict=True))
    drawn = LineString([(7.5, 7.5), (end[1] + 0.5, end[0] + 0.5)])
    found = cells(drawn)
    # Where the line passes exactly between two pixels, either is right.
    assert len(found) == len(expected) and len(set(found) - set(expected)) <= 1
    assert cells(drawn.reverse()) == found
    assert len(cells(drawn.segmentize(0.1))) <= len(expected) + 1


def test_any_line_is_one_chain_of_pixels_that_it_touches():
    rng = np.random.default_rng(0)
    for step in np.repeat([0.3, 1, 4], 15):
        drawn = LineString((20 + rng.normal(0, step, (25, 2)).cumsum(axis=0)).clip(0.1, 39.9))
        rows, cols = np.array(cells(drawn)).T
        image = np.zeros((40, 50), int)
        np.add.at(image, (rows, cols), 1)
        assert image.max() == 1 and ndimage.label(image, np.ones((3, 3)))[1] == 1
        assert shapely.distance(shapely.box(cols, rows, cols + 1, rows + 1), drawn).max() < 1e-4
        corners = shapely.points(drawn.coords)
        assert shapely.distance(shapely.multipoints(np.c_[cols, rows] + 0.5), corners).max() < 1.6


@pytest.mark.parametrize("crs", [32617, None])
def test_a_line_may_run_far_off_the_scene(crs):
    assert cells(LineString([(-1e9, 3.2), (1e9, 3.2)]), crs=crs) == [(3, col) for col in range(50)]
    around = LineString([(-5, -5), (-5, 99), (99, 99)])
    placed = labels_of(around, LineString([(1.1, 1.1), (1.2, 1.2)]), classes="ab", crs=crs).on(GRID)
    assert (placed.off_grid, placed.small, placed.boxes.tolist()) == (1, 0, [[1, 1, 2, 2]])


def test_lines_are_places_and_clash_as_polygons_do():
    roads = MultiLineString([[(0.5, 5.5), (9.5, 5.5)], [(0.5, 20.5), (9.5, 20.5)]])
    labels = labels_of(roads, box(2, 4, 5, 7), Point(8.5, 20.5), classes="abb")
    assert labels.kind == "polygons"
    assert labels.places.geom_type.tolist() == ["LineString", "LineString", "Polygon", "Point"]
    pixels = labels.on(GRID).pixels(GRID.window)
    assert (pixels.contested, np.bincount(pixels.places).tolist()) == (
        3 + 1,
        [10 - 3, 10 - 1, 9 - 3],
    )
