import json
import shutil
import warnings
import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
from shapely import GeometryCollection, LineString, MultiPolygon, Point, Polygon, box, force_3d

from landcover.config.sections import LabelSettings, LegendEntry
from landcover.core.grid import Grid
from landcover.core.legend import default_colours
from landcover.errors import ConfigError, InputError
from landcover.io import vector_layers, vectors
from landcover.io.labels.reading import read_labels

NAMES = ["developed", "agriculture", "herbaceous", "shrubland", "forest", "water", "sediment"]


def grid_of(path):
    with rasterio.open(path) as dataset:
        return Grid.of(dataset)


def burned(source, grid, **settings):
    pixels = read_labels(source, LabelSettings(**settings)).on(grid).pixels(grid.window)
    assert len(pixels.rows)
    return np.array(pixels[:4]).tolist()


def layer(**fields):
    count = len(next(iter(fields.values())))
    return gpd.GeoDataFrame(fields, geometry=[box(n, 0, n + 1, 1) for n in range(count)], crs=32617)


def classes(source, legend=None, **settings):
    return [
        land[:2] for land in read_labels(source, LabelSettings(**settings), legend).legend.classes
    ]


@pytest.fixture(scope="module")
def grid(raleigh):
    return grid_of(raleigh / "stack.tif")


@pytest.fixture
def polygons(raleigh):
    return gpd.read_file(raleigh / "polygons.gpkg")


@pytest.fixture
def points(raleigh):
    return gpd.read_file(raleigh / "points.gpkg")


@pytest.mark.parametrize("field", [None, "id", "LABEL"])
def test_a_code_field_and_a_name_field_count_as_one(raleigh, field):
    assert classes(raleigh / "polygons.gpkg", field=field) == list(enumerate(NAMES, 1))


# Left to guess, geopandas writes a folder of shapefiles named a.kml.
DRIVERS = {
    "a.shp": None,
    "a.geojson": None,
    "a.kml": "KML",
    "a.gpkg": None,
    "a.fgb": None,
    "a.sqlite": "SQLite",
}


@pytest.mark.parametrize("name", DRIVERS)
@pytest.mark.lowest
def test_formats_give_the_same_pixels(tmp_path, polygons, grid, name):
    saved = polygons.to_crs(4326) if name in ("a.kml", "a.geojson") else polygons
    options = (
        {"spatial_index": "NO"} if name == "a.fgb" else {}
    )  # an index would reorder the features
    saved.set_geometry(force_3d(saved.geometry, 5)).to_file(
        tmp_path / name, DRIVERS[name], **options
    )
    assert (tmp_path / name).is_file()
    assert burned(tmp_path / name, grid) == burned(polygons, grid)


def test_kmz(tmp_path, polygons, grid):
    polygons.to_crs(4326).to_file(tmp_path / "a.kml", "KML")
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.write(tmp_path / "a.kml", "doc.kml")
    assert burned(tmp_path / "a.kmz", grid) == burned(polygons, grid)


@pytest.mark.parametrize("name", ["a.tsv", "a.txt"])
def test_polygons_as_wkt_between_tabs(tmp_path, polygons, grid, name):
    polygons.to_wkt(rounding_precision=-1).to_csv(tmp_path / name, sep="\t", index=False)
    assert burned(tmp_path / name, grid) == burned(polygons, grid)


def test_an_unclosed_ring_is_mended_in_silence_and_other_warnings_pass(tmp_path, monkeypatch):
    ring = {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 1]]]}
    (tmp_path / "a.geojson").write_text(
        json.dumps({"type": "Feature", "properties": {}, "geometry": ring})
    )
    read = pyogrio.read_dataframe

    def read_and_warn(*arguments, **options):
        warnings.warn("something new", RuntimeWarning, stacklevel=1)
        return read(*arguments, **options)

    monkeypatch.setattr(pyogrio, "read_dataframe", read_and_warn)
    with pytest.warns(RuntimeWarning) as caught:
        assert vectors.read_vector(tmp_path / "a.geojson").geometry.item().area == 1
    assert [str(warning.message) for warning in caught] == ["something new"]


def test_zipped_shapefile_in_a_folder(tmp_path, polygons, grid):
    polygons.to_file(tmp_path / "a.shp")
    with zipfile.ZipFile(tmp_path / "my labels!.zip", "w") as archive:
        for part in read_labels(tmp_path / "a.shp").files:
            archive.write(part, f"survey/{part.name}")
            archive.writestr(f"__MACOSX/survey/._{part.name}", "")
    assert burned(tmp_path / "my labels!.zip", grid) == burned(polygons, grid)


def test_a_shapefile_cut_short_is_refused(tmp_path, polygons):
    path = tmp_path / "a.shp"
    polygons.to_file(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="cut short"):
        read_labels(path)


def test_layer_choice_ignores_styles(tmp_path, polygons, points):
    path = tmp_path / "a.gpkg"
    polygons.to_file(path, layer="Training")
    pyogrio.write_dataframe(pd.DataFrame({"style": ["x"]}), path, layer="layer_styles")
    assert read_labels(path).places["feature"].tolist() == list(range(1, 35))
    points.to_file(path, layer="Checks")
    with pytest.raises(InputError, match=r"'Training', 'Checks'. Choose one with `layer`"):
        read_labels(path)
    assert read_labels(path, LabelSettings(layer="checks")).kind == "points"


def test_kml_folders_as_classes(tmp_path):
    mark = (
        "<Placemark><name>Untitled</name>"
        "<Point><coordinates>-78.7,35.7,9</coordinates></Point></Placemark>"
    )
    folders = "".join(
        f"<Folder><name>{name}</name>{mark * 2}</Folder>" for name in ("water", "forest")
    )
    path = tmp_path / "a.kml"
    path.write_text(
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>'
    )
    with pytest.raises(InputError, match='field="folder"'):
        read_labels(path)
    assert classes(path, field="folder") == [(1, "forest"), (2, "water")]


@pytest.mark.parametrize(
    ("columns", "crs", "settings"),
    [
        (("Longitude", "Latitude"), 4326, {}),
        (("X", "Y"), 4326, {}),
        (("Easting (m)", "Northing (m)"), 3358, {}),
        (("x", "y"), 32617, {"crs": "EPSG:32617"}),
        (("WKT",), 3358, {}),
    ],
)
def test_csv_of_points(tmp_path, points, grid, columns, crs, settings):
    points.geometry = points.translate(1, 1)  # some lie exactly on the edge of a pixel
    moved = points.geometry.to_crs(crs)
    values = (moved.x, moved.y) if len(columns) == 2 else (moved.to_wkt(),)
    table = pd.DataFrame(
        dict(zip(columns, values, strict=True)) | {"class": points["label"], "code": points["id"]}
    )
    path = tmp_path / "a.csv"
    path.write_text(
        "Field survey\n\n" + table.to_csv(sep=";", decimal=",", index=False), encoding="utf-8-sig"
    )
    assert burned(path, grid, **settings) == burned(points, grid)


def test_geojson_in_metres_with_no_crs(tmp_path, polygons, grid):
    (tmp_path / "a.geojson").write_text(
        json.dumps(polygons.rename(columns={"id": "code"}).to_geo_dict(drop_id=True))
    )
    assert burned(tmp_path / "a.geojson", grid) == burned(polygons, grid)


def test_equal_crs_in_three_spellings(data, tmp_path):
    source, grid = (
        data / "sites/para/trainingPolygons.gpkg",
        grid_of(next(data.glob("sites/para/*B1.TIF"))),
    )
    gpd.read_file(source).to_file(tmp_path / "a.shp")
    gpd.read_file(source).set_crs(32622, allow_override=True).to_file(tmp_path / "a.gpkg")
    for path in (tmp_path / "a.shp", tmp_path / "a.gpkg"):
        assert burned(path, grid) == burned(source, grid)
        assert not read_labels(path).warnings


def test_gewata(data):
    source = data / "sites/gewata/polygons.gpkg"
    assert (
        classes(source)
        == classes(source, field="Class")
        == [(1, "cropland"), (2, "forest"), (3, "wetland")]
    )
    with pytest.raises(InputError, match=r"no field 'kind' .* 'OBJECTID', 'Class'"):
        classes(source, field="kind")
    with pytest.raises(InputError, match="identifier"):
        classes(source, field="objectid")
    placed = read_labels(source).on(grid_of(next(data.glob("sites/para/*B1.TIF"))))
    assert (len(placed.boxes), placed.off_grid) == (0, 16)
    assert (
        "longitude 35.8" in placed.describe_extents()
        and "x 619395 to 628005" in placed.describe_extents()
    )


def test_skipped_features_change_nothing_else(tmp_path, polygons, grid):
    shapes = [None, Polygon(), LineString([(0, 0), (0, 0)]), polygons.geometry[9]]
    extra = gpd.GeoDataFrame(
        {"label": [*["water"] * 3, " "], "id": [6, 6, 6, None]}, geometry=shapes, crs=polygons.crs
    )
    pd.concat([extra, polygons]).to_file(tmp_path / "a.gpkg", index=False)
    labels = read_labels(tmp_path / "a.gpkg")
    assert labels.skipped == {"no geometry": 3, "no class": 1}
    assert any(
        "Skipped 3 features" in warning and "numbers 1, 2, 3" in warning
        for warning in labels.warnings
    )
    assert burned(tmp_path / "a.gpkg", grid) == burned(polygons, grid)


def test_repairs_and_parts():
    bow_tie = Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
    nested = GeometryCollection([MultiPolygon([box(5, 5, 6, 6), box(7, 7, 8, 8)]), Point(9, 9)])
    labels = read_labels(
        gpd.GeoDataFrame({"class": ["a", "b"]}, geometry=[bow_tie, nested], crs=32617)
    )
    assert labels.places.area.tolist() == [1, 1, 1, 1, 0]
    assert labels.places["feature"].tolist() == [0, 0, 1, 1, 1]
    assert "Repaired 1 invalid polygon" in labels.warnings[0]


def test_class_zero_and_large_codes(polygons, grid):
    shifted = polygons.assign(id=polygons["id"] - 1)
    assert read_labels(shifted).legend.nodata == 255
    assert burned(shifted, grid) == burned(polygons, grid)
    assert (
        classes(layer(code=[311.0, 20.0, None]))
        == classes(layer(code=["311", " 020", ""]))
        == [
            (20, "20"),
            (311, "311"),
        ]
    )
    with pytest.raises(InputError, match="-9999"):
        classes(layer(code=[1, -9999]))


def test_spellings_are_merged():
    names = ["For\u00eat", "Fore\u0302t ", "FORÊT", "水", "bare  soil", "bare soil", "ｂare soil."]
    assert classes(layer(name=names)) == [(1, "bare soil"), (2, "Forêt"), (3, "水")]
    assert not read_labels(layer(name=names)).has_codes


def test_field_choice():
    with pytest.raises(InputError, match="could be in the fields 'crop', 'surveyor'"):
        classes(layer(crop=list("aabb"), surveyor=list("xyxy")))
    with pytest.raises(InputError, match="could be in the fields 'class', 'region'"):
        classes(layer(**{"class": list("abcd"), "region": list("xyxy")}))
    assert (
        read_labels(
            layer(id=[1, 2, 3, 4], ha=[0.5, 1, 2, 3], use=list("aabb"), by=["me"] * 4)
        ).field
        == "use"
    )
    with pytest.raises(
        InputError, match="30 different values in 30 features, so it is an identifier"
    ):
        classes(layer(plot=range(30)), field="plot")
    with pytest.raises(InputError, match=r"only class .* is 'a'"):
        classes(layer(cover=["a", "A"]))


def test_one_multipolygon_for_each_of_many_classes():
    assert len(classes(layer(code=np.arange(90) % 30).dissolve("code").reset_index())) == 30


def test_a_partly_filled_validation_file():
    design = {"point": [1, 2, 3, 4], "design_stratum": list("aabb"), "design_pixels": [5, 5, 9, 9]}
    labels = read_labels(layer(**{"class": ["water", None, "", "water"]}, **design), min_classes=1)
    assert (labels.field, labels.legend.names, labels.skipped) == (
        "class",
        ["water"],
        {"no class": 2},
    )
    assert labels.places["feature"].tolist() == [0, 3]
    with pytest.raises(InputError, match=r"'class' .* is empty"):
        read_labels(layer(**{"class": [None] * 4}, **design), min_classes=1)


def test_config_legend():
    named = layer(cover=["forest", "urban", "water"])
    entries = {
        "Water": LegendEntry(code=1, colour="#0000FF"),
        "9": LegendEntry(name="forest"),
        "ice": LegendEntry(),
    }
    labels = read_labels(named, legend=entries)
    assert [land[:2] for land in labels.legend.classes] == [
        (1, "water"),
        (2, "urban"),
        (9, "forest"),
    ]
    assert labels.legend.classes[0].colour == "#0000ff"
    assert labels.places["class_index"].tolist() == [2, 1, 0]
    assert "'ice'" in labels.warnings[0]
    entries = {"forest": LegendEntry(code=5), "6": LegendEntry(name="Open water")}
    assert classes(layer(code=[5, 6]), entries) == [(5, "forest"), (6, "Open water")]
    with pytest.raises(ConfigError, match="one code, 3"):
        classes(named, {"forest": LegendEntry(code=3), "water": LegendEntry(code=3)})


def test_colours_suit_names_and_differ():
    colours = default_colours(["7", "Água", "open_water", "Evergreen Forest", "forêt", "urban"])
    strongest = [np.argmax(list(bytes.fromhex(colour[1:]))) for colour in colours]
    assert strongest[1:] == [2, 2, 1, 1, 0]
    assert len(set(default_colours(["forest"] * 32 + list(map(str, range(32)))))) == 64


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.gpkg", None, "does not exist"),
        ("a.gpkg", "words", "Cannot read"),
        ("a.zip", "words", "Cannot read"),
        ("a.shp", "words", "lacks 'a.shx'"),
        (
            "a.geojson",
            '{"type": "FeatureCollection", "features": []}',
            "no polygons, lines or points",
        ),
        ("a.csv", "a,class\n1,x\n", "no coordinates"),
        (
            "a.csv",
            "lon,lat,class\n1,2,x\n1,35°E,y\n",
            "row 3, column 'lat', '35°E' is not a position",
        ),
    ],
)
def test_bad_files_are_named(tmp_path, name, text, message):
    if text:
        (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / name)


@pytest.mark.parametrize("limit", ["MAX_FEATURES", "MAX_UNPACKED_BYTES"])
def test_limits(tmp_path, raleigh, monkeypatch, limit):
    archive = shutil.make_archive(tmp_path / "a", "zip", raleigh, "polygons.gpkg")
    monkeypatch.setattr(vector_layers, limit, 10)
    with pytest.raises(InputError, match="limit"):
        read_labels(archive)
