"""`change` on three dates or more. The dates are made from the sample scene."""

import csv
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import browser
import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import runs
import shapely
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import rasterize
from runs import POLYGONS, STACK, read, stack_values, write_like
from scipy import ndimage

import landcover as lc
from landcover.changes.dated_labels import DatedLabels, corrected
from landcover.changes.dates import name_dates
from landcover.io.labels.reading import read_labels
from landcover.io.maps.reading import open_map

QUICK = {"search.enabled": False, "score.enabled": False}
YEARS = ["2000", "2005", "2010", "2015"]
PIXEL_HECTARES = 28.5**2 / 1e4
DEVELOPED = 1
FOREST = 5
SIDE = 7
# What happens on a square of forest, as the dates (from 0) on which it is cleared.
CLEARED = {
    "early": [1, 2, 3],
    "last": [3],
    "regrown": [1],
    "under cloud": [1, 2, 3],
    "cloud first": [2, 3],
    "cloud last": [],
    "denied": [2, 3],
    "missed": [],
}
CLOUDED = {"under cloud": 1, "cloud first": 0, "cloud last": 3}


@pytest.fixture(scope="module")
def squares():
    """A square of plain forest for each story, far from the labels and from the others."""
    _, _, red, _, swir1, _ = stack_values()
    is_dark = (red < 68) & (swir1 < 105) & (swir1 > 45) & runs.valid_pixels()
    with rasterio.open(STACK) as scene:
        shapes = geopandas.read_file(POLYGONS).to_crs(scene.crs).buffer(200)
        labelled = rasterize(shapes, scene.shape, transform=scene.transform)
    is_forest = is_dark & (read(runs.REFERENCE) == FOREST) & (labelled == 0)
    patches, count = ndimage.label(ndimage.minimum_filter(is_forest, SIDE + 2))
    corners = [np.argwhere(patches == index + 1)[0] - SIDE // 2 for index in range(count)]
    apart = []
    for corner in corners:
        if all(np.abs(corner - other).max() > 3 * SIDE for other in apart):
            apart.append(corner)
    slices = [np.s_[row : row + SIDE, col : col + SIDE] for row, col in apart]
    return dict(zip(CLEARED, slices[: len(CLEARED)], strict=True))


def inner(square):
    rows, cols = square
    return np.s_[rows.start + 1 : rows.stop - 1, cols.start + 1 : cols.stop - 1]


def hazy(values, date):
    noise = np.random.default_rng(date).normal(0, 2.5, values.shape)
    seen = ((1 - 0.05 * date) * values + 4 * date + noise).clip(1)
    return (seen * values.all(axis=0)).astype(np.float32)


def town_spectrum():
    with rasterio.open(STACK) as scene:
        town = geopandas.read_file(POLYGONS).query("label == 'developed'").to_crs(scene.crs)
        under = rasterize(town.geometry, scene.shape, transform=scene.transform)
    return np.median(stack_values()[:, (under > 0) & runs.valid_pixels()], axis=1)


def box_of(square):
    rows, cols = square
    corners = runs.points_at([rows.start, rows.stop - 1], [cols.start, cols.stop - 1])
    return shapely.box(*corners.total_bounds).buffer(5)


@pytest.fixture(scope="module")
def scenes(squares, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    paths = []
    for date, year in enumerate(YEARS):
        values = stack_values().astype(float)
        for story, square in squares.items():
            if date in CLEARED[story]:
                values[:, *square] = town_spectrum()[:, None, None]
            if CLOUDED.get(story) == date:
                values[:, *square] = 0
        paths.append(write_like(folder / f"{year}.tif", hazy(values, date)))
    return paths


@pytest.fixture(scope="module")
def series(cli, scenes, squares, tmp_path_factory):
    """The JSON of a run with the usual labels, and a second file of dated corrections."""
    folder = tmp_path_factory.mktemp("series")
    codes = {"forest": FOREST, "herbaceous": 3}
    corrections = [
        ("forest", 2005, "denied"),
        ("forest", 2015, "denied"),
        ("forest", 2005, "missed"),
        ("herbaceous", 2010, "missed"),
    ]
    geopandas.GeoDataFrame(
        [{"label": name, "id": codes[name], "year": year} for name, year, _ in corrections],
        geometry=[box_of(squares[story]) for _, _, story in corrections],
        crs=runs.points_at([0], [0]).crs,
    ).to_file(folder / "corrections.gpkg")
    labels = ["--labels", POLYGONS, "--labels", folder / "corrections.gpkg", "--field", "label"]
    output = ["-o", folder / "change.tif", "--qgis", "--set", "search.enabled=false"]
    return cli.json("change", *scenes, *labels, *output, *runs.UNSCORED)


@pytest.fixture(scope="module")
def maps(series):
    return np.array([read(date["map"]) for date in series["dates"]])


@pytest.mark.parametrize(
    ("story", "classes", "when", "certainty"),
    [
        ("early", [5, 1, 1, 1], 2, 2),
        ("last", [5, 5, 5, 1], 4, 2),
        ("regrown", [5, 1, 5, 5], 2, 2),
        ("under cloud", [5, 5, 1, 1], 3, 3),
        ("cloud first", [5, 5, 1, 1], 3, 2),
        ("cloud last", [5, 5, 5, 5], 1, 1),
        ("denied", [5, 5, 5, 5], 1, 1),
        ("missed", [5, 5, 3, 3], 3, 2),
    ],
)
def test_each_story_is_told(story, classes, when, certainty, series, maps, squares):
    square = inner(squares[story])
    assert (maps[:, *square] == np.array(classes)[:, None, None]).all(axis=0).mean() > 0.9
    assert (read(series["files"]["when"])[square] == when).mean() > 0.9
    assert (read(series["files"]["uncertain"])[square] == certainty).mean() > 0.9


def test_a_known_change_is_no_conflict(series):
    assert "overlap" not in " ".join(series["warnings"])


def test_the_maps_differ_only_where_the_ground_changed(maps, squares):
    elsewhere = np.ones(maps[0].shape, bool)
    for square in squares.values():
        elsewhere[square] = False
    assert (maps != maps[0]).any(axis=0)[elsewhere].mean() < 0.001


def test_the_rasters_the_tables_and_the_figures_agree(series, maps):
    files = series["files"]
    changed = (maps != maps[0]).any(axis=0)
    assert np.array_equal(read(files["when"]) > 1, changed)
    assert np.array_equal(read(files["map"]) > 1, changed)
    assert series["changed_hectares"] == pytest.approx(changed.sum() * PIXEL_HECTARES, rel=1e-3)
    returned = open_map(Path(files["map"])).info.legend.classes[-1]
    assert np.array_equal(read(files["map"]) == returned.code, changed & (maps[0] == maps[-1]))

    assert [date["date"] for date in series["dates"]] == YEARS
    areas = pd.read_csv(files["areas"]).query("`class` == 'forest'")
    forest = (maps == FOREST).sum(axis=(1, 2)) * PIXEL_HECTARES
    assert areas["hectares"].tolist() == pytest.approx(forest, rel=1e-3)
    with Path(files["2005 to 2010"]).open(encoding="utf-8-sig") as file:
        table = {row["from \\ to (ha)"]: row for row in csv.DictReader(file)}
    for name, code in (("developed", DEVELOPED), ("forest", FOREST)):
        pixels = ((maps[1] == FOREST) & (maps[2] == code)).sum()
        assert float(table["forest"][name]) == pytest.approx(pixels * PIXEL_HECTARES, rel=1e-3)


def test_the_slider_steps_through_the_dates(series):
    with browser.open_tab() as tab:
        tab.open(Path(series["files"]["report"]))
        tab.value(
            "const slider = document.querySelector('.dates input');"
            "slider.value = 2; slider.dispatchEvent(new Event('input'))"
        )
        assert tab.value("document.querySelector('figure.left img').alt").startswith("Scene 2010")
        assert tab.value("document.querySelector('figure.right img').alt") == "Map 2010"
        assert tab.value("document.querySelectorAll('.chart polyline').length") == 7


def test_a_refined_map_keeps_its_dates_and_its_likely_change(cli, series, squares, tmp_path):
    loss = tmp_path / "elsewhere" / "loss.tif"
    merges = ["--merge", "loss=forest to *", "--merge", "other=*"]
    cli.json("refine", series["files"]["map"], *merges, "-o", loss)
    sample = cli.json("sample", loss, "-n", 300, "-o", tmp_path / "points.gpkg", "--qgis")
    layers = [layer.text for layer in ElementTree.parse(tmp_path / "points.qgs").iter("layername")]
    assert [name.split()[1] for name in layers[1:]] == YEARS[::-1]

    strength = read(series["files"]["strength"])
    likely = (read(loss) == 1) & (strength > 50)
    stratum = sample["strata"][-1]
    assert stratum["name"] == "other (likely missed change)" and stratum["points"] >= 50
    assert stratum["hectares"] == pytest.approx(likely.sum() * PIXEL_HECTARES, rel=1e-3)
    points = geopandas.read_file(tmp_path / "points.gpkg", layer="points")
    with rasterio.open(STACK) as scene:
        pixels = rasterio.transform.rowcol(scene.transform, points.geometry.x, points.geometry.y)
    assert likely[pixels].sum() == stratum["points"]
    corrected_ground = np.zeros(likely.shape, bool)
    corrected_ground[squares["denied"]] = corrected_ground[squares["missed"]] = True
    assert not corrected_ground[pixels].any()


def test_a_weak_departure_counts_only_if_it_lasts(squares, tmp_path):
    stories = {"early": [1, 2], "regrown": [1]}
    paths = []
    for date in range(3):
        values = stack_values().astype(float)
        for story, dates in stories.items():
            if date in dates:
                square = values[:, *squares[story]]
                square += 0.33 * (town_spectrum()[:, None, None] - square)
        paths.append(write_like(tmp_path / f"{date}.tif", hazy(values, date)))
    from_two = lc.change(*paths[:2])["change"].to_numpy()
    when = lc.change(paths)["when"].to_numpy()
    assert (from_two[inner(squares["regrown"])] == 2).mean() > 0.8
    assert (when[inner(squares["regrown"])] == 1).all()
    assert (when[inner(squares["early"])] == 2).mean() > 0.8


def test_a_tile_that_is_all_cloud_on_one_date_has_the_same_strength(tmp_path):
    values = stack_values().astype(float)
    dates = [hazy(values, date) for date in range(3)]
    dates[0] += np.random.default_rng(3).normal(0, 6, values.shape) * (dates[0] > 0)
    dates[1][:, :, :300] = 0
    paths = [write_like(tmp_path / f"{2000 + n}.tif", date) for n, date in enumerate(dates)]
    lc.change(paths, output=tmp_path / "whole.tif")
    lc.change(paths, output=tmp_path / "tiled.tif", config={"map.tile_size": 100})
    whole = read(tmp_path / "whole-strength.tif")
    # Under the cloud the first and the last date are compared, and their median departure is 0.
    assert (whole[:, :300][runs.valid_pixels()[:, :300]] == 0).mean() == pytest.approx(0.5, abs=0.1)
    np.testing.assert_array_equal(read(tmp_path / "tiled-strength.tif"), whole)


def test_arrays_and_tiles_give_the_same_maps_and_a_blank_date_is_bridged(scenes, tmp_path):
    blank = write_like(tmp_path / "2003.tif", np.zeros_like(stack_values()))
    dates = [scenes[0], blank, *scenes[1:3]]
    result = lc.change(dates, output=tmp_path / "change.tif")
    arrays = lc.change(dates, workers=2, config={"map.tile_size": 100})
    assert "Almost no pixel is clear on '2003'" in " ".join(result.warnings)
    assert np.array_equal(arrays["when"], read(result.written["when"]).clip(0))
    assert set(np.unique(arrays["when"])) == {0, 1, 3, 4}
    assert lc.areas(arrays["change"]).table["hectares"][1] == pytest.approx(result.changed_hectares)

    lc.change(*scenes[:2], tmp_path / "change.tif", overwrite=True)
    assert not list(tmp_path.glob("change-when*"))


def test_a_road_that_the_first_map_misses_is_not_new(tmp_path):
    forest = ndimage.minimum_filter(read(runs.REFERENCE) == FOREST, 5) & runs.valid_pixels()
    road = forest & (np.arange(489) % 60 == 0)
    paths = []
    for date, brightness in enumerate([1.0, 1.3]):  # It is resurfaced, so its spectrum departs.
        values = stack_values().astype(float)
        values[:, road] = brightness * town_spectrum()[:, None]
        paths.append(write_like(tmp_path / f"{date}.tif", hazy(values, date)))
    arrays = lc.change(*paths, labels=POLYGONS, config=QUICK | {"map.keep_detail": False})
    missed = road & (arrays["classes"][0].to_numpy() != DEVELOPED)
    assert missed.sum() > 50 and (arrays["strength"].to_numpy()[missed] > 100).mean() > 0.5
    assert (arrays["change"].to_numpy()[missed] > 1).mean() < 0.1


def test_a_series_of_class_maps_is_bridged_and_its_order_is_checked(cli, tmp_path):
    by_date = {"2000": [1, 1, 1, 0, 1], "2010": [2, 0, 2, 1, 0], "2005": [2, 2, 1, 1, 0]}
    paths = [
        write_like(tmp_path / f"map_{year}.tif", np.uint8([[codes]]), names=["class"])
        for year, codes in by_date.items()
    ]
    result = cli.json("change", *paths, "-o", tmp_path / "change.tif")
    assert read(result["files"]["when"]).tolist() == [[2, 3, 2, 1, -1]]
    assert read(result["files"]["uncertain"]).tolist() == [[2, 3, 2, 1, -1]]
    # With two classes, 2 is "1 to 2", 3 is "2 to 1", and 4 has changed back.
    assert read(result["files"]["map"]).tolist() == [[2, 2, 4, 1, -1]]
    assert "map_2010.tif (2010) is later than map_2005.tif" in " ".join(result["warnings"])


def dates_of_labels(field=None, **columns):
    points = runs.points_at([100, 110], [100, 110], label=["forest", "water"], **columns)
    dates = name_dates(["a", "b", "c"], ["1986-02-03", "2001-05-20", "2001-11-04"])
    labels = DatedLabels.of(read_labels(points), dates, field, open_map(runs.REFERENCE).info.grid)
    return [positions.tolist() for positions in labels.places], labels.warnings


@pytest.mark.parametrize(
    "columns",
    [
        {"date": ["1986-02-03", "2001-11-04"]},
        {"Date": ["03/02/1986", "4 Nov 2001"]},
        {"DATE": pd.to_datetime(["1986-02-03 10:15", "2001-11-04 09:00"])},
        {"date": [19860203, 20011104]},
        {"date": ["2/3/86", "4-Nov-01"]},
        {"date": ["Feb 1986", "2001-11"]},
        # A spreadsheet counts 1986-01-01 as day 31,413, and 2001-01-01 as day 36,892.
        {"date": [31413 + 33, 36892 + 307.5]},
        {"year": [1986.0, None], "date": [None, "c"]},
        {"field": "step", "step": [1, 3]},
    ],
)
def test_a_labels_date_may_be_spelled_in_many_ways(columns):
    assert dates_of_labels(**columns) == ([[0], [], [1]], [])


def test_the_days_of_a_survey_leave_all_labels_on_the_first_date():
    assert dates_of_labels(date=["2020-01-01", "2020-01-02"]) == ([[0, 1], [], []], [])
    places, warnings = dates_of_labels(date=["1986-02-03", "1986-02-04"])
    assert places == [[0, 1], [], []] and "'1986-02-04' does not name exactly one" in warnings[0]


def test_a_year_with_two_scenes_dates_no_label():
    places, warnings = dates_of_labels(year=[1986, 2001])
    assert places == [[0, 1], [], []] and "'2001' does not name exactly one" in warnings[0]
    with pytest.raises(lc.LandcoverError, match="'2001' does not name exactly one"):
        dates_of_labels("year", year=[1986, 2001])
    with pytest.raises(lc.LandcoverError, match="no field 'epoch'"):
        dates_of_labels("epoch")


@given(st.integers(0, 2**32 - 1))
def test_corrections_agree_with_every_label_and_add_no_needless_change(seed):
    random = np.random.default_rng(seed)
    classes = random.integers(3, size=(5, 40))
    labelled = np.where(random.random((5, 40)) < 0.3, random.integers(3, size=(5, 40)), -1)
    result, _ = corrected(classes, labelled, random.random((4, 40)))
    assert np.array_equal(result[labelled >= 0], labelled[labelled >= 0])
    for pixel in range(40):
        dates = np.flatnonzero(labelled[:, pixel] >= 0)
        if not len(dates):
            assert np.array_equal(result[:, pixel], classes[:, pixel])
        for first, second in pairwise(dates):
            if labelled[first, pixel] == labelled[second, pixel]:
                assert len(set(result[first : second + 1, pixel])) == 1


def test_the_lake_of_menindee_fills_with_no_stripes(data):
    scenes = sorted((data / "sites" / "menindee").glob("*.tif"))
    when = lc.change(scenes)["when"].to_numpy()
    # These are the lake that fills (north of its island), the lake that stays, and dry land.
    assert (when[380:490, 340:440] == 3).mean() > 0.95
    assert (when[200:300, 930:1080] == 1).mean() > 0.95
    assert (when[560:700, 850:1000] == 1).mean() > 0.85
    # Here the stripes run into holes of cloud, which must leave no streaks of no-data.
    assert (when[550:650, 460:530] == 3).mean() > 0.95


@pytest.mark.parametrize("axis", ["time", "date", "t"])
def test_an_arrays_dates_may_lie_along_an_axis_of_any_name(axis, tmp_path):
    scene = lc.open_scene(STACK)[:, 100:200, 100:200].load()
    days = ["2020-05-01", "2021-05-01"]
    cube = xr.concat([scene, scene], pd.DatetimeIndex(days, name=axis))
    result = lc.change(cube, output=tmp_path / "change.tif")
    assert [date.date for date in result.dates] == days
