import base64
import html
import io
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
from browser import open_page, open_tab
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rasterio.crs import CRS

from landcover.core.grid import Grid
from landcover.report.previews import Frame
from landcover.report.training import Convergence

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

SHORT = ("--set", "search.iterations=3", "--set", "score.iterations=0", "--set", "score.folds=2")
UNSCORED = ("--set", "search.enabled=false", "--set", "score.enabled=false")
HOSTILE = {
    "forest": '<b>R&D</b> "x"',
    "water": "=1+1",
    "developed": "</pre><script>alert(1)</script>{{ 7 }}",
}


@pytest.fixture(scope="module")
def run(cli, raleigh, tmp_path_factory):
    """A folder with the outputs of a run on points with hostile class names, and the run's JSON."""
    folder = tmp_path_factory.mktemp("trained")
    points = gpd.read_file(raleigh / "points.gpkg")
    points.assign(label=points["label"].replace(HOSTILE)).to_file(folder / "points.gpkg")
    name = json.dumps(HOSTILE["developed"])
    (folder / "given.toml").write_text(
        f'seed = 5\nlegend.{name}.colour = "#123456"\nmap.tile_size = 200'
    )
    inputs = raleigh / "stack.tif", "--labels", folder / "points.gpkg", "--field", "label"
    outputs = "-o", folder / "map.tif", "--save-model", folder / "model.zip"
    return folder, cli.json(
        "classify", *inputs, *outputs, "--config", folder / "given.toml", *SHORT
    )


@pytest.fixture(scope="module")
def page(run):
    return open_page(run[0] / "map.html")


@pytest.fixture
def old_run(run, raleigh, tmp_path):
    """A copy of the run's map and report, and the command that replaces them from its model."""
    for name in ("map.tif", "map.html"):
        shutil.copy(run[0] / name, tmp_path)
    return (
        "classify",
        raleigh / "stack.tif",
        "--model",
        run[0] / "model.zip",
        "-o",
        tmp_path / "map.tif",
    )


def read(path):
    with rasterio.open(path) as source:
        return source.read()


def decode(uri):
    return Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1])))


def test_the_report_gives_the_figures_of_the_run(run, page):
    folder, result = run
    low, high = result["kappa_interval"]
    figures = [
        f"{result['kappa']:.3f}",
        f"{low:.3f} to {high:.3f}",
        f"{result['kappa_all_features']:.3f}",
    ]
    areas = [f"{row['hectares']:,.1f}" for row in result["areas"][:-1]]
    sentences = [result["score_method"], *result["notes"]]
    for warning in result["warnings"]:
        assert set(re.split(" ?` ?", warning)) <= set(page.texts)
    assert {*figures, *areas, *sentences, *result["selected_features"]} <= set(page.texts)
    assert (
        str(result["doubtful"][0]["feature"])
        in page.texts[page.texts.index("Lead in probability") :][:2]
    )
    assert page.texts.count("Producer's accuracy") == page.tags.count("polyline") == 2
    assert result["files"]["report"] == str(folder / "map.html")


def test_class_names_stay_text(page):
    assert set(HOSTILE.values()) <= set(page.texts)
    assert "b" not in page.tags


def test_the_pictures_show_the_scene_and_the_map(run, page, raleigh):
    folder, result = run
    classes, scene = (np.array(decode(uri).convert("RGBA")) for uri in page.links[:2])
    stack, codes = read(raleigh / "stack.tif"), read(folder / "map.tif")[0]
    assert np.array_equal(classes[..., 3] > 0, codes > 0)
    for land in result["classes"]:
        assert (classes[codes == land["code"], :3] == list(bytes.fromhex(land["colour"][1:]))).all()
    for channel, band in enumerate(stack[[3, 2, 1]][:, codes > 0]):
        stretched = np.interp(band, np.percentile(band, [2, 98]), [1, 255])
        assert np.abs(scene[codes > 0, channel] - stretched).mean() < 6  # JPEG's loss


def test_the_map_comes_first_and_the_search_last(page):
    order = [
        "Mapped",
        "Hectares",
        "Map",
        "User's accuracy",
        "For the analyst",
        "Labels to check",
        "Samples",
        "The search for features",
    ]
    assert sorted(order, key=page.texts.index) == order


def test_the_summary_fits_a_screen(cli, raleigh, tmp_path):
    inputs = raleigh / "stack.tif", "--labels", raleigh / "points.gpkg", "--field", "id"
    done = cli.run("classify", *inputs, "-o", tmp_path / "map.tif", *SHORT)
    lines = done.stdout.splitlines() + re.findall("Warning: .*", done.stderr)
    assert sum(len(line) // 100 + 1 for line in lines) <= 28
    assert not re.search("SMOTE|evaluations|folds|mean_", done.stdout + done.stderr)
    (row,) = (line for line in lines if line.startswith(" forest"))
    assert re.fullmatch(r" forest +5 +272( +[\d.]+%){2} +[\d,.]+ +[\d.]+% *", row)


def test_the_workings_are_notes_and_weak_classes_are_one_warning(run):
    assert any(note.startswith("SMOTE") for note in run[1]["notes"])
    (warning,) = run[1]["warnings"]
    assert re.search(
        r"'agriculture' has too few.* 0%.*'shrubland' has enough labels.* with --with",
        warning,
    )


@pytest.fixture(scope="module")
def browser():
    with open_tab() as tab:
        yield tab


@pytest.fixture
def tab(browser, run):
    browser.open(run[0] / "map.html", height=1400)
    return browser


MAP = "img.classes"


def ground_at(tab, x, y):
    """The column and row of Raleigh's 489 by 443 pixels under a point of the screen."""
    box = tab.box(MAP)
    return (x - box["x"]) / box["width"] * 489, (y - box["y"]) / box["height"] * 443


def test_ctrl_and_the_wheel_zoom_on_the_pointer_and_a_drag_takes_the_ground_along(tab):
    width, ground = tab.box(MAP)["width"], ground_at(tab, 700, 600)
    tab.wheel(700, 600, down=-200, ctrl=True)
    assert tab.box(MAP)["width"] == pytest.approx(2 * width, abs=0.1)
    assert ground_at(tab, 700, 600) == pytest.approx(ground, abs=0.2)
    tab.drag((700, 600), (760, 520))
    assert ground_at(tab, 760, 520) == pytest.approx(ground, abs=0.2)


def test_the_wheel_alone_scrolls_the_page_even_over_a_zoomed_map(tab):
    tab.press("+")
    width = tab.box(MAP)["width"]
    for down, scrolled in ((120, 120), (-120, 0)):
        tab.wheel(500, 500, down)
        for _ in range(50):  # the browser scrolls smoothly
            if tab.value("scrollY") == scrolled:
                break
            tab.screenshot()
        assert tab.value("scrollY") == scrolled
        assert tab.box(MAP)["width"] == width


@pytest.mark.parametrize("before", ["nothing", "divider", "list"])
def test_the_keys_do_what_the_hint_says_whatever_was_used_before(tab, before):
    if before == "divider":
        tab.drag(tab.middle(".handle"), (500, 500))
    elif before == "list":
        tab.value("document.querySelector('select').focus()")
    whole = tab.box(MAP)
    divider = tab.box(".handle")
    tab.press("+")
    zoomed = tab.box(MAP)
    assert zoomed["width"] == pytest.approx(2 * whole["width"], abs=0.1)
    tab.press("ArrowRight")
    tab.press("ArrowUp")
    moved = tab.box(MAP)
    assert (moved["x"], moved["y"]) == pytest.approx((zoomed["x"] - 80, zoomed["y"] + 80), abs=0.1)
    assert tab.box(".handle") == divider
    tab.press("0")
    assert tab.box(MAP) == whole


def test_the_keys_leave_a_map_that_is_out_of_view(tab):
    width = tab.box(MAP)["width"]
    tab.value("scrollTo(0, 2000)")
    tab.press("+")
    assert tab.box(MAP)["width"] == width


def test_the_hectares_stand_beside_the_map_in_the_first_screen(browser, run):
    browser.open(run[0] / "map.html", width=1366, height=660)
    stage = browser.box(".stage")
    areas = browser.box(".areas table")
    assert stage["right"] < areas["left"]
    assert max(stage["bottom"], areas["bottom"]) <= 660
    shown = browser.value("document.querySelector('.areas').innerText")
    assert all(f"{row['hectares']:,.1f}" in shown for row in run[1]["areas"][:-1])
    assert browser.value("document.title") == "Land cover in 7 classes"


def test_advice_on_options_is_only_in_the_part_for_the_analyst(page):
    for_client, for_analyst = " ".join(page.texts).split("For the analyst")
    assert "'agriculture' has too few labels" in for_client
    assert not re.search("--[a-z]|landcover [a-z]", for_client)
    assert "--with" in for_analyst


def test_a_map_is_not_reduced_by_dropping_pixels_in_the_browser(browser, run):
    browser.open(run[0] / "map.html", width=375)
    rendering = browser.value(f"getComputedStyle(document.querySelector('{MAP}')).imageRendering")
    assert rendering == "auto"


def test_a_pinch_zooms_by_the_spread_of_the_fingers(tab):
    width = tab.box(MAP)["width"]
    for kind, reach in (("touchStart", 50), ("touchMove", 100), ("touchMove", 150)):
        fingers = [{"x": 750 + side * reach, "y": 600, "id": side + 1} for side in (-1, 1)]
        tab.send("Input.dispatchTouchEvent", type=kind, touchPoints=fingers)
    tab.send("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
    assert tab.box(MAP)["width"] == pytest.approx(3 * width, rel=0.01)


def test_buttons_and_keys_zoom_and_the_scale_bar_stays_true(tab):
    whole = tab.box(MAP)
    tab.click('button[value="+"]')
    for key, zoom in (("+", 4), ("+", 8), ("ArrowLeft", 8), ("-", 4), ("0", 1), ("-", 1)):
        tab.press(key)
        width = tab.box(MAP)["width"]
        assert width == pytest.approx(zoom * whole["width"], abs=0.5)
        count, unit = tab.value("document.querySelector('.ruler').innerText").split()
        metres = tab.box(".ruler .scale")["width"] / width * 489 * 28.5
        assert metres == pytest.approx(float(count) * {"m": 1, "km": 1000}[unit], rel=0.005)
    assert tab.box(MAP) == whole


def test_the_divider_parts_the_scene_from_a_crisp_map(tab, run):
    colours = {land["colour"][1:] for land in run[1]["classes"]}
    for _ in range(3):
        tab.click('button[value="+"]')
    for split in (300, 600):
        tab.drag(tab.middle(".handle"), (split, 600))
        row = [
            bytes(pixel[:3]).hex()
            for pixel in np.array(Image.open(io.BytesIO(tab.screenshot())))[500]
        ]
        assert set(row[split + 5 : 780]) <= colours
        assert not set(row[100 : split - 5]) & colours


@pytest.mark.parametrize("way", [{"scripts": False}, {"media": "print"}])
def test_without_the_viewer_both_pictures_are_whole(browser, run, way):
    browser.open(run[0] / "map.html", width=700, **way)
    classes, scene = browser.box(MAP), browser.box("img:not(.classes)")
    assert classes["width"] > 450
    assert classes["bottom"] < scene["top"]
    assert browser.box("figure .scale")["width"] / classes["width"] == pytest.approx(
        2000 / (489 * 28.5), rel=0.01
    )
    assert browser.box(".zooms")["width"] == 0


def test_the_report_fits_a_phone(browser, run):
    browser.open(run[0] / "map.html", width=375)
    assert browser.value("document.documentElement.scrollWidth") <= 375


def test_the_settings_repeat_the_run(cli, run, raleigh, tmp_path):
    folder, result = run
    settings = re.search(
        r"<pre[^>]*>(.*)</pre>", (folder / "map.html").read_text(encoding="utf-8"), re.DOTALL
    )[1]
    (tmp_path / "settings.toml").write_text(html.unescape(settings), encoding="utf-8")
    inputs = (
        raleigh / "stack.tif",
        "--labels",
        folder / "points.gpkg",
        "--config",
        tmp_path / "settings.toml",
    )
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
    inputs = (
        raleigh / "stack.tif",
        "--labels",
        raleigh / "reference.tif",
        "--set",
        "svm.max_rows=300",
    )
    words = (
        "classify",
        *inputs,
        "-o",
        tmp_path / "map.tif",
        *UNSCORED,
        "--set",
        "search.max_rows=300",
    )
    done = subprocess.run(
        [sys.executable, "-Ximporttime", "-m", "landcover", *words], capture_output=True, check=True
    )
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


@pytest.mark.parametrize(
    "edit", [lambda _: b"<h1>Mine</h1>", lambda old: old.replace(b"</h1>", b", checked</h1>")]
)
def test_a_page_that_the_user_wrote_or_edited_is_kept(cli, old_run, tmp_path, edit):
    mine = edit((tmp_path / "map.html").read_bytes())
    (tmp_path / "map.html").write_bytes(mine)
    cli.json(*old_run, "--overwrite")
    assert (tmp_path / "map.html").read_bytes() == mine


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
    assert top - points[:, 1] / 100 * (top - bottom) == pytest.approx(
        np.ravel(history, "F"), abs=1e-3
    )
