"""A batch of several dates. Each other date is Raleigh under a haze, so its right map is known."""

import os
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio.shutil
import shapely
from batch_inputs import QUICK, cut, hazy, read, stamps
from rasterio.vrt import WarpedVRT
from runs import SITE, STACK

from landcover.batch import run_batch
from landcover.batch.work import TaskRunner
from landcover.config import Config, load_config
from landcover.core.grid import Window
from landcover.io.labels.reading import read_labels
from landcover.io.maps.reading import open_map
from landcover.io.scenes.opening import open_input
from landcover.mapping.classify_scene import classify
from landcover.training.train import train

ROWS = (60, 380)
COLUMNS = {"west": (60, 220), "middle": (185, 330), "east": (295, 430)}
HAZE = {"west": None, "middle": hazy(0.8, 35), "east": hazy(0.65, 60)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    west = cut(STACK, tmp_path_factory.mktemp("labelled") / "west.tif", ROWS, COLUMNS["west"])
    config = load_config(None, QUICK | {"labels.field": "id"})
    return train(
        [open_input(west)], read_labels(SITE / "polygons.gpkg", config.labels), config
    ).model


@pytest.fixture(scope="module")
def right(model):
    """The map of the whole scene with no haze."""
    scene = open_input(STACK)
    codes = np.empty(scene.grid.window.shape, model.legend.dtype)
    classify(scene, model, codes, Config())
    return codes


@pytest.fixture
def strip(tmp_path):
    def make(name, place=None, change=None, rows=ROWS):
        place = place or name
        path = cut(STACK, tmp_path / f"{name}.tif", rows, COLUMNS[place], change or HAZE[place])
        os.utime(path, (1e9, 1e9))
        return path

    return make


@pytest.fixture
def out(tmp_path):
    return tmp_path / "maps"


@pytest.fixture
def batch(model, out):
    def run(*inputs, folder=out, settings=None, **options):
        config = load_config(None, {"workers": 1} | (settings or {}))
        return run_batch(list(inputs), model, folder, config, **options)

    return run


def states(result):
    return {Path(name).stem: outcome.state for name, outcome in result.outcomes.items()}


def test_labels_in_one_strip_serve_a_chain(batch, strip, right, out, tmp_path):
    strips = [strip(name) for name in COLUMNS]
    result = batch(*strips, mosaic=tmp_path / "all.tif")
    assert (read(tmp_path / "all.tif") == right[60:380, 60:430]).mean() > 0.9
    assert [pair.agreement > 0.85 for pair in result.overlaps] == [True, True]
    assert "Matched to the model by shared land: 2 inputs" in str(result)
    assert "disagrees" not in str(result)
    assert open_map(out / "east.tif").info.provenance["matches"][0]["matched_to"] == "'middle'"
    assert "matches" not in open_map(out / "west.tif").info.provenance

    batch(*strips[::-1], folder=tmp_path / "other", settings={"workers": 2})
    for name in stamps(out):
        assert np.array_equal(read(out / name), read(tmp_path / "other" / name))


def test_unmatched_maps_disagree_and_are_named(batch, strip, tmp_path):
    settings = {"map.match": False, "map.accept_unfamiliar": True}
    result = batch(strip("west"), strip("middle"), settings=settings, mosaic=tmp_path / "all.tif")
    assert "'middle' disagrees with 'west'" in " ".join(result.warnings)


def test_later_runs_read_and_redo_only_what_they_must(batch, strip, out, monkeypatch):
    west, middle, east = map(strip, COLUMNS)
    assert "link it to a training scene" in batch(east).failure()
    batch(west, middle)
    assert states(batch(west, middle, east)) == {
        "west": "skipped",
        "middle": "skipped",
        "east": "done",
    }
    monkeypatch.setattr(TaskRunner, "read_overlaps", lambda *_: pytest.fail("It was read again."))
    assert states(batch(east)) == {"east": "skipped"}
    first = read(out / "east.tif")
    (out / "east.tif").unlink()
    monkeypatch.undo()
    assert states(batch(east)) == {"east": "done"}
    assert np.array_equal(read(out / "east.tif"), first)

    for record in (out / ".landcover/overlaps").iterdir():
        record.write_bytes(record.read_bytes()[:-100])
    assert set(states(batch(west, middle, east)).values()) == {"skipped"}


def test_tiles_of_one_image_share_a_match_and_their_margins(batch, tmp_path, out):
    """The far tile has no overlap, and only its unbroken edge links it."""
    columns = {"near": (185, 300), "far": (300, 430)}
    near, far = (
        cut(STACK, tmp_path / f"{name}.tif", ROWS, cols, HAZE["middle"])
        for name, cols in columns.items()
    )
    batch(near, far, mosaic=tmp_path / "tiles.tif")
    batch(cut(STACK, tmp_path / "whole.tif", ROWS, (185, 430), HAZE["middle"]), folder=out / "one")
    assert (read(tmp_path / "tiles.tif") == read(out / "one/whole.tif")).mean() > 0.995
    assert states(batch(far)) == {"far": "skipped"}


def test_one_scene_is_mapped_as_classify_maps_it(batch, strip, model, tmp_path, out):
    later = strip("later", "west", HAZE["middle"])
    classify(open_input(later), model, tmp_path / "alone.tif", Config())
    batch(later)
    assert np.array_equal(read(out / "later.tif"), read(tmp_path / "alone.tif"))


def test_a_poor_match_fails_alone(batch, strip):
    changed = strip("east", change=lambda values: values[:, ::-1])
    result = batch(strip("west"), strip("middle"), changed)
    assert states(result) == {"west": "done", "middle": "done", "east": "failed"}
    assert "cannot be matched" in result.failure()
    assert "add a scene" in result.failure()


def test_a_study_area_does_not_limit_the_land_compared(batch, strip, right, tmp_path, out):
    grid = open_input(STACK).grid
    box = shapely.box(*grid[Window(100, 350, 200, 420)].bounds)
    geopandas.GeoSeries([box], crs=grid.crs).to_file(tmp_path / "area.gpkg")
    result = batch(strip("middle"), strip("east"), area=tmp_path / "area.gpkg")
    assert states(result) == {"middle": "empty", "east": "done"}
    assert (read(out / "east.tif") == right[100:200, 350:420]).mean() > 0.88


def test_unmasked_cloud_loses_to_clear_land(batch, strip, tmp_path, out):
    def cloudy(values):
        values = HAZE["middle"](values)
        values[:, 100:160, :35] = 0.4 * values[:, 100:160, :35] + 110
        return values

    batch(strip("west"), strip("middle", change=cloudy), mosaic=tmp_path / "all.tif")
    under_cloud = np.s_[102:158, 125:158]
    clear = read(out / "west.tif")[under_cloud]
    assert (read(out / "middle.tif")[102:158, :33] == clear).mean() < 0.6
    assert (read(tmp_path / "all.tif")[under_cloud] == clear).mean() > 0.98


def test_dates_of_one_place_are_not_added_up(batch, strip, tmp_path):
    days = {"2001-05-01": HAZE["middle"], "2002-05-01": HAZE["east"]}
    dates = [strip(day, "west", haze) for day, haze in days.items()]
    batch(dates[0])
    result = batch(*dates)
    assert states(result) == {"2001-05-01": "skipped", "2002-05-01": "done"}
    assert result.areas is None
    assert "all maps" not in str(result)
    figures = result.to_json()
    assert [date["date"] for date in figures["dates"]] == list(days)
    for date in figures["dates"]:
        assert sum(row["pixels"] for row in date["areas"]) == 320 * 160
    joined = batch(*dates, mosaic=tmp_path / "all.tif")
    assert joined.areas.pixels.sum() == 320 * 160
    assert "mixes several dates" in " ".join(joined.warnings)


def test_a_scene_in_another_crs_passes_the_match_on(batch, strip, right, tmp_path, out):
    with rasterio.open(strip("middle")) as scene, WarpedVRT(scene, crs="EPSG:32617") as warped:
        rasterio.shutil.copy(warped, tmp_path / "utm.tif")
    assert set(states(batch(tmp_path / "utm.tif", strip("east"))).values()) == {"done"}
    assert (read(out / "east.tif") == right[60:380, 295:430]).mean() > 0.85


def test_a_second_training_scene_keeps_its_match_and_passes_it_on(strip, tmp_path, out):
    """The middle has the most labels, so training matches the west to it."""
    west = strip("west", change=HAZE["middle"])
    config = load_config(None, QUICK | {"labels.field": "id"})
    labels = read_labels(SITE / "polygons.gpkg", config.labels)
    scenes = [open_input(west), open_input(strip("middle", change=np.copy))]
    model = train(scenes, labels, config).model
    outer = cut(STACK, tmp_path / "outer.tif", ROWS, (20, 170), HAZE["east"])
    assert not run_batch([west, outer], model, out, Config()).failure()
    assert open_map(out / "west.tif").info.provenance["matches"]

    clear = cut(STACK, tmp_path / "clear.tif", ROWS, (20, 170))
    unmatched = load_config(None, {"map.match": False, "map.accept_unfamiliar": True})
    for scene in (west, clear):
        classify(open_input(scene), model, scene.with_suffix(".map"), unmatched)
    assert np.array_equal(read(out / "west.tif"), read(tmp_path / "west.map"))
    assert (read(out / "outer.tif") == read(tmp_path / "clear.map")).mean() > 0.85
