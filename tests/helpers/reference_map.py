"""Raleigh's published land-class map, as material for the tests of writers."""

from pathlib import Path

import numpy as np
import rasterio
from skimage.measure import label

from landcover.core.grid import Grid
from landcover.core.legend import LandClass, Legend
from landcover.core.tiles import tiles_of
from landcover.io.maps.class_map import MapInfo
from landcover.io.maps.object_files import outline_objects, writing_objects
from landcover.io.maps.writing import writing_map

PATH = Path(__file__).parents[2] / "sample_scenes" / "raleigh" / "reference.tif"
with rasterio.open(PATH) as dataset:
    GRID, CODES = Grid.of(dataset), dataset.read(1)

NAMES = ['<b>R&D</b> "x"', "=1+1", "it's a\\b", "várzea 森", "forest", "water", "sediment"]
COLOURS = ["#d7301f", "#f0c93b", "#a6d96a", "#a3a847", "#1b7837", "#2b6fd6", "#cdb891"]
LEGEND = Legend(tuple(map(LandClass, range(1, 8), NAMES, COLOURS)))


def write_map(path, info=None, codes=CODES, workers=None):
    info = info or MapInfo(GRID, LEGEND)
    with writing_map(path, info, workers) as write:
        for tile in tiles_of(info.grid.window, 200):
            write(tile, codes[tile.within(info.grid.window)])
    return path


def write_objects(path):
    """Each patch of one class within a tile is an object."""
    total = 0
    with writing_objects(path, GRID, LEGEND) as write:
        for tile in tiles_of(GRID.window, 200):
            codes = CODES[tile.within(GRID.window)]
            patches, count = label(codes, connectivity=1, return_num=True)
            code = np.zeros(count + 1, np.uint8)
            code[patches] = codes
            columns = {
                "object": total + np.arange(count),
                "class_code": code[1:],
                "class": np.array(NAMES, object)[code[1:] - 1],
                "runner_up": np.full(count, None if tile.top == 0 else "water", object),
                "area_ha": np.bincount(patches.ravel())[1:] * 28.5**2 / 1e4,
            }
            write(columns, outline_objects(patches - 1, tile, GRID))
            total += count
    return path
