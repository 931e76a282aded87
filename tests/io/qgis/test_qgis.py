"""What real QGIS shows. LANDCOVER_QGIS_PYTHON names its Python, by default the system's."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import runs
import shapely
from reference_map import CODES, COLOURS, GRID, LEGEND, NAMES, write_map, write_objects
from scipy.ndimage import maximum_filter, minimum_filter
from skimage.io import imread

from landcover.io.labels.reading import read_labels
from landcover.io.maps.writing import writing_confidence
from landcover.io.qgis.label_layers import copy_path, label_layers
from landcover.io.qgis.project import qgis_project_files, write_qgis_project
from landcover.io.scenes.opening import open_input

PYTHON = os.environ.get("LANDCOVER_QGIS_PYTHON", "/usr/bin/python3")
CLASSES = [list(entry) for entry in zip(NAMES, COLOURS, strict=True)]
RGB = np.array(
    [list(bytes.fromhex(colour[1:])) for colour in ["#010203", *COLOURS]]
)  # the background, then classes


@pytest.fixture(scope="module")
def qgis(tmp_path_factory):
    if (
        not shutil.which(PYTHON)
        or subprocess.run([PYTHON, "-c", "import qgis.core"], capture_output=True).returncode
    ):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs QGIS (python3-qgis and qgis-providers)"
        )

    def look(path, *drawn):
        folder = tmp_path_factory.mktemp("qgis")
        own = {
            "QT_QPA_PLATFORM": "offscreen",
            "QGIS_CUSTOM_CONFIG_PATH": str(folder),
            "XDG_DATA_HOME": str(folder),
        }
        command = [
            PYTHON,
            Path(__file__).parents[2] / "helpers" / "qgis_probe.py",
            path,
            folder,
            *drawn,
        ]
        done = subprocess.run(
            command, env=os.environ | own, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        found = json.loads((folder / "found.json").read_text())
        for number, layer in enumerate(found["layers"]):
            layer["picture"] = imread(folder / f"{number}.png")[..., :3]
        return found

    return look


def pixels(layer):
    """The probe draws each pixel of the grid two by two."""
    return layer["picture"][::2, ::2]


def shows(layer, colour):
    return (layer["picture"] == colour).all(axis=2)


def test_map_opens_with_exactly_its_classes(qgis, tmp_path):
    (layer,) = qgis(write_map(tmp_path / "map.tif"))["layers"]
    assert layer["legend"] == CLASSES
    assert np.array_equal(pixels(layer), RGB[CODES])


def test_objects_open_in_their_class_colours_beside_a_map_of_the_same_name(qgis, tmp_path):
    write_map(tmp_path / "map.tif")
    (layer,) = qgis(write_objects(tmp_path / "map.gpkg"))["layers"]
    assert layer["legend"] == CLASSES
    rows, cols = np.nonzero(CODES)
    codes = CODES[rows.min() : rows.max() + 1, cols.min() : cols.max() + 1]
    away_from_edges = minimum_filter(codes, 3) == maximum_filter(codes, 3)
    assert np.array_equal(pixels(layer)[away_from_edges], RGB[codes[away_from_edges]])


def test_moved_project_shows_everything(qgis, raleigh, tmp_path):
    folder = tmp_path / "first"
    map_path, objects = (
        write_map(folder / "R&D map.tif"),
        write_objects(folder / "more" / "objects.gpkg"),
    )
    with writing_confidence(folder / "confidence.tif", GRID) as write:
        write(
            GRID.window,
            np.where(CODES == 0, np.nan, np.where(CODES == 5, 1, 0.4)).astype(np.float32),
            None,
        )
    drawn = pd.concat(
        [geopandas.read_file(raleigh / name) for name in ("polygons.gpkg", "points.gpkg")]
    )
    drawn = drawn.reset_index(drop=True).to_crs(4326)
    codes = drawn["id"].astype(int)
    drawn[["geometry"]].assign(code=codes, cover=np.array(NAMES)[codes - 1]).to_file(
        folder / "mine.gpkg"
    )
    read = replace(read_labels(folder / "mine.gpkg"), legend=LEGEND)
    labels = label_layers(
        map_path, read, dict.fromkeys(range(0, len(drawn), 15), NAMES[0]), GRID
    ).layers
    scene = open_input(raleigh / "stack.tif")
    project = write_qgis_project(
        map_path,
        scene,
        LEGEND,
        confidence=folder / "confidence.tif",
        objects=objects,
        labels=labels,
    )
    assert all(path.exists() for path in qgis_project_files(map_path))
    moved = folder.rename(tmp_path / "moved é")

    found = qgis(moved / project.name)
    assert found["crs"] == "EPSG:3358"
    assert found["bounds"] == pytest.approx(GRID.bounds)
    assert all(
        layer["valid"] and layer["source"].startswith(str(moved)) for layer in found["layers"]
    )
    assert [layer.get("editable") for layer in found["layers"][:5]] == [
        False,
        False,
        True,
        True,
        False,
    ]
    *doubts, points, polygons, outlines, confidence, classes, picture = found["layers"]
    assert classes["legend"] == CLASSES
    assert np.array_equal(pixels(classes), RGB[CODES])
    assert points["features"] + polygons["features"] == len(drawn)
    assert all(shows(layer, (255, 0, 255)).any() for layer in doubts)
    for layer in points, polygons:
        assert layer["legend"][:-1] == CLASSES
        assert all(shows(layer, RGB[code]).any() for code in (1, 3, 4))
    assert 0.02 < 1 - shows(outlines, RGB[0]).mean() < 0.5
    assert (pixels(confidence)[CODES == 5] == 255).all()
    assert np.array_equal(shows(confidence, RGB[0])[::2, ::2], CODES == 0)
    assert_false_colour(picture, scene)


NEW = shapely.box(636_000, 221_000, 636_200, 221_200)


@pytest.mark.parametrize("ending", ["gpkg", "shp", "geojson"])
def test_a_polygon_drawn_in_the_project_is_in_the_users_own_file(qgis, tmp_path, ending, request):
    own = runs.write_places(
        tmp_path / f"mine.{ending}", geopandas.read_file(runs.POLYGONS)[["label", "geometry"]]
    )
    map_path, before = write_map(tmp_path / "out" / "map.tif"), read_labels(own)
    layers = label_layers(map_path, before, {}, GRID).layers
    if (
        ending == "gpkg"
    ):  # a second reader, such as the attribute table, keeps QGIS from emptying the journal
        reader = sqlite3.connect(own, isolation_level=None)
        request.addfinalizer(reader.close)
        for statement in "PRAGMA journal_mode = WAL", "BEGIN", "SELECT * FROM gpkg_contents":
            reader.execute(statement)
    qgis(
        write_qgis_project(map_path, open_input(runs.STACK), LEGEND, labels=layers),
        "Training polygons",
        "new",
        NEW.wkt,
    )
    if ending == "gpkg":
        alone = shutil.copy(own, tmp_path / "alone.gpkg")
        assert len(geopandas.read_file(alone)) == len(
            before.places
        )  # the edit is only in the journal
    after = read_labels(own)
    assert len(after.places) == len(before.places) + 1 and after.places.geometry.iloc[-1].equals(
        NEW
    )
    assert after.legend.names[after.places["class_index"].iloc[-1]] == "new"


def test_an_edited_copy_of_the_labels_is_never_overwritten(cli, tmp_path):
    points = geopandas.read_file(runs.POINTS).to_crs(4326)[::4]
    pd.DataFrame(
        {"lon": points.geometry.x, "lat": points.geometry.y, "class": points["label"]}
    ).to_csv(tmp_path / "mine.csv", index=False)
    words = (
        "classify",
        runs.STACK,
        "--labels",
        tmp_path / "mine.csv",
        "-o",
        tmp_path / "map.tif",
        "--qgis",
    )
    copy, second = tmp_path / "map-labels.gpkg", tmp_path / "map-labels-2.gpkg"
    assert "read-only copy" in " ".join(cli.json(*words, *runs.UNSCORED)["notes"])
    assert 'readOnly="0"' not in (tmp_path / "map.qgs").read_text(encoding="utf-8")
    assert copy_path(tmp_path / "map.tif", []) == (copy, [])
    assert copy_path(tmp_path / "map.tif", [copy]) == (second, [])
    with closing(sqlite3.connect(copy)) as editor:  # as QGIS leaves it while open
        editor.executescript("PRAGMA journal_mode = WAL; DELETE FROM points WHERE fid = 1;")
        assert "map-labels.gpkg" in cli.json(*words, *runs.UNSCORED, "--overwrite")["warnings"][-1]
    assert [len(geopandas.read_file(path, layer="points")) for path in (copy, second)] == [
        len(points) - 1,
        len(points),
    ]


def test_a_copy_with_no_seal_is_kept(tmp_path):
    """Those of release 0.1.0 have none."""
    old = runs.write_places(tmp_path / "map-labels.gpkg", geopandas.read_file(runs.POLYGONS))
    assert copy_path(tmp_path / "map.tif", []) == (tmp_path / "map-labels-2.gpkg", [old])


def test_prepared_project_is_ready_to_draw_on(qgis, cli, raleigh, tmp_path):
    cli.json("prepare", raleigh / "stack.tif", "-o", tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    labels, picture = qgis(moved / "project.qgs")["layers"]
    assert (labels["valid"], labels["features"], labels["crs"]) == (True, 0, "EPSG:3358")
    assert labels["editable"]
    assert (labels["fields"]["class"], labels["editors"]["class"]) == ("String", "UniqueValues")
    assert_false_colour(picture, open_input(raleigh / "stack.tif"))


def assert_false_colour(layer, scene):
    read = scene.read(scene.grid.window)
    assert (pixels(layer)[~read.valid] == RGB[0]).all()
    for channel, band in enumerate(["swir1", "nir", "red"]):
        values = read.values[scene.bands.index(band)][read.valid]
        expected = np.interp(values, np.percentile(values, [2, 98]), [0, 255])
        assert np.abs(pixels(layer)[read.valid][:, channel] - expected).max() <= 2


def test_lines_are_shown_in_their_colour_and_can_be_drawn(qgis, raleigh, tmp_path):
    west, south, east, north = GRID.bounds
    shapes = [
        shapely.LineString([(west, y), (east, y + 900)]) for y in (south + 3000, north - 3000)
    ]
    drawn = geopandas.GeoDataFrame({"label": ["forest", "water"]}, geometry=shapes, crs=GRID.crs)
    labels = read_labels(runs.write_places(tmp_path / "mine.gpkg", drawn))
    path = write_map(tmp_path / "map.tif")
    layers = label_layers(path, labels, {1: "forest"}, GRID).layers
    project = write_qgis_project(path, open_input(raleigh / "stack.tif"), LEGEND, labels=layers)
    doubtful, lines, *_ = qgis(project, "Training lines", "road", shapes[0].offset_curve(500).wkt)[
        "layers"
    ]
    assert (doubtful["name"], lines["editable"]) == ("Doubtful lines", True)
    assert shows(doubtful, (255, 0, 255)).sum() > 500
    for land in labels.legend.classes:
        assert shows(lines, list(bytes.fromhex(land.colour[1:]))).sum() > 500
    assert read_labels(tmp_path / "mine.gpkg").legend.names[1] == "road"


def test_a_samples_project_shows_its_points_on_the_scene_in_swir_and_no_map(qgis, cli, tmp_path):
    cli.json(
        "sample",
        runs.REFERENCE,
        "-n",
        40,
        "-o",
        tmp_path / "points.gpkg",
        "--qgis",
        "--scene",
        runs.STACK,
    )
    points, scene = qgis(tmp_path / "points.qgs")["layers"]
    assert (points["features"], points["editable"], points["editors"]["class"]) == (
        40,
        True,
        "ValueMap",
    )
    assert (scene["name"], scene["valid"]) == ("Scene (swir1, nir, red)", True)
