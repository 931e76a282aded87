"""The reports' tables on a laptop, on a phone and on paper."""

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from browser import open_tab

A4_TEXT_WIDTH = 672  # pixels: 210 mm, less the margins
PIXEL = 1000  # metres, so that a pixel is 100 ha and the figures are long

# The figures that are partly hidden, by the table's edge, the row's name or their own cell.
CUT_FIGURES = """[...document.querySelectorAll('.figures td')].filter((cell) => {
  const box = cell.getBoundingClientRect();
  const left = cell.parentElement.firstElementChild.getBoundingClientRect().right;
  const frame = cell.closest('.scroll');
  const right = frame.getBoundingClientRect().left + frame.clientWidth;
  const isAcross = (edge) => box.left < edge - 2 && box.right > edge + 2;
  return isAcross(left) || isAcross(right) || cell.scrollWidth > cell.clientWidth + 1;
}).length"""


def write_map(path, codes):
    height, width = codes.shape
    grid = {"crs": "EPSG:32617", "transform": Affine(PIXEL, 0, 450_000, 0, -PIXEL, 4_000_000)}
    with rasterio.open(path, "w", "GTiff", width, height, 1, dtype="uint8", **grid) as target:
        target.write(codes.astype(np.uint8), 1)
    return path


@pytest.fixture(scope="module", params=[12, 20])
def reports(request, cli, tmp_path_factory):
    """A folder with the reports of `change` and `assess`, for this many classes and 50 zones."""
    folder = tmp_path_factory.mktemp("tables")
    rng = np.random.default_rng(0)
    codes = rng.integers(1, request.param + 1, (50, 100))
    changed = np.where(rng.random(codes.shape) < 0.3, rng.permutation(codes), codes)
    before = write_map(folder / "map_2000.tif", codes)
    after = write_map(folder / "map_2010.tif", changed)
    strips = [
        shapely.box(left, 3_950_000, left + 2 * PIXEL, 4_000_000)
        for left in range(450_000, 550_000, 2 * PIXEL)
    ]
    names = [f"District {number}" for number in range(50)]
    gpd.GeoDataFrame({"name": names}, geometry=strips, crs=32617).to_file(folder / "zones.gpkg")
    zones = ("--zones", folder / "zones.gpkg", "--zone-field", "name")
    cli.json("change", before, after, "-o", folder / "change.tif")
    cli.json("assess", before, "--reference", after, *zones, "-o", folder / "assess.html")
    rows, cols = np.indices(codes.shape).reshape(2, -1)[:, ::7]
    points = gpd.points_from_xy(450_500 + PIXEL * cols, 3_999_500 - PIXEL * rows, crs=32617)
    gpd.GeoDataFrame({"class": changed[rows, cols]}, geometry=points).to_file(folder / "p.gpkg")
    sample = ("--reference", folder / "p.gpkg", "--design", "random")
    cli.json("assess", before, *sample, *zones, "-o", folder / "sampled.html")
    return folder


@pytest.fixture(scope="module")
def browser():
    with open_tab() as tab:
        yield tab


def test_titles_say_what_the_map_is(browser, reports):
    browser.open(reports / "change.html")
    assert browser.value("document.title") == "Land-cover change from 2000 to 2010"
    browser.open(reports / "assess.html")
    assert browser.value("document.title").startswith("Accuracy and areas of a map with")


@pytest.mark.parametrize("name", ["change.html", "sampled.html"])
def test_a_phone_cuts_no_figure_and_keeps_the_names_of_rows(browser, reports, name):
    browser.open(reports / name, width=375)
    assert browser.value("document.documentElement.scrollWidth") <= 375
    name_cell = ".broad tbody th"
    name_left = browser.box(name_cell)["left"]
    for swipe in (0, 130, 9000):
        browser.value(f"document.querySelectorAll('.scroll').forEach(t => t.scrollLeft = {swipe})")
        browser.screenshot()
        assert browser.value(CUT_FIGURES) == 0
        assert browser.box(name_cell)["left"] == name_left
    assert browser.value("document.querySelector('.broad').scrollLeft") > 500


@pytest.mark.parametrize("name", ["change.html", "assess.html", "sampled.html"])
def test_every_column_is_on_the_paper(browser, reports, name):
    headers = """[...document.querySelectorAll('.broad thead th + th')]
        .filter((cell) => cell.offsetWidth).map((cell) => cell.textContent)"""
    browser.open(reports / name)
    on_screen = browser.value(headers)
    browser.open(reports / name, width=A4_TEXT_WIDTH, media="print")
    assert browser.value(headers) == on_screen
    assert len(on_screen) > 12
    assert browser.value("document.documentElement.scrollWidth") <= A4_TEXT_WIDTH


def test_each_zone_has_a_total_and_the_intervals_are_named(browser, reports):
    totals = "[...document.querySelectorAll('.zones .total')].map((row) => row.innerText)"
    browser.open(reports / "assess.html")
    # A zone is 2 by 50 pixels of 100 ha, and the reference covers them all.
    assert [text.split("\t")[:3] for text in browser.value(totals)] == [
        [f"District {number}, all mapped", "10,000.0", "100"] for number in range(50)
    ]
    browser.open(reports / "sampled.html")
    assert "(95% interval)" in browser.value("document.querySelector('.zones thead').innerText")


@pytest.mark.parametrize("width", [1280, 375])
def test_the_header_of_the_zones_stays_in_view(browser, reports, width):
    browser.open(reports / "sampled.html", width=width, height=700)
    browser.value("document.querySelectorAll('.zones .total')[30].scrollIntoView({block: 'end'})")
    header = browser.box(".zones thead")
    assert -1 <= header["top"] < header["bottom"] < 350
