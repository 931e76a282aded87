import base64
import html
import json
import re
import shutil
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pytest
import rasterio
from affine import Affine
from browser import open_page
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS

from landcover.core.grid import Grid
from landcover.core.legend import LandClass, Legend
from landcover.core.scene import Pixels, Scene
from landcover.core.tiles import tiles_of
from landcover.mapping.classify_tile import TileClasses
from landcover.report.previews import Previews, preview_step
from landcover.report.training import Convergence, Frame

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

SHORT = ("--set", "search.iterations=3", "--set", "score.iterations=0", "--set", "score.folds=2")
UNSCORED = ("--set", "search.enabled=false", "--set", "score.enabled=false")
HOSTILE = {"forest": '<b>R&D</b> "x"', "water": "=1+1", "developed": "</pre><script>alert(1)</script>{{ 7 }}"}


@pytest.fixture(scope="module")
def run(cli, raleigh, tmp_path_factory):
    """A folder with the outputs of a run on points with hostile class names, and the run's JSON."""
    folder = tmp_path_factory.mktemp("trained")
    points = gpd.read_file(raleigh / "points.gpkg")
    points.assign(label=points["label"].replace(HOSTILE)).to_file(folder / "points.gpkg")
    name = json.dumps(HOSTILE["developed"])
    (folder / "given.toml").write_text(f'seed = 5\nlegend.{name}.colour = "#123456"\nmap.tile_size = 200')
    inputs = raleigh / "stack.tif", "--labels", folder / "points.gpkg", "--field", "label"
    outputs = "-o", folder / "map.tif", "--save-model", folder / "model.zip"
    return folder, cli.json("classify", *inputs, *outputs, "--config", folder / "given.toml", *SHORT)


@pytest.fixture(scope="module")
def page(run):
    return open_page(run[0] / "map.html")


@pytest.fixture
def old_run(run, raleigh, tmp_path):
    """A copy of the run's map and report, and the command that maps over them from the saved model."""
    for name in ("map.tif", "map.html"):
        shutil.copy(run[0] / name, tmp_path)
    return "classify", raleigh / "stack.tif", "--model", run[0] / "model.zip", "-o", tmp_path / "map.tif"


def read(path):
    with rasterio.open(path) as source:
        return source.read()


def decode(png):
    """The picture's values, its mask, and its palette if it has one."""
    with rasterio.MemoryFile(png) as memory, memory.open() as picture:
        return picture.read(), picture.dataset_mask() > 0, picture.colormap(1) if picture.count == 1 else None


def test_the_report_gives_the_figures_of_the_run(run, page):
    folder, result = run
    low, high = result["kappa_interval"]
    figures = [f"{result['kappa']:.3f}", f"{low:.3f} to {high:.3f}", f"{result['kappa_all_features']:.3f}"]
    areas = [f"{row['hectares']:,.1f}" for row in result["areas"][:-1]]
    sentences = [result["score_method"], *result["warnings"], *result["notes"]]
    assert {*figures, *areas, *sentences, *result["selected_features"]} <= set(page.texts)
    assert str(result["doubtful"][0]["feature"]) in page.texts[page.texts.index("Lead in probability") :][:2]
    assert page.texts.count("Producer's accuracy") == page.tags.count("polyline") == 2
    assert result["files"]["report"] == str(folder / "map.html")


def test_class_names_stay_text(page):
    assert set(HOSTILE.values()) <= set(page.texts)
    assert "b" not in page.tags


def test_the_pictures_show_the_scene_and_the_map(run, page, raleigh):
    folder, result = run
    (scene, imaged, _), (classes, mapped, palette) = (decode(base64.b64decode(uri.split(",")[1])) for uri in page.links)
    stack, codes = read(raleigh / "stack.tif"), read(folder / "map.tif")[0]
    assert np.array_equal(mapped, codes > 0)
    assert np.array_equal(imaged, stack.all(0))
    for land in result["classes"]:
        shown = {bytes(palette[value][:3]).hex() for value in np.unique(classes[0, codes == land["code"]])}
        assert shown <= {land["colour"][1:]}
    for channel, band in zip(scene, stack[[3, 2, 1]], strict=True):
        assert (np.diff(channel[imaged][band[imaged].argsort()].astype(int)) >= 0).all()
        assert np.ptp(channel[imaged]) == 254


def test_the_settings_repeat_the_run(cli, run, raleigh, tmp_path):
    folder, result = run
    settings = re.search(r"<pre[^>]*>(.*)</pre>", (folder / "map.html").read_text(encoding="utf-8"), re.DOTALL)[1]
    (tmp_path / "settings.toml").write_text(html.unescape(settings), encoding="utf-8")
    inputs = raleigh / "stack.tif", "--labels", folder / "points.gpkg", "--config", tmp_path / "settings.toml"
    again = cli.json("classify", *inputs, "-o", tmp_path / "map.tif")
    assert (again["kappa"], again["classes"]) == (result["kappa"], result["classes"])
    assert np.array_equal(read(tmp_path / "map.tif"), read(folder / "map.tif"))


def test_polygons_are_said_to_be_held_out_whole(cli, raleigh, tmp_path):
    inputs = raleigh / "stack.tif", "--labels", raleigh / "polygons.gpkg", "--field", "label"
    extras = "--objects", tmp_path / "objects.gpkg", "--set", "search.iterations=0"
    cli.json("classify", *inputs, "-o", tmp_path / "map.tif", *SHORT, *extras)
    page = open_page(tmp_path / "map.html")
    assert any(text.startswith("Held out by polygon") for text in page.texts)
    assert "svg" not in page.tags


def test_a_run_without_search_or_score_says_so_and_needs_no_matplotlib(raleigh, tmp_path):
    inputs = raleigh / "stack.tif", "--labels", raleigh / "reference.tif", "--set", "svm.max_rows=300"
    words = "classify", *inputs, "-o", tmp_path / "map.tif", *UNSCORED, "--set", "search.max_rows=300"
    done = subprocess.run([sys.executable, "-Ximporttime", "-m", "landcover", *words], capture_output=True, check=True)
    assert b"jinja2" in done.stderr
    assert b"matplotlib" not in done.stderr
    texts = open_page(tmp_path / "map.html").texts
    assert any(text.startswith("There is no held-out score") for text in texts)
    assert not {"Producer's accuracy", "Importance", "Labels to check"} & set(texts)


def test_a_replaced_map_takes_its_report_with_it(cli, old_run, tmp_path):
    assert "report" not in cli.json(*old_run, "--overwrite")["files"]
    assert not (tmp_path / "map.html").exists()


def test_a_report_is_removed_only_with_overwrite(cli, old_run, tmp_path):
    (tmp_path / "map.tif").unlink()
    assert "map.html already exists" in cli.error(*old_run)
    assert (tmp_path / "map.html").exists()


def test_a_failed_run_keeps_the_old_report(cli, old_run, tmp_path):
    assert "bands" in cli.error(*old_run, "--overwrite", "--bands", "red,nir")
    assert (tmp_path / "map.html").exists()


@pytest.mark.parametrize("edit", [lambda _: b"<h1>Mine</h1>", lambda old: old.replace(b"</h1>", b", checked</h1>")])
def test_a_page_that_the_user_wrote_or_edited_is_kept(cli, old_run, tmp_path, edit):
    mine = edit((tmp_path / "map.html").read_bytes())
    (tmp_path / "map.html").write_bytes(mine)
    cli.json(*old_run, "--overwrite")
    assert (tmp_path / "map.html").read_bytes() == mine


@given(st.integers(1, 1600), st.integers(1, 1600), st.integers(64, 900), st.booleans())
def test_previews_do_not_depend_on_the_tiles(height, width, tile_size, blank):
    grid = Grid(height, width, Affine.scale(30, -30), None)
    classes = np.random.default_rng(0).integers(-1, 0 if blank else 2, (height, width), np.int8)

    def read(window):
        part = np.pad(classes, 9)[window.within(grid.window.pad(9))]
        return Pixels(part[None] + np.float32(1), (part < 0).view(np.uint8))

    previews = Previews(Scene("drawn", grid, ("nir",), read))
    tiles = [TileClasses(t, classes[t.within(grid.window)], None, None, None) for t in tiles_of(grid.window, tile_size)]
    for done in tiles:
        previews.watched_scene.read(done.tile.pad(9))
    assert len(list(previews.watch(tiles))) == len(tiles)
    expected = classes[:: preview_step(grid), :: preview_step(grid)]
    legend = Legend((LandClass(1, "a", "#000000"), LandClass(2, "b", "#ffffff")))
    assert np.array_equal(decode(previews.map_picture(legend))[0][0], expected + 1)
    assert np.array_equal(decode(previews.scene_picture()[1])[1], expected >= 0)


@pytest.mark.parametrize(
    ("epsg", "transform", "frame"),
    [
        (32617, Affine(30, 0, 500_000, 0, -30, 0), (2, 10 / 30, "10 km")),
        # 1,000 US survey feet are 304.8 m.
        (2264, Affine.scale(1, -1), (2, 100 / 304.8, "100 m")),
        # A degree of longitude at 60° north is 55.8 km, half a degree of latitude.
        (4326, Affine(0.001, 0, 10, 0, -0.001, 60.25), (1, 10 / 55.8, "10 km")),
    ],
)
def test_the_scale_bar_is_true_to_the_ground(epsg, transform, frame):
    found = Frame.of(Grid(500, 1000, transform, CRS.from_epsg(epsg)))
    assert found[:2] == pytest.approx(frame[:2], rel=0.005)
    assert found.bar_label == frame[2]


@given(st.lists(st.tuples(st.floats(0, 2), st.floats(0, 2)), min_size=2, max_size=120))
def test_the_convergence_lines_stay_inside_their_axes(history):
    chart = Convergence.of(np.array(history))
    points = np.array([point.split(",") for point in f"{chart.best} {chart.mean}".split()], float)
    top, bottom = float(chart.down[-1][1]), float(chart.down[0][1])
    assert points.min() >= 0
    assert points.max() <= 100
    assert top - points[:, 1] / 100 * (top - bottom) == pytest.approx(np.ravel(history, "F"), abs=1e-3)
