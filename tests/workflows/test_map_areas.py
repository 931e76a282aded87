"""The areas that a run reports of its map."""

import csv

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import runs
from rasterio.warp import calculate_default_transform, reproject

from landcover.core.grid import Grid
from landcover.report.previews import Frame

RALEIGH_HECTARES = 135_092 * 28.5**2 / 1e4


def test_web_mercator_gives_ground_areas_in_every_table(cli, point_run, tmp_path):
    with rasterio.open(runs.STACK) as source:
        transform, width, height = calculate_default_transform(
            source.crs, 3857, *source.shape[::-1], *source.bounds
        )
        values = np.zeros((6, height, width), source.dtypes[0])
        reproject(
            rasterio.band(source, list(source.indexes)),
            values,
            dst_transform=transform,
            dst_crs="EPSG:3857",
        )
    scene = runs.write_like(tmp_path / "scene.tif", values, crs="EPSG:3857", transform=transform)
    run = runs.apply(cli, tmp_path, scene, point_run.model, "--objects", tmp_path / "objects.gpkg")
    mosaic = "--mosaic", tmp_path / "all.tif", "--crs", "EPSG:3857", "--workers", 1
    batch = cli.json(
        "batch", runs.STACK, "--model", point_run.model, "-o", tmp_path / "maps", *mosaic
    )
    drawn = cli.json("sample", run.path, "-n", 50, "-o", tmp_path / "points.gpkg")
    with (tmp_path / "all-areas.csv").open(encoding="utf-8-sig") as file:
        tables = [
            list(csv.DictReader(file)),
            run.json["areas"][:-1],
            batch["areas"],
            drawn["strata"],
        ]
    totals = [sum(float(row["hectares"]) for row in table) for table in tables]
    totals.append(
        gpd.read_file(tmp_path / "objects.gpkg", layer=0, ignore_geometry=True)["area_ha"].sum()
    )
    assert totals == pytest.approx([RALEIGH_HECTARES] * 5, rel=0.005)

    frame = Frame.of(Grid(height, width, transform, rasterio.CRS.from_epsg(3857)))
    assert (frame.bar_label, frame.bar_share) == (
        "2 km",
        pytest.approx(2000 / (489 * 28.5), rel=0.03),
    )


def test_shares_are_of_the_mapped_land_and_gaps_stand_apart(cli, point_run, tmp_path):
    values = runs.stack_values()
    values[:, 200:204, 100:300] = 0
    scene = runs.write_like(tmp_path / "scene.tif", values)
    result = runs.apply(cli, tmp_path, scene, point_run.model).json
    mapped = result["areas"][:-1]
    assert [row["share"] for row in mapped] == pytest.approx(
        [row["pixels"] / (135_092 - 800) for row in mapped]
    )
    expected = {"cloud_hectares": 0, "gaps_hectares": pytest.approx(800 * 28.5**2 / 1e4)}
    assert {key: result[key] for key in expected} == expected
    batch = "batch", scene, "--model", point_run.model, "-o", tmp_path / "maps", "--workers", 1
    assert list(cli.json(*batch)["obscured"].values()) == [expected]
    assert "65.0 ha of gaps (0.6% of the scene)" in cli.run(*batch, "--overwrite").stdout


def test_a_model_says_whether_its_score_describes_the_map(cli, data, point_run, polygon_run):
    released = data.parent / "released" / "0.1.0"
    for model in (polygon_run.model, released / "polygons.model"):
        assert "not yet measured" in cli.run("info", model).stdout.splitlines()[1]
    for model in (point_run.model, released / "points.model"):
        assert not cli.json("info", model)["hand_picked"]
