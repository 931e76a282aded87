"""A map is the same thing in a file, in an array and under a step."""

import json
import tempfile
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import rioxarray
import shapely
from affine import Affine
from rasterio.crs import CRS
from scipy.ndimage import maximum_filter

import landcover as lc
from landcover.core.grid import Grid, Window
from landcover.core.legend import LandClass, Legend
from landcover.errors import InputError
from landcover.io.maps.arrays import map_of, to_array
from landcover.io.maps.class_map import MapInfo
from landcover.io.maps.reading import open_map, within
from landcover.io.maps.writing import save_map
from landcover.io.study_area import AreaInMemory

GRID = Grid(1100, 40, Affine(100, 0, 500_000, 0, -100, 200_000), CRS.from_epsg(32617))  # two tiles
INFO = MapInfo(GRID, Legend((LandClass(3, "forest", "#008000"), LandClass(7, "water", "#0000ff"))))
CODES = np.random.default_rng(0).choice(np.uint8([0, 3, 7]), GRID.window.shape, p=[0.5, 0.45, 0.05])


def area_of(window):
    return AreaInMemory(gpd.GeoSeries([shapely.box(*GRID[window].bounds)], crs=GRID.crs))


def test_a_step_with_a_margin_is_saved_and_counted_like_any_map(tmp_path):
    source = map_of(to_array(INFO, CODES))
    grown = replace(
        source, read=lambda window: maximum_filter(source.read(window.pad(1)), 3)[1:-1, 1:-1]
    )
    expected, in_memory = maximum_filter(CODES, 3), np.empty_like(CODES)
    areas = save_map(grown, tmp_path / "map.tif", None, 2)
    save_map(open_map(tmp_path / "map.tif"), in_memory, None, 1)
    assert np.array_equal(in_memory, expected)
    assert [areas.unmapped_pixels, *areas.pixels] == [
        (expected == code).sum() for code in (0, 3, 7)
    ]


def test_study_areas_compose():
    source = map_of(to_array(INFO, CODES))
    twice = within(
        within(source, area_of(Window(10, 5, 1090, 30))), area_of(Window(0, 20, 1050, 40))
    )
    assert twice.info.grid == GRID[Window(10, 20, 1050, 30)]
    assert twice.scan().pixels.tolist() == [
        (CODES[10:1050, 20:30] == code).sum() for code in (3, 7)
    ]


@pytest.mark.parametrize(
    ("values", "message"), [(CODES + 0.5, "holds the value"), (CODES.astype(str), "holds numbers")]
)
def test_an_array_that_is_no_map_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        map_of(to_array(INFO, CODES).copy(data=values)).scan()


def test_the_api_needs_no_temporary_file(polygon_run, raleigh, tmp_path, monkeypatch):
    with rasterio.open(polygon_run.path) as dataset:
        area = gpd.GeoSeries([shapely.box(*dataset.bounds).centroid.buffer(1500)], crs=dataset.crs)
    lc.classify(raleigh / "stack.tif", polygon_run.model, tmp_path / "map.tif", area=area)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    array = lc.classify(raleigh / "stack.tif", polygon_run.model, area=area)
    assert (
        json.loads(array.attrs["LANDCOVER_PROVENANCE"])
        == open_map(tmp_path / "map.tif").info.provenance
    )
    with rioxarray.open_rasterio(raleigh / "reference.tif") as reference:
        in_memory = lc.assess(array, reference, area=area)
    from_files = lc.assess(tmp_path / "map.tif", raleigh / "reference.tif")
    assert np.array_equal(in_memory.confusion.counts, from_files.confusion.counts)
    assert lc.sample(array, 50, area=area).equals(lc.sample(tmp_path / "map.tif", 50))
