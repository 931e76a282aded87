import base64
import io

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from skimage.draw import line

from landcover.core.grid import Grid, Window
from landcover.core.legend import LandClass, Legend
from landcover.core.scene import Pixels, Scene
from landcover.core.sinks import MapTile
from landcover.core.tiles import tiles_of
from landcover.report.previews import Previews
from landcover.report.reducing import ReducedMap, ReducedScene


def reduce_map(classes, step, tile_size):
    whole = Window(0, 0, *classes.shape)
    reduced_map = ReducedMap(whole, step)
    for tile in tiles_of(whole, tile_size):
        reduced_map.add(tile, classes[tile.within(whole)])
    return reduced_map.classes()


def decode(picture):
    return Image.open(io.BytesIO(base64.b64decode(picture.uri.split(",")[1])))


@pytest.mark.parametrize("step", [2, 3, 4, 6])
def test_a_road_of_one_pixel_stays_one_line_at_any_angle(step):
    rng = np.random.default_rng(step)
    for angle in np.radians(np.arange(0, 180, 3)):
        middle = rng.integers(70, 80, 2)
        reach = np.round(60 * np.array([np.sin(angle), np.cos(angle)])).astype(int)
        classes = np.zeros((150, 150), np.int8)
        classes[line(*(middle - reach), *(middle + reach))] = 1
        road = reduce_map(classes, step, tile_size=37) == 1
        assert ndimage.label(road, np.ones((3, 3)))[1] == 1
        length = 2 * np.abs(reach).max() / step
        assert length - 4 <= road.sum() <= 2 * length + 2


def test_specks_are_not_made_larger():
    classes = np.zeros((200, 200), np.int8)
    classes[::9, ::9] = 1
    assert np.array_equal(reduce_map(classes, 4, tile_size=64), classes[::4, ::4])


@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 6), st.integers(3, 40))
def test_the_reduced_map_does_not_depend_on_the_tiles(height, width, step, tile_size):
    classes = np.random.default_rng(0).integers(-1, 3, (height, width), np.int8)
    picture = reduce_map(classes, step, tile_size)
    assert np.array_equal(picture, reduce_map(classes, step, tile_size=60))
    assert np.array_equal(picture < 0, classes[::step, ::step] < 0)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 6), st.integers(7, 40))
def test_the_reduced_scene_is_the_mean_of_each_block(height, width, step, tile_size):
    rng = np.random.default_rng(0)
    valid = rng.random((height, width)) < 0.7
    band = rng.random((height, width), np.float32) * valid
    whole = Window(0, 0, height, width)
    scene = ReducedScene(whole, step)
    for tile in tiles_of(whole, tile_size):
        with_halo = tile.pad(5).within(whole.pad(5))
        scene.add(tile.pad(5), [np.pad(band, 5)[with_halo]] * 3, np.pad(valid, 5)[with_halo])
    for row, col in np.ndindex(scene.counts.shape):
        block = np.s_[row * step : (row + 1) * step, col * step : (col + 1) * step]
        count = valid[block].sum()
        assert scene.counts[row, col] == count
        assert scene.means[:, row, col] == pytest.approx(band[block].sum() / max(count, 1), 1e-5)


def test_both_pictures_of_a_large_scene_show_a_road_between_the_blocks_first_rows():
    grid = Grid(60, 4200, Affine.scale(30, -30), None)
    classes = np.zeros((60, 4200), np.int8)
    classes[31] = 1
    classes[:, :300] = -1

    def read(window):
        part = classes[window.within(grid.window)]
        return Pixels(part[None] + np.float32(1), (part < 0).view(np.uint8))

    previews = Previews(Scene("drawn", grid, ("nir",), read))
    for tile in tiles_of(grid.window):
        previews.watched_scene.read(tile)
        previews.add(previews.prepare(MapTile(tile, classes[tile.within(grid.window)])))
    legend = Legend((LandClass(1, "field", "#000000"), LandClass(2, "road", "#ffffff")))
    codes = np.array(decode(previews.map_picture(legend)))
    grey = np.array(decode(previews.scene_picture()).convert("L"))
    assert codes.shape == grey.shape == (20, 1400)
    assert (codes[:, :100] == 0).all()
    assert (codes[10, 101:-1] == 2).all()
    assert grey[:, :90] == pytest.approx(240, abs=3)  # no data
    assert grey[10, 110:].min() > 200 > 50 > grey[9, 110:].max()
