"""`search`, against servers that fail, filter, sign and repeat themselves."""

import copy
import json
import logging
import socket

import geopandas as gpd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from loopback import Fault, serving
from shapely import box
from stac_apis import save_area, small_item, stored_items, write_api

import landcover as lc
from landcover.io.search import client
from landcover.io.search.place import Place
from landcover.io.study_area import AreaInMemory

pytestmark = pytest.mark.lowest

TILE = box(10, 0, 11, 1)
AREA = box(10.2, 0.2, 10.8, 0.8)
PAGES = [[small_item("a", TILE)], [small_item("b", TILE)]]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served")) as server:
        yield server


@pytest.fixture
def server(running):
    running.behave()
    return running


def search(api, area=AREA, **keywords):
    area = gpd.GeoSeries([area], crs=4326)
    return lc.search(area, 2012, 2024, collection="made", api=api, **keywords)


def ids(result):
    return [item.id for item in result.items]


@pytest.mark.parametrize("answer", [429, 504, "drop", "cut"])
@pytest.mark.parametrize("matching", ["api", "page1"])
def test_a_passing_failure_is_tried_again(server, answer, matching):
    server.behave(Fault(answer, matching, times=2))
    assert ids(search(write_api(server, *PAGES))) == ["a", "b"]


@pytest.mark.parametrize(
    ("answer", "said"),
    [(503, "HTTP 503"), (403, "refused"), ("cut", "broke off"), ("page", "as a STAC API does")],
)
def test_a_lasting_failure_writes_nothing_and_shows_no_key(server, tmp_path, caplog, answer, said):
    caplog.set_level(logging.DEBUG)
    server.behave(Fault(answer, "page1"))
    with pytest.raises(lc.LandcoverError, match=said) as refusal:
        search(write_api(server, *PAGES) + "?code=SECRET", output=tmp_path / "items.json")
    assert "SECRET" not in str(refusal.value) + caplog.text
    assert not list(tmp_path.iterdir())


def test_a_silent_server_is_given_up(server, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_CONNECTTIMEOUT", "0.05")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        api = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(lc.LandcoverError, match="connection failed"):
            search(api)


@pytest.mark.parametrize("extensions", [(), ("query",)])
def test_cloud_is_sent_only_to_a_server_that_can_filter(server, extensions):
    items = [small_item(f"{cloud}", TILE, **{"eo:cloud_cover": cloud}) for cloud in (20, 20.005)]
    assert ids(search(write_api(server, items, extensions=extensions), max_cloud=20)) == ["20"]
    [sent] = server.posted
    assert sent["datetime"] == "2012-01-01T00:00:00Z/2024-12-31T23:59:59.999Z"
    assert sent.get("query") == ({"eo:cloud_cover": {"lt": 20.01}} if extensions else None)


def test_a_server_that_filters_is_asked_again_to_explain_an_empty_search(server):
    api = write_api(
        server, [small_item("a", TILE, **{"eo:cloud_cover": 55.5})], extensions=["query"]
    )
    with pytest.raises(lc.LandcoverError, match="to 56 or more"):
        search(api, max_cloud=20)
    assert ["query" in sent for sent in server.posted] == [True, False]


def test_a_server_that_takes_only_get(server):
    assert ids(search(write_api(server, *PAGES, method="GET"))) == ["a", "b"]
    assert not server.posted
    assert "intersects=" in server.requests[1].query


def test_a_stated_total_past_the_limit_is_refused_at_the_first_page(server):
    with pytest.raises(lc.LandcoverError, match="limit of 5,000 scenes"):
        search(write_api(server, *PAGES, numberMatched=5001))
    assert len(server.posted) == 1


@pytest.mark.parametrize("extensions", [(), ("fields",)])
def test_with_no_total_the_items_are_counted(server, monkeypatch, extensions):
    monkeypatch.setattr(client, "MAX_ITEMS", 4)
    monkeypatch.setattr(client, "_FIRST_ITEMS", 1)
    pages = [[small_item(name, TILE)] for name in "abcde"]
    assert len(search(write_api(server, *pages[:4], extensions=extensions)).items) == 4
    server.behave()
    with pytest.raises(lc.LandcoverError, match="limit of 4 scenes"):
        search(write_api(server, *pages, extensions=extensions))
    whole_pages = [sent for sent in server.posted if "fields" not in sent]
    assert len(whole_pages) == (2 if extensions else 5)


def test_pages_that_overlap_or_never_end(server):
    [a], [b] = PAGES
    assert ids(search(write_api(server, [a], [a, b], [b]))) == ["a", "b"]
    with pytest.raises(lc.LandcoverError, match="same page again"):
        search(write_api(server, [a], links=[{"rel": "next", "href": "page0"}]))


@pytest.mark.parametrize(
    ("landing_page", "said"),
    [
        ("[1]", "does not answer as a STAC API"),
        ('{"message": "SECRET"}', "does not answer as a STAC API"),
        (
            '{"type":"Catalog", "stac_version":"1.0.0", "id":"a", "description":"", "links":[]}',
            "cannot be searched",
        ),
    ],
)
def test_an_address_that_is_no_api(server, landing_page, said):
    (server.folder / "other").write_text(landing_page)
    with pytest.raises(lc.LandcoverError, match=said):
        search(f"{server.url}/other")


def test_a_malformed_item_is_named_and_passed_over(server):
    broken = small_item("broken", TILE, time=None)
    result = search(write_api(server, [broken, *PAGES[0]]))
    assert ids(result) == ["a"]
    assert result.warnings == ["Passed over 1 malformed item, beginning with 'broken'."]
    with pytest.raises(lc.LandcoverError, match=r"Every item .* is malformed"):
        search(write_api(server, [broken]))


def test_addresses_are_absolute_and_hold_no_token(server, cli, tmp_path):
    item = small_item("a", TILE)
    item["links"] = [{"rel": "self", "href": "items/a?code=SECRET"}]
    item["assets"] = {
        "red": {
            "href": "a/red.tif",
            "alternate": {"s3": {"href": "s3://b/r?X-Amz-Signature=SECRET"}},
        },
        "nir": {"href": f"http://me:SECRET@{server.url[7:]}/nir.tif?se=2030&sig=SECRET"},
        "blue": {"href": f"{server.url}/download?file=7"},
        "green": {"href": (tmp_path / "mine.tif").as_uri()},
    }
    api = write_api(server, [item], PAGES[1]).replace("//", "//me:SECRET@") + "?code=SECRET"
    output = tmp_path / "items.json"
    conditions = ("--area", save_area(tmp_path, AREA), "--from", 2012, "--to", 2012)
    run = cli.run("search", "--api", api, "--collection", "made", *conditions, "-o", output)
    assert "Tokens are never stored" in run.stderr
    assert "SECRET" not in run.output + output.read_text()
    assert all(sent.login and sent.query == "code=SECRET" for sent in server.requests)
    assets = json.loads(output.read_text())["features"][0]["assets"]
    assert assets["red"]["href"] == f"{server.url}/items/a/red.tif"
    assert assets["nir"]["href"] == f"{server.url}/nir.tif"
    assert assets["blue"]["href"] == f"{server.url}/download?file=7"
    assert assets["green"]["href"].startswith(server.url)


def test_the_key_goes_to_no_other_server(server, tmp_path):
    with serving(tmp_path) as other:
        write_api(other, PAGES[1])
        api = write_api(server, PAGES[0], links=[{"rel": "next", "href": f"{other.url}/page0"}])
        assert ids(search(api.replace("//", "//me:SECRET@") + "?key=SECRET")) == ["a", "b"]
        assert [(sent.query, sent.login) for sent in other.requests] == [("", None)]


def test_a_token_of_planetary_computer_is_dropped_without_a_warning(server, data):
    item = stored_items(data, "pc_landsat-c2-l2.json")[0]
    unsigned = item["assets"]["red"]["href"]
    item["assets"]["red"]["href"] += "?st=2024&sig=SECRET"
    result = search(write_api(server, [item]), box(148.5, -43.3, 148.6, -43.2))
    assert result.items[0].assets["red"].href == unsigned
    assert not result.warnings


@pytest.mark.parametrize(
    ("newer_footprint", "expected"),
    [
        (TILE, ["newer"]),
        (box(10.1, 0.1, 11, 1), ["newer"]),  # it lacks only ground outside the area
        (box(10, 0, 11, 0.5), ["newer", "older"]),  # another datastrip
    ],
)
def test_an_older_processing_is_left_out_unless_it_adds_ground(
    server, data, newer_footprint, expected
):
    [real] = stored_items(data, "earthsearch_sentinel-2-l2a.json")
    older = real | {"id": "older", "geometry": shapely.geometry.mapping(TILE)}
    newer = copy.deepcopy(older)
    newer |= {"id": "newer", "geometry": shapely.geometry.mapping(newer_footprint)}
    newer["properties"]["s2:datatake_id"] = "GS2A_20231008T175231_043324_N05.10"
    newer["properties"]["s2:generation_time"] = "2024-05-01T00:00:00.000000Z"
    neighbour = copy.deepcopy(older) | {"id": "tile beside"}
    neighbour["properties"]["grid:code"] = "MGRS-13TEE"
    assert ids(search(write_api(server, [older, newer, neighbour]))) == [*expected, "tile beside"]


@given(
    st.lists(
        st.tuples(st.floats(-180, 180), st.floats(-85, 85), st.floats(0.001, 4)),
        min_size=1,
        max_size=60,
    )
)
def test_the_outline_that_is_sent_is_small_valid_and_covers_the_area(circles):
    shapes = [shapely.Point(x, y).buffer(radius) for x, y, radius in circles]
    outline = shapely.geometry.shape(Place(AreaInMemory(gpd.GeoSeries(shapes, crs=4326))).outline())
    assert outline.is_valid
    assert outline.geom_type in ("Polygon", "MultiPolygon")
    assert shapely.get_num_coordinates(outline) <= 100
    corners = shapely.get_coordinates(shapes)
    corners[:, 0] = (corners[:, 0] + 180) % 360 - 180
    assert shapely.dwithin(outline, shapely.points(corners), 1e-9).all()
