import csv
import json
import shutil
import subprocess
import sys
import tarfile
from itertools import combinations
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from batch_inputs import cut, cut_up, quick_model, read, stamps
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer
from rasterio.crs import CRS
from scipy.ndimage import maximum_filter

from landcover.batch import run_batch
from landcover.batch.neighbours import Footprint, date_in_path, find_neighbours
from landcover.config import Config, load_config
from landcover.core.grid import Grid, Window
from landcover.errors import InputError, OutputError
from landcover.io.maps.reading import open_map
from landcover.io.model_file import save_model
from landcover.io.scenes.discovery.finding import find_scenes
from landcover.io.scenes.opening import open_input, open_inputs
from landcover.mapping.classify_scene import classify

QUARTERS = ["0_0", "0_1", "1_0", "1_1"]


@pytest.fixture(scope="module")
def model(raleigh):
    return quick_model(raleigh, "id")


@pytest.fixture(scope="module")
def model_file(model, tmp_path_factory):
    save_model(model, path := tmp_path_factory.mktemp("model") / "raleigh.model")
    return path


@pytest.fixture(scope="module")
def whole(raleigh, model, tmp_path_factory):
    classify(
        open_input(raleigh / "stack.tif"),
        model,
        path := tmp_path_factory.mktemp("whole") / "map.tif",
        Config(),
    )
    return read(path)


@pytest.fixture
def tiles(raleigh, tmp_path):
    cut_up(raleigh / "stack.tif", tmp_path / "tiles", 2)
    return tmp_path / "tiles"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "maps"


def names(result, state):
    return sorted(Path(name).stem for name in result.inputs(state))


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_sixteen_files_equal_the_whole_scene(data, tmp_path, out):
    site = data / "sites/gewata"
    model = quick_model(site, "Class")
    rows, cols = cut_up(site / "stack.tif", tmp_path / "tiles", 4)
    classify(open_input(site / "stack.tif"), model, tmp_path / "whole.tif", Config())
    result = run_batch(tmp_path / "tiles", model, out, Config(), mosaic=tmp_path / "mosaic.tif")
    same = read(tmp_path / "whole.tif") == read(tmp_path / "mosaic.tif")
    near = np.zeros(same.shape, bool)
    for row, col in zip(rows, cols, strict=True):
        near[row - 4 : row + 4] = near[:, col - 4 : col + 4] = True
    assert not result.inputs("failed")
    assert same.mean() >= 0.995 and same[near].mean() >= 0.99


def test_blocks_of_512_leave_no_seams(data, out):
    site = data / "sites/gewata"
    run_batch(
        site / "stack.tif",
        quick_model(site, "Class"),
        out,
        load_config(None, {"map.tile_size": 512}),
    )
    for codes in (read(out / "stack.tif"), read(out / "stack.tif").T):
        changes = (codes[1:] != codes[:-1]).mean(1)
        for edge in (511, 1023):
            assert changes[edge] < 1.5 * changes[edge - 10 : edge + 11].mean()


def test_another_model_redoes_old_maps_and_an_empty_tile_changes_nothing(data, tmp_path, out):
    site, tiles = data / "sites/gewata", tmp_path / "tiles"
    cut_up(cut(site / "stack.tif", tmp_path / "part.tif", (300, 800), (400, 900)), tiles, 2)
    first, second = quick_model(site, "Class"), quick_model(site, "Class", seed=1)
    run_batch(tiles / "0_*.tif", first, out, Config())
    assert (
        "2 maps made by a different model"
        in run_batch(tiles / "1_*.tif", second, out, Config()).warnings[0]
    )
    assert names(run_batch(tiles, second, out, Config()), "done") == QUARTERS
    assert len({open_map(path).info.provenance["model"] for path in out.glob("*.tif")}) == 1
    before = {name: read(out / f"{name}.tif") for name in QUARTERS}
    cut(site / "stack.tif", tiles / "void.tif", (300, 550), (900, 1000), np.zeros_like)
    result = run_batch(tiles, second, out, Config(), mosaic=tmp_path / "mosaic.tif")
    assert names(result, "empty") == ["void"] and not (out / "void.tif").exists()
    assert all(np.array_equal(read(out / f"{name}.tif"), codes) for name, codes in before.items())
    assert not read(tmp_path / "mosaic.tif")[:, 500:].any()


@pytest.mark.parametrize("border", [120, 245, 370])
def test_a_tile_of_another_date_changes_only_the_margin(raleigh, point_run, tmp_path, border):
    """The model's labels lie in both tiles, and correct the map only in the labelled image."""
    stack = raleigh / "stack.tif"
    labelled = cut(stack, tmp_path / "labelled.tif", cols=(0, border))
    later = cut(
        stack,
        tmp_path / "later.tif",
        cols=(border, 489),
        change=lambda values: np.where(values > 0, values.clip(max=250) + 3, 0).astype(
            values.dtype
        ),
    )
    run_batch([labelled, later], point_run.model, tmp_path / "both", Config())
    for tile in (labelled, later):
        run_batch(tile, point_run.model, tmp_path / "alone", Config())
        _, cols = np.nonzero(
            read(tmp_path / "both" / tile.name) != read(tmp_path / "alone" / tile.name)
        )
        from_border = border - cols if tile == labelled else cols
        assert 0 < from_border.max() <= 40


def test_bands_are_matched_by_name_and_a_split_input_is_the_same(
    raleigh, model, whole, tmp_path, out
):
    copy = cut(raleigh / "stack.tif", tmp_path / "reversed.tif", change=lambda values: values[::-1])
    with rasterio.open(copy, "r+") as dataset:
        dataset.descriptions = dataset.descriptions[::-1]
    run_batch(copy, model, out, Config())
    assert np.array_equal(read(out / "reversed.tif"), whole)
    small_tiles = load_config(None, {"map.tile_size": 200})
    run_batch(copy, model, out, small_tiles, overwrite=True)
    classify(open_input(copy), model, tmp_path / "tiled.tif", small_tiles)
    assert np.array_equal(read(out / "reversed.tif"), read(tmp_path / "tiled.tif"))
    assert not list(out.rglob("*.partial"))


def test_resuming_redoes_only_what_changed(raleigh, model, tiles, out):
    cut(
        raleigh / "stack.tif",
        tiles / "far.tif",
        (100, 200),
        (100, 200),
        transform=Affine(30, 0, 7e5, 0, -30, 2e5),
    )
    run_batch(tiles, model, out, Config())
    before, areas = stamps(out), table(out / "areas.csv")
    (out / ".0_0.tif.abcd1234.partial").mkdir()
    (out / ".other.tif.abcd1234.partial").mkdir()
    again = run_batch(tiles, model, out, load_config(None, {"workers": 1}), mosaic=out / "all.tif")
    assert len(again.inputs("skipped")) == 5 and before.items() <= stamps(out).items()
    assert table(out / "areas.csv") == areas
    assert [path.name for path in out.glob(".*.partial")] == [".other.tif.abcd1234.partial"]
    (out / "0_0.qml").write_text("mine")
    cut(
        shutil.copy(tiles / "0_0.tif", out / "copy"),
        tiles / "0_0.tif",
        change=lambda values: values[:, ::-1],
    )
    assert names(run_batch(tiles, model, out, Config(), mosaic=out / "all.tif"), "skipped") == [
        "far"
    ]
    assert (out / "0_0.qml").read_text() == "mine"
    (out / "far.tif").write_bytes((out / "far.tif").read_bytes()[:-200])
    assert names(run_batch(tiles, model, out, Config()), "done") == ["far"]
    assert (
        len(run_batch(tiles, model, out, load_config(None, {"map.fill_gaps": True})).inputs("done"))
        == 5
    )


def test_bad_inputs_stop_nothing_and_leave_no_stale_map(cli, model_file, tiles, out, tmp_path):
    command = (
        "batch",
        tiles,
        tmp_path / "missing.tif",
        "--model",
        model_file,
        "-o",
        out,
        "--mosaic",
        out / "all.tif",
    )
    cli.run(*command)
    mosaic = (out / "all.tif").read_bytes()
    (tiles / "0_1.tif").write_bytes((tiles / "0_1.tif").read_bytes()[:100_000])
    cut(
        shutil.copy(tiles / "1_0.tif", tmp_path),
        tiles / "1_0.tif",
        change=lambda values: values[:, ::-1] * np.uint16(200),
    )
    cut(shutil.copy(tiles / "1_1.tif", tmp_path), tiles / "1_1.tif", change=np.zeros_like)
    (tiles / "=text.tif").write_text("not a raster")
    run = cli.run(*command, "--json")
    result = json.loads(run.stdout)
    assert run.exit_code == 1 and "4 inputs failed" in run.stderr
    assert (result["done"], result["empty"]) == ([str(tiles / "0_0.tif")], [str(tiles / "1_1.tif")])
    reasons = {Path(name).stem: result["reasons"][name] for name in result["failed"]}
    assert (
        "unreadable" in reasons["0_1"]
        and "far outside" in reasons["1_0"]
        and "not exist" in reasons["missing"]
    )
    assert (
        sorted(stamps(out)) == ["0_0.tif", "all.tif"] and (out / "all.tif").read_bytes() == mosaic
    )
    assert "left as it is" in result["mosaic_error"]
    assert "0 done, 1 skipped, 1 empty, 4 failed" in cli.run(*command).stdout


def test_a_mistaken_run_loses_no_map(cli, model_file, tiles, out):
    command = ("batch", tiles, "--model", model_file, "-o", out)
    cli.json(*command)
    before = stamps(out)
    assert "4 inputs failed" in cli.error(*command, "--bands", "red,nir,thermal")
    assert not stamps(out)
    assert len(cli.json(*command)["skipped"]) == 4 and stamps(out) == before
    assert len(list(out.glob("*.aux.xml"))) == len(list(out.glob("*.qml"))) == 4


def test_refusals_come_before_any_work(cli, model_file, tiles, out, tmp_path):
    def refusal(*words, output=out):
        return cli.error("batch", tiles, *words, "--model", model_file, "-o", output)

    assert "would both be mapped" in refusal(shutil.copy(tiles / "0_0.tif", tmp_path / "0_0.TIFF"))
    assert "inputs are never replaced" in refusal("--overwrite", output=tiles)
    assert "inputs are never replaced" in refusal("--overwrite", "--mosaic", tiles / "0_0.tif")
    assert "name of its own" in refusal("--mosaic", out / "0_0.tif")
    assert "not a known CRS" in refusal("--mosaic", out / "all.tif", "--crs", "utm")
    assert "Add --mosaic" in refusal("--crs", "32617")
    assert "Cannot create" in refusal(output=model_file / "maps")
    assert not out.exists()
    out.mkdir()
    for name in ("areas.csv", "0_0.tif"):
        (out / name).write_text("mine")
        assert f"{name} already exists" in refusal() and (out / name).read_text() == "mine"
    assert (
        len(cli.json("batch", tiles, "--model", model_file, "-o", out, "--overwrite")["done"]) == 4
    )


def test_a_file_behind_an_input_is_never_replaced(model, tiles):
    rasterio.shutil.copy(tiles / "0_0.tif", tiles / "0_0.vrt", driver="VRT")
    before = stamps(tiles)
    with pytest.raises(OutputError, match="inputs are never replaced"):
        run_batch(tiles / "0_0.vrt", model, tiles, Config(), overwrite=True)
    assert stamps(tiles) == before


def test_a_folder_with_no_scene_is_reported(model, tiles, out, tmp_path):
    (tmp_path / "hollow").mkdir()
    assert names(
        run_batch([tiles / "0_0.tif", tmp_path / "hollow"], model, out, Config()), "failed"
    ) == ["hollow"]
    with pytest.raises(InputError, match="No scene was found"):
        find_scenes([out])


def test_outputs_among_the_inputs_are_not_inputs(model, tiles):
    (tiles / "maps").mkdir()
    for state in ("done", "skipped"):
        result = run_batch(
            [tiles, tiles / "*"], model, tiles / "maps", Config(), mosaic=tiles / "all.tif"
        )
        assert len(result.outcomes) == 4 and names(result, state) == QUARTERS


def test_overlaps_go_to_the_more_confident_class(raleigh, model, tmp_path, out):
    def altered(values):
        values = values[:, ::-1].copy()
        values[:, 40:60] = 0
        return values

    inputs = [
        cut(raleigh / "stack.tif", tmp_path / f"{name}.tif", (100, 300), (100, 300), change)
        for name, change in [("a", altered), ("b", None)]
    ]
    for path in inputs:
        classify(
            open_input(path), model, path.with_suffix(".map"), Config(), path.with_suffix(".sure")
        )
    (a, b), (sure_a, sure_b) = (
        [read(path.with_suffix(end)) for path in inputs] for end in (".map", ".sure")
    )
    run_batch(inputs, model, out, Config(), mosaic=tmp_path / "all.tif")
    joined, lead = read(tmp_path / "all.tif"), np.where(a == 0, -100, sure_a.astype(int) - sure_b)
    # Where one is far brighter than the other, it is taken for cloud.
    blue_a, blue_b = (read(path).astype(int) for path in inputs)
    is_cloud_like = maximum_filter(np.abs(blue_a - blue_b) * (a > 0), 5) > 25
    lead[is_cloud_like] = 0
    assert ((a != b) & (lead > 1)).any() and np.array_equal(joined[lead > 1], a[lead > 1])
    assert np.array_equal(joined[lead < -1], b[lead < -1]) and joined.all()
    rows = table(tmp_path / "all-areas.csv")
    assert sum(int(row["pixels"]) for row in rows) == 200 * 200
    assert sum(float(row["hectares"]) for row in rows) == pytest.approx(200 * 200 * 28.5**2 / 1e4)


@pytest.mark.parametrize(("crs", "code"), [(None, 32617), ("32618", 32618), ("EPSG:4326", 4326)])
@pytest.mark.lowest
def test_two_utm_zones_are_warped_by_nearest_neighbour(raleigh, model, tmp_path, out, crs, code):
    for name, zone, x, size in (("west", 32617, 764_010, 260), ("east", 32618, 233_010, 200)):
        place = {"crs": f"EPSG:{zone}", "transform": Affine(30, 0, x, 0, -30, 3_990_000)}
        cut(
            raleigh / "stack.tif",
            tmp_path / "in" / f"{name}.tif",
            (100, size),
            (100, size),
            **place,
        )
    run_batch(tmp_path / "in", model, out, Config(), mosaic=tmp_path / "all.tif", crs=crs)
    joined, grid = read(tmp_path / "all.tif"), open_map(tmp_path / "all.tif").info.grid
    centres, expected = (
        grid.transform * tuple(np.indices(joined.shape)[::-1] + 0.5),
        np.zeros_like(joined),
    )
    for path in out.glob("*.tif"):
        own = open_map(path).info.grid
        cols, rows = np.floor(
            ~own.transform * Transformer.from_crs(grid.crs, own.crs, True).transform(*centres)
        ).astype(int)
        held = own.window.holds(rows, cols)
        expected[held] = read(path)[rows[held], cols[held]]
    assert grid.crs.to_epsg() == code and (joined == expected).mean() > 0.999
    assert open_map(tmp_path / "all.tif").info.legend == model.legend
    assert float(
        sum(float(row["hectares"]) for row in table(tmp_path / "all-areas.csv"))
    ) == pytest.approx((160**2 + 100**2) * 0.09, rel=0.01)


def test_a_study_area_leaves_out_the_tiles_that_it_misses(
    raleigh, model, whole, tiles, out, tmp_path
):
    grid, area = open_input(raleigh / "stack.tif").grid, tmp_path / "area.gpkg"
    geopandas.GeoSeries(
        [shapely.box(*grid[Window(100, 100, 221, 400)].bounds)], crs=grid.crs
    ).to_file(area)
    result = run_batch(tiles, model, out, Config(), mosaic=out / "all.tif", area=area)
    assert names(result, "empty") == ["1_0", "1_1"]
    assert (read(out / "all.tif") == whole[100:221, 100:400]).mean() > 0.999
    assert [scene.name for scene in open_inputs([tiles], area=area)] == ["0_0", "0_1"]
    with pytest.raises(InputError, match="covers no pixel"):
        run_batch(tiles / "1_*", model, out, Config(), area=area)
    with pytest.raises(InputError, match="covers no pixel"):
        open_inputs([tiles / "1_*"], area=area)


def test_products_in_every_form(data, tmp_path, out):
    para, folder = data / "sites/para", tmp_path / "downloads"
    shutil.copytree(
        para, folder, ignore=shutil.ignore_patterns("*.gpkg"), copy_function=shutil.copyfile
    )
    folder.chmod(0o755)
    for product in filter(Path.is_dir, (data / "products").iterdir()):
        for file in product.iterdir():
            shutil.copyfile(file, folder / file.name)
    expected = {
        "LT52240631988227CUB02",
        *(path.name for path in (data / "products").iterdir() if path.is_dir()),
    }
    for given_as in (folder, folder / "*"):
        assert sorted(scene.name for scene in open_inputs([given_as])) == sorted(expected)
    bands = data / "sites/raleigh/bands"
    assert [[scene.name for scene in find_scenes([path])] for path in (bands, bands / "*.tif")] == [
        ["bands"]
    ] * 2
    shutil.copytree(bands, tmp_path / "in/loose", copy_function=shutil.copyfile)
    with tarfile.open(tmp_path / "in/packed.tar.gz", "w:gz") as archive:
        archive.add(bands, "bands")
    config = load_config(None, {"map.tile_size": 256})
    assert (
        len(run_batch(tmp_path / "in", quick_model(bands.parent, "id"), out, config).inputs("done"))
        == 2
    )
    assert np.array_equal(read(out / "loose.tif"), read(out / "packed.tif"))


def test_a_script_needs_no_main_guard_nor_dask_and_prints_nothing(model_file, tiles, out, tmp_path):
    (tmp_path / "script.py").write_text(
        "from pathlib import Path\nfrom landcover.batch import run_batch\n"
        "from landcover.config import Config\n"
        f"run_batch(['tiles', 'missing.tif'], Path({str(model_file)!r}), Path('maps'), Config())\n"
        "import sys\nassert not {'dask', 'distributed'} & set(sys.modules)\n"
    )
    run = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "") and len(stamps(out)) == 4


GRID = Grid(1, 1, Affine(30, 0, 500_010, 0, -30, 4_000_020), CRS.from_epsg(32617))


@given(
    st.lists(
        st.tuples(*[st.integers(-40, 40)] * 2, *[st.integers(1, 30)] * 2), max_size=12, unique=True
    )
)
def test_neighbours_equal_a_search_of_all_pairs(boxes):
    windows = [Window(top, left, top + rows, left + cols) for top, left, rows, cols in boxes]
    shapes = [shapely.box(*window) for window in windows]
    expected = [set() for _ in windows]
    for (i, one), (j, other) in combinations(enumerate(shapes), 2):
        if (
            one.intersection(other).area == 0
            and one.buffer(5, join_style="mitre").intersection(other).area > 1e-6
        ):
            expected[i].add(j)
            expected[j].add(i)
    found = find_neighbours([Footprint("", GRID[window], None) for window in windows], 5)
    assert [set(near.lenders.values()) for near in found] == expected


def test_neighbours_share_a_grid_and_a_date():
    def neighbours(*others, date="2020-01-01"):
        tile = Footprint("a_2020", GRID[Window(0, 0, 9, 9)], date)
        return list(find_neighbours([tile, *others], 5)[0].lenders.values())

    beside = GRID[Window(0, 9, 9, 18)]
    assert neighbours(Footprint("b", beside, None)) == []
    assert neighbours(Footprint("b", beside, None), date=None) == [1]
    assert neighbours(Footprint("b", beside, None), date="2000") == [1]
    assert neighbours(Footprint("b", beside, None), Footprint("c", beside, None), date=None) == []
    assert neighbours(Footprint("b", beside, "2021-01-01")) == []
    assert neighbours(Footprint("b", beside, None), Footprint("c", beside, "2020-01-01")) == [2]
    assert neighbours(
        Footprint("b_2019", beside, None), Footprint("b_2020", beside, None), date=None
    ) == [2]
    assert (
        neighbours(
            Footprint(
                "b", Grid(9, 9, beside.transform * Affine.translation(0.5, 0), GRID.crs), "2020"
            )
        )
        == []
    )
    assert (
        neighbours(Footprint("b", Grid(9, 9, beside.transform, CRS.from_epsg(32618)), "2020")) == []
    )
    assert (
        neighbours(Footprint("b", beside, "2020")) == [1]
        and neighbours(Footprint("b", beside, "2021")) == []
    )


@pytest.mark.parametrize(
    ("path", "date"),
    [
        ("2019/a_2020.tif", "2020"),
        ("2021/a.tif", "2021"),
        ("h2001_2020-06-05.tif", "2020-06-05"),
        ("LC08_L2SP_016035_20200605_20200824_02_T1_stack.tif", "2020-06-05"),
        ("LT52240631988227.tif", "1988-08-14"),
        ("x.A1988227.tif", "1988-08-14"),
        ("tiles/1024_2096.tif", None),
        ("tiles/1980_2010.tif", None),
        ("export-0000002000-0000000000.tif", None),
    ],
)
def test_dates_are_read_from_names(path, date):
    assert date_in_path(Path(path)) == date
