"""Zones, study areas and masks as people bring them, and the one rasteriser behind them."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS

import landcover as lc
from landcover.core.grid import Grid, Window
from landcover.errors import InputError, OutputError
from landcover.io.labels.reading import read_labels
from landcover.io.outputs import check_outputs
from landcover.io.study_area import AreaInMemory, polygon_mask, read_area
from landcover.io.zone_layer import write_zone_layer
from landcover.io.zones import ZoneSource, read_zones

GRID = Grid(20, 60, Affine(30, 0, 500_000, 0, -30, 4_000_000), CRS.from_epsg(32617))


def box(left, top, right, bottom):
    return shapely.box(*GRID.transform * (left, bottom), *GRID.transform * (right, top))


def strips(**fields):
    """Features side by side, each of 5 columns and so of 100 pixels."""
    table = pd.DataFrame(fields)
    shapes = [box(5 * number, 0, 5 * number + 5, 20) for number in range(len(table))]
    return gpd.GeoDataFrame(table, geometry=shapes, crs=GRID.crs)


def zone_pixels(features, field=None):
    zones = read_zones(ZoneSource(features, field), GRID)
    tile = zones.burn(GRID.window)
    counts = np.bincount(tile.present[tile.local].ravel(), minlength=len(zones.names))
    return dict(zip(zones.names[:-1], counts.tolist(), strict=False))


def area_image(area):
    crop, mask = read_area(area, GRID)
    image = np.zeros(GRID.window.shape, bool)
    image[crop.within(GRID.window)] = mask(GRID[crop].window)
    return image


def test_labels_zones_areas_and_masks_agree_on_edges_through_pixel_centres():
    shape = gpd.GeoDataFrame({"class": ["a"]}, geometry=[box(2.5, 3.5, 6.5, 8.5)], crs=GRID.crs)
    expected = np.zeros(GRID.window.shape, bool)
    expected[3:8, 2:6] = True  # The left and top edges are inside, the other two outside.
    area = AreaInMemory(shape.geometry)
    assert np.array_equal(area_image(area), expected)
    assert np.array_equal(polygon_mask(area, GRID)(GRID.window), expected)
    zones = read_zones(ZoneSource(shape), GRID)
    assert np.array_equal(zones.burn(GRID.window).local == 0, expected)
    labelled = read_labels(shape, min_classes=1).on(GRID).pixels(GRID.window)
    assert np.array_equal([labelled.rows, labelled.cols], np.nonzero(expected))


@given(st.integers(0, 10_000))
def test_a_mask_holds_the_centres_inside_any_polygon_also_past_the_grid(seed):
    random = np.random.default_rng(seed)
    corners = np.round(random.uniform(-15, 40, (4, 2, 7)) * 2**16) / 2**16
    tangles = [shapely.Polygon(np.transpose(GRID.transform * xy)) for xy in corners]
    shapes = [*shapely.make_valid(tangles), box(1, 1, 2, 2)]
    mask = polygon_mask(AreaInMemory(gpd.GeoSeries(shapes, crs=GRID.crs)), GRID)
    for window in GRID.window.pad(9), Window(-3, 7, 11, 19):
        rows, cols = np.mgrid[window.top : window.bottom, window.left : window.right]
        centres = GRID.transform * (cols + 0.5, rows + 0.5)
        expected = np.any([shapely.contains_xy(shape, *centres) for shape in shapes], axis=0)
        assert np.array_equal(mask(window), expected)


DISTRICTS = ["San Pedro", "Laguna", "Mirador", "San Pedro"]
PROVINCES = ["Norte", "Norte", "Sur", "Sur"]
GADM = {"GID_1": ["X.1", "X.1", "X.2", "X.2"], "NAME_1": PROVINCES}
GADM |= {"GID_2": ["X.1.1", "X.1.2", "X.2.1", "X.2.2"], "NAME_2": DISTRICTS}
GADM |= {"VARNAME_2": DISTRICTS, "TYPE_2": ["Town", "Town", "Town", "City"]}
COMMUNES = {name: np.repeat(values, 3) for name, values in GADM.items()}
COMMUNES |= {"GID_3": [f"X.{number}" for number in range(12)], "NAME_3": list("abcdefghijkl")}
BY_PROVINCE = ["San Pedro (Norte)", "Laguna", "Mirador", "San Pedro (Sur)"]
BY_CODE = ["San Pedro (11)", "Laguna", "Mirador", "San Pedro (22)"]
CODES = [11, 12, 21, 22]


@pytest.mark.parametrize(
    ("fields", "field", "expected"),
    [
        (GADM, None, BY_PROVINCE),
        (GADM, "NAME_2", BY_PROVINCE),
        (COMMUNES, "NAME_2", BY_PROVINCE),
        ({"ADM1_EN": PROVINCES, "ADM2_EN": DISTRICTS}, "ADM2_EN", BY_PROVINCE),
        ({"tinh": PROVINCES, "huyen": DISTRICTS}, "huyen", BY_PROVINCE),
        ({"shapeName": DISTRICTS, "shapeID": CODES}, None, BY_CODE),
        ({"district": DISTRICTS * 3, "province": PROVINCES * 3}, None, BY_PROVINCE),
        ({"kab": DISTRICTS * 3, "kab_code": CODES * 3, "id": range(12)}, "kab", BY_CODE),
        # These features are parts of one zone.
        ({"name": DISTRICTS, "province": ["Norte", "Sur", "Sur", "NORTE."]}, None, DISTRICTS[:3]),
        (GADM, "NAME_1", ["Norte", "Sur"]),
        (COMMUNES, "NAME_1", ["Norte", "Sur"]),
        ({"province": list("aabc"), "code": CODES}, "province", list("abc")),
        ({"tenure": list("abab"), "province": PROVINCES, "id": CODES}, "tenure", list("ab")),
        ({"name": DISTRICTS, "code": [1, 2, 3, 1], "island": list("abcd")}, None, DISTRICTS[:3]),
        ({"name": DISTRICTS, "fid": CODES, "Shape_Area": CODES}, None, DISTRICTS[:3]),
        ({"name": DISTRICTS, "province": ["Norte", "Norte", "Sur", None]}, None, DISTRICTS[:3]),
    ],
)
def test_districts_of_one_name_are_told_apart_and_parts_are_not(fields, field, expected):
    features = strips(**fields)
    pixels = zone_pixels(features, field)
    assert list(pixels) == expected
    assert sum(pixels.values()) == 100 * len(features)


@pytest.fixture
def gadm(tmp_path):
    path = tmp_path / "gadm.gpkg"
    communes = strips(**COMMUNES)
    communes.to_file(path, layer="ADM_3")
    communes[[*GADM, "geometry"]].dissolve("GID_2").to_file(path, layer="ADM_2")
    communes[["GID_1", "NAME_1", "geometry"]].dissolve("GID_1").to_file(path, layer="ADM_1")
    strips(kind=["lake"]).to_file(path, layer="water")
    return path


@pytest.mark.parametrize("level", [1, 2, 3])
def test_the_zones_field_picks_its_layer(gadm, level):
    zones = read_zones(ZoneSource(gadm, f"name_{level}"), GRID)
    assert f"the layer 'ADM_{level}'" in zones.notes[0]
    assert len(zones.names) - 1 == {1: 2, 2: 4, 3: 12}[level]


def test_a_layer_in_doubt_is_asked_for(gadm):
    strips(kind=["river", "pond"]).to_file(gadm, layer="more water")
    for field in (None, "kind"):
        with pytest.raises(InputError, match=r'Name one, as in ".*gadm.gpkg\|layername=ADM_3"'):
            zone_pixels(gadm, field)
    with pytest.raises(InputError, match=r"No layer .* has a field 'nam'.*'NAME_3'"):
        zone_pixels(gadm, "nam")
    with pytest.raises(InputError, match=r"only \|layername=NAME may follow"):
        zone_pixels(gadm.with_name("gadm.gpkg|layername=water|subset=id>1"))


def test_any_file_of_polygons_names_its_layer(gadm):
    water = gadm.with_name("gadm.gpkg|layername=water")
    assert zone_pixels(water) == {"lake": 100}
    assert area_image(water).sum() == 100
    assert polygon_mask(water, GRID)(GRID.window).sum() == 100
    labels = read_labels(water, min_classes=1)
    assert (labels.legend.names, labels.files) == (["lake"], (gadm,))
    with pytest.raises(OutputError, match="input"):
        check_outputs([gadm], [water], True)


def test_layers_with_no_class_field_are_classes(tmp_path):
    for name in ("forest", "water"):
        strips(id=[1]).to_file(tmp_path / "a.gpkg", layer=name)
    layers = [tmp_path / f"a.gpkg|layername={name}" for name in ("forest", "water")]
    assert read_labels(layers).legend.names == ["forest", "water"]


def test_a_command_takes_layers_for_its_area_and_its_zones(cli, raleigh, tmp_path):
    path = tmp_path / "site.gpkg"
    polygons = gpd.read_file(raleigh / "polygons.gpkg")
    polygons[:1].to_file(path, layer="area")
    polygons.to_file(path, layer="zones")
    layers = ["--area", f"{path}|layername=area", "--zones", f"{path}|layername=zones"]
    result = cli.json("areas", raleigh / "reference.tif", *layers)
    expected = lc.areas(raleigh / "reference.tif", area=polygons[:1], zones=polygons)
    assert result["zones"] == expected.to_json()["zones"]


@pytest.mark.parametrize("crs", [4326, 32617])
@pytest.mark.parametrize("spacing", [100, 0.1])  # The second gives cells of about 500 kB.
def test_polygons_as_a_csv_of_wkt(tmp_path, crs, spacing):
    features = strips(zone=["1C", "2D"] if crs == 4326 else ["a", "b"])
    wkt = features.segmentize(spacing).to_crs(crs).to_wkt(rounding_precision=-1)
    pd.DataFrame({"WKT": wkt, "zone": features["zone"]}).to_csv(tmp_path / "a.csv", index=False)
    assert zone_pixels(tmp_path / "a.csv") == dict.fromkeys(features["zone"], 100)
    notes = read_zones(ZoneSource(tmp_path / "a.csv"), GRID).notes
    assert ("longitude and latitude" in notes[0]) == (crs == 4326)
    pd.DataFrame({"WKT": wkt}).to_csv(tmp_path / "b.csv", index=False)
    assert area_image(tmp_path / "b.csv").sum() == 200
    assert polygon_mask(tmp_path / "b.csv", GRID)(GRID.window).sum() == 200


@pytest.mark.parametrize(("stated", "written"), [(32617, 32617), (4326, None)])
def test_zones_in_metres_are_not_written_as_degrees(tmp_path, stated, written):
    # GDAL reads a GeoJSON file that names no CRS as being in degrees.
    zones = strips(zone=["a"]).set_crs(stated, allow_override=True)
    write_zone_layer(tmp_path / "a.gpkg", ZoneSource(zones), {"a": {"hectares": 9.0}})
    assert gpd.read_file(tmp_path / "a.gpkg").crs == written


def test_the_summary_says_how_an_area_or_a_mask_with_no_crs_was_placed(cli, raleigh, tmp_path):
    polygons = gpd.read_file(raleigh / "polygons.gpkg")[:1].to_crs(4326)
    polygons.to_wkt().to_csv(tmp_path / "a.csv", index=False)
    for command in (
        ["areas", raleigh / "reference.tif", "--area"],
        ["info", raleigh / "stack.tif", "--area"],
        ["info", raleigh / "stack.tif", "--mask"],
    ):
        said = " ".join(cli.run(*command, tmp_path / "a.csv").output.split())
        assert "taken as longitude and latitude" in said


def test_a_total_and_doubtful_numbers_beside_the_zones_do_no_harm(tmp_path):
    first, second = strips(id=[1, 2]).to_wkt()["geometry"]
    text = f'WKT,name,people\n"{first}",a,"12,000"\n"{second}",b,"3,400"\nTotal,,"15,400"\n'
    (tmp_path / "a.csv").write_text(text)
    assert zone_pixels(tmp_path / "a.csv") == {"a": 100, "b": 100}


def test_a_geojson_mask_in_metres_that_does_not_say_so(tmp_path):
    (tmp_path / "a.geojson").write_text(shapely.to_geojson(box(0, 0, 5, 20)))
    assert polygon_mask(tmp_path / "a.geojson", GRID)(GRID.window).sum() == 100
