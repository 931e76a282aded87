"""The stream of classified tiles, as a new output would use it."""

import weakref

import numpy as np
import pytest
from runs import STACK

from landcover.config import load_config
from landcover.core.grid import Window
from landcover.core.sinks import MapTile, Sink, feed
from landcover.core.tiles import tiles_of
from landcover.io.model_file import load_model
from landcover.io.scenes.opening import open_input
from landcover.mapping.classify_scene import classify


class Probabilities(Sink):
    def __init__(self, shape, classes):
        self.values = np.full((*shape, classes), np.nan, np.float32)

    def add(self, tile):
        (top, bottom), (left, right) = tile.window.ranges
        mapped = tile.rows >= 0
        self.values[top:bottom, left:right][mapped] = tile.probabilities[tile.rows[mapped]]


def test_a_sink_gets_the_probabilities_behind_the_map(point_run):
    scene = open_input([STACK]).crop(Window(0, 0, 150, 200))
    model = load_model(point_run.model)
    codes = np.empty(scene.grid.window.shape, model.legend.dtype)
    sink = Probabilities(codes.shape, len(model.legend.classes))
    config = load_config(None, {"map.tile_size": 128, "workers": 2})
    classify(scene, model, codes, config, sinks=[sink])
    mapped = codes != model.legend.nodata
    assert 0 < mapped.mean() < 1 and np.isnan(sink.values[~mapped]).all()
    assert np.array_equal(model.legend.codes[sink.values[mapped].argmax(1)], codes[mapped])


@pytest.mark.parametrize("workers", [1, 3])
def test_tiles_come_in_order_and_only_what_is_prepared_waits(workers):
    windows = tiles_of(Window(0, 0, 40, 40), 4)
    made = []
    added = []

    def make_tile(window):
        tile = MapTile(window, np.zeros(window.shape, np.int8))
        made.append(weakref.ref(tile))
        return tile

    class Windows(Sink):
        def prepare(self, tile):
            return tile.window

        def add(self, window):
            assert len(made) - len(added) <= 2 * workers
            assert sum(tile() is not None for tile in list(made)) <= workers
            added.append(window)

    feed([Windows()], make_tile, windows, workers)
    assert added == windows
