"""Areas, samples and assessments by district, and what `refine` carries over."""

import csv
import shutil

import geopandas
import numpy as np
import pytest
import rasterio
import runs
import shapely
from affine import Affine
from browser import open_page
from rasterio.crs import CRS
from scipy.stats import beta

import landcover as lc
from landcover.core.grid import Grid, Window
from landcover.core.legend import LandClass, Legend
from landcover.io.maps.class_map import MapInfo
from landcover.io.maps.reading import open_map
from landcover.io.maps.writing import writing_map
from landcover.io.zones import ZoneSource, read_zones

GRID = Grid(
    40, 60, Affine(100, 0, 500_000, 0, -100, 4_000_000), CRS.from_epsg(32617)
)  # a hectare a pixel
LEGEND = Legend(
    (
        LandClass(1, "forest", "#006400"),
        LandClass(2, "grass", "#a6d96a"),
        LandClass(5, "wet, open", "#0000ff"),
    )
)
CODES = np.repeat(np.array([1, 2, 5, 0], np.uint8), [20, 10, 8, 2])[:, None].repeat(60, axis=1)
NAMES = ["007", "=1+1", "<b>x</b> & [red]"]


def zones_of(names, columns, **fields):
    boxes = [
        shapely.box(*GRID.transform * (left, 40), *GRID.transform * (right, 0))
        for left, right in columns
    ]
    return geopandas.GeoDataFrame(fields | {"district": names}, geometry=boxes, crs=GRID.crs)


@pytest.fixture
def land(tmp_path):
    with writing_map(tmp_path / "map.tif", MapInfo(GRID, LEGEND)) as write:
        write(GRID.window, CODES)
    return tmp_path / "map.tif"


@pytest.fixture
def districts(tmp_path):
    """The second lies 5 columns over the first, and 10 columns are in no zone."""
    zones = zones_of(NAMES, [(0, 30), (25, 45), (45, 50)], size=[1.5, 2.5, 3.5], id=[1, 2, 3])
    return runs.write_places(tmp_path / "zones.gpkg", zones.to_crs(4326))


def labelled(points, codes=CODES):
    cols, rows = ~GRID.transform * (points.geometry.x.to_numpy(), points.geometry.y.to_numpy())
    names = {code: name for code, name, _ in LEGEND.classes}
    return points.assign(
        **{"class": [names[code] for code in codes[rows.astype(int), cols.astype(int)]]}
    )


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_zones_add_up_and_overlaps_go_to_the_smaller(cli, land, districts, tmp_path):
    found = cli.json("areas", land, "--zones", districts, "-o", tmp_path / "areas.csv")
    assert [row["hectares"] for row in found["areas"]] == [1200, 600, 480, 120]
    widths = dict(zip([*NAMES, "(no zone)"], [25, 20, 5, 10], strict=True))
    assert {
        zone["zone"]: [row["hectares"] for row in zone["areas"]] for zone in found["zones"]
    } == {name: [20 * width, 10 * width, 8 * width, 2 * width] for name, width in widths.items()}
    assert "200.00 ha" in found["warnings"][0]
    assert "'=1+1' takes from '007'" in found["warnings"][0]
    rows = rows_of(tmp_path / "areas.csv")
    assert [row["zone"] for row in rows[::4]] == ["007", "'=1+1", NAMES[2], "(no zone)"]
    assert sum(float(row["hectares"]) for row in rows) == 2400
    assert NAMES[2] in cli.run("areas", land, "--zones", districts).stdout


def test_features_of_one_name_are_one_zone_within_a_study_area(land):
    zones = zones_of([7.0, 7.0, None, 9.0], [(0, 10), (5, 20), (20, 70), (80, 90)])
    result = lc.areas(land, zones=zones, area=zones_of(["a"], [(2, 30)]))
    assert result.table.groupby("zone")["hectares"].sum().to_dict() == {
        "7": 720,
        "(no name)": 400,
        "9": 0,
    }
    assert result.warnings == ["No pixel of the map lies in 1 zone: '9'."]


def test_mistakes_with_zones_name_their_remedy(cli, land, districts, tmp_path):
    assert "only 'size', 'id', 'district'" in cli.error(
        "areas", land, "--zones", districts, "--zone-field", "nam"
    )
    assert "Give --zones too" in cli.error("areas", land, "--zone-field", "name")
    far = runs.write_places(tmp_path / "far.gpkg", zones_of(["a"], [(100, 110)]))
    assert "same place" in cli.error("areas", land, "--zones", far)
    assert "no polygons" in cli.error("areas", land, "--zones", runs.POINTS)
    assert "Give -n 24 or more" in cli.error(
        "sample", land, "-n", 20, "--zones", districts, "-o", tmp_path / "p.gpkg"
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_pixel_belongs_to_the_smallest_zone_that_holds_its_centre(seed):
    random = np.random.default_rng(seed)
    tangles = [
        shapely.Polygon(np.transpose(GRID.transform * random.uniform(-9, 69, (2, 9))))
        for _ in range(5)
    ]
    shapes = shapely.buffer(shapely.make_valid(tangles), 0)
    zones = read_zones(ZoneSource(geopandas.GeoDataFrame(geometry=shapes, crs=GRID.crs)), GRID)
    centres = GRID.transform * (np.indices(CODES.shape)[::-1] + 0.5)
    expected = np.full(CODES.shape, 5)
    for index in np.argsort(-shapely.area(shapes)):
        expected[shapely.contains_xy(shapes[index], *centres)] = index
    for window in GRID.window, Window(7, 13, 31, 40):
        burnt = zones.burn(window)
        assert np.array_equal(burnt.present[burnt.local], expected[window.within(GRID.window)])


def test_borders_through_pixel_centres_neither_overlap_nor_leave_gaps(land):
    edges = [(0, 10.5), (10.5, 60)], [(0, 20.5), (20.5, 40)]
    boxes = [
        shapely.box(*GRID.transform * (a, d), *GRID.transform * (b, c))
        for a, b in edges[0]
        for c, d in edges[1]
    ]
    result = lc.areas(
        land, zones=geopandas.GeoDataFrame({"name": list("abcd")}, geometry=boxes, crs=GRID.crs)
    )
    assert (list(result.zones), result.warnings) == (list("abcd"), [])


def test_a_sample_by_zone_gives_each_olofssons_areas_which_add_up(cli, land, districts, tmp_path):
    truth = np.where((CODES == 1) & (np.random.default_rng(0).random(CODES.shape) < 0.3), 2, CODES)
    points = labelled(lc.sample(land, 240, zones=districts), truth)
    assert points.groupby(["zone", "design_stratum"]).size().min() >= 10
    file, page, table = (
        runs.write_places(tmp_path / "p.gpkg", points),
        tmp_path / "a.html",
        tmp_path / "a.csv",
    )
    found = cli.json(
        "assess", land, "--reference", file, "--zones", districts, "-o", page, "-o", table
    )
    by_zone = {zone["zone"]: zone["area_weighted"]["classes"] for zone in found["zones"]}
    for index, whole in enumerate(found["area_weighted"]["classes"]):
        assert sum(classes[index]["hectares"] for classes in by_zone.values()) == pytest.approx(
            whole["hectares"]
        )
    # Zone 007 has 500 ha mapped as forest, and no forest elsewhere.
    is_forest = (
        points[(points["zone"] == "007") & (points["design_hectares"] == 500)]["class"] == "forest"
    )
    hits, forest = is_forest.sum(), by_zone["007"][0]
    assert forest["hectares"] == pytest.approx(500 * is_forest.mean())
    assert forest["hectares_low_95"] == pytest.approx(
        500 * beta.ppf(0.025, hits, len(is_forest) - hits + 1)
    )
    row = rows_of(table)[0]
    assert (row["zone"], row["map_class"], float(row["area_weighted_hectares"])) == (
        "007",
        "forest",
        forest["hectares"],
    )
    shown = open_page(page)
    assert {f"{name}, all mapped" for name in NAMES} <= set(shown.texts)
    assert "b" not in shown.tags


@pytest.mark.parametrize("design", [None, "stratified"])
def test_a_zone_with_one_point_or_none_claims_nothing(land, design):
    zones = zones_of(["none", "one", "many"], [(0, 5), (5, 10), (10, 60)])
    points = labelled(lc.sample(land, 300))
    columns = (points.geometry.x - 500_000) / 100
    lone = points.index[columns.between(5, 10) & (points["class"] == "forest")][0]
    points = points[(columns > 10) | (points.index == lone)]
    result = lc.assess(
        land, points[["class", "geometry"]] if design else points, design=design, zones=zones
    )
    none, one, _ = (zone["area_weighted"] for zone in result.to_json()["zones"])
    assert none is None
    forest = one["classes"][
        0
    ]  # 100 of the zone's 190 ha; one hit in one draw has the lower limit 2.5%
    assert [forest[f"hectares{part}"] for part in ("_low_95", "", "_high_95")] == pytest.approx(
        [2.5, 100, 190]
    )
    assert forest["hectares_margin_95"] == pytest.approx(97.5)
    assert "no estimate, in 1 zone: 'none'" in " ".join(result.warnings)


def test_an_earlier_sample_assesses_a_map_refined_twice(cli, land, tmp_path):
    points = runs.write_places(tmp_path / "p.gpkg", labelled(lc.sample(land, 90)))
    once, twice = tmp_path / "once.tif", tmp_path / "twice.tif"
    cli.json(
        "refine",
        land,
        "--merge",
        "open=wet, open,Grass",
        "--set",
        "legend.open.colour=#123456",
        "-o",
        once,
    )
    assert open_map(once).info.legend.classes == (
        LEGEND.classes[0],
        LandClass(5, "open", "#123456"),
    )
    found = cli.json(
        "refine",
        once,
        "--set",
        "legend.forest.name=wood",
        "--set",
        "legend.forest.code=300",
        "-o",
        twice,
    )
    assert [(row["name"], row["hectares"]) for row in found["areas"]] == [
        ("open", 1080),
        ("wood", 1200),
        ("unmapped", 120),
    ]
    scored = cli.json("assess", twice, "--reference", points)
    assert (scored["overall_accuracy"], scored["warnings"]) == (1, [])
    assert [row["hectares"] for row in scored["area_weighted"]["classes"]] == pytest.approx(
        [1080, 1200]
    )


def test_trained_places_carry_over_and_so_does_word_of_their_loss(cli, polygon_run, tmp_path):
    refined = tmp_path / "refined.tif"
    cli.json("refine", polygon_run.path, "--min-area", 2, "-o", refined)
    counts = [
        cli.json("sample", path, "-n", 50, "-o", tmp_path / "p.gpkg", "--overwrite")[
            "trained_pixels"
        ]
        for path in (polygon_run.path, refined)
    ]
    assert counts[0] == counts[1] > 0
    lc.refine(shutil.copy(polygon_run.path, tmp_path / "alone.tif"), refined, overwrite=True)
    assert "any score that counts them" in lc.sample(refined, 50).attrs["warnings"][0]
    change = lc.change(polygon_run.path, refined, tmp_path / "change.tif")
    assert "any score that counts them" in " ".join(change.warnings)
    assert "any score that counts them" in lc.sample(change.written["map"], 50).attrs["warnings"][0]


def test_another_programs_map_is_named_merged_and_sieved_sparing_roads(tmp_path):
    codes = np.full(CODES.shape, 10, np.uint8)
    codes[:, 30:], codes[0], codes[9, 9], codes[20:23, 20] = 20, 0, 20, 30
    with rasterio.open(
        tmp_path / "theirs.tif", "w", "GTiff", count=1, dtype="uint8", **GRID.profile
    ) as dataset:
        dataset.write(codes, 1)
    refined = lc.refine(
        tmp_path / "theirs.tif", min_area=5, spare="road", config={"legend.30.name": "road"}
    )
    codes[9, 9] = 10
    assert np.array_equal(refined, codes)
    assert np.unique(lc.refine(refined, merge={"land": [10, 20]}, min_area=5)).tolist() == [0, 10]


def test_mistakes_in_refining_name_their_remedy(cli, land, tmp_path):
    for words, said in {
        ("--merge", "a=forest,tree"): "no class 'tree'",
        ("--merge", "forest,grass"): "green=forest,grass",
        ("--merge", "a=1,2", "--merge", "b=2,5"): "both 'a' and 'b'",
        ("--min-area", "nan"): "in hectares",
        ("--spare", "forest"): "Give --min-area too",
    }.items():
        assert said in cli.error("refine", land, *words, "-o", tmp_path / "out.tif")
    assert "is an input" in cli.error("refine", land, "-o", land, "--overwrite")


def test_the_zones_of_an_unlabelled_sample_are_not_taken_for_classes(land):
    points = lc.sample(land, 60, zones=zones_of(["1", "2"], [(0, 30), (30, 60)]))
    with pytest.raises(lc.LandcoverError, match="Fill it in"):
        lc.assess(land, points)


def test_a_long_list_of_zones_names_an_output_that_the_command_has(cli, land, tmp_path):
    strips = zones_of(list("abcdefghij"), [(left, left + 6) for left in range(0, 60, 6)])
    zones = runs.write_places(tmp_path / "zones.gpkg", strips)
    said = cli.run("sample", land, "-n", 90, "--zones", zones, "-o", tmp_path / "p.gpkg").output
    # A zone has three rows, and 24 rows are shown.
    assert "These are 8 of 10 zones. The file of points holds all." in said
