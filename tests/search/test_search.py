"""`search`, against a real STAC API on loopback that holds real items."""

import copy
import doctest
import inspect
import json
import shutil
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pytest
import runs
import shapely
from loopback import serving
from shapely import box
from stac_apis import rustac_serving, save_area, small_item, stored_items

import landcover as lc
from landcover.errors import ConfigError
from landcover.io.scenes.discovery.stac import read_items
from landcover.io.search import services
from landcover.io.search.services import Service, choose_service

pytestmark = pytest.mark.lowest

EAST_OF_TASMANIA = box(148.9, -43.5, 149.6, -38.5)  # in four rows of one pass of Landsat 9
STYRIA = box(15.5, 46.4, 15.7, 46.6)
FIELD = box(10.2, 0.2, 10.4, 0.4)
CLEAR_DAY = "S2A_33TWM_20230815_0_L2A"


def styrian_items(data, files):
    """Three items of Earth Search, with their bands on the server `files`."""
    for folder in sorted((data / "stac").glob("S2?_33TWM_*")):
        shutil.copytree(folder, files.folder / folder.name)
        [item] = stored_items(data, f"{folder.name}/{folder.name}.json")
        for asset in item["assets"].values():
            asset["href"] = f"{files.url}/{folder.name}/{asset['href']}"
        yield item


def made_items(data):
    for day in np.arange("2012-01-01", "2013-01-01", dtype="datetime64[D]"):
        yield small_item(f"day-{day}", box(10, 0, 11, 1), f"{day}T23:59:59.5Z", "daily")
    yield small_item("west", box(179, -17, 180, -16), collection="fiji")
    yield small_item("east", box(-180, -17, -179, -16), collection="fiji")
    yield small_item("zambia", box(28, -17, 29, -16), collection="fiji")
    yield small_item("own-name", box(10, 0, 11, 1), collection="hls")
    raleigh = copy.deepcopy(stored_items(data, "pc_landsat-c2-l2.json")[1])
    moved = small_item("raleigh", box(-80, 35, -78, 37), collection="landsat-c2-l2")
    raleigh["properties"]["datetime"] = moved["properties"]["datetime"]
    yield raleigh | {key: moved[key] for key in ("id", "geometry", "bbox")}


@pytest.fixture(scope="module")
def api(data, tmp_path_factory):
    """The real items keep their addresses. The proxy of `serving` fails a test that follows one."""
    names = ("pc_landsat-c2-l2.json", "pc_sentinel-2-l2a.json", "usgs_landsat7_sr.json")
    items = [item for name in names for item in stored_items(data, name)]
    with serving(tmp_path_factory.mktemp("files")) as files:
        items += [*styrian_items(data, files), *made_items(data)]
        with rustac_serving(items, tmp_path_factory.mktemp("api")) as address:
            yield address


@pytest.fixture
def words(api, tmp_path):
    def words(area, first, last, *more):
        place = ("--area", save_area(tmp_path, area), "--from", first, "--to", last)
        return ("search", "--api", api, *place, "-o", tmp_path / "items.json", *more)

    return words


def ids(result):
    return [item.id for item in result.items]


def test_landsat_is_the_default_and_tier_2_is_left_out(cli, words, tmp_path):
    figures = cli.json(*words(EAST_OF_TASMANIA, 2024, 2024))
    assert figures["by_month"] == {"2024-04": {"Landsat 9": 2}}
    assert figures["dates"] == ["2024-04-17"]
    assert figures["left_out"] == {"tier_2": 2, "cloud": 0, "reprocessed": 0}
    assert "of the area lies in none of these scenes" in figures["warnings"][0]
    items = read_items(tmp_path / "items.json")
    assert [item.name[10:16] for item in items] == ["089089", "089090"]
    red = dict(items[0].assets)["red"].address
    assert red.signed_for == "landsat-c2-l2"
    assert "?" not in red.href


def test_the_summary_has_months_sensors_and_next_steps(cli, words):
    shown = cli.run(*words(STYRIA, "Aug 2023", "2023-08", "--collection", "Sentinel-2")).stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert "Found 3 scenes on 3 days." in lines
    assert "Month Sentinel 2A Sentinel 2B" in lines
    assert "2023-08 1 2" in lines
    assert any(line.startswith("landcover composite ") and "--area" in line for line in lines)


def test_a_server_that_cannot_filter_gives_items_that_open(cli, words, tmp_path, data):
    conditions = ("--collection", "sentinel2", "--max-cloud", 1)  # they have 71, 1.1 and 0.2%
    assert cli.json(*words(STYRIA, 2023, 2023, *conditions))["left_out"]["cloud"] == 2
    searched = lc.open_scene(tmp_path / "items.json")
    stored = lc.open_scene(data / "stac" / CLEAR_DAY / f"{CLEAR_DAY}.json")
    np.testing.assert_array_equal(searched, stored)


def test_every_page_is_fetched_and_both_days_are_whole(api):
    area = gpd.GeoSeries([FIELD], crs=4326)
    result = lc.search(area, "2012-01-31", "2012-11", collection="daily", api=api)
    assert len(set(ids(result))) == 1 + 29 + 31 + 30 + 31 + 30 + 31 + 31 + 30 + 31 + 30
    assert result.dates[0] == "2012-01-31"
    assert result.dates[-1] == "2012-11-30"


@pytest.mark.parametrize(
    "area",
    [
        gpd.GeoSeries([box(179.5, -16.8, 180.5, -16.2)], crs=4326),
        gpd.GeoSeries([box(179.5, -16.8, -179.5, -16.2)], crs=4326),
        gpd.GeoSeries([box(179.5, -16.8, 180, -16.2), box(-180, -16.8, -179.5, -16.2)], crs=4326),
        gpd.GeoSeries([box(770_000, 8_140_000, 870_000, 8_200_000)], crs=32760),
    ],
    ids=["past 180", "jumping", "cut", "projected"],
)
def test_an_area_across_the_antimeridian(api, area):
    result = lc.search(area, 2012, 2012, collection="fiji", api=api)
    assert ids(result) == ["east", "west"]
    assert not result.warnings


def test_a_scene_inside_the_bounds_but_outside_the_polygons_is_not_found(api):
    ring = (
        shapely.Point(10.5, 0.5).buffer(2, quad_segs=50_000).difference(box(9.9, -0.1, 11.1, 1.1))
    )
    with pytest.raises(lc.LandcoverError, match="no scene of the area at any time"):
        lc.search(
            gpd.GeoSeries([ring], crs=4326), "2012-06", "2012-06", collection="daily", api=api
        )


def test_any_id_with_an_api(api):
    area = gpd.GeoSeries([box(-122, 38.8, -121.8, 39), FIELD], crs=4326)
    result = lc.search(area, "2012-12-31", 2021, collection="landsat-c2l2-sr, daily", api=api)
    assert result.by_month["2021-03"] == {"Landsat 7": 1}
    assert result.by_month["2013-01"] == {}
    assert ids(lc.search(area, 2012, 2012, collection="hls", api=api)) == ["own-name"]


@pytest.mark.parametrize(
    ("area", "year", "more", "said"),
    [
        (EAST_OF_TASMANIA, 2024, ("--max-cloud", 30), "30% cloud. Raise --max-cloud to 43 or"),
        (box(149.9, -39, 150, -38.9), 2024, (), "only scenes of Tier 2"),
        (EAST_OF_TASMANIA, 2023, (), "other days, such as 2024-04-17. Change --from and --to"),
        (STYRIA, 2024, (), "at any time. The area spans longitude 15.50 to 15.70"),
        (STYRIA, 2023, ("--collection", "modis"), "has no collection modis"),
    ],
)
def test_an_empty_search_names_its_condition(cli, words, tmp_path, area, year, more, said):
    assert said in cli.error(*words(area, year, year, *more))
    assert not (tmp_path / "items.json").exists()


@pytest.mark.parametrize(
    ("area", "first", "more", "said"),
    [
        (STYRIA, "01/02/2023", (), "may be 2023-01-02 or 2023-02-01"),
        (STYRIA, 2023, ("--max-cloud", 101), "--max-cloud is a number from 0 to 100"),
        (STYRIA, 2023, ("--max-cloud", "nan"), "--max-cloud is a number from 0 to 100"),
        (STYRIA.centroid, 2023, (), "no polygons"),
        (box(-42, 148, -41, 149), 2023, (), "longitude as x"),
        (box(500_000, 5e6, 510_000, 6e6), 2023, (), "Save the polygons with their CRS"),
    ],
)
def test_bad_input_is_refused(cli, words, area, first, more, said):
    assert said in cli.error(*words(area, first, 2023, *more))


def test_no_file_is_replaced_unasked(cli, words, api, tmp_path):
    (tmp_path / "items.json").write_text("mine")
    assert "already exists" in cli.error(*words(EAST_OF_TASMANIA, 2024, 2024))
    area = tmp_path / "area.geojson"
    area.write_text(json.dumps(shapely.geometry.mapping(EAST_OF_TASMANIA)))
    with pytest.raises(lc.LandcoverError, match="is an input"):
        lc.search(area, 2024, 2024, area, api=api, overwrite=True)


def test_the_example_runs_with_another_table_of_services(api, monkeypatch, tmp_path):
    monkeypatch.setattr(services, "SERVICES", {"landsat": Service(api, ("landsat-c2-l2",))})
    shutil.copytree(runs.SITE, tmp_path / "sample_scenes" / "raleigh")
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(lc.search).replace("# doctest: +SKIP", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, "search", None, 0)
    assert doctest.DocTestRunner().run(examples) == (0, 4)


def test_the_table_of_services():
    planetary_computer = "https://planetarycomputer.microsoft.com/api/stac/v1"
    assert choose_service("Landsat", None) == (planetary_computer, ("landsat-c2-l2",))
    assert choose_service("sentinel2", None) == (planetary_computer, ("sentinel-2-l2a",))
    assert choose_service("hls", None) == (planetary_computer, ("hls2-l30", "hls2-s30"))
    with pytest.raises(ConfigError, match="Choose among landsat, sentinel2, hls"):
        choose_service("modis", None)
    with pytest.raises(ConfigError, match="must begin with https"):
        choose_service("landsat", "catalog.json")


def test_other_commands_do_not_import_pystac_client():
    program = (
        "import sys, landcover as lc, landcover.cli; lc.search; lc.info(sys.argv[1]); "
        "assert 'pystac_client' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, runs.STACK], check=True)
