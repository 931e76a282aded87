"""From scenes to images and overlaps."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS
from rasterio.warp import transform
from runs import STACK

from landcover.core.grid import Grid, Window
from landcover.core.pixel_sample import PixelSample
from landcover.io.scenes.opening import open_input
from landcover.matching.contacts import find_contacts
from landcover.matching.footprints import Footprint, touching_pairs
from landcover.matching.region import match_scenes
from landcover.matching.scene_match import DateMatch, matched_scene

GRID = Grid(1, 1, Affine(30, 0, 500_010, 0, -30, 4_000_020), CRS.from_epsg(32617))


def tile(window, gain=1, offset=0, date=None):
    scene = open_input(STACK).crop(Window(*window))

    def read(part):
        pixels = scene.read(part)
        return pixels._replace(values=(pixels.values * gain + offset) * pixels.valid)

    return replace(scene, read=read).with_metadata(date=date)


def solve(*scenes):
    return match_scenes(scenes, PixelSample.of(scenes[0], 2000).values, workers=1)


def test_a_chain_of_hazy_strips_gets_its_values_back():
    windows = [(50, left, 400, left + 140) for left in (50, 160, 270)]
    strips = [tile(windows[0]), tile(windows[1], 0.8, 20), tile(windows[2], 1.2, -5)]
    results = solve(*strips)
    assert [result.through for result in results] == [(), ("0",), ("1",)]
    whole = strips[2].grid.window
    match = DateMatch(results[2].matches[1], "the second strip", results[2].correlation)
    matched = matched_scene(strips[2], [match]).read(whole).values
    assert np.abs(matched - tile(windows[2]).read(whole).values).mean() < 0.2


@pytest.mark.parametrize(
    "window", [(50, 250, 200, 350), (200, 150, 300, 250), (50, 50, 200, 150), (50, 240, 200, 350)]
)
def test_undated_tiles_are_one_image_only_if_their_pixels_say_so(window):
    first = tile((50, 150, 200, 250))
    assert [result.image for result in solve(first, tile(window))] == ["0", "0"]
    assert [result.image for result in solve(first, tile(window, offset=6))] == ["0", "1"]


def test_a_stated_day_joins_tiles_unless_their_pixels_differ():
    day = "2020-06-05"
    first = tile((50, 50, 200, 150), date=day)
    apart = tile((250, 250, 350, 350), date=day)
    hazy = tile((50, 100, 200, 200), offset=20, date=day)
    later = tile((200, 50, 300, 150), date="2020-07-07")
    results = solve(first, apart, hazy, later)
    assert [result.image for result in results] == ["0", "0", "2", "3"]
    assert [result.is_linked for result in results] == [True, True, True, False]


@given(st.lists(st.tuples(*[st.integers(-40, 40)] * 2, *[st.integers(1, 30)] * 2), max_size=10))
def test_every_overlap_is_found_and_read_inside_both_scenes(boxes):
    windows = [Window(top, left, top + rows, left + cols) for top, left, rows, cols in boxes]
    footprints = [Footprint(str(index), GRID[box], None) for index, box in enumerate(windows)]
    expected = {
        (first, second)
        for first, second in combinations(range(len(windows)), 2)
        if shapely.box(*windows[first]).intersects(shapely.box(*windows[second]))
    }
    assert expected <= set(touching_pairs(footprints))
    for contact in find_contacts(footprints, {}):
        for name, places in [
            (contact.first, contact.in_first),
            (contact.second, contact.in_second),
        ]:
            rows, cols = places.pixels[: len(places.pixels) // 3 if contact.abuts else None].T
            centres = places.grid.transform * (cols + 0.5, rows + 0.5)
            land = shapely.box(*footprints[int(name)].grid.bounds)
            assert shapely.contains_xy(land, *centres).all()


@pytest.mark.parametrize(("longitude", "zones"), [(-78, (32617, 32618)), (180, (32660, 32601))])
def test_scenes_in_two_zones_meet_on_the_coarser_grid(longitude, zones):
    footprints = []
    for zone, size in zip(zones, (10, 30), strict=True):
        [x], [y] = transform("EPSG:4326", f"EPSG:{zone}", [longitude], [36])
        position = Affine(size, 0, x - 3000 * size, 0, -size, y + 3000 * size)
        footprints.append(
            Footprint(str(zone), Grid(6000, 6000, position, CRS.from_epsg(zone)), None)
        )
    [contact] = find_contacts(footprints, {})
    assert contact.in_first.grid == footprints[1].grid
    assert len(contact.in_first.pixels) == 4096
    assert len(np.unique(contact.in_first.pixels // 256, axis=0)) < 64


def test_many_dates_of_one_place_are_not_all_compared():
    grid = GRID[Window(0, 0, 100, 100)]
    footprints = [Footprint(str(year), grid, str(year)) for year in range(1985, 2025)]
    assert 39 <= len(find_contacts(footprints, {})) <= 3 * 40
