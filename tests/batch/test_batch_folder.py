"""An output folder over many runs: whose maps it holds, and what a later run finds there."""

import csv
import json
import os
import shutil
import threading
import zipfile
from pathlib import Path

import geopandas
import numpy as np
import psutil
import pytest
import rasterio.shutil
import shapely
from affine import Affine
from batch_inputs import cut, cut_up, hazy, quick_model, read, stamps
from runs import SITE, STACK, stack_values, write_like

from landcover.batch import run_batch
from landcover.batch.keys import read_contents
from landcover.batch.pool import Task, open_threads
from landcover.batch.work import TaskRunner
from landcover.config import Config, load_config
from landcover.core.scene import REFLECTIVE_BANDS
from landcover.errors import OutputError
from landcover.io.claims import claiming
from landcover.io.maps.reading import open_map

COLUMNS = {"west": (150, 230), "east": (230, 310)}
LATER = hazy(0.9, 15)


def year(folder, names=COLUMNS, change=None):
    """Two tiles that abut. Every year's have one size and time."""
    for name in names:
        os.utime(cut(STACK, folder / f"{name}.tif", (150, 230), COLUMNS[name], change), (1e9, 1e9))
    return folder


def flipped(values):
    return values[:, ::-1]


def states(result):
    return {outcome.state for outcome in result.outcomes.values()}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def pixels_by_input(folder):
    with (folder / "areas.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {
        name: sum(int(r["pixels"]) for r in rows if r["input"] == name)
        for name in {r["input"] for r in rows}
    }


@pytest.fixture
def out(tmp_path):
    return tmp_path / "maps"


@pytest.fixture
def batch(out):
    def run(inputs, folder=out, model=None, **options):
        return run_batch(
            inputs, model or quick_model(SITE, "id"), folder, Config(workers=1), **options
        )

    return run


@pytest.mark.parametrize("change", ["pixels", "files", "hrefs", "offset"])
def test_a_stac_item_is_mapped_again_if_its_local_assets_change(tmp_path, out, change):
    # A match would undo these changes.
    config = Config(workers=1, map={"match": False, "accept_unfamiliar": True})
    values = dict(zip(REFLECTIVE_BANDS, stack_values(), strict=True))
    assets = {band: {"href": f"{band}/data.tif"} for band in values}
    item = {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": "raleigh",
        "properties": {"datetime": "2000-05-24T15:00:00Z"},
        "assets": assets,
    }

    def write_band(band, pixels):
        (tmp_path / band).mkdir(exist_ok=True)
        write_like(tmp_path / band / "data.tif", pixels[None], names=[""])

    def run(folder=out):
        (tmp_path / "item.json").write_text(json.dumps(item))
        return states(run_batch(tmp_path / "item.json", quick_model(SITE, "id"), folder, config))

    for band, pixels in values.items():
        write_band(band, pixels)
    assert run() == {"done"} and run() == {"skipped"}
    before = read(out / "raleigh.tif")

    if change == "pixels":
        write_band("red", values["green"])
    elif change == "files":
        for old, new in (("red", "spare"), ("green", "red"), ("spare", "green")):
            (tmp_path / old).rename(tmp_path / new)
    elif change == "hrefs":
        assets["red"], assets["green"] = assets["green"], assets["red"]
    else:
        assets["red"]["raster:bands"] = [{"offset": 20}]
    assert run() == {"done"} == run(tmp_path / "fresh")
    assert np.array_equal(read(out / "raleigh.tif"), read(tmp_path / "fresh/raleigh.tif"))
    assert not np.array_equal(read(out / "raleigh.tif"), before)


def test_another_years_maps_are_replaced_only_on_request(batch, tmp_path, out):
    first, second = year(tmp_path / "2020"), year(tmp_path / "2021", change=LATER)
    assert (first / "west.tif").stat().st_size == (second / "west.tif").stat().st_size
    batch(first)
    before = contents(out)
    with pytest.raises(
        OutputError, match=r"another input of that name.* 1 more map.*overwrite=True"
    ):
        batch(second)
    assert states(batch(tmp_path / "mistyped/west.tif")) == {"failed"} and contents(out) == before
    shutil.rmtree(out / ".landcover")
    with pytest.raises(OutputError, match="another input"):
        batch(second)
    assert states(batch(second, overwrite=True)) == {"done"} and states(batch(second)) == {
        "skipped"
    }


def test_a_moved_folder_resumes_and_an_edit_there_is_redone(batch, tmp_path):
    batch(year(tmp_path / "tiles"))
    moved = (tmp_path / "tiles").rename(tmp_path / "moved")
    assert states(batch(moved)) == {"skipped"}
    with pytest.raises(OutputError, match="another input"):
        batch(year(tmp_path / "tiles", change=flipped))
    assert states(batch(year(moved, change=LATER))) == {"done"}


def test_large_files_are_told_apart_by_samples(tmp_path):
    data = bytearray(np.random.default_rng(0).bytes(9_000_001))
    (tmp_path / "a").write_bytes(data)
    (tmp_path / "copy").write_bytes(data)
    data[5_000_000:5_150_000] = bytes(150_000)
    (tmp_path / "b").write_bytes(data)
    a, copy, b = (read_contents([tmp_path / name]).identity for name in ("a", "copy", "b"))
    assert a == copy != b


def test_a_change_behind_nested_vrts_is_noticed(batch, tmp_path):
    tiles = year(tmp_path / "tiles", ["west"])
    rasterio.shutil.copy(tiles / "west.tif", tiles / "a.vrt", driver="VRT")
    (tiles / "b.vrt").write_text((tiles / "a.vrt").read_text().replace("west.tif", "a.vrt"))
    assert [states(batch(tiles / "b.vrt")) for _ in range(2)] == [{"done"}, {"skipped"}]
    year(tiles, ["west"], flipped)
    assert states(batch(tiles / "b.vrt")) == {"done"}
    with pytest.raises(OutputError, match="inputs are never replaced"):
        batch(tiles / "b.vrt", mosaic=tiles / "west.tif", overwrite=True)


def test_a_folder_of_release_0_1_0_resumes_and_is_guarded(batch, data, tmp_path, out):
    """The archive is what 0.1.0 made of `year`'s tiles with its model, and their mosaic."""
    with zipfile.ZipFile(Path(__file__).with_name("batch-0.1.0.zip")) as archive:
        archive.extractall(tmp_path)
    model, before, old = (
        data.parent / "released/0.1.0/points.model",
        contents(out),
        read(out / "all.tif"),
    )
    assert len(open_map(out / "west.tif").info.legend.classes) == 7
    with pytest.raises(OutputError, match="another input, model or area"):
        batch(year(tmp_path / "2021", change=flipped), model=model)
    assert contents(out) == before
    for state in ("done", "skipped"):
        assert states(batch(year(tmp_path / "2020"), model=model, mosaic=out / "all.tif")) == {
            state
        }
    assert np.array_equal(read(out / "all.tif"), old)


@pytest.fixture
def released(tmp_path):
    """Unpack two tiles of Raleigh, and what 0.2.0 made of them. Return the model that it used.

    The command was `batch tiles --model points.model -o maps --mosaic maps/all.tif`.
    """
    with zipfile.ZipFile(Path(__file__).with_name("batch-0.2.0.zip")) as archive:
        archive.extractall(tmp_path)
    for tile in (tmp_path / "tiles").iterdir():
        os.utime(tile, (1e9, 1e9))
    return Path(__file__).parents[1] / "released/0.2.0/points.model"


def test_a_folder_of_release_0_2_0_resumes(batch, released, tmp_path, out, monkeypatch):
    maps = {name: (out / name).read_bytes() for name in ("west.tif", "east.tif")}
    mosaic = read(out / "all.tif")
    result = batch(tmp_path / "tiles", model=released, mosaic=out / "all.tif")
    assert states(result) == {"skipped"} and not result.failure()
    assert maps.items() <= contents(out).items()
    assert np.array_equal(read(out / "all.tif"), mosaic)
    # The maps are compared with this release's only once.
    monkeypatch.delattr(TaskRunner, "_classify")
    assert states(batch(tmp_path / "tiles", model=released)) == {"skipped"}


def test_turning_matching_off_keeps_the_maps_of_release_0_2_0(released, tmp_path, out):
    config = load_config(None, {"map.match": False})
    assert states(run_batch(tmp_path / "tiles", released, out, config)) == {"skipped"}


def test_a_map_that_an_earlier_release_got_wrong_is_redone(batch, released, tmp_path, out):
    right = read(out / "west.tif")
    with rasterio.open(out / "west.tif", "r+", IGNORE_COG_LAYOUT_BREAK="YES") as dataset:
        dataset.write(right[::-1], 1)
    result = batch(tmp_path / "tiles", model=released)
    assert [Path(name).stem for name in result.inputs("done")] == ["west"]
    assert (read(out / "west.tif") == right).mean() >= 0.99


@pytest.fixture
def joined(batch, tmp_path):
    """Four tiles, and their mosaic."""
    cut_up(cut(STACK, tmp_path / "part.tif", (150, 310), (150, 310)), tmp_path / "tiles", 2)
    batch(tmp_path / "tiles", mosaic=tmp_path / "all.tif")
    return tmp_path / "tiles", tmp_path / "all.tif"


@pytest.mark.parametrize("damaged", [False, True])
def test_a_run_on_fewer_tiles_does_not_lessen_the_mosaic(batch, joined, tmp_path, out, damaged):
    tiles, mosaic = joined
    if damaged:
        (tiles / "0_0.tif").write_text("damaged")
    before = contents(tmp_path), contents(out)
    with pytest.raises(OutputError, match=r"lose 3 maps: .*0_1.*overwrite=True"):
        batch(tiles / "0_0.tif", mosaic=mosaic)
    assert (contents(tmp_path), contents(out)) == before
    batch(tiles / "0_0.tif", mosaic=mosaic, overwrite=True)
    assert read(mosaic).shape == ((160, 160) if damaged else (80, 80))


@pytest.mark.parametrize("loss", ["damaged", "emptied", "cropped", "all damaged", "study area"])
def test_a_mosaic_loses_no_land(batch, joined, tmp_path, loss):
    tiles, mosaic = joined
    options = {}
    if loss == "damaged":
        (tiles / "0_0.tif").write_text("damaged")
    elif loss == "emptied":
        cut(STACK, tiles / "0_0.tif", (150, 230), (150, 230), np.zeros_like)
    elif loss == "cropped":
        cut(STACK, tiles / "0_0.tif", (151, 230), (150, 230))
    elif loss == "all damaged":
        for tile in tiles.iterdir():
            tile.write_text("damaged")
    else:
        grid = open_map(mosaic).info.grid
        area = shapely.box(*grid.bounds).buffer(-600)
        geopandas.GeoSeries([area], crs=grid.crs).to_file(tmp_path / "area.gpkg")
        options["area"] = tmp_path / "area.gpkg"
    before = contents(tmp_path)
    for _ in range(2):
        assert "left as it is" in batch(tiles, mosaic=mosaic, **options).mosaic_error
        assert contents(tmp_path) == before


def test_a_mosaic_may_grow_and_change(batch, joined):
    tiles, mosaic = joined
    cut(STACK, tiles / "0_0.tif", (150, 230), (150, 230), flipped)
    assert not batch(tiles, mosaic=mosaic, crs="32618").failure()
    cut(STACK, tiles / "0_2.tif", (150, 230), (310, 350))
    assert not batch(tiles, mosaic=mosaic).failure()
    assert read(mosaic).shape == (160, 200)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_maps_with_no_position_are_not_piled_up(batch, tmp_path):
    for name, cols in COLUMNS.items():
        path = tmp_path / f"tiles/{name}.tif"
        cut(STACK, path, (150, 230), cols, crs=None, transform=Affine.identity())
    result = batch(tmp_path / "tiles", mosaic=tmp_path / "all.tif")
    assert states(result) == {"done"} and "no coordinates" in result.mosaic_error


def test_the_summary_says_what_was_assumed_of_dates(batch, tmp_path):
    tiles = year(tmp_path / "tiles")
    assert "taken for one image" in " ".join(batch(tiles).notes)
    (tiles / "west.tif").rename(tiles / "west_2020-06-05.tif")
    assert "which neighbour has the same date" in " ".join(batch(tiles).warnings)
    (tiles / "east.tif").rename(tiles / "east_20200605.tif")
    result = batch(tiles)
    assert not [text for text in result.notes + result.warnings if "tile_2020" in text]


def test_every_side_file_is_restored(batch, tmp_path, out):
    batch(STACK)
    before = contents(out)
    assert {"stack.qml", "stack.tif.aux.xml", "stack.tif.trained.json"} < set(before)
    for name in set(before) - {"stack.tif"}:
        (out / name).unlink()
        (out / f".{name}.abcd1234.partial").mkdir()
    assert states(batch(STACK)) == {"skipped"} and contents(out) == before
    assert [path.name for path in out.glob(".*")] == [".landcover"]


def test_the_table_holds_every_map_in_the_folder(batch, tmp_path, out):
    tiles = year(tmp_path / "tiles")
    batch(tiles / "west.tif")
    batch(tiles / "east.tif")
    assert pixels_by_input(out) == {"west": 6400, "east": 6400}
    (out / ".landcover/maps.json").unlink()  # as if the first run had been killed
    batch(tiles / "east.tif")
    assert pixels_by_input(out) == {"west": 6400, "east": 6400}
    (out / "west.tif").unlink()
    batch(tiles / "east.tif")
    assert pixels_by_input(out) == {"east": 6400}


def test_runs_share_a_folder_but_not_a_map(batch, tmp_path, out):
    tiles = year(tmp_path / "tiles")
    with claiming([out / "west.tif"]):
        with pytest.raises(OutputError, match="Another run is writing"):
            batch(tiles)
        assert states(batch(tiles / "east.tif")) == {"done"}


def test_a_mosaic_is_never_left_stale_nor_replaced_by_another_folders(batch, tmp_path):
    tiles, mosaic = year(tmp_path / "2020"), tmp_path / "all.tif"
    batch(tiles, mosaic=mosaic)
    old = mosaic.read_bytes()
    with pytest.raises(OutputError, match="already exists"):
        batch(year(tmp_path / "2021", change=flipped), tmp_path / "other/maps", mosaic=mosaic)
    assert states(batch(tiles)) == {"skipped"} and mosaic.read_bytes() == old
    assert "all-outdated-1.tif" in " ".join(batch(year(tiles, change=LATER)).warnings)
    assert (tmp_path / "all-outdated-1.tif").read_bytes() == old
    assert not mosaic.exists() and not (tmp_path / "all-areas.csv").exists()


def test_tiles_of_different_years_lend_no_margins(batch, tmp_path, out):
    west, east = year(tmp_path / "2020", ["west"]), year(tmp_path / "2021", ["east"], flipped)
    batch(west)
    alone = stamps(out)
    batch([west, east])
    assert alone.items() < stamps(out).items()


def test_a_stopped_run_ends_its_tasks_at_their_next_tile(tmp_path, out, monkeypatch):
    classify, began, tiles = TaskRunner._classify, threading.Event(), []

    def stall(self, job, scene, tile):
        tiles.append(tile)
        began.set()
        assert self.stopped.wait(60)
        return classify(self, job, scene, tile)

    def interrupt(pool, jobs, *_):
        pool._workers.submit(Task(None, "map_input", (jobs[0],)))
        assert began.wait(60)
        raise KeyboardInterrupt

    monkeypatch.setattr(TaskRunner, "_classify", stall)
    monkeypatch.setattr("landcover.batch.dispatch.classify_jobs", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_batch(STACK, quick_model(SITE, "id"), out, load_config(None, {"map.tile_size": 64}))
    assert len(tiles) == 1
    assert {path.parent.name for path in out.rglob("*") if path.is_file()} == {"overlaps"}


def test_the_local_pool_opens_no_port_and_holds_few_tasks():
    def listening():
        return {
            link.laddr for link in psutil.Process().net_connections() if link.status == "LISTEN"
        }

    before, submitted = listening(), []
    with open_threads("text", 2) as pool:
        tasks = (submitted.append(number) or Task(number, "upper", ()) for number in range(40))
        for finished, (_, result) in enumerate(pool.run(tasks)):
            assert result == "TEXT" and len(submitted) - finished <= 6 and listening() == before
    assert finished == 39
