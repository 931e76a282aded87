"""What the QGIS plugin asks of the command: patches, colours, and zones with their figures."""

import json
import subprocess
import sys

import geopandas
import numpy as np
import pytest
import rasterio
import runs
import shapely

import landcover as lc
from landcover.api.call import Call
from landcover.errors import OutputError
from landcover.segmentation.growing import MOST_PIXELS
from landcover.workflows.patches import PatchFinder


def finder_of(path):
    with Call({}) as call:
        return PatchFinder(call.scene(path), call.config)


def patch_at(finder, x, y):
    outline, *holes = finder.rings_at(x, y)
    return shapely.Polygon(outline, holes)


def test_a_patch_fills_a_small_field_and_stays_small_in_a_large_one(tmp_path):
    values = np.random.default_rng(0).integers(100, 104, runs.stack_values().shape, np.uint8)
    values[:, 200:206, 200:210] += 40
    runs.write_like(tmp_path / "fields.tif", values)
    finder = finder_of(tmp_path / "fields.tif")
    with rasterio.open(runs.STACK) as scene:
        field = shapely.box(*scene.window_bounds(((200, 206), (200, 210))))
        inside = patch_at(finder, *scene.xy(202, 203))
        beside = patch_at(finder, *scene.xy(202, 198))
        pixel_area = scene.res[0] * scene.res[1]
    assert field.buffer(0.01).contains(inside) and inside.area > 0.9 * field.area
    assert beside.intersection(field).area < 1
    assert MOST_PIXELS <= round(beside.area / pixel_area) < 1.5 * MOST_PIXELS


def test_patches_in_real_polygons_are_of_their_class(data):
    site = data / "sites" / "chiapas"
    finder = finder_of(site / "1999-11-18.tif")
    labels = geopandas.read_file(site / "polygons.gpkg")
    for name, point in zip(labels["class"], labels.representative_point(), strict=True):
        patch = patch_at(finder, point.x, point.y)
        assert patch.is_valid and patch.contains(point)
        assert labels[labels["class"] != name].intersection(patch).area.sum() < 0.05 * patch.area


def test_assist_answers_each_line_and_outlives_a_bad_one(tmp_path):
    runs.write_like(tmp_path / "reversed.tif", runs.stack_values()[::-1])
    with rasterio.open(tmp_path / "reversed.tif", "r+") as scene:
        scene.descriptions = ("swir2", "swir1", "nir", "red", "green", "blue")
        x, y = scene.xy(200, 200)
        no_data = scene.xy(0, 0)
    questions = [
        {"ask": "patch", "x": x, "y": y},
        {"ask": "scene", "path": str(tmp_path / "reversed.tif")},
        {"ask": "weather"},
        {"ask": "patch", "x": x, "y": y},
        {"ask": "patch", "x": no_data[0], "y": no_data[1]},
        {"ask": "patch", "x": 0, "y": 0},
        {"ask": "colours", "names": ["water"], "taken": []},
    ]
    done = subprocess.run(
        [sys.executable, "-m", "landcover", "assist"],
        input="\n".join(map(json.dumps, questions)),
        capture_output=True,
        text=True,
        check=True,
    )
    early, opened, unknown, patch, empty, outside, colours = map(
        json.loads, done.stdout.splitlines()
    )
    assert early["event"] == unknown["event"] == "error"
    assert opened["natural"] == [4, 5, 6] and opened["false"] == [2, 3, 4]
    assert any("not masked" in note for note in opened["notes"])
    assert shapely.Polygon(patch["rings"][0]).contains(shapely.Point(x, y))
    assert empty["rings"] == outside["rings"] == []
    assert colours["colours"] == ["#2b6fd6"]


def test_a_layer_of_zones_carries_the_figures_of_the_tables(tmp_path):
    with rasterio.open(runs.REFERENCE) as reference:
        strips = [((0, 443), columns) for columns in ((0, 100), (100, 300), (300, 489))]
        boxes = [shapely.box(*reference.window_bounds(strip)) for strip in strips]
        zones = geopandas.GeoDataFrame(
            {"name": ["sides", "middle", "sides"]}, geometry=boxes, crs=reference.crs
        )
    counted = lc.areas(runs.REFERENCE, output=tmp_path / "areas.gpkg", zones=zones)
    layer = geopandas.read_file(tmp_path / "areas.gpkg").set_index("zone")
    assert layer.area.to_dict() == pytest.approx(
        {"sides": boxes[0].area + boxes[2].area, "middle": boxes[1].area}
    )
    for zone, name, hectares in counted.table[["zone", "class", "hectares"]].to_numpy():
        assert layer.loc[zone, f"{name} mapped ha"] == hectares

    assessed = lc.assess(
        runs.REFERENCE, runs.POINTS, output=tmp_path / "assessed.gpkg", zones=zones, design="random"
    )
    layer = geopandas.read_file(tmp_path / "assessed.gpkg").set_index("zone")
    for zone in assessed.to_json()["zones"]:
        weighted = zone["area_weighted"]
        assert layer.loc[zone["zone"], "accuracy low 95"] == weighted["overall_accuracy_low_95"]
        first = weighted["classes"][0]
        assert layer.loc[zone["zone"], f"{first['name']} estimated ha"] == first["hectares"]

    with pytest.raises(OutputError, match="layer of zones"):
        lc.areas(runs.REFERENCE, output=tmp_path / "no zones.gpkg")
